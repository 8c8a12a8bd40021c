"""The commands that read a file, each as a whole process, and the streams that the caller adds."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bayou import BayesianNB
from benchmarks import agreement, loops, quality, streams, timing
from benchmarks.bench import Bench
from benchmarks.duels import one_by_one
from benchmarks.library import GAUSSIAN, river_text
from benchmarks.results import Comparison, Figure, Result
from benchmarks.shapes import LINEAR, MIXED, NO_SLOWER
from benchmarks.timing import BAYOU, Usage

RIVER = "river iter_csv, progressive_val_score"


def files(bench: Bench) -> Iterator[Result]:
    """File commands"""
    rows = bench.size(1_000_000, 20_000)
    paths = {
        n: streams.numbers(n).save(bench.folder / f"{n}.csv") for n in (100, rows // 20, rows // 10, rows)
    }
    yield _evaluating(paths, rows // 20, rows)

    model = bench.folder / "model.bayou"
    table = streams.numbers(1000)
    (trained := BayesianNB()).learn_many(table.frame(), table.y)
    trained.save(model)
    embedded = {"BAYOU_HOME": str(bench.folder / "log"), "BAYOU_BROKERS": ""}
    for command, *flags in (("evaluate",), ("predict", "--model", model), ("send", "--topic", "rows")):
        _, small, large = (
            timing.run(*BAYOU, command, paths[n], *flags, output=False, environment=embedded)
            for n in (100, rows // 10, rows)
        )
        yield Figure(f"bayou {command}, {rows:,} rows: CPU", large.cpu, "s")
        yield Figure(f"bayou {command}, {rows:,} rows: peak memory", large.megabytes, "MB")
        yield Figure(f"bayou {command}, ten times the rows: time", large.cpu / small.cpu, "×", LINEAR)
        yield Figure(
            f"bayou {command}, ten times the rows: memory", large.megabytes / small.megabytes, "×", 1.5
        )


def _evaluating(paths: dict[int, Path], sample: int, rows: int) -> Comparison:
    """River would take minutes, so its time is its start-up plus the rows at the rate of the sample."""

    def ours(size: int) -> Usage:
        return timing.run(*BAYOU, "evaluate", paths[size], "--json")

    def river(size: int) -> Usage:
        return timing.run(
            sys.executable, "-m", loops.__name__, "river_evaluator", paths[size], streams.FEATURES
        )

    own, other = ours(sample), river(sample)
    scores = [[json.loads(each.stdout)[name] for name in ("accuracy", "log_loss")] for each in (own, other)]
    agreement.same_numbers("accuracy", scores[0][0], scores[1][0], 0.02)
    first, start, second = ours(rows), river(100), ours(rows)
    agreement.same_numbers("rows evaluated", json.loads(first.stdout)["events"], rows)
    theirs = start.cpu + (other.cpu - start.cpu) * (rows - 100) / (sample - 100)
    return Comparison(f"bayou evaluate, {rows:,} rows", min(first.cpu, second.cpu), RIVER, theirs, 20, "s")


def data(bench: Bench) -> Iterator[Result]:
    """Public streams"""
    for name, events, strings, texts in map(
        quality.read, sorted(bench.data.glob("*.csv*")) if bench.data else ()
    ):
        ours, peer = partial(BayesianNB, dict.fromkeys(texts, "text")), GAUSSIAN
        if texts:
            peer = "river BagOfWords, MultinomialNB", partial(river_text, texts[0])
        elif strings:
            peer = MIXED
        # On real data the two models part further: they differ most on zero-heavy numbers and outliers.
        yield from one_by_one(bench, name, events[: bench.size(10_000)], ours, peer, NO_SLOWER, 0.2)
