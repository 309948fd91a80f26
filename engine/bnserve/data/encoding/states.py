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

from bnserve.core.column import Cell, Column
from bnserve.core.kernels import UNOBSERVED
from bnserve.core.network import Variable
from bnserve.data.blocks import Style
from bnserve.data.cells import numerals
from bnserve.data.cells.converting import from_objects
from bnserve.data.cells.lookup import Shorts, bin_numbers, translate_into
from bnserve.data.cells.meaning import (
    ABSENT,
    NESTED,
    TRUTHS,
    Gaps,
    clean,
    folded,
    gaps_of,
    plain_form,
    text_of,
    to_cell,
)
from bnserve.data.cells.parsing import Scale, read_each, read_numbers
from bnserve.data.cells.vectors import Cells, Indexed, Numbers, Texts, Vector
from bnserve.data.schema.categories import number_in, state_name
from bnserve.errors import BnserveError

GAP = -2
UNSEEN = -3

_MOST_REMEMBERED = 256
_LONGEST_REMEMBERED = 100
_SMALL_INTEGERS = 128


class Matcher(ABC):
    """Gives a cell's state, GAP or UNSEEN. Tables are built on first use, as a network has many nodes.

    `known` remembers the answers for usual values. `plain_cuts` is set where a number needs only binning.
    """

    plain_cuts: Sequence[float] | None = None

    def __init__(self, variable: Variable, column: Column | None, style: Style) -> None:
        self.variable = variable
        self.states = variable.states[: len(variable.states) - variable.gap_state]
        self.gap_state = len(self.states) if variable.gap_state else UNOBSERVED
        self.known: dict[Any, int] = {ABSENT: UNOBSERVED, None: GAP}
        self._column = column or Column(variable.name, "categorical" if variable.cuts is None else "numeric")
        if style.decimal or style.date_order:
            decimal, order = (
                style.decimal or self._column.decimal,
                style.date_order or self._column.date_order,
            )
            self._column = replace(self._column, decimal=decimal, date_order=order)
        self._file_gaps = gaps_of(style.missing_values or (), False)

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
        elif not (isinstance(cells, Numbers) and self._match_small_integers(cells.values, out)):
            self._match_vector(cells, out)

    def _match_small_integers(self, numbers: Any, out: Shorts) -> bool:
        table = self._by_integer if numbers.dtype.kind == "i" else None
        return table is not None and translate_into(numbers, table, out) != UNSEEN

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

    def _gaps_for(self, numeric: bool) -> Gaps:
        usual = gaps_of(self._column.missing_values, numeric)
        return Gaps(usual.words | self._file_gaps.words, usual.numbers | self._file_gaps.numbers)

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
    def _gaps(self) -> Gaps:
        return self._gaps_for(numeric=False)

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        states = {plain_form(clean(name)): state for state, name in enumerate(self.states)}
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


class BinMatcher(Matcher):
    def __init__(self, variable: Variable, column: Column | None, style: Style) -> None:
        super().__init__(variable, column, style)
        self._scale = Scale(self._column, self._gaps_for(numeric=True))
        self._cuts = variable.cuts or ()
        if not (self._column.dates or self._scale.gaps.numbers):
            self.plain_cuts = self._cuts

    def match(self, cell: Cell | None) -> int:
        number = self._number_in(cell)
        return GAP if math.isnan(number) else bisect_left(self._cuts, number)

    def _match_vector(self, vector: Vector, out: Shorts) -> None:
        if isinstance(vector, Texts):
            vector = vector.indexed_within(len(vector) // 16) or vector
        if isinstance(vector, Indexed):
            super()._match_vector(vector, out)
        else:
            bin_numbers(read_numbers(vector, self._scale, self._number_in), self._cut_array, GAP, out)

    def _number_in(self, cell: Cell | None) -> float:
        if isinstance(cell, str) and cell.casefold() in self._tops:
            return self._tops[cell.casefold()]
        return self._scale.read(cell)

    @cached_property
    def _cut_array(self) -> Any:
        return np.array(self._cuts, np.float64)

    @cached_property
    def _tops(self) -> dict[str, float]:
        """A bin's name stands for the top of the bin, unless the name is itself a number."""
        tops = zip(self.variable.states, [*self._cuts, math.inf, math.nan], strict=False)
        return {clean(name).casefold(): top for name, top in tops if numerals.plain_number(name) is None}


def matcher_for(variable: Variable, column: Column | None, style: Style) -> Matcher:
    """`column` is None for a node of an imported network, or a hidden one."""
    return (CategoryMatcher if variable.cuts is None else BinMatcher)(variable, column, style)
