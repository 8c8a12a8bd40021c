"""Headers that cost nothing until they are read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import overload

from bayou.log.protocol import Headers
from bayou.spans import Spans


@dataclass(frozen=True, slots=True)
class LazyHeaders(Sequence[Headers]):
    encoded: Spans
    decode: Callable[[bytes], Headers]

    def __len__(self) -> int:
        return len(self.encoded)

    @overload
    def __getitem__(self, row: int) -> Headers: ...
    @overload
    def __getitem__(self, row: slice) -> Sequence[Headers]: ...
    def __getitem__(self, row: int | slice) -> Headers | Sequence[Headers]:
        if isinstance(row, slice):
            return LazyHeaders(self.encoded.take(row), self.decode)
        data = self.encoded[row]
        return self.decode(data) if data else []
