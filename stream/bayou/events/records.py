"""The decoding seam: a record's bytes, or a dict, to MessagePack.

MessagePack is what msgspec writes fastest and a kernel reads most simply. Another wire format needs
only to yield dicts here.
"""

import codecs
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import msgspec

from bayou.events import limits
from bayou_core.errors import BadEvent

FAILURES = (ValueError, TypeError, OverflowError, RecursionError, msgspec.MsgspecError)
MOST_BYTES = 1 << 30
"""Of one map, and of those before it in a table, so that a position fits in 32 bits."""
_EMPTY = b"\x80"

unpack = msgspec.msgpack.Decoder(ext_hook=lambda _, data: int.from_bytes(data, signed=True)).decode
_encode_into = msgspec.msgpack.Encoder().encode_into


class Packed:
    """`size` events, end to end, each a map or a list. That of a tombstone, or of a fault, has no values."""

    def __init__(self, maps: bytes = b"", size: int = 0) -> None:
        self._maps = bytearray(maps)
        self.size = size
        self.faults: dict[int, BadEvent] = {}

    def extend(self, events: list[Any]) -> None:
        """Add a few dicts or tuples: all of them, or none if this raises."""
        maps = self._maps
        end = len(maps)
        try:
            _encode_into(events, maps, -1)
        except BaseException:
            del maps[end:]
            raise
        del maps[end : end + (1 if len(events) < 16 else 3)]  # the list's own header
        self.size += len(events)

    def add(self, read: Callable[[Any], Any], item: object) -> None:
        """Add the event that `read` makes of the item, or its fault."""
        try:
            if len(packed := _pack_one(read(item))) >= MOST_BYTES:
                raise BadEvent(limits.TOO_LARGE)
            self._maps += packed
        except BadEvent as fault:
            # A new error, since the traceback would keep the whole batch alive.
            self.faults[self.size] = BadEvent(fault.cause)
            self._maps += _EMPTY
        self.size += 1

    def sealed(self) -> bytes:
        """The maps, and the spare bytes that kernels need after them. Nothing may be added now."""
        self._maps += bytes(8)
        return cast(bytes, self._maps)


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
    except FAILURES as error:
        raise BadEvent(_diagnosis(record, error)) from None
    if not isinstance(event, dict):
        found = {list: "an array", str: "a string", bool: "a flag", type(None): "null"}
        raise BadEvent(f"must be a JSON object, not {found.get(type(event), 'a number')}")
    return event


def pack_dicts(events: Sequence[object]) -> Packed:
    packed = Packed()
    for event in events:
        packed.add(plain_event, event)
    return packed


def plain_event(event: object) -> dict[str, Any]:
    """A caller's event with numpy scalars, dates and the like as JSON would carry them."""
    if type(event) is not dict and not isinstance(event, Mapping):
        raise BadEvent(f"must be a mapping of names to values, not {type(event).__name__}")
    try:
        plain: dict[str, Any] = msgspec.to_builtins(event, str_keys=True, enc_hook=builtin)
    except RecursionError:
        raise BadEvent(limits.TOO_DEEP) from None
    except FAILURES as error:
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


def _pack_one(event: object) -> bytes:
    try:
        try:
            return msgspec.msgpack.encode(event)
        except OverflowError:
            return msgspec.msgpack.encode(_with_long_integers(event))
    except RecursionError:
        raise BadEvent(limits.TOO_DEEP) from None
    except FAILURES:
        raise BadEvent("holds text that is not valid Unicode") from None


def _with_long_integers(value: object) -> object:
    """MessagePack's own integers end at 64 bits, and ids can be longer."""
    if isinstance(value, msgspec.Struct):
        value = msgspec.to_builtins(value)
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
