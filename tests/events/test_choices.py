"""Quoted values score as the clean values would, once the merged model shows what a field holds."""

import random

import pytest

from bayou.events import Reader
from bayou.settings import Settings
from bayou_core.model import BayesianNB
from tests.events.reading import learned

FIELDS = {
    "amounts": {"12.50": 12.5, "3": 3, "700": 700, "0.25": 0.25, "NA": None},
    "whole amounts": {"12": 12, "3": 3, "700": 700},
    "real amounts": {12.5: 12.5, 3: 3, 700: 700, "n/a": None},
    "postcodes": {"94110": "94110", "10001": "10001", "60601": "60601", "02134": "02134"},
    "countries": {"NA": "NA", "US": "US", "DE": "DE"},
    "grades": {"A": "A", "B": "B", "NA": "NA", "C": "C", "D": "D", "1": "1", "2": "2"},
    "flags": {"true": True, "FALSE": False, "True": True, "": None},
}


@pytest.mark.parametrize("field", FIELDS)
def test_shards_that_each_saw_one_value_merge_to_the_clean_model(field):
    clean, rng, reader = FIELDS[field], random.Random(1), Reader(Settings())
    oracle, shards = BayesianNB(), []
    for raw, value in clean.items():
        share = rng.random()
        labels = ["a" if rng.random() < share else "b" for _ in range(50)]
        shards.append(learned(reader, reader.rows([{"x": raw, "label": label} for label in labels])))
        for label in labels:
            oracle.learn_one({"x": value}, label)
    model = shards[0].merge(*shards[1:])
    (events,) = reader.rows([{"x": raw} for raw in clean])
    for (raw, value), scores in zip(clean.items(), reader.score(model, events), strict=True):
        expected = pytest.approx(oracle.predict_proba_one({"x": value}), abs=1e-9)
        assert dict(zip(model.classes, scores, strict=True)) == expected
        assert model.predict_proba_one(reader.features({"x": raw}, model)) == expected


def test_the_choice_follows_the_model_and_one_slip_does_not_turn_it():
    reader = Reader(Settings())
    model = learned(reader, reader.rows([{"x": str(10 + i % 50), "label": "a"} for i in range(2000)]))
    model.learn_one({"x": "007"}, "a")
    assert reader.features({"x": "12"}, model) == {"x": 12}
    model.learn_one({"x": "007"}, "a", w=100)
    assert reader.features({"x": "12"}, model) == reader.features({"x": 12}, model) == {"x": "12"}


def test_quoted_amounts_add_no_categories():
    reader = Reader(Settings())
    model = learned(reader, reader.rows([{"x": f"{i / 100:.2f}", "label": "a"} for i in range(1000)]))
    assert model.features() == [("x", "gaussian")]


def test_a_model_that_the_library_learned_from_codes_scores_them():
    reader, model = Reader(Settings()), BayesianNB()
    model.learn_one({"zip": "94110"}, "a")
    model.learn_one({"zip": "10001"}, "b")
    (events,) = reader.rows([{"zip": "94110"}, {"zip": 94110}])
    expected = model.predict_proba_one({"zip": "94110"})["a"]
    assert expected > 0.5
    assert reader.score(model, events)[:, 0] == pytest.approx([expected] * 2)
    assert reader.features({"zip": 94110}, model) == {"zip": "94110"}
