"""Naive Bayes that follows change and means its probabilities, as a river classifier."""

import math
from collections.abc import Hashable, Iterator, Mapping
from datetime import datetime
from typing import Any, NoReturn, Self

import numpy as np

from bayou_core import limits, screening, storage, values
from bayou_core.adaptive import merging, steps, storing
from bayou_core.adaptive.bank import Bank
from bayou_core.adaptive.explaining import contributions
from bayou_core.adaptive.packing import FIELDS, Packed, Shape, pack_batch, pack_one
from bayou_core.columns import Batch, Coded, Faults, Floats
from bayou_core.encoding import Event
from bayou_core.errors import BadSetting
from bayou_core.explanation import Explanation
from bayou_core.model import BayesianNB, Features
from bayou_core.priors import Prior
from bayou_core.screening import Lesson
from bayou_core.spec import Spec
from bayou_core.statistics import Statistics

COST = 4
"""The members keep about this many numbers for each one of the exact statistics."""
_RUN = 8192
"""The most events in one call of the kernel, during which neither a signal nor another thread gets in."""
_NO_OUTPUT = np.zeros((0, 0))


class AdaptiveNB(BayesianNB):
    """Calibrated probabilities on streams that change, with nothing to tune.

    Six naive Bayes members look back over different spans, and at numbers singly, binned or jointly. Each
    event is predicted before it is learned, and the error sets how far each feature and member is trusted.
    Predictions therefore depend on the order of events: shuffle data that is sorted by label.

    What describes the data, such as `class_counts`, `statistics`, `posterior` and `log_density_one`, is
    exact and unfaded, as in `BayesianNB`.

    Parameters
    ----------
    kinds
        Maps a feature to "gaussian", "bernoulli", "categorical", "text", "poisson", "lognormal" or
        "ignore". For any other feature, each value's type decides.
    priors
        Maps a feature to its prior. Other priors are centred on the data of all classes together.
    class_prior
        The pseudo-count added to each class.

    Examples
    --------
    >>> model = AdaptiveNB()
    >>> for small, large in [("fine", "fraud"), ("fraud", "fine")]:
    ...     for step in range(100):
    ...         model.learn_one({"amount": 10 + step % 7}, small)
    ...         model.learn_one({"amount": 900 + step % 9}, large)
    ...     print(model.predict_one({"amount": 12}))
    fine
    fraud
    """

    def __init__(
        self,
        kinds: Mapping[Any, str] | None = None,
        priors: Mapping[Any, Prior] | None = None,
        class_prior: float = 1.0,
    ) -> None:
        super().__init__(kinds, priors, class_prior)

    def _begin(self, spec: Spec) -> None:
        super()._begin(spec)
        self._statistics = Statistics(spec, COST)
        self._bank = Bank(self._statistics)
        self._last = Shape()

    @classmethod
    def of(cls, spec: Spec) -> Self:
        if spec.half_life is not None:
            raise BadSetting("an adaptive model chooses how fast to forget; leave out the half-life")
        if spec.inference != "predictive":
            raise BadSetting(f"an adaptive model takes only predictive inference, not {spec.inference!r}")
        return cls(spec.kinds, spec.priors, spec.class_prior)

    # Learning

    def learn_one(self, x: Features, y: Any, w: float = 1.0, t: datetime | float | None = None) -> None:
        """Learn an event with weight `w`. Its time `t` only tells `merge` which models are up to date."""
        time = math.nan if t is None else screening.seconds(t)
        bank, classes, label, weight = self._bank, self._statistics.classes, values.label(y), values.weight(w)
        lesson = classes.index.get(label, len(classes.labels)), weight, time
        if packed := self._last.packed(x, lesson):
            super().learn_one(x, label, weight)
        else:
            event = self._encode_one(x)
            if weight:
                self._statistics.learn_one(event, label, weight, None)
                packed = self._remember(x, event, pack_one(bank, event, lesson))
        if packed and weight:
            bank.widen()
            bank.run(packed, _NO_OUTPUT)
            bank.width = len(classes.labels)

    def _remember(self, x: Features, event: Event, packed: Packed) -> Packed:
        numbers = event.get("number", {}).keys()
        if len(numbers) == len(x) and not self.spec.flags and numbers <= self._bank.slots["number"].keys():
            self._last = Shape(tuple(numbers), packed[1])
        return packed

    def learn_batch(
        self,
        batch: Batch,
        labels: Coded,
        weights: Floats | None = None,
        times: Floats | None = None,
        *,
        atomic: bool = False,
    ) -> Faults:
        faults = super().learn_batch(batch, labels, weights, times, atomic=atomic)
        self._follow(_lesson(batch, labels, weights, times, faults), _NO_OUTPUT)
        return faults

    def progressive_batch(
        self, batch: Batch, labels: Coded, weights: Floats | None = None, times: Floats | None = None
    ) -> tuple[Floats, Faults]:
        faults = super().learn_batch(batch, labels, weights, times)
        out = np.full((batch.size, len(self._statistics.classes)), math.nan)
        self._follow(_lesson(batch, labels, weights, times, faults), out)
        return out, faults

    def _follow(self, lesson: Lesson, out: Floats) -> None:
        """Take the members through rows that the exact statistics have learned."""
        bank, index = self._bank, self._statistics.classes.index
        bank.widen()
        for start, (batch, labels, weights, times) in self._runs(lesson):
            table = np.zeros(len(labels.values), np.int32)
            table[labels.used()] = [index[labels.values[code]] for code in labels.used()]
            classes = labels.recode(table)
            weights = np.ones(batch.size) if weights is None else weights
            times = np.full(batch.size, math.nan) if times is None else times
            bank.run(pack_batch(bank, batch, classes, weights, times), out[start : start + batch.size])
            bank.width = max(bank.width, int(classes.max(initial=-1)) + 1)

    def _runs(self, lesson: Lesson, start: int = 0) -> Iterator[tuple[int, Lesson]]:
        """Short runs, cut so that a field is folded into buckets at the very event that fills it."""
        size, blocks = lesson.batch.size, lesson.batch.blocks
        if size > _RUN:
            for first in range(0, size, _RUN):
                yield from self._runs(lesson.take(np.arange(first, min(first + _RUN, size))), start + first)
            return
        fields: list[tuple[Any, Any]] = [
            (self._bank.vocabularies[FIELDS[f]], blocks[f]) for f in FIELDS if f in blocks
        ]
        if size > 1 and lesson.labels.used() and not all(each.can_progress(block) for each, block in fields):
            for first, half in lesson.halves():
                yield from self._runs(half, start + first)
        elif size:
            yield start, lesson

    def _part_to_unlearn(self) -> NoReturn:
        raise BadSetting("an adaptive model cannot unlearn: its weights depend on every event since")

    def merge(self, *others: Self) -> Self:
        """A new model with the exact sum of the statistics, and the average of the learned weights."""
        merged = super().merge(*others)
        parts = [model._bank for model in (self, *others) if model._bank.clock]
        if len(parts) == 1:
            storing.unflatten(merged._bank, *storing.flatten(parts[0]))
        elif parts:
            merging.merge(merged._bank, parts)
        return merged

    # Scoring

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        labels = self._statistics.classes.labels
        out = np.empty((1, len(labels)))
        if not ((packed := self._last.packed(x)) and self._bank.run(packed, out)):
            event = self._encode_one(x)
            self._bank.run(self._remember(x, event, pack_one(self._bank, event)), out)
        return dict(zip(labels, out.tolist()[0], strict=True))

    def score_batch(self, batch: Batch) -> Floats:
        out = np.empty((batch.size, len(self._statistics.classes)))
        self._follow(Lesson(batch, Coded((), np.full(batch.size, -1, np.int32)), None, None), out)
        return out

    def explain_one(self, x: Features, label: Any = None, against: Any = None) -> Explanation:
        """Each feature's share of the log odds. `prior` holds the class prior and the learned bias."""
        event = self._encode_one(x)
        terms: dict[Hashable, Floats]
        prior, terms = contributions(self._bank, event) if self.classes else (np.zeros(0), {})
        return Explanation.of(self.classes, prior, terms, label, against)

    def prepare(self) -> None:
        self.score_batch(Batch(1, {}, {}))
        steps.dissect(*self._bank.arguments(pack_one(self._bank, {})))

    # Storing

    def dump(self) -> storage.Contents:
        _, plain, exact = super().dump()
        members, arrays = storing.flatten(self._bank)
        return storage.Contents("AdaptiveNB", plain | {"members": members}, exact + arrays)

    @classmethod
    def restore(cls, contents: storage.Contents) -> Self:
        exact = 1 + len(contents.plain["families"])
        model = super().restore(contents._replace(arrays=contents.arrays[:exact]))
        storing.unflatten(model._bank, contents.plain["members"], contents.arrays[exact:])
        return model


def _lesson(
    batch: Batch, labels: Coded, weights: Floats | None, times: Floats | None, faults: Faults
) -> Lesson:
    """The rows that were learned. A time is only a hint, so one that is no time is left out."""
    lesson = screening.screen(batch, labels, weights, None, timed=False)[0].without(list(faults))
    return lesson._replace(
        times=None if times is None else np.where(np.abs(times) <= limits.SECONDS, times, np.nan)
    )
