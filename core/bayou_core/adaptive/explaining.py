"""The answer's logits, split exactly into a part for each feature and one for the class prior."""

from collections.abc import Hashable

import numpy as np

from bayou_core.adaptive import steps
from bayou_core.adaptive.bank import Bank
from bayou_core.adaptive.packing import NO_LESSON, ordered, pack_one
from bayou_core.adaptive.state import JOINT_RECENT
from bayou_core.columns import Floats
from bayou_core.encoding import Event
from bayou_core.families.number_terms import HEAVY_FREEDOM


def contributions(bank: Bank, event: Event) -> tuple[Floats, dict[Hashable, Floats]]:
    """Each is by class."""
    packed = pack_one(bank, event)
    slots, terms, gaps, trust = steps.dissect(*bank.arguments(packed))
    weighted = terms * (bank.core.weights[slots, :, 0] * trust).T[:, None, :]
    logits = weighted.sum(axis=0)
    present = ~np.isnan(np.frombuffer(packed[0])[len(NO_LESSON) :][: packed[2]])
    places = np.where(present, bank.core.places[slots[: packed[2]]], -1)
    for at in range(2):
        if (joint := weighted[JOINT_RECENT + at, :, -1]).any():
            columns = np.flatnonzero((places >= 0) & (bank.detail.units[at, places] > 0))
            logits[:, columns] += _split(joint, bank, at, gaps[at], places[columns])
    prior = logits[:, -2] + bank.core.biases[: bank.width, :, 0] @ trust
    return prior, dict(zip(ordered(event), logits.T, strict=False))


def _split(joint: Floats, bank: Bank, at: int, gaps: Floats, places: np.ndarray) -> Floats:
    """The joint term as [class, feature]: by each one's part in the distance and in the determinant."""
    precision = bank.detail.precision[at]
    parts = (gaps * np.einsum("cij,cj->ci", precision, gaps))[:, places]
    distance = np.maximum(parts.sum(axis=1, keepdims=True), 1e-300)
    density = -(HEAVY_FREEDOM + len(places)) / 2 * np.log1p(distance / HEAVY_FREEDOM) * parts / distance
    density += 0.5 * np.log(precision[:, places, places])
    density -= density[joint.argmax()]
    # Weighting and clipping only shrink the term. What is left over belongs to no one feature.
    whole = density.sum(axis=1)
    shrink = np.clip(np.divide(joint, whole, out=np.zeros_like(joint), where=whole < 0), 0, 1)
    return density * shrink[:, None] + ((joint - shrink * whole) / len(places))[:, None]  # type: ignore[no-any-return]
