"""Each rule of the join, in whichever order the topics are read and wherever the learner restarts."""

from datetime import timedelta

import pytest

from bayou.log.protocol import Partition
from bayou_core import limits
from bayou_core.spec import Spec
from tests.join.rig import EVENTS, LABELS, START, Rig

CANNOT_UNLEARN = [{"adaptive": True}, {"spec": Spec(half_life=timedelta(days=10_000))}]


@pytest.fixture(params=[(EVENTS, LABELS), (LABELS, EVENTS)], ids=["events first", "labels first"])
def read(request):
    """Reads one topic, restarts, and reads the other."""
    first, second = request.param
    return lambda rig: rig.read(first).restart().read(second)


def mean(rig, label):
    return rig.snapshot().model.statistics("x", label).mean


def test_a_label_meets_its_event_within_the_window_on_either_side(read):
    rig = Rig(window=100)
    for id, delay in enumerate([-100.001, -100, 0, 100, 100.001]):
        rig.event(1000, id, x=10.0 * id)
        rig.label(1000 + delay, id, "a")
    assert read(rig).counts == {"learned": 3, "pending": 2, "labels": 5, "unmatched": 2}
    assert mean(rig, "a") == pytest.approx(20)
    assert rig.snapshot().model.features() == [("x", "gaussian")]


def test_ids_meet_however_they_are_typed(read):
    rig = Rig()
    for event, label in [(5, "5"), ("6", 6.0), (" é ", "e\u0301"), (2**70, str(2**70))]:
        rig.event(0, event)
        rig.label(0, label, "same")
    for event, label in [("07", 7), (2**53, 2**53 + 1), ("ab", "\u6261"), ("x", "X")]:
        rig.event(0, event)
        rig.label(0, label, "other")
    assert read(rig).classes == {"same": 4}


def test_a_repeated_id_is_learned_once_as_its_newest_event(read):
    rig = Rig()
    rig.event(0, "p", x=1.0)
    rig.event(5, "p", x=2.0)
    rig.label(1, "p", "a")
    assert (read(rig).classes, mean(rig, "a")) == ({"a": 1}, 2.0)
    rig.event(9, "p", x=3.0)
    rig.event(2, "p", x=4.0)
    assert (rig.restart().read().classes, mean(rig, "a")) == ({"a": 1}, 3.0)
    assert rig.counts == {"learned": 1, "repeated": 3, "labels": 1}


def test_an_id_that_returns_after_the_window_is_a_new_event(read):
    rig = Rig(window=100)
    for time, x, label in [(0, 1.0, "a"), (500, 2.0, "b")]:
        rig.event(time, "p", x=x)
        rig.label(time + 50, "p", label)
    assert (read(rig).classes, mean(rig, "a"), mean(rig, "b")) == ({"a": 1, "b": 1}, 1.0, 2.0)


def test_a_repeated_label_changes_nothing(read):
    rig = Rig()
    rig.event(0, "p")
    rig.label(1, "p", 1)
    rig.label(2, "p", "1")
    read(rig).label(3, "p", 1.0)
    assert rig.restart().read().counts == {"learned": 1, "labels": 3}
    assert rig.classes == {1: 1}


def test_a_corrected_label_moves_its_event_with_its_weight(read):
    rig = Rig(window=100, weight="w")
    for id, x in enumerate([1.0, 2.0, 6.0]):
        rig.event(0, id, x=x, w=id + 1)
        rig.label(10, id, "fine")
    read(rig).label(20, 2, "fraud")
    rig.label(15, 2, "older than the correction")
    rig.label(101, 1, "past the window")
    assert rig.restart().read().classes == {"fine": 3, "fraud": 3}
    assert (mean(rig, "fine"), mean(rig, "fraud")) == pytest.approx((5 / 3, 6))
    assert rig.counts == {"learned": 3, "corrected": 1, "labels": 6, "unmatched": 1}


def test_of_two_labels_of_one_moment_the_later_offset_wins(read):
    rig = Rig()
    rig.event(0, "p")
    for label in "abc":
        rig.label(1, "p", label)
    assert read(rig).classes == {"c": 1}


@pytest.mark.parametrize("settings", CANNOT_UNLEARN)
def test_a_model_that_cannot_unlearn_keeps_the_first_label(read, settings):
    rig = Rig(**settings)
    rig.event(0, "p")
    rig.label(1, "p", "a")
    rig.label(2, "p", "b")
    read(rig).event(3, "p")
    rig.label(4, "p", "c")
    assert rig.restart().read().classes == {"a": pytest.approx(1)}
    assert (rig.counts["learned"], rig.counts["repeated"]) == (1, 1)
    assert rig.counts["uncorrected"] >= 1


def test_a_half_life_counts_from_the_event_and_not_from_its_label(read):
    rig = Rig(window=100, spec=Spec(half_life=timedelta(seconds=50)))
    for id, time in [("old", 0), ("new", 50)]:
        rig.event(time, id)
        rig.label(90, id, id)
    assert read(rig).classes == pytest.approx({"old": 0.5, "new": 1})


def test_an_event_may_carry_its_label_with_or_without_an_id():
    rig = Rig()
    rig.event(0, "p", label="a")
    rig.event(0, None, label="a")
    rig.event(0, None)
    assert rig.read(EVENTS).counts == {"learned": 2, "unlabelled": 1}
    rig.event(1, "p", label="a")
    rig.label(2, "p", "b")
    assert rig.restart().read().classes == {"a": 1, "b": 1}


def test_bad_records_on_either_topic_are_rejected_once(read):
    rig = Rig(ranges={"x": (0, 10)})
    for topic in (EVENTS, LABELS):
        rig.write(topic, 0, b"{broken")
        rig.write(topic, 0, None)
        rig.write(topic, 0, {"id": {"nested": 1}, "label": "a"})
    rig.event(0, "p", x=11)
    rig.event(0, "q")
    rig.write(LABELS, 0, {"label": "a"})
    rig.write(LABELS, 0, {"id": "q", "outcome": "a"})
    rig.label(0, "p", "a")
    rig.label(0, "q", "a", x=11)  # Only an event's fields are features.
    read(rig).restart().read()
    assert rig.counts == {"learned": 1, "rejected": 7, "tombstones": 2, "labels": 2, "unmatched": 1}
    assert "range" in rig.rejects[EVENTS, 0, 3]
    assert "'id': is missing" in rig.rejects[LABELS, 0, 3]
    assert "'label': is missing" in rig.rejects[LABELS, 0, 4]


def test_roles_are_found_in_a_label_with_or_without_the_features_wrapper(read):
    rig = Rig(features="payload", label="outcome.fraud")
    for id in range(2):
        rig.write(EVENTS, 0, {"schema": "s", "payload": {"id": id, "card": {"age": 2.5}}})
    rig.write(EVENTS, 0, {"id": 1, "op": "delete", "payload": None})
    rig.write(LABELS, 0, {"id": 0, "outcome": {"fraud": True}})
    rig.write(LABELS, 0, {"payload": {"id": 1, "outcome": {"fraud": True}}})
    assert read(rig).counts == {"learned": 2, "labels": 2, "unlabelled": 1}
    assert rig.snapshot().model.features() == [("card.age", "gaussian")]


def test_the_window_is_over_the_time_field_where_a_record_has_one(read):
    rig = Rig(window=100, time="at")
    for id in range(3):
        rig.event(5000, id, at=START)
    rig.label(9000, 0, "by its field", at=1000 * (START + 60))
    rig.label(5000, 1, "too late", at=START + 600)
    rig.label(60, 2, "by its timestamp")
    assert read(rig).classes == {"by its field": 1, "by its timestamp": 1}


def test_a_pair_that_passes_a_limit_rejects_the_record_that_made_it(monkeypatch):
    monkeypatch.setattr(limits, "CLASSES", 2)
    rig = Rig()
    for id in "abc":
        rig.event(0, id)
        rig.label(1, id, id)
    assert rig.read().counts == {"learned": 2, "rejected": 1, "labels": 3}
    assert list(rig.rejects) == [(LABELS, 0, 2)]
    rig.label(2, "c", "a")
    assert rig.restart().read().classes == {"a": 2, "b": 1}
    assert rig.counts["learned"] == 3


def test_an_event_too_large_to_unlearn_stays_where_it_is_and_counts_once():
    rig = Rig()
    for id, x in enumerate([1.0, 2.0, 3.0, 4.0, 1e15]):
        rig.event(0, id, x=x)
        rig.label(1, id, "a")
    rig.read().event(2, 4, x=1e15)
    assert rig.read().classes == {"a": 5}
    rig.label(3, 4, "b")
    rig.label(3, 0, "b")
    assert rig.restart().read().classes == {"a": 4, "b": 1}
    rig.label(4, 4, "a")
    assert rig.restart().read().classes == {"a": 4, "b": 1}
    assert rig.counts == {"learned": 5, "repeated": 1, "corrected": 1, "uncorrected": 2, "labels": 8}


def test_many_records_of_one_id():
    rig = Rig(partitions=(2, 2))
    for number in range(100_000):
        rig.event(number / 2000, "unknown", x=number, partition=number % 2)
        rig.label(number / 2000, "unknown", number % 7, partition=number % 2)
    assert (rig.read(LABELS, EVENTS).classes, mean(rig, 99_999 % 7)) == ({99_999 % 7: 1}, 99_999)


def test_a_weightless_event_counts_once_when_it_is_corrected():
    rig = Rig(weight="w")
    rig.event(0, "p", w=0)
    rig.label(1, "p", "a")
    rig.read().label(2, "p", "b")
    assert (rig.read().counts["learned"], rig.classes) == (1, {})


def test_a_truncated_log_leaves_held_only_what_it_still_has():
    rig = Rig()
    for id in range(4):
        rig.event(0, id)
    events = Partition(EVENTS, 0)
    del rig.read().log[events][2:]
    rig.shard.skip(events, 2)
    rig.event(1, "new")
    for id in [0, 3, "new"]:
        rig.label(1, id, "a")
    counts = {"learned": 2, "pending": 1, "expired": 2, "skipped": 2, "labels": 3, "unmatched": 1}
    assert rig.read().counts == counts
    assert rig.restart().read().counts == counts
