"""A table with its gaps filled from the rest of each row, and the probability of each filled value."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bnserve.core.column import Column
from bnserve.core.kernels import UNOBSERVED, Flags, Floats
from bnserve.core.network import Variable
from bnserve.core.notices import Notice, in_words
from bnserve.data.blocks import Block, columns_of
from bnserve.data.cells.converting import arrow_table
from bnserve.data.encoding.encoder import Data, Encoder
from bnserve.data.encoding.filling import as_array, series_like, with_numbers, with_states
from bnserve.data.encoding.states import GAP
from bnserve.errors import BnserveError, quote
from bnserve.inference.amounts import NumberLine
from bnserve.inference.evidence import Columns, Evidence
from bnserve.inference.exact.junction_tree import check_steps
from bnserve.inference.mixture import Mixture
from bnserve.inference.prediction import refuse_impossible

_BLOCK_CELLS = 2**20


class Imputed(NamedTuple):
    """`filled` has the columns that the model knows, by the table's names for them.

    `probabilities[name][row]` is NaN where a cell was not filled.
    """

    filled: dict[Any, pa.Array]
    probabilities: dict[Any, Floats]
    exact: bool
    notices: tuple[Notice, ...]

    def beside(self, names: Any) -> dict[str, Floats]:
        """The probabilities as further columns of a table that has these names."""
        added = {f"probability_{name}": values for name, values in self.probabilities.items()}
        if taken := added.keys() & set(names):
            raise BnserveError(
                f"The answer needs the column name {quote(min(taken))}. Rename or drop the table's own."
            )
        return added


class Imputer:
    def __init__(self, mixture: Mixture) -> None:
        self._mixture, model = mixture, mixture.model
        self._columns = {column.name: column for column in model.columns}
        # A hidden node has no column.
        self._nodes = [
            node for name, node in model.index.items() if name in self._columns or not model.columns
        ]
        self._variables = [model.variables[node] for node in self._nodes]
        self._encoder = Encoder(model.columns, self._variables, None, model.index)

    def frame(self, rows: Data) -> pd.DataFrame:
        """`rows` are a DataFrame, whose index and other columns are kept, or any other table."""
        table = None if isinstance(rows, pd.DataFrame) else arrow_table(rows)
        found = self.impute(rows if table is None else table)
        frame = pd.DataFrame(rows if table is None else table.to_pandas()).copy()
        for name, cells in found.filled.items():
            if name not in frame or not np.isnan(found.probabilities[name]).all():
                frame[name] = series_like(frame.get(name), cells, frame.index)
        frame = pd.concat([frame, pd.DataFrame(found.beside(frame.columns), frame.index)], axis=1)
        frame.attrs = {"exact": found.exact, "warnings": list(in_words(found.notices))}
        return frame

    def impute(self, rows: Data) -> Imputed:
        encoded = self._encoder.encode(rows)
        gap_states = [len(one.states) - 1 if one.gap_state else UNOBSERVED for one in self._variables]
        # A value that the model has never seen is no gap, nor is the blank of a tick box.
        gaps = np.isin(encoded.readings, (GAP, UNOBSERVED)) & (
            (encoded.codes == UNOBSERVED) | (encoded.codes == np.array(gap_states)[:, np.newaxis])
        )
        evidence = Evidence.empty(len(self._mixture.sizes), gaps.shape[1])
        evidence.codes[self._nodes] = np.where(gaps, UNOBSERVED, encoded.codes)
        given = dict(self._given(rows, evidence.rows))
        first_row = rows.first_row if isinstance(rows, Block) else 0
        values, chances, exact = self._likeliest(evidence, gaps, list(given), first_row)
        columns, probabilities = {}, {}
        for place, (name, cells) in given.items():
            variable, chosen = self._variables[place], values[place, gaps[place]]
            if variable.cuts is None:
                states = [variable.states[state] for state in self._usable(variable)]
                columns[name] = with_states(cells, gaps[place], states, chosen.astype(np.int64))
            else:
                column = self._column(variable)
                if isinstance(rows, Block) and rows.style.decimal:
                    column = replace(column, decimal=rows.style.decimal)
                columns[name] = with_numbers(cells, gaps[place], column, chosen)
            probabilities[name] = chances[place]
        notices = (one for one in encoded.warnings if one.code != "absent_columns")
        return Imputed(columns, probabilities, exact, tuple(notices))

    def _given(self, rows: Any, count: int) -> Iterator[tuple[int, tuple[Any, pa.Array]]]:
        """For each variable to fill, its place, and its name and cells in the table."""
        block = rows if isinstance(rows, Block) else None
        rows = rows if block is None else block.rows
        table = rows if isinstance(rows, pd.DataFrame) else columns_of(rows)
        names = {self._encoder.name_for(name): name for name in table}
        # A row that is an object may leave any key out, whereas a table says which columns it wants.
        wants_all = not isinstance(rows, pd.DataFrame | pa.Table | pa.RecordBatch | Mapping)
        for place, variable in enumerate(self._variables):
            name = variable.name if variable.name in table else names.get(variable.name)
            if self._column(variable).option or not self._usable(variable):
                continue
            if name is not None:
                yield place, (name, as_array(table[name]) if block is None else block.column(name))
            elif wants_all:
                yield place, (variable.name, pa.nulls(count, pa.null() if block is None else pa.string()))

    def _likeliest(
        self, evidence: Evidence, gaps: Flags, places: list[int], first_row: int
    ) -> tuple[Floats, Floats, bool]:
        """Each gap's state or number and its probability, as `[place, row]`, and whether those are exact."""
        mixture, (values, chances), exact = self._mixture, np.full((2, *gaps.shape), np.nan), True
        places = [place for place in places if gaps[place].any()]
        targets = Columns.of(mixture.sizes, [self._nodes[place] for place in places])
        wanting = np.flatnonzero(gaps[places].any(axis=0))
        held = max(targets.width, len(mixture.sizes), len(mixture.model.members) * len(mixture.model.labels))
        step = max(1, _BLOCK_CELLS // held)
        for rows in (wanting[first : first + step] for first in range(0, len(wanting), step)):
            cases = evidence.take(rows)
            check_steps(mixture.steps(cases, targets.nodes))
            found = mixture.marginals(mixture.pooled(cases), targets)
            refuse_impossible(found.log_evidence[:, np.newaxis], first_row + rows, "under this model")
            exact &= found.errors is None
            for place in places:
                own = gaps[place, rows]
                posteriors = found.posteriors[own, targets.span(self._nodes[place])]
                values[place, rows[own]], chances[place, rows[own]] = self._choose(place, posteriors)
        return values, chances, exact

    def _choose(self, place: int, posteriors: Floats) -> tuple[Floats, Floats]:
        """The likeliest usable state, or the median number; and the probability of that state or bin."""
        variable, rows = self._variables[place], np.arange(len(posteriors))
        if variable.gap_state:
            posteriors = posteriors[:, :-1] / posteriors[:, :-1].sum(axis=1, keepdims=True)
        if variable.cuts is None:
            usable = posteriors[:, self._usable(variable)]
            return usable.argmax(axis=1).astype(np.float64), usable.max(axis=1)
        ends = posteriors.cumsum(axis=1)
        bins = (ends < 0.5).sum(axis=1)
        chances = posteriors[rows, bins]
        within = 1 - (ends[rows, bins] - 0.5) / chances
        return NumberLine.of(self._mixture.model, variable.name).within(bins, within), chances

    def _usable(self, variable: Variable) -> list[int]:
        """The states that stand for one value, unlike a gap or a pool of rare values."""
        pooled, count = self._column(variable).pooled_state, len(variable.states) - variable.gap_state
        return [state for state in range(count) if variable.states[state] != pooled]

    def _column(self, variable: Variable) -> Column:
        kind = Column(variable.name, "categorical" if variable.cuts is None else "numeric")
        return self._columns.get(variable.name, kind)
