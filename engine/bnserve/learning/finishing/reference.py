"""Gives a trained model the counts of its training rows, against which drift is measured."""

from dataclasses import replace

import numpy as np

from bnserve.core.kernels import Ints
from bnserve.core.model import Model
from bnserve.evaluation.number_metrics import absolute_errors, interval_widths
from bnserve.evaluation.results import HeldOut, HeldOutNumbers, Predicted
from bnserve.learning.discretize.binning import evidence_codes
from bnserve.learning.finishing.spreads import with_spreads
from bnserve.learning.problem import TrainingProblem
from bnserve.monitoring.baseline import reference_of_rows, with_held_out, with_held_out_numbers
from bnserve.monitoring.tally import MOST_PAIR_ROWS

# Enough to tell the least change that counts as drift. More would slow the quick learners down.
_MOST_COUNTED_ROWS = 4000


def with_reference(model: Model, problem: TrainingProblem, held_out: Predicted | None) -> Model:
    rows, independent = _fair_sample(problem, MOST_PAIR_ROWS), _independent_rows(problem)
    model = with_spreads(model, problem, rows, independent)
    if not model.features:
        return model
    variables = [model.variables[model.index[name]] for name in model.features]
    codes = evidence_codes(problem.columns, variables, _fair_sample(problem, _MOST_COUNTED_ROWS))
    reference = reference_of_rows(model, codes, independent)
    if isinstance(held_out, HeldOut):
        predicted = held_out.truth, held_out.posteriors, held_out.choices
        reference = with_held_out(reference, *predicted, held_out.row_weights)
    elif isinstance(held_out, HeldOutNumbers):
        figures = held_out.means, interval_widths(held_out), absolute_errors(held_out)
        reference = with_held_out_numbers(reference, model, *figures, held_out.row_weights)
    return replace(model, reference=reference)


def _fair_sample(problem: TrainingProblem, most: int) -> Ints:
    """All the rows if they are few and count alike. Otherwise one from each stretch of equal weight."""
    rows, weights = problem.rows, problem.weights
    if weights is None and len(rows) <= most:
        return rows
    points = (np.arange(most) + np.random.default_rng(0).random(most)) / most
    if weights is None:
        return rows[(points * len(rows)).astype(np.int64)]
    ends = weights.cumsum()
    return np.asarray(rows[ends.searchsorted(points * ends[-1])])


def _independent_rows(problem: TrainingProblem) -> float:
    """Kish's effective sample size, in which a group is one case."""
    weights, groups = problem.weights, problem.training.groups
    if weights is not None and problem.training.tallied and groups is None:
        return float(weights.sum())
    sizes = weights if groups is None else np.bincount(groups, weights)
    return len(problem.rows) if sizes is None else float(sizes.sum() ** 2 / (sizes @ sizes))
