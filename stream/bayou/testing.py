"""Pytest fixtures for tests against real Apache Kafka."""

import os

import pytest


@pytest.fixture(scope="session")
def kafka_brokers() -> str:
    """The address of a broker to test against."""
    return os.environ.get("BAYOU_TEST_BROKERS") or pytest.skip("BAYOU_TEST_BROKERS names no broker")
