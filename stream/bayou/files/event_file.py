"""A file as events for a model, or as records for a topic."""

import codecs
import contextlib
import gzip
import json
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import pyarrow as pa

from bayou.events.records import builtin, parse, plain_event
from bayou.files.delimited import read_delimited
from bayou.files.json_text import read_document, read_lines
from bayou.files.parquet import read_parquet
from bayou.files.source import BadFile, Block, Lines, Source
from bayou.settings import Settings
from bayou.spans import Spans
from bayou_core.errors import BadEvent, BadSetting

if TYPE_CHECKING:
    from bayou.events import Events, Reader

_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook: unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save the sheet as CSV",
    b"Obj\x01": "an Avro file: convert it to JSON Lines or Parquet",
}


class Records(NamedTuple):
    """Consecutive rows as JSON."""

    values: list[bytes]
    lines: Lines
    faults: dict[int, BadEvent]
    """The rows that are no JSON object. Their value is the line itself, or empty if it was a table's."""


class EventFile:
    """A file, or standard input for "-". Its format is known from its first bytes and its name.

    Column names are matched, whatever their case and spaces, to those in `settings` and `known`, the
    features of a model that is to score the file. With `labelled`, a table must have the label's column.
    `progress` is called with the share done, from 0 to 1, where that can be known.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        settings: Settings | None = None,
        *,
        known: Sequence[str] = (),
        labelled: bool = False,
        encoding: str = "utf-8",
        decimal: str | None = None,
        progress: Callable[[float], None] = lambda done: None,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise BadSetting(f"the decimal mark must be '.' or ',', not {decimal!r}")
        try:
            "".encode(encoding)
        except LookupError:
            raise BadSetting(f"no encoding is called {encoding!r}; try utf-8, cp1252 or utf-16") from None
        self.path = os.fspath(path)
        self.name = "standard input" if self.path == "-" else self.path
        self.settings = settings or Settings()
        self.unit = "line"
        """What the numbers in `lines` count: "row" once the file has proved to be Parquet."""
        self.notes: list[str] = []
        """Choices that the user should hear of, each to follow the file's name. Whole by the first rows."""
        encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        self._options = encoding, decimal, self.settings, known, labelled, self._advance
        self._progress, self._done = progress, 0.0

    def events(self, reader: "Reader") -> Iterator[tuple["Events", Lines]]:
        """Every row in order, with the line that each starts on. A bad row is among the events' faults."""
        for rows, lines, faults in self._blocks():
            for events in reader.decode(Spans.of(rows)) if isinstance(rows, list) else reader.table(rows):
                span = range(events.start, events.start + events.size)
                own = {row - events.start: fault for row, fault in faults.items() if row in span}
                for listed in (events.faults, events.batch.faults, events.flat.faults):
                    listed.update(own)
                yield events, lines[span.start : span.stop]

    def records(self) -> Iterator[Records]:
        """Every row in order as JSON, which a reader takes exactly as it takes the file's own rows."""
        for rows, lines, faults in self._blocks():
            if isinstance(rows, list):
                yield Records(rows, lines, _json_faults(rows))
            else:
                values = [b"" if row in faults else value for row, value in enumerate(_as_json(rows))]
                yield Records(values, lines, faults)

    def _advance(self, done: float) -> None:
        self._done = max(self._done, done)  # a table may have to be scanned again
        self._progress(self._done)

    def _blocks(self) -> Iterator[Block]:
        self._done = 0.0
        try:
            with contextlib.ExitStack() as stack:
                yield from (block for block in self._read(stack) if len(block.lines))
            self._advance(1.0)
        except (OSError, EOFError, zlib.error, UnicodeError, pa.ArrowException) as error:
            raise BadFile(
                f"{self.name}: cannot be read: {getattr(error, 'strerror', None) or error}"
            ) from None

    def _read(self, stack: contextlib.ExitStack) -> Iterator[Block]:
        raw: Any = sys.stdin.buffer if self.path == "-" else stack.enter_context(open(self.path, "rb"))  # noqa: SIM115
        size = os.fstat(raw.fileno()).st_size if self.path != "-" and raw.seekable() else 0
        stream: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        start = stream.peek(4096)
        self.notes.clear()
        source = Source(
            self.name, stream, *self._options, lambda: raw.tell() / size if size else 0, self.notes
        )
        if other := _OTHER_FORMATS.get(start[:4]):
            raise source.error(f"is {other}")
        suffix = Path(self.path.lower().removesuffix(".gz")).suffix
        opening = start.decode(source.encoding, "ignore").lstrip()
        is_json = opening[:1] in ("{", "[") and suffix not in (".csv", ".tsv")
        if is_json or suffix in (".json", ".jsonl", ".ndjson"):
            return (read_lines if _is_json_lines(opening, suffix) else read_document)(source, source.text())
        is_parquet = start[:4] == b"PAR1" and suffix not in (".csv", ".tsv")
        if not size or (is_parquet and stream is not raw):  # both formats need to seek
            source.stream = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, source.stream)
        self.unit = "row" if is_parquet else "line"
        return read_parquet(source) if is_parquet else read_delimited(source)


def _is_json_lines(opening: str, suffix: str) -> bool:
    """An indented object has a key at the start of its second line, where JSON Lines has a new object."""
    first, second, *_ = [*(line.strip() for line in opening.splitlines() if line.strip()), "", ""]
    if first.startswith("["):
        return suffix in (".jsonl", ".ndjson") and second.startswith("{") and first.endswith("]")
    goes_on = second.startswith('"') or (first.endswith("[") and suffix == ".json")
    return not (first.startswith("{") and not first.endswith("}") and goes_on)


def _json_faults(records: list[bytes]) -> dict[int, BadEvent]:
    faults = {}
    for row, record in enumerate(records):
        try:
            parse(record)
        except BadEvent as fault:
            faults[row] = BadEvent(fault.cause)
    return faults


def _as_json(table: pa.RecordBatch) -> Iterator[bytes]:
    encode, names = msgspec.json.Encoder(enc_hook=builtin).encode, table.schema.names
    whole = not any(column.null_count for column in table.columns)
    for cells in zip(*map(_cells, table.columns), strict=True):
        if whole and b":null" not in (record := encode(dict(zip(names, cells)))):  # noqa: B905
            yield record
            continue
        event = {
            name: cell for name, cell in zip(names, cells, strict=True) if cell is not None and cell == cell
        }
        record = encode(event)
        # msgspec writes infinity as null, which would hide a bad value.
        yield json.dumps(plain_event(event)).encode() if b":null" in record else record


def _cells(column: pa.Array) -> list[Any]:
    """Whole numbers are written without a point, as the file had them."""
    if pa.types.is_floating(column.type):
        with contextlib.suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())
    cells: list[Any] = column.to_pylist(maps_as_pydicts="lossy" if pa.types.is_nested(column.type) else None)
    return cells
