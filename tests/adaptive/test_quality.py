"""What the model is for: calibration, recovery from change, and both again after a merge."""

import numpy as np
import pandas as pd
import pytest
from river import datasets
from scipy.special import expit
from sklearn.metrics import log_loss

from bayou import AdaptiveNB, BayesianNB
from bayou_core import storage
from bayou_core.columns import Coded
from bayou_core.encoding import encode
from tests.adaptive.helpers import accuracy, gaussians, hits, learned, mixed, progress


def table(dataset):
    X, y = zip(*dataset, strict=True)
    return pd.DataFrame(X), Coded.of(y).codes


@pytest.mark.parametrize(
    ("dataset", "least", "loss"), [(datasets.ImageSegments, 0.93, 0.2), (datasets.Phishing, 0.9, 0.22)]
)
def test_real_streams(dataset, least, loss):
    X, y = table(dataset())
    scored = pd.Series(y).duplicated().to_numpy()
    probabilities = progress(X, y)[scored]
    assert np.mean(probabilities.argmax(axis=1) == y[scored]) > least
    assert log_loss(y[scored], probabilities) < loss


def test_copies_of_one_feature_do_not_make_it_sure():
    X, y = gaussians(6000, features=1)
    X = X + 0.1 * np.random.default_rng(1).normal(size=(6000, 10))
    truth = expit(X.mean(axis=1) - 0.5)
    errors = [
        np.abs(progress(X, y, model)[:, 1] - truth)[1000:].mean() for model in (AdaptiveNB(), BayesianNB())
    ]
    assert errors[0] < 0.05 < 0.2 < errors[1]


@pytest.mark.parametrize("before", [1000, 100_000])
@pytest.mark.parametrize("classes", [2, 5])
def test_it_recovers_from_a_flip_in_500_events(before, classes):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=before + 1000)
    X = rng.normal(size=(len(y), 8)) + rng.normal(size=(classes, 8))[y]
    flipped = np.r_[y[:before], (y[before:] + 1) % classes]
    assert hits(X, flipped)[-500:].mean() > hits(X, y)[-500:].mean() - 0.02


@pytest.mark.parametrize("features", [1, 5])
@pytest.mark.parametrize("at", [20, 2000])
def test_one_wild_value_does_no_lasting_harm(features, at):
    X, y = gaussians(at + 1001, features, gap=4 / features**0.5)
    spoiled = X.copy()
    spoiled[at, 0] = 1e9
    assert hits(spoiled, y)[-1000:].mean() > hits(X, y)[-1000:].mean() - 0.005


def test_a_lasting_jump_in_level_is_followed():
    X, y = gaussians(4000, features=1, gap=4)
    X[2000:] += 1e4
    assert hits(X, y)[-1000:].mean() > 0.96


@pytest.mark.parametrize("gap", [0.0, 1.0, 2.0])
def test_a_class_of_one_in_a_thousand_is_calibrated(gap):
    X, y = gaussians(150_000, gap=gap, share=0.001)
    given, truth = (
        progress(X, y)[30_000:, 1],
        expit(np.log(1 / 999) + gap * X.sum(axis=1) - 2.5 * gap**2)[30_000:],
    )
    assert given.sum() == pytest.approx(y[30_000:].sum(), rel=0.2)
    assert log_loss(y[30_000:], given) < log_loss(y[30_000:], truth) + 0.0006


def test_a_burst_of_a_rare_class_does_not_erase_what_was_known_of_it():
    X, y = gaussians(30_000, gap=2.0, share=0.005)
    X[20_000:20_200:2], y[20_000:20_200:2] = -X[20_000:20_200:2] - 3, 1
    found = progress(X, y)[:, 1] > 0.05
    assert found[20_500:22_500][y[20_500:22_500] == 1].mean() > 0.7


def test_a_value_recorded_both_ways_scores_as_well_in_one():
    X, y = gaussians(3000, features=1, gap=1.5)
    whole, model, plain = np.round(X[:, 0]), AdaptiveNB(), AdaptiveNB()
    both = [("x", whole), ("x", Coded.of([str(value) for value in whole]))]
    model.learn_batch(encode(model.spec, 3000, both), Coded.of(y))
    plain.learn_batch(encode(model.spec, 3000, both[:1]), Coded.of(y))
    assert model.predict_proba_one({"x": 2.0}) == pytest.approx(plain.predict_proba_one({"x": 2.0}))


def shards(X, y, count=12, times=None):
    models = [AdaptiveNB() for _ in range(count)]
    for first, model in enumerate(models):
        model.learn_many(X[first::count], y[first::count], t=None if times is None else times[first::count])
    return models


def merged(models):
    return models[0].merge(*models[1:])


def test_twelve_shards_are_within_a_point_of_one_learner():
    X, y = gaussians(18_000, features=10, gap=0)
    X = X @ np.random.default_rng(1).normal(size=(10, 10)) + 0.4 * y[:, None] * np.arange(10) / 5
    one, twelve = (merged(shards(X[:12_000], y[:12_000], count)) for count in (1, 12))
    assert twelve.class_counts == one.class_counts
    assert accuracy(twelve, X[12_000:], y[12_000:]) > accuracy(one, X[12_000:], y[12_000:]) - 0.01


def test_a_merged_model_is_saved_and_goes_on_learning():
    events = mixed(8000)
    model = merged([learned(events[first:6000:12]) for first in range(12)])
    models = [model, storage.loads(storage.dumps(model))[0], learned(events[:6000])]
    X, y = [x for x, _ in events[6000:]], np.array(["xyz".index(label) for _, label in events[6000:]])
    going_on, loaded, single = (progress(X, ["xyz"[c] for c in y], each) for each in models)
    assert loaded == pytest.approx(going_on, abs=1e-9)
    assert log_loss(y, going_on) < log_loss(y, single) + 0.02


def test_the_order_of_a_merge_does_not_matter():
    X, y = gaussians(1200)
    models = shards(X, y, 3)
    first, second = (merged(order) for order in (models, models[::-1]))
    assert first.predict_proba_one(dict(enumerate(X[0]))) == pytest.approx(
        second.predict_proba_one(dict(enumerate(X[0])))
    )


def test_shards_that_each_saw_one_class_merge_to_a_good_model():
    X, y = gaussians(4000, gap=1.5)
    models = [shards(X[y == c], y[y == c], 1)[0] for c in (0, 1)]
    assert accuracy(merged(models), X, y) > 0.94


@pytest.mark.parametrize("timed", [True, False], ids=["partitions", "starting file"])
def test_idle_shards_do_not_hold_a_merged_model_back(timed):
    X, y = gaussians(14_000, gap=1.5)
    times = 1.7e9 + np.arange(14_000.0)
    idle = shards(X[:10_000], y[:10_000], 4, times[:10_000] if timed else None)
    (live,) = shards(X[10_000:13_000], np.r_[y[10_000:12_000], 1 - y[12_000:13_000]], 1, times[10_000:13_000])
    assert accuracy(merged([*idle, live]), X[13_000:], 1 - y[13_000:]) > 0.93
