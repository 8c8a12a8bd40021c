"""The rules of the join as the manual states them, over plain dictionaries and lists."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

PENDING, REPEATED = object(), object()


class Sent(NamedTuple):
    """A sound record. Its first four fields order it, and `x` is None on the labels topic."""

    time: int
    of_labels: bool
    partition: int
    offset: int
    id: str
    x: float | None
    label: str | None


def fates(events, labels, window):
    """Each event's class, or `PENDING` or `REPEATED`."""
    by_id = defaultdict(lambda: ([], []))
    for side, records in enumerate((events, labels)):
        for record in records:
            by_id[record.id][side].append(record)
    found = {}
    for twins, candidates in by_id.values():
        for event in twins:
            near = [label for label in candidates if abs(label.time - event.time) <= window]
            if any(other[:4] > event[:4] and other.time - event.time <= window for other in twins):
                found[event] = REPEATED
            else:
                found[event] = max(near, key=lambda label: label[:4]).label if near else PENDING
    return found


def fates_of(records, window):
    events = [record for record in records if not record.of_labels]
    return fates(events, [record for record in records if record.label is not None], window)


def assert_follows(model, counts, found):
    """The model has each event once, in its class, and the counts have each once."""
    learned = [(event.x, fate) for event, fate in found.items() if isinstance(fate, str)]
    assert model.class_counts == Counter(label for _, label in learned)
    for label, count in model.class_counts.items():
        total = sum(x for x, other in learned if other == label)
        assert math.isclose(model.statistics("x", label).mean * count, total, rel_tol=1e-9)
    counts, tally = Counter(counts), Counter(found.values())
    assert counts["learned"] == len(learned)
    assert counts["repeated"] == tally[REPEATED]
    assert counts["pending"] + counts["expired"] == tally[PENDING]
