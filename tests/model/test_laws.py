"""The laws that every family obeys."""

from collections import OrderedDict
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayou import BayesianNB, Beta, Dirichlet, Gamma, NormalInverseGamma
from bayou_core import storage
from bayou_core.columns import Coded
from bayou_core.encoding import encode
from tests.model.helpers import assert_same_predictions, learned

reals = st.integers(-400, 400).map(lambda n: n / 8)
words = st.lists(st.sampled_from(["to", "be", "or", "not"]), max_size=5)
NIG = NormalInverseGamma(1, 0.5, 2, 3)
FAMILIES = {
    "automatic": (None, st.one_of(reals, st.sampled_from([0, 1])), None),
    "mixed types": (None, st.one_of(reals, st.booleans(), st.sampled_from("pq"), words), None),
    "gaussian": ("gaussian", reals, NIG),
    "bernoulli": ("bernoulli", st.booleans(), Beta(2, 0.5)),
    "categorical": ("categorical", st.sampled_from(["r", "g", 7]), Dirichlet({"r": 1, "g": 0.5, 7: 3})),
    "text": ("text", words, Dirichlet({"to": 1, "be": 2, "or": 0.5, "not": 1})),
    "poisson": ("poisson", st.integers(0, 30), Gamma(2, 0.5)),
    "lognormal": ("lognormal", st.integers(1, 400).map(lambda n: n / 8), NIG),
}
every_family = pytest.mark.parametrize("family", FAMILIES)
quickly = settings(max_examples=40)


def events_of(family, weights=(1.0, 0.5, 3.0, 0.1)):
    value = FAMILIES[family][1]
    event = st.fixed_dictionaries({}, optional={"u": value, "v": value})
    return st.lists(
        st.tuples(event, st.sampled_from("abc"), st.sampled_from(weights)), min_size=1, max_size=25
    )


def model_of(family, data, **settings):
    kind, _, prior = FAMILIES[family]
    priors = {"u": prior} if prior and data.draw(st.booleans()) else None
    inference = data.draw(st.sampled_from(["predictive", "mle"] if priors else ["predictive", "mle", "map"]))
    return BayesianNB(kind and {"u": kind, "v": kind}, priors, inference=inference, **settings)


def columns_of(events):
    frame = pd.DataFrame([x for x, _, _ in events], columns=["u", "v"], dtype=object)
    return frame, [y for _, y, _ in events], [w for _, _, w in events]


@every_family
@quickly
@given(data=st.data())
def test_any_split_merges_to_the_whole(family, data):
    events, model = data.draw(events_of(family)), model_of(family, data)
    parts = [model.clone() for _ in range(3)]
    for x, y, w in data.draw(st.permutations(events)):
        data.draw(st.sampled_from(parts)).learn_one(x, y, w)
    assert_same_predictions(parts[0].merge(*parts[1:]), learned(events, model), events)


@every_family
@quickly
@given(data=st.data())
def test_a_batch_equals_one_by_one(family, data):
    events = data.draw(events_of(family))
    model = model_of(family, data, half_life=data.draw(st.sampled_from([None, 0.5, 7])))
    batched, cut = model.clone(), data.draw(st.integers(0, len(events)))
    for part in (events[:cut], events[cut:]):
        batched.learn_many(*columns_of(part))
    assert_same_predictions(batched, learned(events, model), events)
    for (x, _, _), row in zip(
        events, batched.predict_proba_many(columns_of(events)[0]).to_dict("records"), strict=True
    ):
        assert row == pytest.approx(model.predict_proba_one(x), abs=1e-9)


@every_family
@quickly
@given(data=st.data())
def test_progressive_batches_equal_predicting_then_learning(family, data):
    events = data.draw(events_of(family, weights=(1.0, 0.5, 0.0)))
    model = model_of(family, data, half_life=data.draw(st.sampled_from([None, 0.5, 7, timedelta(seconds=2)])))
    times = data.draw(st.lists(st.integers(0, 90), min_size=len(events), max_size=len(events)))
    batched, (frame, labels, weights) = model.clone(), columns_of(events)
    batch = encode(model.spec, len(events), [(name, frame[name].tolist()) for name in frame])
    scores, faults = batched.progressive_batch(
        batch, Coded.of(labels), np.array(weights), np.array(times, float)
    )
    assert not faults
    for (x, y, w), t, row in zip(events, times, scores, strict=True):
        got = {label: p for label, p in zip(batched.classes, row, strict=True) if not np.isnan(p)}
        assert got == pytest.approx(model.predict_proba_one(x), abs=1e-9)
        model.learn_one(x, y, w, t)
    assert_same_predictions(batched, model, events)


@every_family
@quickly
@given(data=st.data())
def test_unlearning_undoes_learning(family, data):
    kept, passing, model = data.draw(events_of(family)), data.draw(events_of(family)), model_of(family, data)
    reference = learned(kept, model.clone())
    learned(data.draw(st.permutations(kept + passing)), model)
    for x, y, w in passing:
        model.unlearn_one(x, y, w)
    assert_same_predictions(model, reference, kept + passing, tolerance=1e-6)
    assert set(model.features()) == set(reference.features())


@every_family
@quickly
@given(data=st.data())
def test_a_stored_model_is_the_same_model(family, data):
    events = data.draw(events_of(family))
    model = learned(events, model_of(family, data, half_life=data.draw(st.sampled_from([None, 7]))))
    restored, _ = storage.loads(storage.dumps(model))
    assert storage.dumps(restored) == storage.dumps(model)
    assert_same_predictions(learned(events, restored), learned(events, model), events, tolerance=1e-12)


@pytest.mark.parametrize("family", [name for name, (_, _, prior) in FAMILIES.items() if prior])
@quickly
@given(data=st.data())
def test_sequential_predictives_sum_to_the_evidence(family, data):
    kind, _, prior = FAMILIES[family]
    model, total = BayesianNB({"u": kind, "v": kind}, {"u": prior, "v": prior}), 0.0
    for x, y, _ in data.draw(events_of(family)):
        # The words of one text are scored as independent, so the chain rule takes them one at a time.
        for part in [{name: [word]} for name in x for word in x[name]] if kind == "text" else [x]:
            total += model.log_likelihood(part, y)
            model.learn_one(part, y)
    assert model.log_evidence() == pytest.approx(total, rel=1e-10, abs=1e-10)


@every_family
@quickly
@given(data=st.data())
def test_a_weight_of_two_is_the_event_twice(family, data):
    events, model = data.draw(events_of(family)), model_of(family, data)
    doubled = learned([(x, y, 2 * w) for x, y, w in events], model.clone())
    assert_same_predictions(doubled, learned(events * 2, model), events)


@pytest.mark.parametrize("width", [1, 3, 12])
@quickly
@given(data=st.data())
def test_a_lane_equals_the_general_path(width, data):
    gaps = st.sampled_from([None, float("nan"), pd.NA])
    fields = {f"x{i}": st.one_of(reals, reals, gaps) for i in range(width)}
    if data.draw(st.booleans()):
        fields |= {"s": st.sampled_from(["p", "q", "r", None]), "either": st.sampled_from(["p", 2.5])}
    if declared := data.draw(st.booleans()):
        fields |= {
            "flag": st.sampled_from([0, True, None]),
            "id": st.text(max_size=2),
            "code": st.integers(0, 2),
        }
    kinds = {"flag": "bernoulli", "id": "ignore", "code": "categorical"} if declared else None
    model = BayesianNB(kinds, half_life=data.draw(st.sampled_from([None, 0.3, 7])))
    reference = model.clone()
    event = st.one_of(st.fixed_dictionaries(fields), st.fixed_dictionaries({}, optional=fields))
    for x, y in data.draw(st.lists(st.tuples(event, st.sampled_from("ab")), min_size=5, max_size=15)):
        # Only a plain dict can take a lane.
        assert model.predict_proba_one(x) == pytest.approx(
            reference.predict_proba_one(OrderedDict(x)), abs=1e-12
        )
        model.learn_one(x, y)
        reference.learn_one(OrderedDict(x), y)
        model.prepare()
    assert model.class_counts == pytest.approx(reference.class_counts)
