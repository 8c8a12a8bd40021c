"""Seeded streams, in which the classes overlap enough for the probabilities to matter."""

import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import pandas as pd
import polars as pl
from numpy.typing import NDArray

FEATURES, CLASSES = 20, 5
VOCABULARY = 20_000

Event = tuple[Any, Any]
"""Features and a label."""


class Table(NamedTuple):
    X: NDArray[Any]
    y: NDArray[np.int64]

    @property
    def names(self) -> list[str]:
        return [f"f{column}" for column in range(self.X.shape[1])]

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.X, columns=self.names)

    def events(self) -> list[Event]:
        names = self.names
        rows = (dict(zip(names, row, strict=True)) for row in self.X.tolist())
        return list(zip(rows, self.y.tolist(), strict=True))

    def save(self, path: Path) -> Path:
        pl.DataFrame(self.X, self.names, orient="row").with_columns(label=self.y).write_csv(path)
        return path


def numbers(size: int, features: int = FEATURES, classes: int = CLASSES) -> Table:
    """Gaussians to four decimals. A longer stream begins with the shorter one."""
    centres = np.random.default_rng(0).normal(size=(classes, features)) * (2 / min(features, 200) ** 0.5)
    y = np.random.default_rng(1).integers(classes, size=size)
    return Table((centres[y] + np.random.default_rng(2).normal(size=(size, features))).round(4), y)


def flags(size: int) -> Table:
    X, y = numbers(size)
    return Table(X > 0.3, y)


def codes(size: int) -> Table:
    """Ten categories a feature, as integers."""
    X, y = numbers(size)
    return Table(np.digitize(X, np.linspace(-1.6, 1.6, 9)), y)


def categories(size: int) -> Table:
    X, y = codes(size)
    return Table(np.array([f"value-{code}" for code in range(10)], object)[X], y)


def mixed(size: int) -> Table:
    """Ten numbers, four flags and six categories."""
    parts = numbers(size).X[:, :10], flags(size).X[:, 10:14], categories(size).X[:, 14:]
    return Table(np.hstack([part.astype(object) for part in parts]), numbers(size).y)


def texts(size: int, vocabulary: int = VOCABULARY) -> list[Event]:
    """Twenty words each, by Zipf's law. One word in five leans towards the class."""
    rng = np.random.default_rng(3)
    y, chances = rng.integers(CLASSES, size=size), 1 / np.arange(1, vocabulary + 1)
    ranks = rng.choice(vocabulary, (size, FEATURES), p=chances / chances.sum())
    ranks = (ranks + y[:, None] * (rng.random(ranks.shape) < 0.2)) % vocabulary
    words = np.array([f"word{rank}" for rank in range(vocabulary)], object)
    return list(zip(map(" ".join, words[ranks].tolist()), y.tolist(), strict=True))


def with_gaps(events: Iterable[Event]) -> list[Event]:
    """A fifth of the values left out."""
    rng = random.Random(4)
    return [({name: value for name, value in x.items() if rng.random() >= 0.2}, y) for x, y in events]


def reordered(events: Iterable[Event]) -> list[Event]:
    rng = random.Random(5)
    return [(dict(rng.sample(list(x.items()), len(x))), y) for x, y in events]


def records(events: Iterable[Event]) -> list[bytes]:
    return [orjson.dumps({**x, "label": y}) for x, y in events]


def nested(x: dict[str, Any]) -> dict[str, Any]:
    """The same values in two objects, one of which holds two more."""
    pairs = list(x.items())
    a, b, c, d = (dict(pairs[start : start + 5]) for start in range(0, FEATURES, 5))
    return {"order": a, "user": {**b, "device": c, "history": d}}


def spoiled(values: list[bytes]) -> list[bytes]:
    """Every hundredth record is bad: cut short, not an object, or not text."""
    spoilers = (lambda value: value[:-20], lambda _: b"[1, 2]", lambda value: b"\xff\xfe" + value)
    return [spoilers[row % 3](value) if row % 100 == 99 else value for row, value in enumerate(values)]
