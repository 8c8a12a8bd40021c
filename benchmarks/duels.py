"""Bayou's model against its peers, event by event and in batches. Checking their answers warms both up."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from benchmarks import agreement
from benchmarks.bench import Bench
from benchmarks.results import Comparison
from benchmarks.streams import Event

New = Callable[[], Any]
"""Makes an untrained model."""


class Targets(NamedTuple):
    learn: float | None
    score: float | None
    both: float | None = None
    """None leaves out predicting then learning."""


def learn_each(model: Any, events: Sequence[Event]) -> int:
    for x, y in events:
        model.learn_one(x, y)
    return len(events)


def score_each(model: Any, events: Sequence[Event]) -> int:
    for x, _ in events:
        model.predict_proba_one(x)
    return len(events)


def score_then_learn(model: Any, events: Sequence[Event]) -> int:
    for x, y in events:
        model.predict_proba_one(x)
        model.learn_one(x, y)
    return len(events)


def agree_one_by_one(
    work: str, ours: Any, theirs: Any, events: Sequence[Event], tolerance: float = agreement.CLOSE
) -> None:
    predictions = [[model.predict_proba_one(x) for x, _ in events] for model in (ours, theirs)]
    classes = list({label for each in predictions for label in each[0]})
    agreement.same_probabilities(
        work, *(agreement.as_table(each, classes) for each in predictions), tolerance
    )


def one_by_one(
    bench: Bench,
    work: str,
    events: Sequence[Event],
    ours: New,
    peer: tuple[str, New],
    targets: Targets,
    tolerance: float = agreement.CLOSE,
    probes: int = 300,
) -> Iterator[Comparison]:
    """Learning starts from an empty model each time. The last `probes` events are kept back for scoring."""
    name, theirs = peer
    lessons, unseen = events[:-probes], events[-probes:]
    models = ours(), theirs()
    for model in models:
        learn_each(model, lessons)
    agree_one_by_one(work, *models, unseen, tolerance)
    yield bench.compare(
        f"{work}: learn one",
        lambda: learn_each(ours(), lessons),
        {name: lambda: learn_each(theirs(), lessons)},
        targets.learn,
    )
    steps = ("score one", score_each, targets.score), ("score, then learn", score_then_learn, targets.both)
    for step, loop, target in steps:
        if target:
            own, other = (partial(loop, model, unseen) for model in models)
            yield bench.compare(f"{work}: {step}", own, {name: other}, target)


def learn_batches(model: Any, batches: Sequence[tuple[Any, Any]]) -> int:
    for X, y in batches:
        model.learn_many(X, y)
    return len(batches) * len(batches[0][1])


def score_batches(model: Any, batches: Sequence[tuple[Any, Any]]) -> int:
    for X, _ in batches:
        model.predict_proba_many(X)
    return len(batches) * len(batches[0][1])


def in_batches(
    bench: Bench,
    work: str,
    batches: Sequence[tuple[Any, Any]],
    ours: New,
    peers: Mapping[str, New],
    targets: Targets,
    tolerance: float = agreement.CLOSE,
) -> Iterator[Comparison]:
    """Each model goes on learning the batches, as it would a stream, and then scores them."""
    own, others = ours(), {name: new() for name, new in peers.items()}
    for model in (own, *others.values()):
        learn_batches(model, batches)
    probe = batches[-1][0][:500]
    for name, model in others.items():
        agreement.same_probabilities(
            f"{work}, {name}", _by_label(own, probe), _by_label(model, probe), tolerance
        )
    for step, loop, target in (
        ("learn", learn_batches, targets.learn),
        ("score", score_batches, targets.score),
    ):
        rivals = {name: partial(loop, model, batches) for name, model in others.items()}
        yield bench.compare(f"{work}: {step}", partial(loop, own, batches), rivals, target)


def cut(X: Any, y: Any, size: int) -> list[tuple[Any, Any]]:
    return [(X[start : start + size], y[start : start + size]) for start in range(0, len(y) - size + 1, size)]


def _by_label(model: Any, X: Any) -> Any:
    """Probabilities with the classes in ascending order."""
    found = model.predict_proba_many(X)
    labels = found.columns if hasattr(found, "columns") else getattr(model, "classes", range(found.shape[1]))
    return np.asarray(found, float)[:, np.argsort([int(label) for label in labels])]
