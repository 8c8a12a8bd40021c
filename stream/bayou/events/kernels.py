"""Kernels that walk MessagePack maps, as msgspec writes them, into columns.

A node is a key under a parent node, so it stands for one dotted name. A cell is one value of one node in
one row. The format: https://github.com/msgpack/msgpack/blob/master/spec.md
"""

import ctypes
from typing import Any

import numpy as np
from numba import types
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

from bayou_core.jit import formula, kernel

Bytes = NDArray[np.uint8]
"""Followed by 8 spare bytes, so that a word can be read at any of them."""
Integers = NDArray[np.int32]

PARENT, KEY, KEY_SIZE, NEXT, NUMBERS, OTHERS = range(6)
"""A node's columns. KEY is where its key starts; for a list item it is the index, and KEY_SIZE is 0."""
_EXACT = 2**53
_signed: Any = np.int64
_MIX = np.uint64(0x9E3779B97F4A7C15)


def _load(address: int) -> Any:
    """The little-endian word here. Helpers take addresses: numba would count references to an array."""
    return np.uint64(ctypes.c_uint64.from_address(int(address)).value)


@type_callable(_load)
def _type_load(context: Any) -> Any:
    return lambda address: types.uint64


@lower_builtin(_load, types.int64)  # type: ignore[untyped-decorator]
def _lower_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer = builder.inttoptr(arguments[0], context.get_value_type(types.uint64).as_pointer())
    return builder.load(pointer, align=1)


@formula
def _tag(base: int, at: int) -> Any:
    return _signed(_load(base + at) & np.uint64(255))


@formula
def _unsigned(base: int, at: int, size: int) -> Any:
    """The big-endian integer of `size` bytes."""
    word = _load(base + at)
    swapped = np.uint64(0)
    for byte in range(8):
        swapped |= ((word >> np.uint64(8 * byte)) & np.uint64(255)) << np.uint64(56 - 8 * byte)
    return swapped >> np.uint64(64 - 8 * size)


@formula
def _word(base: int, at: int, left: int) -> Any:
    word = _load(base + at)
    return word if left >= 8 else word << np.uint64(64 - 8 * left)


@formula
def _same(base: int, first: int, second: int, size: int) -> bool:
    while size > 8:  # A `range` would be vectorised, which costs short strings more than it saves.
        if _load(base + first) != _load(base + second):
            return False
        first, second, size = first + 8, second + 8, size - 8
    return bool(_word(base, first, size) == _word(base, second, size))


@formula
def _hash(base: int, at: int, size: int, seed: int) -> Any:
    state = np.uint64(seed) * _MIX
    while size > 0:
        state = (state ^ (state >> np.uint64(29)) ^ _word(base, at, size)) * _MIX
        at, size = at + 8, size - 8
    return _signed(((state ^ (state >> np.uint64(32))) * _MIX) >> np.uint64(33))


@formula
def _string_size(base: int, at: int) -> Any:
    """The bytes that the string here takes, header included, or 0 if this is no string."""
    tag = _tag(base, at)
    if 0xA0 <= tag <= 0xBF:
        return 1 + tag - 0xA0
    if 0xD9 <= tag <= 0xDB:
        width = 1 << (tag - 0xD9)
        return 1 + width + _signed(_unsigned(base, at + 1, width))
    return 0


@formula
def _scalar(base: int, at: int, tag: int) -> Any:
    """(bytes taken, whether float64 holds it exactly, its value) for all but strings, lists and maps."""
    if tag <= 0x7F or tag >= 0xE0:
        return 1, True, float(tag if tag <= 0x7F else tag - 256)
    if 0xCC <= tag <= 0xD3:
        width = 1 << (tag & 3)
        value = _signed(_unsigned(base, at + 1, width))
        if tag >= 0xD0:
            value = (value << (64 - 8 * width)) >> (64 - 8 * width)
        return 1 + width, (-_EXACT if tag >= 0xD0 else 0) <= value <= _EXACT, float(value)
    if 0xC7 <= tag <= 0xC9:
        width = 1 << (tag - 0xC7)
        return 2 + width + _signed(_unsigned(base, at + 1, width)), False, 0.0
    if 0xD4 <= tag <= 0xD8:
        return 2 + (1 << (tag - 0xD4)), False, 0.0
    return 1, False, 0.0


@formula
def _container(base: int, at: int, tag: int) -> Any:
    """(header bytes, items) of a map or a list."""
    if tag <= 0x9F:
        return 1, tag & 15
    width = 2 << (tag & 1)
    return 1 + width, _signed(_unsigned(base, at + 1, width))


@formula
def _words_end(base: int, at: int, items: int) -> int:
    """Where these list items end if all are strings, else 0."""
    for _ in range(items):
        size = _string_size(base, at)
        if size == 0:
            return 0
        at += size
    return at


@formula
def _slot(base: int, nodes: Integers, slots: Integers, parent: int, key: int, size: int, seed: int) -> Any:
    """Where this key's node is, or belongs, in the hash table."""
    slot = _hash(base, key, size, seed + parent + (0 if size else key << 24)) & (len(slots) - 1)
    while slots[slot]:
        node = slots[slot]
        if nodes[node, PARENT] == parent and nodes[node, KEY_SIZE] == size:
            known = nodes[node, KEY]
            if _same(base, known, key, size) if size else known == key:
                break
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@kernel
def walk(data: Bytes, starts: NDArray[np.int64], room: int, most_cells: int, depth: int, seed: int) -> Any:
    """The cells of as many rows as make a dense table of at most `room` nodes.

    Returns (rows left empty as too deep, row ends among the cells, nodes, cells, values). A cell is
    (node, size): a number has size 0, and anything else has its position for a value.
    """
    base = _signed(data.ctypes.data)
    nodes = np.empty((room + 1, 6), np.int32)
    nodes[0] = 0
    slots = np.zeros(2 << int(np.log2(room + 1) + 1), np.int32)
    capacity = min(most_cells + room, starts[-1] - starts[0])
    cells, values = np.empty((capacity, 2), np.int32), np.empty(capacity)
    ends = np.empty(len(starts) - 1, np.int64)
    stack = np.empty((depth, 3), np.int64)
    rows = count = 0
    known = 1
    too_deep = np.zeros(len(ends), np.bool_)
    while rows < len(ends) and count < most_cells and rows * known < 8 * count + most_cells // 4:
        at = starts[rows]
        header, left = _container(base, at, _tag(base, at))
        at += header
        level = parent = previous = 0
        index, filled, added = -1, count, known  # an index of -1 means inside a map
        while left or level:
            if left == 0:
                level -= 1
                parent, left, index = stack[level, 0], stack[level, 1], stack[level, 2]
                continue
            left -= 1
            if index < 0:
                key, size = at, _string_size(base, at)
                at += size
            else:
                key, size = index, 0
                index += 1
            # Keys mostly come in the order of the row before.
            node = _signed(nodes[previous, NEXT])
            if not (
                size
                and nodes[node, KEY_SIZE] == size
                and nodes[node, PARENT] == parent
                and _same(base, nodes[node, KEY], key, size)
            ):
                slot = _slot(base, nodes, slots, parent, key, size, seed)
                node = _signed(slots[slot])
                if node == 0:
                    if added > room:
                        filled = -1
                        break
                    slots[slot] = node = added
                    added += 1
                    nodes[node, PARENT], nodes[node, KEY], nodes[node, KEY_SIZE] = parent, key, size
                    nodes[node, NEXT] = nodes[node, NUMBERS] = nodes[node, OTHERS] = 0
                nodes[previous, NEXT] = node
            previous = node

            tag = _tag(base, at)
            if tag == 0xCB:
                size, is_number, value = (
                    9,
                    True,
                    float(np.uint64(_unsigned(base, at + 1, 8)).view(np.float64)),
                )
            elif 0x80 <= tag <= 0x9F or 0xDC <= tag <= 0xDF:
                header, items = _container(base, at, tag)
                is_map = tag <= 0x8F or tag >= 0xDE
                end = 0 if is_map else _words_end(base, at + header, items)
                if end == 0:
                    if level + 1 == depth:
                        too_deep[rows], filled = True, count
                        break
                    stack[level, 0], stack[level, 1], stack[level, 2] = parent, left, index
                    level, parent, left, index = level + 1, node, items, -1 if is_map else 0
                    at += header
                    continue
                size, is_number, value = end - at, False, 0.0
            else:
                size, is_number, value = _string_size(base, at), False, 0.0
                if size == 0:
                    size, is_number, value = _scalar(base, at, tag)
            if tag != 0xC0 and value == value:
                if filled == capacity:
                    filled = -1
                    break
                cells[filled, 0], cells[filled, 1] = node, 0 if is_number else size
                values[filled] = value if is_number else at
                filled += 1
            at += size
        if filled < 0:  # no room for this row
            break
        ends[rows] = count = filled
        known = added
        rows += 1
    return np.flatnonzero(too_deep[:rows]), ends[:rows], nodes[:known], cells[:count], values[:count]


@formula
def _append(out: Bytes, at: int, data: Bytes, start: int, size: int) -> int:
    for i in range(size):
        out[np.uint64(at + i)] = data[np.uint64(start + i)]
    return at + size


@formula
def _header(out: Bytes, at: int, tag: int, count: int) -> int:
    out[at] = tag
    for byte in range(4):
        out[at + 1 + byte] = (count >> (24 - 8 * byte)) & 255
    return at + 5


@kernel
def spread(
    data: Bytes,
    ends: NDArray[np.int64],
    nodes: Integers,
    cells: Integers,
    values: NDArray[np.float64],
    seed: int,
) -> Any:
    """Cells to (numbers, codes, MessagePack), with a row of each array for each node that has such cells.

    The MessagePack is a list: every node's key, then for each row of codes its distinct values.
    """
    base = _signed(data.ctypes.data)
    size_of_others = 0
    for cell in range(len(cells)):
        size = cells[cell, 1]
        nodes[cells[cell, 0], OTHERS if size else NUMBERS] = 1
        size_of_others += size
    numeric, coded = np.cumsum(nodes[:, NUMBERS]), np.cumsum(nodes[:, OTHERS])
    numbers = np.full((numeric[-1], len(ends)), np.nan)
    codes = np.full((coded[-1], len(ends)), -1, np.int32)
    cell = 0
    for row in range(len(ends)):
        while cell < ends[row]:
            if cells[cell, 1]:
                codes[coded[cells[cell, 0]] - 1, row] = cell
            else:
                numbers[numeric[cells[cell, 0]] - 1, row] = values[cell]
            cell += 1

    out = np.empty(10 + 10 * len(nodes) + nodes[:, KEY_SIZE].sum() + size_of_others, np.uint8)
    at = _header(out, _header(out, 0, 0xDD, 1 + len(codes)), 0xDD, len(nodes))
    for node in range(len(nodes)):
        key, size = _signed(nodes[node, KEY]), _signed(nodes[node, KEY_SIZE])
        at = _append(out, at, data, key, size) if size else _header(out, at, 0xCE, key)
    slots = np.empty((2 << int(np.log2(len(ends)) + 1), 2), np.int32)
    for column in range(len(codes)):
        slots[:] = -1
        head, at, distinct = at, at + 5, 0
        for row in range(len(ends)):
            cell = codes[column, row]
            if cell < 0:
                continue
            start, size = _signed(values[cell]), _signed(cells[cell, 1])
            slot = _hash(base, start, size, seed) & (len(slots) - 1)
            while slots[slot, 0] >= 0:
                first = slots[slot, 0]
                if cells[first, 1] == size and _same(base, _signed(values[first]), start, size):
                    break
                slot = (slot + 1) & (len(slots) - 1)
            if slots[slot, 0] < 0:
                slots[slot, 0], slots[slot, 1] = cell, distinct
                distinct += 1
                at = _append(out, at, data, start, size)
            codes[column, row] = slots[slot, 1]
        _header(out, head, 0xDD, distinct)
    return numbers, codes, out[:at]
