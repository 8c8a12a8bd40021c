"""What categories and words share: a row of counts per token, folded into buckets if there are too many."""

import hashlib
import zlib
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import compress, filterfalse
from struct import pack
from typing import Any, ClassVar

import numpy as np

from bayou_core import limits
from bayou_core.classes import Classes, Steps
from bayou_core.columns import Coded, Codes, Floats, Rows, frozen
from bayou_core.families import token_kernels as kernels
from bayou_core.families.bags import Bag, Bags
from bayou_core.families.base import MAP, Family, Part, Table, Values, never_learned, subtract
from bayou_core.families.token_kernels import ALPHA, DIRICHLET, DISTINCT, HEAD, POOLED, POOLED_BUCKETS, RULE
from bayou_core.priors import Dirichlet
from bayou_core.spec import Spec, hashable
from bayou_core.values import plain

_FLAGS = {"true": "1", "false": "0"}
_SLICE = 4096
"""Tokens merged at a time. No step then holds the GIL for long, so a scorer's callers are not stalled."""
_ONE = pack("d", 1)


@dataclass(frozen=True, slots=True)
class Counts:
    """How often each category or word was seen."""

    counts: dict[Hashable, float]
    folded: bool
    """Whether the field passed its limit, so that the keys are bucket numbers."""

    @property
    def n(self) -> float:
        return sum(self.counts.values())

    @property
    def mean(self) -> dict[Hashable, float]:
        """Each token's share, which is its maximum-likelihood estimate."""
        n = self.n
        return {token: count / n for token, count in self.counts.items()}


@dataclass(slots=True)
class Vocabulary:
    head: int
    unseen: int = -1
    """The row that scores a token never seen; -1 leaves the term out."""
    tokens: dict[Hashable, int] = field(default_factory=dict)
    buckets: dict[Hashable, int] | None = None
    """Takes the place of `tokens` once the field is folded."""

    @property
    def rows(self) -> dict[Hashable, int]:
        return self.tokens if self.buckets is None else self.buckets


class Tokens(Family[Bags]):
    meta_width = 5
    limit: ClassVar[int]
    buckets: ClassVar[int]
    pseudo_count: ClassVar[float | None]
    """Of each token when no prior is declared; None centres the prior on the pooled shares."""

    def __init__(self, spec: Spec, classes: Classes) -> None:
        super().__init__(spec, classes)
        self.fields: dict[Hashable, Vocabulary] = {}

    @staticmethod
    def support(spec: Spec, name: Hashable) -> dict[Hashable, float]:
        """The pseudo-counts of a prior that fixes the field's tokens."""
        prior = spec.prior(name)
        return prior.counts if isinstance(prior, Dirichlet) else {}

    @staticmethod
    def coded(parts: list[Part]) -> Iterator[tuple[Hashable, Coded]]:
        for names, values in parts:
            yield from zip(
                names, [values] if isinstance(values, Coded) else Coded.of_columns(values), strict=True
            )

    def add_feature(self, name: Hashable) -> int:
        prior, support = self.spec.prior(name), self.support(self.spec, name)
        alpha = self.pseudo_count and self.pseudo_count + (self.level == MAP)
        if isinstance(prior, Dirichlet):
            alpha = 1.0 if isinstance(prior.alpha, dict) else prior.alpha
        (head,) = self.add_rows(1, (0, alpha or 0, DIRICHLET if alpha else POOLED, 0, sum(support.values())))
        self.meta[head, HEAD] = self.index[plain(name)] = head
        self.fields[plain(name)] = Vocabulary(head)
        if support:
            tokens = sorted(support, key=repr)
            rows = self._place(self.fields[name], list(map(_shorten, tokens)))
            self.meta[rows, ALPHA] = [support[token] for token in tokens]
        return head

    # Tokens to rows

    @staticmethod
    def twin(token: Hashable) -> Hashable | None:
        """Another spelling of the same token, if there is one."""
        return None

    def _key(self, known: Vocabulary, token: Hashable) -> Hashable:
        token = _shorten(token)
        if known.buckets is not None:
            return _hash(token) % self.buckets
        return twin if (twin := self.twin(token)) in known.tokens and token not in known.tokens else token

    def find(self, name: Hashable, tokens: Collection[Hashable]) -> list[int]:
        if (known := self.fields.get(name)) is None:
            return [-1] * len(tokens)
        try:
            return list(map(known.tokens.__getitem__, tokens))
        except KeyError:
            rows = known.tokens
            return [
                rows[t] if t in rows else known.rows.get(self._key(known, t), known.unseen) for t in tokens
            ]

    def admit(self, name: Hashable, tokens: Collection[Hashable], are_buckets: bool = False) -> list[int]:
        """Each token's row, made if need be."""
        if name not in self.fields:
            if not tokens:
                return []
            self.add_feature(name)
        known = self.fields[name]
        if are_buckets:
            self._fold(known)
            return self._place(known, list(tokens))
        rows: list[Any] = list(map(known.tokens.get, tokens))
        if None not in rows:
            return rows
        new = list(filterfalse(known.tokens.__contains__, tokens))
        keys = list(map(_shorten, new))
        if known.buckets is None:
            self.unify(known, keys)
            if self._overflows(known, keys):
                self._fold(known)
                return self.admit(name, tokens)
        else:
            keys = [_hash(key) % self.buckets for key in keys]
        placed = self._place(known, keys)
        if len(placed) == len(rows):
            return placed
        at = -1
        for row in placed:
            rows[at := rows.index(None, at + 1)] = row
        return rows

    def unify(self, known: Vocabulary, keys: list[Hashable]) -> None:
        """Respell each new key whose twin came first."""

    def _overflows(self, known: Vocabulary, keys: Collection[Hashable]) -> bool:
        room = self.limit - len(known.tokens)
        return len(keys) > room and len({key for key in keys if key not in known.tokens}) > room

    def _place(self, known: Vocabulary, keys: list[Hashable]) -> list[int]:
        rows = known.rows
        if new := dict.fromkeys(filterfalse(rows.__contains__, keys)):
            meta = known.head, self.meta[known.head, ALPHA], 0, 0, 0
            rows.update(zip(new, added := self.add_rows(len(new), meta), strict=True))
            self.meta[known.head, DISTINCT] = len(rows)
            if len(new) == len(keys):
                return added
        return list(map(rows.__getitem__, keys))

    def _fold(self, known: Vocabulary) -> None:
        """The buckets hold what they would had the field been hashed from its first event."""
        if known.buckets is not None:
            return
        tokens, known.buckets = dict(known.tokens), {}
        known.tokens.clear()
        cells = self.cells[list(tokens.values())]
        self.drop_rows(list(tokens.values()))
        rows = self._place(known, [_hash(token) % self.buckets for token in tokens])
        np.add.at(self.cells, np.array(rows, np.intp), cells)
        if self.meta[known.head, RULE] == POOLED:
            self.meta[known.head, RULE] = POOLED_BUCKETS

    def packed(self, values: Values, admit: bool) -> tuple[bytes, bytes]:
        """One event's rows and counts, from a list of tokens or a dict of counts per field."""
        rows = counts = b""
        for name, bag in values.items():
            rows += pack(f"{len(bag)}n", *(self.admit(name, bag) if admit else self.find(name, bag)))
            counts += pack(f"{len(bag)}d", *bag.values()) if isinstance(bag, dict) else _ONE * len(bag)
        return rows, counts

    # Learning and scoring

    def learn(self, block: Bags, classes: Codes, weights: Floats) -> None:
        for bag in block.bags:
            if (rows := self._admit_learned(bag, classes)) is not None:
                kernels.learn(self.cells, self.index[bag.name], rows, bag.entries, classes, weights)

    def _admit_learned(self, bag: Bag, classes: Codes) -> Rows | None:
        tokens = bag.tokens.values
        used = kernels.learned_codes(*bag.entries[:2], classes, len(tokens)).nonzero()[0]
        if not len(used):
            return None
        rows = np.zeros(len(tokens), np.intp)
        rows[used] = self.admit(bag.name, list(map(tokens.__getitem__, used.tolist())))
        return rows

    def learn_one(self, values: Values, column: int, weight: float) -> None:
        rows, counts = self.packed(values, admit=True)
        kernels.learn_one(self.cells, self.meta, rows, counts, column, weight)

    def terms(self, rows: Rows) -> Floats:
        return kernels.terms(
            self.cells, self.meta, frozen(rows), len(self.classes), self.classes.fade, self.level
        )

    def score(self, block: Bags, scores: Floats) -> None:
        for bag in block.bags:
            if bag.name in self.fields:
                rows = np.array(self.find(bag.name, bag.tokens.values), np.intp)
                kernels.score(kernels.grouped(self.terms(rows)), bag.entries, scores)

    def score_one(self, values: Values, scores: Floats) -> None:
        rows, counts = self.packed(values, admit=False)
        kernels.score_one(self.cells, self.meta, rows, counts, self.classes.fade, self.level, scores)

    def can_progress(self, block: Bags) -> bool:
        fields = ((bag, self.fields.get(bag.name) or Vocabulary(-1)) for bag in block.bags)
        return not any(
            known.buckets is None and self._overflows(known, bag.tokens.values) for bag, known in fields
        )

    def progress(self, block: Bags, steps: Steps, scores: Floats) -> None:
        for bag in block.bags:
            fresh = np.array(self.find(bag.name, bag.tokens.values), np.intp) < 0
            distinct = len(self.fields[bag.name].rows) if bag.name in self.fields else 0
            self._admit_learned(bag, steps[0])
            if bag.name in self.fields:
                head, rows = self.index[bag.name], np.array(self.find(bag.name, bag.tokens.values), np.intp)
                unseen = np.zeros(len(self.cells), np.bool_)
                unseen[rows[fresh & (rows >= 0)]] = True
                self.meta[head, DISTINCT] = distinct
                kernels.progress(
                    self.cells, self.meta, head, rows, unseen, bag.entries, steps, self.level, scores
                )

    # Merging and unlearning

    def table(self) -> Table:
        keys = [(name, known.buckets is not None, list(known.rows)) for name, known in self.fields.items()]
        rows = [row for known in self.fields.values() for row in known.rows.values()]
        return Table(keys, self.cells[rows, : len(self.classes)])

    def absorb(self, table: Table, columns: Rows) -> None:
        done = 0
        for name, folded, tokens in table.keys:
            for start in range(0, len(tokens) or 1, _SLICE):
                rows = np.array(self.admit(name, tokens[start : start + _SLICE], folded), np.intp)
                cells, done = np.array(table.cells[done : done + len(rows)], order="C"), done + len(rows)
                kernels.combine(self.cells, self.meta, rows, columns, cells)

    def without(self, table: Table, columns: Rows) -> Callable[[], None]:
        held: list[tuple[Hashable, Hashable, int]] = []
        counted = table.cells.any(axis=(1, 2))
        is_counted = iter(np.ravel(counted))
        for name, folded, tokens in table.keys:
            known = self.fields.get(name) or Vocabulary(-1)
            for token in compress(tokens, is_counted):
                key = token if folded else self._key(known, token)
                if key not in known.rows or (folded and known.buckets is None):
                    raise never_learned(name)
                held.append((name, key, known.rows[key]))
        owners = {row: name for name, _, row in held} | {self.index[name]: name for name, _, _ in held}
        places = {row: place for place, row in enumerate(owners)}
        part = np.zeros((len(owners), len(columns), 1))
        for (name, _, row), cells in zip(held, table.cells[counted], strict=True):
            part[[places[row], places[self.index[name]]]] += cells
        where = np.ix_(np.array(list(owners), np.intp), columns)
        left = subtract(self.cells[where], part, list(owners.values()))

        def commit() -> None:
            self.cells[where] = left
            for name, key, row in dict.fromkeys(held):
                if not self.cells[row].any() and not self.support(self.spec, name):
                    self._forget(name, key)

        return commit

    def _forget(self, name: Hashable, key: Hashable) -> None:
        known = self.fields[name]
        self.drop_rows([known.rows.pop(key)])
        self.meta[known.head, DISTINCT] = len(known.rows)
        if not known.rows and name not in self.spec.priors:
            del self.fields[name]
            self.drop_rows([row for row in (self.index.pop(name), known.unseen) if row >= 0])

    @classmethod
    def check(cls, table: Table) -> Table:
        keys = []
        for name, folded, tokens in table.keys:
            types = set(map(type, tokens))
            if not isinstance(tokens, list) or (folded and not set(tokens) <= set(range(cls.buckets))):
                raise ValueError("a vocabulary is unsound")
            keys.append(
                (hashable(name), bool(folded), list(map(hashable, tokens)) if list in types else tokens)
            )
        if sum(len(tokens) for _, _, tokens in keys) != len(table.cells):
            raise ValueError("the tokens do not match their counts")
        return Table(keys, table.cells)

    def growth(self, table: Table) -> tuple[int, int]:
        rows = 0
        for name, folded, tokens in table.keys:
            known = self.fields.get(name) or Vocabulary(-1)
            rehash = known.buckets is not None and not folded
            keys = {self._key(known, token) for token in tokens} if rehash else tokens
            rows += sum(key not in known.rows for key in keys) + (known.head < 0)
        return sum(name not in self.fields for name, _, _ in table.keys), rows

    @classmethod
    def most_rows(cls, source: Bags | Values) -> int:
        if isinstance(source, Bags):
            return sum(min(len(bag.tokens.values), cls.limit) + 1 for bag in source.bags)
        return sum(map(len, source.values())) + len(source)

    # Looking inside

    def kind(self, name: Hashable) -> str:
        return self.name

    def summary(self, name: Hashable, column: int | None) -> Counts:
        known = self.fields[name]
        cells = self.now(list(known.rows.values()))[..., 0]
        counts = (cells.sum(axis=1) if column is None else cells[:, column]).tolist()
        seen = {token: count for token, count in zip(known.rows, counts, strict=True) if count}
        return Counts(seen, known.buckets is not None)

    def _dirichlet(self, name: Hashable, column: int | None, raised: bool = False) -> Dirichlet:
        known, shared = self.fields[name], self.classes
        counts = {} if column is None else self.summary(name, column).counts
        alphas = {
            token: kernels.pseudo_counts(self.cells, self.meta, row, len(shared), shared.fade)[0]
            + counts.get(token, 0.0)
            + raised
            for token, row in known.rows.items()
        }
        return Dirichlet(alphas or float(self.meta[known.head, ALPHA]))

    def distribution(self, name: Hashable, column: int | None) -> Dirichlet:
        return self._dirichlet(
            name, column, self.level == MAP and self.meta[self.index[name], RULE] != DIRICHLET
        )

    def log_evidence(self, name: Hashable) -> float:
        if not self.fields[name].rows:
            return 0.0
        prior = self._dirichlet(name, None).log_normaliser
        return sum(
            self._dirichlet(name, column).log_normaliser - prior for column in range(len(self.classes))
        )


def _shorten(token: Hashable) -> Hashable:
    token = token if type(token) is str else plain(token)
    if isinstance(token, str) and len(token) > limits.TOKEN_LENGTH:
        return f"{token[:40]}…{hashlib.sha256(token.encode(errors='surrogatepass')).hexdigest()[:32]}"
    return token


def _hash(token: Any) -> int:
    """The same in every process, which `hash` is not, and for tokens that are equal or twins."""
    if isinstance(token, int | float) and token % 1 == 0:
        token = int(token)
    text = _FLAGS.get(token, token) if isinstance(token, str) else repr(token)
    return zlib.crc32(text.encode(errors="surrogatepass"))
