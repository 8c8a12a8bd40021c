"""How much each feature tells about the label: their mutual information, estimated from the statistics."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from scipy.special import entr, ndtr

from bayou_core.columns import Floats

_CUTS = np.array([-1.5, -0.5, 0.5, 1.5])
"""A number's range is cut at these many standard deviations from each class's mean."""


def entropy(weights: Floats, axis: int = -1) -> Any:
    """In bits, of the shares of these weights."""
    totals = weights.sum(axis, keepdims=True)
    return entr(weights / np.where(totals > 0, totals, 1.0)).sum(axis) / np.log(2)


def of_numbers(moments: Floats) -> Floats:
    """Bits per value, from [feature, class, (n, mean, variance, zeros)]. The zeros get a bin of their own."""
    n, mean, variance, zeros = np.nan_to_num(moments).transpose(2, 0, 1)
    others = np.maximum(n - zeros, 0.0)
    stretch = np.divide(n, others, out=np.ones_like(n), where=others > 1e-9 * n)
    spread = np.sqrt(np.maximum(stretch * (variance - (stretch - 1) * mean**2), 0.0))
    mean = mean * stretch
    # The floor keeps rounding from telling apart two classes that are constant at one value.
    spread = np.maximum(spread, np.where(stretch > 1, 1e-6, 1e-13) * np.abs(mean) + 1e-150)
    spread = np.maximum(spread, 1e-3 * spread.max(axis=1, keepdims=True))
    edges = np.sort((mean[..., None] + spread[..., None] * _CUTS).reshape(len(n), 1, -1))
    below = ndtr((edges - mean[..., None]) / spread[..., None])
    bins = np.concatenate([zeros[..., None], others[..., None] * np.diff(below, prepend=0, append=1)], axis=2)
    left = (bins.sum(axis=1) * entropy(bins, axis=1)).sum(axis=1) / np.maximum(n.sum(axis=1), 1e-300)
    return np.maximum(entropy(n) - left, 0.0)  # type: ignore[no-any-return]


def table(values: Sequence[Hashable], counts: Sequence[Mapping[Hashable, float]]) -> Floats:
    """Each class's counts of categories or words, as [class, value]."""
    return np.array([np.fromiter(map(each.get, values, repeat(0.0)), float, len(values)) for each in counts])


def of_values(counts: Floats) -> Floats:
    """The bits that each cell of [class, value] adds, per value seen.

    Each count is judged by the other counts alone (leave one out), so that a field of ids tells nothing.
    """
    total = counts.sum()
    if not total:
        return counts
    shares = counts.sum(axis=1, keepdims=True) / total
    own = np.minimum(counts, 1.0)
    given = (counts - own + shares) / (counts.sum(axis=0) - own + 1)
    lift = np.divide(given, shares, out=np.ones_like(given), where=counts > 0)
    return counts * np.log2(lift) / total  # type: ignore[no-any-return]
