"""A number as a category: which bin it falls in. This follows shapes that no bell curve has."""

import math

import numpy as np

from bayou_core.adaptive import state
from bayou_core.adaptive.state import STEADY, Core
from bayou_core.columns import Floats, Rows
from bayou_core.families.base import PREDICTIVE
from bayou_core.families.number_cells import Moments, counts_in
from bayou_core.families.number_terms import HURDLE, moments
from bayou_core.families.token_kernels import POOLED, add_count, add_term
from bayou_core.jit import formula, kernel

BINS = 33
"""Around the pooled mean, which has the middle one. They are narrow there, and wide in the tails."""
ZERO, TOTAL, ROWS = range(BINS, BINS + 3)
_META = np.array([[TOTAL, 0, POOLED, BINS + 1, 0]] * ROWS, np.float64)
_EDGE = (BINS - 1) / 2


@formula
def frame(core: Core, slot: int) -> Moments:
    """The pooled statistics by which a feature's bins are laid out."""
    return moments(HURDLE, counts_in(core.cells[slot], STEADY, state.POOLED, 1.0))


@formula
def _position(x: float, pooled: Moments) -> float:
    n, mean, m2 = pooled
    gap = x - mean
    return _EDGE * (1 + gap / math.sqrt(gap * gap + 2 * m2 / n)) if m2 else _EDGE


@formula
def _value(position: float, pooled: Moments) -> float:
    n, mean, m2 = pooled
    u = min(max(position / _EDGE - 1, -0.99), 0.99)
    return mean + u * math.sqrt(2 * m2 / n / (1 - u * u))


@formula
def learn(bins: Floats, pooled: Moments, x: float, c: int, weight: float) -> None:
    """The two nearest bins share the weight."""
    if x == 0:
        add_count(bins, _META, ZERO, c, weight)
    else:
        position = _position(x, pooled)
        below = min(int(position), BINS - 2)
        above = min(max(position - below, 0.0), 1.0)
        add_count(bins, _META, below, c, weight * (1 - above))
        add_count(bins, _META, below + 1, c, weight * above)


@formula
def nearest(x: float, pooled: Moments) -> int:
    """A value's bin; -1 if it is missing, or its feature is a flag or a constant."""
    if math.isnan(x) or not pooled[2]:
        return -1
    return int(_position(x, pooled) + 0.5) if x else ZERO


@formula
def score(bins: Floats, row: int, fade: float, out: Floats) -> None:
    for c in range(len(out)):
        out[c] = 0.0
    add_term(bins, _META, row, 1.0, fade, PREDICTIVE, out)


@kernel
def absorb(bins: Floats, pooled: Moments, other: Floats, other_pooled: Moments, columns: Rows) -> None:
    """Another model laid its bins out by its own data, so each is learned again where its centre lies."""
    for row in range(ZERO + 1):
        x = _value(row, other_pooled) if row < ZERO else 0.0
        for c in range(len(columns)):
            if other[row, c, 0]:
                learn(bins, pooled, x or (row < ZERO) * 1e-300, columns[c], other[row, c, 0])
