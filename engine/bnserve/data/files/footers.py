"""Drops what a spreadsheet has below its data: notes, and a row of totals."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from bnserve.core.notices import EXAMPLES
from bnserve.data.blocks import Columns, row_count
from bnserve.data.cells import numerals
from bnserve.data.cells.meaning import cell_text
from bnserve.data.files.headers import is_quantity
from bnserve.data.files.opened import ReadRequest

_TOTAL = re.compile(r"(?i)(?:grand )?(?:totals?|sum) ?:?")
_MOST_NOTES = 10


def without_footer(
    rows: pa.RecordBatch | Columns, request: ReadRequest, is_whole: bool
) -> pa.RecordBatch | Columns:
    """`rows` are the last of a table. Totals can be checked only where they are all of it."""
    columns, end = list(rows.values()) if isinstance(rows, Mapping) else rows.columns, row_count(rows)
    # In a file to be scored, a row with one cell may be a row with many gaps.
    while not request.scoring and end > max(row_count(rows) - _MOST_NOTES, 1) and _is_note(columns, end - 1):
        end -= 1
    if end < row_count(rows):
        tell_footer(request, _text(columns[0][end]))
    says_total = is_whole and any(_TOTAL.fullmatch(_text(column[end - 1])) for column in columns[:3])
    if says_total and any(_ends_in_its_sum(column[:end]) for column in columns):
        request.tell("totals", "The last row holds totals, and is skipped.")
        end -= 1
    if end == row_count(rows):
        return rows
    return {name: cells[:end] for name, cells in rows.items()} if isinstance(rows, Mapping) else rows[:end]


def tell_footer(request: ReadRequest, first: str) -> None:
    request.tell("footer", f"The text below the table, from {EXAMPLES} on, is skipped.", first)


def _is_note(columns: list[Any], row: int) -> bool:
    """Several words in the first cell, and nothing else."""
    first = _text(columns[0][row])
    alone = len(columns) > 2 and not any(_text(column[row]) for column in columns[1:])
    return (
        alone
        and " " in first
        and not is_quantity(first)
        and first not in map(_text, columns[0][: min(row, 1000)])
    )


def _ends_in_its_sum(cells: Iterable[Any]) -> bool:
    *numbers, total = (numerals.readings(_text(cell)) for cell in cells)
    for mark in (0, 1):
        parts = [number[mark] or 0.0 for number in numbers if number[mark]]
        if len(parts) > 1 and math.isclose(sum(parts), total[mark] or math.nan, rel_tol=1e-4):
            return True
    return False


def _text(cell: Any) -> str:
    return cell_text(cell.as_py() if isinstance(cell, pa.Scalar) else cell) or ""
