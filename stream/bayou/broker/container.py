"""Apache's own Kafka image, run through testcontainers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bayou.broker.cluster import base_properties
from bayou.broker.errors import BrokerError
from bayou.broker.jars import KAFKA_VERSION
from bayou.broker.node import START_SECONDS
from bayou.broker.ports import LOOPBACK, free_ports

IMAGE = f"apache/kafka:{KAFKA_VERSION}"


def environment(port: int) -> dict[str, str]:
    """The image's settings, for a container whose port 9092 is `port` on the host's loopback."""
    properties = base_properties(1) | {
        "node.id": 1,
        "controller.quorum.voters": "1@localhost:9093",
        # The broker calls itself too, and from inside the container the host's port leads nowhere.
        "listeners": "HOST://:9092,CONTROLLER://localhost:9093,PLAINTEXT://localhost:9094",
        "advertised.listeners": f"HOST://{LOOPBACK}:{port},PLAINTEXT://localhost:9094",
        "listener.security.protocol.map": "HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
    }
    settings = {f"KAFKA_{key.upper().replace('.', '_')}": str(value) for key, value in properties.items()}
    return settings | {"KAFKA_HEAP_OPTS": "-Xmx512m", "CLUSTER_ID": "bayou-test-cluster-00A"}


@contextmanager
def docker_kafka() -> Iterator[str]:
    """The address of a broker in Docker. It has no authentication, so it is published on loopback only."""
    try:
        from testcontainers.core.container import DockerContainer
        from testcontainers.core.wait_strategies import LogMessageWaitStrategy
    except ImportError as error:
        raise BrokerError(f"{error.name} is missing: install Bayou with the extra 'testing'") from error
    port = next(free_ports())
    with ExitStack() as cleanup:
        try:
            container = DockerContainer(IMAGE, env=environment(port))
            engine = container.get_docker_client()
            nearby = engine.host() in ("localhost", LOOPBACK)
            if not (nearby and engine.get_connection_mode().use_mapped_port):
                raise BrokerError("the engine's loopback is not this machine's")
            container.ports["9092/tcp"] = (LOOPBACK, port)  # type: ignore[assignment]  # docker-py's form
            started = LogMessageWaitStrategy("Kafka Server started").with_startup_timeout(START_SECONDS)
            cleanup.enter_context(container.waiting_for(started))
        except Exception as error:  # docker-py, requests and testcontainers share no base class
            raise BrokerError(f"cannot run {IMAGE}: {error}") from error
        yield f"{LOOPBACK}:{port}"
