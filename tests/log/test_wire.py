"""Responses of every size, arriving in pieces of every size, over a real socket."""

import random
import select
import socket
import threading
from types import SimpleNamespace

import pytest
from kafka.protocol.parser import KafkaProtocol

from bayou.log.kafka import wire


@pytest.fixture
def sockets():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as near,
    ):
        near.setblocking(False)
        with server.accept()[0] as far:
            yield near, far


def read_until(near, count):
    """Frames, as the client's loop would take them, and the error that ended the reading, if one did."""
    parser, frames = KafkaProtocol(), []
    parser._process_response = bytes
    transport = SimpleNamespace(_sock=near, _protocol=SimpleNamespace(parser=parser))
    wire.widen_reads(transport)
    while len(frames) < count:
        assert select.select([near], [], [], 60)[0], "the reader sleeps through bytes that it needs"
        data, error = transport._sock_recv()
        if error:
            return frames, error
        frames += parser.receive_bytes(data)
    return frames, None


def send_in_pieces(far, data, rng, then=lambda: None):
    def run():
        at = 0
        while at < len(data):
            far.sendall(piece := data[at : at + rng.choice([1, 3, 1000, 70_000, 1 << 20])])
            at += len(piece)
        then()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


@pytest.mark.parametrize("seed", range(6))
def test_every_response_comes_whole(sockets, seed):
    rng, (near, far) = random.Random(seed), sockets
    if seed % 2:
        near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 << 10)
    frames = [rng.randbytes(size) for size in rng.choices([1, 2, 500, wire.RECEIVE_BYTES, 5 << 20], k=12)]
    sender = send_in_pieces(far, b"".join(len(each).to_bytes(4) + each for each in [*frames, b"end"]), rng)
    assert read_until(near, len(frames) + 1) == ([*frames, b"end"], None)
    sender.join()


def test_a_close_in_the_middle_of_a_response_is_seen(sockets):
    near, far = sockets
    sender = send_in_pieces(far, (5 << 20).to_bytes(4) + bytes(300_000), random.Random(0), far.close)
    frames, error = read_until(near, 1)
    assert not frames
    assert "closed the connection" in str(error)
    sender.join()
