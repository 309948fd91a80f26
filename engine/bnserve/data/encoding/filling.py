"""Values put into the gaps of a column, in the column's own type wherever that can hold them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnserve.core.column import Column
from bnserve.core.kernels import Flags, Floats
from bnserve.data.cells.dates import date_text
from bnserve.data.cells.meaning import cell_text

_DIGITS = 6
_SECONDS_A_DAY = 86_400


def as_array(cells: Any) -> pa.Array:
    """Any column as a plain Arrow array. One of mixed types becomes text."""
    if not isinstance(cells, pa.Array | pa.ChunkedArray):
        try:
            cells = pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            cells = _as_text(cells)
    if isinstance(cells, pa.ChunkedArray):
        cells = cells.combine_chunks()
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def with_states(cells: pa.Array, gaps: Flags, states: Sequence[str], chosen: Any) -> pa.Array:
    """The gaps get `states[chosen]`, in turn."""
    texts = pa.array(states, pa.string())
    return _filled(cells, gaps, texts.take(chosen), texts)


def with_numbers(cells: pa.Array, gaps: Flags, column: Column, numbers: Floats) -> pa.Array:
    """The gaps get these numbers, in turn, written as the column's own are."""
    kind = cells.type
    if column.whole or column.clock or pa.types.is_integer(kind) or pa.types.is_date(kind):
        numbers = numbers.round()
    # The first text is only an example, so that the type does not depend on which cells are gaps.
    values = [0.0, *numbers.tolist()]
    if column.dates:
        texts = [date_text(round(days * _SECONDS_A_DAY) / _SECONDS_A_DAY) for days in values]
    elif column.clock:
        texts = [f"{'-' * (value < 0)}{_clock_text(abs(int(value)))}" for value in values]
    else:
        texts = [str(int(value)) if value % 1 == 0 else f"{value:.{_DIGITS}g}" for value in values]
        if pa.types.is_null(kind):
            cells = cells.cast(pa.float64())
        elif column.decimal == "," and (pa.types.is_string(kind) or pa.types.is_large_string(kind)):
            texts = [text.replace(".", ",") for text in texts]
    return _filled(cells, gaps, pa.array(texts[1:], pa.string()), pa.array(texts[:1]))


def series_like(before: pd.Series | None, cells: pa.Array, index: pd.Index) -> pd.Series:
    """A filled column in the type that it had in its DataFrame, unless it had to become text."""
    after: pd.Series = cells.to_pandas().set_axis(index)
    if before is None or as_array(before).type != cells.type:
        return after
    if isinstance(before.dtype, pd.CategoricalDtype):
        states = dict.fromkeys([*before.cat.categories, *after.dropna().unique()])
        return after.astype(pd.CategoricalDtype(list(states), before.cat.ordered))
    return after.astype(before.dtype)


def _filled(cells: pa.Array, gaps: Flags, texts: pa.Array, examples: pa.Array) -> pa.Array:
    """The column keeps its type if that can hold all the `examples`. Otherwise it becomes text."""
    mask = pa.array(np.asarray(gaps))
    if not pa.types.is_null(cells.type):
        with suppress(pa.ArrowException):
            # A type holds a state only if it gives the same state back: 007 is not 7.
            if pa.types.is_temporal(cells.type) or _as_text(_cast(examples, cells.type).to_pylist()).equals(
                examples
            ):
                return pc.replace_with_mask(cells, mask, _cast(texts, cells.type))
    return pc.replace_with_mask(_as_text(cells.to_pylist()), mask, texts)


def _cast(texts: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_timestamp(kind):  # The model's moments are in UTC, and their texts name no zone.
        texts = texts.cast(pa.timestamp(kind.unit))
    return texts.cast(kind)


def _as_text(cells: Any) -> pa.Array:
    return pa.array([cell if isinstance(cell, str) else cell_text(cell) for cell in cells], pa.string())


def _clock_text(seconds: int) -> str:
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
