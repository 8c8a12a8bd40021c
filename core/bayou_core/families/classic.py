"""The textbook discrete models as river has them, for `bayou.naive_bayes`.

They differ from Bayou's own families in one habit: a token never seen is scored as one of count 0.
"""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from bayou_core import limits
from bayou_core.columns import Codes, Floats, Rows
from bayou_core.families.base import Values
from bayou_core.families.categorical import Categorical
from bayou_core.families.text import Text
from bayou_core.families.token_kernels import ALPHA
from bayou_core.families.tokens import Bag, Bags, Tokens
from bayou_core.spec import Spec
from bayou_core.values import is_missing, weight

TERMS = "terms"
"""The one field of a model whose whole event is a bag of terms."""


class _ScoresUnseen(Tokens):
    def add_feature(self, name: Hashable) -> int:
        head = super().add_feature(name)
        (self.fields[name].unseen,) = self.add_rows(1, (head, self.meta[head, ALPHA], 0, 0, 0))
        return head

    def can_progress(self, block: Bags) -> bool:
        return False


class Categories(_ScoresUnseen, Categorical):
    name = "classic categorical"


class Multinomial(_ScoresUnseen, Text):
    """Every term named joins the vocabulary, even with a count of 0."""

    name = "classic multinomial"

    @classmethod
    def clean(cls, spec: Spec, name: Hashable, value: Any) -> Any:
        try:
            if min(value.values()) >= 0 and math.fsum(value.values()) <= limits.WEIGHT:
                return value if type(value) is dict else dict(value)
        except (TypeError, ValueError, OverflowError):
            pass
        return {
            term: weight(count, term, "a count") for term, count in value.items() if not is_missing(count)
        }

    def learned_codes(self, bag: Bag, classes: Codes) -> Rows:
        return np.arange(len(bag.tokens.values) if (classes >= 0).any() else 0)

    def score_one(self, values: Values, scores: Floats) -> None:
        rows, counts = self.packed(values, admit=False)
        if TERMS in self.fields:
            scores += np.frombuffer(counts) @ self.terms(np.frombuffer(rows, np.intp))


class Complement(Multinomial):
    """Rennie, Shih, Teevan and Karger, 2003: a class is scored by how badly all the others fit."""

    name = "classic complement"

    def terms(self, rows: Rows) -> Floats:
        known = self.fields[TERMS]
        counts = self.cells[np.append(rows, known.head), : len(self.classes), 0]
        others = counts.sum(axis=1, keepdims=True) - counts
        alpha = self.meta[known.head, ALPHA]
        return np.log((others[-1] + alpha * len(known.rows)) / (others[:-1] + alpha))  # type: ignore[no-any-return]


class Presence(Multinomial):
    """Each known term is a flag, and one that an event omits is false."""

    name = "classic bernoulli"
    _absent: tuple[int, Floats] = 0, np.zeros(0)

    def _log_chances(self, rows: Any) -> tuple[Floats, Floats]:
        alpha = self.meta[self.index[TERMS], ALPHA]
        ones, events = self.cells[rows, : len(self.classes), 0], self.classes.weights()
        total = events + 2 * alpha
        return np.log((ones + alpha) / total), np.log((np.maximum(events - ones, 0) + alpha) / total)

    def terms(self, rows: Rows) -> Floats:
        present, absent = self._log_chances(rows)
        return (present - absent) * (rows != self.fields[TERMS].unseen)[:, None]  # type: ignore[no-any-return]

    def _all_absent(self) -> Floats | float:
        if TERMS not in self.fields:
            return 0.0
        if self._absent[0] != self.classes.version:
            rows = np.fromiter(self.fields[TERMS].rows.values(), np.intp)
            self._absent = self.classes.version, self._log_chances(rows)[1].sum(axis=0)
        return self._absent[1]

    def score(self, block: Bags, scores: Floats) -> None:
        super().score(block, scores)
        scores += np.reshape(self._all_absent(), (-1, 1))

    def score_one(self, values: Values, scores: Floats) -> None:
        super().score_one(values, scores)
        scores += self._all_absent()
