import random
import shlex
import uuid

import pytest

from bayou.advice import advise
from bayou.events import Reader
from bayou.settings import Settings
from tests.events.reading import learned

WORDS = ["win", "cash", "now", "see", "you", "at", "lunch", "call", "me"]


def notes(value, count=500, **settings):
    rng, reader = random.Random(0), Reader(Settings().updated(**settings))
    events = [{"my x": value(rng, i), "label": i % 2} for i in range(count)]
    return advise(learned(reader, reader.rows(events)))


@pytest.mark.parametrize(
    ("value", "topic", "flag"),
    [
        (lambda rng, i: str(uuid.UUID(int=rng.getrandbits(128))), "id", "--ignore 'my x'"),
        (lambda rng, i: 1000 + i, "id", "--ignore 'my x'"),
        (lambda rng, i: 1_700_000_000_000 + 37 * i, "timestamp", "--time 'my x'"),
        (lambda rng, i: f"2024-01-{1 + i % 28:02}T10:00:00Z", "timestamp", "--time 'my x'"),
        (lambda rng, i: " ".join(rng.choices(WORDS, k=6)), "text", "--kind 'my x=text'"),
        (lambda rng, i: "unknown" if i % 9 == 0 else rng.random(), "mixed", "--kind 'my x=gaussian'"),
        (lambda rng, i: str(rng.randrange(2, 90)), "quoted", "--kind 'my x=gaussian'"),
        (lambda rng, i: 1e6 if i % 200 == 0 else rng.gauss(0, 1), "wild", "--range 'my x=LOW:HIGH'"),
    ],
)
def test_each_note_has_its_setting(value, topic, flag):
    (note,) = notes(value)
    assert (note.field, note.topic, shlex.split(note.setting)[:2]) == ("my x", topic, shlex.split(flag))


def test_a_folded_field_is_reported():
    assert [note.topic for note in notes(lambda rng, i: f"u{i}", 70_000)] == ["folded"]


@pytest.mark.parametrize(
    "value",
    [
        lambda rng, i: rng.gauss(0, 1),
        lambda rng, i: rng.expovariate(1),
        lambda rng, i: i == 7,
        lambda rng, i: rng.choice(WORDS),
        lambda rng, i: rng.choice(["02134", "94110"]),
        lambda rng, i: rng.choice(["true", "false"]),
        lambda rng, i: rng.choice(["NA", rng.random()]),
        lambda rng, i: 5,
    ],
)
def test_ordinary_fields_get_no_note(value):
    assert notes(value) == []


def test_taking_the_advice_ends_it():
    assert notes(lambda rng, i: " ".join(rng.choices(WORDS, k=6)), kinds=["my x=text"]) == []


@pytest.mark.parametrize("odd", ["Spam", "spam.", "ｓｐａｍ"])
def test_two_spellings_of_a_category_or_a_class_are_named(odd):
    reader = Reader(Settings())
    events = [{"x": value, "label": value} for value in ("spam", "ham", odd)]
    on_label, on_feature = advise(learned(reader, reader.rows(events)))
    assert f"both 'spam' and {odd!r}, which count as two classes" in str(on_label)
    assert (on_feature.field, on_feature.topic) == ("x", "spelling")
