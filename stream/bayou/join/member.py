"""One learner reads every partition of both topics, while the others of its group stand by."""

import math
import time
from collections.abc import Mapping

from bayou.log.protocol import Log, Partition, Records

_HEED = 0.2
"""Seconds between polls of the group, which brings no records and so must not delay them."""


class SoleMember:
    """A member whose group only elects it: to be given the events' partition 0 is to be given everything.

    Two may both believe so for a while. That wastes work, but each one's snapshots are true.
    """

    def __init__(self, log: Log, group: str, topic: str) -> None:
        self._member = log.join(group, topic)
        self._cursor = log.cursor()
        self._token = Partition(topic, 0)
        self._reading: set[Partition] = set()
        self._heeded = -math.inf

    def assignment(self) -> frozenset[Partition] | None:
        if (assigned := self._member.assignment()) is None:
            return None
        for partition in list(self._reading):
            self.pause(partition)
        return assigned & {self._token}

    def seek(self, partition: Partition, offset: int) -> None:
        self._reading.add(partition)
        self._cursor.seek(partition, offset)

    def pause(self, partition: Partition) -> None:
        self._reading.discard(partition)
        self._cursor.pause(partition)

    def poll(self, timeout: float) -> list[Records]:
        if not self._reading:
            return self._member.poll(timeout)
        if time.monotonic() >= self._heeded + _HEED:
            self._heeded = time.monotonic()
            self._member.poll(0)
        return self._cursor.poll(timeout)

    def committed(self, partition: Partition) -> int | None:
        return self._member.committed(partition)

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        self._member.commit(offsets)

    def release(self, offsets: Mapping[Partition, int]) -> None:
        self._member.release(offsets)

    def close(self) -> None:
        self._cursor.close()
        self._member.close()
