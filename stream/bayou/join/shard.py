"""The fold of every partition of both topics. Like any shard it does no I/O, but for its temporary files."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta

import msgspec
import numpy as np
from numpy.typing import NDArray

from bayou.events import Events, Reader
from bayou.events.columns import add_faults
from bayou.join import clock
from bayou.join.clock import NEVER, SECOND, Clock
from bayou.join.kernels import LABELS, OFFSET_BITS, PENDING, REPLACED, Integers
from bayou.join.table import Arrivals, Moves, Table
from bayou.log.protocol import Partition, Records
from bayou.shard import CLOCK_SKEW, Shard
from bayou.snapshot import Gap, Header, Snapshot
from bayou_core.columns import Coded, Faults
from bayou_core.errors import BadEvent
from bayou_core.model import BayesianNB
from bayou_core.screening import Lesson

RECALL_BYTES = 4 << 20
"""Of payloads to read back at a time."""
GRAIN = 64
"""Events are counted as expired in steps of a window over this, since each step takes a pass over them."""
LONGEST = timedelta(days=3_000_000)
"""Any two times are closer than this, and a time and this still fit in 64 bits."""


class State(msgspec.Struct):
    """What a snapshot holds of the join. With the offsets, it tells which records were held."""

    horizon: int = NEVER
    label_horizon: int = NEVER
    """Events and labels before these times are gone."""
    labelled: int = 0
    """How many of the held events have a label, which shows whether the log still has them all."""
    refusals: list[tuple[int, int, int]] = []
    """From one place to another, records later than this time were rejected: the wall clock's one say."""
    stuck: dict[int, int] = {}
    """The place and time of each held event that could not be unlearned."""
    clock: Clock = msgspec.field(default_factory=Clock)


class JoinedShard(Shard):
    """It starts by reading again what its snapshot held. Call `steer` before each poll, and do as it says."""

    def __init__(self, snapshot: Snapshot, reader: Reader) -> None:
        super().__init__(snapshot, reader)
        self._settings = settings = reader.settings
        self._label_reader = reader.of_labels()
        self._window = min(settings.label_window, LONGEST) // timedelta(microseconds=1)
        self._state = msgspec.convert(snapshot.header.join or {}, State, str_keys=True)
        self._goals: dict[Partition, int] = {}
        self._began = self._ceiling = NEVER
        self._refusing: dict[int, int] = {}
        self._ahead: set[int] = set()
        self._rebuild({position.partition: position.resume for position in snapshot.header.positions})
        self._expected = self._state.labelled

    def resume(self, partition: Partition) -> int:
        first = self._resumes.get(partition) if self.rereading else self._table.first(self._origin(partition))
        return min(self.offsets[partition], self.offsets[partition] if first is None else first)

    def audit(self, accept: Callable[[int], None]) -> None:
        """Once all is read again, report any learned events that were not found with their labels."""
        if not self.rereading:
            if self._expected > self._table.labelled:
                accept(self._expected - self._table.labelled)
                self.rank += 1
            self._expected = 0

    def lose_cursor(self) -> None:
        """Someone else has moved the cursor, so the next `steer` must place every partition."""
        self._reading: dict[Partition, bool] = {}

    def stands_at(self, header: Header) -> bool:
        positions = {position.partition: position.offset for position in header.positions}
        ours = self._header.generation, self.rank, self.offsets
        return ours == (header.generation, header.rank, positions)

    def survey(self, ends: Mapping[Partition, int], now: float) -> None:
        """Let time pass, given where the partitions end at this moment."""
        moment = int(now * SECOND)
        if self._goals.keys() != self.offsets.keys():
            self._goals, self._began = {key: ends[key] for key in self.offsets}, moment
        lagging = self._lagging()
        since = moment - max(self._state.clock.ticked, self._began if lagging else NEVER)
        if self.rereading or 0 <= since < clock.TICK:
            return
        before = self._state.horizon, self._state.clock.standing
        self._let_go(self._state.clock.tick(moment, lagging, self._window))
        # Of two snapshots at the same offsets, the one whose clock is further is the better.
        self.rank += before != (self._state.horizon, self._state.clock.standing)
        self._goals = {key: ends[key] for key in self.offsets}
        self._ahead = self._state.clock.ahead(self._lagging(clock.BLOCK), self._window // 4)

    def steer(self) -> dict[Partition, int | None]:
        """The partitions to pause (None), and those to read and from where."""
        if self._ahead and self._lagging() <= self._ahead:
            self._ahead = set()
        wanted = self.rereading or {key for key in self.offsets if self._origin(key) not in self._ahead}
        before, self._reading = self._reading, {key: key in wanted for key in self.offsets}
        return {
            key: self.rereading.get(key, self.offsets[key]) if reading else None
            for key, reading in self._reading.items()
            if before.get(key) != reading
        }

    def learn(self, records: Records, rows: slice, served: BayesianNB | None, now: float) -> Faults:
        partition, rejected = records.partition, Faults()
        if not self._reading.get(partition):
            return rejected
        after = int(records.offsets[rows.stop]) if rows.stop < len(records) else records.next_offset
        if again := bool(self.rereading):
            rows = slice(rows.start, min(rows.stop, records.offsets.searchsorted(self.offsets[partition])))
        origin = self._origin(partition)
        reader = self._label_reader if origin >= LABELS else self._reader
        for events in reader.decode(records.values.take(rows), records.timestamps[rows]):
            first = rows.start + events.start
            places = origin + records.offsets[first : first + events.size]
            arrivals, faults = self._screen(events, places, None if again else now)
            if again:
                self._table.add(self._timely(arrivals))
                continue
            faults = self._take_in(events, arrivals, faults, served, now)
            self._state.clock.note(origin, arrivals.times[arrivals.events | (arrivals.labels.codes >= 0)])
            rejected |= {first + row: faults[row] for row in sorted(faults)}
        if not again:
            self._move(partition, after)
        elif after < self.offsets[partition]:
            self.rereading[partition] = after
        else:
            del self.rereading[partition], self._reading[partition]
        return rejected

    def skip(self, partition: Partition, offset: int) -> None:
        resumes = {key: self.resume(key) for key in self.offsets}
        resumes[partition] = offset if offset > self.offsets[partition] else min(offset, resumes[partition])
        super().skip(partition, offset)
        self._rebuild(resumes)

    def forgo(self, partition: Partition, offset: int) -> None:
        """Do without what was held before `offset`, since the log has lost it, and record the gap."""
        self._note_gap(Gap(*partition, self.rereading[partition], offset))
        self.rank += 1
        self._rebuild(self._resumes | {partition: offset})

    def snapshot(self, shards: int, now: float) -> Snapshot:
        if not self.rereading:
            self._count_expired()
        self._state.labelled = self._expected if self.rereading else max(self._expected, self._table.labelled)
        snapshot = super().snapshot(shards, now)
        header = msgspec.structs.replace(
            snapshot.header, join=msgspec.to_builtins(self._state, str_keys=True)
        )
        return dataclasses.replace(snapshot, header=header)

    def _rebuild(self, resumes: dict[Partition, int]) -> None:
        """Nothing new may be read until all is held again, since it might be the label of any of it."""
        corrects = not self._settings.adaptive and self._settings.spec.half_life is None
        self._table = Table(self._window, corrects)
        self._resumes, self._reading, self._expected = resumes, {}, 0
        self._due: int | None = None
        self.rereading = {key: at for key, at in resumes.items() if at < self.offsets[key]}
        """The next offset of each partition that still has to be read again."""

    def _origin(self, partition: Partition) -> int:
        return LABELS * (partition.topic == self._settings.labels_topic) + (partition.number << OFFSET_BITS)

    # From records to arrivals. A record that is read again must fare as it did the first time.

    def _screen(self, events: Events, places: Integers, now: float | None) -> tuple[Arrivals, Faults]:
        """The rows that take part in the join, and those to reject. `now` is None when reading again."""
        assert events.ids is not None
        assert events.times is not None
        settings, faults, ids = self._settings, dict(events.faults), [each or "" for each in events.ids]
        named = np.fromiter(map(bool, ids), np.bool_, len(ids))
        labelled, of_labels = events.labels.codes >= 0, places[0] >= LABELS
        if of_labels:
            present = np.ones(events.size, np.bool_)
            present[list(events.skipped)] = False
            add_faults(faults, present & ~named, lambda _: BadEvent(_NO_ID, settings.id))
            add_faults(faults, present & ~labelled, lambda _: BadEvent(_NO_LABEL, settings.label))
        named[list(events.batch.faults)] = False
        add_faults(faults, named & np.isnan(events.times), lambda _: BadEvent(_NO_TIME, settings.time))
        times = np.round(np.nan_to_num(events.times).clip(-1e11, 1e11) * SECOND).astype(np.int64)
        early = (named | labelled) & self._in_the_future(times, places, now)
        add_faults(faults, early, lambda _: BadEvent("has a time over an hour in the future"))
        named[list(faults)] = False
        labels = _only(events.labels, named)
        return Arrivals(ids, times, places, named & ~of_labels, events.flat.maps, labels), faults

    def _in_the_future(self, times: Integers, places: Integers, now: float | None) -> NDArray[np.bool_]:
        """Such a record would be held for ever, and a restart would need the log from there on."""
        refusals = self._state.refusals
        if now is None:
            found = np.zeros(len(times), np.bool_)
            for first, last, ceiling in refusals:
                if first <= places[-1] and places[0] <= last:
                    found |= (first <= places) & (places <= last) & (times > ceiling)
            return found
        # It moves by the hour, so that a producer with a wrong clock adds only a line an hour to the state.
        if (ceiling := int((now // CLOCK_SKEW + 2) * CLOCK_SKEW * SECOND)) != self._ceiling:
            self._ceiling, self._refusing = ceiling, {}
        if len(refused := places[times > ceiling].tolist()):
            at = self._refusing.setdefault(refused[0] >> OFFSET_BITS, len(refusals))
            refusals[at : at + 1] = [(refusals[at][0] if refusals[at:] else refused[0], refused[-1], ceiling)]
        return times > ceiling

    def _timely(self, arrivals: Arrivals) -> Arrivals:
        return arrivals._replace(
            events=arrivals.events & (arrivals.times >= self._state.horizon),
            labels=_only(arrivals.labels, arrivals.times >= self._state.label_horizon),
        )

    # From moves to the model.

    def _take_in(
        self, events: Events, arrivals: Arrivals, faults: Faults, served: BayesianNB | None, now: float
    ) -> Faults:
        timely, counts = self._timely(arrivals), self.counts
        if arrivals.places[0] >= LABELS:
            joined = arrivals.labels.codes >= 0
            counts["labels"] += _count(joined)
            counts["unmatched"] += _count(joined & (timely.labels.codes < 0))
        else:
            expired = arrivals.events & ~timely.events & (arrivals.labels.codes < 0)
            joined = timely.events | expired
            counts["expired"] += _count(expired)
        # The rest fares as without a join: an event with its own label, but no id or too late, is learned.
        rest = dataclasses.replace(events, labels=_only(events.labels, ~joined))
        faults = self._fold(rest, faults, served, now)
        counts["unlabelled"] -= _count(joined)
        if self._due is None:
            self._count_expired()
        return self._apply(self._table.add(timely), served, now) | faults

    def _apply(self, moves: Moves, served: BayesianNB | None, now: float) -> Faults:
        """Have the model and the counts follow. A refusal is laid to the record that caused the move."""
        counts, before, after = self.counts, moves.before, moves.after
        waiting, overdue = (
            (after == PENDING).astype(int) - (before == PENDING),
            moves.nodes["time"] < self._due,
        )
        counts["pending"] += int(waiting[~overdue].sum())
        counts["expired"] += int(waiting[overdue].sum())
        counts["repeated"] += _count(after == REPLACED)
        counts["unmatched"] = max(0, counts["unmatched"] + moves.unmatched)
        stuck = self._withdraw(moves)
        counts["repeated"] += _count(stuck & (before < 0) & (after >= 0)) - _count(
            stuck & (after == REPLACED)
        )
        counts["corrected"] += _count(~stuck & (before >= 0) & (after >= 0))
        counts["uncorrected"] += _count(stuck & (before >= 0) & (after >= 0)) + moves.ignored
        faults = Faults()
        # A corrected event is no test of a model that has seen it.
        for tested, chosen in ((None, before >= 0), (served, before < 0)):
            for rows, events in self._recall(moves, after, chosen & (after >= 0) & ~stuck):
                refused = self._fold(events, {}, tested, now)
                faults |= {int(moves.causes[rows[row]]): fault for row, fault in refused.items()}
        return faults

    def _withdraw(self, moves: Moves) -> NDArray[np.bool_]:
        """Unlearn the events that leave a class. Returns those that must stay as the model has them.

        An event whose value dwarfs the rest of its class cannot be unlearned in floating point. The join's
        rules no longer tell where such an event is, so it is listed, as is the repeat that was to replace it.
        """
        nodes, leaving, listed = moves.nodes, moves.before >= 0, self._state.stuck
        if not leaving.any():
            return leaving
        stuck = leaving & np.isin(nodes["place"], list(listed))
        for rows, events in self._recall(moves, moves.before, leaving & ~stuck):
            lesson = Lesson(events.batch, events.labels, events.weights, None)
            # An event of a class that the model refused was never learned.
            classes = self._model.class_counts
            known = np.array([label in classes for label in events.labels.values])[events.labels.codes]
            present = np.flatnonzero(known if events.weights is None else known | (events.weights == 0))
            failed = rows[present[self._unlearn(lesson.take(present))]]
            self.counts["learned"] -= len(present) - len(failed)
            stuck[failed] = True
        stuck |= np.isin(nodes["high"], nodes["high"][stuck]) & ~leaving & (moves.after >= 0)
        listed.update(zip(nodes["place"][stuck].tolist(), nodes["time"][stuck].tolist(), strict=True))
        return stuck

    def _recall(
        self, moves: Moves, states: Integers, chosen: NDArray[np.bool_]
    ) -> Iterator[tuple[Integers, Events]]:
        """The chosen events, labelled by these states, and their rows in `moves`."""
        if not len(picked := np.flatnonzero(chosen)):
            return
        loads = moves.nodes["length"][picked].cumsum() // RECALL_BYTES
        for part in np.split(picked, np.flatnonzero(np.diff(loads)) + 1):
            for events in self._reader.recall(self._table.payloads(moves.nodes[part])):
                rows = part[events.start : events.start + events.size]
                labels, times = self._table.labels(states[rows]), moves.nodes["time"][rows] / SECOND
                yield rows, dataclasses.replace(events, labels=labels, times=times)

    def _unlearn(self, lesson: Lesson) -> list[int]:
        """Returns the rows that could not be."""
        try:
            self._model.unlearn_batch(lesson.batch, lesson.labels, lesson.weights)
        except BadEvent:
            if lesson.batch.size == 1:
                return [0]
            return [start + row for start, half in lesson.halves() for row in self._unlearn(half)]
        return []

    # The passing of time.

    def _lagging(self, margin: int = 0) -> set[int]:
        """The partitions that have yet to reach where they ended at the last tick."""
        return {self._origin(key) for key, end in self._goals.items() if self.offsets[key] + margin < end}

    def _let_go(self, horizon: int) -> None:
        state = self._state
        if horizon <= state.horizon:
            return
        state.horizon, state.label_horizon = horizon, self._table.drop(horizon)
        needed = [(self._origin(key), self.resume(key)) for key in self.offsets]
        firsts = {origin >> OFFSET_BITS: origin + offset for origin, offset in needed}
        state.refusals = [each for each in state.refusals if each[1] >= firsts[each[1] >> OFFSET_BITS]]
        state.stuck = {place: time for place, time in state.stuck.items() if time >= horizon}
        self._refusing, self._due = {}, None

    def _count_expired(self) -> None:
        due = self._state.clock.time(self._lagging()) - self._window
        due = max(self._state.horizon, due - due % -(-self._window // GRAIN))
        if due != self._due:
            self._due, pending = due, self._table.pending(due)
            self.counts["expired"] = max(0, self.counts["expired"] + self.counts["pending"] - pending)
            self.counts["pending"] = pending


_NO_ID = "is missing, and a label needs the id of its event"
_NO_LABEL = "is missing, and a record of the labels topic needs it"
_NO_TIME = "has no time, and the label window needs one"


def _only(labels: Coded, rows: NDArray[np.bool_]) -> Coded:
    return Coded(labels.values, np.where(rows, labels.codes, -1))


def _count(rows: NDArray[np.bool_]) -> int:
    return int(np.count_nonzero(rows))
