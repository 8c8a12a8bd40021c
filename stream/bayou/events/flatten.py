"""Nested events to values under dotted names: a batch into columns, or one event into pairs."""

import secrets
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayou.events import kernels, limits
from bayou.events.records import Packed, unpack
from bayou.spans import Spans
from bayou_core.columns import Coded
from bayou_core.errors import BadEvent

_CELLS = 1 << 18
_USUAL_FIELDS = 4096
_SEED = secrets.randbits(60)  # it places entries in hash tables, and no result depends on it

# glibc keeps freed memory up to twice the largest block that it has seen freed. Without this one, it would
# hand each batch's arrays back to the system, and page faults would add a fifth to the cost of decoding.
np.empty(24 << 20, np.uint8)


class Flat(NamedTuple):
    """Consecutive events as columns, before any rule has read them. A name may come more than once."""

    size: int
    names: tuple[str, ...]
    numbers: NDArray[np.float64]
    """One row for each of `names`, NaN where the event has no number there."""
    others: list[tuple[str, Coded]]
    """Strings, flags, lists of words, and integers too long for float64."""
    faults: dict[int, BadEvent]
    maps: Spans = Spans.of([])
    """Each event as it was packed, which is how one is kept for later. Rows of a table have none."""


def dotted(parent: str | None, key: object) -> str:
    """Cut just past the limit, so that a long key is not copied into every name below it."""
    return (str(key) if parent is None else f"{parent}.{key}")[: limits.NAME_CHARACTERS + 1]


def flatten(packed: Packed) -> Iterator[Flat]:
    """All the events in order, split wherever one table would be too large or too sparse."""
    joined = b"".join([*packed.pieces, bytes(8)])
    data = np.frombuffer(joined, np.uint8)
    starts = np.fromiter((0, *packed.sizes), np.int64).cumsum()
    faults = sorted(packed.faults.items(), reverse=True)
    row = 0
    while row < len(packed.sizes):
        for room in (min(_USUAL_FIELDS, len(data)), limits.FIELDS):
            too_deep, ends, nodes, cells, values = kernels.walk(
                data, starts[row:], room, _CELLS, limits.DEPTH, _SEED
            )
            if len(ends):
                break
        if len(ends):
            flat = _named(nodes, *kernels.spread(data, ends, nodes, cells, values, _SEED))
            flat.faults.update(dict.fromkeys(too_deep.tolist(), BadEvent(limits.TOO_DEEP)))
        else:
            flat = Flat(1, (), np.empty((0, 1)), [], {0: BadEvent(limits.TOO_WIDE)})
        while faults and faults[-1][0] < row + flat.size:
            at, fault = faults.pop()
            flat.faults[at - row] = fault
        edges = starts[row : row + flat.size + 1]
        yield flat._replace(maps=Spans(joined, edges[:-1], edges[1:] - edges[:-1]))
        row += flat.size


def _named(nodes: kernels.Integers, numbers: Any, codes: Any, packed: kernels.Bytes) -> Flat:
    keys, *distinct = unpack(packed.data)
    names: list[Any] = [None]
    numeric, coded = [], []
    for key, (parent, _, _, _, has_numbers, has_others) in zip(keys[1:], nodes[1:].tolist(), strict=True):
        names.append(name := dotted(names[parent], key))
        if has_numbers:
            numeric.append(name)
        if has_others:
            coded.append(name)
    others = list(zip(coded, map(Coded, distinct, codes), strict=True))
    return Flat(numbers.shape[1], tuple(numeric), numbers, others, {})


def flatten_one(event: dict[str, Any]) -> list[tuple[str, Any]]:
    """The names and values that `flatten` finds in this event."""
    pairs: list[tuple[str, Any]] = []
    fields = 0

    def visit(parent: str | None, container: Any, depth: int) -> None:
        nonlocal fields
        if depth > limits.DEPTH:
            raise BadEvent(limits.TOO_DEEP)
        fields += len(container)
        if fields > limits.FIELDS:
            raise BadEvent(limits.TOO_WIDE)
        for key, value in container.items() if type(container) is dict else enumerate(container):
            name = dotted(parent, key)
            if type(value) not in (dict, list, tuple):
                if value is not None and value == value:
                    pairs.append((name, value))
            elif type(value) is not dict and all(isinstance(item, str) for item in value):
                pairs.append((name, list(value)))
            else:
                visit(name, value, depth + 1)

    visit(None, event, 1)
    return pairs
