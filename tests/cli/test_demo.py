import os
import re
import signal
import socket
import tempfile

import pytest

from bayou.broker.ports import free_ports
from bayou.cli import demo


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(demo, "DEMO_RATE", 1e9)
    monkeypatch.setattr(demo, "FEED_RATE", 1e9)


def test_both_models_improve_and_nothing_is_left_behind(bayou, bayou_home, monkeypatch, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setenv("BAYOU_BROKERS", "not to be used")
    result = bayou("demo")
    first, *_, last = (
        [float(number) for number in row]
        for row in re.findall(r"([\d.]+)% +(\d+\.\d{3}) .* ([\d.]+)% +(\d+\.\d{3})", result.out)
    )
    assert first[0] + 15 < last[0] < last[2]
    assert first[1] > last[1] > last[3]
    assert max(map(len, result.out.splitlines())) <= 80
    assert "the embedded log" in result.err
    assert bayou("demo").out == result.out
    assert (list(scratch.iterdir()), list(bayou_home.iterdir())) == ([], [])
    assert (os.environ["BAYOU_BROKERS"], os.environ["BAYOU_HOME"]) == ("not to be used", str(bayou_home))


@pytest.mark.kafka
def test_the_demo_on_kafka_prints_the_same(bayou):
    result = bayou("demo", "--kafka")
    assert "Using Kafka at 127.0.0.1" in result.err
    assert result.out == bayou("demo").out


def test_the_feed_is_learned_with_default_settings(bayou, log, name):
    assert "2,310 events" in bayou("demo", "--feed", "--topic", name, "--model", name).out
    assert "2,310 events." in bayou("learn", "--topic", name, "--model", name, "--until-caught-up").out


@pytest.mark.kafka
def test_the_broker_serves_until_it_is_stopped(bayou, start):
    port = next(free_ports())
    broker = start("broker", "--port", port)
    address = broker.stdout.readline().strip()
    assert address == f"127.0.0.1:{port}"
    assert "Sent 1 event" in bayou("send", "-", "--topic", "t", "--brokers", address, stdin="x\n1\n").out
    assert str(port) in bayou("broker", "--port", port, code=1).err
    broker.send_signal(signal.SIGTERM)
    assert broker.wait(120) == 0
    with socket.socket() as client:
        assert client.connect_ex(("127.0.0.1", port)) != 0
