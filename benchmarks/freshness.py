"""A running learner, a feed and a scorer, each in its own process, measured by the wall clock."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice

import numpy as np
from river.naive_bayes import GaussianNB

from bayou import Producer, Scorer
from benchmarks import agreement, streams, timing, topics
from benchmarks.bench import Bench, fresh_name
from benchmarks.duels import agree_one_by_one, learn_each, score_each
from benchmarks.results import Figure, Result

RATE = 10_000
_VOCABULARY = 200_000
_CALLS = 1000
"""Scored each second while the model is being swapped."""


def scorer(bench: Bench) -> Iterator[Result]:
    """The scorer"""
    events = streams.numbers(bench.size(10_000)).events()
    (learning := topics.Learning(bench, topics.filled(bench, streams.records(events), len(events))))()
    learn_each(river := GaussianNB(), events)
    with Scorer(learning.name, brokers=bench.brokers) as ours:
        ours.wait()
        agree_one_by_one("Scorer", ours, river, probes := events[:300])
        own, other = (partial(score_each, model, probes) for model in (ours, river))
        yield bench.compare("Scorer.predict_proba_one", own, {"river GaussianNB": other}, 25)


def freshness(bench: Bench) -> Iterator[Result]:
    """Freshness"""
    seconds, first = max(1.0, 5 * bench.scale), streams.records(streams.numbers(1000).events())
    for work, rate, span in (
        ("10,000 events a second", RATE, seconds),
        ("3 events a second", 3, 2 * seconds),
    ):
        with _live(bench, first, topics.PARTITIONS, "numbers", rate) as (topic, following):
            yield from _label_to_scorer(work, _delays(bench, topic, following, span))

    with _live(bench, first * 100, 100, "numbers", RATE) as (topic, following):
        yield from _label_to_scorer("100 partitions", _delays(bench, topic, following, seconds))
        yield from _swapping("100 partitions", following, streams.numbers(1).events()[0][0], seconds)

    words = bench.size(_VOCABULARY)
    every_word = [({"text": " ".join(f"word{k + j}" for j in range(50))}, k % 5) for k in range(0, words, 50)]
    with _live(bench, streams.records(every_word), 1, "texts", RATE, "--kind", "text=text") as (_, following):
        yield from _swapping(f"{words:,} words", following, {"text": streams.texts(1)[0][0]}, seconds)


def _label_to_scorer(work: str, delays: np.ndarray) -> Iterator[Result]:
    median, tail = np.quantile(delays, [0.5, 0.99]).tolist()
    yield Figure(f"{work}: label to scorer, median", median, "ms")
    yield Figure(f"{work}: label to scorer, 99th percentile", tail, "ms", 250)


def _swapping(work: str, following: Scorer, x: dict[str, object], seconds: float) -> Iterator[Result]:
    waits, swaps = _waits(following, x, seconds)
    median, tail, longest = np.quantile(waits, [0.5, 0.99, 1]).tolist()
    yield Figure(f"{work}: swaps a second", swaps, "")
    yield Figure(f"{work}: wait for a score, median", median, "ms")
    yield Figure(f"{work}: wait for a score, 99th percentile", tail, "ms", 20)
    yield Figure(f"{work}: wait for a score, longest", longest, "ms", 100)


@contextmanager
def _live(
    bench: Bench, first: list[bytes], partitions: int, kind: str, rate: int, *flags: str
) -> Iterator[tuple[str, Scorer]]:
    """A topic that is being fed and learned, and a scorer that has begun to see the feed."""
    topic, model = topics.fill(bench, topics.create(bench, partitions), first), fresh_name()
    with (
        timing.running(*timing.BAYOU, *topics.learning(bench, topic, model, *flags)),
        Scorer(model, brokers=bench.brokers) as following,
    ):
        following.wait(120, events=len(first))
        with timing.running(sys.executable, "-m", __name__, bench.brokers, topic, kind, rate):
            following.wait(120, events=len(first) + rate)
            yield topic, following


def _delays(bench: Bench, topic: str, following: Scorer, seconds: float) -> np.ndarray:
    """For each event sent in these seconds, the milliseconds until the scorer's model held it."""
    began, last, seen = time.time(), None, []
    while time.time() < began + seconds + 1:
        # Only numbers are kept: a heap of old models would set off full garbage collections.
        if (status := following.status) is not last:
            offsets = np.array([offset for _, offset in sorted(status.positions.items())])
            seen.append((time.time(), sum(status.classes.values()), offsets))
            last = status
        time.sleep(0.001)
    times, learned, positions = map(np.array, zip(*seen, strict=True))
    agreement.same_numbers("events in the model", learned, positions.sum(axis=1))
    times, delays = np.append(times, time.time()), []
    for records in topics.read(bench, topic):
        reached = positions[:, records.partition.number]
        sent, arrived = records.timestamps / 1000, times[np.searchsorted(reached, records.offsets, "right")]
        delays.append((arrived - sent)[(sent >= began) & (sent < began + seconds)])
    return 1000 * np.concatenate(delays)


def _waits(following: Scorer, x: dict[str, object], seconds: float) -> tuple[np.ndarray, float]:
    """Milliseconds from when each call was due, so a stall counts against all that it holds up."""
    waits, versions, began = [], set(), time.perf_counter()
    while len(waits) < seconds * _CALLS or len(versions) < 3:
        due = began + len(waits) / _CALLS
        if (early := due - time.perf_counter()) > 0:
            time.sleep(early)
        following.predict_proba_one(x)
        waits.append(time.perf_counter() - due)
        versions.add(following.status.version)
        if due > began + 60:
            raise TimeoutError("the scorer's model is not being swapped")
    return 1000 * np.array(waits), (len(versions) - 1) / (time.perf_counter() - began)


def feed(brokers: str, topic: str, kind: str, rate: str) -> None:
    """Send labelled events at a steady rate, for ever."""
    texts = kind == "texts"
    events = cycle(
        [({"text": x}, y) for x, y in streams.texts(5000)] if texts else streams.numbers(5000).events()
    )
    with Producer(topic, brokers=brokers) as producer:
        sent, began = 0, time.monotonic()
        while True:
            due = int((time.monotonic() - began) * int(rate))
            for x, y in islice(events, due - sent):
                producer.send(x, y)
            sent = due
            time.sleep(0.001)


if __name__ == "__main__":
    feed(*sys.argv[1:])
