"""uvicorn's quick HTTP protocol, with two gaps closed."""

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

HEAD_BYTES = 1 << 16


class Protocol(HttpToolsProtocol):
    """Bounds a request's headers, and keeps the body of one that offers an upgrade.

    Java's HTTP client offers HTTP/2 unasked, and the parser takes all that follows for the new protocol.
    """

    _head = 0

    def data_received(self, data: bytes) -> None:
        super().data_received(b"")  # stops the keep-alive timer
        self._head += len(data)
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self.send_400_response("This is not valid HTTP.")
        else:
            if self._head > HEAD_BYTES:
                self.send_400_response(f"The headers are over the limit of {HEAD_BYTES >> 10} KiB.")

    def on_headers_complete(self) -> None:
        self._head = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _decline(self, rest: bytes) -> None:
        """Read the request again as if it had made no offer."""
        method = self.parser.get_method()
        if method == b"CONNECT":
            self.send_400_response("This is no proxy.")
            return
        lines = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"\r\n".join([b"%s %s HTTP/1.1" % (method, self.url), *lines, b"", rest]))
