"""The arithmetic of numbers and flags: Welford's statistics in, Student-t and Bernoulli terms out."""

import math

import numpy as np

from bayou_core.columns import Codes, Floats, Rows
from bayou_core.families.base import MAP, MLE, PREDICTIVE
from bayou_core.jit import kernel, reduction
from bayou_core.limits import MAGNITUDE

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
_NORMAL = 2.0**100
"""With these degrees of freedom a Student-t is a Gaussian to the last bit, so one formula serves both."""
_ALMOST = 1 - 1e-12
"""Thresholds on sums of weights must not depend on the order of summing."""


@kernel
def chan(n: float, mean: float, m2: float, other_n: float, other_mean: float, other_m2: float) -> Moments:
    """Chan, Golub and LeVeque's merge of two samples. With one value as the other, it is Welford's update."""
    total = n + other_n
    if total == 0:
        return 0.0, 0.0, 0.0
    delta = other_mean - mean
    share = min(n, other_n) / total
    centre = mean + delta * share if n >= other_n else other_mean - delta * share
    return total, centre, m2 + other_m2 + delta * delta * share * max(n, other_n)


@kernel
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


@kernel
def _observe(cells: Floats, row: int, c: int, x: float, w: float) -> None:
    if not math.isnan(x):
        _absorb(cells, row, c, (w * (x == 0), w * (x == 1), w * (x != 0), x, 0.0), x, x)


@kernel
def _any_huge(values: Floats) -> bool:
    found = False
    for k in range(len(values)):
        found |= abs(values[k]) > MAGNITUDE
    return found


@kernel
def learn_one(cells: Floats, packed_values: bytes, packed_rows: bytes, c: int, w: float) -> bool:
    """False, with nothing learned, if a value is out of range."""
    values, rows = np.frombuffer(packed_values, np.float64), np.frombuffer(packed_rows, np.intp)
    if _any_huge(values):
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


@kernel
def _ordinal(x: float) -> int:
    """An integer that sorts as `x` does. The minimum of integers vectorises, and that of floats does not."""
    return _flip(np.float64(x).view(np.int64))  # type: ignore[arg-type]


@kernel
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
            counts = counts_of(other, k, c, c + 1, 1.0)
            _absorb(cells, rows[k], columns[c], counts, other[k, c, LOW], other[k, c, HIGH])
            cells[rows[k], columns[c], NOISE] += other[k, c, NOISE]


@kernel
def counts_of(cells: Floats, row: int, first: int, last: int, fade: float) -> Counts:
    """The statistics of a range of classes, pooled."""
    zeros = ones = n = mean = m2 = 0.0
    for c in range(first, last):
        zeros += cells[row, c, ZEROS]
        ones += cells[row, c, ONES]
        if n == 0:
            n, mean, m2 = cells[row, c, N], cells[row, c, MEAN], cells[row, c, M2]
        else:
            n, mean, m2 = chan(n, mean, m2, cells[row, c, N], cells[row, c, MEAN], cells[row, c, M2])
    return zeros * fade, ones * fade, n * fade, mean, m2 * fade


@kernel
def form_of(declared: float, pooled: Counts) -> int:
    zeros, ones, n, _, _ = pooled
    if declared != AUTOMATIC:
        return int(declared)
    if ones >= n * _ALMOST:
        return BERNOULLI
    return HURDLE if 4 * zeros >= (zeros + n) * _ALMOST else GAUSSIAN


@kernel
def moments(form: int, counts: Counts) -> Moments:
    """The weight, mean and variance of the values that the Gaussian part describes."""
    zeros, _, n, mean, m2 = counts
    if form == GAUSSIAN and zeros > 0:
        n, mean, m2 = chan(n, mean, m2, zeros, 0.0, 0.0)
    rounding = max((1e-15 * mean) ** 2, 1e-280)
    return n, mean, m2 / n if n > 0 and m2 > n * rounding else 0.0


@kernel
def parts(form: int, pooled: Counts, declared: bool) -> tuple[bool, bool]:
    """Whether the Bernoulli and the Gaussian part count. Without a prior, one that never varied does not."""
    has_flag = form != GAUSSIAN and (declared or (pooled[ZEROS] > 0 and pooled[N] > 0))
    return has_flag, form != BERNOULLI and (declared or moments(form, pooled)[2] > 0)


@kernel
def beta_prior(meta: Floats, row: int, pooled: Counts) -> tuple[float, float]:
    if meta[row, PRIOR + 1] > 0:
        return meta[row, PRIOR], meta[row, PRIOR + 1]
    zeros, _, n, _, _ = pooled
    return (n + 1) / (n + zeros + 2), (zeros + 1) / (n + zeros + 2)


@kernel
def normal_prior(meta: Floats, row: int, pooled: Moments) -> Four:
    if meta[row, PRIOR + 1] > 0:
        return meta[row, PRIOR], meta[row, PRIOR + 1], meta[row, PRIOR + 2], meta[row, PRIOR + 3]
    return pooled[1], 0.1, 0.5, pooled[2] / 2


@kernel
def normal_posterior(prior: Four, sample: Moments) -> Four:
    """The Normal-Inverse-Gamma update, which merges the sample with `kappa` pseudo-events at `mu`."""
    mu, kappa, alpha, beta = prior
    n, mean, variance = sample
    kappa, mu, m2 = chan(kappa, mu, 0.0, n, mean, n * variance)
    return mu, kappa, alpha + n / 2, beta + m2 / 2


@kernel
def _log_chances(prior: tuple[float, float], ones: float, zeros: float, level: int) -> tuple[float, float]:
    drop_ones, drop_zeros = prior if level == MLE else (1.0, 1.0) if level == MAP else (0.0, 0.0)
    yes, no = ones + (prior[0] - drop_ones), zeros + (prior[1] - drop_zeros)
    if yes + no == 0:
        yes, no = prior
    return math.log(yes / (yes + no)), math.log(no / (yes + no))


@kernel
def _student_excess(a: float) -> float:
    """log(Γ(a + ½) / (Γ(a)·√a)). For large a the asymptotic series avoids cancellation, and is quicker."""
    if a < 20:
        return math.lgamma(a + 0.5) - math.lgamma(a) - 0.5 * math.log(a)
    r = 1 / (a * a)
    return (-1 / 8 + r * (1 / 192 + r * (-1 / 640 + r * (17 / 14336)))) * r * a


@kernel
def build(cells: Floats, meta: Floats, terms: Floats, row: int, width: int, fade: float, level: int) -> None:
    """Prior and statistics to one feature's terms."""
    pooled = counts_of(cells, row, 0, width, fade)
    form = form_of(meta[row, FORM], pooled)
    everyone = moments(form, pooled)
    declared = meta[row, PRIOR + 1] > 0
    has_flag, has_curve = parts(form, pooled, declared)
    prior = normal_prior(meta, row, everyone)
    for c in range(width):
        own = counts_of(cells, row, c, c + 1, fade)
        constant, at_zero = 0.0, math.nan
        if has_flag:
            # An undeclared pseudo-count is raised by 1 for MAP, whose mode is then the predictive.
            flag_level = PREDICTIVE if level == MAP and not declared else level
            constant, at_zero = _log_chances(beta_prior(meta, row, pooled), own[2], own[0], flag_level)
        centre = precision = power = 0.0
        if has_curve:
            sample = moments(form, own)
            centre, kappa, alpha, beta = normal_posterior(
                prior, sample if sample[0] or declared else everyone
            )
            freedom, scale = 2 * alpha, beta * (kappa + 1) / (alpha * kappa)
            if level == MAP:
                freedom, scale = _NORMAL, beta / (alpha + 1.5)
            elif level == MLE and sample[2] > 0:
                freedom, centre, scale = _NORMAL, sample[1], sample[2]
            scale = max(scale, 1e-300)
            precision, power = min(1 / (freedom * scale), 1e300), (freedom + 1) / 2
            constant += _student_excess(freedom / 2) - 0.5 * math.log(2 * math.pi * scale)
        terms[row, c, CENTRE], terms[row, c, PRECISION], terms[row, c, POWER] = centre, precision, power
        terms[row, c, CONSTANT], terms[row, c, AT_ZERO] = constant, at_zero


@kernel
def _log1p(u: float) -> float:
    """log(1 + u) for u ≥ 0, in plain arithmetic: a call to libm would keep the loop from vectorising.

    With 1 + u = 2ᵏ·(1 + f) and s = f / (2 + f), it is k·log 2 + 2·atanh s, and |s| < 0.172.
    """
    bits = np.float64(1 + u).view(np.int64)
    k = (bits - 0x3FE6_A09E_667F_3BCD) >> 52  # Those are the bits of √½.
    f = np.int64(bits - (k << 52)).view(np.float64) - 1 if k else u
    s = f / (2 + f)
    z = s * s
    zz = z * z
    even = 2 + zz * (2 / 5 + zz * (2 / 9 + zz * (2 / 13 + zz * (2 / 17))))
    odd = 2 / 3 + zz * (2 / 7 + zz * (2 / 11 + zz * (2 / 15 + zz * (2 / 19))))
    return np.int32(k) * math.log(2) + s * (even + z * odd)  # type: ignore[return-value]


@kernel
def term(x: float, centre: float, precision: float, power: float, constant: float, at_zero: float) -> float:
    u = (x - centre) * (x - centre) * precision
    value = constant - power * _log1p(u if u < 1e300 else 1e300)
    value = at_zero if (x == 0) & (at_zero == at_zero) else value
    return value if x == x else 0.0


@kernel
def refresh(
    cells: Floats, meta: Floats, terms: Floats, rows: bytes, width: int, fade: float, level: int, version: int
) -> None:
    """Build only the stale features that are asked for, so that cost follows the event, not the model."""
    for row in np.frombuffer(rows, np.intp):
        if row >= 0 and meta[row, BUILT] != version:
            build(cells, meta, terms, row, width, fade, level)
            meta[row, BUILT] = version


@kernel
def score_one(terms: Floats, packed_values: bytes, packed_rows: bytes, scores: Floats) -> bool:
    """False, with nothing added, if a value is out of range."""
    values, rows = np.frombuffer(packed_values, np.float64), np.frombuffer(packed_rows, np.intp)
    if _any_huge(values):
        return False
    for k in range(len(rows)):
        row = rows[k]
        if row >= 0:
            for c in range(len(scores)):
                t = terms[row, c]
                scores[c] += term(values[k], t[CENTRE], t[PRECISION], t[POWER], t[CONSTANT], t[AT_ZERO])
    return True


@kernel
def score(terms: Floats, values: Floats, rows: Rows, scores: Floats) -> None:
    """Events run across the SIMD lanes."""
    x = np.empty(TILE)
    for first in range(0, len(values), TILE):
        count = min(TILE, len(values) - first)
        for column in range(len(rows)):
            row = rows[column]
            if row < 0:
                continue
            source = values[first : first + count, column]
            for k in range(count):
                x[k] = source[k]
            for c in range(len(scores)):
                t = terms[row, c]
                centre, precision, power, constant, at_zero = t[0], t[1], t[2], t[3], t[4]
                out = scores[c, first : first + count]
                for k in range(count):
                    out[k] += term(x[k], centre, precision, power, constant, at_zero)
