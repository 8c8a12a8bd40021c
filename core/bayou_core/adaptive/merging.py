"""Several banks as one. Statistics add up exactly; what was learned by gradient descent is averaged."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayou_core.adaptive import bins, joint, marginals, steps, weighing
from bayou_core.adaptive.bank import Bank
from bayou_core.adaptive.state import (
    DETAILED_CLASSES,
    FAST_HALF_LIFE,
    POOLED,
    RECENT,
    RECENT_HALF_LIFE,
    RESERVED,
    SCALES,
    STEADY,
    TIME,
    Core,
    Detail,
    Fades,
)
from bayou_core.columns import Floats, Rows
from bayou_core.families.base import Table
from bayou_core.families.number_cells import M2, MEAN, N, counts_in
from bayou_core.jit import kernel

WEIGHTS_HALF_LIFE = 5000.0
"""In events, of a part's say in the weights once it has fallen idle."""
_TRACE = 1e-9
"""What is kept of outdated statistics: enough to tell that their features were seen."""


def merge(merged: Bank, parts: Sequence[Bank]) -> None:
    """Fill an empty bank, whose exact statistics are already the merge of the parts'."""
    merged.add(list(dict.fromkeys(key for part in parts for key in part.keys)))
    merged.widen()
    merged.clock, merged.width = sum(part.clock for part in parts), len(merged.exact.classes)
    core, detailed = merged.core, merged.width <= DETAILED_CLASSES
    weights, biases, held = _Average(core.weights), _Average(core.biases), []
    lags = _lags(parts)
    outdated: Any = (lags > np.array([_since_restart(part) for part in parts])).any(axis=1)
    for part, age, gone in zip(parts, lags.max(axis=1), outdated, strict=True):
        slots = np.array([*range(RESERVED), *(merged.slots[family][name] for family, name in part.keys)])
        columns = np.array([merged.exact.classes.index[label] for label in part.exact.classes.labels])
        shares = 0.5 ** (age / FAST_HALF_LIFE), 0.5 ** (age / RECENT_HALF_LIFE), _TRACE if gone else 1.0
        fades = tuple(shares / part.core.stamps)
        _absorb(core, merged.detail, part.core, part.detail, slots, columns, fades, detailed)
        for vocabulary, other in zip(merged.vocabularies, part.vocabularies, strict=True):
            keys, cells = other.table()
            vocabulary.absorb(Table(keys, cells * fades), columns)
        weights.add(slots, part.core.weights, age)
        biases.add(columns, part.core.biases, age)
        core.losses[:] += part.core.losses * 0.5 ** (age / RECENT_HALF_LIFE)
        held.append((part, slots, columns, fades[STEADY]))
    # Between the sum and the mean: the parts judged their members by less data than these now have.
    core.losses[:] /= math.sqrt(len(parts))
    weights.finish()
    biases.finish()
    if detailed:
        for part, slots, columns, fade in held:
            _absorb_bins(core, merged.detail, part.core, part.detail, slots, columns, fade)
        for scale in (RECENT, STEADY):
            steps.factorise(core, merged.detail, scale, merged.width)


def _lags(parts: Sequence[Bank]) -> Floats:
    """As [i, j], about how many events part j has learned since part i did, going by their recent times.

    Without this, a partition that fell idle before a change would hold the merged model back for ever.
    A part that was given no times, such as the file that a service started from, came before all that were.
    """
    n, mean, m2 = np.array([part.core.cells[TIME, RECENT, POOLED, [N, MEAN, M2]] for part in parts]).T
    clocks, timed = np.array([part.clock for part in parts], np.float64), n > 0
    # The standard deviation of those times spans this many events, in an old part or a young one.
    events = np.minimum(RECENT_HALF_LIFE / math.log(2), clocks / math.sqrt(12))
    rates = events / np.maximum(np.sqrt(m2 / np.where(timed, n, 1.0)), 1e-3)
    lags = (mean - np.where(timed, mean, -math.inf)[:, None]) * rates
    return np.clip(lags, 0, clocks * timed)  # type: ignore[no-any-return]


def _since_restart(part: Bank) -> float:
    """The events learned since the part last found its steady statistics outdated, if it ever did."""
    events = steps.steady_events(part.core)
    return events if events < part.clock - 1 else math.inf


class _Average:
    """Of weights, each counted by its sum of squared gradients, which estimates its precision."""

    def __init__(self, pairs: Floats) -> None:
        self.pairs = pairs
        self.sums = np.zeros_like(pairs)

    def add(self, rows: Rows, pairs: Floats, age: float) -> None:
        values, squares = np.moveaxis(pairs[: len(rows)], -1, 0)
        say = squares * 0.5 ** (age / WEIGHTS_HALF_LIFE)
        self.sums[rows] += np.stack([values * say, say], axis=-1)

    def finish(self) -> None:
        totals, say = np.moveaxis(self.sums, -1, 0)
        np.divide(totals, say, out=self.pairs[..., 0], where=say > 1e-100)
        self.pairs[..., 1] = np.minimum(say, weighing.MOST_SQUARES)


@kernel
def _absorb(
    core: Core,
    detail: Detail,
    other: Core,
    other_detail: Detail,
    slots: Rows,
    columns: Rows,
    fades: Fades,
    detailed: bool,
) -> None:
    places = core.places[slots[other_detail.slots]]
    for scale in range(RECENT, SCALES if detailed else RECENT):
        for c in range(len(columns)):
            scatter, spreads = detail.scatter[scale - RECENT, columns[c]], np.zeros(len(detail.slots))
            for i in np.flatnonzero(places >= 0):
                slot = other_detail.slots[i]
                old = marginals.sample(core, slots[slot], scale, columns[c] + 1, 1.0)
                spreads[places[i]] = joint.spread(
                    old, marginals.sample(other, slot, scale, c + 1, fades[scale])
                )
                for j in range(len(places)):
                    if places[j] >= 0:
                        scatter[places[i], places[j]] += (
                            other_detail.scatter[scale - RECENT, c, i, j] * fades[scale]
                        )
            joint.add_outer(scatter, spreads)
    for slot in range(len(slots)):
        ends, (low, high) = core.ranges[slots[slot]], other.ranges[slot]
        first = not marginals.sample(core, slots[slot], STEADY, POOLED, 1.0)[0]
        ends[0], ends[1] = (low, high) if first else (min(ends[0], low), max(ends[1], high))
        for scale in range(SCALES):
            for column in range(len(columns) + 1):
                counts = counts_in(other.cells[slot], scale, column, fades[scale])
                marginals.absorb(core.cells[slots[slot]], scale, column and columns[column - 1] + 1, counts)


@kernel
def _absorb_bins(
    core: Core, detail: Detail, other: Core, other_detail: Detail, slots: Rows, columns: Rows, fade: float
) -> None:
    for i, slot in enumerate(other_detail.slots):
        place = core.places[slots[slot]]
        if place >= 0:
            ours, theirs = bins.frame(core, slots[slot]), bins.frame(other, slot)
            bins.absorb(detail.bins[place], ours, other_detail.bins[i] * fade, theirs, columns)
