"""How a learner is getting on, and what is likely wrong when it learns next to nothing."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import msgspec

from bayou.log.protocol import Partition
from bayou.status import Counted
from bayou_core.errors import BadEvent, brief

logger = logging.getLogger(__name__)

WINDOW = 200
"""Records to see before judging."""
FEW = 0.05
REPEAT = 600.0
"""Seconds before a warning is given again."""


@dataclass(frozen=True)
class Progress(Counted):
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
    def lag(self) -> int:
        return sum(self.lags.values())


class Hints:
    """Watches the outcomes of records, and warns when nearly all of them come to nothing."""

    def __init__(self, model: str, label: str, clock: Callable[[], float]) -> None:
        self.hint: str | None = None
        self._model, self._label, self._clock = model, label, clock
        self._window: Counter[str] = Counter()
        self._judged = False
        self._warned: dict[str, float] = {}
        self._fault: BadEvent | None = None
        self._sample: bytes | None = None

    def note(self, outcomes: Counter[str], fault: BadEvent | None, sample: bytes | None) -> None:
        self._window.update({key: outcomes[key] for key in ("learned", "rejected", "unlabelled")})
        self._fault = fault or self._fault
        self._sample = sample or self._sample
        if self._window.total() >= WINDOW:
            self._judge()

    def finish(self) -> None:
        """Judge a run that was shorter than one window."""
        if not self._judged and self._window.total():
            self._judge()

    def _judge(self) -> None:
        window, self._window, self._judged = self._window, Counter(), True
        if window["learned"] >= FEW * window.total():
            self.hint = None
            return
        outcome = "rejected" if window["rejected"] >= window["unlabelled"] else "unlabelled"
        self.hint = f"{window[outcome]:,} of the last {window.total():,} records {self._explain(outcome)}"
        if self._clock() >= self._warned.get(outcome, -math.inf) + REPEAT:
            self._warned[outcome] = self._clock()
            logger.warning("%s", self.hint)

    def _explain(self, outcome: str) -> str:
        if outcome == "rejected":
            return f"were rejected, such as: {self._fault}. `bayou rejects --model {self._model}` lists them"
        return (
            f"are unlabelled, with nothing in the field {brief(self._label)}{self._fields()}. If their label "
            f"is elsewhere, run `bayou reset --model {self._model}` and name its field with --label"
        )

    def _fields(self) -> str:
        try:
            names = list(msgspec.json.decode(self._sample or b"", type=dict[str, msgspec.Raw]))
        except (ValueError, RecursionError):
            return ""
        shown = names if len(names) <= 20 else [*names[:10], *names[-10:]]
        return f"; their fields include {', '.join(map(brief, shown))}"
