"""How good held-out numbers are: the errors of their means, and whether their quantiles hold.

The pinball loss of a quantile at level p is p times the miss if the truth lies above it, and 1 - p times
the miss if it lies below (Koenker and Bassett 1978). Only the true quantile makes its mean least.
"""

from math import sqrt

import numpy as np

from bnserve.core.kernels import Flags, Floats
from bnserve.evaluation.metrics import by_share_known, with_spread
from bnserve.evaluation.results import LEVELS, HeldOutNumbers, Scores

# All but the median: 5%, 15%, ... 95%.
_IN_PINBALL_LOSS = LEVELS != 0.5


def score_numbers(held_out: HeldOutNumbers) -> Scores:
    """Metrics over all held-out rows, and their spread over folds. One that is undefined is left out."""
    folds = np.unique(held_out.folds)
    parts = [measure_numbers(held_out.take(held_out.folds == fold)) for fold in folds if len(folds) > 1]
    return Scores(with_spread(measure_numbers(held_out), parts) | by_share_known(held_out, measure_numbers))


def measure_numbers(rows: HeldOutNumbers) -> dict[str, float]:
    """`r2` and `skill` are NaN where all the true values are equal."""
    shares = rows.row_weights / rows.row_weights.sum()
    squared = squared_errors(rows) @ shares
    variance = (rows.truth - rows.truth @ shares) ** 2 @ shares
    return {
        "pinball_loss": pinball_losses(rows) @ shares,
        "skill": skill_and_influence(rows)[0],
        "rmse": sqrt(squared),
        "mae": absolute_errors(rows) @ shares,
        "r2": 1 - squared / variance if variance > 0 and np.ptp(rows.truth) else np.nan,
        "bias": (rows.means - rows.truth) @ shares,
        "cover": np.average(is_covered(rows), weights=rows.weights),
        "interval_width": interval_widths(rows) @ shares,
    }


def pinball_losses(rows: HeldOutNumbers) -> Floats:
    levels, misses = LEVELS[_IN_PINBALL_LOSS], rows.truth[:, np.newaxis] - rows.quantiles[:, _IN_PINBALL_LOSS]
    return np.asarray(np.maximum(levels * misses, (levels - 1) * misses).mean(axis=1))


def skill_and_influence(rows: HeldOutNumbers) -> tuple[float, Floats]:
    """The share of pinball loss saved on these rows' own quantiles, and each row's influence on it."""
    overall = mean_and_quantiles(rows.truth, rows.weights)[np.newaxis]
    losses = np.array([pinball_losses(rows), pinball_losses(rows.with_answers(overall))])
    own, base = np.average(losses, axis=1, weights=rows.weights)
    if not base > 0:
        return np.nan, np.zeros(len(rows.truth))
    return float(1 - own / base), (own / base * losses[1] - losses[0]) / base


def squared_errors(rows: HeldOutNumbers) -> Floats:
    return np.asarray((rows.means - rows.truth) ** 2)


def absolute_errors(rows: HeldOutNumbers) -> Floats:
    return np.asarray(np.abs(rows.means - rows.truth))


def is_covered(rows: HeldOutNumbers) -> Flags:
    """By the interval from the 5% to the 95% quantile, its ends included."""
    return np.asarray((rows.quantiles[:, 0] <= rows.truth) & (rows.truth <= rows.quantiles[:, -1]))


def interval_widths(rows: HeldOutNumbers) -> Floats:
    return np.asarray(rows.quantiles[:, -1] - rows.quantiles[:, 0])


def mean_and_quantiles(values: Floats, weights: Floats | None) -> Floats:
    """Of some values, in the form of one row of `HeldOutNumbers.answers`."""
    quantiles = np.quantile(values, LEVELS, method="inverted_cdf", weights=weights)
    return np.append(np.average(values, weights=weights), quantiles)
