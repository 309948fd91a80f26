"""What a prediction has only on request: its intervals, its reasons and its row's rarity."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from bnserve.core.kernels import starts_of
from bnserve.core.model import Model
from bnserve.core.options import option
from bnserve.data.cells.meaning import text_of
from bnserve.inference.contributions import Reasons
from bnserve.inference.prediction import Predictions

INTERVAL = "The level of a credible interval for each posterior, such as 0.9."
QUANTILES = "For a number: the levels of its quantiles, from 0 to 1. By default 0.05, 0.5 and 0.95."
ABOVE = "For a number: limits. The answer has the chance of more than each."


@dataclass(frozen=True)
class Extras:
    interval: float | None = option(None, INTERVAL)
    reasons: int = option(0, "How many features to name for a row: those that moved it most.", at_least=0)
    rarity: bool = option(False, "Whether to tell how unusual each row is, from 0 to 1.")

    def cells(self, model: Model) -> int:
        """How many they add to a row of the answer."""
        bounds = 0 if self.interval is None else 2 * len(model.labels)
        return bounds + 3 * min(self.reasons, len(model.features)) + self.rarity


def extra_columns(model: Model, found: Predictions) -> dict[str, pa.Array]:
    """`low_LABEL` and `high_LABEL`; `reason_N`, `reason_N_state` and `reason_N_contribution`; `rarity`."""
    columns: dict[str, pa.Array] = {}
    if found.intervals is not None:
        for label, (low, high) in zip(model.labels, found.intervals.transpose(1, 2, 0), strict=True):
            columns |= {f"low_{text_of(label)}": pa.array(low), f"high_{text_of(label)}": pa.array(high)}
    if found.reasons is not None:
        columns |= _reason_columns(found.reasons)
    if found.rarity is not None:
        columns["rarity"] = pa.array(found.rarity)
    return columns


def _reason_columns(reasons: Reasons) -> dict[str, pa.Array]:
    """A row with fewer observed features than reasons has empty cells."""
    variables, columns = reasons.variables, {}
    names = pa.array([variable.name for variable in variables], pa.string())
    states = pa.array([state for variable in variables for state in variable.states], pa.string())
    starts = starts_of(len(variable.states) for variable in variables)
    for rank, features in enumerate(reasons.features.T):
        name, is_empty = f"reason_{rank + 1}", np.asarray(features < 0)
        columns[name] = names.take(pa.array(features, mask=is_empty))
        columns[f"{name}_state"] = states.take(
            pa.array(starts[features] + reasons.states[:, rank], mask=is_empty)
        )
        columns[f"{name}_contribution"] = pa.array(reasons.contributions[:, rank], mask=is_empty)
    return columns
