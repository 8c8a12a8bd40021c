"""All that is written to a model's two topics, and how often."""

from collections.abc import Iterable

from bayou import rejects
from bayou.log.protocol import Log, Records
from bayou.snapshot import Snapshot, model_topic
from bayou_core.errors import BadEvent

INTERVAL = 0.05
"""The least time between a learner's commits, in seconds."""
PER_SHARD = 0.001
"""Added to that for each shard that has moved, since every scorer must decode each of them."""
BUDGET = 2_000_000
"""Bytes a second: for each shard up to `SMALL` bytes a snapshot, and beyond that for a learner's together."""
SMALL = 100_000


def interval(size: int, shards: int, moved: int) -> float:
    """How long one of a learner's `shards` waits after a snapshot of `size` bytes, when `moved` have news.

    >>> [round(interval(size, 2, 2), 2) for size in (10_000, 100_000, 64_000_000)]
    [0.06, 0.1, 64.0]
    """
    charged = min(size, SMALL) + max(0, size - SMALL) * shards
    return INTERVAL + PER_SHARD * moved + charged / BUDGET


class Publisher:
    def __init__(self, log: Log, model: str) -> None:
        self._log = log
        self._topic, self._rejects = model_topic(model), rejects.rejects_topic(model)
        self._writer = log.writer()
        self._tombstoned: set[bytes] = set()
        self.flush = self._writer.flush

    def prepare(self) -> None:
        """Create the topics if they are missing, and take it that earlier tombstones were lost."""
        self._log.ensure_topic(self._topic, compact=True)
        self._log.ensure_topic(self._rejects)
        self._tombstoned.clear()

    def snapshot(self, snapshot: Snapshot) -> int:
        """Queue a snapshot, and return its size."""
        records = snapshot.records()
        for key, value in records:
            self._writer.send(self._topic, value, key=key, partition=0)
        return sum(len(value) for _, value in records)

    def reject(self, records: Records, row: int, fault: BadEvent, generation: int) -> None:
        key, value, headers = rejects.dead_letter(records, row, fault, generation)
        self._writer.send(self._rejects, value, key=key, headers=headers)

    def tombstone(self, obsolete: Iterable[bytes]) -> None:
        """Delete these keys, but for those of the last call, whose tombstones are still on their way."""
        keys = dict.fromkeys(obsolete)
        sent, self._tombstoned = self._tombstoned, set(keys)
        for key in keys:
            if key not in sent:
                self._writer.send(self._topic, None, key=key, partition=0)
