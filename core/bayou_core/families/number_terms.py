"""A number's prior and statistics to the Student-t and Bernoulli terms that score it."""

import math

import numpy as np

from bayou_core.columns import Floats
from bayou_core.families.base import MAP, MLE
from bayou_core.families.number_cells import ZEROS, Counts, Moments, N, chan, counts_in, counts_of
from bayou_core.jit import formula, light, view
from bayou_core.special import log, student_log_peak

# A feature's meta: its declared form, the model version its terms were built for, its declared prior.
FORM, BUILT, PRIOR = range(3)
AUTOMATIC, GAUSSIAN, BERNOULLI, HURDLE = range(4)
# A class's term for a feature: CONSTANT - POWER·log(1 + PRECISION·(x - CENTRE)²), or AT_ZERO if x is 0.
CENTRE, PRECISION, POWER, CONSTANT, AT_ZERO = range(5)

Four = tuple[float, float, float, float]

HEAVY, HEAVY_FREEDOM = MLE + 1, 5.0
"""One more level of inference: the predictive's centre and scale, with tails that never thin."""
_NORMAL = 2.0**100
"""With these degrees of freedom a Student-t is a Gaussian to the last bit, so one formula serves both."""
_ALMOST = 1 - 1e-12
"""Thresholds on sums of weights must not depend on the order of summing."""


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


@light
def refresh(
    cells: Floats, meta: Floats, terms: Floats, rows: bytes, width: int, fade: float, level: int, version: int
) -> None:
    """Build only the stale features that are asked for, so that cost follows the event, not the model."""
    for row in view(rows, np.intp):
        if row >= 0 and meta[row, BUILT] != version:
            build(cells, meta, terms, row, width, fade, level)
            meta[row, BUILT] = version
