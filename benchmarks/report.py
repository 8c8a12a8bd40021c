"""Results as text."""

import math

from benchmarks.results import Figure, Result, Run

_LINE = "{:<62} {:>17} {:>17} {:>7} {:>9} {:<5}  {}"
HEADING = _LINE.format("", "Bayou", "peer", "ratio", "target", "", "").rstrip()


def amount(value: float, unit: str = "") -> str:
    """To three significant digits, and never with an exponent."""
    places = 0 if value == round(value) else max(0, 2 - math.floor(math.log10(abs(value))))
    return f"{value:,.{places}f}{_spaced(unit)}"


def _spaced(unit: str) -> str:
    return unit if unit in ("×", "") else f" {unit}"


def cells(result: Result) -> tuple[str, ...]:
    """The work, Bayou's figure, the peer's, the ratio, the target, the verdict and the peer's name."""
    if isinstance(result, Figure):
        limit = "" if result.limit is None else f"≤ {result.limit:g}{_spaced(result.unit)}"
        return result.work, amount(result.value, result.unit), "", "", limit, result.verdict, ""
    ours, theirs = amount(result.ours, result.unit), amount(result.theirs, result.unit)
    target = "" if result.target is None else f"≥ {result.target:g}×"
    return result.work, ours, theirs, amount(result.ratio, "×"), target, result.verdict, result.peer


def line(result: Result) -> str:
    return _LINE.format(*cells(result)).rstrip()


def misses(run: Run) -> list[Result]:
    return [each for found in run.suites.values() for each in found if each.verdict.isupper()]


def tally(run: Run) -> str:
    aimed = [each for found in run.suites.values() for each in found if cells(each)[4]]
    return f"{sum(each.verdict == 'met' for each in aimed)} of {len(aimed)} targets met."


def summary(run: Run) -> str:
    missed = misses(run)
    return "\n".join([tally(run) + " Shortfalls and losses:" * bool(missed), *map(line, missed)])
