"""What we give to Docker, tried without it: addresses move to loopback, and all else is as written."""

import json
import os
import re
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import pytest
import yaml
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from bayou.broker import LocalKafka, container
from bayou.broker.guard import Guard
from bayou.broker.jars import fetch
from bayou.broker.java import Runtime, find_java
from bayou.broker.node import Node
from bayou.broker.ports import free_ports
from tests.broker.clients import read, until

SERVICES = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())["services"]
FREE_PORTS = free_ports()


def relocator():
    """A function that moves each address and port in a text to a free one on loopback, consistently."""
    moved = defaultdict(lambda: str(next(FREE_PORTS)))

    def relocate(text):
        text = re.sub(r"(?:kafka|localhost|(?<=//))(?=:\d)|0\.0\.0\.0", "127.0.0.1", text)
        return re.sub(r"\b\d{4,5}\b", lambda port: moved[port[0]], text)

    return relocate


@contextmanager
def image(environment, relocate):
    """A broker set up by the class that apache/kafka itself uses to turn its environment into properties."""
    runtime = Runtime(find_java(), fetch())
    with closing(Guard()) as guard:
        environment = {key: relocate(value) if ":" in value else value for key, value in environment.items()}
        environment["KAFKA_LOG_DIRS"] = str(guard.folder / "data")
        folders = ["-D", "none", "-M", "none", "-F", "."]
        runtime.run("kafka.docker.KafkaDockerWrapper", "setup", *folders, cwd=guard.folder, env=environment)
        lines = (guard.folder / "server.properties").read_text().split()
        node = Node(runtime, guard, guard.folder, dict(line.split("=", 1) for line in lines))
        try:
            node.start()
            yield
        finally:
            node.kill()


def check_transactions_and_groups(brokers, topic):
    with closing(KafkaProducer(bootstrap_servers=brokers, transactional_id=topic)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic, b"x")
        producer.commit_transaction()
    assert read(brokers, topic, 1, group_id=topic, isolation_level="read_committed") == [b"x"]


@pytest.fixture(scope="module")
def relocate():
    """Starts the compose file's broker, and gives the way to its addresses."""
    relocate = relocator()
    with image(SERVICES["kafka"]["environment"], relocate):
        yield relocate


def test_ports_are_published_on_loopback_and_no_token_is_given():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    assert SERVICES["dashboard"]["environment"]["BAYOU_TOKEN"].startswith("${BAYOU_TOKEN:?")


def test_the_image_is_the_release_that_we_test():
    assert SERVICES["kafka"]["image"] == container.IMAGE


@pytest.mark.kafka
def test_the_fixtures_container_settings(name):
    relocate = relocator()
    with image(container.environment(9092), relocate):
        check_transactions_and_groups(relocate("127.0.0.1:9092"), name)


@pytest.mark.kafka
def test_the_compose_broker_serves_the_host_and_passes_its_health_check(relocate, name):
    host_address = SERVICES["kafka"]["ports"][0].rpartition(":")[0]
    check_transactions_and_groups(relocate(host_address), name)
    _, script, _, address, *arguments = SERVICES["kafka"]["healthcheck"]["test"]
    tool = Path(script).stem.removeprefix("kafka-")
    assert name in LocalKafka().tool(tool, *arguments, brokers=relocate(address))


def is_healthy(process, check):
    assert process.poll() is None, f"{process.args} has ended"
    return subprocess.run([sys.executable, *check], capture_output=True).returncode == 0


@pytest.mark.kafka
def test_the_compose_commands_learn_the_feed(relocate):
    def bayou(service, arguments=None):
        given = {key: relocate(value) for key, value in SERVICES[service]["environment"].items()}
        if "BAYOU_TOKEN" in given:
            given["BAYOU_TOKEN"] = os.urandom(24).hex()
        arguments = arguments or map(relocate, SERVICES[service]["command"])
        return {"args": [Path(sys.executable).with_name("bayou"), *arguments], "env": os.environ | given}

    def inspect():
        command = bayou("learner", ["inspect", "--model", "demo", "--json"])
        return json.loads(subprocess.run(**command, stdout=subprocess.PIPE).stdout or "{}")

    with ExitStack() as cleanup:
        for service in ("learner", "dashboard"):
            process = cleanup.enter_context(subprocess.Popen(**bayou(service)))
            cleanup.callback(process.kill)
            check = [relocate(part) for part in SERVICES[service]["healthcheck"]["test"][2:]]
            until(partial(is_healthy, process, check))
        subprocess.run(**bayou("feed"), check=True)
        with closing(KafkaConsumer(bootstrap_servers=relocate("kafka:19092"))) as consumer:
            partitions = [TopicPartition("demo", each) for each in consumer.partitions_for_topic("demo")]
            sent = sum(consumer.end_offsets(partitions).values())
        assert sent > 0
        until(lambda: inspect().get("events") == sent)
