"""One Kafka process, which can be ended and started again on the same data and ports."""

import json
import signal
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from bayou.broker.errors import BrokerError
from bayou.broker.guard import Guard
from bayou.broker.java import Runtime, last_words

START_SECONDS = 180
STOP_SECONDS = 30


class Node:
    """Runs in the folder `data`, so relative paths among its properties start there."""

    def __init__(self, runtime: Runtime, guard: Guard, data: Path, properties: Mapping[str, object]) -> None:
        self.id = int(str(properties["node.id"]))
        self.log = guard.folder / f"node-{self.id}.log"
        self._config = guard.folder / f"node-{self.id}.properties"
        self._config.write_text("".join(f"{key}={_escape(value)}\n" for key, value in properties.items()))
        self._runtime, self._guard, self._data = runtime, guard, data
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        """The process id, or None while the node is down."""
        return self._process.pid if self._process and self._process.poll() is None else None

    def format(self, cluster_id: str, *options: str) -> None:
        arguments = [f"--cluster-id={cluster_id}", f"--config={self._config}", *options]
        self._runtime.run("kafka.tools.StorageTool", "format", *arguments, cwd=self._data)

    def start(self, wait: bool = True) -> None:
        """Starts the node if it is down. To restore a lost majority, start all without waiting, then wait."""
        if self.pid is None:
            # The codecs unpack native libraries, which a killed node would leave behind.
            scratch = f"-Djava.io.tmpdir={self._guard.folder}"
            with self.log.open("wb") as log:
                self._process = subprocess.Popen(
                    self._runtime.command(scratch, "kafka.Kafka", str(self._config)),
                    cwd=self._data,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=self._guard.group,
                )
        if wait:
            self.wait()

    def wait(self) -> None:
        """Returns once the node serves clients."""
        deadline = time.monotonic() + START_SECONDS
        while self.pid and time.monotonic() < deadline:
            if b"Kafka Server started" in self.log.read_bytes():
                return
            time.sleep(0.05)
        what = f"did not start in {START_SECONDS} s" if self.pid else "has ended"
        raise BrokerError(f"Kafka node {self.id} {what}:\n{last_words(self.log.read_text(errors='replace'))}")

    def stop(self) -> None:
        """Shuts down cleanly, handing its partitions over; a node that cannot is killed."""
        if self._process:
            self._process.terminate()
            self._process.send_signal(signal.SIGCONT)  # in case a test froze it
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)
            self.kill()

    def kill(self) -> None:
        """Ends the node as a crash would."""
        if self._process:
            self._process.kill()
            self._process.wait()


def _escape(value: object) -> str:
    """A properties file takes JSON's escapes, and its spelling of numbers and booleans."""
    return json.dumps(value, default=str).removeprefix('"').removesuffix('"')
