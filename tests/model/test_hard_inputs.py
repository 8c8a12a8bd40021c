"""Inputs on which naive Bayes libraries are known to go wrong."""

import math
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from bayou import BadEvent, BayesianNB, Dirichlet
from bayou_core.families.categorical import Categorical
from tests.model.helpers import MIXED_KINDS, assert_same_predictions, learned, mixed, state, two_gaussians

BASE = two_gaussians()


def both_ways(model, x):
    """The probabilities, which the one-event path and the batch path must agree on."""
    one = [model.predict_proba_one(x) for _ in range(2)][-1]
    assert dict(zip(model.classes, model.predict_proba_many([x])[0], strict=True)) == pytest.approx(
        one, abs=1e-12
    )
    assert sum(one.values()) == pytest.approx(1)
    return one


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e9), (1e-90, 0), (1e99, 0)])
def test_units_do_not_matter(scale, shift):
    other = [x["x"] for x, _ in two_gaussians(seed=1)]
    plain = [({"x": x["x"], "z": z}, y) for (x, y), z in zip(BASE, other, strict=True)]

    def moved(x):
        return {"x": x["x"] * scale + shift, "z": x["z"] / scale}

    model, reference = learned([(moved(x), y) for x, y in plain]), learned(plain)
    for x, _ in plain[:100]:
        assert both_ways(model, moved(x)) == pytest.approx(reference.predict_proba_one(x), abs=1e-5)


def test_far_and_exactly_zero_queries():
    model = learned(BASE)
    assert both_ways(model, {"x": 12})["b"] > 0.999
    assert both_ways(model, {"x": 0})["a"] > 0.98


@pytest.mark.parametrize("inference", ["predictive", "map", "mle"])
@pytest.mark.parametrize("query", [1e9, -1e100])
def test_a_huge_query_between_identical_classes(query, inference):
    events = [(dict.fromkeys("uvwx", x["x"] * 1e-60), y) for x, _ in BASE for y in "ab"]
    assert both_ways(learned(events, inference=inference), dict.fromkeys("uvwx", query)) == {
        "a": 0.5,
        "b": 0.5,
    }


def test_a_constant_class_and_a_perfect_flag_win_strongly():
    assert both_ways(learned(BASE + [({"x": 5}, "c")] * 500), {"x": 5})["c"] > 0.98
    flagged = learned([({**x, "flag": int(y == "a")}, y) for x, y in BASE])
    assert both_ways(flagged, {"x": 1.5, "flag": 1})["a"] > 0.99


def test_constant_features_and_an_empty_event_give_the_class_prior():
    constant = {"x": 0.1 + 0.2, "zero": 0, "one": True, "s": "same", "count": 3, "log": 2.5}
    events = [({**constant, "x": x}, y) for x, y in [(0.3, "a"), (0.1 + 0.2, "b"), (0.3, "a")] * 50]
    model = learned(events, kinds={"count": "poisson", "log": "lognormal"})
    for x in (constant, {}, {"x": 9, "zero": 1, "one": 0, "s": "other", "count": 0, "log": 1}):
        assert both_ways(model, x) == pytest.approx({"a": 101 / 152, "b": 51 / 152})


def test_a_class_of_one_event():
    assert learned([*BASE, ({"x": 20}, "c")]).predict_one({"x": 20.01}) == "c"


def test_wide_events_and_long_texts_do_not_underflow():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 2
    model = BayesianNB()
    model.learn_many(rng.normal(size=(60, 5000)) + y[:, None], y)
    assert both_ways(model, dict(enumerate(rng.normal(1, size=5000))))[1] == 1
    texts = learned([({"t": "buy now now"}, "spam"), ({"t": "see you now"}, "ham")], kinds={"t": "text"})
    assert both_ways(texts, {"t": "buy now " * 5000})["spam"] == 1


def test_late_classes_and_features_barely_move_other_predictions():
    before = learned(BASE)
    after = learned([*BASE, ({"x": -9, "new": 1.5}, "c"), ({"x": -8, "new": 2.5}, "c")])
    assert after.predict_one({"x": -8.5}) == "c"
    for x in (-1, 1.5, 4):
        got = both_ways(after, {"x": x, "new": 40.0})
        assert got == pytest.approx({**before.predict_proba_one({"x": x}), "c": 0}, abs=0.01)


@pytest.mark.parametrize("missing", [None, math.nan, pd.NA, pd.NaT, np.float32("nan"), Decimal("nan")])
@pytest.mark.parametrize("kinds", [MIXED_KINDS, {**MIXED_KINDS, "country": "categorical", "tags": "text"}])
def test_missing_values_are_left_out(missing, kinds):
    events = mixed()
    padded = [
        ({**dict.fromkeys(["never", *events[0][0], *events[1][0]], missing), **x}, y) for x, y in events
    ]
    reference, batched = learned(events, kinds=kinds), BayesianNB(kinds)
    batched.learn_many(pd.DataFrame([x for x, _ in padded]), [y for _, y in padded])
    for model in (learned(padded, kinds=kinds), batched):
        assert set(model.features()) == set(reference.features())
        for (x, _), (gappy, _) in zip(events[:20], padded, strict=False):
            assert both_ways(model, gappy) == pytest.approx(reference.predict_proba_one(x), abs=1e-9)


@pytest.mark.parametrize("missing", [None, math.nan, pd.NA])
def test_missing_values_among_numbers_alone(missing):
    model = learned([({"x": x["x"], "z": i / 7}, y) for i, (x, y) in enumerate(BASE)])
    model.learn_one({"x": 1.0, "z": missing}, "a")
    model.learn_one({"x": 1.0}, "a")
    assert (model.statistics("x", "a").n, model.statistics("z", "a").n) == (502, 500)
    assert both_ways(model, {"x": 1.0, "z": missing}) == model.predict_proba_one({"x": 1.0})


BAD_VALUES = [
    ("amount", math.inf),
    ("amount", -1e308),
    ("amount", 10**400),
    ("amount", np.float32("inf")),
    ("amount", {"nested": 1}),
    ("amount", 1j),
    ("refund", "abc"),
    ("flag", 2),
    ("visits", -1),
    ("visits", 1.5),
    ("income", 0),
    ("tags", {"t1": -1}),
    ("tags", [1.5, 2.5]),
    ("country", "Atlantis"),
    ("country", ["NO"]),
]


@pytest.mark.parametrize("bad", [{"flag": 2}, {"x": math.inf}, {"x": {}}, {"s": 1j}])
def test_a_bad_value_among_known_numbers_and_categories_changes_nothing(bad):
    events = [({**x, "flag": y == "a", "s": y}, y) for x, y in BASE]
    model = learned(events, kinds={"flag": "bernoulli"}, half_life=100)
    before = state(model)
    for call in (lambda x: model.learn_one(x, "a"), model.predict_proba_one):
        with pytest.raises(BadEvent, match=repr(*bad)):
            call(events[0][0] | bad)
    assert state(model) == before


def declared_model():
    kinds = {**MIXED_KINDS, "refund": "gaussian", "flag": "bernoulli", "tags": "text"}
    return learned(
        mixed(), kinds=kinds, priors={"country": Dirichlet(dict.fromkeys(["NO", "SE", "DK", "FI"], 1))}
    )


@pytest.mark.parametrize(("field", "value"), BAD_VALUES, ids=lambda value: str(value)[:12])
def test_a_bad_value_is_named_and_changes_nothing(field, value):
    model = declared_model()
    before = state(model)
    good, bad = {"fresh": 1.0, "tags": ["new"]}, {"fresh": 2.0, "other": "new", field: value}
    for call in (
        lambda: model.learn_one(bad, "new class"),
        lambda: model.predict_proba_one(bad),
        lambda: model.learn_many([good, bad], ["a", "new class"]),
        lambda: model.predict_proba_many(
            pd.DataFrame([good, bad], dtype=object if type(value) is int else None)
        ),
    ):
        with pytest.raises(BadEvent, match=field) as caught:
            call()
        assert caught.value.field == field
        assert state(model) == before


@pytest.mark.parametrize("value", [math.inf, 1e101, 10**400])
def test_a_bad_value_among_numbers_alone_changes_nothing(value):
    model = learned([({"z": 1.0, **x}, y) for x, y in BASE])
    before = state(model)
    for call in (lambda x: model.learn_one(x, "a"), model.predict_proba_one):
        with pytest.raises(BadEvent, match="'x': must be finite"):
            call({"z": 2.0, "x": value})
    assert state(model) == before


@pytest.mark.parametrize(
    ("y", "w", "cause"),
    [
        *[(y, 1, "label is missing") for y in (None, math.nan, pd.NA)],
        (["a"], 1, "single value"),
        *[("a", w, "weight") for w in (-1, -1.0, math.nan, math.inf, "2")],
    ],
)
def test_a_bad_label_or_weight_changes_nothing(y, w, cause):
    model = learned(BASE)
    before = state(model)
    with pytest.raises(BadEvent, match=cause):
        model.learn_one({"x": 1.0}, y, w)
    with pytest.raises(BadEvent, match=cause):
        model.learn_many([{"x": 1.0}, {"x": 2.0}], ["b", y], [1, w])
    assert state(model) == before


def test_a_weight_of_zero_learns_nothing():
    model = learned(BASE)
    before = state(model)
    model.learn_one({"new": 1.0}, "new", w=0)
    model.learn_many([{"new": "word"}], ["new"], w=0)
    assert state(model) == before


@pytest.mark.parametrize("size", [1, 7, 513, 5000])
def test_batch_size_and_order_do_not_matter(size):
    rng = np.random.default_rng(size)
    y = rng.integers(3, size=5000)
    X = rng.normal(1e4, size=(5000, 30)) + y[:, None] / 4
    X[:, :10][rng.random((5000, 10)) < 0.2] = np.nan
    X[:, 10] *= rng.random(5000) < 0.5
    events = [(dict(enumerate(row)), label) for row, label in zip(X.tolist(), y.tolist(), strict=True)]
    model, order = BayesianNB(), rng.permutation(5000)
    for start in range(0, 5000, size):
        model.learn_many(np.asfortranarray(X[order[start : start + size]]), y[order[start : start + size]])
    reference = learned(events)
    assert_same_predictions(model, reference, events[:100])
    expected = [[reference.predict_proba_one(x)[label] for label in model.classes] for x, _ in events[:300]]
    np.testing.assert_allclose(model.predict_proba_many(X[:300]), expected, atol=1e-9)


def test_numpy_scalars_and_tuple_keys_are_plain_values():
    plain = [
        ({"n": 200 + i, "f": i / 4, "b": i % 2 == 0, ("new", "york"): i, "s": "x"}, i % 2) for i in range(40)
    ]
    casts = {"n": np.uint8, "f": np.float32, "b": np.bool_, ("new", "york"): Fraction, "s": np.str_}
    model = learned(
        [({name: casts[name](value) for name, value in x.items()}, np.int64(y)) for x, y in plain]
    )
    assert state(model) == state(learned(plain))


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(("base", "deviation"), [("1", 0.1), ("1000000", 0.1), ("10000000", 0.1), (None, 1)])
def test_nist_numerical_accuracy_sets(base, deviation, batched):
    values = [10000001, 10000003, 10000002]
    if base:
        values = [float(f"{base}.{digit}") for digit in [2, *[1, 3] * 500]]
    model = BayesianNB()
    if batched:
        model.learn_many(np.array(values)[:, None], ["a"] * len(values))
    else:
        learned([({0: value}, "a") for value in values], model)
    summary = model.statistics(0, "a")
    assert math.sqrt(summary.variance * summary.n / (summary.n - 1)) == pytest.approx(deviation, rel=1e-8)


@pytest.mark.parametrize(
    ("x", "y", "w"),
    [
        ({"amount": 10.0}, "never", 1),
        ({"never": 1.0}, "a", 1),
        ({"amount": 1e3}, "a", 1),
        ({"amount": 13.0}, "a", 50),
        ({"country": "FI"}, "a", 1),
        ({"amount": 10.0, "tags": ["never"]}, "a", 1),
        ({"visits": 10_000}, "a", 1),
        ({}, "a", 1e6),
        ({}, "rare", 1),
        ({"amount": 3.5}, "rare", 1),
    ],
)
def test_unlearning_what_was_never_learned_is_refused(x, y, w):
    model = learned([*mixed(), ({"amount": 3.0}, "rare")], kinds=MIXED_KINDS)
    before = state(model)
    with pytest.raises(BadEvent, match="unlearn"):
        model.unlearn_one(x, y, w)
    assert state(model) == before


@pytest.mark.parametrize("outlier", [1e9, 1e100])
def test_unlearning_what_float64_cannot_subtract_is_refused(outlier):
    model = learned([*BASE, ({"x": outlier}, "a")])
    before = state(model)
    with pytest.raises(BadEvent, match="float64"):
        model.unlearn_one({"x": outlier}, "a")
    assert state(model) == before


def test_a_sliding_window_stays_accurate_and_small():
    events = [({**x, "id": f"id{i}"}, y) for i, (x, y) in enumerate(two_gaussians(3000))]
    model = learned(events[:50])
    for (old, was), (x, y) in zip(events, events[50:], strict=False):
        model.learn_one(x, y)
        model.unlearn_one(old, was)
    reference = learned(events[-50:])
    assert_same_predictions(model, reference, events[-60:])
    assert len(state(model)) == len(state(reference))


def test_predicting_before_learning():
    model = BayesianNB()
    assert model.predict_proba_one({"x": 1.0}) == {}
    assert model.predict_one({"x": 1.0}) is None
    frame = pd.DataFrame({"x": [1.0, 2.0]})
    assert model.predict_proba_many(frame).shape == (2, 0)
    assert model.predict_many(frame).tolist() == [None, None]
    assert model.explain_one({"x": 1.0}).label is None


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize(("value", "text"), [(5, "5"), (-5.0, "-5"), (2.5, "2.5"), (True, "true"), (0, "0")])
def test_a_category_and_its_spelling_are_one(value, text, folded, monkeypatch):
    if folded:
        monkeypatch.setattr(Categorical, "limit", 1)
    events = [({"c": value}, "a"), ({"c": "05"}, "b"), ({"c": text}, "a")]
    kinds = {"c": "categorical"}
    batched, parts = BayesianNB(kinds), [learned([event], kinds=kinds) for event in events]
    batched.learn_many([x for x, _ in events], [y for _, y in events])
    for model in (learned(events, kinds=kinds), batched, parts[2].merge(*parts[:2])):
        assert sorted(model.statistics("c").counts.values()) == [1, 2]
        assert both_ways(model, {"c": value}) == both_ways(model, {"c": text})
    fixed = learned(events[2:], priors={"c": Dirichlet({value: 1, "other": 1})})
    fixed.unlearn_one({"c": value}, "a")
    assert not fixed.classes
