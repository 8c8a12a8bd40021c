"""Text as word counts: a multinomial likelihood under a Dirichlet prior."""

import re
import unicodedata
from collections.abc import Hashable, Mapping
from itertools import chain, repeat
from typing import Any

import numpy as np

from bayou_core import limits
from bayou_core.columns import Coded, Faults
from bayou_core.errors import BadEvent, brief
from bayou_core.families.base import Part
from bayou_core.families.tokens import Bag, Bags, Tokens
from bayou_core.spec import Spec
from bayou_core.values import NUMBERS, is_missing, plain, weight

_WORD = re.compile(r"\w[\w-]*\w")
Document = list[Hashable] | dict[Hashable, float]


def words(text: str) -> list[Any]:
    """The words that river's `BagOfWords` finds: lower case, no accents, two characters or more.

    >>> words("Re-book a CAFÉ table?")
    ['re-book', 'cafe', 'table']
    """
    if not text.isascii():
        text = "".join(
            [char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char)]
        )
    return _WORD.findall(text.lower())


class Text(Tokens):
    name = "text"
    limit = limits.WORDS
    buckets = limits.WORD_BUCKETS
    pseudo_count = 0.5

    @classmethod
    def clean(cls, spec: Spec, name: Hashable, value: Any) -> Document:
        document = _document(value, name)
        if not (support := cls.support(spec, name)):
            return document
        if isinstance(document, dict):
            return {word: count for word, count in document.items() if word in support}
        return [word for word in document if word in support]

    @classmethod
    def block(cls, spec: Spec, size: int, parts: list[Part], faults: Faults) -> Bags:
        bags = []
        for name, column in cls.coded(parts):
            distinct = [*cls.clean_column(spec, name, column, faults), None]
            documents = [distinct[code] or () for code in column.codes.tolist()]
            events = np.repeat(
                np.arange(size, dtype=np.int32), np.fromiter(map(len, documents), np.intp, size)
            )
            counts = None
            if dict in set(map(type, distinct)):
                each = (d.values() if isinstance(d, dict) else repeat(1.0, len(d)) for d in documents)
                counts = np.fromiter(chain.from_iterable(each), np.float64, len(events))
            bags.append(Bag(name, Coded.of(list(chain.from_iterable(documents))), events, counts))
        return Bags(bags)


def _document(value: Any, name: Hashable) -> Document:
    if isinstance(value, (str, *NUMBERS)):
        return words(str(value))
    if isinstance(value, Mapping):
        present = (
            (word, count) for word, count in value.items() if word is not None and not is_missing(count)
        )
        counts = {word: weight(count, name, f"the count of {brief(word)}") for word, count in present}
        return {word: count for word, count in counts.items() if count}
    if not isinstance(value, list | tuple | set | frozenset | np.ndarray):
        raise BadEvent(f"must be text, a list of words or a dict of word counts, not {brief(value)}", name)
    if {str}.issuperset(map(type, value)):
        return list(value)
    document = [plain(word) for word in value if not is_missing(word)]
    for word in document:
        if not isinstance(word, str) and not (isinstance(word, tuple) and {str}.issuperset(map(type, word))):
            raise BadEvent(f"a list is read as words, and {brief(word)} is not a string", name)
    return document
