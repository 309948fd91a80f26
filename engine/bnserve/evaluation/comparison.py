"""Which candidate to keep, from their losses on the same held-out rows. The first is the default.

Where a function takes the `rows` that the losses are of, it follows their weights and groups.
"""

from collections.abc import Callable, Mapping, Sequence
from math import sqrt
from typing import Any

import numpy as np

from bnserve.core.kernels import Flags, Floats, Ints
from bnserve.evaluation.metrics import brier_scores, log_losses
from bnserve.evaluation.number_metrics import absolute_errors, pinball_losses, squared_errors
from bnserve.evaluation.results import HeldOut, Predicted

# In standard errors of the paired difference in loss.
_REAL_DIFFERENCE = 2.5
_SURELY = 2.0
_LUCK = 1.0
# A difference in loss that nobody would trade a simpler model for.
_NEGLIGIBLE = 0.002


def row_losses(candidates: Sequence[Predicted], metric: str, hidden_share: float = 0.0) -> Floats:
    """`losses[candidate, row]`. A candidate's mean is the metric, one less an accuracy, or RMSE squared.

    The `hidden_share` of that mean comes from the rows with cells hidden, if every candidate has them.
    """
    losses = np.array([LOSSES[metric](held_out) for held_out in candidates])
    tried = candidates[0].partly_known
    if tried is None or any(each.partly_known is None for each in candidates):
        return losses
    hidden = [
        np.mean([LOSSES[metric](rows) for rows in each.by_level().values()], axis=0) for each in candidates
    ]
    weights = candidates[0].row_weights
    # The rows that were tried stand for all the rows.
    losses *= 1 - hidden_share
    losses[:, tried.places] += hidden_share * weights.sum() / weights[tried.places].sum() * np.array(hidden)
    return losses


def _mistakes(held_out: HeldOut) -> Floats:
    return np.asarray(held_out.choices != held_out.truth, np.float64)


def _balanced_mistakes(held_out: HeldOut) -> Floats:
    weights = held_out.row_weights
    class_sizes = np.bincount(held_out.truth, weights)
    return np.asarray(
        _mistakes(held_out) * weights.sum() / (class_sizes[held_out.truth] * np.count_nonzero(class_sizes))
    )


# Each row's loss, by the metric that a kind of target may be judged by.
LOSSES: Mapping[str, Callable[[Any], Floats]] = {
    "log_loss": lambda rows: log_losses(rows.truth, rows.posteriors),
    "brier_score": lambda rows: brier_scores(rows.truth, rows.posteriors),
    "accuracy": _mistakes,
    "balanced_accuracy": _balanced_mistakes,
    "pinball_loss": pinball_losses,
    "rmse": squared_errors,
    "mae": absolute_errors,
}


def mean_and_error(values: Floats, weights: Floats | None, groups: Ints | None) -> tuple[Floats, Floats]:
    """The mean of `values[..., row]` and its standard error, with weights and groups as in `HeldOut`.

    With groups, it is the spread of their sums that gives the error. Where one case shows none, it is huge.
    """
    weights = np.ones(values.shape[-1]) if weights is None else weights
    total = cases = weights.sum()
    mean = values @ weights / max(total, 1e-300)
    residuals = values - mean[..., np.newaxis]
    if groups is None:
        squares = residuals**2 @ weights
    else:
        distinct, group_of_row = np.unique_inverse(groups)
        sums = np.zeros((len(distinct), *mean.shape))
        np.add.at(sums, group_of_row, np.moveaxis(residuals * weights, -1, 0))
        squares, cases = (sums**2).sum(axis=0), len(distinct)
    if cases < 2:
        return mean, np.full(mean.shape, np.finfo(np.float32).max, np.float64)
    return mean, np.sqrt(squares * cases / (cases - 1)) / total


def choose(losses: Floats, sizes: Sequence[float], rows: Predicted | None = None) -> int:
    """The default, or the best of those that really beat it; then the smallest that truly ties with that."""
    excess, error = _excess(losses, losses[0], rows)
    leader = min(np.flatnonzero(excess < -_REAL_DIFFERENCE * error).tolist(), key=excess.item, default=0)
    excess, error = _excess(losses, losses[leader], rows)
    tied = (excess + _SURELY * error < _NEGLIGIBLE) | _identical(losses, losses[leader])
    return min([leader, *np.flatnonzero(tied).tolist()], key=lambda place: sizes[place])


def still_hopeful(
    losses: Floats, sizes: Sequence[float], done: float, rows: Predicted | None = None
) -> list[bool]:
    """Whether each may yet be chosen, when the share `done` of the rows has been scored.

    One must not be clearly behind the leader. With some luck on the other rows it must really beat the
    default or, if it is smaller, tie with it.
    """
    excess, error = _excess(losses, losses[0], rows)
    may_tie = excess + (_SURELY * sqrt(done) - _LUCK * sqrt(1 - done)) * error < _NEGLIGIBLE
    may_win = excess + (_REAL_DIFFERENCE * sqrt(done) - _LUCK * sqrt(1 - done)) * error < 0
    hopeful = may_win | (may_tie | _identical(losses, losses[0])) & np.less(sizes, sizes[0])
    behind, error = _excess(losses, losses[excess.argmin()], rows)
    hopeful &= behind <= _REAL_DIFFERENCE * error + _NEGLIGIBLE
    return [True, *hopeful[1:].tolist()]


def _excess(losses: Floats, rival: Floats, rows: Predicted | None) -> tuple[Floats, Floats]:
    """How much higher each of `losses[candidate, row]` is than a rival's, and the standard error of that."""
    weights, groups = (None, None) if rows is None else (rows.weights, rows.groups)
    excess, error = mean_and_error(losses - rival, weights, groups)
    cases = len(rival) if weights is None or groups is not None else weights.sum()
    # The second term stands for a row, not yet seen, on which only one of the two is wrong.
    return excess, np.hypot(error, 1 / max(cases, 1))


def _identical(losses: Floats, rival: Floats) -> Flags:
    return np.asarray(np.isclose(losses, rival).all(axis=1))
