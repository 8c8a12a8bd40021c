"""Kafka's four codecs, with the cap on output that kafka-python lacks: a megabyte can hold gigabytes."""

import threading
import zlib
from collections.abc import Iterator

import cramjam
import lz4.frame  # type: ignore[import-untyped]
import zstandard

MAX_BATCH_BYTES = 64 << 20
_PIECE_BYTES = 1 << 20
_XERIAL = b"\x82SNAPPY\x00"


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.zstd = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def decompress(codec: int, data: bytes) -> bytes | None:
    """None if the result would pass `MAX_BATCH_BYTES`. Raises `ValueError` for damaged data."""
    if codec == 0:
        return data
    if codec not in _CODECS:
        raise ValueError(f"compression codec {codec} is unknown")
    pieces, size = [], 0
    try:
        for piece in _CODECS[codec](data):
            if piece is None or (size := size + len(piece)) > MAX_BATCH_BYTES:
                return None
            pieces.append(piece)
    except (zlib.error, RuntimeError, zstandard.ZstdError, cramjam.DecompressionError) as error:
        raise ValueError(f"a batch cannot be decompressed ({error})") from None
    return b"".join(pieces)


def _gzip(data: bytes) -> Iterator[bytes | None]:
    while data:
        member = zlib.decompressobj(zlib.MAX_WBITS | 16)
        yield member.decompress(data, _PIECE_BYTES)
        while not member.eof and (piece := member.decompress(member.unconsumed_tail, _PIECE_BYTES)):
            yield piece
        data = member.unused_data


def _snappy(data: bytes) -> Iterator[bytes | None]:
    """Java frames its blocks as the xerial library does; librdkafka writes one bare block."""
    blocks, at = ([], 16) if data.startswith(_XERIAL) else ([data], len(data))
    while at < len(data):
        end = at + 4 + int.from_bytes(data[at : at + 4])
        blocks.append(data[at + 4 : end])
        at = end
    for block in blocks:
        fits = cramjam.snappy.decompress_raw_len(block) <= MAX_BATCH_BYTES
        yield bytes(cramjam.snappy.decompress_raw(block)) if fits else None


def _lz4(data: bytes) -> Iterator[bytes | None]:
    context, view, done = lz4.frame.create_decompression_context(), memoryview(data), False
    while not done:
        piece, used, done = lz4.frame.decompress_chunk(context, view, max_length=64 << 10)
        view, done = view[used:], done or not (piece or used)
        yield piece


def _zstd(data: bytes) -> Iterator[bytes | None]:
    reader = _contexts.zstd.stream_reader(data, read_across_frames=True)
    while piece := reader.read(64 << 10):
        yield piece


_CODECS = {1: _gzip, 2: _snappy, 3: _lz4, 4: _zstd}
