"""What an evaluation gives: predictions for held-out rows, and their scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bnserve.core.kernels import Floats, Ints


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Predictions for rows that the predicting model never saw. Classes are positions in `model.labels`.

    `rows` are positions in the training table, or in the test dataset if one was given.
    """

    rows: Ints
    truth: Ints
    posteriors: Floats
    choices: Ints
    folds: Ints


@dataclass(frozen=True)
class Scores:
    """Finite metrics by name, each with `<name>_std` over the folds; `per_class` is keyed by class."""

    metrics: Mapping[str, float] = field(default_factory=dict)
    per_class: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
