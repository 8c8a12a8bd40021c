"""How a connection takes in bytes. Left to kafka-python, this is most of what a record costs to read."""

import socket
import ssl
from functools import partial
from typing import Any

from kafka import errors
from kafka.protocol.frame import KafkaBytes

RECEIVE_BYTES = 256 << 10


def widen_reads(transport: Any) -> None:
    if hasattr(transport, "_sock"):
        transport._sock_recv = partial(_receive, transport._sock)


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


def _receive(sock: socket.socket) -> tuple[bytes, Exception | None]:
    """The client reads 4 kB at a time, and drops what arrives along with a close: why a login failed."""
    data, cause = b"", "the broker closed the connection"
    try:
        # Each handful is copied several times on its way, which is cheap while it fits in the cache.
        while len(data) < RECEIVE_BYTES and (piece := sock.recv(RECEIVE_BYTES)):
            data += piece
    except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
        return data, None
    except OSError as error:
        cause = str(error)
    return data, None if data else errors.KafkaConnectionError(cause)
