"""Nested events to values under dotted names: a batch into columns, or one event into pairs."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayou.events import kernels, limits
from bayou.events.msgpack import skip
from bayou.events.records import Packed, unpack
from bayou.spans import Spans
from bayou_core.columns import Coded, frozen
from bayou_core.errors import BadEvent
from bayou_core.hashing import SEED

_CELLS = 1 << 20
"""Of a table. Only the columns in use are touched."""
_USUAL_FIELDS = 4096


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


def flatten(packed: Packed, keys: Sequence[str] = ()) -> Iterator[Flat]:
    """All the events in order, split wherever one table would be too large or too sparse.

    `keys` name the values of an event that is packed as a list.
    """
    data, faults = packed.sealed(), sorted(packed.faults.items(), reverse=True)
    row = position = 0
    rows = packed.size
    while row < packed.size:
        flat = _table(data, keys, position, min(rows, packed.size - row))
        while faults and faults[-1][0] < row + flat.size:
            at, fault = faults.pop()
            flat.faults[at - row] = fault
        yield flat
        row, rows = row + flat.size, 2 * flat.size
        position = int(flat.maps.starts[-1] + flat.maps.lengths[-1])


def _table(packed: bytes, listed: Sequence[str], position: int, rows: int) -> Flat:
    """Up to this many events from here on, and at least one."""
    data, fields = frozen(np.frombuffer(packed, np.uint8)[position:]), min(_USUAL_FIELDS, len(packed))
    while True:
        edges, too_deep = np.zeros(rows + 1, np.int64), np.zeros(rows, np.bool_)
        nodes, slots = np.empty(fields + 1, kernels.NODE), np.zeros(2 << fields.bit_length(), np.int32)
        shape = min(fields, _CELLS // rows), rows
        numbers, others = np.empty(shape), np.empty(shape, np.int32)
        stack = np.empty((limits.DEPTH, 3), np.int64)
        size, known, numeric, coded = kernels.walk(
            data, edges, too_deep, nodes, slots, stack, numbers, others, SEED
        )
        if size:
            break
        if shape[0] == limits.FIELDS:
            maps = Spans(packed, np.array([position]), np.array([skip(data.ctypes.data, 0)]))
            return Flat(1, (), np.empty((0, 1)), [], {0: BadEvent(limits.TOO_WIDE)}, maps)
        # Fewer rows leave room for more columns.
        fields = fields if shape[0] < fields else limits.FIELDS
        rows = max(1, min(rows, _CELLS // min(fields, 8 * shape[0])))
    nodes, others = nodes[:known], others[:coded]
    keys, *distinct = unpack(kernels.code(data, edges[size], nodes, others, size, SEED).data)
    names, coded_names = _names(nodes, keys, listed, numeric, coded)
    return Flat(
        size,
        tuple(names),
        numbers[:numeric, :size],
        list(zip(coded_names, map(Coded, distinct, others[:, :size]), strict=True)),
        dict.fromkeys(too_deep.nonzero()[0].tolist(), BadEvent(limits.TOO_DEEP)),
        Spans(packed, position + edges[:size], edges[1 : size + 1] - edges[:size]),
    )


def _names(
    nodes: kernels.Nodes, keys: list[Any], listed: Sequence[str], numeric: int, coded: int
) -> tuple[list[str], list[str]]:
    """The dotted name of each column of the two tables."""
    names: list[Any] = [None]
    numbers, others = [""] * (numeric + 1), [""] * (coded + 1)  # A column of -1 lands in the spare place.
    for key, (_, parent, _, _, _, number, other) in zip(keys, nodes[1:].tolist(), strict=True):
        key = listed[key] if parent == 0 and type(key) is int else key
        numbers[number] = others[other] = name = dotted(names[parent], key)
        names.append(name)
    return numbers[:-1], others[:-1]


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
