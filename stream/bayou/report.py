"""What a model has learned, as plain data for `bayou inspect` and the dashboard.

Reports hold only what JSON can, with None for a number that is not finite. Labels are spelled as text.
"""

import dataclasses
import heapq
import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayou import information
from bayou.advice import advise
from bayou.events.choices import NUMERIC_KINDS, choose
from bayou.events.fields import CODES, NUMBERS
from bayou.log.protocol import Log, MissingTopic, Partition
from bayou.quality import Metrics
from bayou.served import spell
from bayou.settings import Settings
from bayou.status import Status
from bayou_core.explanation import Explanation
from bayou_core.model import BayesianNB
from bayou_core.priors import Beta, Dirichlet, Hurdle, NormalInverseGamma, Prior

Report = dict[str, Any]

FEATURES = 100
CLASSES = 12
"""Features are ranked and shown among the commonest classes: this many, or fewer in a very large model."""
VALUES = 3
"""The categories or words shown for each class: those that speak most for it."""
NOTES = 100
_SUMMARIES = 50_000
_COUNTS = 2_000_000
"""What ranking may read, beyond two classes: features × classes, and a field's values × classes."""


class Ranked(NamedTuple):
    name: Hashable
    kind: str
    bits: float
    telling: dict[Hashable, dict[Hashable, float]] | None = None
    """For categories and words: each class's most telling values, with their counts."""
    totals: Sequence[float] = ()


def describe(model: BayesianNB, settings: Settings, features: int = FEATURES) -> Report:
    """A model on its own, with its most telling features first."""
    counts, notes = model.class_counts, advise(model)
    ranked = rank(model)
    return {
        "type": type(model).__name__,
        "classes": {spell(label): counts[label] for label in sorted(counts, key=lambda each: -counts[each])},
        "settings": settings.plain(),
        "feature_count": len(ranked),
        "features": [feature(model, each, len(ranked)) for each in ranked[:features]],
        "advice": [note._asdict() for note in notes[:NOTES]],
    }


def describe_live(name: str, status: Status, lag: int | None, features: int = FEATURES) -> Report:
    return standing(name, status, lag) | describe(status.model, status.settings, features)


def standing(name: str, status: Status, lag: int | None) -> Report:
    """How a live model's learners have fared. Unlike `describe`, it is quick at any size."""
    return {
        "model": name,
        "topic": status.topic,
        "version": status.version,
        "age": status.age,
        "lag": lag,
        "events": status.events,
        "rejected": status.rejected,
        "unlabelled": status.unlabelled,
        "pending": status.counts["pending"],
        "expired": status.counts["expired"],
        "counts": dict(status.counts),
        "gaps": [
            {"topic": gap.topic, "partition": gap.number, "start": gap.start, "end": gap.end}
            for gap in status.gaps
        ],
        "quality": {"overall": metrics(status.quality.overall), "recent": metrics(status.quality.recent)},
    }


def lag(log: Log, status: Status) -> int | None:
    """Offsets that the model has yet to read, or None if its topic is gone."""
    try:
        return sum(
            max(0, end - status.positions.get(Partition(topic, number), start))
            for topic in filter(None, (status.topic, status.settings.labels_topic))
            for number, (start, end) in enumerate(log.bounds(topic))
        )
    except MissingTopic:
        return None


def metrics(measured: Metrics | None) -> Report | None:
    if measured is None:
        return None
    return vars(measured) | {
        "calibration": [each._asdict() for each in measured.calibration],
        "classes": {spell(label): each._asdict() for label, each in measured.classes.items()},
        "confusion": measured.confusion
        and {
            spell(true): {spell(guess): count for guess, count in row.items()}
            for true, row in measured.confusion.items()
        },
    }


def reasons(explanation: Explanation) -> Report:
    """`log_odds` is `prior` plus the sum of `features`. A share that rules a class out is None."""
    return {
        "against": explanation.against,
        "log_odds": _finite(explanation.log_odds),
        "prior": _finite(explanation.prior),
        "features": {str(name): _finite(share) for name, share in explanation.features.items()},
    }


def _commonest(model: BayesianNB, affordable: int) -> list[Any]:
    counts = model.class_counts
    return heapq.nlargest(max(2, min(CLASSES, affordable)), counts, key=counts.__getitem__)


def rank(model: BayesianNB) -> list[Ranked]:
    """Each feature as it is scored, by the bits that it alone tells about an event's label."""
    choices = choose(model)
    unused = {CODES: NUMERIC_KINDS, NUMBERS: ("categorical",)}
    features = [
        (name, kind)
        for name, kind in model.features()
        if kind not in unused.get(choices.get(str(name), ""), ())
    ]
    labels = _commonest(model, _SUMMARIES // max(1, len(features)))
    if not labels:
        return []
    counts = model.class_counts
    weights = np.array([counts[label] for label in labels])
    events, most = float(weights.sum()) or 1.0, float(information.entropy(weights))
    ranked = [_rank_values(model, *each, labels) for each in features if each[1] in ("categorical", "text")]
    if numeric := [each for each in features if each[1] not in ("categorical", "text")]:
        moments = np.array([[_moments(model, *each, label) for label in labels] for each in numeric])
        bits = information.of_numbers(moments) * moments[..., 0].sum(axis=1)
        ranked += [Ranked(*each, total) for each, total in zip(numeric, bits.tolist(), strict=True)]
    ranked = [each._replace(bits=max(0.0, min(each.bits / events, most))) for each in ranked]
    return sorted(ranked, key=lambda each: (-each.bits, str(each.name)))


def _moments(model: BayesianNB, name: Hashable, kind: str, label: Any) -> tuple[float, ...]:
    found = model.statistics(name, label, kind=kind)
    return found.n, found.mean, found.variance, found.zeros if kind in ("bernoulli", "hurdle") else 0.0


def _rank_values(model: BayesianNB, name: Hashable, kind: str, labels: list[Any]) -> Ranked:
    pooled = model.statistics(name, kind=kind)
    values = list(pooled.counts)
    labels = labels[: max(2, _COUNTS // max(1, len(values)))]
    counts = information.table(values, [model.statistics(name, label, kind=kind).counts for label in labels])
    bits = information.of_values(counts)
    best = np.argsort(-bits, kind="stable")[:, : 0 if pooled.folded else VALUES].tolist()
    telling = {
        label: {values[at]: float(counts[row, at]) for at in best[row] if bits[row, at] > 0}
        for row, label in enumerate(labels)
    }
    return Ranked(name, kind, float(bits.sum() * counts.sum()), telling, counts.sum(axis=1).tolist())


def feature(model: BayesianNB, ranked: Ranked, features: int) -> Report:
    """The prior and each class's posterior, for one of this many features."""
    name, kind, bits, telling, totals = ranked
    prior = model.prior(name, kind=kind)
    if telling is None:
        labels = _commonest(model, _SUMMARIES // features)
        posteriors = [_posterior(model.posterior(name, label, kind=kind)) for label in labels]
    else:
        labels, whole = list(telling), sum(prior.counts.values())
        posteriors = [
            {
                "values": {
                    spell(value): _share(prior, whole + n, value, count) for value, count in seen.items()
                }
            }
            for seen, n in zip(telling.values(), totals, strict=True)
        ]
    return {
        "name": str(name),
        "kind": kind,
        "bits": bits,
        "prior": _parameters(prior) | {"declared": model.spec.prior(name) is not None},
        "posteriors": dict(zip(map(spell, labels), posteriors, strict=True)),
    }


def _share(prior: Dirichlet, total: float, value: Hashable, count: float) -> Report:
    """One share of a Dirichlet is a Beta, which spares building each class's posterior of every word."""
    alpha = prior.counts[value] + count
    return _posterior(Beta(alpha, max(total - alpha, 1e-9 * total)))


def _parameters(distribution: Prior) -> Report:
    if isinstance(distribution, Dirichlet):
        counts = distribution.counts
        return {"family": "Dirichlet", "values": len(counts), "total": sum(counts.values())}
    if isinstance(distribution, Hurdle):
        normal = NormalInverseGamma(*dataclasses.astuple(distribution)[:4])
        return _parameters(normal) | {"nonzero": _posterior(distribution.nonzero)}
    return {"family": type(distribution).__name__, **dataclasses.asdict(distribution)}


def _posterior(distribution: Any) -> Report:
    """The mean and its 95% credible interval; for a Gaussian, also the spread of its values."""
    report = _parameters(distribution)
    report |= {"mean": _finite(distribution.mean), "interval": list(map(_finite, distribution.interval()))}
    if isinstance(distribution, NormalInverseGamma):
        report["spread"] = _finite(math.sqrt(distribution.beta / distribution.alpha))
    return report


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
