"""Sums kept in one SIMD register, which numba's own vectoriser cannot do across a loop of look-ups.

Each Python body here says what the instruction does, and runs when the JIT is off.
"""

import ctypes
from functools import update_wrapper
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 8

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_SUMS = type("Sums", (types.Type,), {})("Sums")
register_model(type(_SUMS))(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _compiles_to(function: Any, result: Any, *parameters: Any) -> Any:
    def typer(context: Any) -> Any:
        return update_wrapper(lambda *_: result(*parameters), function)

    type_callable(function)(typer)
    return lower_builtin(function, *parameters)


def no_sums() -> Any:
    return np.zeros(LANES)


@_compiles_to(no_sums, _SUMS)  # type: ignore[untyped-decorator]
def _no_sums(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _VECTOR(None)


def add_lanes(sums: Any, address: int, factor: float) -> Any:
    """`sums`, plus `factor` times the floats from this address on."""
    return sums + factor * np.array((ctypes.c_double * LANES).from_address(int(address)))


@_compiles_to(add_lanes, _SUMS, _SUMS, types.int64, types.float64)  # type: ignore[untyped-decorator]
def _add_lanes(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    sums, address, factor = arguments
    factors = _VECTOR(None)
    for index in range(LANES):
        factors = builder.insert_element(factors, factor, ir.IntType(32)(index))
    floats = builder.load(builder.inttoptr(address, _VECTOR.as_pointer()), align=8)
    return builder.fadd(sums, builder.fmul(factors, floats))


def lane(sums: Any, index: int) -> float:
    return float(sums[index])


@_compiles_to(lane, types.float64, _SUMS, types.int64)  # type: ignore[untyped-decorator]
def _lane(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.extract_element(*arguments)
