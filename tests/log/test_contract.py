"""What both back ends promise."""

import gc
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from bayou.log import open_log
from bayou.log import writer as writer_module
from bayou.log.protocol import POLL_BYTES, DeliveryFailed, LogError, MissingTopic, OffsetOutOfRange, Partition
from bayou_core.errors import BadSetting
from tests.log.helpers import assigned, in_child, numbers, read_all, read_to, rows, until, values, write


@pytest.fixture
def log(opened, brokers):
    return opened(brokers)


@pytest.fixture
def first(log, name):
    """The only partition of a new topic."""
    log.ensure_topic(name)
    return Partition(name, 0)


def test_a_topic_is_created_once(log, name):
    assert log.topic(name) is None
    with ThreadPoolExecutor(3) as pool:
        (topic,) = set(pool.map(lambda _: log.ensure_topic(name, 3), range(3)))
    assert (topic.name, topic.partitions) == (name, 3)
    assert log.ensure_topic(name, 5) == log.topic(name) == topic
    assert log.bounds(name) == [(0, 0)] * 3
    assert "" != topic.id != log.ensure_topic(name + "-other").id


@pytest.mark.parametrize("bad", ["", "..", "a b", "a/b", "é", "x" * 250, "a\n"])
def test_topic_names_follow_kafkas_rule(log, bad):
    with pytest.raises(BadSetting, match="cannot name a topic"):
        log.ensure_topic(bad)


@pytest.mark.parametrize("partitions", [0, -1, 10**9])
def test_a_wild_partition_count_is_refused(log, name, partitions):
    with pytest.raises(BadSetting, match="partitions"):
        log.ensure_topic(name, partitions)


def test_a_missing_topic_is_named_and_never_created(log, name):
    for call in (log.bounds, lambda t: log.join("group", t), lambda t: log.writer().send(t, b"x")):
        with pytest.raises(MissingTopic, match=name):
            call(name)
    cursor = log.cursor()
    cursor.seek(Partition(name, 0), 0)
    assert cursor.poll(0.7) == []
    assert log.topic(name) is None

    log.ensure_topic(name)
    write(log, name, [b"late"])
    assert values(read_to(cursor, {Partition(name, 0): 1})) == [b"late"]


def test_a_model_topic_must_be_compacted(log, name, first):
    with pytest.raises(LogError, match="compact"):
        log.ensure_topic(name, compact=True)
    assert log.ensure_topic(name + "-c", compact=True) == log.ensure_topic(name + "-c", compact=True)


def test_records_come_back_as_sent(log, name, first):
    sent = [
        (0, 1_700_000_000_000, None, b"plain", []),
        (1, 5, b"key", None, []),
        (2, 0, b"", b"", [("empty", b""), ("é", b"\xff"), ("é", b"again")]),
        (3, 1_700_000_000_001, b"\x00" * 300, os.urandom(1_000_000), [("long", b"h" * 200)]),
    ]
    writer = log.writer()
    for _, timestamp, key, value, headers in sent:
        writer.send(name, value, key=key, headers=headers, timestamp=timestamp)
    writer.flush()
    assert log.bounds(name) == [(0, 4)]
    assert rows(read_all(log, name)) == sent


def test_a_key_keeps_its_partition_and_order_and_the_rest_spread(log, name):
    log.ensure_topic(name, 4)
    for half in (numbers(200), numbers(200, 400)):
        writer = log.writer()
        for value in half:
            writer.send(name, value, key=b"k%d" % (int(value) % 20))
            writer.send(name, value)
            writer.send(name, value)
        writer.send(name, b"chosen", partition=3)
        writer.close()
    seen = {}
    for run in read_all(log, name):
        for key, value in zip(run.keys, run.values, strict=True):
            seen.setdefault(value if value == b"chosen" else key, []).append((run.partition.number, value))
    assert seen.pop(b"chosen") == [(3, b"chosen")] * 2
    assert {number for number, _ in seen.pop(None)} == {0, 1, 2, 3}
    assert len(seen) == 20
    for key, found in seen.items():
        assert found == [(found[0][0], value) for value in numbers(int(key[1:]), 400, 20)]


def test_seek_pause_and_follow(log, name):
    log.ensure_topic(name, 2)
    left, right = Partition(name, 0), Partition(name, 1)
    write(log, name, numbers(10), partition=0)
    write(log, name, numbers(10), partition=1)
    cursor = log.cursor()
    assert cursor.poll(0) == []
    cursor.seek(left, 7)
    assert values(read_to(cursor, {left: 10})) == numbers(7, 10)
    cursor.seek(right, 9)
    assert values(read_to(cursor, {right: 10})) == [b"9"]

    cursor.pause(left)
    write(log, name, [b"held"], partition=0)
    log.writer().send(name, b"unflushed", partition=1)
    assert values(read_to(cursor, {right: 11})) == [b"unflushed"]
    assert cursor.poll(0.3) == []
    cursor.seek(left, 9)
    assert values(read_to(cursor, {left: 11})) == [b"9", b"held"]


def test_polls_that_never_wait_still_make_progress(log, name, first):
    write(log, name, numbers(3))
    cursor = log.cursor()
    cursor.seek(first, 0)
    assert values(until(lambda: cursor.poll(0))) == numbers(3)


def test_polling_leaves_no_records_to_the_garbage_collector(log, name, first):
    write(log, name, numbers(3))
    cursor = log.cursor()
    cursor.seek(first, 0)

    def step():
        (run,) = read_to(cursor, {first: 3})
        assert cursor.poll(0.01) == []
        return weakref.ref(run.offsets)

    gc.disable()
    try:
        assert step()() is None
    finally:
        gc.enable()


def test_an_offset_past_the_end_is_an_error_until_the_reader_moves(log, name, first):
    write(log, name, numbers(3))
    cursor = log.cursor()
    cursor.seek(first, 50)
    for _ in range(2):
        with pytest.raises(OffsetOutOfRange) as caught:
            until(lambda: cursor.poll(0.1))
        assert (caught.value.partition, caught.value.offset) == (first, 50)
    cursor.seek(first, 2)
    assert values(read_to(cursor, {first: 3})) == [b"2"]


def test_a_backlog_comes_in_large_but_bounded_polls(log, name):
    log.ensure_topic(name, 3)
    write(log, name, (b"%01000d" % number for number in range(30_000)))
    cursor, polls = log.cursor(), []
    for number in range(3):
        cursor.seek(Partition(name, number), 0)
    until(lambda: polls.append(cursor.poll(0.1)) or sum(len(run) for poll in polls for run in poll) >= 30_000)
    assert sorted(int(value) for poll in polls for value in values(poll)) == list(range(30_000))
    assert max(len(run) for poll in polls for run in poll) >= 1000
    assert max(sum(run.values.lengths.sum() for run in poll) for poll in polls) <= 1.5 * POLL_BYTES


def test_threads_share_a_writer_through_a_full_buffer(log, name, first, monkeypatch):
    monkeypatch.setattr(writer_module, "BUFFER_BYTES", 20_000)
    writer = log.writer()

    def send(key):
        for value in numbers(1000):
            writer.send(name, value, key=key)
        writer.flush()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, numbers(4)))
    found = rows(read_all(log, name))
    for thread in numbers(4):
        assert [value for _, _, key, value, _ in found if key == thread] == numbers(1000)


def test_a_wrong_send_fails_alone(log, name, first):
    writer = log.writer()
    writer.send(name, b"before")
    for error, value, arguments in [
        (DeliveryFailed, bytes(70 << 20), {}),
        (TypeError, "text", {}),
        (TypeError, b"x", {"key": "text"}),
        (TypeError, b"x", {"headers": [("name", "text")]}),
        (ValueError, None, {}),
        (ValueError, b"x", {"timestamp": -5}),
        (LogError, b"x", {"partition": 1}),
        (LogError, b"x", {"partition": -1}),
    ]:
        with pytest.raises(error):
            writer.send(name, value, **arguments)
    writer.send(name, b"after")
    writer.flush()
    assert values(read_all(log, name)) == [b"before", b"after"]


def test_a_failed_delivery_reaches_every_thread_that_had_a_stake(log, name):
    log.ensure_topic(name, compact=True)
    writer = log.writer()
    with ThreadPoolExecutor(1) as other:
        other.submit(writer.send, name, b"a compacted topic refuses this, for it has no key").result()
        with pytest.raises(DeliveryFailed, match=r"1 record is not known to be in the log.*key"):
            writer.flush()
        with pytest.raises(DeliveryFailed):
            other.submit(writer.flush).result()
        other.submit(writer.flush).result()
    writer.send(name, b"fine", key=b"k")
    writer.flush()
    assert values(read_all(log, name)) == [b"fine"]

    with pytest.raises(DeliveryFailed):
        until(lambda: writer.send(name, b"no key, and no flush"))
    last = log.writer()
    last.send(name, b"no key")
    with pytest.raises(DeliveryFailed):
        last.close()
    with suppress(DeliveryFailed):
        writer.close()


def test_a_member_starts_paused_and_its_commits_outlive_it(log, name):
    log.ensure_topic(name, 2)
    left, right = Partition(name, 0), Partition(name, 1)
    write(log, name, numbers(5), partition=0)
    member = log.join(name, name)
    assert assigned(member) == {left, right}
    assert (member.poll(0.3), member.assignment(), member.committed(left)) == ([], None, None)
    member.seek(left, 1)
    assert values(read_to(member, {left: 5})) == numbers(1, 5)
    member.commit({left: 4})
    member.release({left: 4})
    member.close()

    successor = log.join(name, name)
    assert assigned(successor) == {left, right}
    assert (successor.committed(left), successor.committed(right)) == (4, None)
    assert log.join(name + "-other", name).committed(left) is None


def test_closing_the_log_closes_all_it_opened(log, brokers, opened, name, first):
    writer, cursor = log.writer(), log.cursor()
    writer.send(name, b"kept")
    log.close()
    for call in (
        lambda: writer.send(name, b"x"),
        lambda: cursor.poll(0),
        lambda: log.topic(name),
        log.writer,
    ):
        with pytest.raises(LogError, match="closed"):
            call()
    assert values(read_all(opened(brokers), name)) == [b"kept"]


def test_a_script_that_forgets_to_close_loses_nothing_and_loads_no_numba(log, brokers, name, first):
    script = f"""
import sys
from bayou.log import open_log
writer = open_log({brokers!r}).writer()
for number in range(5000):
    writer.send({name!r}, b"%d" % number)
assert "numba" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert values(read_all(log, name)) == numbers(5000)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_opens_its_own_log_and_leaves_the_parents_alone(log, brokers, name, first):
    writer, member = log.writer(), log.join(name, name)
    assigned(member)
    member.seek(first, 0)
    writer.send(name, b"before")
    read_to(member, {first: 1})

    def child():
        for call in (lambda: writer.send(name, b"x"), writer.flush, lambda: member.poll(0), log.cursor):
            with pytest.raises(LogError, match="after a fork"):
                call()
        for inherited in (writer, member, log):
            inherited.close()
        gc.collect()
        own = open_log(brokers)
        write(own, name, [b"child"])
        assert values(read_all(own, name)) == [b"before", b"child"]
        own.close()

    assert os.waitpid(in_child(child), 0)[1] == 0
    writer.send(name, b"after")
    assert values(read_to(member, {first: 3})) == [b"child", b"after"]
    assert member.assignment() is None
