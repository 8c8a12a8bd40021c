"""/metrics alone, for the commands that have no other server."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest

from bayou.web import address
from bayou.web.guard import Guard, Refusal


@contextmanager
def exported(metrics: CollectorRegistry, host: str, port: int, token: str | None) -> Iterator[str]:
    """Serves for the length of the block, behind the same guard as `serve`, and gives the address."""
    with _Exporter(metrics, host, port, token) as server:
        threading.Thread(target=server.serve_forever, args=[0.1], name="bayou-metrics", daemon=True).start()
        try:
            yield f"{server.url}/metrics"
        finally:
            server.shutdown()


class _Exporter(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, metrics: CollectorRegistry, host: str, port: int, token: str | None) -> None:
        listener = address.bind(host, port, token)
        super().__init__(listener.getsockname(), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.url = listener, address.url(listener)
        self.metrics, self.guard = metrics, Guard(token)
        listener.listen(socket.SOMAXCONN)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A scraper that hangs up is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: _Exporter
    timeout = 10

    def do_GET(self) -> None:
        headers = {name.lower().encode(): value.encode() for name, value in self.headers.items()}
        try:
            self.server.guard.check(headers)
            if self.path.partition("?")[0] != "/metrics":
                raise Refusal(404, "this port serves only /metrics")
        except Refusal as refusal:
            self._answer(refusal.status, f"{refusal}\n".encode(), refusal.headers)
        else:
            self._answer(200, generate_latest(self.server.metrics), {})

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes are not logged."""

    def _answer(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        headers |= {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4, "Content-Length": str(len(body))}
        for name, value in (headers | {"X-Content-Type-Options": "nosniff"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
