"""Test-then-train on a file: each event is predicted before the model may learn it."""

import copy
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayou.events import Events, Reader
from bayou.events.choices import choose
from bayou.files import EventFile, Records
from bayou.files.source import Lines
from bayou.quality import Quality
from bayou.settings import Settings
from bayou.spans import Spans
from bayou_core.columns import Batch, Coded, Faults, Floats
from bayou_core.errors import BadEvent
from bayou_core.model import BayesianNB

CELLS = 2_000_000
"""Bounds rows × classes, and so the memory that a batch's probabilities take."""
_DRAIN_ROWS = 1 << 14

Mask = NDArray[np.bool_]


class Round(NamedTuple):
    """Rows in the order in which they happen. With late labels each comes twice: to test, then to teach."""

    events: Events
    lines: Lines
    tested: Mask
    taught: Mask


class Trial:
    """One model on its way through a stream. An event of a class not yet learned is not scored."""

    def __init__(self, settings: Settings) -> None:
        self.model = settings.new_model()
        self.quality = Quality()
        self.repeats = 0
        """Scored events that had the label learned last, which is all that a stream in runs takes."""
        self._reader = Reader(settings)
        self._last = -1

    def play(self, round_: Round) -> Faults:
        """Test and train. Returns the rows that the model refused to learn."""
        events, _, tested, taught = round_
        model, batch = self.model, events.batch
        lessons = Coded(events.labels.values, np.where(taught, events.labels.codes, -1))
        if choose(model) or _holds_a_name_twice(batch):
            # A quoted number is learned both as amount and as code, but scored as one: a copy is tested.
            model = copy.deepcopy(model)
            self.model.learn_batch(batch, lessons, events.weights, events.times)
            batch = self._reader.scoring_batch(self.model, events)
        refused: Faults = {}
        for rows, part in pieces(batch, len(model.classes) + len(lessons.values)):
            weights, times = (None if each is None else each[rows] for each in (events.weights, events.times))
            labels = Coded(lessons.values, lessons.codes[rows])
            probabilities, faults = model.progressive_batch(part, labels, weights, times)
            refused |= {rows.start + row: fault for row, fault in faults.items()}
            columns = {label: column for column, label in enumerate(model.classes)}
            truth = events.labels.recode([columns.get(label, -1) for label in labels.values])[rows]
            truth[list(faults)] = -1
            if columns:
                self._tally(probabilities, model, truth, tested[rows], taught[rows])
        return refused

    def _tally(
        self, probabilities: Floats, model: BayesianNB, truth: NDArray[np.int32], tested: Mask, taught: Mask
    ) -> None:
        rows = np.arange(len(truth))
        scored = tested & (truth >= 0) & ~np.isnan(probabilities[rows, truth])
        self.quality.update(probabilities, model.classes, Coded(model.classes, np.where(scored, truth, -1)))
        latest = np.maximum.accumulate(np.where(taught & (truth >= 0), rows + 1, 0))
        learned = np.append(self._last, truth)[np.append(0, latest)]
        self.repeats += int(np.count_nonzero(scored & (truth == learned[:-1])))
        self._last = int(learned[-1])


class Evaluation:
    """Models side by side on one file, which is read once and in bounded memory.

    With `delay`, a label is learned only after that many further events have been predicted.
    """

    def __init__(self, contenders: Sequence[Settings], delay: int = 0) -> None:
        self.trials = [Trial(settings) for settings in contenders]
        self.counts: Counter[str] = Counter()
        """Rows by outcome: `learned`, `rejected` and `unlabelled`."""
        self._delay = delay

    def run(self, file: EventFile, reject: Callable[[int, BadEvent], None]) -> None:
        """`reject` is called with each bad row's line and cause."""
        reader = Reader(file.settings)
        for round_ in _late_rounds(file, reader, self._delay) if self._delay else _rounds(file, reader):
            events, lines, _, taught = round_
            faults = dict(events.faults)
            for trial in self.trials:
                faults = trial.play(round_) | faults
            bad = sorted(row for row in faults if taught[row])
            labelled = taught & (events.labels.codes >= 0)
            labelled[bad] = False
            learned = int(np.count_nonzero(labelled))
            unlabelled = int(np.count_nonzero(taught)) - learned - len(bad)
            self.counts.update(learned=learned, rejected=len(bad), unlabelled=unlabelled)
            for row in bad:
                reject(int(lines[row]), faults[row])


def pieces(batch: Batch, classes: int) -> Iterator[tuple[slice, Batch]]:
    """The batch in runs of rows that are short enough to score against this many classes."""
    size = max(1, CELLS // max(1, classes))
    for start in range(0, batch.size, size):
        rows = slice(start, start + size)
        yield rows, batch if size >= batch.size else batch.take(rows)


def _holds_a_name_twice(batch: Batch) -> bool:
    names = [name for block in batch.blocks.values() for name in set(block.names)]
    return len(set(names)) < len(names)


def _rounds(file: EventFile, reader: Reader) -> Iterator[Round]:
    for events, lines in file.events(reader):
        every = np.ones(events.size, np.bool_)
        yield Round(events, lines, every, every)


class _Turn(NamedTuple):
    value: bytes
    line: int
    fault: BadEvent | None
    teaches: bool


def _late_rounds(file: EventFile, reader: Reader, delay: int) -> Iterator[Round]:
    for turns in _turns(file.records(), delay):
        for events in reader.decode(Spans.of([turn.value for turn in turns])):
            _, lines, faults, teaches = zip(*turns[events.start : events.start + events.size], strict=True)
            events.faults.update((row, fault) for row, fault in enumerate(faults) if fault)
            yield Round(events, np.array(lines), ~np.array(teaches), np.array(teaches))


def _turns(blocks: Iterable[Records], delay: int) -> Iterator[list[_Turn]]:
    waiting: deque[_Turn] = deque()
    for values, lines, faults in blocks:
        turns = []
        for row, (value, line) in enumerate(zip(values, lines.tolist(), strict=True)):
            turns.append(_Turn(value, line, None, False))
            waiting.append(_Turn(value, line, faults.get(row), True))
            if len(waiting) > delay:
                turns.append(waiting.popleft())
        yield turns
    while waiting:
        yield [waiting.popleft() for _ in range(min(len(waiting), _DRAIN_ROWS))]
