import math
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from bayou.events import Reader, limits
from bayou.events.values import read_id
from bayou.settings import Settings
from bayou_core.errors import BadEvent
from bayou_core.priors import Dirichlet
from tests.events.reading import outcomes, read

NOON = datetime(2024, 1, 31, 12, tzinfo=UTC).timestamp()


def numbers(**values):
    return {(name.replace("_", "."), "number"): value for name, value in values.items()}


def test_objects_and_lists_flatten_to_dotted_names():
    event = {"a": {"b": 1, "c": {"d": True}, "e": None}, "v": [0.5, {"w": 2}], "tags": ["x", "y"], "none": []}
    assert read(event)["features"] == numbers(a_b=1, a_c_d=1, v_0=0.5, v_1_w=2) | {
        ("tags", "words"): ["x", "y"]
    }


def test_fields_with_a_role_are_never_features():
    event = {"meta": {"id": 17, "at": NOON, "w": "2.5"}, "outcome": {"y": "spam"}, "x": 1}
    assert read(event, label="outcome.y", id="meta.id", time="meta.at", weight="meta.w") == {
        "features": numbers(x=1),
        "label": "'spam'",
        "id": "17",
        "weight": 2.5,
        "time": NOON,
    }


@pytest.mark.parametrize("label", ["payload.after.fraud", "fraud"])
def test_a_debezium_row_inside_a_connect_wrapper(label):
    event = {
        "schema": {"fields": [{"type": "int32"}]},
        "payload": {"before": {"amount": 1}, "after": {"amount": 2, "fraud": 1}, "op": "u"},
    }
    row = read(event, features="payload.after", label=label)
    assert (row["features"], row["label"]) == (numbers(amount=2), "1")


def test_an_event_without_its_features_object():
    assert read({"before": {"x": 1}, "after": None}, features="after")["label"] == "None"
    assert "'after': is missing" in read({"x": 1, "label": "a"}, features="after")
    settings = Settings(features="after")
    with pytest.raises(BadEvent, match="is missing"):
        Reader(settings).features({"x": 1}, settings.new_model())


def test_ignore_takes_names_patterns_and_whole_objects():
    event = {"debug": {"a": 1e308}, "user_id": 1, "t[0]": 1, "debugger": 2, "skip": 1}
    row = read(event, ignore=["debug", "*_id", "t[0]"], kinds=["skip=ignore"])
    assert row["features"] == numbers(debugger=2)


def test_a_role_is_found_in_another_case_unless_its_name_is_one_letter():
    assert read({"Is Fraud": 1}, label="is_fraud")["label"] == "1"
    both = read({"Label": "b", "label": "a"})
    assert (both["label"], both["features"]) == ("'a'", {})
    assert read({"Y": 3}, label="y")["features"] == numbers(Y=3)


@pytest.mark.parametrize(
    ("values", "label"),
    [
        ([1, 1.0, "1", "1.0", " 1 "], 1),
        ([True, "true", "TRUE"], True),
        ([1.5, "1.50"], 1.5),
        (["01"], "01"),
        (["1e3"], "1e3"),
        (["NA"], "NA"),
        (["café", "cafe\u0301"], "café"),
        ([2**53 + 1, str(2**53 + 1)], 2**53 + 1),
        ([None, "", "null", math.nan], None),
    ],
)
def test_labels(values, label):
    assert {read({"label": value})["label"] for value in values} == {repr(label)}


@pytest.mark.parametrize(
    ("value", "number", "string"),
    [
        ("12.50", 12.5, None),
        (" -1.5e3 ", -1500, None),
        ("1e-05", 1e-5, None),
        ("02134", None, "02134"),
        ("94110", 94110, "94110"),
        ("12E3", 12000, "12E3"),
        ("12e999", None, "12e999"),
        ("4111111111111111", None, "4111111111111111"),
        ("True", 1, "true"),
        ("NA", None, "NA"),
        ("inf", None, "inf"),
        ("1_000", None, "1_000"),
        ("1.5\n2.5", None, "1.5\n2.5"),
        ("", None, None),
        ("null", None, None),
        (math.nan, None, None),
        (-(2**63), -(2.0**63), None),
        (10**30, 1e30, None),
    ],
)
def test_undeclared_values(value, number, string):
    features = read({"x": value})["features"]
    assert (features.get(("x", "number")), features.get(("x", "string"))) == (number, string)


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("categorical", "12.50", {"string": "12.50"}),
        ("categorical", 5.0, {"string": "5"}),
        ("categorical", 2**64 + 1, {"string": str(2**64 + 1)}),
        ("categorical", True, {"string": "true"}),
        ("text", "12 monkeys", {"words": ["12", "monkeys"]}),
        ("text", 2024, {"words": ["2024"]}),
        ("gaussian", "007", {"number": 7}),
        ("gaussian", "NA", {}),
        ("bernoulli", "Yes", {"number": 1}),
    ],
)
def test_declared_values(kind, value, expected):
    features = read({"x": value}, kinds={"x": kind})["features"]
    assert {sort: found for (_, sort), found in features.items()} == expected


@pytest.mark.parametrize(
    ("event", "settings", "cause"),
    [
        ({"x": "abc"}, {"kinds": ["x=gaussian"]}, "'x': must be a number, not 'abc'"),
        ({"x": 1e308}, {}, "'x'"),
        ({"x": math.inf}, {}, "'x'"),
        ({"x": 10**400}, {}, "'x'"),
        ({"x": 100.5}, {"ranges": ["x=0:100"]}, "100.5 is outside its declared range, 0 to 100"),
        ({"x": "-1"}, {"ranges": ["x=0:"]}, "-1 is outside"),
        ({"label": {"a": 1}}, {}, "must be a single value"),
        ({"label": ["a"]}, {}, "must be a single value"),
        ({"label": "a" * 501}, {}, "longer than 500"),
        ({"a.b": 1, "a": {"b": 2}}, {}, "given twice"),
        ({"w": -1}, {"weight": "w"}, "is the weight"),
        ({"x": "a" * (limits.TEXT_CHARACTERS + 1)}, {}, "longer than 1,000,000"),
        ({"x" * 501: 1}, {}, "has a name of over 500"),
        ({"label": "a"}, {"half_life": "1h"}, "--time"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_rejections(event, settings, cause):
    assert cause in read(event, **settings)


def test_a_prior_over_integers_takes_them_as_they_come():
    assert read({"x": 1}, priors={"x": Dirichlet([2, 3])})["features"] == {("x", "string"): "1"}


def test_a_range_includes_its_ends():
    assert read({"a": 0, "b": "100"}, ranges=["a=0:1", "b=0:100"])["features"] == numbers(a=0, b=100)


@pytest.mark.parametrize(
    "value",
    [
        *(int(NOON) * scale for scale in (1, 10**3, 10**6, 10**9)),
        str(int(NOON)),
        "2024-01-31T12:00:00Z",
        "2024-01-31 13:00:00+01:00",
        "2024-01-31 12:00:00 UTC",
        "2024/01/31 12:00",
        "31/01/2024 12:00",
        "1/31/2024 12:00 PM",
        "31.01.2024 12:00",
        "Wed, 31 Jan 2024 12:00:00 GMT",
        "Jan 31, 2024 7:00 AM EST",
    ],
)
def test_times_as_they_are_spelled(value):
    assert read({"at": value}, time="at")["time"] == NOON


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("01/02/2024", "day or the month first"),
        ("12:30", "is no time"),
        ("31 Jan", "is no time"),
        ("31 Jan 2024 12:00 IST", "is no time"),
        ("31 Jan 2024 12:00 +9999", "is no time"),
        (True, "is no time"),
        (1e30, "thousands of years"),
        (NOON + 3601, "ahead of its record's timestamp"),
    ],
)
def test_times_that_are_rejected(value, cause):
    assert cause in read({"at": value}, int(NOON * 1000), time="at")


def test_the_record_gives_the_time_that_the_event_does_not():
    assert read({}, 1500)["time"] == read({"at": None}, 1500, time="at")["time"] == 1.5
    assert read({}, -1)["time"] is None


def test_ids_keep_every_digit():
    ids = [read({"id": value}, id="id")["id"] for value in (17, 17.0, "17", "017", 2**127, None)]
    assert ids == ["17", "17", "17", "017", str(2**127), None]


def test_python_values_read_as_their_json_would():
    event = {"a": np.float32(0.5), "b": np.uint8(200), "c": pd.NA, "d": Decimal("1.25"), 7: np.array([2.0])}
    event |= {"e": date(2024, 1, 31), "f": pd.NaT, "g": np.float64(3), "at": pd.Timestamp("2024-01-31 12:00")}
    good, bad, worse = outcomes(Reader(Settings(time="at")).rows([event, {"x": object()}, [1]]))
    assert good["features"] == numbers(a=0.5, b=200, d=1.25, g=3, **{"7_0": 2}) | {
        ("e", "string"): "2024-01-31"
    }
    assert good["time"] == NOON
    assert "type object" in bad
    assert "must be a mapping" in worse


@pytest.mark.parametrize("event", [{}, {"a": {"c": 1}}, {"a": {"b": "old"}}, {"a.b": "old"}, {"a": 5}])
def test_labelled_puts_the_label_where_it_is_read(event):
    before = repr(event)
    assert read(Reader(Settings(label="a.b")).labelled(event, "new"), label="a.b")["label"] == "'new'"
    assert repr(event) == before


@pytest.mark.parametrize(
    "ids",
    [
        [1, -0.0, 2**53 - 1],
        [1, 2.5],
        [1, None],
        [1e300],
        ["a", None, "b-1"],
        ["a", " b"],
        ["a", "null"],
        ["a", ""],
    ],
)
def test_a_column_of_ids_is_read_as_each_would_be_alone(ids):
    (events,) = Reader(Settings(id="id")).rows([{"id": each} for each in ids])
    assert events.ids == [None if each == 1e300 else read_id(each) for each in ids]
