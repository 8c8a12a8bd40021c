"""`bayou learn` on real Kafka, one JSON event per record, with its snapshots and live metrics."""

import sys
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
import orjson
from river.naive_bayes import GaussianNB

from benchmarks import agreement, loops, streams, timing, topics
from benchmarks.bench import Bench, fresh_name
from benchmarks.duels import New, agree_one_by_one
from benchmarks.peers import RiverMixed
from benchmarks.results import Comparison, Figure, Result
from benchmarks.shapes import SIZES
from benchmarks.streams import CLASSES, FEATURES, Event
from benchmarks.topics import Learning

DISTINCT = 50_000
"""A longer topic repeats this many events."""
SKLEARN = "confluent-kafka, orjson, scikit-learn"
RIVER = "kafka-python, json, river"


class RiverLoop:
    """The plain river way, on as many of a topic's first records as it has time for."""

    def __init__(self, bench: Bench, topic: str, count: int, new: New = GaussianNB) -> None:
        self._run = partial(loops.river_learner, bench.brokers, topic, count)
        self._new, self._count = new, count
        self.model = new()

    def __call__(self) -> int:
        self.model = self._run(self._new())
        return self._count


def warm_up(bench: Bench, values: Sequence[bytes], *flags: str) -> None:
    """Load the modules and kernels that learning such records needs."""
    Learning(bench, topics.filled(bench, values, 200), *flags)()


def learner(bench: Bench) -> Iterator[Result]:
    """The learner on Kafka"""
    events, count = streams.numbers(bench.size(DISTINCT)).events(), bench.size(1_000_000, 4000)
    topic = topics.filled(bench, values := streams.records(events), count)
    warm_up(bench, values)
    long = topics.filled(bench, values, 4 * count)
    ours, river, fitted = Learning(bench, long), RiverLoop(bench, topic, bench.size(20_000)), {}

    def sklearn(name: str, size: int) -> int:
        fitted[name] = loops.sklearn_learner(bench.brokers, name, size, FEATURES, CLASSES)
        return size

    floors = {
        "Floor: fetch alone, with Bayou's client": partial(_fetch, bench, topic, None),
        "Floor: fetch, and parse with msgspec into structs": partial(
            _fetch, bench, topic, _parser(values[0])
        ),
        "Floor: confluent-kafka and orjson alone": partial(_confluent_parse, bench, topic, count),
    }
    short = {"short": Learning(bench, topic), "its peer": partial(sklearn, topic, count)}
    costs = bench.race(
        {"": ours, SKLEARN: partial(sklearn, long, 4 * count), RIVER: river, **short, **floors}, 3
    )
    model = ours.status.model
    _same_statistics(model, fitted[long])
    agree_one_by_one(RIVER, model, river.model, events[:200], 2 * agreement.CLOSE)
    yield Comparison("bayou learn", costs[""], SKLEARN, costs[SKLEARN], 2)
    yield Comparison("bayou learn", costs[""], RIVER, costs[RIVER], 30)
    yield Comparison(f"bayou learn, {count:,} events", costs["short"], SKLEARN, costs["its peer"])

    own = timing.run(*timing.BAYOU, *topics.learning(bench, topic, fresh_name(), "--until-caught-up"))
    peer = "sklearn_learner", bench.brokers, topic, count, FEATURES, CLASSES
    other = timing.run(sys.executable, "-m", loops.__name__, *peer)
    yield Comparison(f"bayou learn, {count:,} events with start-up", own.cpu, SKLEARN, other.cpu, unit="s")
    yield from (Figure(name, costs[name], "µs") for name in floors)


def _same_statistics(model: Any, estimator: Any) -> None:
    found = [[model.statistics(f"f{j}", label) for j in range(FEATURES)] for label in range(CLASSES)]
    agreement.same_numbers("class counts", [row[0].n for row in found], estimator.class_count_)
    agreement.same_numbers("means", [[each.mean for each in row] for row in found], estimator.theta_)
    agreement.same_numbers("variances", [[each.variance for each in row] for row in found], estimator.var_)


def _parser(sample: bytes) -> Any:
    return msgspec.json.Decoder(msgspec.defstruct("Event", list(orjson.loads(sample)), gc=False)).decode


def _fetch(bench: Bench, topic: str, parse: Any) -> int:
    count = 0
    for records in topics.read(bench, topic):
        count += len(records)
        if parse:
            deque(map(parse, records.values), 0)
    return count


def _confluent_parse(bench: Bench, topic: str, count: int) -> int:
    for values in loops.confluent_batches(bench.brokers, topic, count):
        deque(map(orjson.loads, values), 0)
    return count


def topic_shapes(bench: Bench) -> Iterator[Result]:
    """Other shapes, on Kafka"""
    size, count = bench.size(10_000), bench.size(200_000, 2000)
    plain, mixed = streams.numbers(size).events(), streams.mixed(size).events()
    warm_up(bench, streams.records(mixed))
    shape = partial(_shape, bench)
    clean = shape("plain", plain, count)
    yield clean
    for features, classes in SIZES:
        events = streams.numbers(max(100 * classes, size * 10 // features), features, classes).events()
        work = f"{features:,} features, {classes} classes"
        yield shape(work, events, max(len(events), count * FEATURES // max(features, FEATURES)))
    yield shape("mixed types", mixed, count, new=RiverMixed)
    yield shape("20% missing", streams.with_gaps(plain), count)
    yield shape("keys in changing order", streams.reordered(plain), count)
    yield shape("producers that do not batch", plain, count // 4, batch_num_messages=1, linger_ms=0)
    spoiled = shape("1% bad records", plain, count, bad=True)
    yield spoiled
    yield Figure("1% bad records: cost against a clean topic", spoiled.ours / clean.ours, "×", 2)


def _shape(
    bench: Bench,
    work: str,
    events: Sequence[Event],
    count: int,
    new: New = GaussianNB,
    bad: bool = False,
    **settings: Any,
) -> Comparison:
    values = streams.spoiled(streams.records(events)) if bad else streams.records(events)
    topic = topics.filled(bench, values, count, **settings)
    terms = len(events[0][0]) * len({y for _, y in events})
    ours, river = (
        Learning(bench, topic),
        RiverLoop(bench, topic, min(count, 10**6 // (terms + 100) + 50), new),
    )
    costs = bench.race({"": ours, RIVER: river}, 2)
    status, rejects = ours.status, count // 100 if bad else 0
    agreement.same_numbers(work, [status.events, status.rejected], [count - rejects, rejects])
    # River has had time for only some of the events, so its answers are those of a model that saw them all.
    learned = new()
    for x, y in events:
        learned.learn_one(x, y)
    agree_one_by_one(work, status.model, learned, events[:20], 2 * agreement.CLOSE)
    return Comparison(work, costs[""], RIVER, costs[RIVER], 1)
