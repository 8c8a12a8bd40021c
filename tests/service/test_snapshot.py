"""The format of the model topic, and what a replica makes of any records at all."""

import base64
import json
import random
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayou import snapshot
from bayou.log.protocol import Partition
from bayou.replica import Replica, merge
from bayou.snapshot import Gap, Snapshot
from bayou_core import storage

# The model topic as the first release wrote it: a seed of one event, and two partitions, one with a gap.
SAMPLE = Path(__file__).with_name("model-topic-v1.json")
RECORDS = [(key.encode(), base64.b64decode(value)) for key, value in json.loads(SAMPLE.read_text()).items()]


def replica_of(records):
    replica = Replica()
    for key, value in records:
        replica.add(key, value)
    replica.settle()
    return replica


def test_format_1_still_opens():
    status = merge(replica_of(RECORDS).whole)
    assert (status.topic, status.version, status.settings.label) == ("payments", "1.9", "fraud")
    assert (status.events, status.rejected, status.unlabelled) == (5, 1, 1)
    assert status.classes == {0: 3, 1: 2}
    assert status.model.statistics("amount").mean == pytest.approx(5)
    assert status.model.statistics("amount").variance == pytest.approx(6.8)
    assert status.positions == {Partition("payments", 0): 4, Partition("payments", 1): 5}
    assert status.gaps == [Gap("payments", 1, 0, 3)]
    assert (status.quality.overall.events, status.quality.overall.accuracy) == (2, 1)


def test_a_model_is_whole_only_with_its_seed_and_every_chunk_of_every_shard(monkeypatch):
    monkeypatch.setattr(snapshot, "CHUNK_BYTES", 500)
    records = [record for _, value in RECORDS for record in Snapshot.decode(value).records()]
    random.Random(0).shuffle(records)
    assert len(records) > 2 * len(RECORDS)
    assert merge(replica_of(records).whole).events == 5
    for missing in range(len(records)):
        assert not replica_of(records[:missing] + records[missing + 1 :]).whole


@given(st.data())
def test_a_damaged_copy_of_a_record_changes_nothing(data):
    record = list(data.draw(st.sampled_from(RECORDS)))
    part = data.draw(st.integers(0, 1))
    at = data.draw(st.integers(0, len(record[part]) - 1))
    record[part] = record[part][:at] + data.draw(st.binary(max_size=3)) + record[part][at + 1 :]
    place = data.draw(st.integers(0, len(RECORDS)))
    replica = replica_of([*RECORDS[:place], record, *RECORDS[place:]])
    assert (replica.newer, merge(replica.whole).events) == (None, 5)


PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
)


@given(st.data())
def test_a_sound_checksum_over_an_unsound_header_never_stops_a_replica(data):
    model, extra = storage.loads(RECORDS[-1][1])
    table = data.draw(st.sampled_from([extra, extra["generation"], extra["quality"]]))
    table[data.draw(st.sampled_from(sorted(table)))] = data.draw(PLAIN)
    value = storage.dumps(model, extra)
    name = msgspec.json.decode(RECORDS[-1][0], type=snapshot.Key).name._replace(digest=snapshot.digest(value))
    replica = replica_of([*RECORDS, *snapshot.chunked(name, value)])
    assert not replica.whole or merge(replica.whole).classes == {0: 3, 1: 2}
