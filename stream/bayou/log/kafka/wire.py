"""How a connection takes in bytes. Left to kafka-python, this is most of what a record costs to read."""

import selectors
import socket
import ssl
from contextlib import suppress
from functools import partial
from typing import Any

from kafka import errors
from kafka.protocol.frame import KafkaBytes

RECEIVE_BYTES = 64 << 10


# A forked child shares its parent's epoll set, and cleaning up there would deafen the parent.
class Selector(getattr(selectors, "PollSelector", selectors.SelectSelector)):  # type: ignore[misc]
    def get_key(self, sock: Any) -> Any:
        """The client misses here before every wait, and naming a socket in the error takes system calls."""
        descriptor = sock.fileno()
        return super().get_key(sock if descriptor < 0 else descriptor)


def widen_reads(transport: Any) -> None:
    if hasattr(transport, "_sock") and hasattr(transport, "_protocol"):
        transport._sock_recv = partial(_receive, transport, transport._sock)


def decode_in_place(parser: Any) -> None:
    def process(frame: Any) -> Any:
        frame.__class__ = _Frame
        return stock(frame)

    stock: Any = getattr(parser, "_process_response", None)
    if stock:
        parser._process_response = process


class _Frame(KafkaBytes):  # type: ignore[misc]
    def read(self, nbytes: int | None = None) -> Any:
        """The stock frame copies a whole response twice before it is decoded."""
        return memoryview(self)[self.tell() :] if nbytes is None else super().read(nbytes)


def _receive(transport: Any, sock: socket.socket) -> tuple[bytes, Exception | None]:
    """The client reads 4 kB at a time, and drops what arrives along with a close: why a login failed."""
    data, cause = b"", "the broker closed the connection"
    try:
        _fill(getattr(getattr(transport._protocol, "parser", None), "_rbuffer", None), sock)
        while len(data) < RECEIVE_BYTES and (piece := sock.recv(RECEIVE_BYTES)):
            data += piece
    except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return data, None
    except OSError as error:
        cause = str(error)
    return data, None if data else errors.KafkaConnectionError(cause)


def _fill(frame: Any, sock: socket.socket) -> None:
    """Read straight into a response that has begun. Its last byte is left for the client, to complete it."""
    if not isinstance(frame, KafkaBytes):
        return
    try:
        with memoryview(frame) as view:
            while frame.tell() < len(frame) - 1 and (size := sock.recv_into(view[frame.tell() : -1])):
                frame.seek(frame.tell() + size)
    finally:
        # Each waking takes the GIL from the reader, so sleep until much has come. TLS may hold some back.
        with suppress(OSError):
            room = sock.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 4
            due = len(frame) - frame.tell() - RECEIVE_BYTES
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, max(1, min(due, room)))
