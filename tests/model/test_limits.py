import uuid
from random import Random

import numpy as np
import pytest

from bayou import BayesianNB, LimitExceeded
from bayou_core import limits, storage
from bayou_core.columns import Coded
from bayou_core.encoding import encode
from bayou_core.families.categorical import Categorical
from tests.model.helpers import assert_same_predictions, learned, state, two_gaussians


def ids(count, seed=0):
    random = Random(seed)
    return [str(uuid.UUID(int=random.getrandbits(128))) for _ in range(count)]


def learn_columns(model, labels, **columns):
    return model.learn_batch(encode(model.spec, len(labels), columns.items()), Coded.of(labels))


def test_ten_thousand_classes():
    model = BayesianNB()
    model.learn_many(np.arange(10_000.0)[:, None] * [1, 2, 3], np.arange(10_000))
    assert len(model.predict_proba_one({0: 1.0})) == 10_000
    assert model.statistics(2, 9_999).mean == 29_997


def test_fifty_thousand_features():
    model = learned([(dict.fromkeys(range(50_000), value), int(value > 5)) for value in (1.5, 2.5, 8.5, 9.5)])
    assert len(model.features()) == 50_000
    assert model.predict_one({49_999: 9.0}) == 1


def test_a_million_words():
    words = [f"w{i}" for i in range(1_000_000)]
    model = BayesianNB()
    model.learn_many([{"t": words[:500_000]}, {"t": words[500_000:]}], ["a", "b"])
    model, _ = storage.loads(state(model))
    assert model.predict_proba_one({"t": ["w999999"]})["b"] == pytest.approx(0.75)


def test_a_field_of_ids_is_folded_reported_and_harmless():
    model, sizes = BayesianNB(), []
    for seed in range(3):
        labels = np.arange(70_000) % 2
        merchants = [name if i % 100 != 1 else "crooked" for i, name in enumerate(ids(70_000, seed))]
        assert not learn_columns(model, labels, id=merchants)
        sizes.append(len(state(model)))
    assert max(sizes) - min(sizes) < 100
    assert max(sizes) < 200_000
    assert model.statistics("id").folded
    assert model.statistics("id").n == 210_000
    noise = model.predict_proba_many([{"id": name} for name in ids(2000, seed=9)])[:, 0] - 0.5
    assert np.mean(np.abs(noise) < 1e-9) > 0.99
    assert model.predict_proba_one({"id": "crooked"})[1] > 0.9


@pytest.mark.parametrize("shares", [(300,), (90, 90, 120), (10, 290), (250, 50)])
def test_folding_does_not_depend_on_order_or_merging(shares, monkeypatch):
    monkeypatch.setattr(Categorical, "limit", 100)
    monkeypatch.setattr(Categorical, "buckets", 16)
    events = [
        ({"id": name if y == "a" else "usual"}, y)
        for name, (_, y) in zip(ids(300), two_gaussians(), strict=False)
    ]
    shuffled, parts = Random(0).sample(events, 300), []
    for share in shares:
        some, shuffled = shuffled[:share], shuffled[share:]
        parts.append(BayesianNB())
        parts[-1].learn_many([x for x, _ in some], [y for _, y in some])
    merged, reference = parts[0].merge(*parts[1:]), learned(events)
    assert merged.statistics("id", "a") == reference.statistics("id", "a")
    assert merged.statistics("id").folded
    assert_same_predictions(merged, reference, events)

    progressive = BayesianNB()
    batch = encode(progressive.spec, 300, [("id", [x["id"] for x, _ in events])])
    scores, _ = progressive.progressive_batch(batch, Coded.of([y for _, y in events]))
    for stop in (100, 199, 201, 299):
        assert scores[stop, 0] == pytest.approx(
            learned(events[:stop]).predict_proba_one(events[stop][0])["a"]
        )


def test_long_categories_are_kept_short_and_apart():
    first, second = "x" * 100_000 + "1", "x" * 100_000 + "2"
    model = learned([({"s": first}, "a"), ({"s": second}, "b")])
    assert (model.predict_one({"s": first}), model.predict_one({"s": second})) == ("a", "b")
    assert len(state(model)) < 1000


def test_a_label_field_of_ids_is_refused_past_the_limit():
    model, labels = BayesianNB(), ids(limits.CLASSES + 500)
    with pytest.raises(LimitExceeded, match="ids"):
        model.learn_many(np.ones((len(labels), 1)), labels)
    assert not model.classes
    faults = learn_columns(model, [*labels, labels[0]], x=np.ones(len(labels) + 1))
    assert sorted(faults) == list(range(limits.CLASSES, len(labels)))
    assert model.class_counts[labels[0]] == 2
    with pytest.raises(LimitExceeded, match="16,384 classes"):
        model.learn_one({"x": 1.0}, "one more")


@pytest.mark.parametrize(("limit", "value"), [("CLASSES", 5), ("FEATURES", 6), ("CELLS", 400)])
@pytest.mark.parametrize("size", [7, 80])
def test_a_batch_refuses_the_rows_that_one_by_one_would(limit, value, size, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    random = Random(1)
    events = [
        ({f"f{random.randrange(9)}": 2.5, "s": random.choice("pqrs")}, random.randrange(9)) for _ in range(80)
    ]
    reference, expected = BayesianNB(), []
    for row, (x, y) in enumerate(events):
        before = state(reference)
        try:
            reference.learn_one(x, y)
        except LimitExceeded:
            expected.append(row)
            assert state(reference) == before
    model, refused = BayesianNB(), []
    for start in range(0, 80, size):
        some = events[start : start + size]
        columns = {name: [x.get(name) for x, _ in some] for x, _ in some for name in x}
        refused += [start + row for row in learn_columns(model, [y for _, y in some], **columns)]
    assert 0 < len(expected) < 80
    assert sorted(refused) == expected
    assert_same_predictions(model, reference, events)


def test_a_merge_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MERGED_CELLS", 100)
    first, second = (learned([({f"{side}{i}": 1.5}, side) for i in range(5)]) for side in "ab")
    assert first.merge(first).class_counts == {"a": 10}
    with pytest.raises(LimitExceeded, match="classes × features"):
        first.merge(second)
