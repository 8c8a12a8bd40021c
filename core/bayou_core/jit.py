"""How every kernel is compiled and cached."""

import logging
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from inspect import isfunction
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.compiler import Compiler

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. Division follows IEEE 754, which lets loops vectorise."""
    return _compile(function, fastmath={"contract"})


def formula(function: F) -> F:
    """A small kernel that is compiled into its callers, so that their loops can still vectorise."""
    return _compile(function, fastmath={"contract"}, forceinline=True)


def reduction(function: F) -> F:
    """A kernel that may reorder its sums, as SIMD needs. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"contract", "reassoc", "nsz"})


def in_place(function: F) -> F:
    """A reduction that makes no array, and so need not count references to the many that it is given."""
    return _compile(function, fastmath={"contract", "reassoc", "nsz"}, _nrt=False)


def light(function: F) -> F:
    """A kernel that makes no array. Taking one then allocates nothing, which a single event would feel."""
    return _compile(function, fastmath={"contract"}, _nrt=False)


def in_lanes(function: F) -> F:
    """A light kernel whose like statements, such as the sums in a tuple, may become one SIMD instruction."""
    return _compile(function, fastmath={"contract"}, _nrt=False, pipeline_class=_Lanes)


def bound(compiled: F, *examples: object) -> F:
    """A kernel's code for exactly these argument types. It skips dispatch, which one event would feel."""
    dispatcher: Any = compiled
    if not hasattr(dispatcher, "compile"):  # NUMBA_DISABLE_JIT is set.
        return compiled
    types = tuple(map(numba.typeof, examples))
    return cast(F, dispatcher.compile(types))


def _compile(function: F, **options: Any) -> F:
    dispatcher: Any = numba.njit(error_model="numpy", **options)(function)
    # Raised where no folder can be written. Each process then compiles for itself.
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


class _Lanes(Compiler):
    def compile_extra(self, func: Any) -> Any:
        """Numba offers this only for the whole process, as NUMBA_SLP_VECTORIZE. It compiles under a lock."""
        config: Any = numba.config
        before, config.SLP_VECTORIZE = config.SLP_VECTORIZE, 1
        try:
            return super().compile_extra(func)
        finally:
            config.SLP_VECTORIZE = before


class _Cache(FunctionCache):
    """Numba's own misses an edit to another file's kernel or constant, and its writers can collide."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), _fingerprint(self._py_func)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        compiled = super().load_overload(sig, target_context)
        if compiled is None:
            _announce()
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        from filelock import FileLock

        with suppress(OSError), FileLock(Path(self.cache_path, "kernels.lock")):
            super().save_overload(sig, data)


@partial(_compile, forceinline=True, _nrt=True)
def view(packed: Any, dtype: Any) -> Any:
    """`np.frombuffer`, which a light kernel cannot call itself."""
    return np.frombuffer(packed, dtype)


@cache
def _announce() -> None:
    logging.getLogger("bayou").warning("Compiling Bayou's kernels; this takes some seconds, and only once.")


@cache
def _fingerprint(function: Any) -> int:
    """Of a kernel's file, and of every kernel and constant that it names."""
    parts: list[object] = [zlib.crc32(Path(function.__code__.co_filename).read_bytes())]
    for value in _named(function.__code__.co_names, function.__globals__):
        if isinstance(value, int | float):
            parts.append(value)
        elif isfunction(named := getattr(value, "py_func", value)) and named is not function:
            parts.append(_fingerprint(named) if named.__module__.startswith("bayou") else 0)
    return zlib.crc32(repr(parts).encode())


def _named(names: tuple[str, ...], scope: dict[str, Any]) -> Iterator[Any]:
    for value in map(scope.get, names):
        if isinstance(value, ModuleType) and value.__name__.startswith("bayou"):
            yield from map(vars(value).get, names)
        else:
            yield value
