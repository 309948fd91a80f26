"""What an evaluation gives: predictions for held-out rows, and their scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bnserve.core.kernels import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions for rows that the predicting model never saw. Classes are positions in `model.labels`.

    `rows` are positions in the training table, or in the test dataset if one was given. A table of
    counts has a row in several folds, each with a part of its weight.

    Without `weights` each row counts once. Without `groups` the rows are independent, and a weight of n
    counts as n of them; with them, only the groups are.
    """

    rows: Ints
    truth: Ints
    posteriors: Floats
    choices: Ints
    folds: Ints
    weights: Floats | None = None
    groups: Ints | None = None

    def take(self, places: Ints | Flags) -> "HeldOut":
        arrays = {name: array[places] for name, array in vars(self).items() if array is not None}
        return HeldOut(**arrays)

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.rows)) if self.weights is None else self.weights


@dataclass(frozen=True)
class Scores:
    """Finite metrics by name, each with `<name>_std` over the folds; `per_class` is keyed by class."""

    metrics: Mapping[str, float] = field(default_factory=dict)
    per_class: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
