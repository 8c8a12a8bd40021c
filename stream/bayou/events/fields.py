"""What each dotted name is for: a role, a feature, or nothing."""

import fnmatch
import functools
import re
from typing import NamedTuple

from bayou.events import limits
from bayou.settings import Settings
from bayou_core.errors import BadEvent

FEATURE, IGNORED, OUTSIDE = "feature", "ignored", "outside"
NUMBER, FLAG, CATEGORY, TEXT = "number", "bernoulli", "categorical", "text"
CODES, NUMBERS, MIXED = "codes", "numbers", "mixed"


class Field(NamedTuple):
    name: str
    """As the model knows it, which is without the path of the features object."""
    use: str
    """A role, FEATURE, IGNORED, or OUTSIDE the features object."""
    holds: str | None = None
    """NUMBER, FLAG, CATEGORY or TEXT if the settings say so."""
    range: tuple[float, float] | None = None
    rank: int = 0
    """Of several fields that match one role, the lowest rank wins."""
    fault: str | None = None
    """What is wrong with any value under this name."""
    inside: bool = True
    """Whether it lies in the features object."""
    choice: str | None = None
    """CODES, NUMBERS or MIXED when scoring with a model that has seen both numbers and strings here."""
    takes_any_number: bool = False
    takes_any_string: bool = False
    """Whether a number, or an ordinary string, needs no rule on its way to the model."""


def loose(name: str) -> str:
    """A name without its letter case and spacing.

    >>> loose(" Is Fraud") == loose("is_fraud")
    True
    """
    return re.sub(r"[\s_-]+", "_", name.strip()).casefold()


class Fields:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.prefix = f"{settings.features}." if settings.features else ""
        # A pattern that matches an object also takes all that is in it.
        patterns = [fnmatch.translate(each + tail) for each in settings.ignore for tail in ("", ".*")]
        patterns += [rf"{re.escape(each)}\Z" for each in settings.ignore]
        self._ignored = re.compile("|".join(patterns) or "(?!)").match
        self.of = functools.lru_cache(maxsize=1 << 16)(self._resolve)

    def featureless(self) -> BadEvent:
        return BadEvent("is missing, and the features are read from it", self._settings.features)

    def _resolve(self, path: str) -> Field:
        inside = path.startswith(self.prefix) or path == self._settings.features
        name = path.removeprefix(self.prefix)
        if role := self._role(path, name):
            return role._replace(inside=inside)
        if not inside:
            return Field(path, OUTSIDE, inside=False)
        kind = self._settings.spec.kind(name)
        if kind == "ignore" or self._ignored(name) or self._ignored(path):
            return Field(name, IGNORED)
        if len(path) > limits.NAME_CHARACTERS:
            return Field(name, FEATURE, fault=f"has a name of over {limits.NAME_CHARACTERS} characters")
        bounds = self._settings.ranges.get(name)
        holds = kind if kind in (FLAG, CATEGORY, TEXT) else NUMBER if kind or bounds else None
        numbers, strings = not bounds and holds not in (CATEGORY, TEXT), holds in (None, CATEGORY)
        return Field(name, FEATURE, holds, bounds, takes_any_number=numbers, takes_any_string=strings)

    def _role(self, path: str, name: str) -> Field | None:
        """A role's path counts from the event's root, or else from the features object."""
        roles = self._settings.roles.items()
        for rank, spelled in enumerate((path, name)):
            for role, wanted in roles:
                if spelled == wanted:
                    return Field(path, role, rank=rank)
        if name in self._declared:
            return None
        for spelled in (path, name):
            for role, wanted in roles:
                # As names of one letter, y and Y are two things.
                if len(wanted) > 1 and loose(spelled) == loose(wanted):
                    return Field(path, role, rank=2)
                if spelled.startswith(wanted + "."):
                    return Field(wanted, role, rank=3, fault=f"is the {role}, so it must be a single value")
        return None

    @functools.cached_property
    def _declared(self) -> frozenset[str]:
        return frozenset(self._settings.declared)
