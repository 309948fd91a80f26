"""Seeded rows from a model, given evidence and interventions too."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bnserve.core.kernels import Codes
from bnserve.core.network import Variable
from bnserve.data.cells.meaning import cell_text
from bnserve.data.encoding.filling import with_numbers
from bnserve.data.schema.categories import number_in
from bnserve.errors import BnserveError, LimitError, quote
from bnserve.inference.causal.interventions import intervene
from bnserve.inference.mixture import Mixture
from bnserve.inference.questions.cases import CaseReader, Likelihoods, Row
from bnserve.inference.questions.conflicts import check_possible
from bnserve.inference.questions.numeric_nodes import NumericNode
from bnserve.inference.questions.queries import sampling_warning

MAX_SAMPLE_CELLS = 2**25


def sample(
    mixture: Mixture,
    reader: CaseReader,
    rows: int,
    seed: int,
    cells: Row | None,
    likelihoods: Likelihoods | None,
    do: Row | None,
    numbers: bool,
) -> pd.DataFrame:
    case, settings = reader.one(cells, likelihoods), reader.settings(do)
    for name, value in (("rows", rows), ("seed", seed)):
        if not isinstance(value, Integral) or isinstance(value, bool) or value < 0:
            raise BnserveError(f"`{name}` must be a whole number, zero or more, not {quote(value)}.")
    variables = mixture.model.variables
    most = MAX_SAMPLE_CELLS // len(variables)
    if rows > most:
        raise LimitError(
            f"One call draws at most {most:,} rows from this model. Draw more with further seeds."
        )
    mixture, case, warnings = intervene(mixture, case, settings, ())
    pooled = mixture.pooled(case)
    check_possible(mixture, case, mixture.marginals(pooled))
    states, effective = mixture.draw(pooled, int(rows), int(seed))
    dtypes = {names: pd.CategoricalDtype([*names]) for names in {variable.states for variable in variables}}
    columns: dict[str, Any] = {
        variable.name: pd.Categorical.from_codes(codes, dtype=dtypes[variable.states], validate=False)
        for variable, codes in zip(variables, states, strict=True)
    }
    if numbers:
        given = {
            reader.node(name): cell for part in (cells, do) if part is not None for name, cell in part.items()
        }
        random = np.random.default_rng([seed, 1])  # apart from the stream that drew the states
        for node, numeric in reader.numeric.by_node.items():
            variable = variables[node]
            columns[variable.name] = _numbers(variable, numeric, states[node], given.get(node), random)
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs = {
        "exact": effective is None,
        "warnings": [*warnings] if effective is None else [*warnings, sampling_warning(effective)],
    }
    return frame


def _numbers(
    variable: Variable, node: NumericNode, states: Codes, given: Any, random: np.random.Generator
) -> Any:
    """A draw from within each state's bin, and NaN for a gap. A number that was `given` stays as it is."""
    column, has_value = node.column, states < len(node.states)
    bins = node.states.argsort()[states[has_value]]
    drawn = node.line.within(bins, random.random(len(bins)))
    if column is not None and (column.dates or column.clock):
        return with_numbers(pa.nulls(len(states), pa.string()), has_value, column, drawn).to_pandas()
    numbers, exact = np.full(len(states), np.nan), number_in(cell_text(given) or "")
    is_given = exact is not None and variable.cuts is not None and str(given) not in variable.states
    numbers[has_value] = exact if is_given else drawn
    is_whole = (
        node.line.whole and not variable.gap_state and ((numbers % 1 == 0) & (abs(numbers) < 2**53)).all()
    )
    return numbers.astype(np.int64) if is_whole else numbers
