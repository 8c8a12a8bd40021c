"""From an acknowledgement to the model: through the log, restarts and kill -9."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from bayou import BadSetting, Learner, Producer, Settings
from bayou.broker import LocalKafka
from bayou.log import open_log
from bayou.log.sqlite.sink import SqliteSink
from bayou.plan import ModelConflict
from tests.service.kit import assert_learned, features, oracle, read_all, send, stream, wait_for
from tests.web.servers import Command, client_of, learned, lessons, scrape, serving, teach


def test_events_from_http_and_from_the_topic_both_change_predictions(log, brokers, name):
    events = stream(400)
    with serving(name, brokers) as client:
        question = {"features": features(events[0])}
        assert client.post("/predict", json=question).json() == {"label": None, "probabilities": {}}
        teach(client, events[:200])
        send(log, name, events[200:])
        learned(client, 400)
        answer = client.post("/predict", json=question).json()
        assert answer["probabilities"] == pytest.approx(
            oracle(events).predict_proba_one(question["features"])
        )
        assert client.get("/dashboard/live").json()["status"]["events"] > 0
    assert_learned(log, name, events)


def test_events_are_taken_before_there_is_a_learner(log, brokers, name):
    events = stream(50)
    with serving(name, brokers, learn=False, label="truth.kind") as client:
        assert [client.get(path).status_code for path in ("/healthz", "/readyz", "/model")] == [200, 503, 404]
        assert client.post("/learn", json=lessons(events)).status_code == 200
        Learner(name, name, settings=Settings(label="truth.kind"), brokers=brokers).run(until_caught_up=True)
        learned(client, 50)
        assert client.get("/readyz").status_code == 200
    assert_learned(log, name, events)


def test_labels_go_where_the_model_looks_and_keep_their_type(name):
    Producer(name).close()
    with (
        Learner(name, name, settings=Settings(label="y", features="after")),
        serving(name, learn=False) as client,
    ):
        client.post("/learn", json=[{"features": {"after": {"x": x}}, "label": x > 4} for x in range(10)])
        learned(client, 10)
        answer = client.post("/predict", json={"features": {"after": {"x": 9}}}).json()
        assert (answer["label"], set(answer["probabilities"])) == (True, {"true", "false"})
        assert client.get("/dashboard/form").json()["fields"][0]["path"] == "after.x"


def test_a_field_named_id_is_an_ordinary_feature(log, brokers, name):
    events = [event | {"id": 7} for event in stream(20)]
    with serving(name, brokers) as client:
        teach(client, events)
    assert_learned(log, name, events)


@pytest.mark.parametrize("flags", [{}, {"label": "label"}, {"id": "order.number"}], ids=str)
def test_a_label_meets_its_event_by_id_across_a_restart(log, brokers, name, flags):
    events = stream(100)
    questions = [{"id": id_, "features": features(event)} for id_, event in enumerate(events)]
    labels = [{"id": str(id_), "label": event["label"]} for id_, event in enumerate(events)]
    with serving(name, brokers, **flags) as client:
        assert client.post("/predict", json=questions[0]).json()["id"] == 0
        client.post("/predict", json=questions[1:]).raise_for_status()
        client.post("/learn", json=labels[0]).raise_for_status()
        learned(client, 1)
        wait_for(lambda: scrape(client)["bayou_pending_events",] == 99)
    with serving(name, brokers, **flags) as client:
        client.post("/learn", json=labels[:10] + labels).raise_for_status()  # some twice, as a retry would
        wait_for(lambda: learned(client, 100)["lag"] == 0)
    assert_learned(log, name, events)


def test_a_label_by_id_names_the_setting_that_a_model_lacks(name):
    Producer(name).close()
    Learner(name, name, settings=Settings(label="y")).run(until_caught_up=True)
    with serving(name, label="y") as client:
        assert client.post("/predict", json={"id": "a", "features": {}}).status_code == 200
        refused = client.post("/learn", json={"id": "a", "label": 1})
    assert refused.status_code == 409
    assert "--labels-topic" in refused.json()["error"]


def test_flags_and_topic_must_be_the_models_own(name):
    Producer("other").close()
    Learner("other", name).run(until_caught_up=True)
    with pytest.raises(BadSetting, match="label: 'y' against 'label'"), serving(name, learn=False, label="y"):
        pass
    with pytest.raises(ModelConflict, match="--topic other"), serving(name, learn=False):
        pass


def test_requests_wait_for_the_disk_and_share_a_write_but_not_a_fault(name, monkeypatch):
    writes, disk, write = [], threading.Event(), SqliteSink.write

    def slow_write(sink, records, deadline):
        writes.append(len(records))
        disk.wait()
        write(sink, records, deadline)

    monkeypatch.setattr(SqliteSink, "write", slow_write)
    bodies = lessons(stream(40))
    bodies[20]["features"]["amount"] = 1e200
    with serving(name, learn=False) as client, ThreadPoolExecutor(40) as pool:
        try:
            answers = [pool.submit(client.post, "/learn", json=body) for body in bodies]
            wait_for(lambda: writes and all(each.running() or each.done() for each in answers))
            for _ in range(50):  # the server is free to answer others, and meanwhile the rest arrive
                assert client.post("/predict", json={"features": {}}).status_code == 200
            assert not any(each.done() for each in answers[:20] + answers[21:])
        finally:
            disk.set()
        assert [each.result().status_code for each in answers] == [200] * 20 + [422] + [200] * 19
    assert sum(writes) == 39
    assert len(writes) < 20


def test_nothing_acknowledged_is_lost_to_kill_9(log, brokers, name, tmp_path):
    (tmp_path / "quick.toml").write_text("[kafka]\nsession_timeout_ms = 6000\n")
    arguments = ["serve", "--topic", name, "--model", name, "--learn", "--port", "0"]
    arguments += ["--config", str(tmp_path / "quick.toml")]
    numbers, acknowledged = itertools.count(), []

    def post_until_killed(url):
        with client_of(url) as client, suppress(httpx.TransportError):
            for number in numbers:
                client.post(
                    "/learn", json={"features": {"n": number}, "label": number % 2}
                ).raise_for_status()
                acknowledged.append(number)

    for enough in (300, 600):
        with ThreadPoolExecutor(8) as pool, Command(tmp_path, *arguments, brokers=brokers) as server:
            posters = [pool.submit(post_until_killed, server.url) for _ in range(8)]
            wait_for(lambda enough=enough: len(acknowledged) >= enough)
        assert [poster.result() for poster in posters] == [None] * 8
    with Command(tmp_path, *arguments, brokers=brokers) as server, client_of(server.url) as client:
        held = [json.loads(value)["n"] for _, value, _ in read_all(log, name)]
        assert set(acknowledged) <= set(held)
        assert len(set(held)) == len(held) == learned(client, len(held))["events"]
        server.process.terminate()
        assert server.finish() == (0, "")


@pytest.mark.kafka
def test_an_outage_is_told_and_the_last_model_is_served(name, tmp_path):
    config = tmp_path / "quick.toml"
    config.write_text("[kafka]\ndelivery_timeout_ms = 3000\n")
    events = stream(100)
    with LocalKafka() as kafka, serving(name, kafka.brokers, learn=False, config=config) as client:
        client.post("/learn", json=lessons(events)).raise_for_status()
        Learner(name, name, brokers=kafka.brokers).run(until_caught_up=True)
        learned(client, 100)
        kafka.nodes[0].kill()
        assert client.post("/learn", json=lessons(events[:1])).status_code == 503
        assert client.post("/predict", json={"features": {}}).json()["label"] == "fine"
        wait_for(lambda: client.get("/dashboard/live").json()["problem"])
        wait_for(lambda: scrape(client)["bayou_log_reachable",] == 0)
        kafka.nodes[0].start()
        wait_for(lambda: client.post("/learn", json=lessons(events[:1])).status_code == 200)
        wait_for(lambda: not client.get("/dashboard/live").json()["problem"])
        with closing(open_log(kafka.brokers)) as log:
            assert len(read_all(log, name)) == 101
