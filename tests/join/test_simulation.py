import pytest

from bayou.join.shard import JoinedShard
from tests.join.simulation import simulate


def test_every_snapshot_is_the_join_of_its_prefix():
    happened = simulate(range(12))
    assert all(happened[what] for what in ("crash", "failed flush", "expel", "add_partition", "let go"))


def test_the_simulation_catches_a_restart_that_forgets_what_was_pending(monkeypatch):
    monkeypatch.setattr(JoinedShard, "resume", lambda shard, partition: shard.offsets[partition])
    monkeypatch.setattr(JoinedShard, "audit", lambda *_: None)
    with pytest.raises(AssertionError):
        simulate(range(12))
