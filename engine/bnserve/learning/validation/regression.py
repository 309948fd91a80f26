"""Fits the logistic or linear regression that a model is set beside, with scikit-learn's default penalty."""

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.sparse.linalg import lsqr
from scipy.special import log_softmax

from bnserve.core.kernels import Floats, Ints
from bnserve.evaluation.number_metrics import mean_and_quantiles
from bnserve.evaluation.report.regression import Regression, Term, design_of
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import some_rows
from bnserve.learning.discretize.binning import evidence_codes
from bnserve.learning.problem import TrainingProblem

_MOST_PRODUCTS = 10_000_000
_FEWEST_ROWS = 2_000
_MOST_STEPS = 100


def terms_of(problem: TrainingProblem) -> tuple[Term, ...]:
    return tuple(Term.of(coded) for node, coded in enumerate(problem.columns) if node != problem.target)


def fit_regression(problem: TrainingProblem, terms: tuple[Term, ...], control: Control) -> Regression:
    classes = len(problem.classes) if problem.numbers is None else 1
    most_rows = max(_MOST_PRODUCTS // ((len(terms) + 1) * classes), _FEWEST_ROWS)
    places = some_rows(len(problem.rows), most_rows, control.rng())
    rows, weights = problem.rows[places], np.ones(len(places))
    if problem.weights is not None:
        weights = problem.weights[places]
    design = design_of(terms, evidence_codes(problem.columns, [term.variable for term in terms], rows))
    truth, sampled_rows = problem.truth_of(rows), most_rows if len(rows) < len(problem.rows) else None
    if problem.numbers is None:
        return Regression(terms, _logistic(design, truth, weights, classes, control), sampled_rows)
    coefficients = _ridge(design, truth, weights)
    residuals = mean_and_quantiles(truth - design @ coefficients, weights)
    return Regression(terms, coefficients[:, np.newaxis], sampled_rows, residuals)


def _ridge(design: csr_array, truth: Floats, weights: Floats) -> Floats:
    """The truth is centred, so that the penalty hardly touches the intercept."""
    mean, spread, roots = np.average(truth, weights=weights), np.ptp(truth) or 1.0, np.sqrt(weights)
    scaled = design * roots[:, np.newaxis], roots * (truth - mean) / spread
    coefficients: Floats = spread * lsqr(*scaled, damp=1, iter_lim=_MOST_STEPS)[0]
    coefficients[-1] += mean
    return coefficients


def _logistic(design: csr_array, truth: Ints, weights: Floats, classes: int, control: Control) -> Floats:
    transposed, total = design.T.tocsr(), weights.sum()
    is_true = np.arange(classes)[:, np.newaxis] == truth
    # Two classes split each log odds ratio between them, which would halve its penalty.
    penalties = np.append(np.full(design.shape[1] - 1, 2.0 if classes == 2 else 1.0), 0)[:, np.newaxis]

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        control.report(0.5)
        coefficients = flat.reshape(-1, classes)
        logs = log_softmax(np.ascontiguousarray((design @ coefficients).T), axis=0)
        loss = (penalties * coefficients**2).sum() / 2 - logs[truth, np.arange(len(truth))] @ weights
        gradient = transposed @ ((np.exp(logs) - is_true) * weights).T + penalties * coefficients
        return loss / total, gradient.ravel() / total

    start = np.zeros((design.shape[1], classes))
    start[-1] = np.log((is_true @ weights + 0.5) / total)
    settings = {"maxiter": _MOST_STEPS, "gtol": 1e-4, "ftol": 1e-14}
    found = minimize(loss_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options=settings)
    return np.asarray(found.x.reshape(-1, classes))
