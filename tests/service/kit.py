"""What the service's tests and the soak share: streams, an in-process oracle, and learners as processes."""

import json
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from bayou import operations
from bayou.follower import NoModel
from bayou.log.protocol import Partition
from bayou_core.model import BayesianNB

ROOT = Path(__file__).parents[2]
QUICK_SESSION = {"session_timeout_ms": 6000}
"""The least that a broker allows by default."""


def stream(size, seed=0):
    """Labelled events with a number, a number that is often 0, a flag and a category."""
    rng = np.random.default_rng(seed)
    classes = rng.choice(3, size, p=[0.5, 0.3, 0.2])
    columns = {
        "amount": rng.normal(10 + classes, 1 + classes / 2),
        "refunds": rng.poisson(0.4 + classes / 2),
        "new": rng.random(size) < 0.2 + classes / 4,
        "city": np.array(["Oslo", "Lima", "Pune", "Kobe"])[rng.binomial(3, 0.3 + classes / 5)],
        "label": np.array(["fine", "odd", "fraud"])[classes],
    }
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*(c.tolist() for c in columns.values()), strict=True)
    ]


def features(event):
    return {name: value for name, value in event.items() if name != "label"}


def oracle(events, model=None):
    """The model of these events, learned one by one in this process."""
    model = BayesianNB() if model is None else model
    for event in events:
        model.learn_one(features(event), event["label"])
    return model


def assert_same(model, expected, queries=None):
    assert model.class_counts == expected.class_counts
    for x in map(features, queries or stream(50, seed=99)):
        assert model.predict_proba_one(x) == pytest.approx(expected.predict_proba_one(x), abs=1e-9, rel=0)


def assert_learned(log, model, events):
    """Wait until the published model has as many events, then require that they are these."""
    status = wait_for(lambda: (status := status_of(log, model)) and status.events >= len(events) and status)
    assert status.events == len(events)
    assert_same(status.model, oracle(events))
    return status


def status_of(log, model):
    try:
        return operations.read_status(log, model)
    except NoModel:
        return None


def send(log, topic, events, partitions=1, **details):
    """Deal events, or raw values, out over a topic's partitions."""
    partitions = log.ensure_topic(topic, partitions).partitions
    with closing(log.writer()) as writer:
        for number, event in enumerate(events):
            value = json.dumps(event).encode() if isinstance(event, dict) else event
            writer.send(topic, value, **{"partition": number % partitions} | details)


def read_all(log, topic):
    """Each record's key, value and headers."""
    found = []
    for number, (position, end) in enumerate(log.bounds(topic)):
        with closing(log.cursor()) as cursor:
            cursor.seek(Partition(topic, number), position)
            while position < end:
                for records in cursor.poll(1):
                    found += zip(records.keys, records.values, map(dict, records.headers), strict=True)
                    position = records.next_offset
    return found


def live_records(log, topic):
    """What compaction would leave."""
    last = {key: value for key, value, _ in read_all(log, topic)}
    return {key: value for key, value in last.items() if value is not None}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return result


class LearnerProcess:
    """A learner that can be killed or frozen. It notes which partitions it holds in a file of `folder`."""

    def __init__(self, folder, name, brokers, *, until_caught_up=False, plant=None, options=QUICK_SESSION):
        self._note = Path(folder) / f"learner-{time.monotonic_ns()}"
        call = {"name": name, "brokers": brokers, "options": options, "note": str(self._note)}
        call |= {"until_caught_up": until_caught_up, "plant": plant}
        command = [sys.executable, "-m", "tests.service.learner_process", json.dumps(call)]
        self.process = subprocess.Popen(command, cwd=ROOT)

    @property
    def started(self):
        return self._note.exists()

    @property
    def partitions(self):
        assert self.process.poll() in (None, 0), "the learner has failed"
        return json.loads(self._note.read_text()) if self.started else []

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def wake(self):
        self.process.send_signal(signal.SIGCONT)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(120) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()
