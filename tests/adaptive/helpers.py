"""Seeded streams, and test-then-train on them."""

import numpy as np
import pytest

from bayou import AdaptiveNB, Beta
from bayou_core import frames
from bayou_core.columns import Coded
from bayou_core.encoding import encode

KINDS = {"note": "text", "visits": "poisson", "price": "lognormal"}


def mixed_model():
    return AdaptiveNB(KINDS, {"new": Beta(2, 3)})


def mixed(size, seed=0):
    """Every kind of feature, with gaps, growing vocabularies, and a class and a feature that come late."""
    rng, events = np.random.default_rng(seed), []
    for row in range(size):
        c, shared = int(rng.integers(2 if row < 40 else 3)), rng.normal()
        x = {
            "a": shared + 0.3 * rng.normal() + c,
            "b": shared + 0.3 * rng.normal(),
            "refunds": float(rng.poisson(0.3 + c / 2)),
            "new": bool(rng.random() < 0.2 + c / 4),
            "visits": int(rng.poisson(2 + c)),
            "price": rng.lognormal(c / 2),
            "city": f"city{rng.geometric(0.5 / (1 + c))}",
            "note": " ".join(f"word{word}" for word in rng.geometric(0.2 / (1 + c), rng.integers(5))),
            "late": rng.normal(c) if row > 70 else None,
        }
        events.append(({name: value for name, value in x.items() if rng.random() > 0.1}, "xyz"[c]))
    return events


def gaussians(size, features=5, gap=1.0, share=0.5, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(size) < share).astype(int)
    return rng.normal(size=(size, features)) + gap * y[:, None], y


def batch_of(model, X):
    return encode(model.spec, *frames.read(X))


def learned(events, model=None):
    model = mixed_model() if model is None else model
    model.learn_many([x for x, _ in events], [y for _, y in events])
    return model


def progress(X, y, model=None):
    """The probability given to each of the classes 0, 1, ... before each event was learned."""
    model = AdaptiveNB() if model is None else model
    probabilities, faults = model.progressive_batch(batch_of(model, X), Coded.of(y))
    assert not faults
    return np.nan_to_num(probabilities)[:, np.argsort(model.classes)]


def hits(X, y, model=None):
    return progress(X, y, model).argmax(axis=1) == y


def accuracy(model, X, y):
    return np.mean(np.asarray(model.predict_many(X)) == y)


def assert_alike(model, other, events, tolerance=1e-9):
    for x, _ in events:
        assert model.predict_proba_one(x) == pytest.approx(other.predict_proba_one(x), abs=tolerance)
