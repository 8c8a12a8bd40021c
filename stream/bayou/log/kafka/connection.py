"""Connections that give up in time and say why. Left alone, kafka-python reports only a timeout."""

import re
import time
from collections import Counter
from functools import partial
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from bayou.log.kafka import wire
from bayou.log.kafka.config import Config
from bayou.log.protocol import LogError, LogUnavailable
from bayou_core.errors import BadSetting, BayouError

ATTEMPTS = 5
"""Attempts on each bootstrap address before giving up, which takes about a second."""


def connect(kind: Any, config: Config, **settings: Any) -> tuple[Any, "Connections"]:
    """A bootstrapped consumer, producer or admin client, and its connections."""
    made: list[KafkaNetClient] = []

    def network(**configs: Any) -> KafkaNetClient:
        net = _Loop(**configs)
        made.append(_Network(net, Connections(net, **configs)))
        return made[0]

    try:
        client = kind(**config.of(kind) | settings, kafka_client=network)
    except BaseException as error:
        # A client whose constructor fails leaves its thread and sockets behind.
        for each in made:
            each.close()
        if isinstance(error, errors.KafkaConfigurationError | ValueError) and not isinstance(
            error, BayouError
        ):
            raise BadSetting(f"the Kafka options do not fit: {error}") from None
        if isinstance(error, errors.KafkaError):
            raise made[0]._manager.explain(error, "connect") from None
        raise
    return client, made[0]._manager


class _Loop(NetworkSelector):  # type: ignore[misc]
    def run(self, *call: Any) -> Any:
        try:
            return super().run(*call)
        except errors.KafkaTimeoutError as error:
            # Every quiet poll ends here. The original is in a reference cycle, and its traceback would keep
            # all our callers' frames, and the records in them, until the next full collection.
            error.__traceback__ = None
            raise errors.KafkaTimeoutError(*error.args) from None


class _Network(KafkaNetClient):  # type: ignore[misc]
    def poll(self, timeout_ms: float | None = None, future: Any = None) -> Any:
        # The producer's loop asks for no wait at all while it has no connection, and would spin.
        return super().poll(timeout_ms if timeout_ms is None else max(timeout_ms, 10), future)


class Connections(KafkaConnectionManager):  # type: ignore[misc]
    def __init__(self, net: NetworkSelector, **configs: Any) -> None:
        # The admin client has no setting to turn off its metrics, which nothing reads.
        super().__init__(net, **configs | {"metrics": None})
        # kafka-python 3.0.13 drops this setting on its way here, so a reader would create missing topics.
        self.cluster.config["allow_auto_create_topics"] = False
        self._trouble: LogError | None = None
        self._attempts: Counter[Any] = Counter()

    def raise_if_refused(self) -> None:
        """Raise if the latest connection failed in a way that waiting will not cure."""
        if (trouble := self._trouble) and not isinstance(trouble, LogUnavailable):
            self._trouble = None
            raise trouble

    def explain(self, error: BaseException, action: str) -> LogError:
        """`action` completes "cannot ...", as in "read topic 'payments'"."""
        where = f"Kafka at {','.join(self.config['bootstrap_servers'])}"
        if "AuthorizationFailed" in str(error):  # The producer gives some of these only as text.
            return LogError(
                f"{where} does not allow this user to {action} ({error}); "
                "grant the ACLs listed in docs/clusters.md"
            )
        if not transient(error):
            return LogError(f"{where} cannot {action}: {error}")
        if trouble := self._trouble:
            return type(trouble)(str(trouble))
        return LogUnavailable(
            f"{where} did not {action} in time ({error}); check that the cluster is healthy"
        )

    def get_connection(self, node_id: Any, timeout_ms: float | None = None, **arguments: Any) -> Any:
        if self.cluster.is_bootstrap(node_id):
            self.raise_if_refused()
            seeds = [broker.node_id for broker in self.cluster.bootstrap_brokers()]
            if all(self._attempts[seed] >= ATTEMPTS for seed in seeds):
                if not self._trouble:
                    silence = errors.KafkaConnectionError("it gives no metadata, as when it expects a login")
                    self._note(self.cluster.broker_metadata(node_id), silence)
                raise errors.KafkaConnectionError
            if timeout_ms and len(seeds) > 1:
                # One address that swallows packets must leave time for the others.
                timeout_ms /= 2
        # The client would never try a node again once it has refused a login, as it does an expired token.
        self._auth_failures.pop(node_id, None)
        known = self._conns.get(node_id)
        connection = super().get_connection(node_id, timeout_ms, **arguments)
        if connection is not known:
            self._attempts[node_id] += 1
            note = partial(self._note, self.cluster.broker_metadata(node_id))
            connection.init_future.add_callback(note)
            connection.init_future.add_callback(lambda _: wire.decode_in_place(connection.parser))
            connection.close_future.add_errback(note)
        return connection

    async def _build_transport(self, node: Any, timeout_at: float) -> Any:
        # The TLS handshake has no timeout of its own.
        building = self.call_soon(super()._build_transport, node, timeout_at)
        transport = await self.wait_for(building, 1000 * (timeout_at - time.monotonic()))
        wire.widen_reads(transport)
        return transport

    def _note(self, node: Any, outcome: object) -> None:
        if isinstance(outcome, BaseException):
            advertised = not self.cluster.is_bootstrap(node.node_id)
            self._trouble = _diagnose(outcome, f"{node.host}:{node.port}", advertised, self.config)
        else:
            self._trouble = None


def transient(error: BaseException) -> bool:
    return isinstance(
        error,
        errors.RetriableError | errors.KafkaTimeoutError | errors.Cancelled | errors.UnknownBrokerIdError,
    )


def _diagnose(error: BaseException, address: str, advertised: bool, config: dict[str, Any]) -> LogError:
    cause, protocol, mechanism = str(error), config["security_protocol"], config["sasl_mechanism"]
    if isinstance(error, errors.SaslAuthenticationFailedError):
        what = "the token" if mechanism == "OAUTHBEARER" else "sasl_plain_username and sasl_plain_password"
        return LogError(f"Kafka at {address} refused the {mechanism} login ({cause}); check {what}")
    if isinstance(error, errors.UnsupportedSaslMechanismError):
        return LogError(f"Kafka at {address} does not offer {mechanism}; check sasl_mechanism")
    if isinstance(error, errors.IllegalSaslStateError):
        return LogError(f"Kafka at {address} does not use SASL on this port; check security_protocol")
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return LogError(
            f"the certificate of Kafka at {address} is not trusted ({cause}); "
            "set ssl_cafile to the authority that signed it, and use a host name that it lists"
        )
    if re.search("ALERT_.*(CERTIFICATE|UNKNOWN_CA|HANDSHAKE_FAILURE)", cause):
        return LogError(
            f"Kafka at {address} refused the TLS connection ({cause}); "
            "set ssl_certfile and ssl_keyfile to a client certificate that it trusts"
        )
    if isinstance(error, errors.InvalidReceiveError):
        return LogError(
            f"{address} does not speak Kafka's {protocol} protocol; check the port, "
            "or set security_protocol to SSL or SASL_SSL if it expects TLS"
        )
    remedy = (
        "the cluster gave this address, so check that the broker runs and that its advertised.listeners "
        "can be reached from here"
        if advertised
        else f"check the address, that the broker runs, and that security_protocol is {protocol} there"
    )
    return LogUnavailable(f"cannot reach Kafka at {address} ({cause}); {remedy}")
