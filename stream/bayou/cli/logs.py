"""Where the library's log messages go while a command runs."""

import logging
from dataclasses import dataclass
from typing import Annotated

import typer

from bayou.cli import terminal


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        terminal.say(self.format(record), record.levelname.lower() if record.levelno > logging.INFO else None)


@dataclass(frozen=True)
class LogFlags:
    """Every command has these."""

    verbose: Annotated[
        bool, typer.Option("--verbose", help="Log the Kafka client's messages, and a failure's traceback.")
    ] = False
    log_json: Annotated[bool, typer.Option("--log-json", help="Write each message on stderr as JSON.")] = (
        False
    )

    def apply(self) -> None:
        terminal.json_logs = self.log_json
        logging.captureWarnings(self.log_json)
        # The Kafka client logs each retry as an error, and our own errors carry the cause.
        ours, client = (logging.DEBUG, logging.WARNING) if self.verbose else (logging.INFO, logging.CRITICAL)
        others = dict.fromkeys(("uvicorn", "asyncio", "py.warnings"), logging.WARNING)
        for name, level in {"bayou": ours, "kafka": client, **others}.items():
            logger = logging.getLogger(name)
            logger.handlers = [_Handler()]
            logger.setLevel(level)
