"""`bayou serve`: the HTTP API and the dashboard, and on request the learner too."""

import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, Any

from bayou.cli import signals
from bayou.cli.learn import LearnerFlags
from bayou.cli.listening import LOOPBACK, token
from bayou.cli.meter import meter
from bayou.cli.options import Brokers, Model, SettingFlags, Topic, connect, option
from bayou.cli.terminal import say
from bayou.settings import Settings
from bayou.web import address
from bayou_core.errors import BadSetting, BayouError

if TYPE_CHECKING:
    from bayou.web.server import Server

PORT = 8000
ID_FIELD = "bayou_id"
"""Not `id`: users' events may have such a field, which need not tell one event from another."""

Port = Annotated[int, option("--port", "PORT", f"Default {PORT}; 0 takes any that is free.")]


def serve(
    topic: Topic,
    model: Model,
    learner_flags: LearnerFlags,
    flags: SettingFlags,
    learn: Annotated[bool, option("--learn", None, "Run the learner too.")] = False,
    host: Annotated[
        str, option("--host", "ADDRESS", f"Default {LOOPBACK}; others need a secret in BAYOU_TOKEN.")
    ] = LOOPBACK,
    port: Port = PORT,
    brokers: Brokers = None,
) -> None:
    """Predict and learn over HTTP, with a live dashboard.

    POST /predict scores events, and POST /learn writes labelled ones to the topic, which is created if it
    is missing. /openapi.json has the rest. With --learn this one command is the whole service.

    Examples:
      bayou serve --topic payments --model fraud --learn
      BAYOU_TOKEN=... bayou serve --topic payments --model fraud --host 0.0.0.0
    """
    if not learn and (learner_flags.seed or learner_flags.skip_gaps):
        raise BadSetting("--from and --skip-gaps are for the learner: add --learn, or leave them out")
    with listening(host, port) as listener, suppress(signals.Interrupted):
        server = start(topic, model, listener, learner_flags, flags, learn, brokers)
        with server, signals.graceful(lambda _: server.stop()):
            say(f"Serving the model {model!r} at {address.url(listener)}; Ctrl-C stops")
            server.serve_forever()


@contextmanager
def listening(host: str, port: int) -> Iterator[socket.socket]:
    """Whatever would keep a server from opening its port is told here, before anything slow."""
    if not all(map(find_spec, ("starlette", "uvicorn", "httptools", "plotly"))):
        raise BayouError("the HTTP server is in the extra `serve`: in the checkout, pip install '.[serve]'")
    with address.bind(host, port, token()) as listener:
        yield listener


def start(
    topic: str,
    model: str,
    listener: socket.socket,
    learner_flags: LearnerFlags,
    flags: SettingFlags,
    learn: bool,
    brokers: str | None,
) -> "Server":
    from bayou.web.server import Server

    late = {"labels_topic": learner_flags.labels_topic, "label_window": learner_flags.label_window}
    settings, kafka = flags.load(**late)
    stored, learner = _stored(model, brokers, kafka), None
    learner_flags, labels_topic = replace(learner_flags, create_topic=True), f"{topic}.labels"
    if learn:
        # A new model joins, so that labels can come by id. The same flags must mean the same next time.
        shaped = flags.given(**late) or settings != Settings()
        joins = stored is None or (shaped and stored.labels_topic == labels_topic)
        if joins and not (settings.labels_topic or learner_flags.seed):
            flags = replace(flags, id=settings.id or ID_FIELD)
            learner_flags = replace(learner_flags, labels_topic=labels_topic)
        learner = learner_flags.learner(topic, model, flags, brokers)
    else:
        if stored and (differences := stored.updated(**flags.given(**late)).differences(stored)):
            raise BadSetting(f"these flags differ from the model {model!r}: {'; '.join(differences)}")
        with connect(brokers, kafka) as log:
            for name in filter(None, (topic, settings.labels_topic)):
                log.ensure_topic(name, 1 if learner_flags.partitions is None else learner_flags.partitions)
    with meter(lambda: ("Loading the model", None)):
        where: dict[str, Any] = {"brokers": brokers, "options": kafka}
        return Server(topic, model, listener, token=token(), settings=settings, learner=learner, **where)


def _stored(model: str, brokers: str | None, kafka: dict[str, Any]) -> Settings | None:
    from bayou.follower import Follower
    from bayou.log import open_log

    with closing(open_log(brokers, options=kafka)) as log:
        follower = Follower(log, model)
        follower.catch_up()
        generation = follower.replica.generation
        return follower.settings if generation and generation.topics else None
