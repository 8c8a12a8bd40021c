"""The arithmetic of categories and words: counts in, Dirichlet-categorical terms out.

Terms come straight from the counts, so cost follows the tokens in an event and never the vocabulary.
"""

import math

import numpy as np
from numpy.typing import NDArray

from bayou_core.classes import Steps
from bayou_core.columns import Codes, Floats, Rows
from bayou_core.families.base import MAP, MLE
from bayou_core.jit import formula, in_lanes, kernel, light, view

# A token's meta is its field's head row, which holds the totals, and its pseudo-count. A head's meta
# goes on with the rule, the number of distinct tokens, and the sum of a fixed support's pseudo-counts.
HEAD, ALPHA, RULE, DISTINCT, MASS = range(5)
DIRICHLET, POOLED, POOLED_BUCKETS = range(3)

Entries = tuple[Codes, Codes, Floats]

GROUP = 6
"""Classes scored in one pass over a batch."""
Sums = tuple[float, float, float, float, float, float]
_NOTHING: Sums = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0


@formula
def add_count(cells: Floats, meta: Floats, row: int, c: int, weight: float) -> None:
    cells[row, c, 0] += weight
    cells[int(meta[row, HEAD]), c, 0] += weight


@light
def learn_one(
    cells: Floats, meta: Floats, packed_rows: bytes, packed_counts: bytes, c: int, w: float
) -> None:
    rows, counts = view(packed_rows, np.intp), view(packed_counts, np.float64)
    for k in range(len(rows)):
        if rows[k] >= 0:
            add_count(cells, meta, rows[k], c, w * counts[k] if len(counts) else w)


@kernel
def learned_codes(codes: Codes, events: Codes, classes: Codes, distinct: int) -> NDArray[np.bool_]:
    """Here and below, no `events` means that entry k is event k's, and no `counts` that each is 1."""
    used = np.zeros(distinct, np.bool_)
    found = 0
    for k in range(len(codes)):
        if codes[k] >= 0 and not used[codes[k]] and classes[events[k] if len(events) else k] >= 0:
            used[codes[k]] = True
            found += 1
            if found == distinct:
                break
    return used


@kernel
def learn(
    cells: Floats,
    head: int,
    rows: Rows,
    entries: Entries,
    classes: Codes,
    weights: Floats,
) -> None:
    codes, events, counts = entries
    for k in range(len(codes)):
        event = events[k] if len(events) else k
        c = classes[event]
        if c >= 0 and codes[k] >= 0:
            weight = (weights[event] if len(weights) else 1.0) * (counts[k] if len(counts) else 1.0)
            cells[rows[codes[k]], c, 0] += weight
            cells[head, c, 0] += weight


@kernel
def combine(cells: Floats, meta: Floats, rows: Rows, columns: Rows, other: Floats) -> None:
    for k in range(len(rows)):
        for c in range(len(columns)):
            add_count(cells, meta, rows[k], columns[c], other[k, c, 0])


@formula
def pseudo_counts(cells: Floats, meta: Floats, row: int, width: int, fade: float) -> tuple[float, float]:
    """A token's pseudo-count, and the sum over its field."""
    head = int(meta[row, HEAD])
    distinct = max(meta[head, DISTINCT], 1.0)
    if meta[head, RULE] == DIRICHLET:
        return meta[row, ALPHA], meta[head, MASS] or meta[row, ALPHA] * distinct
    seen = total = 0.0
    for c in range(width):
        seen, total = seen + cells[row, c, 0], total + cells[head, c, 0]
    return distinct / 2 * (seen * fade + 1) / (total * fade + distinct), distinct / 2


@formula
def _signal(cells: Floats, row: int, head: int, width: int, fade: float, share: float) -> float:
    """How far to believe a bucket, from 0 to 1. One that holds only ids differs between classes by chance.

    It is James-Stein shrinkage on Pearson's χ², with chance set four deviations above χ²'s mean.
    """
    chi2 = 0.0
    for c in range(width):
        expected = share * cells[head, c, 0] * fade
        chi2 += (cells[row, c, 0] * fade - expected) ** 2 / (expected + 1)
    chance = width + 4 * math.sqrt(2 * width)
    return 1 - chance / max(chi2, chance)


@formula
def add_term(
    cells: Floats, meta: Floats, row: int, count: float, fade: float, level: int, out: Floats
) -> None:
    """Add count · log P(token | class) for each class."""
    head, width = int(meta[row, HEAD]), len(out)
    rule = meta[head, RULE]
    alpha, mass = pseudo_counts(cells, meta, row, width, fade)
    share = alpha / mass
    signal = _signal(cells, row, head, width, fade, share) if rule == POOLED_BUCKETS else 1.0
    if level == MLE:
        alpha = mass = 0.0
    elif level == MAP and rule == DIRICHLET:
        alpha, mass = alpha - 1, mass - meta[head, DISTINCT]
    for c in range(width):
        total = cells[head, c, 0] * fade + mass
        chance = (cells[row, c, 0] * fade + alpha) / total if total > 0 else share
        out[c] += count * math.log(signal * chance + (1 - signal) * share)


@kernel
def terms(cells: Floats, meta: Floats, rows: Rows, width: int, fade: float, level: int) -> Floats:
    """log P(token | class) as [token, class]; 0 for a row of -1."""
    out = np.zeros((len(rows), width))
    _fill_terms(cells, meta, rows, fade, level, out)
    return out


@light
def _fill_terms(cells: Floats, meta: Floats, rows: Rows, fade: float, level: int, out: Floats) -> None:
    for k in range(len(rows)):
        if rows[k] >= 0:
            add_term(cells, meta, rows[k], 1.0, fade, level, out[k])


@light
def add_terms(
    cells: Floats, meta: Floats, rows: Rows, counts: Floats, fade: float, level: int, scores: Floats
) -> None:
    for k in range(len(rows)):
        if rows[k] >= 0:
            add_term(cells, meta, rows[k], counts[k] if len(counts) else 1.0, fade, level, scores)


@light
def score_one(
    cells: Floats,
    meta: Floats,
    packed_rows: bytes,
    packed_counts: bytes,
    fade: float,
    level: int,
    scores: Floats,
) -> None:
    rows, counts = view(packed_rows, np.intp), view(packed_counts, np.float64)
    add_terms(cells, meta, rows, counts, fade, level, scores)


def grouped(table: Floats) -> Floats:
    """Terms [token, class] as [group, token, class in the group], padded with zeros."""
    out = np.zeros((-(-table.shape[1] // GROUP), len(table), GROUP))
    for group, part in enumerate(out):
        some = table[:, group * GROUP : (group + 1) * GROUP]
        part[:, : some.shape[1]] = some
    return out


@formula
def _add_group(sums: Sums, table: Floats, token: int, count: float) -> Sums:
    """A tuple stays in registers, where an array would go through memory for each token."""
    t = table[np.uintp(token)]
    return (
        sums[0] + count * t[0],
        sums[1] + count * t[1],
        sums[2] + count * t[2],
        sums[3] + count * t[3],
        sums[4] + count * t[4],
        sums[5] + count * t[5],
    )


@formula
def _store(sums: Sums, scores: Floats, c: int, event: int) -> None:
    for k in range(GROUP):
        if c + k < len(scores):
            scores[np.uintp(c + k), np.uintp(event)] += sums[k]


@in_lanes
def score_fields(tables: Floats, starts: Rows, codes: Codes, offset: int, scores: Floats) -> None:
    """`score` for many fields of one token each, whose terms begin at `starts`, just after a row of zeros."""
    for group in range(len(tables)):
        table = tables[group]
        for event in range(codes.shape[1]):
            sums = _NOTHING
            for field in range(len(codes)):
                sums = _add_group(sums, table, starts[field] + codes[field, event], 1.0)
            _store(sums, scores, group * GROUP, offset + event)


@in_lanes
def score_sparse(tables: Floats, starts: Codes, terms: Codes, counts: Floats, scores: Floats) -> None:
    """`score` for a CSR matrix."""
    for group in range(len(tables)):
        table = tables[group]
        for event in range(scores.shape[1]):
            sums = _NOTHING
            for k in range(np.uintp(starts[event]), np.uintp(starts[event + 1])):
                sums = _add_group(sums, table, terms[k], float(counts[k]))
            _store(sums, scores, group * GROUP, event)


@in_lanes
def score(tables: Floats, entries: Entries, scores: Floats) -> None:
    """Add each entry's terms from `grouped` tables."""
    codes, events, counts = entries
    for group in range(len(tables)):
        table = tables[group]
        sums = _NOTHING
        for k in range(len(codes)):
            if codes[k] >= 0:
                sums = _add_group(sums, table, codes[k], counts[k] if len(counts) else 1.0)
            if k + 1 >= len(events) or events[k + 1] != events[k]:
                _store(sums, scores, group * GROUP, events[k] if len(events) else k)
                sums = _NOTHING


@kernel
def progress(
    cells: Floats,
    meta: Floats,
    head: int,
    rows: Rows,
    unseen: NDArray[np.bool_],
    entries: Entries,
    steps: Steps,
    level: int,
    scores: Floats,
) -> None:
    """A row that is `unseen` is ready for its token, but joins the vocabulary only when that is learned."""
    (codes, events, counts), (classes, weights, fades, widths) = entries, steps
    stop = 0
    for event in range(len(classes)):
        start = stop
        while stop < len(codes) and (events[stop] if len(events) else stop) == event:
            stop += 1
        for k in range(start, stop):
            row, count = rows[codes[k]] if codes[k] >= 0 else -1, counts[k] if len(counts) else 1.0
            if row >= 0 and not unseen[row]:
                add_term(cells, meta, row, count, fades[event], level, scores[: widths[event], event])
        for k in range(start, stop if classes[event] >= 0 else start):
            if codes[k] >= 0:
                row, count = rows[codes[k]], counts[k] if len(counts) else 1.0
                meta[head, DISTINCT] += unseen[row]
                unseen[row] = False
                add_count(cells, meta, row, classes[event], weights[event] * count)
