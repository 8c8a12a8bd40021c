"""TLS, SASL and ACLs, on one real broker with a listener for each."""

import base64
import json
import logging
import time
import tomllib
import uuid
from contextlib import suppress
from functools import partial

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from bayou.broker import LocalKafka
from bayou.log.protocol import LogError, LogUnavailable, Partition
from bayou_core.errors import BadSetting
from tests.log.helpers import assigned, read_all, read_to, until, values, write

pytestmark = pytest.mark.kafka

PASSWORD = "correct-horse-battery"
MODULES = "org.apache.kafka.common.security"


def token(subject="alice", lifetime=600):
    """An unsigned JWT, which Kafka's default validator takes."""
    claims = {"sub": subject, "iat": int(time.time()) - 60, "exp": int(time.time()) + lifetime}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims))
    return "".join(part.decode().rstrip("=") + "." for part in parts)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, authority, stranger = tmp_path_factory.mktemp("tls"), trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    stranger.cert_pem.write_to_path(folder / "stranger-ca.pem")
    for name, issuer in (("broker", authority), ("client", authority), ("stranger", stranger)):
        leaf = issuer.issue_cert("127.0.0.1")
        key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None)
        lock = serialization.BestAvailableEncryption(PASSWORD.encode())
        pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        chain = leaf.cert_chain_pems[0].bytes()
        (folder / f"{name}.pem").write_bytes(key.private_bytes(*pkcs8, serialization.NoEncryption()) + chain)
        (folder / f"{name}.key").write_bytes(key.private_bytes(*pkcs8, lock))
    (folder / "password").write_text(PASSWORD + "\n")
    (folder / "token").write_text(token())
    return folder


@pytest.fixture(scope="module")
def kafka(files):
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": files / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": files / "ca.pem",
        "listener.name.mtls.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^.+$/alice/",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl.plain.sasl.jaas.config": (
            f'{MODULES}.plain.PlainLoginModule required user_alice="{PASSWORD}" user_bob="{PASSWORD}";'
        ),
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": f"{MODULES}.scram.ScramLoginModule required;",
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{MODULES}.scram.ScramLoginModule required;",
        "listener.name.sasl.oauthbearer.sasl.jaas.config": (
            f'{MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        ),
        "listener.name.bare.sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.bare.scram-sha-512.sasl.jaas.config": f"{MODULES}.scram.ScramLoginModule required;",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:alice",
    }
    listeners = {"TLS": "SSL", "MTLS": "SSL", "SASL": "SASL_SSL", "BARE": "SASL_PLAINTEXT"}
    with LocalKafka(properties=properties, listeners=listeners, scram_users={"alice": PASSWORD}) as cluster:
        yield cluster


@pytest.fixture
def connect(opened, kafka, files, monkeypatch):
    monkeypatch.chdir(files)
    return lambda listener, toml: opened(kafka.address(listener), options=tomllib.loads(toml))


def login(mechanism, user="alice", password='{ file = "password" }'):
    return (
        f'sasl_mechanism = "{mechanism}"\nsasl_plain_username = "{user}"\nsasl_plain_password = {password}\n'
    )


TRUST = 'ssl_cafile = "ca.pem"\n'
IDENTITY = 'ssl_certfile = "client.pem"\nssl_keyfile = "client.key"\n'
BARE = 'security_protocol = "SASL_PLAINTEXT"\n'


def round_trip(log, name):
    log.ensure_topic(name, compact=True)
    write(log, name, [bytes(500_000)], key=b"k")
    member, first = log.join(name, name), Partition(name, 0)
    assigned(member)
    member.seek(first, 0)
    assert values(read_to(member, {first: 1})) == [bytes(500_000)]
    member.commit({first: 1})
    assert member.committed(first) == 1


WAYS_IN = {
    "tls": ("TLS", TRUST),
    "mutual tls": ("MTLS", TRUST + IDENTITY + 'ssl_password = { file = "password" }'),
    "plain": ("SASL", TRUST + login("PLAIN")),
    "scram 256": ("SASL", TRUST + login("SCRAM-SHA-256")),
    "scram 512": ("SASL", TRUST + login("SCRAM-SHA-512")),
    "scram without tls": ("BARE", BARE + login("SCRAM-SHA-512")),
    "token file": ("SASL", TRUST + 'sasl_oauth_token = { file = "token" }'),
    "token function": ("SASL", TRUST + 'sasl_oauth_token_provider = "tests.log.test_security:token"'),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_each_way_in_works_and_logs_no_secret(connect, files, name, caplog, way):
    caplog.set_level(logging.DEBUG)
    log = connect(*WAYS_IN[way])
    round_trip(log, name)
    assert "Bootstrap complete" in caplog.text
    for secret in (PASSWORD, token().split(".")[0]):
        assert secret not in caplog.text + str(log) + repr(log)


REFUSALS = {
    "wrong password": (
        "SASL",
        TRUST + login("PLAIN", password='"wrong"'),
        "refused the PLAIN login.*password",
    ),
    "wrong scram": ("SASL", TRUST + login("SCRAM-SHA-512", password='"wrong"'), "refused the SCRAM"),
    "wrong token": ("SASL", TRUST + 'sasl_oauth_token = "a.b."', "check the token"),
    "wrong mechanism": ("BARE", BARE + login("PLAIN"), "does not offer PLAIN"),
    "unknown authority": ("TLS", 'security_protocol = "SSL"', "not trusted.*ssl_cafile"),
    "wrong authority": ("TLS", 'ssl_cafile = "stranger-ca.pem"', "not trusted.*ssl_cafile"),
    "no client certificate": ("MTLS", TRUST, "ssl_certfile"),
    "wrong client certificate": ("MTLS", TRUST + 'ssl_certfile = "stranger.pem"', "ssl_certfile"),
    "plaintext to tls": ("TLS", "", "security_protocol"),
    "tls to plaintext": ("PLAINTEXT", TRUST, "security_protocol"),
    "no login": ("SASL", TRUST, "security_protocol"),
    "needless login": ("TLS", TRUST + login("PLAIN"), "does not use SASL"),
}


@pytest.mark.parametrize("mistake", REFUSALS)
def test_each_mistake_gets_its_cause_and_remedy(connect, mistake):
    listener, toml, message = REFUSALS[mistake]
    # So long a timeout shows that the answer does not come from waiting it out.
    log = connect(listener, "bootstrap_timeout_ms = 3_600_000\n" + toml)
    with pytest.raises(LogError, match=message) as caught:
        log.topic("events")
    assert PASSWORD not in str(caught.value)
    assert mistake in ("tls to plaintext", "no login") or not isinstance(caught.value, LogUnavailable)


def test_the_host_name_is_checked_unless_told_otherwise(opened, kafka, files):
    address, trust = kafka.address("TLS").replace("127.0.0.1", "localhost"), {"ssl_cafile": files / "ca.pem"}
    with pytest.raises(LogError, match=r"not trusted.*mismatch"):
        opened(address, options=trust).topic("missing")
    assert opened(address, options=trust | {"ssl_check_hostname": False}).topic("missing") is None


def test_a_locked_key_needs_its_password(connect):
    with pytest.raises(BadSetting, match="ssl_password"):
        connect("MTLS", TRUST + IDENTITY)


def test_a_renewed_token_is_picked_up(connect, tmp_path):
    (tmp_path / "token").write_text(token(lifetime=-30))
    log = connect("SASL", TRUST + f"sasl_oauth_token = {{ file = '{tmp_path / 'token'}' }}")
    with pytest.raises(LogError, match="check the token"):
        log.topic("missing")
    (tmp_path / "token").write_text(token())
    assert log.topic("missing") is None


def test_each_missing_acl_is_named_and_the_documented_ones_suffice(connect, kafka, name):
    log = connect("SASL", TRUST + login("PLAIN", "bob"))

    def read():
        cursor = log.cursor()
        cursor.seek(Partition(name, 0), 0)
        read_to(cursor, {Partition(name, 0): 1})

    steps = [
        (lambda: log.topic(name), "describe topic", "TOPIC", "DESCRIBE"),
        (lambda: log.ensure_topic(name + "-own"), "create topic", "TOPIC", "CREATE"),
        (lambda: log.ensure_topic(name, compact=True), "describe the configs", "TOPIC", "DESCRIBE_CONFIGS"),
        (lambda: write(log, name, [b"x"], key=b"k"), "write to", "TOPIC", "WRITE"),
        (read, "read", "TOPIC", "READ"),
        (lambda: assigned(log.join(name + uuid.uuid4().hex, name)), "read .* as group", "GROUP", "READ"),
    ]
    with KafkaAdminClient(bootstrap_servers=kafka.brokers) as admin:
        admin.create_topics({name: {"configs": {"cleanup.policy": "compact"}}}, wait_for_metadata=True)
        for call, action, resource, operation in steps:
            with pytest.raises(LogError, match=f"does not allow this user to {action}.*ACLs"):
                call()
            pattern = ResourcePattern(ResourceType[resource], name, ACLResourcePatternType.PREFIXED)
            admin.create_acls(
                [ACL("User:bob", "*", ACLOperation[operation], ACLPermissionType.ALLOW, pattern)]
            )
            until(partial(succeeds, call))
    round_trip(log, name + "-fresh")


def succeeds(call):
    with suppress(LogError):
        call()
        return True


def test_a_backlog_of_several_fetches_comes_whole_over_tls(connect, name):
    log, sent = (
        connect("TLS", 'security_protocol = "SSL"\n' + TRUST),
        [bytes([n]) * 100_001 for n in range(200)],
    )
    log.ensure_topic(name)
    write(log, name, sent)
    assert values(read_all(log, name)) == sent
