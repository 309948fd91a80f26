"""Some consecutive rows of a file, as the file holds them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import pyarrow as pa

from bnserve.core.column import DateOrder, Decimals
from bnserve.core.notices import Notice
from bnserve.data.cells.meaning import NESTED, cell_text
from bnserve.errors import BnserveError, quote, suggest

Records = Sequence[Mapping[str, Any]]
Columns = Mapping[str, Sequence[Any]]
Rows: TypeAlias = pa.RecordBatch | Columns | Records


@dataclass(frozen=True)
class Style:
    """What the user, or the start of a file, says of how its cells are written.

    A `quoted` file, as R writes it, has its text in quotes, so there "NA" is text and a bare NA is a gap.
    """

    missing_values: tuple[str, ...] | None = None
    decimal: Decimals | None = None
    date_order: DateOrder | None = None
    separator: str | None = None
    quoted: bool = False


@dataclass(frozen=True, eq=False)
class Block:
    """JSON rows stay records, since an absent key is not a null. `progress` is the share of the file read."""

    rows: Rows
    first_row: int = 0
    progress: float = 1.0
    style: Style = Style()
    warnings: tuple[Notice, ...] = ()

    def __len__(self) -> int:
        return row_count(self.rows)

    def column(self, name: str) -> pa.Array:
        """A column to carry along to the output: in its own type if the file declares one, else as text."""
        rows = self.rows
        columns = {name: [row.get(name) for row in rows]} if isinstance(rows, Sequence) else self._columns
        if name not in columns:
            raise BnserveError(f"The file has no column {quote(name)}. {suggest(name, columns)}")
        cells = columns[name]
        if isinstance(cells, pa.Array):
            return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        if isinstance(rows, Sequence) and self.first_row == 0 and not any(name in row for row in rows):
            raise BnserveError(f"The file has no column {quote(name)}. {suggest(name, keys_of(rows))}")
        texts = [cell or None if isinstance(cell, str) else cell_text(cell) for cell in cells]
        if NESTED in texts:
            raise BnserveError(f"Column {quote(name)} holds lists or objects, so it cannot be carried along.")
        return pa.array(texts, pa.string())

    @cached_property
    def _columns(self) -> Mapping[str, Any]:
        return columns_of(self.rows)


def row_count(rows: Rows) -> int:
    return len(next(iter(rows.values()), ())) if isinstance(rows, Mapping) else len(rows)


def columns_of(rows: Rows) -> Mapping[str, Any]:
    """Each column as an Arrow array or a list. Here an absent key is a null."""
    if isinstance(rows, pa.RecordBatch | pa.Table):
        return dict(zip(rows.schema.names, rows.columns, strict=True))
    if isinstance(rows, Mapping):
        return rows
    return {key: [row.get(key) for row in rows] for key in keys_of(rows)}


def keys_of(records: Records) -> Collection[str]:
    """Every key, in the order of first use."""
    if len(records) == 1:
        return records[0].keys()
    keys: dict[str, Any] = {}
    for record in records:
        if not record.keys() <= keys.keys():
            keys.update(record)
    return keys.keys()
