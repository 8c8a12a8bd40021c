"""The writer of both back ends: callers fill rounds of records, and one thread stores them in order."""

import atexit
import random
import threading
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from bayou.log.protocol import DeliveryFailed, Headers, LogError
from bayou.log.resource import Resource

BUFFER_BYTES = 32 << 20
ROUND_BYTES = 2 << 20
RECORD_OVERHEAD = 128
"""Counted for each record: more than Kafka's framing, and about what it costs to queue one."""
PACE_SECONDS = 0.01
"""Rounds start this far apart unless one is full or awaited. After a quiet spell a record goes at once."""
RUN_LENGTH = 100
"""Records with no key go to one partition this many at a time, which keeps batches large."""

Outgoing = tuple[str, int | None, bytes | None, bytes | None, Headers, int]
"""Topic, partition, key, value, headers and timestamp."""


class Sink(Protocol):
    """A back end's half of a writer."""

    max_record_bytes: int
    patience: float
    """Seconds for which a round is tried."""

    def partitions(self, topic: str) -> int:
        """Get ready to write to this topic. Raises `MissingTopic`."""

    def write(self, records: list[Outgoing], deadline: float) -> None:
        """Make all of these durable by this time on the monotonic clock, or raise."""

    def close(self) -> None: ...


def turns() -> Iterator[int]:
    """For each record with no key, a number to take modulo the partition count."""
    turn = random.SystemRandom().randrange(1 << 20)
    while True:
        turn += 1
        yield from [turn] * RUN_LENGTH


@dataclass(slots=True)
class _Round:
    records: list[Outgoing] = field(default_factory=list)
    size: int = 0
    due: float = 0.0
    """When it became full or awaited, and so worth writing at once."""
    done: bool = False


class _Caller(threading.local):
    told: int | None = None
    """The failures that this thread need not hear of; None while it has nothing unflushed."""


class BufferedWriter(Resource):
    def __init__(self, sink: Sink, in_order: bool = False) -> None:
        super().__init__()
        self._sink, self._in_order = sink, in_order
        self._partitions: dict[str, int] = {}
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._rounds: deque[_Round] = deque()
        self._filling: _Round | None = None
        self._buffered = 0
        self._failures = self._reported = 0
        self._failure = ""
        self._caller = _Caller()
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="bayou-writer", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def send(
        self,
        topic: str,
        value: bytes | None,
        *,
        key: bytes | None = None,
        partition: int | None = None,
        headers: Headers = (),
        timestamp: int | None = None,
    ) -> None:
        self._check_open()
        if topic not in self._partitions or partition is not None:
            self._check_destination(topic, partition or 0)
        if type(value) is bytes and key is None and not headers:
            size = RECORD_OVERHEAD + len(value)
        else:
            headers = list(headers)
            size = RECORD_OVERHEAD + _size(key, value, headers)
        if size > self._sink.max_record_bytes:
            raise DeliveryFailed(
                f"a record of {size - RECORD_OVERHEAD:,} bytes is too large for {topic!r}: "
                f"the limit is {self._sink.max_record_bytes - RECORD_OVERHEAD:,}"
            )
        if timestamp is None:
            timestamp = time.time_ns() // 1_000_000
        elif not 0 <= (timestamp := int(timestamp)) < 1 << 63:
            raise ValueError(f"a timestamp counts milliseconds since 1970, and cannot be {timestamp}")
        with self._lock:
            if self._buffered >= BUFFER_BYTES:
                self._changed.wait_for(lambda: self._buffered < BUFFER_BYTES)
            if self._caller.told != self._failures:
                self._report()
            filling = self._filling or self._begin_round()
            filling.records.append((topic, partition, key, value, headers, timestamp))
            filling.size += size
            self._buffered += size
            if filling.size >= ROUND_BYTES:
                self._hurry(filling)
                self._filling = None

    def flush(self) -> None:
        self._check_open()
        self._drain()

    def _check_destination(self, topic: str, partition: int) -> None:
        if partition >= self._partitions.get(topic, 0):
            self._partitions[topic] = self._sink.partitions(topic)
        if not 0 <= partition < self._partitions.get(topic, 0):
            raise LogError(f"topic {topic!r} has no partition {partition}")

    def _begin_round(self) -> _Round:
        if self._stopped:
            self._check_open()
        self._filling = _Round()
        self._rounds.append(self._filling)
        self._changed.notify_all()
        return self._filling

    def _hurry(self, round_: _Round) -> None:
        round_.due = round_.due or time.monotonic()
        self._changed.notify_all()

    def _report(self) -> None:
        told = self._reported if self._caller.told is None else self._caller.told
        self._caller.told = self._reported = self._failures
        if self._failures > told:
            count = self._failures - told
            subject = "1 record is" if count == 1 else f"{count:,} records are"
            raise DeliveryFailed(f"{subject} not known to be in the log: {self._failure}")

    def _drain(self) -> None:
        with self._lock:
            if self._caller.told is None:
                self._caller.told = self._reported
            if self._rounds:
                last = self._rounds[-1]
                self._hurry(last)
                self._changed.wait_for(lambda: last.done)
            try:
                self._report()
            finally:
                self._caller.told = None

    def _release(self) -> None:
        atexit.unregister(self.close)
        with self._lock:
            self._stopped = True
            self._changed.notify_all()
            if self._filling:
                self._hurry(self._filling)
        self._thread.join()
        self._sink.close()
        self._drain()

    def _run(self) -> None:
        started = succeeded = 0.0
        failure = None
        while round_ := self._next_round(started + PACE_SECONDS):
            started, deadline = time.monotonic(), max(round_.due, succeeded) + self._sink.patience
            # A round that has spent its time queued behind failing ones fails with them.
            if started < deadline or not failure:
                try:
                    self._sink.write(round_.records, deadline)
                    succeeded, failure = time.monotonic(), None
                except Exception as error:
                    failure = str(error) or repr(error)
            with self._lock:
                self._settle(failure)
                while failure and self._in_order and self._rounds:
                    self._settle(failure)
                self._changed.notify_all()

    def _settle(self, failure: str | None) -> None:
        """End the oldest round."""
        round_ = self._rounds.popleft()
        if failure:
            self._failures += len(round_.records)
            self._failure = failure
        if round_ is self._filling:
            self._filling = None
        round_.done = True
        self._buffered -= round_.size
        round_.records.clear()

    def _next_round(self, not_before: float) -> _Round | None:
        with self._lock:
            self._changed.wait_for(lambda: self._rounds or self._stopped)
            if not self._rounds:
                return None
            round_ = self._rounds[0]
            self._changed.wait_for(lambda: round_.due, not_before - time.monotonic())
            round_.due = round_.due or time.monotonic()
            if round_ is self._filling:
                self._filling = None
            return round_


def _size(key: bytes | None, value: bytes | None, headers: Headers) -> int:
    """Checked here, so that a wrong call fails alone and not along with its whole round."""
    if key is None and value is None:
        raise ValueError("a record needs a key or a value")
    parts = [b"" if key is None else key, b"" if value is None else value]
    for name, content in headers:
        parts += (name.encode(), content)
    size = 0
    for part in parts:
        if type(part) is not bytes:
            raise TypeError(f"keys, values and header values must be bytes, not {type(part).__name__}")
        size += len(part)
    return size + 8 * len(headers)
