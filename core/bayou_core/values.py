"""Single values as users hand them over: what is missing, what is a number, what can be a key."""

import sys
from collections.abc import Hashable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from bayou_core import limits
from bayou_core.errors import BadEvent, brief

NUMBERS = (float, int, Decimal, np.bool_, Real)


def is_missing(value: object) -> bool:
    """None, NaN, NaT or `pandas.NA`."""
    if value is None or isinstance(value, str):
        return value is None
    if isinstance(value, float | np.floating | np.datetime64 | Decimal):
        return bool(value != value)
    pandas = sys.modules.get("pandas")
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def number(value: Any, field: Hashable) -> float:
    if not isinstance(value, NUMBERS):
        raise BadEvent(f"must be a number, not {brief(value)}", field)
    if not abs(plain(value)) <= limits.MAGNITUDE:
        raise BadEvent(f"must be finite and at most {limits.MAGNITUDE:g} in size, not {brief(value)}", field)
    return float(value)


def weight(value: Any, field: Hashable | None = None, what: str = "the weight") -> float:
    if not isinstance(value, NUMBERS) or is_missing(value) or not 0 <= plain(value) <= limits.WEIGHT:
        raise BadEvent(f"{what} must be a number from 0 to {limits.WEIGHT:g}, not {brief(value)}", field)
    return float(value)


def plain(value: Any) -> Any:
    """Numpy's scalars as Python's own, within tuples too."""
    if isinstance(value, np.generic):
        return value.item()
    return tuple(map(plain, value)) if type(value) is tuple else value


def spelling(value: bool | int | float) -> str:
    """A flag or a number as a category: the one text that 5 and 5.0 share with "5"."""
    return str(value).lower() if isinstance(value, bool) else str(int(value) if value % 1 == 0 else value)


def key(value: Any, what: str, field: Hashable | None = None) -> Hashable:
    """A value that is to be kept as a label or a category."""
    try:
        hash(value)
    except TypeError:
        raise BadEvent(f"{what} must be a single value, not {brief(value)}", field) from None
    return plain(value)  # type: ignore[no-any-return]


def label(value: Any) -> Hashable:
    if type(value) in (int, bool) or (type(value) is str and len(value) <= limits.NAME_LENGTH):
        return value  # type: ignore[no-any-return]
    if is_missing(value):
        raise BadEvent("the label is missing")
    if isinstance(value, str) and len(value) > limits.NAME_LENGTH:
        raise BadEvent(f"the label is longer than {limits.NAME_LENGTH:,} characters")
    if isinstance(value, float | np.floating) and np.isinf(value):
        raise BadEvent("the label is infinite")
    return key(value, "the label")
