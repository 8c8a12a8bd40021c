"""The one reader behind the learner, the scorer and every command."""

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayou.events import times
from bayou.events.choices import Choices
from bayou.events.columns import Column, Columns, add_faults, distinct, read_ids, read_numeric_role, read_role
from bayou.events.decoder import JsonDecoder
from bayou.events.fields import NUMBERS, Field, Fields
from bayou.events.flatten import Flat, flatten
from bayou.events.records import Packed, pack_dicts
from bayou.events.single import Single
from bayou.events.values import Ordinary, read_label, read_weight
from bayou.settings import Settings
from bayou.spans import Spans
from bayou_core.columns import Batch, Coded, Faults, Floats
from bayou_core.errors import BadEvent
from bayou_core.limits import WEIGHT
from bayou_core.spec import Spec

if TYPE_CHECKING:
    import pyarrow

    from bayou_core.model import BayesianNB

_CHUNK_BYTES = 1 << 22
_CHUNK_ROWS = 1 << 14


@dataclass(frozen=True, slots=True)
class Events:
    """Consecutive events as a model takes them. Rows count from `start` in the input."""

    start: int
    batch: Batch
    """The features. Its own faults are the rows that cannot be scored."""
    labels: Coded
    """-1 for an event with no label, a tombstone, and any row in `faults`."""
    weights: Floats | None
    times: Floats | None
    """Seconds since the epoch, NaN where unknown."""
    ids: list[str | None] | None
    faults: Faults
    """The rows to reject."""
    skipped: Sequence[int]
    """The rows that are tombstones."""
    flat: Flat

    @property
    def size(self) -> int:
        return self.batch.size

    @property
    def tombstones(self) -> int:
        return len(self.skipped)

    @property
    def unlabelled(self) -> int:
        return int(np.count_nonzero(self.labels.codes < 0)) - len(self.faults) - self.tombstones


class Reader:
    """Reads events under one model's settings.

    What an event yields depends on that event alone. Any number of threads may share a reader, as long as
    only one calls `decode`.

    >>> reader = Reader(Settings(label="outcome.fraud"))
    >>> (events,) = reader.decode(Spans.of([b'{"amount": "12.50", "outcome": {"fraud": "1"}}', b"[]"]))
    >>> events.labels.values, str(events.faults[1])
    ([1], 'must be a JSON object, not an array')
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._fields = Fields(settings)
        ordinary = Ordinary()
        self._columns = Columns(settings.spec, self._fields, ordinary)
        self._decoder = JsonDecoder()
        self._choices = Choices()
        self._single = Single(self._fields, ordinary)
        self._needs_features = bool(settings.features)

    def of_labels(self) -> "Reader":
        """A reader of late labels, which takes from a record only its id, label and time."""
        reader = Reader(
            dataclasses.replace(self.settings, spec=Spec(), weight=None, ranges={}, ignore=("*",))
        )
        reader._needs_features = False
        return reader

    def decode(self, values: Spans, timestamps: NDArray[np.int64] | None = None) -> Iterator[Events]:
        """JSON records, with their timestamps in milliseconds. A bad record is a fault and never raises."""
        totals = np.maximum(values.lengths, 0).cumsum()
        start = 0
        while start < len(values):
            stop = min(int(totals.searchsorted(totals[start] + _CHUNK_BYTES, "right")), start + _CHUNK_ROWS)
            for flat in flatten(self._decoder.pack(values.take(slice(start, stop))), self._decoder.keys):
                rows = slice(start, start + flat.size)
                skipped = (values.lengths[rows] < 0).nonzero()[0].tolist()
                yield self._events(flat, start, None if timestamps is None else timestamps[rows], skipped)
                start += flat.size

    def rows(self, events: Sequence[Mapping[Any, Any]]) -> Iterator[Events]:
        """Dicts, read as their JSON would be."""
        for start in range(0, len(events), _CHUNK_ROWS):
            for flat in flatten(pack_dicts(events[start : start + _CHUNK_ROWS])):
                yield self._events(flat, start)
                start += flat.size

    def recall(self, packed: Packed) -> Iterator[Events]:
        """The features and weights of sound events that this reader gave, from their `flat.maps`."""
        start = 0
        for flat in flatten(packed, self._decoder.keys):
            labels = Coded((), np.full(flat.size, -1, np.int32))
            weights = self._weights(self._columns.roles(flat).get("weight", []), flat.size, {})
            yield Events(start, self._columns.features(flat, {}), labels, weights, None, None, {}, (), flat)
            start += flat.size

    def table(self, table: "pyarrow.RecordBatch | pyarrow.Table") -> Iterator[Events]:
        """Rows of an Arrow table, read as their JSON would be."""
        from bayou.events.tables import flatten_table  # only file commands pay for pyarrow

        start = 0
        for flat in flatten_table(table):
            yield self._events(flat, start)
            start += flat.size

    def prepare(self, model: "BayesianNB") -> None:
        """Do now what the first prediction with this model would otherwise wait for."""
        self._choices.of(model)
        _warm()

    def score(self, model: "BayesianNB", events: Events) -> Floats:
        """Each row's probabilities, in the order of `model.classes`."""
        return model.score_batch(self.scoring_batch(model, events))

    def scoring_batch(self, model: "BayesianNB", events: Events) -> Batch:
        """The features with each value read in one way only, where `events.batch` may hold two."""
        choices = self._choices.of(model)
        numbers = events.batch.blocks.get("number")
        if NUMBERS in choices.values() or (
            choices and numbers and not choices.keys().isdisjoint(numbers.names)
        ):
            return self._columns.features(events.flat, choices)
        return events.batch

    def features(self, event: Mapping[Any, Any], model: "BayesianNB") -> dict[str, Any]:
        """One event as `model` takes it for scoring. The result may be the event itself."""
        return self._single.features(self._choices.of(model), event)

    def features_for(self, model: "BayesianNB") -> Callable[[Mapping[Any, Any]], dict[str, Any]]:
        """`features` for a model that no longer changes, which spares asking at each event if it has."""
        return partial(self._single.features, self._choices.of(model))

    def labelled(self, event: Mapping[Any, Any], label: Hashable) -> dict[str, Any]:
        """A copy of the event with this label where the settings look for it."""
        return with_value(event, self.settings.label, label)

    def _events(
        self, flat: Flat, start: int, timestamps: NDArray[np.int64] | None = None, skipped: Sequence[int] = ()
    ) -> Events:
        batch = self._columns.features(flat, {})
        faults = dict(batch.faults)
        roles = self._columns.roles(flat)
        labels = Coded((), np.full(flat.size, -1, np.int32))
        if "label" in roles:
            labels = distinct(read_role(roles["label"], read_label, faults))
        if self._needs_features:
            # With no label either it is nothing to reject, like a Debezium delete, whose `after` is null.
            for row in self._columns.featureless(flat):
                batch.faults[row] = self._fields.featureless()
                if labels.codes[row] >= 0:
                    faults.setdefault(row, batch.faults[row])
        weights, ids = self._weights(roles.get("weight", []), flat.size, faults), None
        if "id" in roles:
            ids = read_ids(roles["id"], faults)
        elif self.settings.id:
            ids = [None] * flat.size
        seconds = self._times(roles.get("time", []), timestamps, labels, faults)
        labels = labels.without(list(faults))
        return Events(start, batch, labels, weights, seconds, ids, faults, skipped, flat)

    def _weights(self, columns: list[tuple[Field, Column]], size: int, faults: Faults) -> Floats | None:
        if not self.settings.weight:
            return None
        weights = read_numeric_role(columns, read_weight, np.asarray, faults, np.ones(size))
        wrong = ~((weights >= 0) & (weights <= WEIGHT))
        cause = f"is the weight, so it must be from 0 to {WEIGHT:g}"
        add_faults(faults, wrong, lambda _: BadEvent(cause, self.settings.weight))
        return weights

    def _times(
        self,
        columns: list[tuple[Field, Column]],
        timestamps: NDArray[np.int64] | None,
        labels: Coded,
        faults: Faults,
    ) -> Floats | None:
        name, timed = self.settings.time, isinstance(self.settings.spec.half_life, timedelta)
        if timestamps is not None:
            stamped = np.where(timestamps < 0, math.nan, timestamps / 1000)
        elif name or timed:
            stamped = np.full(len(labels), math.nan)
        else:
            return None
        seconds = read_numeric_role(columns, times.read_time, times.from_epoch, faults, stamped)
        if columns:
            add_faults(faults, np.abs(seconds) >= times.LATEST, lambda _: BadEvent(times.TOO_LATE, name))
            add_faults(faults, seconds > stamped + times.AHEAD_SECONDS, lambda _: BadEvent(times.AHEAD, name))
        if timed:
            cause = (
                "is missing, and the half-life needs it"
                if name
                else "has no time: name its field with --time"
            )
            add_faults(faults, np.isnan(seconds) & (labels.codes >= 0), lambda _: BadEvent(cause, name))
        return seconds


@cache
def _warm() -> None:
    """Compile or load every kernel that reading takes."""
    next(Reader(Settings()).decode(Spans.of([b'{"a": "b", "label": 1}'])))


def with_value(event: Mapping[Any, Any], path: str, value: object) -> dict[str, Any]:
    """A copy of the event with this value under a dotted name."""
    head, dot, rest = path.partition(".")
    inner = event.get(head)
    if not dot or path in event or not (inner is None or isinstance(inner, Mapping)):
        return {**event, path: value}
    return {**event, head: with_value(inner or {}, rest, value)}
