"""The report of a training run, from the rows that its folds held out."""

from dataclasses import replace

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.model import Model
from bnserve.evaluation.assembly import assemble
from bnserve.evaluation.calibration import SMALLEST_PROBABILITY
from bnserve.evaluation.comparison import row_losses
from bnserve.evaluation.folds import Folds
from bnserve.evaluation.report.divisions import by_period, by_subgroup
from bnserve.evaluation.report.intervals import FoldGap
from bnserve.evaluation.report.records import ValidationReport
from bnserve.evaluation.report.regression import Regression
from bnserve.evaluation.report.setting import Rival, Setting
from bnserve.evaluation.results import HeldOut, Predicted, Scored, Scores
from bnserve.inference.prediction import Predictor
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import some_rows
from bnserve.learning.discretize.binning import evidence_codes
from bnserve.learning.problem import TrainingProblem
from bnserve.learning.validation.regression import fit_regression

_MOST_ROWS = 2_000


def report_on_folds(
    problem: TrainingProblem,
    folds: Folds,
    scored: Scored,
    setting: Setting,
    regression: Regression | None,
    time_is_dates: bool,
    control: Control,
) -> tuple[Scores, ValidationReport]:
    """`regression` is the one of all the rows. Each fold gets its own, with the same terms."""
    divisions = [by_subgroup(coded, scored.rows, setting.model) for coded in problem.table.subgroups]
    if (time := problem.spec.evaluation.time) is not None:
        divisions.append(
            by_period(time, problem.table.numbers[time][scored.rows], time_is_dates, scored.folds)
        )
    if not isinstance(scored, Predicted):
        return assemble(scored, setting, divisions)
    setting = replace(setting, gap=_fold_gap(problem, setting.model, scored, control))
    return assemble(scored, setting, divisions, _rivals(problem, folds, scored, regression, control))


def regression_note(regression: Regression) -> str:
    rows = regression.sampled_rows
    return "" if rows is None else f"The regression was fitted on a sample of {rows:,} rows."


def _fold_gap(problem: TrainingProblem, model: Model, held_out: Predicted, control: Control) -> FoldGap:
    """Cross-validation is further from the final model's truth than independent rows would be.

    Luck in the table flatters the estimate and misleads the model at once (Bates, Hastie and Tibshirani
    2024). The variance grows with the part of the fit that is noise, and at most doubles. That part is taken
    as the share of the model's gain over the base rate that is lost from its own rows to held-out ones.
    """
    some = held_out.take(some_rows(len(held_out.rows), _MOST_ROWS, control.rng()))
    kind, predictor = problem.kind, Predictor(model)
    seen = kind.answers(predictor, evidence_codes(problem.columns, predictor.scorer.variables, some.rows))
    base_rate = np.tile(kind.base_rate(some.truth, some.weights, len(model.labels)), (len(seen), 1))
    rivals = [some, some.with_answers(seen), some.with_answers(base_rate)]
    loss, own_loss, base_loss = np.average(row_losses(rivals, kind.criteria[0]), axis=1, weights=some.weights)
    lost, gain = max(loss - own_loss, 0), base_loss - own_loss
    noise = lost / max(gain, lost) if lost else 0.0
    scored_share = len(np.unique(held_out.rows)) / len(problem.rows)
    sharpness = _sharpness(seen, some) if isinstance(some, HeldOut) else 0.0
    return FoldGap(float(1 + noise * scored_share), sharpness)


def _sharpness(seen: Floats, held_out: HeldOut) -> float:
    folds = [held_out.folds == fold for fold in np.unique(held_out.folds)]
    spreads = np.array([[_spread(one[rows]) for one in (seen, held_out.posteriors)] for rows in folds]) + 1e-9
    differences = 2 * np.diff(spreads)[:, 0] / spreads.sum(axis=1)
    return float(np.sqrt(np.mean(differences**2)))


def _spread(posteriors: Floats) -> float:
    logs = np.log(np.maximum(posteriors, SMALLEST_PROBABILITY))
    return float(np.sqrt((logs - logs.mean(axis=1, keepdims=True)).var(axis=0).sum()))


def _rivals(
    problem: TrainingProblem,
    folds: Folds,
    held_out: Predicted,
    regression: Regression | None,
    control: Control,
) -> list[Rival]:
    base_rates, regressed = np.empty((2, *held_out.answers.shape))

    def run_fold(number: int) -> None:
        fold, own = problem.on_rows(folds.split(number)[0]), held_out.folds == number
        base_rates[own] = problem.kind.base_rate(fold.truth_of(fold.rows), fold.weights, len(problem.classes))
        if regression is not None:
            codes = evidence_codes(problem.columns, regression.variables, held_out.rows[own])
            regressed[own] = fit_regression(fold, regression.terms, control).answers(codes)

    control.map(run_fold, np.unique(held_out.folds).tolist())
    rivals = (
        []
        if regression is None
        else [Rival(problem.kind.regression_name, regressed, regression_note(regression))]
    )
    return [*rivals, Rival("base_rate", base_rates)]
