"""Storing a writer's rounds with an idempotent producer."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from kafka import KafkaProducer, TopicPartition, errors
from kafka.partitioner import murmur2

from bayou.log.kafka import sending
from bayou.log.kafka.config import Config
from bayou.log.kafka.connection import Connections, connect
from bayou.log.protocol import LogUnavailable, Topic
from bayou.log.writer import Outgoing, turns

LINGER_MS = 100
"""Never waited out, since each round ends with a flush."""


class _Producer(KafkaProducer):  # type: ignore[misc]
    def __init__(self, **configs: Any) -> None:
        super().__init__(**configs)
        # Its exit handler would close it before the writer's has flushed, and would run in forked children.
        self._unregister_cleanup()
        self.takes_batches = sending.fits(self) and "partitioner" not in configs

    def __del__(self) -> None:
        pass

    def discard(self) -> None:
        """`close` first flushes, and raises without closing if that times out."""
        self._sender.force_close()


class KafkaSink:
    def __init__(self, config: Config, require: Callable[[str], Topic]) -> None:
        self.max_record_bytes: int = config["max_request_size"]
        self.patience: float = config["delivery_timeout_ms"] / 1000
        self._config = config
        self._require = require
        self._lock = threading.Lock()
        self._client: tuple[_Producer, Connections] | None = None
        self._turns: defaultdict[str, Iterator[int]] = defaultdict(turns)

    def partitions(self, topic: str) -> int:
        count = self._require(topic).partitions
        self._connect()
        return count

    def write(self, records: list[Outgoing], deadline: float) -> None:
        producer, connections = self._connect_by(deadline)
        topics = {record[0] for record in records}
        try:
            _await(producer, connections, self._send(producer, topics, records), deadline)
        except Exception as error:
            # A failed batch leaves a hole in the sequence numbers, which would fail the next one too.
            self.close()
            if isinstance(error, errors.KafkaError):
                raise connections.explain(error, f"write to {', '.join(map(repr, sorted(topics)))}") from None
            raise

    def close(self) -> None:
        with self._lock:
            if self._client:
                self._client[0].discard()
            self._client = None

    def _send(self, producer: _Producer, topics: set[str], records: list[Outgoing]) -> list[list[Any]]:
        counts = {topic: len(producer.partitions_for(topic)) for topic in topics}
        runs: defaultdict[tuple[str, int], list[Outgoing]] = defaultdict(list)
        futures = []
        for record in records:
            topic, partition, key, value, headers, timestamp = record
            if partition is None and key is None:
                partition = next(self._turns[topic]) % counts[topic]
            if not producer.takes_batches:
                futures.append([producer.send(topic, value, key, headers or None, partition, timestamp)])
            elif partition is None:
                runs[topic, (murmur2(key) & 0x7FFFFFFF) % counts[topic]].append(record)  # as Java does
            else:
                runs[topic, partition].append(record)
        for destination, run in runs.items():
            futures += sending.enqueue(producer, TopicPartition(*destination), run)
        return futures

    def _connect(self) -> tuple[_Producer, Connections]:
        with self._lock:
            timeout = self._config["request_timeout_ms"]
            self._client = self._client or connect(
                _Producer,
                self._config,
                linger_ms=LINGER_MS,
                max_block_ms=timeout,
                # Each round has its own deadline, so the client's only has to come later.
                delivery_timeout_ms=self._config["delivery_timeout_ms"] + timeout + LINGER_MS,
            )
            return self._client

    def _connect_by(self, deadline: float) -> tuple[_Producer, Connections]:
        while True:
            try:
                return self._connect()
            except LogUnavailable:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.2)


def _await(producer: _Producer, connections: Connections, futures: list[list[Any]], deadline: float) -> None:
    unanswered = futures
    while True:
        with suppress(errors.KafkaError):
            producer.flush(0.2)
        if not (unanswered := [batch for batch in unanswered if not all(each.is_done for each in batch)]):
            break
        connections.raise_if_refused()
        if time.monotonic() >= deadline:
            raise errors.KafkaTimeoutError("no acknowledgement")
    # `flush` returns normally when sends have failed: only the futures tell.
    for future in chain.from_iterable(futures):
        if future.exception:
            raise future.exception
