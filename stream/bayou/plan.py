"""What a learner was asked to learn, held against what its model has learned so far."""

import logging
import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from bayou.log.protocol import Log, MissingTopic
from bayou.quality import Quality
from bayou.settings import Settings
from bayou.snapshot import ORIGIN, Generation, Header, Snapshot, digest
from bayou_core import storage
from bayou_core.errors import BadSetting, BayouError
from bayou_core.model import BayesianNB

logger = logging.getLogger(__name__)


class ModelConflict(BayouError):
    """The model was begun with another topic, other settings or another seed."""


@dataclass(frozen=True)
class Seed:
    """A model to start from. It lives in the generation's origin, so it counts once."""

    model: BayesianNB
    digest: str
    events: int
    settings: Settings
    """Those it was exported with, or else the defaults around its own."""

    @classmethod
    def of(cls, source: BayesianNB | str | os.PathLike[str]) -> Self:
        try:
            data = (
                Path(source).read_bytes() if isinstance(source, str | os.PathLike) else storage.dumps(source)
            )
        except OSError as error:
            raise BadSetting(f"cannot read the model file {source}: {error.strerror}") from None
        model, extra = storage.loads(data)
        exported = extra if isinstance(extra, dict) else {}
        settings = Settings(spec=model.spec, adaptive=type(model).__name__ == "AdaptiveNB")
        return cls(
            model,
            digest(data),
            exported.get("events", round(sum(model.class_counts.values()))),
            Settings.from_plain(exported["settings"]) if "settings" in exported else settings,
        )


@dataclass(frozen=True)
class Plan:
    topic: str
    model: str
    settings: Settings | None = None
    """None goes along with the model's own, and gives a new model the seed's or the defaults."""
    seed: Seed | None = None
    skip_gaps: bool = False

    def __post_init__(self) -> None:
        settings = self.fresh_settings
        if isinstance(settings.spec.half_life, int | float):
            raise BadSetting(
                "a half-life in events cannot be merged across partitions: give a duration, such as 7d"
            )
        if settings.labels_topic == self.topic:
            raise BadSetting(
                f"{self.topic!r} cannot hold both the events and their late labels: give the labels a topic "
                "of their own, or leave out --labels-topic if each event carries its label"
            )
        if self.seed:
            theirs = self.seed.settings
            ours = Settings(spec=settings.spec, adaptive=settings.adaptive)
            if differences := ours.differences(Settings(spec=theirs.spec, adaptive=theirs.adaptive)):
                raise BadSetting(f"the settings differ from the seed model's: {'; '.join(differences)}")
            if (kind := type(self.seed.model)) is not type(settings.new_model()):
                raise BadSetting(
                    f"a learner starts from a BayesianNB or an AdaptiveNB, not a {kind.__name__}"
                )

    @property
    def fresh_settings(self) -> Settings:
        return self.settings or (self.seed.settings if self.seed else Settings())

    def opening(self, log: Log, number: int, now: float) -> Snapshot:
        settings = self.fresh_settings
        topics = {name: topic_id(log, name) for name in (self.topic, settings.labels_topic) if name}
        return origin(number, topics, settings, self.seed, now)

    def await_labels(self, log: Log) -> None:
        """A learner that keeps running may well start before the first label is sent."""
        if (name := self.fresh_settings.labels_topic) and log.topic(self.topic) and not log.topic(name):
            log.ensure_topic(name)
            logger.warning("There was no topic %s, so it was created to wait for labels", name)

    def check(self, generation: Generation) -> Settings:
        """The generation's settings, if this plan may go on with it."""
        settings = Settings.from_plain(generation.settings)
        differences = self.settings.differences(settings) if self.settings else []
        if generation.topic != self.topic:
            differences.append(f"topic: {self.topic!r} against {generation.topic!r}")
        if self.seed and self.seed.digest != generation.seed:
            differences.append("it did not start from this seed model")
        if differences:
            raise ModelConflict(
                f"this learner differs from the model {self.model!r} ({'; '.join(differences)}). "
                f"Give the model's own settings, choose another model name, or {self.remedy}"
            )
        return settings

    def check_topics(self, log: Log, generation: Generation) -> None:
        for name, known in generation.topics.items():
            if topic_id(log, name) != known:
                raise ModelConflict(
                    f"the topic {name} was deleted and made again, so the offsets in the model "
                    f"{self.model!r} are not its own. Choose another model name, or {self.remedy}"
                )

    @property
    def remedy(self) -> str:
        return f"start it again with `bayou reset --model {self.model}`"


def origin(
    number: int, topics: dict[str, str], settings: Settings, seed: Seed | None, now: float
) -> Snapshot:
    """The snapshot that opens a generation."""
    generation = Generation(
        number, uuid.uuid4().hex[:12], topics, settings.plain(), seed.digest if seed else None
    )
    counts = {"seeded": seed.events} if seed else {}
    header = Header(generation=generation, shard=ORIGIN, shards=0, counts=counts, written=now)
    return Snapshot(header, seed.model if seed else settings.new_model(), Quality())


def topic_id(log: Log, name: str) -> str:
    if topic := log.topic(name):
        return topic.id
    raise MissingTopic(name, log)
