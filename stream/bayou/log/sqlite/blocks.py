"""Consecutive records as one row, so that neither SQLite nor Python works per record on the way out.

A block's layout has four little-endian int64 per record: the timestamp, then the lengths of its key, its
headers and its value, with -1 for null. The three other columns join those bytes. Headers are MessagePack.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from bayou.log.headers import LazyHeaders
from bayou.log.protocol import Partition, Records
from bayou.log.writer import Outgoing
from bayou.spans import Spans

Block = tuple[bytes, bytes, bytes, bytes]
"""Layout, keys, headers and values."""

LAYOUT_BYTES = 32

_encode_headers = msgspec.msgpack.Encoder().encode
_decode_headers = msgspec.msgpack.Decoder(list[tuple[str, bytes]]).decode


def pack(records: Sequence[Outgoing]) -> Block:
    _, _, raw_keys, raw_values, raw_headers, timestamps = zip(*records, strict=True)
    keys, values = Spans.of(raw_keys), Spans.of(raw_values)
    headers = Spans.of([_encode_headers(each) if each else None for each in raw_headers])
    layout = np.array([timestamps, keys.lengths, headers.lengths, values.lengths], "<i8")
    return layout.T.tobytes(), keys.data, headers.data, values.data


def unpack(partition: Partition, ends: list[int], blocks: list[Block], first: int, next_: int) -> Records:
    """The records from offset `first` on. `ends` holds one past each block's last offset."""
    layout, *data = (b"".join(block[column] for block in blocks) for column in range(4))
    timestamps, *lengths = np.frombuffer(layout, "<i8").reshape(-1, 4).T.astype(np.int64, order="C")
    counts = np.array([len(block[0]) // LAYOUT_BYTES for block in blocks], np.int64)
    offsets = np.arange(len(timestamps)) + np.repeat(np.array(ends, np.int64) - np.cumsum(counts), counts)
    wanted = slice(np.searchsorted(offsets, first), None)
    keys, headers, values = (Spans.joined(*column).take(wanted) for column in zip(data, lengths, strict=True))
    lazy = LazyHeaders(headers, _decode_headers)
    return Records(partition, offsets[wanted], timestamps[wanted], keys, values, lazy, next_)
