"""Categories and words as a batch holds them."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayou_core.columns import Coded, Codes, Floats, Rows, frozen

_NO_EVENTS, _NO_COUNTS = np.zeros(0, np.int32), np.zeros(0)


@dataclass(frozen=True, slots=True)
class Bag:
    """One field's tokens in a batch: entry k says that event `events[k]` has `counts[k]` of `tokens[k]`."""

    name: Hashable
    tokens: Coded
    events: Codes | None = None
    """None if there is one entry per event."""
    counts: Floats | None = None
    """None if each is 1."""

    @property
    def entries(self) -> tuple[Codes, Codes, Floats]:
        events = _NO_EVENTS if self.events is None else self.events
        return self.tokens.codes, frozen(events), frozen(_NO_COUNTS if self.counts is None else self.counts)

    def take(self, rows: Rows) -> "Bag":
        if self.events is None:
            return Bag(self.name, self.tokens.take(rows))
        starts = np.searchsorted(self.events, rows)
        lengths = np.searchsorted(self.events, rows, side="right") - starts
        events = np.repeat(np.arange(len(rows), dtype=np.int32), lengths)
        kept = np.arange(len(events)) + (starts - np.cumsum(lengths) + lengths)[events]
        return Bag(
            self.name, self.tokens.take(kept), events, None if self.counts is None else self.counts[kept]
        )


@dataclass(frozen=True, slots=True)
class Bags:
    bags: list[Bag]

    @property
    def names(self) -> list[Hashable]:
        return [bag.name for bag in self.bags]

    def take(self, rows: Rows) -> Self:
        return type(self)([bag.take(rows) for bag in self.bags])
