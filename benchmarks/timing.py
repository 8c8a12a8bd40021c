"""CPU time of calls in this process, and CPU time and peak memory of commands."""

import gc
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

BAYOU = (sys.executable, "-m", "bayou")

Work = Callable[[], int]
"""Does something, and returns for how many events."""

_OUTPACED = 5
"""A peer this many times slower than another peer is timed only once."""

# A child's peak memory starts from its parent's, so a small process stands between.
_METER = """
import json, resource, subprocess, sys, time
began = time.monotonic()
done = subprocess.run(sys.argv[2:], stdout=None if sys.argv[1] else subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print("\\n" + json.dumps([used.ru_utime + used.ru_stime, time.monotonic() - began, peak / 1e6]))
sys.exit(done.returncode)
"""


def cpu(work: Work, at_least: float = 0.0) -> float:
    """CPU µs per event, over all threads, with the work repeated until it has taken `at_least` seconds."""
    gc.freeze()  # Collections still run, but do not walk the benchmark's own data.
    try:
        events, began = 0, time.process_time()
        while True:
            events += work()
            if (spent := time.process_time() - began) >= at_least:
                return spent / events * 1e6
    finally:
        gc.unfreeze()


def race(
    contenders: Mapping[str, Work], rounds: int, at_least: float = 0.0, budget: float = math.inf
) -> dict[str, float]:
    """Each contender's best CPU µs per event. They take turns, so that a noisy spell falls on all.

    After two rounds, another starts only within the `budget` of CPU seconds.
    """
    best, deadline = dict.fromkeys(contenders, math.inf), time.process_time() + budget
    for done in range(rounds):
        if done >= 2 and time.process_time() > deadline:
            break
        for name, work in contenders.items():
            best[name] = min(best[name], cpu(work, at_least))
    return best


def in_contention(peers: Mapping[str, Work]) -> dict[str, Work]:
    """The peers that might be the fastest."""
    costs = race(peers, 1) if len(peers) > 1 else dict.fromkeys(peers, 0.0)
    return {name: work for name, work in peers.items() if costs[name] <= _OUTPACED * min(costs.values())}


class Usage(NamedTuple):
    """A whole process, start-up included."""

    cpu: float
    wall: float
    megabytes: float
    stdout: str
    stderr: str


def run(*command: object, output: bool = True, environment: Mapping[str, str] | None = None) -> Usage:
    done = subprocess.run(
        [sys.executable, "-S", "-c", _METER, "y" * output, *map(str, command)],
        env=os.environ | dict(environment or {}),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    stdout, _, measured = done.stdout.rstrip().rpartition("\n")
    return Usage(*json.loads(measured), stdout, done.stderr)


@contextmanager
def running(*command: object) -> Iterator[subprocess.Popen[bytes]]:
    """A process for the length of the block. What it says is shown only if it ends by itself."""
    with tempfile.TemporaryFile() as said:
        process = subprocess.Popen(list(map(str, command)), stdout=said, stderr=said)
        try:
            yield process
        finally:
            if process.poll():
                said.seek(0)
                sys.stderr.write(said.read().decode())
            process.terminate()
            process.wait()


def until(condition: Callable[[], object], what: str, seconds: float = 120.0) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}")
        time.sleep(0.1)
