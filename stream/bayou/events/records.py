"""The decoding seam: a record's bytes, or a dict, to one MessagePack map.

MessagePack is what msgspec writes fastest and a kernel reads most simply. Another wire format needs
only to yield dicts here.
"""

import codecs
import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from bayou.events import limits
from bayou.spans import Spans
from bayou_core.errors import BadEvent

_EMPTY = b"\x80"
_FAILURES = (ValueError, TypeError, OverflowError, RecursionError, msgspec.MsgspecError)
_PIECE = 256
"""Records decoded at a time: few enough for their objects to stay in the cache."""
_MISSES_TO_RESHAPE = 128
# msgspec searches a struct's fields in turn, which is quadratic when keys change order.
_WIDEST_STRUCT = 128
_DEEPEST_STRUCT = 4
_LARGEST_SHAPE = 1024

unpack = msgspec.msgpack.Decoder(ext_hook=lambda _, data: int.from_bytes(data, signed=True)).decode

Shape = dict[str, "Shape | None"]
"""The keys seen in an object, each with its own shape, or None where any value may come."""


class Packed:
    """One map per event, end to end. It is empty for a tombstone, and for an event that has a fault."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.sizes: list[int] = []
        self.faults: dict[int, BadEvent] = {}

    def add(
        self,
        items: Sequence[Any],
        quickly: Callable[[Iterator[Any]], Iterable[bytes]],
        read: Callable[[Any], dict[str, Any]],
    ) -> None:
        """Pack items `quickly`, and by `read` only those that this fails on."""
        maps: list[bytes] = []
        remaining = iter(items)
        while len(maps) < len(items):
            # A failure keeps what was appended before it, and `remaining` resumes after it.
            with contextlib.suppress(*_FAILURES):
                maps.extend(quickly(remaining))
                break
            try:
                maps.append(_pack_one(read(items[len(maps)])))
            except BadEvent as fault:
                # A new error, since the traceback would keep the whole batch alive.
                self.faults[len(self.sizes) + len(maps)] = BadEvent(fault.cause)
                maps.append(_EMPTY)
        self.pieces.append(b"".join(maps))
        self.sizes.extend(map(len, maps))


class JsonDecoder:
    """Decodes each record by itself, so no record can reach into its neighbour.

    A struct made for the keys seen so far halves the cost of a dict. It refuses whatever it would not
    reproduce exactly, so what was seen before changes the speed and never the result.
    """

    def __init__(self) -> None:
        self._shape: Shape | None = {}
        self._decode = _decoder(self._shape)
        self._misses = 0

    def pack(self, values: Spans) -> Packed:
        packed, data, starts = Packed(), values.data, values.starts.tolist()
        ends = (values.starts + values.lengths).tolist()
        odd = ((values.lengths < 0) | (values.lengths > limits.RECORD_BYTES)).nonzero()[0].tolist()
        for row in odd:
            if values.lengths[row] > 0:
                packed.faults[row] = BadEvent(limits.TOO_LARGE)
            ends[row] = -1
        encode = msgspec.msgpack.Encoder().encode
        for at in range(0, len(starts), _PIECE):
            spans = zip(starts[at : at + _PIECE], ends[at : at + _PIECE], strict=True)
            records = [data[start:end] if end >= 0 else b"{}" for start, end in spans]
            packed.add(records, lambda rest: map(encode, map(self._decode, rest)), self._parse)
        return packed

    def _parse(self, record: bytes) -> dict[str, Any]:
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
            self._decode, self._misses = _decoder(self._shape), 0


def parse(record: bytes) -> dict[str, Any]:
    """The event in one record, or `BadEvent` saying what the record is instead."""
    record = record.removeprefix(codecs.BOM_UTF8)
    try:
        try:
            event = msgspec.json.decode(record)
        except msgspec.DecodeError:
            if b"NaN" not in record and b"Infinity" not in record:
                raise
            event = json.loads(
                record.decode()
            )  # Python's own encoder writes these two, though JSON has neither
    except RecursionError:
        raise BadEvent(limits.TOO_DEEP) from None
    except _FAILURES as error:
        raise BadEvent(_diagnosis(record, error)) from None
    if not isinstance(event, dict):
        found = {list: "an array", str: "a string", bool: "a flag", type(None): "null"}
        raise BadEvent(f"must be a JSON object, not {found.get(type(event), 'a number')}")
    return event


def pack_dicts(events: Sequence[object]) -> Packed:
    packed, encode = Packed(), msgspec.msgpack.Encoder().encode
    packed.add(events, lambda rest: map(encode, map(plain_event, rest)), plain_event)
    return packed


def plain_event(event: object) -> dict[str, Any]:
    """A caller's event with numpy scalars, dates and the like as JSON would carry them."""
    if type(event) is not dict and not isinstance(event, Mapping):
        raise BadEvent(f"must be a mapping of names to values, not {type(event).__name__}")
    try:
        plain: dict[str, Any] = msgspec.to_builtins(event, str_keys=True, enc_hook=builtin)
    except RecursionError:
        raise BadEvent(limits.TOO_DEEP) from None
    except _FAILURES as error:
        raise BadEvent(f"cannot be read as JSON: {error}") from None
    return plain


def builtin(value: Any) -> Any:
    """A msgspec `enc_hook` for the types that numpy and pandas put in events."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        dated = getattr(getattr(value, "dtype", None), "kind", None) == "M"
        plain = (value.astype("datetime64[us]") if dated else value).tolist()
        return float(plain) if type(plain) is type(value) else plain
    for base in (str, float, int):
        if isinstance(value, base):
            return base(value)
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def _pack_one(event: dict[str, Any]) -> bytes:
    try:
        try:
            return msgspec.msgpack.encode(event)
        except OverflowError:
            return msgspec.msgpack.encode(_with_long_integers(event))
    except RecursionError:
        raise BadEvent(limits.TOO_DEEP) from None
    except _FAILURES:
        raise BadEvent("holds text that is not valid Unicode") from None


def _with_long_integers(value: object) -> object:
    """MessagePack's own integers end at 64 bits, and ids can be longer."""
    if isinstance(value, dict):
        return {key: _with_long_integers(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_with_long_integers(inner) for inner in value]
    if isinstance(value, int) and value.bit_length() > 63:
        return msgspec.msgpack.Ext(0, value.to_bytes(value.bit_length() // 8 + 1, signed=True))
    return value


def _diagnosis(record: bytes, error: Exception) -> str:
    if len(record) > 5 and record.startswith(b"\0\0"):
        return (
            f"is in a schema registry's wire format (schema id {int.from_bytes(record[1:5])}), as Avro and "
            "Protobuf records are; Bayou reads plain JSON"
        )
    if record.startswith(b"Obj\x01"):
        return "is an Avro container; Bayou reads plain JSON"
    if not record.strip():
        return "is empty"
    try:
        record.decode()
    except UnicodeDecodeError:
        return "is not valid UTF-8, so it is not JSON"
    return f"is not valid JSON: {str(error).removeprefix('JSON is malformed: ')[:200]}"


def _widened(shape: Shape, event: dict[str, Any], depth: int) -> Shape | None:
    """The shape with this event's keys too, or None where no struct can or should hold them."""
    if depth > _DEEPEST_STRUCT or len(event) > _WIDEST_STRUCT:
        return None
    for key, value in event.items():
        if key not in shape:
            if not key.isprintable() or '"' in key or "\\" in key or len(key) > limits.NAME_CHARACTERS:
                return None
            shape[key] = {} if isinstance(value, dict) else None
        inner = shape[key]
        if inner is not None and value is not None:
            shape[key] = _widened(inner, value, depth + 1) if isinstance(value, dict) else None
    return shape if len(shape) <= _WIDEST_STRUCT else None


def _size(shape: Shape) -> int:
    return len(shape) + sum(map(_size, filter(None, shape.values())))


def _struct(shape: Shape) -> Any:
    fields = [
        (
            f"f{i}",
            Any if inner is None else _struct(inner) | None,
            msgspec.field(default=msgspec.UNSET, name=key),
        )
        for i, (key, inner) in enumerate(shape.items())
    ]
    return msgspec.defstruct("Event", fields, forbid_unknown_fields=True, gc=False)


def _decoder(shape: Shape | None) -> Callable[[bytes], Any]:
    return msgspec.json.Decoder(dict if shape is None else _struct(shape)).decode
