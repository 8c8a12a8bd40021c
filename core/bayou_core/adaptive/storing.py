"""A bank as a header's part and arrays, and back. Symmetric matrices keep one triangle."""

from typing import Any

import numpy as np

from bayou_core.adaptive.bank import Bank, fill
from bayou_core.adaptive.state import RESERVED
from bayou_core.columns import Floats
from bayou_core.families.base import Table
from bayou_core.families.number_cells import M2, ONES, ZEROS, N
from bayou_core.spec import hashable


def _parts(bank: Bank) -> tuple[list[Floats], list[Floats]]:
    """Views of what is stored: the plain arrays, and the symmetric ones."""
    core, detail, slots = bank.core, bank.detail, RESERVED + len(bank.keys)
    plain = [core.cells[:slots, :, : 1 + bank.width], core.ranges[:slots], core.weights[:slots]]
    plain += [
        core.biases[: bank.width],
        core.losses,
        core.stamps,
        detail.bins,
        detail.centres,
        detail.peaks,
        detail.units,
    ]
    return plain, [detail.scatter, detail.precision]


def flatten(bank: Bank) -> tuple[dict[str, Any], list[Floats]]:
    (plain, symmetric), tables = _parts(bank), [vocabulary.table() for vocabulary in bank.vocabularies]
    rows, columns = np.triu_indices(len(bank.detail.slots))
    header = {"clock": bank.clock, "features": bank.keys, "tokens": [table.keys for table in tables]}
    return header, [
        *plain,
        *(each[..., rows, columns] for each in symmetric),
        *(table.cells for table in tables),
    ]


def unflatten(bank: Bank, header: dict[str, Any], arrays: list[Floats]) -> None:
    """Fill an empty bank. Kernels check no bounds, so every shape is checked here."""
    keys = [(family, hashable(name)) for family, name in header["features"]]
    known = all(name in bank.exact.families[family].index for family, name in keys)
    if not known or len(set(keys)) != len(keys) or not 0 <= header["clock"] < 2**62:
        raise ValueError("the members do not match the statistics")
    bank.add(keys)
    bank.widen()
    bank.clock, bank.width = int(header["clock"]), len(bank.exact.classes)
    (plain, symmetric), (rows, columns) = _parts(bank), np.triu_indices(len(bank.detail.slots))
    shapes = [each.shape for each in plain] + [(*each.shape[:2], len(rows)) for each in symmetric]
    if [each.shape for each in arrays[:-2]] != shapes:
        raise ValueError("the members' arrays have the wrong shapes")
    fill(plain, arrays[: len(plain)])
    for matrices, triangles in zip(symmetric, arrays[len(plain) :], strict=False):
        matrices[..., rows, columns] = matrices[..., columns, rows] = triangles
    core = bank.core
    amounts = [core.cells[..., [ZEROS, ONES, N, M2]], core.weights, core.biases[..., 1], bank.detail.bins]
    if any((each < 0).any() for each in (*amounts, *arrays[-2:])) or (core.stamps < 1).any():
        raise ValueError("a weight is negative")
    for vocabulary, tokens, cells in zip(bank.vocabularies, header["tokens"], arrays[-2:], strict=True):
        if cells.shape[1:] != (bank.width, vocabulary.planes):
            raise ValueError("the members' counts have the wrong shape")
        vocabulary.absorb(vocabulary.check(Table(tokens, cells)), np.arange(bank.width))
