"""What a column of text cells holds, judged by all of its cells."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayou.events.times import NUMERIC_DATE, read_time
from bayou.events.values import FLAGS, LONGEST_INTEGER, NOT_AVAILABLE, NULLS
from bayou_core.errors import BadEvent, brief

_MISSING = pa.array(sorted({*NOT_AVAILABLE, *map(str.lower, NULLS)}))
_CODE = rf"^(?:0[0-9]|[+-]?[0-9]{{{LONGEST_INTEGER + 1},}}$|[0-9]+e[0-9]{{3,}}$)"
_GROUPED = r"[1-9][0-9]{{0,2}}(?:[{0} ']{1})+|[1-9][0-9]?(?:[{0}][0-9]{{2}})+[{0}]{1}"
_NUMBERS = {
    mark: rf"^[+-]?(?:(?:(?:[0-9]+|{_GROUPED.format(other, '[0-9]{3}')})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    r"(?:e[+-]?[0-9]+)?|inf|infinity)$"
    for mark, other in (".,", ",.")
}
"""A number under each decimal mark, with its thousands grouped by the other."""
_WITH_UNIT = r"^[+-]?[0-9][0-9.,]* ?[\pL°][\pL/²³]{0,7}$"
_DECORATED = r"[\p{Sc}%()−’\x{a0}\x{202f}]|[0-9]-$"
_TIDYING = (
    ("−", "-"),
    ("’", "'"),
    (r"[\x{a0}\x{202f}]", " "),
    (r" ?\p{Sc} ?", ""),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*[0-9])-$", r"-\1"),
    (r" ?%$", "e-2"),
)


def plain_numbers(cells: pa.Array, mark: str) -> pa.Array | None:
    """The cells as float64, if each is plainly a number. This spares most columns any other look."""
    if mark == ",":
        if pc.match_substring(cells, ".").true_count:
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if cells.null_count == len(cells):
        return numbers
    if not all(abs(end) < 10**LONGEST_INTEGER for end in pc.min_max(numbers).as_py().values()):
        return None
    offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)
    data = np.frombuffer(cells.buffers()[2], np.uint8)
    second = data.take(offsets[:-1] + 1, mode="clip") - ord("0")
    padded = (data.take(offsets[:-1], mode="clip") == ord("0")) & (second < 10) & (np.diff(offsets) > 1)
    return None if padded.any() else numbers


class Tally:
    """How many cells of each sort a column has, with the first of each."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.first: dict[str, tuple[int, str]] = {}

    def add(self, cells: pa.Array, lines: pa.Array) -> None:
        encoded = cells.dictionary_encode()
        values = _tidied(encoded.dictionary)
        counts = np.bincount(encoded.indices.drop_null().to_numpy(), minlength=len(values))
        present, flag = ~_among(values, _MISSING), _among(values, pa.array(FLAGS))
        point, comma = (_matches(values, _NUMBERS[mark]) for mark in ".,")
        number = point | comma
        stray = present & ~number
        sorts = {
            "number": number,
            "flag": flag,
            "stray": stray,
            ".": point & ~comma,
            ",": comma & ~point,
            "code": number & _matches(values, _CODE),
            "either": point & comma & _matches(values, "[.,]"),
            "comma": point & comma & _matches(values, ","),
            "unit": stray & _matches(values, _WITH_UNIT),
        }
        for sort, chosen in sorts.items():
            self.counts[sort] += int(counts[chosen].sum())
            if self.counts[sort] and sort not in self.first:
                value = encoded.dictionary[int(chosen.argmax())]
                self.first[sort] = lines[pc.index(cells, value).as_py()].as_py(), value.as_py()

    @property
    def is_flags(self) -> bool:
        return 0 < self.counts["flag"] == self.counts["stray"] and not self.counts["number"]

    @property
    def is_numbers(self) -> bool:
        return self.counts["number"] > self.counts["stray"] and not self.counts["code"]

    def example(self, sort: str) -> str:
        line, value = self.first[sort]
        return f"{brief(value)} on line {line}"


def as_flags(cells: pa.Array) -> pa.Array:
    values = _tidied(cells)
    return pc.if_else(pc.is_in(values, _MISSING), None, pc.equal(values, "true"))


def as_numbers(cells: pa.Array, mark: str, *, mixed: bool) -> pa.Array:
    """Float64; or, in a mixed column, strings in which the numbers are spelled as JSON spells them."""
    encoded = cells.dictionary_encode()
    values = _tidied(encoded.dictionary)
    digits = pc.if_else(pc.match_substring_regex(values, _NUMBERS[mark]), values, None)
    for grouping in " '" + ",."[mark == ","]:
        digits = pc.replace_substring(digits, grouping, "")
    digits = pc.replace_substring(digits, mark, ".")
    if mixed:
        result = pc.if_else(pc.is_in(values, _MISSING), None, pc.coalesce(digits, encoded.dictionary))
    else:
        result = digits.cast(pa.float64())
    return result.take(encoded.indices)


class DateOrder:
    """Whether a column's dates such as 01/02/2024 have the day first, if any of them shows it."""

    def __init__(self) -> None:
        self._seen: set[bool] = set()

    def add(self, cells: pa.Array) -> None:
        dates = filter(
            None, map(NUMERIC_DATE.match, pc.utf8_trim_whitespace(cells).unique().drop_null().to_pylist())
        )
        self._seen |= {int(date[1]) > 12 for date in dates if max(int(date[1]), int(date[3])) > 12}

    def settled(self, cells: pa.Array) -> pa.Array:
        """The cells with such dates in seconds since the epoch."""
        if len(self._seen) != 1:
            return cells
        encoded = cells.dictionary_encode()
        return pa.array(map(self._seconds, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)

    def _seconds(self, text: str) -> str:
        try:
            return (
                repr(read_time(text, "", day_first=True in self._seen)) if NUMERIC_DATE.search(text) else text
            )
        except BadEvent:
            return text  # the reader will reject its row


def _tidied(cells: pa.Array) -> pa.Array:
    """In lower case, and without the currency signs, brackets and the like of a formatted number."""
    values = pc.ascii_lower(pc.utf8_trim_whitespace(cells))
    if pc.match_substring_regex(values, _DECORATED).true_count:
        for pattern, replacement in _TIDYING:
            values = pc.replace_substring_regex(values, pattern, replacement)
    return values


def _matches(values: pa.Array, pattern: str) -> Any:
    return pc.match_substring_regex(values, pattern).to_numpy(zero_copy_only=False)


def _among(values: pa.Array, chosen: pa.Array) -> Any:
    return pc.is_in(values, chosen).to_numpy(zero_copy_only=False)
