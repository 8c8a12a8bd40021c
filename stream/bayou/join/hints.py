"""What is likely wrong when events and labels do not meet."""

import logging
from collections import Counter
from collections.abc import Callable

from bayou.progress import FEW, WINDOW, Hints, Progress
from bayou.settings import Settings
from bayou_core.errors import BadEvent, brief

logger = logging.getLogger(__name__)


class JoinedHints:
    """Judges each topic by itself, so that sound events do not hide labels that are all rejected."""

    def __init__(self, model: str, settings: Settings, clock: Callable[[], float]) -> None:
        self._settings = settings
        self._topics = [_TopicHints(model, settings, clock) for _ in range(2)]
        self._warned = False

    def of(self, topic: str) -> Hints:
        return self._topics[topic == self._settings.labels_topic]

    def review(self, progress: Progress, final: bool = False) -> str | None:
        for hints in self._topics if final else ():
            hints.finish()
        labels, unmatched = progress.counts["labels"], progress.counts["unmatched"]
        enough = labels >= (1 if final else WINDOW) and progress.pending + progress.expired
        if progress.lag or not enough or labels - unmatched >= FEW * labels:
            return self._topics[0].hint or self._topics[1].hint
        hint = (
            f"{unmatched:,} of {labels:,} labels have met no event. A label needs its event's value in the "
            f"field {brief(self._settings.id)}, and a time within --label-window of the event's"
        )
        if self._settings.time:
            hint += f"; one with no field {brief(self._settings.time)} has the time at which it was sent"
        if not self._warned:
            self._warned = True
            logger.warning("%s", hint)
        return hint


class _TopicHints(Hints):
    def __init__(self, model: str, settings: Settings, clock: Callable[[], float]) -> None:
        super().__init__(model, settings.label, clock)
        self._id = settings.id

    def note(self, outcomes: Counter[str], fault: BadEvent | None, sample: bytes | None) -> None:
        """A record that has entered the join is doing as well as one that was learned."""
        joined = sum(outcomes[key] for key in ("pending", "expired", "repeated", "labels"))
        super().note(outcomes + Counter(learned=joined), fault, sample)

    def _explain(self, outcome: str) -> str:
        if outcome == "rejected":
            return super()._explain(outcome)
        return (
            f"have nothing in the field {brief(self._id)}, so no label can find them{self._fields()}. "
            f"If their id is elsewhere, run `bayou reset --model {self._model}` and name its field with --id"
        )
