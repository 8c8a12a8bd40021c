"""MessagePack, as msgspec writes it, for kernels: https://github.com/msgpack/msgpack/blob/master/spec.md

Each function takes a buffer's address and a position in it. Eight spare bytes must follow the buffer.
"""

from typing import Any

import numpy as np

from bayou_core.hashing import load
from bayou_core.jit import formula, light

NIL, FLOAT = 0xC0, 0xCB
_EXACT = 2**53
_signed: Any = np.int64


@formula
def tag_at(base: int, at: int) -> Any:
    return _signed(load(base + at) & np.uint64(255))


@formula
def unsigned(base: int, at: int, size: int) -> Any:
    """The big-endian integer of `size` bytes."""
    word = load(base + at)
    swapped = np.uint64(0)
    for byte in range(8):
        swapped |= ((word >> np.uint64(8 * byte)) & np.uint64(255)) << np.uint64(56 - 8 * byte)
    return swapped >> np.uint64(64 - 8 * size)


@formula
def string_size(base: int, at: int) -> Any:
    """The bytes that the string here takes, header included, or 0 if this is no string."""
    tag = tag_at(base, at)
    if 0xA0 <= tag <= 0xBF:
        return 1 + tag - 0xA0
    if 0xD9 <= tag <= 0xDB:
        width = 1 << (tag - 0xD9)
        return 1 + width + _signed(unsigned(base, at + 1, width))
    return 0


@formula
def scalar(base: int, at: int, tag: int) -> Any:
    """(bytes taken, whether float64 holds it exactly, its value) for all but strings, lists and maps."""
    if tag == FLOAT:
        return 9, True, float(np.uint64(unsigned(base, at + 1, 8)).view(np.float64))
    if tag <= 0x7F or tag >= 0xE0:
        return 1, True, float(tag if tag <= 0x7F else tag - 256)
    if 0xCC <= tag <= 0xD3:
        width = 1 << (tag & 3)
        value = _signed(unsigned(base, at + 1, width))
        if tag >= 0xD0:
            value = (value << (64 - 8 * width)) >> (64 - 8 * width)
        return 1 + width, (-_EXACT if tag >= 0xD0 else 0) <= value <= _EXACT, float(value)
    if 0xC7 <= tag <= 0xC9:
        width = 1 << (tag - 0xC7)
        return 2 + width + _signed(unsigned(base, at + 1, width)), False, 0.0
    if 0xD4 <= tag <= 0xD8:
        return 2 + (1 << (tag - 0xD4)), False, 0.0
    return 1, False, 0.0


@formula
def is_container(tag: int) -> bool:
    return 0x80 <= tag <= 0x9F or 0xDC <= tag <= 0xDF


@formula
def container(base: int, at: int, tag: int) -> Any:
    """(header bytes, items, whether it is a map) of a map or a list."""
    if tag <= 0x9F:
        return 1, tag & 15, tag <= 0x8F
    width = 2 << (tag & 1)
    return 1 + width, _signed(unsigned(base, at + 1, width)), tag >= 0xDE


@formula
def words_end(base: int, at: int, items: int) -> int:
    """Where these list items end if all are strings, else 0."""
    for _ in range(items):
        size = string_size(base, at)
        if size == 0:
            return 0
        at += size
    return at


@light
def skip(base: int, at: int) -> int:
    """Where the value here ends, with all that it holds."""
    left = 1
    while left:
        left -= 1
        tag = tag_at(base, at)
        if is_container(tag):
            size, items, is_map = container(base, at, tag)
            left += 2 * items if is_map else items
        else:
            size = string_size(base, at) or scalar(base, at, tag)[0]
        at += size
    return at
