"""Positive amounts with a long right tail: a Gaussian on their logarithm.

The prior, the posterior and the statistics all describe the logarithm.
"""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from bayou_core.classes import Steps
from bayou_core.columns import Codes, Floats, frozen
from bayou_core.families.base import Values
from bayou_core.families.number_terms import POWER
from bayou_core.families.numbers import Numbers
from bayou_core.families.scalars import Matrix
from bayou_core.spec import Spec


class LogNormal(Numbers):
    name = "lognormal"

    @classmethod
    def domain(cls, spec: Spec, name: Hashable) -> tuple[str, Callable[[Any], Any]]:
        return "above 0, being log-normal", lambda x: x > 0

    @classmethod
    def clean_event(cls, spec: Spec, values: Values) -> Values:
        return {name: math.log(x) for name, x in super(Numbers, cls).clean_event(spec, values).items()}

    def learn(self, block: Matrix, classes: Codes, weights: Floats) -> None:
        super().learn(_logarithms(block), classes, weights)

    def score(self, block: Matrix, scores: Floats) -> None:
        logs = _logarithms(block)
        super().score(logs, scores)
        scores -= np.nansum(logs.values[:, [self._counts_in(name) for name in block.names]], axis=1)

    def score_one(self, values: Values, scores: Floats) -> None:
        super().score_one(values, scores)
        scores -= sum(log for name, log in values.items() if self._counts_in(name))

    def progress(self, block: Matrix, steps: Steps, scores: Floats) -> None:
        super().progress(_logarithms(block), steps, scores)

    def _counts_in(self, name: Hashable) -> bool:
        """A term that is not left out needs the Jacobian 1/x to be a density of x."""
        return name in self.index and bool(self.terms[self.index[name], :1, POWER].any())

    def kind(self, name: Hashable) -> str:
        return self.name

    def log_evidence(self, name: Hashable) -> float:
        pooled = self.summary(name, None)
        counted = pooled.n and (pooled.variance or self.spec.prior(name))
        return super().log_evidence(name) - pooled.n * pooled.mean if counted else 0.0


def _logarithms(block: Matrix) -> Matrix:
    return Matrix(block.names, frozen(np.log(block.values)))
