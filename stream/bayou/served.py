"""One version of a model, ready to score raw events by the rules that it learned them by."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe

from bayou.events import Events, Reader
from bayou.status import Status
from bayou_core import frames
from bayou_core.columns import Floats, raise_first
from bayou_core.errors import BadEvent
from bayou_core.explanation import Explanation


class Served:
    """Safe to share between threads. Making one does all the compiling, so that scoring does none."""

    __slots__ = ("features", "model", "names", "reader", "status")

    def __init__(self, status: Status, reader: Reader | None = None) -> None:
        self.status = status
        self.model = status.model
        self.names = list(map(spell, self.model.classes))
        self.reader = reader or Reader(status.settings)
        self.features = self.reader.features_for(self.model)
        self.model.prepare()
        self.reader.prepare(self.model)
        self.predict_proba_one({})

    def predict_proba_one(self, x: Mapping[str, Any]) -> dict[Hashable, float]:
        return self.model.predict_proba_one(self.features(x))

    def predict_one(self, x: Mapping[str, Any]) -> Hashable | None:
        return likeliest(self.predict_proba_one(x))

    def explain_one(self, x: Mapping[str, Any], label: Any = None, against: Any = None) -> Explanation:
        return self.model.explain_one(self.features(x), label, against)

    def predict_proba_many(self, X: Any) -> Any:
        return probabilities_like(X, self.model.classes, self._score(X))

    def predict_many(self, X: Any) -> Any:
        return labels_like(X, self.model.classes, self._score(X))

    def _score(self, X: Any) -> Floats:
        parts = [np.empty((0, len(self.model.classes)))]
        for events in self._read(X):
            raise_first({events.start + row: fault for row, fault in events.batch.faults.items()})
            parts.append(self.reader.score(self.model, events))
        return np.concatenate(parts)

    def _read(self, X: Any) -> Iterable[Events]:
        if isinstance(X, list | tuple):
            return self.reader.rows(X)
        frame = nw.from_native(X.reset_index(drop=True) if is_pandas_dataframe(X) else X, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            raise BadEvent(f"a batch must be a data frame or a list of events, not {type(X).__name__}")
        try:
            return self.reader.table(frame.to_arrow())
        except (TypeError, ValueError, OverflowError):  # Arrow holds no column of mixed types
            return self.reader.rows(frame.rows(named=True))


def probabilities_like(X: Any, classes: list[Any], probabilities: Floats) -> Any:
    if isinstance(X, list | tuple):
        return [dict(zip(classes, row, strict=True)) for row in probabilities.tolist()]
    return frames.table_like(X, classes, probabilities)


def labels_like(X: Any, classes: list[Any], probabilities: Floats) -> Any:
    best = probabilities.argmax(axis=1) if classes else np.zeros(len(probabilities), np.intp)
    labels = frames.series_like(X, classes or [None], best)
    return labels.tolist() if isinstance(X, list | tuple) else labels


def likeliest(probabilities: Mapping[Hashable, float]) -> Hashable | None:
    return max(probabilities, key=probabilities.__getitem__, default=None)


def prediction(probabilities: Mapping[Hashable, float], names: list[str] | None = None) -> dict[str, Any]:
    """A prediction as JSON holds it: the label keeps its type, and only the keys spell labels as text.

    `names` are those spellings, if the caller has them.

    >>> prediction({True: 0.75, False: 0.25})
    {'label': True, 'probabilities': {'true': 0.75, 'false': 0.25}}
    """
    spelled = dict(zip(names or map(spell, probabilities), probabilities.values()))  # noqa: B905
    return {"label": likeliest(probabilities), "probabilities": spelled}


def spell(label: Hashable) -> str:
    return str(label).lower() if isinstance(label, bool) else str(label)
