"""Columns of pandas, numpy, Arrow or Python values as vectors."""

import datetime
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bnserve.core.column import Cell
from bnserve.data.cells.dates import MICROSECONDS_A_DAY, parse_date
from bnserve.data.cells.meaning import NESTED, to_cell, widened
from bnserve.data.cells.scanning import MOST_INDEXED
from bnserve.data.cells.vectors import Indexed, Numbers, Texts, Vector, from_dictionary
from bnserve.errors import BnserveError, quote

_WORDS = pa.dictionary(pa.int32(), pa.large_string())


class ArrowStream(Protocol):
    """A table of Arrow, Polars or DuckDB."""

    def __arrow_c_stream__(self) -> object: ...


def frame_arrays(frame: pd.DataFrame) -> Iterable[Any]:
    # The public way makes a Series of each column, which takes as long as coding 10,000 rows of it.
    quickly = getattr(frame, "_iter_column_arrays", None)
    return quickly() if quickly else (series for _, series in frame.items())


def arrow_table(data: Any) -> pa.Table | None:
    """The rows of anything but a DataFrame that offers Arrow's stream interface, or of a database cursor."""
    fetch = getattr(type(data), "to_arrow_reader", None) or getattr(type(data), "fetch_record_batch", None)
    if isinstance(data, pd.DataFrame | pd.Series) or not (fetch or hasattr(type(data), "__arrow_c_stream__")):
        return None
    try:
        return pa.RecordBatchReader.from_stream(fetch(data) if fetch else data).read_all()
    except pa.ArrowException as error:
        raise BnserveError(f"The rows cannot be read as a table: {quote(str(error))}.") from None


def declared_states(column: Any) -> list[Any] | None:
    """None unless the column's type is a category. Then its values if they are ordered, or else none."""
    kind = getattr(column, "type", None) if isinstance(column, pa.Array | pa.ChunkedArray) else None
    if kind is not None and pa.types.is_dictionary(kind):
        chunks = getattr(column, "chunks", [column]) if kind.ordered else ()
        return [value for chunk in chunks for value in chunk.dictionary.to_pylist()]
    if kind is None and isinstance(dtype := getattr(column, "dtype", None), pd.CategoricalDtype):
        return dtype.categories.tolist() if dtype.ordered else []
    return None


def from_any(column: Any) -> Vector:
    if type(column) is np.ndarray:
        return _from_numpy(column)
    if isinstance(column, (list, tuple, range)):
        return from_objects(column)
    return from_arrow(column) if isinstance(column, (pa.Array, pa.ChunkedArray)) else from_pandas(column)


def from_pandas(array: Any) -> Vector:
    """From a Series, or from the numpy or extension array inside one."""
    if isinstance(array, pd.Categorical):
        return Indexed(array.codes, _listed(array.dtype.categories))
    if isinstance(array, (pd.Series, pd.Index)):
        return from_pandas(array.to_numpy() if isinstance(array.dtype, np.dtype) else array.array)
    if not isinstance(array, np.ndarray):
        if isinstance(array.dtype, pd.SparseDtype):
            return from_pandas(array.to_dense())
        return from_arrow(pa.array(array)) if _suits_arrow(array) else from_objects(array.tolist())
    return _from_numpy(array)


def _from_numpy(array: NDArray[Any]) -> Vector:
    kind = array.dtype.kind if array.ndim == 1 and array.dtype.isnative else "O"
    if kind == "O":
        return from_objects(array.tolist())
    if kind == "i" or array.dtype == np.float64:
        # A column of a row-major matrix is gathered once, and not by each pass over it.
        return Numbers(np.ascontiguousarray(array))
    if kind == "f":
        return Numbers(widened(array) if array.dtype == np.float32 else array.astype(np.float64))
    if kind == "u" and array.max(initial=0) < 2**63:
        return Numbers(array.astype(np.int64))
    if kind == "b":
        return Indexed(array.astype(np.int8), (False, True))
    return from_arrow(pa.array(array)) if kind in "Mm" else from_objects(array.tolist())


def from_arrow(array: pa.Array | pa.ChunkedArray) -> Vector:
    if isinstance(array, pa.DictionaryArray) and len(array.dictionary) <= MOST_INDEXED:
        return from_dictionary(array)
    array = pa.chunked_array([array]) if isinstance(array, pa.Array) else array
    kind, types = array.type, pa.types
    if isinstance(kind, pa.OpaqueType) and kind.type_name == "numeric":  # PostgreSQL's, which comes as text
        return from_arrow(array.combine_chunks().storage.cast(pa.float64()))
    if isinstance(kind, pa.BaseExtensionType) and not types.is_fixed_size_binary(kind.storage_type):
        return from_arrow(pa.chunked_array([chunk.storage for chunk in array.chunks], kind.storage_type))
    if types.is_dictionary(kind):
        # A block of a long column may bring the dictionary of the whole.
        unwieldy = any(len(chunk.dictionary) > MOST_INDEXED for chunk in array.chunks)
        if types.is_string_view(kind.value_type):
            array, kind = array.cast(_WORDS), _WORDS
        return from_arrow(array.cast(kind.value_type)) if unwieldy else from_dictionary(array)
    if types.is_string(kind) or types.is_large_string(kind):
        return Texts(array)
    if types.is_string_view(kind):
        return Texts(array.cast(pa.large_string()))
    if types.is_null(kind):
        return Indexed(np.full(len(array), -1, np.int8), ())
    if types.is_decimal(kind) and kind.scale > 0:
        return from_arrow(array.cast(pa.string()).cast(pa.float64()))
    if types.is_boolean(kind):
        return Indexed(array.cast(pa.int8()).fill_null(-1).to_numpy(), (False, True))
    if types.is_floating(kind) or (types.is_integer(kind) and _fits_numpy(array)):
        return from_pandas(array.to_numpy())
    if types.is_integer(kind):
        return from_dictionary(array.dictionary_encode())
    if types.is_timestamp(kind) or types.is_date(kind):
        moments = array.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False)
        return Numbers(_counted(moments) / MICROSECONDS_A_DAY, dates=True)
    if types.is_duration(kind):
        return Numbers(_counted(array.cast(pa.duration("us"), safe=False)) / 1e6)
    if types.is_nested(kind):
        return Indexed(-array.is_null().to_numpy().astype(np.int8), (NESTED,))
    return from_objects(array.to_pylist())


def from_objects(values: Sequence[Any]) -> Vector:
    """Python values are numbers if all of them are; `1`, `"1"` and `True` are kept apart."""
    kinds = set(map(type, values)) - {type(None)}
    with suppress(OverflowError, UnicodeError, pa.ArrowException):
        if kinds in ({str}, {str, float}):
            return from_arrow(pa.array(values, pa.string(), from_pandas=True))
        if kinds in ({int}, {bool}):
            return from_arrow(pa.array(values))
        if kinds in ({float}, {int, float}):
            numbers = np.fromiter(values, np.float64, len(values))
            if int not in kinds or not (np.abs(numbers) >= 2**53).any():
                return Numbers(numbers)
    positions: dict[tuple[type, Cell | None], int] = {(type(None), None): -1}
    found = [positions.setdefault((type(cell), cell), len(positions) - 1) for cell in map(to_cell, values)]
    indexed = Indexed(np.array(found, np.int32), [cell for _, cell in positions][1:])
    if indexed.values and all(map(_is_float_exactly, indexed.values)):
        return Numbers(indexed.spread(np.array(indexed.values, np.float64), np.nan))
    if indexed.values and all(issubclass(kind, datetime.date | float) for kind in kinds):
        days = np.array([parse_date(str(text), None) for text in indexed.values], np.float64)
        if not np.isnan(days).any():
            return Numbers(indexed.spread(days, np.nan), dates=True)
    return indexed


def _listed(categories: Any) -> list[Any]:
    # For text that Arrow holds, pandas takes three times as long.
    array = categories.array
    in_arrow = getattr(array.dtype, "storage", None) == "pyarrow"
    return array.__arrow_array__().to_pylist() if in_arrow else categories.tolist()  # type: ignore[no-any-return]


def _suits_arrow(array: Any) -> bool:
    return array.dtype.kind in "iufbMm" or isinstance(array.dtype, pd.StringDtype | pd.ArrowDtype)


def _fits_numpy(integers: pa.ChunkedArray) -> bool:
    """Nulls turn integers into floats, which would merge long codes."""
    if integers.null_count == 0:
        return True
    return all(abs(end or 0) <= 2**53 for end in pc.min_max(integers).as_py().values())


def _is_float_exactly(cell: Cell) -> bool:
    return type(cell) is float or (type(cell) is int and abs(cell) <= 2**53)


def _counted(moments: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    return np.asarray(moments.cast(pa.int64()).cast(pa.float64(), safe=False))
