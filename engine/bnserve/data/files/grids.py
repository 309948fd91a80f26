"""Rows of typed cells, as a workbook or a JSON list of lists holds them."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from bnserve.data.blocks import Columns
from bnserve.data.cells.meaning import cell_text, to_cell
from bnserve.data.files.decimal_marks import decimal_mark
from bnserve.data.files.layout import SAMPLE_ROWS, find_layout
from bnserve.data.files.opened import Opened, ReadRequest
from bnserve.errors import BnserveError, quote

_CELLS_A_BLOCK = 500_000


def open_grid(rows: Iterator[Sequence[Any]], request: ReadRequest, typed: bool) -> Opened:
    sample = list(islice(rows, (request.options.skip_rows or 0) + SAMPLE_ROWS))
    found = find_layout([[cell_text(cell) or "" for cell in row] for row in sample], request)
    below = sample[found.first :]
    texts = [[cell.strip() if isinstance(cell, str) else "" for cell in row] for row in below]
    decimal = decimal_mark(found.names, texts, request.columns)
    parts = grid_blocks(found.names, chain(below, rows), request, found.first)
    return Opened(found.names, parts, typed, decimal=decimal)


def grid_blocks(
    names: Sequence[str], rows: Iterator[Sequence[Any]], request: ReadRequest, above: int = 0
) -> Iterator[Columns]:
    width = len(names)
    while block := list(islice(rows, max(_CELLS_A_BLOCK // width, 100))):
        for number, row in enumerate(block, above + 1):
            if len(row) < width or _has_values(row[width:]):
                raise BnserveError(
                    f"Row {number:,} has {'more' if len(row) > width else 'fewer'} cells than the table has "
                    f"columns. The last is {quote(names[-1])}. If that is a mistake, give `skip_rows`."
                )
        above += len(block)
        if block := block if request.scoring else list(filter(_has_values, block)):
            yield dict(zip(names, zip(*block, strict=False), strict=False))


def _has_values(row: Sequence[Any]) -> bool:
    return any(cell is not None and to_cell(cell) is not None for cell in row)
