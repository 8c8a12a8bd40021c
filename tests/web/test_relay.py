"""`bayou score`: each event's prediction, under its key, at least once and in order."""

import json
import threading
from contextlib import closing, contextmanager

import pytest

from bayou import BadSetting, Learner, Settings
from bayou.follower import NoModel
from bayou.log import open_log
from bayou.log.protocol import MissingTopic, Partition
from bayou.log.sqlite.sink import SqliteSink
from bayou.relay import Relay
from tests.service.kit import QUICK_SESSION, features, oracle, read_all, send, stream, wait_for
from tests.web.servers import Command, client_of, scrape

LESSONS = stream(300)
MODEL = oracle(LESSONS)


def train(log, brokers, name, **settings):
    send(log, name, LESSONS)
    learner = Learner(name, name, settings=Settings(**settings), brokers=brokers)
    learner.run(until_caught_up=True)
    return learner.status


def send_keyed(log, topic, size, partitions, first=0):
    events = [features(event) for event in stream(size, seed=1)]
    log.ensure_topic(topic, partitions)
    with closing(log.writer()) as writer:
        for number, event in enumerate(events, first):
            writer.send(topic, json.dumps(event).encode(), key=b"%d" % number, partition=number % partitions)
    return events


def answers(log, topic):
    return [(key, json.loads(value)) for key, value, _ in read_all(log, topic)] if log.topic(topic) else []


def written(log, topic):
    return sum(end for _, end in log.bounds(topic)) if log.topic(topic) else 0


def assert_complete_and_in_order(found, size, partitions):
    """With repeats left out, each partition's predictions are those of its offsets from 0 on."""
    firsts = list(dict.fromkeys((each["partition"], each["offset"], int(key)) for key, each in found))
    for partition in range(partitions):
        expected = [(partition, *pair) for pair in enumerate(range(partition, size, partitions))]
        assert [each for each in firsts if each[0] == partition] == expected


@contextmanager
def running(relay):
    thread = threading.Thread(target=relay.run)
    thread.start()
    try:
        yield relay
    finally:
        relay.stop()
        thread.join()


def test_each_event_gets_its_prediction_and_a_second_run_goes_on(log, brokers, name):
    source, to, status = f"{name}.in", f"{name}.out", train(log, brokers, name)
    events = send_keyed(log, source, 600, 3)
    Relay(source, to, name, brokers=brokers).run(until_caught_up=True)
    events += send_keyed(log, source, 30, 3, first=600)
    Relay(source, to, name, brokers=brokers).run(until_caught_up=True)
    found = answers(log, to)
    assert [end for _, end in log.bounds(to)] == [210] * 3
    assert_complete_and_in_order(found, 630, 3)
    for key, answer in found:
        x = events[int(key)]
        assert (answer["label"], answer["version"]) == (MODEL.predict_one(x), status.version)
        assert answer["probabilities"] == pytest.approx(MODEL.predict_proba_one(x), abs=1e-9)


def test_a_bad_record_gets_its_cause_and_a_tombstone_nothing(log, brokers, name):
    train(log, brokers, name, id="order")
    values = [b"\xff", None, {"amount": 1e200, "order": 5}, {"amount": 12, "label": [], "order": "a"}]
    send(log, f"{name}.in", values, key=b"k")
    relay = Relay(f"{name}.in", f"{name}.out", name, brokers=brokers)
    relay.run(until_caught_up=True)
    junk, huge, good = (answer for _, answer in answers(log, f"{name}.out"))
    assert (junk["label"], junk["probabilities"], junk["offset"]) == (None, {}, 0)
    assert "UTF-8" in junk["error"]
    assert (huge["id"], huge["error"][:15]) == ("5", "field 'amount':")
    assert (good["id"], good["label"], "error" in good) == ("a", MODEL.predict_one({"amount": 12}), False)
    assert relay.counts == {"scored": 1, "rejected": 2, "tombstones": 1}


def test_it_waits_for_a_model_and_follows_it(log, brokers, name):
    source, to = f"{name}.in", f"{name}.out"
    send_keyed(log, source, 4, 4)
    log.ensure_topic(to, 3)
    with running(Relay(source, to, name, brokers=brokers)) as relay:
        train(log, brokers, name)
        wait_for(lambda: written(log, to) == 4)
        status = train(log, brokers, name)
        wait_for(lambda: relay.vitals().status.events == 600)
        send_keyed(log, source, 4, 4, first=4)
        wait_for(lambda: written(log, to) == 8)
    found = answers(log, to)
    assert_complete_and_in_order(found, 8, 4)
    assert all(answer["label"] for _, answer in found)
    assert {answer["version"] == status.version for key, answer in found if int(key) >= 4} == {True}


def test_a_failed_write_is_scored_again(name, monkeypatch):
    failures, write = iter([False, True, True]), SqliteSink.write

    def flaky(sink, records, deadline):
        if next(failures, False):
            raise OSError("the disk is full")
        write(sink, records, deadline)

    with closing(open_log()) as log:
        train(log, None, name)
        send_keyed(log, "in", 30_000, 2)
        monkeypatch.setattr(SqliteSink, "write", flaky)
        Relay("in", "out", name).run(until_caught_up=True)
        assert_complete_and_in_order(answers(log, "out"), 30_000, 2)


def test_wrong_calls(log, brokers, name):
    with pytest.raises(MissingTopic):
        Relay(name, "out", name, brokers=brokers).run()
    send(log, f"{name}.in", LESSONS[:1])
    with pytest.raises(NoModel):
        Relay(f"{name}.in", f"{name}.out", name, brokers=brokers).run(until_caught_up=True)
    train(log, brokers, name)
    for to in (name, f"{name}.in", f"bayou.{name}.model"):
        with pytest.raises(BadSetting, match="a topic of their own"):
            Relay(f"{name}.in", to, name, brokers=brokers).run(until_caught_up=True)


def test_kill_9_skips_nothing(log, brokers, name, tmp_path):
    source, to = f"{name}.in", f"{name}.out"
    (tmp_path / "quick.toml").write_text("[kafka]\nsession_timeout_ms = 6000\n")
    arguments = ["score", "--topic", source, "--to", to, "--model", name, "--config", tmp_path / "quick.toml"]
    train(log, brokers, name)
    send_keyed(log, source, 60_000, 3)
    with Command(tmp_path, *arguments, "--metrics-port", "0", brokers=brokers) as command:
        with client_of(command.url) as client:
            wait_for(lambda: scrape(client)["bayou_score_records_total", "scored"])
            assert scrape(client)["bayou_model_records", "learned"] == 300
        send_keyed(log, source, 30_000, 3, first=60_000)
    with Command(tmp_path, *arguments, "--until-caught-up", brokers=brokers) as command:
        assert command.finish()[0] == 0, command.stderr
    assert_complete_and_in_order(answers(log, to), 90_000, 3)


def test_relays_share_the_partitions_on_kafka(kafka_brokers, name):
    source, to = f"{name}.in", f"{name}.out"
    first, second = (Relay(source, to, name, brokers=kafka_brokers, options=QUICK_SESSION) for _ in range(2))
    with closing(open_log(kafka_brokers)) as log:
        train(log, kafka_brokers, name)
        log.ensure_topic(source, 4)
        sent = 0
        with running(first), running(second):
            while not (first.counts["scored"] and second.counts["scored"]):
                sent += len(send_keyed(log, source, 40, 4, first=sent))
                wait_for(lambda sent=sent: len({key for key, _ in answers(log, to)}) == sent)
        assert_complete_and_in_order(answers(log, to), sent, 4)
        with closing(log.join(first.group, source)) as member:
            assert sum(member.committed(Partition(source, number)) for number in range(4)) == sent
