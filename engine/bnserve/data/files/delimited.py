"""CSV and its kin. The first lines show the separator, the quote and the header.

Arrow then parses each chunk, and one that it cannot vouch for goes to Python's slower reader.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bnserve.core.notices import EXAMPLES, Notice
from bnserve.data.blocks import Columns
from bnserve.data.cells.meaning import clean, folded
from bnserve.data.cells.numerals import is_number, plain_number
from bnserve.data.files.content import CHUNK_BYTES, check_row_size, whole_lines
from bnserve.data.files.layout import SAMPLE_ROWS, decimal_mark, find_layout, usual_width
from bnserve.data.files.opened import Opened, ReadRequest
from bnserve.data.limits import MAX_COLUMNS, MAX_ROW_BYTES, check_shape
from bnserve.errors import BnserveError, quote

_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_SNIFFED_LINES = 40

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
_SEPARATOR_LINE = re.compile(rb'"?sep=([\t -~])"?[,;\t]*\n')
_SAMPLE_BYTES = 2**19
_FEWEST_SAMPLED = 6
_FOOTER_LINES = 10
_MOST_SPARE_CELLS = 100
_BYTES_A_COLUMN = 2_048
_MOST_CHUNKS_JOINED = 16
# Arrow takes longer to set up a column than Python takes to read this many of its cells.
_FEW_LINES = 20


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'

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


def find_dialect(lines: Sequence[str], request: ReadRequest, declared: str | None) -> Dialect:
    """`declared` is the separator that the file itself names, as some do for Excel."""
    given = request.options.separator or declared
    separator = _NAMED_SEPARATORS.get(given, given) if given else _separator(lines, request.expected)
    if len(separator) != 1 or not separator.isascii() or separator in "\"'\r\n\0":
        raise BnserveError(f"The `separator` must be one character, such as ';', but is {quote(separator)}.")
    sample, mark = "".join(lines), re.escape(separator)
    if sample.count(separator) > MAX_COLUMNS:
        check_shape(0, max(map(len, Dialect(separator).reader(lines[:3]))))
    single = (
        '"' not in sample and "'" in sample and re.search(rf"(?m)(?:^|{mark}) ?'[^'\n]+'(?:{mark}|$)", sample)
    )
    return Dialect(separator, "'" if single and Dialect(separator, "'").quotes_are_exact(lines) else '"')


def _separator(lines: Sequence[str], expected: Sequence[str]) -> str:
    """The one that shows the expected names, then leaves the most regular table, then leaves numbers."""
    lines = list(islice((line for line in lines if line.strip(" \n")), _SNIFFED_LINES))
    sample, names = "".join(lines), {folded(name) for name in expected if not name.isdigit()}
    if lines and folded(clean(lines[0]).strip('"')) in names:
        return _NO_SEPARATOR  # It is a single column, so a comma in it belongs to the value.
    scores = {
        mark: _score(list(Dialect(mark).reader(lines)), names) for mark in _SEPARATORS if mark in sample
    }
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best][1] > 0 else " " if _is_spaced(lines) else ","


def _score(rows: Sequence[Sequence[str]], names: set[str]) -> tuple[bool, float, bool]:
    width = usual_width(rows)
    named = any(folded(cell.strip()) in names for row in rows[:1] for cell in row)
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
    if len(start) < _SAMPLE_BYTES:
        start += next(chunks, b"")
    declared = _SEPARATOR_LINE.match(start)
    start = start[declared.end() :] if declared else start
    skipped = request.options.skip_rows or 0
    lines = _first_lines(start, skipped)
    # Lines that the user skips may hold anything, an open quote too.
    readable = ["\n"] * min(skipped, len(lines)) + lines[skipped:]
    dialect = find_dialect(readable, request, declared[1].decode() if declared else None)
    rows, starts = _first_rows(readable, dialect, bool(declared))
    layout = find_layout(rows, request)
    above = "".join(lines[: starts[layout.first]]).encode()
    body = _Body(layout.names, dialect, request, starts[layout.first] + bool(declared))
    parts = body.batches(chain([start[len(above) :]], chunks))
    decimal = decimal_mark(layout.names, rows[layout.first :], request.columns, dialect.separator)
    return Opened(layout.names, parts, decimal=decimal, separator=dialect.separator)


def _first_lines(text: bytes, skipped: int) -> list[str]:
    lines, size, filled = [], 0, 0
    for line in io.BytesIO(text):
        lines.append(line.decode())
        size, filled = size + len(line), filled + (len(lines) > skipped and not line.isspace())
        if (
            filled >= (SAMPLE_ROWS if size < _SAMPLE_BYTES else _FEWEST_SAMPLED)
            or len(lines) > skipped + 10_000
        ):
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

    def __init__(self, names: list[str], dialect: Dialect, request: ReadRequest, line: int) -> None:
        self._dialect, self._request, self._line = dialect, request, line
        self._names, self._width = names, len(names)
        self._held = b""

    def batches(self, chunks: Iterator[bytes]) -> Iterator[pa.RecordBatch | Columns]:
        # Each column of a block has a fixed cost, so a wide table needs larger blocks.
        count = min(1 + self._width * _BYTES_A_COLUMN // CHUNK_BYTES, _MOST_CHUNKS_JOINED)
        following = list(islice(chunks, count))
        while following:
            text, self._held = b"".join([self._held, *following] if self._held else following), b""
            following = list(islice(chunks, count))
            if not following and self._width == 1:
                # In a single column an empty line is a gap, but not after the last row.
                text = text.rstrip() + b"\n" if text.strip() else b""
            batch = self._parse_fast(text)
            yield self._parse_slowly(text, final=not following) if batch is None else batch

    def _suits_arrow(self, text: bytes) -> bool:
        """Arrow knows no runs of spaces, no space before a quote, and no quote that the chunk leaves open."""
        separator, mark = self._dialect.separator.encode(), self._dialect.quote.encode()
        if separator == b" " or mark not in text:
            return separator != b" "
        if b" " + mark in text and re.search(b"[%b\n] +%b" % (re.escape(separator), mark), b"\n" + text):
            return False
        return self._dialect.quotes_are_exact([text[text.rfind(b"\n", 0, -1) + 1 :].decode()])

    def _parse_fast(self, text: bytes) -> pa.RecordBatch | None:
        dialect, lines = self._dialect, int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
        if (self._request.scoring and lines <= _FEW_LINES) or not self._suits_arrow(text):
            return None
        quoted = dialect.quote.encode() in text
        # Rows may end in separators that the header lacks.
        cells = len(next(dialect.reader([text[: text.find(b"\n")].decode()]), []))
        names = list(map(str, range(min(max(cells, self._width), self._width + _MOST_SPARE_CELLS))))
        reading = pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1)
        parsing = pyarrow.csv.ParseOptions(delimiter=dialect.separator, quote_char=dialect.quote)
        parsing.newlines_in_values, parsing.ignore_empty_lines = quoted, self._width > 1
        converting = pyarrow.csv.ConvertOptions(check_utf8=False, null_values=[""], strings_can_be_null=True)
        converting.column_types = dict.fromkeys(names, pa.string())
        try:
            table = pyarrow.csv.read_csv(pa.py_buffer(text), reading, parsing, converting)
        except pa.ArrowInvalid:
            return None
        spares = table.columns[self._width :]
        if (
            not len(table)
            or (quoted and len(table) != lines)
            or any(one.null_count < len(one) for one in spares)
        ):
            return None
        self._line += lines
        (batch,) = table.combine_chunks().to_batches()
        batch = batch.select(range(self._width)).rename_columns(self._names)
        return batch if self._request.scoring else _without_empty_rows(batch)

    def _parse_slowly(self, text: bytes, final: bool) -> Columns:
        """A row that the chunk cuts off, or a possible footer, is held for the next chunk."""
        lines, width = io.StringIO(text.decode(), newline="\n").readlines(), self._width
        rows, notes, done = [], list[int](), 0
        for row, end in self._finished_rows(lines, final):
            if not notes and (len(row) == width or (len(row) > width and not _has_text(row[width:]))):
                rows.append(row[:width])
            elif not _has_text(row):
                rows += [[""]] if width == 1 and not notes else []
            elif len(row) == 1 and (width > 2 or row[0].startswith("```")) and len(notes) < _FOOTER_LINES:
                notes.append(done)
            else:
                raise self._ragged(lines, notes[0] if notes else done)
            done = end
        if notes and final:
            first = lines[notes[0]].strip()
            self._request.warnings.append(
                Notice(
                    "footer", f"The text below the table, from {EXAMPLES} on, is skipped.", examples=(first,)
                )
            )
        self._hold(lines, notes[0] if notes and not final else done)
        rows = rows if self._request.scoring else list(filter(_has_text, rows))
        return dict(zip(self._names, zip(*rows, strict=True), strict=False))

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


def _has_text(cells: Sequence[str]) -> bool:
    return any(map(str.strip, cells))


def _without_empty_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    empty = pa.scalar(True)
    for column in batch.columns:
        empty = pc.and_(empty, pc.utf8_is_space(column).fill_null(True))
        if not empty.true_count:
            return batch
    return batch.filter(pc.invert(empty))
