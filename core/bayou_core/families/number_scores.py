"""The terms of numbers, added up: for one event, for a batch, and while a batch is being learned."""

import math
from typing import Any

import numpy as np

from bayou_core.classes import Steps
from bayou_core.columns import Floats, Rows
from bayou_core.families.number_cells import (
    M2,
    MEAN,
    ONES,
    ZEROS,
    Counts,
    N,
    any_huge,
    counts_in,
    counts_of,
    gather,
    has_long_rows,
    observe,
    pool,
    single,
)
from bayou_core.families.number_terms import (
    AT_ZERO,
    CENTRE,
    CONSTANT,
    FORM,
    POWER,
    PRECISION,
    declared_prior,
    form_of,
    terms_of,
)
from bayou_core.jit import formula, kernel, light, view
from bayou_core.special import log1p

_RUN, _COLUMNS = 128, 24
"""Events and features scored at a time, so that they stay in the first-level cache."""
_HUGE = 1e300


@formula
def term(x: float, centre: float, precision: float, power: float, constant: float, at_zero: float) -> float:
    u = _compound(0.0, x, centre, precision)
    value = constant - power * log1p(u if u < _HUGE else _HUGE) if power else constant
    value = at_zero if (x == 0) & (at_zero == at_zero) else value
    return value if x == x else 0.0


@formula
def _compound(excess: float, x: float, centre: float, precision: float) -> float:
    """Terms of one power need just one logarithm, of the product of their (1 + u).

    The product is kept less 1, so that no digit of a small u is lost.
    """
    return excess + (x - centre) * (x - centre) * precision * (1 + excess)


@light
def score_one(terms: Floats, packed_values: bytes, packed_rows: bytes, scores: Any) -> bool:
    """False, with nothing added, if a value is out of range."""
    values, rows = view(packed_values, np.float64), view(packed_rows, np.uintp)
    if any_huge(values):
        return False
    for c in range(len(scores)):
        total = excess = power = 0.0
        for k in range(len(rows)):
            if rows[k] >= len(terms) or math.isnan(values[k]):
                continue
            x, t = values[k], terms[rows[k], c]
            power = power or t[POWER]
            product = _compound(excess, x, t[CENTRE], t[PRECISION])
            if t[POWER] == power and x != 0 and product < _HUGE:
                total, excess = total + t[CONSTANT], product
            else:
                total += term(x, t[CENTRE], t[PRECISION], t[POWER], t[CONSTANT], t[AT_ZERO])
        scores[c] += total - power * log1p(excess)
    return True


@kernel
def score(terms: Floats, values: Floats, rows: Rows, scores: Floats) -> None:
    """A tile of events and columns at a time, with events across the SIMD lanes."""
    tile, gaps, excess = np.empty((_COLUMNS, _RUN)), np.empty(_COLUMNS, np.bool_), np.empty(_RUN)
    for first in range(0, len(values), _RUN):
        for left in range(0, len(rows), _COLUMNS):
            some = rows[left : left + _COLUMNS]
            if has_long_rows(values):
                events = np.arange(first, min(first + _RUN, len(values))).view(np.uintp)
                gather(values, events, left, tile)
                for j in range(len(some)):
                    gaps[j] = _any_missing(tile[j, : len(events)])
            else:
                for j in range(len(some)):
                    gaps[j] = _copy_column(values, first, left + j, tile[j])
            for c in range(len(scores)):
                _score_tile(terms, c, tile, gaps, some, excess, scores[c, first : first + _RUN])


@light
def _copy_column(values: Floats, first: int, column: int, out: Floats) -> bool:
    """True if a value is missing."""
    gap = False
    for k in range(np.uintp(min(len(out), len(values) - first))):
        out[k] = x = values[np.uintp(first) + k, np.uintp(column)]
        gap |= math.isnan(x)
    return gap


@light
def _any_missing(values: Floats) -> bool:
    gap = False
    for k in range(len(values)):
        gap |= math.isnan(values[k])
    return gap


@light
def _score_tile(
    terms: Floats, c: int, tile: Floats, gaps: Any, rows: Rows, excess: Floats, out: Floats
) -> None:
    shared = constants = 0.0
    compounded, waiting = 0, -1
    for k in range(len(out)):
        excess[k] = 0.0
    for j in range(len(rows)):
        if rows[j] >= 0 and not gaps[j] and math.isnan(terms[rows[j], c, AT_ZERO]):
            t = terms[rows[j], c]
            shared = shared or t[POWER]
            if t[POWER] == shared:
                compounded, constants = compounded | 1 << j, constants + t[CONSTANT]
                if waiting >= 0:
                    _compound_two(excess[: len(out)], tile[waiting], terms[rows[waiting], c], tile[j], t)
                waiting = j if waiting < 0 else -1
    if waiting >= 0:
        x, t = tile[waiting], terms[rows[waiting], c]
        centre, precision = t[CENTRE], t[PRECISION]
        for k in range(len(out)):
            excess[k] = _compound(excess[k], x[k], centre, precision)
    overflowed = False
    for k in range(len(out)):
        overflowed |= not excess[k] < _HUGE
    if compounded and not overflowed:
        for k in range(len(out)):
            out[k] += constants - shared * log1p(excess[k])
    for j in range(len(rows)):
        if rows[j] >= 0 and (overflowed or not compounded >> j & 1):
            t = terms[rows[j], c]
            centre, precision, power, constant, at_zero = t[0], t[1], t[2], t[3], t[4]
            for k in range(len(out)):
                out[k] += term(tile[j, k], centre, precision, power, constant, at_zero)


@formula
def _compound_two(excess: Floats, x: Floats, x_terms: Floats, y: Floats, y_terms: Floats) -> None:
    a, b, c, d = x_terms[CENTRE], x_terms[PRECISION], y_terms[CENTRE], y_terms[PRECISION]
    for k in range(len(excess)):
        excess[k] = _compound(_compound(excess[k], x[k], a, b), y[k], c, d)


@kernel
def progress(
    cells: Floats, meta: Floats, values: Floats, rows: Rows, steps: Steps, level: int, scores: Floats
) -> None:
    """Learn a run of events, noting the statistics before each; then score the run across the SIMD lanes."""
    classes, weights, fades, _ = steps
    width = len(scores)
    # The last entry pools the classes.
    history, x = np.empty((width + 1, M2 + 1, _RUN)), np.empty(_RUN)
    for first in range(0, len(classes), _RUN):
        count = min(_RUN, len(classes) - first)
        for column in range(len(rows)):
            row = rows[column]
            if row < 0:
                continue
            pooled = counts_of(cells, row, 0, width, 1.0)
            for k in range(count):
                for c in range(width):
                    _note(history, c, k, counts_in(cells, row, c, 1.0))
                _note(history, width, k, pooled)
                x[k] = values[first + k, column]
                if classes[first + k] >= 0 and not math.isnan(x[k]):
                    pooled = pool(pooled, single(x[k], weights[first + k]))
                    observe(cells, row, classes[first + k], x[k], weights[first + k])
            for c in range(width):
                run = slice(first, first + count)
                _score_run(meta, row, history[width], history[c], x, fades[run], level, scores[c, run])


@formula
def _note(history: Floats, c: int, k: int, counts: Counts) -> None:
    history[c, ZEROS, k], history[c, ONES, k], history[c, N, k], history[c, MEAN, k], history[c, M2, k] = (
        counts
    )


@formula
def _recall(history: Floats, k: int, fade: float) -> Counts:
    zeros, ones, n = history[ZEROS, k], history[ONES, k], history[N, k]
    return zeros * fade, ones * fade, n * fade, history[MEAN, k], history[M2, k] * fade


@kernel
def _score_run(
    meta: Floats, row: int, everyone: Floats, own: Floats, x: Floats, fades: Floats, level: int, out: Floats
) -> None:
    declared_form, declared = meta[row, FORM], declared_prior(meta, row)
    for k in range(len(out)):
        pooled = _recall(everyone, k, fades[k])
        t = terms_of(form_of(declared_form, pooled), declared, pooled, _recall(own, k, fades[k]), level)
        out[k] += term(x[k], t[CENTRE], t[PRECISION], t[POWER], t[CONSTANT], t[AT_ZERO])
