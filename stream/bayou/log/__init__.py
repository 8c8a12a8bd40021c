"""The log: one small protocol, over Kafka or SQLite."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayou.log.options import flatten
from bayou.log.protocol import Log


def open_log(
    brokers: str | None = None,
    *,
    home: str | os.PathLike[str] | None = None,
    options: Mapping[str, Any] | None = None,
) -> Log:
    """Kafka if brokers are named, else the embedded log. Nothing is reached or created until it is used.

    Brokers come from `brokers`, `BAYOU_BROKERS` or the option `bootstrap_servers`, in that order, and
    `options` are Kafka client settings. The embedded log is in `home`, `BAYOU_HOME` or `.bayou/`.
    """
    options = flatten(options or {})
    in_options = options.pop("bootstrap_servers", None)
    if servers := brokers or os.environ.get("BAYOU_BROKERS") or in_options:
        from bayou.log.kafka.log import KafkaLog

        return KafkaLog(servers, options)
    from bayou.log.sqlite.log import SqliteLog

    return SqliteLog(Path(home or os.environ.get("BAYOU_HOME") or ".bayou").expanduser().absolute())
