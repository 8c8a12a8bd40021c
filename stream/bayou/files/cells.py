"""Delimited text to rows of string cells, each with the line that it starts on.

Arrow reads a block in which every line is one row. It cannot tell where a row began or that a quote was
never closed, so the csv module reads the other blocks.
"""

import csv
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayou.events.limits import RECORD_BYTES, TEXT_CHARACTERS, TOO_LARGE
from bayou.files.header import Header
from bayou.files.source import Source

Row = tuple[int, list[str] | str]
"""A line number, with the row's cells or with what is wrong with it."""
_UNCLOSED = "opens a quote that is never closed"


def read_cells(source: Source, header: Header, texts: Iterator[str]) -> Iterator[pa.RecordBatch]:
    """Batches of the header's columns, null where empty, followed by "line" and "fault"."""
    line, skip, held = header.lines + 1, header.lines, ""
    for text in itertools.chain(texts, [None]):
        block = held + (text or "")
        if skip:
            *skipped, block = block.split("\n", skip)
            skip -= len(skipped)
        if not block:
            continue
        data, count = source.encoded(block, line), block.count("\n")
        batch, held = _by_arrow(header, data, line, count), ""
        if batch is None:
            lines = [each + "\n" for each in block.split("\n")[:-1]]
            rows, count = _by_csv(header, lines, line, final=text is None)
            batch, held = _batch(header, rows), "".join(lines[count:])
        line += count
        batch = _without_filler(header, batch)
        if batch.num_rows:
            yield batch


def _by_arrow(header: Header, data: bytes, line: int, count: int) -> pa.RecordBatch | None:
    if len(data) > RECORD_BYTES or (
        b'"' in data and (data.startswith(b" ") or (b' "' in data and _spaced(header, data)))
    ):
        return None
    odd: list[Any] = []

    def set_aside(row: Any) -> str:
        odd.append(row)
        return "skip"

    names = list(map(str, range(header.width)))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data + b"\n"),  # an open quote would swallow this blank line, and the count shows it
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            check_utf8=False,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    columns = [
        column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        for column in table[:-1].columns
    ]
    named = len(header.names)
    if table.num_rows + len(odd) != count + 1 or any(
        extra.null_count < len(extra) for extra in columns[named:]
    ):
        return None
    lines = np.delete(np.arange(line, line + count), [row.number - 1 for row in odd])
    batch = pa.record_batch([*columns[:named], lines, pa.nulls(len(lines), pa.string())], _schema(header))
    if odd:
        rest = _batch(header, [(line + row.number - 1, _one_line(header, row.text + "\n")) for row in odd])
        batch = pa.concat_batches([batch, rest]).sort_by("line")
    return batch


def _spaced(header: Header, data: bytes) -> bool:
    """Whether a quoted cell may follow spaces, which Arrow would take for an unquoted one."""
    return b'  "' in data or b'\n "' in data or f'{header.separator} "'.encode() in data


def _by_csv(header: Header, lines: list[str], line: int, *, final: bool) -> tuple[list[Row], int]:
    """Rows, and the lines that they took. A row that may go on in the next block is left."""
    rows: list[Row] = []
    at = tried = 0
    while at < len(lines):
        row, used = _one_line(header, lines[at]), 1
        # After a failure the lines it covered stand alone, or stray quotes would cost quadratic time.
        if row is _UNCLOSED and at >= tried:
            reader = _reader(header, map(lines.__getitem__, range(at, len(lines))), strict=True)
            try:
                cells = next(reader)
                if not isinstance(_fitted(header, cells), str):
                    row, used = cells, reader.line_num
            except csv.Error as error:
                if "end of data" in str(error) and not final and sum(map(len, lines[at:])) <= TEXT_CHARACTERS:
                    break
            tried = at + reader.line_num - 1
        rows.append((line + at, row))
        at += used
    return rows, at


def _reader(header: Header, lines: Any, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=strict)


def _one_line(header: Header, text: str) -> list[str] | str:
    if len(text) > RECORD_BYTES:
        return TOO_LARGE
    if '"' not in text:
        return text[:-1].split(header.separator)
    reader = _reader(header, (text, ""))
    cells: list[str] = next(reader)
    return cells if reader.line_num == 1 else _UNCLOSED


def _fitted(header: Header, cells: list[str]) -> list[str] | str:
    width = len(header.names)
    if len(cells) == width:
        return cells
    if not "".join(cells[width if len(cells) > width else 0 :]).strip():
        return (cells + [""] * width)[:width]
    return f"has {len(cells)} {'cell' if len(cells) == 1 else 'cells'}, but the header has {width}"


def _schema(header: Header) -> pa.Schema:
    cells = [(str(at), pa.string()) for at in range(len(header.names))]
    return pa.schema([*cells, ("line", pa.int64()), ("fault", pa.string())])


def _batch(header: Header, rows: list[Row]) -> pa.RecordBatch:
    fitted = [row if isinstance(row, str) else _fitted(header, row) for _, row in rows]
    blank = [""] * len(header.names)
    cells = pa.array(
        itertools.chain.from_iterable(blank if isinstance(row, str) else row for row in fitted), pa.string()
    )
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    columns = [cells.take(np.arange(at, len(cells), len(blank))) for at in range(len(blank))]
    faults = [row if isinstance(row, str) else None for row in fitted]
    return pa.record_batch([*columns, [line for line, _ in rows], faults], _schema(header))


def _without_filler(header: Header, batch: pa.RecordBatch) -> pa.RecordBatch:
    """Without blank rows, and without the header again, as files joined end to end have it."""
    blank = repeated = batch["fault"].is_null()
    for name, column in zip(header.names, batch.columns, strict=False):
        cells = pc.utf8_trim(column, " \t\xa0\ufeff").fill_null("")
        blank, repeated = pc.and_(blank, pc.equal(cells, "")), pc.and_(repeated, pc.equal(cells, name))
        if not (blank.true_count or repeated.true_count):
            return batch
    return batch.filter(pc.invert(pc.or_(blank, repeated) if len(header.names) > 1 else blank))
