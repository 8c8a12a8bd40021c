"""Counts: a Poisson likelihood under a Gamma prior, whose predictive is the negative binomial."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from bayou_core.classes import Steps
from bayou_core.columns import Codes, Floats, Rows, frozen
from bayou_core.families.base import MAP, MLE, Values
from bayou_core.families.scalars import Matrix, Scalars, Summary
from bayou_core.jit import kernel
from bayou_core.priors import Gamma
from bayou_core.spec import Spec

N, TOTAL, SQUARES, LOG_FACTORIALS = range(4)


class Poisson(Scalars):
    name = "poisson"
    planes = 4
    meta_width = 2

    @classmethod
    def domain(cls, spec: Spec, name: Hashable) -> tuple[str, Callable[[Any], Any]]:
        return "a count: a whole number, 0 or more", lambda x: (x >= 0) & (x % 1 == 0)

    def declared(self, name: Hashable) -> Sequence[float]:
        prior = self.spec.prior(name)
        return (prior.shape, prior.rate) if isinstance(prior, Gamma) else (0, 0)

    def learn(self, block: Matrix, classes: Codes, weights: Floats) -> None:
        rows = self.admit(block, classes)
        _learn(self.cells, block.values, rows, classes, weights)

    def learn_one(self, values: Values, column: int, weight: float) -> None:
        self.learn(_single(values), np.array([column], np.int32), frozen(np.array([weight])))

    def score(self, block: Matrix, scores: Floats) -> None:
        _score(
            self.cells,
            self.meta,
            block.values,
            self.locate(block.names),
            self.classes.fade,
            self.level,
            scores,
        )

    def score_one(self, values: Values, scores: Floats) -> None:
        self.score(_single(values), scores.reshape(-1, 1))

    def progress(self, block: Matrix, steps: Steps, scores: Floats) -> None:
        rows = self.admit(block, steps[0])
        _progress(self.cells, self.meta, block.values, rows, steps, self.level, scores)

    def kind(self, name: Hashable) -> str:
        return self.name

    def summary(self, name: Hashable, column: int | None) -> Summary:
        cells = self.now(self.index[name])
        n, total, squares, _ = (cells.sum(axis=0) if column is None else cells[column]).tolist()
        return Summary(n, total / n, _variance(n, total, squares)) if n else Summary(0.0, math.nan, math.nan)

    def _gamma(self, name: Hashable, column: int | None, raised: bool = False) -> Gamma:
        row = self.index[name]
        shape, rate, _ = _prior(self.cells, self.meta, row, self.classes.fade)
        n, total = (0.0, 0.0) if column is None else self.now(row)[column, : TOTAL + 1].tolist()
        return Gamma(shape + total + raised, rate + n)

    def distribution(self, name: Hashable, column: int | None) -> Gamma:
        return self._gamma(name, column, raised=self.level == MAP and not self.spec.prior(name))

    def log_evidence(self, name: Hashable) -> float:
        row, prior = self.index[name], self._gamma(name, None).log_normaliser
        if not _prior(self.cells, self.meta, row, self.classes.fade)[2]:
            return 0.0
        gains = (self._gamma(name, column).log_normaliser - prior for column in range(len(self.classes)))
        return sum(gains) - float(self.now(row)[:, LOG_FACTORIALS].sum())


def _single(values: Values) -> Matrix:
    return Matrix(list(values), frozen(np.array([list(values.values())], np.float64)))


@kernel
def _learn(cells: Floats, values: Floats, rows: Rows, classes: Codes, weights: Floats) -> None:
    for event in range(len(classes)):
        c, w = classes[event], weights[event] if len(weights) else 1.0
        for column in range(len(rows)):
            x, row = values[event, column], rows[column]
            if c >= 0 and not math.isnan(x):
                cells[row, c, N] += w
                cells[row, c, TOTAL] += w * x
                cells[row, c, SQUARES] += w * x * x
                cells[row, c, LOG_FACTORIALS] += w * math.lgamma(x + 1)


@kernel
def _variance(n: float, total: float, squares: float) -> float:
    variance = squares / n - (total / n) ** 2
    return variance if variance > 1e-13 * squares / n else 0.0


@kernel
def _prior(cells: Floats, meta: Floats, row: int, fade: float) -> tuple[float, float, bool]:
    """Shape, rate, and whether the term counts."""
    if meta[row, 1] > 0:
        return meta[row, 0], meta[row, 1], True
    n = total = squares = 0.0
    for c in range(cells.shape[1]):
        n, total, squares = (
            n + cells[row, c, N],
            total + cells[row, c, TOTAL],
            squares + cells[row, c, SQUARES],
        )
    return *default_prior(n * fade, total * fade), _variance(n, total, squares) > 0


@kernel
def default_prior(n: float, total: float) -> tuple[float, float]:
    """One pseudo-event at the pooled mean."""
    return (total + 1) / (n + 1), 1.0


@kernel
def _log_rising(a: float, x: float) -> float:
    """log(Γ(a + x) / Γ(a)). For large a, Stirling's series avoids subtracting two huge numbers."""
    if a < 1000:
        return math.lgamma(a + x) - math.lgamma(a)
    b = a + x
    return (
        (a - 0.5) * math.log1p(x / a) + x * (math.log(b) - 1) + (1 / b - 1 / a) / 12 - (b**-3 - a**-3) / 360
    )


@kernel
def log_predictive(x: float, shape: float, rate: float) -> float:
    """The negative binomial, but for its factor 1 / x!."""
    return _log_rising(shape, x) - shape * math.log1p(1 / rate) - x * math.log1p(rate)


@kernel
def _score(
    cells: Floats, meta: Floats, values: Floats, rows: Rows, fade: float, level: int, scores: Floats
) -> None:
    for column in range(len(rows)):
        row = rows[column]
        prior_shape, prior_rate, counted = _prior(cells, meta, row, fade) if row >= 0 else (0.0, 0.0, False)
        for c in range(len(scores) if counted else 0):
            n, total = cells[row, c, N] * fade, cells[row, c, TOTAL] * fade
            shape, rate = prior_shape + total, prior_rate + n
            point = math.nan
            if level == MAP:
                point = (shape - (meta[row, 1] > 0)) / rate
            elif level == MLE and n > 0:
                point = total / n
            for event in range(len(values)):
                x = values[event, column]
                if math.isnan(x):
                    continue
                if math.isnan(point):
                    mass = log_predictive(x, shape, rate)
                else:
                    mass = (x * math.log(point) if x > 0 else 0.0) - point
                scores[c, event] += mass - math.lgamma(x + 1)


@kernel
def _progress(
    cells: Floats, meta: Floats, values: Floats, rows: Rows, steps: Steps, level: int, scores: Floats
) -> None:
    classes, weights, fades, _ = steps
    for event in range(len(classes)):
        one = slice(event, event + 1)
        _score(cells, meta, values[one], rows, fades[event], level, scores[:, one])
        _learn(cells, values[one], rows, classes[one], weights[one])
