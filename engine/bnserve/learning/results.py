"""What a learner, and a whole training run, give back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bnserve.core.kernels import Floats
from bnserve.core.model import Member, Model
from bnserve.core.network import Variable
from bnserve.core.notices import Notice
from bnserve.core.pooling import Pooling
from bnserve.evaluation.folds import Folds
from bnserve.evaluation.report.records import ValidationReport
from bnserve.evaluation.report.regression import Regression
from bnserve.evaluation.results import Likelihoods, Predicted, Scores


@dataclass(frozen=True)
class Report:
    """What is particular to a learner: single numbers, values by step, and other JSON values."""

    metrics: Mapping[str, float] = field(default_factory=dict)
    curves: Mapping[str, list[float]] = field(default_factory=dict)
    details: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[Notice, ...] = ()


@dataclass(frozen=True)
class Candidate:
    """One line of `auto`'s leaderboard. `status` is chosen, finished, dropped, skipped or failed."""

    learner: str
    options: Mapping[str, Any]
    status: str
    scores: Scores
    note: str = ""


@dataclass(frozen=True, eq=False)
class Validation:
    """How a learner did on held-out rows: its predictions or, without a target, its `likelihoods`."""

    folds: Folds | None = None
    held_out: Predicted | None = None
    likelihoods: Likelihoods | None = None
    leaderboard: tuple[Candidate, ...] = ()
    warnings: tuple[Notice, ...] = ()


@dataclass(frozen=True, eq=False)
class Fitted:
    """What a learner gives: the parts of a `Model` that it decides, and what it has to report.

    `Entrant.fit` fills in the `learner`, `options` and `seconds` that made it. A learner that held rows out
    on its way gives their `validation`, or an `understudy` by which it can be judged without a second fit.
    """

    variables: tuple[Variable, ...]
    members: tuple[Member, ...]
    shares: dict[str, Floats] = field(default_factory=dict)
    pooling: Pooling | None = None
    report: Report = field(default_factory=Report)
    learner: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    validation: Validation | None = None
    understudy: "Understudy | None" = None


@dataclass(frozen=True, eq=False)
class Understudy:
    """A lesser model of the same kind, which has not counted the rows of the first of the `folds`."""

    fitted: Fitted
    folds: Folds


@dataclass(frozen=True, eq=False)
class Trained:
    """`options` are the chosen learner's, defaults included; `evaluation` says how the scores were got.

    A model that was evaluated has its `validation` report, and the `regression` that it is set beside.
    """

    model: Model
    options: Mapping[str, Any]
    seed: int
    scores: Scores
    evaluation: str
    held_out: Predicted | None
    report: Report
    leaderboard: tuple[Candidate, ...]
    warnings: tuple[Notice, ...]
    validation: ValidationReport | None = None
    regression: Regression | None = None
