"""Reads a table from a path, from bytes or from an open file. The format is told from the content."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnserve.core.column import Column
from bnserve.core.notices import Notice
from bnserve.core.options import parse
from bnserve.data.blocks import Block, Records, keys_of
from bnserve.data.cells.dates import MICROSECONDS_A_DAY
from bnserve.data.cells.meaning import NESTED, Gaps, clean, gaps_of, to_cell
from bnserve.data.cells.scanning import pooled_array, take_texts
from bnserve.data.cells.vectors import Indexed, Texts, Vector, holds_only_text
from bnserve.data.files.content import Source
from bnserve.data.files.formats import open_table
from bnserve.data.files.opened import ReadRequest
from bnserve.data.limits import MAX_BYTES, check_shape
from bnserve.data.options import ColumnOverride, ReadOptions
from bnserve.data.schema.coding import SPELLING_ATTRIBUTE, check_names
from bnserve.data.schema.gathering import gather
from bnserve.data.schema.interpreting import Reading, interpret_table
from bnserve.data.schema.kinds import NOT_FLAT
from bnserve.data.schema.levels import numbers_in
from bnserve.errors import quote, warn

__all__ = ["Block", "ReadOptions", "Source", "column_names", "read_blocks", "read_table"]

_DEFAULTS = ReadOptions()
_FEW_TEXTS = 100
_STRING = pa.large_string()
_TEXT = pd.Series([""]).dtype  # `object` before pandas 3
_SPELLING = ("missing_values", "decimal", "date_order", "bounds", "clock", "strays", "currency", "caption")


def read_table(
    source: Source, *, columns: Mapping[str, Mapping[str, Any]] | None = None, **options: Any
) -> pd.DataFrame:
    """A file as a DataFrame, read as the service would read it for training.

    `options` are the fields of `ReadOptions`. `columns` is as in a training request; here it only settles
    how cells are read, and leaves out the ignored columns. Each doubt is a `BnserveWarning`.
    """
    if isinstance(options.get("sheet"), int):
        options["sheet"] = str(options["sheet"])
    files = [(source, parse(ReadOptions, options, "reading option"))]
    overrides = {name: parse(ColumnOverride, fields, "field") for name, fields in (columns or {}).items()}
    arrays, spellings = {}, {}
    with gather(
        files, MAX_BYTES, lambda names: check_names(names, overrides, None), held_bytes=MAX_BYTES
    ) as table:
        notes = table.warnings
        for reading in interpret_table(table, overrides):
            column = reading.column
            if column.kind == "numeric":
                arrays[column.name] = _numbers(reading)
            elif column.kind == "categorical":
                arrays[column.name] = _values(reading, column.name in table.nominal, notes)
            if spelling := _spelling(column):
                spellings[column.name] = spelling
            notes += reading.notes
        kept = {name: array for name in table.names if (array := arrays.get(name)) is not None}
    frame = pd.DataFrame(kept, copy=False)
    if spellings:
        frame.attrs[SPELLING_ATTRIBUTE] = spellings
    warn(notes)
    return frame


def read_blocks(
    source: Source,
    options: ReadOptions = _DEFAULTS,
    columns: Sequence[Column] = (),
    target: str | None = None,
    *,
    max_bytes: int = MAX_BYTES,
) -> Iterator[Block]:
    """A file's rows for a model to score: every one, in order, and with no cell's meaning decided yet.

    With the model's `columns` and `target`, the header is found by their names and is never guessed.
    """
    with open_table(source, ReadRequest(options, True, columns, target), max_bytes) as file:
        yield from file.blocks()


def column_names(
    source: Source, options: ReadOptions = _DEFAULTS, *, max_bytes: int = MAX_BYTES
) -> list[str]:
    """Reads only the header. JSON rows have none, so they are read to the end."""
    with open_table(source, ReadRequest(options), max_bytes) as file:
        if file.opened.names is not None:
            return list(file.opened.names)
        names: dict[str, None] = {}
        for block in file.blocks():
            names |= dict.fromkeys(keys_of(cast(Records, block.rows)))
            check_shape(0, len(names))
        return list(names)


def _spelling(column: Column) -> dict[str, Any]:
    return {name: value for name in _SPELLING if (value := getattr(column, name))}


def _numbers(reading: Reading) -> Any:
    vector = reading.vector
    if isinstance(vector, Indexed) and vector.codes.min() >= 0:
        values = _typed(np.asarray(vector.values), reading.column.dates)
        return values.take(vector.codes, mode="clip", out=pooled_array(len(vector), values.dtype))
    return _typed(numbers_in(vector), reading.column.dates)


def _typed(numbers: Any, dates: bool) -> Any:
    if dates:
        return np.round(numbers * MICROSECONDS_A_DAY).astype("datetime64[us]")
    whole = numbers.dtype.kind == "i" or (float(numbers[0]).is_integer() and _are_whole(numbers))
    return np.require(numbers, np.int64 if whole else np.float64, "W")


def _are_whole(numbers: Any) -> bool:
    return bool((numbers == np.floor(numbers)).all() and np.abs(numbers).max() < 2**53)


def _texts(vector: Vector, gaps: Gaps) -> Any:
    """Clean text. Of many values, Python visits only those that may change."""
    if isinstance(vector, Indexed) and len(vector.values) < _FEW_TEXTS:
        texts = pa.array(
            [None if (text := clean(value)) in gaps else text for value in vector.values], _STRING
        )
    else:
        texts = (
            vector.whole().cast(_STRING) if isinstance(vector, Texts) else pa.array(vector.values, _STRING)
        )
        is_tidy = pc.and_(pc.ascii_is_printable(texts), pc.equal(texts, pc.ascii_trim_whitespace(texts)))
        odd = pc.or_(
            pc.invert(is_tidy), pc.is_in(pc.ascii_lower(texts), pa.array(["", *gaps.words], _STRING))
        ).fill_null(False)
        cleaned = [
            None if (cell := to_cell(value)) in gaps else cell for value in texts.filter(odd).to_pylist()
        ]
        texts = pc.replace_with_mask(texts, odd, pa.array(cleaned, _STRING)) if cleaned else texts
    return _for_pandas(take_texts(texts, vector.codes) if isinstance(vector, Indexed) else texts)


def _for_pandas(texts: pa.Array | pa.ChunkedArray) -> Any:
    is_arrow = getattr(_TEXT, "storage", None) == "pyarrow"
    return pd.arrays.ArrowStringArray(texts, dtype=_TEXT) if is_arrow else texts.to_pandas()


def _values(reading: Reading, nominal: bool, notes: list[Notice]) -> Any:
    """A categorical column, in a type that is categorical to `code_frame` too; None if it is nested."""
    if reading.is_tidy and isinstance(reading.vector, Texts):
        return _for_pandas(reading.vector.array)
    vector, gaps = reading.vector, gaps_of(reading.column.missing_values, False)
    if (
        not (nominal or gaps.numbers)
        and holds_only_text(vector)
        and NESTED not in getattr(vector, "values", ())
    ):
        return _texts(vector, gaps)
    vector = vector.indexed()
    cells = [None if (cell := to_cell(value)) in gaps else cell for value in vector.values]
    if NESTED in cells:
        name = reading.column.name
        notes.append(Notice("left_out", f"Column {quote(name)} is left out, because {NOT_FLAT.one}.", name))
        return None
    kinds = set(map(type, cells)) - {type(None)}
    values = pd.Series(vector.spread(np.array(cells, object), None), dtype=object)
    values = values.infer_objects() if kinds in ({str}, {bool}) else values
    if reading.order:
        ranks = {to_cell(value): rank for rank, value in enumerate(reading.order)}
        states = sorted(set(cells) - {None}, key=lambda cell: (ranks.get(cell, len(ranks)), str(cell)))
        return pd.Categorical(values, states, ordered=True)
    return values.astype("category") if nominal or (kinds and kinds <= {int, float}) else values
