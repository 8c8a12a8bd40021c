"""A command's input file: its flags, how far it has been read, and its bad rows."""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import typer

from bayou.cli.options import check_file, option
from bayou.cli.terminal import count, is_terminal, say
from bayou.settings import Settings
from bayou_core.errors import BadEvent, BayouError

LISTED = 20
"""Bad rows shown one by one on a terminal. Anywhere else, all are."""
_CAUSES = 5


@dataclass(frozen=True)
class FileFlags:
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="CSV, TSV, JSON Lines, JSON or Parquet, gzipped or not; - is standard input."
        ),
    ]
    encoding: Annotated[str, option("--encoding", "NAME", "Such as cp1252 (default utf-8).", "File")] = (
        "utf-8"
    )
    decimal: Annotated[
        str | None, option("--decimal", "MARK", "'.' or ',', where the file leaves it open.", "File")
    ] = None
    strict: Annotated[bool, option("--strict", None, "Fail at a bad row, and do not go on.", "File")] = False

    def __post_init__(self) -> None:
        if self.file != "-":
            check_file(self.file)


class Input:
    def __init__(
        self, flags: FileFlags, settings: Settings, *, known: Sequence[str] = (), labelled: bool = False
    ) -> None:
        from bayou.files import EventFile

        self.file = EventFile(
            flags.file,
            settings,
            known=known,
            labelled=labelled,
            encoding=flags.encoding,
            decimal=flags.decimal,
            progress=self._advance,
        )
        self.done: float | None = None
        self.bad = 0
        self._strict = flags.strict
        self._listed = LISTED if is_terminal(sys.stderr) else sys.maxsize
        self._unlisted: Counter[str] = Counter()
        self._noted = 0
        if flags.file == "-" and sys.stdin.isatty():
            say("Reading standard input; end it with Ctrl-D")

    def reject(self, line: int, fault: BadEvent) -> None:
        """Report a bad row, or under --strict raise."""
        from bayou.rejects import general

        self._tell_notes()
        message = f"{self.file.name}, {self.file.unit} {line}: {BadEvent(fault.cause, fault.field)}"
        if self._strict:
            raise BayouError(message)
        self.bad += 1
        if self.bad <= self._listed:
            say(message, "warning")
        else:
            self._unlisted[general(fault.cause, fault.field)] += 1

    def finish(self, good: int) -> None:
        """Say what is left to say about the file. It is a failure if every row was bad."""
        self._tell_notes()
        if self._unlisted:
            causes = (f"{number:>9,}  {cause}" for cause, number in self._unlisted.most_common(_CAUSES))
            more = count(self._unlisted.total(), "more bad row")
            say("\n".join([f"{more}; add `2> FILE` to list every one. Chiefly:", *causes]), "warning")
        if self.bad and not good:
            raise BayouError(f"{self.file.name} has no good row, and {count(self.bad, 'bad one')}")

    def _advance(self, done: float) -> None:
        self.done = done or None
        self._tell_notes()

    def _tell_notes(self) -> None:
        for note in self.file.notes[self._noted :]:
            say(f"{self.file.name} {note}", "note")
        self._noted = len(self.file.notes)
