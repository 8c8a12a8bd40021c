"""Where a delimited file's table starts, and what separates its cells."""

import csv
import itertools
import re
import unicodedata
from collections import Counter
from typing import NamedTuple

from bayou.events.fields import loose
from bayou.files.source import Source

_SEPARATORS = "\t;,|"
"""In order of preference when they fit equally: a comma between semicolons is a decimal comma."""
_SAMPLE_ROWS = 200
_is_number = re.compile(r"\s*[+-]?[\d.,]*\d(?:[eE][+-]?\d+)?\s*").fullmatch


class Header(NamedTuple):
    separator: str
    names: list[str]
    """Empty where a column has no name, and with none such at the end."""
    width: int
    """The cells in most rows, which is more than the names if rows end in a separator."""
    lines: int
    """The lines up to and including the header."""


class _Row(NamedTuple):
    cells: list[str]
    end: int

    @property
    def filled(self) -> int:
        """A table's first column may be an index with no name."""
        return 1 + sum(map(bool, self.cells[1:]))


def find_header(source: Source, text: str) -> Header:
    lines = text.split("\n", 20 * _SAMPLE_ROWS)[:-1]
    tables = {separator: _rows(lines, separator) for separator in _SEPARATORS}
    separator = max(tables, key=lambda each: _fit(tables[each]))
    rows = tables[separator]
    if not rows:
        raise source.error("is empty")
    alone = len(rows[0].cells) == 1 and loose(rows[0].cells[0]) in map(loose, source.wanted)
    if alone or 4 * _fit(rows) <= len(rows) - 4 or not _fit(rows):
        # One column. With semicolons between cells, spreadsheets leave a comma inside one unquoted.
        return Header("\x1f", rows[0].cells[:1], 1, rows[0].end)
    header = _header_row(source, rows)
    names = [unicodedata.normalize("NFC", name) for name in header.cells]
    while not names[-1]:
        names.pop()
    if all(map(_is_number, filter(None, names))) and names[-2:] != [str(len(names) - 2), str(len(names) - 1)]:
        raise source.error("has no header: its first row must name the columns", header.end)
    if header is not rows[0]:
        source.notes.append(f"has its header on line {header.end}, and the lines above it were skipped")
    return Header(separator, names, max(len(names), _usual_width(rows)), header.end)


def _rows(lines: list[str], separator: str) -> list[_Row]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows = (_Row([cell.strip() for cell in cells], reader.line_num) for cells in reader)
    return list(itertools.islice((row for row in rows if any(row.cells)), _SAMPLE_ROWS))


def _usual_width(rows: list[_Row]) -> int:
    """The commonest, leaning to a table over the narrow rows of details above it."""
    widths = Counter(len(row.cells) for row in rows)
    return max(
        widths, key=lambda width: (widths[width] * min(width - 1, 3), widths[width], -width), default=1
    )


def _fit(rows: list[_Row]) -> int:
    """How many rows this separator splits alike, give or take one at the end of the line."""
    width = _usual_width(rows)
    return (
        sum(
            len(row.cells) == width or (len(row.cells) == width - 1 > 1 and _has_no_number(row))
            for row in rows
        )
        if width > 1
        else 0
    )


def _has_no_number(row: _Row) -> bool:
    return not any(map(_is_number, row.cells))


def _header_row(source: Source, rows: list[_Row]) -> _Row:
    """Titles, export details and group names above a table fill fewer cells than its header."""
    width = _usual_width(rows)
    most = max(row.filled for row in rows if len(row.cells) == width)
    full = [row for row in rows if 2 * row.filled > most][:10]
    label = loose(source.settings.label)
    naming = [row for row in full if source.labelled and label in map(loose, row.cells)]
    wordy = [
        row for row in itertools.takewhile(_has_no_number, full) if len(row.cells) <= width or row is full[0]
    ]
    return naming[0] if naming else max(wordy, key=lambda row: row.filled, default=full[0])
