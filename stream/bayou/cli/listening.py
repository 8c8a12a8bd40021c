"""Flags of the commands that open a port."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from bayou.cli.options import option
from bayou.cli.terminal import say
from bayou_core.errors import BadSetting

if TYPE_CHECKING:
    from bayou.metrics import Vitals

LOOPBACK = "127.0.0.1"


def token() -> str | None:
    """It comes from the environment, since anyone on the machine can read a command line."""
    secret = os.environ.get("BAYOU_TOKEN", "").strip()
    if not (secret.isascii() and secret.isprintable()):
        raise BadSetting("BAYOU_TOKEN must be printable ASCII, since it travels in a header")
    return secret or None


@dataclass(frozen=True)
class MetricsFlags:
    metrics_port: Annotated[
        int | None, option("--metrics-port", "PORT", "Serve Prometheus metrics at /metrics.", "Metrics")
    ] = None
    metrics_host: Annotated[
        str | None,
        option("--metrics-host", "ADDRESS", f"Default {LOOPBACK}; others need BAYOU_TOKEN.", "Metrics"),
    ] = None

    def __post_init__(self) -> None:
        if self.metrics_host and self.metrics_port is None:
            raise BadSetting("--metrics-host needs --metrics-port")

    @contextmanager
    def export(self, model: str, read: Callable[[], "Vitals"]) -> Iterator[None]:
        if self.metrics_port is None:
            yield
            return
        from bayou.metrics import registry
        from bayou.web.exporter import exported

        with exported(
            registry(model, read), self.metrics_host or LOOPBACK, self.metrics_port, token()
        ) as url:
            say(f"Metrics are at {url}")
            yield
