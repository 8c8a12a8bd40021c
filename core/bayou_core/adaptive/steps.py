"""One event after another: score it with every member, correct the weights, and update the statistics."""

import math
from typing import NamedTuple

import numpy as np

from bayou_core.adaptive import bins, joint, marginals, weighing
from bayou_core.adaptive.marginals import sample
from bayou_core.adaptive.state import (
    BINNED,
    CLASS_PRIOR,
    DETAILED_CLASSES,
    FAST,
    JOINT_RECENT,
    MEMBERS,
    POOLED,
    RECENT,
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
from bayou_core.columns import Floats, Rows
from bayou_core.families.number_kernels import M2, MEAN, ONES, ZEROS, N, any_huge, single
from bayou_core.jit import formula, in_place, kernel

CORRECTION_BUDGET = 2**14
"""Numbers × classes scored per event learned, on average. Wider models correct their weights less often."""
RECENT_PERIOD, STEADY_PERIOD = 32, 256
"""The most events between two inversions of the covariances."""
_LARGEST_STAMP = 2.0**100
_GOLDEN = (math.sqrt(5) - 1) / 2


class Tables(NamedTuple):
    """The numbers' terms, kept between calls. A kernel holds the GIL, so threads can share them."""

    key: Rows
    """The clock, the count of numbers, and their slots, for which `terms` was built."""
    terms: Floats


class Work(NamedTuple):
    """Scratch space for one call."""

    x: Floats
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
    missing: Rows
    spare: Floats
    """Two rows, each longer than the terms, the classes, the places and the members."""


@kernel
def _unpack(floats: bytes, ints: bytes) -> tuple[Columns, Rows, Floats, Floats]:
    """The inverse of `packing.pack`: the columns, and each event's class, weight and time."""
    f, i = np.frombuffer(floats, np.float64), np.frombuffer(ints, np.intp)
    size, numbers, fields = i[0], i[1], i[2]
    classes, i = i[3 : 3 + size], i[3 + size :]
    slots, i = i[: numbers + fields + 2], i[numbers + fields + 2 :]
    families, twins, i = i[:fields], i[fields : 2 * fields], i[2 * fields :]
    offsets, rows = i[: fields * size + 1], i[fields * size + 1 :]
    values, counts = f[2 * size : (2 + numbers) * size].reshape(size, numbers), f[(2 + numbers) * size :]
    return (
        Columns(slots, values, families, twins, offsets, rows, counts),
        classes,
        f[:size],
        f[size : 2 * size],
    )


@kernel
def _work(columns: Columns, places: int, width: int) -> Work:
    terms, numbers = len(columns.slots), columns.numbers.shape[1]
    return Work(
        np.empty(numbers),
        np.empty(places),
        np.empty((MEMBERS, width, terms)),
        np.empty((MEMBERS + 1, width)),
        np.zeros((2, min(width, DETAILED_CLASSES), places)),
        np.empty(SCALES * width * numbers),
        np.zeros(marginals.TILE),
        np.empty((places + 1, places + 1)),
        np.empty(places, np.intp),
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
def _is_built(tables: Tables, clock: int, slots: Rows) -> bool:
    """Whether the tables are for this clock and these numbers. Afterwards they are marked so."""
    same = tables.key[0] == clock and tables.key[1] == len(slots)
    tables.key[0], tables.key[1] = clock, len(slots)
    for j in range(len(slots)):
        same &= tables.key[2 + j] == slots[j]
        tables.key[2 + j] = slots[j]
    return bool(same)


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
    if not _is_built(tables, clock, slots):
        marginals.build(core, slots, width, fades, work.tile, tables.terms)
    marginals.score_numbers(core, slots, work.x, fades, tables.terms, work.flat, terms)
    for field in range(len(columns.families)):
        out = terms[:, :, numbers + field]
        marginals.score_tokens(words[columns.families[field]], columns, field, event, fades, out)
    marginals.score_classes(core, fades, pseudo_count, terms[:, :, -2])
    terms[:, :, -1] = 0.0
    for member in range(SCALES, MEMBERS):
        for c in range(width):
            source, target = terms[scale_of(member), c], terms[member, c]
            for j in range(len(source)):
                target[j] = source[j]
    if width <= DETAILED_CLASSES:
        _score_detail(core, detail, slots, work)
    weighing.weigh(core, columns.slots, terms, work.spare[0, : len(columns.slots)], work.logits)


@in_place
def _score_detail(core: Core, detail: Detail, slots: Rows, work: Work) -> None:
    """In three members, bins or the joint density take the place of the detailed features' own terms."""
    for j in range(len(slots)):
        place = core.places[slots[j]]
        if place >= 0 and not math.isnan(work.x[j]):
            bins.score(
                detail.bins[place],
                bins.frame(core, slots[j]),
                work.x[j],
                1 / core.stamps[STEADY],
                work.terms[BINNED, :, j],
            )
    for at in range(2):
        terms = work.terms[JOINT_RECENT + at]
        if joint.score(detail, at, work.detailed, work.missing, work.square, work.gaps[at], terms[:, -1]):
            for j in range(len(slots)):
                if core.places[slots[j]] >= 0:
                    terms[:, j] = 0.0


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
            _multiply(family.cells[:, :, scale], fades[scale])
    for at in range(2):
        for matrix in detail.scatter[at]:
            _multiply(matrix, fades[RECENT + at])
    for counts in detail.bins:
        _multiply(counts[:, :, 0], fades[STEADY])


@formula
def _multiply(matrix: Floats, factor: float) -> None:
    for i in range(len(matrix)):
        for j in range(matrix.shape[1]):
            matrix[i, j] *= factor


@kernel
def factorise(core: Core, detail: Detail, scale: int, width: int) -> None:
    size, fade = len(detail.slots), fades_of(core)[scale]
    counts = core.cells[CLASS_PRIOR, scale, 1 : 1 + width, N]
    joint.factorise(core, detail, scale, counts, fade, np.empty((size, size)), np.empty(size))


@formula
def _is_due(clock: int, longest: int) -> bool:
    """Often while a model is young, and so changes quickly."""
    period = 1
    while period < longest and 32 * period <= clock:
        period *= 2
    return clock % period == 0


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
    columns, classes, weights, times = _unpack(floats, ints)
    if any_huge(columns.numbers.ravel()):
        return -1
    work = _work(columns, len(detail.slots), width)
    for event in range(len(classes)):
        c, weight = classes[event], weights[event]
        # A fixed stride could fall in step with the labels, which multiples of the golden ratio cannot.
        cost = _read(core, columns, event, work) * width
        corrects = 0 <= c < width and clock * _GOLDEN % 1 * cost < CORRECTION_BUDGET
        if width and (corrects or len(out)):
            _score(core, detail, words, tables, columns, event, clock, pseudo_count, work)
        if width and len(out):
            weighing.answer(core, work.logits, work.spare[0], out[event, :width])
        if c >= 0:
            marginals.absorb(core.cells[WEIGHT], STEADY, POOLED, single(weight, core.stamps[STEADY]))
        if corrects:
            relative = weight / core.cells[WEIGHT, STEADY, POOLED, MEAN]
            error, slopes = work.spare[0, :width], work.spare[1, : len(columns.slots)]
            weighing.correct(core, columns.slots, work.terms, work.logits, c, relative, error, slopes)
        if c < 0:
            continue
        new = c >= width
        if new:
            width = c + 1
            work = _work(columns, len(detail.slots), width)
            _read(core, columns, event, work)
        weighing.forget(core)
        stamps, detailed = core.stamps, width <= DETAILED_CLASSES
        _observe(core, detail, columns.slots, c, weight, detailed, work)
        for field in range(len(columns.families)):
            marginals.learn_tokens(words[columns.families[field]], columns, field, event, c, weight, stamps)
        if not math.isnan(times[event]):
            marginals.absorb(core.cells[TIME], RECENT, POOLED, single(times[event], stamps[RECENT]))
        clock += 1
        if stamps[FAST] > _LARGEST_STAMP:
            _rebase(core, detail, words)
        for scale, longest in ((RECENT, RECENT_PERIOD), (STEADY, STEADY_PERIOD)):
            if detailed and (new or _is_due(clock, longest)):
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
    work = _work(columns, len(detail.slots), width)
    _read(core, columns, 0, work)
    _score(core, detail, words, tables, columns, 0, clock, pseudo_count, work)
    weighing.trust(core, work.spare[0])
    return columns.slots.copy(), work.terms, work.gaps, work.spare[0, :MEMBERS]
