"""Each thing that can go wrong around a learner, on real Apache Kafka."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import confluent_kafka
import pytest
from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import ConfigResource
from river import datasets

from bayou import operations
from bayou.broker import LocalKafka
from bayou.learner import Learner
from bayou.log import open_log
from bayou.log.protocol import LogError
from bayou.plan import ModelConflict
from bayou.scorer import Scorer
from bayou.snapshot import Gap, group_of, model_topic
from bayou.worker import GapInLog
from tests.service.kit import assert_learned, features, oracle, read_all, send, stream, wait_for

pytestmark = pytest.mark.kafka

EVENTS = stream(6000)


@pytest.fixture
def brokers(kafka_brokers):
    return kafka_brokers


@pytest.fixture
def admin(brokers):
    with closing(KafkaAdminClient(bootstrap_servers=brokers)) as admin:
        yield admin


def wait_until_shared(count, *learners):
    def shared():
        held = [each.partitions for each in learners]
        return all(held) and sorted(number for each in held for number in each) == list(range(count))

    wait_for(shared)


def test_a_real_data_set_through_two_learners_and_a_kill_reaches_a_third_process(log, name, brokers, spawn):
    events = [x | {"label": y} for x, y in datasets.ImageSegments()]
    send(log, name, events[:800], partitions=6)
    victim, survivor = spawn(brokers), spawn(brokers)
    wait_until_shared(6, victim, survivor)
    send(log, name, events[800:1600])
    victim.kill()
    send(log, name, events[1600:])
    assert spawn(brokers, until_caught_up=True).process.wait(120) == 0

    script = """import json, sys; from bayou.scorer import Scorer
with Scorer(sys.argv[1], brokers=sys.argv[2]) as scorer:
    events = scorer.wait(120).events
    print(json.dumps([events, [scorer.predict_proba_one(x) for x in json.load(sys.stdin)]]))"""
    queries = [features(event) for event in events[::20]]
    answer = subprocess.check_output(
        [sys.executable, "-c", script, name, brokers], input=json.dumps(queries), text=True
    )
    model = oracle(events)
    assert json.loads(answer) == [
        2310,
        [pytest.approx(model.predict_proba_one(x), abs=1e-9) for x in queries],
    ]


def test_a_learner_frozen_past_its_session_wakes_to_no_effect(log, name, brokers, spawn):
    send(log, name, EVENTS[:2000], partitions=4)
    sleeper, other = spawn(brokers), spawn(brokers)
    wait_until_shared(4, sleeper, other)
    send(log, name, EVENTS[2000:3000])
    sleeper.freeze()
    send(log, name, EVENTS[3000:5000])
    assert_learned(log, name, EVENTS[:5000])
    sleeper.wake()
    wait_until_shared(4, sleeper, other)
    send(log, name, EVENTS[5000:])
    assert_learned(log, name, EVENTS)


def test_learners_join_and_leave_and_partitions_are_added(log, name, brokers, admin, spawn):
    send(log, name, EVENTS[:1000], partitions=2)
    first = spawn(brokers)
    wait_until_shared(2, first)
    second = spawn(brokers)
    send(log, name, EVENTS[1000:2000])
    for count, start in [(3, 2000), (5, 3000), (6, 4000)]:
        admin.create_partitions({name: count})
        wait_for(lambda count=count: log.topic(name).partitions == count)
        send(log, name, EVENTS[start : start + 1000])
        wait_until_shared(count, first, second)
    first.stop()
    send(log, name, EVENTS[5000:])
    assert len(assert_learned(log, name, EVENTS).positions) == 6

    second.stop()
    committed = admin.list_group_offsets(group_of(name))[group_of(name)]
    assert [committed[TopicPartition(name, n)].offset for n in range(6)] == [
        end for _, end in log.bounds(name)
    ]


def test_learners_that_start_together_count_a_seed_once_and_each_waits_for_the_whole(log, name, learner):
    seed = oracle(EVENTS[:1000])
    send(log, name, EVENTS[1000:], partitions=2)
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(learner(seed=seed).run, until_caught_up=True) for _ in range(3)]
    assert [run.result().events for run in runs] == [6000] * 3
    assert_learned(log, name, EVENTS)


def test_aborted_records_do_not_count_and_markers_do_not_hold_a_learner_up(log, name, brokers, learner):
    log.ensure_topic(name, 2)
    producer = confluent_kafka.Producer({"bootstrap.servers": brokers, "transactional.id": name})
    producer.init_transactions(60)

    def begin(events):
        producer.begin_transaction()
        for number, event in enumerate(events):
            producer.produce(name, json.dumps(event), partition=number % 2)
        producer.flush()

    for start in (0, 100):
        begin(EVENTS[start : start + 100])
        producer.commit_transaction()
        begin(EVENTS[3000:3100])
        producer.abort_transaction()
    begin(EVENTS[200:300])
    assert learner().run(until_caught_up=True).events == 200
    producer.commit_transaction()
    with learner():
        assert_learned(log, name, EVENTS[:300])


def test_retention_that_overtakes_the_learner_stops_it_or_is_recorded(log, name, admin, learner):
    send(log, name, EVENTS[:100])
    admin.delete_records({TopicPartition(name, 0): 10})
    learner().run(until_caught_up=True)
    send(log, name, EVENTS[100:300])
    admin.delete_records({TopicPartition(name, 0): 250})
    with pytest.raises(GapInLog, match=r"retention has deleted offsets 100 to 249 .*--skip-gaps"):
        learner().run(until_caught_up=True)
    assert_learned(log, name, EVENTS[10:100])

    learner(skip_gaps=True).run(until_caught_up=True)
    status = assert_learned(log, name, EVENTS[10:100] + EVENTS[250:300])
    assert (status.gaps, status.counts["skipped"]) == ([Gap(name, 0, 100, 250)], 150)


def test_a_recreated_topic_is_refused_until_the_model_is_reset(log, name, brokers, admin, learner, spawn):
    send(log, name, EVENTS[:100])
    running = spawn(brokers)
    assert_learned(log, name, EVENTS[:100])
    running.freeze()
    admin.delete_topics([name])
    wait_for(lambda: log.topic(name) is None)
    send(log, name, EVENTS[100:400])
    running.wake()
    assert running.process.wait(120) == 1
    with pytest.raises(ModelConflict, match="deleted and made again"):
        learner().run(until_caught_up=True)
    assert_learned(log, name, EVENTS[:100])

    operations.reset(log, name)
    learner().run(until_caught_up=True)
    assert_learned(log, name, EVENTS[100:400])


def test_a_model_topic_that_would_delete_snapshots_is_refused(log, name, learner):
    log.ensure_topic(name)
    log.ensure_topic(model_topic(name))
    with pytest.raises(LogError, match=r"cleanup\.policy=delete"):
        learner().run()


def test_a_scorer_follows_a_model_whose_topic_was_deleted_and_learned_again(
    log, name, brokers, admin, learner
):
    send(log, name, EVENTS[:100])
    learner().run(until_caught_up=True)
    with Scorer(name, brokers=brokers) as scorer:
        scorer.wait()
        admin.delete_topics([model_topic(name)])
        wait_for(lambda: log.topic(model_topic(name)) is None)
        assert scorer.predict_proba_one({})
        send(log, name, EVENTS[100:200])
        learner().run(until_caught_up=True)
        wait_for(lambda: scorer.status.events == 200)


def test_real_compaction_keeps_the_best_snapshots_though_a_zombie_wrote_last(name):
    with (
        LocalKafka(properties={"log.cleaner.backoff.ms": 100}) as kafka,
        closing(open_log(kafka.brokers)) as log,
        closing(KafkaAdminClient(bootstrap_servers=kafka.brokers)) as admin,
    ):
        topic = model_topic(name)
        for stop in range(1000, 4001, 1000):
            send(log, name, EVENTS[stop - 1000 : stop], partitions=2)
            Learner(name, name, brokers=kafka.brokers).run(until_caught_up=True)
        written = read_all(log, topic)
        for key, value, _ in written[1:5]:
            send(log, topic, [value], key=key)
        eager = {"segment.ms": 1, "min.compaction.lag.ms": 0, "delete.retention.ms": 0}
        admin.alter_configs([ConfigResource("topic", topic, eager | {"min.cleanable.dirty.ratio": 0})])

        def compacted():
            send(log, topic, [None], key=b"rolls the segment")
            return sum(key != b"rolls the segment" for key, _, _ in read_all(log, topic)) <= 1 + 2 + 4

        assert len(written) > 20
        wait_for(compacted)
        assert_learned(log, name, EVENTS[:4000])
        send(log, name, EVENTS[4000:])
        assert Learner(name, name, brokers=kafka.brokers).run(until_caught_up=True).read == 2000
        assert_learned(log, name, EVENTS)


def test_learner_and_scorer_outlive_the_broker(name):
    with LocalKafka() as kafka, closing(open_log(kafka.brokers)) as log:
        send(log, name, EVENTS[:2000], partitions=2)
        with (
            Learner(name, name, brokers=kafka.brokers) as learner,
            Scorer(name, brokers=kafka.brokers) as scorer,
        ):
            scorer.wait(120, events=2000)
            send(log, name, EVENTS[2000:4000])
            kafka.nodes[0].kill()
            wait_for(lambda: learner.outage and scorer.problem)
            assert scorer.predict_proba_one({})
            assert scorer.status.age > 1
            with pytest.raises(TimeoutError, match="Kafka"):
                scorer.wait(0.1)

            kafka.nodes[0].start()
            send(log, name, EVENTS[4000:])
            wait_for(lambda: scorer.status.events >= 6000 and not scorer.problem and not learner.outage)
        assert_learned(log, name, EVENTS)


def test_a_truncated_log_stops_the_learner_or_is_recorded(name, tmp_path):
    with LocalKafka(data=tmp_path) as kafka, closing(open_log(kafka.brokers)) as log:
        send(log, name, EVENTS[:100])
        (segment,) = tmp_path.rglob(f"{name}-0/*.log")
        size = segment.stat().st_size
        send(log, name, EVENTS[100:300])
        Learner(name, name, brokers=kafka.brokers).run(until_caught_up=True)
        kafka.nodes[0].kill()
        os.truncate(segment, size)
        kafka.nodes[0].start()
        send(log, name, EVENTS[300:350])

        with pytest.raises(GapInLog, match="truncated"):
            Learner(name, name, brokers=kafka.brokers).run(until_caught_up=True)
        Learner(name, name, brokers=kafka.brokers, skip_gaps=True).run(until_caught_up=True)
        send(log, name, EVENTS[350:360])
        Learner(name, name, brokers=kafka.brokers).run(until_caught_up=True)
        assert assert_learned(log, name, EVENTS[:300] + EVENTS[350:360]).gaps == [Gap(name, 0, 300, 150)]


def test_the_leader_of_the_model_topic_is_lost_in_a_cluster_of_three(name):
    with LocalKafka(nodes=3) as kafka, closing(open_log(kafka.brokers)) as log:
        send(log, name, EVENTS[:2000], partitions=6)
        with Learner(name, name, brokers=kafka.brokers), Scorer(name, brokers=kafka.brokers) as scorer:
            scorer.wait(120, events=2000)
            with closing(KafkaAdminClient(bootstrap_servers=kafka.brokers)) as admin:
                leader = admin.describe_topics([model_topic(name)])[0]["partitions"][0]["leader_id"]
            with closing(log.writer()) as writer:
                for number, event in enumerate(EVENTS[2000:], 2000):
                    writer.send(name, json.dumps(event).encode(), partition=number % 6)
                    if number == 4000:
                        writer.flush()
                        next(node for node in kafka.nodes if node.id == leader).kill()
            scorer.wait(180, events=6000)
        assert_learned(log, name, EVENTS)
