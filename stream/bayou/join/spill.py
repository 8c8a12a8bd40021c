"""Where the join keeps what it holds: temporary files with no name, which end with the process."""

import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bayou.spans import Spans
from bayou_core.errors import BayouError
from bayou_core.jit import kernel

BLOCK = 1 << 20
"""Payloads give their space back by the block."""
RESIDENT_BYTES = 16 << 20
"""A larger array hands its pages back to the system after each use."""
_NEAR = 1024
"""Reading across a gap of this many bytes costs less than another call."""


class SpillFailed(BayouError):
    """The temporary folder cannot take the events that wait for their labels."""


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SpillFailed(
            f"cannot keep pending events in {tempfile.tempdir or 'a temporary folder'}: {error.strerror}. "
            "Free some space or set TMPDIR to another folder, and start the learner again; nothing is lost"
        ) from None


class _File:
    def __init__(self) -> None:
        with _explained():
            self._file = tempfile.TemporaryFile(prefix="bayou-")  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)

    def _write(self, address: int, data: bytes | memoryview) -> None:
        with _explained():
            self._file.seek(address)
            self._file.write(data)
            self._file.flush()


class Mapped(_File):
    """An array that grows without being copied, and that the system can page out."""

    def __init__(self, dtype: DTypeLike, length: int) -> None:
        super().__init__()
        self.array: NDArray[Any] = np.zeros(0, dtype)
        self.grow(length)

    def grow(self, length: int) -> None:
        size = length * self.array.itemsize
        # Zeros are written out, since a full disk would otherwise kill the process at a later page fault.
        for address in range(self.array.nbytes, size, BLOCK):
            self._write(address, bytes(min(BLOCK, size - address)))
        self._map = mmap.mmap(self._file.fileno(), size)
        self.array = np.frombuffer(self._map, self.array.dtype)

    def shed(self) -> None:
        if self.array.nbytes > RESIDENT_BYTES:
            self._map.madvise(mmap.MADV_DONTNEED)


class Payloads(_File):
    """Byte strings by address. They are never mapped, so they take none of the process's memory."""

    def __init__(self) -> None:
        super().__init__()
        self.end = 0
        self._free: list[list[int]] = []

    def add(self, items: Spans) -> NDArray[np.int64]:
        """Store items that lie in order in their buffer, with whatever is between them."""
        first, last = int(items.starts[0]), int(items.starts[-1] + items.lengths[-1])
        address = self._allocate(last - first)
        self._write(address, memoryview(items.data)[first:last])
        return items.starts + (address - first)

    def read(self, addresses: NDArray[np.int64], sizes: NDArray[np.int64]) -> bytes:
        """The items end to end."""
        order = addresses.argsort()
        starts, stops = addresses[order], (addresses + sizes)[order]
        begins = np.append(True, starts[1:] - stops[:-1] > _NEAR)
        firsts = starts[begins]
        lengths = stops[np.append(begins[1:], True)] - firsts
        descriptors = [self._file.fileno()] * len(firsts)
        data = b"".join(map(os.pread, descriptors, lengths.tolist(), firsts.tolist()))
        found = np.empty_like(addresses)
        found[order] = starts + (lengths.cumsum() - lengths - firsts)[begins.cumsum() - 1]
        return _gather(np.frombuffer(data, np.uint8), found, sizes).tobytes()

    def keep_only(self, used: NDArray[np.bool_]) -> None:
        """Reuse every block but these, of which the last must be unused."""
        edges = np.flatnonzero(np.diff(used, prepend=True, append=True)) * BLOCK
        *self._free, (self.end, _) = edges.reshape(-1, 2).tolist()
        self._file.truncate(self.end)

    def _allocate(self, size: int) -> int:
        for gap in self._free:
            if gap[1] - gap[0] >= size:
                gap[0] += size
                return gap[0] - size
        self.end += size
        return self.end - size


@kernel
def _gather(
    data: NDArray[np.uint8], starts: NDArray[np.int64], sizes: NDArray[np.int64]
) -> NDArray[np.uint8]:
    out, end = np.empty(sizes.sum(), np.uint8), 0
    for item in range(len(sizes)):
        source, target = data[starts[item] :], out[end:]
        for at in range(sizes[item]):
            target[at] = source[at]
        end += sizes[item]
    return out
