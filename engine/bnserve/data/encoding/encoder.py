"""Rows to be scored, as the states of a model's variables."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, repeat
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from bnserve.core.column import Column
from bnserve.core.kernels import UNOBSERVED, Flags
from bnserve.core.network import Variable
from bnserve.core.notices import EXAMPLES, Notice
from bnserve.data.blocks import Block, Records, Style
from bnserve.data.cells.converting import ArrowStream, arrow_table
from bnserve.data.cells.lookup import Shorts
from bnserve.data.cells.meaning import ABSENT, cell_text, folded, gaps_of, to_cell
from bnserve.data.cells.parsing import BadCell
from bnserve.data.cells.vectors import Cells
from bnserve.data.encoding.names import Names
from bnserve.data.encoding.states import GAP, TOO_HIGH, TOO_LOW, UNSEEN, Matcher, OptionMatcher, matcher_for
from bnserve.data.schema.categories import options_in
from bnserve.errors import BnserveError, quote, quote_all, suggest

Data: TypeAlias = Records | Mapping[str, Any] | pd.DataFrame | pa.RecordBatch | ArrowStream | Block
# With "unknown" every empty cell is summed out, even where the model has a state for it.
GapRule = Literal["model", "unknown"]

_TABLES = (Block, pd.DataFrame, pa.RecordBatch, pa.Table, Mapping)
_UNITS_HINT = " If that row holds units and no data, give `header_rows` as 2."
_FEW_ROWS = 20
_MOST_WARNINGS = 10
_MOST_EXAMPLES = 5


class Encoded(NamedTuple):
    """`codes[variable, row]` is a state or UNOBSERVED. `gaps` and `unseen` count cells.

    `readings` are the codes as they were read, still with the marks GAP, UNSEEN, TOO_LOW and TOO_HIGH.
    """

    codes: Shorts
    warnings: tuple[Notice, ...]
    gaps: int
    unseen: int
    readings: Shorts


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
        # An option is read under its own name, and once more from the column that lists the options.
        listed_in = {column.name: column.option[0] for column in columns if column.option}
        options = [one for one in variables if one.name in listed_in]
        self._options = [at for at, one in enumerate(variables) if one.name in listed_in]
        inputs = [*(variable.name for variable in variables), *(listed_in[one.name] for one in options)]
        self._names = Names(inputs, [*by_name, *also_known, *filter(None, [target])])
        self._expected = [
            name
            for name in dict.fromkeys(inputs)
            if not columns or (name in by_name and name not in listed_in)
        ]
        self._listed = [one.option for one in columns if one.option]
        self._matchers_for = lru_cache(maxsize=4)(
            lambda style: [
                *(matcher_for(one, by_name.get(one.name), style) for one in variables),
                *(OptionMatcher(one, by_name[one.name], style) for one in options),
            ]
        )
        self._matchers: list[Matcher] = self._matchers_for(Style())
        self._gap_states = [
            (at, one.gap_state)
            for at, one in enumerate(self._matchers[: len(variables)])
            if one.gap_state >= 0
        ]

    def encode(self, data: Data, gaps: GapRule = "model") -> Encoded:
        """`data` is rows, or columns by name."""
        if gaps != "model" and gaps != "unknown":
            raise BnserveError(f"`gaps` must be 'model' or 'unknown', not {quote(gaps)}.")
        if type(data) is list and len(data) == 1 and (encoded := self._lone_row(data[0], gaps)):
            return encoded
        matchers, first_row, warnings, in_file = self._matchers, 0, list[Notice](), False
        is_table = type(data) is not list and isinstance(data, _TABLES)
        if type(data) is not list and not is_table and (table := arrow_table(data)) is not None:
            data, is_table = table, True
        elif isinstance(data, Block):
            matchers, first_row, warnings = self._matchers_for(data.style), data.first_row, [*data.warnings]
            data, in_file = data.rows, True
        keys, columns, rows = self._names.inputs_in(data, first_row)
        codes, least = _match(matchers, columns, rows, first_row, in_file)
        if self._options:
            warnings += self._unseen_options(columns)
            codes, from_lists = codes[: -len(self._options)], codes[-len(self._options) :]
            codes[self._options] = np.where(
                codes[self._options] == UNOBSERVED, from_lists, codes[self._options]
            )
        if is_table and (absent := [name for name in self._expected if name not in keys]):
            warnings.append(
                Notice(
                    "absent_columns", f"These columns are absent, and are summed out: {quote_all(absent)}."
                )
            )
        if not self._names.known.issuperset(keys):
            lacking = np.flatnonzero((codes == UNOBSERVED).any(axis=1))
            warnings += self._names.unknown(keys, {self._names.inputs[at] for at in lacking})
        if least >= UNOBSERVED:
            return Encoded(codes, tuple(warnings), 0, 0, codes)
        return self._settle(codes, columns, gaps, warnings)

    def name_for(self, key: Any) -> str | None:
        """The column that a key of a row stands for, however it is spelt."""
        return self._names.name_for(key)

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
        if state in (TOO_LOW, TOO_HIGH):
            return 0 if state == TOO_LOW else len(matcher.states) - 1
        if state == UNSEEN and variable.cuts is not None:
            raise BnserveError(
                f"Node {quote(variable.name)}: {quote(cell)} is later than any date in training."
            )
        if state == UNSEEN:
            hint = suggest(cell, variable.states)
            raise BnserveError(f"Node {quote(variable.name)} has no state {quote(cell)}. {hint}")
        return matcher.gap_state if state == GAP else state

    def _lone_row(self, row: Any, gaps: GapRule) -> Encoded | None:
        """The commonest request needs no columns. Any doubt about the row is left to the usual way."""
        if type(row) is not dict or self._options or not self._names.known.issuperset(row):
            return None
        cells = list(map(row.get, self._names.inputs, repeat(ABSENT)))
        try:
            states = _match_each(self._matchers, cells)
        except (BnserveError, TypeError):
            return None
        codes = np.array(states, np.int16)[:, np.newaxis]
        if not states or min(states) >= UNOBSERVED:
            return Encoded(codes, (), 0, 0, codes)
        return self._settle(codes, list(zip(cells)), gaps, [])

    def _settle(
        self, codes: Shorts, columns: Sequence[Cells], gaps: GapRule, warnings: list[Notice]
    ) -> Encoded:
        """Count and report the cells that name no state, and put states or UNOBSERVED in their place."""
        readings, empty, unseen_count = codes.copy(), codes == GAP, 0
        if codes.min() < GAP:
            unseen, far = codes == UNSEEN, (codes == TOO_LOW) | (codes == TOO_HIGH)
            unseen_count = int(np.count_nonzero(unseen))
            warnings += self._named(
                columns, unseen, "unseen_values", "that the model has never seen, which are summed out"
            )
            warnings += self._named(
                columns,
                far,
                "far_values",
                "far outside those of training, which count as its least or greatest",
            )
            for at in np.flatnonzero(far.any(axis=1)):
                codes[at, far[at]] = (codes[at, far[at]] == TOO_HIGH) * (len(self._matchers[at].states) - 1)
        np.maximum(codes, UNOBSERVED, out=codes)
        for position, state in self._gap_states if gaps == "model" else ():
            codes[position][empty[position]] = state
        return Encoded(codes, tuple(warnings), int(np.count_nonzero(empty)), unseen_count, readings)

    def _named(self, columns: Sequence[Cells], marked: Flags, code: str, what: str) -> list[Notice]:
        names, positions = self._names.inputs, np.flatnonzero(marked.any(axis=1)).tolist()
        warnings = [
            _notice(code, names[at], _values_in(columns[at], np.flatnonzero(marked[at])), what)
            for at in positions[:_MOST_WARNINGS]
        ]
        if others := [names[at] for at in positions[_MOST_WARNINGS:]]:
            warnings.append(
                Notice(f"more_{code}", f"These columns have such values too: {quote_all(others)}.")
            )
        return warnings

    def _unseen_options(self, columns: Sequence[Cells]) -> Iterator[Notice]:
        for name, separator in dict.fromkeys(
            option[:2] for option in self._listed if option[0] in self._expected
        ):
            cells, known = (
                columns[self._names.inputs.index(name)],
                {folded(one[2]) for one in self._listed if one[0] == name},
            )
            texts = {cell_text(cell) or "" for cell in cells if cell is not ABSENT}
            new = [
                option
                for text in sorted(texts)
                for key, option in options_in(text, separator).items()
                if key not in known
            ]
            if new := [option for option in new if option not in gaps_of(None, True)]:
                yield _notice("unseen_values", name, new, "that the model has never seen, which are not used")


def _match(
    matchers: Sequence[Matcher], columns: Sequence[Cells], rows: int, first_row: int, in_file: bool
) -> tuple[Shorts, int]:
    """`codes[variable, row]`, with GAP and UNSEEN among them, and the least of them."""
    if rows <= _FEW_ROWS:
        # An error is left to the other way, which knows the cell's place.
        with suppress(BnserveError, TypeError):
            each = [matcher for matcher in matchers for _ in range(rows)]
            states = _match_each(each, chain.from_iterable(columns))
            return np.array(states, np.int16).reshape(len(matchers), rows), min(states, default=0)
    codes = np.empty((len(matchers), rows), np.int16)
    for matcher, cells, out in zip(matchers, columns, codes, strict=True):
        try:
            matcher.match_column(cells, out)
        except BadCell as bad:
            error = bad.placed(matcher.variable.name, first_row)
            maybe_units = in_file and first_row + bad.row == 0 and "`" not in str(bad)
            raise BnserveError(f"{error}{_UNITS_HINT * maybe_units}") from None
    return codes, int(codes.min(initial=0))


def _match_each(matchers: Sequence[Matcher], cells: Iterable[Any]) -> list[int]:
    """Most requests have so few rows that an array for each column would cost more than it saves."""
    states = []
    for matcher, value in zip(matchers, cells, strict=True):
        bins = matcher.plain_bins
        if bins is not None and ((type(value) is float and value == value) or type(value) is int):
            states.append(bins[1][bisect_left(bins[0], value)])
        else:
            state = matcher.known.get(value)
            states.append(matcher.read(value) if state is None else state)
    return states


def _values_in(cells: Cells, rows: Any) -> Iterable[Any]:
    if isinstance(cells, Sequence):
        return (cells[row] for row in rows.tolist())
    indexed = cells.indexed()
    return (indexed.values[code] for code in pd.unique(indexed.codes[rows]))


def _notice(code: str, name: str, values: Iterable[Any], what: str) -> Notice:
    distinct: dict[str, object] = {}
    for cell in map(to_cell, values):
        distinct[quote(cell)] = cell
        if len(distinct) > _MOST_EXAMPLES:
            break
    shown = EXAMPLES + " and others" * (len(distinct) > _MOST_EXAMPLES)
    return Notice(
        code,
        f"Column {quote(name)} has values {what}: {shown}.",
        name,
        tuple(distinct.values())[:_MOST_EXAMPLES],
    )
