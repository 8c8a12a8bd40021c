"""Topics on Kafka."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from kafka import KafkaAdminClient, TopicPartition, errors
from kafka.admin import ConfigResource, OffsetSpec

from bayou.log.kafka.config import Config
from bayou.log.kafka.connection import Connections, connect, transient
from bayou.log.kafka.sink import KafkaSink
from bayou.log.protocol import (
    Bounds,
    Cursor,
    LogError,
    Member,
    MissingTopic,
    Topic,
    Writer,
    check_partition_count,
    check_topic_name,
)
from bayou.log.resource import Resource
from bayou.log.writer import BufferedWriter

T = TypeVar("T")

RETRY_SECONDS = 4.0

COMPACTED = {
    "cleanup.policy": "compact",
    # The active segment is never compacted, so it must roll soon.
    "segment.bytes": str(16 << 20),
    "segment.ms": "600000",
    "min.cleanable.dirty.ratio": "0.2",
    # A reader that starts cold has this long to finish before what it is reading can vanish.
    "min.compaction.lag.ms": "60000",
    "delete.retention.ms": "300000",
}


class KafkaLog(Resource):
    def __init__(self, brokers: str | Sequence[str], options: Mapping[str, Any]) -> None:
        super().__init__()
        self._config = Config(brokers, options)
        self._lock = threading.Lock()
        self._admin: tuple[Any, Connections] | None = None
        self._created: dict[str, float] = {}

    def __str__(self) -> str:
        protocol = self._config["security_protocol"]
        return f"Kafka at {self._config.brokers}" + ("" if protocol == "PLAINTEXT" else f" ({protocol})")

    def topic(self, name: str) -> Topic | None:
        check_topic_name(name)
        return self._ask(f"describe topic {name!r}", partial(self._describe, name))

    def ensure_topic(self, name: str, partitions: int = 1, *, compact: bool = False) -> Topic:
        check_partition_count(partitions)
        if (topic := self.topic(name)) is None:
            self._ask(
                f"create topic {name!r}", partial(_create, name, partitions, COMPACTED if compact else {})
            )
            self._created[name] = time.monotonic()
            topic = self._require(name)
            self.bounds(name)  # Returns once every partition has a leader that answers.
        if compact:
            policy = self._ask(f"describe the configs of topic {name!r}", partial(self._policy, name))
            if policy != "compact":
                raise LogError(
                    f"topic {name!r} in {self} has cleanup.policy={policy}, under which Kafka would delete "
                    "the model; set cleanup.policy=compact on it, or delete it so that Bayou can create it"
                )
        return topic

    def bounds(self, topic: str) -> list[Bounds]:
        partitions = [TopicPartition(topic, number) for number in range(self._require(topic).partitions)]

        def offsets(admin: Any) -> list[Bounds]:
            starts, ends = (
                admin.list_partition_offsets(dict.fromkeys(partitions, spec), "read_committed", 1000)
                for spec in (OffsetSpec.EARLIEST, OffsetSpec.LATEST)
            )
            return [Bounds(starts[each].offset, ends[each].offset) for each in partitions]

        return self._ask(f"list the offsets of topic {topic!r}", offsets)

    def writer(self, *, in_order: bool = False) -> Writer:
        self._check_open()
        return self._adopt(BufferedWriter(KafkaSink(self._config, self._require), in_order))

    def cursor(self) -> Cursor:
        from bayou.log.kafka.cursor import KafkaCursor  # Only readers pay for loading numba.

        self._check_open()
        return self._adopt(KafkaCursor(self._config))

    def join(self, group: str, topic: str) -> Member:
        from bayou.log.kafka.member import KafkaMember

        self._require(topic)
        return self._adopt(KafkaMember(self._config, group, topic))

    def _require(self, name: str) -> Topic:
        if (topic := self.topic(name)) is None:
            raise MissingTopic(name, self)
        return topic

    def _is_new(self, name: str) -> bool:
        """Whether some broker may not have heard of this topic yet."""
        return name in self._created and time.monotonic() < self._created[name] + RETRY_SECONDS / 2

    def _describe(self, name: str, admin: Any) -> Topic | None:
        (found,) = admin.describe_topics([name])
        error = errors.for_code(found["error_code"])
        if error is errors.UnknownTopicOrPartitionError and not self._is_new(name):
            return None
        if error is not errors.NoError:
            raise error(name)
        return Topic(name, len(found["partitions"]), str(found.get("topic_id") or ""))

    def _policy(self, name: str, admin: Any) -> str:
        resource = ConfigResource("topic", name, ["cleanup.policy"])
        configs = admin.describe_configs([resource], config_filter="all")["topic"][name]
        if not configs:  # The client drops the broker's error code.
            raise (
                errors.UnknownTopicOrPartitionError
                if self._is_new(name)
                else errors.TopicAuthorizationFailedError
            )
        return str(configs["cleanup.policy"]["value"])

    def _ask(self, action: str, request: Callable[[Any], T]) -> T:
        """Retry through an election or a lost connection, but not through an outage."""
        self._check_open()
        deadline = time.monotonic() + RETRY_SECONDS
        with self._lock:
            self._check_open()
            admin, connections = self._admin = self._admin or connect(KafkaAdminClient, self._config)
            while True:
                try:
                    return request(admin)
                except errors.KafkaError as error:
                    if not transient(error) or time.monotonic() >= deadline:
                        explained = connections.explain(error, action)
                        # Start again from the bootstrap addresses: the brokers may come back elsewhere.
                        self._disconnect()
                        raise explained from None
                time.sleep(0.05)

    def _disconnect(self) -> None:
        if self._admin:
            self._admin[0].close()
        self._admin = None

    def _release(self) -> None:
        with self._lock:
            self._disconnect()


def _create(name: str, partitions: int, configs: dict[str, str], admin: Any) -> None:
    """With no replication factor given, the cluster's default applies."""
    request = {name: {"num_partitions": partitions, "configs": configs}}
    (result,) = admin.create_topics(request, raise_errors=False)["topics"]
    error = errors.for_code(result["error_code"])
    if error not in (errors.NoError, errors.TopicAlreadyExistsError):
        raise error(result["error_message"])
