"""From the bytes of a fetch to `Records`, with no object per record.

The layout is Kafka's record batch, magic 2: https://kafka.apache.org/documentation/#recordbatch
"""

from collections.abc import Iterator, Sequence

import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from bayou.log.headers import LazyHeaders
from bayou.log.kafka.codecs import MAX_BATCH_BYTES, decompress
from bayou.log.protocol import Headers, LogError, Partition, Records
from bayou.spans import Spans
from bayou_core.jit import formula, kernel, light

Bytes = NDArray[np.uint8]
Table = NDArray[np.int64]

# The columns of a table of batches. A batch's records lie between BODY and END.
BODY, END, BASE, LAST, EPOCH, MAGIC, CRC, FLAGS, FIRST_TIME, MAX_TIME, PRODUCER, COUNT = range(12)
HEADER_BYTES = 61
CHECKED_HEADER_BYTES = 40
CODEC, APPEND_TIME, TRANSACTIONAL, CONTROL = 7, 8, 16, 32

RUN_BYTES = 2 << 20
MAX_BATCH_RECORDS = 1_000_000
OVERSIZED = b"not read: part of a batch of over %d MiB or %d records" % (
    MAX_BATCH_BYTES >> 20,
    MAX_BATCH_RECORDS,
)


def index(data: bytes) -> Table | None:
    """A row for each whole batch, or None if any is in a format from before Kafka 0.11."""
    table = _index(np.frombuffer(data, np.uint8))
    return table if (table[:, MAGIC] == 2).all() else None


def read(
    partition: Partition, data: bytes, table: Table, first: int, aborted: Sequence[tuple[int, int]]
) -> Iterator[Records]:
    """The committed records from offset `first` on, in runs of bounded size.

    `aborted` gives the first offset and the producer of each aborted transaction, as the broker lists them.
    """
    after = max(first, int(table[-1, LAST]) + 1)
    try:
        _check_sums(data, table)
        table = table[_committed(table, aborted) & (table[:, LAST] >= first) & (table[:, COUNT] != 0)]
        if (table[:, FLAGS] & CODEC).any():
            yield from _read_compressed(partition, data, table, first, after)
        else:
            yield _records(partition, data, table, first, after)
    except ValueError as error:
        raise LogError(
            f"partition {partition.number} of {partition.topic} is damaged past offset {first}: {error}"
        ) from None


def _check_sums(data: bytes, table: Table) -> None:
    view = memoryview(data)
    spans = zip((table[:, BODY] - CHECKED_HEADER_BYTES).tolist(), table[:, END].tolist(), strict=True)
    if [crc32c(view[start:end]) for start, end in spans] != (table[:, CRC] & 0xFFFFFFFF).tolist():
        raise ValueError("a batch fails its checksum")


def _committed(table: Table, aborted: Sequence[tuple[int, int]]) -> NDArray[np.bool_]:
    keep: NDArray[np.bool_] = table[:, FLAGS] & CONTROL == 0
    waiting, aborting = sorted(aborted, reverse=True), set()
    for row in np.flatnonzero(table[:, FLAGS] & TRANSACTIONAL) if aborted else ():
        while waiting and waiting[-1][0] <= table[row, LAST]:
            aborting.add(waiting.pop()[1])
        if not keep[row]:  # A marker ends its producer's transaction.
            aborting.discard(table[row, PRODUCER])
        elif table[row, PRODUCER] in aborting:
            keep[row] = False
    return keep


def _read_compressed(
    partition: Partition, data: bytes, table: Table, first: int, after: int
) -> Iterator[Records]:
    bodies: list[bytes] = []
    size = 0
    for row, (start, end, flags, count) in enumerate(table[:, [BODY, END, FLAGS, COUNT]].tolist()):
        body = decompress(flags & CODEC, data[start:end]) if count <= MAX_BATCH_RECORDS else None
        if body is not None:
            bodies.append(body)
            size += len(body)
        last = row == len(table) - 1
        if bodies and (body is None or size >= RUN_BYTES or last):
            stop = row if body is None else row + 1
            run = table[stop - len(bodies) : stop].copy()
            lengths = np.array([len(each) for each in bodies])
            run[:, END] = np.cumsum(lengths)
            run[:, BODY] = run[:, END] - lengths
            joined, bodies, size = b"".join(bodies), [], 0
            yield _records(
                partition, joined, run, first, after if stop == len(table) else int(run[-1, LAST]) + 1
            )
        if body is None:
            yield _stand_ins(partition, table[row], first, after if last else int(table[row, LAST]) + 1)


def _records(partition: Partition, data: bytes, table: Table, first: int, after: int) -> Records:
    counts = table[:, COUNT]
    # A record takes at least seven bytes, which bounds what a false count can make us allocate.
    if ((counts < 0) | (7 * counts > table[:, END] - table[:, BODY])).any():
        raise ValueError("a batch has a wrong count")
    out = np.empty((8, counts.sum()), np.int64)
    if (size := _split(np.frombuffer(data, np.uint8), table, first, out)) < 0:
        raise ValueError("a record is malformed")
    offsets, times, *spans = out[:, :size]
    keys, values, headers = (Spans(data, spans[i], spans[i + 1]) for i in (0, 2, 4))
    return Records(partition, offsets, times, keys, values, LazyHeaders(headers, _decode_headers), after)


def _stand_ins(partition: Partition, batch: Table, first: int, after: int) -> Records:
    """Records that say why they were not read, so that a reader counts them as bad and goes on."""
    offsets = batch[BASE] + np.arange(min(batch[COUNT], MAX_BATCH_RECORDS))
    offsets = offsets[offsets >= first]
    zeros = np.zeros_like(offsets)
    nulls, values = Spans(b"", zeros, zeros - 1), Spans(OVERSIZED, zeros, zeros + len(OVERSIZED))
    headers = LazyHeaders(nulls, _decode_headers)
    return Records(partition, offsets, zeros + batch[MAX_TIME], nulls, values, headers, after)


def _decode_headers(data: bytes) -> Headers:
    view = np.frombuffer(data, np.uint8)
    count, at = _varint(view, 0, len(data))
    parts = []
    for _ in range(2 * count):
        start, _, at = _field(view, at, len(data))
        parts.append(data[start:at])
    return [
        (name.decode(errors="replace"), value) for name, value in zip(parts[::2], parts[1::2], strict=True)
    ]


@kernel
def _integer(data: Bytes, at: int, size: int) -> int:
    """Signed and big-endian."""
    value = np.int64(np.int8(data[at]))
    for i in range(at + 1, at + size):
        value = value << 8 | np.int64(data[i])
    return int(value)


@kernel
def _index(data: Bytes) -> Table:
    count = at = 0
    # The broker cuts a fetch off at a size, often within a batch.
    while at + 12 <= len(data):
        length = _integer(data, at + 8, 4)
        if length < 0 or at + 12 + length > len(data):
            break
        count += 1
        at += 12 + length
    table = np.zeros((count, 12), np.int64)
    at = 0
    for row in range(count):
        end = at + 12 + _integer(data, at + 8, 4)
        if at + HEADER_BYTES <= end:
            table[row, BODY] = at + HEADER_BYTES
            table[row, END] = end
            table[row, BASE] = _integer(data, at, 8)
            table[row, EPOCH] = _integer(data, at + 12, 4)
            table[row, MAGIC] = data[at + 16]
            table[row, CRC] = _integer(data, at + 17, 4)
            table[row, FLAGS] = _integer(data, at + 21, 2)
            table[row, LAST] = table[row, BASE] + _integer(data, at + 23, 4)
            table[row, FIRST_TIME] = _integer(data, at + 27, 8)
            table[row, MAX_TIME] = _integer(data, at + 35, 8)
            table[row, PRODUCER] = _integer(data, at + 43, 8)
            table[row, COUNT] = _integer(data, at + 57, 4)
        at = end
    return table


@formula
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag varint and the position after it. Here and below, a position past `end` means malformed."""
    value = shift = 0
    while at < end and shift < 64:
        byte = int(data[np.uintp(at)])
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return ((value >> 1) & 0x7FFFFFFFFFFFFFFF) ^ -(value & 1), at
        shift += 7
    return 0, end + 1


@formula
def _field(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """The start and length of some bytes, with -1 for null, and the position after them."""
    length, at = _varint(data, at, end)
    if length > end - at:
        return at, -1, end + 1
    return at, max(length, -1), at + max(length, 0)


@light
def _split(data: Bytes, table: Table, first: int, out: Table) -> int:
    """Fill a column of `out` per record, and return how many, or -1 if any is malformed."""
    size = 0
    for row in range(len(table)):
        at, stop = table[row, BODY], table[row, END]
        for _ in range(table[row, COUNT]):
            start, _length, end = _field(data, at, stop)
            if end > stop:
                return -1
            elapsed, at = _varint(data, start + 1, end)
            delta, at = _varint(data, at, end)
            out[0, size] = table[row, BASE] + delta
            out[1, size] = (
                table[row, MAX_TIME] if table[row, FLAGS] & APPEND_TIME else table[row, FIRST_TIME] + elapsed
            )
            out[2, size], out[3, size], at = _field(data, at, end)
            out[4, size], out[5, size], at = _field(data, at, end)
            out[6, size] = at
            headers, at = _varint(data, at, end)
            out[7, size] = end - out[6, size] if headers else -1
            if not 0 <= headers <= end - at:
                return -1
            for _part in range(2 * headers):
                at = _field(data, at, end)[2]
            if at != end:
                return -1
            # A batch can begin before the offset that was asked for.
            if out[0, size] >= first:
                size += 1
        if at != stop:
            return -1
    return size
