"""Runs the application on uvicorn, with all that it needs."""

import socket
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from typing import Any, Self

import uvicorn

from bayou.learner import Learner
from bayou.log import open_log
from bayou.log.protocol import DeliveryFailed
from bayou.plan import ModelConflict
from bayou.scorer import Scorer
from bayou.settings import Settings
from bayou.web.api import Api
from bayou.web.app import App
from bayou.web.intake import Intake
from bayou.web.protocol import Protocol
from bayou.web.watch import Watch

_GRACE = 35
"""Seconds that requests get to end after a signal: a little more than a write to the log may take."""


class Server(uvicorn.Server):
    """Making one loads the model, and only then opens the port of `listener`.

    `settings` say where labels go while the model has none of its own. A `learner` runs beside the server,
    which ends if the learner does.
    """

    def __init__(
        self,
        topic: str,
        model: str,
        listener: socket.socket,
        *,
        token: str | None = None,
        settings: Settings | None = None,
        learner: Learner | None = None,
        brokers: str | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self._listener, self._learner = listener, learner
        settings = settings or Settings()
        with ExitStack() as stack:
            if learner:
                stack.enter_context(learner)
            scorer = stack.enter_context(Scorer(model, brokers=brokers, options=options))
            scorer.refresh()
            if scorer.status and scorer.status.topic != topic:
                raise ModelConflict(
                    f"the model {model!r} learns from the topic {scorer.status.topic!r}, so it would never "
                    f"see what /learn wrote to {topic!r}: give --topic {scorer.status.topic}"
                )
            stack.enter_context(suppress(DeliveryFailed))  # the request that it concerned was told
            log = stack.enter_context(closing(open_log(brokers, options=options)))
            intake = stack.enter_context(closing(Intake(topic, log.writer(), scorer, settings)))
            watch = stack.enter_context(closing(Watch(log, scorer, topic)))
            super().__init__(_config(App(Api(scorer, intake), watch, token)))
            listener.listen(self.config.backlog)
            self._stack = stack.pop_all()

    def serve_forever(self) -> None:
        self.run([self._listener])

    def stop(self) -> None:
        """Answer the requests under way, then return from `serve_forever`. Safe in a signal handler."""
        self.should_exit = True

    async def on_tick(self, counter: int) -> bool:
        return await super().on_tick(counter) or bool(self._learner and self._learner.error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()


def _config(app: App) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=Protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE,
    )
