"""Scores events and publishes them with their predictions, and sends labelled events."""

import heapq
import math
import os
import threading
from collections.abc import Hashable, Mapping
from contextlib import ExitStack
from typing import Any, Self

import msgspec
import numpy as np

from bayou.events import Reader
from bayou.events.records import builtin
from bayou.log import open_log
from bayou.log.protocol import Headers, Writer
from bayou.scorer import Scorer
from bayou.served import prediction
from bayou.settings import Settings
from bayou_core import values
from bayou_core.errors import BadEvent, brief

PREDICTION_HEADER = "bayou.prediction"
HEADER_CLASSES = 100
"""The header lists only this many classes, the most probable."""


class Producer:
    """Publishes events to `topic`, which it creates with `partitions` if it is missing. Thread-safe.

    With `model` it scores each event, and puts labels where that model's settings expect them. `settings`
    say where while there is no model. Sends are buffered: one that fails raises `DeliveryFailed` from a later
    `send`, or at the latest from `flush` or `close`.
    """

    def __init__(
        self,
        topic: str,
        *,
        model: str | None = None,
        settings: Settings | None = None,
        partitions: int = 1,
        brokers: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.topic = topic
        self._brokers, self._options = brokers, options
        self._settings = settings or Settings()
        self._labeller = self._settings, Reader(self._settings)
        self._closed = False
        with ExitStack() as undo:
            self.scorer = (
                undo.enter_context(Scorer(model, brokers=brokers, options=options)) if model else None
            )
            self._connect()
            undo.callback(self._log.close)
            self._log.ensure_topic(topic, partitions)
            if self.scorer:
                self.scorer.refresh()  # the first label must go to the right field too
            undo.pop_all()

    def send(
        self, x: Mapping[str, Any], label: Hashable | None = None, *, key: str | bytes | int | None = None
    ) -> dict[Hashable, float]:
        """Publish an event, and return its probabilities, or `{}` while there is no model.

        The prediction travels in the header `bayou.prediction`. An event that JSON cannot hold, or that the
        model cannot read, raises `BadEvent` and is not sent.
        """
        if not isinstance(x, Mapping):
            raise BadEvent(f"an event is a mapping of fields to values, not {brief(x)}")
        if label is not None:
            x = self._reader().labelled(x, values.label(label))
        value = to_json(x)
        probabilities: dict[Hashable, float] = {}
        headers: Headers = ()
        # What is scored is what the learner will read, not the Python values that it was made from.
        served = self.scorer.served if self.scorer else None
        if served and (probabilities := served.predict_proba_one(_decode(value))):
            headers = [(PREDICTION_HEADER, _header(probabilities, served.status.version))]
        self._current_writer().send(self.topic, value, key=_key(key), headers=headers)
        return probabilities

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


def _header(probabilities: dict[Hashable, float], version: str) -> bytes:
    if len(probabilities) > HEADER_CLASSES:
        probabilities = dict(heapq.nlargest(HEADER_CLASSES, probabilities.items(), key=lambda item: item[1]))
    return _encode(prediction(probabilities) | {"version": version})


def _key(key: str | bytes | int | None) -> bytes | None:
    return key if key is None or type(key) is bytes else str(key).encode()


_encode = msgspec.json.Encoder(enc_hook=builtin).encode
_decode = msgspec.json.Decoder().decode
_connecting = threading.Lock()
