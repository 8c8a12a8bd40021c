"""The numbers together: a Normal-Inverse-Wishart posterior per class, scored by a multivariate t.

Means and variances are the features' own, so only the co-moments are kept here. A missing value adds
nothing to them, which shrinks its correlations towards 0 and keeps every matrix positive definite.
"""

import math

from bayou_core.adaptive.marginals import NO_PRIOR, sample
from bayou_core.adaptive.state import POOLED, RECENT, Core, Detail
from bayou_core.columns import Floats, Rows
from bayou_core.families.number_cells import Moments, chan
from bayou_core.families.number_terms import HEAVY_FREEDOM, normal_posterior, normal_prior
from bayou_core.jit import formula, in_place

DIAGONAL_PRIOR = 4.0
"""Pseudo-events that pull the covariance within classes towards the diagonal of the pooled one."""
SHARED_PRIOR = 12.0
"""Pseudo-events that pull each class's covariance towards that."""
MOST_MISSING = 16
"""Integrating out k values takes k³ steps. An event that lacks more is scored feature by feature."""
_FARTHEST = 1e6


@formula
def spread(old: Moments, new: Moments) -> float:
    """The signed root of what a gap between two means adds to M2. Products of these add to co-moments."""
    return math.copysign(math.sqrt(chan(old[0], old[1], 0.0, new[0], new[1], 0.0)[2]), new[1] - old[1])


@formula
def add_outer(matrix: Floats, vector: Floats) -> None:
    for i in range(len(matrix)):
        row, factor = matrix[i], vector[i]
        for j in range(len(row)):
            row[j] += factor * vector[j]


@formula
def centre(core: Core, slot: int, scale: int, c: int, fade: float) -> float:
    prior = normal_prior(NO_PRIOR, sample(core, slot, scale, POOLED, fade))
    return normal_posterior(prior, sample(core, slot, scale, c + 1, fade))[0]


@in_place
def _sweep(matrix: Floats, size: int, pivots: int) -> float:
    """Gauss-Jordan on the leading pivots, whose log determinant it returns. On all, it inverts."""
    log_determinant = 0.0
    for k in range(pivots):
        source = matrix[k]
        pivot = max(source[k], 1e-12)
        log_determinant += math.log(pivot)
        source[k], inverse = 1.0, 1 / pivot
        for j in range(size):
            source[j] *= inverse
        for i in range(size):
            if i != k:
                row = matrix[i]
                factor, row[k] = row[k], 0.0
                for j in range(size):
                    row[j] -= factor * source[j]
    return log_determinant


@in_place
def factorise(
    core: Core, detail: Detail, scale: int, counts: Floats, fade: float, shared: Floats, stretch: Floats
) -> None:
    """Compute each class's predictive anew. `counts` are the classes' stored weights."""
    at, size, total = scale - RECENT, len(detail.slots), DIAGONAL_PRIOR
    for i in range(size):
        n, _, m2 = sample(core, detail.slots[i], scale, POOLED, fade)
        detail.units[at, i] = math.sqrt(n / m2) if m2 else 0.0
        shared[i] = 0.0
        shared[i, i] = DIAGONAL_PRIOR
    for c in range(len(counts)):
        matrix, weight = detail.precision[at, c], counts[c] * fade
        total += weight
        for i in range(size):
            n, _, m2 = sample(core, detail.slots[i], scale, c + 1, fade)
            stretch[i] = detail.units[at, i] * math.sqrt(weight / max(n, 1e-6 * weight)) if m2 else 0.0
            matrix[i, i] = m2 * stretch[i] * stretch[i]
            detail.centres[at, c, i] = centre(core, detail.slots[i], scale, c, fade)
        for i in range(size):
            variance, factor = matrix[i, i], fade * stretch[i]
            for j in range(size):
                matrix[i, j] = detail.scatter[at, c, i, j] * factor * stretch[j]
            matrix[i, i] = variance
            for j in range(size):
                shared[i, j] += matrix[i, j]
    for c in range(len(counts)):
        matrix, weight = detail.precision[at, c], counts[c] * fade
        kappa = weight + normal_prior(NO_PRIOR, (0.0, 0.0, 0.0))[1]
        factor = (kappa + 1) / kappa / (weight + SHARED_PRIOR)
        for i in range(size):
            for j in range(size):
                matrix[i, j] = (matrix[i, j] + shared[i, j] * (SHARED_PRIOR / total)) * factor
            if not detail.units[at, i]:
                matrix[i, i] = 1.0
        detail.peaks[at, c] = -0.5 * _sweep(matrix, size, size)


@in_place
def score(
    detail: Detail, at: int, x: Floats, missing: Rows, small: Floats, gaps: Floats, out: Floats
) -> bool:
    """Each class's log density, but for a constant; False, with nothing done, if too much is missing.

    `gaps[class]` is left holding the deviations, a missing one at its conditional mean.
    """
    size, units = len(x), detail.units[at]
    lost = present = 0
    for i in range(size):
        if units[i] and math.isnan(x[i]):
            missing[lost] = i
            lost += 1
        elif units[i]:
            present += 1
    if lost > MOST_MISSING or not present:
        return False
    for c in range(len(out)):
        precision, gap, centres = detail.precision[at, c], gaps[c], detail.centres[at, c]
        for i in range(size):
            gap[i] = min(max((x[i] - centres[i]) * units[i], -_FARTHEST), _FARTHEST) if x[i] == x[i] else 0.0
        peak = detail.peaks[at, c]
        if lost:
            peak -= 0.5 * _complete(precision, gap, missing[:lost], small)
        distance = _quadratic(precision, gap)
        out[c] = peak - (HEAVY_FREEDOM + present) / 2 * math.log1p(max(distance, 0.0) / HEAVY_FREEDOM)
    return True


@in_place
def _quadratic(matrix: Floats, v: Floats) -> float:
    """vᵀ·matrix·v, four rows at a time, since starting a short loop costs more than running it."""
    total, whole = 0.0, len(v) // 4 * 4
    for i in range(0, whole, 4):
        a, b, c, d = matrix[i], matrix[i + 1], matrix[i + 2], matrix[i + 3]
        for j in range(len(v)):
            total += v[j] * (a[j] * v[i] + b[j] * v[i + 1] + c[j] * v[i + 2] + d[j] * v[i + 3])
    for i in range(whole, len(v)):
        total += v[i] * _dot(matrix[i], v)
    return total


@formula
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@in_place
def _complete(precision: Floats, gap: Floats, missing: Rows, small: Floats) -> float:
    """Marginalise: fill the gaps so that the distance is least, and give their block's log determinant."""
    lost = len(missing)
    for i in range(lost):
        for j in range(lost):
            small[i, j] = precision[missing[i], missing[j]]
        small[i, lost], small[lost, i] = _dot(precision[missing[i]], gap), 0.0
    log_determinant = _sweep(small, lost + 1, lost)
    for i in range(lost):
        gap[missing[i]] = -small[i, lost]
    return log_determinant
