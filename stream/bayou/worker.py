"""One learner's part in the exactly-once protocol, a step at a time and on the caller's thread."""

import dataclasses
import logging
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from bayou import publisher
from bayou.events import Reader
from bayou.follower import Follower
from bayou.log.protocol import Bounds, Log, LogUnavailable, Member, OffsetOutOfRange, Partition, Records
from bayou.plan import ModelConflict, Plan, topic_id
from bayou.progress import Hints, Progress
from bayou.publisher import Publisher
from bayou.quality import Quality
from bayou.rejects import rejects_topic
from bayou.settings import Settings
from bayou.shard import Shard
from bayou.snapshot import ORIGIN, Generation, Header, Position, Snapshot, group_of
from bayou.status import Status
from bayou_core.errors import BayouError

logger = logging.getLogger(__name__)

SURVEY = 1.0
"""Seconds between looks at the end offsets, which also paces the group's commits."""
FOLLOW = 0.4
"""Seconds between a busy learner's looks at the model topic. It then decodes only each shard's newest."""
BACKLOG = 50_000
"""A shard this far behind cannot be fresh anyway, so it publishes only once in a `SURVEY`."""
YOUNG = range(32, 32_768)
"""A model this small is published whenever it doubles, so that a short backlog gets scored too."""
UNSCORED = 200
"""The first of those waits for one record in this many of the backlog."""
CELLS = 2_000_000
"""Bounds rows × classes, and so the memory that scoring a batch takes."""
_REST = 5.0
_READ_BACK = 1.0


class GapInLog(BayouError):
    """The log no longer holds the records that the model needs next."""


@dataclass
class _Held:
    shard: Shard
    published: int | None
    """The rank of its last snapshot, if it has one."""
    since: float = -math.inf
    size: int = 0
    revision: int | None = None


class Worker:
    """After any error, call `forget`: the next step then starts again from the snapshots in the log."""

    def __init__(self, log: Log, plan: Plan, clock: Callable[[], float]) -> None:
        self._log, self._plan, self._clock = log, plan, clock
        topic_id(log, plan.topic)  # a mistyped topic must leave no model behind
        self._publisher = Publisher(log, plan.model)
        self._follower = Follower(log, plan.model)
        self._enter()
        self._reader = Reader(self._plan.fresh_settings)
        self._hints = Hints(plan.model, self._reader.settings.label, clock)
        self._member: Member | None = None
        self._assigned: frozenset[Partition] | None = None
        self._held: dict[int, _Held] = {}
        self._routes: dict[Partition, _Held] = {}
        self.restored = False
        self._bounds: dict[Partition, Bounds] = {}
        self._surveyed = self._followed = self._rested = self._committed = -math.inf
        self._unacknowledged: dict[Partition, Position] = {}
        self._truncated: dict[Partition, int] = {}
        self._horizon = 0
        self.status: Status | None = None
        """The merged model that batches are scored with."""
        self.read = 0

    @property
    def settings(self) -> Settings:
        return self._reader.settings

    def step(self, timeout: float) -> int:
        """Read, learn, and publish what is due. Returns how many records were read."""
        if self._member is None:
            self._member = self._join()
        try:
            batches = self._member.poll(min(timeout, publisher.INTERVAL / 2) if self._moved() else timeout)
        except OffsetOutOfRange as error:
            self._bridge(error.partition)
            return 0
        if (assigned := self._member.assignment()) is not None:
            self._assigned, self.restored = assigned, False
            self.commit()  # it saves the next owner some work
        if not self.restored:
            self._restore()  # it seeks every partition, so the batches will come again
            return 0
        read = self.read
        while batches:  # Emptied as we go: the client's timeouts keep this frame until a full collection.
            self._learn(batches.pop(0))
        due = self._due(self._clock())
        self._commit(due)
        # These wait for the log, so they are kept out of the way of a commit that is near.
        if due or not self._due(self._clock() + 2 * publisher.INTERVAL):
            if (
                self.read == read
                or self._follower.flooded
                or not 0 <= self._clock() - self._followed < FOLLOW
            ):
                self._follow()
            if not 0 <= self._clock() - self._surveyed < SURVEY:
                self._survey()
        return self.read - read

    def commit(self) -> None:
        """Publish every shard that has moved, whatever the budget."""
        self._commit(self._moved())

    def forget(self) -> None:
        self._held, self._routes, self.restored = {}, {}, False

    def finish(self) -> None:
        """Publish, tidy the model topic, and tell the group how far it has come."""
        self.commit()
        self._follower.catch_up()
        self._tidy()
        self._refresh()
        self._publisher.flush()
        self._acknowledge()
        self._hints.finish()

    def ends(self) -> dict[Partition, int]:
        """Where each input partition ends now."""
        self._survey()
        ends = {partition: bounds.end for partition, bounds in self._bounds.items()}
        # An offset past the end has not caught up: whoever restores that shard will find the log truncated.
        self._truncated = {key: at for key, at in self.published().items() if at > ends.get(key, at)}
        return ends

    def reached(self, ends: Mapping[Partition, int]) -> bool:
        """Whether the published model has come this far, through whichever learner."""
        own = {key: offset for held in self._held.values() for key, offset in held.shard.offsets.items()}
        unpublished = any(offset < ends.get(key, 0) for key, offset in self.published().items() if key in own)
        if unpublished and all(offset >= ends.get(key, 0) for key, offset in own.items()):
            self.commit()
            self._follower.catch_up()
        offsets = self.published()
        return (
            self._follower.replica.current
            and all(offsets.get(key, -1) >= end for key, end in ends.items())
            and not offsets.items() & self._truncated.items()
        )

    def published(self) -> dict[Partition, int]:
        """The offsets of the best snapshots that were read back."""
        return {each.partition: each.offset for part in self._snapshots() for each in part.header.positions}

    def progress(self, rate: float) -> Progress:
        shards = {each.header.shard: each.header.counts for each in self._snapshots()}
        shards |= {number: held.shard.counts for number, held in self._held.items()}
        counts = sum(map(Counter, shards.values()), Counter[str]())
        offsets = self.published() | {key: held.shard.offsets[key] for key, held in self._routes.items()}
        lags = {key: max(0, end - offsets.get(key, start)) for key, (start, end) in self._bounds.items()}
        return Progress(counts, lags, frozenset(self._routes), self.read, rate, self._hints.hint)

    # How partitions make up shards.

    def _join(self) -> Member:
        return self._log.join(group_of(self._plan.model), self._plan.topic)

    def _layout(self, partitions: Iterable[Partition]) -> dict[int, list[Partition]]:
        """The shards that these partitions make up, by number."""
        return {partition.number: [partition] for partition in sorted(partitions)}

    def _revive(self, snapshot: Snapshot) -> Shard:
        return Shard(snapshot, self._reader)

    # Taking up shards.

    def _enter(self) -> None:
        """Join the model's newest generation, opening one if it is new or was reset."""
        self._publisher.prepare()
        self._follower.catch_up()
        while True:
            if newer := self._follower.replica.newer:
                raise newer
            generation = self._follower.replica.generation
            if generation and generation.topics:
                break
            number = self._follower.replica.next_generation
            self._publisher.snapshot(self._plan.opening(self._log, number, self._clock()))
            self._publisher.flush()
            self._follower.catch_up()
        settings = self._plan.check(generation)
        self._plan.check_topics(self._log, generation)
        if generation.seed and ORIGIN not in self._follower.replica.best(generation):
            raise ModelConflict(f"the seed of the model {self._plan.model!r} is damaged: {self._plan.remedy}")
        self._plan = dataclasses.replace(self._plan, settings=settings)
        self._generation: Generation = generation

    def _restore(self) -> None:
        """Go on from the best snapshot of each assigned shard, or from the log's start."""
        if self._assigned is None or self._member is None:
            return
        self.forget()
        self._enter()
        self._bounds = {}
        self._survey()
        if not self._assigned <= self._bounds.keys():
            raise LogUnavailable(f"{self._log} does not list all the partitions that it assigned yet")
        for number, partitions in self._layout(self._assigned).items():
            self._held[number] = held = self._take(number, partitions)
            self._routes |= dict.fromkeys(partitions, held)
        self.restored = True
        for partition, held in self._routes.items():
            self._unacknowledged[partition] = held.shard.position(partition)
            offset = held.shard.offsets[partition]
            if self._bounds[partition].start <= offset <= self._bounds[partition].end:
                self._member.seek(partition, offset)
            else:
                self._bridge(partition)
        unscored = min(sum(map(self._lag, self._held.values())) // UNSCORED, YOUNG.stop // 2)
        self._horizon = max(YOUNG.start, 2 * self._records(), unscored)
        self.commit()  # a new shard is published empty, so that scorers can tell a whole model
        self._acknowledge()
        self._refresh()
        logger.info("Learning %d partition(s) into the model %s", len(self._routes), self._plan.model)

    def _take(self, number: int, partitions: list[Partition]) -> _Held:
        replica = self._follower.replica
        if best := replica.best(self._generation).get(number):
            held = _Held(self._revive(best), best.header.rank)
        else:
            header = Header(generation=self._generation, shard=number, shards=0, written=0.0)
            empty = Snapshot(header, self._plan.fresh_settings.new_model(), Quality())
            held = _Held(self._revive(empty), None)
        # A shard whose snapshots are all damaged needs its whole partition, not just what is left of it.
        lost = not best and replica.has_seen(self._generation, number)
        for partition in partitions:
            held.shard.include(partition, 0 if lost else self._bounds[partition].start)
        return held

    def _bridge(self, partition: Partition) -> None:
        """Deal with an offset that the log does not hold."""
        self._survey()
        self._follower.catch_up()
        held = self._routes.get(partition)
        if self._member is None or held is None or self._outdated():
            self.forget()
            return
        offset, (start, end) = held.shard.offsets[partition], self._bounds[partition]
        if not start <= offset <= end:
            cause = "retention has deleted" if offset < start else "the log was truncated and has lost"
            low, high = (offset, start) if offset < start else (end, offset)
            gap = f"{cause} offsets {low} to {high - 1} of {partition.topic}, partition {partition.number}"
            self._accept_gap(gap, f"where the model {self._plan.model!r} stands at {offset}")
            held.shard.skip(partition, start if offset < start else end)
        self._member.seek(partition, held.shard.offsets[partition])

    def _accept_gap(self, gap: str, need: str) -> None:
        if not self._plan.skip_gaps:
            self.commit()
            raise GapInLog(
                f"{gap}, {need}. Go on and record the gap with --skip-gaps, or {self._plan.remedy}"
            )
        logger.warning("Skipping a gap: %s", gap)

    # Learning and publishing.

    def _learn(self, records: Records) -> None:
        if (held := self._routes.get(records.partition)) is None:
            return
        shard, start = held.shard, 0
        while True:
            served = self.status.model if self.status else None
            size = max(256, CELLS // max(1, len(served.classes))) if served else len(records)
            if self._horizon in YOUNG:
                size = min(size, self._horizon - self._records())
            rows = slice(start, min(start + size, len(records)))
            before = shard.counts.copy()
            rejected = shard.learn(records, rows, served, self._clock())
            for row, fault in rejected.items():
                self._publisher.reject(records, row, fault, self._generation.number)
            sample = records.values[rows.stop - 1] if len(records) else None
            self._hints.note(shard.counts - before, next(iter(rejected.values()), None), sample)
            self.read += rows.stop - start
            if self._horizon in YOUNG and self._records() >= self._horizon:
                self._horizon = 2 * self._records()
                self.commit()
                self._read_back()
                self._refresh()
            if (start := rows.stop) == len(records):
                return

    def _moved(self) -> list[_Held]:
        return [held for held in self._held.values() if held.published != held.shard.rank]

    def _lag(self, held: _Held) -> int:
        return sum(self._bounds[key].end - offset for key, offset in held.shard.offsets.items())

    def _due(self, now: float) -> list[_Held]:
        """The shards that the budget lets publish. A clock that was set back holds none up."""

        def wait(held: _Held) -> float:
            urgent = self._lag(held) <= BACKLOG and held.shard.revision != held.revision
            return max(publisher.interval(held.size, len(self._held), len(moved)), 0 if urgent else SURVEY)

        moved = self._moved()
        if 0 <= now - self._committed < publisher.interval(0, len(self._held), len(moved)):
            return []
        return [held for held in moved if not 0 <= now - held.since < wait(held)]

    def _commit(self, due: list[_Held]) -> None:
        if not due:
            return
        now = self._committed = self._clock()
        # 1. What was read must have come from the topics that the model knows.
        self._plan.check_topics(self._log, self._generation)
        # 2. No snapshot may overtake a reject.
        self._publisher.flush()
        # 3. Statistics and offsets are one write. Until it is whole, readers keep the one before.
        shards = len(self._layout(self._bounds))
        sizes = [self._publisher.snapshot(held.shard.snapshot(shards, now)) for held in due]
        self._publisher.flush()
        # 4. Only now may the log let go of the events. `_tidy` drops the old snapshots once it reads the new.
        for held, size in zip(due, sizes, strict=True):
            held.published, held.revision = held.shard.rank, held.shard.revision
            held.since, held.size = now, size
            self._unacknowledged |= {key: held.shard.position(key) for key in held.shard.offsets}

    def _acknowledge(self) -> None:
        """Group offsets serve only lag tools: a learner never reads them."""
        positions = {key: at for key, at in self._unacknowledged.items() if key in self._routes}
        self._unacknowledged = {}
        if positions and self._member and not self._outdated():
            self._member.commit({key: at.offset for key, at in positions.items()})
            needed = {key: at.resume for key, at in positions.items()}
            # No group reads the rejects, so nothing else would ever let an embedded log trim them.
            self._member.release(needed | {Partition(rejects_topic(self._plan.model), 0): sys.maxsize})

    def _survey(self) -> None:
        self._surveyed = self._clock()
        self._plan.check_topics(self._log, self._generation)
        self._bounds |= {
            Partition(topic, number): bounds
            for topic in self._generation.topics
            for number, bounds in enumerate(self._log.bounds(topic))
        }
        self._acknowledge()

    # Following the other learners.

    def _follow(self) -> None:
        self._followed = self._clock()
        while self._follower.poll(0):
            pass
        if 0 < self._rested - (began := self._clock()) <= _REST:
            return
        self._follower.settle()
        if self._outdated():
            self.forget()
            return
        self._tidy()
        self._refresh()
        # However many shards there are, merging them takes a tenth of the time.
        self._rested = began + min(10 * (self._clock() - began), _REST)

    def _read_back(self) -> None:
        """Follow as far as this learner's own snapshots, which spares asking where the topic ends."""
        own = {number: held.shard.rank for number, held in self._held.items()}.items()
        while not (own <= self._ranks().items() or self._outdated()) and self._follower.poll(_READ_BACK):
            self._follower.settle()

    def _outdated(self) -> bool:
        """Whether the model was reset, or another learner has taken one of these shards further."""
        replica = self._follower.replica
        if replica.newer or replica.generation != self._generation:
            return True
        ranks = self._ranks()
        return any(ranks.get(number, 0) > held.shard.rank for number, held in self._held.items())

    def _tidy(self) -> None:
        for snapshot in self._follower.replica.repairs():
            self._publisher.snapshot(snapshot)
        self._publisher.tombstone(self._follower.replica.obsolete(self._held))

    def _refresh(self) -> None:
        status = self._follower.status()
        self.status = status if status and status.generation == self._generation.number else None

    def _snapshots(self) -> Iterable[Snapshot]:
        return self._follower.replica.best(self._generation).values()

    def _ranks(self) -> dict[int, int]:
        return {each.header.shard: each.header.rank for each in self._snapshots()}

    def _records(self) -> int:
        return sum(held.shard.counts.total() for held in self._held.values())
