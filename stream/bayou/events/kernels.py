"""Kernels that walk events, packed as MessagePack, into columns.

A node is a key under a parent node, so it stands for one dotted name.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayou.events.msgpack import (
    FLOAT,
    NIL,
    container,
    is_container,
    scalar,
    skip,
    string_size,
    tag_at,
    words_end,
)
from bayou.events.records import MOST_BYTES
from bayou_core.columns import Floats
from bayou_core.hashing import Bytes, Positions, factorize, hashed, same, word
from bayou_core.jit import formula, kernel, light

Integers = NDArray[np.int32]
Nodes = NDArray[Any]

NODE = np.dtype(
    [("word", "u8"), *((name, "i4") for name in ("parent", "key", "size", "next", "numbers", "others"))]
)
"""`key` is where the key starts, and `word` its first bytes. A list item's `key` is its index, and its `size`
is 0. `next` is the node that last followed this one. The last two are its column in each table, or -1."""
_SPARE_CELLS = 1 << 16
_signed: Any = np.int64
_index: Any = np.uintp  # Numba checks a signed index for being negative.


@formula
def _slot(base: int, nodes: Nodes, slots: Integers, parent: int, key: int, size: int, seed: int) -> Any:
    """Where this key's node is, or belongs, in the hash table."""
    slot = hashed(base + key, size, seed + parent + (0 if size else key << 24)) & (len(slots) - 1)
    while slots[_index(slot)]:
        node = _index(slots[_index(slot)])
        if nodes[node]["parent"] == parent and nodes[node]["size"] == size:
            known = nodes[node]["key"]
            if same(base + known, base + key, size) if size else known == key:
                break
        slot = (slot + 1) & (len(slots) - 1)
    return _index(slot)


@formula
def _open(node: Any, base: int, parent: int, key: int, size: int) -> None:
    node["word"] = word(base + key, size) if size else 0
    node["parent"], node["key"], node["size"] = parent, key, size
    node["next"], node["numbers"], node["others"] = 0, -1, -1


@formula
def _is_at(node: Any, base: int, at: int, index: int) -> Any:
    """Whether this is the node of the key here, or in a list of the item at `index`."""
    size = node["size"]
    if index >= 0:
        return size == 0 and node["key"] == index
    return (
        size > 0
        and word(base + at, size) == node["word"]
        and (size <= 8 or same(base + node["key"], base + at, size))
    )


@light
def _take_back(nodes: Nodes, numbers: Floats, others: Integers, row: int) -> None:
    """Blank a row of these columns, and unassign all later ones."""
    numbers[:, row], others[:, row] = np.nan, -1
    for node in nodes:
        node["numbers"] = node["numbers"] if node["numbers"] < len(numbers) else -1
        node["others"] = node["others"] if node["others"] < len(others) else -1


@light
def walk(
    data: Bytes,
    edges: Positions,
    too_deep: NDArray[np.bool_],
    nodes: Nodes,
    slots: Integers,
    stack: Positions,
    numbers: Floats,
    others: Integers,
    seed: int,
) -> tuple[int, int, int, int]:
    """Fill two tables, [column, row], from the events in `data`, while they fit and are not too sparse.

    `numbers` gets what float64 holds exactly, `others` the position of any other value, and `edges` the end
    of each event. Returns how many rows, nodes, and columns of each table were used.
    """
    base, at = _signed(data.ctypes.data), 0
    _open(nodes[0], base, -1, 0, 0)
    rows = cells = numeric = coded = 0
    known = 1
    while rows < len(too_deep) and at < MOST_BYTES and rows * known < 8 * cells + _SPARE_CELLS:
        before = known, numeric, coded
        header, left, is_map = container(base, at, tag_at(base, at))
        at += header
        level = parent = 0
        node = _index(0)
        index = -1 if is_map else 0  # of a list's next item; -1 means inside a map
        while left or level:
            if left == 0:
                level -= 1
                parent, left, index = stack[level, 0], stack[level, 1], stack[level, 2]
                continue
            # Keys mostly come in the order of the row before.
            previous, node = node, _index(nodes[node]["next"])
            size = _signed(nodes[node]["size"])
            if not (nodes[node]["parent"] == parent and _is_at(nodes[node], base, at, index)):
                key, size = (at, string_size(base, at)) if index < 0 else (index, 0)
                slot = _slot(base, nodes, slots, parent, key, size, seed)
                if slots[slot] == 0:
                    if known == len(nodes):
                        break
                    _open(nodes[known], base, parent, key, size)
                    slots[slot] = known
                    known += 1
                node = _index(slots[slot])
                nodes[previous]["next"] = node
            at += size
            index += index >= 0

            tag = tag_at(base, at)
            if tag == FLOAT:
                size, is_number, value = scalar(base, at, FLOAT)
            elif is_container(tag):
                header, items, is_map = container(base, at, tag)
                end = 0 if is_map else words_end(base, at + header, items)
                if end == 0:
                    if level + 1 == len(stack):
                        too_deep[rows] = True
                        break
                    stack[level, 0], stack[level, 1], stack[level, 2] = parent, left - 1, index
                    level, parent, left, index = level + 1, _signed(node), items, -1 if is_map else 0
                    at += header
                    continue
                size, is_number, value = end - at, False, 0.0
            else:
                size, is_number, value = string_size(base, at), False, 0.0
                if size == 0:
                    size, is_number, value = scalar(base, at, tag)

            if is_number:
                if nodes[node]["numbers"] < 0 and value == value:
                    if numeric == len(numbers):
                        break
                    numbers[numeric], nodes[node]["numbers"] = np.nan, numeric
                    numeric += 1
                if nodes[node]["numbers"] >= 0:
                    numbers[_index(nodes[node]["numbers"]), _index(rows)] = value
            elif tag != NIL:
                if nodes[node]["others"] < 0:
                    if coded == len(others):
                        break
                    others[coded], nodes[node]["others"] = -1, coded
                    coded += 1
                others[_index(nodes[node]["others"]), _index(rows)] = at
            cells += tag != NIL
            at += size
            left -= 1
        if left:
            _, numeric, coded = before
            _take_back(nodes[:known], numbers[:numeric], others[:coded], rows)
            if not too_deep[rows]:  # There is no room for it.
                return rows, before[0], numeric, coded
            at = skip(base, edges[rows])
        rows += 1
        edges[rows] = at
    return rows, known, numeric, coded


@formula
def append(out: Bytes, at: int, data: Bytes, start: int, size: int) -> int:
    for i in range(size):
        out[_index(at + i)] = data[_index(start + i)]
    return at + size


@formula
def _header(out: Bytes, at: int, tag: int, count: int) -> int:
    out[at] = tag
    for byte in range(4):
        out[at + 1 + byte] = (count >> (24 - 8 * byte)) & 255
    return at + 5


@kernel
def code(data: Bytes, size: int, nodes: Nodes, others: Integers, rows: int, seed: int) -> Bytes:
    """Replace each position in `others` by a code for the value there. The rows take `size` bytes.

    Returns a MessagePack list: every node's key, then each column's distinct values.
    """
    base = _signed(data.ctypes.data)
    out = np.empty(10 + 10 * len(nodes) + size, np.uint8)
    at = _header(out, _header(out, 0, 0xDD, 1 + len(others)), 0xDD, len(nodes) - 1)
    for node in range(1, len(nodes)):
        key, size = _signed(nodes[node]["key"]), _signed(nodes[node]["size"])
        at = append(out, at, data, key, size) if size else _header(out, at, 0xCE, key)
    starts, stops = np.empty(rows, np.int64), np.empty(rows, np.int64)
    for column in others:
        for row in range(rows):
            starts[row] = start = _signed(column[row])
            if start >= 0:
                size = string_size(base, start)
                stops[row] = start + size if size else skip(base, start)
        codes, firsts = factorize(data, starts, stops, seed)
        for row in range(rows):
            column[row] = codes[row]
        at = _header(out, at, 0xDD, len(firsts))
        for row in firsts:
            at = append(out, at, data, starts[row], stops[row] - starts[row])
    return out[:at]
