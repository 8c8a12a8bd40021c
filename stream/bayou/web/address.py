"""Where a server listens, and when that calls for a token."""

import ipaddress
import socket

from bayou_core.errors import BadSetting, BayouError, brief


def bind(host: str, port: int, token: str | None) -> socket.socket:
    """Take a port without opening it yet. Any address but loopback needs a token."""
    if not 0 <= port <= 65535:
        raise BadSetting(f"a port is from 0 to 65535, not {port}")
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise BadSetting(f"{brief(host)} is no address to listen on: try 127.0.0.1 or 0.0.0.0") from None
    family, kind, protocol, _, address = min(found)  # IPv4 first
    if not token and not ipaddress.ip_address(address[0]).is_loopback:
        raise BadSetting(
            f"other machines can reach {host}, so it needs a token: set BAYOU_TOKEN to a secret, "
            "such as `openssl rand -hex 24` prints, or leave the host at 127.0.0.1"
        )
    listener = socket.socket(family, kind, protocol)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise BayouError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    return listener


def url(listener: socket.socket) -> str:
    """Where this machine finds the server."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
