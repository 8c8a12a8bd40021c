"""Each feature on its own, at each time scale: the families' formulas over fading statistics."""

import math

from bayou_core.adaptive.state import CLASS_PRIOR, POOLED, SCALES, STEADY, Columns, Core, Fades, Words
from bayou_core.columns import Floats, Rows
from bayou_core.families import poisson
from bayou_core.families.base import PREDICTIVE
from bayou_core.families.number_cells import (
    M2,
    MEAN,
    ONES,
    ZEROS,
    Counts,
    Moments,
    N,
    counts_in,
    pool,
    single,
)
from bayou_core.families.number_scores import term
from bayou_core.families.number_terms import FORM, GAUSSIAN, HEAVY, HURDLE, declared_prior, moments, terms_of
from bayou_core.families.token_kernels import DISTINCT, HEAD, RULE, add_count, add_term
from bayou_core.jit import formula, in_place

POISSON = HURDLE + 1
"""One more form of number."""
NO_PRIOR = (0.0, 0.0, 0.0, 0.0)
KNOWN = RULE
"""A place in a token's meta that only heads use. Tokens get rows ahead of time, and count once learned."""
SHRINK = 2.0**-12
"""Each value draws in the ends of its feature's range by this share, so that rare glitches never widen it."""

LANES = 64
# A tile gathers the arguments of `terms_of` for that many cells, so that one loop can vectorise over them.
_OWN, _ALL, _PRIOR, TILE = (plane * LANES for plane in (0, 5, 10, 15))


@formula
def tamed(core: Core, slot: int, x: float) -> float:
    """Winsorise: a value may lie at most one width beyond its feature's range. One that recurs gets there."""
    low, high = core.ranges[slot, 0], core.ranges[slot, 1]
    if low < high and abs(x) > 0:
        return min(max(x, 2 * low - high), 2 * high - low)
    return x


@formula
def sample(core: Core, slot: int, scale: int, column: int, fade: float) -> Moments:
    """The weight, mean and M2 of a number, zeros included."""
    return moments(GAUSSIAN, counts_in(core.cells[slot], scale, column, fade))


@formula
def absorb(cells: Floats, scale: int, column: int, counts: Counts) -> None:
    cell = cells[scale, column]
    cell[ZEROS], cell[ONES], cell[N], cell[MEAN], cell[M2] = pool(
        counts_in(cells, scale, column, 1.0), counts
    )


@in_place
def observe(core: Core, slot: int, c: int, x: float, weight: float) -> None:
    cells, ends = core.cells[slot], core.ranges[slot]
    if cells[STEADY, POOLED, ZEROS] + cells[STEADY, POOLED, N] == 0:
        ends[0] = ends[1] = x
    step = (ends[1] - ends[0]) * SHRINK if x else 0.0
    ends[0], ends[1] = min(ends[0] + step, x), max(ends[1] - step, x)
    for scale in range(SCALES):
        counts = single(x, weight * core.stamps[scale])
        absorb(cells, scale, POOLED, counts)
        absorb(cells, scale, c + 1, counts)


@formula
def _put(tile: Floats, at: int, counts: Counts) -> None:
    for plane in range(5):
        tile[at + plane * LANES] = counts[plane]


@formula
def _get(tile: Floats, at: int) -> Counts:
    return tile[at], tile[at + LANES], tile[at + 2 * LANES], tile[at + 3 * LANES], tile[at + 4 * LANES]


@in_place
def build(core: Core, slots: Rows, width: int, fades: Fades, tile: Floats, tables: Floats) -> None:
    """The arguments of `term` as [plane, scale × class × number]."""
    done = lane = 0
    for scale in range(SCALES):
        for c in range(width):
            for slot in slots:
                _put(tile, _OWN + lane, counts_in(core.cells[slot], scale, c + 1, fades[scale]))
                _put(tile, _ALL + lane, counts_in(core.cells[slot], scale, POOLED, fades[scale]))
                _put(tile, _PRIOR + lane, (*declared_prior(core.meta, slot), core.meta[slot, FORM]))
                lane += 1
                if lane == LANES:
                    _flush(tile, lane, tables, done)
                    done, lane = done + lane, 0
    _flush(tile, lane, tables, done)


@in_place
def _flush(tile: Floats, lanes: int, tables: Floats, done: int) -> None:
    unusual = 0.0
    for k in range(lanes):
        unusual += tile[_ALL + ZEROS * LANES + k] + tile[_PRIOR + LANES + k]
    if unusual:
        for k in range(LANES):
            prior = _get(tile, _PRIOR + k)
            _put(
                tile, k, terms_of(int(prior[4]), prior[:4], _get(tile, _ALL + k), _get(tile, _OWN + k), HEAVY)
            )
    elif lanes:  # With no zeros and no priors, most of the formula compiles away.
        for k in range(LANES):
            everyone, own = (0.0, *_get(tile, _ALL + k)[1:]), (0.0, *_get(tile, _OWN + k)[1:])
            _put(tile, k, terms_of(GAUSSIAN, NO_PRIOR, everyone, own, HEAVY))
    for plane in range(5):
        source, target = tile[plane * LANES :], tables[plane, done:]
        for k in range(lanes):
            target[k] = source[k]


@in_place
def score_numbers(
    core: Core, slots: Rows, x: Floats, fades: Fades, tables: Floats, flat: Floats, terms: Floats
) -> None:
    """Fill `terms[scale, class, number]`."""
    numbers, width = len(x), terms.shape[1]
    for run in range(SCALES * width):
        some = flat[run * numbers :]
        for j in range(numbers):
            some[j] = x[j]
    centre, precision, power, constant, at_zero = tables[0], tables[1], tables[2], tables[3], tables[4]
    for k in range(SCALES * width * numbers):
        flat[k] = term(flat[k], centre[k], precision[k], power[k], constant[k], at_zero[k])
    for scale in range(SCALES):
        for c in range(width):
            some = flat[(scale * width + c) * numbers :]
            for j in range(numbers):
                terms[scale, c, j] = some[j]
    for j in range(numbers):
        if core.meta[slots[j], FORM] == POISSON and not math.isnan(x[j]):
            for scale in range(SCALES):
                _score_count(core, slots[j], scale, fades[scale], x[j], terms[scale, :, j])


@in_place
def _score_count(core: Core, slot: int, scale: int, fade: float, x: float, out: Floats) -> None:
    everyone, mean, m2 = sample(core, slot, scale, POOLED, fade)
    shape, rate = declared_prior(core.meta, slot)[:2]
    counted = rate > 0 or m2 > 0
    if not rate:
        shape, rate = poisson.default_prior(everyone, everyone * mean)
    for c in range(len(out)):
        n, mean, _ = sample(core, slot, scale, c + 1, fade)
        out[c] = poisson.log_predictive(x, shape + n * mean, rate + n) if counted else 0.0


@in_place
def score_classes(core: Core, fades: Fades, pseudo_count: float, out: Floats) -> None:
    """The log class prior as [scale, class], but for a constant."""
    for scale in range(SCALES):
        for c in range(out.shape[1]):
            out[scale, c] = math.log(
                core.cells[CLASS_PRIOR, scale, c + 1, N] * fades[scale] + pseudo_count + 1e-300
            )


@formula
def _entries(columns: Columns, field: int, event: int) -> range:
    at = field * len(columns.numbers) + event
    return range(columns.offsets[at], columns.offsets[at + 1])


@in_place
def score_tokens(words: Words, columns: Columns, field: int, event: int, fades: Fades, out: Floats) -> None:
    """One field's term as [scale, class]. Words are far from independent, so n of them count as n^¾."""
    out[:SCALES] = 0.0
    twin = columns.twins[field]
    # A value such as "12" is learned both ways but scored in one, so the two must not share the credit.
    if twin >= 0 and not math.isnan(columns.numbers[event, twin]):
        return
    length = 0.0
    for k in _entries(columns, field, event):
        row, count = columns.rows[k], columns.counts[k]
        if row >= 0 and words.meta[row, KNOWN]:
            length += count
            for scale in range(SCALES):
                add_term(
                    words.cells[:, :, scale:], words.meta, row, count, fades[scale], PREDICTIVE, out[scale]
                )
    if length > 1:
        for scale in range(SCALES):
            for c in range(out.shape[1]):
                out[scale, c] /= math.sqrt(math.sqrt(length))


@in_place
def learn_tokens(
    words: Words, columns: Columns, field: int, event: int, c: int, weight: float, stamps: Floats
) -> None:
    for k in _entries(columns, field, event):
        row = columns.rows[k]
        if row >= 0:
            words.meta[int(words.meta[row, HEAD]), DISTINCT] += 1 - words.meta[row, KNOWN]
            words.meta[row, KNOWN] = 1.0
            for scale in range(SCALES):
                add_count(
                    words.cells[:, :, scale:], words.meta, row, c, weight * columns.counts[k] * stamps[scale]
                )
