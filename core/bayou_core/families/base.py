"""What a feature family provides, and the table in which it keeps its statistics."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from bayou_core.classes import Classes, Steps
from bayou_core.columns import Block, Coded, Codes, Faults, Floats, Rows
from bayou_core.errors import BadEvent
from bayou_core.priors import Prior
from bayou_core.spec import INFERENCES, Spec
from bayou_core.values import is_missing

PREDICTIVE, MAP, MLE = range(len(INFERENCES))
ROUNDING = 1e-9
"""What is left of a weight after unlearning is 0 if it is below this share of what was there."""

B = TypeVar("B", bound=Block)
Part = tuple[Sequence[Hashable], NDArray[Any] | Coded]
"""Columns on their way into a block: names and a numeric matrix, or one name and its coded values."""
Values = Mapping[Any, Any]


class Table(NamedTuple):
    """A family's statistics apart from any model: the form that is merged, unlearned and stored."""

    keys: list[Any]
    cells: Floats
    """[row, class, plane]"""


class Family(ABC, Generic[B]):
    """The sufficient statistics of all the features of one kind, and the arithmetic on them.

    `cells[row, class]` holds `planes` numbers, where a row is a feature, a category or a word.
    `meta[row]` holds what the kernels need besides, such as a declared prior; it is never stored.
    Scoring adds log likelihoods to `scores[class]`, or to `scores[class, event]` for a batch.
    """

    name: ClassVar[str]
    planes: ClassVar[int] = 1
    weighted: ClassVar[slice | list[int]] = slice(None)
    """The planes that grow in proportion to weight, and so fade."""
    meta_width: ClassVar[int]

    def __init__(self, spec: Spec, classes: Classes) -> None:
        self.spec = spec
        self.classes = classes
        self.level = INFERENCES.index(spec.inference)
        self.index: dict[Hashable, int] = {}
        """Each feature's row."""
        self.cells = np.zeros((0, len(classes), self.planes))
        self.meta = np.zeros((0, self.meta_width))
        self.used = 0
        self.free: list[int] = []

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may be mapped read-only, as joblib does, yet even scoring writes its tables."""
        for name, value in state.items():
            setattr(self, name, np.array(value) if isinstance(value, np.ndarray) else value)

    # Reading events

    @classmethod
    @abstractmethod
    def clean(cls, spec: Spec, name: Hashable, value: Any) -> Any:
        """A value that is not missing, as this family takes it. Raises `BadEvent`."""

    @classmethod
    def clean_event(cls, spec: Spec, values: Values) -> Values:
        return {name: cls.clean(spec, name, value) for name, value in values.items() if not is_missing(value)}

    @classmethod
    def clean_column(cls, spec: Spec, name: Hashable, column: Coded, faults: Faults) -> list[Any]:
        """Each distinct value cleaned, or None; the rows that hold a bad one are added to `faults`."""
        cleaned: list[Any] = [None] * len(column.values)
        errors = {}
        for code in column.used():
            if not is_missing(column.values[code]):
                try:
                    cleaned[code] = cls.clean(spec, name, column.values[code])
                except BadEvent as error:
                    errors[code] = error
        faults.update(column.rows_of(errors))
        return cleaned

    @classmethod
    @abstractmethod
    def block(cls, spec: Spec, size: int, parts: list[Part], faults: Faults) -> B: ...

    # Learning and scoring

    @abstractmethod
    def add_feature(self, name: Hashable) -> int: ...

    @abstractmethod
    def learn(self, block: B, classes: Codes, weights: Floats) -> None:
        """Fold in the events whose class is not -1."""

    @abstractmethod
    def learn_one(self, values: Values, column: int, weight: float) -> None: ...

    @abstractmethod
    def score(self, block: B, scores: Floats) -> None: ...

    @abstractmethod
    def score_one(self, values: Values, scores: Floats) -> None: ...

    @abstractmethod
    def progress(self, block: B, steps: Steps, scores: Floats) -> None:
        """Score each event and then learn it. A term that is the same for every class may be left out."""

    def can_progress(self, block: B) -> bool:
        """False where `progress` would differ from going one event at a time."""
        return True

    def prepare(self) -> None:
        """Do now whatever the next score would otherwise have to do."""

    # Merging and unlearning

    @abstractmethod
    def table(self) -> Table: ...

    @abstractmethod
    def absorb(self, table: Table, columns: Rows) -> None:
        """Add a table whose classes are `columns` here."""

    @abstractmethod
    def without(self, table: Table, columns: Rows) -> Callable[[], None]:
        """Check that a table can be taken out, and return the step that does it."""

    @classmethod
    @abstractmethod
    def check(cls, table: Table) -> Table:
        """A table read from a file, with its keys restored. Raises `ValueError` if it is unsound."""

    @abstractmethod
    def growth(self, table: Table) -> tuple[int, int]:
        """The features and the rows that absorbing a table would add."""

    @classmethod
    def mass(cls, cells: Floats) -> float:
        """The total weight in some cells."""
        return float(cells[..., 0].sum())

    @classmethod
    def most_rows(cls, source: B | Values) -> int:
        """A quick upper bound on the rows that learning a block or an event would add."""
        return len(source if isinstance(source, dict) else source.names)  # type: ignore[union-attr]

    # Looking inside; a column of None pools all classes

    @abstractmethod
    def kind(self, name: Hashable) -> str:
        """How the feature is being modelled."""

    @abstractmethod
    def summary(self, name: Hashable, column: int | None) -> Any: ...

    @abstractmethod
    def distribution(self, name: Hashable, column: int | None) -> Prior:
        """The posterior of a class, or the prior for None."""

    @abstractmethod
    def log_evidence(self, name: Hashable) -> float: ...

    # The table's rows and columns

    @property
    def size(self) -> int:
        """The numbers kept per class."""
        return (self.used - len(self.free)) * self.planes

    def add_rows(self, count: int, meta: Sequence[float]) -> list[int]:
        reused = [self.free.pop() for _ in range(min(count, len(self.free)))] if self.free else []
        start = self.used
        self.make_room(count - len(reused))
        self.used += count - len(reused)
        self.meta[start : self.used] = meta
        if reused:
            self.meta[reused] = meta
        return [*reused, *range(start, self.used)]

    def make_room(self, count: int) -> None:
        """Make room for this many more rows."""
        if self.used + count > len(self.cells):
            self.resize(max(self.used + count, len(self.cells) * 3 // 2), self.cells.shape[1])

    def drop_rows(self, rows: list[int]) -> None:
        self.cells[rows] = 0.0
        self.free += rows

    def widen(self) -> None:
        """Make room for every class."""
        if len(self.classes) > self.cells.shape[1]:
            self.resize(len(self.cells), max(len(self.classes), self.cells.shape[1] * 5 // 4))

    def resize(self, rows: int, columns: int) -> None:
        cells, meta = np.zeros((rows, columns, self.planes)), np.zeros((rows, self.meta_width))
        cells[: len(self.cells), : self.cells.shape[1]] = self.cells
        meta[: len(self.meta)] = self.meta
        self.cells, self.meta = cells, meta

    def now(self, rows: int | list[int]) -> Floats:
        """A copy of these rows, with their weights as they are now."""
        cells = self.cells[rows, : len(self.classes)].copy()
        cells[..., self.weighted] *= self.classes.fade
        return cells


def never_learned(field: Hashable | None = None) -> BadEvent:
    return BadEvent("cannot unlearn what was never learned with this label and weight", field)


def subtract(old: Floats, part: Floats, names: Sequence[Hashable | None]) -> Floats:
    """`old - part` for weights, whose first axis follows `names`: never negative, and 0 if all is gone."""
    left = old - part
    left[np.abs(left) <= ROUNDING * part] = 0.0
    if len(short := np.argwhere(left < 0)):
        raise never_learned(names[short[0, 0]])
    return left
