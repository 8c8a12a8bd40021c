"""Client options, with no broker reached."""

import tomllib

import pytest
from kafka import KafkaConsumer

from bayou.log import open_log
from bayou_core.errors import BadSetting

BROKER = "127.0.0.1:9092"


def config(toml="", brokers=BROKER):
    return open_log(brokers, options=tomllib.loads(toml))._config


def test_brokers_come_from_the_call_the_environment_or_the_options(monkeypatch):
    options = {"bootstrap.servers": ["c:3", "d:4"]}
    assert str(open_log()).startswith("the embedded log at")
    assert str(open_log(options=options)) == "Kafka at c:3,d:4"
    monkeypatch.setenv("BAYOU_BROKERS", "b:2")
    assert str(open_log(options=options)) == "Kafka at b:2"
    assert str(open_log("a:1", options=options)) == "Kafka at a:1"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" a:1, b:2 ,", "a:1,b:2"),
        ("a:1;b [::1]:3", "a:1,b,[::1]:3"),
        ("PLAINTEXT://a:1", "a:1"),
        ("kafka://a:1/", "a:1"),
        ("ssl://a:1", "a:1 (SSL)"),
    ],
)
def test_addresses_as_people_type_them(typed, meant):
    assert str(open_log(typed)) == f"Kafka at {meant}"


@pytest.mark.parametrize("typed", ["a:port", "a:99999", "http://a:1", ",", "alice:hunter2@a:1"])
def test_bad_addresses(typed):
    with pytest.raises(BadSetting, match=r"HOST:PORT|credentials") as caught:
        open_log(typed)
    assert "hunter2" not in str(caught.value)


def test_options_pass_through_in_any_usual_spelling(monkeypatch):
    monkeypatch.setenv("BAYOU_KAFKA_SESSION_TIMEOUT_MS", "7000")
    monkeypatch.setenv("BAYOU_KAFKA_CLIENT_ID", "overridden")
    monkeypatch.setenv("BAYOU_KAFKA_CHECK_CRCS", "false")
    toml = 'client.id = "a"\n"client.rack" = "b"\nFetch-Min-Bytes = 5\napi_version = "3.9"\nacks = "all"'
    expected = {
        "client_id": "a",
        "client_rack": "b",
        "fetch_min_bytes": 5,
        "api_version": (3, 9),
        "session_timeout_ms": 7000,
        "check_crcs": False,
    }
    assert config(toml).of(KafkaConsumer).items() >= expected.items()


def test_secrets_come_from_the_environment_or_a_file_and_imply_tls(monkeypatch, tmp_path):
    monkeypatch.setenv("USER_NAME", "alice")
    (tmp_path / "secret").write_bytes(b"\xef\xbb\xbf hunter2\r\n")
    found = config(f"""
        sasl_mechanism = "scram-sha-512"
        sasl_plain_username = {{ env = "USER_NAME" }}
        sasl_plain_password = {{ file = '{tmp_path / "secret"}' }}
    """)
    names = ["security_protocol", "sasl_mechanism", "sasl_plain_username", "sasl_plain_password"]
    assert [found[name] for name in names] == ["SASL_SSL", "SCRAM-SHA-512", "alice", " hunter2"]


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('sesion_timeout_ms = "hunter2"', "did you mean 'session_timeout_ms'"),
        ('sasl.password = "hunter2"', "did you mean 'sasl_plain_password'"),
        ("zzz = 1", "unknown Kafka option 'zzz'"),
        ('request_timeout_ms = "hunter2"', "must be a whole number"),
        ('isolation_level = "read_uncommitted"', "isolation_level itself"),
        ("acks = 1", "acks itself"),
        ('group_id = "mine"', "group_id itself"),
        ('security_protocol = "TLS"', "one of PLAINTEXT, SSL"),
        ('security_protocol = "PLAINTEXT"\nssl_cafile = "ca.pem"', "ssl_cafile does nothing under PLAINTEXT"),
        ('security_protocol = "SSL"\nsasl_plain_password = "hunter2"', "does nothing under SSL"),
        ('sasl_plain_password = "hunter2"', "sasl_mechanism must be one of"),
        ('sasl_mechanism = "PLAIN"\nsasl_plain_username = "a"', "needs the Kafka option sasl_plain_password"),
        ('sasl_plain_password = { env = "NOT_SET_ANYWHERE" }', "NOT_SET_ANYWHERE is not set"),
        ('sasl_plain_password = { file = "missing.txt" }', "cannot read missing.txt"),
        ('ssl_cafile = "missing.pem"', "ssl_cafile must name certificates"),
        ('ssl_keyfile = "key.pem"', "needs ssl_certfile"),
        ('sasl_mechanism = "OAUTHBEARER"', "needs the Kafka option sasl_oauth_token"),
        ('sasl_oauth_token_provider = "no_such_module:token"', "No module named"),
        ('sasl_oauth_token_provider = "hunter2"', "must name a function"),
    ],
)
def test_a_wrong_option_is_named_and_its_value_is_not(toml, message):
    with pytest.raises(BadSetting, match=message) as caught:
        config(toml)
    assert "hunter2" not in str(caught.value)
