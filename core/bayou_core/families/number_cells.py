"""What is kept of a number: Welford's statistics, and the kernels that learn and merge them."""

import math

import numpy as np
from numpy.typing import NDArray

from bayou_core.columns import Codes, Floats, Rows
from bayou_core.jit import formula, kernel, light, reduction, view
from bayou_core.limits import MAGNITUDE

# A cell: the weight of zeros and of ones; the weight, mean and squared deviations of the values that
# are not 0; the rounding error that unlearning has left in M2; and those values' range.
ZEROS, ONES, N, MEAN, M2, NOISE, LOW, HIGH = range(8)

Moments = tuple[float, float, float]
Counts = tuple[float, float, float, float, float]

_COLUMNS, _BLOCK = 32, 8
TILE = 512
"""Events learned at a time, so that they stay in the cache."""


@formula
def chan(n: float, mean: float, m2: float, other_n: float, other_mean: float, other_m2: float) -> Moments:
    """Chan, Golub and LeVeque's merge of two samples. With one value as the other, it is Welford's update."""
    total = n + other_n
    if total == 0:
        return 0.0, 0.0, 0.0
    delta = other_mean - mean
    share = min(n, other_n) / total
    centre = mean + delta * share if n >= other_n else other_mean - delta * share
    return total, centre, m2 + other_m2 + delta * delta * share * max(n, other_n)


@formula
def _absorb(cells: Floats, row: int, c: int, counts: Counts, low: float, high: float) -> None:
    zeros, ones, n, mean, m2 = counts
    cells[row, c, ZEROS] += zeros
    if n > 0:
        old = cells[row, c, N]
        cells[row, c, ONES] += ones
        cells[row, c, LOW] = min(cells[row, c, LOW], low) if old > 0 else low
        cells[row, c, HIGH] = max(cells[row, c, HIGH], high) if old > 0 else high
        n, mean, m2 = chan(old, cells[row, c, MEAN], cells[row, c, M2], n, mean, m2)
        cells[row, c, N], cells[row, c, MEAN], cells[row, c, M2] = n, mean, m2


@formula
def single(x: float, w: float) -> Counts:
    return w * (x == 0), w * (x == 1), w * (x != 0), x, 0.0


@formula
def observe(cells: Floats, row: int, c: int, x: float, w: float) -> None:
    if not math.isnan(x):
        _absorb(cells, row, c, single(x, w), x, x)


@formula
def any_huge(values: Floats) -> bool:
    found = False
    for k in range(len(values)):
        found |= abs(values[k]) > MAGNITUDE
    return found


@light
def learn_one(cells: Floats, packed_values: bytes, packed_rows: bytes, c: int, w: float) -> bool:
    """False, with nothing learned, if a value is out of range."""
    values, rows = view(packed_values, np.float64), view(packed_rows, np.intp)
    if any_huge(values):
        return False
    for k in range(len(rows)):
        observe(cells, rows[k], c, values[k], w)
    return True


@reduction
def _summarise(x: Floats, w: Floats, start: int, stop: int) -> tuple[Counts, float, float]:
    """One run of values, by the corrected two-pass algorithm, which needs no division per value."""
    zeros = ones = n = total = 0.0
    low, high = _ordinal(math.inf), _ordinal(-math.inf)
    for k in range(np.uintp(start), np.uintp(stop)):
        counted = abs(x[k]) > 0
        zeros += w[k] if x[k] == 0 else 0.0
        ones += w[k] if x[k] == 1 else 0.0
        n += w[k] if counted else 0.0
        total += w[k] * x[k] if counted else 0.0
        low = min(low, _ordinal(x[k] if counted else math.inf))
        high = max(high, _ordinal(x[k] if counted else -math.inf))
    rough = total / n
    drift = squares = 0.0
    for k in range(np.uintp(start), np.uintp(stop)):
        deviation = x[k] - rough if abs(x[k]) > 0 else 0.0
        drift += w[k] * deviation
        squares += w[k] * deviation * deviation
    counts = zeros, ones, n, rough + drift / n, max(squares - drift / n * drift, 0.0)
    return counts, np.int64(_flip(low)).view(np.float64), np.int64(_flip(high)).view(np.float64)


@formula
def _ordinal(x: float) -> int:
    """An integer that sorts as `x` does. The minimum of integers vectorises, and that of floats does not."""
    return _flip(np.float64(x).view(np.int64))  # type: ignore[arg-type]


@formula
def _flip(bits: int) -> int:
    return bits ^ ((bits >> 63) & 0x7FFF_FFFF_FFFF_FFFF)


@formula
def has_long_rows(values: Floats) -> bool:
    """Read a column at a time, such rows would evict each other from the cache, above all at 2ᵏ numbers."""
    return bool(values.strides[0] > _COLUMNS * values.itemsize)


@light
def gather(values: Floats, events: NDArray[np.uintp], left: int, out: Floats) -> None:
    """Fill [column, event] from the columns at `left`, a few events at a time."""
    columns, whole = min(len(out), values.shape[1] - left), len(events) - len(events) % _BLOCK
    for first in range(0, whole, _BLOCK):
        for j in range(columns):
            for k in range(_BLOCK):
                at = np.uintp(first + k)
                out[np.uintp(j), at] = values[events[at], np.uintp(left + j)]
    for k in range(whole, len(events)):
        for j in range(columns):
            out[j, k] = values[events[k], left + j]


@kernel
def learn(cells: Floats, values: Floats, rows: Rows, classes: Codes, weights: Floats) -> None:
    """Sort each tile's events by class, so that a column's values for one cell form one run."""
    width = cells.shape[1]
    tile = min(max(TILE, 64 * width), len(classes))
    ends, order = np.empty(width + 1, np.intp), np.empty(tile, np.uintp)
    wide = has_long_rows(values)
    gathered, w = np.empty((_COLUMNS if wide else 1, tile + _BLOCK)), np.empty(tile)
    for first in range(0, len(classes), tile):
        last = min(first + tile, len(classes))
        ends[:] = 0
        for event in range(first, last):
            if classes[event] >= 0:
                ends[classes[event] + 1] += 1
        for c in range(width):
            ends[c + 1] += ends[c]
        for event in range(first, last):
            if classes[event] >= 0:
                at = ends[classes[event]]
                order[at], w[at] = event, weights[event] if len(weights) else 1.0
                ends[classes[event]] += 1
        for column in range(len(rows)):
            x, start = gathered[column % _COLUMNS if wide else 0], 0
            if not wide:
                for k in range(ends[width]):
                    x[k] = values[order[k], column]
            elif column % _COLUMNS == 0:
                gather(values, order[: ends[width]], column, gathered)
            if rows[column] < 0:
                continue
            while start < ends[width]:
                c = classes[order[start]]
                if ends[c] - start < 4:
                    for k in range(start, ends[c]):
                        observe(cells, rows[column], c, x[k], w[k])
                else:
                    counts, low, high = _summarise(x, w, start, ends[c])
                    _absorb(cells, rows[column], c, counts, low, high)
                start = ends[c]


@kernel
def combine(cells: Floats, rows: Rows, columns: Rows, other: Floats) -> None:
    for k in range(len(rows)):
        for c in range(len(columns)):
            counts = counts_in(other, k, c, 1.0)
            _absorb(cells, rows[k], columns[c], counts, other[k, c, LOW], other[k, c, HIGH])
            cells[rows[k], columns[c], NOISE] += other[k, c, NOISE]


@formula
def counts_in(cells: Floats, row: int, c: int, fade: float) -> Counts:
    zeros, ones, n = cells[row, c, ZEROS], cells[row, c, ONES], cells[row, c, N]
    return zeros * fade, ones * fade, n * fade, cells[row, c, MEAN], cells[row, c, M2] * fade


@formula
def pool(a: Counts, b: Counts) -> Counts:
    n, mean, m2 = chan(a[N], a[MEAN], a[M2], b[N], b[MEAN], b[M2])
    return a[ZEROS] + b[ZEROS], a[ONES] + b[ONES], n, mean, m2


@formula
def counts_of(cells: Floats, row: int, first: int, last: int, fade: float) -> Counts:
    """The statistics of a range of classes, pooled."""
    pooled = 0.0, 0.0, 0.0, 0.0, 0.0
    for c in range(first, last):
        pooled = pool(pooled, counts_in(cells, row, c, fade))
    return pooled
