"""Accuracy, log loss and calibration of both models beside river's classifiers.

Each event is predicted before it is learned, in file order; a class's first event is not scored. With
labels N events late, a model that has learned up to event i predicts event i + N + 1.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from river import base, compose, datasets, feature_extraction, forest, linear_model, naive_bayes, optim, tree
from river.preprocessing import StandardScaler

from bayou import AdaptiveNB, BayesianNB
from bayou.quality import Metrics, Quality
from bayou_core.columns import Coded
from benchmarks.peers import RiverMixed

DELAYS = (0, 48, 500)
TEXT_WORDS = 5
"""A column whose strings average more words than this is text."""
TUNING_EVENTS = 2500


class Stream(NamedTuple):
    name: str
    events: list[tuple[dict[str, Any], Any]]
    strings: list[str]
    texts: list[str]


Results = dict[str, list[Metrics | None]]
"""By model, then in the order of DELAYS."""


def read(path: Path) -> Stream:
    frame = pd.read_csv(path)
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1].tolist()
    strings = list(X.select_dtypes(exclude=["number", "bool"]))
    texts = [name for name in strings if X[name].str.split().str.len().mean() > TEXT_WORDS]
    rows = ({name: value for name, value in row.items() if pd.notna(value)} for row in X.to_dict("records"))
    return Stream(path.name.split(".")[0], list(zip(rows, y, strict=True)), strings, texts)


def streams(folder: Path | None) -> Iterator[Stream]:
    for dataset in (datasets.ImageSegments(), datasets.Phishing(), datasets.Bananas()):
        yield Stream(type(dataset).__name__, list(dataset), [], [])
    yield from map(read, sorted([*folder.glob("*.csv"), *folder.glob("*.csv.gz")]) if folder else [])


class LastLabel(base.Classifier):
    def __init__(self) -> None:
        self.last: dict[Any, float] = {}

    def learn_one(self, x: Any, y: Any) -> None:
        self.last = {y: 1.0}

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        return self.last


def logistic(stream: Stream, events: list[Any]) -> Any:
    """With the optimiser that does best on the stream's first events."""

    def indicators(x: dict[str, Any]) -> dict[str, float]:
        categories = (name for name in stream.strings if name not in stream.texts)
        return {"intercept": 1.0} | {f"{name}={x.get(name)}": 1.0 for name in categories}

    parts = [feature_extraction.TFIDF(on=name) for name in stream.texts]
    parts.append(compose.Discard(*stream.strings) | StandardScaler())
    parts.append(compose.FuncTransformer(indicators))
    binary = len({y for _, y in events}) == 2
    regression = linear_model.LogisticRegression if binary else linear_model.SoftmaxRegression
    optimisers = optim.SGD(0.01), optim.SGD(0.1), optim.AdaGrad(0.1), optim.AdaGrad(0.5), optim.AdaGrad(2.0)
    models = [compose.TransformerUnion(*parts).clone() | regression(each) for each in optimisers]
    losses = [measure(model.clone(), events[:TUNING_EVENTS], [0])[0] for model in models]
    return models[int(np.argmin([each.log_loss if each else np.inf for each in losses]))]


def contenders(stream: Stream, events: list[Any]) -> Iterator[tuple[str, Any]]:
    kinds = dict.fromkeys(stream.texts, "text")
    yield "AdaptiveNB", AdaptiveNB(kinds)
    yield "BayesianNB", BayesianNB(kinds)
    yield "logistic regression", logistic(stream, events)
    if stream.texts:  # A tree that weighs a split on every word takes hours.
        yield "naive Bayes", feature_extraction.BagOfWords(on=stream.texts[0]) | naive_bayes.MultinomialNB()
    else:
        yield "naive Bayes", RiverMixed() if stream.strings else naive_bayes.GaussianNB()
        yield "Hoeffding tree", tree.HoeffdingTreeClassifier(nominal_attributes=stream.strings)
        yield "random forest", forest.ARFClassifier(seed=0, nominal_attributes=stream.strings)
    yield "last label", LastLabel()


def numbered(stream: Stream) -> list[tuple[dict[str, Any], int]]:
    """Labels as numbers in the order they come, which river's logistic regression takes as booleans."""
    labels = Coded.of([y for _, y in stream.events]).codes.tolist()
    return [(x, y) for (x, _), y in zip(stream.events, labels, strict=True)]


def measure(model: Any, events: list[Any], delays: Sequence[int] = DELAYS) -> list[Metrics | None]:
    classes = list(range(max(y for _, y in events) + 1))
    probabilities = np.zeros((len(delays), len(events), len(classes)))
    scored, seen = np.full((len(delays), len(events)), -1), set()
    for learned, (x, y) in enumerate(events):
        for k, row in enumerate(learned + delay for delay in delays):
            if row < len(events) and events[row][1] in seen:
                answer = model.predict_proba_one(events[row][0])
                probabilities[k, row], scored[k, row] = [answer.get(c, 0.0) for c in classes], events[row][1]
        model.learn_one(x, y)
        seen.add(y)
    qualities = [Quality() for _ in delays]
    for quality, table, truth in zip(qualities, probabilities, scored, strict=True):
        quality.update(table, classes, Coded(classes, truth))
    return [quality.overall for quality in qualities]


def table(stream: Stream, results: Results) -> str:
    """In Markdown."""
    late = "".join(f" {delay} late |" for delay in DELAYS[1:])
    lines = [
        f"| {stream.name}, {len(stream.events):,} events | accuracy | log loss | calibration error |{late}"
    ]
    lines.append("|---|" + "--:|" * (2 + len(DELAYS)))
    for name, measured in results.items():
        rows = [
            [f"{100 * each.accuracy:.1f}", f"{each.log_loss:.3f}", f"{each.calibration_error:.3f}"]
            if each
            else []
            for each in measured
        ]
        now, *later = ([row[0], "", ""] if row and name == "last label" else row or [""] * 3 for row in rows)
        lines.append(
            " | ".join([f"| {name}", *now, *(" / ".join(filter(None, row[:2])) for row in later)]) + " |"
        )
    return "\n".join(lines)


def draw(everything: dict[str, Results], path: Path) -> None:
    """A reliability diagram for each stream. A marker's area follows its share of the events."""
    import matplotlib.pyplot as plt

    rows = -(-(len(everything) + 1) // 4)
    figure, grid = plt.subplots(rows, 4, figsize=(11, 2.9 * rows), layout="constrained", squeeze=False)
    for axes, (name, results) in zip(grid.flat, everything.items(), strict=False):
        axes.plot([0.3, 1], [0.3, 1], ":", color="0.5", label="calibrated")
        for model, colour in (("BayesianNB", "#d1603d"), ("AdaptiveNB", "#15807a")):
            if measured := results[model][0]:
                bins = [each for each in measured.calibration if each.events >= 20]
                x, y = [each.confidence for each in bins], [each.accuracy for each in bins]
                axes.plot(x, y, color=colour, label=model)
                axes.scatter(x, y, [6 + 150 * each.events / measured.events for each in bins], colour)
        axes.set(
            title=name, xlabel="probability given", ylabel="share correct", xlim=(0.3, 1.04), ylim=(0.2, 1.04)
        )
        axes.spines[["top", "right"]].set_visible(False)
    for axes in grid.flat[len(everything) :]:
        axes.axis("off")
    grid.flat[-1].legend(*grid.flat[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.savefig(path, dpi=100)


def main(args: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.quality", description=__doc__)
    parser.add_argument(
        "--data", type=Path, metavar="FOLDER", help="more CSV files, each with its label last"
    )
    parser.add_argument("--figure", type=Path, metavar="PNG", help="where to draw the reliability diagrams")
    options = parser.parse_args(args)
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    everything: dict[str, Results] = {}
    for stream in streams(options.data):
        events = numbered(stream)
        everything[stream.name] = {name: measure(model, events) for name, model in contenders(stream, events)}
        print(table(stream, everything[stream.name]), end="\n\n", flush=True)
    for name in ("AdaptiveNB", "BayesianNB"):
        errors = [each.calibration_error for results in everything.values() if (each := results[name][0])]
        print(f"{name}: mean calibration error {np.mean(errors):.3f}")
    if options.figure:
        draw(everything, options.figure)


if __name__ == "__main__":
    main()
