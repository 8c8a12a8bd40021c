"""The model against scipy, scikit-learn, numerical integration and exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import integrate, stats
from sklearn.naive_bayes import GaussianNB

from bayou import BadSetting, BayesianNB, Beta, Dirichlet, Gamma, NormalInverseGamma
from bayou_core import special
from tests.model.helpers import MIXED_KINDS, learned, mixed, two_gaussians

SAMPLE = [1, 4, 5, 6, 9]


def one_class(values, **settings):
    return learned([({"x": value}, "a") for value in values], **settings)


def student(values, mu, kappa, alpha, beta):
    n, mean = len(values), np.mean(values)
    beta += n * np.var(values) / 2 + kappa * n * (mean - mu) ** 2 / (2 * (kappa + n))
    mu, kappa, alpha = (kappa * mu + n * mean) / (kappa + n), kappa + n, alpha + n / 2
    return stats.t(2 * alpha, mu, math.sqrt(beta * (kappa + 1) / (alpha * kappa)))


def test_the_worked_sample():
    summary = one_class(SAMPLE).statistics("x", "a")
    assert (summary.n, summary.mean, summary.variance) == pytest.approx((5, 5, 6.8))
    assert (summary.minimum, summary.maximum) == (1, 9)


@pytest.mark.parametrize("size", [1, 5, 14, 15, 16, 400])
def test_the_predictive_is_students_t(size):
    values = np.random.default_rng(size).normal(3, 2, size).tolist()
    model = one_class([0.0, *values], priors={"x": NormalInverseGamma(1, 2, 0.5, 4)})
    expected = student([0.0, *values], 1, 2, 0.5, 4)
    for x in (-1e6, -3.0, 0.0, 2.5, 1e40):
        assert model.log_likelihood({"x": x}, "a") == pytest.approx(expected.logpdf(x), rel=1e-12)
        assert model.posterior("x", "a").predictive.logpdf(x) == pytest.approx(expected.logpdf(x), rel=1e-12)


def test_the_predictive_is_the_likelihood_integrated_over_the_posterior():
    mean, variance = np.meshgrid(np.linspace(-30, 40, 1401), np.geomspace(0.2, 4000, 1201))
    sd = np.sqrt(variance)
    joint = stats.invgamma.pdf(variance, 3, scale=4) * stats.norm.pdf(mean, 1, sd / math.sqrt(2))
    for value in SAMPLE:
        joint *= stats.norm.pdf(value, mean, sd)

    def integral(density):
        return integrate.simpson(integrate.simpson(density, x=mean[0]), x=variance[:, 0])

    model = one_class(SAMPLE, priors={"x": NormalInverseGamma(1, 2, 3, 4)})
    assert model.log_evidence() == pytest.approx(math.log(integral(joint)), abs=1e-6)
    predictive = integral(joint * stats.norm.pdf(7, mean, sd)) / integral(joint)
    assert model.log_likelihood({"x": 7}, "a") == pytest.approx(math.log(predictive), abs=1e-6)
    peak = np.unravel_index(joint.argmax(), joint.shape)
    posterior = model.posterior("x", "a")
    assert (posterior.mode, posterior.variance_mode) == pytest.approx((mean[peak], variance[peak]), rel=0.01)
    at_mode = one_class(SAMPLE, priors=model.priors, inference="map").log_likelihood({"x": 7}, "a")
    assert at_mode == pytest.approx(
        stats.norm.logpdf(7, posterior.mode, posterior.variance_mode**0.5), rel=1e-12
    )


@pytest.mark.parametrize(
    ("inference", "expected"),
    [("mle", Fraction(3, 4)), ("map", Fraction(4, 9)), ("predictive", Fraction(5, 11))],
)
@pytest.mark.parametrize("prior", [Beta(2, 5), Dirichlet({True: 2, False: 5})])
def test_three_levels_of_inference_for_a_flag(inference, expected, prior):
    model = one_class([True, True, False, True], priors={"x": prior}, inference=inference)
    assert math.exp(model.log_likelihood({"x": True}, "a")) == pytest.approx(expected, rel=1e-14)
    assert math.exp(model.log_likelihood({"x": False}, "a")) == pytest.approx(1 - expected, rel=1e-14)


@pytest.mark.parametrize("repeats", [1, 2000])
@pytest.mark.parametrize("inference", ["mle", "map", "predictive"])
def test_three_levels_of_inference_for_a_count(inference, repeats):
    model = one_class(SAMPLE * repeats, priors={"x": Gamma(2, 3)}, inference=inference)
    shape, rate = 2 + 25 * repeats, 3 + 5 * repeats
    expected = {
        "mle": stats.poisson(5),
        "map": stats.poisson((shape - 1) / rate),
        "predictive": stats.nbinom(shape, rate / (rate + 1)),
    }[inference]
    for x in (0, 3, 40):
        assert model.log_likelihood({"x": x}, "a") == pytest.approx(expected.logpmf(x), rel=1e-9)
    assert model.posterior("x", "a") == Gamma(shape, rate)


def test_a_lognormal_is_a_density_of_the_value_itself():
    model = one_class(SAMPLE, kinds={"x": "lognormal"}, inference="mle")
    expected = stats.lognorm(np.log(SAMPLE).std(), scale=math.exp(np.log(SAMPLE).mean()))
    assert model.log_likelihood({"x": 3.5}, "a") == pytest.approx(expected.logpdf(3.5), rel=1e-12)


def test_maximum_likelihood_is_scikit_learns_gaussian_nb():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=3000)
    X = rng.normal(size=(3000, 60)) * rng.uniform(0.1, 9, 60) + y[:, None] / 3
    weights = rng.uniform(0, 2, 3000)
    model = BayesianNB(class_prior=0, inference="mle")
    model.learn_many(X, y, weights)
    expected = GaussianNB(var_smoothing=0).fit(X, y, weights).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba_many(X), expected[:, model.classes], atol=1e-11)


def test_the_default_priors():
    events = mixed(200)
    model = learned(events)

    def column(name, label=None):
        return [x[name] for x, y in events if name in x and label in (None, y)]

    def curve(own, pooled):
        return student(own, np.mean(pooled), 0.1, 0.5, np.var(pooled) / 2)

    def chance(own, pooled):
        return (np.count_nonzero(own) + (np.count_nonzero(pooled) + 1) / (len(pooled) + 2)) / (len(own) + 1)

    refunds, countries, tags = column("refund"), column("country"), column("tags")
    nonzero = chance(column("refund", "b"), refunds)
    distinct, own_tags = len(set(countries)), [tag for some in column("tags", "b") for tag in some]
    share = (countries.count("FI") + 1) / (len(countries) + distinct)
    expected = [
        ("amount", 9.0, curve(column("amount", "b"), column("amount")).pdf(9)),
        ("flag", 1.0, chance(column("flag", "b"), column("flag"))),
        ("refund", 0, 1 - nonzero),
        (
            "refund",
            2,
            nonzero * curve([*filter(None, column("refund", "b"))], [*filter(None, refunds)]).pdf(2),
        ),
        ("country", "FI", distinct * share / 2 / (len(column("country", "b")) + distinct / 2)),
        ("tags", ["t2"], (own_tags.count("t2") + 0.5) / (len(own_tags) + len(set().union(*tags)) / 2)),
        ("country", "unseen", 1),
        ("tags", ["unseen"], 1),
    ]
    for name, value, likelihood in expected:
        assert math.exp(model.log_likelihood({name: value}, "b")) == pytest.approx(likelihood, rel=1e-11), (
            name
        )
    assert model.predict_proba_one({})["b"] == pytest.approx((model.class_counts["b"] + 1) / 203)


def test_a_declared_gaussian_never_splits_off_zeros():
    values = [0, 0, 0, 1, 1]
    assert one_class(values).features() == [("x", "bernoulli")]
    assert one_class([*values, 2]).features() == [("x", "hurdle")]
    model = one_class(values, kinds={"x": "gaussian"})
    expected = student(values, 0.4, 0.1, 0.5, 0.12).logpdf(0)
    assert model.log_likelihood({"x": 0}, "a") == pytest.approx(expected, rel=1e-12)


def test_map_with_default_priors_scores_at_the_posteriors_mode():
    model = learned(mixed(), kinds=MIXED_KINDS, inference="map")
    for name, value, chance in [
        ("flag", True, model.posterior("flag", "a").mode),
        ("country", "NO", model.posterior("country", "a").mode["NO"]),
        ("tags", ["t1"], model.posterior("tags", "a").mode["t1"]),
        ("visits", 2, stats.poisson.pmf(2, model.posterior("visits", "a").mode)),
    ]:
        assert math.exp(model.log_likelihood({name: value}, "a")) == pytest.approx(chance, rel=1e-12)


def test_maximum_likelihood_never_yields_nan():
    events = [({"u": "p", "v": "r", "x": 5.0}, "a"), ({"u": "q", "v": "s", "x": 1.0}, "b")] * 2
    model = learned([*events, ({"x": 2.0}, "b")], inference="mle", class_prior=0)
    assert model.predict_proba_one({"u": "p"}) == {"a": 1.0, "b": 0.0}
    impossible = {"u": "p", "v": "s"}
    assert model.predict_proba_one(impossible) == pytest.approx({"a": 0.4, "b": 0.6})
    np.testing.assert_allclose(model.predict_proba_many([impossible]), [[0.4, 0.6]])
    assert model.explain_one(impossible).log_odds == pytest.approx(math.log(0.6 / 0.4))
    predictive = model.posterior("x", "a").predictive.logpdf(5.1)
    assert model.log_likelihood({"x": 5.1}, "a") == pytest.approx(predictive)


def test_intervals_hold_their_mass():
    assert np.diff(stats.beta.cdf(Beta(3, 9).interval(0.9), 3, 9)) == pytest.approx(0.9)
    assert np.diff(stats.gamma.cdf(Gamma(3, 9).interval(), 3, scale=1 / 9)) == pytest.approx(0.95)
    assert Dirichlet({"p": 3, "q": 4, "r": 5}).interval()["p"] == Beta(3, 9).interval()
    means, variances = stats.normal_inverse_gamma(2, 3, 4, 5).rvs(200_000, random_state=0)
    prior = NormalInverseGamma(2, 3, 4, 5)
    assert prior.interval(0.8) == pytest.approx(np.quantile(means, [0.1, 0.9]), rel=0.01)
    assert prior.variance_interval(0.8) == pytest.approx(np.quantile(variances, [0.1, 0.9]), rel=0.01)


@pytest.mark.parametrize(
    ("prior", "mode"), [((3, 2), 2 / 3), ((0.5, 4), 0), ((1, 0.5), 1), ((1, 1), math.nan)]
)
def test_a_betas_mode(prior, mode):
    assert Beta(*prior).mode == pytest.approx(mode, nan_ok=True)


def test_the_density_of_an_event_integrates_to_one():
    model = learned(two_gaussians(50))
    mass, _ = integrate.quad(lambda x: math.exp(model.log_density_one({"x": x})), -np.inf, np.inf)
    assert mass == pytest.approx(1, abs=1e-7)


def test_an_explanation_adds_up_to_the_log_odds():
    events = mixed()
    model = learned(events, kinds=MIXED_KINDS)
    for x, _ in events[:30]:
        probabilities = model.predict_proba_one(x)
        for reason in (model.explain_one(x), model.explain_one(x, "c", "a")):
            log_odds = math.log(probabilities[reason.label] / probabilities[reason.against])
            assert reason.log_odds == pytest.approx(log_odds)
            assert reason.prior + sum(reason.features.values()) == pytest.approx(log_odds)
            assert reason.features.keys() == x.keys()
        assert model.explain_one(x).label == model.predict_one(x)
        assert all(name in model.debug_one(x) for name in x)


def test_special_functions_agree_with_libm():
    for x in np.geomspace(1e-300, 1e300, 2000).tolist() + np.linspace(0.01, 3, 500).tolist():
        assert special.log(x) == pytest.approx(math.log(x), rel=1e-15, abs=0)
        assert special.log1p(x) == pytest.approx(math.log1p(x), rel=1e-15, abs=0)
        assert special.exp(-x) == pytest.approx(math.exp(-x), rel=1e-13, abs=1e-307)
    for freedom in (1e-3, 1, 15.9, 16, 1e3, 1e12):
        assert special.student_log_peak(freedom, 1 / freedom) == pytest.approx(
            stats.t.logpdf(0, freedom), abs=1e-12
        )


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Beta(0, 1), "alpha must be a finite number above 0"),
        (lambda: Gamma(1, math.inf), "rate"),
        (lambda: NormalInverseGamma(math.nan, 1, 1, 1), "mu"),
        (lambda: Dirichlet({"p": -1}), "pseudo-count"),
        (lambda: Dirichlet({}), "alpha"),
        (lambda: Beta(1, 1).interval(95), "between 0 and 1"),
        (lambda: BayesianNB(priors={"x": Beta(0.5, 2)}, inference="map"), "MAP is undefined"),
        (lambda: BayesianNB(priors={"x": Dirichlet(0.5)}, inference="map"), "MAP is undefined"),
        (lambda: BayesianNB(priors={"x": Gamma(0.5, 2)}, inference="map"), "MAP is undefined"),
        (lambda: BayesianNB(priors={"x": Beta(1e308, 1e308)}), "too extreme"),
        (lambda: BayesianNB({"x": "gaussian"}, {"x": Beta(1, 1)}), "takes a NormalInverseGamma"),
        (lambda: BayesianNB(priors={"x": (1, 1)}), "a prior is one of"),
        (lambda: BayesianNB({"x": "normal"}), "no kind is called 'normal'"),
        (lambda: BayesianNB(["x"]), "kinds must be a dict"),
        (lambda: BayesianNB(inference="mode"), "predictive, map, mle"),
        (lambda: BayesianNB(class_prior=-1), "class_prior"),
        (lambda: BayesianNB(half_life=0), "half_life"),
        (lambda: BayesianNB().merge(BayesianNB({"x": "text"})), "same settings"),
        (lambda: one_class(SAMPLE).posterior("y", "a"), "no feature 'y'"),
        (lambda: one_class(SAMPLE).statistics("x", "b"), "no class 'b'"),
    ],
)
def test_a_wrong_call_names_its_cause(make, cause):
    with pytest.raises(BadSetting, match=cause):
        make()
