"""JSON Lines, and JSON that spans lines: one array of objects, or objects one after another."""

import json
import re
from collections.abc import Iterator

import numpy as np

from bayou.events.limits import RECORD_BYTES, TOO_DEEP, TOO_LARGE
from bayou.files.source import READ_BYTES, Block, Source, whole_lines

_between = re.compile(r"[\s,]*").match


def read_lines(source: Source, chunks: Iterator[str]) -> Iterator[Block]:
    line = 1
    for text in whole_lines(chunks):
        if line == 1 and "\0" in text[:4] and text[0] in "\udcff\udcfe":
            source.encoded(text, line)  # UTF-16 is the whole file's fault, where other bad bytes are a line's
        records = text.encode(errors="surrogateescape").split(b"\n")[:-1]
        kept = [row for row, record in enumerate(records) if record and not record.isspace()]
        yield Block([records[row] for row in kept], np.array(kept, np.int64) + line, {})
        line += len(records)
        source.advance(source.position())


def read_document(source: Source, chunks: Iterator[str]) -> Iterator[Block]:
    """The standard library finds where each item ends, and the item's own text is its record."""
    decode = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode
    text, line, in_array, ended = "", 1, False, False
    while not ended:
        pieces = [text]
        # Doubling what is held keeps the retries over one long item linear.
        size, wanted = 0, max(min(len(text), READ_BYTES), 1)
        while size < wanted and not (ended := (chunk := next(chunks, None)) is None):
            pieces.append(chunk or "")
            size += len(pieces[-1])
        text = "".join(pieces)
        records, lines, at = [], [], 0
        while True:
            start = _between(text, at).end()  # type: ignore[union-attr]
            line, at = line + text.count("\n", at, start), start
            if at == len(text):
                break
            if text[at] == ("]" if in_array else "["):
                in_array, at = not in_array, at + 1
                continue
            try:
                end = decode(text, at)[1]
            except RecursionError:
                raise source.error(TOO_DEEP, line) from None
            except json.JSONDecodeError as error:
                if not ended and len(text) - at <= RECORD_BYTES:
                    break
                if not ended and (error.pos > len(text) - 16 or error.msg.startswith("Unterminated")):
                    cause = f"this item {TOO_LARGE}; give one event a line, or an array of events"
                    raise source.error(cause, line) from None
                source.encoded(text[at : error.pos + 1], line)
                raise source.error(
                    f"is not valid JSON: {error.msg}", line + text.count("\n", at, error.pos)
                ) from None
            if end == len(text) and not ended and text[at] != "{":
                break  # a number may go on in the next chunk
            records.append(text[at:end].encode(errors="surrogateescape"))
            lines.append(line)
            line, at = line + text.count("\n", at, end), end
        text = text[at:]
        yield Block(records, np.array(lines, np.int64), {})
        source.advance(source.position())
    if in_array:
        raise source.error("ends before its array does, so it may have been cut short", line)
