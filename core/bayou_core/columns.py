"""Events as columns: the form in which every batch reaches the kernels."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from bayou_core.errors import BadEvent
from bayou_core.hashing import SEED, factorize
from bayou_core.jit import kernel

Floats = NDArray[np.float64]
Codes = NDArray[np.int32]
Rows = NDArray[np.intp]
Faults = dict[int, BadEvent]

_STRING_OFFSETS = {"string": np.int32, "large_string": np.int64}


@dataclass(frozen=True, slots=True)
class Coded:
    """A column as its distinct values, and each row's index into them; -1 where it is missing.

    >>> Coded.of(["b", None, "a", "b"]).codes
    array([ 0, -1,  1,  0], dtype=int32)
    """

    values: Sequence[Any]
    codes: Codes

    def __post_init__(self) -> None:
        object.__setattr__(self, "codes", frozen(np.ascontiguousarray(self.codes, np.int32)))

    @classmethod
    def of(cls, items: Sequence[Any] | NDArray[Any]) -> Self:
        if isinstance(items, np.ndarray):
            if (
                items.dtype.kind in "biuf"
                and items.size
                and (coded := cls._of_small_integers(items, len(items)))
            ):
                return coded
            items = list(items) if items.dtype.kind in "mM" else items.tolist()  # Else dates become integers.
        try:
            values = [value for value in dict.fromkeys(items) if value is not None]
        except TypeError:  # Lists of words cannot be hashed, so each stands for itself.
            return cls(items, np.arange(len(items), dtype=np.int32))
        index: dict[Any, int] = dict(zip(values, range(len(values)), strict=True))
        index[None] = -1
        return cls(values, np.fromiter(map(index.__getitem__, items), np.int32, len(items)))

    @classmethod
    def of_arrow(cls, array: Any) -> Self:
        values, codes = arrow_dictionary(array)
        return cls(values.to_pylist(), codes)

    @classmethod
    def of_floats(cls, numbers: Floats) -> Self:
        """NaN is missing."""
        numbers = numbers + 0.0  # -0.0 becomes 0.0, so that equal numbers have equal bytes.
        stops = np.arange(8, numbers.nbytes + 1, 8)
        starts = np.where(np.isnan(numbers), -1, stops - 8)
        codes, firsts = factorize(frozen(numbers.view(np.uint8)), frozen(starts), frozen(stops), SEED)
        return cls(numbers[firsts].tolist(), codes)

    @classmethod
    def of_columns(cls, matrix: NDArray[Any]) -> list[Self]:
        """Each column of a numeric array. Short codes are found for all the columns in one pass."""
        whole = cls._of_small_integers(matrix, 256) if matrix.size else None
        if whole is None:
            return [cls.of(column) for column in np.ascontiguousarray(matrix.T)]
        return [cls(whole.values, codes) for codes in whole.codes]

    @classmethod
    def _of_small_integers(cls, items: NDArray[Any], span: int) -> Self | None:
        """Integers in a short range are their own codes, which spares hashing them."""
        low, high = float(items.min()), float(items.max())
        if not -(2**24) < low <= high < min(low + span, 2**24):
            return None
        codes = items.T.astype(np.int32, order="C", copy=bool(low))
        if items.dtype.kind == "f" and (codes != items.T).any():
            return None
        if low:
            codes -= int(low)
        return cls(np.arange(int(low), int(high) + 1).astype(items.dtype).tolist(), codes)

    def __len__(self) -> int:
        return len(self.codes)

    def used(self) -> list[int]:
        """The codes that occur, in order of first appearance."""
        return _first_uses(self.codes, len(self.values)).tolist()  # type: ignore[no-any-return]

    def recode(self, table: Sequence[int] | NDArray[Any]) -> Codes:
        """`table[code]` for each row, and -1 where it is missing."""
        return _recode(self.codes, np.asarray(table, np.int32))

    def take(self, rows: Rows | NDArray[np.bool_]) -> Self:
        """These rows, with only the values that they use."""
        kept, codes = np.unique(self.codes[rows], return_inverse=True)
        missing = int(len(kept) > 0 and kept[0] < 0)
        return type(self)([self.values[code] for code in kept[missing:].tolist()], codes - missing)  # type: ignore[arg-type]

    def without(self, rows: list[int] | NDArray[np.bool_]) -> Self:
        """The column with these rows missing."""
        if not len(rows):
            return self
        codes = self.codes.copy()
        codes[rows] = -1
        return type(self)(self.values, codes)

    def rows_of(self, errors: Mapping[int, BadEvent]) -> Faults:
        """Errors by code, as errors by row."""
        if not errors:
            return {}
        rows = np.flatnonzero(np.isin(self.codes, list(errors)))
        return {row: errors[code] for row, code in zip(rows.tolist(), self.codes[rows].tolist(), strict=True)}


class Block(Protocol):
    """The part of a batch that one family learns from."""

    @property
    def names(self) -> Sequence[Hashable]: ...

    def take(self, rows: Rows) -> Self: ...


@dataclass(frozen=True, slots=True)
class Batch:
    """Validated events, by family. A faulty value is missing here, and its row is in `faults`."""

    size: int
    blocks: dict[str, Block]
    faults: Faults

    def take(self, rows: Rows | slice) -> Self:
        chosen = np.arange(self.size)[rows]
        kept = enumerate(chosen.tolist()) if self.faults else ()
        faults = {new: self.faults[old] for new, old in kept if old in self.faults}
        return type(self)(
            len(chosen), {name: part.take(chosen) for name, part in self.blocks.items()}, faults
        )


def arrow_dictionary(array: Any) -> tuple[Any, Codes]:
    """An Arrow array's distinct values, as another, and each row's index into them; -1 for null."""
    if not len(array) or (offset := _STRING_OFFSETS.get(str(array.type))) is None:
        coded = array.dictionary_encode()
        codes = coded.indices.cast("int32").fill_null(-1) if coded.null_count else coded.indices
        return coded.dictionary, codes.to_numpy()
    _, offsets, data = array.buffers()
    edges = np.frombuffer(offsets, offset, array.offset + len(array) + 1)[array.offset :]
    edges, text = frozen(edges.astype(np.int64, copy=False)), frozen(np.frombuffer(data or b"", np.uint8))
    starts = frozen(np.where(array.is_null(), -1, edges[:-1])) if array.null_count else edges[:-1]
    codes, firsts = factorize(text, starts, edges[1:], SEED)
    return array if len(firsts) == len(array) else array.take(firsts), codes


def raise_first(faults: Faults) -> None:
    if faults:
        row = min(faults)
        raise type(faults[row])(faults[row].cause, faults[row].field, row)


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view. It guards the caller's data, and spares compiling kernels for both kinds."""
    view = array.view()
    view.setflags(write=False)
    return view


@kernel
def _first_uses(codes: Codes, distinct: int) -> Codes:
    seen = np.zeros(distinct, np.bool_)
    order = np.empty(distinct, np.int32)
    found = 0
    for code in codes:
        if code >= 0 and not seen[code]:
            seen[code] = True
            order[found] = code
            found += 1
            if found == distinct:
                break
    return order[:found]


@kernel
def _recode(codes: Codes, table: Codes) -> Codes:
    out = np.empty(len(codes), np.int32)
    for row in range(len(codes)):
        out[row] = table[codes[row]] if codes[row] >= 0 else -1
    return out
