"""What Bayou asks of a log. Kafka and SQLite each provide it, and one test suite holds both to it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bayou.spans import Spans
from bayou_core.errors import BadSetting, BayouError, brief

Headers = Sequence[tuple[str, bytes]]

MAX_PARTITIONS = 10_000
POLL_BYTES = 8 << 20
"""A poll stops gathering records once it has this much."""


class LogError(BayouError):
    """The log cannot do what was asked, and asking again will not help."""


class LogUnavailable(LogError):
    """The log cannot be reached at present."""


class DeliveryFailed(LogError):
    """Records that were sent are not known to be in the log."""


class MissingTopic(LogError):
    def __init__(self, topic: str, log: object) -> None:
        super().__init__(
            f"there is no topic {topic!r} in {log}; check the name, or create it, as `bayou send` does"
        )
        self.topic = topic


class GroupBusy(LogError):
    """The embedded log takes one member per group, and this group has one."""


class Partition(NamedTuple):
    topic: str
    number: int


class OffsetOutOfRange(LogError):
    """The log no longer holds the offset that a cursor was to read next."""

    def __init__(self, partition: Partition, offset: int) -> None:
        super().__init__(f"partition {partition.number} of {partition.topic} does not hold offset {offset}")
        self.partition = partition
        self.offset = offset


class Topic(NamedTuple):
    name: str
    partitions: int
    id: str
    """Differs once a topic has been deleted and made again."""


class Bounds(NamedTuple):
    start: int
    end: int
    """One past the last committed offset."""


@dataclass(frozen=True, slots=True)
class Records:
    """Consecutive committed records of one partition; none, if the position only passed a gap."""

    partition: Partition
    offsets: NDArray[np.int64]
    timestamps: NDArray[np.int64]
    """Milliseconds since the epoch."""
    keys: Spans
    values: Spans
    headers: Sequence[Headers]
    next_offset: int

    def __len__(self) -> int:
        return len(self.offsets)


class Writer(Protocol):
    """Safe to share between threads. Its buffer is bounded, and a failed send is never silent.

    A failure raises `DeliveryFailed` from the next call, and from the next call of every other thread that
    has sent since its own last flush. The writer stays usable.
    """

    def send(
        self,
        topic: str,
        value: bytes | None,
        *,
        key: bytes | None = None,
        partition: int | None = None,
        headers: Headers = (),
        timestamp: int | None = None,
    ) -> None:
        """Queue a record, waiting a while if the buffer is full. It is written soon without a flush.

        The topic must exist. If this raises, the record was not queued.
        """

    def flush(self) -> None:
        """Return once all that was sent is durable, or raise `DeliveryFailed`."""

    def close(self) -> None:
        """Flush, and release the connection even if that fails."""


class Cursor(Protocol):
    """Reads partitions from chosen offsets, in one thread. It never moves a position by itself."""

    def seek(self, partition: Partition, offset: int) -> None:
        """Read this partition too, from `offset` on."""

    def pause(self, partition: Partition) -> None:
        """Stop reading this partition until the next `seek`."""

    def poll(self, timeout: float) -> list[Records]:
        """A bounded amount of what is new, as soon as there is any. Raises `OffsetOutOfRange`."""

    def close(self) -> None: ...


class Member(Cursor, Protocol):
    """A cursor that shares a topic's partitions with the other members of its group."""

    def assignment(self) -> frozenset[Partition] | None:
        """This member's partitions if they were assigned anew since the last call, else None.

        Polling drives the group. After a new assignment every partition is paused until it is sought.
        """

    def committed(self, partition: Partition) -> int | None: ...

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        """Record the group's progress. A commit that a rebalance or an outage defeats is dropped."""

    def release(self, offsets: Mapping[Partition, int]) -> None:
        """Say that the group will never read below these offsets again, so an embedded log may trim."""


class Log(Protocol):
    """`str(log)` says which back end this is and where, with no secret in it.

    Safe to share between threads. In a forked child, an inherited log and all that it opened raise `LogError`
    on use and ignore `close`: open a new log there.
    """

    def topic(self, name: str) -> Topic | None: ...

    def ensure_topic(self, name: str, partitions: int = 1, *, compact: bool = False) -> Topic:
        """Create the topic if it is missing. With `compact`, refuse one of any other policy."""

    def bounds(self, topic: str) -> list[Bounds]:
        """The offsets held, by partition number. Raises `MissingTopic`."""

    def writer(self, *, in_order: bool = False) -> Writer:
        """With `in_order`, a failure takes all that is queued behind it, so none overtakes what is lost."""

    def cursor(self) -> Cursor: ...

    def join(self, group: str, topic: str) -> Member: ...

    def close(self) -> None:
        """Close the log, and every writer, cursor and member that it opened."""


def check_topic_name(name: str) -> None:
    """Kafka's rule holds on both back ends, so that a pipeline moves from one to the other as it is."""
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise BadSetting(f"{brief(name)} cannot name a topic: use up to 249 letters, digits, '.', '_' or '-'")


def check_partition_count(partitions: int) -> None:
    if not 1 <= partitions <= MAX_PARTITIONS:
        raise BadSetting(f"a topic has from 1 to {MAX_PARTITIONS:,} partitions, not {partitions:,}")
