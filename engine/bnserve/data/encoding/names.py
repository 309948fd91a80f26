"""Finds a model's columns among the keys of some rows, or in the header of a table."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property, lru_cache
from itertools import islice, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from pandas.api.types import is_list_like

from bnserve.core.notices import Notice
from bnserve.data.blocks import Records, keys_of
from bnserve.data.cells.converting import frame_arrays, from_any
from bnserve.data.cells.meaning import ABSENT, clean, folded, to_cell
from bnserve.data.cells.vectors import Cells, Indexed
from bnserve.data.files.uniform_rows import UniformRows
from bnserve.errors import BnserveError, quote, quote_all

_MOST_KEYS_COMPARED = 10
_LONGEST_KEY = 200
_MANY_ROWS = 20
_READY = (list, tuple, Indexed)


class InputCells(NamedTuple):
    """The keys that the data has, in the model's spelling where it knows them, and each input's cells."""

    keys: Collection[Any]
    columns: Sequence[Cells]
    rows: int


class Names:
    """`inputs` are the columns that get read, and `others` those that the model knows but does not use.

    A key matches exactly or, failing that, whatever its outer spaces, Unicode form and letter case.
    """

    def __init__(self, inputs: Sequence[str], others: Iterable[str]) -> None:
        self.inputs = tuple(inputs)
        self.known = frozenset([*inputs, *others])
        self._nearest = lru_cache(maxsize=1024)(self._nearest_input)

    def inputs_in(self, data: Any, first_row: int) -> InputCells:
        if type(data) is list:
            return self._of_records(data, first_row)
        if isinstance(data, UniformRows) and not self.known.isdisjoint(data.columns):
            return self._of_columns(list(data.columns), data.columns.values(), len(data))
        if isinstance(data, pd.DataFrame):
            return self._of_columns(data.columns.tolist(), frame_arrays(data), len(data))
        if isinstance(data, (pa.RecordBatch, pa.Table)):
            return self._of_columns(data.schema.names, data.columns, len(data))
        if isinstance(data, Sequence) and not isinstance(data, str):
            return self._of_records(data, first_row)
        if not isinstance(data, Mapping):
            raise BnserveError("The rows must be a list of objects, or a DataFrame.")
        lengths = {len(cells) if is_list_like(cells) else None for cells in data.values()}
        if None in lengths or len(lengths) > 1:
            raise BnserveError("Give a list of rows, or columns that are lists of the same length.")
        return self._of_columns(list(data), data.values(), max(filter(None, lengths), default=0))

    def unknown(self, keys: Iterable[Any], lacking: Collection[str]) -> list[Notice]:
        """Names the keys that are not used, if some row lacks an input: one may be meant for the other."""
        unknown = (key for key in keys if key not in self.known and not self.name_for(key))
        warnings = []
        for key in islice(unknown, _MOST_KEYS_COMPARED if lacking else 0):
            near = self._nearest(str(key)[:_LONGEST_KEY])
            hint = (
                f"Did you mean {quote(near)}?"
                if near in lacking
                else f"Absent are {quote_all(sorted(lacking))}."
            )
            message = f"{quote(key)} is not a column of the model, and is not used. {hint}"
            warnings.append(Notice("unknown_key", message, str(key)))
        return warnings

    def _of_columns(self, keys: Sequence[Any], columns: Iterable[Any], rows: int) -> InputCells:
        found = self._respelt(keys, columns)
        if len(found) < len(keys) and (repeated := _repeated(keys) & set(self.inputs)):
            raise BnserveError(f"The table repeats the column {quote_all(sorted(repeated))}.")
        if found and self.known.isdisjoint(found):
            raise BnserveError(
                f"The table has none of the model's columns. {self._mismatch(keys)} "
                "If a file has the training table's columns but no header, give `header` as false."
            )
        absent = [] if all(map(found.__contains__, self.inputs)) else [ABSENT] * rows
        cells = (found.get(name, absent) for name in self.inputs)
        return InputCells(found, [one if type(one) in _READY else from_any(one) for one in cells], rows)

    def _of_records(self, rows: Records, first_row: int) -> InputCells:
        if not all(issubclass(kind, Mapping) for kind in set(map(type, rows)) - {dict}):
            number = next(at for at, row in enumerate(rows, first_row + 1) if not isinstance(row, Mapping))
            raise BnserveError(f"Row {number} must be an object of column names and values.")
        inputs = _transposed(rows, self.inputs)
        if self.known.issuperset(inputs.keys):
            return inputs
        if any(key not in self.known and self.name_for(key) for key in inputs.keys):
            rows = [self._respelt(list(row), row.values()) for row in rows]
            inputs = _transposed(rows, self.inputs)
        for number, row in enumerate(rows, first_row + 1):
            if self.known.isdisjoint(row) and any(to_cell(value) is not None for value in row.values()):
                raise BnserveError(f"Row {number} has none of the model's columns. {self._mismatch(row)}")
        return inputs

    def _respelt(self, keys: Sequence[Any], values: Iterable[Any]) -> dict[Any, Any]:
        found = dict(zip(keys, values, strict=True))
        for key in [key for key in found if key not in self.known]:
            name = self.name_for(key)
            if name is not None and name not in found:
                found[name] = found.pop(key)
        return found

    def name_for(self, key: Any) -> str | None:
        return str(key) if str(key) in self.known else self._loose.get(folded(clean(str(key))))

    @cached_property
    def _loose(self) -> Mapping[str, str | None]:
        names: dict[str, str | None] = {}
        for name in self.known:
            loose = folded(clean(name))
            names[loose] = None if loose in names else name
        return names

    def _nearest_input(self, key: str) -> str | None:
        names = {name.casefold(): name for name in self.inputs}
        return next((names[near] for near in get_close_matches(key.casefold(), names, n=1)), None)

    def _mismatch(self, keys: Iterable[Any]) -> str:
        return (
            f"It has {quote_all(keys)}, but the model takes {quote_all(self.inputs or sorted(self.known))}."
        )


def _transposed(rows: Records, names: Sequence[str]) -> InputCells:
    keys = list(rows[0]) if rows else []
    if len(rows) > _MANY_ROWS and len(keys) > 1 and set(map(len, rows)) == {len(keys)}:
        # Where all rows have the same keys, a column is a slice of all the values.
        with suppress(KeyError):
            values = list[Any]()
            for cells in map(itemgetter(*keys), rows):
                values += cells
            starts, absent = {key: start for start, key in enumerate(keys)}, [ABSENT] * len(rows)
            columns = [values[starts[name] :: len(keys)] if name in starts else absent for name in names]
            return InputCells(starts, columns, len(rows))
    by_row = [map(row.get, names, repeat(ABSENT)) for row in rows]
    return InputCells(keys_of(rows), list(zip(*by_row, strict=True)) or [()] * len(names), len(rows))


def _repeated(keys: Sequence[Any]) -> set[Any]:
    return {key for key, count in Counter(keys).items() if count > 1}
