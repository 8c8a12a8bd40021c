import numpy as np
import pytest

from bayou import BayesianNB
from bayou_core import storage


def learned(events, model=None, **settings):
    model = BayesianNB(**settings) if model is None else model
    for x, y, *rest in events:
        model.learn_one(x, y, *rest)
    return model


def two_gaussians(n=1000, seed=0):
    """Class a is N(0, 1) and class b is N(3, 1)."""
    rng = np.random.default_rng(seed)
    return [({"x": float(rng.normal(3 * (i % 2)))}, "ab"[i % 2]) for i in range(n)]


def mixed(n=300, seed=0):
    """Events with every kind of value, a fifth of them missing."""
    rng = np.random.default_rng(seed)
    events = []
    for _ in range(n):
        c = int(rng.integers(3))
        x = {
            "amount": float(rng.normal(10 + c, 2)),
            "refund": float(rng.gamma(2 + c)) * float(rng.random() < 0.4),
            "flag": bool(rng.random() < 0.2 + 0.2 * c),
            "country": str(rng.choice(["NO", "SE", "DK", "FI"][: c + 2])),
            "tags": [f"t{word}" for word in rng.integers(c, c + 6, size=rng.integers(4))],
            "visits": int(rng.poisson(2 + c)),
            "income": float(rng.lognormal(c / 2)),
        }
        events.append(({name: value for name, value in x.items() if rng.random() > 0.2}, "abc"[c]))
    return events


MIXED_KINDS = {"visits": "poisson", "income": "lognormal"}


def assert_same_predictions(first, second, events, tolerance=1e-9):
    assert first.class_counts == pytest.approx(second.class_counts, rel=tolerance)
    for x, *_ in events:
        assert first.predict_proba_one(x) == pytest.approx(second.predict_proba_one(x), abs=tolerance)


def state(model):
    return storage.dumps(model)
