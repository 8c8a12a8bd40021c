"""What Bayou asks of a log. Kafka and SQLite each provide it, and one test suite holds both to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from bayou.spans import Spans
from bayou_core.errors import BayouError

Headers = Sequence[tuple[str, bytes]]


class LogError(BayouError):
    """The log cannot do what was asked, and asking again will not help."""


class LogUnavailable(LogError):
    """The log cannot be reached at present."""


class DeliveryFailed(LogError):
    """Records that were sent are not known to be in the log."""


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
    """Safe to share between threads. Its buffer is bounded, and a failed send is never silent."""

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
        """Queue a record, waiting a while if the buffer is full. It is written soon without a flush."""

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
    """`str(log)` says which back end this is and where, with no secret in it."""

    def topic(self, name: str) -> Topic | None: ...

    def ensure_topic(self, name: str, partitions: int = 1, *, compact: bool = False) -> Topic:
        """Create the topic if it is missing. With `compact`, refuse one of any other policy."""

    def bounds(self, topic: str) -> list[Bounds]:
        """The offsets held, by partition number."""

    def writer(self) -> Writer: ...

    def cursor(self) -> Cursor: ...

    def join(self, group: str, topic: str) -> Member: ...

    def close(self) -> None: ...
