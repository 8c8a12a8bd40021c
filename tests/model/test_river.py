"""Bayou's classifiers in river's and scikit-learn's places."""

import inspect
import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import river.naive_bayes
import sklearn.naive_bayes
from river import checks, datasets, ensemble, evaluate, feature_extraction, metrics, preprocessing
from scipy import sparse
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayou import BadEvent, BayesianNB, naive_bayes
from bayou.sklearn import BayesianNBClassifier
from bayou_core.families.text import words
from tests.model.helpers import MIXED_KINDS, learned, mixed

CLASSIFIERS = [BayesianNB, *(getattr(naive_bayes, name) for name in naive_bayes.__all__)]
DISCRETE = ["MultinomialNB", "ComplementNB", "BernoulliNB", "CategoricalNB"]


def texts(n=150):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=n).tolist()
    return [(" ".join(f"w{word}" for word in rng.zipf(1.6, 8) % 60 + 2 * y), y) for y in labels]


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_rivers_checks_pass_with_no_skips(classifier):
    assert not classifier()._unit_test_skips()
    checks.check_estimator(classifier())


@pytest.mark.parametrize("name", naive_bayes.__all__)
def test_rivers_arguments_and_public_methods_are_there(name):
    ours, theirs = getattr(naive_bayes, name), getattr(river.naive_bayes, name)
    assert ours()._get_params() == theirs()._get_params()
    for attribute, member in inspect.getmembers(theirs, inspect.isfunction):
        if not attribute.startswith("_"):
            expected = list(inspect.signature(member).parameters)
            assert list(inspect.signature(getattr(ours, attribute)).parameters)[: len(expected)] == expected


@pytest.mark.parametrize("vectoriser", [feature_extraction.BagOfWords, feature_extraction.TFIDF])
@pytest.mark.parametrize("name", DISCRETE)
def test_the_discrete_classifiers_agree_with_river(name, vectoriser):
    ours, theirs = (getattr(module, name)(alpha=0.7) for module in (naive_bayes, river.naive_bayes))
    vectorise = vectoriser(ngram_range=(1, 2))
    # River adds 1e-9 to each Bernoulli probability.
    tolerance = 1e-6 if name == "BernoulliNB" else 1e-9
    for text, y in texts():
        if vectoriser is feature_extraction.TFIDF:
            vectorise.learn_one(text)
        x = vectorise.transform_one(text)
        assert ours.predict_proba_one(x) == pytest.approx(theirs.predict_proba_one(x), abs=tolerance)
        assert ours.joint_log_likelihood(x) == pytest.approx(theirs.joint_log_likelihood(x), rel=tolerance)
        ours.learn_one(x, y)
        theirs.learn_one(x, y)
    assert ours.class_counts == theirs.class_counts
    assert ours.p_class(1) == theirs.p_class(1)
    assert ours.p_class_many()[1].item() == theirs.p_class(1)
    reason = ours.explain_one(x)
    probabilities = ours.predict_proba_one(x)
    assert reason.log_odds == pytest.approx(
        math.log(probabilities[reason.label] / probabilities[reason.against])
    )
    if name != "ComplementNB":
        for feature in ("w2", "unseen"):
            query = (feature, 1, 0) if name == "CategoricalNB" else (feature, 0)
            assert ours.p_feature_given_class(*query) == pytest.approx(theirs.p_feature_given_class(*query))


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sparse.csr_matrix, pd.DataFrame])
@pytest.mark.parametrize("name", DISCRETE)
def test_the_discrete_classifiers_agree_with_scikit_learn(name, form):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=700)
    X = rng.binomial(3, 0.1 + 0.1 * y[:, None], size=(700, 30))
    expected = getattr(sklearn.naive_bayes, name)(alpha=0.7).fit(X, y).predict_proba(X)
    model = getattr(naive_bayes, name)(alpha=0.7)
    model.learn_many(form(X), y)
    np.testing.assert_allclose(model.predict_proba_many(form(X)), expected[:, model.classes], atol=1e-12)


@pytest.mark.parametrize("threshold", [-0.5, 0, 1])
def test_bernoullis_threshold_holds_in_batches(threshold):
    X, y = np.random.default_rng(0).integers(-1, 3, size=(50, 4)), np.arange(50) % 2
    expected = sklearn.naive_bayes.BernoulliNB().fit(threshold < X, y).predict_proba(threshold < X)
    model = naive_bayes.BernoulliNB(true_threshold=threshold)
    model.learn_many(X, y)
    np.testing.assert_allclose(model.predict_proba_many(X), expected)
    assert model.predict_proba_one(dict(enumerate(X[0])))[1] == pytest.approx(expected[0, 1])


@pytest.mark.parametrize("vectoriser", [feature_extraction.BagOfWords, feature_extraction.TFIDF])
@pytest.mark.parametrize("name", DISCRETE[:3])
def test_text_pipelines_in_batches_equal_one_by_one(name, vectoriser):
    documents, labels = map(pd.Series, zip(*texts(), strict=True))
    pipeline = vectoriser() | getattr(naive_bayes, name)()
    pipeline.learn_many(documents, labels)
    bags = [pipeline[0].transform_one(text) for text in documents]
    reference = learned(zip(bags, labels, strict=True), getattr(naive_bayes, name)())
    expected = pd.DataFrame(map(reference.predict_proba_one, bags))
    pd.testing.assert_frame_equal(pipeline.predict_proba_many(documents), expected, atol=1e-9)


@pytest.mark.parametrize("count", [-1, math.inf, "3"])
def test_a_bad_count_is_refused(count):
    model = naive_bayes.MultinomialNB()
    with pytest.raises(BadEvent, match="'bad'"):
        model.learn_one({"good": 1, "bad": count}, "a")
    with pytest.raises(BadEvent, match="row 1: field 'bad'"):
        model.learn_many(pd.DataFrame({"good": [1, 1], "bad": [0, count]}), ["a", "b"])
    assert (model.classes, model.n_terms) == ([], 0)


@pytest.mark.parametrize(
    ("dataset", "accuracy", "log_loss"),
    [(datasets.Phishing(), 88.4, 0.354), (datasets.ImageSegments(), 80.1, 1.497)],
)
def test_the_published_figures(dataset, accuracy, log_loss):
    model, hits, losses = BayesianNB(), [], []
    for x, y in dataset:
        if y in (probabilities := model.predict_proba_one(x)):
            hits.append(model.predict_one(x) == y)
            losses.append(-math.log(max(probabilities[y], 1e-15)))
        model.learn_one(x, y)
    assert (round(100 * np.mean(hits), 1), round(np.mean(losses), 3)) == (accuracy, log_loss)


@pytest.mark.parametrize(
    "model",
    [
        preprocessing.StandardScaler() | naive_bayes.GaussianNB(),
        ensemble.BaggingClassifier(BayesianNB(), n_models=3, seed=0),
        ensemble.AdaBoostClassifier(BayesianNB(), n_models=3, seed=0),
        ensemble.VotingClassifier([BayesianNB(), naive_bayes.CategoricalNB(), naive_bayes.GaussianNB()]),
    ],
    ids=str,
)
def test_pipelines_and_ensembles(model):
    assert evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy()).get() > 0.85


def test_text_is_split_as_bag_of_words_does():
    rng, split = np.random.default_rng(0), feature_extraction.BagOfWords().process_text
    letters = list("aZ9_--  .'\n\x1c\x00éİßﬁ漢\u0301\u00a0\ud800")
    documents = ["".join(letters[k] for k in rng.integers(12 + i % 2 * 8, size=12)) for i in range(2000)]
    assert [words(text) for text in documents] == [list(split(text)) for text in documents]
    model = BayesianNB({"t": "text"})
    model.learn_many([{"t": text} for text in [None, *documents]], ["a"] * 2001)
    assert model.statistics("t").counts == Counter(word for text in documents for word in split(text))


@parametrize_with_checks([BayesianNBClassifier()])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def test_the_estimator_takes_mixed_frames_and_late_classes():
    events = sorted(mixed(), key=lambda event: event[1], reverse=True)
    X, y = pd.DataFrame([x for x, _ in events]), [y for _, y in events]
    estimator = BayesianNBClassifier(MIXED_KINDS).partial_fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    expected = learned(events, kinds=MIXED_KINDS).predict_proba_many(X)
    np.testing.assert_allclose(estimator.predict_proba(X), expected[["a", "b", "c"]])
    assert cross_val_score(estimator, X, y).mean() > 0.6


@pytest.mark.parametrize("name", DISCRETE[:3])
def test_a_count_of_zero_can_be_unlearned_after_its_term_is_gone(name):
    events = [({"u": 1, "v": 0}, "a"), ({"u": 0, "v": 2}, "a"), ({"w": 1}, "b")]
    model = learned(events, getattr(naive_bayes, name)())
    for x, y in events[:2]:
        model.unlearn_one(x, y)
    assert model.class_counts == {"b": 1}
    assert model.statistics("terms").counts == {"w": 1}
