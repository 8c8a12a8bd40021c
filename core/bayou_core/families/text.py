"""Text as word counts: a multinomial likelihood under a Dirichlet prior."""

import re
import unicodedata
from collections.abc import Hashable, Mapping
from itertools import chain, repeat
from typing import Any

import numpy as np

from bayou_core import limits
from bayou_core.columns import Coded, Faults, arrow_dictionary
from bayou_core.errors import BadEvent, brief
from bayou_core.families.bags import Bag, Bags
from bayou_core.families.base import Part
from bayou_core.families.tokens import Tokens
from bayou_core.spec import Spec
from bayou_core.values import NUMBERS, is_missing, plain, weight

Document = list[Hashable] | dict[Hashable, float]

_FEW = 16
"""Texts that are quicker to split in Python than to hand to Arrow."""
_GAPS = re.compile(r"[^\w-]+")
_ASCII_GAPS = bytes(32 if _GAPS.match(chr(byte)) else ord(chr(byte).lower()) for byte in range(128))
_ASCII_GAPS += bytes(range(128, 256))


def words(text: str) -> list[Any]:
    """The words that river's `BagOfWords` finds: lower case, no accents, two characters or more.

    >>> words("Re-book a CAFÉ table?")
    ['re-book', 'cafe', 'table']
    """
    return [word for chunk in _spaced(text).decode().split() if len(word := chunk.strip("-")) > 1]


def _spaced(text: str) -> bytes:
    """Lower case without accents, and a space for all that cannot be part of a word."""
    if text.isascii():
        return text.encode().translate(_ASCII_GAPS)
    text = "".join([char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char)])
    return _GAPS.sub(" ", text.lower()).encode()


def _bag_of_texts(name: Hashable, column: Coded) -> Bag:
    """`words` for a whole column, with no Python object per word."""
    import pyarrow as pa
    import pyarrow.compute as pc

    # ASCII texts are spaced all at once, which changes nothing in those that were spaced one by one.
    texts = pa.array(
        [text if text.isascii() else _spaced(text) for text in [*column.values, ""]], pa.large_binary()
    )
    _, offsets, data = texts.buffers()
    texts = pa.LargeStringArray.from_buffers(
        len(texts), offsets, pa.py_buffer(bytes(data).translate(_ASCII_GAPS))
    )
    lists = pc.ascii_split_whitespace(texts.take(np.where(column.codes < 0, len(texts) - 1, column.codes)))
    chunks, codes = arrow_dictionary(lists.flatten())
    trimmed = pc.ascii_trim(chunks, "-")
    kept = pc.greater(pc.utf8_length(trimmed), 1).to_numpy(zero_copy_only=False)
    codes = Coded((), codes).recode(np.where(kept, np.cumsum(kept) - 1, -1))
    events = np.repeat(np.arange(len(column), dtype=np.int32), np.diff(lists.offsets))
    return Bag(name, Coded(trimmed.filter(kept).to_numpy(zero_copy_only=False).tolist(), codes), events)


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
            if size > _FEW and not cls.support(spec, name) and {str}.issuperset(map(type, column.values)):
                bags.append(_bag_of_texts(name, column))
                continue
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
