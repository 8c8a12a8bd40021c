"""The batch paths that remember a stream's columns, or score classes a group at a time."""

import copy
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import naive_bayes as sklearn

from bayou import BayesianNB, naive_bayes
from bayou_core.families.classic import Multinomial
from tests.model.helpers import assert_same_predictions, learned


def counts(rows, terms, classes, seed=0):
    rng = np.random.default_rng(seed)
    return sparse.csr_matrix(rng.poisson(0.3, (rows, terms))), np.arange(rows) % classes


def one_by_one(model, X):
    return [list(model.predict_proba_one(dict(enumerate(row))).values()) for row in X.toarray().tolist()]


@pytest.mark.parametrize("classes", [2, 6, 7, 19])
@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB", "BernoulliNB"])
def test_sparse_batches_agree_with_scikit_learn_after_each_one(name, classes):
    ours, theirs = getattr(naive_bayes, name)(), getattr(sklearn, name)()
    for seed, dtype in enumerate([np.int64, np.float64, np.uint8]):
        (X, y), weights = counts(60, 30, classes, seed), np.linspace(0.5, 2, 60)
        ours.learn_many(X.astype(dtype), y, weights)
        theirs.partial_fit(X, y, classes=range(classes), sample_weight=weights)
        for model in (ours, copy.deepcopy(ours)):
            np.testing.assert_allclose(model.predict_proba_many(X), theirs.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("limit", [Multinomial.limit, 35])
def test_a_streams_columns_stay_right_through_unlearning_folding_and_other_columns(limit, monkeypatch):
    monkeypatch.setattr(Multinomial, "limit", limit)
    model, reference = naive_bayes.MultinomialNB(), naive_bayes.MultinomialNB()
    narrow, wide = counts(12, 30, 3), counts(12, 40, 4)
    for step in (narrow, "unlearn", narrow, wide, narrow):
        X, y = narrow if step == "unlearn" else step
        events = [(dict(enumerate(row)), label) for row, label in zip(X.toarray().tolist(), y, strict=True)]
        if step == "unlearn":
            for x, label in events[:9]:
                for each in (model, reference):
                    each.unlearn_one({term: count for term, count in x.items() if count}, label)
        else:
            model.learn_many(X, y)
            learned(events, reference)
        for probe, _ in (narrow, wide):
            np.testing.assert_allclose(model.predict_proba_many(probe), one_by_one(reference, probe))


@pytest.mark.parametrize("classes", [3, 8, 11])
@pytest.mark.parametrize("dtype", ["str", "category", pd.CategoricalDtype(["unused", "é", "b", "a"])])
def test_a_slice_of_pandas_strings_or_categories(dtype, classes):
    rng = np.random.default_rng(0)
    whole = pd.DataFrame(rng.choice(["a", "b", "é", None], (90, 3)), columns=list("xyz")).astype(dtype)
    X, y, model = whole[5:], np.arange(85) % classes, BayesianNB()
    events = list(zip(X.to_dict("records"), y, strict=True))
    model.learn_many(X, y)
    assert_same_predictions(model, reference := learned(events), events)
    assert model.statistics("x").counts.keys() == {"a", "b", "é"}
    expected = [list(reference.predict_proba_one(x).values()) for x, _ in events]
    np.testing.assert_allclose(model.predict_proba_many(X), expected)


@pytest.mark.parametrize("features", [32, 33, 64, 101])
@pytest.mark.parametrize("order", ["C", "F"])
def test_wide_arrays_with_gaps(features, order):
    rng = np.random.default_rng(features)
    y = rng.integers(3, size=651)
    X = rng.normal(y[:, None] / 9, size=(len(y), features))
    X[rng.random(X.shape) < 0.001], X[:, 0], X[-1, -1] = np.nan, np.nan, np.nan
    model, events = (
        BayesianNB(),
        [(dict(enumerate(row)), c) for row, c in zip(X.tolist(), y.tolist(), strict=True)],
    )
    model.learn_many(np.asarray(X, order=order), y)
    found = [[model.statistics(j, c).variance for j in range(1, features)] for c in range(3)]
    np.testing.assert_allclose(found, [np.nanvar(X[y == c, 1:], axis=0) for c in range(3)], 1e-12)
    reference = learned(events)
    expected = [list(reference.predict_proba_one(x).values()) for x, _ in events]
    np.testing.assert_allclose(model.predict_proba_many(np.asarray(X, order=order)), expected, 1e-9)


def test_batches_work_with_the_jit_off():
    program = """
from bayou import BayesianNB
model, events = BayesianNB(), [{"c": "ab"[k % 3 == 0]} for k in range(30)]
model.learn_many(events, [k % 9 for k in range(30)])
one = list(model.predict_proba_one(events[0]).values())
print(abs(model.predict_proba_many(events)[0] - one).max())
"""
    printed = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}
    )
    assert float(printed) < 1e-12
