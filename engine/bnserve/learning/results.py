"""What training and evaluation give back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bnserve.core.kernels import Floats, Ints
from bnserve.core.model import Model
from bnserve.core.notices import Notice


@dataclass(frozen=True)
class Report:
    """What is particular to a learner: single numbers, values by step, and other JSON values."""

    metrics: Mapping[str, float] = field(default_factory=dict)
    curves: Mapping[str, list[float]] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[Notice, ...] = ()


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


@dataclass(frozen=True)
class Candidate:
    """One line of `auto`'s leaderboard. `status` is chosen, finished, dropped, skipped or failed."""

    learner: str
    options: Mapping[str, Any]
    status: str
    scores: Scores
    note: str = ""


@dataclass(frozen=True, eq=False)
class Trained:
    """`options` are the chosen learner's, defaults included; `evaluation` says how the scores were got."""

    model: Model
    options: Mapping[str, Any]
    seed: int
    scores: Scores
    evaluation: str
    held_out: HeldOut | None
    report: Report
    leaderboard: tuple[Candidate, ...]
    warnings: tuple[Notice, ...]
