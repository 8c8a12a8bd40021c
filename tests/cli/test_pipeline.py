"""From a file to a model and back, on both back ends."""

import os
import signal
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaAdminClient, TopicPartition

from bayou import BayesianNB, Beta, Scorer, load
from tests.cli.samples import payments, taught, write_csv, write_jsonl


@pytest.fixture
def learn(bayou, name):
    return lambda *flags, model=name, **more: bayou(
        "learn", "--topic", name, "--model", model, "--until-caught-up", *flags, **more
    )


def test_send_learn_inspect_predict_and_export(bayou, log, name, learn):
    events = payments()
    write_csv("p.csv", events, label="verdict")
    expected = taught(BayesianNB(priors={"new_device": Beta(2, 8)}), events)

    sent = bayou("send", "p.csv", "--topic", name, "--partitions", 3)
    learned = learn("--label", "verdict", "--prior", "new_device=beta(2,8)")
    again = learn()
    inspected = bayou("inspect", "--model", name, "--json")
    predicted = bayou("predict", "p.csv", "--model", name)
    exported = bayou("export", "--model", name)

    assert all(f"Using {log}" in each.err for each in (sent, learned, inspected, predicted, exported))
    assert all("300 events" in each.out for each in (sent, learned, again, exported))
    found = inspected.json
    assert (found["events"], found["rejected"], found["lag"]) == (300, 0, 0)
    assert found["classes"] == expected.class_counts
    assert found["quality"]["overall"]["accuracy"] > found["quality"]["overall"]["baseline_accuracy"]
    assert predicted.lines == [
        {
            "label": expected.predict_one(x),
            "probabilities": pytest.approx(expected.predict_proba_one(x), abs=1e-9),
        }
        for x, _ in events
    ]
    assert load(f"{name}.bayou").class_counts == expected.class_counts
    assert bayou("predict", "p.csv", "--model", f"{name}.bayou").out == predicted.out

    bayou("send", "p.csv", "--topic", name)
    shown = bayou("inspect", "--model", name).out
    assert all(
        part in shown for part in ("lag 300", "--label verdict", "Beta(2, 8), declared", "95% interval")
    )


def test_rejects_are_listed_by_cause(bayou, log, name, learn):
    write_jsonl("p.jsonl", [*payments(20), *(({"amount": n}, "fine") for n in (-1, -2)), ({}, [1])])
    bayou("send", "p.jsonl", "--topic", name)
    assert "20 events, 3 rejected" in learn("--range", "amount=0:").out
    found = bayou("rejects", "--model", name, "--json", "--examples", 1).json
    assert [(each["count"], len(each["examples"])) for each in found["causes"]] == [(2, 1), (1, 1)]
    assert found["causes"][0]["examples"][0]["value"] == '{"amount": -2, "label": "fine"}'
    assert f"{name}/0/21" in bayou("rejects", "--model", name).out


def test_changed_settings_need_a_reset_which_asks_first(bayou, log, name, learn):
    bayou("send", write_csv("p.csv", payments()), "--topic", name)
    learn()
    assert "bayou reset" in learn("--label", "country", code=1).err
    assert "--yes" in bayou("reset", "--model", name, code=2).err
    assert "300 events" in bayou("reset", "--model", name, stdin="n\n", code=1).err
    learn("--label", "country", code=1)
    bayou("reset", "--model", name, stdin="y\n")
    learn("--label", "country")
    assert set(bayou("inspect", "--model", name, "--json").json["classes"]) == {"NO", "SE", "ZZ"}
    assert "[y/N]" not in bayou("reset", "--model", name, "--yes").err


def test_a_model_starts_from_a_file_once(bayou, log, name, learn):
    taught(BayesianNB(class_prior=3), payments(50, 1)).save("seed.bayou")
    bayou("send", write_csv("p.csv", payments(), "y"), "--topic", name, "--partitions", 2)
    for _ in range(2):
        assert "350 events" in learn("--from", "seed.bayou", "--label", "y").out
    assert "class_prior" in learn("--from", "seed.bayou", "--class-prior", 4, model="other", code=2).err


def test_what_is_missing_is_named(bayou, log, name, learn):
    assert f"no topic {name!r}" in learn(code=1).err
    for command in (["inspect"], ["export"], ["rejects"], ["reset", "--yes"], ["predict", "-"]):
        assert f"no model {name!r}" in bayou(*command, "--model", name, code=1).err
    assert "0 events" in learn("--create-topic", "--partitions", 2).out
    assert bayou("inspect", "--model", name, "--json").json["classes"] == {}
    assert "0 events" in bayou("inspect", "--model", name).out
    assert bayou("predict", "-", "--model", name, stdin="x\n1\n").lines == [
        {"label": None, "probabilities": {}}
    ]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_publishes_and_exits_0(bayou, log, name, start, number):
    bayou("send", write_csv("p.csv", payments()), "--topic", name)
    learner = start("learn", "--topic", name, "--model", name)
    with Scorer(name) as scorer:
        scorer.wait(120, events=300)
    learner.send_signal(number)
    out, err = learner.communicate(timeout=120)
    assert (learner.returncode, out) == (0, f"The model {name!r} has learned 300 events.\n"), err


def test_export_overwrites_only_a_model(bayou, name, learn):
    bayou("send", write_csv("p.csv", payments()), "--topic", name)
    learn()
    before = Path("p.csv").read_bytes()
    os.mkfifo("pipe")
    for target in ("p.csv", "pipe", "-", "nowhere/m.bayou"):
        bayou("export", "--model", name, target, code=2)
    assert Path("p.csv").read_bytes() == before
    for _ in range(2):
        bayou("export", "--model", name, "copy.bin")
    assert bayou("inspect", "--model", "copy.bin", "--json").json["events"] == 300


def test_an_adaptive_model_passes_through_every_command(bayou, name, learn):
    bayou("send", write_csv("p.csv", payments()), "--topic", name)
    learn("--adaptive")
    assert bayou("inspect", "--model", name, "--json").json["type"] == "AdaptiveNB"
    plain, explained = (
        bayou("predict", "p.csv", "--model", name, *more).lines for more in ([], ["--explain"])
    )
    assert [line["label"] for line in plain] == [line["label"] for line in explained]
    assert "half-life" in learn("--adaptive", "--half-life", "1h", model="other", code=2).err


@pytest.mark.kafka
def test_a_gap_stops_the_learner_until_it_may_skip(bayou, kafka_brokers, monkeypatch, name, learn):
    monkeypatch.setenv("BAYOU_BROKERS", kafka_brokers)
    bayou("send", write_csv("p.csv", payments(10)), "--topic", name)
    learn()
    bayou("send", "p.csv", "--topic", name)
    with closing(KafkaAdminClient(bootstrap_servers=kafka_brokers)) as admin:
        admin.delete_records({TopicPartition(name, 0): 14})
    assert "--skip-gaps" in learn(code=1).err
    assert "16 events" in learn("--skip-gaps").out
    assert "from offset 10 to 14" in bayou("inspect", "--model", name).out


def test_late_labels_are_joined_by_id(bayou, log, name, learn):
    events = payments(40)
    write_jsonl("events.jsonl", [({**x, "ref": at}, None) for at, (x, _) in enumerate(events)])
    write_csv("labels.csv", [({"ref": at}, y) for at, (_, y) in enumerate(events[:30])])
    bayou("send", "events.jsonl", "--topic", name)
    bayou("send", "labels.csv", "--topic", f"{name}.labels")
    learned = learn("--labels-topic", f"{name}.labels", "--id", "ref", "--label-window", "2h")
    assert "30 events, 10 pending" in learned.out
    found = bayou("inspect", "--model", name, "--json").json
    assert (found["classes"], found["lag"]) == (taught(BayesianNB(), events[:30]).class_counts, 0)
