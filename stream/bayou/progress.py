"""How a learner is getting on, and what is likely wrong when it learns next to nothing."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from bayou.log.protocol import Partition
from bayou_core.errors import BadEvent, brief

logger = logging.getLogger(__name__)

WINDOW = 200
"""Records to see before judging."""
NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Progress:
    """`counts` and `lags` are of the whole model, and the rest is of this learner."""

    counts: Counter[str] = field(default_factory=Counter)
    """As in `Status`, but with what this learner has not published yet."""
    lags: Mapping[Partition, int] = field(default_factory=dict)
    """Offsets still to read. Transaction markers and compaction make this an upper bound on records."""
    partitions: frozenset[Partition] = frozenset()
    read: int = 0
    """Records since this learner started."""
    rate: float = 0.0
    """Records a second, lately."""
    hint: str | None = None
    """Set while nearly every record is rejected or unlabelled."""

    @property
    def events(self) -> int:
        return self.counts["learned"] + self.counts["seeded"]

    @property
    def rejected(self) -> int:
        return self.counts["rejected"]

    @property
    def unlabelled(self) -> int:
        return self.counts["unlabelled"]

    @property
    def lag(self) -> int:
        return sum(self.lags.values())


class Hints:
    """Watches the outcomes of records, and warns once each time that they turn bad."""

    def __init__(self, model: str, label: str) -> None:
        self.hint: str | None = None
        self._model = model
        self._label = label
        self._window: Counter[str] = Counter()
        self._learned = 0
        self._fault: BadEvent | None = None
        self._sample: bytes | None = None

    def note(self, outcomes: Counter[str], fault: BadEvent | None, sample: bytes | None) -> None:
        self._window.update(outcomes)
        self._fault = fault or self._fault
        self._sample = sample or self._sample
        if self._window.total() >= WINDOW:
            self._judge()

    def finish(self) -> None:
        """Judge a run that was shorter than one window."""
        if not self._learned and self._window:
            self._judge()

    def _judge(self) -> None:
        window, self._window = self._window, Counter()
        self._learned += window["learned"]
        seen = window["learned"] + window["rejected"] + window["unlabelled"]
        hint = None
        if self._fault and window["rejected"] > NEARLY_ALL * seen:
            hint = (
                f"{window['rejected']:,} of the last {seen:,} records were rejected, such as: {self._fault}. "
                f"`bayou rejects --model {self._model}` lists them"
            )
        # Events that were only scored are unlabelled by design, so a few labels are enough to show the field.
        elif window["unlabelled"] > NEARLY_ALL * seen and not self._learned:
            hint = (
                f"{window['unlabelled']:,} of the last {seen:,} records have no label in the field "
                f"{brief(self._label)}, so nothing is learned{self._fields()}. If it is elsewhere, "
                f"run `bayou reset --model {self._model}` and name that field with --label"
            )
        if hint and not self.hint:
            logger.warning("%s", hint)
        self.hint = hint

    def _fields(self) -> str:
        try:
            names = list(msgspec.json.decode(self._sample or b"", type=dict[str, msgspec.Raw]))
        except (ValueError, RecursionError):
            return ""
        shown = names if len(names) <= 20 else [*names[:10], *names[-10:]]
        return f"; their fields include {', '.join(map(brief, shown))}"
