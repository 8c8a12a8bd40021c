"""The service's seeded crashes, zombies, rebalances and compaction, over the real joined worker.

python -m tests.join.simulation [FIRST_SEED] END_SEED
"""

import json
import logging
import sys
from collections import Counter
from datetime import timedelta
from unittest.mock import patch

from bayou import snapshot, worker
from bayou.join import clock, member
from bayou.join.worker import JoinedWorker
from bayou.log.protocol import Partition
from bayou.plan import Plan
from bayou.settings import Settings
from tests.join import oracle
from tests.join.oracle import Sent
from tests.service import simulation
from tests.service.simulated_log import Stored
from tests.service.simulation import EVENTS, MODEL, REJECTS_TOPIC

LABELS, WINDOW, JUNK = "labels", 12, b"\xff junk"
SETTINGS = Settings(id="id", time="at", labels_topic=LABELS, label_window=timedelta(seconds=WINDOW))


class World(simulation.World):
    """No record is written late, so each snapshot must be the join of all that is below its offsets."""

    def __init__(self, seed):
        super().__init__(seed)
        self.topics[LABELS] = [Stored() for _ in range(self.random.randint(1, 3))]
        self.plan = Plan(EVENTS, MODEL, SETTINGS)
        self.time, self.sent, self.rank = 0, {}, (0, 0)

    def produce(self):
        for _ in range(self.random.randint(1, 12)):
            self.time += self.random.choice([0, 0, 1])
            topic, kind = self.random.choice([EVENTS, LABELS]), self.random.random()
            number = self.random.randrange(len(self.topics[topic]))
            stored = self.topics[topic][number]
            if kind < 0.03:
                stored.end += 1  # as a transaction marker leaves it
            elif kind < 0.08:
                stored.append(b"key", self.random.choice([JUNK, None]))
            else:
                id = self.time // 2 + self.random.randint(-5, 5)
                x = None if topic == LABELS else self.random.uniform(2, 9)
                label = self.random.choice("abc") if topic == LABELS or kind > 0.9 else None
                record = Sent(self.time, topic == LABELS, number, stored.end, str(id), x, label)
                self.sent[Partition(topic, number), stored.end] = record
                stored.append(None, json.dumps({"id": id, "at": self.time, "x": x, "label": label}).encode())

    def add_partition(self):
        self.topics[self.random.choice([EVENTS, LABELS])].append(Stored())
        self.rebalance()

    def score(self):
        self.scorer.catch_up()
        if status := self.scorer.status():
            self.check_fold(status.model, status.counts, status.positions)
            self.served = status.generation, status.positions

    def heal(self):
        self.calm = True
        self.start()
        self.wake()
        while self.strays:
            self.deliver(self.strays)
        ends = {Partition(t, n): each.end for t in (EVENTS, LABELS) for n, each in enumerate(self.topics[t])}
        for _ in range(200):
            self.now += 2
            for process in self.processes:
                process.step()
                process.log.flush()
            self.score()
            if self.cold_replica().current and self.served[1] == ends:
                return
        raise AssertionError(f"the model stands at {self.served} and the topics end at {ends}")

    def released(self, offsets):
        self.happened["let go"] += any(offsets.values())

    def check_durable(self):
        """A reader that starts now finds a true snapshot, no worse than before, and the rejects for it."""
        replica = self.cold_replica()
        if replica.generation and (best := replica.best(replica.generation).get(0)):
            assert (replica.generation.number, best.header.rank) >= self.rank
            self.rank = replica.generation.number, best.header.rank
            offsets = {each.partition: each.offset for each in best.header.positions}
            self.check_fold(best.model, Counter(best.header.counts), offsets)
            assert set(self.junk_below(offsets)) <= {
                each.key for each in self.topics[REJECTS_TOPIC][0].records
            }

    def junk_below(self, offsets):
        return [
            f"{topic}/{number}/{record.offset}".encode()
            for (topic, number), offset in offsets.items()
            for record in self.topics[topic][number].records
            if record.offset < offset and record.value == JUNK
        ]

    def check_fold(self, model, counts, offsets):
        records = [record for (key, offset), record in self.sent.items() if offset < offsets.get(key, 0)]
        oracle.assert_follows(model, counts, oracle.fates_of(records, WINDOW))
        assert counts["rejected"] == len(self.junk_below(offsets))
        assert counts["labels"] == sum(record.of_labels for record in records)


def simulate(seeds, steps=200):
    with (
        patch.object(simulation, "Worker", JoinedWorker),
        patch.object(snapshot, "CHUNK_BYTES", 1500),
        patch.object(worker, "YOUNG", range(4, 16)),
        patch.object(member, "_HEED", 0),
        patch.multiple(clock, BLOCK=4, PATIENCE=0, TICK=clock.SECOND),
    ):
        return simulation.run_each(World, seeds, steps)


if __name__ == "__main__":
    logging.disable()
    print("Every schedule holds:", dict(simulate(range(*map(int, sys.argv[1:])))))
