"""Notes on features that a model is probably reading in the wrong way, each with the setting to use."""

import math
import re
import shlex
import unicodedata
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from bayou.events.choices import NUMERIC_KINDS, choose, count_strings
from bayou.events.fields import CODES
from bayou_core import limits
from bayou_core.errors import brief

if TYPE_CHECKING:
    from bayou_core.model import BayesianNB

_ENOUGH = 50
"""Events needed before a field's values say much."""
_WILD = 10
"""Standard deviations from the mean. A normal sample never reaches it."""
_EPOCHS = [(9.4e8 * scale, 2.6e9 * scale) for scale in (1, 1e3, 1e6, 1e9)]
"""About 2000 to 2050, in seconds, ms, µs and ns."""
_named_as_id = re.compile(r"(?i:(?:^|[^a-z])(?:id|uuid|guid|index|offset))$|[a-z]I[dD]$").search
_is_date = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?(?:$|[T ])|\d\d?[./-]\d\d?[./-]\d{4}").match


class Note(NamedTuple):
    field: str
    topic: str
    """One of "id", "timestamp", "text", "folded", "mixed", "quoted", "wild" and "spelling"."""
    finding: str
    setting: str
    """The remedy: usually a flag for `bayou learn` or `bayou evaluate`, quoted for a shell."""

    def __str__(self) -> str:
        return f"{self.field!r} {self.finding}; use {self.setting}"


def advise(model: "BayesianNB") -> list[Note]:
    """At most one note on the classes, and then one for each feature, by name."""
    kinds: dict[str, list[str]] = {}
    for name, kind in model.features():
        if isinstance(name, str):
            kinds.setdefault(name, []).append(kind)
    choices = choose(model)
    notes = (next(_notes(model, name, kinds[name], choices.get(name)), None) for name in sorted(kinds))
    return [*_spellings("(label)", model.classes, "classes"), *filter(None, notes)]


def _notes(model: "BayesianNB", name: str, kinds: list[str], choice: str | None) -> Iterator[Note]:
    found = {kind: model.statistics(name, kind=kind) for kind in kinds}
    numbers = next((found[kind] for kind in NUMERIC_KINDS if kind in found), None)
    strings, words = found.get("categorical"), found.get("text")
    declared = model.spec.kind(name) is not None
    if numbers and numbers.n >= _ENOUGH and choice != CODES:
        if not declared:
            yield from _numeric_roles(name, numbers)
        if "bernoulli" not in found:
            yield from _wild(name, numbers, declared)
    if strings and numbers and choice != CODES:
        yield from _mixed(name, numbers, strings)
    elif strings and strings.folded:
        finding = f"has over {limits.CATEGORIES:,} distinct values, as ids and free text do, so it was folded"
        yield Note(name, "folded", finding, f"{_flag('ignore', name)} or {_kind(name, 'text')}")
    elif strings and strings.n >= _ENOUGH and not declared:
        yield from _string_roles(name, strings)
    if words and (strings or numbers):
        yield Note(name, "mixed", "holds both lists of words and single values", _kind(name, "text"))
    if words and words.folded:
        finding = f"has over {limits.WORDS:,} distinct words, as lists of ids do, so it was folded"
        yield Note(name, "folded", finding, _flag("ignore", name))
    if strings and not strings.folded:
        yield from _spellings(name, strings.counts, "categories")


def _spellings(name: str, values: Iterable[Hashable], what: str) -> Iterator[Note]:
    """Codes can differ by case alone, so only their owner can say whether two such values are one."""
    seen: dict[str, str] = {}
    for value in values:
        if isinstance(value, str):
            first = seen.setdefault(unicodedata.normalize("NFKC", value).casefold().rstrip("."), value)
            if first != value:
                finding = f"has both {brief(first)} and {brief(value)}, which count as two {what}"
                yield Note(name, "spelling", finding, "one spelling in the data, if they mean the same")
                return


def _numeric_roles(name: str, numbers: Any) -> Iterator[Note]:
    low, high = numbers.minimum, numbers.maximum
    # n consecutive integers have the variance (n² − 1) / 12.
    counter = high - low + 1 == numbers.n and math.isclose(numbers.variance, (numbers.n**2 - 1) / 12)
    if any(start <= low < high <= end for start, end in _EPOCHS) and not _named_as_id(name):
        yield _timestamp(name)
    elif counter or (_named_as_id(name) and low.is_integer() and high.is_integer() and high - low > 1):
        setting = _flag("ignore", name) + ("" if counter else f" or {_kind(name, 'categorical')}")
        yield Note(name, "id", "looks like an id, but is modelled as a quantity", setting)


def _wild(name: str, numbers: Any, declared: bool) -> Iterator[Note]:
    """Reported when the furthest value alone gives a good part of the variance."""
    extreme = max(numbers.minimum, numbers.maximum, key=lambda end: abs(end - numbers.mean))
    square = (extreme - numbers.mean) ** 2
    if numbers.variance <= 0 or square < min(_WILD**2, numbers.n / 2) * numbers.variance:
        return
    share = square / (numbers.variance * numbers.n)
    if (
        0.1 <= share <= 1.001 and numbers.n - numbers.zeros >= _ENOUGH
    ):  # above 1, it was forgotten or unlearned
        setting = _flag("range", f"{name}=LOW:HIGH")
        if numbers.minimum > 0 and not declared:
            setting += f" or {_kind(name, 'lognormal')}"
        finding = (
            f"owes its spread to a few wild values: {extreme:.6g} alone gives {share:.0%} of its variance"
        )
        yield Note(name, "wild", finding, setting)


def _mixed(name: str, numbers: Any, strings: Any) -> Iterator[Note]:
    counts = count_strings(strings, numbers.n)
    setting = f"{_kind(name, 'gaussian')} or {_kind(name, 'categorical')}"
    if others := counts["words"] + counts["padded"]:
        yield Note(name, "mixed", f"holds {numbers.n:,.0f} numbers and {others:,.0f} other strings", setting)
    elif counts["numbers"] and numbers.maximum > 1:
        yield Note(
            name, "quoted", "holds whole numbers in quotes, scored as amounts and not as codes", setting
        )


def _string_roles(name: str, strings: Any) -> Iterator[Note]:
    values = [str(value) for value in strings.counts]
    varied = len(values) >= _ENOUGH / 2
    if 2 * sum(1 for value in values if _is_date(value)) > len(values):
        yield _timestamp(name)
    elif (
        varied
        and 5 * len(values) > strings.n
        and sum(value.count(" ") for value in values) >= 2 * len(values)
    ):
        yield Note(
            name, "text", "looks like free text, but each whole value is one category", _kind(name, "text")
        )
    elif varied and len(values) > 0.9 * strings.n:
        yield Note(name, "id", "looks like an id, since nearly every value is new", _flag("ignore", name))


def _timestamp(name: str) -> Note:
    setting = f"{_flag('time', name)} or {_flag('ignore', name)}"
    return Note(name, "timestamp", "looks like a timestamp, whose values will not come again", setting)


def _kind(name: str, kind: str) -> str:
    return _flag("kind", f"{name}={kind}")


def _flag(flag: str, value: str) -> str:
    return f"--{flag} {shlex.quote(value)}"
