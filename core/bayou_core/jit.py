"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk.

    Numba's cache does not notice an edit to a kernel in another file, so kernels that call each
    other share a file. Division follows IEEE 754, which lets loops vectorise.
    """
    return _compile(function, {"contract"})


def reduction(function: F) -> F:
    """A kernel that may reorder its sums, as SIMD needs. NaN and infinity keep their meaning."""
    return _compile(function, {"contract", "reassoc", "nsz"})


def _compile(function: F, fastmath: set[str]) -> F:
    return cast(F, numba.njit(cache=True, error_model="numpy", fastmath=fastmath)(function))
