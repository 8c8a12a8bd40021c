"""Special functions in plain arithmetic. A call to libm would keep the calling loop from vectorising."""

import math

import numpy as np

from bayou_core.jit import formula

_LOG_2 = math.log(2)
_ROUNDER = 1.5 * 2.0**52
"""Adding this rounds a number to an integer, and leaves that in the lowest bits."""


@formula
def _log(x: float, x_minus_1: float) -> float:
    """With x = 2ᵏ·(1 + f) and s = f / (2 + f), log x = k·log 2 + 2·atanh s, and |s| < 0.172."""
    bits = np.float64(x).view(np.int64)
    k = (bits - 0x3FE6_A09E_667F_3BCD) >> 52  # Those are the bits of √½.
    f = np.int64(bits - (k << 52)).view(np.float64) - 1 if k else x_minus_1
    s = f / (2 + f)
    z = s * s
    zz = z * z
    even = 2 + zz * (2 / 5 + zz * (2 / 9 + zz * (2 / 13 + zz * (2 / 17))))
    odd = 2 / 3 + zz * (2 / 7 + zz * (2 / 11 + zz * (2 / 15 + zz * (2 / 19))))
    return float(np.int32(k) * _LOG_2 + s * (even + z * odd))


@formula
def log(x: float) -> float:
    """For finite x ≥ 0. Below 1e-308 it is too large, though still under -700."""
    return _log(x, x - 1) if x > 0 else -math.inf


@formula
def log1p(x: float) -> float:
    """For finite x ≥ 0."""
    return _log(1 + x, x)


@formula
def exp(x: float) -> float:
    """For x ≤ 0. With x = k·log 2 + r, it is 2ᵏ times Taylor's series in r, and |r| < 0.35."""
    shifted = x * (1 / _LOG_2) + _ROUNDER
    k = shifted - _ROUNDER
    r = x - k * _LOG_2
    rr = r * r
    even = 1 + rr * (
        1 / 2 + rr * (1 / 24 + rr * (1 / 720 + rr * (1 / 40320 + rr * (1 / 3628800 + rr * (1 / 479001600)))))
    )
    odd = 1 + rr * (1 / 6 + rr * (1 / 120 + rr * (1 / 5040 + rr * (1 / 362880 + rr * (1 / 39916800)))))
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return float((even + r * odd) * power) if x > -708 else 0.0


@formula
def student_log_peak(freedom: float, precision: float) -> float:
    """The log density at the centre of a Student-t whose precision is 1 / (freedom · squared scale).

    It needs Γ(a + ½) / Γ(a) for a = freedom / 2. That ratio's asymptotic series, unlike a difference of
    log Γ, loses no digits for large a; for small a, eight steps of Γ's recurrence lead up to it.
    """
    a = b = freedom / 2
    factor = a * (1 / math.pi)
    if a < 8:
        above = below = 1.0
        for step in range(8):
            above, below = above * (a + step), below * (a + step + 0.5)
        b = a + 8
        factor = above * above * b / (below * below * math.pi)
    inverse = 1 / b
    r = inverse * inverse
    series = -1 / 8 + r * (
        1 / 192 + r * (-1 / 640 + r * (17 / 14336 + r * (-31 / 18432 + r * (691 / 180224))))
    )
    return series * inverse + 0.5 * log(factor * precision)
