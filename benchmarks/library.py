"""The models in one process, at 20 features and 5 classes."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from river import naive_bayes as river
from river.feature_extraction import BagOfWords
from sklearn import naive_bayes as sklearn
from sklearn.feature_extraction.text import CountVectorizer

from bayou import BayesianNB, naive_bayes
from benchmarks import streams
from benchmarks.agreement import CLOSE, EXACT
from benchmarks.bench import Bench
from benchmarks.duels import New, Targets, cut, in_batches, one_by_one
from benchmarks.peers import RiverOnArrays, Sklearn, category_codes, string_codes
from benchmarks.results import Result
from benchmarks.streams import CLASSES

EVENTS = 10_000
BATCH, BATCHES = 10_000, 4
"""Near this size scikit-learn is at its best: its calls are paid off, and its arrays still fit the cache."""
DISCRETE = Targets(learn=2, score=5)
GAUSSIAN = "river GaussianNB", river.GaussianNB


def numbers(bench: Bench) -> Iterator[Result]:
    """Numbers"""
    events = streams.numbers(bench.size(EVENTS)).events()
    yield from one_by_one(bench, "BayesianNB", events, BayesianNB, GAUSSIAN, Targets(2, 25, 15))
    yield from one_by_one(bench, "GaussianNB", events, naive_bayes.GaussianNB, GAUSSIAN, Targets(2, 25, 15))
    table = streams.numbers(bench.size(BATCH) * BATCHES)
    for form, batches in _forms(table).items():
        peers = gaussian_peers(CLASSES, arrays=form == "numpy")
        yield from in_batches(bench, f"BayesianNB, {form} batches", batches, BayesianNB, peers, Targets(5, 5))


def gaussian_peers(classes: int, *, arrays: bool) -> dict[str, New]:
    return {
        "scikit-learn GaussianNB": lambda: Sklearn(sklearn.GaussianNB(), classes),
        "river GaussianNB": _river(river.GaussianNB, arrays),
    }


def flags(bench: Bench) -> Iterator[Result]:
    """Flags"""
    ours = {"BayesianNB": (BayesianNB, CLOSE), "BernoulliNB": (naive_bayes.BernoulliNB, EXACT)}
    events, peer = streams.flags(bench.size(EVENTS)).events(), ("river BernoulliNB", river.BernoulliNB)
    for name, (new, tolerance) in ours.items():
        yield from one_by_one(bench, name, events, new, peer, DISCRETE, tolerance)
    for form, batches in _forms(streams.flags(bench.size(BATCH) * BATCHES)).items():
        peers = {
            "scikit-learn BernoulliNB": lambda: Sklearn(sklearn.BernoulliNB(), CLASSES),
            "river BernoulliNB": _river(river.BernoulliNB, form == "numpy"),
        }
        for name, (new, tolerance) in ours.items():
            yield from in_batches(bench, f"{name}, {form} batches", batches, new, peers, DISCRETE, tolerance)


def categories(bench: Bench) -> Iterator[Result]:
    """Categories"""
    events = streams.categories(bench.size(EVENTS)).events()
    peer = "river CategoricalNB", river.CategoricalNB
    yield from one_by_one(bench, "BayesianNB", events, BayesianNB, peer, DISCRETE)
    yield from one_by_one(bench, "CategoricalNB", events, naive_bayes.CategoricalNB, peer, DISCRETE, EXACT)

    size = bench.size(BATCH)
    codes, strings = streams.codes(size * BATCHES), streams.categories(size * BATCHES)
    frame, labels = strings.frame().astype("str"), pd.Series(strings.y)
    declared = partial(BayesianNB, dict.fromkeys(range(streams.FEATURES), "categorical"))
    forms = {
        "numpy integers": (cut(*codes, size), declared, None),
        "pandas categories": (cut(frame.astype("category"), labels, size), BayesianNB, category_codes),
        "pandas strings": (cut(frame, labels, size), BayesianNB, string_codes(sorted(set(frame["f0"])))),
    }
    # River's CategoricalNB loops over a batch in Python, so its figures above hold for batches too.
    for form, (batches, bayesian, convert) in forms.items():
        peers = {"scikit-learn CategoricalNB": lambda c=convert: Sklearn(sklearn.CategoricalNB(), CLASSES, c)}
        yield from in_batches(bench, f"BayesianNB, {form}", batches, bayesian, peers, DISCRETE)
        work = f"CategoricalNB, {form}"
        yield from in_batches(bench, work, batches, naive_bayes.CategoricalNB, peers, DISCRETE, EXACT)


def text(bench: Bench) -> Iterator[Result]:
    """Text"""
    texts = streams.texts(bench.size(BATCH) * BATCHES)
    first, bayesian = texts[: bench.size(EVENTS)], partial(BayesianNB, {"text": "text"})
    events = [({"text": x}, y) for x, y in first]
    peer = "river BagOfWords, MultinomialNB", lambda: river_text("text")
    yield from one_by_one(bench, "BayesianNB, raw text", events, bayesian, peer, DISCRETE, 2 * CLOSE)
    bags = [(dict(Counter(x.split())), y) for x, y in first]
    peer = "river MultinomialNB", river.MultinomialNB
    yield from one_by_one(
        bench, "MultinomialNB, counts", bags, naive_bayes.MultinomialNB, peer, DISCRETE, EXACT
    )

    frame, size = pd.DataFrame(texts, columns=["text", "label"]), bench.size(BATCH)
    vectorizer = CountVectorizer().fit(frame["text"])

    def vectorising() -> Sklearn:
        return Sklearn(sklearn.MultinomialNB(alpha=0.5), CLASSES, lambda X: vectorizer.transform(X["text"]))

    peers = {"scikit-learn CountVectorizer, MultinomialNB": vectorising}
    batches = cut(frame[["text"]], frame["label"], size)
    yield from in_batches(bench, "BayesianNB, pandas raw text", batches, bayesian, peers, DISCRETE)
    batches = cut(vectorizer.transform(frame["text"]), frame["label"].to_numpy(), size)
    for name in ("MultinomialNB", "ComplementNB"):
        peers = {f"scikit-learn {name}": lambda name=name: Sklearn(getattr(sklearn, name)(), CLASSES)}
        work, ours = f"{name}, CSR counts", getattr(naive_bayes, name)
        yield from in_batches(bench, work, batches, ours, peers, DISCRETE, EXACT)


def river_text(field: str) -> Any:
    """With the pseudo-count that Bayou gives words."""
    return BagOfWords(on=field) | river.MultinomialNB(alpha=0.5)


def _forms(table: streams.Table) -> dict[str, list[tuple[Any, Any]]]:
    size = len(table.y) // BATCHES
    return {"numpy": cut(*table, size), "pandas": cut(table.frame(), pd.Series(table.y), size)}


def _river(new: New, arrays: bool) -> New:
    return (lambda: RiverOnArrays(new())) if arrays else new
