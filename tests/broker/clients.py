"""Plain Kafka clients and a patient wait, to check brokers with nothing of Bayou's in the way."""

import time
from contextlib import closing

from kafka import KafkaConsumer, KafkaProducer


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.1)
    return result


def write(brokers, topic, values, **options):
    with closing(KafkaProducer(bootstrap_servers=brokers.split(","), **options)) as producer:
        for future in [producer.send(topic, value) for value in values]:
            future.get(120)


def read(brokers, topic, count, **options):
    options |= {"auto_offset_reset": "earliest", "consumer_timeout_ms": 120_000}
    with closing(KafkaConsumer(topic, bootstrap_servers=brokers.split(","), **options)) as consumer:
        return [next(consumer).value for _ in range(count)]
