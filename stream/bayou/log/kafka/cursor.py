"""Reading chosen partitions from Kafka."""

import time
from contextlib import suppress
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors

from bayou.log.kafka import fetcher
from bayou.log.kafka.config import Config
from bayou.log.kafka.connection import connect, transient
from bayou.log.protocol import POLL_BYTES, LogError, OffsetOutOfRange, Partition, Records
from bayou.log.resource import Resource

WAIT_SECONDS = 0.1
"""The client can sleep through an answer that arrives just as it begins to wait, so no wait is long."""
CLOSE_MS = 2_000
STOCK_RECORDS = 20_000


class KafkaCursor(Resource):
    def __init__(self, config: Config, **settings: Any) -> None:
        self._consumer, self._connections = connect(KafkaConsumer, config, **settings)
        super().__init__()
        self._whole_fetches = fetcher.install(self._consumer)
        self._positions: dict[Partition, int] = {}
        self._fetched: dict[Partition, fetcher.Fetched] = {}
        self._assigned: set[TopicPartition] = set()

    def seek(self, partition: Partition, offset: int) -> None:
        self._check_open()
        if (known := TopicPartition(*partition)) not in self._assigned:
            self._assigned.add(known)
            self._consumer.assign(list(self._assigned))
        self._consumer.seek(known, int(offset))
        self._consumer.resume(known)
        self._positions[partition] = int(offset)
        self._fetched.pop(partition, None)

    def pause(self, partition: Partition) -> None:
        self._check_open()
        if self._positions.pop(partition, None) is not None:
            self._consumer.pause(TopicPartition(*partition))
        self._fetched.pop(partition, None)

    def poll(self, timeout: float) -> list[Records]:
        self._check_open()
        deadline = time.monotonic() + timeout
        while True:
            try:
                self._wait(min(max(deadline - time.monotonic(), 0), WAIT_SECONDS))
            except errors.OffsetOutOfRangeError as error:
                raise self._out_of_range(error.args[0]) from None
            except errors.LogTruncationError as error:
                raise self._out_of_range(error.divergent_offsets) from None
            except errors.KafkaError as error:
                if not transient(error) or isinstance(error, errors.CorruptRecordError):
                    raise self._connections.explain(error, self._action()) from None
                time.sleep(min(timeout, WAIT_SECONDS))
            if (found := self._take()) or self._has_news():
                return found
            self._connections.raise_if_refused()
            if time.monotonic() >= deadline:
                return []

    def _has_news(self) -> bool:
        return False

    def _action(self) -> str:
        return "read " + ", ".join(sorted({repr(partition.topic) for partition in self._positions}))

    def _out_of_range(self, offsets: dict[TopicPartition, Any]) -> OffsetOutOfRange:
        partition = Partition(*next(iter(offsets)))
        return OffsetOutOfRange(partition, self._positions.get(partition, -1))

    def _wait(self, seconds: float) -> None:
        if self._fetched:
            return
        polled = self._consumer.poll(seconds * 1000, STOCK_RECORDS)
        if self._whole_fetches:
            self._fetched = {Partition(*known): fetcher.chain(each) for known, each in polled.items()}
            return
        for partition, position in self._positions.items():
            known = TopicPartition(*partition)
            with suppress(errors.IllegalStateError):  # A rebalance has taken the partition away.
                if (after := self._consumer.position(known, 0)) > position:
                    self._fetched[partition] = fetcher.from_stock(partition, polled.get(known, []), after)

    def _take(self) -> list[Records]:
        """At most one run of each partition."""
        found: list[Records] = []
        size = 0
        for partition in list(self._fetched):
            if size >= POLL_BYTES:
                break
            fetched = self._fetched.pop(partition)
            try:
                records = next(fetched.runs)
            except LogError:
                # The client has moved past the damage. Go back, so that it is met again and never skipped.
                self.seek(partition, self._positions[partition])
                if found:
                    break
                raise
            if records.next_offset <= fetched.offset:
                self._fetched[partition] = fetched
            self._positions[partition] = records.next_offset
            found.append(records)
            size += len(records.values.data)
        return found

    def _release(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=CLOSE_MS)
