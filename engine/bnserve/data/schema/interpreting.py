"""Decides how each column of a training table is read: as numbers, dates, times or text, and with which gaps.

All that is decided goes into the `Column`, so that a prediction reads each cell as training did.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from bnserve.core.column import Cell, Column, Decimals
from bnserve.core.notices import EXAMPLES, Notice
from bnserve.data.blocks import Style
from bnserve.data.cells import dates, numerals
from bnserve.data.cells.lookup import narrowed
from bnserve.data.cells.meaning import (
    NESTED,
    TEXT_GAPS,
    Gaps,
    cell_text,
    column_gaps,
    gaps_of,
    to_cell,
    words_of,
)
from bnserve.data.cells.parsing import (
    BadCell,
    Scale,
    Scan,
    Span,
    Split,
    plain_columns,
    read_each,
    read_numbers,
    split_dates,
)
from bnserve.data.cells.scanning import MOST_INDEXED
from bnserve.data.cells.vectors import NO_ROWS, Indexed, Numbers, Texts, Vector, holds_only_text
from bnserve.data.options import NO_OVERRIDE, ColumnOverride
from bnserve.data.schema import conventions
from bnserve.data.schema.gathering import Gathered
from bnserve.data.schema.levels import find_levels
from bnserve.errors import BnserveError, quote

_EDITION = 2
_FEW_VALUES = 10
_SAMPLED_VALUES = 100
_FEWEST_BESIDE_BOUNDS = 6
_MAY_BE_NUMBER = re.compile(r"\d|[Ii]nf|INF")


@dataclass(frozen=True)
class Context:
    """What the source declares. In a "typed" file text is probably no number, and in a "frame" never."""

    style: Style = Style()
    typing: Literal["plain", "typed", "frame"] = "frame"
    states: Sequence[Any] | None = None  # set for a declared category, and filled for an ordered one
    marks: frozenset[Decimals] | None = frozenset()  # the decimal marks of the file, once they are known
    lenient: bool = False  # a doubt that a training request's `columns` can settle is only a warning


@dataclass(eq=False, slots=True)
class Reading:
    """A numeric column's `vector` is Numbers, or is Indexed with an array of floats for its values."""

    column: Column
    vector: Vector
    notes: tuple[Notice, ...] = ()
    order: Sequence[Any] = ()  # of declared states
    marks: frozenset[Decimals] = frozenset()  # the decimal marks that the column shows
    is_tidy: bool = False  # Its texts need no cleaning, and its only gaps are nulls.

    def noting(self, code: str, message: str, *examples: object) -> "Reading":
        notice = Notice(code, f"Column {quote(self.column.name)} {message}", self.column.name, examples)
        return replace(self, notes=(*self.notes, notice))


class _NeedsMarks(Exception):
    """A column's cells leave its decimal mark open, so it waits for the rest of the file to show it."""


def interpret_table(
    table: Gathered, overrides: Mapping[str, ColumnOverride], target: str | None = None, lenient: bool = False
) -> Iterator[Reading]:
    def read(name: str, marks: frozenset[Decimals] | None) -> Reading:
        override = overrides.get(name, NO_OVERRIDE)
        if override.kind == "ignored":
            return Reading(Column(name, "ignored"), NO_ROWS)
        states = list(table.nominal[name]) if name in table.nominal else None
        context = Context(table.style, "typed" if table.typed else "plain", states, marks, lenient)
        reading = interpret(name, table.column(name), override, context, name == target)
        if name in table.captions:
            reading.column = replace(reading.column, caption=table.captions[name])
        return reading

    marks, waiting, plain = frozenset[Decimals](), [], _plain_readings(table)
    for name in table.names:
        try:
            reading = (
                plain[name]
                if name in plain and name not in overrides and name != target
                else read(name, None)
            )
            marks |= reading.marks
            yield reading
        except _NeedsMarks:
            waiting.append(name)
    yield from (read(name, marks) for name in waiting)


def _plain_readings(table: Gathered) -> dict[str, Reading]:
    """What `interpret` would find for the plain numbers and words of a wide table, in far less time."""
    style, names, readings = table.style, table.names, {}
    columns = (
        None
        if table.typed or table.captions or style.missing_values is not None or style.decimal
        else table.wide_block()
    )
    if not columns:
        return {}
    for at, numbers, span, has_points in plain_columns(columns, style.separator == ","):
        if reading := _plain_reading(names[at], numbers, span):
            reading.marks, readings[names[at]] = frozenset(["."] if has_points else []), reading
    others = {name: cells for name, cells in zip(names, columns, strict=True) if name not in readings}
    return readings | _plain_words(others) if others else readings


def _plain_words(columns: Mapping[str, pa.Array]) -> dict[str, Reading]:
    """The columns, all of one length, in which no cell could be a number or a gap, or needs cleaning."""
    texts = pa.concat_arrays(list(columns.values())).cast(pa.large_string())
    if (cells := Texts(pa.chunked_array([texts])).indexed_within(MOST_INDEXED)) is None:
        return {}
    gaps, rows = gaps_of(None, False), len(texts) // len(columns)
    empty, word, other = range(3)
    kinds = [word if _is_plain_word(value, gaps) else other if value else empty for value in cells.values]
    highest = np.array(kinds, np.int8).take(cells.codes).reshape(len(columns), rows).max(axis=1).tolist()
    return {
        name: Reading(
            Column(name, "categorical", edition=_EDITION),
            Texts(pa.chunked_array([texts.slice(at * rows, rows)])),
            is_tidy=True,
        )
        for at, name in enumerate(columns)
        if highest[at] == word
    }


def _is_plain_word(text: str, gaps: Gaps) -> bool:
    is_tidy = text == to_cell(text) != NESTED and text not in gaps and text not in conventions.MARKERS
    return is_tidy and not _MAY_BE_NUMBER.search(text)


def _plain_reading(name: str, numbers: Numbers, span: Span | None) -> Reading | None:
    """Numbers stand as they are, unless their range or their name hints at codes."""
    if span is None or not conventions.GAP_CODES.isdisjoint(span) or conventions.CODE_NAME.search(name):
        return None
    return Reading(Column(name, "numeric", span=span, edition=_EDITION), numbers)


def interpret(
    name: str, vector: Vector, override: ColumnOverride, context: Context, is_target: bool = False
) -> Reading:
    is_usual = override is NO_OVERRIDE and context.states is None and context.style.missing_values is None
    if is_usual and isinstance(vector, Numbers) and not (is_target or vector.dates):
        vector = Numbers(narrowed(vector.values))  # Each later pass then reads an eighth of the bytes.
        plain = _plain_reading(name, vector, conventions.span_of(vector.values))
        if plain is not None:
            return plain
    given, asked = override.missing_values, override.cuts is not None or override.kind == "numeric"
    missing = context.style.missing_values if given is None else words_of(given)
    in_frame = context.typing == "frame" and not asked
    if isinstance(vector, Texts) and in_frame:
        vector = vector.indexed_within(MOST_INDEXED) or vector
    column = Column(name, "categorical", override.gaps, missing, edition=_EDITION)
    reading = text = Reading(column, vector, order=context.states or ())
    is_category = override.kind == "categorical" or (context.states is not None and not asked)
    if isinstance(vector, Numbers) and not is_category:
        column = Column(name, "numeric", override.gaps, missing, dates=vector.dates, edition=_EDITION)
        reading = Reading(column, vector if missing is None else _numbers(column, vector))
    elif not (is_category or (not asked and _is_plainly_text(vector, in_frame))):
        try:
            reading = _TextColumn(text, override, context, asked, is_target and not asked).reading()
        except (numerals.AmbiguousNumber, conventions.Doubt) as doubt:
            if not (context.lenient and isinstance(doubt, conventions.Doubt)):
                raise BnserveError(f"Column {quote(name)}: {doubt}") from None
            reading = text.noting("doubt", f"cannot be trained on yet. {doubt}", doubt)
    if reading.column.kind == "numeric" and not is_target:
        if asked or reading.column.dates or not conventions.CODE_NAME.search(name):
            return with_range(reading, asked)
        reading = text.noting(
            "codes", "is named as a code, so its numbers are categories. Else give its `kind`."
        )
    if reading.column.kind == "categorical" and context.typing == "plain" and missing is None:
        return _with_gap_markers(reading, context.style.quoted)
    return reading


def _is_plainly_text(vector: Vector, in_frame: bool) -> bool:
    """Spares the usual category the search for numbers and dates."""
    if not isinstance(vector, Indexed) or len(vector.values) > _FEW_VALUES:
        return False
    return in_frame or not _MAY_BE_NUMBER.search(str(vector.values))


def _numbers(column: Column, vector: Vector, split: Split | None = None) -> Vector:
    scale = Scale(column, column_gaps(column))
    if isinstance(vector, Indexed):
        return Indexed(vector.codes, np.array(read_each(vector, scale.read, np.nan), np.float64))  # type: ignore[arg-type]
    return Numbers(read_numbers(vector, scale, split=split), column.dates)


def with_range(reading: Reading, asked: bool) -> Reading:
    """Notes the least and the greatest number, once any codes for a gap are taken out."""
    column, vector = reading.column, reading.vector
    assert not isinstance(vector, Texts)
    values = np.asarray(vector.values)
    span, is_time = conventions.span_of(values), column.dates or column.clock
    if (
        span
        and column.missing_values is None
        and not is_time
        and (codes := conventions.gap_codes(values, span, asked))
    ):
        values = np.where(np.isin(values, codes), np.nan, values)
        column, span = replace(column, strays=(*column.strays, *map(str, codes))), conventions.span_of(values)
        message = (
            f"has {EXAMPLES} far from its other numbers, as a code for a gap. Else give `missing_values`."
        )
        reading = reading.noting("gap_code", message, *codes)
        reading.vector = replace(vector, values=values)  # type: ignore[arg-type]
    reading.column = replace(column, period=span) if column.dates else replace(column, span=span)
    return reading


def _with_gap_markers(reading: Reading, quoted: bool) -> Reading:
    if not (found := conventions.gap_markers(reading.vector, quoted)):
        return reading
    reading.column = replace(reading.column, missing_values=(*TEXT_GAPS, *sorted(set(map(str.lower, found)))))
    message = f"has {EXAMPLES}, which is read as a gap. To keep it as a value, give `missing_values`."
    return reading.noting("gap_word", message, *found)


class _TextColumn:
    """Reads a column as what most of its values are: numbers, dates or times. The user may have `asked`."""

    def __init__(
        self, text: Reading, override: ColumnOverride, context: Context, asked: bool, is_class: bool
    ) -> None:
        self._text, self._override, self._context = text, override, context
        self._asked, self._is_class, self._gaps = asked, is_class, gaps_of(text.column.missing_values, True)
        self._vector = self._cells = vector = text.vector
        if isinstance(vector, Indexed) and len(vector.values) > 2 * _FEW_VALUES and holds_only_text(vector):
            # Many values are read faster as a column of their own.
            self._cells = Texts(pa.chunked_array([vector.values], pa.string()))
        self._scan = Scan(self._cells)

    def reading(self) -> Reading:
        kinds = Counter(map(conventions.kind_of, _sample(self._scan.others, self._gaps)))
        kinds["number"] += self._scan.plain
        kind = max(("number", "date", "time"), key=kinds.__getitem__)
        is_frame = self._context.typing == "frame"
        allowed = kind == "time" or (kind == "number" if self._is_class else not is_frame)
        mostly = kinds[kind] > kinds[None] and kinds.total() - kinds[kind] <= _SAMPLED_VALUES // 2
        if not (self._asked or (allowed and mostly)):
            return self._text
        split = split_dates(self._cells) if kind == "date" else None
        rest = split.rest if split else self._scan.others.indexed()
        # Each plain cell is read as one of the examples is, so these few values speak for the whole column.
        values = _distinct([*([] if split else self._scan.examples), *rest.values], self._gaps)
        texts = [value for value in values if isinstance(value, str) and conventions.kind_of(value) == kind]
        fields = {"number": self._as_numbers, "date": self._as_dates, "time": self._as_times}[kind](texts)
        if fields is None:
            return self._text
        strays = () if self._asked else conventions.strays_among(values, kind, fields.get("date_order"))
        column = replace(self._text.column, kind="numeric", strays=strays, **fields)
        try:
            vector = _numbers(column, self._cells, split or self._scan.split(column.decimal))
        except BadCell as bad:
            if isinstance(self._vector, Indexed) and self._cells is not self._vector:
                bad.row = int(np.argmax(self._vector.codes == bad.row))
            raise bad.placed(column.name) from None
        if isinstance(self._vector, Indexed) and isinstance(vector, Numbers):
            vector = Indexed(self._vector.codes, vector.values)  # type: ignore[arg-type]
        reading = Reading(column, vector, self._text.notes, marks=frozenset(numerals.marks_shown(texts)))
        if (
            self._is_class
            and kind == "time"
            and (self._override.keep or not find_levels(vector).are_continuous)
        ):
            return self._text  # Times that repeat are classes, and come back as they were typed.
        return reading if self._asked else self._unless_values_are_lost(reading, kind, rest)

    def _as_numbers(self, written: list[str]) -> dict[str, Any] | None:
        texts = list(map(numerals.without_bound, written))
        bounds, unit = texts != written, None
        if not self._asked:
            # Among a few classes such as <30 and >30, or 10% and 20%, a cell is a name.
            values = _sample(self._vector, self._gaps) if bounds or self._is_class else []
            measured = sum(numerals.is_number(str(value)) for value in values) >= _FEWEST_BESIDE_BOUNDS
            named = bounds and (self._is_class or not (measured or len(values) == _SAMPLED_VALUES))
            named |= (
                self._is_class and len(values) <= _FEW_VALUES and None in map(numerals.plain_number, written)
            )
            if named or any(map(numerals.is_code, texts)) or self._is_meant_as_text(texts):
                return None
            unit = conventions.common_unit(texts)
        return {"decimal": self._decimal(texts), "bounds": bounds, "currency": None if unit == "%" else unit}

    def _is_meant_as_text(self, texts: list[str]) -> bool:
        """A typed file's strings are, unless they are quantities. So is 1,2 where decimals have points."""
        if self._context.typing == "typed" and holds_only_text(self._vector):
            values = list(map(str, _sample(self._vector, self._gaps)))
            like_postcodes = all(text.isdigit() and len(text) == len(values[0]) > 3 for text in values)
            if len(values) <= _FEW_VALUES or like_postcodes or self._is_class:
                return True
            self._note("numbers_as_text", "holds numbers written as text, and is read as numeric.")
        style, given = self._context.style, self._override.decimal
        unusual = (
            style.separator == ","
            and "," not in (style.decimal, given)
            and numerals.marks_shown(texts) == {","}
        )
        return unusual and self._has_few() and self._file_marks() == {"."}

    def _decimal(self, texts: list[str]) -> Decimals | None:
        """How to read 1,234 and 1.234: as the column shows, the user says, or else the file shows."""
        own, given = numerals.marks_shown(texts), self._context.style.decimal
        mark = self._override.decimal or (min(own) if len(own) == 1 else given)
        commas, points = (any(sign in text for text in texts) for sign in ",.")
        if mark is None and (doubtful := next(filter(numerals.is_ambiguous, texts), None)):
            mark = conventions.decimal_mark(
                texts, own or self._file_marks(), self._context.style.separator, len(self._vector)
            )
            if mark not in doubtful:
                self._note(
                    "thousands",
                    f"has {EXAMPLES}, with a thousands separator. If it is a decimal mark, give `decimal`.",
                    doubtful,
                )
        if (mark == "," and not points) or (mark is None and own):
            return "either"
        # With no mark stored, a later 1,234 is an error and no guess.
        return None if mark == "." and not (commas or given or self._override.decimal) else mark

    def _as_dates(self, texts: list[str]) -> dict[str, Any]:
        order = self._override.date_order or conventions.date_order(texts, self._context.style.date_order)
        if period := conventions.span_of_short_years(texts, order):
            years = " to ".join(dates.date_text(end)[:4] for end in period)
            self._note("short_years", f"has years of two digits, which are read as from {EXAMPLES}.", years)
        return {"dates": True, "date_order": order, "period": period}

    def _as_times(self, texts: list[str]) -> dict[str, Any] | None:
        # A few are the names of shifts or ratios, and 5m may be metres.
        if not self._asked and (self._has_few() or not re.search(r":|[hm]\w* ?\d", "\n".join(texts).lower())):
            return None
        past_a_day = any(re.fullmatch(r"\d+:\d\d", text) and int(text[:-3]) > 24 for text in texts)
        return {"clock": "minutes" if past_a_day and any(text.count(":") > 1 for text in texts) else "hours"}

    def _unless_values_are_lost(self, reading: Reading, kind: str, rest: Indexed) -> Reading:
        """It stays text if its strays are too many to be slips, or if two of its codes are one number."""
        vector, strays, text = reading.vector, reading.column.strays, replace(self._text, notes=())
        assert not isinstance(vector, Texts)
        if strays:
            cells, listed = self._vector if isinstance(self._vector, Indexed) else rest, set(strays)
            rows = int(cells.counts()[[cell_text(value) in listed for value in cells.values]].sum())
            distinct = len(np.unique(vector.values))
            if self._is_class or not conventions.are_slips(len(strays), rows, distinct, len(vector)):
                message = (
                    f"is read as text, because not every value is a {kind}: it has {EXAMPLES}. "
                    "List such a value in `missing_values` if it stands for a gap."
                )
                return (
                    text if self._is_class or distinct < 4 else text.noting("stray_values", message, *strays)
                )
            message = (
                f"holds {kind}s, but also {EXAMPLES} in {rows:,} of its rows, where it is read as a gap."
            )
            reading = reading.noting(
                "stray_gaps", f"{message} To keep such values, give its `kind`.", *strays
            )
        if (
            kind != "number"
            or not self._scan.may_have_twins
            or not (twins := conventions.twins_in(self._vector, vector.values))
        ):
            return reading
        if self._context.typing == "typed" or conventions.are_codes(twins, self._vector.indexed()):
            return text.noting(
                "codes", f"has {EXAMPLES}, which stay apart as codes. Else give its `kind`.", *twins[0]
            )
        return reading.noting(
            "twins", f"has {EXAMPLES}, as one number. If they are codes, give its `kind`.", *twins[0]
        )

    def _note(self, code: str, message: str, *examples: object) -> None:
        self._text = self._text.noting(code, message, *examples)

    def _has_few(self) -> bool:
        return len(_sample(self._vector, self._gaps)) <= _FEW_VALUES

    def _file_marks(self) -> frozenset[Decimals]:
        if self._context.marks is None:
            raise _NeedsMarks
        return self._context.marks


def _sample(vector: Vector, gaps: Gaps) -> list[Cell]:
    """All distinct values that are no gaps, or the first hundred."""
    rows = most = 2 * _SAMPLED_VALUES
    if not isinstance(vector, Texts):
        return _distinct(vector.indexed().values[:most], gaps)[:_SAMPLED_VALUES]
    while len(found := vector.array[:rows].unique()) < most and rows < len(vector):
        rows *= 8
    return _distinct(found[:most].to_pylist(), gaps)[:_SAMPLED_VALUES]


def _distinct(written: Sequence[Any], gaps: Gaps) -> list[Cell]:
    cells = (cell for cell in map(to_cell, written) if cell is not None and cell not in gaps)
    return [cell for _, cell in dict.fromkeys((type(cell), cell) for cell in cells)]
