"""Rows to be scored, as the states of a model's variables."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from bnserve.core.column import Column
from bnserve.core.kernels import UNOBSERVED
from bnserve.core.network import Variable
from bnserve.core.notices import EXAMPLES, Notice
from bnserve.data.blocks import Block, Records, Style
from bnserve.data.cells.lookup import Shorts
from bnserve.data.cells.meaning import to_cell
from bnserve.data.cells.parsing import BadCell
from bnserve.data.cells.vectors import Cells
from bnserve.data.encoding.names import Names
from bnserve.data.encoding.states import GAP, UNSEEN, Matcher, matcher_for
from bnserve.errors import BnserveError, quote, quote_all, suggest

Data: TypeAlias = Records | Mapping[str, Any] | pd.DataFrame | pa.RecordBatch | pa.Table | Block
# With "unknown" every empty cell is summed out, even where the model has a state for it.
GapRule = Literal["model", "unknown"]

_TABLES = (Block, pd.DataFrame, pa.RecordBatch, pa.Table, Mapping)
_FEW_ROWS = 20
_MOST_WARNINGS = 10
_MOST_EXAMPLES = 5


class Encoded(NamedTuple):
    """`codes[variable, row]` is a state or UNOBSERVED. `gaps` and `unseen` count cells."""

    codes: Shorts
    warnings: tuple[Notice, ...]
    gaps: int
    unseen: int


class Encoder:
    """Reads `variables` from rows, by the rules in `columns`. Safe to share between threads.

    `also_known` are nodes that a row may name, though they are not read and are no columns.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        variables: Sequence[Variable],
        target: str | None = None,
        also_known: Iterable[str] = (),
    ) -> None:
        by_name = {column.name: column for column in columns}
        self._names = Names(
            [variable.name for variable in variables], [*by_name, *also_known, *filter(None, [target])]
        )
        self._expected = [name for name in self._names.inputs if name in by_name or not columns]
        self._matchers_for = lru_cache(maxsize=4)(
            lambda style: [matcher_for(one, by_name.get(one.name), style) for one in variables]
        )
        self._matchers: list[Matcher] = self._matchers_for(Style())
        self._gap_states = [
            (at, one.gap_state) for at, one in enumerate(self._matchers) if one.gap_state >= 0
        ]

    def encode(self, data: Data, gaps: GapRule = "model") -> Encoded:
        """`data` is rows, or columns by name."""
        if gaps != "model" and gaps != "unknown":
            raise BnserveError(f"`gaps` must be 'model' or 'unknown', not {quote(gaps)}.")
        matchers, first_row, warnings = self._matchers, 0, list[Notice]()
        is_table = type(data) is not list and isinstance(data, _TABLES)
        if isinstance(data, Block):
            matchers, first_row, warnings = self._matchers_for(data.style), data.first_row, [*data.warnings]
            data = data.rows
        keys, columns, rows = self._names.inputs_in(data, first_row)
        codes, least = _match(matchers, columns, rows, first_row)
        if is_table and (absent := [name for name in self._expected if name not in keys]):
            warnings.append(
                Notice(
                    "absent_columns", f"These columns are absent, and are summed out: {quote_all(absent)}."
                )
            )
        if not self._names.known.issuperset(keys):
            lacking = np.flatnonzero((codes == UNOBSERVED).any(axis=1))
            warnings += self._names.misspelt(keys, {self._names.inputs[at] for at in lacking})
        if least >= UNOBSERVED:
            return Encoded(codes, tuple(warnings), 0, 0)
        return self._settle(codes, columns, gaps, warnings)

    def state_of(self, position: int, cell: Any) -> int:
        """The state that one cell names; for a gap, the gap state or UNOBSERVED. An unknown state raises."""
        matcher = self._matchers[position]
        variable = matcher.variable
        if variable.gap_state and isinstance(cell, str) and cell == variable.states[-1]:
            return matcher.gap_state
        try:
            state = matcher.read(cell)
        except BnserveError as error:
            raise BnserveError(f"Node {quote(variable.name)}: {error}") from None
        if state == UNSEEN:
            hint = suggest(cell, variable.states)
            raise BnserveError(f"Node {quote(variable.name)} has no state {quote(cell)}. {hint}")
        return matcher.gap_state if state == GAP else state

    def _settle(
        self, codes: Shorts, columns: Sequence[Cells], gaps: GapRule, warnings: list[Notice]
    ) -> Encoded:
        """Count and report GAP and UNSEEN, and put states or UNOBSERVED in their place."""
        empty, unseen = codes == GAP, codes == UNSEEN
        unseen_count = int(np.count_nonzero(unseen))
        if unseen_count:
            warnings += self._unseen_warnings(columns, unseen)
        np.maximum(codes, UNOBSERVED, out=codes)
        for position, state in self._gap_states if gaps == "model" else ():
            codes[position][empty[position]] = state
        return Encoded(codes, tuple(warnings), int(np.count_nonzero(empty)), unseen_count)

    def _unseen_warnings(self, columns: Sequence[Cells], unseen: Any) -> list[Notice]:
        names, positions = self._names.inputs, np.flatnonzero(unseen.any(axis=1)).tolist()
        warnings = [
            _unseen_values(names[at], columns[at], np.flatnonzero(unseen[at]))
            for at in positions[:_MOST_WARNINGS]
        ]
        if others := [names[at] for at in positions[_MOST_WARNINGS:]]:
            warnings.append(
                Notice("more_unseen_values", f"These columns have unseen values too: {quote_all(others)}.")
            )
        return warnings


def _match(
    matchers: Sequence[Matcher], columns: Sequence[Cells], rows: int, first_row: int
) -> tuple[Shorts, int]:
    """`codes[variable, row]`, with GAP and UNSEEN among them, and the least of them."""
    if rows <= _FEW_ROWS:
        # An error is left to the other way, which knows the cell's place.
        with suppress(BnserveError, TypeError):
            states = _match_each(matchers, columns)
            return np.array(states, np.int16).reshape(len(matchers), rows), min(states, default=0)
    codes = np.empty((len(matchers), rows), np.int16)
    for matcher, cells, out in zip(matchers, columns, codes, strict=True):
        try:
            matcher.match_column(cells, out)
        except BadCell as bad:
            raise bad.placed(matcher.variable.name, first_row) from None
    return codes, int(codes.min(initial=0))


def _match_each(matchers: Sequence[Matcher], columns: Sequence[Cells]) -> list[int]:
    """Most requests have so few rows that an array for each column would cost more than it saves."""
    states = []
    for matcher, cells in zip(matchers, columns, strict=True):
        known, cuts = matcher.known, matcher.plain_cuts
        for value in cells:
            if cuts is not None and (type(value) is int or (type(value) is float and value == value)):
                states.append(bisect_left(cuts, value))
            else:
                states.append(known[value] if value in known else matcher.read(value))
    return states


def _unseen_values(name: str, cells: Cells, rows: Any) -> Notice:
    if isinstance(cells, Sequence):
        values = (cells[row] for row in rows.tolist())
    else:
        indexed = cells.indexed()
        values = (indexed.values[code] for code in pd.unique(indexed.codes[rows]))
    distinct: dict[str, object] = {}
    for cell in map(to_cell, values):
        distinct[quote(cell)] = cell
        if len(distinct) > _MOST_EXAMPLES:
            break
    shown = EXAMPLES + " and others" * (len(distinct) > _MOST_EXAMPLES)
    message = f"Column {quote(name)} has values that the model has never seen, which are summed out: {shown}."
    return Notice("unseen_values", message, name, tuple(distinct.values())[:_MOST_EXAMPLES])
