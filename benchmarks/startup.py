"""How long a new process takes to be of use."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import bayou
import bayou_core
from benchmarks import streams, timing, topics
from benchmarks.bench import Bench
from benchmarks.results import Figure, Result
from benchmarks.timing import BAYOU

_FIRST_REQUEST = """
import sys, time
from bayou import Scorer
with Scorer(sys.argv[1], brokers=sys.argv[2]) as scorer:
    scorer.wait()
    began = time.perf_counter()
    assert scorer.predict_proba_one({f"f{column}": 0.5 for column in range(20)})
    print(1000 * (time.perf_counter() - began))
"""


def startup(bench: Bench) -> Iterator[Result]:
    """Start-up"""
    imports = timing.run(sys.executable, "-X", "importtime", "-m", "bayou", "--help").stderr
    yield Figure("bayou --help", min(timing.run(*BAYOU, "--help").wall for _ in range(3)), "s")
    yield Figure("bayou --help: numba modules loaded", imports.count(" numba"), "", 0)

    table = streams.numbers(1000)
    evaluate = *BAYOU, "evaluate", table.save(bench.folder / "start.csv")
    yield Figure("bayou evaluate, 1,000 rows: warm", min(timing.run(*evaluate).wall for _ in range(3)), "s")
    environment = _read_only_install(bench.folder / "install")
    cold, again = (timing.run(*evaluate, environment=environment) for _ in range(2))
    yield Figure("The same, read-only install: first run, which compiles", cold.wall, "s")
    yield Figure("The same, read-only install: second run", again.wall, "s")
    yield Figure("First runs that compile without saying so", int("Compiling" not in cold.stderr), "", 0)
    yield Figure("Second runs that compile again", int("Compiling" in again.stderr), "", 0)

    (learning := topics.Learning(bench, topics.filled(bench, streams.records(table.events()), 1000)))()
    runs = [timing.run(sys.executable, "-c", _FIRST_REQUEST, learning.name, bench.brokers) for _ in range(2)]
    yield Figure(
        "A process that waits for its Scorer, scores once and ends", min(each.wall for each in runs), "s"
    )
    yield Figure("That first score", max(float(each.stdout) for each in runs), "ms", 20)


def _read_only_install(folder: Path) -> dict[str, str]:
    """Copies of the packages in which not even root can cache, since each `__pycache__` is a file."""
    for package in (bayou, bayou_core):
        source = Path(package.__file__).parent
        shutil.copytree(source, folder / source.name, ignore=shutil.ignore_patterns("__pycache__"))
    for module in list(folder.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    return {"PYTHONPATH": str(folder), "XDG_CACHE_HOME": str(folder / "cache"), "NUMBA_CACHE_DIR": ""}
