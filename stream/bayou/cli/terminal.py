"""Results to stdout and messages to stderr. Users' text stays text: never markup, never an escape code."""

import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.text import Text

# Control characters, those that reorder a line, and the bytes of a file name that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {"note": 36, "warning": 33, "error": 31, "critical": 31}

json_logs = False
"""Whether each message is one line of JSON, for a log collector."""


def safe(text: object) -> str:
    r"""One line that a terminal only shows.

    >>> print(safe("red\x1b[31m\n"))
    red\x1b[31m\n
    """
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def is_terminal(stream: TextIO) -> bool:
    return not (json_logs and stream is sys.stderr) and stream.isatty() and os.environ.get("TERM") != "dumb"


def say(message: str, level: str | None = None) -> None:
    """A message on stderr, after its level: "note", "warning" or "error"."""
    if json_logs:
        now = datetime.now(UTC).isoformat(timespec="milliseconds")
        level = "info" if level in (None, "note") else level
        sys.stderr.write(json.dumps({"time": now, "level": level, "message": message}) + "\n")
        return
    prefix = f"{level}: " if level else ""
    if level and is_terminal(sys.stderr) and not os.environ.get("NO_COLOR"):
        prefix = f"\x1b[1;{_COLOURS[level]}m{level}:\x1b[0m "
    sys.stderr.write(prefix + "\n".join(map(safe, message.split("\n"))) + "\n")


def write(line: str = "") -> None:
    """A line of the result, never wrapped."""
    _write_text(safe(line) + "\n")


def show(*parts: "RenderableType") -> None:
    """Parts of the result, fitted to the terminal. A string is a paragraph."""
    from rich.console import Console

    console = Console(highlight=False, width=None if sys.stdout.isatty() else 120)
    with console.capture() as capture:
        for part in parts:
            console.print(text(part) if isinstance(part, str) else part)
    _write_text("".join(line.rstrip() + "\n" for line in capture.get().splitlines()))


def to_json(value: Any, indent: int = -1) -> bytes:
    """Strict JSON in UTF-8, with null for a number that is not finite."""
    import msgspec

    line = _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", msgspec.json.encode(value).decode()).encode()
    return line if indent < 0 else msgspec.json.format(line, indent=indent)


def write_json(value: Any) -> None:
    write_bytes(to_json(value, 2 if sys.stdout.isatty() else -1) + b"\n")


def write_bytes(data: bytes) -> None:
    view = memoryview(data)
    while view:  # under PYTHONUNBUFFERED a write may be partial
        view = view[sys.stdout.buffer.write(view) :]
    sys.stdout.buffer.flush()


def _write_text(lines: str) -> None:
    write_bytes(lines.encode(sys.stdout.encoding, "replace"))


def text(content: object, style: str = "") -> "Text":
    from rich.text import Text

    return Text(safe(content), style)


def heading(title: str) -> "Text":
    return text("").append("\n").append(text(title, "bold"))


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> "RenderableType":
    """A column whose title starts with ">" holds numbers: it is aligned right and never wrapped."""
    from rich.padding import Padding
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, header_style="dim", show_header=any(title.strip(">") for title in columns))
    for title in columns:
        numeric = title.startswith(">")
        grid.add_column(
            text(title.removeprefix(">")),
            justify="right" if numeric else "left",
            no_wrap=numeric,
            overflow="fold",
        )
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return Padding(grid, (0, 0, 0, 1), expand=False)


def bar(share: float, width: int = 10) -> "Text":
    filled = round(min(share, 1.0) * width)
    full, empty = "█·" if sys.stdout.encoding.lower().startswith("utf") else "#."
    return text("").append(full * filled, "cyan").append(empty * (width - filled), "dim")


def shorten(content: object, width: int) -> str:
    line = safe(str(content)[: width + 1])
    return line if len(line) <= width else line[: width - 1] + "…"


def count(number: float, noun: str) -> str:
    """
    >>> count(1, "row"), count(1200, "class")
    ('1 row', '1,200 classes')
    """
    return f"{number:,.0f} {noun}" + ("" if round(number) == 1 else "es" if noun.endswith("s") else "s")


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def span(seconds: float) -> str:
    """
    >>> span(0.25), span(5400)
    ('0.2 s', '90 min')
    """
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.{int(seconds < 10)}f} s"
