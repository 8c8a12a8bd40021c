"""A joined shard on a log of lists, with a manual clock, so that a test chooses what is read when."""

import json
from collections import defaultdict
from datetime import timedelta

import numpy as np

from bayou.events import Reader
from bayou.join.shard import JoinedShard
from bayou.log.protocol import Partition, Records
from bayou.quality import Quality
from bayou.settings import Settings
from bayou.snapshot import Generation, Header, Snapshot
from bayou.spans import Spans

EVENTS, LABELS = "events", "labels"
START = 1_700_000_000
"""Times in these tests are seconds from here."""


class Rig:
    def __init__(self, window=100, partitions=(1, 1), **settings):
        window = timedelta(seconds=window)
        self.settings = Settings(**{"id": "id", "labels_topic": LABELS, "label_window": window} | settings)
        self.log = defaultdict(list)
        self.now = START + 10_000_000.0
        self.rejects = {}
        generation = Generation(1, "g", {EVENTS: "e", LABELS: "l"}, self.settings.plain())
        header = Header(generation=generation, shard=0, shards=1, written=0.0)
        self.shard = JoinedShard(
            Snapshot(header, self.settings.new_model(), Quality()), Reader(self.settings)
        )
        for topic, count in zip((EVENTS, LABELS), partitions, strict=True):
            for number in range(count):
                self.shard.include(Partition(topic, number), 0)
        self.cursor = {}

    def write(self, topic, time, value, partition=0):
        value = json.dumps(value).encode() if isinstance(value, dict) else value
        stored = self.log[Partition(topic, partition)]
        stored.append((round(1000 * (START + time)), value))
        return len(stored) - 1

    def event(self, time, id, x=1.5, partition=0, **fields):
        return self.write(EVENTS, time, {"id": id, "x": x, **fields}, partition)

    def label(self, time, id, y, partition=0, **fields):
        return self.write(LABELS, time, {"id": id, "label": y, **fields}, partition)

    def unread(self):
        """The partitions that the shard wants and that have something for it."""
        self.cursor |= self.shard.steer()
        return [key for key, at in self.cursor.items() if at is not None and at < len(self.log[key])]

    def poll(self, partition, size=10_000):
        start = self.cursor[partition]
        stamps, values = zip(*self.log[partition][start : start + size], strict=True)
        self.cursor[partition] = stop = start + len(values)
        keys, offsets = Spans.of([None] * len(values)), np.arange(start, stop)
        records = Records(partition, offsets, np.array(stamps), keys, Spans.of(values), [], stop)
        for row, fault in self.shard.learn(records, slice(0, len(values)), None, self.now).items():
            assert (*partition, start + row) not in self.rejects
            self.rejects[*partition, start + row] = str(fault)
        self.shard.audit(self.lost)

    def lost(self, events):
        raise AssertionError(f"{events} learned events were not found again")

    def read(self, *topics):
        """Read these topics to their ends, one after the other; by default the events and then the labels."""
        for topic in topics or (EVENTS, LABELS):
            while waiting := [key for key in self.unread() if key.topic == topic or self.shard.rereading]:
                self.poll(waiting[0])
        return self

    def wait(self, seconds):
        """Let the wall clock run, with a few ticks."""
        for _ in range(4):
            self.now += seconds / 4
            self.shard.survey({key: len(self.log[key]) for key in self.shard.offsets}, self.now)
        return self

    def snapshot(self):
        return Snapshot.decode(self.shard.snapshot(1, self.now).encode())

    def restart(self):
        self.shard = JoinedShard(self.snapshot(), Reader(self.settings))
        return self

    @property
    def classes(self):
        return self.snapshot().model.class_counts

    @property
    def counts(self):
        return self.snapshot().header.counts

    @property
    def resumes(self):
        return [position.resume for position in self.snapshot().header.positions]
