"""Filling topics, and running Bayou's commands on them."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, redirect_stderr, redirect_stdout
from itertools import cycle, islice
from typing import Any

from confluent_kafka import Producer

from bayou.cli.app import run
from bayou.log import open_log
from bayou.log.protocol import Partition, Records
from bayou.operations import read_status
from bayou.status import Status
from benchmarks.bench import Bench, fresh_name

PARTITIONS = 4
_RUN = 1000


def create(bench: Bench, partitions: int = PARTITIONS) -> str:
    with closing(open_log(bench.brokers)) as log:
        return log.ensure_topic(fresh_name(), partitions).name


def fill(bench: Bench, topic: str, values: Iterable[bytes], **settings: Any) -> str:
    """Write with librdkafka, a run of records to each partition in turn."""
    settings = {name.replace("_", "."): value for name, value in settings.items()}
    producer = Producer({"bootstrap.servers": bench.brokers, "log_level": 3, **settings})
    partitions = len(producer.list_topics(topic).topics[topic].partitions)
    for row, value in enumerate(values):
        producer.produce(topic, value, partition=row // _RUN % partitions)
        if row % 50_000 == 49_999:
            producer.flush()
    producer.flush()
    return topic


def filled(bench: Bench, values: Sequence[bytes], count: int, **settings: Any) -> str:
    """A new topic of `count` records: these, over and over."""
    return fill(bench, create(bench), islice(cycle(values), count), **settings)


def read(bench: Bench, topic: str) -> Iterator[Records]:
    """At least all that the topic holds now, through Bayou's own client."""
    with closing(open_log(bench.brokers)) as log:
        cursor = log.cursor()
        ends = {Partition(topic, number): end for number, (_, end) in enumerate(log.bounds(topic)) if end}
        for partition in ends:
            cursor.seek(partition, 0)
        while ends:
            for records in cursor.poll(1.0):
                if records.next_offset >= ends.get(records.partition, 0):
                    ends.pop(records.partition, None)
                yield records


def count(bench: Bench, topic: str) -> int:
    with closing(open_log(bench.brokers)) as log:
        return sum(end for _, end in log.bounds(topic))


def status(bench: Bench, model: str) -> Status:
    with closing(open_log(bench.brokers)) as log:
        return read_status(log, model)


def command(*arguments: object) -> None:
    """A `bayou` command in this process, which leaves out starting Python and loading modules."""
    with tempfile.TemporaryFile("w+") as said, redirect_stdout(said), redirect_stderr(said):
        if run(list(map(str, arguments))):
            said.seek(0)
            raise RuntimeError(said.read())


def learning(bench: Bench, topic: str, model: str, *flags: str) -> tuple[str, ...]:
    return "learn", "--topic", topic, "--model", model, "--brokers", bench.brokers, *flags


class Learning:
    """Each call learns the whole topic into a new model."""

    def __init__(self, bench: Bench, topic: str, *flags: str) -> None:
        self._bench, self.topic, self._flags = bench, topic, flags
        self.records = count(bench, topic)
        self.name = ""

    def __call__(self) -> int:
        self.name = fresh_name()
        command(*learning(self._bench, self.topic, self.name, "--until-caught-up", *self._flags))
        return self.records

    @property
    def status(self) -> Status:
        return status(self._bench, self.name)
