"""From users' options to the settings of kafka-python's three clients."""

import difflib
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

from bayou.log.kafka.security import PROTOCOLS, secure
from bayou.log.kafka.wire import Selector
from bayou.log.options import resolve
from bayou.log.protocol import POLL_BYTES
from bayou_core.errors import BadSetting, brief

DEFAULTS: dict[str, Any] = {
    "client_id": "bayou",
    "bootstrap_timeout_ms": 8_000,
    "request_timeout_ms": 10_000,
    "reconnect_backoff_max_ms": 1_000,
    "metadata_max_age_ms": 3_000,
    "metrics_enabled": False,
    "selector": Selector,
    "session_timeout_ms": 10_000,
    "heartbeat_interval_ms": 1_000,
    "fetch_max_wait_ms": 200,
    "fetch_max_bytes": POLL_BYTES,
    "max_partition_fetch_bytes": POLL_BYTES // 2,
    "batch_size": 256 << 10,
    "delivery_timeout_ms": 30_000,
}

FIXED: dict[str, Any] = {
    "isolation_level": "read_committed",
    "auto_offset_reset": "none",
    "enable_auto_commit": False,
    "allow_auto_create_topics": False,
    "acks": -1,
    "enable_idempotence": True,
}
"""The guarantees rest on these."""

RESERVED = {
    *("group_id", "transactional_id", "partition_assignment_strategy", "kafka_client", "retries"),
    *("key_serializer", "value_serializer", "key_deserializer", "value_deserializer"),
    *("linger_ms", "max_poll_records"),
}

_STOCK = KafkaAdminClient.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
_KNOWN = (_STOCK.keys() | {"sasl_oauth_token"}) - {"bootstrap_servers"}
_OTHER_CLIENTS = {
    "sasl_username": "sasl_plain_username",
    "sasl_password": "sasl_plain_password",
    "sasl_jaas_config": "sasl_plain_username",
    "ssl_ca_location": "ssl_cafile",
    "ssl_truststore_location": "ssl_cafile",
    "ssl_certificate_location": "ssl_certfile",
    "ssl_keystore_location": "ssl_certfile",
    "ssl_key_location": "ssl_keyfile",
}
_ADDRESS = re.compile(r"(?:(\w+)://)?((?:[\w.-]+|\[[\w:.%]+\])(?::(\d{1,5}))?)/?")


class Config:
    """Checked once. It holds secrets, so it has no `repr`."""

    def __init__(self, brokers: str | Sequence[str], options: Mapping[str, Any]) -> None:
        addresses, protocol = _parse_brokers(resolve("bootstrap_servers", brokers))
        self.brokers = ",".join(addresses)
        given = {name: text for name in _KNOWN if (text := os.environ.get(f"BAYOU_KAFKA_{name.upper()}"))}
        given |= {name: value for name, value in options.items() if value is not None}
        given = {name: _checked(name, value) for name, value in given.items()}
        if protocol:
            given.setdefault("security_protocol", protocol)
        self._values = DEFAULTS | secure(given) | FIXED | {"bootstrap_servers": addresses}

    def __getitem__(self, name: str) -> Any:
        return self._values[name] if name in self._values else _STOCK[name]

    def of(self, client: Any) -> dict[str, Any]:
        """The settings that this class of client takes."""
        return {name: value for name, value in self._values.items() if name in client.DEFAULT_CONFIG}


def _parse_brokers(brokers: str | Sequence[str]) -> tuple[list[str], str | None]:
    text = brokers if isinstance(brokers, str) else ",".join(brokers)
    if "@" in text:
        raise BadSetting("brokers must not hold credentials; set sasl_plain_username and sasl_plain_password")
    addresses, protocol = [], None
    for item in re.split(r"[,;\s]+", text.strip(",; \t\r\n")):
        match = _ADDRESS.fullmatch(item)
        scheme = match[1].upper() if match and match[1] else None
        if not match or int(match[3] or 0) > 65535 or scheme not in (None, "KAFKA", *PROTOCOLS):
            raise BadSetting(f"{brief(item)} is not a broker's address; write HOST:PORT, with commas between")
        addresses.append(match[2])
        protocol = scheme if scheme in PROTOCOLS else protocol
    return addresses, protocol


def _checked(name: str, value: Any) -> Any:
    """No message here shows a value, which could be a secret under a mistyped name."""
    if name not in _KNOWN:
        close = [_OTHER_CLIENTS[name]] if name in _OTHER_CLIENTS else difflib.get_close_matches(name, _KNOWN)
        hint = f"did you mean {close[0]!r}?" if close else "the names are those of kafka-python"
        raise BadSetting(f"unknown Kafka option {brief(name)}; {hint}")
    if name == "sasl_oauth_token":
        return value
    value = _typed(name, resolve(name, value))
    if name in RESERVED or value != FIXED.get(name, value):
        raise BadSetting(f"Bayou sets the Kafka option {name} itself, to keep its guarantees; remove it")
    return value


def _typed(name: str, value: Any) -> Any:
    """The environment gives only text, and TOML has no tuples and no None."""
    if (name, value) in (("acks", "all"), ("compression_type", "none")):
        return _STOCK[name]
    kind: Any = type(_STOCK[name])
    if name == "api_version":
        kind, value = tuple[int, ...], value.split(".") if isinstance(value, str) else value
    elif name.endswith(("_ms", "_bytes")):
        kind = int
    elif name.startswith("sasl_plain") or name in ("ssl_password", "sasl_mechanism"):
        kind = str
    elif kind not in (bool, int, str):
        return value
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        wanted = {bool: "true or false", int: "a whole number", str: "text"}.get(kind, 'like "3.9"')
        raise BadSetting(f"Kafka option {name} must be {wanted}") from None
