"""TLS and SASL settings, checked before any connection is made."""

import logging
import pkgutil
import socket
import ssl
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from kafka.net.sasl import SASL_MECHANISMS
from kafka.net.sasl.oauth import AbstractTokenProvider

from bayou.log.options import resolve
from bayou_core.errors import BadSetting

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")

# At the debug level these print the client's settings and every byte it sends, passwords included.
for _name in ("kafka.admin.client", "kafka.net.connection", "kafka.protocol.parser"):
    logging.getLogger(_name).addFilter(lambda record: record.levelno > logging.DEBUG)


def secure(options: dict[str, Any]) -> dict[str, Any]:
    """Security settings are never ignored: they choose the protocol, or must agree with the one chosen."""
    tls, sasl = (sorted(name for name in options if name.startswith(kind)) for kind in ("ssl_", "sasl_"))
    implied = "SASL_SSL" if sasl else "SSL" if tls else "PLAINTEXT"
    protocol = options.get("security_protocol", implied).upper()
    if protocol not in PROTOCOLS:
        raise BadSetting(f"Kafka option security_protocol must be one of {', '.join(PROTOCOLS)}")
    if unused := (tls if "SSL" not in protocol else []) + (sasl if "SASL" not in protocol else []):
        raise BadSetting(
            f"Kafka option {unused[0]} does nothing under {protocol}; use {implied}, or remove it"
        )
    options = options | {"security_protocol": protocol}
    if "SSL" in protocol and "ssl_context" not in options:
        options["ssl_context"] = _Tls({name: options[name] for name in tls})
    return options | _sasl(options) if "SASL" in protocol else options


class _Tls:
    """Stands in for an `ssl.SSLContext`, reading the files for each connection: certificates get renewed."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = options
        if "ssl_keyfile" in options and "ssl_certfile" not in options:
            raise BadSetting("Kafka option ssl_keyfile needs ssl_certfile")
        self._context()

    def wrap_socket(self, sock: socket.socket, **arguments: Any) -> ssl.SSLSocket:
        return self._context().wrap_socket(sock, **arguments)

    def _context(self) -> ssl.SSLContext:
        get = self._options.get
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = get("ssl_check_hostname", True)
        if not get("ssl_cafile"):
            context.load_default_certs()
        if get("ssl_crlfile"):
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
        # An empty password keeps OpenSSL from asking for one on the terminal.
        identify = partial(
            context.load_cert_chain, keyfile=get("ssl_keyfile"), password=get("ssl_password", "")
        )
        steps: list[tuple[str, Callable[[Any], None], str]] = [
            ("ssl_cafile", context.load_verify_locations, "certificates in PEM form"),
            ("ssl_crlfile", context.load_verify_locations, "a revocation list in PEM form"),
            ("ssl_certfile", identify, "a PEM certificate, with its ssl_keyfile and any ssl_password"),
            ("ssl_ciphers", context.set_ciphers, "an OpenSSL cipher list"),
        ]
        for name, load, wanted in steps:
            try:
                if get(name):
                    load(get(name))
            except (OSError, TypeError) as error:
                raise BadSetting(f"Kafka option {name} must name {wanted}: {error}") from None
        return context


def _sasl(options: Mapping[str, Any]) -> dict[str, Any]:
    oauth = "sasl_oauth_token" in options or "sasl_oauth_token_provider" in options
    mechanism = options.get("sasl_mechanism", "OAUTHBEARER" if oauth else "").upper()
    if mechanism not in SASL_MECHANISMS:
        raise BadSetting(f"Kafka option sasl_mechanism must be one of {', '.join(sorted(SASL_MECHANISMS))}")
    if mechanism.startswith(("PLAIN", "SCRAM")):
        for name in ("sasl_plain_username", "sasl_plain_password"):
            if not options.get(name):
                raise BadSetting(f"{mechanism} needs the Kafka option {name}, or BAYOU_KAFKA_{name.upper()}")
    if mechanism != "OAUTHBEARER":
        return {"sasl_mechanism": mechanism}
    if not oauth:
        raise BadSetting("OAUTHBEARER needs the Kafka option sasl_oauth_token or sasl_oauth_token_provider")
    return {"sasl_mechanism": mechanism, "sasl_oauth_token_provider": _token_provider(options)}


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, fetch: Callable[[], str]) -> None:
        self._fetch = fetch

    def token(self) -> str:
        return self._fetch()


def _token_provider(options: Mapping[str, Any]) -> Any:
    if "sasl_oauth_token" in options:
        # Read at each login, since whatever issues tokens replaces the file.
        read = partial(resolve, "sasl_oauth_token", options["sasl_oauth_token"])
        read()
        return _Tokens(read)
    provider = options["sasl_oauth_token_provider"]
    wanted = 'Kafka option sasl_oauth_token_provider must name a function or class, as "package.module:name"'
    if isinstance(provider, str):
        if ":" not in provider:
            raise BadSetting(wanted)
        try:
            provider = pkgutil.resolve_name(provider)
        except (ImportError, AttributeError, ValueError) as error:
            raise BadSetting(f"{wanted}: {error}") from None
    provider = provider() if isinstance(provider, type) else provider
    if isinstance(provider, AbstractTokenProvider):
        return provider
    if not callable(provider):
        raise BadSetting(wanted)
    return _Tokens(provider)
