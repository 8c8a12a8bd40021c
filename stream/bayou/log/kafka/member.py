"""A consumer group's member, which keeps kafka-python from stalling in a rebalance.

The client completes a join only while a `poll` is waiting for it. It throws away one that ends between two
polls, and when added partitions set that one off, it forgets that it must join at all: it has revoked
everything and reads nothing, in silence. So here the join runs to its end on the client's own thread, and
every poll checks that the member either has an assignment or is joining.
"""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition, errors

from bayou.log.kafka.config import Config
from bayou.log.kafka.connection import transient
from bayou.log.kafka.cursor import KafkaCursor
from bayou.log.protocol import Partition

COMMIT_MS = 2_000


class _Listener(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's thread, where nothing may block."""

    def __init__(self, consumer: Any) -> None:
        self._consumer = consumer
        self.assigned: list[TopicPartition] | None = None
        """None during a rebalance, then a new list."""

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self.assigned = None
        self._consumer._coordinator.request_rejoin()

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        for partition in assigned:
            self._consumer.pause(partition)
            # Any position will do: without one the client would look for the group's, and fail on none.
            self._consumer.seek(partition, 0)
        self.assigned = list(assigned)


class KafkaMember(KafkaCursor):
    def __init__(self, config: Config, group: str, topic: str) -> None:
        super().__init__(config, group_id=group)
        self._group, self._topic = group, topic
        self._listener = _Listener(self._consumer)
        self._consumer.subscribe([topic], listener=self._listener)
        self._adopted: list[TopicPartition] | None = None
        self._fresh: frozenset[Partition] | None = None
        self._join: Any = None
        self._joined = threading.Event()

    def assignment(self) -> frozenset[Partition] | None:
        fresh, self._fresh = self._fresh, None
        return fresh

    def seek(self, partition: Partition, offset: int) -> None:
        self._check_open()
        # During a rebalance a seek means nothing, since a new assignment will pause everything.
        if self._settled() and TopicPartition(*partition) in self._assigned:
            super().seek(partition, offset)

    def committed(self, partition: Partition) -> int | None:
        self._check_open()
        try:
            timeout = self._consumer.config["request_timeout_ms"]
            offset: int | None = self._consumer.committed(TopicPartition(*partition), timeout_ms=timeout)
        except errors.KafkaError as error:
            raise self._connections.explain(error, f"fetch the offsets of group {self._group!r}") from None
        return offset

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        self._check_open()
        # Not only its own partitions: the learner of a join reads all of two topics.
        progress = {TopicPartition(*key): OffsetAndMetadata(int(at), "", -1) for key, at in offsets.items()}
        try:
            if self._settled():
                self._consumer.commit(progress, timeout_ms=COMMIT_MS)
        except (errors.CommitFailedError, errors.RebalanceInProgressError):
            pass
        except errors.KafkaError as error:
            if not transient(error):
                raise self._connections.explain(error, f"commit for group {self._group!r}") from None

    def release(self, offsets: Mapping[Partition, int]) -> None:
        """Kafka trims by its own retention."""

    def _settled(self) -> bool:
        return self._join is None and self._adopted is not None and self._adopted is self._listener.assigned

    def _has_news(self) -> bool:
        return self._fresh is not None

    def _action(self) -> str:
        return f"read {self._topic!r} as group {self._group!r}"

    def _wait(self, seconds: float) -> None:
        coordinator = self._consumer._coordinator
        if self._join is None and (self._listener.assigned is None or coordinator.need_rejoin()):
            self._forget()
            coordinator.request_rejoin()
            self._joined.clear()
            self._join = self._connections.call_soon(self._run_join)
            self._join.add_both(lambda _: self._joined.set())
        if self._join is not None:
            if not self._joined.wait(seconds):
                return
            join, self._join = self._join, None
            if join.exception:
                raise join.exception
        elif self._settled():
            super()._wait(0 if self._fresh is not None else seconds)
        if (assigned := self._listener.assigned) is not self._adopted:
            self._forget()
            self._adopted, self._assigned = assigned, set(assigned or ())
            self._fresh = None if assigned is None else frozenset(Partition(*each) for each in assigned)

    async def _run_join(self) -> None:
        # A leader that has not heard of the topic hands out nothing. The first answer may predate it.
        cluster = self._connections.cluster
        for _ in range(2):
            if cluster.partitions_for_topic(self._topic) is None:
                await cluster.request_update()
        await self._consumer._coordinator.ensure_active_group_async()

    def _forget(self) -> None:
        self._positions.clear()
        self._fetched.clear()
