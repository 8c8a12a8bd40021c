"""`bayou broker`: a real Apache Kafka on loopback, with no Docker."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from bayou.cli import signals
from bayou.cli.meter import Reading, meter
from bayou.cli.options import option
from bayou.cli.terminal import say, write
from bayou_core.errors import BayouError

if TYPE_CHECKING:
    from bayou.broker import LocalKafka

_STARTING: Reading = "Starting Apache Kafka", None
_LOG_LINES = 10


def broker(
    port: Annotated[int, option("--port", "PORT", "The port for clients (default 9092).")] = 9092,
    data: Annotated[
        Path | None, option("--data", "FOLDER", "Keep the topics here (default: delete them at the end).")
    ] = None,
) -> None:
    """Run a real Apache Kafka on loopback, with no Docker.

    The first run downloads Kafka from Maven Central, verifies it and caches it. Once the broker is ready
    its address is printed, and it runs until Ctrl-C or SIGTERM.

    Examples:
      bayou broker
      bayou broker --port 19092 --data ~/kafka-data
    """
    with suppress(signals.Interrupted), local_kafka(port, data) as kafka:
        kept = f"kept in {data}" if data else "deleted when it stops (--data keeps them)"
        say(f"Kafka is ready, and Ctrl-C stops it. Its topics are {kept}.")
        say(f"In another terminal: export BAYOU_BROKERS={kafka.brokers}")
        write(kafka.brokers)
        (node,) = kafka.nodes
        while node.pid is not None:
            time.sleep(0.2)
        last = node.log.read_text(errors="replace").splitlines()[-_LOG_LINES:]
        raise BayouError("\n".join(["Kafka has stopped by itself. Its log ends:", *last]))


@contextmanager
def local_kafka(port: int | None = None, data: Path | None = None) -> Iterator["LocalKafka"]:
    """A running broker, with progress shown while it is fetched and started."""
    from bayou.broker import LocalKafka

    reading = _STARTING

    def downloaded(done: int, total: int) -> None:
        nonlocal reading
        reading = (
            (f"Downloading Apache Kafka, {total / 1e6:.0f} MB", done / total) if done < total else _STARTING
        )

    with ExitStack() as running:
        with meter(lambda: reading):
            kafka = running.enter_context(LocalKafka(port, data=data, progress=downloaded))
        yield kafka
