"""Byte strings in one buffer to codes, with no object for each. Short ones take half the time of Arrow's."""

import ctypes
import secrets
from typing import Any

import numpy as np
from numba import types
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

from bayou_core.jit import formula, kernel, light

Bytes = NDArray[np.uint8]
Positions = NDArray[np.int64]

SEED = secrets.randbits(60)
"""It places entries in hash tables, and no result depends on it."""
_ENTRY = np.dtype([("head", "u8"), ("tail", "u8"), ("size", "i8"), ("code", "i4"), ("row", "i4")])
_MIX = np.uint64(0x9E3779B97F4A7C15)
_FIRST_SLOTS = 512
_signed: Any = np.int64
_index: Any = np.uintp  # Numba checks a signed index for being negative.


def load(address: int) -> Any:
    """The little-endian word here. Helpers take addresses: numba would count references to an array."""
    return np.uint64(ctypes.c_uint64.from_address(int(address)).value)


@type_callable(load)
def _type_load(context: Any) -> Any:
    return lambda address: types.uint64


@lower_builtin(load, types.int64)  # type: ignore[untyped-decorator]
def _lower_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer = builder.inttoptr(arguments[0], context.get_value_type(types.uint64).as_pointer())
    return builder.load(pointer, align=1)


@formula
def word(address: int, left: int) -> Any:
    """The next eight bytes, or all that are `left`, which is at least 1. It reads eight in any case."""
    return load(address) << np.uint64(8 * max(8 - left, 0))


@formula
def same(first: int, second: int, size: int) -> bool:
    while size > 8:  # A `range` would be vectorised, which costs short strings more than it saves.
        if load(first) != load(second):
            return False
        first, second, size = first + 8, second + 8, size - 8
    return bool(word(first, size) == word(second, size))


@formula
def _mixed(state: Any, eight: Any) -> Any:
    product = (np.uint64(state) ^ eight) * _MIX
    return _signed(product ^ (product >> np.uint64(32)))


@formula
def hashed(address: int, size: int, seed: int) -> Any:
    """Any of the result's low bits may pick a slot."""
    state = seed
    while size > 0:
        state = _mixed(state, word(address, size))
        address, size = address + 8, size - 8
    return _mixed(state, np.uint64(0))


@formula
def _ends(address: int, size: int) -> tuple[Any, Any]:
    """The first and the last eight bytes. With its size, they are all of a string of up to 16."""
    return word(address, size), word(address + max(size - 8, 0), size)


@formula
def _home(head: Any, tail: Any, state: int, bits: int) -> Any:
    return _index((np.uint64(_mixed(state, head)) ^ tail) * _MIX >> np.uint64(64 - bits))


@formula
def _holds(entry: Any, head: Any, tail: Any, size: int) -> Any:
    return entry["head"] == head and entry["tail"] == tail and entry["size"] == size + 1


@light
def _slot(data: Bytes, starts: Positions, table: Any, start: int, size: int, seed: int, bits: int) -> Any:
    """Where this string is, or the empty slot that now describes it."""
    base = _signed(data.ctypes.data)
    if size > 0 and start + 8 <= len(data):
        head, tail = _ends(base + start, size)
    else:  # A whole word would reach past the buffer.
        head = np.uint64(0)
        for at in range(start, start + size):
            head = head >> np.uint64(8) | np.uint64(data[at]) << np.uint64(56)
        tail = head
    middle = base + start + 8
    slot = _home(head, tail, (hashed(middle, size - 16, seed) if size > 16 else seed) + size, bits)
    while table[slot]["size"]:
        entry = table[slot]
        if _holds(entry, head, tail, size) and (
            size <= 16 or same(base + starts[entry["row"]] + 8, middle, size - 16)
        ):
            return slot
        slot = _index((_signed(slot) + 1) & (len(table) - 1))
    entry = table[slot]
    entry["head"], entry["tail"], entry["size"], entry["code"] = head, tail, size + 1, -1
    return slot


@light
def _fill(
    data: Bytes, starts: Positions, stops: Positions, seed: int, table: Any, codes: Any, firsts: Any, at: Any
) -> tuple[int, int]:
    """Go on from `at`, a row and the count of distinct strings before it, until the table needs to grow."""
    (row, distinct), base, bits = at, _signed(data.ctypes.data), int(np.log2(len(table)))
    for code in range(distinct):
        first = firsts[code]
        entry = table[_slot(data, starts, table, starts[first], stops[first] - starts[first], seed, bits)]
        entry["code"], entry["row"] = code, first
    while True:
        # Most strings are short and in their own slot. A loop of just those keeps to the registers.
        while row < len(starts):
            start = starts[_index(row)]
            size = stops[_index(row)] - start
            if not (0 < size <= 16 and 0 <= start <= len(data) - 8):
                break
            head, tail = _ends(base + start, size)
            entry = table[_home(head, tail, seed + size, bits)]
            if not _holds(entry, head, tail, size):
                break
            codes[_index(row)] = entry["code"]
            row += 1
        if row == len(starts):
            return row, distinct
        codes[row] = -1
        if starts[row] >= 0:
            entry = table[_slot(data, starts, table, starts[row], stops[row] - starts[row], seed, bits)]
            if entry["code"] < 0:
                if 4 * distinct >= len(table) and len(table) < 2 * len(starts):
                    return row, distinct
                entry["code"], entry["row"], firsts[distinct] = distinct, row, row
                distinct += 1
            codes[row] = entry["code"]
        row += 1


@kernel
def factorize(
    data: Bytes, starts: Positions, stops: Positions, seed: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Each string's code, or -1 where its start is negative, and the first row of each code."""
    codes, firsts = np.empty(len(starts), np.int32), np.empty(len(starts), np.int32)
    at, slots = (0, 0), _FIRST_SLOTS
    while at[0] < len(starts):
        at = _fill(data, starts, stops, seed, np.zeros(slots, _ENTRY), codes, firsts, at)
        slots = min(8 * slots, 2 << int(np.ceil(np.log2(len(starts)))))
    return codes, firsts[: at[1]]
