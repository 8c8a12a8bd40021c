"""The join's temporary files, and what it keeps in a snapshot."""

import tempfile
from pathlib import Path

import numpy as np
import pytest

from bayou.events import Reader
from bayou.join import spill
from bayou.join.shard import JoinedShard
from bayou.snapshot import Snapshot
from bayou.spans import Spans
from tests.join.rig import START, Rig

SAMPLE = Path(__file__).with_name("snapshot-v1.bayou")


def sample_log():
    """The records that the sample had read: some let go, some pending, one rejected and one too large."""
    rig = Rig(window=100)
    rig.now = START + 3000
    for time in range(3000):
        rig.event(time, time, x=1e15 if time == 2950 else time + 0.5)
        if time < 2990:
            rig.label(time, time, "a")
    rig.event(20_000, "future")
    rig.label(2999, 2950, "b")
    return rig


def test_a_snapshot_of_format_1_still_resumes():
    rig = sample_log()
    rig.now += 20_000
    rig.shard = JoinedShard(Snapshot.decode(SAMPLE.read_bytes()), Reader(rig.settings))
    for time, id, label in [(3000, 2999, "b"), (3000, 2950, "c"), (100, 100, "b"), (20_000, "future", "b")]:
        rig.label(time, id, label)
    assert rig.read().classes == {"a": 2990, "b": 1}
    assert (rig.counts["pending"], rig.counts["uncorrected"], rig.counts["unmatched"]) == (9, 2, 2)


def test_payloads_reuse_the_space_of_those_that_are_gone(monkeypatch):
    monkeypatch.setattr(spill, "BLOCK", 10)
    payloads = spill.Payloads()
    first, _, third, _ = payloads.add(Spans.of([letter * 10 for letter in (b"a", b"b", b"c", b"d")]))
    payloads.keep_only(np.array([True, False, True, False, False]))
    (large,), (small,) = (payloads.add(Spans.of([data])) for data in (b"e" * 11, b"f" * 10))
    assert (small, payloads.end) == (10, 41)
    read = payloads.read(np.array([large, third, small, first]), np.array([11, 10, 10, 10]))
    assert read == b"e" * 11 + b"c" * 10 + b"f" * 10 + b"a" * 10


def test_a_temporary_folder_that_fails_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(spill.SpillFailed, match=r"gone: No such file.*TMPDIR"):
        Rig()
