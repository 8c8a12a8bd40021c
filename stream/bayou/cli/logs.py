"""Where the library's log messages go while a command runs."""

import logging
from dataclasses import dataclass
from typing import Annotated

import typer

from bayou.cli.terminal import say


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record), record.levelname.lower() if record.levelno > logging.INFO else None)


@dataclass(frozen=True)
class LogFlags:
    """Every command has these."""

    verbose: Annotated[
        bool, typer.Option("--verbose", help="Log the Kafka client's messages, and a failure's traceback.")
    ] = False

    def apply(self) -> None:
        # The Kafka client logs each retry as an error, and our own errors carry the cause.
        levels = (logging.DEBUG, logging.WARNING) if self.verbose else (logging.INFO, logging.CRITICAL)
        for name, level in zip(("bayou", "kafka"), levels, strict=True):
            logger = logging.getLogger(name)
            logger.handlers = [_Handler()]
            logger.setLevel(level)
