"""Event times, as seconds since the epoch. A time with no zone is in UTC."""

import functools
import re
from datetime import UTC, datetime
from typing import Any

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from bayou.events.values import NOT_AVAILABLE, NULLS, is_number
from bayou_core.errors import BadEvent, brief

AHEAD_SECONDS = 3600.0
"""How far past its record's timestamp an event's time may be. Further would age the whole model."""
AHEAD = "is more than an hour ahead of its record's timestamp; a time with no zone is read as UTC"
LATEST = 1e11
TOO_LATE = "is thousands of years from now, so it is no time"

NUMERIC_DATE = re.compile(r"(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
_ZONES = {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "CET": 1, "CEST": 2}


def from_epoch(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Seconds from seconds, ms, µs or ns, whose magnitudes do not overlap from 1973 to the year 5138."""
    size = np.abs(numbers)
    return numbers / np.where(size < 1e14, np.where(size < LATEST, 1, 1e3), np.where(size < 1e17, 1e6, 1e9))


def read_time(value: Any, name: str, day_first: bool | None = None) -> float | None:
    """Seconds, or None if the time is missing. `day_first` settles dates such as 01/02/2024.

    >>> read_time("2024-01-02T00:00:00Z", "at") == read_time("2 Jan 2024", "at") == 1704153600
    True
    """
    if isinstance(value, str):
        text = value.strip()
        if text in NULLS or text.lower() in NOT_AVAILABLE:
            return None
        if not is_number(text):
            return _from_text(text, name, day_first)
        value = float(text)
    if isinstance(value, bool | list):
        raise not_a_time(value, name)
    if not abs(value) < 1e20:
        raise BadEvent(TOO_LATE, name)
    return float(from_epoch(np.array(float(value))))


def not_a_time(value: object, name: str) -> BadEvent:
    return BadEvent(f"{brief(value)} is no time: write 2024-01-31T09:30:00Z or seconds since the epoch", name)


def _from_text(text: str, name: str, day_first: bool | None) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        if date := NUMERIC_DATE.search(text) if not text[:4].isdigit() else None:
            first, second = int(date[1]), int(date[3])
            if day_first is None and date[2] != "." and first != second and max(first, second) <= 12:
                cause = f"{brief(text)} could have the day or the month first: write it as YYYY-MM-DD"
                raise BadEvent(cause, name) from None
            day_first = day_first or date[2] == "."
        if len(text) > 64 or (parsed := _parsed(text, bool(date and day_first))) is None:
            raise not_a_time(text, name) from None
        moment = parsed
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


@functools.lru_cache(maxsize=4096)
def _parsed(text: str, day_first: bool) -> datetime | None:
    """None unless the text has a whole date, since dateutil fills any gap from its default."""
    try:
        one, other = (
            parser.parse(text, default=datetime(year, month, month), dayfirst=day_first, tzinfos=_offset)
            for year, month in ((2000, 1), (2004, 3))
        )
        one.utcoffset()  # raises for one of a day or more
        return one if one == other else None
    except (ValueError, ArithmeticError):
        return None


def _offset(zone: str | None, seconds: int | None) -> int | None:
    """Left alone, dateutil would read a zone's name by the machine's own zone."""
    if seconds is not None or zone is None:
        return seconds
    if zone not in _ZONES:
        raise ValueError(zone)
    return _ZONES[zone] * 3600
