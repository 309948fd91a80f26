"""Excel workbooks, old and new."""

import re
import zipfile
import zlib
from functools import partial
from itertools import islice
from typing import IO

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from bnserve.data.cells.meaning import folded
from bnserve.data.files.content import CHUNK_BYTES, Content
from bnserve.data.files.layout import SAMPLE_ROWS, open_grid
from bnserve.data.files.opened import Opened, ReadRequest
from bnserve.data.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, check_unpacked
from bnserve.errors import BnserveError, LimitError, quote, quote_all, suggest

_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
_LONGEST_COVER = 15
_FILLED_CELL = re.compile(
    rb"""<(?:\w+:)?c\s[^<>]{0,200}?\br=["']([A-Za-z]+)(\d{1,10})["'][^<>]{0,200}(?<!/)>"""
)


def open_workbook(content: Content, request: ReadRequest) -> Opened:
    file = content.seekable()
    try:
        if content.start.startswith(b"PK"):
            _check_archive(file, content.size, min(content.max_bytes, MAX_WORKBOOK_BYTES))
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as workbook:
            sheet = _chosen_sheet(workbook, request)
    except BaseException as error:
        # A panic in the reader's Rust code arrives as a class that cannot be imported.
        damaged = isinstance(error, _DAMAGE) or type(error).__name__ == "PanicException"
        if isinstance(error, BnserveError) or not damaged:
            raise
        raise BnserveError(
            f"The workbook is damaged, or locked with a password: {quote(str(error))}."
        ) from None
    if sheet.start is None:
        raise BnserveError(f"The sheet {quote(sheet.name)} is empty. Choose another with `sheet`.")
    return open_grid(sheet.iter_rows(empty_as_none=True), request, typed=False)


def _chosen_sheet(workbook: CalamineWorkbook, request: ReadRequest) -> CalamineSheet:
    """The one that is asked for, or else the first visible one that holds the table and is no cover."""
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    load, asked = partial(workbook.get_sheet_by_name, load_merged_cells=False), request.options.sheet
    if asked is not None:
        choices = {str(number): name for number, name in enumerate(names, 1)}
        choices |= {sheet.name.strip().casefold(): sheet.name for sheet in sheets}
        if asked.strip().casefold() not in choices:
            raise BnserveError(f"The workbook has no sheet {quote(asked)}. {suggest(asked, names)}")
        return load(choices[asked.strip().casefold()])
    if not names:
        raise BnserveError("The workbook shows no sheet. Name one with `sheet`.")
    sheet = next((one for one in map(load, names) if _holds_table(one, request)), None) or load(names[0])
    if others := [name for name in names if name != sheet.name]:
        request.tell(
            "other_sheets",
            f"The sheet {quote(sheet.name)} is read. Give `sheet` to read {quote_all(others)}.",
        )
    return sheet


def _holds_table(sheet: CalamineSheet, request: ReadRequest) -> bool:
    rows = islice(sheet.iter_rows(empty_as_none=True), SAMPLE_ROWS) if sheet.start else ()
    filled = [{folded(str(cell).strip()) for cell in row if cell is not None} for row in rows]
    if request.expected and request.options.header is not False and not request.expected[0].isdigit():
        return any(not row.isdisjoint(map(folded, request.expected)) for row in filled)
    return sum(len(row) > 2 for row in filled) > 2 or sum(len(row) > 1 for row in filled) > _LONGEST_COVER


def _check_archive(file: IO[bytes], size: int, max_bytes: int) -> None:
    with zipfile.ZipFile(file) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise BnserveError(
                "The file is a zip archive but no .xlsx workbook. Unpack it, or save it as .xlsx or CSV."
            )
        check_unpacked(sum(member.file_size for member in archive.infolist()), size, max_bytes)
        # Reading each member also proves that it is no larger than it claims.
        for member in archive.infolist():
            with archive.open(member) as stream:
                _check_extent(stream)


def _check_extent(stream: IO[bytes]) -> None:
    """A sheet is held as a full rectangle, so one stray cell far from the table could fill the memory."""
    rows, columns, held = 0, 0, b""
    while chunk := stream.read(CHUNK_BYTES):
        if cells := _FILLED_CELL.findall(held + chunk):
            letters, numbers = map(set, zip(*cells, strict=True))
            rows = max(rows, *map(int, numbers))
            columns = max(columns, *map(_column_number, letters))
        held = chunk[-500:]
        if rows * columns > MAX_SHEET_CELLS:
            raise LimitError(
                f"A sheet reaches to row {rows:,} and column {columns:,}; the limit is "
                f"{MAX_SHEET_CELLS:,} cells. Clear any stray cells far from the table, or save it as CSV."
            )


def _column_number(letters: bytes) -> int:
    return sum(
        (letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters[:8].upper()))
    )
