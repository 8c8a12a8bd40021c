import io
import json
import logging
import subprocess
import sys
from typing import NamedTuple

import pytest

from bayou.cli.app import run


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return strict_json(self.out)

    @property
    def lines(self):
        return [strict_json(line) for line in self.out.splitlines()]


@pytest.fixture
def bayou(capsys, monkeypatch, tmp_path):
    """Runs a command line in this process, in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    for logger in map(logging.getLogger, ("bayou", "kafka")):
        monkeypatch.setattr(logger, "handlers", logger.handlers)
        monkeypatch.setattr(logger, "level", logger.level)

    def call(*arguments, stdin="", code=0):
        typed = tmp_path / ".stdin"
        typed.write_text(stdin)
        with io.TextIOWrapper(typed.open("rb")) as stream:
            monkeypatch.setattr(sys, "stdin", stream)
            result = Result(run([str(each) for each in arguments]), *capsys.readouterr())
        assert "fault of its own" not in result.err
        assert result.code == code, result.err
        return result

    return call


@pytest.fixture
def log(brokers, monkeypatch):
    """Points every command at each back end in turn, and gives the words that name it."""
    if brokers:
        monkeypatch.setenv("BAYOU_BROKERS", brokers)
    return f"Kafka at {brokers}" if brokers else "the embedded log"


@pytest.fixture
def start(tmp_path):
    """Starts a command line as a process of its own, and ends it with the test."""
    started = []

    def call(*arguments, **streams):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        command = [sys.executable, "-m", "bayou", *map(str, arguments)]
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, **streams))
        return started[-1]

    yield call
    for process in started:
        with process:
            process.kill()
