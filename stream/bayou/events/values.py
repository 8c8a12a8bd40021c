"""What a value means. Each rule sees one value alone, so every partition gives the same answer."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from bayou.events import limits
from bayou.events.fields import CATEGORY, CODES, FLAG, NUMBERS, TEXT, Field
from bayou_core.errors import BadEvent, brief
from bayou_core.limits import MAGNITUDE
from bayou_core.values import spelling

NULLS = frozenset({"", "null", "NULL", "Null"})
"""Missing in any field but free text."""
NOT_AVAILABLE = frozenset(
    {"na", "n/a", "#n/a", "nan", "none", "nil", "?", "-", "#div/0!", "#value!", "#num!"}
)
"""In lower case. Missing among numbers, and ordinary values among categories."""
FLAGS = {"true": 1.0, "false": 0.0}
LONGEST_INTEGER = 15
"""The digits that float64 always holds. A longer run of them is an id."""

_DECLARED_FLAGS = FLAGS | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
is_number = re.compile(r"[+-]?(?:[0-9]+(\.[0-9]*)?|(\.[0-9]+))(?:[eE]([+-])?[0-9]+)?").fullmatch
_amounts = re.compile(r"(?:-?(?:0|[1-9][0-9]{0,14})\.[0-9]+\n)*+").fullmatch
has_leading_zero = re.compile(r"0[0-9]").match

Reading = tuple[float, str | list[str] | None]
"""A value as a number (else NaN), and as a category, text or words (else None)."""
_MISSING: Reading = math.nan, None


class Ordinary(set[str]):
    """A bounded memo of short strings that the rules leave as they are, such as "red"."""

    def note(self, values: Sequence[Any], readings: Iterable[Reading | None]) -> None:
        if len(values) > 1000:
            return
        if len(self) > 50_000:
            self.clear()
        for value, reading in zip(values, readings, strict=True):
            unchanged = reading and reading[1] == value and isinstance(value, str) and len(value) <= 100
            if unchanged and value.lower() not in NOT_AVAILABLE and math.isnan(read_text(value)[0]):
                self.add(value)

    def has_all(self, values: Iterable[Any]) -> bool:
        try:
            return self.issuperset(values)
        except TypeError:  # lists of words
            return False


def read_feature(field: Field, value: Any) -> Reading:
    """A value that could be a number or a code is both, until `bayou.events.choices` picks one.

    >>> [read_feature(Field("x", "feature"), value) for value in ("12.50", "02134", "94110")]
    [(12.5, None), (nan, '02134'), (94110.0, '94110')]
    """
    if field.fault:
        raise BadEvent(field.fault, field.name)
    if isinstance(value, str):
        if len(value) > limits.TEXT_CHARACTERS:
            raise BadEvent(f"is longer than {limits.TEXT_CHARACTERS:,} characters", field.name)
        text = _tidy(value)
        if field.holds == TEXT:
            return math.nan, text or None
        if text in NULLS:
            return _MISSING
        if field.holds is None:
            return _chosen(field.choice, *read_text(text))
        if field.holds == CATEGORY:
            return math.nan, text.lower() if text.lower() in FLAGS else text
        value = _declared_number(field, text)
    elif isinstance(value, list):
        if value and field.holds not in (None, TEXT):
            raise BadEvent("must be a single value, not a list", field.name)
        return math.nan, value or None
    elif field.holds in (CATEGORY, TEXT):
        return math.nan, spelled(value, field.name)
    number = _as_float(value)
    if field.choice == CODES and number.is_integer() and abs(number) <= MAGNITUDE:
        return math.nan, spelled(value, field.name)
    if field.range and (number < field.range[0] or number > field.range[1]):
        raise out_of_range(field, number)
    return number, None


def read_text(text: str) -> Reading:
    """A string in a field that the settings say nothing of."""
    match = is_number(text)
    if match is None:
        flag = text.lower()
        return (FLAGS[flag], flag) if flag in FLAGS else (math.nan, text)
    number = float(text)
    if has_leading_zero(text) or abs(number) > MAGNITUDE:
        return math.nan, text
    if match.lastindex:  # a point or a signed exponent, which codes such as 12E3 lack
        return number, None
    return (math.nan, text) if len(text.lstrip("+-")) > LONGEST_INTEGER else (number, text)


def read_amounts(texts: Sequence[Any]) -> list[float] | None:
    """What `read_text` gives, several times faster, if every value is as plain as "12.50"."""
    try:
        return list(map(float, texts)) if _amounts("\n".join([*texts, ""])) else None
    except (TypeError, ValueError):
        return None


def _chosen(choice: str | None, number: float, category: Any) -> Reading:
    if choice is None or category is None:
        return number, category
    if choice == CODES:
        return math.nan, category
    is_number = number == number or (choice == NUMBERS and category.lower() in NOT_AVAILABLE)
    return number, None if is_number else category


def out_of_range(field: Field, number: float) -> BadEvent:
    low, high = field.range or (-math.inf, math.inf)
    return BadEvent(f"{number:.15g} is outside its declared range, {low:.15g} to {high:.15g}", field.name)


def spelled(value: bool | int | float, name: str) -> str:
    return spelling(value if isinstance(value, bool) else _whole(value, name))


def read_label(value: Any, name: str = "label") -> Hashable | None:
    """The class, or None for an event with no label.

    >>> [read_label(value) for value in (1, 1.0, "1", "01", "TRUE", " spam", "")]
    [1, 1, 1, '01', True, 'spam', None]
    """
    value = _single(value, name)
    if isinstance(value, str):
        category: Any
        number, category = read_text(value)
        if category in FLAGS:
            return bool(number)
        if re.fullmatch(r"-?[1-9][0-9]{0,17}", value):
            return int(value)
        if math.isnan(number) or "e" in (category or "").lower():
            return value
        value = number
    return value if value is None or isinstance(value, bool) else _whole(value, name)


def read_id(value: Any, name: str = "id") -> str | None:
    """An id as text, so that 17 on one topic meets "17" on another."""
    value = _single(value, name)
    return value if value is None or isinstance(value, str) else spelled(value, name)


def are_plain_ids(values: Sequence[Any]) -> bool:
    """Whether `read_id` would leave each of these as it is. It errs towards no."""
    try:
        text = "".join(values)
    except TypeError:
        return False
    visible = text.isascii() and text.isprintable() and " " not in text
    return visible and max(map(len, values), default=0) <= limits.NAME_CHARACTERS and NULLS.isdisjoint(values)


def read_weight(value: Any, name: str) -> float | None:
    value = _single(value, name)
    if isinstance(value, str):
        value = _declared_number(Field(name, "weight"), value)
    return None if value is None or value != value else _as_float(value)


def _tidy(text: str) -> str:
    """Strings that look alike are one value, however their accents and spaces were typed."""
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def _single(value: Any, name: str) -> Any:
    if isinstance(value, str):
        if len(value) > limits.NAME_CHARACTERS:
            raise BadEvent(f"is longer than {limits.NAME_CHARACTERS} characters", name)
        return None if (text := _tidy(value)) in NULLS else text
    if value is not None and not isinstance(value, int | float):
        raise BadEvent(f"must be a single value, not {brief(value)}", name)
    return value if value == value else None


def _declared_number(field: Field, text: str) -> float:
    if is_number(text):
        return float(text)
    flags = _DECLARED_FLAGS if field.holds == FLAG else FLAGS
    if text.lower() in flags or text.lower() in NOT_AVAILABLE:
        return flags.get(text.lower(), math.nan)
    raise BadEvent(f"must be a {'flag' if field.holds == FLAG else 'number'}, not {brief(text)}", field.name)


def _as_float(value: float) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _whole(value: int | float, name: str) -> int | float:
    if not abs(value) <= MAGNITUDE:
        raise BadEvent(f"must be finite and at most {MAGNITUDE:g} in size", name)
    return int(value) if value == int(value) else value
