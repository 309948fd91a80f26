"""What is predicted, as a value: a class or a number. Each brings its own answers, folds, metrics and report.

A model with no target predicts nothing, and is scored by `likelihood.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from bnserve.bayes_net import BayesNet
from bnserve.core.kernels import Codes, Flags, Floats, Ints
from bnserve.core.model import Model
from bnserve.core.notices import Notice
from bnserve.data.encoding.encoder import Encoder
from bnserve.data.encoding.numbers import target_numbers
from bnserve.data.writing import prediction_batch
from bnserve.evaluation.metrics import score
from bnserve.evaluation.number_metrics import mean_and_quantiles, score_numbers
from bnserve.evaluation.report import of_classes, of_numbers
from bnserve.evaluation.report.records import Part, RivalName, ValidationReport
from bnserve.evaluation.report.setting import Rival, Setting
from bnserve.evaluation.results import LEVELS, HeldOut, HeldOutNumbers, PartlyKnown, Predicted, Scores
from bnserve.evaluation.rows import Rows
from bnserve.inference.classify.decisions import decide
from bnserve.inference.prediction import Predictor

_Rows = TypeVar("_Rows", bound=Predicted)

_MOST_STRATA = 16


class Truths(NamedTuple):
    """A table's true `values`, which count where they are `known`. `unseen` rows have a new class."""

    values: Any
    known: Flags
    unseen: int = 0


class TargetKind(ABC, Generic[_Rows]):
    """`criteria` are the metrics that learners may be chosen by, the default first."""

    noun: ClassVar[str]
    a_value: ClassVar[str]
    criteria: ClassVar[tuple[str, ...]]
    compared: ClassVar[tuple[str, ...]]  # the metrics that a leaderboard sets against the winner's
    regression_name: ClassVar[RivalName]

    @abstractmethod
    def answers(self, predictor: Predictor, codes: Codes) -> Floats:
        """For coded rows, in a form that all models of the target share."""

    @abstractmethod
    def predict(self, net: BayesNet, rows: Any) -> tuple[Floats, tuple[Notice, ...]]:
        """Those answers for a table, and the warnings."""

    @abstractmethod
    def base_rate(self, truth: Any, weights: Floats | None, classes: int) -> Floats:
        """The answer for a row, given nothing but the true values of other rows."""

    @abstractmethod
    def strata(self, truth: Any, folds: int) -> Ints:
        """Each fold gets its share of the rows of each stratum."""

    @abstractmethod
    def truth_reader(self, model: Model) -> Callable[[Any], Truths]:
        """Reads the target's column of anything that `predict` takes."""

    @abstractmethod
    def held_out(
        self, rows: Rows, truth: Any, answers: Floats, folds: Ints, partly_known: PartlyKnown | None = None
    ) -> _Rows: ...

    @abstractmethod
    def loss_unit(self, losses: Floats, rows: _Rows) -> float:
        """A large difference in these losses. Tests of a difference take their tolerances from it."""

    @abstractmethod
    def score(self, rows: _Rows, classes: Sequence[str]) -> Scores: ...

    @abstractmethod
    def settled(self, rows: _Rows, setting: Setting) -> Setting:
        """With all that the parts of a report must agree on."""

    @abstractmethod
    def part(self, name: str, rows: _Rows, setting: Setting) -> Part:
        """Everything that is reported of any set of rows."""

    @abstractmethod
    def completed(
        self, report: ValidationReport, rows: _Rows, setting: Setting, rivals: Sequence[Rival]
    ) -> tuple[Scores, ValidationReport]:
        """The scores with their intervals, and the report with its baselines and curves."""

    @abstractmethod
    def batch(self, rows: _Rows, model: Model, carried: dict[str, pa.Array]) -> pa.RecordBatch:
        """The `carried` columns, the `truth` and the answers."""


class _Class(TargetKind[HeldOut]):
    noun, a_value = "class", "one of the model's classes"
    criteria = ("log_loss", "brier_score", "accuracy", "balanced_accuracy")
    compared = ("accuracy", "balanced_accuracy", "auc", "log_loss", "brier_score")
    regression_name = "logistic_regression"

    def answers(self, predictor: Predictor, codes: Codes) -> Floats:
        return predictor.posteriors(codes)[0]

    def predict(self, net: BayesNet, rows: Any) -> tuple[Floats, tuple[Notice, ...]]:
        found = net.predict(rows)
        return found.posteriors, found.notices

    def base_rate(self, truth: Ints, weights: Floats | None, classes: int) -> Floats:
        counts = np.bincount(truth, weights, classes) + 0.5
        return np.asarray(counts / counts.sum())

    def strata(self, truth: Ints, folds: int) -> Ints:
        return truth

    def truth_reader(self, model: Model) -> Callable[[Any], Truths]:
        encoder = Encoder(model.columns, (model.target_variable,), also_known=model.index)

        def read(block: Any) -> Truths:
            labels = encoder.encode(block)
            return Truths(labels.codes[0].astype(np.int64), labels.codes[0] >= 0, labels.unseen)

        return read

    def held_out(
        self, rows: Rows, truth: Ints, answers: Floats, folds: Ints, partly_known: PartlyKnown | None = None
    ) -> HeldOut:
        choices = decide(answers, None)
        return HeldOut(rows.positions, truth, answers, choices, folds, rows.weights, rows.cases, partly_known)

    def loss_unit(self, losses: Floats, rows: HeldOut) -> float:
        return 1.0

    def score(self, rows: HeldOut, classes: Sequence[str]) -> Scores:
        return score(rows, classes)

    def settled(self, rows: HeldOut, setting: Setting) -> Setting:
        return of_classes.with_event(rows, setting)

    def part(self, name: str, rows: HeldOut, setting: Setting) -> Part:
        return of_classes.part(name, rows, setting)

    def completed(
        self, report: ValidationReport, rows: HeldOut, setting: Setting, rivals: Sequence[Rival]
    ) -> tuple[Scores, ValidationReport]:
        return of_classes.completed(report, rows, setting, rivals)

    def batch(self, rows: HeldOut, model: Model, carried: dict[str, pa.Array]) -> pa.RecordBatch:
        truth = prediction_batch(model.labels, rows.truth, rows.posteriors).column("class")
        return prediction_batch(model.labels, rows.choices, rows.posteriors, {**carried, "truth": truth})


class _Number(TargetKind[HeldOutNumbers]):
    noun, a_value = "number", "a number"
    criteria = ("pinball_loss", "rmse", "mae")
    compared = (*criteria, "cover")
    regression_name = "linear_regression"

    def answers(self, predictor: Predictor, codes: Codes) -> Floats:
        amounts, _ = predictor.amounts(codes, LEVELS)
        return np.column_stack([amounts.mean, amounts.quantiles])

    def predict(self, net: BayesNet, rows: Any) -> tuple[Floats, tuple[Notice, ...]]:
        found = net.predict(rows, quantiles=LEVELS)
        return np.column_stack([found.mean, found.quantiles]), found.notices

    def base_rate(self, truth: Floats, weights: Floats | None, classes: int) -> Floats:
        return mean_and_quantiles(truth, weights)

    def strata(self, truth: Floats, folds: int) -> Ints:
        """Stretches of the values in order, each with two rows or more for every fold."""
        count, strata = min(max(len(truth) // (2 * folds), 1), _MOST_STRATA), np.empty(len(truth), np.int64)
        strata[np.argsort(truth, kind="stable")] = np.arange(len(truth)) * count // len(truth)
        return strata

    def truth_reader(self, model: Model) -> Callable[[Any], Truths]:
        def read(block: Any) -> Truths:
            numbers = target_numbers(model, block)
            return Truths(numbers, ~np.isnan(numbers))

        return read

    def held_out(
        self, rows: Rows, truth: Floats, answers: Floats, folds: Ints, partly_known: PartlyKnown | None = None
    ) -> HeldOutNumbers:
        return HeldOutNumbers(rows.positions, truth, answers, folds, rows.weights, rows.cases, partly_known)

    def loss_unit(self, losses: Floats, rows: HeldOutNumbers) -> float:
        """Their mean, so that no choice depends on the target's unit."""
        return float(np.average(losses, weights=rows.weights)) or 1.0

    def score(self, rows: HeldOutNumbers, classes: Sequence[str]) -> Scores:
        return score_numbers(rows)

    def settled(self, rows: HeldOutNumbers, setting: Setting) -> Setting:
        return setting

    def part(self, name: str, rows: HeldOutNumbers, setting: Setting) -> Part:
        return of_numbers.part(name, rows, setting)

    def completed(
        self, report: ValidationReport, rows: HeldOutNumbers, setting: Setting, rivals: Sequence[Rival]
    ) -> tuple[Scores, ValidationReport]:
        return of_numbers.completed(report, rows, setting, rivals)

    def batch(self, rows: HeldOutNumbers, model: Model, carried: dict[str, pa.Array]) -> pa.RecordBatch:
        names = ["truth", "mean", *(f"quantile_{level:g}" for level in LEVELS)]
        columns = dict(zip(names, map(pa.array, [rows.truth, *rows.answers.T]), strict=True))
        return pa.RecordBatch.from_pydict(carried | columns)


CLASS: TargetKind[Any] = _Class()
NUMBER: TargetKind[Any] = _Number()


def kind_of(model: Model) -> TargetKind[Any]:
    return NUMBER if model.numeric_target else CLASS
