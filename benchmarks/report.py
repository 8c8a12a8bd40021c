"""Results as lines on a terminal, and as the tables and the chart of the manual's page."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.results import Comparison, Figure, Result, Run

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"


def amount(value: float, unit: str = "") -> str:
    """To three significant digits, and never with an exponent."""
    places = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    text = f"{value:,.{0 if value == round(value) else places}f}"
    return text + (unit if unit in ("×", "%", "") else f" {unit}")


def cells(result: Result) -> list[str]:
    if isinstance(result, Figure):
        limit = "" if result.limit is None else f"≤ {result.limit:g}{amount(0, result.unit)[1:]}"
        return [result.work, amount(result.value, result.unit), limit, result.verdict]
    ours, theirs = amount(result.ours, result.unit), amount(result.theirs, result.unit)
    target = "" if result.target is None else f"≥ {result.target:g}×"
    return [result.work, ours, result.peer, theirs, amount(result.ratio, "×"), target, result.verdict]


def line(result: Result) -> str:
    if isinstance(result, Figure):
        return "{:<58} {:>11} {:>30} {}".format(*cells(result)).rstrip()
    return "{0:<58} {1:>11} {3:>11} {4:>9} {5:>8} {6:<5}  {2}".format(*cells(result))


def summary(run: Run) -> str:
    results = [(suite, each) for suite, found in run.suites.items() for each in found]
    met = sum(each.verdict == "met" for _, each in results)
    aimed = sum(bool(cells(each)[-2]) for _, each in results)
    missed = [f"{line(each)}  [{suite}]" for suite, each in results if each.verdict.isupper()]
    return "\n".join([f"{met} of {aimed} targets met." + " Shortfalls and losses:" * bool(missed), *missed])
