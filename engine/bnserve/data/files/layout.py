"""Finds the table in the first rows of a sheet or a text file: its width, its header and its first row."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any

from bnserve.core.column import Column, Decimals
from bnserve.core.notices import EXAMPLES, Notice
from bnserve.data.blocks import Columns
from bnserve.data.cells.meaning import cell_text, clean, folded, to_cell
from bnserve.data.cells.numerals import marks_shown, without_bound
from bnserve.data.files import headers
from bnserve.data.files.headers import Grid, Row, distinct_cells, filled_cells
from bnserve.data.files.opened import Opened, ReadRequest, distinct_names
from bnserve.data.limits import check_shape
from bnserve.errors import BnserveError, quote

SAMPLE_ROWS = 100

_MOST_DETAIL_ROWS = 12
_ROWS_FOR_POINTS = 10
_CELLS_A_BLOCK = 500_000


@dataclass(frozen=True)
class TablePlace:
    """`first` is the position of the first data row. Cells past the last name must be empty."""

    names: list[str]
    first: int


def find_layout(rows: Grid, request: ReadRequest) -> TablePlace:
    """`rows` hold clean text, and start at the top of the file."""
    skipped = request.options.skip_rows
    used = [at for at in range(skipped or 0, len(rows)) if any(rows[at])]
    if not used:
        raise BnserveError("`skip_rows` leaves no rows." if skipped else "The file is empty.")
    check_shape(0, max(len(rows[at]) for at in used))
    width = usual_width(rows[at] for at in used)
    starts = used if skipped is None else used[:1]
    header = _header_row(rows, starts, width, request)
    top = _first_data_row(rows, starts, width, request) if header is None else header
    if titles := [next(filter(None, rows[at])) for at in starts if at < top]:
        request.warnings.append(
            Notice(
                "titles",
                f"These lines above the table are skipped: {EXAMPLES}. Give `skip_rows` to change that.",
                examples=tuple(titles),
            )
        )
    if header is None:
        return TablePlace(_names_by_position(width, request), top)
    below = rows[header + 1 :]
    names = distinct_names(_header_cells(rows[header], below, request), request.warnings)
    if below and headers.is_ruled_line(below[0]):
        request.warnings.append(Notice("dashes", "The row of dashes below the header is skipped."))
        return TablePlace(names, header + 2)
    if below and headers.is_units(below[0], below[1:]):
        units = tuple(filter(None, below[0]))
        request.warnings.append(
            Notice(
                "units",
                f"The row below the header is taken for units, and is skipped: {EXAMPLES}.",
                examples=units,
            )
        )
        return TablePlace(names, header + 2)
    return TablePlace(names, header + 1)


def usual_width(rows: Iterable[Row]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    # Titles are narrow, and above a short table there may be more of them than rows.
    return max(widths, key=lambda width: (widths[width] * min(width, 3), width), default=1)


def _header_row(rows: Grid, starts: Sequence[int], width: int, request: ReadRequest) -> int | None:
    """`starts` are the rows at which the table may start."""
    given = request.options.header
    if given is False:
        return None
    if given is None and _is_positional(request.expected):
        return starts[0] if headers.counts_columns(rows[starts[0]]) else None
    names = {folded(clean(name)) for name in request.expected}
    for at in starts if names else ():
        found = len(names.intersection(map(folded, rows[at])))
        mostly_names = 2 * found > filled_cells(rows[at]) >= min(width, 2)
        if mostly_names or (found and distinct_cells(rows[at]) >= width):
            return at
    top = _top_row(rows, starts, width)
    is_named = not names.isdisjoint(map(folded, rows[top]))
    return top if given or is_named or headers.is_header(rows[top], rows[top + 1 :]) else None


def _top_row(rows: Grid, starts: Sequence[int], width: int) -> int:
    """The first row that is no title: it is about as wide as the table, and mostly filled."""
    fitting = [at for at in starts if _fits(rows[at], width)] or list(starts)
    fullest = max(filled_cells(rows[at][:width]) for at in fitting)
    top = next((at for at in fitting if 2 * filled_cells(rows[at]) > fullest), fitting[0])
    # Export details and group names may be nearly as full as the header, which then comes after them.
    later = [at for at in fitting if at > top][:_MOST_DETAIL_ROWS]
    fuller = next((at for at in later if distinct_cells(rows[at]) > distinct_cells(rows[top])), None)
    if fuller is not None and _is_clear_header(rows[fuller], rows[top:fuller], rows[fuller + 1 :]):
        return fuller
    # Above a row of data, one with few cells is a header with few names, unless it starts like a title.
    sparse = [at for at in fitting if at < top and any(rows[at][1:])]
    return sparse[-1] if sparse and not headers.is_header(rows[top], rows[top + 1 :]) else top


def _fits(row: Row, width: int) -> bool:
    return len(row) >= width or (len(row) == width - 1 > 1 and not row[0].startswith("#"))


def _is_clear_header(row: Row, above: Grid, below: Grid) -> bool:
    if any(map(headers.is_quantity, row)):
        return False
    votes = headers.compare(row, below)
    is_data = any(headers.compare(other, below).recurring_text for other in above)
    return (
        votes.in_favour > 0 and not votes.against and not is_data and 2 * votes.in_favour >= min(len(row), 4)
    )


def _first_data_row(rows: Grid, starts: Sequence[int], width: int, request: ReadRequest) -> int:
    """Where a table without a header starts. In a file to be scored, even a row of gaps counts."""
    if request.scoring:
        return next(
            (at for at in range(request.options.skip_rows or 0, len(rows)) if len(rows[at]) == width),
            starts[0],
        )
    is_data = (
        at
        for at in starts
        if len(rows[at]) == width
        and (filled_cells(rows[at]) >= min(width, 2) or any(map(headers.is_quantity, rows[at])))
    )
    return next(is_data, starts[0])


def _header_cells(header: Row, below: Grid, request: ReadRequest) -> list[str]:
    cells, rows = list(header), [row for row in below if any(row)]
    one_more = (
        len(rows) > 2 and all(len(row) == len(cells) + 1 > 2 for row in rows) and any(row[-1] for row in rows)
    )
    if one_more and len({row[0] for row in rows}) == len(rows):
        request.warnings.append(
            Notice(
                "row_names",
                "The header is one name short, so the first column is taken for row names, as in R.",
            )
        )
        return ["", *cells]
    while not cells[-1] and not any(any(row[len(cells) - 1 : len(cells)]) for row in rows):
        cells.pop()
    return cells


def _names_by_position(width: int, request: ReadRequest) -> list[str]:
    expected, asked = list(request.expected), request.options.header is False
    if expected and (asked or _is_positional(expected)):
        features = [name for name in expected if name != request.target]
        if width not in (len(expected), len(features)):
            raise BnserveError(
                f"The file has {width:,} columns and no header, but the training table had "
                f"{len(expected):,}. Only the target may be left out. If it has a header, give `header`."
            )
        return expected if width == len(expected) else features
    if not asked:
        request.warnings.append(
            Notice(
                "no_header",
                f"The file seems to have no header, so its columns are named '0' to {quote(str(width - 1))}. "
                "If its first row does name them, give `header` as true.",
            )
        )
    return [str(position) for position in range(width)]


def _is_positional(names: Sequence[str]) -> bool:
    return bool(names) and all(name == str(position) for position, name in enumerate(names))


def decimal_mark(
    names: Sequence[str], rows: Grid, trained: Sequence[Column], separator: str | None = None
) -> Decimals | None:
    """The mark on which the first rows agree. Of the `trained` columns, only numeric ones have a say."""
    if not any("," in "".join(row) for row in rows):
        rows = rows[:_ROWS_FOR_POINTS]
    cells = dict(zip(map(folded, names), zip_longest(*rows, fillvalue=""), strict=False))
    if not trained:
        return _agreed(map(_marks, cells.values()))
    usual = {
        folded(column.name): "," if column.decimal in (",", "either") else "."
        for column in trained
        if column.kind == "numeric" and not column.dates
    }
    styles = set(usual.values())
    if len(styles) > 1:
        # Where training mixed the marks, a column that keeps its own says nothing of the others.
        return _agreed(_marks(cells.get(name, ())) - {mark} for name, mark in usual.items())
    shown = [_marks(cells.get(name, ())) for name in usual]
    # A few rows may show no mark. If they are separated as decimal commas call for, training's mark holds.
    return "," if styles == {","} and separator == ";" and not any(shown) else _agreed(shown)


def _marks(cells: Iterable[str]) -> set[Decimals | None]:
    numbers = (without_bound(cell) for cell in set(cells) if any(map(str.isdigit, cell[-3:])))
    return marks_shown(numbers) or set()


def _agreed(shown: Iterable[set[Decimals | None]]) -> Decimals | None:
    marks = {mark for of_column in shown for mark in of_column}
    return marks.pop() if len(marks) == 1 else None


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
