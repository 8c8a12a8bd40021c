"""The textbook discrete models as river has them, for `bayou.naive_bayes`.

They differ from Bayou's own families in one habit: a token never seen is scored as one of count 0.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayou_core import limits
from bayou_core.columns import Codes, Floats, Rows, frozen
from bayou_core.families.base import Values
from bayou_core.families.categorical import Categorical
from bayou_core.families.text import Text
from bayou_core.families.token_kernels import ALPHA, combine, grouped, score_sparse
from bayou_core.families.tokens import Tokens
from bayou_core.jit import kernel, light
from bayou_core.spec import Spec
from bayou_core.values import is_missing, weight

TERMS = "terms"
"""The one field of a model whose whole event is a bag of terms."""


@dataclass(frozen=True, slots=True)
class TermMatrix:
    terms: Sequence[Hashable]
    counts: Any
    """[event, term], as an array or a scipy CSR matrix."""
    names: Sequence[Hashable] = (TERMS,)

    def take(self, rows: Rows) -> Self:
        return type(self)(self.terms, self.counts[rows])


class _ScoresUnseen(Tokens):
    def add_feature(self, name: Hashable) -> int:
        head = super().add_feature(name)
        (self.fields[name].unseen,) = self.add_rows(1, (head, self.meta[head, ALPHA], 0, 0, 0))
        return head

    def can_progress(self, block: Any) -> bool:
        return False


class Categories(_ScoresUnseen, Categorical):
    name = "classic categorical"


class Multinomial(_ScoresUnseen, Text):
    """Every term named joins the vocabulary, even with a count of 0."""

    name = "classic multinomial"
    # A stream's batches have the same columns, often far more than any one batch uses.
    _admitted: tuple[Sequence[Hashable], Rows] | None = None
    _scored: tuple[Sequence[Hashable], int, Floats] | None = None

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

    @classmethod
    def most_rows(cls, source: Any) -> int:
        return len(source.terms if isinstance(source, TermMatrix) else source[TERMS]) + 2

    def learn(self, block: Any, classes: Codes, weights: Floats) -> None:
        if not block.terms:
            return
        if not self._admitted or self._admitted[0] != block.terms:
            self._admitted = block.terms, np.array(self.admit(TERMS, block.terms), np.intp)
        counts, rows = block.counts, frozen(self._admitted[1])
        if isinstance(counts, np.ndarray):
            sums = np.zeros((len(self.classes), len(rows)))
            _sum_dense(sums, frozen(np.ascontiguousarray(counts)), classes, weights)
            combine(self.cells, self.meta, rows.copy(), np.arange(len(sums)), sums.T[..., None].copy())
        else:
            _learn_sparse(self.cells, self.index[TERMS], rows, *_arrays(counts), classes, weights)

    def __getstate__(self) -> dict[str, Any]:
        """The table is as large as the statistics, and quick to make again."""
        return vars(self) | {"_scored": None}

    def drop_rows(self, rows: list[int]) -> None:
        self._admitted = None
        super().drop_rows(rows)

    def score(self, block: Any, scores: Floats) -> None:
        if TERMS not in self.fields:
            return
        table = self._table(block.terms)
        if isinstance(block.counts, np.ndarray):
            scores += np.hstack(list(table))[:, : len(scores)].T @ block.counts.T
        else:
            score_sparse(table, *_arrays(block.counts), scores)

    def _table(self, terms: Sequence[Hashable]) -> Floats:
        scored, admitted = self._scored, self._admitted
        if not scored or scored[:2] != (terms, self.classes.version):
            rows = admitted[1] if admitted and admitted[0] == terms else self.find(TERMS, terms)
            table = grouped(self.terms(np.asarray(rows, np.intp)))
            self._scored = scored = terms, self.classes.version, table
        return scored[2]

    def score_one(self, values: Values, scores: Floats) -> None:
        rows, counts = self.packed(values, admit=False)
        if TERMS in self.fields:
            scores += np.frombuffer(counts).dot(self.terms(np.frombuffer(rows, np.intp)))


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
    _built: tuple[int, Floats, Floats] = 0, np.zeros(0), np.zeros(0)

    def _tables(self) -> tuple[int, Floats, Floats]:
        """The log likelihood of an event with every flag false, and what each row's flag adds if true."""
        if self._built[0] != self.classes.version:
            known, events = self.fields[TERMS], self.classes.weights()
            rows, alpha = np.fromiter(known.rows.values(), np.intp), self.meta[known.head, ALPHA]
            ones = self.cells[rows, : len(events), 0]
            zeros = np.maximum(events - ones, 0) + alpha
            gains = np.zeros((self.used, len(events)))
            gains[rows] = np.log((ones + alpha) / zeros)
            self._built = self.classes.version, np.log(zeros / (events + 2 * alpha)).sum(axis=0), gains
        return self._built

    def terms(self, rows: Rows) -> Floats:
        return self._tables()[2].take(rows, axis=0)

    def score(self, block: Any, scores: Floats) -> None:
        super().score(block, scores)
        if TERMS in self.fields:
            scores += self._tables()[1][:, None]

    def score_one(self, values: Values, scores: Floats) -> None:
        super().score_one(values, scores)
        if TERMS in self.fields:
            scores += self._tables()[1]


@kernel
def _sum_dense(sums: Floats, counts: Floats, classes: Codes, weights: Floats) -> None:
    for event in range(len(classes)):
        c, w = classes[event], weights[event] if len(weights) else 1.0
        for term in range(counts.shape[1] if c >= 0 else 0):
            sums[c, term] += w * counts[event, term]


def _arrays(counts: Any) -> tuple[Codes, Codes, Floats]:
    return frozen(counts.indptr), frozen(counts.indices), frozen(counts.data)


@light
def _learn_sparse(
    cells: Floats,
    head: int,
    rows: Rows,
    starts: Codes,
    terms: Codes,
    counts: Floats,
    classes: Codes,
    weights: Floats,
) -> None:
    for event in range(len(classes)):
        if classes[event] >= 0:
            c, w, total = np.uintp(classes[event]), weights[event] if len(weights) else 1.0, 0.0
            for k in range(np.uintp(starts[event]), np.uintp(starts[event + 1])):
                cells[np.uintp(rows[np.uintp(terms[k])]), c, 0] += w * counts[k]
                total += w * counts[k]
            cells[head, c, 0] += total
