"""A figure counts only if both sides gave the same answer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

EXACT = 1e-6
"""For two libraries with one formula. River adds 1e-9 to each of its Bernoulli chances."""
CLOSE = 0.05
"""Bayou's Student-t and pooled priors differ a little from the peers' Gaussians and flat priors."""


class Disagreement(Exception):
    """Bayou and a peer did not do the same work."""


def as_table(predictions: Sequence[Mapping[Any, float]], classes: Sequence[Any]) -> NDArray[np.float64]:
    return np.array([[each.get(label, 0.0) for label in classes] for each in predictions])


def same_probabilities(work: str, ours: ArrayLike, theirs: ArrayLike, tolerance: float) -> None:
    """The mean total variation distance between two tables [event, class] is within the tolerance."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape or not ours.size:
        raise Disagreement(f"{work}: the answers have the shapes {ours.shape} and {theirs.shape}")
    distance = np.abs(ours - theirs).sum(axis=1).mean() / 2
    if not distance <= tolerance:
        raise Disagreement(
            f"{work}: the probabilities are {distance:.3g} apart, and {tolerance:g} is allowed"
        )


def same_numbers(work: str, ours: ArrayLike, theirs: ArrayLike, tolerance: float = 1e-9) -> None:
    if np.shape(ours) != np.shape(theirs) or not np.allclose(ours, theirs, rtol=0, atol=tolerance):
        raise Disagreement(f"{work}: Bayou has {ours}, where {theirs} was expected")
