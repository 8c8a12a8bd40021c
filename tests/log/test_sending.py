"""Whole batches against those that kafka-python makes record by record, and on a real broker."""

import random
import time

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.partitioner import DefaultPartitioner
from kafka.record.memory_records import MemoryRecordsBuilder

from bayou.log.kafka import sending
from bayou.log.protocol import DeliveryFailed
from tests.log.helpers import numbers, read_all, rows, values, write


@pytest.fixture(params=["whole batches", "record by record"])
def log(request, monkeypatch, opened, kafka_brokers):
    if request.param == "record by record":
        # As if a release of the client had renamed a private attribute.
        monkeypatch.setattr(sending, "ProducerBatch", lambda *_: None)
    return opened(kafka_brokers)


def random_records(rng, count):
    def blob():
        return rng.choice([b"", rng.randbytes(rng.randrange(9)), b"ab" * rng.choice([31, 32, 200, 20_000])])

    return [
        (
            rng.choice([None, blob()]),
            blob(),
            [(rng.choice(["", "é", "name"]), blob()) for _ in range(rng.choice([0, 0, 2]))],
            2 * 10**12 + rng.choice([0, 1, -70, 10**5, -(10**12)]),
        )
        for _ in range(count)
    ]


def sealed(builder):
    builder.close()
    return builder.next_offset(), bytes(builder.buffer())


@pytest.mark.parametrize("seed", range(40))
def test_batches_have_the_bytes_of_the_clients_own(seed):
    rng = random.Random(seed)
    codec, limit = rng.choice([0, 2, 3, 4]), rng.choice([0, 300, 5000, 1 << 24])
    records = [*random_records(rng, rng.randrange(150)), (b"tombstone", None, [], 0)]
    expected = [MemoryRecordsBuilder(2, codec, limit)]
    for key, value, headers, timestamp in records:
        while expected[-1].append(timestamp, key, value, headers) is None:
            expected.append(MemoryRecordsBuilder(2, codec, limit))
    found = sending.build([("topic", 0, *record) for record in records], codec, limit)
    assert list(map(sealed, found)) == list(map(sealed, expected))


def test_the_stock_consumer_reads_what_was_sent(log, kafka_brokers, name):
    log.ensure_topic(name)
    now = int(time.time() * 1000)
    records, writer = (
        [(*each[:3], now - at % 7) for at, each in enumerate(random_records(random.Random(0), 300))],
        log.writer(),
    )
    for key, value, headers, timestamp in records:
        writer.send(name, value, key=key, headers=headers, timestamp=timestamp)
    writer.close()
    with KafkaConsumer(bootstrap_servers=kafka_brokers, consumer_timeout_ms=30_000) as consumer:
        consumer.assign([TopicPartition(name, 0)])
        consumer.seek(TopicPartition(name, 0), 0)
        found = [next(consumer) for _ in records]
    assert [(each.key, each.value, each.headers, each.timestamp) for each in found] == records


def partitions_of_keys(log, name):
    return {(key, run.partition.number) for run in read_all(log, name) for key in run.keys}


def test_a_key_goes_where_the_stock_producer_sends_it(log, kafka_brokers, name):
    log.ensure_topic(name, 7)
    keys, writer = [b"", b"\xff\x80abc", *numbers(200)], log.writer()
    with KafkaProducer(bootstrap_servers=kafka_brokers) as stock:
        for key in keys:
            writer.send(name, b"ours", key=key)
            stock.send(name, b"theirs", key)
    writer.close()
    assert len(rows(read_all(log, name))) == 2 * len(keys)
    assert len(partitions_of_keys(log, name)) == len(keys)


def test_a_partitioner_of_the_users_own_is_obeyed(opened, kafka_brokers, name):
    class Last(DefaultPartitioner):
        def partition(self, *_):
            return 2

    log = opened(kafka_brokers, options={"partitioner": Last()})
    log.ensure_topic(name, 3)
    write(log, name, numbers(5), key=b"a")
    write(log, name, numbers(5), key=b"d")
    assert partitions_of_keys(log, name) == {(b"a", 2), (b"d", 2)}


def test_batches_that_the_topic_finds_too_large_arrive_once_and_in_order(log, admin, name):
    admin.create_topics({name: {"configs": {"max.message.bytes": "20000"}}}, wait_for_metadata=True)
    sent = [number.ljust(100) for number in numbers(8000)]
    write(log, name, sent)
    assert values(read_all(log, name)) == sent


@pytest.mark.parametrize("at", [0, 31, 63])
def test_a_refusal_of_any_part_of_a_split_batch_is_reported(log, admin, name, at):
    admin.create_topics({name: {"configs": {"max.message.bytes": "2000"}}}, wait_for_metadata=True)
    with pytest.raises(DeliveryFailed, match="TooLarge"):
        write(log, name, [bytes(5000) if row == at else b"small" for row in range(64)])
