"""A log in memory that is as hostile as the protocol allows. Every call may be where the world moves on."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bayou.log.protocol import Bounds, DeliveryFailed, Partition, Records, Topic
from bayou.spans import Spans


class Record(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None
    headers: list


@dataclass
class Stored:
    records: list[Record] = field(default_factory=list)
    end: int = 0

    def append(self, key, value, headers=()):
        self.records.append(Record(self.end, key, value, list(headers)))
        self.end += 1

    def compact(self, drop_tombstones):
        last = {record.key: record for record in self.records}
        kept = (record for record in self.records if last[record.key] is record)
        self.records = [record for record in kept if record.value is not None or not drop_tombstones]


class Connection:
    """One process's view of `world.topics`. `interrupt` is called wherever a real log would be waited for."""

    def __init__(self, world, interrupt=lambda: None):
        self.world, self.interrupt = world, interrupt
        self.member = None
        self.unsent = []

    def topic(self, name):
        self.interrupt()
        return Topic(name, len(self.world.topics[name]), name) if name in self.world.topics else None

    def ensure_topic(self, name, partitions=1, *, compact=False):
        self.world.topics.setdefault(name, [Stored() for _ in range(partitions)])

    def bounds(self, topic):
        self.interrupt()
        return [Bounds(0, stored.end) for stored in self.world.topics[topic]]

    def writer(self):
        return self

    def send(self, topic, value, *, key=None, partition=None, headers=()):
        self.unsent.append((topic, key, value, headers))

    def flush(self):
        """Records land in any order. Those of a flush that fails may yet land, at any time, or never."""
        while self.unsent:
            self.interrupt()
            if self.world.chance("failed flush"):
                self.abandon()
                raise DeliveryFailed("simulated")
            self.world.deliver(self.unsent)

    def abandon(self):
        self.world.strays += [record for record in self.unsent if self.world.random.random() < 0.5]
        self.unsent.clear()

    def cursor(self):
        return Cursor(self)

    def join(self, group, topic):
        self.member = Cursor(self)
        self.world.rebalance()
        return self.member


class Cursor:
    def __init__(self, connection):
        self.connection = connection
        self.positions = {}
        self.offered = self.fresh = None

    def seek(self, partition, offset):
        self.positions[partition] = offset

    def pause(self, partition):
        self.positions.pop(partition, None)

    def poll(self, timeout):
        self.connection.interrupt()
        if self.offered is not None:
            self.positions, self.fresh, self.offered = {}, self.offered, None
        return [records for partition in self.positions if (records := self._read(partition)) is not None]

    def _read(self, partition: Partition):
        world, position = self.connection.world, self.positions[partition]
        stored = world.topics[partition.topic][partition.number]
        if position >= stored.end:
            return None
        self.positions[partition] = stop = min(stored.end, position + world.random.randint(1, 40))
        found = [record for record in stored.records if position <= record.offset < stop]
        offsets, keys, values, headers = zip(*found, strict=True) if found else ((),) * 4
        offsets = np.array(offsets, np.int64)
        return Records(partition, offsets, offsets * 1000, Spans.of(keys), Spans.of(values), headers, stop)

    def assignment(self):
        fresh, self.fresh = self.fresh, None
        return fresh

    def commit(self, offsets):
        self.connection.interrupt()

    def release(self, offsets):
        self.connection.world.released(offsets)
