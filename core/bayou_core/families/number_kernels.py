"""The arithmetic of numbers and flags: Welford's statistics in, Student-t and Bernoulli terms out."""

import math
from typing import Any

import numpy as np

from bayou_core.classes import Steps
from bayou_core.columns import Codes, Floats, Rows
from bayou_core.families.base import MAP, MLE
from bayou_core.jit import formula, kernel, light, reduction, view
from bayou_core.limits import MAGNITUDE
from bayou_core.special import log, log1p, student_log_peak

# A cell: the weight of zeros and of ones; the weight, mean and squared deviations of the values that
# are not 0; the rounding error that unlearning has left in M2; and those values' range.
ZEROS, ONES, N, MEAN, M2, NOISE, LOW, HIGH = range(8)
# A feature's meta: its declared form, the model version its terms were built for, its declared prior.
FORM, BUILT, PRIOR = range(3)
AUTOMATIC, GAUSSIAN, BERNOULLI, HURDLE = range(4)
# A class's term for a feature: CONSTANT - POWER·log(1 + PRECISION·(x - CENTRE)²), or AT_ZERO if x is 0.
CENTRE, PRECISION, POWER, CONSTANT, AT_ZERO = range(5)

Moments = tuple[float, float, float]
Counts = tuple[float, float, float, float, float]
Four = tuple[float, float, float, float]

TILE = 512
"""Events handled at a time, so that they stay in the first-level cache."""
_COLUMNS = 24
_HUGE = 1e300
_RUN = 128
"""The same for test-then-train, which keeps more per event. A power of two would alias in the cache."""
HEAVY, HEAVY_FREEDOM = MLE + 1, 5.0
"""One more level of inference: the predictive's centre and scale, with tails that never thin."""
_NORMAL = 2.0**100
"""With these degrees of freedom a Student-t is a Gaussian to the last bit, so one formula serves both."""
_ALMOST = 1 - 1e-12
"""Thresholds on sums of weights must not depend on the order of summing."""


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
def _observe(cells: Floats, row: int, c: int, x: float, w: float) -> None:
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
        _observe(cells, rows[k], c, values[k], w)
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


@kernel
def learn(cells: Floats, values: Floats, rows: Rows, classes: Codes, weights: Floats) -> None:
    """Sort each tile's events by class, so that a column's values for one cell form one run."""
    width = cells.shape[1]
    tile = min(max(TILE, 64 * width), len(classes))
    ends, order = np.empty(width + 1, np.intp), np.empty(tile, np.uintp)
    x, w = np.empty(tile), np.empty(tile)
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
            if rows[column] < 0:
                continue
            for k in range(ends[width]):
                x[k] = values[order[k], column]
            start = 0
            while start < ends[width]:
                c = classes[order[start]]
                if ends[c] - start < 4:
                    for k in range(start, ends[c]):
                        _observe(cells, rows[column], c, x[k], w[k])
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


@formula
def form_of(declared: float, pooled: Counts) -> int:
    zeros, ones, n, _, _ = pooled
    if declared != AUTOMATIC:
        return int(declared)
    if ones >= n * _ALMOST:
        return BERNOULLI
    return HURDLE if 4 * zeros >= (zeros + n) * _ALMOST else GAUSSIAN


@formula
def moments(form: int, counts: Counts) -> Moments:
    """The weight, mean and M2 of the values that the Gaussian part describes."""
    zeros, _, n, mean, m2 = counts
    if form == GAUSSIAN and zeros > 0:
        n, mean, m2 = chan(n, mean, m2, zeros, 0.0, 0.0)
    rounding = max((1e-15 * mean) ** 2, 1e-240)
    return n, mean, m2 if n > 0 and m2 > n * rounding else 0.0


@formula
def parts(form: int, pooled: Counts, declared: bool) -> tuple[bool, bool]:
    """Whether the Bernoulli and the Gaussian part count. Without a prior, one that never varied does not."""
    has_flag = form != GAUSSIAN and (declared or (pooled[ZEROS] > 0 and pooled[N] > 0))
    return has_flag, form != BERNOULLI and (declared or moments(form, pooled)[2] > 0)


@formula
def declared_prior(meta: Floats, row: int) -> Four:
    """All 0 if there is none. A Beta's parameters, like a Normal-Inverse-Gamma's, have a positive second."""
    return meta[row, PRIOR], meta[row, PRIOR + 1], meta[row, PRIOR + 2], meta[row, PRIOR + 3]


@formula
def beta_prior(declared: Four, pooled: Counts) -> tuple[float, float]:
    zeros, _, n, _, _ = pooled
    scale = 1 / (n + zeros + 2)
    return (declared[0], declared[1]) if declared[1] > 0 else ((n + 1) * scale, (zeros + 1) * scale)


@formula
def normal_prior(declared: Four, pooled: Moments) -> Four:
    return (
        declared
        if declared[1] > 0
        else (pooled[1], 0.1, 0.5, pooled[2] / (2 * pooled[0]) if pooled[2] else 0.0)
    )


@formula
def normal_posterior(prior: Four, sample: Moments) -> Four:
    """The Normal-Inverse-Gamma update, which merges the sample with `kappa` pseudo-events at `mu`."""
    mu, kappa, alpha, beta = prior
    n, mean, m2 = sample
    kappa, mu, m2 = chan(kappa, mu, 0.0, n, mean, m2)
    return mu, kappa, alpha + n / 2, beta + m2 / 2


@formula
def _flag_terms(declared: Four, pooled: Counts, own: Counts, level: int) -> tuple[float, float]:
    """The log chances of "not 0" and of 0. MAP raises an undeclared prior by 1, so it is the predictive."""
    alpha, beta = beta_prior(declared, pooled)
    mode = 1.0 if level == MAP and declared[1] > 0 else 0.0
    yes = own[N] + (0.0 if level == MLE else alpha - mode)
    no = own[ZEROS] + (0.0 if level == MLE else beta - mode)
    yes, no = (yes, no) if yes + no > 0 else (alpha, beta)
    return log(yes / (yes + no)), log(no / (yes + no))


@formula
def _curve_terms(declared: Four, everyone: Moments, sample: Moments, level: int) -> Four:
    seen = sample if (sample[0] > 0) | (declared[1] > 0) else everyone
    centre, kappa, alpha, beta = normal_posterior(normal_prior(declared, everyone), seen)
    # The precision is 1 / (freedom · squared scale), kept as a fraction so as to divide once.
    freedom, above, below = 2 * alpha, kappa, 2 * beta * (kappa + 1)
    if level == HEAVY:
        freedom, above = HEAVY_FREEDOM, kappa * alpha * (2 / HEAVY_FREEDOM)
    elif level == MAP:
        freedom, above, below = _NORMAL, (alpha + 1.5) / _NORMAL, beta
    elif level == MLE and sample[2] > 0:
        freedom, centre, above, below = _NORMAL, sample[1], sample[0] / _NORMAL, sample[2]
    precision = min(above / below, 1e280)
    return centre, precision, (freedom + 1) / 2, student_log_peak(freedom, precision)


@formula
def terms_of(form: int, declared: Four, pooled: Counts, own: Counts, level: int) -> Counts:
    """Prior and statistics to one class's terms for one feature."""
    has_flag, has_curve = parts(form, pooled, declared[1] > 0)
    nonzero, at_zero = _flag_terms(declared, pooled, own, level) if has_flag else (0.0, math.nan)
    centre = precision = power = peak = 0.0
    if has_curve:
        centre, precision, power, peak = _curve_terms(
            declared, moments(form, pooled), moments(form, own), level
        )
    return centre, precision, power, nonzero + peak, at_zero


@formula
def build(cells: Floats, meta: Floats, terms: Floats, row: int, width: int, fade: float, level: int) -> None:
    pooled = counts_of(cells, row, 0, width, fade)
    form, declared = form_of(meta[row, FORM], pooled), declared_prior(meta, row)
    for c in range(width):
        t = terms_of(form, declared, pooled, counts_in(cells, row, c, fade), level)
        terms[row, c, CENTRE], terms[row, c, PRECISION], terms[row, c, POWER] = t[:3]
        terms[row, c, CONSTANT], terms[row, c, AT_ZERO] = t[3:]


@formula
def term(x: float, centre: float, precision: float, power: float, constant: float, at_zero: float) -> float:
    u = _compound(0.0, x, centre, precision)
    value = constant - power * log1p(u if u < _HUGE else _HUGE) if power else constant
    value = at_zero if (x == 0) & (at_zero == at_zero) else value
    return value if x == x else 0.0


@light
def refresh(
    cells: Floats, meta: Floats, terms: Floats, rows: bytes, width: int, fade: float, level: int, version: int
) -> None:
    """Build only the stale features that are asked for, so that cost follows the event, not the model."""
    for row in view(rows, np.intp):
        if row >= 0 and meta[row, BUILT] != version:
            build(cells, meta, terms, row, width, fade, level)
            meta[row, BUILT] = version


@formula
def _compound(excess: float, x: float, centre: float, precision: float) -> float:
    """Terms of one power need just one logarithm, of the product of their (1 + u).

    The product is kept less 1, so that no digit of a small u is lost.
    """
    return excess + (x - centre) * (x - centre) * precision * (1 + excess)


@light
def score_one(terms: Floats, packed_values: bytes, packed_rows: bytes, scores: Any) -> bool:
    """False, with nothing added, if a value is out of range."""
    values, rows = view(packed_values, np.float64), view(packed_rows, np.uintp)
    if any_huge(values):
        return False
    for c in range(len(scores)):
        total = excess = power = 0.0
        for k in range(len(rows)):
            if rows[k] >= len(terms) or math.isnan(values[k]):
                continue
            x, t = values[k], terms[rows[k], c]
            power = power or t[POWER]
            product = _compound(excess, x, t[CENTRE], t[PRECISION])
            if t[POWER] == power and x != 0 and product < _HUGE:
                total, excess = total + t[CONSTANT], product
            else:
                total += term(x, t[CENTRE], t[PRECISION], t[POWER], t[CONSTANT], t[AT_ZERO])
        scores[c] += total - power * log1p(excess)
    return True


@kernel
def score(terms: Floats, values: Floats, rows: Rows, scores: Floats) -> None:
    """A tile of events and columns at a time, with events across the SIMD lanes."""
    tile, gaps, excess = np.empty((_COLUMNS, _RUN)), np.empty(_COLUMNS, np.bool_), np.empty(_RUN)
    for first in range(0, len(values), _RUN):
        for left in range(0, len(rows), _COLUMNS):
            some = rows[left : left + _COLUMNS]
            for j in range(len(some)):
                gaps[j] = _copy_column(values, first, left + j, tile[j])
            for c in range(len(scores)):
                _score_tile(terms, c, tile, gaps, some, excess, scores[c, first : first + _RUN])


@light
def _copy_column(values: Floats, first: int, column: int, out: Floats) -> bool:
    """True if a value is missing."""
    gap = False
    for k in range(np.uintp(min(len(out), len(values) - first))):
        out[k] = x = values[np.uintp(first) + k, np.uintp(column)]
        gap |= math.isnan(x)
    return gap


@light
def _score_tile(
    terms: Floats, c: int, tile: Floats, gaps: Any, rows: Rows, excess: Floats, out: Floats
) -> None:
    shared = constants = 0.0
    compounded, waiting = 0, -1
    for k in range(len(out)):
        excess[k] = 0.0
    for j in range(len(rows)):
        if rows[j] >= 0 and not gaps[j] and math.isnan(terms[rows[j], c, AT_ZERO]):
            t = terms[rows[j], c]
            shared = shared or t[POWER]
            if t[POWER] == shared:
                compounded, constants = compounded | 1 << j, constants + t[CONSTANT]
                if waiting >= 0:
                    _compound_two(excess[: len(out)], tile[waiting], terms[rows[waiting], c], tile[j], t)
                waiting = j if waiting < 0 else -1
    if waiting >= 0:
        x, t = tile[waiting], terms[rows[waiting], c]
        centre, precision = t[CENTRE], t[PRECISION]
        for k in range(len(out)):
            excess[k] = _compound(excess[k], x[k], centre, precision)
    overflowed = False
    for k in range(len(out)):
        overflowed |= not excess[k] < _HUGE
    if compounded and not overflowed:
        for k in range(len(out)):
            out[k] += constants - shared * log1p(excess[k])
    for j in range(len(rows)):
        if rows[j] >= 0 and (overflowed or not compounded >> j & 1):
            t = terms[rows[j], c]
            centre, precision, power, constant, at_zero = t[0], t[1], t[2], t[3], t[4]
            for k in range(len(out)):
                out[k] += term(tile[j, k], centre, precision, power, constant, at_zero)


@formula
def _compound_two(excess: Floats, x: Floats, x_terms: Floats, y: Floats, y_terms: Floats) -> None:
    a, b, c, d = x_terms[CENTRE], x_terms[PRECISION], y_terms[CENTRE], y_terms[PRECISION]
    for k in range(len(excess)):
        excess[k] = _compound(_compound(excess[k], x[k], a, b), y[k], c, d)


@kernel
def progress(
    cells: Floats, meta: Floats, values: Floats, rows: Rows, steps: Steps, level: int, scores: Floats
) -> None:
    """Learn a run of events, noting the statistics before each; then score the run across the SIMD lanes."""
    classes, weights, fades, _ = steps
    width = len(scores)
    # The last entry pools the classes.
    history, x = np.empty((width + 1, M2 + 1, _RUN)), np.empty(_RUN)
    for first in range(0, len(classes), _RUN):
        count = min(_RUN, len(classes) - first)
        for column in range(len(rows)):
            row = rows[column]
            if row < 0:
                continue
            pooled = counts_of(cells, row, 0, width, 1.0)
            for k in range(count):
                for c in range(width):
                    _note(history, c, k, counts_in(cells, row, c, 1.0))
                _note(history, width, k, pooled)
                x[k] = values[first + k, column]
                if classes[first + k] >= 0 and not math.isnan(x[k]):
                    pooled = pool(pooled, single(x[k], weights[first + k]))
                    _observe(cells, row, classes[first + k], x[k], weights[first + k])
            for c in range(width):
                run = slice(first, first + count)
                _score_run(meta, row, history[width], history[c], x, fades[run], level, scores[c, run])


@formula
def _note(history: Floats, c: int, k: int, counts: Counts) -> None:
    history[c, ZEROS, k], history[c, ONES, k], history[c, N, k], history[c, MEAN, k], history[c, M2, k] = (
        counts
    )


@formula
def _recall(history: Floats, k: int, fade: float) -> Counts:
    zeros, ones, n = history[ZEROS, k], history[ONES, k], history[N, k]
    return zeros * fade, ones * fade, n * fade, history[MEAN, k], history[M2, k] * fade


@kernel
def _score_run(
    meta: Floats, row: int, everyone: Floats, own: Floats, x: Floats, fades: Floats, level: int, out: Floats
) -> None:
    declared_form, declared = meta[row, FORM], declared_prior(meta, row)
    for k in range(len(out)):
        pooled = _recall(everyone, k, fades[k])
        t = terms_of(form_of(declared_form, pooled), declared, pooled, _recall(own, k, fades[k]), level)
        out[k] += term(x[k], t[CENTRE], t[PRECISION], t[POWER], t[CONSTANT], t[AT_ZERO])
