"""The short way to the kernels for the commonest event: a dict of numbers whose names are all known.

The lane only packs values. It declines whatever is unusual, and the general path then handles that
event or says what is wrong with it.
"""

import math
import struct
from operator import itemgetter
from typing import Any

import numpy as np

from bayou_core.columns import Floats
from bayou_core.families import number_kernels
from bayou_core.families.numbers import Numbers

SPARSEST = 4
"""The lane's cost follows the model's width, so an event must have one in this many of its features."""


class Lane:
    __slots__ = ("blank", "built", "classes", "get", "numbers", "pack", "rows", "width")

    def __init__(self, numbers: Numbers) -> None:
        self.numbers = numbers
        self.classes = numbers.classes
        self.width = len(numbers.index)
        self.blank = dict.fromkeys(numbers.index, math.nan)
        self.get = itemgetter(*self.blank) if self.width > 1 else lambda x: [x[name] for name in self.blank]
        self.pack = struct.Struct(f"{self.width}d").pack
        self.rows = numbers.locate(self.blank).tobytes()
        self.built = 0

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """A copied or pickled model makes its own lane."""
        return type(None), ()

    def _packed(self, x: dict[Any, Any]) -> bytes | None:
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
        values = self._packed(x)
        if values is None or not number_kernels.learn_one(self.numbers.cells, values, self.rows, column, w):
            return False
        classes.counts[column] += w
        classes.version += 1
        return True

    def log_likelihoods(self, x: dict[Any, Any]) -> Floats | None:
        if (values := self._packed(x)) is None:
            return None
        if self.built != self.classes.version:
            self.numbers.refresh(self.rows)
            self.built = self.classes.version
        scores = np.zeros(len(self.classes.labels))
        return scores if number_kernels.score_one(self.numbers.terms, values, self.rows, scores) else None
