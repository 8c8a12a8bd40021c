"""What every test shares: a log to run on, fresh names, and no trace of the developer's own set-up."""

import os
import uuid
from functools import cache

import pytest
from hypothesis import HealthCheck, settings

from bayou.broker import BrokerError
from bayou.broker.jars import fetch
from bayou.broker.java import find_java

pytest_plugins = ["bayou.testing", "pytester"]

settings.register_profile(
    "bayou", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("bayou")

# Dropped on import, so that fixtures of every scope, and their subprocesses, are kept off a real cluster.
os.environ.pop("BAYOU_BROKERS", None)


@pytest.fixture(autouse=True)
def bayou_home(tmp_path_factory, monkeypatch):
    """The folder of this test's embedded log."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("BAYOU_HOME", str(home))
    monkeypatch.delenv("BAYOU_BROKERS", raising=False)
    return home


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.kafka)])
def brokers(request):
    """Runs a test twice: with None, for the embedded log, and with the address of a real Kafka."""
    return request.getfixturevalue("kafka_brokers") if request.param == "kafka" else None


@pytest.fixture
def name():
    """A name for topics and models that no other test on the same broker has."""
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "kafka_brokers" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.kafka)


@cache
def why_no_local_kafka():
    try:
        find_java()
        fetch()
    except BrokerError as error:
        return str(error)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A test marked `kafka` that takes no broker from a fixture starts its own."""
    shares_a_broker = {"brokers", "kafka_brokers"} & set(getattr(item, "fixturenames", ()))
    if item.get_closest_marker("kafka") and not shares_a_broker and (reason := why_no_local_kafka()):
        pytest.skip(reason)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") == "true" and reporter.stats.get("skipped"):
        reporter.write_line("\nCI must run every test, and some were skipped.", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
