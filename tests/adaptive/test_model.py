"""The interface, and the laws that hold whatever the stream."""

import copy
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from river import checks

from bayou import AdaptiveNB, BadEvent, BayesianNB, Dirichlet, LimitExceeded, NormalInverseGamma, load
from bayou_core import limits, storage
from bayou_core.columns import Coded
from bayou_core.errors import BadModelFile, BadSetting
from bayou_core.families.categorical import Categorical
from bayou_core.spec import Spec
from tests.adaptive.helpers import (
    accuracy,
    assert_alike,
    batch_of,
    gaussians,
    learned,
    mixed,
    mixed_model,
    progress,
)

EVENTS, QUERIES = mixed(1200), mixed(110, seed=1)[70:]


@pytest.mark.parametrize("check", list(checks.yield_checks(AdaptiveNB())), ids=lambda check: check.__name__)
def test_rivers_checks(check):
    assert not AdaptiveNB()._unit_test_skips()
    check(AdaptiveNB())


def test_before_learning():
    model = AdaptiveNB()
    model.prepare()
    assert (model.predict_proba_one({"x": 1.0}), model.predict_one({"x": 1.0})) == ({}, None)
    assert model.explain_one({"x": 1.0}).label is None
    assert model.predict_proba_many(np.ones((3, 2))).shape == (3, 0)
    assert storage.loads(storage.dumps(model.merge(model)))[0].class_counts == {}


def one_by_one(model, events, weights):
    answers = []
    for (x, y), weight in zip(events, weights, strict=True):
        answers.append(model.predict_proba_one(x))
        if y is not None:
            model.learn_one(x, y, weight)
    return answers


def in_batches(model, events, weights, size):
    answers = []
    for start in range(0, len(events), size):
        X, y = zip(*events[start : start + size], strict=True)
        table, _ = model.progressive_batch(
            batch_of(model, list(X)), Coded.of(y), weights[start : start + size]
        )
        answers += [
            {c: p for c, p in zip(model.classes, row, strict=True) if p == p} for row in table.tolist()
        ]
    return answers


@pytest.mark.parametrize("size", [7, 1200])
@pytest.mark.parametrize("prior", [None, Dirichlet({f"city{n}": 1 + n / 9 for n in range(99)})])
def test_a_batch_equals_one_by_one(size, prior):
    events = [(x, None if row % 11 == 3 else y) for row, (x, y) in enumerate(EVENTS)]
    weights = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(events))
    model = AdaptiveNB(mixed_model().kinds, {"city": prior} if prior else None)
    expected = one_by_one(model.clone(), events, weights)
    for found, wanted in zip(in_batches(model, events, weights, size), expected, strict=True):
        assert found == pytest.approx(wanted, abs=1e-9)


def test_dicts_of_numbers_equal_an_array():
    X, y = gaussians(9000, features=3)
    X[::7, 1] = math.nan
    answers = one_by_one(
        AdaptiveNB(), [(dict(enumerate(x)), c) for x, c in zip(X.tolist(), y, strict=True)], [1] * 9000
    )
    assert [answer.get(1, 0) for answer in answers] == pytest.approx(progress(X, y)[:, 1], abs=1e-9)


def test_a_field_is_folded_at_the_same_event_in_a_batch(monkeypatch):
    monkeypatch.setattr(Categorical, "limit", 12)
    monkeypatch.setattr(Categorical, "buckets", 8)
    single = mixed_model()
    one_by_one(single, EVENTS[:300], [1] * 300)
    assert single.statistics("city").folded
    assert_alike(single, learned(EVENTS[:300]), QUERIES)
    assert_alike(single, storage.loads(storage.dumps(single))[0], QUERIES)


def test_scoring_a_batch_or_from_threads_equals_scoring_one():
    model = learned(EVENTS)
    X = [x for x, _ in QUERIES] + [{}, {"unknown": 1.0, "city": "nowhere"}]
    with ThreadPoolExecutor(4) as pool:
        answers = [list(answer.values()) for answer in pool.map(model.predict_proba_one, X * 10)]
    assert np.array(answers) == pytest.approx(
        np.tile(model.score_batch(batch_of(model, X)), (10, 1)), abs=1e-12
    )


def test_what_describes_the_data_is_exact():
    model = learned(EVENTS)
    exact = learned(EVENTS, BayesianNB.of(model.spec))
    assert (model.class_counts, model.features()) == (exact.class_counts, exact.features())
    for name, _ in exact.features():
        assert model.posterior(name, "y") == exact.posterior(name, "y")


def test_an_explanation_adds_up_to_the_prediction():
    model = learned(EVENTS)
    for x, _ in QUERIES:
        answer, why = model.predict_proba_one(x), model.explain_one(x)
        assert why.label == model.predict_one(x)
        assert why.log_odds == pytest.approx(math.log(answer[why.label] / answer[why.against]))
        assert why.prior + sum(why.features.values()) == pytest.approx(why.log_odds)
        assert why.features.keys() <= x.keys()


def test_an_explanation_credits_the_feature_that_matters():
    X, y = gaussians(3000, gap=0)
    X[:, 2] += 3 * y
    model = AdaptiveNB()
    model.learn_many(X, y)
    shares = model.explain_one({0: 1.0, 1: -1.0, 2: 3.0, 3: 0.5, 4: -0.5}).features
    assert shares.pop(2) > 3
    assert max(map(abs, shares.values())) < 0.3


def test_a_declared_prior_applies():
    X, y = gaussians(300, features=1, gap=6)
    stubborn = AdaptiveNB(priors={0: NormalInverseGamma(0, 1e9, 1e9, 1e9)})
    assert progress(X, y)[-100:].max(axis=1).mean() > 0.97
    assert progress(X, y, stubborn)[-100:].max(axis=1).mean() < 0.65


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e90, 0), ([1e-12, 1, 1e12], 0), (1, 1e7)])
def test_units_do_not_matter(scale, shift):
    X, y = gaussians(1500, features=3)
    assert progress(X * scale + shift, y) == pytest.approx(progress(X, y), abs=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_extreme_values_and_weights_give_probabilities(seed):
    rng = np.random.default_rng(seed)
    X = rng.choice(
        [0, 1, -1, 1e100, -1e100, 1e-100, 1e-300, 5, math.nan], (1500, 4), p=rng.dirichlet([0.2] * 9)
    )
    model, weights = (
        AdaptiveNB(class_prior=seed % 2),
        rng.choice([1e-30, 1, 1e30], 1500, p=rng.dirichlet([0.3] * 3)),
    )
    table, _ = model.progressive_batch(batch_of(model, X), Coded.of(rng.integers(3, size=1500)), weights)
    assert table[50:].sum(axis=1) == pytest.approx(1)
    merged = storage.loads(storage.dumps(model.merge(model)))[0]
    assert merged.predict_proba_many(X).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("bad", [{"x": math.inf}, {"y": None}, {"w": -1}, {"x": object()}, {"t": "noon"}])
def test_a_bad_event_changes_nothing(bad):
    model = AdaptiveNB()
    one_by_one(model, [({"x": 1.5}, "a"), ({"x": 2.5}, "b")], [1, 1])
    before, call = storage.dumps(model), {"x": 1.0, "y": "new", "w": 1.0, "t": 0.0} | bad
    with pytest.raises(BadEvent):
        model.learn_one({"x": call["x"]}, call["y"], call["w"], call["t"])
    with pytest.raises(BadEvent):
        model.learn_many([{"x": 2.0}, {"x": call["x"]}], ["a", call["y"]], [1, call["w"]], [0, call["t"]])
    with pytest.raises(BadEvent):
        model.predict_proba_one({"x": math.inf})
    assert storage.dumps(model) == before


def test_refused_rows_are_left_out(monkeypatch):
    monkeypatch.setattr(limits, "CLASSES", 2)
    events = [({**x, "a": math.inf} if row == 5 else x, y) for row, (x, y) in enumerate(EVENTS[:120])]
    model = mixed_model()
    faults = model.learn_batch(batch_of(model, [x for x, _ in events]), Coded.of([y for _, y in events]))
    assert set(faults) == {5} | {row for row, (_, y) in enumerate(events) if y == "z"}
    assert_alike(model, learned([event for row, event in enumerate(events) if row not in faults]), QUERIES)


def test_the_limit_on_size_counts_the_members(monkeypatch):
    monkeypatch.setattr(limits, "CELLS", 400)
    BayesianNB().learn_many(np.eye(2, 20), [0, 1])
    with pytest.raises(LimitExceeded):
        AdaptiveNB().learn_many(np.eye(2, 20), [0, 1])


@pytest.mark.parametrize(("features", "classes"), [(3000, 2), (20, 300)])
def test_wide_events_and_many_classes(features, classes):
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=300 + 8 * classes)
    X = rng.normal(size=(classes, features))[y] + 0.5 * rng.normal(size=(len(y), features))
    model, exact = AdaptiveNB(), BayesianNB()
    for each in (model, exact):
        each.learn_many(X[:-100], y[:-100])
    assert accuracy(model, X[-100:], y[-100:]) > 0.9
    assert accuracy(model.merge(model), X[-100:], y[-100:]) > 0.9
    assert len(storage.dumps(model)) < 12 * len(storage.dumps(exact))


@pytest.mark.parametrize("spec", [Spec(half_life=100), Spec(inference="mle")])
def test_settings_that_it_chooses_for_itself_are_refused(spec):
    with pytest.raises(BadSetting, match="adaptive"):
        AdaptiveNB.of(spec)


def test_it_does_not_unlearn_or_merge_with_another_kind():
    model = learned(EVENTS[:5])
    with pytest.raises(BadSetting, match="cannot unlearn"):
        model.unlearn_one(*EVENTS[0])
    with pytest.raises(BadSetting, match="same settings"):
        model.merge(BayesianNB.of(model.spec))


@pytest.mark.parametrize(
    "duplicate",
    [
        copy.copy,
        lambda model: pickle.loads(pickle.dumps(model)),
        lambda model: storage.loads(storage.dumps(model))[0],
        lambda model: mixed_model().merge(model),
    ],
)
def test_a_duplicate_goes_on_as_the_original_would(duplicate):
    model = learned(EVENTS[:777])
    other = duplicate(model)
    assert_alike(model, other, QUERIES)
    assert_alike(learned(EVENTS[777:], model), learned(EVENTS[777:], other), QUERIES)


def test_a_file_holds_no_event():
    model = AdaptiveNB()
    X, y = gaussians(1000)
    X[-1] = 0.123456789
    model.learn_many(X[:-1], y[:-1])
    model.predict_proba_one(dict(enumerate(X[-1])))
    model.learn_one(dict(enumerate(X[-1])), y[-1])
    assert X[-1, 0].tobytes() not in storage.dumps(model) + pickle.dumps(model)


def test_arrays_that_do_not_fit_are_refused(monkeypatch):
    model = learned(EVENTS[:100])
    contents = model.dump()
    for at, array in enumerate(contents.arrays):
        arrays = [*contents.arrays[:at], array[:-1], *contents.arrays[at + 1 :]]
        monkeypatch.setattr(model, "dump", lambda arrays=arrays: contents._replace(arrays=arrays))
        with pytest.raises(BadModelFile):
            storage.loads(storage.dumps(model))


def test_a_version_1_file_opens_and_goes_on():
    """It was made by `learned(mixed(150))`."""
    model = load(Path(__file__).with_name("adaptive-v1.bayou"))
    x = {"a": 1.2, "b": 0.1, "new": True, "visits": 3, "price": 2.0, "city": "city2", "note": "word3 word9"}
    assert model.predict_proba_one(x) == pytest.approx(
        {"y": 0.7940775, "x": 0.0428608, "z": 0.1630618}, abs=1e-6
    )
    assert sum(learned(QUERIES, model).class_counts.values()) == 150 + len(QUERIES)
