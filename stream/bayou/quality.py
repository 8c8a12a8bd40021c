"""How well a model predicts, as sums that merge across partitions and travel in snapshots."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bayou_core.columns import Coded
from bayou_core.jit import kernel
from bayou_core.spec import hashable

BINS = 10
SMALLEST_PROBABILITY = 1e-15
CONFUSION_CLASSES = 32
"""The confusion matrix grows with the square of the classes, so it is kept only up to this many."""
RECENT_EVENTS = 1000
RECENT_SECONDS = 900.0
"""An event's weight in `recent` halves with each of these, so an idle partition fades too."""

_OVERALL, _RECENT = 0, 1


class ClassMetrics(NamedTuple):
    support: float
    share: float
    """The class's part of all events, which is the precision of guessing it blindly."""
    precision: float | None
    recall: float | None


class Bin(NamedTuple):
    """The predictions whose highest probability lay between `low` and `high`."""

    low: float
    high: float
    events: float
    confidence: float
    accuracy: float


@dataclass(frozen=True)
class Metrics:
    events: float
    accuracy: float
    log_loss: float
    baseline_accuracy: float
    """Of always predicting the majority class."""
    baseline_log_loss: float
    """Of always predicting the class shares."""
    calibration_error: float
    """The mean gap between confidence and accuracy over the bins, weighted by their events."""
    calibration: list[Bin]
    classes: dict[Hashable, ClassMetrics]
    confusion: dict[Hashable, dict[Hashable, float]] | None
    """By true class, then by predicted class; None beyond `CONFUSION_CLASSES`."""


class Quality:
    """Predictions held against the truth, overall and recently.

    >>> quality = Quality()
    >>> quality.update(np.array([[0.9, 0.1], [0.6, 0.4]]), ["ham", "spam"], Coded.of(["ham", "spam"]))
    >>> quality.overall.accuracy, quality.overall.classes["ham"].precision
    (0.5, 0.5)
    """

    def __init__(self) -> None:
        self._slots: dict[Hashable, int] = {}
        self._time = 0.0
        # The first axis of each is overall, recent.
        self._bins = np.zeros((2, BINS, 4))  # events, confidence, correct, log loss
        self._classes = np.zeros((2, 0, 3))  # true, predicted, both
        self._confusion = np.zeros((2, 0, 0))

    def update(
        self, probabilities: NDArray[np.float64], classes: Sequence[Hashable], labels: Coded, now: float = 0.0
    ) -> None:
        """Count a batch, whose columns are `classes`. Rows with no label among those are not scored."""
        if not classes:
            return
        self._advance(now)
        columns = {label: column for column, label in enumerate(classes)}
        truth = labels.recode([columns.get(label, -1) for label in labels.values])
        slots = self._include(classes)
        self._fade(0.5 ** (np.count_nonzero(truth >= 0) / RECENT_EVENTS))
        _tally(
            np.ascontiguousarray(probabilities.T), truth, slots, self._bins, self._classes, self._confusion
        )

    @classmethod
    def merged(cls, parts: Iterable[Self]) -> Self:
        total = cls()
        for part in parts:
            total._advance(part._time)
            slots = total._include(part._slots)
            weights = np.array([1.0, _decay(total._time - part._time)]).reshape(2, 1, 1)
            total._bins += weights * part._bins
            total._classes[:, slots] += weights * part._classes
            if total._confusion.size:
                total._confusion[:, slots[:, None], slots] += weights * part._confusion
        return total

    @property
    def overall(self) -> Metrics | None:
        """None until an event has been scored."""
        return self._metrics(_OVERALL)

    @property
    def recent(self) -> Metrics | None:
        return self._metrics(_RECENT)

    def plain(self) -> dict[str, Any]:
        return {
            "labels": list(self._slots),
            "time": self._time,
            "bins": self._bins.ravel().tolist(),
            "classes": self._classes.ravel().tolist(),
            "confusion": self._confusion.ravel().tolist(),
        }

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        quality = cls()
        quality._include(map(hashable, plain["labels"]))
        quality._time = float(plain["time"])
        quality._bins = np.array(plain["bins"], float).reshape(quality._bins.shape)
        quality._classes = np.array(plain["classes"], float).reshape(quality._classes.shape)
        quality._confusion = np.array(plain["confusion"], float).reshape(quality._confusion.shape)
        return quality

    def _include(self, labels: Iterable[Hashable]) -> NDArray[np.int64]:
        slots = [self._slots.setdefault(label, len(self._slots)) for label in labels]
        if added := len(self._slots) - self._classes.shape[1]:
            self._classes = np.pad(self._classes, [(0, 0), (0, added), (0, 0)])
            if len(self._slots) <= CONFUSION_CLASSES:
                self._confusion = np.pad(self._confusion, [(0, 0), (0, added), (0, added)])
            else:
                self._confusion = np.zeros((2, 0, 0))
        return np.array(slots, np.int64)

    def _advance(self, now: float) -> None:
        if now > self._time:
            self._fade(_decay(now - self._time))
            self._time = now

    def _fade(self, factor: float) -> None:
        for sums in (self._bins, self._classes, self._confusion):
            sums[_RECENT] *= factor

    def _metrics(self, view: int) -> Metrics | None:
        counts, confidence, correct, loss = self._bins[view].T
        events = float(counts.sum())
        if not events:
            return None
        classes = {
            label: ClassMetrics(true, true / events, _ratio(both, predicted), _ratio(both, true))
            for label, (true, predicted, both) in zip(self._slots, self._classes[view].tolist(), strict=True)
            if true or predicted
        }
        shares = [each.share for each in classes.values()]
        return Metrics(
            events=events,
            accuracy=float(correct.sum()) / events,
            log_loss=float(loss.sum()) / events,
            baseline_accuracy=max(shares, default=0.0),
            baseline_log_loss=sum(-share * math.log(share) for share in shares if share),
            calibration_error=float(np.abs(confidence - correct).sum()) / events,
            calibration=[
                Bin(index / BINS, (index + 1) / BINS, count, sure / count, right / count)
                for index, (count, sure, right, _) in enumerate(self._bins[view].tolist())
                if count
            ],
            classes=classes,
            confusion=self._confusion_among(classes, view) if self._confusion.size else None,
        )

    def _confusion_among(
        self, labels: Iterable[Hashable], view: int
    ) -> dict[Hashable, dict[Hashable, float]]:
        cells, slots = self._confusion[view].tolist(), self._slots
        return {true: {guess: cells[slots[true]][slots[guess]] for guess in labels} for true in labels}


def _decay(seconds: float) -> float:
    return math.exp2(-seconds / RECENT_SECONDS)


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


@kernel
def _tally(
    probabilities: NDArray[np.float64],
    truth: NDArray[np.int32],
    slots: NDArray[np.int64],
    bins: NDArray[np.float64],
    classes: NDArray[np.float64],
    confusion: NDArray[np.float64],
) -> None:
    step = 0.5 ** (1 / RECENT_EVENTS)
    recency = 1.0
    for row in range(len(truth) - 1, -1, -1):
        if truth[row] < 0:
            continue
        best, confidence = 0, 0.0
        for column in range(len(probabilities)):
            if probabilities[column, row] > confidence:
                best, confidence = column, probabilities[column, row]
        loss = -math.log(max(probabilities[truth[row], row], SMALLEST_PROBABILITY))
        correct = 1.0 if best == truth[row] else 0.0
        true, guess = slots[truth[row]], slots[best]
        index = min(int(confidence * BINS), BINS - 1)
        # Weights this small change nothing, and would end as denormal numbers, which are slow.
        for view in range(2 if recency > 1e-18 else 1):
            weight = recency if view == _RECENT else 1.0
            bins[view, index, 0] += weight
            bins[view, index, 1] += weight * confidence
            bins[view, index, 2] += weight * correct
            bins[view, index, 3] += weight * loss
            classes[view, true, 0] += weight
            classes[view, guess, 1] += weight
            classes[view, true, 2] += weight * correct
            if confusion.size:
                confusion[view, true, guess] += weight
        recency = recency * step if recency > 1e-18 else 0.0
