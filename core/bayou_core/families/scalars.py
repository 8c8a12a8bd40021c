"""What the families of plain numbers share: one row per feature, and a matrix per batch."""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from struct import pack
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bayou_core import limits
from bayou_core.columns import Coded, Codes, Faults, Floats, Rows, frozen
from bayou_core.errors import BadEvent, brief
from bayou_core.families.base import Family, Part, Table, Values, never_learned, subtract
from bayou_core.families.number_cells import any_huge
from bayou_core.jit import kernel
from bayou_core.spec import Spec, hashable
from bayou_core.values import number, plain


@dataclass(frozen=True, slots=True)
class Summary:
    """Maximum-likelihood estimates of a numeric feature, and the weight behind them."""

    n: float
    mean: float
    variance: float
    """With divisor n."""
    zeros: float = math.nan
    minimum: float = math.nan
    maximum: float = math.nan
    """The extremes ever learned: unlearning and forgetting do not narrow them."""


@dataclass(frozen=True, slots=True)
class Matrix:
    names: Sequence[Hashable]
    values: Floats
    """[event, feature], contiguous in either order; NaN is missing."""

    def take(self, rows: Rows) -> Self:
        return type(self)(self.names, frozen(np.ascontiguousarray(self.values[rows])))


class Scalars(Family[Matrix]):
    @classmethod
    def domain(cls, spec: Spec, name: Hashable) -> tuple[str, Callable[[Any], Any]] | None:
        """What a feature's values must be, and a test for it that works on arrays too."""
        return None

    @classmethod
    def clean(cls, spec: Spec, name: Hashable, value: Any) -> float:
        cleaned = number(value, name)
        if (domain := cls.domain(spec, name)) and not domain[1](cleaned):
            raise BadEvent(f"must be {domain[0]}, not {brief(value)}", name)
        return cleaned

    @classmethod
    def block(cls, spec: Spec, size: int, parts: list[Part], faults: Faults) -> Matrix:
        names = [name for group, _ in parts for name in group]
        matrices = [cls._matrix(spec, group, values, faults) for group, values in parts]
        values = matrices[0] if len(parts) == 1 else np.concatenate([m.T for m in matrices], dtype=float).T
        values = np.asarray(values, np.float64, order="F" if values.strides[0] < values.strides[1] else "C")
        bad = np.abs(values) > limits.MAGNITUDE if any_huge(frozen(values.ravel("K"))) else None
        for column, name in enumerate(names if spec.declared else ()):
            if domain := cls.domain(spec, name):
                bad = np.zeros(values.shape, bool) if bad is None else bad
                with np.errstate(invalid="ignore"):
                    bad[:, column] |= ~(domain[1](values[:, column]) | np.isnan(values[:, column]))
        if bad is not None and bad.any():
            for row in np.flatnonzero(bad.any(axis=1)).tolist():
                column = int(bad[row].argmax())
                try:
                    cls.clean(spec, names[column], float(values[row, column]))
                except BadEvent as error:
                    faults[row] = error
            values = np.where(bad, np.nan, values)
        return Matrix(names, frozen(values))

    @classmethod
    def _matrix(cls, spec: Spec, names: Sequence[Hashable], values: Any, faults: Faults) -> NDArray[Any]:
        if not isinstance(values, Coded):
            return np.asarray(values)
        distinct = np.array([*cls.clean_column(spec, names[0], values, faults), None], np.float64)
        return distinct[values.codes, None]

    @abstractmethod
    def declared(self, name: Hashable) -> Sequence[float]:
        """A new feature's `meta`."""

    def add_feature(self, name: Hashable) -> int:
        (row,) = self.add_rows(1, self.declared(name))
        self.index[plain(name)] = row
        return row

    def locate(self, names: Iterable[Hashable]) -> Rows:
        """Each feature's row, or -1."""
        return np.array([self.index.get(name, -1) for name in names], np.intp)

    def admit(self, block: Matrix, classes: Codes) -> Rows:
        """Each column's row. A feature becomes known only once a value of it is learned."""
        rows = self.locate(block.names)
        for column in np.flatnonzero(rows < 0).tolist():
            if _any_learned(block.values, column, classes):
                name = block.names[column]
                rows[column] = self.index[name] if name in self.index else self.add_feature(name)
        return rows

    def packed(self, values: Values, admit: bool) -> tuple[bytes, bytes]:
        """One event's values and rows. Packing is several times quicker than making small arrays."""
        index = self.index
        try:
            rows = pack(f"{len(values)}n", *map(index.__getitem__, values))
        except KeyError:
            self.make_room(len(values) - len(index) if admit else 0)
            found = [index[n] if n in index else self.add_feature(n) if admit else -1 for n in values]
            rows = pack(f"{len(values)}n", *found)
        return pack(f"{len(values)}d", *values.values()), rows

    def table(self) -> Table:
        return Table(list(self.index), self.cells[list(self.index.values()), : len(self.classes)])

    def absorb(self, table: Table, columns: Rows) -> None:
        self.make_room(len(table.keys) - len(self.index))
        rows = [self.index[name] if name in self.index else self.add_feature(name) for name in table.keys]
        self.combine(np.array(rows, np.intp), columns, table.cells)

    def combine(self, rows: Rows, columns: Rows, cells: Floats) -> None:
        self.cells[np.ix_(rows, columns)] += cells

    def difference(self, old: Floats, table: Table) -> Floats:
        return subtract(old, table.cells, table.keys)

    def without(self, table: Table, columns: Rows) -> Callable[[], None]:
        rows = self.locate(table.keys)
        if (rows < 0).any():
            raise never_learned(table.keys[int(rows.argmin())])
        where = np.ix_(rows, columns)
        left = self.difference(self.cells[where], table)

        def commit() -> None:
            self.cells[where] = left
            gone = [name for name, row in zip(table.keys, rows, strict=True) if not self.cells[row].any()]
            self.drop_rows([self.index.pop(name) for name in gone if name not in self.spec.priors])

        return commit

    @classmethod
    def check(cls, table: Table) -> Table:
        if len(table.keys) != len(table.cells):
            raise ValueError("the features do not match their statistics")
        return Table(list(map(hashable, table.keys)), table.cells)

    def growth(self, table: Table) -> tuple[int, int]:
        new = sum(name not in self.index for name in table.keys)
        return new, new


@kernel
def _any_learned(values: Floats, column: int, classes: Codes) -> bool:
    for row in range(len(classes)):  # noqa: SIM110
        if classes[row] >= 0 and not math.isnan(values[row, column]):
            return True
    return False
