"""Statistics to probabilities: each family adds its log likelihoods, and Bayes' rule does the rest."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from bayou_core.classes import normalise, normalise_one
from bayou_core.columns import Batch, Floats
from bayou_core.encoding import Event
from bayou_core.statistics import Statistics


def log_likelihoods(statistics: Statistics, batch: Batch) -> Floats:
    """log P(x | class) as [class, event]."""
    scores = np.zeros((len(statistics.classes), batch.size))
    for name, block in batch.blocks.items():
        if name in statistics.families:
            statistics.families[name].score(block, scores)
    return scores


def log_likelihoods_one(statistics: Statistics, event: Event) -> Floats:
    families = statistics.families
    scores = np.zeros(len(statistics.classes.labels))
    for name, values in event.items():
        if name in families:
            families[name].score_one(values, scores)
    return scores


def feature_terms(statistics: Statistics, event: Event) -> dict[Hashable, Floats]:
    """log P(feature | class) for each feature on its own."""
    return {
        name: log_likelihoods_one(statistics, {family: {name: value}})
        for family, values in event.items()
        for name, value in values.items()
    }


def log_prior(statistics: Statistics) -> Floats:
    weights = statistics.classes.weights() + statistics.spec.class_prior
    with np.errstate(divide="ignore"):
        return np.log(weights / weights.sum())  # type: ignore[no-any-return]


def probabilities(statistics: Statistics, scores: Floats) -> Floats:
    """From log likelihoods [class, event], which it overwrites, to [event, class]."""
    normalise(scores, statistics.classes.weights() + statistics.spec.class_prior)
    return scores.T


def probabilities_one(statistics: Statistics, scores: Floats) -> dict[Any, float]:
    classes = statistics.classes
    normalise_one(scores, classes.counts, classes.fade, statistics.spec.class_prior)
    return dict(zip(classes.labels, scores.tolist()))  # noqa: B905
