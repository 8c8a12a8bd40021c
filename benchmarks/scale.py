"""A long backlog, more learners, and the costs from which a large cluster's needs follow."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import cycle, islice, pairwise

import psutil
from confluent_kafka.admin import AdminClient

from bayou import Scorer, publisher
from bayou.follower import Follower
from bayou.log import open_log
from bayou.replica import Replica, merge
from bayou.served import Served
from bayou.snapshot import group_of
from benchmarks import agreement, streams, timing, topics
from benchmarks.bench import Bench, fresh_name
from benchmarks.learner import DISTINCT
from benchmarks.results import Figure, Result

_PARTITIONS = 12
_MEASURED = 100
"""Partitions of the model whose snapshots are timed."""
PARTITIONS, SCORERS, LEARNERS = 1000, 1000, 10
"""The cluster that is worked out on paper."""


def backlog(bench: Bench) -> Iterator[Result]:
    """A long backlog"""
    values, used = streams.records(streams.numbers(bench.size(DISTINCT)).events()), []
    counts = bench.size(1_000_000), 10 * bench.size(1_000_000)
    for count in counts:
        topic, model = topics.create(bench, _PARTITIONS), fresh_name()
        topics.fill(bench, topic, islice(cycle(values), count), compression_type="lz4")
        used.append(timing.run(*timing.BAYOU, *topics.learning(bench, topic, model, "--until-caught-up")))
        agreement.same_numbers("events learned", topics.status(bench, model).events, count)
        yield Figure(f"bayou learn, {count:,} events: peak memory", used[-1].megabytes, "MB", 400)
    yield Figure(f"bayou learn, {counts[1]:,} events: CPU with start-up", used[1].cpu, "s")
    yield Figure(
        f"bayou learn, {counts[1]:,} events: by the wall clock", counts[1] / used[1].wall, "events/s"
    )


def scale_out(bench: Bench) -> Iterator[Result]:
    """From one learner to four"""
    values = streams.records(streams.numbers(bench.size(DISTINCT)).events())
    costs = {learners: _group_cost(bench, values, learners) for learners in (1, 2, 4)}
    yield from (
        Figure(f"CPU per event, {learners} in the group", cost, "µs") for learners, cost in costs.items()
    )
    yield Figure("Four learners against one", costs[4] / costs[1], "×", 1.25)


def _group_cost(bench: Bench, values: list[bytes], learners: int) -> float:
    """The CPU µs per event of all the learners together, once the group has formed and is warm."""
    topic, model, count = topics.create(bench, _PARTITIONS), fresh_name(), bench.size(1_000_000, 12_000)
    command, admin = topics.learning(bench, topic, model), AdminClient({"bootstrap.servers": bench.brokers})

    def formed() -> bool:
        (answer,) = admin.describe_consumer_groups([group_of(model)]).values()
        members = [] if answer.exception() else answer.result().members
        return sum(bool(each.assignment.topic_partitions) for each in members) == learners

    with ExitStack() as stack:
        group = [
            psutil.Process(stack.enter_context(timing.running(*timing.BAYOU, *command)).pid)
            for _ in range(learners)
        ]
        timing.until(formed, "the group to form")
        scorer, spent, sent = stack.enter_context(Scorer(model, brokers=bench.brokers)), [], 0
        for more in (max(count // 10, 12_000), count, count, count):
            # Stopped while the topic fills, the learners meet the same backlog however many they are.
            for each in group:
                each.suspend()
            try:
                topics.fill(bench, topic, islice(cycle(values), more))
            finally:
                for each in group:
                    each.resume()
            status = scorer.wait(300, events=(sent := sent + more))
            spent.append(sum(sum(each.cpu_times()[:2]) for each in group))
    agreement.same_numbers("events learned", status.events, sent)
    return max(min(after - before for before, after in pairwise(spent)), 0.01) / count * 1e6


def capacity(bench: Bench) -> Iterator[Result]:
    """A thousand partitions and a thousand scorers"""
    values = streams.records(streams.numbers(1000).events())
    topic = topics.fill(bench, topics.create(bench, _MEASURED), values * _MEASURED)
    (learning := topics.Learning(bench, topic))()
    with closing(open_log(bench.brokers)) as log:
        (follower := Follower(log, learning.name)).catch_up()
    snapshots = follower.replica.whole
    records = [record for snapshot in snapshots for record in snapshot.records()]

    def read() -> int:
        replica = Replica()
        for record in records:
            replica.add(*record)
        replica.settle()
        return len(replica.whole)

    steps = {
        "write a snapshot": lambda: len([snapshot.records() for snapshot in snapshots]),
        "read a snapshot": read,
        "merge a snapshot": lambda: Served(merge(snapshots)) and len(snapshots),
    }
    size, costs = sum(len(key) + len(value) for key, value in records) // _MEASURED, bench.race(steps, 5)
    yield Figure("Measured: a snapshot", size / 1000, "kB")
    yield from (Figure(f"Measured: CPU to {step}", cost, "µs") for step, cost in costs.items())
    yield from _on_paper(size, *(cost / 1e6 for cost in costs.values()))


def _on_paper(size: int, write: float, read: float, merge: float) -> Iterator[Result]:
    """With every partition busy, so that each shard publishes as often as it may."""
    interval = publisher.interval(size, PARTITIONS // LEARNERS, PARTITIONS // LEARNERS)
    rate = PARTITIONS / interval
    yield Figure(f"A shard publishes every, with {LEARNERS} learners", 1000 * interval, "ms")
    yield Figure("Learners' CPU to write snapshots", rate * write, "cores")
    yield Figure("Into the model topic, and out to each reader", rate * size / 1e6, "MB/s")
    yield Figure("Out of the model topic's leader", rate * size * (SCORERS + LEARNERS) / 1e9, "GB/s")
    yield Figure("Readers that one 10 Gbit/s link can feed", int(1.25e9 / (rate * size)), "")
    yield Figure("A scorer's CPU for each new model", 1000 * PARTITIONS * (read + merge), "ms")
