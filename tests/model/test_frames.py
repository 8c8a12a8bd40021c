import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bayou import AdaptiveNB, BadEvent, BayesianNB, naive_bayes
from tests.model.helpers import MIXED_KINDS, assert_same_predictions, learned, mixed

EVENTS = mixed()
NAMES = ["amount", "refund", "flag", "country", "tags", "visits", "income"]
COLUMNS = {name: [x.get(name) for x, _ in EVENTS] for name in NAMES}
LABELS = [y for _, y in EVENTS]
LIBRARIES = {
    "pandas": (pd.DataFrame, pd.Series),
    "pandas nullable": (
        lambda data: pd.DataFrame(data).convert_dtypes(),
        lambda y: pd.Series(y, dtype="category"),
    ),
    "pandas arrow": (lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype), np.array),
    "polars": (pl.DataFrame, pl.Series),
    "polars categorical": (lambda data: pl.DataFrame(data).cast({"country": pl.Categorical}), list),
    "pyarrow": (pa.table, lambda y: pa.chunked_array([y[:7], y[7:]])),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_library_gives_the_one_by_one_model_and_gets_its_own_frame_back(library):
    frame, series = LIBRARIES[library]
    X, model, reference = frame(COLUMNS), BayesianNB(MIXED_KINDS), learned(EVENTS, kinds=MIXED_KINDS)
    model.learn_many(X, series(LABELS))
    assert_same_predictions(model, reference, EVENTS)
    probabilities = model.predict_proba_many(X)
    assert type(probabilities) is type(X)
    np.testing.assert_allclose(probabilities["b"], [reference.predict_proba_one(x)["b"] for x, _ in EVENTS])
    assert np.asarray(model.predict_many(X)).tolist() == [reference.predict_one(x) for x, _ in EVENTS]


@pytest.mark.parametrize(
    "labels", [[3, -1], [True, False], ["1", "2"], [1.5, 2.0], [(1, 2), (3, 4)], [1, "1"]]
)
def test_labels_keep_their_type_and_the_frame_is_untouched(labels):
    X = pd.DataFrame({"x": [1.5, 9.5, 2.5, 8.5], "gap": [np.nan, 1, 2, 3]}, index=list("wxyz"))
    original, model = X.copy(), BayesianNB()
    model.learn_many(X, pd.Series(labels * 2))
    model.learn_one({"x": 2.0}, labels[0])
    assert [(label, type(label)) for label in model.classes] == [(label, type(label)) for label in labels]
    assert list(model.class_counts.values()) == [3, 2]
    assert model.predict_many(X).to_dict() == dict(zip("wxyz", labels * 2, strict=True))
    assert model.predict_proba_many(X).index.equals(X.index)
    assert model.predict_proba_many(X).columns.tolist() == labels
    pd.testing.assert_frame_equal(X, original)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32, np.float16, object])
def test_arrays_of_any_type_and_stride(dtype):
    X = np.random.default_rng(0).integers(200, 256, size=(100, 6))
    y = np.arange(50, dtype=np.uint8) % 2
    model = BayesianNB({1: "categorical"})
    model.learn_many(X.astype(dtype)[::2, ::2], y)
    events = [
        (dict(enumerate(row)), label) for row, label in zip(X[::2, ::2].tolist(), y.tolist(), strict=True)
    ]
    assert_same_predictions(model, learned(events, kinds={1: "categorical"}), events)


def test_long_integer_codes_stay_apart():
    model = BayesianNB({"code": "categorical"})
    model.learn_many(pd.DataFrame({"code": [2**60, 2**60 + 1], "x": [0.5, 0.5]}), ["a", "b"])
    assert model.predict_one({"code": 2**60 + 1}) == "b"


def test_an_ignored_field_may_hold_anything():
    frame = pd.DataFrame({"when": pd.to_datetime(["2027-01-01"]), "x": [1.5]})
    with pytest.raises(BadEvent, match=r"'when'.*'ignore'"):
        BayesianNB().learn_many(frame, ["a"])
    with pytest.raises(BadEvent, match=r"'when'.*'ignore'"):
        BayesianNB().learn_many(frame.astype({"when": "datetime64[ns]"})[["when"]].to_dict("records"), ["a"])
    model = BayesianNB({"when": "ignore"})
    model.learn_many(frame, ["a"])
    model.learn_one({"when": object()}, "a")
    assert model.features() == [("x", "gaussian")]


def test_an_empty_batch_is_no_change():
    model = learned(EVENTS)
    empty = pd.DataFrame(COLUMNS).iloc[:0]
    model.learn_many(empty, [])
    assert sum(model.class_counts.values()) == len(EVENTS)
    assert model.predict_proba_many(empty).shape == (0, 3)


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (np.ones((3, 2)), ["a"], "3 events but 1 labels"),
        (np.ones(3), ["a"] * 3, "one row per event"),
        ({"x": [1]}, ["a"], "must be a data frame"),
        (np.ones((2, 2)), "ab", "one value per event"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), ["a"], "two columns"),
        (np.array([[1.0], [np.inf]]), ["a", "b"], "row 1: field 0"),
        (np.ones((2, 1)), pl.Series([1, None]), "row 1: the label is missing"),
        (np.array([["2027-01-01"]], "datetime64[ns]"), ["a"], "is not a number"),
    ],
)
def test_a_malformed_batch_is_named(X, y, cause):
    with pytest.raises(BadEvent, match=cause):
        BayesianNB().learn_many(X, y)


@pytest.mark.parametrize(
    "new", [BayesianNB, AdaptiveNB, naive_bayes.MultinomialNB, naive_bayes.CategoricalNB]
)
def test_an_array_is_not_scored_by_a_model_of_named_features(new):
    X, model = pd.DataFrame({"u": [1, 2, 8, 9], "v": [4, 3, 2, 1]}), new()
    model.learn_many(X, list("aabb"))
    for predict in (model.predict_many, model.predict_proba_many):
        with pytest.raises(BadEvent, match="have names"):
            predict(X.to_numpy())


@pytest.mark.parametrize("name", naive_bayes.__all__)
def test_joint_log_likelihoods_of_a_batch_are_those_of_its_rows(name):
    X, model = pd.DataFrame({"u": [0, 2, 8, 9], "v": [4, 3, 0, 1]}), getattr(naive_bayes, name)()
    model.learn_many(X, list("aabb"))
    expected = pd.DataFrame(map(model.joint_log_likelihood, X.to_dict("records")))
    pd.testing.assert_frame_equal(model.joint_log_likelihood_many(X), expected, rtol=1e-12)
