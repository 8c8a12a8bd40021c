"""What nesting, late labels and AdaptiveNB cost."""

import random
from collections.abc import Iterator
from functools import partial

import orjson
from river.forest import ARFClassifier
from river.naive_bayes import GaussianNB

from bayou import AdaptiveNB
from benchmarks import agreement, streams, topics
from benchmarks.bench import Bench
from benchmarks.duels import agree_one_by_one, score_then_learn
from benchmarks.learner import DISTINCT, RIVER, RiverLoop, warm_up
from benchmarks.results import Comparison, Result
from benchmarks.topics import Learning

_LATE = 10_000
"""Labels are shuffled within this many."""


def events(bench: Bench) -> Iterator[Result]:
    """Nested events and late labels"""
    plain, count = streams.numbers(bench.size(DISTINCT)).events(), bench.size(500_000, 4000)
    flat, nested = streams.records(plain), streams.records((streams.nested(x), y) for x, y in plain)
    _joining(bench, plain, 200)()
    warm_up(bench, flat)
    runs = {
        "flat": Learning(bench, topics.filled(bench, flat, count)),
        "Nested events": Learning(bench, topics.filled(bench, nested, count)),
        "Events joined to late labels": _joining(bench, plain, count),
    }
    costs, models = bench.race(runs, 3), {name: run.status.model for name, run in runs.items()}
    probes = [x for x, _ in plain[:200]]
    expected = _answers(models["flat"], probes)
    for work, target, renamed in (
        ("Nested events", 0.7, [_dotted(streams.nested(x)) for x in probes]),
        ("Events joined to late labels", 0.25, probes),
    ):
        agreement.same_probabilities(work, _answers(models[work], renamed), expected, 1e-9)
        yield Comparison(work, costs[work], "bayou learn on flat events", costs["flat"], target)


def _joining(bench: Bench, plain: list[streams.Event], count: int) -> Learning:
    """Events with ids on one topic, and their labels on another that has a different partition count."""
    rng, rows = random.Random(7), range(count)
    values = (orjson.dumps({"id": f"event-{row}", **plain[row % len(plain)][0]}) for row in rows)
    order = sorted(rows, key=lambda row: row + rng.random() * _LATE)
    labels = (orjson.dumps({"id": f"event-{row}", "label": plain[row % len(plain)][1]}) for row in order)
    topic, late = topics.fill(bench, topics.create(bench), values), topics.create(bench, 3)
    return Learning(bench, topic, "--labels-topic", topics.fill(bench, late, labels), "--id", "id")


def _dotted(x: dict[str, object], prefix: str = "") -> dict[str, object]:
    flat = {}
    for name, value in x.items():
        flat |= _dotted(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat


def _answers(model: object, probes: list[dict[str, object]]) -> object:
    return agreement.as_table(list(map(model.predict_proba_one, probes)), range(streams.CLASSES))


def adaptive(bench: Bench) -> Iterator[Result]:
    """AdaptiveNB"""
    stream = streams.numbers(bench.size(10_000) + 300).events()
    lessons, unseen = stream[:-300], stream[-300:]
    for model in (models := (AdaptiveNB(), GaussianNB())):
        score_then_learn(model, lessons)
    agree_one_by_one("AdaptiveNB", *models, unseen, 3 * agreement.CLOSE)
    # A forest slows as it grows, so each model goes through the whole stream from empty.
    peers = {"river GaussianNB": (GaussianNB, 3), "river ARFClassifier": (partial(ARFClassifier, seed=0), 10)}
    news = {"": AdaptiveNB} | {name: new for name, (new, _) in peers.items()}
    costs = bench.race(
        {name: lambda new=new: score_then_learn(new(), lessons) for name, new in news.items()}, 2
    )
    for name, (_, target) in peers.items():
        yield Comparison("AdaptiveNB: score, then learn", costs[""], name, costs[name], target)

    values = streams.records(streams.numbers(bench.size(DISTINCT)).events())
    topic = topics.filled(bench, values, bench.size(100_000, 4000))
    warm_up(bench, values, "--adaptive")
    learning, river = Learning(bench, topic, "--adaptive"), RiverLoop(bench, topic, bench.size(10_000))
    costs = bench.race({"": learning, RIVER: river}, 2)
    agreement.same_numbers("events learned", learning.status.events, learning.records)
    agree_one_by_one("--adaptive", learning.status.model, river.model, unseen, 3 * agreement.CLOSE)
    yield Comparison("bayou learn --adaptive", costs[""], RIVER, costs[RIVER], 5)
