"""Scores in the caller's process, with a model that a background thread keeps up to date."""

import logging
import os
import threading
import time
import weakref
from collections.abc import Hashable, Mapping
from contextlib import closing
from typing import Any, Self

import numpy as np

from bayou.events import Reader
from bayou.follower import Follower, NoModel
from bayou.log import open_log, resource  # noqa: F401  (its fork handler must be registered before ours)
from bayou.log.protocol import Log, LogUnavailable
from bayou.served import Served, labels_like, probabilities_like
from bayou.settings import Settings
from bayou.snapshot import group_of
from bayou.status import Status
from bayou_core.errors import BayouError
from bayou_core.explanation import Explanation

logger = logging.getLogger(__name__)

_POLL = 0.1
_RECHECK = 5.0
"""Seconds of silence after which the log is asked whether it, and the model topic, are still there."""
_RETRY = 0.25
_REST = 3
"""After each swap the thread rests this many times as long as it worked, leaving the GIL to callers.

It goes by the quicker of the last two swaps, since a garbage collection may have fallen in one.
"""

_scorers: weakref.WeakSet["Scorer"] = weakref.WeakSet()
_building = threading.Lock()
"""Held over a fork, so that no child inherits a lock from the middle of a compilation."""


class WaitTimeout(NoModel, TimeoutError):
    """`Scorer.wait` ran out of time."""


class Scorer:
    """Follows `model`, and scores raw events with it from any number of threads, with no network call.

    It serves the last whole model whatever happens to the log or the learners. Until it has one, it answers
    as an untrained river model does, with `{}` and None: `wait` blocks until then.
    """

    def __init__(
        self, model: str, *, brokers: str | None = None, options: Mapping[str, Any] | None = None
    ) -> None:
        group_of(model)
        self.name = model
        self.served: Served | None = None
        """The model in use. Hold on to it to score several times, or to tag scores, with one version."""
        self.settings: Settings | None = None
        """Those of the newest generation, known as soon as a learner has started."""
        self.problem: Exception | None = None
        """Why the model in use may not be the newest, if there is a reason."""
        self._brokers, self._options = brokers, options
        self._closed = False
        self._spare: Reader | None = None
        self._start()
        _scorers.add(self)

    @property
    def status(self) -> Status | None:
        return served.status if (served := self.served) else None

    def predict_proba_one(self, x: Mapping[str, Any]) -> dict[Hashable, float]:
        served = self.served
        # The same as `served.predict_proba_one(x)`, less one call on the path that counts.
        return served.model.predict_proba_one(served.features(x)) if served else {}

    def predict_one(self, x: Mapping[str, Any]) -> Hashable | None:
        return served.predict_one(x) if (served := self.served) else None

    def explain_one(self, x: Mapping[str, Any], label: Any = None, against: Any = None) -> Explanation | None:
        """Each feature's share of the log odds; by default, of the likeliest class against the next."""
        return served.explain_one(x, label, against) if (served := self.served) else None

    def predict_proba_many(self, X: Any) -> Any:
        """For a list of events a list of dicts, and for a data frame a frame of the same kind."""
        if served := self.served:
            return served.predict_proba_many(X)
        return probabilities_like(X, [], np.empty((len(X), 0)))

    def predict_many(self, X: Any) -> Any:
        return (
            served.predict_many(X) if (served := self.served) else labels_like(X, [], np.empty((len(X), 0)))
        )

    def wait(self, timeout: float | None = 30.0, *, events: int = 0) -> Status:
        """Block until the newest whole model is loaded, and has learned at least `events` events."""
        deadline = None if timeout is None else time.monotonic() + timeout
        with self._changed:
            ticket = self._ask()

            def ready() -> bool:
                if self._answered >= ticket and self._fatal:
                    raise self._fatal
                return self._synced >= ticket and self.status is not None and self.status.events >= events

            if not self._changed.wait_for(ready, deadline and deadline - time.monotonic()):
                raise WaitTimeout(
                    f"waited {timeout:g} s for the model {self.name!r}: {self._lacking(ticket)}"
                )
            assert self.status
            return self.status

    def refresh(self) -> Status | None:
        """Load what the log holds now, which may be no model. Raises if the log cannot be read."""
        with self._changed:
            ticket = self._ask()
            self._changed.wait_for(lambda: self._answered >= ticket)
            if self._synced < ticket and self.problem:
                raise self.problem
            return self.status

    def close(self) -> None:
        """Stop following. The last model can still be used."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        # A thread that is waiting for a dead broker ends by itself.
        self._thread.join(5.0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _start(self) -> None:
        # Each `wait` takes a ticket, which is answered by the next attempt to read the topic to its end.
        self._changed = threading.Condition()
        self._asked, self._answered, self._synced = 1, 0, 0
        self._fatal: Exception | None = None
        self._absence: Exception | None = None
        log = open_log(self._brokers, options=self._options)
        self._thread = threading.Thread(target=self._run, args=[log], name="bayou-scorer", daemon=True)
        self._thread.start()

    def _ask(self) -> int:
        if self._closed:
            raise BayouError(f"the scorer of {self.name!r} is closed")
        self._asked += 1
        self._changed.notify_all()
        return self._asked

    def _lacking(self, ticket: int) -> str:
        if self.status and self._synced >= ticket:
            return f"it has learned {self.status.events:,} events"
        return str(self.problem or self._absence or "the log has not been read to its end yet")

    def _run(self, log: Log) -> None:
        follower, heard, worked = None, 0.0, 0.0
        with closing(log):
            while not self._closed:
                ticket = self._asked
                try:
                    follower = follower or Follower(log, self.name)
                    if self._synced < ticket or not follower.topic or time.monotonic() > heard + _RECHECK:
                        follower.catch_up()
                    elif not follower.poll(_POLL):
                        continue
                    began = time.thread_time()
                    self._swap(follower)
                    self._answer(ticket, None)
                    heard, before, worked = time.monotonic(), worked, time.thread_time() - began
                    pause = min(_REST * min(before, worked), 1.0) if follower.topic else _RETRY
                except Exception as error:  # whatever it is, callers keep the last model, and we try again
                    self._answer(ticket, error)
                    heard, pause = 0.0, _RETRY
                self._rest(ticket, pause)
        self._answer(self._asked, BayouError(f"the scorer of {self.name!r} is closed"))

    def _rest(self, ticket: int, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._asked > ticket, seconds)

    def _swap(self, follower: Follower) -> None:
        with _building:
            follower.settle()
            status, served = follower.status(), self.served
            if status and status is not self.status:
                # Two readers take turns: each remembers one model, and callers are still using the other.
                spare = self._spare if self._spare and self._spare.settings == status.settings else None
                self.served, self._spare = Served(status, spare), served.reader if served else None
        self.settings = follower.settings or self.settings
        self.problem = follower.problem
        self._absence = None if status else follower.absence()

    def _answer(self, ticket: int, error: Exception | None) -> None:
        if error and not self._closed and str(error) != str(self.problem):
            logger.warning("The scorer of %s is not being updated: %s", self.name, error)
        with self._changed:
            self._answered = ticket
            self._synced = self._synced if error else ticket
            self.problem = error or self.problem
            self._fatal = None if isinstance(self.problem, LogUnavailable) else self.problem
            self._changed.notify_all()


def _restart_all() -> None:
    """A forked child has the parent's model, but none of its threads or connections."""
    _building.release()
    for scorer in _scorers:
        if not scorer._closed:
            scorer._start()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_building.acquire, after_in_parent=_building.release, after_in_child=_restart_all
    )
