"""The members' densities against scipy, from statistics that numpy computes from the events."""

import numpy as np
import pytest
from scipy import stats

from bayou import AdaptiveNB
from bayou_core.adaptive import joint, state, steps, weighing
from bayou_core.adaptive.packing import pack_one
from bayou_core.encoding import encode_one

SIZE = 1280
"""A count of events at which both covariances have just been inverted, and the stamps were once reset."""
RNG = np.random.default_rng(0)
Y = np.arange(SIZE) % 2
X = RNG.uniform(-1, 1, (SIZE, 4)) @ RNG.normal(size=(4, 4)) * (1 + 0.2 * Y[:, None]) + 0.1 * Y[:, None] + 7
X[:2] = X.min(axis=0), X.max(axis=0)  # So that no later value is winsorised.


def gaps(model, x):
    """Class 1's terms less class 0's, as [member, term]."""
    packed = pack_one(model._bank, encode_one(model.spec, dict(enumerate(x))))
    terms = steps.dissect(*model._bank.arguments(packed))[1]
    return terms[:, model.classes.index(1)] - terms[:, model.classes.index(0)]


def learned(*parts):
    first, *others = models = [AdaptiveNB() for _ in parts]
    for model, rows in zip(models, parts, strict=True):
        model.learn_many(X[rows], Y[rows])
    return first.merge(*others)


def moments(weights):
    n, mean = weights.sum(), np.average(X, axis=0, weights=weights)
    return n, mean, n * np.cov(X.T, aweights=weights, bias=True)


def faded(half_life):
    weights = 0.5 ** (np.arange(SIZE)[::-1] / half_life)
    return moments(weights), [moments(weights * (c == Y)) for c in (0, 1)]


def joint_gap(half_life, x):
    (total, centre, spread), classes = faded(half_life)
    within = sum(scatter for _, _, scatter in classes) + joint.DIAGONAL_PRIOR * np.diag(
        np.diag(spread) / total
    )
    shared, seen, logs = within / (total + joint.DIAGONAL_PRIOR), ~np.isnan(x), []
    for n, mean, scatter in classes:
        shape = (scatter + joint.SHARED_PRIOR * shared) / (n + joint.SHARED_PRIOR) * (n + 1.1) / (n + 0.1)
        location = (n * mean + 0.1 * centre) / (n + 0.1)
        logs.append(stats.multivariate_t(location[seen], shape[np.ix_(seen, seen)], df=5).logpdf(x[seen]))
    return logs[1] - logs[0]


@pytest.mark.parametrize(
    ("member", "half_life"),
    [(state.FAST, state.FAST_HALF_LIFE), (state.RECENT, state.RECENT_HALF_LIFE), (state.STEADY, np.inf)],
)
def test_each_number_is_a_student_t_over_faded_statistics(member, half_life):
    ((total, centre, spread), classes), logs = faded(half_life), []
    for n, mean, scatter in classes:
        kappa, alpha = n + 0.1, (n + 1) / 2
        beta = (np.diag(spread) / total + np.diag(scatter) + 0.1 * n / kappa * (mean - centre) ** 2) / 2
        scale = np.sqrt(beta * (kappa + 1) / (alpha * kappa))
        logs.append(stats.t(5, (n * mean + 0.1 * centre) / kappa, scale).logpdf(X[9]))
    assert np.abs(logs[1] - logs[0]).max() < weighing.FLOOR
    assert gaps(learned(slice(None)), X[9])[member, :4] == pytest.approx(logs[1] - logs[0], rel=1e-8)


@pytest.mark.parametrize("missing", [[], [1], [0, 2, 3]])
def test_the_joint_density_is_a_multivariate_t_with_missing_values_integrated_out(missing):
    x = X[9].copy()
    x[missing] = np.nan
    expected = [joint_gap(state.RECENT_HALF_LIFE, x), joint_gap(np.inf, x)]
    assert gaps(learned(slice(None)), x)[state.JOINT_RECENT :, -1] == pytest.approx(expected, rel=1e-8)


def test_co_moments_merge_exactly():
    model = learned(np.r_[0:2, 2:300], np.r_[1, 0, 300:SIZE])
    whole = AdaptiveNB()
    rows = np.r_[0:2, 0:SIZE]
    whole.learn_many(X[rows], Y[rows])
    found, wanted = (each._bank.detail.scatter[1] for each in (model, whole))
    assert found == pytest.approx(wanted, rel=1e-9)
    assert found[1] == pytest.approx(np.cov(X[rows][Y[rows] == 1].T, bias=True) * Y[rows].sum())
