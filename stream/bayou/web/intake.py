"""Puts requests into the log. Each is checked whole first, and those that wait together share one flush."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET

from bayou.events import Events, Reader
from bayou.events.reader import with_value
from bayou.events.values import read_id, read_label
from bayou.log.protocol import LogError, Writer
from bayou.producer import to_json
from bayou.scorer import Scorer
from bayou.settings import Settings
from bayou.spans import Spans
from bayou.web.guard import Refusal
from bayou.web.messages import Lesson, Question, refusal
from bayou_core.errors import BadEvent

EVENT_BYTES = 1_000_000
"""With its key, such an event passes a broker's default limit."""
BACKLOG_BYTES = 64 << 20
NO_JOIN = (
    "this model does not join labels to events by id. Send `features` with the label, or start a model "
    "that does: `bayou learn --id FIELD --labels-topic TOPIC`, or `bayou serve --learn`, which sets both "
    "for a new model"
)


class _Record(NamedTuple):
    row: int | None
    topic: str
    key: bytes | None
    value: bytes
    labelled: bool


@dataclass(slots=True)
class _Request:
    items: Sequence[tuple[int | None, Question | Lesson]]
    done: asyncio.Future[None]
    records: list[_Record] = field(default_factory=list)
    error: Exception | None = None


class Intake:
    """`settings` say where labels and ids go until `scorer` knows the model's own."""

    def __init__(self, topic: str, writer: Writer, scorer: Scorer, settings: Settings) -> None:
        self._topic, self._writer, self._scorer, self._fallback = topic, writer, scorer, settings
        self._reader = Reader(settings)
        self._waiting: list[_Request] = []
        self._backlog = 0
        self._draining: asyncio.Task[None] | None = None
        # The writer tells a failure to the thread that sent, so one thread sends and flushes.
        self._thread = ThreadPoolExecutor(1, "bayou-intake")
        list(self._reader.decode(Spans.of([b'{"a": 1.5, "b": "c"}'])))  # compiles before the first request

    @property
    def settings(self) -> Settings:
        return self._scorer.settings or self._fallback

    async def store(self, items: Sequence[tuple[int | None, Question | Lesson]], size: int) -> None:
        """Return once these rows, from a body of `size` bytes, are durable. A bad one stops them all."""
        if self._backlog + size > BACKLOG_BYTES:
            raise Refusal(503, "too much is waiting for the log, and nothing of this request was stored")
        request = _Request(items, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        self._draining = self._draining or asyncio.create_task(self._drain())
        self._backlog += size
        try:
            await request.done
        finally:
            self._backlog -= size

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    async def _drain(self) -> None:
        while self._waiting:
            requests, self._waiting = self._waiting, []
            failure = None
            try:
                await asyncio.get_running_loop().run_in_executor(self._thread, self._write, requests)
            except LogError as error:
                failure = Refusal(503, f"the log may hold all, some or none of this request: {error}")
            except Exception as error:
                failure = Refusal(500, f"Bayou met a fault of its own ({error!r})")
            for request in requests:
                if request.done.cancelled():
                    continue
                if error_ := request.error or failure:
                    request.done.set_exception(error_)
                else:
                    request.done.set_result(None)
        self._draining = None

    def _write(self, requests: list[_Request]) -> None:
        if self.settings is not self._reader.settings:
            self._reader = Reader(self.settings)
        for request in requests:
            try:
                request.records = [self._record(row, item) for row, item in request.items]
            except Refusal as error:
                request.error = error
        self._check(requests)
        for request in requests:
            for record in () if request.error else request.records:
                self._writer.send(record.topic, record.value, key=record.key)
        self._writer.flush()

    def _record(self, row: int | None, item: Question | Lesson) -> _Record:
        settings = self._reader.settings
        id_ = None if item.id is None else _present(read_id, item.id, "id", row)
        label = _present(read_label, item.label, "label", row) if isinstance(item, Lesson) else None
        if item.features is not UNSET:
            topic, event = self._topic, item.features
        elif id_ is None:
            raise Refusal(422, "is missing: give it, or the id of an event predicted", "features", row)
        elif settings.labels_topic:
            topic, event = settings.labels_topic, {}
        else:
            raise Refusal(409, NO_JOIN, "id", row)
        event = event if label is None else with_value(event, settings.label, label)
        event = with_value(event, settings.id, id_) if id_ and settings.id else event
        try:
            value = to_json(event)
        except BadEvent as fault:
            raise refusal(fault, row) from None
        if len(value) > EVENT_BYTES:
            raise Refusal(
                413, f"takes {len(value):,} bytes, and the limit is {EVENT_BYTES:,}", "features", row
            )
        return _Record(row, topic, id_.encode() if id_ else None, value, label is not None)

    def _check(self, requests: list[_Request]) -> None:
        """Read the events of all requests in one batch, exactly as the learner will."""
        sent = [
            (request, record)
            for request in requests
            for record in request.records
            if record.topic == self._topic
        ]
        now = np.full(len(sent), time.time_ns() // 1_000_000)
        for events in self._reader.decode(Spans.of([record.value for _, record in sent]), now):
            records = [record for _, record in sent[events.start : events.start + events.size]]
            for row, fault in sorted(self._faults(events, records).items()):
                request, record = sent[events.start + row]
                request.error = request.error or refusal(fault, record.row)

    def _faults(self, events: Events, records: list[_Record]) -> dict[int, BadEvent]:
        cause = "is the label, and a prediction must not teach: leave it out, and send it to /learn"
        teaching = {
            row: BadEvent(cause, self._reader.settings.label)
            for row, code in enumerate(events.labels.codes.tolist())
            if code >= 0 and not records[row].labelled
        }
        return teaching | events.batch.faults | events.faults


def _present(read: Any, value: object, name: str, row: int | None) -> Any:
    try:
        found = read(value, name)
    except BadEvent as fault:
        raise Refusal(422, fault.cause, name, row) from None
    if found is None:
        raise Refusal(422, f"{value!r} counts as missing", name, row)
    return found
