"""The classes seen so far, and the probabilities over them."""

import math
from array import array
from collections.abc import Hashable
from typing import Any

import numpy as np

from bayou_core.columns import Codes, Floats
from bayou_core.jit import formula, kernel
from bayou_core.special import exp

_TILE = 256

Steps = tuple[Codes, Floats, Floats, Codes]
"""Each event's class and stored weight, and the fade and number of classes just before it is learned."""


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
        return np.array(self.counts, np.float64) * self.fade


@kernel
def tally(counts: "array[float]", classes: Codes, weights: Floats) -> None:
    """No weights means that each is 1, here and in every kernel that learns a batch."""
    for row in range(len(classes)):
        if classes[row] >= 0:
            counts[classes[row]] += weights[row] if len(weights) else 1.0


@formula
def _joint(prior: float, score: float, best: float) -> float:
    """When every class has likelihood 0, the class prior is all that is known."""
    return prior * exp(min(score - best, 0.0) if best > -math.inf else 0.0)


@formula
def normalise_one(scores: Any, counts: Any, fade: float, pseudo_count: float) -> None:
    """Bayes' rule in place: each class's log likelihood becomes its probability."""
    best, total = -math.inf, 0.0
    for c in range(len(scores)):
        if counts[c] * fade + pseudo_count > 0:
            best = max(best, scores[c])
    for c in range(len(scores)):
        scores[c] = _joint(counts[c] * fade + pseudo_count, scores[c], best)
        total += scores[c]
    for c in range(len(scores)):
        scores[c] /= total


@kernel
def normalise(scores: Floats, priors: Floats) -> None:
    """The same for [class, event], with events across the SIMD lanes."""
    best, total = np.empty(_TILE), np.empty(_TILE)
    for first in range(0, scores.shape[1], _TILE):
        best[:], total[:] = -math.inf, 0.0
        for c in range(len(scores)):
            tile = scores[c, first : first + _TILE]
            for k in range(len(tile) if priors[c] > 0 else 0):
                best[k] = tile[k] if tile[k] > best[k] else best[k]
        for c in range(len(scores)):
            tile, prior = scores[c, first : first + _TILE], priors[c]
            for k in range(len(tile)):
                tile[k] = _joint(prior, tile[k], best[k])
                total[k] += tile[k]
        for c in range(len(scores)):
            tile = scores[c, first : first + _TILE]
            for k in range(len(tile)):
                tile[k] /= total[k]


@kernel
def normalise_progressively(scores: Floats, counts: Floats, steps: Steps, pseudo_count: float) -> None:
    """The same under the class counts before each event; NaN for a class not yet seen."""
    classes, weights, fades, widths = steps
    for event in range(len(classes)):
        normalise_one(scores[: widths[event], event], counts, fades[event], pseudo_count)
        scores[widths[event] :, event] = math.nan
        if classes[event] >= 0:
            counts[classes[event]] += weights[event]
