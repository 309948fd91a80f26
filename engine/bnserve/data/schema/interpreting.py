"""Decides which columns of a training table hold numbers or dates, and which words are gaps."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnserve.core.column import Cell, Column, DateOrder, Decimals
from bnserve.core.notices import EXAMPLES, Notice
from bnserve.data.blocks import Style
from bnserve.data.cells import dates, numerals
from bnserve.data.cells.lookup import start_like_codes
from bnserve.data.cells.meaning import GAP_WORDS, TEXT_GAPS, gaps_of, to_cell, words_of
from bnserve.data.cells.parsing import (
    BadCell,
    Scale,
    Split,
    read_each,
    read_numbers,
    split_dates,
    split_numbers,
)
from bnserve.data.cells.vectors import NO_ROWS, Indexed, Numbers, Texts, Vector, holds_only_text
from bnserve.data.options import NO_OVERRIDE, ColumnOverride
from bnserve.data.schema.gathering import Gathered
from bnserve.errors import BnserveError, quote

# What it says that a cell is text. In a "plain" file nothing, as numbers are text too; in a "typed" one
# that it is probably no number; in a "declared" column that it is none.
Typing = Literal["plain", "typed", "declared"]

_PEEKED_VALUES = 24
_MOST_COMPARED = 5_000
_FEW_VALUES = 10
_MOST_STRAYS = 3
_FEWEST_BESIDE_BOUNDS = 6
_GROUPED_WITH_A_POINT = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")


@dataclass(frozen=True)
class Context:
    style: Style = field(default_factory=Style)
    typing: Typing = "declared"
    separator: str | None = None


@dataclass(eq=False, slots=True)
class Reading:
    """A numeric column's `vector` is Numbers, or is Indexed with an array of floats for its values.

    `gap_words` are the words that a numeric column used for gaps.
    """

    column: Column
    vector: Vector
    note: Notice | None = None
    gap_words: frozenset[str] = frozenset()


def interpret_table(
    table: Gathered, overrides: Mapping[str, ColumnOverride], target: str | None = None
) -> Iterator[Reading]:
    """Numeric columns come first: the words that they use for gaps are gaps in the text columns too."""
    gap_words: set[str] = set()
    waiting = []
    for name in table.names:
        override = overrides.get(name, NO_OVERRIDE)
        if override.kind == "ignored":
            yield Reading(Column(name, "ignored"), NO_ROWS)
            continue
        typing: Typing = "declared" if name in table.nominal else "typed" if table.typed else "plain"
        context = Context(table.style, typing, table.separator)
        reading = interpret(name, table.column(name), override, context, name == target)
        gap_words |= reading.gap_words
        if reading.column.kind == "numeric":
            yield reading
        else:
            waiting.append(replace(reading, vector=NO_ROWS))
    for reading in waiting:
        column = reading.column
        if column.missing_values is None and gap_words:
            column = replace(column, missing_values=(*TEXT_GAPS, *sorted(gap_words)))
        yield replace(reading, column=column, vector=table.column(column.name))


def interpret(
    name: str, vector: Vector, override: ColumnOverride, context: Context, is_target: bool = False
) -> Reading:
    missing = (
        context.style.missing_values if override.missing_values is None else words_of(override.missing_values)
    )
    asked = override.cuts is not None or override.kind == "numeric"
    if override.kind == "categorical" or not (
        asked or isinstance(vector, Numbers) or context.typing != "declared"
    ):
        return Reading(Column(name, "categorical", override.gaps, missing), vector)
    if isinstance(vector, Numbers):
        column = Column(name, "numeric", override.gaps, missing, dates=vector.dates)
        return Reading(column, vector if missing is None else _numbers(column, vector))
    column = Column(
        name, "numeric", override.gaps, missing, date_order=override.date_order or context.style.date_order
    )
    is_class = is_target and not asked
    if isinstance(vector, Indexed) and len(vector.values) > _PEEKED_VALUES and holds_only_text(vector):
        # Many values are read faster as a column of their own. An error is left to the way that knows rows.
        with suppress(BadCell):
            values = Texts(pa.chunked_array([vector.values], pa.large_string()))
            reading = _TextColumn(column, values, context, asked, is_class).reading()
            if isinstance(reading.vector, Numbers):
                vector = Indexed(vector.codes, reading.vector.values)  # type: ignore[arg-type]
            return replace(reading, vector=vector)
    try:
        return _TextColumn(column, vector, context, asked, is_class).reading()
    except BadCell as bad:
        raise bad.placed(name) from None


def _numbers(column: Column, vector: Vector, split: Split | None = None) -> Vector:
    scale = Scale(column, gaps_of(column.missing_values, True))
    if isinstance(vector, Indexed):
        return Indexed(vector.codes, np.array(read_each(vector, scale.read, np.nan), np.float64))  # type: ignore[arg-type]
    return Numbers(read_numbers(vector, scale, split=split), column.dates)


class _TextColumn:
    """It is numeric if every cell is a number or a gap, and likewise for dates. The user may have `asked`."""

    def __init__(self, column: Column, vector: Vector, context: Context, asked: bool, is_class: bool) -> None:
        self._column, self._vector, self._context = column, vector, context
        self._asked, self._is_class = asked, is_class
        self._gaps = gaps_of(column.missing_values, True)
        self._first = self._first_values()

    def reading(self) -> Reading:
        first = self._first
        if first and 2 * sum(map(_is_number, first)) >= len(first):
            return self._as_numbers()
        if not self._is_class and 2 * sum(map(dates.is_date, map(str, first))) > len(first):
            return self._as_dates()
        return self._as_numbers() if self._asked else self._as_text()

    def _as_numbers(self) -> Reading:
        first = [numerals.without_bound(value) for value in self._first if isinstance(value, str)]
        likely = numerals.marks_shown(first) or {self._context.style.decimal}
        split = split_numbers(self._vector, "," if likely == {","} else None)
        written = self._values(split.rest.values)
        rest = self._without_bounds(written)
        texts, bounds = [value for value in rest if isinstance(value, str)], rest != written
        if not self._asked:
            if self._has_codes(texts, split):
                return self._as_text()
            if not all(map(_is_number, rest)):
                return self._with_strays(rest, _is_number, "number")
            if self._is_meant_as_text(texts) or self._lists_choices(first):
                return self._as_text()
        decimal, note = self._decimal(list({*first, *texts}))
        column = replace(self._column, decimal=decimal, date_order=None, bounds=bounds)
        if self._context.typing == "typed" and not self._asked and holds_only_text(self._vector):
            note = Notice(
                "numbers_as_text",
                f"Column {quote(column.name)} holds numbers written as text, and is read as numeric.",
                column.name,
            )
        reusable = decimal == "either" or (decimal == ",") == (likely == {","})
        words = {cell.casefold() for cell in map(to_cell, split.rest.values) if isinstance(cell, str)}
        gap_words = GAP_WORDS & words if column.missing_values is None else frozenset()
        return Reading(column, _numbers(column, self._vector, split if reusable else None), note, gap_words)

    def _without_bounds(self, values: list[Cell]) -> list[Cell]:
        """Among measurements, <0.5 is a number. Among a few classes such as <30 and >30, it is a name."""
        measured = not self._is_class and sum(map(_is_number, self._first)) >= _FEWEST_BESIDE_BOUNDS
        if not (measured or self._asked):
            return values
        limits = (numerals.without_bound(value) if isinstance(value, str) else value for value in values)
        return [limit if _is_number(limit) else value for limit, value in zip(limits, values, strict=True)]

    def _has_codes(self, texts: Sequence[str], split: Split) -> bool:
        if isinstance(self._vector, Texts) and split.numbers is not None:
            cells = self._vector.array
            suspect = np.concatenate([start_like_codes(chunk) for chunk in cells.chunks if len(chunk)])
            rows = np.flatnonzero(suspect | (split.numbers >= 1e16))
            if len(rows) and pc.any(pc.match_substring_regex(cells.take(rows), numerals.CODE)).as_py():
                return True
        return any(map(numerals.is_code, texts))

    def _is_meant_as_text(self, texts: Sequence[str]) -> bool:
        """Classes such as 10% stay as typed. So do a typed file's strings, unless they are quantities."""
        if self._is_class and len(self._first) <= _FEW_VALUES and None in map(numerals.plain_number, texts):
            return True
        if self._context.typing == "plain" or not holds_only_text(self._vector):
            return False
        spellings = list(map(str, self._values(self._vector.indexed().values[:_MOST_COMPARED])))
        numbers = [pair for pair in map(numerals.readings, spellings) if pair != (None, None)]
        same_number = len(set(numbers)) < len(numbers)
        like_postcodes = all(text.isdigit() and len(text) == len(spellings[0]) > 3 for text in spellings)
        return len(spellings) <= _FEW_VALUES or same_number or like_postcodes or self._is_class

    def _lists_choices(self, texts: Sequence[str]) -> bool:
        """Where commas separate cells and other numbers have points, a few values such as 1,2 are lists."""
        other_style = self._context.separator == "," and self._context.style.decimal != ","
        return other_style and len(texts) <= _FEW_VALUES and numerals.marks_shown(texts) == {","}

    def _decimal(self, texts: list[str]) -> tuple[Decimals | None, Notice | None]:
        """How to read 1,234 and 1.234: as the column's other numbers show, or else as the file's do."""
        commas, points = (any(mark in text for text in texts) for mark in ",.")
        name, separator, own = quote(self._column.name), self._context.separator, numerals.marks_shown(texts)
        marks = own or {self._context.style.decimal}
        if len(marks) > 1 or "either" in marks or ("," in marks and not points):
            return "either", None
        if "," in marks:
            return ",", None if own else self._thousands("points", ".")
        if "." in marks:
            return "." if commas else None, None
        if commas and separator == ",":
            return ".", self._thousands("commas", ",")
        short = [text for text in texts if not _GROUPED_WITH_A_POINT.fullmatch(text)]
        if separator == ";" and points and short and all(len(text) < 4 for text in short):
            raise BnserveError(f"Column {name}: {numerals.AmbiguousNumber(min(set(texts) - set(short)))}")
        return None, None

    def _thousands(self, marks: str, mark: str) -> Notice:
        message = (
            f"The {marks} in column {quote(self._column.name)} are read as thousands separators. "
            f"If they are decimal marks, give `decimal` as '{mark}'."
        )
        return Notice("thousands", message, self._column.name)

    def _as_dates(self) -> Reading:
        split = split_dates(self._vector)
        rest = self._values(split.rest.values)
        found = {value: dates.readings(str(value)) for value in rest}
        if not self._asked and (None, None) in found.values():
            return self._with_strays(rest, lambda value: found[value] != (None, None), "date")
        order: DateOrder | None = self._column.date_order
        if order is None and (doubtful := [value for value in rest if len(set(found[value])) > 1]):
            day_first, month_first = (
                all(found[value][side] is not None for value in doubtful) for side in (0, 1)
            )
            if day_first == month_first:
                return self._undecided(doubtful[0] if day_first else None)
            order = "dmy" if day_first else "mdy"
        column = replace(self._column, dates=True, date_order=order)
        return Reading(column, _numbers(column, self._vector, split))

    def _undecided(self, example: Cell | None) -> Reading:
        subject = f"Column {quote(self._column.name)}"
        problem = "Some start with the day and some with the month. Write them all as 2024-01-31."
        problem, examples = (problem, ()) if example is None else (dates.AMBIGUOUS, (str(example),))
        if self._asked:
            raise BnserveError(str(Notice("date_order", f"{subject}: {problem}", examples=examples)))
        message = f"{subject} is read as text, and not as dates. {problem}"
        return self._as_text(Notice("date_order", message, self._column.name, examples))

    def _with_strays(self, values: Sequence[Cell], fits: Callable[[Cell], bool], noun: str) -> Reading:
        """Says so if only a few values keep the column from being numeric."""
        strays = [value for value in values if not fits(value)]
        if self._is_class or len(strays) > max(_MOST_STRAYS, len(self._vector) // 50) or len(self._first) < 3:
            return self._as_text()
        return self._as_text(
            Notice(
                "stray_values",
                f"Column {quote(self._column.name)} is read as text, because not every value is a {noun}: "
                f"it has {EXAMPLES}. List such a value in `missing_values` if it stands for a gap.",
                self._column.name,
                tuple(strays),
            )
        )

    def _as_text(self, note: Notice | None = None) -> Reading:
        return Reading(replace(self._column, kind="categorical", date_order=None), self._vector, note)

    def _first_values(self) -> list[Cell]:
        if not isinstance(self._vector, Texts):
            return self._values(self._vector.indexed().values[: 2 * _PEEKED_VALUES])[:_PEEKED_VALUES]
        cells = self._vector.array
        start, count = 0, 10 * _PEEKED_VALUES
        values: list[Cell] = []
        # A column may start with any number of gaps.
        while start < len(cells) and len(values) < _PEEKED_VALUES // 2:
            values = self._values(
                [*values, *cells[start : start + count].unique()[:_PEEKED_VALUES].to_pylist()]
            )
            start, count = start + count, 2 * count
        return values

    def _values(self, written: Sequence[Any]) -> list[Cell]:
        """The distinct cells that are no gaps."""
        cells = (cell for cell in map(to_cell, written) if cell is not None and cell not in self._gaps)
        return [cell for _, cell in dict.fromkeys((type(cell), cell) for cell in cells)]


def _is_number(cell: Cell) -> bool:
    return numerals.is_number(cell) if isinstance(cell, str) else not isinstance(cell, bool)
