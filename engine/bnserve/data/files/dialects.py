"""Tells the separator and the quote of a text file from its first lines."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from bnserve.data.cells.meaning import clean, folded
from bnserve.data.cells.numerals import plain_number
from bnserve.data.files.layout import usual_width
from bnserve.data.files.opened import ReadRequest
from bnserve.data.limits import MAX_COLUMNS, MAX_ROW_BYTES, check_shape
from bnserve.errors import BnserveError, quote

_SEPARATORS = "\t;|,"
_NO_SEPARATOR = "\x1f"
_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_SNIFFED_LINES = 40
_SNIFFED_CHARACTERS = 3_000

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))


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
    """The one that shows the expected names, and then the one that leaves the most regular table."""
    lines = list(islice((line for line in lines if line.strip(" \n")), _SNIFFED_LINES))
    sample, names = "".join(lines), {folded(name) for name in expected if not name.isdigit()}
    if lines and folded(clean(lines[0]).strip('"')) in names:
        return _NO_SEPARATOR  # It is a single column, so a comma in it belongs to the value.
    scores = {
        mark: _score(list(Dialect(mark).reader(lines)), names) for mark in _SEPARATORS if mark in sample
    }
    best = [mark for mark, score in scores.items() if score == max(scores.values()) and score[1] > 0]
    if len(best) > 1:
        # The sniffer weighs how much the cells look like numbers and words. It is too slow to ask always.
        import clevercsv  # Importing it would slow every start.

        start = sample[:_SNIFFED_CHARACTERS].rpartition("\n")[0].replace("\0", "")
        found = clevercsv.Sniffer().sniff(start, best)
        return str(found.delimiter) if found and found.delimiter else best[0]
    return best[0] if best else " " if _is_spaced(lines) else ","


def _score(rows: Sequence[Sequence[str]], names: set[str]) -> tuple[bool, float]:
    width = usual_width(rows)
    named = any(folded(cell.strip()) in names for row in rows[:1] for cell in row)
    return named, sum(len(row) == width for row in rows) / len(rows) if width > 1 else 0.0


def _is_spaced(lines: Sequence[str]) -> bool:
    """Spaces separate cells only where they leave a number, or several cells, on every line alike."""
    rows = list(Dialect(" ").reader([line.strip() for line in lines]))
    if len(rows) < 2 or len({len(row) for row in rows[1:]}) > 1 or len(rows[1]) - len(rows[0]) not in (0, 1):
        return False
    return len(rows[0]) > 2 or (len(rows[0]) == 2 and any(plain_number(cell) is not None for cell in rows[1]))
