"""CSV and its kin. The first lines show the separator, the quote and the header.

A kernel then cuts each regular chunk into columns. Any other goes to Python's slower reader.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bnserve.data.blocks import Columns, Style
from bnserve.data.cells.meaning import clean, folded
from bnserve.data.cells.numerals import is_number, plain_number
from bnserve.data.cells.scanning import cut_cells
from bnserve.data.files import layout
from bnserve.data.files.content import CHUNK_BYTES, check_row_size, whole_lines
from bnserve.data.files.footers import tell_footer
from bnserve.data.files.opened import Opened, ReadRequest
from bnserve.data.limits import MAX_COLUMNS, MAX_ROW_BYTES, check_shape
from bnserve.errors import BnserveError, quote

_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_SNIFFED_LINES = 40

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
_SEPARATOR_LINE = re.compile(rb'"?sep=([\t -~])"?[,;\t]*\n')
_SAMPLE_BYTES = 2**15
_FEWEST_SAMPLED = 10
_PLAIN_SAMPLE = 12
_FOOTER_LINES = 10
_BYTES_A_COLUMN = 32_768
_MOST_CHUNKS_JOINED = 8
# For fewer, an array takes longer to set up than Python takes to read the cells.
_MANY_LINES = re.compile(rb"(?:.*+\n){21}")


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'
    quoted: bool = False  # as in `Style`

    def reader(self, lines: Sequence[str], strict: bool = False) -> Any:
        return csv.reader(
            lines, delimiter=self.separator, quotechar=self.quote, skipinitialspace=True, strict=strict
        )

    def quotes_are_exact(self, lines: Sequence[str]) -> bool:
        try:
            list(self.reader(lines, strict=True))
        except csv.Error:
            return False
        return True


def find_dialect(lines: Sequence[str], request: ReadRequest, shown: str | None) -> Dialect:
    """`shown` is the separator if the file leaves no doubt of it, as when it names it for Excel."""
    given = request.options.separator or shown
    separator = _NAMED_SEPARATORS.get(given, given) if given else _separator(lines, request.expected)
    if len(separator) != 1 or not separator.isascii() or separator in "\"'\r\n\0":
        raise BnserveError(f"The `separator` must be one character, such as ';', but is {quote(separator)}.")
    sample, mark = "".join(lines), re.escape(separator)
    if sample.count(separator) > MAX_COLUMNS:
        check_shape(0, max(map(len, Dialect(separator).reader(lines[:3]))))
    single = (
        '"' not in sample and "'" in sample and re.search(rf"(?m)(?:^|{mark}) ?'[^'\n]+'(?:{mark}|$)", sample)
    )
    if single and Dialect(separator, "'").quotes_are_exact(lines):
        return Dialect(separator, "'")
    bare = re.sub('"[^"]*"', "", sample) if sample.lstrip().startswith('"') else ""
    as_in_r = re.search(r"\w", bare) and not re.search(
        r"[^\W\d]", re.sub("NA|NaN|Inf|TRUE|FALSE|e", "", bare)
    )
    return Dialect(separator, quoted=bool(as_in_r) and not request.by_first_edition)


def _separator(lines: Sequence[str], expected: Sequence[str]) -> str:
    """The one that shows the expected names, then leaves the most regular table, then leaves numbers."""
    lines = list(islice((line for line in lines if line.strip(" \n")), _SNIFFED_LINES))
    sample, names = "".join(lines), {folded(name) for name in expected if not name.isdigit()}
    if names and lines and folded(clean(lines[0]).strip('"')) in names:
        return _NO_SEPARATOR  # It is a single column, so a comma in it belongs to the value.
    scores = {
        mark: _score(list(Dialect(mark).reader(lines)), names) for mark in _SEPARATORS if mark in sample
    }
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best][1] > 0 else " " if _is_spaced(lines) else ","


def _score(rows: Sequence[Sequence[str]], names: set[str]) -> tuple[bool, float, bool]:
    width = layout.usual_width(rows)
    named = bool(names) and any(folded(cell.strip()) in names for row in rows[:1] for cell in row)
    regular = sum(len(row) == width for row in rows) / len(rows) if width > 1 else 0.0
    return named, regular, any(is_number(cell.strip()) for cell in rows[-1])


def _is_spaced(lines: Sequence[str]) -> bool:
    """Spaces separate cells only where they leave a number, or several cells, on every line alike."""
    rows = list(Dialect(" ").reader([line.strip() for line in lines]))
    if len(rows) < 2 or len({len(row) for row in rows[1:]}) > 1 or len(rows[1]) - len(rows[0]) not in (0, 1):
        return False
    return len(rows[0]) > 2 or (len(rows[0]) == 2 and any(plain_number(cell) is not None for cell in rows[1]))


def open_delimited(text: Iterator[bytes], request: ReadRequest) -> Opened:
    chunks = whole_lines(text)
    start = next(chunks, b"")
    if len(start) < 16 * _SAMPLE_BYTES:
        start += next(chunks, b"")
    declared = _SEPARATOR_LINE.match(start)
    start = start[declared.end() :] if declared else start
    skipped, is_plain = request.options.skip_rows or 0, _is_plain(start, request)
    lines = _first_lines(start, skipped, _PLAIN_SAMPLE if is_plain else layout.SAMPLE_ROWS)
    if _is_padded(lines[skipped:], request.options.separator):
        start, chunks = _unpadded(start), map(_unpadded, chunks)
        lines = _first_lines(start, skipped, layout.SAMPLE_ROWS)
    # Lines that the user skips may hold anything, an open quote too.
    readable = ["\n"] * min(skipped, len(lines)) + lines[skipped:]
    dialect = find_dialect(readable, request, declared[1].decode() if declared else "," * is_plain)
    rows, starts = _first_rows(readable, dialect, bool(declared))
    place = layout.find_layout(rows, request)
    first_line = starts[min(place.first, len(rows))]
    body = _Body(place, dialect, request, first_line + bool(declared))
    parts = body.batches(chain([start[len("".join(lines[:first_line]).encode()) :]], chunks))
    decimal = layout.decimal_mark(place.names, rows[place.first :], request.columns, dialect.separator)
    style = Style(decimal=decimal, separator=dialect.separator, quoted=dialect.quoted)
    return Opened(place.names, parts, captions=place.captions, style=style)


def _is_plain(start: bytes, request: ReadRequest) -> bool:
    """Whether a file to be scored starts with the model's names between commas, and has no quotes.

    No cell can then hold a decimal comma, and the first few rows show all that there is to find out.
    """
    names = start[: start.find(b"\n")].decode().split(",")
    return (
        2 * len(set(request.expected).intersection(names)) > len(names) > 1
        and all(names)
        and not (b'"' in start or b"'" in start or request.by_first_edition)
    )


def _is_padded(lines: Sequence[str], separator: str | None) -> bool:
    """Whether a spreadsheet cut a file of semicolons at its decimal commas, and saved it so."""
    if separator not in (None, ";") or not any(re.fullmatch(r"[^,]*;[^,]*,+\n", line) for line in lines[:5]):
        return False
    rows = list(filter(any, csv.reader(lines)))
    semicolons = {"".join(row).count(";") for row in rows} - {0}
    return (
        len(set(map(len, rows))) == 1 and not any(rows[0][1:]) and (len(semicolons) == 1 or bool(separator))
    )


def _unpadded(text: bytes) -> bytes:
    rows = csv.reader(io.StringIO(text.decode()))
    return "".join(",".join(row).rstrip(",") + "\n" for row in rows).encode()


def _first_lines(text: bytes, skipped: int, most: int) -> list[str]:
    lines, size, filled = [], 0, 0
    for line in io.BytesIO(text):
        lines.append(line.decode())
        size, filled = size + len(line), filled + (len(lines) > skipped and not line.isspace())
        if filled >= (most if size < _SAMPLE_BYTES else _FEWEST_SAMPLED) or len(lines) > skipped + 10_000:
            break
    return lines


def _first_rows(lines: Sequence[str], dialect: Dialect, above: int) -> tuple[list[list[str]], list[int]]:
    """Rows of clean cells, and the line in which each starts."""
    reader, rows, starts = dialect.reader(lines), list[list[str]](), [0]
    tidy = str.strip if all(map(str.isascii, lines)) else clean
    for row in reader:
        if reader.line_num < len(lines) or not rows:
            _check_quotes(dialect, lines[starts[-1] : reader.line_num], above + starts[-1])
        rows.append(list(map(tidy, row[:-1] if dialect.separator == " " and row[-1:] == [""] else row)))
        starts.append(reader.line_num)
    return rows, starts


def _check_quotes(dialect: Dialect, lines: Sequence[str], above: int) -> None:
    """A stray quote would swallow the rows up to the next one, so a row of several lines must be exact."""
    if len(lines) > 1 and not dialect.quotes_are_exact(lines):
        raise BnserveError(
            f"Line {above + 1:,} opens a quote that is not closed: {quote(lines[0].strip())}. "
            "A quote inside a quoted cell is written twice."
        )


class _Body:
    """The rows below the header. `_line` counts the lines that are done."""

    def __init__(self, place: layout.TablePlace, dialect: Dialect, request: ReadRequest, line: int) -> None:
        self._dialect, self._request, self._line = dialect, request, line
        self._place, self._width = place, len(place.names)
        self._held = b""

    def batches(self, chunks: Iterator[bytes]) -> Iterator[pa.RecordBatch | Columns]:
        # Each column of a block has a fixed cost, so a wide table needs larger blocks.
        count = min(1 + self._width * _BYTES_A_COLUMN // CHUNK_BYTES, _MOST_CHUNKS_JOINED)
        following = list(islice(chunks, count))
        while following:
            text, self._held = b"".join([self._held, *following] if self._held else following), b""
            following = list(islice(chunks, count))
            if not following and text.endswith(b"\n\n" if self._width > 1 else b"\n"):
                # In a single column an empty line is a gap, but not after the last row.
                text = text.rstrip(b"\n" if self._width > 1 else None) + b"\n" if text.strip() else b""
            batch = self._parse_fast(text)
            yield self._parse_slowly(text, final=not following) if batch is None else batch

    def _parse_fast(self, text: bytes) -> pa.RecordBatch | None:
        dialect = self._dialect
        few = self._request.scoring and len(text) < 2**20 and not _MANY_LINES.match(text)
        if few or dialect.separator == " ":
            return None
        columns = cut_cells(text, dialect.separator, dialect.quote, dialect.quoted) or []
        # Rows may end in separators that the header lacks.
        if len(columns) < self._width or any(one.null_count < len(one) for one in columns[self._width :]):
            return None
        self._line += len(columns[0])
        batch = pa.RecordBatch.from_arrays(columns[: self._width], self._place.names)
        return batch if self._request.scoring else _without_empty_rows(batch)

    def _parse_slowly(self, text: bytes, final: bool) -> Columns:
        """A row that the chunk cuts off, or a possible footer, is held for the next chunk."""
        if self._dialect.quoted and self._width > 1:
            text = re.sub(rb'("[^"]*")|(?<![^,;\t|\n])NA(?=[,;\t|\n])', rb"\1", text)
        lines, width = io.StringIO(text.decode(), newline="\n").readlines(), self._width
        rows, notes, done = [], list[int](), 0
        for row, end in self._finished_rows(lines, final):
            if not notes and (
                len(row) == width
                or layout.fits_table(row, self._place, f"line {self._line + end:,}", self._request)
            ):
                rows.append(row)
            elif not layout.has_values(row):
                rows += [[""]] if width == 1 and not notes else []
            elif self._may_be_note(row) and len(notes) < _FOOTER_LINES:
                notes.append(done)
            else:
                raise self._ragged(lines, notes[0] if notes else done)
            done = end
        if notes and final:
            tell_footer(self._request, lines[notes[0]].strip())
        self._hold(lines, notes[0] if notes and not final else done)
        return layout.as_columns(self._place.names, rows, self._request)

    def _may_be_note(self, row: list[str]) -> bool:
        """In a file to be scored, one word alone may be a row that was cut short."""
        wordy = self._width > 2 and (" " in row[0].strip() or not self._request.scoring)
        return len(row) == 1 and (wordy or row[0].startswith("```"))

    def _finished_rows(self, lines: list[str], final: bool) -> Iterator[tuple[list[str], int]]:
        """Each row, and how many lines are done after it."""
        # The added line shows whether the last row is finished: an open quote takes it in.
        padded = [*lines, "\n"]
        reader, start = self._dialect.reader(padded), 0
        for row in reader:
            end = reader.line_num
            if end > len(lines) and (start == len(lines) or not final):
                return
            if end > start + 1:
                _check_quotes(self._dialect, padded[start:end], self._line + start)
            yield row, end
            start = end

    def _hold(self, lines: Sequence[str], done: int) -> None:
        self._held, self._line = "".join(lines[done:]).encode(), self._line + done
        if len(self._held) > MAX_ROW_BYTES:
            _check_quotes(self._dialect, lines[done:], self._line)
            check_row_size(len(self._held))

    def _ragged(self, lines: Sequence[str], at: int) -> BnserveError:
        cells = len(next(self._dialect.reader(lines[at:])))
        return BnserveError(
            f"Line {self._line + at + 1:,} has {cells:,} {'cell' if cells == 1 else 'cells'}, but the "
            f"table has {self._width:,} columns: {quote(lines[at].strip())}. A cell that holds the "
            "separator must be in quotes. If the header or the separator was mistaken, give `skip_rows` "
            "or `separator`."
        )


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    empty = pa.scalar(True)
    for column in batch.columns:
        empty = pc.and_(empty, pc.utf8_is_space(column).fill_null(True))
        if not empty.true_count:
            return batch
    return batch.filter(pc.invert(empty))
