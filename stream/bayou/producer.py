"""Scores events and publishes them with their predictions, and sends labelled events."""

import heapq
import math
import os
import threading
from collections.abc import Hashable, Mapping
from contextlib import ExitStack
from datetime import datetime
from operator import itemgetter
from typing import Any, Self

import msgspec
import numpy as np

from bayou.events import Reader
from bayou.events.reader import with_value
from bayou.events.records import builtin
from bayou.events.values import read_id, read_label
from bayou.log import open_log
from bayou.log.protocol import Headers, Writer
from bayou.scorer import Scorer
from bayou.served import Served, prediction
from bayou.settings import Settings
from bayou_core import values
from bayou_core.errors import BadEvent, BadSetting, brief
from bayou_core.screening import seconds

PREDICTION_HEADER = "bayou.prediction"
HEADER_CLASSES = 100
"""The header lists only this many classes, the most probable."""


class Producer:
    """Publishes events to `topic`, which it creates with `partitions` if it is missing. Thread-safe.

    With `model` it scores each event, and puts labels where that model's settings expect them. `settings`
    say where while there is no model. Sends are buffered: one that fails raises `DeliveryFailed` from a later
    `send`, or at the latest from `flush` or `close`.

    Late labels go to `labels_topic`, by default that of the settings. A producer that has neither a model
    nor events of its own is taken to be on the labels topic itself.
    """

    def __init__(
        self,
        topic: str,
        *,
        model: str | None = None,
        settings: Settings | None = None,
        labels_topic: str | None = None,
        partitions: int = 1,
        brokers: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.topic = topic
        self._brokers, self._options = brokers, options
        self._settings = settings or Settings()
        self._labeller = self._settings, Reader(self._settings)
        self._labels_topic, self._partitions = labels_topic, partitions
        self._ensured = {topic}
        self._closed = self._has_sent = False
        with ExitStack() as undo:
            self.scorer = (
                undo.enter_context(Scorer(model, brokers=brokers, options=options)) if model else None
            )
            self._connect()
            undo.callback(self._log.close)
            self._log.ensure_topic(topic, partitions)
            if name := labels_topic or self._settings.labels_topic:
                self._ensure(name)
            if self.scorer:
                self.scorer.refresh()  # the first label must go to the right field too
            undo.pop_all()

    def send(
        self,
        x: Mapping[str, Any],
        label: Hashable | None = None,
        *,
        id: object = None,
        key: str | bytes | int | None = None,
    ) -> dict[Hashable, float]:
        """Publish an event, and return its probabilities, or `{}` while there is no model.

        The prediction travels in the header `bayou.prediction`. An event that JSON cannot hold, or that the
        model cannot read, raises `BadEvent` and is not sent. `id` is put into the event, for `label` to name.
        """
        if type(x) is not dict and not isinstance(x, Mapping):
            raise BadEvent(f"an event is a mapping of fields to values, not {brief(x)}")
        if label is not None:
            x = self._reader().labelled(x, values.label(label))
        if id is not None:
            x = with_value(x, self._id_field(), _spelled(id))
        value, self._has_sent = to_json(x), True
        probabilities: dict[Hashable, float] = {}
        headers: Headers = ()
        # What is scored is what the learner will read, not the Python values that it was made from.
        served = self.scorer.served if self.scorer else None
        if served and (probabilities := served.predict_proba_one(_decode(value))):
            headers = [(PREDICTION_HEADER, _header(probabilities, served))]
        self._current_writer().send(self.topic, value, key=_key(key), headers=headers)
        return probabilities

    def label(self, id: object, y: Hashable, *, time: datetime | float | None = None) -> None:
        """Publish the label of the event that has this id. A second label corrects the first.

        `time` says when the label became known, for a model whose settings name a time field.
        """
        topic, reader, key = self._where_labels_go(), self._reader(), _spelled(id)
        if read_label(_decode(to_json({"label": values.label(y)}))["label"]) is None:
            raise BadEvent(f"{brief(y)} reads as missing, so it cannot be a label")
        record = reader.labelled(with_value({}, self._id_field(), key), values.label(y))
        if time is not None:
            if not reader.settings.time:
                raise BadSetting(
                    "a label's time counts only where the settings name a time field, as --time does"
                )
            record = with_value(record, reader.settings.time, seconds(time))
        writer = self._current_writer()
        self._ensure(topic)
        # The key keeps an id's labels in one partition, where two of the same moment still have an order.
        writer.send(topic, to_json(record), key=key.encode())

    def flush(self) -> None:
        """Return once all that was sent is durable, or raise `DeliveryFailed`."""
        self._current_writer().flush()

    def close(self) -> None:
        self._closed = True
        if self.scorer:
            self.scorer.close()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self) -> None:
        self._log = open_log(self._brokers, options=self._options)
        self._writer = self._log.writer()
        self._pid = os.getpid()

    def _current_writer(self) -> Writer:
        if self._pid != os.getpid():
            with _connecting:
                if self._pid != os.getpid() and not self._closed:  # a forked child needs its own
                    self._connect()
        return self._writer

    def _ensure(self, topic: str) -> None:
        if topic not in self._ensured:
            self._log.ensure_topic(topic, self._partitions)
            self._ensured.add(topic)

    def _where_labels_go(self) -> str:
        if self.scorer and not (self._labels_topic or self._reader().settings.labels_topic):
            self.scorer.refresh()  # its learner may have started just now
        named, theirs = self._labels_topic, self._reader().settings.labels_topic
        if self.scorer and self.scorer.settings and (not theirs or named not in (None, theirs)):
            cause = "takes no late labels: learn it with --labels-topic and --id"
            if theirs:
                cause = f"reads late labels from {theirs!r}, not from {named!r}"
            raise BadSetting(f"the model {self.scorer.name!r} {cause}")
        if not (named or theirs) and (self.scorer or self._has_sent):
            raise BadSetting(
                "late labels need a topic of their own: give the producer labels_topic=, or model= with a "
                "model whose learner has started with --labels-topic"
            )
        return named or theirs or self.topic

    def _id_field(self) -> str:
        if self.scorer and (settings := self.scorer.settings) and not settings.id:
            raise BadSetting(
                f"the model {self.scorer.name!r} has no id field, and would learn ids as a feature"
            )
        return self._reader().settings.id or "id"

    def _reader(self) -> Reader:
        settings = (self.scorer and self.scorer.settings) or self._settings
        if settings is not self._labeller[0]:
            self._labeller = settings, Reader(settings)
        return self._labeller[1]


def to_json(event: Mapping[str, Any]) -> bytes:
    """An event as JSON, with numpy's values as plain ones and NaN as null, which is missing.

    >>> to_json({"a": np.float32(0.5), "b": math.nan})
    b'{"a":0.5,"b":null}'
    """
    try:
        text = _encode(event)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadEvent(f"cannot be written as JSON: {error}") from None
    if b"null" in text:  # which is how infinity is written too
        _refuse_infinity(event, ())
    return text


def _refuse_infinity(value: Any, path: tuple[str, ...]) -> None:
    if isinstance(value, float | np.floating):
        if math.isinf(value):
            raise BadEvent("must be finite", ".".join(path))
    elif isinstance(value, Mapping):
        for name, inner in value.items():
            _refuse_infinity(inner, (*path, str(name)))
    elif isinstance(value, list | tuple | np.ndarray):
        for inner in np.ravel(value) if isinstance(value, np.ndarray) else value:
            _refuse_infinity(inner, path)


def _header(probabilities: dict[Hashable, float], served: Served) -> bytes:
    if len(probabilities) > HEADER_CLASSES:
        header = prediction(dict(heapq.nlargest(HEADER_CLASSES, probabilities.items(), key=itemgetter(1))))
    else:
        header = prediction(probabilities, served.names)
    header["version"] = served.status.version
    return _encode(header)


def _spelled(id: object) -> str:
    """As the learner reads it from an event's JSON, so that a UUID or a numpy integer will do."""
    if (text := read_id(_decode(to_json({"id": id}))["id"])) is None:
        raise BadEvent(f"{brief(id)} reads as missing, so it cannot be an id")
    return text


def _key(key: str | bytes | int | None) -> bytes | None:
    return key if key is None or type(key) is bytes else str(key).encode()


_encode = msgspec.json.Encoder(enc_hook=builtin).encode
_decode = msgspec.json.Decoder().decode
_connecting = threading.Lock()
