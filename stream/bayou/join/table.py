"""The events and labels that the join holds, by id."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayou.events.records import Packed
from bayou.join import kernels, spill
from bayou.join.kernels import LAST, NODE, OFFSET_BITS, PARTITION_BITS, PENDING, Integers, Nodes
from bayou.spans import Spans
from bayou_core.columns import Coded

_RUN = 1 << 16
"""Nodes at a time, in a pass over all of them."""
_SMALLEST = 1 << 10


class Arrivals(NamedTuple):
    """Consecutive records of one partition. An event that carries its label is both event and label."""

    ids: Sequence[str]
    times: Integers
    """In microseconds."""
    places: Integers
    events: NDArray[np.bool_]
    payloads: Spans
    labels: Coded


class Moves(NamedTuple):
    """The events that changed state. A state is a class's code, or `NEW`, `PENDING` or `REPLACED`."""

    nodes: Nodes
    before: Integers
    after: Integers
    causes: Integers
    """The row of the arrival that last moved each."""
    unmatched: int
    """The change in how many labels have met no event."""
    ignored: int
    """How many labels would have moved an event, if the model could unlearn."""


class Table:
    _slots: kernels.Slots
    _crowded: int

    def __init__(self, window: int, corrects: bool) -> None:
        """`window` is in microseconds, and `corrects` says whether the model can unlearn."""
        self._rules = window, corrects
        self._nodes = spill.Mapped(NODE, _SMALLEST)
        self._payloads = spill.Payloads()
        self._firsts = np.full(2 << PARTITION_BITS, LAST)
        self._end = 1
        self._codes: dict[tuple[type, Hashable], int] = {}
        self._classes: list[Hashable] = []
        self.labelled = 0
        """How many of the events have a label."""
        self._index(0)

    def add(self, arrivals: Arrivals) -> Moves:
        rows, labelling = np.divmod(np.flatnonzero(np.c_[arrivals.events, arrivals.labels.codes >= 0]), 2)
        start, stop = self._end, self._end + len(rows)
        self._reserve(stop)
        self._nodes.array[start:stop] = self._new_nodes(arrivals, rows, labelling == 1)
        kernels.lower_firsts(arrivals.places[rows], self._firsts)
        moves = np.empty((2 * len(rows), 4), np.int64)
        counted = kernels.join(self._nodes.array, self._slots, start, stop, *self._rules, moves)
        moved, labelled, *counts = map(int, counted)
        self._end, self.labelled = stop, self.labelled + labelled
        events, before, after, causes = _netted(moves[:moved]).T
        nodes = self._nodes.array[events]
        self._nodes.shed()
        return Moves(nodes, before, after, rows[causes - start], *counts)

    def payloads(self, nodes: Nodes) -> Packed:
        return Packed(self._payloads.read(nodes["address"], nodes["length"].astype(np.int64)), len(nodes))

    def labels(self, states: Integers) -> Coded:
        return Coded(self._classes, states.astype(np.int32)).take(states >= 0)

    def first(self, origin: int) -> int:
        """The least offset held of the partition whose offset 0 has this place."""
        return int(self._firsts[origin >> OFFSET_BITS])

    def pending(self, since: int) -> int:
        """How many events of this time or later have no label."""
        runs = (self._nodes.array[run] for run in self._runs())
        return sum(int(np.count_nonzero((run["state"] == PENDING) & (run["time"] >= since))) for run in runs)

    def drop(self, horizon: int) -> int:
        """Let go of the events before `horizon`, and of the labels before the time that is returned.

        That is earlier only if a label came before its event, which must find it again after a restart.
        """
        array = self._nodes.array
        label_horizon = horizon
        for run in self._runs():
            oldest = kernels.oldest_label(array, self._slots, run.start, run.stop, horizon, *self._rules)
            label_horizon = min(label_horizon, int(oldest))
        end = 1
        for run in self._runs():
            kept = array[run][array[run]["time"] >= np.where(array[run]["length"], horizon, label_horizon)]
            array[end : end + len(kept)] = kept
            end += len(kept)
        if end < self._end:
            self._end = end
            self._reclaim()
            self._index(min(end, self._ids()))
        return label_horizon

    def _new_nodes(self, arrivals: Arrivals, rows: NDArray[np.intp], labelling: NDArray[np.bool_]) -> Nodes:
        nodes, ids = np.zeros(len(rows), NODE), arrivals.ids
        # Two SipHashes under this process's key stand for the id. They never leave the process.
        nodes["high"] = np.fromiter(map(hash, ids), np.int64, len(ids))[rows]
        nodes["low"] = np.fromiter(map(hash, map("\0".__add__, ids)), np.int64, len(ids))[rows]
        nodes["time"], nodes["place"] = arrivals.times[rows], arrivals.places[rows]
        nodes["state"] = arrivals.labels.recode(list(map(self._code, arrivals.labels.values)))[rows]
        if not labelling.all():
            payloads = arrivals.payloads.take(rows[~labelling])
            nodes["address"][~labelling] = self._payloads.add(payloads)
            nodes["length"][~labelling] = payloads.lengths
        return nodes

    def _code(self, label: Hashable) -> int:
        code = self._codes.setdefault((type(label), label), len(self._classes))
        if code == len(self._classes):
            self._classes.append(label)
        return code

    def _reserve(self, end: int) -> None:
        if end > len(self._nodes.array):
            self._nodes.grow(end + end // 8)
        if end > self._crowded:  # It would be, if each node since the last count had an id of its own.
            ids = self._ids() + end - self._end
            if 5 * ids > 3 * len(self._slots):
                self._index(ids)
            self._crowded = end + 3 * len(self._slots) // 4 - ids

    def _ids(self) -> int:
        return int(np.count_nonzero(self._slots[:, 0] | self._slots[:, 1]))

    def _index(self, ids: int) -> None:
        length, self._crowded = 1 << max(_SMALLEST, 5 * ids // 3).bit_length(), 0
        self._slots = spill.Mapped(np.int32, 3 * length).array.reshape(length, 3)
        for run in self._runs():
            kernels.link(self._nodes.array, self._slots, run.start, run.stop)

    def _reclaim(self) -> None:
        """Find the offsets, the blocks of payloads and the classes that are still in use."""
        self._firsts[:], self.labelled = LAST, 0
        blocks = self._payloads.end // spill.BLOCK + 2
        depth = np.zeros(blocks, np.int64)
        classes, self._classes, self._codes = self._classes, [], {}
        for run in self._runs():
            nodes = self._nodes.array[run]
            kernels.lower_firsts(nodes["place"].copy(), self._firsts)
            events = nodes[nodes["length"] > 0]
            depth += np.bincount(events["address"] // spill.BLOCK, minlength=blocks)
            depth -= np.bincount(-(-(events["address"] + events["length"]) // spill.BLOCK), minlength=blocks)
            labelled = nodes["state"] >= 0
            self.labelled += int(np.count_nonzero(labelled & (nodes["length"] > 0)))
            labels = Coded(classes, nodes["state"]).take(labelled)
            nodes["state"][labelled] = labels.recode(list(map(self._code, labels.values)))
        self._payloads.keep_only(depth.cumsum() > 0)

    def _runs(self) -> Iterator[slice]:
        for start in range(1, self._end, _RUN):
            yield slice(start, min(start + _RUN, self._end))
            self._nodes.shed()


def _netted(moves: Integers) -> Integers:
    """One move for each event, from its first state to its last, in the order of the last."""
    if not (moves[:, 1] != PENDING).any() or not (moves[:, 1] != kernels.NEW).any():
        return moves  # None of these can be an event's second.
    _, firsts = np.unique(moves[:, 0], return_index=True)
    lasts = len(moves) - 1 - np.unique(moves[::-1, 0], return_index=True)[1]
    moves[lasts, 1] = moves[firsts, 1]
    moves = moves[np.sort(lasts)]
    return moves.compress(moves[:, 1] != moves[:, 2], axis=0)
