"""The peers' models behind river's interface, so that one loop can drive both sides."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from river import base, naive_bayes


class Sklearn:
    """A scikit-learn estimator, and what turns the caller's batch into its input."""

    def __init__(self, estimator: Any, classes: int, convert: Callable[[Any], Any] | None = None) -> None:
        self.estimator, self.convert = estimator, convert
        self._untold: Any = np.arange(classes)

    def learn_many(self, X: Any, y: Any) -> None:
        self.estimator.partial_fit(self.convert(X) if self.convert else X, y, classes=self._untold)
        self._untold = None

    def predict_proba_many(self, X: Any) -> Any:
        return self.estimator.predict_proba(self.convert(X) if self.convert else X)


class RiverOnArrays:
    """River's batches must be frames, so an array is wrapped, without a copy."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def learn_many(self, X: Any, y: Any) -> None:
        self.model.learn_many(pd.DataFrame(X, copy=False), pd.Series(y, copy=False))

    def predict_proba_many(self, X: Any) -> Any:
        return self.model.predict_proba_many(pd.DataFrame(X, copy=False))


class RiverMixed(base.Classifier):
    """River has no naive Bayes for mixed types, so its users join two."""

    def __init__(self) -> None:
        self.numbers, self.categories = naive_bayes.GaussianNB(), naive_bayes.CategoricalNB()

    def learn_one(self, x: dict[str, Any], y: Any) -> None:
        numbers, categories = _split(x)
        self.numbers.learn_one(numbers, y)
        self.categories.learn_one(categories, y)

    def predict_proba_one(self, x: dict[str, Any], **kwargs: Any) -> dict[Any, float]:
        numbers, categories = _split(x)
        logs = self.numbers.joint_log_likelihood(numbers)
        for label, log in self.categories.joint_log_likelihood(categories).items():
            logs[label] += log - math.log(self.numbers.p_class(label))
        best = max(logs.values(), default=0.0)
        odds = {label: math.exp(log - best) for label, log in logs.items()}
        total = sum(odds.values())
        return {label: each / total for label, each in odds.items()}


def _split(x: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    numbers, categories = {}, {}
    for name, value in x.items():
        (categories if type(value) in (str, bool) else numbers)[name] = value
    return numbers, categories


def category_codes(frame: pd.DataFrame) -> Any:
    return np.array([column.array.codes for _, column in frame.items()]).T


def string_codes(values: Sequence[str]) -> Callable[[pd.DataFrame], Any]:
    """Several times quicker than `OrdinalEncoder`, given all the values in advance."""
    index = pd.Index(values)

    def convert(frame: pd.DataFrame) -> Any:
        factorised = (column.factorize() for _, column in frame.items())
        return np.array([index.get_indexer(found)[codes] for codes, found in factorised]).T

    return convert
