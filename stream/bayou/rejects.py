"""Records that could not be learned, kept as Kafka Connect keeps its dead letters."""

import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass

from bayou.log.protocol import Headers, Log, OffsetOutOfRange, Partition, Records
from bayou.snapshot import group_of
from bayou_core.errors import BadEvent, brief

VALUE_BYTES = 900_000
"""A longer value is cut, so that its reject passes a broker's default limit."""
HEADER_BYTES = 32_000
_CONNECT = "__connect.errors."
_PARTICULARS = re.compile(r"""(?<!\w)'[^']*'?|"[^"]*"|(?<![\w-])-?\d[\d.,e+-]*""")


@dataclass(frozen=True)
class Reject:
    topic: str
    partition: int
    offset: int
    generation: int
    field: str | None
    cause: str
    value: bytes
    size: int
    """Of the original value, which is longer than `value` if it had to be cut."""
    time: float
    """When it was rejected, in seconds since the epoch."""


def rejects_topic(model: str) -> str:
    return f"{group_of(model)}.rejects"


def dead_letter(records: Records, row: int, fault: BadEvent, generation: int) -> tuple[bytes, bytes, Headers]:
    """A reject's key, value and headers. Rejects are written at least once, and a repeat has the same key."""
    (topic, partition), offset = records.partition, int(records.offsets[row])
    value = records.values[row] or b""
    fields = {
        _CONNECT + "topic": topic,
        _CONNECT + "partition": partition,
        _CONNECT + "offset": offset,
        _CONNECT + "exception.class.name": f"bayou.{type(fault).__name__}",
        _CONNECT + "exception.message": BadEvent(fault.cause, fault.field),
        "bayou.cause": fault.cause,
        "bayou.field": fault.field,
        "bayou.generation": generation,
        "bayou.size": len(value),
    }
    ours = [
        (name, str(text)[:1000].encode(errors="replace")) for name, text in fields.items() if text is not None
    ]
    key = records.keys[row]
    original = [*records.headers[row], *([] if key is None else [("bayou.key", key)])]
    original = [(name, data) for name, data in original if name not in fields]
    if sum(len(name.encode()) + len(data or b"") + 8 for name, data in original) > HEADER_BYTES:
        original = []
    return f"{topic}/{partition}/{offset}".encode(), value[:VALUE_BYTES], original + ours


def read(log: Log, model: str, last: int) -> list[Reject]:
    """The rejects among the topic's `last` records, each once and oldest first."""
    topic = log.topic(rejects_topic(model))
    found = {}
    for records in _tail(log, topic.name, last) if topic else ():
        for row in range(len(records)):
            if reject := _parse(records, row):
                found[reject.generation, reject.topic, reject.partition, reject.offset] = reject
    return sorted(found.values(), key=lambda reject: reject.time)


def by_cause(rejects: Iterable[Reject]) -> dict[str, list[Reject]]:
    """Rejects under what they have in common, the commonest cause first."""
    groups: dict[str, list[Reject]] = {}
    for reject in rejects:
        groups.setdefault(general(reject.cause, reject.field), []).append(reject)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def general(cause: str, field: object) -> str:
    """A cause without the particulars of one record.

    >>> general("'abc' is no number (byte 17)", "age")
    "field 'age': … is no number (byte …)"
    """
    return ("" if field is None else f"field {brief(field)}: ") + _PARTICULARS.sub("…", cause)


def _tail(log: Log, topic: str, last: int) -> Iterator[Records]:
    with closing(log.cursor()) as cursor:
        ends = {}
        for number, (start, end) in enumerate(log.bounds(topic)):
            if last and start < end:
                ends[Partition(topic, number)] = end
                cursor.seek(Partition(topic, number), max(start, end - last))
        while ends:
            try:
                batches = cursor.poll(1.0)
            except OffsetOutOfRange as error:  # retention moved on meanwhile
                cursor.seek(error.partition, log.bounds(topic)[error.partition.number].start)
                batches = []
            for records in batches:
                yield records
                if records.next_offset >= ends.get(records.partition, 0):
                    ends.pop(records.partition, None)
                    cursor.pause(records.partition)
            if not batches:
                held = log.bounds(topic)  # raises if the log has gone away
                ends = {
                    key: end
                    for key, end in ends.items()
                    if held[key.number].start < end <= held[key.number].end
                }


def _parse(records: Records, row: int) -> Reject | None:
    """None for a record that no learner wrote."""
    headers = {name: (data or b"").decode(errors="replace") for name, data in records.headers[row]}
    try:
        return Reject(
            topic=headers[_CONNECT + "topic"],
            partition=int(headers[_CONNECT + "partition"]),
            offset=int(headers[_CONNECT + "offset"]),
            generation=int(headers["bayou.generation"]),
            field=headers.get("bayou.field"),
            cause=headers["bayou.cause"],
            value=records.values[row] or b"",
            size=int(headers["bayou.size"]),
            time=int(records.timestamps[row]) / 1000,
        )
    except (KeyError, ValueError):
        return None
