"""Brokers that stop, freeze, compact and lose leaders."""

import os
import signal
import socket
import threading
from contextlib import suppress

import pytest
from kafka import KafkaAdminClient

from bayou.broker import LocalKafka
from bayou.log import writer as writer_module
from bayou.log.protocol import DeliveryFailed, LogUnavailable, Partition
from tests.log.helpers import assigned, numbers, read_all, read_to, rows, until, values

IMPATIENT = {"delivery_timeout_ms": 1500, "request_timeout_ms": 1500, "bootstrap_timeout_ms": 1500}


@pytest.fixture(scope="module")
def kafka():
    with LocalKafka(properties={"log.cleaner.backoff.ms": 200}) as cluster:
        yield cluster


@pytest.mark.parametrize("listening", [False, True])
@pytest.mark.parametrize("protocol", ["PLAINTEXT", "SSL"])
def test_an_address_that_refuses_or_stays_silent_is_named(opened, listening, protocol):
    before = set(threading.enumerate())
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listening:
            port.listen()
        address = f"127.0.0.1:{port.getsockname()[1]}"
        log = opened(address, options={"security_protocol": protocol, "bootstrap_timeout_ms": 400})
        for call in (lambda: log.topic("events"), log.cursor):
            with pytest.raises(LogUnavailable, match=f"cannot reach Kafka at {address}.*check the address"):
                call()
    assert set(threading.enumerate()) <= before


@pytest.mark.kafka
def test_one_dead_bootstrap_address_does_no_harm(opened, kafka):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        for _ in range(5):
            assert opened(f"127.0.0.1:{port.getsockname()[1]},{kafka.brokers}").topic("missing") is None


@pytest.mark.kafka
def test_everything_gives_up_in_an_outage_and_resumes_after_it(opened, kafka, name, monkeypatch):
    monkeypatch.setattr(writer_module, "BUFFER_BYTES", 100_000)
    log, first = opened(kafka.brokers, options=IMPATIENT), Partition(name, 0)
    topic = opened(kafka.brokers).ensure_topic(name)
    patient = opened(kafka.brokers, options={"delivery_timeout_ms": 200_000}).writer()
    patient.send(name, b"before")
    patient.flush()
    writer, cursor, member, leaver = (
        log.writer(),
        log.cursor(),
        log.join(name, name),
        log.join(name + "2", name),
    )
    writer.send(name, b"before")
    writer.flush()
    assigned(member), assigned(leaver)
    for reader in (cursor, member):
        reader.seek(first, 0)
        read_to(reader, {first: 2})

    kafka.nodes[0].kill()
    try:
        for value in numbers(100):
            patient.send(name, value)
        assert cursor.poll(0.3) == member.poll(0.3) == []
        member.commit({first: 2})
        leaver.close()
        for call in (lambda: log.bounds(name), lambda: log.topic(name), lambda: member.committed(first)):
            with pytest.raises(LogUnavailable, match=kafka.brokers):
                call()
        with pytest.raises(DeliveryFailed, match="cannot reach Kafka"):  # noqa: PT012
            for _ in range(101):
                writer.send(name, bytes(1000))
        with suppress(DeliveryFailed):
            writer.flush()
    finally:
        kafka.nodes[0].start()

    patient.flush()
    writer.send(name, b"after")
    writer.flush()
    assert log.topic(name) == topic
    assert values(read_to(cursor, {first: 103})) == [*numbers(100), b"after"]
    seen = []

    def resumed():
        seen.extend(values(member.poll(0.1)))
        if member.assignment():
            member.seek(first, 2 + len(seen))
        return len(seen) >= 101

    until(resumed)
    assert seen == [*numbers(100), b"after"]


@pytest.mark.kafka
def test_a_frozen_broker_holds_no_call_for_ever(opened, kafka, name):
    log = opened(kafka.brokers, options=IMPATIENT)
    log.ensure_topic(name)
    writer, member = log.writer(), log.join(name, name)
    writer.send(name, b"x")
    writer.flush()
    assigned(member)
    os.kill(kafka.nodes[0].pid, signal.SIGSTOP)
    try:
        writer.send(name, b"y")
        with pytest.raises(LogUnavailable):
            log.bounds(name)
        with pytest.raises(DeliveryFailed):
            writer.flush()
        assert member.poll(0.2) == []
        log.close()
    finally:
        os.kill(kafka.nodes[0].pid, signal.SIGCONT)


@pytest.mark.kafka
def test_a_reader_passes_the_gaps_of_real_compaction(opened, kafka, name):
    eager = {"cleanup.policy": "compact", "segment.ms": "50", "min.cleanable.dirty.ratio": "0"}
    with KafkaAdminClient(bootstrap_servers=kafka.brokers) as admin:
        admin.create_topics({name: {"configs": eager}}, wait_for_metadata=True)
    log = opened(kafka.brokers)
    writer = log.writer()
    for value in numbers(300):
        writer.send(name, value, key=b"%d" % (int(value) % 3))

    def compacted():
        writer.send(name, b"rolls the segment", key=b"filler")
        writer.flush()
        found = [(row[0], row[3]) for row in rows(read_all(log, name)) if row[2] != b"filler"]
        return len(found) == 3 and found

    assert until(compacted) == [(297, b"297"), (298, b"298"), (299, b"299")]


@pytest.mark.kafka
def test_topics_follow_the_clusters_replication_and_outlive_a_leader(opened, name):
    with LocalKafka(nodes=3) as cluster:
        log, first = opened(cluster.brokers, options={"delivery_timeout_ms": 120_000}), Partition(name, 0)
        log.ensure_topic(name, compact=True)
        with KafkaAdminClient(bootstrap_servers=cluster.brokers) as admin:
            (partition,) = admin.describe_topics([name])[0]["partitions"]
        assert len(partition["replica_nodes"]) == 3
        writer, cursor = log.writer(), log.cursor()
        cursor.seek(first, 0)
        for value in numbers(1000):
            writer.send(name, value, key=value)
        runs = read_to(cursor, {first: 1000})
        for value in numbers(1000, 20_000):
            writer.send(name, value, key=value)
            if value == b"10000":
                cluster.nodes[partition["leader_id"] - 1].kill()
        writer.flush()
        assert values(runs + read_to(cursor, {first: 20_000})) == numbers(20_000)
        assert log.bounds(name) == [(0, 20_000)]
        log.close()
