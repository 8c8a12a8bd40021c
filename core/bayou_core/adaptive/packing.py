"""Encoded events to the two buffers that the kernel reads: quicker to make than a dozen small arrays.

floats: weights | times | numbers by event | tokens' counts
ints: events, numbers, fields | classes | slots | families | twins | offsets | tokens' rows
"""

import math
from collections.abc import Hashable
from itertools import repeat
from struct import pack
from typing import TYPE_CHECKING, Any

import numpy as np

from bayou_core.adaptive.state import CLASS_PRIOR, JOINT, UNKNOWN
from bayou_core.columns import Batch, Codes, Floats
from bayou_core.encoding import Event
from bayou_core.families.token_kernels import learned_codes
from bayou_core.families.tokens import Bag

if TYPE_CHECKING:
    from bayou_core.adaptive.bank import Bank

Packed = tuple[bytes, bytes, int]
"""The floats, the ints, and how many numbers each event has."""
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
    floats = [*lesson[1:], *numbers, *counts]
    ints = [1, len(numbers), len(fields), lesson[0], *slots, *fields, CLASS_PRIOR, JOINT, *families]
    ints += [*repeat(-1, len(fields)), *offsets, *rows]
    return pack(f"{len(floats)}d", *floats), pack(f"{len(ints)}n", *ints), len(numbers)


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
    if (learned := classes >= 0).any():
        _admit(bank, names, numbers, bags, learned)
    offsets, rows, counts = [np.zeros(1, np.intp)], [], []
    for family, bag in bags:
        vocabulary, tokens = bank.vocabularies[FIELDS[family]], bag.tokens
        if len(used := learned_codes(*bag.entries[:2], classes, len(tokens.values)).nonzero()[0]):
            vocabulary.reserve(bag.name, [tokens.values[code] for code in used.tolist()])
        ends = np.arange(1, batch.size + 1)
        offsets.append(offsets[-1][-1] + (ends if bag.events is None else np.searchsorted(bag.events, ends)))
        rows.append(tokens.recode(vocabulary.find(bag.name, tokens.values)))
        counts.append(np.ones(len(tokens)) if bag.counts is None else bag.counts)
    terms = [*names, *((family, bag.name) for family, bag in bags)]
    columns = {name: column for column, (_, name) in enumerate(names)} if bags else {}
    ints = [
        [batch.size, len(names), len(bags)],
        classes,
        [*(bank.slots[family].get(name, UNKNOWN) for family, name in terms), CLASS_PRIOR, JOINT],
        [FIELDS[family] for family, _ in bags],
        [columns.get(bag.name, -1) for _, bag in bags],
        *offsets,
        *rows,
    ]
    floats = np.concatenate([weights, times, numbers.ravel(), *counts])
    return floats.tobytes(), np.concatenate(ints, dtype=np.intp, casting="unsafe").tobytes(), len(names)


def _admit(
    bank: "Bank",
    names: list[tuple[str, Hashable]],
    numbers: Floats,
    bags: list[tuple[str, Bag]],
    learned: Any,
) -> None:
    new = []
    for column, (family, name) in enumerate(names):
        if name not in bank.slots[family] and (held := learned & ~np.isnan(numbers[:, column])).any():
            new.append((int(held.argmax()), family, name))
    for family, bag in bags:
        if bag.name not in bank.slots[family]:
            rows = learned if bag.events is None else learned[bag.events]
            new += [(0, family, bag.name)] * bool((rows & (bag.tokens.codes >= 0)).any())
    bank.admit(new)
