"""Columns to codes, against Python's own dict."""

import math
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import sparse

from bayou import BadEvent, BayesianNB, naive_bayes
from bayou_core import frames
from bayou_core.columns import Coded, arrow_dictionary


def assert_codes(items, values, codes):
    assert values == [item for item in dict.fromkeys(items) if item is not None]
    assert [None if code < 0 else values[code] for code in codes.tolist()] == items


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
@settings(derandomize=True, deadline=None)
@given(st.lists(st.none() | st.text("a\0é", max_size=3) | st.text("ab", max_size=40)), st.integers(0, 3))
@example(["", "", None], 0)
@example(["ab", "0123456789", "ab"], 0)
def test_strings_of_any_slice(kind, items, skipped):
    values, codes = arrow_dictionary(pa.array(items, kind)[skipped:])
    assert_codes(items[skipped:], values.to_pylist(), codes)


def test_strings_that_differ_in_one_byte_stay_apart():
    items = ["x" * at + "y" + "x" * (size - at - 1) for size in range(1, 50) for at in range(size)] * 2
    values, codes = arrow_dictionary(pa.array(items))
    assert_codes(items, values.to_pylist(), codes)


@pytest.mark.parametrize("distinct", [1, 129, 1025, 30_000])
def test_the_table_grows(distinct):
    rng = random.Random(distinct)
    items = [f"merchant-{rng.randrange(distinct) ** 3}" for _ in range(20_000)]
    values, codes = arrow_dictionary(pa.array(items))
    assert_codes(items, values.to_pylist(), codes)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([0.0, -0.0, 1.0, math.nan]) | st.floats()))
def test_floats(numbers):
    coded = Coded.of_floats(np.array(numbers))
    assert_codes([None if math.isnan(number) else number for number in numbers], coded.values, coded.codes)


def test_a_frame_gives_the_columns_that_its_series_do():
    frame = pd.DataFrame(
        {
            "text": ["a", None, "a"],
            "category": pd.Categorical(["b", "a", None]),
            "count": pd.array([1, None, 3], "Int64"),
            "flag": [True, False, True],
            "words": [["a"], [], None],
            "day": pd.to_datetime(["2026-01-01", None, "2026-01-01"]),
            "sparse": pd.arrays.SparseArray([0.0, 1.5, 0.0]),
        }
    )

    def cells(column):
        if isinstance(column, Coded):
            return [column.values[code] if code >= 0 else None for code in column.codes]
        return list(column)

    expected = {
        name: [None if v is pd.NA or v is pd.NaT or v != v else v for v in frame[name]] for name in frame
    }
    assert {name: cells(column) for name, column in frames.read(frame).columns} == expected
    assert {name: cells(frames.column(frame[name])) for name in frame} == expected


def test_results_share_neither_the_names_nor_the_types_of_their_columns():
    frame, ones, flags = pd.DataFrame({"x": [0.5, 2.5]}), BayesianNB(), BayesianNB()
    ones.learn_many(frame, [0, 1])
    flags.learn_many(frame, [False, True])
    ones.predict_proba_many(frame).columns.name = "mine"
    assert ones.predict_proba_many(frame).columns.name is None
    assert list(map(type, flags.predict_proba_many(frame).columns.tolist())) == [bool, bool]


@pytest.mark.parametrize("count", [-1, -0.5, math.inf, 1e31])
def test_a_sparse_count_out_of_range_is_refused(count):
    with pytest.raises(BadEvent, match="a count must be"):
        naive_bayes.MultinomialNB().learn_many(sparse.csr_array(np.array([[1, count]])), ["a"])
