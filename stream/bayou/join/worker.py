"""The exactly-once protocol for a model with late labels: one shard, which holds every partition."""

import dataclasses
from collections.abc import Callable, Iterable

from bayou.join.hints import JoinedHints
from bayou.join.member import SoleMember
from bayou.join.shard import JoinedShard
from bayou.log.protocol import Log, Member, Partition, Records
from bayou.plan import Plan
from bayou.progress import Progress
from bayou.shard import Shard
from bayou.snapshot import Snapshot, group_of
from bayou.worker import Worker


def worker_for(log: Log, plan: Plan, clock: Callable[[], float]) -> Worker:
    """Where the plan has no settings, only the model can tell whether it has late labels."""
    if not (plan.settings and plan.settings.labels_topic):
        worker = Worker(log, plan, clock)
        if not worker.settings.labels_topic:
            return worker
    return JoinedWorker(log, plan, clock)


class JoinedWorker(Worker):
    def __init__(self, log: Log, plan: Plan, clock: Callable[[], float]) -> None:
        super().__init__(log, plan, clock)
        self._joined_hints = JoinedHints(plan.model, self.settings, clock)
        self._shard: JoinedShard | None = None

    def step(self, timeout: float) -> int:
        read = super().step(timeout)
        if self._held and self._bounds.keys() - self._routes.keys():
            self.commit()
            self._restore()  # partitions were added
        if self._held and self._shard and self._member:
            for partition, offset in self._shard.steer().items():
                if offset is None:
                    self._member.pause(partition)
                else:
                    self._member.seek(partition, offset)
        elif self.restored:
            self._shard = None
        return read

    def finish(self) -> None:
        if self._held:
            self._survey()  # or runs that each last a moment would never let go of anything
        super().finish()
        self._joined_hints.review(self.progress(0), final=True)

    def progress(self, rate: float) -> Progress:
        progress = super().progress(rate)
        return dataclasses.replace(progress, hint=self._joined_hints.review(progress))

    def _learn(self, records: Records) -> None:
        self._hints = self._joined_hints.of(records.partition.topic)
        super()._learn(records)
        if self._shard:
            self._shard.audit(self._accept_loss)

    def _accept_loss(self, events: int) -> None:
        self._accept_gap(
            f"compaction has removed the records of {events:,} learned event(s) or of their labels",
            f"so the model {self._plan.model!r} could learn them twice. Set min.compaction.lag.ms above the "
            "label window",
        )

    def _survey(self) -> None:
        super()._survey()
        if self._held and self._shard and not self._bounds.keys() - self._routes.keys():
            self._shard.survey({key: bounds.end for key, bounds in self._bounds.items()}, self._clock())

    def _restore(self) -> None:
        super()._restore()
        if self._held:
            self._survey()  # the shard must know its backlog before it reads

    def _join(self) -> Member:
        return SoleMember(self._log, group_of(self._plan.model), self._plan.topic)

    def _layout(self, partitions: Iterable[Partition]) -> dict[int, list[Partition]]:
        return {0: sorted(self._bounds)} if partitions else {}

    def _revive(self, snapshot: Snapshot) -> Shard:
        """A rebalance or an outage that leaves this learner in charge costs no reading again."""
        if not (self._shard and self._shard.stands_at(snapshot.header)):
            self._shard = None  # so that two are never held at once
            self._shard = JoinedShard(snapshot, self._reader)
        self._shard.lose_cursor()
        return self._shard

    def _bridge(self, partition: Partition) -> None:
        self._survey()
        if self._held and self._shard and partition in self._shard.rereading:
            offset, start = self._shard.rereading[partition], self._bounds[partition].start
            if offset < start <= self._shard.offsets[partition]:
                self._accept_gap(
                    f"retention has deleted offsets {offset} to {start - 1} of {partition.topic}, partition "
                    f"{partition.number}",
                    f"which the model {self._plan.model!r} still holds for its label window",
                )
                self._shard.forgo(partition, start)
        super()._bridge(partition)
        if self._shard:
            self._shard.lose_cursor()
