"""The batch splitter against kafka-python's own records, and against damaged input."""

import itertools
import os
import random
import struct
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import pytest
from crc32c import crc32c
from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.protocol.consumer import IsolationLevel
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatchBuilder

from bayou.log.kafka import batches, codecs
from bayou.log.kafka.fetcher import WholeFetch
from bayou.log.protocol import LogError, Partition
from tests.log.helpers import rows


def sealed(data):
    data[17:21] = crc32c(data[21:]).to_bytes(4)
    return bytes(data)


def batch(base, records, codec=0, producer=-1, flags=0, last=None):
    """Each record is an offset delta, a timestamp, a key, a value and headers."""
    state = 0 if producer >= 0 else -1
    builder = DefaultRecordBatchBuilder(2, codec, producer >= 0, producer, state, state, 1 << 30)
    for record in records:
        builder.append(*record)
    data = builder.build()
    data[:8] = base.to_bytes(8)
    data[22] |= flags
    if last is not None:
        data[23:27] = last.to_bytes(4)
    return sealed(data)


def random_log(rng):
    """Batches of every codec, thinned as by compaction, among transactions that commit or abort."""

    def blob():
        return rng.choice([None, b"", rng.randbytes(rng.randrange(9)), b"ab" * rng.randrange(200)])

    log, aborted, begun, offset = [], [], {}, rng.choice([0, 1 << 40])
    kinds = rng.choice([[0], [0, 1, 2, 3, 4]])
    for _ in range(rng.randrange(1, 15)):
        producer = rng.choice([-1, -1, 1, 2])
        if producer in begun and rng.random() < 0.5:
            outcome, start, size = rng.randrange(2), begun.pop(producer), 1
            marker = (0, 0, struct.pack(">hh", 0, outcome), bytes(6), [])
            data = batch(offset, [marker], 0, producer, batches.CONTROL)
            aborted += [] if outcome else [(start, offset, producer)]
        else:
            size = rng.choice([1, 1, 5, 70])
            records = [
                (
                    delta,
                    rng.randrange(1 << 41),
                    blob(),
                    blob(),
                    [("é", blob()) for _ in range(rng.randrange(3))],
                )
                for delta in range(size)
                if rng.random() < 0.8
            ]
            flags = rng.choice([0, 0, batches.APPEND_TIME])
            data = batch(offset, records, rng.choice(kinds), producer, flags, size - 1)
            if producer >= 0:
                begun.setdefault(producer, offset)
        log.append((offset, offset + size, data))
        offset += size + rng.choice([0, 0, 3])
    return log, aborted


def unpack(kind, data, first=0, aborted=()):
    listed = [SimpleNamespace(first_offset=start, producer_id=producer) for start, producer in aborted]
    part = kind(
        first,
        TopicPartition("events", 0),
        MemoryRecords(data),
        isolation_level=IsolationLevel.READ_COMMITTED,
        aborted_transactions=listed,
    )
    return part.take(), part.next_fetch_offset


def runs_of(data):
    return itertools.chain.from_iterable(fetched.runs for fetched in unpack(WholeFetch, data)[0])


def assert_agrees(data, first, aborted=()):
    stock, position = unpack(Fetcher.PartitionRecords, data, first, aborted)
    (fetched,), our_position = unpack(WholeFetch, data, first, aborted)
    runs = list(fetched.runs)
    assert rows(runs) == [
        (each.offset, each.timestamp, each.key, each.value, [(k, v or b"") for k, v in each.headers])
        for each in stock
    ]
    assert runs[-1].next_offset == our_position == position
    for run, following in itertools.pairwise(runs):
        assert all(run.offsets < run.next_offset)
        assert all(following.offsets >= run.next_offset)
        assert run.next_offset < following.next_offset


@pytest.mark.parametrize("run_bytes", [500, batches.RUN_BYTES])
def test_whole_fetches_equal_stock_records(run_bytes, monkeypatch):
    monkeypatch.setattr(batches, "RUN_BYTES", run_bytes)
    rng = random.Random(run_bytes)
    for _ in range(400):
        log, aborted = random_log(rng)
        fetched = log[rng.randrange(len(log)) :]
        first = rng.randrange(*fetched[0][:2])
        cut_short = log[0][2][: rng.randrange(len(log[0][2]))]
        listed = [(start, producer) for start, end, producer in aborted if end >= first]
        assert_agrees(b"".join(data for _, _, data in fetched) + cut_short, first, listed)


def test_the_format_before_kafka_0_11_goes_through_the_stock_parser():
    builder = LegacyRecordBatchBuilder(1, 0, 1 << 20)
    for offset in range(3):
        builder.append(offset, 1000, None, b"old")
    assert_agrees(bytes(builder.build()) + batch(3, [(0, 5, None, b"new", [])]), 1)


def test_a_wrong_checksum_is_an_error():
    data = batch(0, [(0, 0, None, b"value", [])])
    with pytest.raises(LogError, match=r"partition 0 of events is damaged.*checksum"):
        list(runs_of(data.replace(b"value", b"valve")))


@pytest.mark.parametrize("codec", [1, 2, 3, 4])
def test_memory_is_bounded_however_well_a_fetch_compresses(codec, monkeypatch):
    monkeypatch.setattr(codecs, "MAX_BATCH_BYTES", 2 << 20)
    monkeypatch.setattr(batches, "RUN_BYTES", 1 << 20)
    bomb = batch(0, [(0, 0, None, bytes(30 << 20), []), (1, 0, None, b"x", [])], codec)
    large = batch(0, [(0, 0, None, bytes(1 << 20), [])], codec)
    data = bomb + b"".join(offset.to_bytes(8) + large[8:] for offset in range(2, 32))
    list(runs_of(large))
    tracemalloc.start()
    try:
        found = [(offset, value[:8]) for run in runs_of(data) for offset, _, _, value, _ in rows([run])]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found == [(0, b"not read"), (1, b"not read")] + [(offset, bytes(8)) for offset in range(2, 32)]
    assert peak < 12 << 20


def fuzz():
    rng, outcomes = random.Random(7), {"read": 0, "refused": 0}
    samples = [data for _ in range(30) for _, _, data in random_log(rng)[0]]
    for _ in range(5_000):
        data = bytearray(rng.choice(samples))
        for _ in range(rng.randrange(1, 4)):
            at = rng.choice([rng.randrange(21, min(80, len(data))), rng.randrange(21, len(data))])
            data[at : at + rng.randrange(3)] = rng.choice([rng.randbytes(2), b"\xff" * 10, b"\x7f", b"\x00"])
        if rng.random() < 0.9:
            data[8:12] = (len(data) - 12).to_bytes(4)
        data = sealed(data) + rng.randbytes(rng.choice([0, 30]))
        try:
            if (table := batches.index(data)) is not None and len(table):
                for run in batches.read(Partition("events", 0), data, table, 0, []):
                    assert all(run.values.starts + run.values.lengths <= len(run.values.data))
                    list(run.headers[:100])
                outcomes["read"] += 1
        except LogError:
            outcomes["refused"] += 1
    assert min(outcomes.values()) > 250


def test_damaged_batches_never_send_the_kernel_out_of_bounds(tmp_path, pytestconfig):
    script = """
import resource, tracemalloc
from tests.log.test_batches import fuzz
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
tracemalloc.start()
fuzz()
assert tracemalloc.get_traced_memory()[1] < 200 << 20
"""
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=checked, cwd=pytestconfig.rootpath, check=True)
