"""Numbers and flags. One state serves Gaussians, Bernoullis and numbers that are often 0.

Which of the three a feature is gets decided from its pooled statistics when it is scored, so the
choice depends on no order or partition.
"""

import math
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import astuple
from typing import Any, ClassVar

import numpy as np

from bayou_core import limits
from bayou_core.classes import Classes, Steps
from bayou_core.columns import Codes, Floats, Rows
from bayou_core.errors import BadEvent
from bayou_core.families import number_cells, number_scores, number_terms
from bayou_core.families.base import MAP, ROUNDING, Table, Values, never_learned, subtract
from bayou_core.families.number_cells import HIGH, LOW, M2, MEAN, NOISE, ONES, ZEROS, N
from bayou_core.families.number_terms import AUTOMATIC, BERNOULLI, FORM, GAUSSIAN, HURDLE, PRIOR
from bayou_core.families.scalars import Matrix, Scalars, Summary
from bayou_core.priors import Beta, Hurdle, NormalInverseGamma, Prior
from bayou_core.spec import Spec

_EPSILON = sys.float_info.epsilon
_PLAIN = frozenset({float, int, bool})


class Numbers(Scalars):
    name = "number"
    planes = 8
    weighted: ClassVar[list[int]] = [ZEROS, ONES, N, M2, NOISE]
    meta_width = PRIOR + 4

    def __init__(self, spec: Spec, classes: Classes) -> None:
        super().__init__(spec, classes)
        self.terms = np.zeros((0, 0, 5))

    @classmethod
    def domain(cls, spec: Spec, name: Hashable) -> tuple[str, Callable[[Any], Any]] | None:
        return (
            ("0, 1 or a boolean", lambda x: (x == 0) | (x == 1)) if spec.kind(name) == "bernoulli" else None
        )

    @classmethod
    def clean_event(cls, spec: Spec, values: Values) -> Values:
        numbers = values.values()
        try:
            sound = _PLAIN.issuperset(map(type, numbers)) and math.hypot(*numbers) <= limits.MAGNITUDE
        except OverflowError:
            sound = False
        if sound and {0, 1}.issuperset(values.get(name, 0) for name in spec.flags) if spec.flags else sound:
            return values
        return super().clean_event(spec, values)

    def declared(self, name: Hashable) -> Sequence[float]:
        form = {None: AUTOMATIC, "bernoulli": BERNOULLI}.get(self.spec.kind(name), GAUSSIAN)
        prior = self.spec.prior(name)
        return (form, 0, *(astuple(prior) if prior else ()), 0, 0, 0, 0)[: self.meta_width]

    def learn(self, block: Matrix, classes: Codes, weights: Floats) -> None:
        rows = self.admit(block, classes)
        number_cells.learn(self.cells, block.values, rows, classes, weights)

    def learn_one(self, values: Values, column: int, weight: float) -> None:
        packed = self.packed(values, admit=True)
        number_cells.learn_one(self.cells, *packed, column, weight)

    def resize(self, rows: int, columns: int) -> None:
        super().resize(rows, columns)
        self.terms = np.zeros((rows, columns, 5))

    def refreshing(self, rows: bytes) -> tuple[Floats, Floats, Floats, bytes, int, float, int, int]:
        """The arguments of the kernel that brings these packed rows' terms up to date."""
        shared = self.classes
        return (
            self.cells,
            self.meta,
            self.terms,
            rows,
            len(shared.labels),
            shared.fade,
            self.level,
            shared.version,
        )

    def refresh(self, rows: bytes) -> Floats:
        number_terms.refresh(*self.refreshing(rows))
        return self.terms

    def prepare(self) -> None:
        self.refresh(self.locate(self.index).tobytes())

    def score(self, block: Matrix, scores: Floats) -> None:
        rows = self.locate(block.names)
        number_scores.score(self.refresh(rows.tobytes()), block.values, rows, scores)

    def score_one(self, values: Values, scores: Floats) -> None:
        numbers, rows = self.packed(values, admit=False)
        number_scores.score_one(self.refresh(rows), numbers, rows, scores)

    def progress(self, block: Matrix, steps: Steps, scores: Floats) -> None:
        rows = self.admit(block, steps[0])
        number_scores.progress(self.cells, self.meta, block.values, rows, steps, self.level, scores)

    def combine(self, rows: Rows, columns: Rows, cells: Floats) -> None:
        number_cells.combine(self.cells, rows, columns, np.array(cells, order="C"))

    def difference(self, old: Floats, table: Table) -> Floats:
        """Chan's merge, run backwards. It keeps account of the digits that cancellation costs."""
        part, left = table.cells, old.copy()
        left[..., : N + 1] = subtract(old[..., : N + 1], part[..., : N + 1], table.keys)
        for k, c in np.argwhere(part[..., N] > 0).tolist():
            _revert(left[k, c], float(old[k, c, N]), part[k, c], table.keys[k])
        return left

    @classmethod
    def mass(cls, cells: Floats) -> float:
        return float(cells[..., [ZEROS, N]].sum())

    @classmethod
    def check(cls, table: Table) -> Table:
        if (np.abs(table.cells[..., MEAN]) > 2 * limits.MAGNITUDE).any():
            raise ValueError("a mean is out of range")
        return super().check(table)

    def _counts(self, name: Hashable, column: int | None) -> number_cells.Counts:
        first, last = (0, len(self.classes)) if column is None else (column, column + 1)
        return number_cells.counts_of(self.cells, self.index[name], first, last, self.classes.fade)

    def _form(self, name: Hashable) -> int:
        return number_terms.form_of(self.meta[self.index[name], FORM], self._counts(name, None))

    def kind(self, name: Hashable) -> str:
        return {GAUSSIAN: "gaussian", BERNOULLI: "bernoulli", HURDLE: "hurdle"}[self._form(name)]

    def summary(self, name: Hashable, column: int | None) -> Summary:
        counts = self._counts(name, column)
        n, mean, m2 = number_terms.moments(GAUSSIAN, counts)
        if not n:
            return Summary(0.0, math.nan, math.nan, 0.0)
        cells = self.now(self.index[name])[slice(None) if column is None else [column]]
        ends = cells[cells[:, N] > 0][:, [LOW, HIGH]].ravel().tolist() + ([0.0] if counts[ZEROS] else [])
        return Summary(n, mean, m2 / n, counts[ZEROS], min(ends), max(ends))

    def _declared_prior(self, name: Hashable) -> number_terms.Four:
        return number_terms.declared_prior(self.meta, self.index[name])

    def _beta(self, name: Hashable, column: int | None, raised: bool = False) -> Beta:
        alpha, beta = number_terms.beta_prior(self._declared_prior(name), self._counts(name, None))
        zeros, _, ones, _, _ = (0.0,) * 5 if column is None else self._counts(name, column)
        return Beta(alpha + ones + raised, beta + zeros + raised)

    def _normal(self, name: Hashable, column: int | None) -> NormalInverseGamma:
        form = self._form(name)
        everyone = number_terms.moments(form, self._counts(name, None))
        values = number_terms.normal_prior(self._declared_prior(name), everyone)
        if column is not None:
            sample = number_terms.moments(form, self._counts(name, column))
            values = number_terms.normal_posterior(
                values, sample if sample[0] or self.spec.prior(name) else everyone
            )
        return NormalInverseGamma(*values[:3], max(values[3], sys.float_info.min))

    def distribution(self, name: Hashable, column: int | None) -> Prior:
        form = self._form(name)
        if form == GAUSSIAN:
            return self._normal(name, column)
        flag = self._beta(name, column, raised=self.level == MAP and not self.spec.prior(name))
        return flag if form == BERNOULLI else Hurdle(*astuple(self._normal(name, column)), flag)  # type: ignore[call-arg]

    def log_evidence(self, name: Hashable) -> float:
        form, pooled, total = self._form(name), self._counts(name, None), 0.0
        has_flag, has_curve = number_terms.parts(form, pooled, self.spec.prior(name) is not None)
        for column in range(len(self.classes)):
            if has_flag:
                total += self._beta(name, column).log_normaliser - self._beta(name, None).log_normaliser
            if has_curve and (n := number_terms.moments(form, self._counts(name, column))[0]):
                total += self._normal(name, column).log_normaliser - self._normal(name, None).log_normaliser
                total -= n / 2 * math.log(2 * math.pi)
        return total


def _revert(cell: Floats, total: float, part: Floats, name: Hashable) -> None:
    """Take `part` out of the mean and M2 of a cell whose weights are already reduced from `total`."""
    n, mean, m2, noise = cell[N : NOISE + 1].tolist()
    if part[LOW] < cell[LOW] or part[HIGH] > cell[HIGH] or cell[ONES] > n * (1 + ROUNDING):
        raise never_learned(name)
    gap = float(part[MEAN]) - mean
    slack = 8 * _EPSILON * max(abs(mean), abs(float(part[MEAN])))
    if n == 0:
        if abs(gap) > 1e-6 * max(-cell[LOW], cell[HIGH]):
            raise never_learned(name)
        cell[ONES:] = 0.0
        return
    lever = float(part[N]) / n
    mean -= gap * lever
    noise += 8 * _EPSILON * m2 + 2 * abs(gap) * slack * lever * total
    m2 -= float(part[M2]) + gap * gap * lever * total
    if m2 < -100 * noise:
        raise never_learned(name)
    if m2 <= noise and (noise <= n * (1e-5 * mean) ** 2 or (n <= 1 and slack * lever <= 1e-7 * abs(mean))):
        m2 = 0.0  # What is left is one value, perhaps repeated.
    elif m2 < 1e4 * noise:
        raise BadEvent("cannot be unlearned: it dwarfs the rest, which float64 can no longer recover", name)
    cell[MEAN], cell[M2], cell[NOISE] = mean, m2, noise
