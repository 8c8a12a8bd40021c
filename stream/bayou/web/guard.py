"""Who may ask: the holder of the token if there is one, else this machine, and never another site's page."""

import hashlib
import hmac
import re
from collections.abc import Mapping

_is_local = re.compile(
    rb"(?:127(?:\.\d{1,3}){3}|\[::1\]|(?:[a-z0-9-]+\.)*localhost)(?::\d+)?", re.I
).fullmatch


class Refusal(Exception):
    """A request that is not carried out, with its HTTP status."""

    def __init__(
        self,
        status: int,
        cause: str,
        field: str | None = None,
        row: int | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(cause)
        self.headers = headers or {}
        self.status, self.cause, self.field, self.row = status, cause, field, row

    def __str__(self) -> str:
        row = "" if self.row is None else f"row {self.row}: "
        return row + (f"{self.field}: " if self.field else "") + self.cause


class Guard:
    def __init__(self, token: str | None) -> None:
        # Digests are compared, so that not even the token's length shows in the time taken.
        self._digest = hashlib.sha256(token.encode()).digest() if token else None

    def check(self, headers: Mapping[bytes, bytes], *, public: bool = False) -> None:
        """Raises `Refusal`. Header names are in lower case. What is `public` tells nothing of the model."""
        host = headers.get(b"host", b"")
        # A site can point a name of its own at 127.0.0.1. Its page then lacks the token, if there is one.
        if self._digest is None and not _is_local(host):
            raise Refusal(
                403, "must be localhost or 127.0.0.1; to serve under another name, set BAYOU_TOKEN", "Host"
            )
        if public:
            return
        if _from_elsewhere(headers, host):
            raise Refusal(403, "a page from another site may not use this server", "Origin")
        if self._digest:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            right = hmac.compare_digest(hashlib.sha256(token.strip()).digest(), self._digest)
            if not right or scheme.lower() != b"bearer":
                cause = "must be `Bearer` and the server's token"
                raise Refusal(401, cause, "Authorization", headers={"WWW-Authenticate": "Bearer"})


def _from_elsewhere(headers: Mapping[bytes, bytes], host: bytes) -> bool:
    # A page cannot set either header. The first also holds behind a proxy that rewrites Host.
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2].lower() != host.lower()
