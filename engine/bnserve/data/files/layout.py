"""Finds the table in the first rows of a sheet or a text file: its width, its header and its first row."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest
from typing import Any

from bnserve.core.column import Column, Decimals
from bnserve.core.notices import EXAMPLES
from bnserve.data.blocks import Columns, Style
from bnserve.data.cells.meaning import cell_text, clean, folded, to_cell
from bnserve.data.cells.numerals import marks_shown, without_bound
from bnserve.data.files import headers
from bnserve.data.files.headers import Grid, Row, distinct_cells, filled_cells
from bnserve.data.files.opened import Opened, ReadRequest, block_rows, distinct_names
from bnserve.data.limits import check_shape
from bnserve.errors import BnserveError, quote

SAMPLE_ROWS = 100

_MOST_DETAIL_ROWS = 12
_ROWS_FOR_POINTS = 10
_ROWS_A_STRAY = 20


@dataclass(frozen=True)
class TablePlace:
    """`first` is the first data row. Past the names, and up to `width`, lies a margin of empty cells."""

    names: list[str]
    first: int
    width: int
    captions: Mapping[str, str] = field(default_factory=dict)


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
        request.tell(
            "titles",
            f"These lines above the table are skipped: {EXAMPLES}. Give `skip_rows` to change that.",
            *titles,
        )
    if header is None:
        return TablePlace(_names_by_position(width, request), top, width)
    below = rows[header + 1 :]
    names = distinct_names(_header_cells(rows[header], below, request), request)
    count = _rows_below_names(names, below, request)
    captions = {
        name: cell for row in below[:count][:1] for name, cell in zip(names, row, strict=False) if cell
    }
    if count and request.options.header_rows is None:
        message = (
            f"Rows below the header are skipped, as they are no data: {EXAMPLES}. Else give `header_rows`."
        )
        request.tell("units", message, *captions.values())
    return TablePlace(names, header + 1 + count, max(len(names), len(rows[header])), captions)


def _rows_below_names(names: Sequence[str], below: Grid, request: ReadRequest) -> int:
    """How many rows hold units, questions or a rule. A prediction skips only what training saw there."""
    if request.options.header_rows is not None:
        return request.options.header_rows - 1
    for count, row in enumerate(below[:2], 1):
        if any(cell.startswith('{"ImportId"') for cell in row) or (count == 1 and headers.is_ruled_line(row)):
            return count
    if not below or not request.scoring or request.by_first_edition:
        is_caption = bool(below) and headers.is_caption(below[0], below[1:])
        return int(is_caption or (bool(below) and not request.scoring and headers.is_dashes(below[0])))
    cells = dict(zip(names, below[0], strict=False))
    same = [cells[one.name] == one.caption for one in request.columns if one.caption and one.name in cells]
    if not same and headers.is_dashes(below[0]):
        raise BnserveError(
            "Row 1 has only dashes. Give `header_rows`: 2 if it stands for units, or 1 if for gaps."
        )
    return int(bool(same) and all(same))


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
    if set(request.expected).issuperset(rows[starts[0]]) and distinct_cells(rows[starts[0]]) == width:
        return starts[0]
    names = {folded(clean(name)) for name in request.expected}
    for at in starts if names else ():
        found = len(names.intersection(map(folded, rows[at])))
        mostly_names = 2 * found > filled_cells(rows[at]) >= min(width, 2)
        if mostly_names or (found and distinct_cells(rows[at]) >= width):
            return at
    top = _top_row(rows, starts, width)
    is_named = bool(names) and not names.isdisjoint(map(folded, rows[top]))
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
        request.tell(
            "row_names", "The header is one name short, so the first column is taken for row names, as in R."
        )
        return ["", *cells]
    strays = len(rows) // _ROWS_A_STRAY
    while not cells[-1] and sum(any(row[len(cells) - 1 : len(cells)]) for row in rows) <= strays:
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
        request.tell(
            "no_header",
            f"The file seems to have no header, so its columns are named '0' to {quote(str(width - 1))}. "
            "If its first row does name them, give `header` as true.",
        )
    return [str(position) for position in range(width)]


def _is_positional(names: Sequence[str]) -> bool:
    return bool(names) and all(name == str(position) for position, name in enumerate(names))


def decimal_mark(
    names: Sequence[str], rows: Grid, trained: Sequence[Column], separator: str | None = None
) -> Decimals | None:
    """The mark that the first rows of a file to be scored show, in the model's numeric columns."""
    text = "".join(map("".join, rows if trained else ()))
    if "," not in text and "." not in text:
        return None
    usual = {
        folded(column.name): "," if column.decimal in (",", "either") else "."
        for column in trained
        if column.kind == "numeric" and not column.dates
    }
    if "," not in text:
        rows = rows[:_ROWS_FOR_POINTS]
    counts = {folded(one.name) for one in trained if one.decimal is None and one.holds_large_wholes}
    styles, shown = {mark for name, mark in usual.items() if name not in counts}, set[Decimals]()
    for name, cells in zip(map(folded, names), zip_longest(*rows, fillvalue=""), strict=False):
        if name in usual:
            # Where training mixed the marks, a column that keeps its own says nothing of the others.
            shown |= marks_shown(map(without_bound, set(cells))) - (
                {usual[name]} if len(styles) > 1 else set()
            )
    # A few rows may show no mark. If they are separated as decimal commas call for, training's mark holds.
    if not shown and styles == {","} and separator == ";":
        return ","
    return shown.pop() if len(shown) == 1 else None


def open_grid(rows: Iterator[Sequence[Any]], request: ReadRequest, typed: bool) -> Opened:
    sample = list(islice(rows, (request.options.skip_rows or 0) + SAMPLE_ROWS))
    place = find_layout([[cell_text(cell) or "" for cell in row] for row in sample], request)
    below = sample[place.first :]
    texts = [[cell.strip() if isinstance(cell, str) else "" for cell in row] for row in below]
    style = Style(decimal=decimal_mark(place.names, texts, request.columns))
    parts = grid_blocks(place, chain(below, rows), request)
    return Opened(place.names, parts, typed, captions=place.captions, style=style)


def grid_blocks(place: TablePlace, rows: Iterator[Sequence[Any]], request: ReadRequest) -> Iterator[Columns]:
    names, above = place.names, place.first
    while block := list(islice(rows, block_rows(4 * len(names)))):
        for number, row in enumerate(block, above + 1):
            if len(row) != len(names) and not fits_table(row, place, f"row {number:,}", request):
                raise BnserveError(
                    f"Row {number:,} has {len(row):,} cells, but the table has {len(names):,} columns. "
                    "If the header was mistaken, give `skip_rows`."
                )
        above += len(block)
        yield as_columns(names, block, request)


def fits_table(row: Sequence[Any], place: TablePlace, where: str, request: ReadRequest) -> bool:
    """Whether a row has a cell for each name, and no value past the margin. One in the margin is named."""
    if strays := list(filter(to_cell, row[len(place.names) : place.width])):
        message = f"Cells right of the named columns are skipped, such as {EXAMPLES} in {where}."
        request.tell("stray_cells", message, *strays)
    return len(row) >= len(place.names) and not has_values(row[place.width :])


def as_columns(names: Sequence[str], rows: Sequence[Sequence[Any]], request: ReadRequest) -> Columns:
    """A row of empty cells is skipped in training, and answered in prediction."""
    rows = rows if request.scoring else [row for row in rows if has_values(row[: len(names)])]
    return dict(zip(names, zip(*rows, strict=False), strict=False))


def has_values(row: Sequence[Any]) -> bool:
    return any(cell is not None and to_cell(cell) is not None for cell in row)
