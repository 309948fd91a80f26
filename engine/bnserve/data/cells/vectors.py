"""A whole column in one of three forms, so that no later step cares where it came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from bnserve.core.kernels import Codes, Ints
from bnserve.data.cells.dates import date_text
from bnserve.data.cells.scanning import MOST_INDEXED, index_texts

_SIGNED = (pa.Int8Array, pa.Int16Array, pa.Int32Array, pa.Int64Array)


@dataclass(eq=False, slots=True)
class Indexed:
    """Each row is a position in `values`, or -1 for a null. Values may be unused, unclean or repeated."""

    codes: Codes
    values: Sequence[Any]

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[Any]:
        return (None if code < 0 else self.values[code] for code in self.codes.tolist())

    def __getitem__(self, at: int | slice) -> Any:
        if isinstance(at, slice):
            return Indexed(self.codes[at], self.values)
        return None if self.codes[at] < 0 else self.values[self.codes[at]]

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
        return self.indexed_within(MOST_INDEXED) or from_dictionary(self.array.dictionary_encode())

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


def holds_only_text(vector: Vector) -> bool:
    if isinstance(vector, Indexed):
        return all(isinstance(value, str) for value in vector.values)
    return isinstance(vector, Texts)


def narrowest(count: int) -> type[np.signedinteger[Any]]:
    """The smallest type for the codes of this many values."""
    return np.int8 if count < 2**7 else np.int16 if count < 2**15 else np.int32


def from_dictionary(array: pa.DictionaryArray | pa.ChunkedArray) -> Indexed:
    if isinstance(array, pa.ChunkedArray):
        if array.num_chunks == 0:
            return NO_ROWS
        array = array.combine_chunks() if array.num_chunks > 1 else array.chunk(0)
    indices = array.indices
    if not isinstance(indices, _SIGNED):
        indices = indices.cast(pa.int64())
    codes = (indices.fill_null(-1) if indices.null_count else indices).to_numpy()
    return Indexed(codes, array.dictionary.to_pylist())
