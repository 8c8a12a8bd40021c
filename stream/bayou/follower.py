"""Keeps a replica in step with a model's topic."""

import logging
import time

from bayou.log.protocol import Log, LogUnavailable, OffsetOutOfRange, Partition, Topic
from bayou.replica import Replica, merge
from bayou.settings import Settings
from bayou.snapshot import Generation, model_topic
from bayou.status import Status
from bayou_core.errors import BayouError, LimitExceeded

logger = logging.getLogger(__name__)

_PASSES = 5
_PATIENCE = 20.0
_FLOOD_BYTES = 1 << 20


class NoModel(BayouError):
    """There is no whole model of this name."""


class Follower:
    """For one thread, and as long as `log` is open. It needs only to read the model topic."""

    def __init__(self, log: Log, model: str) -> None:
        self.replica = Replica()
        self.topic: Topic | None = None
        """The model topic, if it existed at the last `catch_up`."""
        self.problem: BayouError | None = None
        """Why the newest snapshots cannot be served, if they cannot."""
        self.settings: Settings | None = None
        """Those of the newest generation that a learner has opened."""
        self.flooded = False
        """Whether the last records came in such bulk that more are likely to be waiting."""
        self._log, self._model = log, model
        self._generation: Generation | None = None
        self._partition = Partition(model_topic(model), 0)
        self._cursor = log.cursor()
        self._position = 0
        self._damaged = 0
        self._status: Status | None = None
        self._changed = False

    def catch_up(self) -> None:
        """Read and settle all that the topic holds now."""
        topic = self._log.topic(self._partition.topic)
        if topic != self.topic:
            self._restart(topic)
        # Compaction may drop a snapshot ahead of us once a newer one is written past the end that we read.
        for _ in range(_PASSES if topic else 0):
            end = self._log.bounds(self._partition.topic)[0].end
            arrived = end > self._position
            self._read_to(end)
            self.settle()
            if self.replica.current or not arrived:
                break

    def poll(self, timeout: float) -> bool:
        """Take in what is new, without decoding it. Returns whether there was anything."""
        try:
            batches = self._cursor.poll(timeout)
        except OffsetOutOfRange:
            self._restart(self._log.topic(self._partition.topic))
            return True
        for records in batches:
            for key, value in zip(records.keys, records.values, strict=True):
                self.replica.add(key, value)
            self._position = records.next_offset
            self.flooded = len(records.values.data) >= _FLOOD_BYTES
        return bool(batches)

    def settle(self) -> None:
        self._changed |= self.replica.settle()
        if self.replica.damaged > self._damaged:
            count, self._damaged = self.replica.damaged - self._damaged, self.replica.damaged
            logger.warning("Ignored %d damaged record(s) in %s", count, self._partition.topic)
        self.problem = self.replica.newer or self.problem
        generation = self.replica.generation
        if generation and generation.topics and generation != self._generation:
            self._generation, self.settings = generation, Settings.from_plain(generation.settings)

    def status(self) -> Status | None:
        """The last whole model among the settled snapshots, merged."""
        if self._changed:
            self._changed = False
            try:
                self._status, self.problem = merge(self.replica.whole), self.replica.newer
            except LimitExceeded as error:
                if self.problem is None:
                    logger.error("The shards in %s cannot be merged: %s", self._partition.topic, error)
                self.problem = error
        return self._status

    def absence(self) -> BayouError:
        """Why there is no status."""
        if self.problem:
            return self.problem
        if self.replica.generation is None:
            return NoModel(f"there is no model {self._model!r} in {self._log}: `bayou learn` makes one")
        return NoModel(f"the model {self._model!r} is not whole: some partitions are waiting for a learner")

    def _restart(self, topic: Topic | None) -> None:
        """Start again, on a topic that is new or was truncated."""
        start = self._log.bounds(topic.name)[0].start if topic else 0
        if topic:
            self._cursor.seek(self._partition, start)
        else:
            self._cursor.pause(self._partition)
        self.replica, self.topic, self.problem = Replica(), topic, None
        self._position, self._damaged, self._changed = start, 0, False

    def _read_to(self, end: int) -> None:
        deadline = time.monotonic() + _PATIENCE
        while self.topic and self._position < end:
            if self.poll(0.5):
                deadline = time.monotonic() + _PATIENCE
            elif time.monotonic() > deadline:
                raise LogUnavailable(f"{self._log} has stopped serving {self._partition.topic}")
            else:
                end = min(end, self._log.bounds(self._partition.topic)[0].end)
