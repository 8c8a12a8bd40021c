"""The learner as users run it: in their thread or its own, through outages, until told to stop."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self

from bayou.join.worker import worker_for
from bayou.log import open_log
from bayou.log.protocol import DeliveryFailed, Log, LogUnavailable
from bayou.plan import Plan, Seed
from bayou.progress import Progress
from bayou.settings import Settings
from bayou.snapshot import group_of
from bayou.status import Status
from bayou.worker import Worker
from bayou_core.model import BayesianNB

logger = logging.getLogger(__name__)

_POLL = 0.25
_TRICKLE, _LINGER = 1000, 0.01
"""After a poll of fewer records than this, wait a moment: a batch costs nearly the same at any size."""
_REPORT = 0.2
_PATIENCE = 120.0
"""A run that is meant to end gives up after this long an outage. Any other waits for ever."""


class Learner:
    """Learns `topic` into `model`, each event exactly once. Learners of one model share its partitions.

    `settings` must be the model's own, if it exists; None takes them from the model. `seed` is a model, or
    a model file, for a new model to start from. With `skip_gaps`, offsets that the log has lost are recorded
    and passed over, where otherwise the learner stops.

    As a context manager it runs in a thread, and leaving the block stops it and raises what it met.
    """

    def __init__(
        self,
        topic: str,
        model: str,
        *,
        settings: Settings | None = None,
        seed: BayesianNB | str | os.PathLike[str] | None = None,
        skip_gaps: bool = False,
        brokers: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        group_of(model)
        self._plan = Plan(topic, model, settings, None if seed is None else Seed.of(seed), skip_gaps)
        self._brokers, self._options = brokers, options
        self._stopping = False
        self._started = threading.Event()
        self._thread: threading.Thread | None = None
        self._running = threading.RLock()
        self._samples: deque[tuple[float, int]] = deque(maxlen=10)
        self.progress = Progress()
        """Replaced a few times a second, for any thread to read."""
        self.status: Status | None = None
        """The whole model as this learner last read it, with its quality."""
        self.error: BaseException | None = None
        """What ended the learner's own thread, if anything did."""
        self.outage: str | None = None
        """Why the log is out of reach, while it is."""

    def run(self, until_caught_up: bool = False) -> Progress:
        """Learn until stopped, or until the model holds all that the topic had at the start.

        A log that is out of reach is an error at the start, and is waited for later on.
        """
        with self._running, self._connected() as log:
            if not until_caught_up:
                self._plan.await_labels(log)
            worker = worker_for(log, self._plan, time.time)
            self._loop(worker, until_caught_up)
            if not self.outage:
                worker.finish()
                self._report(worker)
        return self.progress

    def stop(self) -> None:
        """Have `run` publish what it has learned, leave the group and return.

        From another thread, this waits for all that. From a signal handler on its own, it returns at once.
        """
        self._stopping = True
        with self._running:
            pass

    def __enter__(self) -> Self:
        self._thread = threading.Thread(target=self._background, name="bayou-learner", daemon=True)
        self._thread.start()
        self._started.wait()
        if self.error:
            raise self.error
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        assert self._thread
        self._thread.join()
        if self.error:
            raise self.error

    @contextmanager
    def _connected(self) -> Iterator[Log]:
        log = open_log(self._brokers, options=self._options)
        try:
            yield log
        finally:
            with suppress(DeliveryFailed):  # all that matters was flushed, or will be read again
                log.close()

    def _background(self) -> None:
        try:
            self.run()
        except Exception as error:
            self.error = error
            if self._started.is_set():
                logger.error("The learner of %s has stopped: %s", self._plan.model, error)
        finally:
            self._started.set()

    def _loop(self, worker: Worker, until_caught_up: bool) -> None:
        ends = worker.ends()
        self._samples.clear()
        self._report(worker)
        stuck_at, stuck_since = None, 0.0
        while not self._stopping:
            try:
                if until_caught_up and worker.reached(ends):
                    return
                self._step(worker)
            except (LogUnavailable, DeliveryFailed) as error:
                if (published := worker.published()) != stuck_at:
                    stuck_at, stuck_since = published, time.monotonic()
                if until_caught_up and time.monotonic() > stuck_since + _PATIENCE:
                    raise
                self._wait_out(worker, error)
            self._started.set()

    def _step(self, worker: Worker) -> None:
        read = worker.step(_POLL)
        if self.outage and worker.restored:
            self.outage = None
            logger.warning("The log is back")
        if time.monotonic() >= self._samples[-1][0] + _REPORT:
            self._report(worker)
        if 0 < read < _TRICKLE and self.progress.lag < _TRICKLE:
            time.sleep(_LINGER)

    def _wait_out(self, worker: Worker, error: Exception) -> None:
        if self.outage != str(error):
            logger.warning("%s; trying again, and nothing is lost", error)
        self.outage = str(error)
        worker.forget()
        time.sleep(_POLL)

    def _report(self, worker: Worker) -> None:
        now = time.monotonic()
        then, read = self._samples[0] if self._samples else (now - 1, worker.read)
        self._samples.append((now, worker.read))
        self.progress, self.status = worker.progress((worker.read - read) / (now - then)), worker.status
