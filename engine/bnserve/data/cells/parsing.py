"""Text columns as numbers or dates. Arrow converts the plain cells; each other spelling is read once."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnserve.core.column import Cell, Column, Decimals
from bnserve.core.kernels import Flags, Floats
from bnserve.data.cells import dates, numerals
from bnserve.data.cells.converting import from_arrow
from bnserve.data.cells.meaning import NESTED, TRUTHS, Gaps, to_cell, to_float
from bnserve.data.cells.vectors import NO_ROWS, Indexed, Numbers, Texts, Vector
from bnserve.errors import BnserveError, quote

_ISO_DATE = r"^[1-9]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?$"
_USUAL_GAPS = pa.array(["", "?", "-", ".", "NA", "N/A", "n/a", "null", "NULL", "None", "#N/A"])
_TRIED_CELLS = 1_000
_FLOAT = pa.float64()


@dataclass(frozen=True)
class Scale:
    """How the cells of a numeric column are read."""

    column: Column
    gaps: Gaps

    def read(self, cell: Cell | None) -> float:
        """A cell's number, or NaN for a gap."""
        if cell is None or cell in self.gaps:
            return math.nan
        column = self.column
        number: float | None
        if not isinstance(cell, str):
            number = None if column.dates else to_float(cell)
        elif column.dates:
            number = dates.parse_date(cell, column.date_order)
        else:
            parse = numerals.parse_bound if column.bounds else numerals.parse_number
            number = TRUTHS.get(cell.lower(), parse(cell, column.decimal))
        if number is None:
            shown = "A list or an object" if cell == NESTED else quote(cell)
            if column.dates and dates.is_date(str(cell)):
                raise BnserveError(
                    f"{shown} is not a date in the order {column.date_order!r}. Give the file's `date_order`."
                )
            raise BnserveError(f"{shown} is not a {'date' if column.dates else 'number'}.")
        return math.nan if number in self.gaps.numbers else number


class BadCell(BnserveError):
    """A cell that cannot be read. `row` counts from 0, and the catcher knows the column."""

    def __init__(self, row: int, reason: object) -> None:
        super().__init__(str(reason))
        self.row = row

    def placed(self, column: str, first_row: int = 0) -> BnserveError:
        return BnserveError(f"Column {quote(column)}, row {first_row + self.row + 1}: {self}")


@dataclass(eq=False)
class Split:
    """A column whose plain cells are already `numbers`; `rest` holds the cells of the rows in `others`."""

    numbers: Floats | None
    others: Flags | None
    rest: Indexed

    def finish(self, read: Callable[[Cell | None], float]) -> Floats:
        try:
            values = self.rest.spread(np.array(read_each(self.rest, read, math.nan), np.float64), np.nan)
        except BadCell as bad:
            row = bad.row if self.others is None else int(np.flatnonzero(self.others)[bad.row])
            raise BadCell(row, bad) from None
        if self.numbers is None:
            return values
        if not len(values):
            return self.numbers
        numbers = self.numbers.copy()
        numbers[self.others] = values
        return numbers


def read_each(vector: Indexed, read: Callable[[Cell | None], float], unused: float) -> list[float]:
    """Read each value once. One that no row uses cannot be an error."""
    results, problems = [], {}
    for position, value in enumerate(vector.values):
        try:
            results.append(read(to_cell(value)))
        except BnserveError as error:
            results.append(unused)
            problems[position] = str(error)
    if problems and (rows := np.flatnonzero(np.isin(vector.codes, list(problems)))).size:
        raise BadCell(int(rows[0]), problems[vector.codes[rows[0]]])
    return results


def read_numbers(
    vector: Vector,
    scale: Scale,
    read: Callable[[Cell | None], float] | None = None,
    split: Split | None = None,
) -> Floats:
    """A column as floats, with NaN for a gap. `read` replaces `scale.read`; a `split` is not made again."""
    if isinstance(vector, Numbers) and vector.dates == scale.column.dates:
        numbers = vector.values
    else:
        split = split or (
            split_dates(vector) if scale.column.dates else split_numbers(vector, scale.column.decimal)
        )
        numbers = split.finish(read or scale.read)
    if scale.gaps.numbers and not scale.column.dates:
        numbers = np.where(np.isin(numbers, list(scale.gaps.numbers)), np.nan, numbers)
    return numbers


def split_numbers(vector: Vector, decimal: Decimals | None) -> Split:
    if not isinstance(vector, Texts):
        return Split(None, None, vector.indexed())
    texts = vector.array
    if decimal == ",":
        texts = pc.if_else(pc.match_substring(texts, "."), "no plain number", texts)
    if decimal in (",", "either"):
        texts = pc.replace_substring(texts, ",", ".")
    # Tried from the cheapest on: as they are, then without spaces and gaps, and only then cell by cell.
    numbers = _cast(texts)
    if numbers is None:
        texts = pc.ascii_trim_whitespace(texts)
        numbers = _cast(pc.if_else(pc.is_in(texts, _USUAL_GAPS), None, texts))
    if numbers is None:
        numbers = _cast(pc.if_else(pc.match_substring_regex(texts, f"^{numerals.PLAIN}$"), texts, None))
    assert numbers is not None
    return _split(vector, numbers)


def split_dates(vector: Vector) -> Split:
    if isinstance(vector, Texts):
        plain = pc.if_else(pc.match_substring_regex(vector.array, _ISO_DATE), vector.array, None)
        days = _cast(plain, pa.timestamp("us"))
        if days is not None:
            return _split(vector, days)
    return Split(None, None, vector.indexed())


def _cast(texts: pa.ChunkedArray, kind: pa.DataType = _FLOAT) -> Floats | None:
    try:
        # Arrow fails slowly, so a few cells are tried first.
        if len(texts) > 10 * _TRIED_CELLS:
            texts[:_TRIED_CELLS].cast(kind)
        converted = from_arrow(texts.cast(kind))
    except pa.ArrowInvalid:
        return None
    assert isinstance(converted, Numbers)
    return converted.values


def _split(vector: Texts, numbers: Floats) -> Split:
    others = np.isnan(numbers)
    return Split(numbers, others, Texts(vector.array.filter(others)).indexed() if others.any() else NO_ROWS)
