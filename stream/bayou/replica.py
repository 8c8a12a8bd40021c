"""The model topic's records in, the newest whole model out. No I/O and no clock."""

import itertools
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

import msgspec

from bayou.settings import Settings
from bayou.snapshot import ORIGIN, Generation, Key, Name, Snapshot, checksum, digest
from bayou.status import Status
from bayou_core.errors import BadModelFile, NewerFormat

_decode_key = msgspec.json.Decoder(Key).decode


@dataclass
class _Chunks:
    """What the topic holds under one name. Values are kept only until they are decoded or overtaken."""

    keys: set[bytes] = field(default_factory=set)
    values: dict[int, bytes] = field(default_factory=dict)


@dataclass
class _Shards:
    """The best snapshot of each shard of one generation."""

    generation: Generation
    best: dict[int, tuple[Name, Snapshot]] = field(default_factory=dict)

    def whole(self) -> list[Snapshot] | None:
        count = max(snapshot.header.shards for _, snapshot in self.best.values())
        numbers = range(ORIGIN if self.generation.seed else 0, count)
        if count and all(number in self.best for number in numbers):
            return [self.best[number][1] for number in numbers]
        return None


class Replica:
    """Feed it records with `add`, in the log's order, then `settle` before asking it anything."""

    def __init__(self) -> None:
        self.damaged = 0
        """How many records or snapshots were ignored as unreadable."""
        self.newer: NewerFormat | None = None
        """Set once a later release has written to the topic."""
        self._held: dict[Name, _Chunks] = {}
        self._complete: dict[Name, None] = {}
        self._overwritten: set[Name] = set()
        self._generations: dict[int, _Shards] = {}
        self._whole: list[Snapshot] = []

    def add(self, key: bytes | None, value: bytes | None) -> None:
        try:
            name, chunk, chunks, expected = _decode_key(key or b"")
        except (ValueError, RecursionError):
            self.damaged += value is not None
            return
        assert key is not None
        held = self._held.setdefault(name, _Chunks())
        if value is None:
            held.keys.discard(key)
            held.values.clear()
            self._complete.pop(name, None)
            if not held.keys:
                del self._held[name]
                self._overwritten.discard(name)
            return
        held.keys.add(key)
        if checksum(name, chunk, chunks, value) != expected:
            self.damaged += 1
            self._overwritten.add(name)
            return
        held.values[chunk] = value
        if len(held.values) == chunks:
            self._complete[name] = None
            self._overwritten.discard(name)

    def settle(self) -> bool:
        """Decode the best of what has arrived, and say whether that changed the whole model."""
        # Origins go in the log's order, which settles a race. Of the rest, only the best is ever decoded.
        origins = [name for name in self._complete if name.shard == ORIGIN]
        others = sorted((name for name in self._complete if name.shard != ORIGIN), reverse=True)
        self._complete.clear()
        changed = False
        for name in origins + others:
            values, self._held[name].values = self._held[name].values, {}
            if not self._overtaken(name):
                changed |= self._accept(name, b"".join(value for _, value in sorted(values.items())))
        return changed and self._choose()

    @property
    def generation(self) -> Generation | None:
        """The newest generation, which learners work on. It may not be whole yet."""
        return self._generations[max(self._generations)].generation if self._generations else None

    @property
    def next_generation(self) -> int:
        """A number that no reader has met, even if all that is left of a generation is damaged."""
        return 1 + max([0, *self._generations, *(name.generation for name in self._held)])

    @property
    def whole(self) -> Sequence[Snapshot]:
        """The parts of the last whole model, if there has been one."""
        return self._whole

    @property
    def current(self) -> bool:
        """Whether the whole model is of the newest generation."""
        return bool(self._whole) and self._whole[0].header.generation.number == max(self._generations)

    def best(self, generation: Generation) -> dict[int, Snapshot]:
        """The best snapshot of each shard that has one, the origin included."""
        shards = self._generations.get(generation.number)
        return {number: snapshot for number, (_, snapshot) in shards.best.items()} if shards else {}

    def has_seen(self, generation: Generation, shard: int) -> bool:
        """Whether the topic holds any trace of this shard, readable or not."""
        return any(name[:3] == (generation.number, generation.id, shard) for name in self._held)

    def obsolete(self, shards: Container[int]) -> list[bytes]:
        """The keys to tombstone for these shards: each is overtaken by a snapshot read back whole.

        The holder of shard 0 also clears what no one holds: origins, and shards that the model has lost.
        """
        count = self._whole[-1].header.shard + 1 if self._whole else 0
        return [
            key
            for name, held in self._held.items()
            if (name.shard if 0 <= name.shard < count else 0) in shards and self._overtaken(name)
            for key in held.keys
        ]

    def repairs(self) -> list[Snapshot]:
        """Snapshots in use whose records were overwritten by junk, so that compaction would lose them."""
        names, self._overwritten = self._overwritten, set()
        best = (each for shards in self._generations.values() for each in shards.best.values())
        return [snapshot for name, snapshot in best if name in names] if names else []

    def _overtaken(self, name: Name) -> bool:
        if self._whole and name.generation < self._whole[0].header.generation.number:
            return True
        shards = self._generations.get(name.generation)
        if shards is None:
            return False
        if name.generation_id != shards.generation.id:
            return True
        return name.shard in shards.best and name < shards.best[name.shard][0]

    def _accept(self, name: Name, data: bytes) -> bool:
        try:
            if digest(data) != name.digest:
                raise BadModelFile("the chunks do not match their digest")
            snapshot = Snapshot.decode(data)
            if snapshot.name(data) != name:
                raise BadModelFile("the snapshot is not the one that its key names")
        except NewerFormat as error:
            self.newer = error
            return False
        except BadModelFile:
            self.damaged += 1
            return False
        shards = self._generations.setdefault(name.generation, _Shards(snapshot.header.generation))
        shards.best[name.shard] = name, snapshot
        return True

    def _choose(self) -> bool:
        for number in sorted(self._generations, reverse=True):
            if whole := self._generations[number].whole():
                self._generations = {key: each for key, each in self._generations.items() if key >= number}
                changed = any(new is not old for new, old in itertools.zip_longest(whole, self._whole))
                self._whole = whole
                return changed
        return False


def merge(snapshots: Sequence[Snapshot]) -> Status:
    """Add up the parts of a whole model. Raises `LimitExceeded` if together they pass a limit."""
    headers = [snapshot.header for snapshot in snapshots]
    generation = headers[0].generation
    first, *others = (snapshot.model for snapshot in snapshots)
    counts: Counter[str] = Counter()
    for header in headers:
        counts.update(header.counts)
    return Status(
        model=first.merge(*others),
        settings=Settings.from_plain(generation.settings),
        topic=generation.topic,
        generation=generation.number,
        version=f"{generation.number}.{sum(header.rank for header in headers)}",
        written=max(header.written for header in headers),
        counts=counts,
        positions={each.partition: each.offset for header in headers for each in header.positions},
        gaps=[gap for header in headers for gap in header.gaps],
        qualities=[snapshot.quality for snapshot in snapshots],
    )
