import pytest

from tests.service.faults import PLANTED
from tests.service.simulation import simulate


def test_every_schedule_ends_with_each_event_counted_once():
    happened = simulate(range(60))
    assert all(
        happened[fault] for fault in ["crash", "failed flush", "pause", "expel", "reset", "add_partition"]
    )


@pytest.mark.parametrize("plant", PLANTED)
def test_a_planted_fault_is_caught(plant):
    with pytest.raises(AssertionError):
        simulate(range(500), plant)
