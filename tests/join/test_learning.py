"""Late labels through real learners, on the embedded log and on Kafka."""

import json
import random
import subprocess
import sys
import time
import uuid
from contextlib import closing
from datetime import timedelta

import confluent_kafka
import numpy as np
import pytest
from kafka import KafkaAdminClient, TopicPartition
from river import datasets

from bayou import operations
from bayou.join import clock
from bayou.join.shard import JoinedShard
from bayou.learner import Learner
from bayou.log import open_log
from bayou.log.protocol import MissingTopic, Partition
from bayou.log.sqlite import cursor
from bayou.producer import Producer
from bayou.settings import Settings
from bayou.snapshot import group_of
from bayou.worker import GapInLog
from bayou_core.errors import BadEvent, BadSetting
from tests.service.kit import (
    ROOT,
    assert_learned,
    assert_same,
    features,
    oracle,
    send,
    status_of,
    stream,
    wait_for,
)

EVENTS = stream(3000)
UNLABELLED = [features(event) | {"id": id} for id, event in enumerate(EVENTS)]
LABELS = [{"id": str(id), "label": event["label"]} for id, event in enumerate(EVENTS)]


@pytest.fixture
def outcomes(name):
    return f"{name}.outcomes"


@pytest.fixture
def begin(log, name, outcomes, learner):
    """Makes both topics and the model, whose settings later learners take from it."""

    def begin(partitions=(1, 1), **settings):
        for topic, count in zip((name, outcomes), partitions, strict=True):
            log.ensure_topic(topic, count)
        learner(settings=Settings(id="id", labels_topic=outcomes, **settings)).run(until_caught_up=True)

    return begin


@pytest.fixture
def admin(brokers):
    with closing(KafkaAdminClient(bootstrap_servers=brokers)) as admin:
        yield admin


def on_kafka(test):
    return pytest.mark.kafka(pytest.mark.parametrize("brokers", ["kafka"], indirect=True)(test))


def wait_for_counts(log, name, **counts):
    return wait_for(lambda: (at := status_of(log, name)) and counts.items() <= at.counts.items() and at)


def test_a_producer_sends_events_and_then_their_labels(log, name, outcomes, brokers, learner):
    log.ensure_topic(name, 3)
    settings = Settings(id="order.id", label="outcome.kind", labels_topic=outcomes)
    with learner(settings=settings) as running:
        wait_for(lambda: status_of(log, name))
        with Producer(name, model=name, brokers=brokers) as producer:
            ids = [uuid.UUID(int=1), np.int64(5), *range(10, 38)]
            for id, event in zip(ids, EVENTS, strict=False):
                assert producer.send(features(event), id=id) == {}
            assert wait_for_counts(log, name, pending=30).events == 0
            for id in ids[:20]:
                producer.label(str(id), "mistaken")
            wait_for_counts(log, name, learned=20)
            for id, event in zip(ids[:20], EVENTS, strict=False):
                producer.label(id, event["label"])
            assert wait_for_counts(log, name, corrected=20).pending == 10
    assert_learned(log, name, EVENTS[:20])
    assert (running.progress.pending, running.progress.expired, running.progress.lag) == (10, 0, 0)
    # Lag tools see how far it has read, and not how far back it would have to go.
    assert log.join(group_of(name), name).committed(Partition(outcomes, 0)) == 40


def test_labels_find_their_topic_or_are_refused(log, name, outcomes, brokers, begin, learner):
    def producer(topic=name, **options):
        return Producer(topic, brokers=brokers, **options)

    with producer(model=name) as early, pytest.raises(BadSetting, match="labels_topic="):
        early.label(0, "a")
    with producer(labels_topic=outcomes) as named, producer(outcomes) as direct, producer() as plain:
        for id in range(2):
            plain.send({"x": 1.5}, id=id)
        named.label(0, "a")
        direct.label(1, "a")
        with pytest.raises(BadSetting, match="a topic of their own"):
            plain.label(0, "a")
        for id, label in [(None, "a"), ("", "a"), ([1], "a"), (1, None), (1, " ")]:
            with pytest.raises(BadEvent):
                named.label(id, label)
        with pytest.raises(BadSetting, match="time field"):
            named.label(1, "a", time=0)
    begin()
    assert operations.read_status(log, name).counts == {"learned": 2, "labels": 2}
    with (
        producer(model=name, labels_topic=f"{name}.other") as wrong,
        pytest.raises(BadSetting, match=outcomes),
    ):
        wrong.label(0, "a")


def test_a_model_without_late_labels_refuses_labels_and_ids(log, name, learner, brokers):
    send(log, name, EVENTS[:5])
    learner().run(until_caught_up=True)
    with Producer(name, model=name, brokers=brokers) as producer:
        with pytest.raises(BadSetting, match="takes no late labels"):
            producer.label(1, "a")
        with pytest.raises(BadSetting, match="no id field"):
            producer.send({"x": 1}, id=1)


def test_a_wrong_labels_topic_leaves_no_model(log, name, outcomes, learner):
    log.ensure_topic(name)
    with pytest.raises(BadSetting, match="both"):
        learner(settings=Settings(id="id", labels_topic=name))
    with pytest.raises(MissingTopic, match=outcomes):
        learner(settings=Settings(id="id", labels_topic=outcomes)).run(until_caught_up=True)
    assert status_of(log, name) is None


@pytest.mark.parametrize(
    ("label", "hint"),
    [
        ({"id": "other", "label": "a"}, "300 of 300 labels have met no event"),
        ({"id": 1}, "'label': is missing"),
    ],
)
def test_labels_that_come_to_nothing_are_explained(name, outcomes, label, hint):
    with closing(open_log()) as log:
        send(log, name, UNLABELLED)
        send(log, outcomes, [label] * 300)
    settings = Settings(id="id", labels_topic=outcomes)
    assert hint in Learner(name, name, settings=settings).run(until_caught_up=True).hint


def test_a_real_data_set_nested_and_shuffled_is_learned_exactly_through_kills(
    log, name, outcomes, brokers, begin, spawn
):
    rows = [x | {"label": y} for x, y in datasets.ImageSegments()]
    events = [{"id": id, "meta": {"by": "test"}, "data": features(row)} for id, row in enumerate(rows)]
    labels = [{"id": str(id), "label": row["label"]} for id, row in enumerate(rows)]
    random.Random(0).shuffle(labels)
    begin((3, 2), features="data")
    for part in range(3):
        process = spawn(brokers)
        send(log, name, [*events[770 * part : 770 * part + 700], b"junk"])
        send(log, outcomes, [*labels[770 * part : 770 * part + 700], b"junk"])
        wait_for_counts(log, name, rejected=2 * part + 2)
        send(log, outcomes, labels[770 * part + 700 : 770 * part + 770])
        send(log, name, events[770 * part + 700 : 770 * part + 770])
        process.kill()
    assert spawn(brokers, until_caught_up=True).process.wait(120) == 0
    status = operations.read_status(log, name)
    assert status.counts == {"learned": len(rows), "labels": len(rows), "rejected": 6}
    assert len(operations.read_rejects(log, name)) == 6
    assert_same(status.model, oracle(rows), rows[::20])


@on_kafka
def test_a_standby_takes_over_from_a_frozen_learner_which_wakes_to_no_effect(
    log, name, outcomes, brokers, begin, spawn
):
    begin((2, 3))
    send(log, name, UNLABELLED[:2000])
    first, second = spawn(brokers), spawn(brokers)
    wait_for(lambda: first.started and second.started and len(first.partitions + second.partitions) == 5)
    send(log, outcomes, LABELS[:500] + LABELS[2500:])
    wait_for_counts(log, name, learned=500, pending=1500, unmatched=500)
    active = wait_for(lambda: next((each for each in (first, second) if each.partitions), None))
    active.freeze()
    send(log, outcomes, LABELS[500:1500])
    wait_for_counts(log, name, learned=1500)
    send(log, name, UNLABELLED[2000:])
    active.wake()
    send(log, outcomes, LABELS[1500:2500])
    assert_learned(log, name, EVENTS)
    for each in (first, second):
        each.stop()
    assert assert_learned(log, name, EVENTS).counts == {"learned": 3000, "labels": 3000}


@on_kafka
def test_other_partitioners_and_added_partitions(
    log, name, outcomes, brokers, begin, learner, admin, monkeypatch
):
    begin((4, 4))
    with learner() as running, Producer(name, brokers=brokers) as ours:
        for event in UNLABELLED:
            ours.send(event, key=event["id"])
        wait_for_counts(log, name, pending=3000)
        monkeypatch.setattr(JoinedShard, "_rebuild", lambda *_: pytest.fail("the window was read again"))
        admin.create_partitions({name: 5, outcomes: 7})
        wait_for(lambda: len(running.progress.partitions) == 12)
        theirs = confluent_kafka.Producer({"bootstrap.servers": brokers})
        for label in LABELS:
            theirs.produce(outcomes, json.dumps(label), key=label["id"])
        assert theirs.flush(60) == 0
        assert len(assert_learned(log, name, EVENTS).positions) == 12


@on_kafka
def test_retention_that_deletes_pending_events_stops_a_restart_or_is_recorded(
    log, name, outcomes, begin, learner, admin
):
    send(log, name, UNLABELLED[:100])
    begin()
    admin.delete_records({TopicPartition(name, 0): 40})
    send(log, outcomes, LABELS[:100])
    with pytest.raises(GapInLog, match=r"offsets 0 to 39 .*label window.*--skip-gaps"):
        learner().run(until_caught_up=True)
    learner(skip_gaps=True).run(until_caught_up=True)
    status = assert_learned(log, name, EVENTS[40:100])
    assert (status.pending, status.expired, status.counts["skipped"]) == (0, 40, 40)
    send(log, name, UNLABELLED[100:110])
    send(log, outcomes, LABELS[100:110])
    admin.delete_records({TopicPartition(name, 0): 105})
    learner(skip_gaps=True).run(until_caught_up=True)
    assert_learned(log, name, EVENTS[40:100] + EVENTS[105:110])


@pytest.mark.parametrize("brokers", ["embedded"], indirect=True)
def test_compaction_that_takes_a_learned_label_stops_a_restart(log, name, outcomes, begin, learner):
    def label(id, y):
        send(log, outcomes, [{"id": id, "label": y}], key=b"%d" % id)

    log.ensure_topic(outcomes, compact=True)  # The embedded log compacts at once.
    send(log, name, UNLABELLED[:3])
    label(0, "a")
    label(1, "a")
    begin()
    label(1, "b")
    with pytest.raises(GapInLog, match=r"compaction has removed the records of 1 .*--skip-gaps"):
        learner().run(until_caught_up=True)
    assert operations.read_status(log, name).classes == {"a": 2}
    assert learner(skip_gaps=True).run(until_caught_up=True).lag == 0


@pytest.mark.parametrize("brokers", ["embedded"], indirect=True)
def test_the_embedded_log_trims_only_what_the_join_has_let_go(
    log, name, outcomes, begin, learner, monkeypatch
):
    monkeypatch.setattr(cursor, "RETAINED_BYTES", 0)
    monkeypatch.setattr(clock, "TICK", 0)
    monkeypatch.setattr(clock, "BLOCK", 50)
    begin(label_window=timedelta(hours=2))
    for hour in range(8):
        stamp = round(1000 * (time.time() + 3600 * (hour - 10)))
        send(log, name, UNLABELLED[100 * hour : 100 * hour + 100], timestamp=stamp)
        send(log, outcomes, LABELS[max(0, 100 * hour - 100) : 100 * hour], timestamp=stamp)
        learner().run(until_caught_up=True)
    assert assert_learned(log, name, EVENTS[:700]).pending == 100
    assert 0 < log.bounds(name)[0].start <= 500
    assert 0 < log.bounds(outcomes)[0].start <= 400


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_million_pending_events_of_20_features_fit_in_400_mb(name, outcomes):
    row = json.dumps({f"feature{number}": 1000.125 + number for number in range(20)})[:-1].encode()
    with closing(open_log()) as log:
        send(log, name, (b'%s,"id":"order-%d"}' % (row, id) for id in range(1_000_000)), partitions=4)
        send(log, outcomes, ({"id": f"order-{id}", "label": "a"} for id in range(0, 1_000_000, 1000)))
    script = f"""
from bayou.learner import Learner
from bayou.settings import Settings
progress = Learner({name!r}, {name!r}, settings=Settings(id="id", labels_topic={outcomes!r})).run(True)
print(progress.pending, *(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
    pending, kilobytes = map(int, subprocess.check_output([sys.executable, "-c", script], cwd=ROOT).split())
    assert pending == 999_000
    assert 1024 * kilobytes < 400e6
