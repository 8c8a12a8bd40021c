"""Ports on loopback."""

import os
import random
import socket
from collections.abc import Iterator
from contextlib import suppress

from bayou.broker.errors import BrokerError

LOOPBACK = "127.0.0.1"

# Below those that systems give to outgoing connections, one of which could take a stopped node's port.
_QUIET_PORTS = range(20_000, 32_768)


def check_free(port: int) -> None:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise BrokerError(f"cannot listen on port {port}: {cause}. Choose another port") from error


def free_ports() -> Iterator[int]:
    """Distinct unused ports, in an order that no seeded test shares with a parallel one."""
    for port in random.SystemRandom().sample(_QUIET_PORTS, 1000):
        with suppress(BrokerError):
            check_free(port)
            yield port
    raise BrokerError(f"found no free port on {LOOPBACK}")
