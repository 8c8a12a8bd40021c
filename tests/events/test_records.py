import functools
import json
import random
import tracemalloc

import pytest

from bayou.events import Reader, limits
from bayou.settings import Settings
from tests.events.reading import features_of, outcomes, read, spans

GOOD = {"x": 1.5, "tags": ["a"], "in": {"s": "é", "n": -300}, "label": "a"}


def nested(depth):
    return b'{"a":' * depth + b"1" + b"}" * depth


BAD = {
    "binary": (b"\x93\xff\x00\x10", "not valid UTF-8"),
    "latin-1": (b'{"x": "caf\xe9"}', "not valid UTF-8"),
    "surrogate": (b'{"x": "\\ud800", "y": NaN}', "not valid Unicode"),
    "avro": (b"\x00\x00\x00\x00\x2a\x06foo", "schema id 42), as Avro"),
    "empty": (b"", "is empty"),
    "two objects": (b'{"x": 1}\n{"x": 2}', "not valid JSON"),
    "first half": (b'{"x": 1,', "not valid JSON"),
    "second half": (b'"y": 2}', "not valid JSON"),
    "array": (b"[{}]", "not an array"),
    "null": (b"null", "not null"),
    "overflow": (b'{"x": 1e999}', "out of range"),
    "many digits": (b'{"x": ' + b"9" * 100_000 + b"}", "out of range"),
    "deep": (nested(limits.DEPTH + 1), "nested more than 32"),
    "very deep": (nested(100_000), "nested more than 32"),
    "deep lists": (b'{"a":' + b"[" * 900 + b"]" * 900 + b"}", "nested more than 32"),
    "wide": (json.dumps({"v": [0] * limits.FIELDS}).encode(), "more than 100,000 fields"),
    "huge": (b'{"x": 1' + b" " * limits.RECORD_BYTES + b"}", "larger than 8 MiB"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_record_is_judged_by_itself(name):
    record, cause = BAD[name]
    rows = outcomes(Reader(Settings()).decode(spans([*[GOOD] * 200, record, GOOD])))
    assert cause in rows.pop(200)
    assert rows == [read(GOOD)] * 201


def test_halves_do_not_join_and_a_raw_newline_does_not_split():
    rows = outcomes(Reader(Settings()).decode(spans([b'{"x": 1,', b'"y": 2}', b'\xef\xbb\xbf{\n"x":\n3}\n'])))
    assert [isinstance(row, str) for row in rows] == [True, True, False]
    assert rows[2] == read({"x": 3})


def test_events_at_the_limits_are_read():
    assert len(read(nested(limits.DEPTH))["features"]) == 1
    assert len(read({f"f{i}": i for i in range(limits.FIELDS)})["features"]) == limits.FIELDS


def test_tombstones_and_unlabelled_events_are_counted_apart_from_faults():
    (events,) = Reader(Settings()).decode(spans([None, {"x": 1}, b"?", GOOD, None]))
    assert (events.skipped, events.unlabelled, list(events.faults)) == ([0, 4], 1, [2])
    assert events.labels.codes.tolist() == [-1, -1, -1, 0, -1]


def test_no_records_give_no_events():
    assert list(Reader(Settings()).decode(spans([]))) == list(Reader(Settings()).rows([])) == []


def test_events_that_share_no_keys_never_make_one_huge_table():
    records, reader = spans([{f"k{i}": i} for i in range(20_000)]), Reader(Settings())
    list(reader.decode(spans([GOOD])))
    tracemalloc.start()
    try:
        sizes = [events.size for events in reader.decode(records)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sum(sizes) == 20_000
    assert peak < 50e6


def test_mutated_records_read_alike_in_a_batch_and_alone():
    rng, seed = random.Random(0), json.dumps(GOOD).encode()
    pieces = [b"", b"{", b"}", b"[", b"]", b'"', b",", b"\\", b"\n", b"\xff", b"null", b"9" * 20, b'"x":2,']
    records = []
    for _ in range(2000):
        at = rng.randrange(len(seed))
        records.append(seed[:at] + rng.choice(pieces) + seed[at + rng.randrange(3) :])
    together = outcomes(Reader(Settings()).decode(spans(records)))
    assert together == [read(record) for record in records]
    assert 200 < sum(isinstance(row, dict) for row in together) < 1800


@pytest.mark.parametrize(
    "records",
    [
        [b'{"x": {"y": 1}', b'{"z": 1}}', b'{"x": 1} {"x": 2}'],
        [b'{"x": [{"y": 1}', b', {"y": 2}]}', b'{"x": 1}{"x": 2}'],
        [b'{"x": "}', b'{"}', b'{"x": 1}\n{"x": 2}'],
        [b'{"x":', b'{"y": 1}}', b"{}{}"],
        [b" ", b"{} {}"],
    ],
)
def test_bad_records_cannot_add_up_to_good_ones(records):
    """Joined as lines, each of these lists could hold as many objects as it has records."""
    reader = Reader(Settings())
    list(reader.decode(spans([{"x": 1}] * 200)))
    rows = outcomes(reader.decode(spans([{"x": 1}, *records, {"x": 1}])))
    assert rows == [read({"x": 1}), *map(read, records), read({"x": 1})]
    assert all(isinstance(row, str) for row in rows[1:-1])


def test_runs_of_fragments_read_as_each_record_does_alone():
    rng = random.Random(1)
    pieces = [b"{", b"}", b'{"x":1}', b'{"x":', b'{"x":[', b"]}", b",", b'"', b"\n", b" ", b'{"x":"}']
    reader, alone = Reader(Settings()), functools.cache(read)
    list(reader.decode(spans([{"x": 1}] * 200)))
    for _ in range(1500):
        records = [b"".join(rng.choices(pieces, k=rng.randint(1, 2))) for _ in range(rng.randint(2, 3))]
        assert outcomes(reader.decode(spans(records))) == list(map(alone, records))


def test_a_row_that_is_too_deep_leaves_nothing_behind():
    deep = b'{"x": 2, "s": "b", "new": 3, "also": "c", "a":' + nested(limits.DEPTH) + b"}"
    later = {"new": 4, "other": "d"}
    (events,) = Reader(Settings()).decode(spans([{"x": 1, "s": "a"}, deep, later]))
    assert features_of(events.batch) == [read({"x": 1, "s": "a"})["features"], {}, read(later)["features"]]


@pytest.mark.parametrize("fields", [70, 5000, 40_000])
def test_a_wide_event_among_many_narrow_ones(fields):
    wide = {f"f{i}": i if i % 2 else f"v{i}" for i in range(2 * fields)}
    records = [wide, *[{"x": 1}] * 17_000, wide, {"x": 2}]
    rows = outcomes(Reader(Settings()).decode(spans(records)))
    assert rows == [read(wide), *[read({"x": 1})] * 17_000, read(wide), read({"x": 2})]


def test_a_long_integer_is_read_alike_before_and_after_its_shape_is_known():
    event = {"in": {"id": 10**30}, "x": 1}
    assert outcomes(Reader(Settings()).decode(spans([event] * 300))) == [read(event)] * 300


def test_wide_events_read_alike_whatever_came_before():
    rng, reader = random.Random(2), Reader(Settings())
    wide = {f"f{i}": i / 8 for i in range(300)}
    shuffled = dict(rng.sample(list(wide.items()), len(wide)))
    kinds = [wide, shuffled, {"f7": 1}, wide | {"new": "a"}, {"in": wide}, b"{", None]
    alone = list(map(read, kinds))
    for first in [0, 0, 1, 2, 3, 0, 4, 4, 5, 6, 0]:
        chosen = [first] * 130 + rng.choices(range(len(kinds)), k=10)
        assert outcomes(reader.decode(spans([kinds[at] for at in chosen]))) == [alone[at] for at in chosen]


def test_the_limit_on_fields_does_not_depend_on_the_keys_seen_before():
    reader, seen = Reader(Settings()), {"a": 1, "b": 2, "in": {"c": 3}, "v": [0]}
    list(reader.decode(spans([seen] * 200)))
    most = {"v": [0] * (limits.FIELDS - 1)}
    too_many = {"in": {"c": None}, "v": [0] * (limits.FIELDS - 2)}
    assert [len(events.faults) for event in (most, too_many) for events in reader.decode(spans([event]))] == [
        0,
        1,
    ]
