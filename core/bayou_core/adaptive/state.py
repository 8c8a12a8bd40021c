"""The arrays that AdaptiveNB's kernels share, and what each axis means."""

from typing import NamedTuple

from bayou_core.columns import Floats, Rows
from bayou_core.jit import formula

SCALES = 3
FAST, RECENT, STEADY = range(SCALES)
"""Every statistic is kept at three time scales."""
FAST_HALF_LIFE, RECENT_HALF_LIFE = 10.0, 120.0

MEMBERS = 6
BINNED, JOINT_RECENT, JOINT_STEADY = range(SCALES, MEMBERS)
"""The first three members are plain naive Bayes, each numbered as its time scale."""

RESERVED = 6
UNKNOWN, CLASS_PRIOR, JOINT, STACK, WEIGHT, TIME = range(RESERVED)
"""A slot is a feature's place in the arrays. These six belong to no feature."""

POOLED = 0
"""In `cells`, all classes together. Class c is at c + 1."""

DETAILED_FEATURES, DETAILED_CLASSES = 64, 128
"""Bins and covariances are kept for this many numbers, and while there are at most this many classes."""

Fades = tuple[float, float, float]


class Core(NamedTuple):
    cells: Floats
    """[slot, scale, 1 + class, plane]: a number's statistics, as `number_cells` has them."""
    ranges: Floats
    """[slot, low and high]: how far its values have lately reached."""
    weights: Floats
    """[slot, member, value and AdaGrad's sum of squares]"""
    biases: Floats
    """[class, member, the same pair]"""
    losses: Floats
    """The recent log loss of each member, then of their stack."""
    stamps: Floats
    """[scale]: the stored weight of a new event. It grows, so that forgetting need not touch the past."""
    meta: Floats
    """[slot, the declared form and prior]"""
    places: Rows
    """[slot]: the feature's place among the detailed ones, or -1."""


class Detail(NamedTuple):
    """What is kept for the detailed features. Here the scales are RECENT and STEADY, as 0 and 1."""

    slots: Rows
    bins: Floats
    """[place, bin, class, 1]"""
    scatter: Floats
    """[scale, class, place, place]: multivariate Welford's co-moments."""
    precision: Floats
    """Likewise: the inverse of the predictive's scale matrix, in `units`, as last computed."""
    centres: Floats
    """[scale, class, place]"""
    peaks: Floats
    """[scale, class]: the log density at the centre."""
    units: Floats
    """[scale, place]: 1 / the pooled standard deviation, or 0 for a feature that has not varied."""


class Words(NamedTuple):
    """A token family's table, with a plane per scale."""

    cells: Floats
    meta: Floats


class Columns(NamedTuple):
    """A run of events. Its terms are the numbers, the token fields, the class prior and the joint density."""

    slots: Rows
    """[term]"""
    numbers: Floats
    """[event, number]"""
    families: Rows
    """[field]: 0 for categories and 1 for text."""
    twins: Rows
    """[field]: the number of the same name, or -1."""
    offsets: Rows
    """[field × events + event]: where the entries of `rows` and `counts` start."""
    rows: Rows
    counts: Floats


@formula
def scale_of(member: int) -> int:
    return member if member < SCALES else RECENT if member == JOINT_RECENT else STEADY


@formula
def fades_of(core: Core) -> Fades:
    """A stored weight, times this, is its weight now."""
    return 1 / core.stamps[FAST], 1 / core.stamps[RECENT], 1 / core.stamps[STEADY]
