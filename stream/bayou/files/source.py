"""What every file format shares: its bytes, its text, and the blocks of rows that it yields."""

import codecs
import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayou.events.fields import loose
from bayou.events.limits import RECORD_BYTES
from bayou.settings import Settings
from bayou_core.errors import BadEvent, BayouError, brief

Lines = NDArray[np.int64]
READ_BYTES = 1 << 21


class BadFile(BayouError, ValueError):
    """A file cannot be read at all, or not without guessing."""


class Block(NamedTuple):
    rows: Any
    """An Arrow record batch, or a list of JSON records."""
    lines: Lines
    faults: dict[int, BadEvent]
    """The rows that the format could not read. They hold no values."""


@dataclass
class Source:
    """An open file, and what its reader is told."""

    name: str
    stream: BinaryIO
    encoding: str
    decimal: str | None
    settings: Settings
    known: Sequence[str]
    """The features of the model that is to score the file."""
    labelled: bool
    advance: Callable[[float], None]
    position: Callable[[], float]
    """The share of the file's bytes read so far."""
    notes: list[str] = field(default_factory=list)

    def error(self, cause: str, line: int | None = None) -> BadFile:
        return BadFile(f"{self.name}{'' if line is None else f', line {line}'}: {cause}")

    def text(self) -> Iterator[str]:
        """The text as it arrives, with newline for any line end, and bad bytes kept as surrogates."""
        decoder = codecs.getincrementaldecoder(self.encoding)("surrogateescape")
        newlines = io.IncrementalNewlineDecoder(decoder, translate=True)
        while data := self.stream.read1(READ_BYTES):  # type: ignore[attr-defined]
            yield newlines.decode(data)
        yield newlines.decode(b"", final=True)

    def encoded(self, text: str, first_line: int) -> bytes:
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            raise self.error(
                f"is not {self.encoding.removesuffix('-sig')} text: save it as UTF-8, or name its encoding, "
                "such as --encoding cp1252 or --encoding utf-16",
                first_line + text.count("\n", 0, error.start),
            ) from None

    @property
    def wanted(self) -> list[str]:
        settings = self.settings
        return [*settings.roles.values(), *settings.declared, *settings.ignore, *self.known]

    def matched(self, header: Sequence[str]) -> list[str]:
        """Column names as the settings or the model spell them, whatever their case and spaces here."""
        wanted, present = set(self.wanted), set(header)
        spelling = {loose(name): name for name in reversed(self.wanted) if name not in present}
        names = [name if name in wanted else spelling.pop(loose(name), name) for name in header]
        if len(present) < len(header):
            twice = Counter(header).most_common(1)[0][0]
            raise self.error(f"two columns are called {brief(twice)}")
        reached = {*names, *(name.removeprefix(f"{self.settings.features}.") for name in names)}

        def is_absent(path: str) -> bool:
            return (
                path not in reached
                and path.split(".")[0] not in reached
                and self.settings.features not in reached
            )

        for role, path in self.settings.roles.items():
            if self.labelled and role != "id" and is_absent(path):
                listed = ", ".join(map(brief, header[:40])) + (", ..." if header[40:] else "")
                raise self.error(
                    f"has no {role} column {brief(path)}; name one with --{role}. It has {listed}"
                )
        self.notes += [f"has no column {brief(name)}" for name in self.settings.declared if is_absent(name)]
        return names


def whole_lines(chunks: Iterable[str]) -> Iterator[str]:
    """The same text in pieces that end at a line end. A line past the limit is cut, and stays past it."""
    rest: list[str] = []
    held = 0
    for chunk in chunks:
        end = chunk.rfind("\n") + 1
        if end:
            yield "".join([*rest, chunk[:end]])
            rest, held = [], 0
        if held <= RECORD_BYTES:
            rest.append(chunk[end:])
            held += len(chunk) - end
    if held:
        yield "".join([*rest, "\n"])
