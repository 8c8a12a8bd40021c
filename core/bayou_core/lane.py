"""The short way to the kernels for the commonest event: a dict of known numbers and categories.

A lane only packs values. It declines whatever is unusual, and the general path then handles that
event or says what is wrong with it.
"""

import math
import struct
from array import array
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from operator import itemgetter
from typing import Any, cast

import numpy as np

from bayou_core.classes import normalise_one
from bayou_core.columns import Floats
from bayou_core.families import number_cells, number_scores, number_terms, token_kernels
from bayou_core.families.categorical import Categorical
from bayou_core.families.numbers import Numbers
from bayou_core.families.tokens import Tokens
from bayou_core.jit import bound, light, view
from bayou_core.statistics import Statistics

SPARSEST = 4
"""Packing a whole row follows the model's width, so it is for events with one in this many features."""

_DECLINED = (KeyError, TypeError, OverflowError, struct.error)
Features = Mapping[Any, Any]


def lane_for(statistics: Statistics) -> "Lane | None":
    """A lane stays right as the model grows, though it declines new features. Unlearning voids it."""
    spec = statistics.spec
    others = [family for name, family in statistics.families.items() if family.index and name != "number"]
    if len(others) == 1 and isinstance(others[0], Categorical):
        return MixedLane(statistics, others[0])
    if others or spec.default_kind not in (None, "gaussian"):
        return None
    if spec.flags or "ignore" in spec.declared.values():
        return MixedLane(statistics, cast(Tokens, statistics.family("categorical")))
    return Lane(statistics)


class Lane:
    """For a model of numbers alone."""

    def __init__(self, statistics: Statistics) -> None:
        self.numbers = numbers = cast(Numbers, statistics.family("number"))
        self.classes = statistics.classes
        self.class_prior = statistics.spec.class_prior
        self.blank = dict.fromkeys(numbers.index, math.nan)
        self.width = len(self.blank)
        self.get = _getter(self.blank)
        self.pack = struct.Struct(f"{self.width}d").pack
        self.rows = numbers.locate(self.blank).tobytes()
        self.built, self.zeros = 0, array("d")
        self.learn_numbers = bound(_learn, numbers.cells, b"", b"", self.zeros, 0, 1.0)
        self.refresh = bound(number_terms.refresh, *numbers.refreshing(b""))
        self.finish = bound(_finish, numbers.terms, b"", b"", self.zeros, 1.0, 1.0)

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """A copied or pickled model makes its own lane."""
        return type(None), ()

    def packed(self, x: Features) -> tuple[bytes, bytes]:
        """The values and their rows."""
        if len(x) == self.width:
            return self.pack_gaps(self.get(x)), self.rows
        if len(x) < self.width < len(x) * SPARSEST and len(whole := {**self.blank, **x}) == self.width:
            return self.pack_gaps(whole.values()), self.rows
        rows = struct.pack(f"{len(x)}n", *map(self.numbers.index.__getitem__, x))
        return struct.pack(f"{len(x)}d", *x.values()), rows

    def pack_gaps(self, values: Collection[Any]) -> bytes:
        try:
            return self.pack(*values)
        except struct.error:
            return self.pack(*[math.nan if value is None else value for value in values])

    def learn(self, x: Features, y: Any, w: float) -> bool:
        classes = self.classes
        try:
            column = classes.index[y]
            try:  # A whole row, spelled out: two more calls would add a tenth to the time.
                values, rows = (
                    (self.pack(*self.get(x)), self.rows) if len(x) == self.width else self.packed(x)
                )
            except struct.error:
                values, rows = self.packed(x)
        except _DECLINED:
            return False
        if not self.learn_numbers(self.numbers.cells, values, rows, classes.counts, column, w):
            return False
        classes.version += 1
        return True

    def predict(self, x: Features) -> dict[Any, float] | None:
        try:
            values, rows = self.packed(x)
        except _DECLINED:
            return None
        return self.probabilities(values, rows, self.start(rows))

    def start(self, rows: bytes) -> "array[float]":
        """Bring the terms up to date, and give `_finish` its working space."""
        classes = self.classes
        if rows is not self.rows or self.built != classes.version:
            self.refresh(*self.numbers.refreshing(rows))
            if len(self.zeros) != len(classes.labels):
                self.zeros = array("d", [0.0]) * len(classes.labels)
            self.built = classes.version if rows is self.rows else self.built
        return self.zeros + classes.counts

    def probabilities(self, values: bytes, rows: bytes, out: "array[float]") -> dict[Any, float] | None:
        if not self.finish(self.numbers.terms, values, rows, out, self.classes.fade, self.class_prior):
            return None
        return dict(zip(self.classes.labels, out))  # noqa: B905


class MixedLane(Lane):
    """For categories, declared flags and ignored fields too."""

    def __init__(self, statistics: Statistics, categories: Tokens) -> None:
        super().__init__(statistics)
        self.categories = categories
        # A field of two types counts as a number here, so its strings are declined.
        fields = {name: known.tokens for name, known in categories.fields.items() if name not in self.blank}
        ignored = [name for name, kind in statistics.spec.declared.items() if kind == "ignore"]
        self.vocabularies = list(fields.values())
        self.get_categories, self.get_ignored = _getter(fields), _getter(ignored)
        self.get_flags = _getter([name for name in statistics.spec.flags if name in self.blank])
        self.pack_rows = struct.Struct(f"{len(fields)}n").pack
        self.blank |= dict.fromkeys([*fields, *ignored], math.nan)
        self.width = len(self.blank)
        self.learn_tokens = bound(
            token_kernels.learn_one, categories.cells, categories.meta, b"", b"", 0, 1.0
        )
        self.score_tokens = bound(_score_tokens, categories.cells, categories.meta, b"", 1.0, 0, self.zeros)

    def both_packed(self, x: Features) -> tuple[bytes, bytes] | None:
        """The numbers, and the categories' rows."""
        if len(x) < self.width < len(x) * SPARSEST:
            x = {**self.blank, **x}
        if len(x) != self.width:
            return None
        try:
            self.get_ignored(x)
            values, tokens = self.pack_gaps(self.get(x)), self.get_categories(x)
            for flag in self.get_flags(x):
                if flag not in (0, 1, math.nan, None):
                    return None
            try:
                return values, self.pack_rows(*map(dict.get, self.vocabularies, tokens))
            except struct.error:
                pairs = zip(self.vocabularies, tokens, strict=True)
                return values, self.pack_rows(*[-1 if v is None or v != v else rows[v] for rows, v in pairs])
        except _DECLINED:
            return None

    def learn(self, x: Features, y: Any, w: float) -> bool:
        classes, categories = self.classes, self.categories
        try:
            column = classes.index[y]
        except _DECLINED:
            return False
        packed = self.both_packed(x)
        cells = self.numbers.cells
        if packed is None or not self.learn_numbers(cells, packed[0], self.rows, classes.counts, column, w):
            return False
        self.learn_tokens(categories.cells, categories.meta, packed[1], b"", column, w)
        classes.version += 1
        return True

    def predict(self, x: Features) -> dict[Any, float] | None:
        if (packed := self.both_packed(x)) is None:
            return None
        out, categories = self.start(self.rows), self.categories
        self.score_tokens(
            categories.cells, categories.meta, packed[1], self.classes.fade, categories.level, out
        )
        return self.probabilities(packed[0], self.rows, out)


def _getter(names: Collection[Hashable]) -> Callable[[Features], Sequence[Any]]:
    if len(names) > 1:
        return itemgetter(*names)
    kept = list(names)
    return (lambda x: (x[kept[0]],)) if kept else lambda x: ()


@light
def _learn(cells: Floats, values: bytes, rows: bytes, counts: Any, column: int, w: float) -> bool:
    """The class is counted here too, where that costs a third of what it does in Python."""
    sound = number_cells.learn_one(cells, values, rows, column, w)
    counts[column] += w if sound else 0.0
    return sound


@light
def _score_tokens(cells: Floats, meta: Floats, rows: bytes, fade: float, level: int, out: Any) -> None:
    scores = view(out, np.float64)[: len(out) // 2]
    token_kernels.add_terms(cells, meta, view(rows, np.intp), scores[:0], fade, level, scores)


@light
def _finish(terms: Floats, values: bytes, rows: bytes, out: Any, fade: float, class_prior: float) -> bool:
    """`out` holds the log likelihoods so far, which become probabilities, and then the class counts."""
    both = view(out, np.float64)
    scores, counts = both[: len(both) // 2], both[len(both) // 2 :]
    sound = number_scores.score_one(terms, values, rows, scores)
    normalise_one(scores, counts, fade, class_prior)
    return sound
