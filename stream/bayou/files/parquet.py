"""Parquet, one record batch at a time. A row's number stands in for its line."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bayou.files.source import READ_BYTES, Block, Source


def read_parquet(source: Source) -> Iterator[Block]:
    file = pq.ParquetFile(source.stream, buffer_size=READ_BYTES // 32, pre_buffer=False)
    # pandas saves a frame's unnamed index under this name.
    columns = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    names = source.matched([name.strip() for name in columns])
    rows = max(16, min(1 << 14, (1 << 19) // max(file.metadata.num_columns, 1)))
    done = 0
    for batch in file.iter_batches(rows, use_threads=False):
        table = pa.record_batch([_simpler(batch[name]) for name in columns], names)
        yield Block(table, np.arange(done + 1, done + 1 + table.num_rows), {})
        done += batch.num_rows
        source.advance(done / file.metadata.num_rows)


def _simpler(column: pa.Array) -> pa.Array:
    if pa.types.is_decimal(column.type):
        return column.cast(pa.string()).cast(pa.float64())  # a direct cast is not correctly rounded
    if pa.types.is_timestamp(column.type) and column.type.tz:
        column = column.cast(pa.timestamp(column.type.unit))  # UTC, which a time with no zone is read as
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type) or pa.types.is_time(column.type):
        return column.cast(pa.string())
    if pa.types.is_duration(column.type):
        ticks = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[column.type.unit]
        return pa.array(column.cast(pa.int64()).to_numpy(zero_copy_only=False) / ticks)
    return column
