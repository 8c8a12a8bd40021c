"""Users' frames, arrays and series to columns, and results back into the caller's kind of frame."""

from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.stable.v2.dependencies import is_pandas_dataframe, is_pandas_series, is_polars_series
from numpy.typing import NDArray

from bayou_core.columns import Coded, Floats
from bayou_core.encoding import Column
from bayou_core.errors import BadEvent, brief

_OTHER = np.dtype(object)
"""Stands for pandas' own types, which are slow to compare."""


class Frame(NamedTuple):
    """The arguments of `encode`."""

    size: int
    columns: Sequence[tuple[Hashable, Column]] = ()
    matrix: tuple[Sequence[Hashable], NDArray[Any]] | None = None


def read(X: Any) -> Frame:
    """A pandas, polars or pyarrow frame, a list of dicts, or an array, whose features are 0, 1, 2..."""
    if is_pandas_dataframe(X):
        return _read_pandas(X)
    if hasattr(X, "toarray"):
        return read(X.toarray())
    if isinstance(X, list | tuple) and all(isinstance(x, Mapping) for x in X):
        names = dict.fromkeys(name for x in X for name in x)
        return Frame(len(X), [(name, [x.get(name) for x in X]) for name in names])
    if isinstance(X, np.ndarray | list | tuple):
        array = np.asarray(X, None if isinstance(X, np.ndarray) else object)
        if array.ndim != 2:
            raise BadEvent(f"a batch must have one row per event, not the shape {array.shape}")
        if array.dtype.kind in "biuf":
            return Frame(len(array), matrix=(range(array.shape[1]), array))
        return Frame(len(array), list(enumerate(array.T)))
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise BadEvent(
            f"a batch must be a data frame, a 2-D array or a list of dicts, not {type(X).__name__}"
        )
    return Frame(len(frame), [(series.name, column(series.to_native())) for series in frame.iter_columns()])


def _read_pandas(X: Any) -> Frame:
    names = X.columns.tolist()
    if not X.columns.is_unique:
        raise BadEvent("the frame has two columns of this name", X.columns[X.columns.duplicated()][0])
    dtypes = {dtype if isinstance(dtype, np.dtype) else _OTHER for dtype in X.dtypes.tolist()}
    plain = all(dtype.kind in "biuf" for dtype in dtypes)
    # Integers beside floats go column by column: as floats, two long codes could become one category.
    if plain and (len(dtypes) == 1 or not dtypes & {np.dtype(np.int64), np.dtype(np.uint64)}):
        return Frame(len(X), matrix=(names, X.to_numpy(None if len(dtypes) == 1 else np.float64)))
    # Making a series of each column would cost a third of scoring it, but only that is public.
    quick = getattr(X, "_iter_column_arrays", None)
    arrays = quick() if quick else (_array_of(series) for _, series in X.items())
    return Frame(len(X), list(zip(names, map(_pandas_column, arrays), strict=True)))


def column(series: Any) -> Column:
    """One series, array or list of any library: numbers as an array, and the rest coded."""
    if is_pandas_series(series):
        return _pandas_column(_array_of(series))  # type: ignore[no-any-return]
    if is_polars_series(series):
        return _arrow_column(series.to_arrow())
    if type(series).__module__.startswith("pyarrow"):
        return _arrow_column(series)
    if (
        isinstance(series, str | bytes | Mapping)
        or not hasattr(series, "__len__")
        or getattr(series, "ndim", 1) != 1
    ):
        raise BadEvent(f"expected one value per event, as a series, list or 1-D array, not {brief(series)}")
    return series if isinstance(series, np.ndarray | list) else list(series)


def _array_of(series: Any) -> Any:
    plain = isinstance(series.dtype, np.dtype) and series.dtype.kind not in "mM"
    return series.to_numpy() if plain else series.array


def _pandas_column(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return array
    dtype = array.dtype
    if dtype.kind == "f":
        return array.to_numpy(np.float64, na_value=np.nan)
    if _holds_arrow_strings(dtype):
        return Coded.of_arrow(_in_one_piece(array.__arrow_array__()))
    if dtype.name == "category" and len(values := dtype.categories.array) <= len(codes := array.codes):
        quick = _holds_arrow_strings(values.dtype)
        return Coded(values.__arrow_array__().to_pylist() if quick else dtype.categories.tolist(), codes)
    try:
        codes, values = array.factorize()
    except (TypeError, NotImplementedError):  # Lists of words.
        return array.tolist()
    return Coded(values.tolist(), codes)


def _holds_arrow_strings(dtype: Any) -> bool:
    return dtype.type is str and getattr(dtype, "storage", None) == "pyarrow"


def _arrow_column(array: Any) -> Column:
    import pyarrow as pa

    array = _in_one_piece(array) if isinstance(array, pa.ChunkedArray) else array
    whole = (pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)) and not array.null_count
    if whole or pa.types.is_floating(array.type):
        return array.to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]
    if pa.types.is_nested(array.type):
        return array.to_pylist()  # type: ignore[no-any-return]
    return Coded.of_arrow(array)


def _in_one_piece(chunked: Any) -> Any:
    return chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()


def coded(series: Any) -> Coded:
    found = column(series)
    return found if isinstance(found, Coded) else Coded.of(found)


def table_like(X: Any, names: Sequence[Any], values: Floats) -> Any:
    """A frame of X's kind, with its index; for an array or a list, the array as it is."""
    if is_pandas_dataframe(X):
        return type(X)(values, index=X.index, columns=_pandas_index(*names).view(), copy=False)
    frame = (
        None
        if isinstance(X, np.ndarray) or hasattr(X, "toarray")
        else nw.from_native(X, eager_only=True, pass_through=True)
    )
    if not isinstance(frame, nw.DataFrame):
        return values
    return nw.from_dict(
        dict(zip(map(str, names), values.T, strict=True)), backend=frame.implementation
    ).to_native()


@lru_cache(maxsize=8, typed=True)
def _pandas_index(*names: Hashable) -> Any:
    import pandas as pd

    return pd.DataFrame(columns=list(names)).columns


def series_like(X: Any, values: Sequence[Any], codes: NDArray[np.intp]) -> Any:
    """`values[code]` for each code, as a series of X's kind or as an array."""
    alike = len(set(map(type, values))) == 1 and isinstance(values[0], bool | int | float)
    chosen = (np.array(values) if alike else np.fromiter(values, object, len(values)))[codes]
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return chosen
    if is_pandas_dataframe(X):
        return nw.get_native_namespace(frame).Series(chosen, index=X.index)
    return nw.new_series("", chosen if alike else chosen.tolist(), backend=frame.implementation).to_native()
