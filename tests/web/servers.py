"""Servers on loopback for the tests: in this process, or as the command itself."""

import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families

from bayou.cli.learn import LearnerFlags
from bayou.cli.options import SettingFlags
from bayou.cli.serve import start
from bayou.web import address
from tests.service.kit import features, wait_for


def client_of(url, **options):
    return httpx.Client(base_url=url, timeout=120, trust_env=False, **options)


@contextmanager
def serving(name, brokers=None, *, learn=True, port=0, **flags):
    """`bayou serve` in a thread, with `name` as topic and model. Gives a client of it."""
    with (
        address.bind("127.0.0.1", port, None) as listener,
        start(name, name, listener, LearnerFlags(), SettingFlags(**flags), learn, brokers) as server,
    ):
        url, thread = address.url(listener), threading.Thread(target=server.serve_forever)
        thread.start()
        try:
            with client_of(url) as client:
                yield client
        finally:
            server.stop()
            thread.join()


class Command:
    """A `bayou` process, which is killed at the end of the block if it still runs."""

    def __init__(self, folder, *arguments, brokers=None, **environment):
        self._stderr = folder / f"stderr-{os.urandom(4).hex()}"
        command = [sys.executable, "-m", "bayou", *arguments, *(["--brokers", brokers] if brokers else [])]
        with self._stderr.open("w") as stderr:
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=os.environ | environment
            )

    @property
    def stderr(self):
        return self._stderr.read_text()

    @property
    def url(self):
        def announced():
            assert self.process.poll() is None, self.stderr
            return re.search(r"http://127\.0\.0\.1:\d+", self.stderr)

        return wait_for(announced)[0]

    def finish(self):
        """Its exit code and what it printed."""
        stdout, _ = self.process.communicate(timeout=300)
        return self.process.returncode, stdout

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()


def lessons(events):
    return [{"features": features(event), "label": event["label"]} for event in events]


def learned(client, events):
    """/model, once it has at least this many events."""
    return wait_for(lambda: (model := client.get("/model").json()).get("events", -1) >= events and model)


def teach(client, events):
    """Post events, and wait until the model has them."""
    before = learned(client, 0)["events"]
    assert client.post("/learn", json=lessons(events)).json() == {"accepted": len(events)}
    return learned(client, before + len(events))


def scrape(client):
    """Each sample's value, under its name and then its labels' values but for the model's."""
    return {
        (
            sample.name,
            *(value for key, value in sorted(sample.labels.items()) if key != "model"),
        ): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    }
