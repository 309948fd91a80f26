"""A whole column in one of three forms, so that no later step cares where it came from."""

import datetime
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bnserve.arrays import Codes, Ints
from bnserve.tables.cells import NESTED, to_cell, widened
from bnserve.tables.columns import Cell
from bnserve.tables.dates import MICROSECONDS_A_DAY, date_text, parse_date
from bnserve.tables.lookup import MOST_INDEXED, index_texts, translate


@dataclass(eq=False, slots=True)
class Indexed:
    """Each row is a position in `values`, or -1 for a null. Values may be unused, unclean or repeated."""

    codes: Codes
    values: Sequence[Any]

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[Any]:
        return (None if code < 0 else self.values[code] for code in self.codes.tolist())

    def indexed(self) -> "Indexed":
        return self

    def counts(self) -> Ints:
        return np.bincount(np.add(self.codes, 1, dtype=np.intp), minlength=len(self.values) + 1)[1:]

    def spread(self, entries: NDArray[Any], null: Any) -> NDArray[Any]:
        """For each row, the entry of its value."""
        return np.append(entries, np.array(null, entries.dtype))[self.codes]


@dataclass(eq=False, slots=True)
class Numbers:
    """Signed integers, or floats with NaN for a null. `dates` are days since 1970."""

    values: NDArray[Any]
    dates: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.indexed() if self.dates else self.values.tolist())

    def indexed(self) -> Indexed:
        codes, distinct = pd.factorize(self.values)
        return Indexed(codes, list(map(date_text, distinct)) if self.dates else distinct.tolist())


@dataclass(eq=False, slots=True)
class Texts:
    """Arrow strings, of which there may be too many distinct ones to visit in Python."""

    array: pa.ChunkedArray

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Any]:
        return iter(list[Any](self.array.to_pylist()))

    def indexed(self) -> Indexed:
        return self.indexed_within(MOST_INDEXED) or _from_dictionary(self.array.dictionary_encode())

    def indexed_within(self, most: int) -> Indexed | None:
        """None if there are more than `most` distinct values, or more than a few thousand."""
        texts = self.whole()
        if (found := index_texts(texts, most)) is None:
            return None
        codes, firsts = found
        # Starting one of Arrow's functions takes longer than picking a few values by hand.
        few = len(firsts) < 30
        values = [texts[row].as_py() for row in firsts.tolist()] if few else texts.take(firsts).to_pylist()
        return Indexed(codes, [value or "" for value in values])

    def whole(self) -> pa.Array:
        if self.array.num_chunks == 1:
            return self.array.chunk(0)
        return self.array.cast(pa.large_string()).combine_chunks()


Vector = Indexed | Numbers | Texts
# A column to be scored stays a list if it came as one: most of its values have been seen before.
Cells = Vector | list[Any] | tuple[Any, ...]

NO_ROWS = Indexed(np.empty(0, np.int8), ())


def frame_arrays(frame: pd.DataFrame) -> Iterable[Any]:
    # The public way makes a Series of each column, which takes as long as coding 10,000 rows of it.
    quickly = getattr(frame, "_iter_column_arrays", None)
    return quickly() if quickly else (series for _, series in frame.items())


def from_any(column: Any) -> Vector:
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
    array = pa.chunked_array([array]) if isinstance(array, pa.Array) else array
    kind, types = array.type, pa.types
    if isinstance(kind, pa.BaseExtensionType) and not types.is_fixed_size_binary(kind.storage_type):
        return from_arrow(pa.chunked_array([chunk.storage for chunk in array.chunks], kind.storage_type))
    if types.is_dictionary(kind):
        # A block of a long column may bring the dictionary of the whole.
        unwieldy = any(len(chunk.dictionary) > max(len(chunk), MOST_INDEXED) for chunk in array.chunks)
        return from_arrow(array.cast(kind.value_type)) if unwieldy else _from_dictionary(array)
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
        return _from_dictionary(array.dictionary_encode())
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


def concatenate(vectors: Sequence[Vector]) -> Vector:
    if len(vectors) == 1:
        return vectors[0]
    filled = [
        vector for vector in vectors if not isinstance(vector, Indexed) or vector.codes.max(initial=-1) >= 0
    ]
    dates = {vector.dates if isinstance(vector, Numbers) else None for vector in filled}
    if dates in ({True}, {False}):
        parts = [
            vector.values if isinstance(vector, Numbers) else np.full(len(vector), np.nan)
            for vector in vectors
        ]
        return Numbers(np.concatenate(parts), True in dates)
    if any(isinstance(vector, Texts) for vector in filled) and all(map(holds_only_text, filled)):
        return Texts(
            pa.chunked_array(
                [chunk for vector in vectors for chunk in _text_chunks(vector)], pa.large_string()
            )
        )
    return _merged([vector.indexed() for vector in vectors])


def holds_only_text(vector: Vector) -> bool:
    if isinstance(vector, Indexed):
        return all(isinstance(value, str) for value in vector.values)
    return isinstance(vector, Texts)


def _text_chunks(vector: Vector) -> list[pa.Array]:
    if isinstance(vector, Texts):
        return vector.array.cast(pa.large_string()).chunks  # type: ignore[no-any-return]
    assert isinstance(vector, Indexed)
    return [pa.array(vector.values, pa.large_string()).take(pa.array(vector.codes, mask=vector.codes < 0))]


def _merged(parts: Sequence[Indexed]) -> Indexed:
    if all(part.values is parts[0].values for part in parts):
        return Indexed(np.concatenate([part.codes for part in parts]), parts[0].values)
    positions: dict[tuple[type, Any], int] = {}
    tables = [
        [positions.setdefault((type(value), value), len(positions)) for value in part.values]
        for part in parts
    ]
    dtype = narrowest(len(positions))
    codes = [
        np.array([*table, -1], dtype)[part.codes]
        if dtype is np.int32
        else translate(part.codes, np.array([*table, -1], np.int16)).astype(dtype, copy=False)
        for part, table in zip(parts, tables, strict=True)
    ]
    return Indexed(np.concatenate(codes), [value for _, value in positions])


def narrowest(count: int) -> type[np.signedinteger[Any]]:
    """The smallest type for the codes of this many values."""
    return np.int8 if count < 2**7 else np.int16 if count < 2**15 else np.int32


def _from_dictionary(array: pa.ChunkedArray) -> Indexed:
    if array.num_chunks == 0:
        return NO_ROWS
    merged = array.combine_chunks() if array.num_chunks > 1 else array.chunk(0)
    indices = merged.indices
    if not pa.types.is_signed_integer(indices.type):
        indices = indices.cast(pa.int64())
    codes = (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
    return Indexed(codes, merged.dictionary.to_pylist())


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
