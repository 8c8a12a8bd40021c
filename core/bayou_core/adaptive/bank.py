"""The members' state: where each feature lives in the arrays, and how those grow."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cache
from typing import Any

import numpy as np

from bayou_core.adaptive import bins, steps, weighing
from bayou_core.adaptive.marginals import POISSON
from bayou_core.adaptive.packing import FIELDS, Packed
from bayou_core.adaptive.state import (
    DETAILED_CLASSES,
    DETAILED_FEATURES,
    MEMBERS,
    RESERVED,
    SCALES,
    STACK,
    Core,
    Detail,
    Words,
)
from bayou_core.adaptive.vocabularies import FadingCategories, FadingText
from bayou_core.columns import Floats
from bayou_core.families.number_cells import M2
from bayou_core.families.number_terms import AUTOMATIC, FORM, HURDLE
from bayou_core.families.numbers import Numbers
from bayou_core.jit import bound
from bayou_core.statistics import Statistics
from bayou_core.values import plain

Key = tuple[str, Hashable]
"""A feature's family and name."""


def blank_core(slots: int, classes: int) -> Core:
    weights = np.zeros((slots, MEMBERS, 2))
    weights[..., 0] = weighing.START
    weights[STACK, :, 0] = 1 / MEMBERS
    return Core(
        cells=np.zeros((slots, SCALES, 1 + classes, M2 + 1)),
        ranges=np.zeros((slots, 2)),
        weights=weights,
        biases=np.zeros((classes, MEMBERS, 2)),
        losses=np.zeros((2, MEMBERS + 1)),
        stamps=np.ones(SCALES),
        meta=np.zeros((slots, Numbers.meta_width)),
        places=np.full(slots, -1, np.intp),
    )


def blank_detail(places: int, classes: int) -> Detail:
    classes = min(classes, DETAILED_CLASSES)
    return Detail(
        slots=np.zeros(places, np.intp),
        bins=np.zeros((places, bins.ROWS, classes, 1)),
        scatter=np.zeros((2, classes, places, places)),
        precision=np.zeros((2, classes, places, places)),
        centres=np.zeros((2, classes, places)),
        peaks=np.zeros((2, classes)),
        units=np.zeros((2, places)),
    )


def fill(targets: Iterable[Any], sources: Iterable[Any]) -> None:
    """Copy each source into the leading corner of its target."""
    for target, source in zip(targets, sources, strict=True):
        target[tuple(map(slice, source.shape))] = source


class Bank:
    """It follows a model's exact statistics, which have always learned an event first, and checked it."""

    def __init__(self, exact: Statistics) -> None:
        self.exact = exact
        self.clock = 0
        """Events learned."""
        self.width = 0
        """Classes seen."""
        self.keys: list[Key] = []
        """The features, from slot RESERVED on."""
        self.slots: dict[str, dict[Hashable, int]] = defaultdict(dict)
        self.core, self.detail = blank_core(RESERVED, 0), blank_detail(0, 0)
        self.vocabularies = FadingCategories(exact.spec, exact.classes), FadingText(exact.spec, exact.classes)
        self._tables = 0, 0, _tables(0, 0)
        """The features and classes that they have room for, in one value, which threads see whole."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_tables": (0, 0, _tables(0, 0))}

    def widen(self) -> None:
        """Make room for every class."""
        classes = len(self.exact.classes.labels)
        if classes > self.width:
            self._grow(0, len(self.detail.slots))
            for vocabulary in self.vocabularies:
                vocabulary.widen()

    def admit(self, features: Iterable[tuple[int, str, Hashable]]) -> None:
        """Give slots to new features, each with the row that first holds it.

        The first to come are detailed. Names settle ties, so that the order of a dict's keys does not.
        """
        ordered = sorted(features, key=lambda feature: (feature[0], repr(plain(feature[2])), feature[1]))
        keys = dict.fromkeys((family, plain(name)) for _, family, name in ordered)
        if new := [(family, name) for family, name in keys if name not in self.slots[family]]:
            self.add(new)

    def add(self, keys: list[Key]) -> None:
        first, detailed = RESERVED + len(self.keys), self.detail.slots.tolist()
        self._grow(first + len(keys), len(detailed))
        for slot, (family, name) in enumerate(keys, first):
            self.keys.append((family, name))
            self.slots[family][name] = slot
            if family not in FIELDS:
                self.core.meta[slot] = self._declared(family, name)
                free = family != "poisson" and not self.exact.spec.prior(name)
                detailed += [slot] * (free and len(detailed) < DETAILED_FEATURES)
        self._grow(0, len(detailed))
        self.detail.slots[:] = detailed
        self.core.places[detailed] = range(len(detailed))

    def _declared(self, family: str, name: Hashable) -> list[float]:
        numbers: Any = self.exact.family(family)
        meta = list(numbers.declared(name))
        if family == "poisson":
            return [POISSON, 0, *meta, 0, 0]
        # With tails this heavy, a column of mostly zeros is ruined unless they are always split off.
        return [HURDLE, *meta[1:]] if meta[FORM] == AUTOMATIC else meta

    def _grow(self, slots: int, places: int) -> None:
        classes = len(self.exact.classes.labels)
        rows, columns = len(self.core.cells), len(self.core.biases)
        if slots > rows or classes > columns:
            core = blank_core(_roomy(slots, rows), _roomy(classes, columns))
            fill(core, self.core)
            self.core = core
        if (min(classes, DETAILED_CLASSES), places) != self.detail.centres.shape[1:]:
            detail = blank_detail(places, classes)
            fill(detail, self.detail)
            self.detail = detail

    def run(self, packed: Packed, out: Floats) -> bool:
        """See `steps.run`."""
        clock = _run()(*self.arguments(packed), out)
        if clock > self.clock:
            self.clock = clock
        return bool(clock >= 0)

    def arguments(self, packed: Packed) -> tuple[Any, ...]:
        floats, ints, numbers, fields = packed
        room, classes, tables = self._tables
        if numbers + fields > room or len(self.core.biases) > classes:
            room, classes = max(numbers + fields, room), len(self.core.biases)
            tables = _tables(room, classes)
            self._tables = room, classes, tables
        categories, text = self.vocabularies
        words = Words(categories.cells, categories.meta), Words(text.cells, text.meta)
        return (
            self.core,
            self.detail,
            words,
            tables,
            floats,
            ints,
            self.clock,
            self.width,
            self.exact.spec.class_prior,
        )


def _roomy(needed: int, held: int) -> int:
    return max(needed, held * 5 // 4) if needed > held else held


def _tables(features: int, classes: int) -> steps.Tables:
    terms, last = (
        np.empty((5, SCALES * classes * features)),
        features + (MEMBERS + 1) * classes * (features + 3),
    )
    return steps.Tables(np.full(3 + features, -1, np.intp), terms, np.zeros(last))


@cache
def _run() -> Any:
    words = Words(np.zeros((0, 0, 0)), np.zeros((0, 0)))
    state = blank_core(RESERVED, 0), blank_detail(0, 0), (words, words), _tables(0, 0)
    return bound(steps.run, *state, b"", b"", 0, 0, 1.0, np.zeros((0, 0)))
