import gzip
import json
import re
import signal
from contextlib import closing
from pathlib import Path

import pytest

from bayou.broker import LocalKafka
from bayou.log import open_log
from bayou.log.protocol import Partition
from tests.broker.clients import until

MESSY = '{"n": 1}\nnot json\n\n{"n": 4}\n[5]\n{"n": 6}\n'


def arrived(topic):
    """The `n` of each event in a topic of one partition, or None if there is no such topic."""
    with closing(open_log()) as log:
        if log.topic(topic) is None:
            return None
        cursor, end, values = log.cursor(), log.bounds(topic)[0].end, []
        cursor.seek(Partition(topic, 0), 0)
        while len(values) < end:
            values += [value for records in cursor.poll(1) for value in records.values]
    return [json.loads(value)["n"] for value in values]


def test_bad_rows_are_left_out_and_accounted_for(bayou, log, name):
    Path("m.jsonl").write_text(MESSY)
    result = bayou("send", "m.jsonl", "--topic", name)
    assert arrived(name) == [1, 4, 6]
    assert "Sent 3 events" in result.out
    assert all(part in result.err for part in ("m.jsonl, line 2:", "m.jsonl, line 5:", "2 bad rows", "twice"))


def test_strict_sends_all_or_nothing_even_from_a_pipe(bayou):
    good = '{"n": 1}\n' * 300_000
    assert "Nothing was sent" in bayou("send", "-", "--topic", "t", "--strict", stdin=good + "x", code=1).err
    assert arrived("t") is None


def test_a_file_that_breaks_off_sends_nothing(bayou):
    whole = gzip.compress("".join(f'{{"n": {n}}}\n' for n in range(300_000)).encode(), 1)
    Path("cut.jsonl.gz").write_bytes(whole[:-20])
    assert "Nothing was sent" in bayou("send", "cut.jsonl.gz", "--topic", "t", code=1).err
    assert arrived("t") is None


def test_a_file_of_only_bad_rows_is_a_failure(bayou):
    assert "no good row" in bayou("send", "-", "--topic", "t", stdin="{oops\n{oops\n", code=1).err
    assert arrived("t") is None


def test_an_interrupted_send_says_where_to_go_on(bayou, start):
    sender = start("send", "-", "--topic", "t")
    sender.stdin.write(MESSY[: MESSY.index("[5]")])
    sender.stdin.flush()
    until(lambda: arrived("t") == [1, 4])
    sender.send_signal(signal.SIGINT)
    assert sender.wait(60) == 130
    assert "--skip 3." in sender.stderr.read()
    assert "line 2" not in bayou("send", "-", "--topic", "t", "--skip", 3, stdin=MESSY).err
    assert arrived("t") == [1, 4, 6]


@pytest.mark.kafka
def test_a_row_too_large_for_kafka_is_one_bad_row(bayou, kafka_brokers, monkeypatch, name):
    monkeypatch.setenv("BAYOU_BROKERS", kafka_brokers)
    rows = [json.dumps({"n": n, "pad": "x" * size}) for n, size in enumerate([1, 2_000_000, 500_000])]
    result = bayou("send", "-", "--topic", name, stdin="\n".join(rows))
    assert arrived(name) == [0, 2]
    assert "line 2: a record of" in result.err


def test_a_topic_keeps_its_partitions(bayou):
    bayou("send", "-", "--topic", "t", "--partitions", 2, stdin="n\n")
    assert (
        "keeps its 2 partitions" in bayou("send", "-", "--topic", "t", "--partitions", 5, stdin="n\n1\n").err
    )


def test_skip_counts_rows_even_on_one_line(bayou):
    bayou("send", "-", "--topic", "t", "--skip", 2, stdin='[{"n": 1}, {"n": 2}, {"n": 3}]')
    assert arrived("t") == [3]


@pytest.mark.kafka
def test_a_broker_that_dies_leaves_an_account_of_what_is_in_doubt(start, monkeypatch):
    monkeypatch.setenv("BAYOU_KAFKA_DELIVERY_TIMEOUT_MS", "3000")
    with LocalKafka() as kafka:
        monkeypatch.setenv("BAYOU_BROKERS", kafka.brokers)
        sender = start("send", "-", "--topic", "t")
        # A row is sent only once those before it are acknowledged.
        for n in (1, 2):
            print(json.dumps({"n": n}), file=sender.stdin, flush=True)
            until(lambda n=n: len(arrived("t") or ()) == n)
    _, err = sender.communicate('{"n": 3}\n', timeout=120)
    assert sender.returncode == 1
    assert re.search("--skip (1 to lose none, or with --skip 2|2 to lose none, or with --skip 3) ", err), err
