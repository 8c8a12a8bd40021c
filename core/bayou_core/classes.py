"""The classes seen so far, and the probabilities over them."""

import math
from array import array
from collections.abc import Hashable
from typing import Any

import numpy as np

from bayou_core.columns import Codes, Floats
from bayou_core.jit import kernel


class Classes:
    """What all the families of one model share: its labels, their weights, and how far those have faded."""

    def __init__(self) -> None:
        self.labels: list[Any] = []
        self.index: dict[Hashable, int] = {}
        self.counts = array("d")
        self.fade = 1.0
        """A stored weight, times this, is its weight now."""
        self.version = 1
        """Raised by every change, so that scoring tables know when they are stale."""

    def __len__(self) -> int:
        return len(self.labels)

    def add(self, label: Hashable) -> int:
        self.index[label] = len(self.labels)
        self.labels.append(label)
        self.counts.append(0.0)
        return self.index[label]

    def keep(self, columns: list[int]) -> None:
        self.labels = [self.labels[column] for column in columns]
        self.counts = array("d", [self.counts[column] for column in columns])
        self.index = {label: column for column, label in enumerate(self.labels)}

    def weights(self) -> Floats:
        return np.array(self.counts) * self.fade


@kernel
def tally(counts: "array[float]", classes: Codes, weights: Floats) -> None:
    """No weights means that each is 1, here and in every kernel that learns a batch."""
    for row in range(len(classes)):
        if classes[row] >= 0:
            counts[classes[row]] += weights[row] if len(weights) else 1.0


@kernel
def normalise(scores: Floats, counts: "array[float]", fade: float, pseudo_count: float) -> None:
    """Bayes' rule in place: log likelihoods [class, row] become probabilities."""
    classes, rows = scores.shape
    for row in range(rows):
        best = -math.inf
        for c in range(classes):
            if counts[c] * fade + pseudo_count > 0:
                best = max(best, scores[c, row])
        total = 0.0
        for c in range(classes):
            # When every class has likelihood 0, the class prior is all that is known.
            gap = min(scores[c, row] - best, 0.0) if best > -math.inf else 0.0
            scores[c, row] = (counts[c] * fade + pseudo_count) * math.exp(gap)
            total += scores[c, row]
        for c in range(classes):
            scores[c, row] /= total


@kernel
def normalise_one(scores: Floats, counts: "array[float]", fade: float, pseudo_count: float) -> None:
    normalise(scores.reshape(-1, 1), counts, fade, pseudo_count)
