"""Any records, in any order of reading, with restarts anywhere: the shard against the dictionary oracle."""

import random
from collections import Counter

import pytest

from bayou.join import clock, spill, table
from tests.join import oracle
from tests.join.oracle import Sent
from tests.join.rig import EVENTS, LABELS, START, Rig

WINDOW = 20


@pytest.fixture(autouse=True)
def small_scale(monkeypatch):
    monkeypatch.setattr(clock, "BLOCK", 3)
    monkeypatch.setattr(clock, "PATIENCE", 0)
    monkeypatch.setattr(spill, "BLOCK", 256)
    monkeypatch.setattr(spill, "RESIDENT_BYTES", 0)
    monkeypatch.setattr(table, "_RUN", 7)
    monkeypatch.setattr(table, "_SMALLEST", 4)


class Schedule:
    """Two rigs get the same records and ticks, and only the second is ever restarted."""

    def __init__(self, seed, **settings):
        self.random = random.Random(seed)
        self.partitions = self.random.randint(1, 3), self.random.randint(1, 3)
        self.rigs = [Rig(WINDOW, self.partitions, **settings) for _ in range(2)]
        self.time, self.sent = 0, {}
        self.events, self.labels, self.settled = [], [], {}
        self.horizon = self.label_horizon = -(10**9)

    def run(self, steps):
        for _ in range(steps):
            self.random.choices([self.write, self.poll, self.wait, self.restart], [5, 6, 2, 1])[0]()
            yield

    def write(self):
        for _ in range(self.random.randint(1, 6)):
            self.time += self.random.choice([0, 0, 1, 2])
            (skew,) = self.random.choices([0, self.random.randint(-45, 45), -5000, 5000], [70, 26, 2, 2])
            of_labels = self.random.random() < 0.5
            id = str(self.random.choice([0, self.time // 9, self.time // 2 + self.random.randint(-9, 9)]))
            x = None if of_labels else self.random.randint(2, 99) / 2
            label = self.random.choice("abc") if of_labels or self.random.random() < 0.1 else None
            where = LABELS if of_labels else EVENTS, self.random.randrange(self.partitions[of_labels])
            for rig in self.rigs:
                offset = rig.write(where[0], self.time + skew, {"id": id, "x": x, "label": label}, where[1])
            self.sent[*where, offset] = Sent(self.time + skew, of_labels, where[1], offset, id, x, label)

    def poll(self):
        if unread := sorted(set(self.rigs[0].unread()) & set(self.rigs[1].unread())):
            partition, size = self.random.choice(unread), self.random.randint(1, 12)
            start = self.rigs[0].cursor[partition]
            for rig in self.rigs:
                rig.poll(partition, size)
            for offset in range(start, rig.cursor[partition]):
                self.arrive(self.sent[*partition, offset])

    def wait(self):
        seconds = self.random.choice([20, 40])
        first, second = (rig.wait(seconds).snapshot().header.join for rig in self.rigs)
        assert first == second
        horizon, label_horizon = (first[key] / clock.SECOND - START for key in ("horizon", "label_horizon"))
        assert horizon - WINDOW <= label_horizon <= horizon
        self.settled |= {event: fate for event, fate in self.fates().items() if event.time < horizon}
        self.events = [event for event in self.events if event.time >= horizon]
        self.labels = [label for label in self.labels if label.time >= label_horizon]
        self.horizon, self.label_horizon = horizon, label_horizon

    def restart(self):
        steady, rig = self.rigs
        rig.restart()
        rig.shard._goals = steady.shard._goals  # A new learner would look at the log's ends, and wait longer.
        while rig.shard.rereading:
            rig.poll(self.random.choice(rig.unread()), self.random.randint(1, 30))
            if self.random.random() < 0.05:
                self.restart()

    def arrive(self, record):
        if record.label and record.time >= self.label_horizon:
            self.labels.append(record)
        if not record.of_labels and record.time >= self.horizon:
            self.events.append(record)
        elif not record.of_labels:
            self.settled[record] = record.label or oracle.PENDING

    def fates(self):
        return self.settled | oracle.fates(self.events, self.labels, WINDOW)


@pytest.mark.parametrize("seed", range(25))
def test_every_snapshot_is_what_the_rules_give(seed):
    schedule = Schedule(seed)
    for _ in schedule.run(150):
        steady, restarted = (rig.snapshot() for rig in schedule.rigs)
        assert restarted.header == steady.header
        oracle.assert_follows(restarted.model, restarted.header.counts, schedule.fates())
    assert schedule.settled


@pytest.mark.parametrize("seed", range(5))
def test_restarts_change_nothing_in_a_model_that_cannot_unlearn(seed):
    schedule = Schedule(seed, adaptive=True)
    for _ in schedule.run(150):
        steady, restarted = (rig.snapshot() for rig in schedule.rigs)
        assert (restarted.header, restarted.model.class_counts) == (steady.header, steady.model.class_counts)
        counts = Counter(restarted.header.counts)
        assert sum(counts[key] for key in ("learned", "pending", "expired", "repeated")) == len(
            schedule.fates()
        )
        assert counts["learned"] == sum(restarted.model.class_counts.values())
