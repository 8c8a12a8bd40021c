"""Reading the embedded log, alone or as a group's one member."""

import hashlib
import heapq
import sqlite3
import time
from collections.abc import Mapping
from contextlib import closing

from filelock import FileLock, Timeout

from bayou.log.protocol import POLL_BYTES, Bounds, GroupBusy, OffsetOutOfRange, Partition, Records, Topic
from bayou.log.resource import Resource
from bayou.log.sqlite.blocks import unpack
from bayou.log.sqlite.database import Database

RUN_BYTES = 2 << 20
NAP_SECONDS = 0.01
RETAINED_BYTES = 1 << 30
"""A topic keeps this much even after every group has released it, for a reset or a second model."""


def read_bounds(db: sqlite3.Connection, topic: str) -> list[Bounds]:
    query = "SELECT start_offset, end_offset FROM partitions WHERE topic = ? ORDER BY number"
    return [Bounds(*row) for row in db.execute(query, [topic])]


class SqliteCursor(Resource):
    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database
        self._positions: dict[Partition, int] = {}

    def seek(self, partition: Partition, offset: int) -> None:
        self._positions[partition] = int(offset)

    def pause(self, partition: Partition) -> None:
        self._positions.pop(partition, None)

    def poll(self, timeout: float) -> list[Records]:
        self._check_open()
        deadline = time.monotonic() + timeout
        while True:
            with self._database.read() as db:
                found = self._gather(db) if db else []
            for records in found:
                # Moving to the back of the line keeps one busy partition from starving the others.
                del self._positions[records.partition]
                self._positions[records.partition] = records.next_offset
            if found or (left := deadline - time.monotonic()) <= 0:
                return found
            time.sleep(min(NAP_SECONDS, left))

    def _gather(self, db: sqlite3.Connection) -> list[Records]:
        bounds = {topic: read_bounds(db, topic) for topic in {each.topic for each in self._positions}}
        found, total = [], 0
        for partition, position in self._positions.items():
            if partition.number >= len(bounds[partition.topic]):
                continue
            start, end = bounds[partition.topic][partition.number]
            if not start <= position <= end:
                raise OffsetOutOfRange(partition, position)
            if position < end and total < POLL_BYTES:
                records, size = _read(db, partition, position, end)
                found.append(records)
                total += size
        return found

    def _release(self) -> None:
        self._database.close()


def _read(db: sqlite3.Connection, partition: Partition, position: int, end: int) -> tuple[Records, int]:
    query = """SELECT end_offset, size, layout, keys, headers, payloads FROM blocks
               WHERE topic = ? AND number = ? AND end_offset > ? ORDER BY end_offset"""
    ends, blocks, total = [], [], 0
    with closing(db.execute(query, (*partition, position))) as rows:
        for row in rows:
            ends.append(row[0])
            blocks.append(row[2:])
            total += row[1]
            if total >= RUN_BYTES:
                end = row[0]
                break
    return unpack(partition, ends, blocks, position, end), total


class SqliteMember(SqliteCursor):
    def __init__(self, database: Database, group: str, topic: Topic) -> None:
        super().__init__(database)
        self._group = group
        name = hashlib.sha256(group.encode()).hexdigest()[:16]
        self._lock = FileLock(database.home / f"group-{name}.lock", thread_local=False)
        try:
            # A short wait lets a restart follow a process that is still dying.
            self._lock.acquire(timeout=1)
        except Timeout:
            raise GroupBusy(
                f"group {group!r} already has a running member on {database}, which takes one learner per "
                "model; stop that one, or use Kafka (--brokers) to run several"
            ) from None
        partitions = frozenset(Partition(topic.name, number) for number in range(topic.partitions))
        self._fresh: frozenset[Partition] | None = partitions
        try:
            with database.write() as db:
                self._enrol(db, topic.name)
        except BaseException:
            self.close()
            raise

    def assignment(self) -> frozenset[Partition] | None:
        fresh, self._fresh = self._fresh, None
        return fresh

    def poll(self, timeout: float) -> list[Records]:
        return super().poll(0 if self._fresh else timeout)

    def seek(self, partition: Partition, offset: int) -> None:
        super().seek(partition, offset)
        # A group that goes back, as after a reset, needs again what it had released.
        self._record("released = min(released, ?)", {partition: offset})

    def committed(self, partition: Partition) -> int | None:
        self._check_open()
        query = "SELECT committed FROM progress WHERE topic = ? AND number = ? AND name = ?"
        with self._database.read() as db:
            row = db and db.execute(query, (*partition, self._group)).fetchone()
        return row[0] if row else None

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        self._record("committed = ?", offsets)

    def release(self, offsets: Mapping[Partition, int]) -> None:
        self._record("released = ?", offsets)

    def _record(self, change: str, offsets: Mapping[Partition, int]) -> None:
        self._check_open()
        with self._database.write() as db:
            topics = {partition.topic for partition in offsets}
            for topic in topics:
                self._enrol(db, topic)
            db.executemany(
                f"UPDATE progress SET {change} WHERE topic = ? AND number = ? AND name = ?",
                [(int(offset), *partition, self._group) for partition, offset in offsets.items()],
            )
            for topic in topics:
                _trim(db, topic)

    def _enrol(self, db: sqlite3.Connection, topic: str) -> None:
        """From now on the group holds back all of this topic that it has not released."""
        db.execute(
            "INSERT OR IGNORE INTO progress (topic, number, name) "
            "SELECT topic, number, ? FROM partitions WHERE topic = ?",
            (self._group, topic),
        )

    def _release(self) -> None:
        super()._release()
        self._lock.release()


def _trim(db: sqlite3.Connection, topic: str) -> None:
    """Drop the oldest blocks that every group has released, down to the retained size."""
    excess = db.execute("SELECT total(size) FROM partitions WHERE topic = ?", [topic]).fetchone()[0]
    excess -= RETAINED_BYTES
    if excess <= 0:
        return
    floors = db.execute("SELECT number, min(released) FROM progress WHERE topic = ? GROUP BY number", [topic])
    query = """SELECT id, number, end_offset, size FROM blocks
               WHERE topic = ? AND number = ? AND end_offset <= ? ORDER BY end_offset"""
    released = [db.execute(query, (topic, *floor)) for floor in floors.fetchall()]
    doomed = []
    for block in heapq.merge(*released):
        if (excess := excess - block[3]) < 0:
            break
        doomed.append(block)
    for rows in released:
        rows.close()
    for block_id, number, end, size in doomed:
        db.execute("DELETE FROM blocks WHERE id = ?", [block_id])
        db.execute(
            "UPDATE partitions SET start_offset = ?, size = size - ? WHERE topic = ? AND number = ?",
            (end, size, topic, number),
        )
