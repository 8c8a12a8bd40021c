"""One value out of many, such as a country: a categorical likelihood under a Dirichlet prior."""

import json
import re
from collections.abc import Hashable
from itertools import chain
from struct import pack
from typing import Any

import numpy as np

from bayou_core import limits
from bayou_core.columns import Coded, Faults, Floats
from bayou_core.errors import BadEvent, brief
from bayou_core.families import token_kernels
from bayou_core.families.bags import Bag, Bags
from bayou_core.families.base import Part, Values
from bayou_core.families.tokens import Tokens, Vocabulary
from bayou_core.spec import Spec
from bayou_core.values import NUMBERS, key, number, spelling

_CHUNK = 16_000
_SPELLS_VALUE = re.compile(r"true|false|-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?(e-[0-9]+)?").fullmatch
_PLAIN = frozenset({str, bool, int})


class Categorical(Tokens):
    name = "categorical"
    limit = limits.CATEGORIES
    buckets = limits.CATEGORY_BUCKETS
    pseudo_count = None

    @staticmethod
    def twin(token: Hashable) -> Hashable | None:
        """5 and "5" are one category, as are True and "true": a file spells them so, and a frame does not."""
        if isinstance(token, int | float):
            return spelling(token)
        if not isinstance(token, str) or not _SPELLS_VALUE(token):
            return None
        value: Hashable = json.loads(token)
        return value if Categorical.twin(value) == token else None

    def unify(self, known: Vocabulary, keys: list[Hashable]) -> None:
        new = set()
        for at, twin in enumerate(map(self.twin, keys)):
            if twin is not None:
                if twin in known.tokens or twin in new:
                    keys[at] = twin
                new.add(keys[at])

    @classmethod
    def clean(cls, spec: Spec, name: Hashable, value: Any) -> Hashable:
        if isinstance(value, NUMBERS):
            number(value, name)
        category = key(value, "a category", name)
        if (support := cls.support(spec, name)) and support.keys().isdisjoint((category, cls.twin(category))):
            raise BadEvent(f"{brief(value)} is not among its prior's values, {brief(list(support))}", name)
        return category

    @classmethod
    def clean_event(cls, spec: Spec, values: Values) -> Values:
        if not spec.priors and _PLAIN.issuperset(map(type, values.values())):
            return values
        return super().clean_event(spec, values)

    @classmethod
    def block(cls, spec: Spec, size: int, parts: list[Part], faults: Faults) -> Bags:
        bags = []
        for name, column in cls.coded(parts):
            if cls.support(spec, name) or not _PLAIN.issuperset(map(type, column.values)):
                cleaned = cls.clean_column(spec, name, column, faults)
                if None in cleaned:
                    kept = Coded.of(cleaned)
                    column = Coded(kept.values, column.recode(kept.codes))
            bags.append(Bag(name, column))
        return Bags(bags)

    def packed(self, values: Values, admit: bool) -> tuple[bytes, bytes]:
        fields = self.fields
        try:
            rows = [fields[name].tokens[value] for name, value in values.items()]
        except KeyError:
            look_up = self.admit if admit else self.find
            rows = [
                fields[name].tokens[value]
                if name in fields and value in fields[name].tokens
                else look_up(name, (value,))[0]
                for name, value in values.items()
            ]
        return pack(f"{len(rows)}n", *rows), b""

    def score(self, block: Bags, scores: Floats) -> None:
        if not (bags := [bag for bag in block.bags if bag.name in self.fields]):
            return
        rows = [[-1, *self.find(bag.name, bag.tokens.values)] for bag in bags]
        table = token_kernels.grouped(self.terms(np.fromiter(chain.from_iterable(rows), np.intp)))
        starts = np.cumsum([1, *map(len, rows[:-1])])
        for first in range(0, scores.shape[1], _CHUNK):
            codes = np.concatenate([bag.tokens.codes[first : first + _CHUNK] for bag in bags])
            token_kernels.score_fields(table, starts, codes.reshape(len(bags), -1), first, scores)

    @classmethod
    def most_rows(cls, source: Bags | Values) -> int:
        return super().most_rows(source) if isinstance(source, Bags) else 2 * len(source)
