import json
import math

import numpy as np
import pytest
from scipy import integrate, stats
from sklearn.metrics import mutual_info_score

from bayou import BayesianNB, Settings, report
from tests.cli.samples import payments, taught


def described(model, **more):
    found = report.describe(model, Settings(spec=model.spec), **more)
    assert json.loads(json.dumps(found, allow_nan=False)) == found
    return {each["name"]: each for each in found["features"]}


def test_posteriors_and_intervals_are_the_models_own():
    events = [
        ({**x, "tip": x["noise"] * x["new_device"], "words": [x["country"], y]}, y) for x, y in payments()
    ]
    model = taught(BayesianNB(), events)
    features = described(model)
    for name in ("amount", "new_device", "tip"):
        shown, posterior = features[name]["posteriors"]["fraud"], model.posterior(name, "fraud")
        assert (shown["mean"], *shown["interval"]) == (posterior.mean, *posterior.interval())
    assert (
        features["tip"]["posteriors"]["fine"]["nonzero"]["mean"]
        == model.posterior("tip", "fine").nonzero.mean
    )
    for name, telling in [("country", "ZZ"), ("words", "fraud")]:
        value, shown = next(iter(features[name]["posteriors"]["fraud"]["values"].items()))
        assert value == telling
        assert shown["interval"] == pytest.approx(model.posterior(name, "fraud").interval()[value])


def test_bits_estimate_the_mutual_information():
    events = payments(5000)
    features = described(
        taught(BayesianNB(), [({**x, "id": f"u{at}"}, y) for at, (x, y) in enumerate(events)])
    )
    for name in ("country", "new_device"):
        exact = mutual_info_score([x[name] for x, _ in events], [y for _, y in events]) / math.log(2)
        assert features[name]["bits"] == pytest.approx(exact, abs=0.002)

    def integrand(x):
        joint = np.array([0.3, 0.7]) * stats.norm.pdf(x, [90, 50], 15)
        return (joint * np.log2(joint / joint.sum() / [0.3, 0.7])).sum()

    assert features["amount"]["bits"] == pytest.approx(integrate.quad(integrand, -30, 170)[0], rel=0.06)
    assert max(features["noise"]["bits"], features["id"]["bits"]) < 0.002


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e90, 0), (1, 1e9)])
def test_bits_do_not_depend_on_units(scale, shift):
    events = [
        ({"x": x["amount"], "moved": x["amount"] * scale + shift, "same": 0.1}, y) for x, y in payments()
    ]
    features = described(taught(BayesianNB(), events))
    assert features["moved"]["bits"] == pytest.approx(features["x"]["bits"], abs=1e-5)
    assert features["same"]["bits"] == pytest.approx(0, abs=1e-4)


def test_a_feature_that_differs_only_in_spread_tells_something():
    rng = np.random.default_rng(0)
    events = [({"x": rng.normal(0, spread)}, spread) for spread in [1, 10] * 500]
    assert described(taught(BayesianNB(), events))["x"]["bits"] > 0.4


def test_a_quoted_number_is_shown_once_as_it_is_scored(bayou):
    rows = "".join(
        f'{{"zip": "{n % 9:05d}", "shop": "{n % 5 + 1}", "age": "{n + 2}", "label": {n % 2}}}\n'
        for n in range(90)
    )
    bayou("send", "-", "--topic", "t", stdin=rows + '{"zip": "94110", "label": 0}')
    bayou("learn", "--topic", "t", "--model", "m", "--until-caught-up")
    features = bayou("inspect", "--model", "m", "--json").json["features"]
    assert sorted((each["name"], each["kind"]) for each in features) == [
        ("age", "gaussian"),
        ("shop", "gaussian"),
        ("zip", "categorical"),
    ]


@pytest.mark.parametrize(
    "events",
    [
        [],
        [({}, "a")],
        [({"x": 1.5, "c": "u", "f": True, "w": ["hi"], "n": 2, "l": 3.0}, "a")],
        [({"x": 0, "n": 0, "l": 1}, "a"), ({"c": "u", "w": ["hi"]}, "b"), ({"x": 1e100, ("t", 1): 2}, 3)],
    ],
)
def test_a_model_that_knows_next_to_nothing_can_be_shown(bayou, events):
    model = taught(BayesianNB(kinds={"n": "poisson", "l": "lognormal"}), events)
    assert len(described(model)) == len(model.features())
    model.save("m.bayou")
    assert f"{len(events)} event" in bayou("inspect", "--model", "m.bayou", "--top", 9).out


def test_a_large_model_gives_a_small_report(bayou):
    rng, model = np.random.default_rng(0), BayesianNB()
    X, y = rng.normal(size=(3000, 300)), rng.integers(0, 100, 3000)
    X[:, 211] += y
    model.learn_many(X, y)
    features = described(model, features=4)
    assert (len(features), next(iter(features))) == (4, "211")
    assert len(features["211"]["posteriors"]) == report.CLASSES
    model.save("m.bayou")
    assert len(bayou("inspect", "--model", "m.bayou").out.splitlines()) < 130
