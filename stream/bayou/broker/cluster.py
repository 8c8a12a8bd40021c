"""A KRaft cluster on loopback, in which every node is both broker and controller."""

import hashlib
import os
import uuid
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from bayou.broker.errors import BrokerError
from bayou.broker.guard import Guard
from bayou.broker.jars import Progress, fetch
from bayou.broker.java import Runtime, find_java
from bayou.broker.node import Node
from bayou.broker.ports import LOOPBACK, check_free, free_ports
from bayou_core.errors import BadSetting

TOOLS = {
    "acls": "AclCommand",
    "broker-api-versions": "BrokerApiVersionsCommand",
    "console-consumer": "consumer.ConsoleConsumer",
    "console-producer": "ConsoleProducer",
    "consumer-groups": "consumer.group.ConsumerGroupCommand",
    "topics": "TopicCommand",
}


def base_properties(nodes: int) -> dict[str, object]:
    """Settings for a small cluster that answers at once. Limits and topic defaults stay as Kafka has them."""
    replicas = min(nodes, 3)
    in_sync = max(replicas - 1, 1)
    return {
        "process.roles": "broker,controller",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "PLAINTEXT",
        "default.replication.factor": replicas,
        "min.insync.replicas": in_sync,
        "offsets.topic.replication.factor": replicas,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.replication.factor": replicas,
        "transaction.state.log.min.isr": in_sync,
        "transaction.state.log.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 6000,
        "log.cleaner.dedupe.buffer.size": 16 << 20,
    }


class LocalKafka:
    """Apache Kafka on loopback for the length of a `with` block, and never longer than this process.

    Args:
        port: The first node's port for clients; further nodes take the next ones. By default, free ones.
        nodes: How many nodes to run. Three keep serving when one is lost.
        data: A folder that keeps the topics from one run to the next. By default they are deleted.
        properties: Broker settings, laid over ours on every node.
        listeners: More listeners, as name to security protocol. `address(name)` finds them.
        scram_users: Name to password, for both SCRAM mechanisms. Only new data takes them.
        progress: Called with the bytes done and the bytes in all while Kafka is downloaded.
    """

    def __init__(
        self,
        port: int | None = None,
        *,
        nodes: int = 1,
        data: str | os.PathLike[str] | None = None,
        properties: Mapping[str, object] | None = None,
        listeners: Mapping[str, str] | None = None,
        scram_users: Mapping[str, str] | None = None,
        progress: Progress | None = None,
    ) -> None:
        if nodes < 1:
            raise BadSetting(f"a cluster needs at least one node, not {nodes}")
        if port is not None and not 0 < port <= 65536 - nodes:
            raise BadSetting(f"the port must be from 1 to {65536 - nodes}, not {port}")
        self.nodes: list[Node] = []
        self._ids = range(1, nodes + 1)
        self._asked_ports = range(0) if port is None else range(port, port + nodes)
        self._data = None if data is None else Path(data).expanduser().absolute()
        self._properties = properties or {}
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self._scram_users = scram_users or {}
        self._progress = progress
        self._ports: dict[str, list[int]] = {}
        self._cleanup = ExitStack()

    @property
    def brokers(self) -> str:
        """What clients connect to: `host:port` for each node, joined by commas."""
        return self.address("PLAINTEXT")

    def address(self, listener: str) -> str:
        """The same as `brokers`, for one of the extra listeners."""
        self._require_started()
        return ",".join(f"{LOOPBACK}:{port}" for port in self._ports[listener])

    def tool(self, name: str, *arguments: str, input: str = "", brokers: str | None = None) -> str:
        """Runs Kafka's own `kafka-NAME.sh` on this cluster, or on `brokers`, and returns its output."""
        if name not in TOOLS:
            raise BadSetting(f"there is no tool {name!r}; there are {', '.join(TOOLS)}")
        server = ["--bootstrap-server", brokers or self.brokers]
        return self._runtime.run(f"org.apache.kafka.tools.{TOOLS[name]}", *server, *arguments, input=input)

    @cached_property
    def _runtime(self) -> Runtime:
        return Runtime(find_java(), fetch(self._progress))

    def __enter__(self) -> Self:
        if os.name != "posix":
            raise BrokerError("the local Kafka runs on Linux and macOS; on Windows use WSL or Docker")
        if self.nodes:
            raise BadSetting("this LocalKafka is running already")
        for port in self._asked_ports:
            check_free(port)
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            # Temporary data needs no clean shutdown, and the last nodes of a cluster could not agree on one.
            if self._data and len(self.nodes) == 1:
                self.nodes[0].stop()
        finally:
            self.nodes = []
            self._cleanup.close()

    def _require_started(self) -> None:
        if not self.nodes:
            raise BadSetting("this LocalKafka is not running: use it in a `with` block")

    def _start(self) -> None:
        runtime = self._runtime
        guard = Guard()
        self._cleanup.callback(guard.close)
        data = self._data or guard.folder
        cluster_id = self._claim(data)
        ports = (port for port in free_ports() if port not in self._asked_ports)
        self._ports = {listener: [next(ports) for _ in self._ids] for listener in self._protocols}
        if self._asked_ports:
            self._ports["PLAINTEXT"] = list(self._asked_ports)
        self.nodes = [Node(runtime, guard, data, self._node_properties(node)) for node in self._ids]
        for node in self.nodes:
            self._cleanup.callback(node.kill)
            if not (data / f"node-{node.id}" / "meta.properties").exists():
                node.format(cluster_id, *_scram_options(self._scram_users))
        for node in self.nodes:
            node.start(wait=False)
        for node in self.nodes:
            node.wait()

    def _claim(self, data: Path) -> str:
        """Takes the data folder for this cluster alone, and returns the cluster's id."""
        record = data / "cluster.txt"
        try:
            data.mkdir(parents=True, exist_ok=True)
            self._cleanup.enter_context(FileLock(data / "cluster.lock", timeout=0))
            if not record.exists():
                record.write_text(f"{uuid.uuid4().hex[:21]}A {len(self._ids)}\n")  # 128 bits in Base64
            cluster_id, nodes = record.read_text().split()
        except Timeout as error:
            raise BrokerError(f"another local Kafka is using {data}") from error
        except (OSError, ValueError) as error:
            raise BrokerError(f"cannot keep Kafka's data in {data}: {error}") from error
        if nodes != str(len(self._ids)):
            raise BadSetting(f"{data} holds a cluster of {nodes} node(s), not {len(self._ids)}")
        return cluster_id

    def _node_properties(self, node: int) -> dict[str, object]:
        voters = zip(self._ids, self._ports["CONTROLLER"], strict=True)
        listeners = (f"{name}://{LOOPBACK}:{ports[node - 1]}" for name, ports in self._ports.items())
        layout = {
            "node.id": node,
            "log.dirs": f"node-{node}",
            "controller.quorum.voters": ",".join(f"{voter}@{LOOPBACK}:{port}" for voter, port in voters),
            "listeners": ",".join(listeners),
            "listener.security.protocol.map": ",".join(map(":".join, self._protocols.items())),
        }
        if taken := sorted(layout.keys() & self._properties.keys()):
            raise BadSetting(f"{', '.join(taken)}: set by LocalKafka, from port, nodes, data and listeners")
        return {**base_properties(len(self._ids)), **self._properties, **layout}


def _scram_options(users: Mapping[str, str]) -> Iterator[str]:
    """Passwords go salted (RFC 5802): other users can read a command line, and Kafka splits it at commas."""
    for (name, password), bits in product(users.items(), (256, 512)):
        salt = os.urandom(16)
        salted = hashlib.pbkdf2_hmac(f"sha{bits}", password.encode(), salt, 4096)
        secret = f'salt="{b64encode(salt).decode()}",saltedpassword="{b64encode(salted).decode()}"'
        yield f"--add-scram=SCRAM-SHA-{bits}=[name={name},iterations=4096,{secret}]"
