"""`bayou learn`: the learner, until it is stopped or has caught up."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from bayou.cli import signals
from bayou.cli.evaluate import tell_advice
from bayou.cli.listening import MetricsFlags
from bayou.cli.meter import Reading, meter
from bayou.cli.options import (
    Brokers,
    Model,
    Partitions,
    SettingFlags,
    Topic,
    connect,
    option,
    read_model_file,
)
from bayou.cli.terminal import count, percent, say, write
from bayou.settings import Settings
from bayou_core.errors import BadSetting

if TYPE_CHECKING:
    from bayou.learner import Learner
    from bayou.metrics import Vitals
    from bayou.progress import Progress


@dataclass(frozen=True)
class LearnerFlags:
    """What a learner takes besides the settings that `evaluate` has too."""

    seed: Annotated[Path | None, option("--from", "FILE", "Start a new model from this model file.")] = None
    create_topic: Annotated[bool, option("--create-topic", None, "Create the topic if it is missing.")] = (
        False
    )
    partitions: Partitions = None
    skip_gaps: Annotated[
        bool, option("--skip-gaps", None, "Go on past events that the log has lost, and record the gap.")
    ] = False
    labels_topic: Annotated[
        str | None,
        option("--labels-topic", "TOPIC", "Labels that come later, joined by --id.", "Late labels"),
    ] = None
    label_window: Annotated[
        str | None, option("--label-window", "SPAN", "How long to wait for one (default 24h).", "Late labels")
    ] = None

    def learner(self, topic: str, model: str, flags: SettingFlags, brokers: str | None) -> "Learner":
        """Check the call, say which log it uses, and create what was asked for."""
        if self.partitions is not None and not self.create_topic:
            raise BadSetting("--partitions is for a new topic, so it needs --create-topic")
        late = {"labels_topic": self.labels_topic, "label_window": self.label_window}
        settings, kafka = flags.load(**late)
        chosen: Settings | None = settings if flags.given(**late) or settings != Settings() else None
        if self.seed:
            stored = read_model_file(self.seed).settings
            chosen = chosen if flags.config else chosen and stored.updated(**flags.given(**late))

        from bayou.learner import Learner

        settings.new_model()  # refuses settings that do not go together, before any topic is made
        learner = Learner(
            topic,
            model,
            settings=chosen,
            seed=self.seed,
            skip_gaps=self.skip_gaps,
            brokers=brokers,
            options=kafka,
        )
        with connect(brokers, kafka) as log:
            for name in filter(None, (topic, settings.labels_topic) if self.create_topic else ()):
                log.ensure_topic(name, 1 if self.partitions is None else self.partitions)
        return learner


def learn(
    topic: Topic,
    model: Model,
    learner_flags: LearnerFlags,
    flags: SettingFlags,
    metrics: MetricsFlags,
    until_caught_up: Annotated[
        bool, option("--until-caught-up", None, "End once all that the topic now holds is learned.")
    ] = False,
    brokers: Brokers = None,
) -> None:
    """Learn a topic's events into a model, each exactly once.

    Ctrl-C or SIGTERM publishes the model and ends. Run it again to go on: given no settings, it takes the
    model's own. On Kafka, learners of one model share the partitions.

    Examples:
      bayou learn --topic payments --model fraud --label is_fraud
      bayou learn --topic sms --model spam --kind message=text --until-caught-up
      bayou learn --topic events --model churn --labels-topic outcomes --id id
    """
    learner = None
    with suppress(signals.Interrupted):  # a learner that has not begun has nothing to publish
        learner = learner_flags.learner(topic, model, flags, brokers)
    if learner is None:
        return
    if not until_caught_up:
        say(f"Learning the topic {topic!r} into the model {model!r}; Ctrl-C stops")
    with (
        signals.graceful(lambda _: learner.stop()),
        metrics.export(model, lambda: _vitals(learner)),
        meter(lambda: _reading(learner, until_caught_up)),
    ):
        progress = learner.run(until_caught_up)
    if learner.outage:
        say("the log is out of reach, so the next learner will read again what was not published", "warning")
    if until_caught_up and learner.status:
        tell_advice(learner.status.model)
    write(f"The model {model!r} has learned {', '.join(_outcomes(progress))}.")
    if progress.rejected:
        say(f"`bayou rejects --model {model}` lists the rejects by cause", "note")


def _outcomes(progress: "Progress") -> list[str]:
    others = {name: progress.counts[name] for name in ("rejected", "unlabelled", "pending", "expired")}
    return [count(progress.events, "event"), *(f"{n:,} {name}" for name, n in others.items() if n)]


def _vitals(learner: "Learner") -> "Vitals":
    from bayou.metrics import Vitals

    progress = learner.progress
    return Vitals(learner.status, not learner.outage, progress.lag, progress.rate, {})


def _reading(learner: "Learner", until_caught_up: bool) -> Reading:
    progress, status = learner.progress, learner.status
    if learner.outage:
        return "Waiting for the log", None
    if not progress.partitions:
        return "Waiting for partitions", None
    parts = _outcomes(progress)
    if recent := status and status.quality.recent:
        parts.append(f"{percent(recent.accuracy)} right lately")
    parts += [f"{progress.rate:,.0f}/s"] * (progress.rate >= 1)
    parts.append(f"lag {progress.lag:,}" if progress.lag else "caught up")
    total = progress.read + progress.lag
    return ", ".join(parts), progress.read / total if until_caught_up and total else None
