"""Bayesian naive Bayes, as a river classifier."""

import math
from collections.abc import Container, Hashable, Mapping
from copy import deepcopy
from datetime import datetime, timedelta
from typing import Any, Self

import numpy as np

from bayou_core import limits, posterior, screening, storage, values
from bayou_core.classifier import Classifier
from bayou_core.columns import Batch, Coded, Faults, Floats, raise_first
from bayou_core.encoding import Event, encode_one
from bayou_core.errors import BadSetting, LimitExceeded, brief
from bayou_core.explanation import Explanation
from bayou_core.families import FAMILY_OF_KIND
from bayou_core.families.base import Family
from bayou_core.lane import Lane, lane_for
from bayou_core.priors import Prior
from bayou_core.screening import Lesson
from bayou_core.spec import Spec
from bayou_core.statistics import Statistics, too_many_classes
from bayou_core.warming import warm

Features = Mapping[Any, Any]


class BayesianNB(Classifier):
    """Naive Bayes with conjugate priors, over numbers, flags, categories and text in one event.

    Missing values, new classes and new features may come at any time. The model does not depend on
    the order of events or on how they were split into batches or merged.

    Parameters
    ----------
    kinds
        Maps a feature to "gaussian", "bernoulli", "categorical", "text", "poisson", "lognormal" or
        "ignore". For any other feature, each value's type decides.
    priors
        Maps a feature to its prior. Other priors are centred on the data of all classes together.
    class_prior
        The pseudo-count added to each class.
    inference
        "predictive", "map" or "mle".
    half_life
        An event's weight halves over this many events, or over this `timedelta` of event time.

    Examples
    --------
    >>> model = BayesianNB()
    >>> model.learn_one({"amount": 12.5, "country": "NO", "new_device": False}, "fine")
    >>> model.learn_one({"amount": 18.0, "country": "NO", "new_device": False}, "fine")
    >>> model.learn_one({"amount": 950.0, "country": "ZZ", "new_device": True}, "fraud")
    >>> model.predict_one({"amount": 800.0, "new_device": True})
    'fraud'
    >>> model.statistics("amount", "fine").mean
    15.25
    """

    def __init__(
        self,
        kinds: Mapping[Any, str] | None = None,
        priors: Mapping[Any, Prior] | None = None,
        class_prior: float = 1.0,
        inference: str = "predictive",
        half_life: float | timedelta | None = None,
    ) -> None:
        self.kinds = kinds
        self.priors = priors
        self.class_prior = class_prior
        self.inference = inference
        self.half_life = half_life
        kinds, priors = {} if kinds is None else kinds, {} if priors is None else priors
        self._begin(Spec(kinds, priors, class_prior, inference, half_life))

    def _begin(self, spec: Spec) -> None:
        self.spec = spec
        self._statistics = Statistics(spec)
        self._fades = spec.half_life is not None
        self._lane: Lane | None = None
        self._patience = 200.0

    @classmethod
    def of(cls, spec: Spec) -> Self:
        return cls(spec.kinds, spec.priors, spec.class_prior, spec.inference, spec.half_life)

    # Learning

    def learn_one(self, x: Features, y: Any, w: float = 1.0, t: datetime | float | None = None) -> None:
        """Learn an event with weight `w`. Its time `t` is needed only if the half-life is a duration."""
        if type(w) is not float or not 0.0 < w <= limits.WEIGHT:
            w = values.weight(w)
        lane = self._lane if w and type(x) is dict else None
        if lane and not self._fades and lane.learn(x, y, w):
            return
        statistics = self._statistics
        time = screening.seconds(t) if statistics.timed else None
        if lane and self._fades and statistics.learn_faded(lane.learn, x, y, w, time):
            return
        event, label = self._encode_one(x), y if type(y) is int else values.label(y)
        if w:
            statistics.learn_one(event, label, w, time)
            self._renew_lane(len(x))

    def learn_batch(
        self,
        batch: Batch,
        labels: Coded,
        weights: Floats | None = None,
        times: Floats | None = None,
        *,
        atomic: bool = False,
    ) -> Faults:
        lesson, faults = screening.screen(batch, labels, weights, times, self._statistics.timed)
        if not atomic:
            return faults | self._learn_within_limits(lesson)
        raise_first(faults)
        self._statistics.learn(*lesson)
        return {}

    def _learn_within_limits(self, lesson: Lesson) -> Faults:
        """Halve a batch that passes a limit, so that it refuses the rows that one by one would be refused."""
        faults: Faults = {}
        known, labels = self._statistics.classes.index, lesson.labels
        if len(known) >= limits.CLASSES:
            new = [code for code in labels.used() if labels.values[code] not in known]
            faults = labels.rows_of(dict.fromkeys(new, too_many_classes()))
            lesson = lesson.without(list(faults))
        try:
            self._statistics.learn(*lesson)
        except LimitExceeded as error:
            if lesson.batch.size == 1:
                return {0: error.with_traceback(None)}
        else:
            return faults
        for start, half in lesson.halves():
            faults |= {start + row: error for row, error in self._learn_within_limits(half).items()}
        return faults

    def progressive_batch(
        self, batch: Batch, labels: Coded, weights: Floats | None = None, times: Floats | None = None
    ) -> tuple[Floats, Faults]:
        lesson, faults = screening.screen(batch, labels, weights, times, self._statistics.timed)
        pieces, pending = [], [(0, lesson)]
        while pending:
            start, lesson = pending.pop()
            scores = self._statistics.progress(*lesson)
            if scores is None and lesson.batch.size > 1 and lesson.labels.used():
                pending += [(start + offset, half) for offset, half in reversed(lesson.halves())]
                continue
            if scores is None:
                scores = self.score_batch(lesson.batch)
                faults |= {start + row: error for row, error in self._learn_within_limits(lesson).items()}
            pieces.append((start, scores))
        probabilities = np.full((len(self.classes), batch.size), np.nan).T
        for start, scores in pieces:
            probabilities[start : start + len(scores), : scores.shape[1]] = scores
        return probabilities, faults

    def unlearn_one(self, x: Features, y: Any, w: float = 1.0) -> None:
        """Undo `learn_one`. Raises `BadEvent` where the statistics show that the event was never learned."""
        part = self._part_to_unlearn()
        event, label = self._encode_one(x), values.label(y)
        if weight := values.weight(w):
            part.fold_one(event, label, weight, None)
            self._statistics.remove(part.state())

    def unlearn_batch(self, batch: Batch, labels: Coded, weights: Floats | None = None) -> None:
        """Undo `learn_batch`, for all the labelled rows or for none."""
        part = self._part_to_unlearn()
        lesson, faults = screening.screen(batch, labels, weights, None, timed=False)
        raise_first(faults)
        part.fold(*lesson)
        self._statistics.remove(part.state())

    def _part_to_unlearn(self) -> Statistics:
        if self.spec.half_life:
            raise BadSetting(
                "a model with a half-life cannot unlearn: how much of an event is left is not known"
            )
        self._lane = None
        return Statistics(self.spec)

    def merge(self, *others: Self) -> Self:
        """A new model, as if it had learned the events of all of these."""
        if self.spec.half_life and not self._statistics.timed:
            raise BadSetting(
                "models with a half-life in events cannot merge, since their events have no common order; "
                "give the half-life as a timedelta"
            )
        merged = self.clone()
        for model in (self, *others):
            if type(model) is not type(self) or model._shape() != self._shape():
                raise BadSetting(f"only models with the same settings can merge, not {self!r} and {model!r}")
            merged._statistics.merge(model._statistics.state())
        return merged

    def _shape(self) -> object:
        """The settings that the statistics depend on. A merged model takes the rest from the first."""
        supports = {
            name: set(prior.counts) for name, prior in self.spec.priors.items() if hasattr(prior, "counts")
        }
        return (
            self.spec.declared,
            self.spec.half_life,
            {name: values for name, values in supports.items() if values},
        )

    # Scoring

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        lane = self._lane
        if lane and type(x) is dict and (probabilities := lane.predict(x)):
            return probabilities
        event = self._encode_one(x)
        self._renew_lane(len(x))
        return posterior.probabilities_one(
            self._statistics, posterior.log_likelihoods_one(self._statistics, event)
        )

    def score_batch(self, batch: Batch) -> Floats:
        return posterior.probabilities(self._statistics, posterior.log_likelihoods(self._statistics, batch))

    def _encode_one(self, x: Features) -> Event:
        return encode_one(self.spec, x)

    def _names(self) -> list[Container[Hashable]]:
        return [family.index for family in self._statistics.families.values()]

    def _renew_lane(self, effort: float) -> None:
        """A lane takes time to make, so wait until the events that went without one have cost as much."""
        self._patience -= effort + 10
        if self._patience < 0:
            self._lane = lane_for(self._statistics)
            self._patience = 2000 + 8 * sum(
                len(family.index) for family in self._statistics.families.values()
            )

    def prepare(self) -> None:
        """Compile the kernels and build the tables now, so that the first prediction need not."""
        self._renew_lane(math.inf)
        for family in self._statistics.families.values():
            warm(family.name)
            family.prepare()

    # Looking inside

    @property
    def classes(self) -> list[Any]:
        return list(self._statistics.classes.labels)

    @property
    def revision(self) -> int:
        return self._statistics.classes.version

    @property
    def class_counts(self) -> dict[Any, float]:
        """Each label's weight."""
        return dict(zip(self.classes, self._statistics.classes.weights().tolist(), strict=True))

    def cells_per_class(self, batch: Batch) -> int:
        """About how many numbers each class would take, were this batch learned."""
        return self._statistics.least_cells(batch)

    def features(self) -> list[tuple[Hashable, str]]:
        """Each feature and how it is modelled. One that has held two types of value comes twice."""
        return [
            (name, family.kind(name))
            for family in self._statistics.families.values()
            for name in family.index
        ]

    def statistics(self, feature: Hashable, label: Any = None, *, kind: str | None = None) -> Any:
        """Maximum-likelihood estimates within a class, or over all classes.

        A number has `n`, `mean` and `variance`; categories and words have `n`, `counts` and `mean`.
        Where a feature has held two types of value, `kind` chooses; the default is the commoner.
        """
        return self._family(feature, kind).summary(feature, self._column(label))

    def posterior(self, feature: Hashable, label: Any, *, kind: str | None = None) -> Any:
        """The posterior within a class, with `mean`, `mode` and `interval(0.95)`."""
        return self._family(feature, kind).distribution(feature, self._column(label))

    def prior(self, feature: Hashable, *, kind: str | None = None) -> Any:
        """The declared prior, or the default one as the data now set it."""
        return self.posterior(feature, None, kind=kind)

    def _family(self, feature: Hashable, kind: str | None) -> Family[Any]:
        wanted = FAMILY_OF_KIND.get(kind or "", "number")
        families = self._statistics.families.values()
        found = [
            family for family in families if feature in family.index and (not kind or family.name == wanted)
        ]
        if not found:
            raise BadSetting(f"the model has no {f'{kind} ' if kind else ''}feature {brief(feature)}")
        return max(found, key=lambda family: family.mass(family.cells[family.index[feature]]))

    def _column(self, label: Any) -> int | None:
        if label is not None and label not in self._statistics.classes.index:
            raise BadSetting(f"the model has no class {brief(label)}; it has {brief(self.classes)}")
        return self._statistics.classes.index.get(label)

    def log_likelihood(self, x: Features, y: Any) -> float:
        """log P(x | y). A class never seen gets the prior predictive."""
        statistics, label = self._statistics, values.label(y)
        if label not in statistics.classes.index:
            statistics = Statistics(self.spec)
            statistics.absorb(self._statistics.state())
        column = statistics.column(label)
        return float(posterior.log_likelihoods_one(statistics, self._encode_one(x))[column])

    def log_density_one(self, x: Features) -> float:
        """log P(x), summed over the classes. A low value marks a novel event."""
        return float(np.logaddexp.reduce(self._log_joint(x))) if self.classes else 0.0

    def _log_joint(self, x: Features) -> Floats:
        likelihoods = posterior.log_likelihoods_one(self._statistics, self._encode_one(x))
        return likelihoods + posterior.log_prior(self._statistics)

    def log_evidence(self) -> float:
        """The log marginal likelihood of all the features learned, given their labels."""
        families = self._statistics.families.values()
        return float(sum(family.log_evidence(name) for family in families for name in family.index))

    def explain_one(self, x: Features, label: Any = None, against: Any = None) -> Explanation:
        """Each feature's share of the log odds; by default, of the likeliest class against the next."""
        terms = posterior.feature_terms(self._statistics, self._encode_one(x))
        return Explanation.of(self.classes, posterior.log_prior(self._statistics), terms, label, against)

    # Storing

    def dump(self) -> storage.Contents:
        plain, arrays = storage.flatten(self._statistics.state())
        return storage.Contents("BayesianNB", {"settings": self.spec.plain(), **plain}, arrays)

    @classmethod
    def restore(cls, contents: storage.Contents) -> Self:
        model = cls._from_settings(contents.plain["settings"])
        model._statistics.absorb(storage.unflatten(contents.plain, contents.arrays))
        return model

    @classmethod
    def _from_settings(cls, plain: dict[str, Any]) -> Self:
        return cls.of(Spec.from_plain(plain))

    def __copy__(self) -> Self:
        """Even a shallow copy learns on its own."""
        return deepcopy(self)
