"""CSV and TSV. A column's type depends on all of its cells, so rows wait in a temporary file until then."""

import csv
import functools
import itertools
import tempfile
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from bayou.events.fields import CATEGORY, FEATURE, FLAG, NUMBER, TEXT, Fields
from bayou.events.limits import FIELDS, RECORD_BYTES, TOO_WIDE
from bayou.files.cells import read_cells
from bayou.files.column_types import DateOrder, Tally, as_flags, as_numbers, plain_numbers
from bayou.files.header import find_header
from bayou.files.source import READ_BYTES, Block, Source, whole_lines
from bayou_core.errors import BadEvent, brief

Convert = Any
"""From a column of the spool to the column that the reader gets."""
_SAMPLE_CHARACTERS = 1 << 20
_SERIAL_DAYS = (
    "has times that look like a spreadsheet's day numbers, but numbers are read as seconds: "
    "if they are days, save the column as dates"
)


def read_delimited(source: Source) -> Iterator[Block]:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * RECORD_BYTES))
    with tempfile.TemporaryFile() as spool:
        table = _Table(source)
        while not table.scan(spool):
            pass  # rarely, and at most three times
        converters = table.converters()
        size = spool.tell()
        spool.seek(0)
        for batch in pa.ipc.open_stream(spool) if size else ():
            columns = [convert(batch.column(at)) for at, convert in converters.items()]
            causes = batch["fault"]
            rows = pc.indices_nonzero(causes.is_valid()).to_pylist()
            faults = dict(zip(rows, map(BadEvent, causes.drop_null().to_pylist()), strict=True))
            yield Block(
                pa.record_batch(columns, list(table.names.values())), batch["line"].to_numpy(), faults
            )
            source.advance(0.5 + 0.5 * spool.tell() / size)


class _Table:
    def __init__(self, source: Source) -> None:
        self._source = source
        source.stream.seek(0)
        start = next(_gathered(whole_lines(source.text()), _SAMPLE_CHARACTERS))
        source.encoded(start, 1)
        self._header = header = find_header(source, start)
        if len(header.names) > FIELDS:
            raise source.error(TOO_WIDE)
        named = {at: name or f"column {at + 1}" for at, name in enumerate(header.names) if name or at}
        self.names = dict(zip(named, source.matched(list(named.values())), strict=True))
        if 0 not in named:
            source.notes.append("has a first column with no name, which was skipped as an index")
        resolve = Fields(source.settings).of
        self._fields = {at: resolve(name) for at, name in self.names.items()}
        self._judged = [
            at
            for at, field in self._fields.items()
            if field.holds not in (CATEGORY, TEXT) and field.use != "id"
        ]
        self._plain = set(self._judged)
        self._plain_mark = source.decimal or "."
        self._tallies: dict[int, Tally] = {}
        self._points = Tally()
        """Of the plain numbers that have a point, until one shows it to be the decimal mark."""
        self._dates = DateOrder()
        self._is_first_block = True

    def _texts(self) -> Iterator[str]:
        self._source.stream.seek(0)
        # A block costs a few calls per column, so a wide table takes more text at a time.
        least = READ_BYTES * min(1 + self._header.width // 200, 4) // 2
        return _gathered(whole_lines(self._source.text()), least)

    def scan(self, spool: IO[bytes]) -> bool:
        """Spool the rows, with plain numbers as float64. False if that proved wrong for some column.

        The next scan then keeps that column as text. A decimal comma anywhere starts every column
        afresh, since 1.234 may then be over a thousand.
        """
        spool.seek(0)
        spool.truncate()
        self._tallies = {at: Tally() for at in self._judged}
        self._points = Tally()
        writer, schema, whole = None, None, True
        for batch in _without_totals(read_cells(self._source, self._header, self._texts())):
            columns = batch.columns
            for at, tally in self._tallies.items():
                if (
                    at in self._plain
                    and (numbers := plain_numbers(columns[at], self._plain_mark)) is not None
                ):
                    self._tally_points(columns[at], batch["line"])
                    columns[at] = numbers
                    continue
                self._plain.discard(at)
                tally.add(columns[at], batch["line"])
                if self._fields[at].use == "time":
                    self._dates.add(columns[at])
            if self._plain_mark == "." and self._file_mark() == ",":
                self._plain, self._plain_mark = set(self._judged), ","
                return False
            batch = pa.record_batch(columns, batch.schema.names)
            if writer is None:
                writer, schema = pa.ipc.new_stream(spool, batch.schema), batch.schema
            if whole := whole and batch.schema == schema:
                writer.write_batch(batch)
            self._source.advance(0.5 * self._source.position())
        if writer:
            writer.close()
        return whole

    def _tally_points(self, cells: pa.Array, lines: pa.Array) -> None:
        if self._header.separator == ";" and not self._points.counts["."]:
            pointed = pc.match_substring(cells, ".")
            if pointed.true_count:
                self._points.add(cells.filter(pointed), lines.filter(pointed))

    def _note_points(self) -> None:
        """Semicolons go with decimal commas, so 77.516 may be over a thousand unless something shows it."""
        numeric = [tally for tally in (self._points, *self._tallies.values()) if tally.is_numbers]
        open_ = [tally for tally in numeric if tally.counts["either"] and not tally.counts["comma"]]
        if open_ and self._header.separator == ";" and not any(tally.counts["."] for tally in numeric):
            self._source.notes.append(
                f"has numbers such as {open_[0].example('either')}, whose point was read as a decimal mark; "
                "if it marks thousands, give --decimal ,"
            )

    def _file_mark(self) -> str | None:
        """The decimal mark that the file's columns of numbers show, if they agree."""
        numeric = [tally for tally in self._tallies.values() if tally.is_numbers]
        marks = {mark for mark in ".," for tally in numeric if tally.counts[mark]} | {self._plain_mark} - {
            "."
        }
        agreed = len(marks) == 1 and self._header.separator != ","
        return self._source.decimal or (marks.pop() if agreed else None)

    def converters(self) -> dict[int, Convert]:
        if (file_mark := self._file_mark()) is None:
            self._note_points()
        return {at: self._converter(at, file_mark) for at in self.names}

    def _converter(self, at: int, file_mark: str | None) -> Convert:
        field, tally, name = self._fields[at], self._tallies.get(at), brief(self.names[at])
        if tally is None:
            return pc.utf8_trim_whitespace
        if at in self._plain:
            return self._checked_times if field.use == "time" else lambda numbers: numbers
        if tally.is_flags:
            return as_flags
        if not (tally.is_numbers or field.holds in (NUMBER, FLAG)):
            if (
                field.use == FEATURE
                and tally.counts["unit"] > 0.9 * tally.counts["stray"] > tally.counts["code"]
            ):
                self._source.notes.append(
                    f"has units in column {name}, such as {tally.example('unit')}, "
                    "so it was read as categories"
                )
            return self._dates.settled if field.use == "time" else pc.utf8_trim_whitespace
        mark = self._mark(tally, file_mark, name)
        other = "," if mark == "." else "."
        odd = [sort for sort in ("stray", other) if tally.counts[sort]]
        if odd and field.use == FEATURE and not field.holds:
            self._source.notes.append(
                f"has numbers in column {name}, but also {tally.example(odd[0])}, which was read as a "
                f"category; to reject such rows, use --kind {field.name}=gaussian"
            )
        return functools.partial(as_numbers, mark=mark, mixed=bool(odd))

    def _checked_times(self, numbers: pa.Array) -> pa.Array:
        ends = pc.min_max(numbers).as_py().values()
        if all(30_000 < (end or 0) < 60_000 for end in ends) and self._is_first_block:
            self._source.notes.append(_SERIAL_DAYS)
        self._is_first_block = False
        return numbers

    def _mark(self, tally: Tally, file_mark: str | None, name: str) -> str:
        """The column's own evidence, else the file's, else the custom that goes with its separator."""
        counts, separator = tally.counts, self._header.separator
        if self._source.decimal:
            return self._source.decimal
        if counts["."] or counts[","]:
            return "." if counts["."] >= counts[","] else ","
        if file_mark or not counts["comma"] or separator == ",":
            return file_mark or "."
        if separator == ";" and counts["comma"] == counts["either"]:
            return ","
        raise self._source.error(
            f"{tally.example('comma')} in column {name} could have a decimal comma or a thousands comma: "
            "say which with --decimal , or --decimal ."
        )


def _gathered(chunks: Iterator[str], least: int) -> Iterator[str]:
    """Large pieces, however little each read returned."""
    pieces, size = [], 0
    for chunk in chunks:
        pieces.append(chunk)
        size += len(chunk)
        if size >= least:
            yield "".join(pieces)
            pieces, size = [], 0
    yield "".join(pieces)


def _without_totals(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A last row that starts with "Total", where the rows before it do not, becomes a bad row."""
    seen = rows = 0
    for batch, following in itertools.pairwise(itertools.chain(batches, [None])):
        assert batch is not None
        totals = pc.match_substring_regex(batch.column(0), r"(?i)^\s*(grand )?totals?:?\s*$")
        seen, rows = seen + totals.true_count, rows + batch.num_rows
        if following is None and seen == 1 < rows and totals[-1].as_py() and batch.num_columns > 3:
            row = {"line": batch["line"][-1].as_py(), "fault": "holds totals, so it is no event"}
            batch = pa.concat_batches([batch[:-1], pa.RecordBatch.from_pylist([row], batch.schema)])
        yield batch
