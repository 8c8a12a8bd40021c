"""What is particular to the embedded log."""

import gzip
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from bayou.log import open_log
from bayou.log.protocol import DeliveryFailed, GroupBusy, LogError, OffsetOutOfRange, Partition
from bayou.log.sqlite import cursor as cursor_module
from bayou.log.sqlite.sink import TOMBSTONE_OFFSETS, SqliteSink
from tests.log.helpers import in_child, numbers, read_all, rows, until, values, write

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
FIRST = Partition("events", 0)


@pytest.fixture
def log(opened):
    log = opened()
    log.ensure_topic("events")
    return log


def python(script):
    prelude = "import os, time\nfrom bayou.log import open_log\nlog = open_log()\n"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-uc", prelude + script], **pipes)


def test_looking_creates_nothing(opened, tmp_path, monkeypatch):
    monkeypatch.delenv("BAYOU_HOME")
    monkeypatch.chdir(tmp_path)
    log = opened()
    cursor = log.cursor()
    cursor.seek(FIRST, 0)
    assert (log.topic("events"), cursor.poll(0)) == (None, [])
    log.writer().close()
    assert str(log) == f"the embedded log at {tmp_path / '.bayou'}"
    assert list(tmp_path.iterdir()) == []


def test_a_home_may_have_any_name(opened, tmp_path):
    log = opened(home=tmp_path / "a b?c#d%20é" / "deep")
    log.ensure_topic("events")
    write(log, "events", [b"x"])
    assert values(read_all(log, "events")) == [b"x"]


def test_processes_create_and_write_at_once(opened):
    script = """
input()
log.ensure_topic("events", 2)
writer = log.writer()
for number in range(2000):
    writer.send("events", b"%d" % number, key=b"%d" % os.getpid())
    if number % 100 == 0:
        writer.flush()
"""
    processes = [python(script) for _ in range(3)]
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.flush()
    for process in processes:
        process.communicate()
        assert process.returncode == 0
    found = rows(read_all(opened(), "events"))
    for process in processes:
        assert [row[3] for row in found if row[2] == b"%d" % process.pid] == numbers(2000)


def test_what_was_flushed_survives_kill_9(log):
    script = """
writer = log.writer()
for number in range(10**9):
    writer.send("events", b"%d" % number)
    if number % 500 == 0:
        writer.flush()
        print(number)
"""
    with python(script) as process:
        flushed = [int(process.stdout.readline()) for _ in range(10)][-1]
        process.kill()
    found = values(read_all(log, "events"))
    assert len(found) > flushed
    assert found == numbers(len(found))


def test_a_group_has_one_member_and_its_lock_dies_with_the_process(log):
    script = """
member = log.join("learners", "events")
if (child := os.fork()) == 0:
    print(os.getpid())
time.sleep(600)
"""
    with python(script) as process:
        child = int(process.stdout.readline())
        try:
            with pytest.raises(GroupBusy, match="one learner per model"):
                log.join("learners", "events")
            log.join("others", "events")
            process.kill()
            process.wait()
            assert log.join("learners", "events").assignment() == {FIRST}
        finally:
            process.kill()
            os.kill(child, signal.SIGKILL)
    with pytest.raises(GroupBusy):
        log.join("learners", "events")


def test_a_child_keeps_its_writes_when_its_parent_closes_the_file(log, opened, tmp_path):
    def child():
        writer = open_log().writer()
        writer.send("events", b"first")
        writer.flush()
        (tmp_path / "written").touch()
        until((tmp_path / "closed").exists)
        writer.send("events", b"second")
        writer.flush()

    pid = in_child(child)
    until((tmp_path / "written").exists)
    log.close()
    (tmp_path / "closed").touch()
    assert os.waitpid(pid, 0)[1] == 0
    assert values(read_all(opened(), "events")) == [b"first", b"second"]


def test_compaction_keeps_the_last_value_and_shows_tombstones(log):
    log.ensure_topic("model", compact=True)
    writer = log.writer()
    for key, value in [(b"a", b"1"), (b"b", b"2"), (b"c", b"3"), (b"a", b"4"), (b"b", None)]:
        writer.send("model", value, key=key)
    writer.flush()
    found = [(offset, key, value) for offset, _, key, value, _ in rows(read_all(log, "model"))]
    assert found == [(2, b"c", b"3"), (3, b"a", b"4"), (4, b"b", None)]


def test_a_compacted_topic_stays_small(log, bayou_home):
    log.ensure_topic("model", compact=True)
    writer = log.writer()
    for number in range(1, 4001):
        writer.send("model", bytes(10_000), key=b"%d" % number)
        writer.send("model", None, key=b"%d" % (number - 1))
        if number % 50 == 0:
            writer.flush()
    found = values(read_all(log, "model"))
    assert sum(value is not None for value in found) == 1
    assert len(found) < TOMBSTONE_OFFSETS
    log.close()
    assert sum(path.stat().st_size for path in bayou_home.iterdir()) < 2_000_000


def fill(log, topic, blocks, partition=0):
    writer = log.writer()
    for _ in range(blocks):
        writer.send(topic, bytes(100_000), partition=partition)
        writer.flush()
    writer.close()


@pytest.fixture
def small_tail(monkeypatch):
    monkeypatch.setattr(cursor_module, "RETAINED_BYTES", 300_000)


@pytest.mark.usefixtures("small_tail")
def test_only_what_every_group_has_released_is_trimmed(log):
    fill(log, "events", 10)
    quick, slow = log.join("quick", "events"), log.join("slow", "events")
    quick.commit({FIRST: 10})
    quick.release({FIRST: 10})
    assert log.bounds("events") == [(0, 10)]
    slow.release({FIRST: 2})
    assert log.bounds("events") == [(2, 10)]
    quick.seek(FIRST, 4)
    slow.release({FIRST: 10})
    assert log.bounds("events") == [(4, 10)]
    quick.release({FIRST: 10})
    assert log.bounds("events") == [(7, 10)]
    assert [row[0] for row in rows(read_all(log, "events"))] == [7, 8, 9]
    slow.seek(FIRST, 6)
    with pytest.raises(OffsetOutOfRange):
        slow.poll(0)


@pytest.mark.usefixtures("small_tail")
def test_a_group_holds_back_partitions_and_topics_it_has_not_released(log):
    log.ensure_topic("labels", 2)
    for topic, partition in (("events", 0), ("labels", 0), ("labels", 1)):
        fill(log, topic, 5, partition)
    log.join("learners", "events").release({Partition("labels", 1): 5})
    assert (log.bounds("events"), log.bounds("labels")) == ([(0, 5)], [(0, 5), (5, 5)])


@pytest.mark.usefixtures("small_tail")
def test_the_file_stays_bounded_while_a_group_keeps_up(log, bayou_home):
    member = log.join("learners", "events")
    for end in range(5, 205, 5):
        fill(log, "events", 5)
        member.release({FIRST: end})
    log.close()
    assert sum(path.stat().st_size for path in bayou_home.iterdir()) < 2_000_000


def test_deleting_the_folder_is_noticed(log, opened, bayou_home):
    old, writer = log.topic("events"), log.writer()
    writer.send("events", b"x")
    writer.flush()
    shutil.rmtree(bayou_home)
    writer.send("events", b"y")
    with pytest.raises(DeliveryFailed, match="removed"):
        writer.flush()
    assert opened().ensure_topic("events") == log.topic("events") != old


def test_the_version_1_sample_opens(opened, bayou_home):
    sample = Path(__file__).parent / "samples" / "log-v1.sqlite.gz"
    (bayou_home / "log.sqlite").write_bytes(gzip.decompress(sample.read_bytes()))
    log = opened()
    assert log.bounds("events") == [(0, 2), (0, 1)]
    assert rows(read_all(log, "events")) == [
        (0, 1000, None, b'{"x": 1}', []),
        (1, 2000, b"k", None, [("why", b"gone")]),
        (0, 3000, b"", b"", []),
    ]
    assert log.ensure_topic("model", compact=True).partitions == 1
    assert rows(read_all(log, "model")) == [(1, 5000, b"a", b"new", [])]
    assert log.join("learners", "events").committed(FIRST) == 2


@pytest.mark.parametrize(
    ("change", "message"), [("user_version = 2", "later release"), ("application_id = 7", "not a Bayou log")]
)
def test_a_newer_or_foreign_file_is_refused(log, opened, bayou_home, change, message):
    with closing(sqlite3.connect(bayou_home / "log.sqlite")) as connection:
        connection.execute(f"PRAGMA {change}")
    with pytest.raises(LogError, match=message):
        opened().topic("events")


def test_junk_in_place_of_the_log_is_named(opened, bayou_home):
    (bayou_home / "log.sqlite").write_bytes(b"junk" * 1000)
    for home in (bayou_home, bayou_home / "log.sqlite"):
        with pytest.raises(LogError, match=r"cannot use the embedded log at.*BAYOU_HOME"):
            opened(home=home).ensure_topic("events")


@pytest.mark.parametrize(("in_order", "kept"), [(False, [b"queued", b"later"]), (True, [b"later"])])
def test_in_order_nothing_overtakes_a_lost_record(log, monkeypatch, in_order, kept):
    began, queued, store = threading.Event(), threading.Event(), SqliteSink.write

    def fail_first(sink, records, deadline):
        if not began.is_set():
            began.set()
            queued.wait()
            raise OSError("the disk is full")
        store(sink, records, deadline)

    monkeypatch.setattr(SqliteSink, "write", fail_first)
    writer = log.writer(in_order=in_order)
    writer.send("events", b"lost")
    began.wait()
    writer.send("events", b"queued")
    queued.set()
    with pytest.raises(DeliveryFailed, match="2 records" if in_order else "1 record"):
        writer.flush()
    writer.send("events", b"later")
    writer.flush()
    assert values(read_all(log, "events")) == kept
