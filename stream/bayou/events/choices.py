"""Whether "94110" is an amount or a code, and "NA" a gap or Namibia.

One value cannot say, and a partition must not decide by what it happened to see. So learning records such
a value both ways, and scoring picks the way that the merged model's statistics bear out.
"""

import weakref
from collections import Counter
from typing import TYPE_CHECKING, Any

from bayou.events.fields import CODES, MIXED, NUMBERS
from bayou.events.values import NOT_AVAILABLE, has_leading_zero, read_text

if TYPE_CHECKING:
    from bayou_core.model import BayesianNB

NUMERIC_KINDS = ("gaussian", "hurdle", "bernoulli")
_STRAY_SHARE = 0.001
"""Fewer leading zeros than this are slips, so that one odd event cannot change a field for good."""


class Choices:
    """`choose`, remembered for the latest model and keeping none alive.

    A feature known only by its strings holds codes too, as in a model that the library learned from "94110".
    """

    def __init__(self) -> None:
        self._latest: tuple[Any, int, dict[str, str]] = lambda: None, 0, {}

    def of(self, model: "BayesianNB") -> dict[str, str]:
        seen, revision, choices = self._latest
        if seen() is not model or revision != model.revision:
            strings = (name for name, kind in model.features() if kind == "categorical")
            choices = {str(name): CODES for name in strings if not model.spec.kind(name)} | choose(model)
            self._latest = weakref.ref(model), model.revision, choices
        return choices


def choose(model: "BayesianNB") -> dict[str, str]:
    """CODES, NUMBERS or MIXED for each feature that has held both numbers and strings."""
    features = model.features()
    with_strings = {name for name, kind in features if kind == "categorical"}
    choices = {}
    for name, kind in features:
        if kind in NUMERIC_KINDS and name in with_strings and isinstance(name, str):
            numbers = model.statistics(name, kind=kind).n
            choices[name] = _choice(
                numbers, count_strings(model.statistics(name, kind="categorical"), numbers)
            )
    return choices


def count_strings(categories: Any, numbers: float) -> Counter[str]:
    """The weight of strings that are also "numbers", that are "gaps", "padded" with zeros, or "words"."""
    counts: Any = Counter()
    if categories.folded:  # the values are gone, so take each number to have come as a string
        counts.update(numbers=min(categories.n, numbers), words=max(categories.n - numbers, 0))
    else:
        for value, weight in categories.counts.items():
            counts[_sort(str(value))] += weight
    return Counter(counts)


def _sort(text: str) -> str:
    number, _ = read_text(text)
    if number == number:
        return "numbers"
    if has_leading_zero(text) and text.isdigit():
        return "padded"
    return "gaps" if text.lower() in NOT_AVAILABLE else "words"


def _choice(numbers: float, strings: Counter[str]) -> str:
    mostly_words = strings["words"] + strings["padded"] > numbers
    quoted = strings["numbers"] >= 0.9 * numbers
    if quoted and (mostly_words or strings["padded"] > _STRAY_SHARE * numbers):
        return CODES
    return MIXED if mostly_words else NUMBERS
