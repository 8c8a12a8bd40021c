"""The model as a scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, column_or_1d, validate_data

from bayou_core.columns import Floats
from bayou_core.errors import BadEvent, brief
from bayou_core.model import BayesianNB
from bayou_core.priors import Prior


class BayesianNBClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`BayesianNB` behind `fit`, `partial_fit` and `predict_proba`; the model itself is `model_`.

    A data frame may mix numbers, flags, categories and text. `kinds` and `priors` are keyed by its
    column names, or by position for an array.

    >>> estimator = BayesianNBClassifier().fit([[0.1], [0.3], [4.2], [4.4]], ["a", "a", "b", "b"])
    >>> estimator.predict([[4.0]]).tolist()
    ['b']
    """

    def __init__(
        self,
        kinds: Mapping[Any, str] | None = None,
        priors: Mapping[Any, Prior] | None = None,
        class_prior: float = 1.0,
        inference: str = "predictive",
        half_life: float | None = None,
    ) -> None:
        self.kinds = kinds
        self.priors = priors
        self.class_prior = class_prior
        self.inference = inference
        self.half_life = half_life

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._learn(X, y, None, sample_weight, first=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """`classes` is optional: a new class may come in any call. One not yet learned has probability 0."""
        return self._learn(X, y, classes, sample_weight, first=not hasattr(self, "model_"))

    def _learn(self, X: Any, y: Any, classes: Any, weights: Any, first: bool) -> Self:
        if y is None:
            raise BadEvent(f"{brief(self)} requires y to be passed, but the target y is None")
        X, y = self._features(X, first), column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        known = unique_labels(y, *([] if classes is None else [classes]), *([] if first else [self.classes_]))
        model: BayesianNB = BayesianNB(**self.get_params()) if first else self.model_
        model.learn_many(
            X, y, None if weights is None else _check_sample_weight(weights, y, dtype=np.float64)
        )
        self.model_: BayesianNB = model
        self.classes_: Any = known
        return self

    def _features(self, X: Any, first: bool) -> Any:
        """A frame goes to the model as it is, so that its columns keep their types."""
        named = hasattr(X, "columns") and (first or hasattr(self, "feature_names_in_"))
        X = validate_data(self, X, reset=first, skip_check_array=named, **({} if named else _ARRAY))
        if not first and not named and hasattr(self, "feature_names_in_"):
            return [dict(zip(self.feature_names_in_, row, strict=True)) for row in X.tolist()]
        return X if hasattr(self, "feature_names_in_") else np.asarray(X)

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self, "model_")
        learned = np.asarray(self.model_.predict_proba_many(self._features(X, first=False)))
        probabilities = np.zeros((len(learned), len(self.classes_)))
        probabilities[:, np.searchsorted(self.classes_, self.model_.classes)] = learned
        return probabilities

    def predict_log_proba(self, X: Any) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> Any:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


_ARRAY = {"dtype": None, "ensure_all_finite": False}
