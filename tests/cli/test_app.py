"""What holds for every command: help, exit codes, and text that stays text."""

import os
import re
import shlex
import socket
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from bayou import Settings
from bayou.cli import app, meter, rows
from bayou.cli.options import SettingFlags, as_flags
from tests.broker.clients import until
from tests.cli.samples import payments, write_csv, write_jsonl

COMMANDS = app.build().commands
MANUAL = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()


def test_help_loads_nothing_heavy():
    script = f"""
import sys
from bayou.cli.app import run
assert not any(run([*words, "--help"]) for words in [[], *zip({list(COMMANDS)})])
sys.exit(str({{"numba", "numpy", "pyarrow", "kafka", "river", "scipy"}} & set(sys.modules) or "none"))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == "none\n"


def test_version(bayou):
    assert bayou("--version").out == f"bayou {version('bayou')}\n"
    assert bayou().out == bayou("--help").out


@pytest.mark.parametrize("command", COMMANDS)
def test_examples_parse_and_flags_are_in_the_manual(command):
    examples = re.findall(r"bayou (\w+)([^|&>\n]*)", COMMANDS[command].epilog)
    assert command in dict(examples)
    for name, words in examples:
        COMMANDS[name].make_context(name, shlex.split(words))
    flags = [flag for each in COMMANDS[command].params for flag in each.opts if flag.startswith("--")]
    assert [flag for flag in flags if f"`{flag}" not in MANUAL] == []


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        ("lern", 2, "learn"),
        ("learn --topic t", 2, "--model"),
        ("learn --topic t --model a/b", 2, "model's name"),
        ("learn --topic t --model m --half-life 100", 2, "duration"),
        ("learn --topic t --model m --labels-topic u", 2, "--id"),
        ("learn --topic t --model m --partitions 3", 2, "--create-topic"),
        ("learn --topic t --model m --from gone.bayou", 2, "no file 'gone.bayou'"),
        ("learn --topic t --model m --from p.csv", 1, "p.csv: not a Bayou model"),
        ("send p.csv --topic a/b", 2, "cannot name a topic"),
        ("send p.csv --topic t --partitions 0", 2, "partitions"),
        ("send p.csv --topic t --label fraud", 1, "no label column 'fraud'"),
        ("evaluate gone.csv", 2, "no file 'gone.csv'"),
        ("evaluate .", 2, "folder"),
        ("evaluate p.csv --delay -1", 2, "--delay"),
        ("evaluate p.csv --kind amount=normal", 2, "gaussian"),
        ("evaluate p.csv --prior amount=beta(0,1)", 2, "above 0"),
        ("evaluate p.csv --config gone.toml", 2, "gone.toml"),
        ("evaluate p.csv --encoding klingon", 2, "utf-8"),
        ("predict p.csv --model gone.bayou", 2, "no file"),
        ("demo --topic t", 2, "--feed"),
        ("broker --port 70000", 2, "port"),
    ],
)
def test_an_error_names_its_cause_and_leaves_nothing(bayou, bayou_home, line, code, cause):
    write_csv("p.csv", payments(5))
    result = bayou(*line.split(), code=code)
    assert cause in result.err.partition("error: ")[2]
    assert (result.out, list(bayou_home.iterdir())) == ("", [])


def test_an_unreachable_broker_is_a_failure(bayou):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        result = bayou("inspect", "--model", "m", "--brokers", address, code=1)
    assert address in result.err.partition("error: ")[2]


def test_a_home_that_cannot_be_made_is_a_failure(bayou, monkeypatch):
    monkeypatch.setenv("BAYOU_HOME", f"{write_csv('p.csv', payments(5))}/home")
    assert "p.csv/home" in bayou("send", "p.csv", "--topic", "t", code=1).err.partition("error: ")[2]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_is_one_line(start):
    with open("/dev/full", "w") as full:
        process = start("--version", stdout=full)
    assert (process.stderr.read(), process.wait(60)) == ("error: No space left on device\n", 1)


def test_a_fault_of_our_own_has_a_traceback_only_on_request(monkeypatch, capsys, bayou):
    monkeypatch.setattr(SettingFlags, "load", lambda self: 1 / 0)
    for flags in ([], ["--verbose"]):
        assert app.run(["evaluate", "-", *flags]) == 1
        assert ("Traceback" in capsys.readouterr().err) == bool(flags)


def test_users_text_is_neither_markup_nor_an_escape_code(bayou):
    odd = "[/bold]:smile:\x1b[2J\x9b\u202e"
    events = [({odd: f"{odd}{n % 2}", f"{odd}_id": n}, f"{odd}{n % 2}") for n in range(60)]
    path = write_jsonl("\x1b[31m[red].jsonl", [*events, ({f"{odd}_id": 1e200}, odd)])
    results = [
        bayou("evaluate", path),
        bayou("send", path, "--topic", "t"),
        bayou("learn", "--topic", "t", "--model", "m", "--until-caught-up", "--ignore", "\x1b"),
        *(bayou(name, "--model", "m", *more) for name in ("inspect", "rejects") for more in ([], ["--json"])),
        bayou("predict", path, "--model", "m", "--explain"),
    ]
    for result in results:
        assert not re.search("[\x1b\x9b\u202e]", result.out + result.err)
    assert r"[/bold]:smile:\x1b[2J" in results[3].out
    assert f"{odd}0" in results[4].json["classes"]


def test_a_terminal_gets_the_first_bad_rows_and_a_count_of_the_rest(bayou, monkeypatch):
    junk = '{"x": 1, "label": 1}\n' + "[]\n" * 50
    assert bayou("evaluate", "-", stdin=junk).err.count(", line ") == 50
    monkeypatch.setattr(rows, "is_terminal", lambda _: True)
    err = bayou("evaluate", "-", stdin=junk).err
    assert (err.count(", line "), "30 more bad rows" in err) == (20, True)


def test_progress_in_a_file_is_a_plain_line_for_each_change(monkeypatch, capsys):
    monkeypatch.setattr(meter, "PLAIN_SECONDS", 0.001)
    readings = [("Done", None)] * 3 + [("Reading", 0.5)] * 3
    with meter.meter(lambda: readings.pop() if readings else ("Done", None)):
        until(lambda: not readings)
    assert capsys.readouterr().err == "Reading (50%)\nDone\n"


def test_the_flags_that_inspect_shows_give_the_same_settings():
    settings = Settings().updated(
        label="is fraud",
        id="id",
        features="after",
        ignore=["debug.*"],
        ranges=["age=0:", "t=-1.5:1e+30"],
        kinds=["note=text"],
        priors=["f=beta(2,0.5)", "x=nig(-1,2,3,4)", "c=dirichlet(a=1,b=2)", "d=dirichlet(3)"],
        class_prior=0,
        inference="mle",
        half_life="90.5s",
        labels_topic="outcomes",
        label_window="7d",
        adaptive=True,
    )
    words = ["--topic", "t", "--model", "m", *shlex.split(as_flags(settings))]
    given = COMMANDS["learn"].make_context("learn", words).params
    names = [*SettingFlags.__annotations__, "labels_topic", "label_window"][1:]
    assert Settings().updated(**{name: given[name] for name in names}) == settings
