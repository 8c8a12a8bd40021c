"""River's naive Bayes classifiers, as settings of Bayou's model. Change the import and nothing else.

>>> model = MultinomialNB(alpha=1)
>>> model.learn_one({"free": 2, "prize": 1}, "spam")
>>> model.learn_one({"lunch": 1, "free": 1}, "ham")
>>> model.predict_one({"prize": 1})
'spam'
"""

from collections import Counter
from collections.abc import Container, Hashable
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from river.base import tags

from bayou_core import frames, limits, posterior, storage, values
from bayou_core.columns import Batch, Floats, raise_first
from bayou_core.encoding import Event, encode
from bayou_core.errors import BadEvent, BadSetting, brief
from bayou_core.explanation import Explanation
from bayou_core.families.classic import TERMS, Categories, Complement, Multinomial, Presence, TermMatrix
from bayou_core.families.numbers import Numbers
from bayou_core.families.scalars import Matrix
from bayou_core.model import BayesianNB, Features
from bayou_core.priors import Dirichlet
from bayou_core.spec import Spec

__all__ = ["BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB"]


class _RiverNB(BayesianNB):
    @property
    def class_counts(self) -> Any:
        return Counter(super().class_counts)

    def p_class(self, c: Any) -> float:
        counts = self.class_counts
        return float(counts[c] / sum(counts.values()))

    def p_class_many(self) -> Any:
        import pandas as pd

        return pd.DataFrame([{label: self.p_class(label) for label in self.classes}])

    def joint_log_likelihood(self, x: Features) -> dict[Any, float]:
        """log P(c) + log P(x | c) for each class."""
        likelihoods = posterior.log_likelihoods_one(self._statistics, self._encode_one(x))
        return dict(zip(self.classes, (likelihoods + self._log_prior()).tolist(), strict=True))

    def joint_log_likelihood_many(self, X: Any) -> Any:
        likelihoods = posterior.log_likelihoods(self._statistics, self._encode_to_score(X))
        return frames.table_like(X, self.classes, likelihoods.T + self._log_prior())

    def _log_prior(self) -> Floats | float:
        return posterior.log_prior(self._statistics)

    def _shape(self) -> object:
        return self._get_params()

    def dump(self) -> storage.Contents:
        _, plain, arrays = super().dump()
        kind = next(cls.__name__ for cls in type(self).__mro__ if cls.__module__ == __name__)
        return storage.Contents(kind, plain | {"settings": self._get_params()}, arrays)

    @classmethod
    def _from_settings(cls, plain: dict[str, Any]) -> Self:
        return cls(**plain)


class GaussianNB(_RiverNB):
    """Every feature is a Gaussian, scored by its Student-t predictive."""

    def __init__(self) -> None:
        self._begin(Spec(class_prior=0, default_kind="gaussian"))


class _Discrete(_RiverNB):
    _kind: ClassVar[str]
    _class_prior: ClassVar[float] = 0.0

    def __init__(self, alpha: float = 1.0) -> None:
        if not isinstance(alpha, Real) or not 0 <= alpha <= limits.WEIGHT:
            raise BadSetting(f"alpha must be a pseudo-count, 0 or more, not {brief(alpha)}")
        self.alpha: float = values.plain(alpha)
        prior = Dirichlet(max(alpha, 1 / limits.WEIGHT))  # No smoothing, yet never the logarithm of 0.
        self._begin(Spec(class_prior=self._class_prior, default_kind=self._kind, default_prior=prior))

    def _counts(self, feature: Hashable, token: Hashable, label: Any) -> tuple[float, float, int]:
        """A token's count in a class, the feature's total there, and its number of distinct tokens."""
        family: Any = self._statistics.family(self._kind)
        if feature not in family.fields:
            return 0.0, 0.0, 0
        known, column = family.fields[feature], self._statistics.classes.index.get(label)
        rows = [*family.find(feature, [token]), known.head]
        count, total = (0.0, 0.0) if column is None else family.cells[rows, column, 0].tolist()
        return count, total, len(known.rows)

    def _smoothed(self, feature: Hashable, token: Hashable, label: Any) -> float:
        count, total, distinct = self._counts(feature, token, label)
        return float((count + self.alpha) / (total + self.alpha * max(distinct, 1)))


class CategoricalNB(_Discrete):
    """Every feature is a category, with the pseudo-count `alpha` for each of its values."""

    _kind = Categories.name

    def p_feature_given_class(self, f: Hashable, v: Hashable, c: Any) -> float:
        return self._smoothed(f, v, c)


class _Terms(_Discrete):
    """A model whose whole event is one bag of terms."""

    def _encode_one(self, x: Features) -> Event:
        if not hasattr(x, "items"):
            raise BadEvent(f"an event must be a dict of features, not {brief(x)}")
        return {self._kind: {TERMS: self._term_counts(x)}}

    def _names(self) -> list[Container[Hashable]]:
        family: Any = self._statistics.family(self._kind)
        return [known.tokens for known in family.fields.values()]

    def _term_counts(self, x: Features) -> Any:
        return Multinomial.clean(self.spec, TERMS, x)

    def _encode(self, X: Any) -> Batch:
        sparse = X.sparse.to_coo() if hasattr(X, "sparse") and X.shape[1] else X
        if hasattr(sparse, "tocsr"):
            terms, counts = X.columns.tolist() if hasattr(X, "columns") else range(X.shape[1]), sparse.tocsr()
            if (found := self._counted(counts.data)) is not counts.data:
                counts = type(counts)((found, counts.indices, counts.indptr), counts.shape)
        else:
            batch = encode(_ALL_NUMBERS, *frames.read(X))
            raise_first(batch.faults)
            matrix: Any = batch.blocks.get("number") or Matrix([], np.zeros((batch.size, 0)))
            terms = matrix.names
            counts = found = self._counted(matrix.values)
        # Read as unsigned integers, numbers keep their order, but for negative ones and NaN, which come last.
        most = np.float64(limits.WEIGHT).view(np.uint64) if found.dtype.kind == "f" else 2**63 - 1
        if found.size and found.view(np.uint64).max() > most:
            found = np.nan_to_num(found, posinf=np.inf, neginf=-np.inf)
            counts = (
                found
                if found.ndim == 2
                else type(counts)((found, counts.indices, counts.indptr), counts.shape)
            )
            rows, columns = ((counts < 0) + (counts > limits.WEIGHT)).nonzero()
            if len(rows):
                cause = (
                    f"a count must be a number from 0 to {limits.WEIGHT:g}, not {counts[rows[0], columns[0]]}"
                )
                raise BadEvent(cause, terms[columns[0]], int(rows[0]))
        return Batch(counts.shape[0], {self._kind: TermMatrix(terms, counts)}, {})

    def _counted(self, found: Floats) -> Floats:
        return found if found.dtype == np.int64 else found.astype(np.float64, copy=False)

    def explain_one(self, x: Features, label: Any = None, against: Any = None) -> Explanation:
        def scores(terms: Features) -> Floats:
            return posterior.log_likelihoods_one(self._statistics, self._encode_one(terms))

        empty = scores({})
        terms = {term: scores({term: count}) - empty for term, count in x.items()}
        return Explanation.of(self.classes, empty + self._log_prior(), terms, label, against)


class MultinomialNB(_Terms):
    """An event is a dict of counts, as from `BagOfWords` or `TFIDF`, with `alpha` added to each."""

    _kind = Multinomial.name

    def _more_tags(self) -> set[str]:
        return {tags.POSITIVE_INPUT}

    @property
    def classes_(self) -> list[Any]:
        return self.classes

    @property
    def n_terms(self) -> int:
        return self._counts(TERMS, None, None)[2]

    def p_feature_given_class(self, f: Hashable, c: Any) -> float:
        return self._smoothed(TERMS, f, c)


class ComplementNB(_Terms):
    """As `MultinomialNB`, but a class is scored by how badly the others fit, which suits rare classes."""

    _kind = Complement.name
    _class_prior = limits.WEIGHT  # This method takes every class as equally likely.

    def _more_tags(self) -> set[str]:
        return {tags.POSITIVE_INPUT}

    def _log_prior(self) -> float:
        return 0.0


class BernoulliNB(_Terms):
    """Every feature is a flag, true above `true_threshold`. A known feature that is absent is false."""

    _kind = Presence.name

    def __init__(self, alpha: float = 1.0, true_threshold: float = 0.0) -> None:
        super().__init__(alpha)
        if not isinstance(true_threshold, Real) or not abs(true_threshold) <= limits.MAGNITUDE:
            raise BadSetting(f"true_threshold must be a finite number, not {brief(true_threshold)}")
        self.true_threshold: float = values.plain(true_threshold)

    def _term_counts(self, x: Features) -> Any:
        threshold = self.true_threshold
        if type(x) is dict and 0 <= threshold < 1 and {bool}.issuperset(map(type, x.values())):
            return x
        return {term: value > threshold for term, value in Numbers.clean_event(self.spec, x).items()}

    def _counted(self, found: Floats) -> Floats:
        return (found > self.true_threshold).astype(np.float64)

    def p_feature_given_class(self, f: Hashable, c: Any) -> float:
        return float((self._counts(TERMS, f, c)[0] + self.alpha) / (self.class_counts[c] + 2 * self.alpha))


_ALL_NUMBERS = Spec(default_kind="gaussian")
