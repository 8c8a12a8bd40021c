"""The fast path's one hold on kafka-python: a partition's whole fetch poses as one record.

Groups, fetch sessions, leaders, errors and positions stay with the library. If a release moves one of the
private names used here, `install` declines, and the cursor takes the library's own records.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from kafka.consumer.fetcher import Fetcher
from kafka.record import MemoryRecords

from bayou.log.kafka import batches
from bayou.log.protocol import Partition, Records
from bayou.spans import Spans

PREFETCH_BYTES = 256 << 10


class Fetched(NamedTuple):
    offset: int
    """The last one, as the library expects of a record."""
    size: int
    runs: Iterator[Records]
    """Decompressed and split only as they are taken."""


def install(consumer: Any) -> bool:
    fetcher = getattr(consumer, "_fetcher", None)
    needs = {
        fetcher: ("_completed_fetches", "_fetchable_partitions", "fetch_records", "send_fetches"),
        getattr(fetcher, "PartitionRecords", None): ("_unpack_records", "drain"),
        MemoryRecords: ("_buffer",),
    }
    if fits := all(hasattr(owner, name) for owner, names in needs.items() for name in names):
        consumer._fetcher.__class__ = _Fetcher
    return fits


def from_stock(partition: Partition, records: Sequence[Any], next_offset: int) -> Fetched:
    run = Records(
        partition,
        np.array([record.offset for record in records], np.int64),
        np.array([-1 if record.timestamp is None else record.timestamp for record in records], np.int64),
        Spans.of([record.key for record in records]),
        Spans.of([record.value for record in records]),
        [[(name, value or b"") for name, value in record.headers] for record in records],
        next_offset,
    )
    return Fetched(next_offset - 1, len(run.values.data), iter([run]))


def chain(fetches: Sequence[Fetched]) -> Fetched:
    runs = itertools.chain(*(each.runs for each in fetches))
    return Fetched(fetches[-1].offset, sum(each.size for each in fetches), runs)


class WholeFetch(getattr(Fetcher, "PartitionRecords", object)):  # type: ignore[misc]
    next_fetch_offset: int

    def _unpack_records(self, tp: Any, records: Any, *deserializers: Any) -> Iterator[Fetched]:
        partition, data, first = Partition(*tp), bytes(records._buffer), self.fetch_offset
        if (table := batches.index(data)) is None:
            old = [
                each for each in super()._unpack_records(tp, records, *deserializers) if each.offset >= first
            ]
            yield from_stock(partition, old, self.next_fetch_offset)
        elif len(table):
            last = int(table[-1, batches.LAST])
            self.next_fetch_offset = max(first, last + 1)
            self.leader_epoch = int(table[-1, batches.EPOCH])
            self.bytes_read = len(data)
            aborted = [(each.first_offset, each.producer_id) for each in self.aborted_transactions]
            yield Fetched(last, len(data), batches.read(partition, data, table, first, aborted))
        self.drain()


class _Fetcher(Fetcher):  # type: ignore[misc]
    PartitionRecords = WholeFetch

    def _fetchable_partitions(self) -> Any:
        # A fetch sent now would leave out the partitions that just answered, and the broker would hold it
        # open for the quiet rest while the busy ones wait behind it.
        return [] if self._completed_fetches else super()._fetchable_partitions()

    def fetch_records(self, *args: Any, **kwargs: Any) -> tuple[Any, bool]:
        found, idle = super().fetch_records(*args, **kwargs)
        if sum(each.size for fetched in found.values() for each in fetched) >= PREFETCH_BYTES:
            self.send_fetches()  # There is a backlog, so let the broker work while we do.
        return found, idle and not self._completed_fetches
