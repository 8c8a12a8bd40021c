"""The fast path of writing: whole batches, put in the queue of kafka-python's producer.

Sequence numbers, compression, checksums, leaders, retries and splitting stay with the library. If a release
moves one of the private names used here, `fits` says so, and the sink sends record by record.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from kafka import TopicPartition
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.memory_records import MemoryRecordsBuilder
from kafka.record.util import encode_varint

from bayou.log.protocol import Headers
from bayou.log.writer import Outgoing

_NULL, _ZERO = b"\x01", b"\0"


class _Varints(dict[int, bytes]):
    def __missing__(self, number: int) -> bytes:
        encoded = bytearray()
        encode_varint(number, encoded.append)
        return self.setdefault(number, bytes(encoded)) if 0 <= number < 1 << 15 else bytes(encoded)


_VARINTS = _Varints()


class _Batch(ProducerBatch):  # type: ignore[misc]
    """One future stands for all its records, until the client splits it for being too large."""

    def __init__(self, partition: TopicPartition, records: MemoryRecordsBuilder) -> None:
        super().__init__(partition, records)
        self.futures = [self._future(0)]
        """It grows before its first is done, so whoever goes through it in order misses none."""

    @property
    def _record_futures(self) -> list[Any]:
        self.futures += map(self._future, range(len(self.futures), self.record_count))
        return self.futures

    @_record_futures.setter
    def _record_futures(self, _: object) -> None:
        pass

    def _future(self, index: int) -> Any:
        return FutureRecordMetadata(self.produce_future, index, -1, None, -1, -1, -1)


def fits(producer: Any) -> bool:
    queue, records = getattr(producer, "_accumulator", None), MemoryRecordsBuilder(2, 0, 0)
    needs = {
        queue: ("_batches", "_incomplete", "_tp_lock"),
        records: ("_next_offset",),
        getattr(records, "_builder", None): (
            *("_buffer", "_num_records", "_last_offset", "_first_timestamp", "_max_timestamp"),
        ),
        ProducerBatch(None, records): ("_record_futures",),
    }
    return all(hasattr(owner, name) for owner, names in needs.items() for name in names) and bool(
        producer._accumulator.config["message_version"] == 2
    )


def enqueue(producer: Any, partition: TopicPartition, records: Sequence[Outgoing]) -> list[list[Any]]:
    """Queue one partition's records, to go at the next flush. Returns each batch's futures."""
    queue = producer._accumulator
    built = build(records, queue.config["compression_attrs"], queue.config["batch_size"])
    batches = [_Batch(partition, each) for each in built]
    with queue._tp_lock(partition):
        for batch in batches:
            queue._batches[partition].append(batch)
            queue._incomplete.add(batch)
    return [batch.futures for batch in batches]


def build(records: Sequence[Outgoing], codec: int, limit: int) -> Iterator[MemoryRecordsBuilder]:
    """The builders that appending each record would give: https://kafka.apache.org/documentation/#record"""
    varints, join, start = _VARINTS, b"".join, 0
    while start < len(records):
        batch = MemoryRecordsBuilder(2, codec, limit)
        inner, parts = batch._builder, []
        first = latest = records[start][5]
        room, count = limit - inner.size(), 0
        for row in range(start, len(records)):
            _, _, key, value, headers, timestamp = records[row]
            body = join(
                (
                    _ZERO,
                    varints[timestamp - first],
                    varints[count],
                    _NULL if key is None else varints[len(key)] + key,
                    _NULL if value is None else varints[len(value)],
                    value or b"",
                    _headers(headers) if headers else _ZERO,
                )
            )
            record = varints[len(body)] + body
            if (room := room - len(record)) < 0 and count:
                break
            parts.append(record)
            count += 1
            if timestamp > latest:
                latest = timestamp
        inner._buffer += join(parts)
        inner._first_timestamp, inner._max_timestamp = first, latest
        inner._num_records, inner._last_offset, batch._next_offset = count, count - 1, count
        start += count
        yield batch


def _headers(headers: Headers) -> bytes:
    parts = [_VARINTS[len(headers)]]
    for name, content in headers:
        parts += _VARINTS[len(spelled := name.encode())], spelled, _VARINTS[len(content)], content
    return b"".join(parts)
