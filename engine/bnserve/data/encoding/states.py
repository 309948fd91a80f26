"""Reads cells as the states of one variable, by the rules that training settled."""

import math
import struct
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from operator import is_, itemgetter
from typing import Any

import numpy as np

from bnserve.core.column import Cell, Column, Decimals
from bnserve.core.kernels import UNOBSERVED, Floats
from bnserve.core.network import Variable
from bnserve.data.blocks import Style
from bnserve.data.cells import numerals
from bnserve.data.cells.converting import from_objects
from bnserve.data.cells.lookup import Shorts, bin_numbers, translate_into
from bnserve.data.cells.meaning import (
    ABSENT,
    NESTED,
    TRUTHS,
    clean,
    column_gaps,
    folded,
    gaps_of,
    plain_form,
    text_of,
    to_cell,
)
from bnserve.data.cells.parsing import Scale, read_each, read_numbers
from bnserve.data.cells.scanning import Vocabulary
from bnserve.data.cells.vectors import Cells, Indexed, Numbers, Texts, Vector
from bnserve.data.schema.categories import number_in, options_in, state_name
from bnserve.errors import BnserveError, quote

GAP = -2
TOO_LOW, TOO_HIGH = -3, -4  # far outside the numbers of training
UNSEEN = -5

_MOST_REMEMBERED = 256
_LONGEST_REMEMBERED = 100
_SMALL_INTEGERS = 128
_UNTICKED = ("0", "false", "no")


class Matcher(ABC):
    """Gives a cell's state, GAP or UNSEEN. Tables are built on first use, as a network has many nodes.

    `known` remembers the answers for usual values. `plain_bins` is set where a number needs only binning:
    it has the edges, and the answer for each place among them.
    """

    plain_bins: tuple[Sequence[float], Sequence[int]] | None = None

    def __init__(self, variable: Variable, column: Column | None, style: Style) -> None:
        self.variable = variable
        self.states = variable.states[: len(variable.states) - variable.gap_state]
        self.gap_state = len(self.states) if variable.gap_state else UNOBSERVED
        self.known: dict[Any, int] = {ABSENT: UNOBSERVED, None: GAP}
        self._column = column or Column(variable.name, "categorical" if variable.cuts is None else "numeric")
        if self._column.blank_state in self.states:
            self.gap_state = self.states.index(self._column.blank_state)
        if style.decimal or style.date_order or style.separator:
            decimal, order = _decimal_mark(self._column, style), style.date_order or self._column.date_order
            self._column = replace(self._column, decimal=decimal, date_order=order)
        self._file_gaps = gaps_of(style.missing_values or (), False)
        self._gaps = column_gaps(self._column, style.missing_values or ())

    @abstractmethod
    def match(self, cell: Cell | None) -> int: ...

    def read(self, value: Any) -> int:
        """Like `match`, but for any value."""
        try:
            return self.known[value]
        except (KeyError, TypeError):
            state = self.match(to_cell(value))
        if (
            state != UNSEEN
            and len(self.known) < len(self.states) + _MOST_REMEMBERED
            and self._can_keep(value)
        ):
            self.known[value] = state
        return state

    def match_column(self, cells: Cells, out: Shorts) -> None:
        if isinstance(cells, (list, tuple)):
            self._match_list(cells, out)
        elif not self._match_usual(cells, out):
            self._match_vector(cells, out)

    def _match_usual(self, vector: Vector, out: Shorts) -> bool:
        """In one pass, if the column has only small integers, or only the names of states."""
        if isinstance(vector, Numbers) and vector.values.dtype.kind == "i" and self._by_integer is not None:
            return translate_into(vector.values, self._by_integer, out) != UNSEEN
        if isinstance(vector, Texts) and self._by_name is not None:
            return self._by_name.read(vector.whole(), out)
        return False

    def _match_list(self, values: Sequence[Any], out: Shorts) -> None:
        with suppress(KeyError, TypeError):
            # With two keys or more, this looks them all up in one call and gives a tuple.
            struct.pack_into(f"{len(out)}h", out.data, 0, *itemgetter(*values, None, None)(self.known)[:-2])
            return
        if type(ABSENT) not in set(map(type, values)):
            self.match_column(from_objects(values), out)
            return
        self.match_column(from_objects([None if value is ABSENT else value for value in values]), out)
        out[np.fromiter(map(is_, values, repeat(ABSENT)), np.bool_, len(out))] = UNOBSERVED

    def _match_vector(self, vector: Vector, out: Shorts) -> None:
        vector = vector.indexed()
        try:
            table = list(map(self.read, vector.values))
        except BnserveError:
            table = [int(state) for state in read_each(vector, self.match, UNSEEN)]
        if table == list(range(len(table))) and vector.codes.min(initial=0) >= 0:
            out[:] = vector.codes
        else:
            translate_into(vector.codes, np.array([*table, GAP], np.int16), out)

    @cached_property
    def _by_integer(self) -> Shorts | None:
        if self._column.dates:
            return None
        table = np.array([*map(self.match, range(_SMALL_INTEGERS)), UNSEEN], np.int16)
        table.setflags(write=False)
        return table

    @cached_property
    def _by_name(self) -> Vocabulary | None:
        if not isinstance(self, CategoryMatcher) or len(self.states) > _MOST_REMEMBERED:
            return None
        return Vocabulary({name: self.read(name) for name in ("", *self.states)})

    def _can_keep(self, value: Any) -> bool:
        return type(value) is str and len(value) < _LONGEST_REMEMBERED


class CategoryMatcher(Matcher):
    def __init__(self, variable: Variable, column: Column | None, style: Style) -> None:
        super().__init__(variable, column, style)
        if column is None and not style.missing_values:
            # An imported state's name may be one that cleaning would change.
            self.known |= {name: state for state, name in enumerate(self.states)}

    def match(self, cell: Cell | None) -> int:
        if cell is None or cell in self._file_gaps:
            return GAP
        if cell == NESTED:
            raise BnserveError("A cell takes a single value, not a list or an object.")
        text = text_of(cell)
        for name in (state_name(text), text):
            state = self._by_spelling.get(plain_form(name))
            state = self._by_letters.get(folded(name)) if state is None else state
            if state is not None:
                return state
        if cell in self._gaps or (self.variable.gap_state and text == self.variable.states[-1]):
            return GAP
        if self._column.blank_state and folded(text) in _UNTICKED:
            return self.gap_state
        if folded(text) in TRUTHS:
            truth = TRUTHS[folded(text)]
            return self._by_truth.get(truth, self._by_number.get(truth, UNSEEN))
        number = self._number_in(cell) if isinstance(cell, str) else cell
        return self._by_number.get(number, self._by_truth.get(number, UNSEEN))

    def _number_in(self, text: str) -> float | None:
        if self._holds_codes or not (self._by_number or self._by_truth) or numerals.is_code(text):
            return None
        try:
            return numerals.parse_number(text, self._column.decimal)
        except numerals.AmbiguousNumber:
            return None

    def _can_keep(self, value: Any) -> bool:
        if type(value) not in (int, float, bool):
            return super()._can_keep(value)
        # To a dict True is 1, so neither is kept where they are two states.
        return value == value and (value not in (0, 1) or self.match(bool(value)) == self.match(int(value)))

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        labels = self.variable.state_labels[: len(self.states)]
        states = {plain_form(clean(name)): at for at, name in enumerate(labels) if labels.count(name) == 1}
        states |= {plain_form(clean(name)): state for state, name in enumerate(self.states)}
        if self._column.pooled_state in states:
            states |= dict.fromkeys(map(plain_form, self._column.pooled), states[self._column.pooled_state])
        return states

    @cached_property
    def _by_letters(self) -> dict[str, int]:
        return {} if self._column.case_sensitive else self._by(str.casefold)

    @cached_property
    def _by_number(self) -> dict[Any, int]:
        return self._by(number_in)

    @cached_property
    def _by_truth(self) -> dict[Any, int]:
        return self._by(lambda name: TRUTHS.get(name.casefold()))

    @cached_property
    def _holds_codes(self) -> bool:
        """Where 250.0 and 250.00 are two states, 250.000 is a third code and not the same number."""
        return len(self._by_number) < sum(number_in(name) is not None for name in self._by_spelling)

    def _by(self, loose_key: Callable[[str], Any]) -> dict[Any, int]:
        """The states by a looser key, leaving out the keys that several names share."""
        keys = list(map(loose_key, self._by_spelling))
        counts, pairs = Counter(keys), zip(keys, self._by_spelling.values(), strict=True)
        return {key: state for key, state in pairs if key is not None and counts[key] == 1}


class OptionMatcher(Matcher):
    """Reads from a list such as `a;b` whether one option is ticked."""

    def match(self, cell: Cell | None) -> int:
        assert self._column.option is not None
        _, separator, option = self._column.option
        if cell == NESTED:
            raise BnserveError(f"A cell takes its options as one text, with {quote(separator)} between them.")
        if cell is None or cell in self._gaps:
            return GAP
        return int(folded(option) in options_in(text_of(cell), separator))


class BinMatcher(Matcher):
    """Two more edges, outside the cuts, catch the numbers that training gives no ground for."""

    def __init__(self, variable: Variable, column: Column | None, style: Style) -> None:
        super().__init__(variable, column, style)
        self.scale, cuts = Scale(self._column, self._gaps), variable.cuts or ()
        floor, ceiling = _usual_range(self._column)
        floor = floor if not cuts or floor < cuts[0] else -math.inf
        ceiling = ceiling if not cuts or ceiling > cuts[-1] else math.inf
        below, above = 0 if floor == -math.inf else TOO_LOW, UNSEEN if self._column.dates else TOO_HIGH
        self._edges, self._answers = (floor, *cuts, ceiling), (below, *range(len(cuts) + 1), above, GAP)
        if not (self._column.dates or self._gaps.numbers):
            self.plain_bins = self._edges, self._answers

    def match(self, cell: Cell | None) -> int:
        number = self._number_in(cell)
        return GAP if math.isnan(number) else self._answers[bisect_left(self._edges, number)]

    def _match_vector(self, vector: Vector, out: Shorts) -> None:
        if isinstance(vector, Texts):
            vector = vector.indexed_within(len(vector) // 16) or vector
        if isinstance(vector, Indexed):
            super()._match_vector(vector, out)
        else:
            edges, answers = self._arrays
            translate_into(
                bin_numbers(read_numbers(vector, self.scale, self._number_in), edges, -1), answers, out
            )

    def _number_in(self, cell: Cell | None) -> float:
        if isinstance(cell, str) and cell.casefold() in self._tops:
            return self._tops[cell.casefold()]
        return self.scale.read(cell)

    @cached_property
    def _arrays(self) -> tuple[Floats, Shorts]:
        return np.array(self._edges, np.float64), np.array(self._answers, np.int16)

    @cached_property
    def _tops(self) -> dict[str, float]:
        """A bin's name stands for the top of the bin, unless the name is itself a number."""
        tops = zip(self.variable.states, [*self._edges[1:], math.nan], strict=False)
        return {clean(name).casefold(): top for name, top in tops if numerals.plain_number(name) is None}


def _usual_range(column: Column) -> tuple[float, float]:
    """Dates end where training did. Numbers may pass its range by as much again, but keep their sign."""
    if column.span is None or column.span[0] == column.span[1]:
        return -math.inf, column.period[1] if column.period else math.inf
    low, high = column.span
    width = high - low
    return (low - width if low < 0 else max(low - width, low / 2 - width / 100)), high + width


def _decimal_mark(column: Column, style: Style) -> Decimals | None:
    """In a file that shows no mark, and is separated as for another than training's, 1.200 may be 1200."""
    unlike_training = {None: ";\t|", ".": ";", ",": ","}.get(column.decimal, "")
    in_doubt = (
        column.holds_large_wholes and style.separator is not None and style.separator in unlike_training
    )
    return style.decimal or ("neither" if in_doubt else column.decimal)


def matcher_for(variable: Variable, column: Column | None, style: Style) -> Matcher:
    """`column` is None for a node of an imported network, or a hidden one."""
    return (CategoryMatcher if variable.cuts is None else BinMatcher)(variable, column, style)
