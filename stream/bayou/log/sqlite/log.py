"""Topics of the embedded log."""

import uuid
from pathlib import Path

from bayou.log.protocol import (
    Bounds,
    Cursor,
    LogError,
    Member,
    MissingTopic,
    Topic,
    Writer,
    check_partition_count,
    check_topic_name,
)
from bayou.log.resource import Resource
from bayou.log.sqlite.cursor import SqliteCursor, SqliteMember, read_bounds
from bayou.log.sqlite.database import Database
from bayou.log.sqlite.sink import SqliteSink
from bayou.log.writer import BufferedWriter


class SqliteLog(Resource):
    def __init__(self, home: Path) -> None:
        super().__init__()
        self._database = Database(home)

    def __str__(self) -> str:
        return str(self._database)

    def topic(self, name: str) -> Topic | None:
        found = self._find(name)
        return found[0] if found else None

    def ensure_topic(self, name: str, partitions: int = 1, *, compact: bool = False) -> Topic:
        check_partition_count(partitions)
        while (found := self._find(name)) is None:
            with self._database.write(create=True) as db:
                row = (name, str(uuid.uuid4()), partitions, compact)
                if db.execute("INSERT OR IGNORE INTO topics VALUES (?, ?, ?, ?)", row).rowcount:
                    numbers = [(name, number) for number in range(partitions)]
                    db.executemany("INSERT INTO partitions (topic, number) VALUES (?, ?)", numbers)
        topic, compacted = found
        if compact and not compacted:
            raise LogError(f"topic {name!r} in {self} is not compacted, so it cannot hold a model")
        return topic

    def bounds(self, topic: str) -> list[Bounds]:
        self._check_open()
        with self._database.read() as db:
            if db and (bounds := read_bounds(db, topic)):
                return bounds
        raise MissingTopic(topic, self)

    def writer(self, *, in_order: bool = False) -> Writer:
        return self._adopt(BufferedWriter(SqliteSink(self._connection()), in_order))

    def cursor(self) -> Cursor:
        return self._adopt(SqliteCursor(self._connection()))

    def join(self, group: str, topic: str) -> Member:
        if (found := self.topic(topic)) is None:
            raise MissingTopic(topic, self)
        return self._adopt(SqliteMember(self._connection(), group, found))

    def _connection(self) -> Database:
        self._check_open()
        return Database(self._database.home)

    def _find(self, name: str) -> tuple[Topic, bool] | None:
        self._check_open()
        check_topic_name(name)
        query = "SELECT partitions, id, compact FROM topics WHERE name = ?"
        with self._database.read() as db:
            row = db and db.execute(query, [name]).fetchone()
        return (Topic(name, row[0], row[1]), bool(row[2])) if row else None

    def _release(self) -> None:
        self._database.close()
