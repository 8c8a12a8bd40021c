"""The figures behind the page: right, and small whatever the model."""

import numpy as np
import pytest
from scipy import stats

from bayou import BayesianNB, report
from bayou.web import posteriors
from bayou.web.watch import QUALITY_POINTS, History, Point
from tests.service.kit import oracle, stream
from tests.web.servers import learned, serving, teach

PATHS = ["/dashboard/live", "/dashboard/features", "/dashboard/form", "/metrics"]


def drawings(model):
    ranked = report.rank(model)
    return {each.name: posteriors.drawing(model, each, len(ranked)) for each in ranked}


def test_curves_and_intervals_are_the_models_posteriors():
    model = oracle(stream(200), BayesianNB(kinds={"refunds": "poisson"}))
    drawn = drawings(model)
    for label in model.classes:
        amount, new, refunds, city = (
            model.posterior(name, label) for name in ("amount", "new", "refunds", "city")
        )
        for name, posterior, density in [
            ("amount", amount, amount.predictive),
            ("new", new, stats.beta(new.alpha, new.beta)),
            ("refunds", refunds, stats.gamma(refunds.shape, scale=1 / refunds.rate)),
        ]:
            (curve,) = (each for each in drawn[name]["curves"] if each["label"] == label)
            assert curve["y"] == pytest.approx(density.pdf(curve["x"]), rel=1e-3)
            assert np.trapezoid(curve["y"], curve["x"]) == pytest.approx(1, abs=0.02)
            assert curve["interval"] == pytest.approx(posterior.interval())
        (shares,) = (each["estimates"] for each in drawn["city"]["shares"] if each["label"] == label)
        expected = [[city.mean[value], *city.interval()[value]] for value in drawn["city"]["values"]]
        assert np.array(shares) == pytest.approx(np.array(expected))
        assert drawn["city"]["typical"][label] == max(city.mean, key=city.mean.get)


def test_values_that_are_all_alike_get_no_curve():
    model = oracle([{"same": 950.0, "fee": 5.0 * (n % 3 > 0), "label": n % 2} for n in range(12)])
    drawn = drawings(model)
    assert "only one value" in drawn["same"]["note"]
    assert drawn["fee"]["curves"][0]["mean"] == pytest.approx(model.posterior("fee", 0).nonzero.mean)


@pytest.mark.parametrize("adaptive", [None, True])
def test_every_kind_of_feature_and_the_least_of_data(name, adaptive):
    kinds = ["size=lognormal", "visits=poisson", "note=text"]
    event = {"size": 1e100, "visits": 0, "note": "hi there", "tiny": 1e-300, "flag": True, "label": 1}
    with serving(name, kinds=kinds, adaptive=adaptive) as client:
        for more in ([event], [event | {"label": 2.5, "tiny": 0, "late": "a", "size": 1e-100}] * 3):
            teach(client, more)
            assert [client.get(path).status_code for path in PATHS] == [200] * 4
            assert client.post("/predict?explain=true", json={"features": event}).json()["reasons"]


def test_answers_stay_small_on_a_large_model(name):
    wide = [{f"f{j}": i * j % 7 + 0.5 for j in range(1000)} | {"label": i} for i in range(3)]
    many = [{"note": f"w{i} w{i + 1} w{i + 2}", "label": i % 40} for i in range(3000)]
    with serving(name, kinds=["note=text"]) as client:
        teach(client, many)
        teach(client, wide + many)
        assert max(len(client.get(path).content) for path in PATHS) < 200_000
        found = client.get("/dashboard/features", params={"search": "F999"}).json()
        assert [feature["name"] for feature in found["features"]] == ["f999"]
        assert client.get("/dashboard/features?page=999").json()["page"] == 166
        refused = client.post("/predict", json=[{"features": {}}] * 60_000)
        assert (refused.status_code, len(learned(client, 6003)["classes"])) == (413, 40)


def test_history_keeps_its_whole_span_in_a_bounded_size():
    history = History()
    for tick in range(100_000):
        history.add(Point(tick / 4, 0.5, 0.5, 1.0, 1.0))
    times = [point.time for point in history.points]
    assert QUALITY_POINTS / 2 <= len(times) <= QUALITY_POINTS
    assert (times[0], times[-1]) == (0, 99_999 / 4)
    assert max(np.diff(times)) < 4 * times[-1] / len(times)
