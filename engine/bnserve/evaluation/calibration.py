"""Whether probabilities hold: their level, their spread, and their gaps from what was observed."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from bnserve.core.kernels import Counts, Flags, Floats, Ints

SMALLEST_PROBABILITY = 1e-15
CALIBRATION_BINS = 10
_STEEPEST_SLOPE = 100.0
_LARGEST_SHIFT = 80.0
_MOST_NEWTON_STEPS = 40


def equal_bins(rows: Counts) -> Ints:
    """The bin of each distinct probability, given their rows in rising order of probability.

    Bins have equal numbers of rows. Bins of equal width would put all rare events in one.
    """
    return np.asarray((rows.cumsum() - rows / 2) / rows.sum() * CALIBRATION_BINS, np.int64)


def level_shift(chances: Floats, happened: Flags, weights: Floats) -> tuple[float, Floats]:
    """Calibration in the large: what to add to all log odds so that as many are expected as happened.

    Also gives each row's influence on it. There is no shift if all rows, or none, have the event.
    """
    logits = np.log(np.maximum(chances, SMALLEST_PROBABILITY) / np.maximum(1 - chances, SMALLEST_PROBABILITY))
    if not (weights @ happened and weights @ ~happened):
        return np.nan, np.zeros(len(chances))
    shift = brentq(lambda by: weights @ (expit(logits + by) - happened), -_LARGEST_SHIFT, _LARGEST_SHIFT)
    shifted = expit(logits + shift)
    curvature = np.average(shifted * (1 - shifted), weights=weights)
    if curvature < 1e-4 * min(weights @ happened, weights @ ~happened) / weights.sum():
        return np.nan, np.zeros(len(chances))  # Every row is certain, and no shift would move it.
    return shift, (happened - shifted) / curvature


class SlopeFit(NamedTuple):
    """A logistic regression of the class on its predicted log probabilities, after Cox (1958).

    Each class has an intercept, and all share the `slope`. Arrays are `[class, row]`, without the first
    class, against which the `logits` are taken. `curvature` is that of the mean log loss.
    """

    slope: float
    logits: Floats
    residuals: Floats
    curvature: Floats

    def influence(self) -> Floats:
        """Each row's influence on the slope."""
        gradients = np.vstack([self.residuals, (self.residuals * self.logits).sum(axis=0)])
        return np.asarray(np.linalg.inv(self.curvature)[-1] @ gradients)


def fit_slope(truth: Ints, posteriors: Floats, weights: Floats) -> SlopeFit | None:
    """By Newton's method. There is no slope if the predictions are all alike, or part the classes wholly."""
    weights = weights / weights.sum()
    shares = np.bincount(truth, weights)
    present = np.flatnonzero(shares)
    logs = np.log(np.maximum(posteriors.T[present], SMALLEST_PROBABILITY))
    logits, is_true = logs[1:] - logs[0], truth == present[1:, np.newaxis]
    means = logits @ weights
    logits -= means[:, np.newaxis]
    if not logits.size or np.abs(logits).max() < 1e-9:
        return None
    observed = np.append(shares[present[1:]], (is_true * logits).sum(axis=0) @ weights)

    # The parameters are the intercepts and then the slope. The first try is the predictions as they are. If
    # they are worse than the classes' shares, it steps back towards those.
    best = np.append(np.log(shares[present[1:]] / shares[present[0]]), 0.0)
    least, step = -shares[present] @ np.log(shares[present]), np.append(means, 1.0) - best
    for turn in range(_MOST_NEWTON_STEPS):
        tried = best + step
        scores = tried[:-1, np.newaxis] + tried[-1] * logits
        top = scores.max(axis=0, initial=0)
        chances = np.exp(scores - top)
        totals = chances.sum(axis=0) + np.exp(-top)
        loss = (np.log(totals) + top) @ weights - tried @ observed
        if loss > least + 1e-12:
            step = step / 2 if turn else 0 * step
            continue
        best, least = tried, loss
        chances /= totals
        expected, curvature = _moments(chances, logits, weights)
        if loss < 1e-6 or abs(best[-1]) > _STEEPEST_SLOPE:
            return None
        try:
            step = np.linalg.solve(curvature, observed - expected)
        except np.linalg.LinAlgError:
            return None
        if np.abs(step).max() < 1e-3:
            return SlopeFit(float(best[-1] + step[-1]), logits, is_true - chances, curvature)
    return None


def _moments(chances: Floats, logits: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean and the covariance, under these chances, of each class's indicator and the class's logit."""
    products = chances * logits
    means = np.vstack([chances, products.sum(axis=0)])
    expected = means @ weights
    squares = np.diag(expected)
    squares[-1, :-1] = squares[:-1, -1] = products @ weights
    squares[-1, -1] = (products * logits).sum(axis=0) @ weights
    return expected, squares - (means * weights) @ means.T
