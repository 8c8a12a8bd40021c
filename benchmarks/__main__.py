"""Run Bayou and its peers on the same work, check that they agree, and print ratios beside targets."""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from threadpoolctl import threadpool_limits

from bayou.broker import LocalKafka
from benchmarks import learner, library, report, shapes
from benchmarks.bench import Bench
from benchmarks.results import Run

SUITES = {
    suite.__name__.replace("_", "-"): suite
    for suite in (
        *(library.numbers, library.flags, library.categories, library.text),
        *(shapes.shapes, shapes.batches, shapes.scaling),
        *(learner.learner, learner.topic_shapes),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    run = Run("")
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bayou-bench-")))
        bench = Bench(
            folder, cache(lambda: stack.enter_context(LocalKafka()).brokers), options.scale, options.data
        )
        for name in options.suites or SUITES:
            began = time.monotonic()
            print(f"\n{SUITES[name].__doc__}")
            for result in SUITES[name](bench):
                run.suites.setdefault(name, []).append(result)
                print(report.line(result), flush=True)
            print(f"({time.monotonic() - began:.0f} s)")


main()
