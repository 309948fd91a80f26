"""Text columns as numbers or dates. Plain cells are converted in bulk, and each other spelling once."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bnserve.core.column import Cell, Column, Decimals
from bnserve.core.kernels import Flags, Floats
from bnserve.data.cells import dates, numerals, scanning
from bnserve.data.cells.converting import from_arrow
from bnserve.data.cells.meaning import NESTED, TRUTHS, Gaps, to_cell, to_float
from bnserve.data.cells.vectors import NO_ROWS, Indexed, Numbers, Texts, Vector
from bnserve.errors import BnserveError, quote

Span = tuple[float, float]

_ISO_DATE = r"^[1-9]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?$"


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
        if not isinstance(cell, str):
            number = None if column.dates else to_float(cell)
        elif column.dates:
            number = dates.parse_date(cell, column.date_order, self._first_year)
            if number is None and dates.is_date(cell):
                raise BnserveError(
                    f"{quote(cell)} is not a date in the order {column.date_order!r}. Give `date_order`."
                )
        elif not column.clock or (number := dates.parse_time(cell, column.clock)) is None:
            parse = numerals.parse_bound if column.bounds else numerals.parse_number
            number = TRUTHS.get(cell.lower(), parse(cell, column.decimal))
            if column.currency and numerals.unit_of(cell) not in ("", column.currency):
                raise BnserveError(
                    f"{quote(cell)} is not in {column.currency}, as the amounts in training were."
                )
        if number is None:
            shown = "A list or an object" if cell == NESTED else quote(cell)
            raise BnserveError(
                f"{shown} is not a {'date' if column.dates else 'time' if column.clock else 'number'}."
            )
        return math.nan if number in self.gaps.numbers else number

    @cached_property
    def _first_year(self) -> int:
        return dates.first_year(self.column.period)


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


class Scan:
    """One pass over a column. It counts the `plain` numbers, each shaped as one of the `examples` is."""

    def __init__(self, vector: Vector) -> None:
        self._vector, self._examples, self.plain = vector, dict[int, str](), 0
        self.others: Vector = vector
        self.may_have_twins = True
        if isinstance(vector, Texts) and len(vector):
            self._numbers, self._shapes, places = scanning.scan_numbers(vector.array.chunks)
            self.may_have_twins, shapes = bool(may_have_twins(places)), self._shapes.tobytes()
            firsts = {shape: shapes.find(shape) for shape in range(1, scanning.OTHER + 1)}
            self._examples = {shape: vector.array[row].as_py() for shape, row in firsts.items() if row >= 0}
            self.plain = len(vector) - int(np.count_nonzero(np.isnan(self._numbers)))
            has_others = scanning.OTHER in self._examples
            self.others = (
                Texts(vector.array.filter(self._shapes == scanning.OTHER)) if has_others else NO_ROWS
            )

    @property
    def examples(self) -> list[str]:
        return [text for shape, text in self._examples.items() if shape != scanning.OTHER]

    def split(self, decimal: Decimals | None) -> Split:
        if not self._examples or not isinstance(self._vector, Texts):
            return Split(None, None, self._vector.indexed())
        numbers, left = self._numbers, {scanning.OTHER}
        for mark, shape in ((",", scanning.GROUPED_BY_POINT), (".", scanning.GROUPED_BY_COMMA)):
            if decimal == mark and shape in self._examples:
                numbers = np.where(self._shapes == shape, np.rint(numbers.clip(-1e3, 1e3) * 1000), numbers)
            elif decimal == "neither" or (decimal is None and mark == "."):
                left.add(shape)
        if left.isdisjoint(self._examples):
            return Split(numbers, None, NO_ROWS)
        return _split(self._vector, numbers, np.isin(self._shapes, list(left)))


def may_have_twins(places: NDArray[Any]) -> Any:
    """For each row of `places`, whether one number may be written with more and with fewer trailing zeros."""
    lengths = np.abs(places).view(np.uint8)
    # Taking one off wraps a whole number's zero around, so it is not the shortest.
    return (places.min(axis=-1) < 0) & ((lengths - 1).min(axis=-1) + 1.0 < lengths.max(axis=-1))


def plain_columns(columns: Sequence[pa.Array], by_commas: bool) -> Iterator[tuple[int, Numbers, Span, bool]]:
    """Finds, in one pass over a wide table, the columns whose every cell is a number with a single reading.

    Gives the position of each, its numbers, its range, and whether it shows a decimal point.
    """
    found = scanning.scan_numbers([pa.concat_arrays(columns)])
    numbers, shapes, places = (each.reshape(len(columns), -1) for each in found)
    has_points, last_shape = (shapes == scanning.POINT).any(axis=1), shapes.max(axis=1)
    has_commas = (shapes == scanning.COMMA).any(axis=1)
    is_settled = has_points | (by_commas and not has_commas.any())
    plain = (last_shape <= scanning.POINT) | ((last_shape == scanning.GROUPED_BY_POINT) & is_settled)
    lows, highs = np.fmin.reduce(numbers, axis=1), np.fmax.reduce(numbers, axis=1)
    plain &= ~has_commas & ~may_have_twins(places) & np.isfinite(highs - lows)
    for at in np.flatnonzero(plain).tolist():
        yield at, Numbers(numbers[at]), (lows.item(at), highs.item(at)), has_points.item(at)


def split_numbers(vector: Vector, decimal: Decimals | None) -> Split:
    return Scan(vector).split(decimal)


def split_dates(vector: Vector) -> Split:
    if isinstance(vector, Texts):
        plain = pc.if_else(pc.match_substring_regex(vector.array, _ISO_DATE), vector.array, None)
        with suppress(pa.ArrowInvalid):
            days = from_arrow(plain.cast(pa.timestamp("us")))
            assert isinstance(days, Numbers)
            return _split(vector, days.values, np.isnan(days.values))
    return Split(None, None, vector.indexed())


def _split(vector: Texts, numbers: Floats, others: Flags) -> Split:
    return Split(numbers, others, Texts(vector.array.filter(others)).indexed() if others.any() else NO_ROWS)
