"""The file: its schema and version, and connections that are safe across threads and forks."""

import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock

from bayou.log.protocol import LogError, LogUnavailable

VERSION = 1
APPLICATION_ID = int.from_bytes(b"BAYU")
BUSY_SECONDS = 30.0

SCHEMA = f"""
BEGIN;
CREATE TABLE topics (
    name TEXT PRIMARY KEY, id TEXT NOT NULL, partitions INTEGER NOT NULL, compact INTEGER NOT NULL
) WITHOUT ROWID;
CREATE TABLE partitions (
    topic TEXT, number INTEGER,
    start_offset INTEGER NOT NULL DEFAULT 0,
    end_offset INTEGER NOT NULL DEFAULT 0,
    size INTEGER NOT NULL DEFAULT 0,  -- bytes held; not kept for compacted topics, which are never trimmed
    PRIMARY KEY (topic, number)
) WITHOUT ROWID;
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY, topic TEXT NOT NULL, number INTEGER NOT NULL, end_offset INTEGER NOT NULL,
    size INTEGER NOT NULL,
    compact_key BLOB,  -- in a compacted topic a block is one record, which the next with its key replaces
    tombstone INTEGER NOT NULL,
    layout BLOB NOT NULL, keys BLOB NOT NULL, headers BLOB NOT NULL, payloads BLOB NOT NULL
);
CREATE UNIQUE INDEX blocks_by_offset ON blocks (topic, number, end_offset);
CREATE UNIQUE INDEX blocks_by_key ON blocks (topic, number, compact_key) WHERE compact_key IS NOT NULL;
CREATE INDEX tombstones ON blocks (topic, number, end_offset) WHERE tombstone;
CREATE TABLE progress (
    topic TEXT, number INTEGER, name TEXT, committed INTEGER, released INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (topic, number, name)
) WITHOUT ROWID;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
COMMIT;
"""

_databases: weakref.WeakSet["Database"] = weakref.WeakSet()
_forking = threading.RLock()
_held: list["Database"] = []


class Database:
    """One connection, made on demand."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self._path = home / "log.sqlite"
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._inode: int | None = None
        with _forking:
            _databases.add(self)

    def __str__(self) -> str:
        return f"the embedded log at {self.home}"

    @contextmanager
    def read(self) -> Iterator[sqlite3.Connection | None]:
        """One consistent view, or None while there is no log: looking creates nothing."""
        with self._lock, self._explained():
            if (connection := self._connect()) is None:
                yield None
                return
            with connection:
                connection.execute("BEGIN")
                yield connection

    @contextmanager
    def write(self, *, create: bool = False) -> Iterator[sqlite3.Connection]:
        """One transaction, on disk by the end of the block."""
        with self._lock, self._explained():
            if create and self._connect() is None:
                self._create()
            if (connection := self._connect()) is None:
                raise LogError(f"{self} has been removed")
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                yield connection

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = self._inode = None

    def _connect(self) -> sqlite3.Connection | None:
        # SQLite would go on writing to a file that has been deleted, where nobody can read it.
        try:
            inode = self._path.stat().st_ino
        except FileNotFoundError:
            inode = None
        if inode != self._inode:
            self.close()
        if self._connection is None and inode is not None:
            connection = self._open("rw")
            try:
                if self._has_schema(connection):
                    connection.execute("PRAGMA synchronous = FULL")
                    connection.execute("PRAGMA secure_delete = FAST")
                    connection.execute(f"PRAGMA journal_size_limit = {16 << 20}")
                    self._connection, self._inode = connection, inode
            finally:
                if self._connection is None:
                    connection.close()
        return self._connection

    def _open(self, mode: str) -> sqlite3.Connection:
        uri = f"{self._path.as_uri()}?mode={mode}"
        return sqlite3.connect(
            uri, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )

    def _has_schema(self, connection: sqlite3.Connection) -> bool:
        application, version, tables = connection.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and application != APPLICATION_ID:
            raise LogError(f"{self._path} is not a Bayou log; set BAYOU_HOME to another folder")
        if version > VERSION:
            raise LogError(f"{self} has format {version}, from a later release; upgrade Bayou to open it")
        return bool(tables)

    def _create(self) -> None:
        self.home.mkdir(parents=True, exist_ok=True)
        # SQLite does not wait for a rival when it changes the journal mode.
        with FileLock(self.home / "create.lock", BUSY_SECONDS), closing(self._open("rwc")) as connection:
            if not self._has_schema(connection):
                connection.execute("PRAGMA page_size = 16384")
                connection.execute("PRAGMA journal_mode = WAL")
                connection.executescript(SCHEMA)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_PROTOCOL):
                raise LogUnavailable(f"cannot use {self} at present: {error}") from error
            raise LogError(f"cannot use {self}: {error}; BAYOU_HOME chooses the folder") from error


def _disconnect_all() -> None:
    """A child that inherits an open connection believes it holds the parent's file locks, even on a new one.

    So none crosses a fork; the parent reconnects on demand.
    """
    _forking.acquire()
    for database in list(_databases):
        database._lock.acquire()
        _held.append(database)
        database.close()


def _resume_all() -> None:
    while _held:
        _held.pop()._lock.release()
    _forking.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_disconnect_all, after_in_parent=_resume_all, after_in_child=_resume_all)
