"""Run Bayou and its peers on the same work, check that they agree, and print ratios beside targets."""

import argparse
import os
import platform
import re
import sys
import tempfile
import time
import traceback
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import msgspec
import psutil
from threadpoolctl import threadpool_limits

from bayou.broker import LocalKafka
from benchmarks import page, report
from benchmarks.bench import Bench
from benchmarks.results import Run
from benchmarks.suites import SUITES

_LIBRARIES = "numba", "river", "scikit-learn", "pandas", "kafka-python", "confluent-kafka"


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; by default all")
    add("--data", type=Path, metavar="FOLDER", help="more streams: CSV files whose last column is the label")
    add("--scale", type=float, default=1.0, help="the share of the work to do, for a quick look")
    add("--json", type=Path, metavar="FILE", help="save the results, beside any other suites' in this file")
    add("--publish", type=Path, metavar="FILE", help="run nothing, and write saved results into the manual")
    options = parser.parse_args()
    if unknown := [name for name in options.suites if name not in SUITES]:
        parser.error(f"there is no suite {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if options.data and not any(options.data.glob("*.csv*")):
        parser.error(f"{options.data} holds no CSV file")
    if not 0 < options.scale <= 1 or (options.json and options.scale < 1):
        parser.error("--scale must be above 0 and at most 1, and only a full-size run can be saved")
    if options.publish:
        page.publish(_load(options.publish))
        return 0

    run, failed, began = Run(_machine()), [], time.monotonic()
    saved = _load(options.json).suites if options.json and options.json.exists() else {}
    print(run.machine)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bayou-bench-")))
        # Idle BLAS threads spin, and would be charged to scikit-learn.
        stack.enter_context(threadpool_limits(1))
        os.environ["OMP_NUM_THREADS"] = "1"
        broker = cache(lambda: stack.enter_context(LocalKafka()).brokers)
        bench = Bench(folder, broker, options.scale, options.data)
        for name in options.suites or SUITES:
            # The peers take minutes over the quality of long streams, so those have to be asked for.
            given = replace(bench, data=None) if name == "quality" and not options.suites else bench
            failed += [] if _run_suite(name, given, run) else [name]
            if options.json:
                options.json.write_bytes(msgspec.json.encode(Run(run.machine, saved | run.suites)))
    print(f"\nAfter {time.monotonic() - began:.0f} s: {report.summary(run)}")
    if failed:
        print(f"Did not finish: {', '.join(failed)}")
    return int(bool(failed))


def _run_suite(name: str, bench: Bench, run: Run) -> bool:
    began, results = time.monotonic(), []
    print(f"\n{name}: {SUITES[name].__doc__}\n{report.HEADING}", flush=True)
    try:
        for result in SUITES[name](bench):
            results.append(result)
            print(report.line(result), flush=True)
    except Exception:  # The other suites are still worth their minutes.
        traceback.print_exc()
        return False
    run.suites[name] = results
    print(f"({time.monotonic() - began:.0f} s)")
    return True


def _load(path: Path) -> Run:
    return msgspec.json.decode(path.read_bytes(), type=Run)


def _machine() -> str:
    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", about.read_text()) if about.exists() else None
    processor, memory = named[1] if named else platform.machine(), psutil.virtual_memory().total / 2**30
    software = [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in _LIBRARIES)]
    return f"{processor}, {os.cpu_count()} cores, {memory:.0f} GB, {platform.system()}; {', '.join(software)}"


if __name__ == "__main__":
    sys.exit(main())
