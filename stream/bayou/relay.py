"""Scores one topic into another, at least once and in order per partition."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

import msgspec

from bayou.follower import NoModel
from bayou.log import open_log
from bayou.log.protocol import (
    Bounds,
    DeliveryFailed,
    Log,
    LogUnavailable,
    MissingTopic,
    OffsetOutOfRange,
    Partition,
    Records,
)
from bayou.metrics import Rate, Vitals
from bayou.scorer import Scorer
from bayou.served import Served
from bayou.snapshot import group_of
from bayou.worker import CELLS
from bayou_core.errors import BadEvent, BadSetting

logger = logging.getLogger(__name__)

RECORD_BYTES = 1_000_000
"""What passes a broker's default limit."""
_POLL = 0.25
_SURVEY = 1.0
"""Seconds between commits, and so about how much is scored again after a crash."""
_PATIENCE = 120.0
"""A run that is meant to end gives up after this long an outage. Any other waits for ever."""


class Prediction(msgspec.Struct, omit_defaults=True, gc=False):
    """The value of an output record. `partition` and `offset` are the event's, so a repeat can be told."""

    label: Any
    probabilities: dict[str, float]
    version: str
    partition: int
    offset: int
    id: str | None = None
    error: str | None = None


class Relay:
    """Writes a prediction to `to` for each event of `topic`. Relays of one `group` share the partitions.

    Input partition n goes to output partition n, or n modulo their number if there are fewer.
    """

    def __init__(
        self,
        topic: str,
        to: str,
        model: str,
        *,
        group: str | None = None,
        brokers: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.topic, self.to, self.model = topic, to, model
        self.group = group or f"{group_of(model)}.score.{topic}.{to}"
        self._refuse_to_feed(topic, f"{group_of(model)}.model", f"{group_of(model)}.rejects")
        self._brokers, self._options = brokers, options
        self._stopping = False
        self._scorer: Scorer | None = None
        self.counts = Counter(scored=0, rejected=0, tombstones=0)
        """Records by outcome, since this relay started."""
        self.rate = Rate()
        self.lag: int | None = None
        """Offsets still to score in this relay's partitions."""
        self._waiting: str | None = None
        self._reachable = True

    def vitals(self) -> Vitals:
        status = self._scorer.status if self._scorer else None
        return Vitals(status, self._reachable, self.lag, self.rate.value, dict(self.counts))

    def run(self, until_caught_up: bool = False) -> None:
        """Score until stopped, or until its partitions are scored as far as they went at the start."""
        log = open_log(self._brokers, options=self._options)
        try:
            if (source := log.topic(self.topic)) is None:
                raise MissingTopic(self.topic, log)
            with Scorer(self.model, brokers=self._brokers, options=self._options) as self._scorer:
                if until_caught_up:
                    self._require_model(self._scorer, log)
                self._scorer.refresh()
                self._served(self._scorer)
                outputs = log.ensure_topic(self.to, source.partitions).partitions
                self._loop(log, self._scorer, outputs, log.bounds(self.topic) if until_caught_up else None)
        finally:
            with suppress(DeliveryFailed):  # what was not delivered was not committed either
                log.close()

    def stop(self) -> None:
        """Have `run` commit and return. Safe from any thread, or a signal handler."""
        self._stopping = True

    def _loop(self, log: Log, scorer: Scorer, outputs: int, ends: list[Bounds] | None) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not self._stopping:
            try:
                # After a failure a new member starts from the committed offsets, so nothing is skipped.
                with closing(_Shift(log, self, outputs)) as shift:
                    while not self._stopping and not (ends and shift.reached(ends)):
                        if served := self._served(scorer):
                            batches = shift.poll()
                            shift.score(self._served(scorer) or served, batches)  # it may have moved on
                            self._waiting, self._reachable = None, True
                            deadline = time.monotonic() + _PATIENCE
                        else:
                            self._wait(f"the model {self.model!r} has learned nothing yet")
                    shift.commit()
                    return
            except (LogUnavailable, DeliveryFailed) as error:
                if ends and time.monotonic() > deadline:
                    raise
                self._reachable, self.lag = False, None
                self._wait(str(error))

    def _served(self, scorer: Scorer) -> Served | None:
        """The model, unless it is empty: an event is scored only once, so it waits for a real answer."""
        if scorer.settings and (status := scorer.status):
            self._refuse_to_feed(status.topic, scorer.settings.labels_topic)
        served = scorer.served
        return served if served and served.model.classes else None

    def _require_model(self, scorer: Scorer, log: Log) -> None:
        if not ((status := scorer.refresh()) and status.classes):
            raise NoModel(f"no model {self.model!r} in {log} has learned anything: `bayou learn` makes one")

    def _refuse_to_feed(self, *topics: str | None) -> None:
        if self.to in topics:
            raise BadSetting(
                f"predictions cannot go to {self.to!r}, which feeds this command or its model: "
                "give --to a topic of their own"
            )

    def _wait(self, reason: str) -> None:
        if reason != self._waiting:
            logger.warning("Waiting, and nothing is lost: %s", reason)
        self._waiting = reason
        self.rate.note(self.counts.total())
        time.sleep(_POLL)


class _Shift:
    """One membership of the group, from joining it until the end or a failure."""

    def __init__(self, log: Log, relay: Relay, outputs: int) -> None:
        self._log, self._relay, self._outputs = log, relay, outputs
        self._member = log.join(relay.group, relay.topic)
        self._writer = log.writer(in_order=True)
        self._positions: dict[Partition, int] | None = None
        """In each assigned partition, the offset before which every prediction is durable."""
        self._committed: dict[Partition, int] = {}
        self._surveyed = 0.0

    def poll(self) -> list[Records]:
        try:
            batches = self._member.poll(_POLL)
        except OffsetOutOfRange as error:
            self._seek({error.partition: error.offset})
            return []
        if (assigned := self._member.assignment()) is None:
            return batches
        self._positions = {}
        self._seek({partition: self._member.committed(partition) for partition in assigned})
        return []

    def score(self, served: Served, batches: list[Records]) -> None:
        if batches and self._positions is not None:
            outcomes = sum((self._send(served, records) for records in batches), Counter[str]())
            self._writer.flush()
            self._positions |= {records.partition: records.next_offset for records in batches}
            self._relay.counts.update(outcomes)
        if time.monotonic() >= self._surveyed + _SURVEY:
            self.commit()

    def reached(self, ends: list[Bounds]) -> bool:
        positions = self._positions
        return positions is not None and all(
            offset >= ends[key.number].end for key, offset in positions.items() if key.number < len(ends)
        )

    def commit(self) -> None:
        self._surveyed = time.monotonic()
        positions = dict(self._positions or {})
        if positions and positions != self._committed:
            self._member.commit(positions)
            self._member.release(positions)
            self._committed = positions
        ends = {number: end for number, (_, end) in enumerate(self._log.bounds(self._relay.topic))}
        self._relay.lag = sum(max(0, ends.get(key.number, 0) - at) for key, at in positions.items())
        self._relay.rate.note(self._relay.counts.total())

    def close(self) -> None:
        with suppress(DeliveryFailed), closing(self._member):
            self._writer.close()

    def _seek(self, offsets: Mapping[Partition, int | None]) -> None:
        bounds = self._log.bounds(self._relay.topic)
        for partition, offset in offsets.items():
            if partition.number >= len(bounds):
                raise LogUnavailable(f"{self._log} does not list all the partitions that it assigned yet")
            start, end = bounds[partition.number]
            if offset is not None and not start <= offset <= end:
                message = "Partition %d of %s no longer holds offset %d; going on from its oldest, %d"
                logger.warning(message, partition.number, partition.topic, offset, start)
            offset = offset if offset is not None and start <= offset <= end else start
            self._member.seek(partition, offset)
            self._positions = (self._positions or {}) | {partition: offset}

    def _send(self, served: Served, records: Records) -> Counter[str]:
        send, to, number = self._writer.send, self._relay.to, records.partition.number % self._outputs
        keys, encode = list(records.keys), msgspec.json.Encoder().encode
        written = rejected = 0
        for row, prediction in predictions(served, records):
            key, value = keys[row], encode(prediction)
            if len(value) + len(key or b"") > RECORD_BYTES:
                error = f"the prediction and its key take over {RECORD_BYTES:,} bytes"
                prediction.label, prediction.probabilities, prediction.error = None, {}, error
                key, value = key and key[: RECORD_BYTES - 10_000], encode(prediction)
            send(to, value, key=key, partition=number)
            written += 1
            rejected += prediction.error is not None
        return Counter(scored=written - rejected, rejected=rejected, tombstones=len(records) - written)


def predictions(served: Served, records: Records) -> Iterator[tuple[int, Prediction]]:
    """Each row's prediction, or the reason why it has none. A tombstone has neither."""
    classes, version, number = served.model.classes, served.status.version, records.partition.number
    names, offsets = served.names, records.offsets.tolist()
    size = max(1, CELLS // len(classes))
    for first in range(0, len(records), size):
        for events in served.reader.decode(records.values.take(slice(first, first + size))):
            scores = served.reader.score(served.model, events)
            faults, skipped, start = events.batch.faults, set(events.skipped), first + events.start
            ids = events.ids or [None] * events.size
            rows = zip(scores.argmax(axis=1).tolist(), scores.tolist(), ids, strict=True)
            for row, (best, probabilities, id_) in enumerate(rows):
                if row in skipped:
                    continue
                at = start + row
                if fault := faults.get(row):
                    error = str(BadEvent(fault.cause, fault.field))
                    yield at, Prediction(None, {}, version, number, offsets[at], id_, error)
                else:
                    named = dict(zip(names, probabilities, strict=False))
                    yield at, Prediction(classes[best], named, version, number, offsets[at], id_)
