"""Models to bytes and back: the one format of model files and snapshots. Nothing in it is code.

    magic (8 bytes) | version (u32) | CRC-32 of the rest (u32) | header's length (u64) | header | arrays

Integers and arrays are little-endian. The header is JSON, and lists the shapes of the float64 arrays.
"""

import json
import math
import os
import struct
import uuid
import zlib
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayou_core.columns import Floats
from bayou_core.errors import BadModelFile, BayouError, NewerFormat, brief
from bayou_core.families import FAMILIES
from bayou_core.families.base import Table
from bayou_core.spec import hashable
from bayou_core.statistics import State

if TYPE_CHECKING:
    from bayou_core.classifier import Classifier

MAGIC = b"\x89BAYOU\r\n"
VERSION = 1
_PREFIX = struct.Struct("<8sII")
_LENGTH = struct.Struct("<Q")
_MODULES = {
    "BayesianNB": "model",
    "AdaptiveNB": "adaptive",
    **dict.fromkeys(
        ["GaussianNB", "BernoulliNB", "MultinomialNB", "ComplementNB", "CategoricalNB"], "naive_bayes"
    ),
}


class Contents(NamedTuple):
    """A model as it is stored."""

    kind: str
    plain: dict[str, Any]
    arrays: list[Floats]


def dumps(model: "Classifier", extra: Any = None) -> bytes:
    """`extra` is anything that JSON can hold, and comes back from `loads`."""
    kind, plain, arrays = model.dump()
    fields = {"kind": kind, "model": plain, "shapes": [array.shape for array in arrays], "extra": extra}
    header = json.dumps(fields, separators=(",", ":"), default=_refuse).encode()
    body = b"".join([_LENGTH.pack(len(header)), header, *(array.astype("<f8").tobytes() for array in arrays)])
    return _PREFIX.pack(MAGIC, VERSION, zlib.crc32(body)) + body


def loads(data: bytes) -> tuple[Any, Any]:
    """The model, and the `extra` it was dumped with. Raises `BadModelFile`."""
    if not data.startswith(MAGIC) or len(data) < _PREFIX.size:
        raise BadModelFile("not a Bayou model")
    _, version, checksum = _PREFIX.unpack_from(data)
    if version > VERSION:
        raise NewerFormat(
            f"the model is in format {version} and this Bayou reads up to {VERSION}; upgrade Bayou"
        )
    body = memoryview(data)[_PREFIX.size :]
    if zlib.crc32(body) != checksum or not version:
        raise BadModelFile("the model is damaged or cut short: its checksum does not match")
    try:
        end = _LENGTH.size + _LENGTH.unpack_from(body)[0]
        header = json.loads(bytes(body[_LENGTH.size : end]))
        kind = header["kind"]
        model_class = getattr(import_module(f"bayou_core.{_MODULES[kind]}"), kind)
        contents = Contents(kind, header["model"], _arrays(body[end:], header["shapes"]))
        return model_class.restore(contents), header["extra"]
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
        struct.error,
    ) as error:
        raise BadModelFile(f"the model is damaged: {type(error).__name__}: {error}") from error


def _arrays(data: memoryview, shapes: list[list[int]]) -> list[Floats]:
    numbers = np.frombuffer(data, "<f8").astype(np.float64)
    if not np.isfinite(numbers).all():
        raise ValueError("a number is not finite")
    ends = np.cumsum([math.prod(map(int, shape)) for shape in shapes])
    return [part.reshape(shape) for part, shape in zip(np.split(numbers, ends[:-1]), shapes, strict=True)]


def _refuse(value: object) -> None:
    raise BayouError(
        f"cannot store {brief(value)}: labels, feature names and categories must be strings, numbers, "
        "booleans or tuples of those"
    )


def save(model: "Classifier", path: str | os.PathLike[str], extra: Any = None) -> None:
    data, target = dumps(model, extra), Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a file that `model.save` or `bayou export` wrote. Raises `BadModelFile`."""
    with open(path, "rb") as file:
        start = file.read(len(MAGIC))
        try:
            return loads(start + file.read() if start == MAGIC else start)[0]
        except BadModelFile as error:
            raise type(error)(f"{os.fspath(path)}: {error}") from None


def flatten(state: State) -> tuple[dict[str, Any], list[Floats]]:
    """Statistics as a header's part and arrays."""
    keys = {name: table.keys for name, table in state.tables.items()}
    plain = {"labels": state.labels, "now": state.now, "origin": state.origin, "families": keys}
    return plain, [state.counts, *(table.cells for table in state.tables.values())]


def unflatten(plain: dict[str, Any], arrays: list[Floats]) -> State:
    """The inverse of `flatten`. Kernels check no bounds, so every shape is checked here."""
    labels, (counts, *all_cells) = list(map(hashable, plain["labels"])), arrays
    if counts.shape != (len(labels),) or len(set(labels)) != len(labels) or (counts < 0).any():
        raise ValueError("the classes do not match their counts")
    tables = {}
    for (name, keys), cells in zip(plain["families"].items(), all_cells, strict=True):
        family = FAMILIES[name]
        if cells.shape[1:] != (len(labels), family.planes) or (cells[..., family.weighted] < 0).any():
            raise ValueError(f"the statistics of the family {name!r} are unsound")
        tables[name] = family.check(Table(keys, cells))
    now, origin = None if plain["now"] is None else float(plain["now"]), float(plain["origin"])
    if now is not None and not -math.inf < origin <= now < math.inf:
        raise ValueError("the clock is unsound")
    return State(labels, counts, tables, now, origin)
