"""A whole model as scorers have it, with what is known about how it came to be."""

import time
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from bayou.log.protocol import Partition
from bayou.quality import Quality
from bayou.settings import Settings
from bayou.snapshot import Gap
from bayou_core.model import BayesianNB


class Counted:
    counts: Counter[str]
    """Records by outcome: `learned`, `seeded`, `rejected`, `unlabelled`, `tombstones` and `skipped`."""

    @property
    def events(self) -> int:
        """How many events were learned, those of a seed model included."""
        return self.counts["learned"] + self.counts["seeded"]

    @property
    def rejected(self) -> int:
        return self.counts["rejected"]

    @property
    def unlabelled(self) -> int:
        return self.counts["unlabelled"]

    @property
    def pending(self) -> int:
        """Events that wait for a late label."""
        return self.counts["pending"]

    @property
    def expired(self) -> int:
        """Events whose label window passed with no label."""
        return self.counts["expired"]


@dataclass(frozen=True)
class Status(Counted):
    """It never changes: a newer model comes as a new `Status`."""

    model: BayesianNB = field(repr=False)
    """The merge of every shard. Scoring threads share it, so copy it before teaching it."""
    settings: Settings = field(repr=False)
    topic: str
    generation: int
    version: str
    """The generation, a dot, and a number that grows with each record read. The same on every scorer."""
    written: float
    """When the newest part was published, in seconds since the epoch."""
    counts: Counter[str]
    positions: Mapping[Partition, int] = field(repr=False)
    """The next offset to learn."""
    gaps: Sequence[Gap] = field(repr=False)
    qualities: Sequence[Quality] = field(repr=False)

    @property
    def classes(self) -> dict[Hashable, float]:
        return dict(self.model.class_counts)

    @property
    def age(self) -> float:
        """Seconds since the newest part was published. It grows on a quiet stream too."""
        return max(0.0, time.time() - self.written)

    @cached_property
    def quality(self) -> Quality:
        return Quality.merged(self.qualities)
