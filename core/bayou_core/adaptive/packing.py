"""Encoded events to the two buffers that the kernel reads: quicker to make than a dozen small arrays.

floats: class, weight and time by event | numbers by event | tokens' counts
ints: events, numbers, fields | slots | families | twins | offsets | tokens' rows
"""

import math
from collections.abc import Hashable, Iterator
from itertools import repeat
from struct import Struct, error, pack
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayou_core.adaptive.state import CLASS_PRIOR, JOINT, UNKNOWN
from bayou_core.columns import Batch, Coded, Codes, Floats
from bayou_core.encoding import Event
from bayou_core.families.bags import Bag

if TYPE_CHECKING:
    from bayou_core.adaptive.bank import Bank

Packed = tuple[bytes, bytes, int, int]
"""The floats, the ints, and how many numbers and token fields each event has."""
FIELDS = {"categorical": 0, "text": 1}
NO_LESSON = (-1, 0.0, math.nan)


def ordered(event: Event) -> list[Hashable]:
    """The names of an event's terms."""
    return [
        name
        for tokens in (0, 1)
        for family in event
        if (family in FIELDS) == tokens
        for name in event[family]
    ]


def pack_one(bank: "Bank", event: Event, lesson: tuple[int, float, float] = NO_LESSON) -> Packed:
    """`lesson` is the class, weight and time. With a class, new features and tokens are admitted."""
    learning = lesson[0] >= 0
    if learning and not all(bank.slots[family].keys() >= values.keys() for family, values in event.items()):
        bank.admit(
            [
                (0, family, name)
                for family in event
                for name, value in event[family].items()
                if _holds(family, value)
            ]
        )
    numbers: list[float] = []
    slots: list[int] = []
    fields: list[int] = []
    families: list[int] = []
    offsets, rows, counts = [0], list[int](), list[float]()
    for family, values in event.items():
        found = map(bank.slots[family].get, values, repeat(UNKNOWN))
        if family not in FIELDS:
            numbers += values.values()
            slots += found
            continue
        fields += found
        families += repeat(FIELDS[family], len(values))
        vocabulary = bank.vocabularies[FIELDS[family]]
        look_up = vocabulary.reserve if learning else vocabulary.find
        for name, value in values.items():
            tokens = value if family == "text" else (value,)
            rows += look_up(name, tokens)
            counts += tokens.values() if isinstance(tokens, dict) else repeat(1.0, len(tokens))
            offsets.append(len(rows))
    floats = [*lesson, *numbers, *counts]
    ints = [1, len(numbers), len(fields), *slots, *fields, CLASS_PRIOR, JOINT, *families]
    ints += [*repeat(-1, len(fields)), *offsets, *rows]
    return pack(f"{len(floats)}d", *floats), pack(f"{len(ints)}n", *ints), len(numbers), len(fields)


class Shape:
    """The short way for the commonest stream: dicts of numbers with the same keys as the one before."""

    def __init__(self, names: tuple[Hashable, ...] = (), ints: bytes = b"") -> None:
        self.names, self.ints = names, ints
        self.pack = Struct(f"{len(NO_LESSON) + len(names)}d").pack

    def __reduce__(self) -> tuple[type["Shape"], tuple[()]]:
        return Shape, ()

    def packed(self, x: Any, lesson: tuple[int, float, float] = NO_LESSON) -> Packed | None:
        if type(x) is dict and x and tuple(x) == self.names:
            try:
                return self.pack(*lesson, *x.values()), self.ints, len(x), 0
            except (error, OverflowError):
                pass
        return None


def _holds(family: str, value: Any) -> bool:
    return bool(value) if family == "text" else bool(value == value)


def pack_batch(bank: "Bank", batch: Batch, classes: Codes, weights: Floats, times: Floats) -> Packed:
    """The features and tokens of the rows that have a class are admitted."""
    blocks: dict[str, Any] = batch.blocks
    matrices = {family: block for family, block in blocks.items() if family not in FIELDS}
    names = [(family, name) for family, block in matrices.items() for name in block.names]
    parts = [
        np.log(block.values) if family == "lognormal" else block.values for family, block in matrices.items()
    ]
    numbers = np.concatenate([np.zeros((batch.size, 0)), *parts], axis=1)
    bags = [(family, bag) for family in FIELDS if family in blocks for bag in blocks[family].bags]
    learned = classes >= 0
    used = [_learned_tokens(bag, learned) for _, bag in bags]
    if learned.any():
        fields = [(0, family, bag.name) for (family, bag), tokens in zip(bags, used, strict=True) if tokens]
        bank.admit([*_new_numbers(bank, names, numbers, learned), *fields])
    offsets, rows, counts = [np.zeros(1, np.intp)], [], []
    for (family, bag), new in zip(bags, used, strict=True):
        vocabulary, tokens = bank.vocabularies[FIELDS[family]], bag.tokens
        vocabulary.reserve(bag.name, new)
        ends = np.arange(1, batch.size + 1)
        offsets.append(offsets[-1][-1] + (ends if bag.events is None else np.searchsorted(bag.events, ends)))
        rows.append(tokens.recode(vocabulary.find(bag.name, tokens.values)))
        counts.append(np.ones(len(tokens)) if bag.counts is None else bag.counts)
    terms = [*names, *((family, bag.name) for family, bag in bags)]
    columns = {name: column for column, (_, name) in enumerate(names)} if bags else {}
    ints: list[Any] = [
        [batch.size, len(names), len(bags)],
        [*(bank.slots[family].get(name, UNKNOWN) for family, name in terms), CLASS_PRIOR, JOINT],
        [FIELDS[family] for family, _ in bags],
        [columns.get(bag.name, -1) for _, bag in bags],
        *offsets,
        *rows,
    ]
    floats = np.concatenate([np.column_stack([classes, weights, times]).ravel(), numbers.ravel(), *counts])
    return (
        floats.tobytes(),
        np.concatenate(ints, dtype=np.intp, casting="unsafe").tobytes(),
        len(names),
        len(bags),
    )


def _learned_tokens(bag: Bag, learned: NDArray[np.bool_]) -> list[Hashable]:
    tokens = bag.tokens
    codes = tokens.codes[learned if bag.events is None else learned[bag.events]]
    return [tokens.values[code] for code in Coded(tokens.values, codes).used()]


def _new_numbers(
    bank: "Bank", names: list[tuple[str, Hashable]], numbers: Floats, learned: NDArray[np.bool_]
) -> Iterator[tuple[int, str, Hashable]]:
    for column, (family, name) in enumerate(names):
        if name not in bank.slots[family] and (held := learned & ~np.isnan(numbers[:, column])).any():
            yield int(held.argmax()), family, name
