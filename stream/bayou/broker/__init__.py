"""Real Apache Kafka on this machine, with no Docker."""

from bayou.broker.cluster import LocalKafka
from bayou.broker.errors import BrokerError
from bayou.broker.jars import KAFKA_VERSION

__all__ = ["KAFKA_VERSION", "BrokerError", "LocalKafka"]
