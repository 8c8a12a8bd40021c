"""The short way to the kernels for the commonest event: a dict of numbers whose names are all known.

The lane only packs values. It declines whatever is unusual, and the general path then handles that
event or says what is wrong with it.
"""

import math
import struct
from array import array
from operator import itemgetter
from typing import Any

import numpy as np

from bayou_core.classes import normalise_one
from bayou_core.columns import Floats
from bayou_core.families import number_kernels
from bayou_core.families.numbers import Numbers
from bayou_core.jit import bound, kernel

SPARSEST = 4
"""The lane's cost follows the model's width, so an event must have one in this many of its features."""


class Lane:
    def __init__(self, numbers: Numbers) -> None:
        self.numbers = numbers
        self.classes = numbers.classes
        self.class_prior = numbers.spec.class_prior
        self.width = len(numbers.index)
        self.blank = dict.fromkeys(numbers.index, math.nan)
        self.get = itemgetter(*self.blank) if self.width > 1 else lambda x: [x[name] for name in self.blank]
        self.pack = struct.Struct(f"{self.width}d").pack
        self.rows = numbers.locate(self.blank).tobytes()
        self.built = 0
        self.learn_kernel = bound(number_kernels.learn_one, numbers.cells, b"", b"", 0, 1.0)
        self.refresh_kernel = bound(number_kernels.refresh, *numbers.refreshing(self.rows))
        self.predict_kernel = bound(_predict, numbers.terms, b"", b"", array("d"), 1.0, 1.0)

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """A copied or pickled model makes its own lane."""
        return type(None), ()

    def packed(self, x: dict[Any, Any]) -> bytes | None:
        try:
            if len(x) == self.width:
                values = self.get(x)
            elif len(x) * SPARSEST >= self.width:
                values = (self.blank | x).values()
            else:
                return None
            try:
                return self.pack(*values)
            except struct.error:
                return self.pack(*[math.nan if value is None else value for value in values])
        except (KeyError, OverflowError, struct.error):
            return None

    def learn(self, x: dict[Any, Any], y: Any, w: float) -> bool:
        classes = self.classes
        try:
            column = classes.index[y]
        except (KeyError, TypeError):
            return False
        values = self.packed(x)
        if values is None or not self.learn_kernel(self.numbers.cells, values, self.rows, column, w):
            return False
        classes.counts[column] += w
        classes.version += 1
        return True

    def predict(self, x: dict[Any, Any]) -> dict[Any, float] | None:
        if (values := self.packed(x)) is None:
            return None
        classes = self.classes
        if self.built != classes.version:
            self.refresh_kernel(*self.numbers.refreshing(self.rows))
            self.built = classes.version
        out = classes.counts * 2
        if not self.predict_kernel(
            self.numbers.terms, values, self.rows, out, classes.fade, self.class_prior
        ):
            return None
        return dict(zip(classes.labels, out))  # noqa: B905


@kernel
def _predict(terms: Floats, values: bytes, rows: bytes, out: Any, fade: float, class_prior: float) -> bool:
    """`out` comes with the class counts twice over, and leaves with the probabilities in its first half."""
    both = np.frombuffer(out, np.float64)
    scores, counts = both[: len(both) // 2], both[len(both) // 2 :]
    for c in range(len(scores)):
        scores[c] = 0.0
    sound = number_kernels.score_one(terms, values, rows, scores)
    normalise_one(scores, counts, fade, class_prior)
    return sound
