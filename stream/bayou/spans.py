"""Many byte strings in one buffer, so that a batch of records costs no object per record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Spans:
    """Item i is `data[starts[i] : starts[i] + lengths[i]]`, or null where the length is -1."""

    data: bytes
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]

    @classmethod
    def of(cls, items: Sequence[bytes | None]) -> Self:
        lengths = np.array([-1 if item is None else len(item) for item in items], np.int64)
        return cls.joined(b"".join(filter(None, items)), lengths)

    @classmethod
    def joined(cls, data: bytes, lengths: NDArray[np.int64]) -> Self:
        """Items that follow one another with nothing between."""
        sizes = np.maximum(lengths, 0)
        return cls(data, np.cumsum(sizes) - sizes, lengths)

    def take(self, rows: slice | NDArray[np.intp]) -> Self:
        return type(self)(self.data, self.starts[rows], self.lengths[rows])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> bytes | None:
        start, length = self.starts[row], self.lengths[row]
        return None if length < 0 else self.data[start : start + length]

    def __iter__(self) -> Iterator[bytes | None]:
        for start, length in zip(self.starts.tolist(), self.lengths.tolist(), strict=True):
            yield None if length < 0 else self.data[start : start + length]
