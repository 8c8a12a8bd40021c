"""The rules of the join, over one node for each event or label that is held.

An event is *replaced* if a newer one of its id follows within the window. Otherwise its state is the class
of the newest label of its id within the window, on either side, or else it is *pending*. Both rules look
only at the set of nodes, so the order in which they came does not matter. Newer means by time, then by place.

A hash table leads from an id to two treaps, of its events and of its labels. Nearly all have one node; being
trees, they cost a logarithm where a million records share an id.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayou_core.jit import in_place

_WIDE = [(name, np.int64) for name in ("high", "low", "time", "place", "address")]
_NARROW = [(name, np.int32) for name in ("length", "state", "left", "right")]
NODE = np.dtype((np.record, [*_WIDE, *_NARROW]))
"""The id's hash, microseconds, the record's place, and the event's payload, of length 0 for a label.
Node 0 stands for none."""
PENDING, REPLACED, NEW = -1, -2, -3
OFFSET_BITS, PARTITION_BITS = 46, 16
"""A place is the topic (1 for labels), the partition's number and the offset, in one integer."""
LABELS = 1 << OFFSET_BITS + PARTITION_BITS
LAST = (1 << 63) - 1

Nodes = NDArray[Any]
Slots = NDArray[np.int32]
Integers = NDArray[np.int64]
_EVENTS, _LABELS, _TAG = 0, 1, 2


@in_place
def join(
    nodes: Nodes, slots: Slots, start: int, stop: int, window: int, corrects: bool, moves: Integers
) -> tuple[int, int, int, int]:
    """Take in these nodes. Fills `moves`, and returns their number and three counts.

    Those are the changes in labelled events and in unmatched labels, and the corrections ignored.
    A move is an event's node, its state before and after, and the node that caused it. A model that cannot
    unlearn, for which `corrects` is false, takes the oldest label instead, and no move leads out of a class.
    """
    count = labelled = unmatched = ignored = 0
    for new in range(start, stop):
        slot, time = _slot(nodes, slots, new), nodes[new].time
        if nodes[new].length == 0:
            _link(nodes, slots, slot, new)
            met, previous = False, 0
            # Of the events on one side of the label, all but the last are replaced.
            for until in (time, time + window):
                event, _ = _around(nodes, slots[slot, _EVENTS], until, LAST)
                if event == 0 or event == previous or nodes[event].time < time - window:
                    continue
                met, previous, old = True, event, nodes[event].state
                if old == REPLACED:
                    continue
                nodes[event].state = state = nodes[_label(nodes, slots, slot, event, window, corrects)].state
                labelled += old == PENDING
                if old >= 0 and not corrects:
                    ignored += nodes[new].state != old
                elif state != old:
                    count = _note(moves, count, event, old, state, new)
            unmatched += not met and nodes[new].place >= LABELS
            continue
        before, after = _around(nodes, slots[slot, _EVENTS], time, nodes[new].place)
        _link(nodes, slots, slot, new)
        unmatched -= _claimed(nodes, slots[slot, _LABELS], time, before, after, window)
        label = _label(nodes, slots, slot, new, window, corrects)
        state = nodes[label].state if label else PENDING
        if after and nodes[after].time - time <= window:
            state = REPLACED
        nodes[new].state = state
        labelled += state >= 0
        if before and time - nodes[before].time <= window and nodes[before].state != REPLACED:
            if corrects or nodes[before].state == PENDING:
                count = _note(moves, count, before, nodes[before].state, REPLACED, new)
            elif state >= 0:
                state = REPLACED  # the older one stays in the model, and stands for both
            labelled -= nodes[before].state >= 0
            nodes[before].state = REPLACED
        count = _note(moves, count, new, NEW, state, new)
    return count, labelled, unmatched, ignored


@in_place
def link(nodes: Nodes, slots: Slots, start: int, stop: int) -> None:
    """Index nodes that have their states already."""
    for node in range(start, stop):
        _link(nodes, slots, _slot(nodes, slots, node), node)


@in_place
def oldest_label(
    nodes: Nodes, slots: Slots, start: int, stop: int, horizon: int, window: int, corrects: bool
) -> int:
    """The time of the oldest label that one of these events from `horizon` on has, if that is earlier."""
    oldest = horizon
    for event in range(start, stop):
        if (
            nodes[event].length
            and nodes[event].state >= 0
            and horizon <= nodes[event].time < horizon + window
        ):
            label = _label(nodes, slots, _slot(nodes, slots, event), event, window, corrects)
            oldest = min(oldest, nodes[label].time)
    return oldest


@in_place
def lower_firsts(places: Integers, firsts: Integers) -> None:
    """Keep the least offset of each partition."""
    for place in places:
        partition = place >> OFFSET_BITS
        firsts[partition] = min(firsts[partition], place - (partition << OFFSET_BITS))


@in_place
def _note(moves: Integers, count: int, event: int, old: int, state: int, cause: int) -> int:
    moves[count, 0], moves[count, 1], moves[count, 2], moves[count, 3] = event, old, state, cause
    return count + 1


@in_place
def _label(nodes: Nodes, slots: Slots, slot: int, event: int, window: int, newest: bool) -> int:
    time, root = nodes[event].time, slots[slot, _LABELS]
    if newest:
        label, _ = _around(nodes, root, time + window, LAST)
    else:
        _, label = _around(nodes, root, time - window, -1)
    return label if label and abs(nodes[label].time - time) <= window else 0


@in_place
def _claimed(nodes: Nodes, root: int, time: int, before: int, after: int, window: int) -> int:
    """How many records of the labels topic are within the window of this event, and of neither neighbour."""
    first = max(time - window, nodes[before].time + window + 1) if before else time - window
    last = min(time + window, nodes[after].time - window - 1) if after else time + window
    count = 0
    _, label = _around(nodes, root, first, -1)
    while label and nodes[label].time <= last:
        count += nodes[label].place >= LABELS
        _, label = _around(nodes, root, nodes[label].time, nodes[label].place)
    return count


@in_place
def _slot(nodes: Nodes, slots: Slots, node: int) -> int:
    """The slot of this node's id, or the free one that it is to take. The tag spares a look at other ids."""
    high, low, mask = nodes[node].high, nodes[node].low, len(slots) - 1
    slot: int = low & mask
    while other := slots[slot, _EVENTS] or slots[slot, _LABELS]:
        if slots[slot, _TAG] == high >> 32 and nodes[other].high == high and nodes[other].low == low:
            break
        slot = (slot + 1) & mask
    return slot


@in_place
def _follows(nodes: Nodes, node: int, time: int, place: int) -> bool:
    return bool(nodes[node].time > time or (nodes[node].time == time and nodes[node].place > place))


@in_place
def _around(nodes: Nodes, root: int, time: int, place: int) -> tuple[int, int]:
    """The last node of a tree up to this time and place, and the first after."""
    before = after = 0
    while root:
        if _follows(nodes, root, time, place):
            after, root = root, nodes[root].left
        else:
            before, root = root, nodes[root].right
    return before, after


@in_place
def _priority(nodes: Nodes, node: int) -> int:
    """SplitMix64's finaliser (Steele and others, 2014)."""
    bits = np.uint64(nodes[node].place ^ nodes[node].high)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int(bits >> np.uint64(1))


@in_place
def _link(nodes: Nodes, slots: Slots, slot: int, new: int) -> None:
    """Go down to where the node's priority belongs, and split what hangs there around it."""
    tree, time, place = _EVENTS if nodes[new].length else _LABELS, nodes[new].time, nodes[new].place
    slots[slot, _TAG] = nodes[new].high >> 32
    parent, node, leftwards = 0, slots[slot, tree], False
    while node and _priority(nodes, node) > _priority(nodes, new):
        parent, leftwards = node, _follows(nodes, node, time, place)
        node = nodes[node].left if leftwards else nodes[node].right
    if parent:
        _hang(nodes, parent, leftwards, new)
    else:
        slots[slot, tree] = new
    lower = upper = new
    while node:
        if _follows(nodes, node, time, place):
            _hang(nodes, upper, upper != new, node)
            upper, node = node, nodes[node].left
        else:
            _hang(nodes, lower, lower == new, node)
            lower, node = node, nodes[node].right
    _hang(nodes, upper, upper != new, 0)
    _hang(nodes, lower, lower == new, 0)


@in_place
def _hang(nodes: Nodes, parent: int, left: bool, child: int) -> None:
    if left:
        nodes[parent].left = child
    else:
        nodes[parent].right = child
