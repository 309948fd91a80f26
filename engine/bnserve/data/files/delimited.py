"""CSV and its kin. Arrow parses each chunk; one that it cannot vouch for goes to Python's slower reader."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bnserve.core.notices import EXAMPLES, Notice
from bnserve.data.blocks import Columns
from bnserve.data.cells.meaning import clean
from bnserve.data.files.decimal_marks import decimal_mark
from bnserve.data.files.dialects import Dialect, find_dialect
from bnserve.data.files.layout import SAMPLE_ROWS, find_layout
from bnserve.data.files.opened import Opened, ReadRequest
from bnserve.data.files.streams import CHUNK_BYTES
from bnserve.data.files.text import check_row_size, whole_lines
from bnserve.data.limits import MAX_ROW_BYTES
from bnserve.errors import BnserveError, quote

_SEPARATOR_LINE = re.compile(rb'"?sep=([\t -~])"?[,;\t]*\n')
_SAMPLE_BYTES = 2**19
_FEWEST_SAMPLED = 6
_FOOTER_LINES = 10
_MOST_SPARE_CELLS = 100
_BYTES_A_COLUMN = 2_048
_MOST_CHUNKS_JOINED = 16
# Arrow takes longer to set up a column than Python takes to read this many of its cells.
_FEW_LINES = 20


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
