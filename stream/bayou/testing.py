"""A real Apache Kafka broker for pytest. In your top `conftest.py`:

pytest_plugins = ["bayou.testing"]
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pytest

from bayou.broker import BrokerError, LocalKafka
from bayou.broker.container import docker_kafka


@contextmanager
def _local_kafka() -> Iterator[str]:
    with LocalKafka() as kafka:
        yield kafka.brokers


_WAYS = {"docker": docker_kafka, "local": _local_kafka}


@pytest.fixture(scope="session")
def kafka_brokers() -> Iterator[str]:
    """The `host:port` of a broker that the whole test run shares.

    BAYOU_TEST_BROKERS gives an address, or insists on `docker` or `local`. Without it Docker is tried first.
    BAYOU_BROKERS is never read, since it may name production.
    """
    asked = os.environ.get("BAYOU_TEST_BROKERS", "").strip()
    if asked and asked.lower() not in _WAYS:
        yield asked
        return
    with ExitStack() as cleanup:
        yield _start(cleanup, asked.lower())


def _start(cleanup: ExitStack, asked: str) -> str:
    reasons = []
    for way in [asked] if asked else _WAYS:
        try:
            return cleanup.enter_context(_WAYS[way]())
        except BrokerError as error:
            reasons.append(f"{way}: {error}")
    message = "\n".join(["No Kafka to test against; BAYOU_TEST_BROKERS can name one.", *reasons])
    if asked or os.environ.get("CI", "").lower() not in ("", "0", "false"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)
