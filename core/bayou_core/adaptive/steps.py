"""One event after another: score it with every member, correct the weights, and update the statistics."""

import math
from typing import Any, NamedTuple

import numpy as np

from bayou_core.adaptive import bins, joint, marginals, weighing
from bayou_core.adaptive.marginals import sample
from bayou_core.adaptive.state import (
    BINNED,
    CLASS_PRIOR,
    DETAILED_CLASSES,
    FAST,
    FAST_HALF_LIFE,
    JOINT_RECENT,
    MEMBERS,
    POOLED,
    RECENT,
    RECENT_HALF_LIFE,
    SCALES,
    STEADY,
    TIME,
    WEIGHT,
    Columns,
    Core,
    Detail,
    Words,
    fades_of,
    scale_of,
)
from bayou_core.adaptive.weighing import multiply
from bayou_core.columns import Floats, Rows
from bayou_core.families.number_cells import M2, MEAN, ONES, ZEROS, N, any_huge, single
from bayou_core.jit import formula, in_place, kernel

CORRECTION_BUDGET = 2**14
"""Numbers × classes scored per event learned, on average. Wider models correct their weights less often."""
RECENT_PERIOD, STEADY_PERIOD = 32, 256
"""The most events between two inversions of the covariances."""
RIPE, KEPT = 400.5, 10.0
"""Steady statistics of so many events can be outdated, and then shrink to the weight of so few."""
_LARGEST_STAMP = 2.0**100
_GOLDEN = (math.sqrt(5) - 1) / 2


class Tables(NamedTuple):
    """Work that is kept between calls. A kernel holds the GIL, so threads can share it."""

    key: Rows
    """The clock, the counts of numbers and of terms, and the numbers' slots, for which the rest was built."""
    terms: Floats
    """The arguments of each number's term."""
    last: Floats
    """The numbers last scored, their terms and the logits. Learning an event often follows predicting it."""


class Work(NamedTuple):
    """Scratch space for one call."""

    x: Floats
    scored: Floats
    detailed: Floats
    """`x` by place."""
    terms: Floats
    """[member, class, term]"""
    logits: Floats
    gaps: Floats
    """[scale, class, place]"""
    flat: Floats
    tile: Floats
    square: Floats
    indices: Rows
    spare: Floats
    """Two rows, each longer than the terms, the classes, the places and the members."""


@kernel
def _unpack(floats: bytes, ints: bytes) -> tuple[Columns, Floats]:
    """The inverse of `packing`: the columns, and [event, its class, weight and time]."""
    f, i = np.frombuffer(floats, np.float64), np.frombuffer(ints, np.intp)
    size, numbers, fields = i[0], i[1], i[2]
    slots, i = i[3 : numbers + fields + 5], i[numbers + fields + 5 :]
    families, twins, i = i[:fields], i[fields : 2 * fields], i[2 * fields :]
    offsets, rows = i[: fields * size + 1], i[fields * size + 1 :]
    lessons, f = f[: 3 * size].reshape(size, 3), f[3 * size :]
    values, counts = f[: numbers * size].reshape(size, numbers), f[numbers * size :]
    return Columns(slots, values, families, twins, offsets, rows, counts), lessons


@kernel
def _work(tables: Tables, columns: Columns, places: int, width: int) -> Work:
    terms, numbers = len(columns.slots), columns.numbers.shape[1]
    end = numbers + MEMBERS * width * terms
    return Work(
        np.empty(numbers),
        tables.last[:numbers],
        np.empty(places),
        tables.last[numbers:end].reshape(MEMBERS, width, terms),
        tables.last[end : end + (MEMBERS + 1) * width].reshape(MEMBERS + 1, width),
        np.zeros((2, min(width, DETAILED_CLASSES), places)),
        np.empty(SCALES * width * numbers),
        np.zeros(marginals.TILE),
        np.empty((places + 1, places + 1)),
        np.empty(max(places, numbers), np.intp),
        np.empty((2, max(terms, width, places, MEMBERS + 1))),
    )


@in_place
def _read(core: Core, columns: Columns, event: int, work: Work) -> int:
    """Take in an event's numbers, and count those that are there."""
    work.detailed[:] = math.nan
    present = 0
    for j in range(len(work.x)):
        slot = columns.slots[j]
        x = work.x[j] = marginals.tamed(core, slot, columns.numbers[event, j])
        present += x == x
        if core.places[slot] >= 0 and x == x:
            work.detailed[core.places[slot]] = x
    return present


@formula
def _renew(held: Any, new: Any) -> bool:
    """Copy, and say whether that changed anything."""
    changed = False
    for j in range(len(new)):
        changed |= held[j] != new[j] and (held[j] == held[j] or new[j] == new[j])
        held[j] = new[j]
    return changed


@in_place
def _score(
    core: Core,
    detail: Detail,
    words: tuple[Words, Words],
    tables: Tables,
    columns: Columns,
    event: int,
    clock: int,
    pseudo_count: float,
    work: Work,
) -> None:
    terms, numbers, fades = work.terms, len(work.x), fades_of(core)
    slots, width = columns.slots[:numbers], terms.shape[1]
    stale = _renew(tables.key, (clock, numbers, len(columns.slots))) | _renew(tables.key[3:], slots)
    if stale:
        marginals.build(core, slots, width, fades, work.tile, tables.terms)
    if not (_renew(work.scored, work.x) or stale or len(columns.families)):
        return
    marginals.score_numbers(core, slots, work.x, fades, tables.terms, work.flat, terms)
    for field in range(len(columns.families)):
        out = terms[:, :, numbers + field]
        marginals.score_tokens(words[columns.families[field]], columns, field, event, fades, out)
    marginals.score_classes(core, fades, pseudo_count, terms[:, :, -2])
    terms[:, :, -1] = 0.0
    size = width * len(columns.slots)
    for member in range(SCALES, MEMBERS):
        source, target = (
            tables.last[numbers + scale_of(member) * size :],
            tables.last[numbers + member * size :],
        )
        for k in range(size):
            target[k] = source[k]
    if width <= DETAILED_CLASSES:
        _score_detail(core, detail, slots, work)
    weighing.weigh(core, columns.slots, terms, work.spare[0, : len(columns.slots)], work.logits)


@in_place
def _score_detail(core: Core, detail: Detail, slots: Rows, work: Work) -> None:
    """In three members, bins or the joint density take the place of the detailed features' own terms."""
    rows, fade = work.indices, fades_of(core)[STEADY]
    for j in range(len(slots)):
        rows[j] = bins.nearest(work.x[j], bins.frame(core, slots[j])) if core.places[slots[j]] >= 0 else -1
    for j in range(len(slots)):
        if rows[j] >= 0:
            bins.score(detail.bins[core.places[slots[j]]], rows[j], fade, work.terms[BINNED, :, j])
    kept = work.spare[0]
    for j in range(len(slots)):
        kept[j] = core.places[slots[j]] < 0
    for at in range(2):
        terms = work.terms[JOINT_RECENT + at]
        if joint.score(detail, at, work.detailed, work.indices, work.square, work.gaps[at], terms[:, -1]):
            for c in range(len(terms)):
                for j in range(len(slots)):
                    terms[c, j] *= kept[j]


@in_place
def _observe(
    core: Core, detail: Detail, slots: Rows, c: int, weight: float, detailed: bool, work: Work
) -> None:
    spreads, stamps = work.spare, core.stamps
    spreads[:, : len(detail.slots)] = 0.0
    for j in range(len(work.x)):
        slot, x = slots[j], work.x[j]
        if math.isnan(x):
            continue
        place = core.places[slot] if detailed else -1
        if place >= 0:
            bins.learn(detail.bins[place], bins.frame(core, slot), x, c, weight * stamps[STEADY])
            for at in range(2):
                old = sample(core, slot, RECENT + at, c + 1, 1.0)
                spreads[at, place] = joint.spread(old, (weight * stamps[RECENT + at], x, 0.0))
        marginals.observe(core, slot, c, x, weight)
        for at in range(2 if place >= 0 else 0):
            detail.centres[at, c, place] = joint.centre(core, slot, RECENT + at, c, 1 / stamps[RECENT + at])
    for at in range(2 if detailed else 0):
        joint.add_outer(detail.scatter[at, c], spreads[at])
    marginals.observe(core, CLASS_PRIOR, c, 1.0, weight)


@in_place
def _rebase(core: Core, detail: Detail, words: tuple[Words, Words]) -> None:
    """Scale all that is stored back down, before the stamps overflow."""
    fades = fades_of(core)
    for scale in range(SCALES):
        core.stamps[scale] = 1.0
        for slot in range(len(core.cells)):
            for column in range(core.cells.shape[2]):
                for plane in (ZEROS, ONES, N, M2):
                    core.cells[slot, scale, column, plane] *= fades[scale]
        for family in words:
            multiply(family.cells[:, :, scale], fades[scale])
    for at in range(2):
        for matrix in detail.scatter[at]:
            multiply(matrix, fades[RECENT + at])
    for counts in detail.bins:
        multiply(counts[:, :, 0], fades[STEADY])


@kernel
def factorise(core: Core, detail: Detail, scale: int, width: int) -> None:
    size, fade = len(detail.slots), fades_of(core)[scale]
    counts = core.cells[CLASS_PRIOR, scale, 1 : 1 + width, N]
    joint.factorise(core, detail, scale, counts, fade, np.empty((size, size)), np.empty(size))


@formula
def steady_events(core: Core) -> float:
    return float(core.cells[WEIGHT, STEADY, POOLED, N] / core.stamps[STEADY])


@formula
def _is_due(clock: int, events: float, longest: int) -> bool:
    """Often while statistics are of few events, and so change quickly."""
    period = 1
    while period < longest and 32 * period < events + 0.5:
        period *= 2
    return clock % period == 0


@in_place
def _learn(
    core: Core,
    detail: Detail,
    words: tuple[Words, Words],
    columns: Columns,
    event: int,
    lesson: Floats,
    work: Work,
) -> None:
    """Let one event's time pass, and add the event to the statistics."""
    c, weight, time, stamps = int(lesson[0]), lesson[1], lesson[2], core.stamps
    if steady_events(core) > RIPE and weighing.is_outdated(core):
        stamps[STEADY] *= steady_events(core) / KEPT
    stamps[FAST] *= 2 ** (1 / FAST_HALF_LIFE)
    stamps[RECENT] *= 2 ** (1 / RECENT_HALF_LIFE)
    _observe(core, detail, columns.slots, c, weight, work.terms.shape[1] <= DETAILED_CLASSES, work)
    for field in range(len(columns.families)):
        marginals.learn_tokens(words[columns.families[field]], columns, field, event, c, weight, stamps)
    if not math.isnan(time):
        marginals.absorb(core.cells[TIME], RECENT, POOLED, single(time, stamps[RECENT]))
    if max(stamps[FAST], stamps[STEADY]) > _LARGEST_STAMP:
        _rebase(core, detail, words)


@kernel
def run(
    core: Core,
    detail: Detail,
    words: tuple[Words, Words],
    tables: Tables,
    floats: bytes,
    ints: bytes,
    clock: int,
    width: int,
    pseudo_count: float,
    out: Floats,
) -> int:
    """Write each event's probabilities to `out`, if that has rows, and then learn it, if it has a class.

    `clock` counts the events learned and `width` the classes seen. Returns the new clock, or -1, with
    nothing done, if a value is out of range.
    """
    columns, lessons = _unpack(floats, ints)
    if any_huge(columns.numbers.ravel()):
        return -1
    work = _work(tables, columns, len(detail.slots), width)
    for event in range(len(lessons)):
        c, weight = int(lessons[event, 0]), lessons[event, 1]
        # A fixed stride could fall in step with the labels, which multiples of the golden ratio cannot.
        cost = _read(core, columns, event, work) * width
        corrects = 0 <= c < width and clock * _GOLDEN % 1 * cost < CORRECTION_BUDGET
        if width and (corrects or len(out)):
            _score(core, detail, words, tables, columns, event, clock, pseudo_count, work)
        if width and len(out):
            weighing.answer(core, work.logits, work.spare[0], out[event, :width])
        if c < 0:
            continue
        marginals.observe(core, WEIGHT, c, weight, 1.0)
        if corrects:
            relative = weight / core.cells[WEIGHT, STEADY, POOLED, MEAN]
            weighing.correct(core, columns.slots, work.terms, work.logits, c, relative, work.spare)
        new = c >= width
        if new:
            width = c + 1
            work = _work(tables, columns, len(detail.slots), width)
            _read(core, columns, event, work)
        _learn(core, detail, words, columns, event, lessons[event], work)
        clock += 1
        for scale, longest in ((RECENT, RECENT_PERIOD), (STEADY, STEADY_PERIOD)):
            if width <= DETAILED_CLASSES and (new or _is_due(clock, steady_events(core), longest)):
                factorise(core, detail, scale, width)
    return clock


@kernel
def dissect(
    core: Core,
    detail: Detail,
    words: tuple[Words, Words],
    tables: Tables,
    floats: bytes,
    ints: bytes,
    clock: int,
    width: int,
    pseudo_count: float,
) -> tuple[Rows, Floats, Floats, Floats]:
    """One event's slots, clipped terms and deviations, and each member's part in the answer."""
    columns = _unpack(floats, ints)[0]
    work = _work(tables, columns, len(detail.slots), width)
    _read(core, columns, 0, work)
    tables.key[0] = -1
    _score(core, detail, words, tables, columns, 0, clock, pseudo_count, work)
    weighing.trust(core, work.spare[0])
    return columns.slots.copy(), work.terms.copy(), work.gaps, work.spare[0, :MEMBERS]
