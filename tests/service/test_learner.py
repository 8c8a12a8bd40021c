"""The learner on both back ends."""

import math
import time
from contextlib import closing
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from bayou import operations, rejects
from bayou.follower import NoModel
from bayou.learner import Learner
from bayou.log import open_log
from bayou.log.protocol import GroupBusy, MissingTopic, Partition
from bayou.plan import ModelConflict
from bayou.producer import Producer
from bayou.settings import Settings
from bayou.snapshot import model_topic
from bayou_core import limits, storage
from bayou_core.errors import BadSetting
from bayou_core.model import BayesianNB
from bayou_core.naive_bayes import GaussianNB
from bayou_core.spec import Spec
from tests.service.kit import (
    assert_learned,
    assert_same,
    features,
    live_records,
    oracle,
    read_all,
    send,
    stream,
    wait_for,
)


def test_each_run_goes_on_where_the_last_ended(log, name, learner):
    events = stream(3000)
    for start, stop in [(0, 0), (0, 1), (1, 2000), (2000, 2000), (2000, 3000)]:
        send(log, name, events[start:stop], partitions=3)
        progress = learner().run(until_caught_up=True)
        assert (progress.events, progress.read, progress.lag) == (stop, stop - start, 0)
        assert operations.read_status(log, name).events == stop
    status = assert_learned(log, name, events)
    assert status.positions == {Partition(name, n): end for n, (_, end) in enumerate(log.bounds(name))}
    assert len(live_records(log, model_topic(name))) == 1 + 3


def test_stopping_publishes_what_the_budget_held_back(log, name, learner, monkeypatch):
    monkeypatch.setattr("bayou.publisher.interval", lambda *_: 3600)
    events = stream(300)
    send(log, name, events)
    with learner() as running:
        wait_for(lambda: running.progress.events == 300)
        assert operations.read_status(log, name).events < 300
        running.stop()
        assert operations.read_status(log, name).events == 300


def test_an_idle_learner_writes_nothing(log, name, learner):
    send(log, name, stream(100), partitions=2)
    learner().run(until_caught_up=True)
    before = log.bounds(model_topic(name))
    with learner() as running:
        wait_for(lambda: running.progress.partitions)
        time.sleep(1.5)
    assert log.bounds(model_topic(name)) == before


def test_bad_records_are_rejected_with_their_bytes_and_the_rest_is_learned(log, name, learner):
    bad = [
        bytes(range(256)),
        b'{"city": "\xff", "label": "fine"}',
        b'{"a":' * 100_000 + b"1" + b"}" * 100_000,
        b'{"amount": 1e308, "label": "fine"}',
        b'{"amount": 1e307, "label": "fine"}',
        b"[1, 2]",
        b"x" * 1_000_000,
    ]
    events = stream(200)
    send(log, name, events[:100])
    send(log, name, [*bad, None, {"amount": 1.0}], key=b"k", headers=[("trace", b"abc")])
    send(log, name, events[100:])
    learner().run(until_caught_up=True)

    status = assert_learned(log, name, events)
    assert (status.rejected, status.unlabelled, status.counts["tombstones"]) == (len(bad), 1, 1)
    listed = operations.read_rejects(log, name)
    assert [(each.offset, each.size) for each in listed] == list(enumerate(map(len, bad), 100))
    assert [each.value for each in listed] == [value[: rejects.VALUE_BYTES] for value in bad]
    (amounts,) = (group for cause, group in rejects.by_cause(listed).items() if "'amount'" in cause)
    assert [each.offset for each in amounts] == [103, 104]

    key, _, headers = read_all(log, rejects.rejects_topic(name))[3]
    assert key == f"{name}/0/103".encode()
    assert headers["__connect.errors.topic"] == name.encode()
    assert (headers["__connect.errors.partition"], headers["__connect.errors.offset"]) == (b"0", b"103")
    assert headers["__connect.errors.exception.class.name"] == b"bayou.BadEvent"
    assert b"amount" in headers["__connect.errors.exception.message"]
    assert (headers["trace"], headers["bayou.key"]) == (b"abc", b"k")


def test_the_embedded_log_stays_bounded_and_drops_only_what_was_learned(name, monkeypatch):
    monkeypatch.setattr("bayou.log.sqlite.cursor.RETAINED_BYTES", 20_000)
    events = stream(4000)
    with closing(open_log()) as log:
        for start in range(0, 4000, 1000):
            send(log, name, [*events[start : start + 1000], *[b"junk" * 100] * 100])
            Learner(name, name).run(until_caught_up=True)
        assert assert_learned(log, name, events).rejected == 400
        assert log.bounds(name)[0].start >= 3000
        assert log.bounds(rejects.rejects_topic(name))[0].start >= 200


def test_a_reject_that_was_written_twice_is_listed_once(log, name, learner):
    send(log, name, [b"junk"])
    learner().run(until_caught_up=True)
    ((key, value, headers),) = read_all(log, topic := rejects.rejects_topic(name))
    send(log, topic, [value], key=key, headers=list(headers.items()))
    send(log, topic, [b"not a reject"])
    assert [each.value for each in operations.read_rejects(log, name)] == [b"junk"]


@pytest.mark.parametrize("size", [5, 1000])
@pytest.mark.parametrize(
    ("value", "words"), [({"amount": 1.5, "fraud": True}, ["'label'", "'fraud'"]), (b"1,2,3", ["rejected"])]
)
def test_learning_nothing_is_said_once_with_its_likely_cause(size, value, words, caplog):
    with closing(open_log()) as log:
        send(log, "events", [value] * size)
    hint = Learner("events", "m").run(until_caught_up=True).hint
    assert all(word in hint for word in words)
    assert [record.levelname for record in caplog.records] == ["WARNING"]


def test_other_settings_or_another_topic_are_refused_by_name(log, name, learner, brokers):
    events = [{"x": 1.5, "y": 1}]
    send(log, name, events)
    learner(settings=Settings(label="y")).run(until_caught_up=True)
    with pytest.raises(ModelConflict, match=r"label: 'label' against 'y'.*bayou reset"):
        learner(settings=Settings()).run()
    send(log, other := f"{name}-other", events)
    with pytest.raises(ModelConflict, match=other), Learner(other, name, brokers=brokers):
        pass
    send(log, name, events)
    assert learner().run(until_caught_up=True).events == 2
    assert operations.read_status(log, name).classes == {1: 2}


def test_a_second_learner_on_the_embedded_log_is_refused_at_once(name):
    with closing(open_log()) as log:
        log.ensure_topic(name)
    with Learner(name, name), pytest.raises(GroupBusy):
        Learner(name, name).__enter__()


def test_a_missing_topic_is_an_error_that_leaves_nothing_behind(log, name, learner):
    with pytest.raises(MissingTopic, match=name):
        learner().run()
    assert log.topic(model_topic(name)) is None
    for operation in (operations.read_status, operations.read_rejects, operations.reset):
        with pytest.raises(NoModel, match=name):
            operation(log, name)


def test_wrong_calls_are_refused_before_any_connection(tmp_path):
    with pytest.raises(BadSetting, match="duration"):
        Learner("events", "m", settings=Settings(Spec(half_life=100)))
    with pytest.raises(BadSetting, match="name"):
        Learner("events", "my model")
    with pytest.raises(BadSetting, match="class_prior"):
        Learner("events", "m", settings=Settings(), seed=BayesianNB(class_prior=2))
    with pytest.raises(BadSetting, match="GaussianNB"):
        Learner("events", "m", seed=GaussianNB())
    with pytest.raises(BadSetting, match=r"absent\.bayou"):
        Learner("events", "m", seed=tmp_path / "absent.bayou")


def test_a_reset_takes_new_settings_and_the_old_model_is_served_meanwhile(log, name, learner):
    events = stream(500)
    send(log, name, [*events, b"junk"], partitions=2)
    learner(settings=Settings(label="city")).run(until_caught_up=True)
    operations.reset(log, name)
    assert "Oslo" in operations.read_status(log, name).classes

    learner().run(until_caught_up=True)
    assert assert_learned(log, name, events).rejected == len(operations.read_rejects(log, name)) == 1
    assert len(live_records(log, model_topic(name))) == 1 + 2


def test_a_running_learner_follows_a_reset(log, name, learner):
    events = stream(500)
    send(log, name, events, partitions=2)
    with learner():
        first = assert_learned(log, name, events).generation
        operations.reset(log, name)
        wait_for(lambda: operations.read_status(log, name).generation > first)
        assert_learned(log, name, events)


def test_an_exported_model_seeds_another_once(log, name, learner, brokers, tmp_path):
    events, path, old = stream(900), tmp_path / "model.bayou", f"{name}-old"
    send(log, old, events[:400])
    Learner(old, old, settings=Settings(ignore=["id"]), brokers=brokers).run(until_caught_up=True)
    operations.export(operations.read_status(log, old), path)
    assert_same(storage.load(path), oracle(events[:400]))

    for start, stop, seed in [(400, 600, path), (600, 800, path), (800, 900, None)]:
        send(log, name, events[start:stop], partitions=3)
        learner(seed=seed).run(until_caught_up=True)
    assert assert_learned(log, name, events).settings.ignore == ("id",)
    with pytest.raises(ModelConflict, match="seed"):
        learner(seed=oracle(events[:3])).run()


def test_a_half_life_fades_an_idle_partition_and_survives_a_wild_timestamp(log, name, learner, monkeypatch):
    monkeypatch.setattr("bayou.shard.CLOCK_SKEW", 600)  # a broker would refuse one that is an hour ahead
    hour, now = 3600, int(time.time())
    expected = BayesianNB(half_life=timedelta(hours=1))
    for partition, age in [(0, 3), (1, 1), (1, 0)]:
        events = stream(50, seed=age)
        send(log, name, events, partitions=2, partition=partition, timestamp=1000 * (now - age * hour))
        for event in events:
            expected.learn_one(features(event), event["label"], t=now - age * hour)
    send(log, name, stream(1), timestamp=1000 * (now + hour - 60))
    learner(settings=Settings(expected.spec)).run(until_caught_up=True)

    status = operations.read_status(log, name)
    assert (status.events, status.rejected) == (150, 1)
    assert sum(status.classes.values()) == pytest.approx(50 * (1 / 8 + 1 / 2 + 1))
    x = features(stream(1)[0])
    assert status.model.predict_proba_one(x) == pytest.approx(expected.predict_proba_one(x), abs=1e-9)


def test_quality_is_of_the_published_model_and_survives_a_restart(log, name, learner):
    events = stream(4001)
    send(log, name, events[:4000], partitions=3)
    learner().run(until_caught_up=True)
    before = operations.read_status(log, name)
    first = before.quality.overall
    assert 3900 < first.events < 4000
    assert first.accuracy > first.baseline_accuracy + 0.05

    send(log, name, events[4000:])
    learner().run(until_caught_up=True)
    second = operations.read_status(log, name).quality.overall
    probability = before.model.predict_proba_one(features(events[4000]))[events[4000]["label"]]
    assert second.events == first.events + 1
    assert second.log_loss * second.events - first.log_loss * first.events == pytest.approx(
        -math.log(probability)
    )


def test_a_label_field_full_of_ids_does_not_stop_the_learner(name):
    with closing(open_log()) as log:
        send(log, name, [{"x": 1.5, "label": f"id{n}"} for n in range(limits.CLASSES + 1000)])
        progress = Learner(name, name).run(until_caught_up=True)
    assert (progress.events, progress.rejected) == (limits.CLASSES, 1000)


def test_a_model_of_64_mb_passes_the_default_message_limit(log, name, learner):
    rng = np.random.default_rng(0)
    seed = BayesianNB()
    names = [f"f{n}" for n in range(5000)]
    seed.learn_many(pd.DataFrame(rng.normal(size=(420, 5000)), columns=names), np.arange(420) // 2)
    assert len(storage.dumps(seed)) > 64e6
    events = [{"f1": 0.25, "label": 7}]
    send(log, name, events)
    learner(seed=seed).run(until_caught_up=True)
    assert_same(operations.read_status(log, name).model, oracle(events, seed), events)


def test_junk_in_the_model_topic_is_ignored_and_what_it_overwrote_is_written_again(log, name, learner):
    events, topic = stream(400), model_topic(name)
    send(log, name, events[:200], partitions=2)
    with learner():
        assert_learned(log, name, events[:200])
        wait_for(lambda: len(live_records(log, topic)) == 3)
        good = live_records(log, topic)
        for key, value in [*good.items(), (b"\x00junk", b"junk")]:
            send(log, topic, [value[:-9] + b"overwrite"], key=key)
        wait_for(lambda: good.items() <= live_records(log, topic).items())
    send(log, name, events[200:])
    learner().run(until_caught_up=True)
    assert_learned(log, name, events)


def test_a_learner_killed_again_and_again_counts_each_event_once(log, name, brokers, spawn):
    events = stream(6000)
    for start in range(0, 6000, 2000):
        send(log, name, events[start : start + 1000], partitions=3)
        process = spawn(brokers)
        assert_learned(log, name, events[: start + 1000])
        send(log, name, events[start + 1000 : start + 2000])
        process.kill()
    assert spawn(brokers, until_caught_up=True).process.wait(120) == 0
    assert operations.read_status(log, name).events == 6000
    assert_learned(log, name, events)


@pytest.mark.parametrize("with_ids", [True, False])
def test_new_labels_are_refused_early_only_where_ids_would_multiply(name, with_ids):
    with Producer(name, partitions=4) as producer:
        for i in range(10_000):
            producer.send({"x": i / 7, "s": f"id{i if with_ids else 0}"}, label=f"c{i}", key=i)
    learner = Learner(name, name)
    progress = learner.run(until_caught_up=True)
    assert progress.events + progress.rejected == 10_000
    assert len(learner.status.classes) == progress.events
    assert progress.events < 6000 if with_ids else progress.events == 10_000
