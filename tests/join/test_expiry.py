"""When events count as expired, and when the join lets go of them."""

import random

import pytest

from bayou.log.protocol import Partition
from tests.join.rig import EVENTS, LABELS, START, Rig

HOUR = 3600


def history(rig, size, delay=50, labels=True, events=True):
    """An event a second, each with its label."""
    for time in range(size):
        if events:
            rig.event(time, time)
        if labels:
            rig.label(time + delay, time, "a")
    return rig


def test_events_expire_by_event_time_while_the_labels_topic_is_silent():
    rig = Rig(window=100)
    for id in range(10):
        rig.event(0, id)
    assert rig.read().wait(100 * HOUR).counts == {"pending": 10}
    rig.event(200, "p")
    rig.event(200, "q")
    assert rig.read().counts == {"pending": 2, "expired": 10}
    rig.label(201, 0, "too late")
    assert rig.restart().read().counts == {"pending": 2, "expired": 10, "labels": 1, "unmatched": 1}


@pytest.mark.parametrize("first", [EVENTS, LABELS])
def test_a_backlog_loses_nothing_however_long_one_topic_is_read_alone(first):
    rig = history(Rig(window=100), 5000).wait(0).read(first).wait(100 * HOUR)
    assert "expired" not in rig.counts
    assert rig.read(EVENTS, LABELS, EVENTS).counts == {"learned": 5000, "labels": 5000}


@pytest.mark.parametrize("first", ["events", "labels"])
def test_a_history_may_be_sent_one_topic_after_the_other(first):
    rig = history(Rig(window=100), 5000, events=first == "events", labels=first == "labels").read().wait(300)
    history(rig, 5000, events=first != "events", labels=first != "labels")
    assert rig.restart().read().counts == {"learned": 5000, "labels": 5000}


def test_labels_shuffled_over_many_windows_all_count():
    rig = history(Rig(window=100), 8000, labels=False).read()
    for count, time in enumerate(random.Random(0).sample(range(8000), 8000)):
        rig.label(time + 50, time, "a")
        if count % 500 == 0:
            rig.read().wait(20)
    assert rig.read().counts == {"learned": 8000, "labels": 8000}


def test_what_both_topics_have_passed_is_let_go_within_seconds_despite_empty_partitions():
    rig = history(Rig(window=100, partitions=(2, 3)), 5000).read().wait(20)
    events, _, labels, _, _ = rig.resumes
    assert 3800 < events <= 4900
    assert 3700 < labels <= 4900


def test_a_silent_topic_is_waited_for_a_window_of_wall_time():
    rig = Rig(window=HOUR)
    for time in range(20):
        rig.event(time * HOUR, time)
    assert rig.read().wait(HOUR / 2).resumes == [0, 0]
    assert rig.wait(HOUR).resumes == [16, 0]
    assert rig.restart().read().counts == {"pending": 3, "expired": 17}


def test_an_event_that_comes_after_its_time_was_let_go_expires_unless_it_has_its_label():
    rig = history(Rig(window=100), 5000).read().wait(20)
    rig.event(0, "late")
    rig.label(0, "late", "a")
    rig.event(0, "whole", label="b")
    assert rig.read().classes == {"a": 5000, "b": 1}
    assert rig.counts == {"learned": 5001, "expired": 1, "labels": 5001, "unmatched": 1}


def test_an_early_label_is_held_for_as_long_as_its_event():
    rig = history(Rig(window=100), 5000, delay=-100).read().wait(20)
    first = rig.resumes[0]
    assert first > 0
    rig.restart().label(first, first, "a")
    assert rig.read().counts == {"learned": 5000, "labels": 5001}


@pytest.mark.parametrize("topic", [EVENTS, LABELS])
@pytest.mark.parametrize("partition", [0, 1])
def test_one_wild_timestamp_expires_nothing(topic, partition):
    rig = Rig(window=100, partitions=(2, 2))
    for id in range(2000):
        rig.event(0, id)
    rig.write(topic, 1000 * HOUR, {"id": "wild", "label": "wild", "x": 1.5}, partition)
    assert rig.read().wait(100 * HOUR).counts["pending"] == 2000
    for id in range(2000):
        rig.label(50, id, "a")
    assert rig.restart().read().classes["a"] == 2000


def test_a_record_from_the_future_is_rejected_and_stays_so_when_its_time_has_come():
    rig = Rig(window=100)
    rig.now = START
    rig.event(0, "p")
    rig.event(10 * HOUR, "q")
    rig.event(1, "r")
    assert rig.read().counts == {"pending": 2, "rejected": 1}
    assert "future" in rig.rejects[EVENTS, 0, 1]
    rig.now += 10 * HOUR
    rig.label(10 * HOUR, "q", "a")
    assert rig.restart().read().classes == {}
    rig.event(10 * HOUR, "q")
    assert rig.read().restart().read().classes == {"a": 1}


def test_a_partition_that_is_far_ahead_waits_for_the_others():
    rig = history(Rig(window=100), 9000)
    events, labels = Partition(EVENTS, 0), Partition(LABELS, 0)
    rig.unread()
    rig.poll(events, 1000)
    rig.poll(labels, 5000)
    assert rig.wait(20).unread() == [events]
    rig.poll(events, 6000)
    assert rig.wait(20).unread() == [labels]
    rig.poll(labels)
    assert rig.unread() == [events]


def test_a_snapshot_does_not_grow_with_what_is_pending():
    sizes = [
        len(history(Rig(window=10**6), n, labels=False).read().snapshot().encode()) for n in (10, 50_000)
    ]
    assert sizes[1] < sizes[0] + 100
