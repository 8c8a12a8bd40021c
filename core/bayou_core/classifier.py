"""What Bayou's classifiers share: river's batch interface, on top of `learn_batch` and `score_batch`."""

import os
from abc import abstractmethod
from collections.abc import Container, Hashable, Mapping
from typing import Any, Self

import numpy as np
from river import base

from bayou_core import frames, screening, storage, values
from bayou_core.columns import Batch, Coded, Faults, Floats, raise_first
from bayou_core.encoding import encode
from bayou_core.errors import BadEvent
from bayou_core.explanation import Explanation
from bayou_core.spec import Spec


class Classifier(base.Classifier):
    spec: Spec

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    @abstractmethod
    def classes(self) -> list[Any]:
        """The labels, in the order first learned, which is the order of a batch's columns."""

    @property
    @abstractmethod
    def revision(self) -> int:
        """Changes whenever the model does, for callers that cache what they derive from it."""

    @abstractmethod
    def learn_batch(
        self,
        batch: Batch,
        labels: Coded,
        weights: Floats | None = None,
        times: Floats | None = None,
        *,
        atomic: bool = False,
    ) -> Faults:
        """Learn each labelled row that is sound, and return the others with their causes.

        With `atomic`, raise the first cause instead and learn nothing.
        """

    @abstractmethod
    def score_batch(self, batch: Batch) -> Floats:
        """Probabilities as [event, class]. A faulty value counts as missing, so check `batch.faults`."""

    @abstractmethod
    def progressive_batch(
        self, batch: Batch, labels: Coded, weights: Floats | None = None, times: Floats | None = None
    ) -> tuple[Floats, Faults]:
        """Test, then train: `learn_batch`, and each row's probabilities from just before it was learned.

        A class that had not been seen by then has NaN.
        """

    @abstractmethod
    def explain_one(self, x: Mapping[Any, Any], label: Any = None, against: Any = None) -> Explanation: ...

    @abstractmethod
    def dump(self) -> storage.Contents: ...

    @classmethod
    @abstractmethod
    def restore(cls, contents: storage.Contents) -> Self:
        """The inverse of `dump`. The contents are not to be trusted."""

    def learn_many(self, X: Any, y: Any, w: Any = None, t: Any = None) -> None:
        """Learn a pandas, polars or pyarrow frame, an array or a list of dicts: all of it, or none.

        `w` is a weight for each event or one for all, and `t` likewise a time.
        """
        batch, labels = self._encode(X), frames.coded(y)
        if len(labels) and labels.codes.min() < 0:
            raise BadEvent("the label is missing", row=int(labels.codes.argmin()))
        weights, times = _floats(w, batch.size, values.weight), _floats(t, batch.size, screening.seconds)
        self.learn_batch(batch, labels, weights, times, atomic=True)

    def predict_proba_many(self, X: Any) -> Any:
        """One column per class, in the caller's kind of frame; for an array, in the order of `classes`."""
        return frames.table_like(X, self.classes, self.score_batch(self._encode_to_score(X)))

    def predict_many(self, X: Any) -> Any:
        batch = self._encode_to_score(X)
        if not self.classes:
            return frames.series_like(X, [None], np.zeros(batch.size, np.intp))
        return frames.series_like(X, self.classes, self.score_batch(batch).argmax(axis=1))

    def _encode(self, X: Any) -> Batch:
        batch = encode(self.spec, *frames.read(X))
        raise_first(batch.faults)
        return batch

    def _encode_to_score(self, X: Any) -> Batch:
        """An array given to a model of named features would match none, and get the class prior."""
        batch, known = self._encode(X), self._names()
        positional = isinstance(X, np.ndarray) or hasattr(X, "tocsr")
        if positional and any(known) and not any(j in names for j in range(X.shape[1]) for names in known):
            raise BadEvent(
                "the model's features have names, and an array has none: pass a data frame or dicts"
            )
        return batch

    @abstractmethod
    def _names(self) -> list[Container[Hashable]]:
        """The names that a batch's columns are matched to."""

    def debug_one(self, x: Mapping[Any, Any]) -> str:
        """`explain_one` as a table."""
        return str(self.explain_one(x))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file for `bayou.load`. A crash leaves the old file or the new one, never a part."""
        storage.save(self, path)


def _floats(given: Any, size: int, convert: Any) -> Floats | None:
    if given is None:
        return None
    if np.ndim(given) == 0:
        return np.full(size, convert(given))
    column = frames.column(given)
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return column.astype(np.float64, copy=False)
    if isinstance(column, Coded):
        column = [column.values[code] if code >= 0 else None for code in column.codes.tolist()]
    return np.fromiter(map(convert, column), np.float64, len(column))
