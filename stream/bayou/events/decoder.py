"""JSON records to MessagePack, with msgspec doing all the parsing."""

from contextlib import suppress
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from bayou.events import limits
from bayou.events.kernels import append
from bayou.events.records import FAILURES, Packed, parse
from bayou.spans import Spans
from bayou_core.errors import BadEvent
from bayou_core.hashing import Bytes, Positions
from bayou_core.jit import formula, kernel

_RUN = 32
"""Records decoded in one call. A bad record has only its own run decoded again, one by one."""
_MISSES_TO_RESHAPE = 128
_NARROW = 128
"""msgspec searches a struct's fields in turn, so a wider one pays only for keys that come in its order."""
_DEEPEST_STRUCT = 4
_LARGEST_SHAPE = 2048
_LONGEST = limits.FIELDS
"""Bytes. A longer record could be near the limit on fields, where a struct's absent ones must not count."""
_OPEN, _CLOSE, _NEWLINE, _SPACE, _NOT_JSON = b"{}\n ?"
_OF_DICTS = msgspec.json.Decoder(dict)

Shape = dict[str, "Shape | None"]
"""The keys seen in an object, each with its own shape, or None where any value may come."""


class JsonDecoder:
    """Gives each record the result that it would have alone, while decoding many in a call.

    Records are joined as lines only if each begins with `{` and ends with `}`. No string holds a raw
    newline, and nowhere within a value does `{` follow `}`, so a value cannot span two records. As many
    values as records then means one in each.

    A struct made for the keys seen so far halves the cost of a dict. It refuses whatever it would not
    reproduce exactly, so what was seen before changes the speed and never the result.
    """

    def __init__(self) -> None:
        self._shape: Shape | None = {}
        self._decoder = self._of_structs = _decoder(self._shape)
        self._misses = 0
        self._is_wide = False
        self.keys: list[str] = []
        """Of the events that are packed as lists of their values, which is quicker. It only ever grows."""

    def pack(self, values: Spans) -> Packed:
        packed, count = Packed(), len(values)
        if self._is_wide and 0 < values.lengths[-1] <= _LONGEST:
            with suppress(BadEvent):
                self._choose(parse(values[-1] or b""))
        data = np.frombuffer(values.data, np.uint8)
        joined, edges = _lines(data, values.starts, values.lengths)
        lines = joined.data
        for start, stop in pairwise(edges.tolist()):
            size = min(_RUN, count - packed.size)
            if not self._add_run(packed, lines[start:stop], size):
                for record in values.take(slice(packed.size, packed.size + size)):
                    packed.add(self._read, record)
        return packed

    def _add_run(self, packed: Packed, lines: memoryview, size: int) -> bool:
        try:
            if len(events := self._decoder.decode_lines(lines)) != size:
                return False
            packed.extend(events if self._decoder is _OF_DICTS else list(map(astuple, events)))
        except FAILURES:
            return False
        return True

    def _read(self, record: bytes | None) -> Any:
        if record is None:
            return {}
        if len(record) > limits.RECORD_BYTES:
            raise BadEvent(limits.TOO_LARGE)
        if len(record) > _LONGEST:
            return parse(record)
        try:
            event = self._decoder.decode(record)
            return event if self._decoder is _OF_DICTS else astuple(event)
        except FAILURES:
            event = parse(record)
        if self._shape is not None:
            self._reshape(self._shape, event)
        return event

    def _reshape(self, shape: Shape, event: dict[str, Any]) -> None:
        self._misses += 1
        self._shape = _widened(shape, event, 1)
        if self._shape is None or _size(self._shape) > _LARGEST_SHAPE:
            self._shape = None
        if self._shape is None or self._misses >= _MISSES_TO_RESHAPE:
            self._of_structs, self._misses = _decoder(self._shape), 0
            self.keys += list(self._shape or ())[len(self.keys) :]
            self._is_wide = _size(self._shape or {}) > _NARROW
            self._choose(event)

    def _choose(self, sample: dict[str, Any]) -> None:
        self._decoder = self._of_structs if _suits(self._shape or {}, sample) else _OF_DICTS


@formula
def _is_braced(data: Bytes, start: int, stop: int) -> bool:
    while start < stop and data[start] <= _SPACE:
        start += 1
    while start < stop and data[stop - 1] <= _SPACE:
        stop -= 1
    return bool(start < stop and data[start] == _OPEN and data[stop - 1] == _CLOSE)


@kernel
def _lines(data: Bytes, starts: Positions, lengths: Positions) -> tuple[Bytes, Positions]:
    """The records as lines, and the edges of their runs. A run that must not be joined is made to fail."""
    out = np.empty(np.minimum(lengths, _LONGEST).sum() + 4 * len(lengths), np.uint8)
    edges = np.zeros(-(-len(starts) // _RUN) + 1, np.int64)
    at = 0
    for row in range(len(starts)):
        start, size = starts[row], lengths[row]
        if size < 0:
            out[at], out[at + 1] = _OPEN, _CLOSE
            at += 2
        elif size <= _LONGEST and _is_braced(data, start, start + size):
            at = append(out, at, data, start, size)
        else:
            out[at] = out[edges[row // _RUN]] = _NOT_JSON
            at += 1
        out[at] = _NEWLINE
        edges[row // _RUN + 1] = at = at + 1
    return out, edges


def _widened(shape: Shape, event: dict[str, Any], depth: int) -> Shape | None:
    """The shape with this event's keys too, or None where no struct can or should hold them."""
    if depth > _DEEPEST_STRUCT or len(event) > _LARGEST_SHAPE:
        return None
    for key, value in event.items():
        if key not in shape:
            if not key.isprintable() or '"' in key or "\\" in key or len(key) > limits.NAME_CHARACTERS:
                return None
            shape[key] = {} if isinstance(value, dict) else None
        inner = shape[key]
        if inner is not None and value is not None:
            shape[key] = _widened(inner, value, depth + 1) if isinstance(value, dict) else None
    return shape if len(shape) <= _LARGEST_SHAPE else None


def _suits(shape: Shape, event: dict[str, Any]) -> bool:
    """Whether each wide object has most of its struct's keys, and in the same order."""
    order = iter(shape)
    if len(shape) > _NARROW and not (
        2 * len(event) > len(shape) and all(key in order for key in event if key in shape)
    ):
        return False
    return all(
        _suits(inner, event[key]) for key, inner in shape.items() if inner and type(event.get(key)) is dict
    )


def _size(shape: Shape) -> int:
    return len(shape) + sum(map(_size, filter(None, shape.values())))


def _struct(shape: Shape) -> Any:
    fields = [
        (
            f"f{i}",
            Any if inner is None else _struct(inner) | None,
            msgspec.field(default=None, name=key),
        )
        for i, (key, inner) in enumerate(shape.items())
    ]
    return msgspec.defstruct("Event", fields, forbid_unknown_fields=True, omit_defaults=True, gc=False)


def _decoder(shape: Shape | None) -> msgspec.json.Decoder[Any]:
    return _OF_DICTS if shape is None else msgspec.json.Decoder(_struct(shape))
