"""The commands around the server: their start, their end, their metrics and their logs."""

import json
import socket
import sys
from contextlib import closing
from datetime import datetime

from bayou import Learner, Producer
from bayou.log import open_log
from tests.service.kit import send, stream, wait_for
from tests.web.servers import Command, client_of, learned, scrape

NAMES = ["--topic", "t", "--model", "m"]


def test_the_plain_install_names_the_extra(bayou, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert ".[serve]" in bayou("serve", *NAMES, "--port", 0, code=1).err
    assert ".[serve]" in bayou("demo", "--serve", "--port", 0, code=1).err


def test_wrong_calls_and_a_port_in_use(bayou, bayou_home):
    assert "--learn" in bayou("serve", *NAMES, "--skip-gaps", code=2).err
    assert "65535" in bayou("serve", *NAMES, "--port", 70_000, code=2).err
    assert "--metrics-port" in bayou("score", *NAMES, "--to", "u", "--metrics-host", "::1", code=2).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in bayou("serve", *NAMES, "--port", port, code=1).err
    assert not list(bayou_home.iterdir())


def test_the_server_ends_if_its_learner_does(bayou):
    with Producer("t") as producer, Learner("t", "m") as learner:
        producer.send({"x": 1}, label="a")
        wait_for(lambda: learner.progress.events)
        assert "one learner per model" in bayou("serve", *NAMES, "--learn", "--port", 0, code=1).err


def test_a_learners_metrics_and_json_logs(tmp_path):
    with closing(open_log()) as log:
        send(log, "t", [*stream(500), *[b"junk"] * 5000])
    with Command(tmp_path, "learn", *NAMES, "--metrics-port", "0", "--log-json") as command:
        with client_of(command.url) as client:
            wait_for(lambda: scrape(client).get(("bayou_model_records", "rejected")) == 5000)
            metrics = scrape(client)
            assert client.get("/").status_code == 404
        command.process.terminate()
        assert command.finish()[0] == 0
    assert (metrics["bayou_model_records", "learned"], metrics["bayou_lag_records",]) == (500, 0)
    assert 0 < metrics["bayou_baseline_accuracy", "overall"] < 1
    lines = [json.loads(line) for line in command.stderr.splitlines()]
    assert all(datetime.fromisoformat(line["time"]).tzinfo for line in lines)
    assert {line["level"] for line in lines} == {"info", "warning"}


def test_a_failure_is_a_json_line_too(tmp_path):
    with Command(tmp_path, "score", *NAMES, "--to", "u", "--log-json") as command:
        assert command.finish() == (1, "")
    last = json.loads(command.stderr.splitlines()[-1])
    assert (last["level"], last["message"][:21]) == ("error", "there is no topic 't'")


def test_the_demo_serves_until_it_is_stopped_and_leaves_nothing(tmp_path, bayou_home):
    (temporary := tmp_path / "temporary").mkdir()
    with Command(tmp_path, "demo", "--serve", "--port", "0", TMPDIR=str(temporary)) as command:
        with client_of(command.url) as client:
            assert len(learned(client, 60)["classes"]) == 7
            assert "Bayou" in client.get("/").text
        command.process.terminate()
        assert command.finish()[0] == 0
    assert not [*temporary.iterdir(), *bayou_home.iterdir()]
