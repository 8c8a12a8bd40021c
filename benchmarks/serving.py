"""`bayou score` and `bayou serve` beside the same services written with river."""

import re
import selectors
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
import orjson
from river.naive_bayes import GaussianNB

from bayou.broker.ports import LOOPBACK, free_ports
from benchmarks import agreement, loops, streams, timing, topics
from benchmarks.bench import Bench, fresh_name
from benchmarks.duels import learn_each
from benchmarks.learner import RIVER
from benchmarks.results import Comparison, Result

CONNECTIONS = 16
_LENGTH = re.compile(rb"content-length: *(\d+)\r\n", re.IGNORECASE)


def _trained(bench: Bench) -> tuple[list[streams.Event], topics.Learning]:
    events = streams.numbers(10_000).events()
    (learning := topics.Learning(bench, topics.filled(bench, streams.records(events), len(events))))()
    return events, learning


def score(bench: Bench) -> Iterator[Result]:
    """From topic to topic"""
    events, learning = _trained(bench)
    learn_each(river := GaussianNB(), events)
    count, few, outputs = bench.size(100_000), bench.size(10_000), {}
    topic = topics.fill(bench, topics.create(bench, 1), (streams.records(events) * 10)[:count])

    def ours() -> int:
        outputs[""] = to = fresh_name()
        where = "--topic", topic, "--to", to, "--model", learning.name, "--brokers", bench.brokers
        topics.command("score", *where, "--until-caught-up")
        return count

    def theirs() -> int:
        outputs[RIVER] = to = topics.create(bench, 1)
        loops.river_scorer(bench.brokers, topic, few, river, to)
        return few

    costs = bench.race({"": ours, RIVER: theirs}, 3)
    written = [[value for each in topics.read(bench, to) for value in each.values] for to in outputs.values()]
    agreement.same_numbers("predictions written", list(map(len, written)), [count, few])
    agreement.same_probabilities("bayou score", *(_table(each[:few]) for each in written), agreement.CLOSE)
    yield Comparison("bayou score", costs[""], RIVER, costs[RIVER], 4)


def _table(answers: list[bytes]) -> np.ndarray:
    chances = [orjson.loads(answer)["probabilities"] for answer in answers]
    return agreement.as_table(chances, list(map(str, range(streams.CLASSES))))


class Load(NamedTuple):
    rate: float
    tail: float
    """The 99th percentile of the wait for an answer, in milliseconds."""
    answers: list[bytes]
    """The bodies of the first round of requests."""


def serve(bench: Bench) -> Iterator[Result]:
    """Over HTTP"""
    events, learning = _trained(bench)
    bodies, (own, other) = [orjson.dumps({"features": x}) for x, _ in events[:200]], islice(free_ports(), 2)
    where = "--topic", learning.topic, "--model", learning.name, "--brokers", bench.brokers
    routes = {"": (own, "/predict"), "FastAPI, river, uvicorn": (other, "/predict")}
    routes["the same with no validation"] = other, "/unchecked"
    with (
        timing.running(*timing.BAYOU, "serve", *where, "--port", own),
        timing.running(sys.executable, "-m", "benchmarks.river_server", other),
    ):
        for port in (own, other):
            timing.until(lambda port=port: _is_ready(port, bodies[0]), "a server")
        seconds = max(0.2, 1.5 * bench.scale)
        rounds = [{name: load(*route, bodies, seconds) for name, route in routes.items()} for _ in range(3)]
    ours, *peers = (max(each[name] for each in rounds) for name in routes)
    for name, peer, target in zip(list(routes)[1:], peers, (3, None), strict=True):
        agreement.same_probabilities(name, _table(ours.answers), _table(peer.answers), agreement.CLOSE)
        yield Comparison("bayou serve, POST /predict", ours.rate, name, peer.rate, target, "requests/s")
        yield Comparison("bayou serve, 99th percentile", ours.tail, name, peer.tail, unit="ms")


def _is_ready(port: int, body: bytes) -> bool:
    with suppress(OSError, agreement.Disagreement):
        return bool(orjson.loads(load(port, "/predict", [body], 0).answers[0])["probabilities"])
    return False


def load(port: int, path: str, bodies: list[bytes], seconds: float) -> Load:
    """Each connection sends its next request as soon as it has an answer. Every body goes at least once."""
    head = f"POST {path} HTTP/1.1\r\nHost: {LOOPBACK}:{port}\r\nContent-Type: application/json\r\n".encode()
    requests = cycle(
        enumerate([b"%sContent-Length: %d\r\n\r\n%s" % (head, len(each), each) for each in bodies])
    )
    asked, waits, answers = {}, [], {}

    def ask(connection: socket.socket) -> None:
        number, request = next(requests)
        asked[connection] = number, time.perf_counter(), bytearray()
        connection.sendall(request)

    with ExitStack() as stack:
        selector, began = stack.enter_context(selectors.DefaultSelector()), time.perf_counter()
        for _ in range(CONNECTIONS):
            connection = stack.enter_context(socket.create_connection((LOOPBACK, port)))
            selector.register(connection, selectors.EVENT_READ)
            ask(connection)
        while time.perf_counter() < began + seconds or len(answers) < len(bodies):
            if not (ready := selector.select(60)):
                raise TimeoutError("the server does not answer")
            for key, _ in ready:
                number, since, received = asked[key.fileobj]
                if (body := _receive(key.fileobj, received)) is not None:
                    waits.append(time.perf_counter() - since)
                    answers[number] = body
                    ask(key.fileobj)
        rate = len(waits) / (time.perf_counter() - began)
    return Load(rate, 1000 * np.quantile(waits, 0.99).item(), [answers[n] for n in range(len(bodies))])


def _receive(connection: socket.socket, received: bytearray) -> bytes | None:
    """The answer's body, once it is whole."""
    if not (data := connection.recv(65536)):
        raise ConnectionError("the server closed the connection")
    received += data
    head, whole, body = received.partition(b"\r\n\r\n")
    if not whole or len(body) < int(_LENGTH.search(received)[1]):
        return None
    if not head.startswith(b"HTTP/1.1 200"):
        raise agreement.Disagreement(f"the server answered {bytes(received)!r}")
    return bytes(body)
