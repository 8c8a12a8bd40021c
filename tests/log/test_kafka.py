"""What is particular to Kafka, on a real broker."""

import subprocess
import sys

import confluent_kafka
import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource

from bayou.broker import LocalKafka
from bayou.log.kafka import fetcher
from bayou.log.kafka.log import COMPACTED
from bayou.log.protocol import DeliveryFailed, LogError, OffsetOutOfRange, Partition
from tests.log.helpers import assigned, numbers, read_all, read_to, rows, until, values, write

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
EVENTS = [b'{"amount": %d, "country": "NZ", "label": "fine"}' % number for number in range(2000)]


@pytest.fixture
def log(opened, kafka_brokers):
    return opened(kafka_brokers)


@pytest.fixture
def first(log, name):
    log.ensure_topic(name)
    return Partition(name, 0)


@pytest.fixture(params=["whole fetches", "stock records"])
def either_path(request, monkeypatch):
    if request.param == "stock records":
        # As if a release of the client had renamed this private attribute.
        monkeypatch.setattr(fetcher, "MemoryRecords", type("MemoryRecords", (), {}))


def test_the_fast_path_fits_the_installed_client(log):
    assert log.cursor()._whole_fetches
    assert log.writer()._sink._connect()[0].takes_batches


def test_the_stock_client_still_has_the_faults_that_we_work_around(kafka_brokers, log, name):
    log.ensure_topic(name, compact=True)
    with KafkaProducer(bootstrap_servers=kafka_brokers) as producer:
        keyless = producer.send(name, b"refused")
        producer.flush()
        assert keyless.failed()
    with KafkaConsumer(
        name + "-new", bootstrap_servers=kafka_brokers, allow_auto_create_topics=False
    ) as stock:
        assert stock._cluster.metadata_request().allow_auto_topic_creation


@pytest.mark.usefixtures("either_path")
def test_only_committed_records_are_read_and_positions_pass_the_gaps(log, kafka_brokers, name, first):
    producer = confluent_kafka.Producer({"bootstrap.servers": kafka_brokers, "transactional.id": name})
    producer.init_transactions(60)

    def transact(items, end):
        producer.begin_transaction()
        for item in items:
            producer.produce(name, item, headers={"null": None})
        producer.flush()
        end()

    transact([b"a", b"b"], producer.commit_transaction)
    transact([b"aborted"] * 3, producer.abort_transaction)
    transact([b"c"], producer.commit_transaction)
    transact([b"open"], lambda: None)
    until(lambda: log.bounds(name) == [(0, 9)])
    cursor = log.cursor()
    cursor.seek(first, 0)
    found = [(row[0], *row[3:]) for row in rows(read_to(cursor, {first: 9}))]
    assert found == [(offset, value, [("null", b"")]) for offset, value in [(0, b"a"), (1, b"b"), (7, b"c")]]

    producer.abort_transaction()
    assert values(read_to(cursor, {first: 11})) == []
    cursor.seek(first, 4)
    assert values(read_to(cursor, {first: 11})) == [b"c"]


@pytest.mark.usefixtures("either_path")
def test_retention_overtaking_a_member_is_an_error(log, admin, name, first):
    write(log, name, numbers(10))
    admin.delete_records({TopicPartition(*first): 6})
    assert log.bounds(name) == [(6, 10)]
    member = log.join(name, name)
    assigned(member)
    member.seek(first, 2)
    with pytest.raises(OffsetOutOfRange, match="offset 2"):
        read_to(member, {first: 10})
    member.seek(first, 6)
    assert values(read_to(member, {first: 10})) == numbers(6, 10)


def test_a_deleted_topic_is_not_revived_by_its_clients_and_comes_back_with_a_new_id(
    opened, kafka_brokers, admin, name
):
    log = opened(kafka_brokers, options={"delivery_timeout_ms": 1000, "request_timeout_ms": 2000})
    old, cursor, writer = log.ensure_topic(name), log.cursor(), log.writer()
    writer.send(name, b"x")
    cursor.seek(Partition(name, 0), 0)
    read_to(cursor, {Partition(name, 0): 1})
    writer.flush()
    admin.delete_topics([name])
    until(lambda: name not in admin.list_topics())
    writer.send(name, b"y")
    assert cursor.poll(0.5) == []
    with pytest.raises(DeliveryFailed, match=name):
        writer.flush()
    assert log.topic(name) is None
    assert log.ensure_topic(name).id != old.id
    with pytest.raises(OffsetOutOfRange):
        until(lambda: cursor.poll(0.1))


def test_a_model_topic_gets_its_settings_and_a_mixed_policy_is_refused(log, admin, name):
    log.ensure_topic(name, compact=True)
    configs = admin.describe_configs([ConfigResource("topic", name)])["topic"][name]
    assert {key: configs[key]["value"] for key in COMPACTED} == COMPACTED
    mixed = {name + "-m": {"configs": {"cleanup.policy": "compact,delete"}}}
    admin.create_topics(mixed, wait_for_metadata=True)
    with pytest.raises(LogError, match=r"cleanup\.policy=compact,delete"):
        log.ensure_topic(name + "-m", compact=True)


def test_a_record_over_the_topics_own_limit_fails_loudly(log, admin, name):
    admin.create_topics({name: {"configs": {"max.message.bytes": "2000"}}}, wait_for_metadata=True)
    write(log, name, EVENTS[:200])
    with pytest.raises(DeliveryFailed, match="TooLarge"):
        write(log, name, [bytes(5000)])
    assert values(read_all(log, name)) == EVENTS[:200]


@pytest.mark.parametrize("codec", CODECS)
def test_java_librdkafka_and_our_own_records_read_alike(opened, kafka_brokers, name, codec):
    log = opened(kafka_brokers, options={"compression_type": codec})
    log.ensure_topic(name)
    lines = b"\n".join(EVENTS).decode()
    arguments = ["--topic", name, "--compression-codec", codec]
    LocalKafka().tool("console-producer", *arguments, input=lines, brokers=kafka_brokers)
    for per_batch in (10_000, 1):
        settings = {"compression.type": codec, "batch.num.messages": per_batch, "enable.idempotence": True}
        producer = confluent_kafka.Producer({"bootstrap.servers": kafka_brokers, **settings})
        for event in EVENTS[: 200 if per_batch == 1 else None]:
            producer.produce(name, event)
        assert producer.flush(60) == 0
    write(log, name, EVENTS)
    assert values(read_all(log, name)) == EVENTS * 2 + EVENTS[:200] + EVENTS


def test_keys_go_where_kafka_pythons_default_partitioner_puts_them(log, kafka_brokers, name):
    log.ensure_topic(name, 5)
    writer = log.writer()
    with KafkaProducer(bootstrap_servers=kafka_brokers) as producer:
        for key in numbers(30):
            producer.send(name, b"theirs", key)
            writer.send(name, b"ours", key=key)
    writer.flush()
    assert len({(key, run.partition) for run in read_all(log, name) for key in run.keys}) == 30


def test_kafka_consumer_groups_shows_a_members_lag(log, kafka_brokers, name, first):
    write(log, name, numbers(10))
    member = log.join(name, name)
    assigned(member)
    member.commit({first: 7})
    table = LocalKafka().tool("consumer-groups", "--describe", "--group", name, brokers=kafka_brokers)
    header, row = (line.split() for line in table.strip().splitlines())
    shown = dict(zip(header, row, strict=True))
    assert [shown[column] for column in ("CURRENT-OFFSET", "LAG", "CLIENT-ID")] == ["7", "3", "bayou"]


def share(members, partitions, owned):
    """Poll in turns, never waiting, until the members hold each partition once."""

    def settled():
        for member in members:
            member.poll(0)
            if (fresh := member.assignment()) is not None:
                owned[member] = fresh
        held = [partition.number for member in members for partition in owned.get(member, ())]
        return sorted(held) == list(range(partitions)) and all(owned.get(member) for member in members)

    until(settled)


def test_short_polls_carry_members_through_joins_added_partitions_and_a_leave(
    opened, kafka_brokers, admin, name
):
    # With so long a session, only a clean leave can hand partitions over in time.
    options = {"session_timeout_ms": 200_000, "heartbeat_interval_ms": 200, "metadata_max_age_ms": 300}
    log, owned = opened(kafka_brokers, options=options), {}
    log.ensure_topic(name, 2)
    members = [log.join(name, name)]
    share(members, 2, owned)
    members.append(log.join(name, name))
    share(members, 2, owned)
    for partitions in range(3, 8):
        admin.create_partitions({name: partitions})
        share(members, partitions, owned)
    members.pop(0).close()
    share(members, 7, owned)
    write(log, name, [b"x"], partition=6)
    assert members[0].poll(0.3) == []
    members[0].seek(Partition(name, 6), 0)
    assert values(read_to(members[0], {Partition(name, 6): 1})) == [b"x"]


def test_a_member_left_revoked_with_no_join_under_way_joins_again(log, name, first):
    member = log.join(name, name)
    assigned(member)
    member._listener.on_partitions_revoked({TopicPartition(*first)})
    member._consumer._coordinator.rejoin_needed = False
    assert assigned(member) == {first}


def test_a_killed_members_partitions_are_taken_over(log, kafka_brokers, name):
    log.ensure_topic(name, 2)
    script = f"""
from bayou.log import open_log
member = open_log({kafka_brokers!r}).join({name!r}, {name!r})
while True:
    member.poll(1)
    member.assignment()
"""
    member = log.join(name, name)
    with subprocess.Popen([sys.executable, "-c", script]) as other:
        try:
            until(lambda: len(assigned(member)) == 1)
        finally:
            other.kill()
    until(lambda: len(assigned(member)) == 2)
    config = member._consumer.config
    assert config["session_timeout_ms"] + 2 * config["heartbeat_interval_ms"] < 15_000
