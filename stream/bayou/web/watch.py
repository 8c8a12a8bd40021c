"""What a server notes in the background: lag, rate, quality over time and the latest rejects."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

from bayou import rejects, report
from bayou.log.protocol import Log, LogError
from bayou.metrics import Rate, Vitals
from bayou.scorer import Scorer
from bayou.status import Status

T = TypeVar("T")

TRAFFIC_SECONDS = 300
QUALITY_POINTS = 400
REJECTS = 8
_TICK = 0.25
_SURVEY = 1.0
_AUDIENCE = 10.0
"""Rejects are read only while the dashboard has asked for them within this many seconds."""
_REST = 4


class Cached(Generic[T]):
    """What `build` makes of a model. However large that is, building takes at most a fifth of the time."""

    def __init__(self, build: Callable[[Status], T]) -> None:
        self._build = build
        self._lock = threading.Lock()
        self._latest: tuple[Status, T, float] | None = None

    def of(self, status: Status) -> T:
        with self._lock:
            if self._latest:
                seen, value, rested = self._latest
                alike = seen.generation == status.generation and seen.events
                if seen is status or (alike and time.monotonic() < rested):
                    return value
            began = time.thread_time()
            value = self._build(status)
            self._latest = status, value, time.monotonic() + _REST * (time.thread_time() - began)
            return value


class Point(NamedTuple):
    time: float
    accuracy: float
    baseline_accuracy: float
    log_loss: float
    baseline_log_loss: float


class History:
    """Recent quality at each change of one generation. It grows coarser, never longer."""

    def __init__(self) -> None:
        self.points: list[Point] = []
        self._gap = _TICK

    def add(self, point: Point) -> None:
        points = self.points
        if len(points) >= QUALITY_POINTS:
            self._gap *= 2
            points = points[::2]
        crowded = len(points) > 1 and points[-1].time - points[-2].time < self._gap
        self.points = [*(points[:-1] if crowded else points), point]


class Watch:
    """Its attributes are replaced and never changed, so any thread may read them."""

    def __init__(self, log: Log, scorer: Scorer, topic: str) -> None:
        self.scorer, self.model, self.topic, self.log = scorer, scorer.name, topic, str(log)
        self.history = History()
        self.traffic: list[tuple[float, float, int | None]] = []
        """The time, the rate and the lag, each second."""
        self.rejects: list[rejects.Reject] = []
        self.outage: str | None = None
        self._log, self._rate = log, Rate()
        self._lag: int | None = None
        self._quality = Cached(lambda status: status.quality.recent)
        self._noted: object = None
        self._generation = 0
        self._rejected = 0, 0
        self._asked = self._surveyed = -_AUDIENCE
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="bayou-watch", daemon=True)
        self._thread.start()

    def vitals(self) -> Vitals:
        return Vitals(self.scorer.status, self.outage is None, self._lag, self._rate.value)

    def attend(self) -> None:
        """Someone is looking."""
        self._asked = time.monotonic()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(1.0)  # one that is waiting for a dead broker ends by itself

    def _run(self) -> None:
        while not self._closed.is_set():
            status = self.scorer.status
            try:
                if status:
                    self._note(status)
                if time.monotonic() >= self._surveyed + _SURVEY:
                    self._survey(status)
            except LogError as error:
                self.outage, self._lag = str(error), None
            self._closed.wait(_TICK)

    def _note(self, status: Status) -> None:
        if status.generation != self._generation:
            self._generation, self.history, self.rejects = status.generation, History(), []
        self._rate.note(sum(status.positions.values()))
        recent = self._quality.of(status)
        if recent and recent != self._noted:
            self._noted = recent
            figures = (round(getattr(recent, name), 4) for name in Point._fields[1:])
            self.history.add(Point(status.written, *figures))

    def _survey(self, status: Status | None) -> None:
        self._surveyed = time.monotonic()
        if status is None:
            self._lag = sum(end - start for start, end in self._log.bounds(self.topic))
        else:
            self._lag = report.lag(self._log, status)
            self._read_rejects(status)
        self.outage = None
        sample = round(time.time(), 1), round(self._rate.value, 1), self._lag
        self.traffic = [*self.traffic[1 - TRAFFIC_SECONDS :], sample]

    def _read_rejects(self, status: Status) -> None:
        rejected = status.generation, status.rejected
        if status.rejected and rejected != self._rejected and self._surveyed < self._asked + _AUDIENCE:
            with suppress(LogError):  # a server that may not read them is no less alive
                latest = rejects.read(self._log, self.model, REJECTS)[-REJECTS:]
                self.rejects = [each for each in reversed(latest) if each.generation == status.generation]
                self._rejected = rejected
