"""`bayou demo`: a real data set through producer, learners and scorers."""

import logging
import os
import socket
import tempfile
import time
import uuid
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any

from bayou.cli import signals
from bayou.cli.broker import local_kafka
from bayou.cli.learn import LearnerFlags
from bayou.cli.listening import LOOPBACK
from bayou.cli.meter import meter
from bayou.cli.options import Brokers, ConfigFile, SettingFlags, connect, option
from bayou.cli.serve import PORT, listening, start
from bayou.cli.terminal import bar, count, heading, percent, say, show, table, text, write
from bayou.settings import Settings, load_config
from bayou.web import address
from bayou_core.errors import BadSetting

if TYPE_CHECKING:
    from bayou.producer import Producer
    from bayou.quality import Metrics
    from bayou.scorer import Scorer

Event = tuple[dict[str, Any], Hashable]

MODELS = {"BayesianNB": Settings(), "AdaptiveNB": Settings(adaptive=True)}
STAGES = (0, 10, 30, 100, 300, 1000, 1810)
"""The models are tested after this many events, on those after the last, which are never sent."""
DEMO_RATE, FEED_RATE, SERVE_RATE = 800, 200, 40
"""Events a second: slow enough to watch."""
_PATIENCE = 300.0
"""Seconds to wait for a learner, which on its first run compiles its kernels."""
_NEXT = """\
  bayou evaluate data.csv --label COLUMN --compare
  bayou send data.csv --topic events
  bayou learn --topic events --model mine --label COLUMN --until-caught-up
  bayou inspect --model mine
  bayou predict new.csv --model mine"""


def demo(
    kafka: Annotated[bool, option("--kafka", None, "Run on a real Apache Kafka, started for it.")] = False,
    serve: Annotated[
        bool, option("--serve", None, "Show it on the dashboard, until Ctrl-C.", "Dashboard")
    ] = False,
    port: Annotated[int | None, option("--port", "PORT", f"Default {PORT}.", "Dashboard")] = None,
    feed: Annotated[
        bool, option("--feed", None, "Only send the events, for a learner of your own.", "Feed")
    ] = False,
    topic: Annotated[str | None, option("--topic", "TOPIC", "Where to (default demo).", "Feed")] = None,
    model: Annotated[str | None, option("--model", "NAME", "Attach its predictions.", "Feed")] = None,
    brokers: Brokers = None,
    config: ConfigFile = None,
) -> None:
    """Watch two models learn a real stream, end to end.

    River's image segments go through a producer, two learners and their scorers. Unless --brokers names a
    cluster, the log is a temporary one, and nothing is left behind.

    Examples:
      bayou demo
      bayou demo --serve
      bayou demo --kafka
      bayou demo --feed --topic demo --model demo
    """
    if kafka and (feed or brokers or config):
        raise BadSetting(
            "--kafka starts a broker of its own, so it goes with no --feed, --brokers or --config"
        )
    if (topic or model) and not feed:
        raise BadSetting("--topic and --model say where --feed sends: add --feed, or leave them out")
    if serve and feed:
        raise BadSetting("--feed only sends events, so it goes with no --serve")
    if port is not None and not serve:
        raise BadSetting("--port is the dashboard's: add --serve, or leave it out")
    options = load_config(config).kafka
    if feed:
        with connect(brokers, options):
            _feed(topic or "demo", model, {"brokers": brokers, "options": options})
        return
    logging.getLogger("bayou").setLevel(logging.WARNING)
    with ExitStack() as stack:
        listener = stack.enter_context(listening(LOOPBACK, PORT if port is None else port)) if serve else None
        name = f"bayou-demo-{uuid.uuid4().hex[:8]}"
        if brokers or config:
            say(f"the demo leaves its topics, all named after {name}", "note")
        else:
            name, brokers = "demo", stack.enter_context(temporary_log(kafka))
        if listener:
            with suppress(signals.Interrupted):
                _serve(name, listener, SettingFlags(config, adaptive=True), brokers)
            return
        stack.enter_context(connect(brokers, options))
        with meter(lambda: ("Starting the learners", None)):
            events, loop = demo_events(), _Loop(stack, name, {"brokers": brokers, "options": options})
        _narrate(loop, events)


def demo_events() -> list[Event]:
    """2,310 patches of outdoor photographs, from the UCI Statlog image segmentation set."""
    from river.datasets import ImageSegments

    return [({str(name): x[name] for name in x}, label) for x, label in ImageSegments()]


@contextmanager
def temporary_log(kafka: bool) -> Iterator[str | None]:
    """Gives the brokers to name. Meanwhile the environment leads to none of the user's own logs."""
    before = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="bayou-demo-") as home, ExitStack() as stack:
        stack.callback(os.environ.update, before)
        stack.callback(os.environ.pop, "BAYOU_HOME")
        os.environ["BAYOU_HOME"] = home
        for name in before:
            if name.startswith(("BAYOU_BROKERS", "BAYOU_KAFKA_")):
                del os.environ[name]
        yield stack.enter_context(local_kafka()).brokers if kafka else None


def feed_events(producer: "Producer", events: Sequence[Event], rate: float) -> None:
    """Score and publish labelled events, this many a second."""
    began, sent = time.monotonic(), 0
    with meter(lambda: (f"Scored and sent {sent:,} of {count(len(events), 'event')}", sent / len(events))):
        for sent, (x, label) in enumerate(events, 1):
            producer.send(x, label=label)
            time.sleep(max(0.0, began + sent / rate - time.monotonic()))
        producer.flush()


def _feed(topic: str, model: str | None, where: dict[str, Any]) -> None:
    from bayou.producer import Producer

    events = demo_events()
    with Producer(topic, model=model, **where) as producer:
        feed_events(producer, events, FEED_RATE)
    write(f"Sent {count(len(events), 'event')} to the topic {topic!r}.")


def _serve(name: str, listener: socket.socket, flags: SettingFlags, brokers: str | None) -> None:
    from bayou.producer import Producer

    with ExitStack() as stack:
        server = stack.enter_context(start(name, name, listener, LearnerFlags(), flags, True, brokers))
        serving = stack.enter_context(ThreadPoolExecutor(1)).submit(server.serve_forever)
        stack.callback(server.stop)
        say(f"The dashboard is at {address.url(listener)}; Ctrl-C stops")
        with Producer(name, model=name, brokers=brokers, options=flags.load().kafka) as producer:
            feed_events(producer, demo_events(), SERVE_RATE)
        say("Every event is sent. The dashboard and the API stay up until Ctrl-C")
        serving.result()


class _Loop:
    """One producer, and for each model a learner and a scorer, which meet only in the log."""

    def __init__(self, stack: ExitStack, topic: str, where: dict[str, Any]) -> None:
        from bayou import Learner, Producer, Scorer

        names = [f"{topic}.{kind}" for kind in MODELS]
        self.producer = stack.enter_context(Producer(topic, model=names[0], **where))
        self._learners = [
            stack.enter_context(Learner(topic, name, settings=settings, **where))
            for name, settings in zip(names, MODELS.values(), strict=True)
        ]
        assert self.producer.scorer
        self.scorers = [self.producer.scorer, stack.enter_context(Scorer(names[1], **where))]

    def wait(self, events: int) -> None:
        """Until each scorer's model has learned this many, which makes every run print the same."""
        from bayou.scorer import WaitTimeout

        deadline = time.monotonic() + _PATIENCE
        for learner, scorer in zip(self._learners, self.scorers, strict=True):
            while not (scorer.status and scorer.status.events >= events):
                try:
                    scorer.wait(1.0, events=events)
                except WaitTimeout as timeout:
                    if learner.error or time.monotonic() > deadline:
                        raise learner.error or timeout from None


def _narrate(loop: _Loop, events: list[Event]) -> None:
    unseen, classes = events[STAGES[-1] :], len({label for _, label in events})
    show(
        heading(f"Which of {classes} surfaces is in this patch of a photograph? (UCI image segments)"),
        "A producer scores and publishes events, two learners read them from the log,",
        f"and the scorers' models are tested on {len(unseen)} other events as they grow.",
    )
    for first, stop in pairwise(STAGES):
        feed_events(loop.producer, events[first:stop], DEMO_RATE)
        line = text(f"{stop:>9,}   ")
        with meter(lambda: ("Learning", None)):
            loop.wait(stop)
            for result in (_test(scorer, unseen) for scorer in loop.scorers):
                line.append(bar(result.accuracy))
                line.append(f" {percent(result.accuracy):>6}  {result.log_loss:>8.3f}     ")
        if not first:  # only now, so that a first run's word on compiling does not split the table
            show(heading(" " * 12 + "".join(f"{name:<32}" for name in MODELS)))
            show(text(f"{'learned':>9}   " + f"{'accuracy':<19}{'log loss':<13}" * len(MODELS), "dim"))
        show(line)
    rows = [(label, *(_verdict(scorer, x, label) for scorer in loop.scorers)) for x, label in unseen[-5:]]
    show(heading("A few of those events, scored"), table(["truth", *MODELS], rows))
    show(heading("Now on your own data"))
    for command in _NEXT.split("\n"):
        write(command)


def _test(scorer: "Scorer", events: Sequence[Event]) -> "Metrics":
    """A class that the model has not met yet counts against it."""
    import numpy as np

    from bayou.quality import Quality
    from bayou_core.columns import Coded

    labels, quality = Coded.of([label for _, label in events]), Quality()
    answers = scorer.predict_proba_many([x for x, _ in events])
    scores = np.array([[answer.get(label, 0.0) for label in labels.values] for answer in answers])
    quality.update(scores, labels.values, labels)
    assert quality.overall
    return quality.overall


def _verdict(scorer: "Scorer", x: dict[str, Any], truth: Hashable) -> object:
    label, probability = max(scorer.predict_proba_one(x).items(), key=lambda item: item[1])
    verdict = f"{label!s:<9} {percent(probability):>6}"
    return text(verdict, "green") if label == truth else text(f"{verdict} wrong", "red")
