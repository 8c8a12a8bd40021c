"""No weak shape: nothing may be slower than the plain river way, or grow faster than its job."""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from river.naive_bayes import GaussianNB

from bayou import BayesianNB
from benchmarks import streams
from benchmarks.bench import Bench
from benchmarks.duels import Targets, cut, in_batches, learn_batches, learn_each, one_by_one, score_batches
from benchmarks.library import GAUSSIAN, gaussian_peers
from benchmarks.peers import RiverMixed
from benchmarks.results import Figure, Result
from benchmarks.streams import CLASSES, FEATURES
from benchmarks.timing import Work

NO_SLOWER = Targets(1, 1, 1)
MIXED = "river GaussianNB and CategoricalNB", RiverMixed
SIZES = [(2, CLASSES), (200, CLASSES), (2000, CLASSES), (FEATURES, 2), (FEATURES, 200)]
"""Features and classes."""
LINEAR = 12.5
"""Ten times, and a quarter more for the processor's caches."""


def shapes(bench: Bench) -> Iterator[Result]:
    """Other shapes, event by event"""
    for features, classes in SIZES:
        size, probes = (
            max(100 * classes, bench.size(100_000 // features)),
            20_000 // (features * classes) + 10,
        )
        probes = min(probes, 300)
        events = streams.numbers(size + probes, features, classes).events()
        work = f"{features:,} features, {classes} classes"
        yield from one_by_one(bench, work, events, BayesianNB, GAUSSIAN, NO_SLOWER, 0.1, probes)
    size = bench.size(5000)
    plain, mixed = streams.numbers(size).events(), streams.mixed(size).events()
    for work, events, peer in (
        ("20% missing", streams.with_gaps(plain), GAUSSIAN),
        ("keys in changing order", streams.reordered(plain), GAUSSIAN),
        ("mixed types", mixed, MIXED),
        ("mixed types, 20% missing", streams.with_gaps(mixed), MIXED),
    ):
        yield from one_by_one(bench, work, events, BayesianNB, peer, NO_SLOWER, probes=100)


def batches(bench: Bench) -> Iterator[Result]:
    """Other shapes, in batches"""
    for size in (1, 10, 100, 1000, bench.size(100_000, 2000), bench.size(1_000_000, 3000)):
        table = streams.numbers(max(size, 1000))
        for form, X, y in (("numpy", *table), ("pandas", table.frame(), pd.Series(table.y))):
            # The first batch gives every class a variance, and only the later ones are timed.
            some = cut(X, y, size)[:10]
            peers = gaussian_peers(CLASSES, arrays=form == "numpy")
            primed = {name: partial(_primed, new, X[:1000], y[:1000]) for name, new in peers.items()}
            ours = partial(_primed, BayesianNB, X[:1000], y[:1000])
            yield from in_batches(bench, f"{form} batches of {size:,}", some, ours, primed, NO_SLOWER)
    for features, classes in [*SIZES, (1024, CLASSES)]:  # Rows of 2ᵏ numbers collide in a cache.
        table = streams.numbers(max(100 * classes, bench.size(200_000 // features)), features, classes)
        work = f"{features:,} features, {classes} classes, {len(table.y):,} rows"
        peers = gaussian_peers(classes, arrays=True)
        yield from in_batches(bench, work, [table], BayesianNB, peers, NO_SLOWER, 0.1)
    X, y = streams.numbers(bench.size(10_000))
    X[np.random.default_rng(6).random(X.shape) < 0.2] = np.nan
    gappy, peers = [(pd.DataFrame(X), pd.Series(y))], {"river GaussianNB": GaussianNB}
    yield from in_batches(bench, f"20% missing, {len(y):,} rows", gappy, BayesianNB, peers, NO_SLOWER)


def _primed(new: Callable[[], object], X: object, y: object) -> object:
    learn_batches(model := new(), [(X, y)])
    return model


def scaling(bench: Bench) -> Iterator[Result]:
    """Ten times the size"""
    rows = bench.size(20_000)
    jobs: dict[str, Callable[[int], Work]] = {
        # Even the smaller batches are larger than a cache, or the figures would be those of the memory.
        "rows in a batch": lambda k: _batch_job(streams.numbers(12 * rows * k)),
        "features in a batch": lambda k: _batch_job(streams.numbers(rows, 200 * k)),
        "classes in a batch": lambda k: _batch_job(streams.numbers(rows, classes=20 * k)),
        "events one by one": lambda k: _event_job(streams.mixed(rows // 4 * k).events(), {}),
        "features one by one": lambda k: _event_job(streams.numbers(rows // 40, 200 * k).events(), {}),
        "texts and their vocabulary": lambda k: _event_job(
            [({"text": x}, y) for x, y in streams.texts(rows // 8 * k, rows * k)], {"text": "text"}
        ),
    }
    for work, job in jobs.items():
        small, large = job(1), job(10)
        small()
        costs = bench.race({"small": small, "large": large}, 3)
        yield Figure(f"Ten times the {work}: time", costs["large"] / costs["small"], "×", LINEAR)
        yield Figure(f"Ten times the {work}: memory", _peak(large) / _peak(small), "×", LINEAR)


def _batch_job(table: streams.Table) -> Work:
    def job() -> int:
        learn_batches(model := BayesianNB(), [table])
        score_batches(model, [table])
        return 1

    return job


def _event_job(events: list[streams.Event], kinds: dict[str, str]) -> Work:
    def job() -> int:
        learn_each(BayesianNB(kinds), events)
        return 1

    return job


def _peak(job: Work) -> int:
    """The most bytes that Python, numpy and the kernels held at once for this job."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
