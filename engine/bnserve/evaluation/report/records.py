"""The validation report as plain values."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import pandas as pd

RivalName = Literal["logistic_regression", "linear_regression", "base_rate"]


@dataclass(frozen=True)
class CalibrationPoint:
    """Some rows with like probabilities: their mean, and the share that had the event, with its interval.

    For a number it is a quantile's level, and the share of the rows whose truth lay below that quantile.
    """

    rows: float
    predicted: float
    observed: float
    low: float
    high: float


@dataclass(frozen=True)
class Part:
    """Some of the scored rows. Too few to show without giving them away have no `metrics`.

    A `name` that quotes cells has a `stand_in`, which is all that MLflow is told.
    """

    name: str
    rows: float
    metrics: Mapping[str, float] = field(default_factory=dict)
    calibration: tuple[CalibrationPoint, ...] = ()
    stand_in: str | None = None


@dataclass(frozen=True)
class Breakdown:
    """The rows by the values of a subgroup's `column`, by period, or by how many features are known."""

    by: Literal["subgroup", "period", "known"]
    column: str | None
    parts: tuple[Part, ...]


@dataclass(frozen=True)
class Baseline:
    """A simpler predictor on the same rows. `gains` are by how much the model is better, with intervals."""

    name: RivalName
    metrics: Mapping[str, float]
    gains: Mapping[str, float]
    note: str = ""


@dataclass(frozen=True)
class DecisionCurve:
    """The net benefit of acting on the rows whose probability reaches each threshold, by predictor."""

    thresholds: tuple[float, ...]
    net_benefit: Mapping[str, tuple[float, ...]]


@dataclass(frozen=True)
class Threshold:
    """Of two classes, the event is predicted from this `probability` on. More have no one number."""

    probability: float | None
    set_by: Literal["most_probable", "costs", "sensitivity"]
    reached: Mapping[str, float]


@dataclass(frozen=True)
class ValidationReport:
    """All that held-out rows say of a model.

    Each metric has `<name>_low` and `<name>_high`, an interval at the level `interval`. Curves, and figures
    such as sensitivity, are about the class `event`. `training_rows` is None if it is not known.
    A number has no event. Its `by_prediction` has, for rows with like means, the mean predicted and observed.
    """

    interval: float
    overall: Part
    training_rows: int | None
    features: tuple[str, ...]
    weight: str | None = None
    group: str | None = None
    groups: int | None = None
    event: str | None = None
    breakdowns: tuple[Breakdown, ...] = ()
    baselines: tuple[Baseline, ...] = ()
    decision_curve: DecisionCurve | None = None
    threshold: Threshold | None = None
    by_prediction: tuple[CalibrationPoint, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """A row for all the rows, for each part and for each baseline; a column for each metric."""
        lines = {("overall", self.overall.name): {"rows": self.overall.rows, **self.overall.metrics}}
        for breakdown in self.breakdowns:
            for part in breakdown.parts:
                lines[breakdown.column or breakdown.by, part.name] = {"rows": part.rows, **part.metrics}
        for baseline in self.baselines:
            lines["baseline", baseline.name] = {"rows": self.overall.rows, **baseline.metrics}
        return pd.DataFrame(list(lines.values()), pd.MultiIndex.from_tuples(lines, names=["by", "part"]))

    def without_cells(self) -> "ValidationReport":
        def renamed(parts: tuple[Part, ...]) -> tuple[Part, ...]:
            return tuple(replace(part, name=part.stand_in or part.name) for part in parts)

        return replace(
            self, breakdowns=tuple(replace(one, parts=renamed(one.parts)) for one in self.breakdowns)
        )
