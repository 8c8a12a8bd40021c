"""A shard's statistics together with its offsets, and the records that carry them in the model topic.

Every snapshot is a true fold of a prefix of its partitions, whoever wrote it. Its keys name its content,
so no writer can overwrite another's chunks, and compaction drops only what was tombstoned.
"""

import hashlib
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import msgspec

from bayou.log.protocol import Partition
from bayou.quality import Quality
from bayou_core import storage
from bayou_core.errors import BadModelFile, BadSetting, NewerFormat, brief
from bayou_core.model import BayesianNB

FORMAT = 1
CHUNK_BYTES = 512 * 1024
"""Well under a broker's default limit of 1 MB for a batch."""
ORIGIN = -1
"""The number of the snapshot that opens a generation. It holds the seed, or an empty model."""


class Generation(msgspec.Struct, frozen=True):
    """One life of a model, from its first start or a reset. All its snapshots agree on this."""

    number: int
    id: str
    """Tells apart learners that race to open the same number. The first in the log wins."""
    topics: dict[str, str]
    """The id of each input topic, events first. A reset opens a generation with none."""
    settings: dict[str, Any]
    seed: str | None = None
    """The digest of the model that it started from."""

    @property
    def topic(self) -> str:
        return next(iter(self.topics))


class Position(msgspec.Struct, frozen=True):
    topic: str
    number: int
    offset: int
    """The next offset to learn."""
    resume: int
    """Where a restored shard starts to read: `offset`, or earlier if it must rebuild a join."""

    @property
    def partition(self) -> Partition:
        return Partition(self.topic, self.number)


class Gap(msgspec.Struct, frozen=True):
    """The log no longer held offset `start`, and the learner was told to go on from `end`."""

    topic: str
    number: int
    start: int
    end: int


class Header(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    generation: Generation
    shard: int
    shards: int
    """How many shards the model had when this was written."""
    rank: int = 0
    """Higher is further: the sum of the offsets, plus twice any step back over a truncation."""
    positions: tuple[Position, ...] = ()
    counts: dict[str, int] = {}
    """Records by outcome, such as `learned`, `rejected` and `unlabelled`. They add up across shards."""
    gaps: tuple[Gap, ...] = ()
    join: dict[str, Any] | None = None
    """What a model with late labels needs, beside its positions, to find again the records that it held."""
    written: float
    """Seconds since the epoch."""


class Name(NamedTuple):
    """Among the snapshots of one shard, the greatest name is the best."""

    generation: int
    generation_id: str
    shard: int
    rank: int
    digest: str


class Key(NamedTuple):
    """A record's key in the model topic. Its layout is the same in every format."""

    name: Name
    chunk: int
    chunks: int
    checksum: int


@dataclass(frozen=True)
class Snapshot:
    header: Header
    model: BayesianNB
    quality: Quality

    def encode(self) -> bytes:
        header = msgspec.to_builtins(self.header)
        return storage.dumps(self.model, header | {"quality": self.quality.plain()})

    @classmethod
    def decode(cls, data: bytes) -> Self:
        model, extra = storage.loads(data)
        try:
            if extra["format"] > FORMAT:
                raise NewerFormat(f"a snapshot has format {extra['format']}: upgrade Bayou to read it")
            return cls(msgspec.convert(extra, Header), model, Quality.from_plain(extra["quality"]))
        except NewerFormat:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise BadModelFile(f"the snapshot's header is damaged: {error}") from error

    def name(self, data: bytes) -> Name:
        header = self.header
        return Name(header.generation.number, header.generation.id, header.shard, header.rank, digest(data))

    def records(self) -> list[tuple[bytes, bytes]]:
        """The keys and values to write to the model topic."""
        data = self.encode()
        return list(chunked(self.name(data), data))


def chunked(name: Name, data: bytes) -> Iterator[tuple[bytes, bytes]]:
    starts = range(0, len(data), CHUNK_BYTES)
    for chunk, start in enumerate(starts):
        value = data[start : start + CHUNK_BYTES]
        key = Key(name, chunk, len(starts), checksum(name, chunk, len(starts), value))
        yield msgspec.json.encode(key), value


def checksum(name: Name, chunk: int, chunks: int, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(msgspec.json.encode((name, chunk, chunks))))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def group_of(model: str) -> str:
    """The learners' consumer group, which is also the prefix of the model's topics."""
    if not isinstance(model, str) or not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", model):
        raise BadSetting(f"a model's name is 1 to 200 letters, digits, '.', '_' or '-', not {brief(model)}")
    return f"bayou.{model}"


def model_topic(model: str) -> str:
    return f"{group_of(model)}.model"
