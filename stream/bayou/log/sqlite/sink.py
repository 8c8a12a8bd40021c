"""Appending to the embedded log, and compacting it on the way."""

import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterator

from bayou.log.protocol import LogError, MissingTopic, Partition
from bayou.log.sqlite.blocks import pack
from bayou.log.sqlite.database import BUSY_SECONDS, Database
from bayou.log.writer import Outgoing, turns

TOMBSTONE_OFFSETS = 1000
"""A tombstone stays while this many more records are written, so that followers see it."""


class SqliteSink:
    max_record_bytes = 64 << 20
    patience = BUSY_SECONDS

    def __init__(self, database: Database) -> None:
        self._database = database
        self._turns: defaultdict[str, Iterator[int]] = defaultdict(turns)

    def partitions(self, topic: str) -> int:
        with self._database.read() as db:
            return self._describe(db, topic)[0]

    def write(self, records: list[Outgoing], deadline: float) -> None:
        by_topic = defaultdict(list)
        for record in records:
            by_topic[record[0]].append(record)
        with self._database.write() as db:
            for topic, group in by_topic.items():
                partitions, compact = self._describe(db, topic)
                for number, run in self._route(topic, group, partitions).items():
                    (_overwrite if compact else _append)(db, Partition(topic, number), run)

    def close(self) -> None:
        self._database.close()

    def _describe(self, db: sqlite3.Connection | None, topic: str) -> tuple[int, bool]:
        row = db and db.execute("SELECT partitions, compact FROM topics WHERE name = ?", [topic]).fetchone()
        if not row:
            raise MissingTopic(topic, self._database)
        return row[0], bool(row[1])

    def _route(self, topic: str, records: list[Outgoing], partitions: int) -> dict[int, list[Outgoing]]:
        if partitions == 1:
            return {0: records}
        runs, turn = defaultdict(list), self._turns[topic]
        for record in records:
            number, key = record[1], record[2]
            if number is None:
                number = (next(turn) if key is None else zlib.crc32(key)) % partitions
            runs[number].append(record)
        return runs


def _append(db: sqlite3.Connection, partition: Partition, records: list[Outgoing]) -> None:
    block = pack(records)
    size = sum(map(len, block))
    end = _advance(db, partition, len(records), size)
    db.execute(
        "INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, NULL, 0, ?, ?, ?, ?)", (*partition, end, size, *block)
    )


def _overwrite(db: sqlite3.Connection, partition: Partition, records: list[Outgoing]) -> None:
    end = _advance(db, partition, len(records), 0)
    for after, record in enumerate(records, end - len(records) + 1):
        _, _, key, value, _, _ = record
        if key is None:
            raise LogError(f"topic {partition.topic!r} is compacted, so every record needs a key")
        block = pack([record])
        db.execute(
            "INSERT OR REPLACE INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*partition, after, sum(map(len, block)), key, value is None, *block),
        )
    db.execute(
        "DELETE FROM blocks INDEXED BY tombstones "
        "WHERE topic = ? AND number = ? AND end_offset <= ? AND tombstone",
        (*partition, end - len(records) - TOMBSTONE_OFFSETS),
    )


def _advance(db: sqlite3.Connection, partition: Partition, count: int, size: int) -> int:
    where = "WHERE topic = ? AND number = ?"
    db.execute(
        f"UPDATE partitions SET end_offset = end_offset + ?, size = size + ? {where}",
        (count, size, *partition),
    )
    return int(db.execute(f"SELECT end_offset FROM partitions {where}", partition).fetchone()[0])
