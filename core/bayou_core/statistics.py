"""Everything that a model has learned: sums that merge exactly."""

from collections.abc import Callable, Hashable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from bayou_core import limits
from bayou_core.classes import Classes, normalise_progressively, tally
from bayou_core.columns import Batch, Coded, Codes, Floats, Rows, frozen
from bayou_core.encoding import Event
from bayou_core.errors import BadEvent, LimitExceeded
from bayou_core.families import FAMILIES, FAMILY_OF_KIND
from bayou_core.families.base import Family, Table, never_learned, subtract
from bayou_core.spec import Spec

_REBASE = 32
"""Half-lives between passes over the whole state."""
_WIDEST = max(family.planes for family in FAMILIES.values())
_UNIT_WEIGHTS = frozen(np.zeros(0))


class State(NamedTuple):
    """Statistics apart from any model and any prior: the form that is merged, unlearned and stored."""

    labels: list[Any]
    counts: Floats
    tables: dict[str, Table]
    now: float | None
    origin: float


class Statistics:
    """The classes and each family's cells. Every change is applied whole or not at all.

    Forgetting is forward decay (Cormode and others, 2009): instead of shrinking all that is stored at
    each event, a new event weighs more, by its distance from `origin`, and reading multiplies by `fade`.
    """

    def __init__(self, spec: Spec, cost: int = 1) -> None:
        """Each cell counts `cost` times towards the limit, for a model that keeps more beside it."""
        self.spec = spec
        self.most_cells = limits.CELLS // cost
        self.half_life = spec.half_life_span
        self.timed = isinstance(spec.half_life, timedelta)
        self.classes = Classes()
        self.families: dict[str, Family[Any]] = {}
        self.now: float | None = None
        """The time of the latest event, in seconds or in events; None if nothing fades."""
        self.origin = 0.0
        self._spare_rows = -1
        """Rows that surely fit within the limits, which spares most events the count."""
        for name in spec.priors:
            self.family(FAMILY_OF_KIND[spec.declared[name]]).add_feature(name)

    def family(self, name: str) -> Family[Any]:
        if name not in self.families:
            self.families[name] = FAMILIES[name](self.spec, self.classes)
        return self.families[name]

    def column(self, label: Hashable) -> int:
        """A class's column, made if need be."""
        if label not in self.classes.index:
            self.classes.add(label)
            for family in self.families.values():
                family.widen()
        return self.classes.index[label]

    # Learning. The arguments are already validated; only `LimitExceeded` can be raised.

    def learn_one(self, event: Event, label: Hashable, weight: float, time: float | None) -> None:
        for name, values in event.items():
            self._spare_rows -= FAMILIES[name].most_rows(values)
        new = label not in self.classes.index
        if (self._spare_rows >= 0 and not new) or self._has_room(new, event):
            self.fold_one(event, label, weight, time)
        else:
            self._learn_aside(lambda part: part.fold_one(event, label, weight, time))

    def learn(self, batch: Batch, labels: Coded, weights: Floats | None, times: Floats | None) -> None:
        """Learn the rows that have a label."""
        used = labels.used()
        new = sum(labels.values[code] not in self.classes.index for code in used)
        if self._has_room(new, batch.blocks):
            self.fold(batch, labels, weights, times)
        else:
            self._check(len(self.classes) + new, 0, len(used) * _most_cells(batch.blocks))
            self._learn_aside(lambda part: part.fold(batch, labels, weights, times))

    def fold_one(self, event: Event, label: Hashable, weight: float, time: float | None) -> None:
        column = self.column(label)
        if self.half_life:
            weight *= self.stamp(time)
        for name, values in event.items():
            self.family(name).learn_one(values, column, weight)
        self.classes.counts[column] += weight
        self.classes.version += 1

    def fold(self, batch: Batch, labels: Coded, weights: Floats | None, times: Floats | None) -> None:
        if not (used := labels.used()):
            return
        classes = self._columns(labels, used)
        if self.half_life:
            weights = self._stamp_many(self._times(labels, times), weights)
        weights = _UNIT_WEIGHTS if weights is None else frozen(np.ascontiguousarray(weights))
        for name, block in batch.blocks.items():
            self.family(name).learn(block, classes, weights)
        tally(self.classes.counts, classes, weights)
        self.classes.version += 1

    def _columns(self, labels: Coded, used: list[int]) -> Codes:
        table = np.zeros(len(labels.values), np.int32)
        table[used] = [self.column(labels.values[code]) for code in used]
        return labels.recode(table)

    def progress(
        self, batch: Batch, labels: Coded, weights: Floats | None, times: Floats | None
    ) -> Floats | None:
        """Probabilities [event, class], each row scored just before it is learned.

        None, with nothing learned, where a limit or a long stretch of time calls for smaller batches.
        """
        used, before = labels.used(), len(self.classes)
        new = sum(labels.values[code] not in self.classes.index for code in used)
        able = all(self.family(name).can_progress(block) for name, block in batch.blocks.items())
        if not (used and able and self._has_room(new, batch.blocks)):
            return None
        weights, fades = np.ones(batch.size) if weights is None else np.array(weights), np.ones(batch.size)
        if self.half_life:
            times = self._times(labels, times)
            first = times[labels.codes >= 0][0] if self.now is None else self.now
            if times.max() - first > _REBASE * self.half_life:
                return None
            weights = self._stamp_many(times, weights)
            fades = np.exp2(
                (self.origin - np.maximum.accumulate(np.append(first, times[:-1]))) / self.half_life
            )
        classes = self._columns(labels, used)
        widths = np.maximum.accumulate(np.append(before, classes[:-1] + 1)).astype(np.int32)
        steps, scores = (classes, weights, fades, widths), np.zeros((len(self.classes), batch.size))
        for name, block in batch.blocks.items():
            self.family(name).progress(block, steps, scores)
        normalise_progressively(scores, np.frombuffer(self.classes.counts), steps, self.spec.class_prior)
        self.classes.version += 1
        return scores.T

    # Forgetting

    def stamp(self, time: float | None) -> float:
        """Move the clock on to an event, and give the factor by which its weight is stored."""
        time = self._time(time)
        self._advance(time)
        return self._growth(time)

    def learn_faded(
        self, learn: Callable[[Any, Any, float], bool], x: Any, y: Any, w: float, time: float | None
    ) -> bool:
        """Let `learn` try an event at its stored weight. The clock moves only if it succeeds."""
        time = self._time(time)
        if time - self.origin > _REBASE * (self.half_life or 0.0) or not learn(x, y, w * self._growth(time)):
            return False
        self._advance(time)
        return True

    def _time(self, time: float | None) -> float:
        return (self.now or 0.0) + 1 if time is None or not self.timed else time

    def _times(self, labels: Coded, times: Floats | None) -> Floats:
        """Each row's time in the half-life's unit; minus infinity if it is not to be learned."""
        learned = labels.codes >= 0
        clock = times if self.timed and times is not None else (self.now or 0.0) + np.cumsum(learned)
        return np.where(learned, clock, -np.inf)

    def _stamp_many(self, times: Floats, weights: Floats | None) -> Floats:
        self._advance(float(times.max()))
        stamps: Floats = np.exp2((times - self.origin) / (self.half_life or 1.0))
        return stamps if weights is None else weights * stamps

    def _growth(self, time: float) -> float:
        return float(2.0 ** ((time - self.origin) / (self.half_life or 1.0)))

    def _advance(self, time: float) -> None:
        if self.now is None:
            self.now = self.origin = time
        self.now = max(self.now, time)
        if self.now - self.origin > _REBASE * (self.half_life or 0.0):
            origin, self.origin = self.origin, self.now
            np.frombuffer(self.classes.counts)[:] *= self._growth(origin)
            for family in self.families.values():
                family.cells[..., family.weighted] *= self._growth(origin)
        self.classes.fade = 1 / self._growth(self.now)

    # Limits

    def _has_room(self, new_classes: int, sources: Mapping[str, Any]) -> bool:
        """A quick test that errs towards no."""
        width = len(self.classes.labels) + new_classes
        features, cells = 0, _most_cells(sources)
        for source in sources.values():
            features += len(source) if type(source) is dict else len(source.names)
        for family in self.families.values():
            features, cells = features + len(family.index), cells + family.size
        self._spare_rows = min(
            limits.FEATURES - features, (self.most_cells // (width or 1) - cells) // _WIDEST
        )
        return width <= limits.CLASSES and self._spare_rows >= 0

    def least_cells(self, batch: Batch) -> int:
        """Roughly the fewest numbers that each class would take, were this batch learned."""
        return max(sum(family.size for family in self.families.values()), _most_cells(batch.blocks))

    def _learn_aside(self, fold: Callable[["Statistics"], None]) -> None:
        """Near a limit, learn into empty statistics first, to see exactly what would be added."""
        part = Statistics(self.spec)
        part.now, part.origin = self.now, self.origin
        fold(part)
        state = part.state()
        classes, features, cells = self.size_with(state)
        if (classes, features, cells) != self.size_with(state._replace(labels=[], tables={})):
            self._check(classes if classes > len(self.classes) else 0, features, cells)
        self.absorb(state)

    def size_with(self, state: State) -> tuple[int, int, int]:
        """The classes, features and cells that there would be after absorbing `state`."""
        classes = len(self.classes) + sum(label not in self.classes.index for label in state.labels)
        features = sum(len(family.index) for family in self.families.values())
        cells = sum(family.size for family in self.families.values())
        for name, table in state.tables.items():
            new_features, new_rows = self.family(name).growth(table)
            features, cells = features + new_features, cells + new_rows * FAMILIES[name].planes
        return classes, features, classes * cells

    def _check(self, classes: int, features: int, cells: int) -> None:
        if classes > limits.CLASSES:
            raise too_many_classes()
        if features > limits.FEATURES:
            raise LimitExceeded(
                f"a model has at most {limits.FEATURES:,} features; are ids used as field names?"
            )
        if cells > self.most_cells:
            raise too_many_cells(self.most_cells)

    # Merging and unlearning

    def state(self) -> State:
        tables = {name: family.table() for name, family in self.families.items() if family.index}
        return State(list(self.classes.labels), np.array(self.classes.counts), tables, self.now, self.origin)

    def absorb(self, state: State) -> None:
        factor, self._spare_rows = 1.0, -1
        if state.now is not None:
            self._advance(state.origin)
            self._advance(state.now)
            factor = self._growth(state.origin)
        columns = np.array([self.column(label) for label in state.labels], np.intp)
        np.frombuffer(self.classes.counts)[columns] += state.counts * factor
        for name, table in state.tables.items():
            if factor != 1:
                table = Table(table.keys, table.cells.copy())
                table.cells[..., FAMILIES[name].weighted] *= factor
            self.family(name).absorb(table, columns)
        self.classes.version += 1

    def merge(self, state: State) -> None:
        most = sum(family.size for family in self.families.values())
        most += sum(len(table.cells) * FAMILIES[name].planes for name, table in state.tables.items())
        near = most * (len(self.classes) + len(state.labels)) > limits.MERGED_CELLS
        if near and self.size_with(state)[2] > limits.MERGED_CELLS:
            raise too_many_cells(limits.MERGED_CELLS)
        self.absorb(state)

    def remove(self, state: State) -> None:
        """The inverse of `absorb`. A class, feature or token with nothing left is gone."""
        if any(label not in self.classes.index for label in state.labels):
            raise never_learned()
        columns = np.array([self.classes.index[label] for label in state.labels], np.intp)
        counts = subtract(self.classes.weights()[columns], state.counts, [None] * len(columns))
        commits = [self.family(name).without(table, columns) for name, table in state.tables.items()]
        if not counts.all():
            self._check_emptied(state, columns, counts == 0)
        for commit in commits:
            commit()
        np.frombuffer(self.classes.counts)[columns] = counts
        self.classes.version += 1
        if not counts.all():
            self._drop_classes(columns[counts == 0])

    def _check_emptied(self, state: State, columns: Rows, emptied: Any) -> None:
        """A class's last weight must take all of the class's statistics with it."""
        for name, family in self.families.items():
            held = family.mass(family.table().cells[:, columns[emptied]])
            taken = family.mass(state.tables[name].cells[:, emptied]) if name in state.tables else 0.0
            if held > taken * (1 + 1e-6):
                raise BadEvent(
                    "cannot unlearn the last of a class with other features than it was learned with"
                )

    def _drop_classes(self, columns: Rows) -> None:
        kept = np.delete(np.arange(len(self.classes)), columns)
        self.classes.keep(kept.tolist())
        for family in self.families.values():
            family.cells = np.ascontiguousarray(family.cells[:, kept])


def _most_cells(sources: Mapping[str, Any]) -> int:
    cells = 0
    for name, source in sources.items():
        cells += FAMILIES[name].most_rows(source) * FAMILIES[name].planes
    return cells


def too_many_classes() -> LimitExceeded:
    return LimitExceeded(f"a model has at most {limits.CLASSES:,} classes; does the label field hold ids?")


def too_many_cells(limit: int) -> LimitExceeded:
    return LimitExceeded(
        f"classes × features would need more than {limit:,} numbers; "
        "check that the label is a class, and ignore fields that hold ids"
    )
