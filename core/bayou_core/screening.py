"""Which rows of a batch can be learned: the checks on labels, weights and times."""

import math
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from bayou_core import limits, values
from bayou_core.columns import Batch, Coded, Faults, Floats, Rows
from bayou_core.errors import BadEvent, brief


class Lesson(NamedTuple):
    """A batch ready to be learned: every row that still has a label is sound and has some weight."""

    batch: Batch
    labels: Coded
    weights: Floats | None
    times: Floats | None

    def take(self, rows: Rows) -> "Lesson":
        weights, times = (None if array is None else array[rows] for array in (self.weights, self.times))
        return Lesson(self.batch.take(rows), self.labels.take(rows), weights, times)

    def halves(self) -> list[tuple[int, "Lesson"]]:
        """Each half, and the row at which it starts."""
        return [(int(rows[0]), self.take(rows)) for rows in np.array_split(np.arange(self.batch.size), 2)]

    def without(self, rows: Any) -> "Lesson":
        return self._replace(labels=self.labels.without(rows))


def screen(
    batch: Batch, labels: Coded, weights: Floats | None, times: Floats | None, timed: bool
) -> tuple[Lesson, Faults]:
    """The lesson, and the labelled rows that were taken out of it for a fault."""
    for what, given in (("labels", labels), ("weights", weights), ("times", times)):
        if given is not None and len(given) != batch.size:
            raise BadEvent(f"the batch has {batch.size:,} events but {len(given):,} {what}")
    cleaned, errors = list(labels.values), {}
    for code in labels.used():
        try:
            cleaned[code] = values.label(cleaned[code])
        except BadEvent as error:
            errors[code] = error
    faults = labels.rows_of(errors) | batch.faults
    if weights is not None:
        weights = np.asarray(weights, np.float64)
        _collect(faults, ~((weights >= 0) & (weights <= limits.WEIGHT)), weights, values.weight)
    if timed:
        times = np.full(batch.size, math.nan) if times is None else np.asarray(times, np.float64)
        _collect(faults, ~(np.abs(times) <= limits.SECONDS), times, seconds)
    faults = {row: error for row, error in faults.items() if labels.codes[row] >= 0}
    lesson = Lesson(batch, Coded(cleaned, labels.codes), weights, times if timed else None)
    if faults:
        lesson = lesson.without(list(faults))
    if weights is not None and (faults or not weights.all()):
        lesson = lesson.without(weights == 0)._replace(
            weights=np.where(lesson.labels.codes >= 0, weights, 0.0)
        )
    return lesson, faults


def _collect(faults: Faults, bad: Any, column: Floats, check: Any) -> None:
    for row in np.flatnonzero(bad).tolist():
        try:
            check(float(column[row]))
        except BadEvent as error:
            faults.setdefault(row, error)


def seconds(time: Any) -> float:
    """An event's time. A datetime without a zone is taken as UTC, so that every machine agrees."""
    if values.is_missing(time):
        raise BadEvent(
            "a half-life that is a duration needs each event's time: pass t=, as a datetime or seconds"
        )
    if isinstance(time, np.datetime64):
        return float(time.astype("datetime64[us]").astype(np.int64) / 1e6)
    if isinstance(time, datetime):
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    if not isinstance(time, values.NUMBERS) or not abs(values.plain(time)) <= limits.SECONDS:
        raise BadEvent(f"the time must be a datetime or seconds since 1970, not {brief(time)}")
    return float(time)
