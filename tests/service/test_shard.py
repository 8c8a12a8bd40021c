import json
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayou import rejects
from bayou.events import Reader
from bayou.log.protocol import Partition, Records
from bayou.plan import origin
from bayou.publisher import BUDGET, SMALL, interval
from bayou.settings import Settings
from bayou.shard import Shard
from bayou.snapshot import Snapshot
from bayou.spans import Spans
from bayou_core.spec import Spec

PARTITION = Partition("events", 0)
SETTINGS = [Settings(), Settings(Spec(half_life=timedelta(hours=1)), weight="w", time="t")]

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=4)
EVENTS = st.dictionaries(
    st.sampled_from(["label", "w", "t", "a", "b"]), SCALARS | st.lists(SCALARS, max_size=2)
)
VALUES = st.none() | st.binary(max_size=20) | EVENTS.map(lambda event: json.dumps(event).encode())


@given(st.lists(VALUES, min_size=1, max_size=30), st.sampled_from(SETTINGS), st.integers(1, 30))
def test_any_record_has_one_outcome_whatever_the_batches_and_restarts(values, settings, size):
    offsets, spans = 3 * np.arange(len(values)), Spans.of(values)
    records = Records(PARTITION, offsets, 1000 * offsets, spans, spans, [[]] * len(values), 3 * len(values))

    def fold(size):
        snapshot, rejected = origin(1, {"events": "id"}, settings, None, 0.0), {}
        for start in range(0, len(values), size):
            shard = Shard(snapshot, Reader(settings))
            shard.include(PARTITION, 0)
            assert shard.resume(PARTITION) == 3 * start
            rejected |= shard.learn(
                records, slice(start, min(start + size, len(values))), snapshot.model, 100.0
            )
            snapshot = Snapshot.decode(shard.snapshot(1, 100.0).encode())
        assert snapshot.header.rank == records.next_offset
        return snapshot.header.counts, rejected

    (counts, rejected), (whole_counts, whole_rejected) = fold(size), fold(len(values))
    assert (counts, rejected.keys()) == (whole_counts, whole_rejected.keys())
    assert (sum(counts.values()), counts.get("rejected", 0)) == (len(values), len(rejected))
    assert all(
        rejects.dead_letter(records, row, fault, 1)[1] == values[row] for row, fault in rejected.items()
    )


@pytest.mark.parametrize(
    ("settings", "rejected"), [(Settings(), []), (SETTINGS[1], [1]), (Settings(adaptive=True), [1])]
)
def test_a_model_that_forgets_refuses_a_record_from_the_future(settings, rejected):
    spans, seconds = Spans.of([b'{"a": 1.5, "label": 1}'] * 2), np.array([3000, 10**9])
    shard = Shard(origin(1, {"events": "id"}, settings, None, 0.0), Reader(settings))
    shard.include(PARTITION, 0)
    records = Records(PARTITION, np.arange(2), 1000 * seconds, spans, spans, [[], []], 2)
    assert list(shard.learn(records, slice(0, 2), None, now=100.0)) == rejected
    assert shard.counts["learned"] == 2 - len(rejected)


@given(st.integers(0, 2**30), st.integers(1, 1000))
def test_a_learner_keeps_to_its_byte_budget(size, shards):
    seconds = interval(size, shards, shards)
    assert min(size, SMALL) / seconds <= BUDGET
    assert shards * (size - SMALL) / seconds <= BUDGET
