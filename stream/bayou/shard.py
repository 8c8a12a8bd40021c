"""The fold of one partition: batches in, snapshots out. No I/O, and the time is an argument."""

import copy
from collections import Counter

import msgspec
import numpy as np

from bayou.events import Events, Reader
from bayou.log.protocol import Partition, Records
from bayou.snapshot import Gap, Position, Snapshot
from bayou_core.errors import BadEvent, LimitExceeded
from bayou_core.model import BayesianNB

GAPS_KEPT = 100
"""Older gaps remain only in the `skipped` count."""
ID_CLASSES, ID_CELLS, ID_SHARE = 1000, 2**21, 0.95
"""Past this many classes and numbers, a shard whose classes are this share of its events takes no more."""
CLOCK_SKEW = 3600.0
"""How far ahead of the learner a record may be stamped if the model forgets. Kafka 4 allows the same."""


class Shard:
    def __init__(self, snapshot: Snapshot, reader: Reader) -> None:
        """Go on from a copy of `snapshot`."""
        self._header = header = snapshot.header
        self._reader = reader
        self._model = copy.deepcopy(snapshot.model)
        self._quality = copy.deepcopy(snapshot.quality)
        self._gaps = header.gaps
        self.number = header.shard
        self.rank = header.rank
        self.counts = Counter(header.counts)
        self.offsets = {position.partition: position.offset for position in header.positions}

    @property
    def revision(self) -> int:
        """Changes when the statistics do, which unlabelled and rejected records leave alone."""
        return self._model.revision

    def include(self, partition: Partition, start: int) -> None:
        """Fold this partition too, from `start`, unless the shard has it already."""
        if partition not in self.offsets:
            self.offsets[partition] = 0
            self._move(partition, start)

    def resume(self, partition: Partition) -> int:
        """The earliest offset that this shard still needs."""
        return self.offsets[partition]

    def position(self, partition: Partition) -> Position:
        return Position(*partition, self.offsets[partition], self.resume(partition))

    def learn(
        self, records: Records, rows: slice, served: BayesianNB | None, now: float
    ) -> dict[int, BadEvent]:
        """Fold a run of rows, and return those rejected. `served` is the merged model that scorers have."""
        rejected: dict[int, BadEvent] = {}
        timestamps = records.timestamps[rows]
        for events in self._reader.decode(records.values.take(rows), timestamps):
            faults = dict(events.faults)
            if self._model.spec.half_life is not None or self._reader.settings.adaptive:
                ahead = timestamps[events.start : events.start + events.size] > 1000 * (now + CLOCK_SKEW)
                for row in np.flatnonzero(ahead & (events.labels.codes >= 0)).tolist():
                    faults.setdefault(row, BadEvent("the record's timestamp is over an hour in the future"))
            faults = self._fold(events, faults, served, now)
            rejected |= {rows.start + events.start + row: faults[row] for row in sorted(faults)}
        more = rows.stop < len(records)
        self._move(records.partition, int(records.offsets[rows.stop]) if more else records.next_offset)
        return rejected

    def skip(self, partition: Partition, offset: int) -> None:
        """Go on from `offset`, since the log no longer holds this shard's own, and record the gap."""
        self._note_gap(Gap(*partition, self.offsets[partition], offset))
        self._move(partition, offset)

    def snapshot(self, shards: int, now: float) -> Snapshot:
        """A view of the shard, to be encoded before it learns again."""
        header = msgspec.structs.replace(
            self._header,
            shards=shards,
            rank=self.rank,
            positions=tuple(map(self.position, self.offsets)),
            counts=dict(+self.counts),
            gaps=self._gaps,
            written=now,
        )
        return Snapshot(header, self._model, self._quality)

    def _fold(
        self, events: Events, faults: dict[int, BadEvent], served: BayesianNB | None, now: float
    ) -> dict[int, BadEvent]:
        """Learn, and test on `served`, which has not. Returns `faults` and the rows that were refused."""
        faults = self._id_labels(events) | faults
        labels = events.labels.without(list(faults))
        if used := labels.used():
            faults = self._model.learn_batch(events.batch, labels, events.weights, events.times) | faults
            labels = labels.without(list(faults))
            if served is not None and not {labels.values[code] for code in used}.isdisjoint(served.classes):
                self._quality.update(self._reader.score(served, events), served.classes, labels, now)
        learned = int(np.count_nonzero(labels.codes >= 0))
        self.counts.update(
            learned=learned,
            rejected=len(faults),
            tombstones=events.tombstones,
            unlabelled=events.size - learned - len(faults) - events.tombstones,
        )
        return faults

    def _id_labels(self, events: Events) -> dict[int, BadEvent]:
        """Refuse new classes once nearly every label is new and the model is large.

        The model's own limits would come too late: shards with no class in common multiply when merged.
        """
        labels, known = events.labels, set(self._model.classes)
        new = [code for code in labels.used() if labels.values[code] not in known]
        classes = len(known) + len(new)
        if (
            not new
            or classes <= ID_CLASSES
            or classes * self._model.cells_per_class(events.batch) <= ID_CELLS
        ):
            return {}
        if classes <= ID_SHARE * (self.counts["learned"] + np.count_nonzero(labels.codes >= 0)):
            return {}
        fault = LimitExceeded(
            "nearly every label is new, as ids are, and the model has room for no more classes"
        )
        return labels.rows_of(dict.fromkeys(new, fault))

    def _note_gap(self, gap: Gap) -> None:
        self._gaps = (*self._gaps, gap)[-GAPS_KEPT:]
        self.counts["skipped"] += abs(gap.end - gap.start)

    def _move(self, partition: Partition, offset: int) -> None:
        self.rank += abs(offset - self.offsets[partition])
        self.offsets[partition] = offset
