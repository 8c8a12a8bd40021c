import copy
import json
import os
import pickle
import struct
import zlib
from datetime import date, timedelta
from pathlib import Path
from random import Random

import pytest

from bayou import BadModelFile, BayouError, Beta, Dirichlet, load, naive_bayes
from bayou_core import storage
from bayou_core.errors import NewerFormat
from tests.model.helpers import MIXED_KINDS, assert_same_predictions, learned, mixed, state, two_gaussians

SAMPLES = Path(__file__).parent / "samples"
EVENTS = mixed(60)


def rich_model():
    priors = {"flag": Beta(2, 3), "country": Dirichlet(dict.fromkeys(["NO", "SE", "DK", "FI"], 0.5))}
    timed = [(x, y, 1.0, 60.0 * i) for i, (x, y) in enumerate(EVENTS)]
    return learned(timed, kinds=MIXED_KINDS, priors=priors, class_prior=2, half_life=timedelta(hours=1))


@pytest.mark.parametrize("name", ["bayesian", "multinomial"])
def test_files_of_format_1_open_whole(name):
    expected = json.loads((SAMPLES / f"{name}-1.json").read_text())
    model = load(SAMPLES / f"{name}-1.bayou")
    assert model.class_counts == pytest.approx(expected["classes"], rel=1e-12)
    assert model.predict_proba_one(expected["event"]) == pytest.approx(expected["probabilities"], rel=1e-9)


def test_save_and_load(tmp_path):
    model = rich_model()
    model.save(tmp_path / "m.bayou")
    loaded = load(tmp_path / "m.bayou")
    assert loaded.spec == model.spec
    assert_same_predictions(loaded, model, EVENTS, tolerance=1e-14)
    assert os.listdir(tmp_path) == ["m.bayou"]


def test_keys_keep_their_type():
    keys = [2, True, 2.5, "3", ("new", ("york", 1)), 10**30, "\ud800", ""]
    model = learned([({key: 1.5, "c": key}, key) for key in keys], kinds={"c": "categorical"})
    loaded, _ = storage.loads(state(model))
    for found in (
        loaded.classes,
        [name for name, _ in loaded.features()][:-1],
        loaded.statistics("c").counts,
    ):
        assert [(key, type(key)) for key in found] == [(key, type(key)) for key in keys]


def test_a_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "m.bayou"
    rich_model().save(path)
    with pytest.raises(BayouError, match="cannot store"):
        learned([({"x": 1}, date(2027, 1, 1))]).save(path)
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError, match="folder"):
        rich_model().save(tmp_path / "folder")
    assert path.read_bytes() == state(rich_model())
    assert sorted(os.listdir(tmp_path)) == ["folder", "m.bayou"]


def test_every_truncation_and_flipped_bit_is_caught():
    data = state(learned(EVENTS[:3]))
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            with pytest.raises(BadModelFile):
                storage.loads(damaged)


def test_a_newer_file_and_a_pickle_are_named(tmp_path):
    data, path = state(rich_model()), tmp_path / "m.bayou"
    path.write_bytes(data[:8] + struct.pack("<I", 2) + data[12:])
    with pytest.raises(NewerFormat, match=r"m\.bayou.*format 2.*upgrade"):
        load(path)
    path.write_bytes(pickle.dumps(rich_model()))
    with pytest.raises(BadModelFile, match="not a Bayou model"):
        load(path)


def test_a_garbled_header_under_a_right_checksum_is_refused_or_sound():
    data, random = state(rich_model()), Random(0)
    end = 24 + struct.unpack_from("<Q", data, 16)[0]
    junk = [None, -1, 0, 3, 10**12, 1e308, "x", [], [[]], {}, True, [1, 2, 3]]
    refused = 0
    for _ in range(1500):
        header = node = json.loads(data[24:end])
        while True:
            key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not isinstance(node[key], dict | list) or not node[key] or random.random() < 0.2:
                break
            node = node[key]
        node[key] = random.choice(junk)
        text = json.dumps(header).encode()
        body = struct.pack("<Q", len(text)) + text + data[end:]
        try:
            model, _ = storage.loads(data[:12] + struct.pack("<I", zlib.crc32(body)) + body)
        except BadModelFile:
            refused += 1
        else:
            assert sum(model.predict_proba_one({"amount": 9.0, "tags": ["t1"]}).values()) == pytest.approx(1)
    assert refused > 750


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
@pytest.mark.parametrize("events", [EVENTS, two_gaussians(60)])
def test_a_copy_learns_on_its_own(duplicate, events):
    model = learned(events)
    before, twin = state(model), learned(events, duplicate(model))
    assert state(model) == before
    assert state(twin) == state(learned(events * 2))


@pytest.mark.parametrize("name", naive_bayes.__all__)
def test_rivers_classifiers_store_and_merge(name):
    model = getattr(naive_bayes, name)(*[] if name == "GaussianNB" else [0.3])
    events = [({"u": i % 3, "v": i % 5}, i % 2) for i in range(20)]
    halves = [learned(half, model.clone()) for half in (events[:9], events[9:])]
    loaded, _ = storage.loads(state(halves[0].merge(halves[1])))
    assert repr(loaded) == repr(model)
    assert_same_predictions(loaded, learned(events, model), [*events, ({"u": 9, "new": 1},)])
