"""Arrow tables to the columns that their rows would give as JSON."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayou.events import limits
from bayou.events.flatten import Flat, dotted, flatten
from bayou.events.records import pack_dicts
from bayou_core.columns import Coded


def flatten_table(table: pa.RecordBatch | pa.Table) -> Iterator[Flat]:
    for batch in table.to_batches() if isinstance(table, pa.Table) else [table]:
        if not batch.num_rows:
            continue
        columns = list(_leaves(None, batch.schema.names, batch.columns, 1))
        if len(columns) > limits.FIELDS // 2 or not all(_is_simple(column) for _, column in columns):
            yield from flatten(pack_dicts(batch.to_pylist(maps_as_pydicts="lossy")))
            continue
        numeric = [(name, column) for name, column in columns if _is_numeric(column)]
        numbers = np.empty((len(numeric), batch.num_rows))
        for row, (_, column) in zip(numbers, numeric, strict=True):
            row[:] = column.to_numpy(zero_copy_only=False)
        others = [(name, Coded.of_arrow(column)) for name, column in columns if not _is_numeric(column)]
        yield Flat(batch.num_rows, tuple(name for name, _ in numeric), numbers, others, {})


def _leaves(
    parent: str | None, names: list[str], columns: list[pa.Array], depth: int
) -> Iterator[tuple[str, pa.Array]]:
    for key, column in zip(names, columns, strict=True):
        if pa.types.is_struct(column.type) and depth < limits.DEPTH:
            yield from _leaves(dotted(parent, key), column.type.names, column.flatten(), depth + 1)
        elif column.null_count < len(column):
            yield (
                dotted(parent, key),
                column.dictionary_decode() if pa.types.is_dictionary(column.type) else column,
            )


def _is_numeric(column: pa.Array) -> bool:
    if pa.types.is_integer(column.type):
        return all(abs(end) <= 2**53 for end in pc.min_max(column).as_py().values())
    return bool(pa.types.is_floating(column.type))


def _is_simple(column: pa.Array) -> bool:
    kinds = (
        pa.types.is_integer,
        pa.types.is_floating,
        pa.types.is_boolean,
        pa.types.is_string,
        pa.types.is_large_string,
    )
    return any(is_kind(column.type) for is_kind in kinds)
