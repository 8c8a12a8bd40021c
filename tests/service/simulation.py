"""Seeded schedules of crashes, zombies, reordering and compaction, over the real worker, shards and replica.

python -m tests.service.simulation --schedules 3000 [--plant seek-too-far]
"""

import argparse
import json
import logging
import math
import random
from collections import Counter
from contextlib import nullcontext, suppress
from unittest.mock import patch

from bayou import operations, snapshot, worker
from bayou.follower import Follower, NoModel
from bayou.log.protocol import DeliveryFailed, Partition
from bayou.plan import Plan, Seed
from bayou.replica import Replica
from bayou.worker import Worker
from bayou_core.model import BayesianNB
from tests.service.faults import PLANTED
from tests.service.simulated_log import Connection, Stored

EVENTS, MODEL = "events", "m"
MODEL_TOPIC, REJECTS_TOPIC = "bayou.m.model", "bayou.m.rejects"
SEED_EVENT = {"x": 3.5, "label": "seeded"}
ODDS = {"crash": 0.004, "failed flush": 0.004, "pause": 0.03}


class Crash(BaseException):
    pass


class Process:
    """A learner. A zombie has been thrown out of its group without knowing, and goes on as it was."""

    def __init__(self, world):
        self.world, self.log = world, Connection(world, self.interrupt)
        self.worker = None
        self.zombie = self.running = False

    def interrupt(self):
        if self.world.chance("crash"):
            raise Crash
        if self.world.chance("pause"):
            for _ in range(self.world.random.randint(1, 3)):
                self.world.act()

    def step(self):
        self.running = True
        try:
            self.worker = self.worker or Worker(self.log, self.world.plan, lambda: self.world.now)
            self.worker.step(0)
        except DeliveryFailed:
            if self.worker:
                self.worker.forget()
        except Crash:
            self.log.abandon()
            self.world.processes.remove(self)
            self.world.rebalance()
        self.running = False


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.topics = {EVENTS: [Stored() for _ in range(self.random.randint(1, 3))]}
        self.first_partitions = len(self.topics[EVENTS])
        self.plan = Plan(EVENTS, MODEL, seed=_seed() if self.random.random() < 0.3 else None)
        self.now, self.calm, self.depth = 1e6, False, 0
        self.processes, self.strays = [], []
        self.scorer = Follower(Connection(self), MODEL)
        self.served = self.durable = (0, {})
        self.happened = Counter()

    def chance(self, what):
        happens = not self.calm and self.depth < 3 and self.random.random() < ODDS[what]
        self.happened[what] += happens
        return happens

    def run(self, steps):
        self.start()
        for _ in range(steps):
            self.act()
        self.heal()

    def act(self):
        actions = {
            self.step: 40,
            self.produce: 14,
            self.compact: 8,
            self.score: 5,
            self.deliver_stray: 5,
            self.start: 4,
            self.expel: 3,
            self.wake: 1,
            self.junk: 0.5,
            self.add_partition: 0.4,
            self.reset: 0.4,
        }
        (action,) = self.random.choices(list(actions), list(actions.values()))
        self.happened[action.__name__] += 1
        self.now += self.random.choice([0.01, 0.2, 1.5])
        self.depth += 1
        action()
        self.depth -= 1

    # What can happen.

    def step(self):
        if idle := [process for process in self.processes if not process.running]:
            self.random.choice(idle).step()

    def produce(self):
        for _ in range(self.random.randint(1, 12)):
            stored, kind = self.random.choice(self.topics[EVENTS]), self.random.random()
            event = {"x": self.random.uniform(2, 9), "label": self.random.choice("abc")}
            if kind < 0.05:
                stored.end += 1  # as a transaction marker leaves it
            elif kind < 0.15:
                stored.append(b"key", self.random.choice([b"\xff junk", b'{"x": 2.5}', None]))
            else:
                stored.append(None, json.dumps(event).encode())

    def compact(self):
        if MODEL_TOPIC in self.topics:
            self.topics[MODEL_TOPIC][0].compact(drop_tombstones=self.random.random() < 0.5)
            self.check_durable()

    def score(self):
        self.scorer.catch_up()
        if status := self.scorer.status():
            self.check_fold(status)
            self.served = _no_step_back(self.served, (status.generation, status.positions))

    def deliver(self, queue):
        topic, key, value, headers = queue.pop(self.random.randrange(len(queue)))
        self.topics[topic][0].append(key, value, headers)

    def deliver_stray(self):
        if queues := [
            queue for queue in [self.strays, *(each.log.unsent for each in self.processes)] if queue
        ]:
            queue = self.random.choice(queues)
            if queue is self.strays or len(queue) > 1:  # a flush that is under way needs one left
                self.deliver(queue)

    def start(self):
        if len(self.processes) < 4:
            self.processes.append(Process(self))

    def expel(self):
        if self.processes:
            self.random.choice(self.processes).zombie = True
            self.rebalance()

    def wake(self):
        for process in self.processes:
            process.zombie = False
        self.rebalance()

    def rebalance(self):
        members = [each.log.member for each in self.processes if each.log.member and not each.zombie]
        owners = {
            Partition(EVENTS, n): self.random.choice(members or [None])
            for n in range(len(self.topics[EVENTS]))
        }
        for member in members:
            member.offered = frozenset(partition for partition, owner in owners.items() if owner is member)

    def junk(self):
        if MODEL_TOPIC in self.topics:
            self.topics[MODEL_TOPIC][0].append(self.random.randbytes(8), self.random.randbytes(20))

    def add_partition(self):
        self.topics[EVENTS].append(Stored())
        self.rebalance()

    def reset(self):
        with suppress(NoModel, DeliveryFailed):
            operations.reset(Connection(self), MODEL)

    def heal(self):
        """With the faults over, the model must come to hold everything, and its topic nothing else."""
        self.calm = True
        self.start()
        self.wake()
        while self.strays:
            self.deliver(self.strays)
        ends = {Partition(EVENTS, number): stored.end for number, stored in enumerate(self.topics[EVENTS])}
        for _ in range(100):
            self.now += 2
            for process in self.processes:
                process.step()
                process.log.flush()
            self.score()
            replica = self.cold_replica()
            if replica.current and self.served[1] == ends and not replica.obsolete(range(99)):
                return
        raise AssertionError(f"the model stands at {self.served} and the topic ends at {ends}")

    # What must hold.

    def released(self, offsets):
        """Events may be let go only once a snapshot that covers them can be read."""
        generation, durable = self.check_durable()
        ours = {each.worker._generation.number for each in self.processes if each.worker}
        events = {key: offset for key, offset in offsets.items() if key.topic == EVENTS}
        assert ours != {generation} or all(durable.get(key, 0) >= offset for key, offset in events.items())

    def cold_replica(self):
        replica = Replica()
        for record in self.topics[MODEL_TOPIC][0].records:
            replica.add(record.key, record.value)
        replica.settle()
        return replica

    def check_durable(self):
        """A reader that starts now finds all that any did before, and a reject for each bad record in it."""
        replica = self.cold_replica()
        if replica.generation is None:
            assert self.durable == (0, {})
            return self.durable
        headers = [each.header for each in replica.best(replica.generation).values()]
        offsets = {each.partition: each.offset for header in headers for each in header.positions}
        self.durable = _no_step_back(self.durable, (replica.generation.number, offsets))
        rejected = {record.key for record in self.topics[REJECTS_TOPIC][0].records}
        for partition, record in self.prefix(offsets):
            if record.value == b"\xff junk":
                assert f"{EVENTS}/{partition.number}/{record.offset}".encode() in rejected
        return self.durable

    def prefix(self, offsets):
        for partition, offset in offsets.items():
            records = self.topics[EVENTS][partition.number].records
            yield from ((partition, record) for record in records if record.offset < offset)

    def check_fold(self, status):
        """What is served is each event below its positions, once."""
        assert len(status.positions) >= self.first_partitions
        values = [record.value for _, record in self.prefix(status.positions)]
        events = [json.loads(value) for value in values if value and b"label" in value]
        events += [SEED_EVENT] if self.plan.seed else []
        assert status.classes == Counter(event["label"] for event in events)
        assert status.events == len(events)
        assert (status.rejected, status.unlabelled) == (
            values.count(b"\xff junk"),
            values.count(b'{"x": 2.5}'),
        )
        for label, count in status.classes.items():
            total = sum(event["x"] for event in events if event["label"] == label)
            assert math.isclose(status.model.statistics("x", label).mean * count, total, rel_tol=1e-9)


def _no_step_back(before, after):
    assert after[0] >= before[0]
    assert after[0] > before[0] or all(after[1].get(key, -1) >= offset for key, offset in before[1].items())
    return after


def _seed():
    model = BayesianNB()
    model.learn_one({"x": SEED_EVENT["x"]}, SEED_EVENT["label"])
    return Seed.of(model)


def run_each(new_world, seeds, steps):
    """Run one schedule for each seed, and return how often each thing happened."""
    happened = Counter()
    for seed in seeds:
        world = new_world(seed)
        try:
            world.run(steps)
        except Exception as error:
            error.add_note(f"in the schedule of seed {seed}")
            raise
        happened += world.happened
    return happened


def simulate(seeds, plant=None, steps=80):
    with (
        patch.object(snapshot, "CHUNK_BYTES", 700),
        patch.object(worker, "YOUNG", range(4, 16)),
        PLANTED[plant]() if plant else nullcontext(),
    ):
        return run_each(World, seeds, steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=3000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--plant", choices=PLANTED)
    asked = parser.parse_args()
    logging.disable()
    print(dict(simulate(range(asked.first, asked.first + asked.schedules), asked.plant)))
    print(f"All {asked.schedules:,} schedules hold.")
