"""Seeded rows from a model, given evidence and interventions too."""

from collections.abc import Mapping
from numbers import Integral

import pandas as pd

from bnserve.errors import BnserveError, LimitError, quote
from bnserve.inference.causal.interventions import intervene
from bnserve.inference.evidence import Evidence
from bnserve.inference.mixture import Mixture
from bnserve.inference.questions.conflicts import check_possible
from bnserve.inference.questions.queries import sampling_warning

MAX_SAMPLE_CELLS = 2**25


def sample(
    mixture: Mixture, case: Evidence, rows: int, seed: int, settings: Mapping[int, int]
) -> pd.DataFrame:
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
    columns = {
        variable.name: pd.Categorical.from_codes(codes, dtype=dtypes[variable.states], validate=False)
        for variable, codes in zip(variables, states, strict=True)
    }
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs = {
        "exact": effective is None,
        "warnings": [*warnings] if effective is None else [*warnings, sampling_warning(effective)],
    }
    return frame
