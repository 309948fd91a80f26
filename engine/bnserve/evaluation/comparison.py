"""Which candidate to keep, from their losses on the same held-out rows. The first is the default."""

from collections.abc import Sequence
from math import sqrt

import numpy as np

from bnserve.core.kernels import Flags, Floats
from bnserve.evaluation.metrics import brier_scores, log_losses
from bnserve.evaluation.results import HeldOut

# In standard errors of the paired difference in loss.
_REAL_DIFFERENCE = 2.5
_SURELY = 2.0
_LUCK = 1.0
# A difference in loss that nobody would trade a simpler model for.
_NEGLIGIBLE = 0.002


def row_losses(candidates: Sequence[HeldOut], metric: str) -> Floats:
    """`losses[candidate, row]`. A candidate's mean is the metric or, for an accuracy, one less the metric."""
    return np.array([_losses(held_out, metric) for held_out in candidates])


def _losses(held_out: HeldOut, metric: str) -> Floats:
    if metric == "log_loss":
        return log_losses(held_out.truth, held_out.posteriors)
    if metric == "brier_score":
        return brier_scores(held_out.truth, held_out.posteriors)
    mistakes: Floats = (held_out.choices != held_out.truth).astype(np.float64)
    if metric == "accuracy":
        return mistakes
    class_sizes = np.bincount(held_out.truth)
    return np.asarray(
        mistakes * len(mistakes) / (class_sizes[held_out.truth] * np.count_nonzero(class_sizes))
    )


def choose(losses: Floats, sizes: Sequence[float]) -> int:
    """The default, or the best of those that really beat it; then the simplest that truly ties with that."""
    excess, error = _excess(losses, losses[0])
    leader = min(np.flatnonzero(excess < -_REAL_DIFFERENCE * error).tolist(), key=excess.item, default=0)
    excess, error = _excess(losses, losses[leader])
    tied = (excess + _SURELY * error < _NEGLIGIBLE) | _identical(losses, losses[leader])
    return min([leader, *np.flatnonzero(tied).tolist()], key=lambda place: sizes[place])


def still_hopeful(losses: Floats, done: float) -> list[bool]:
    """Whether each may yet be chosen, when the share `done` of the rows has been scored.

    One must not be clearly behind the leader, and with some luck on the other rows must tie with the default.
    """
    excess, error = _excess(losses, losses[0])
    may_tie = excess + (_SURELY * sqrt(done) - _LUCK * sqrt(1 - done)) * error < _NEGLIGIBLE
    behind, error = _excess(losses, losses[excess.argmin()])
    hopeful = (may_tie | _identical(losses, losses[0])) & (behind <= _REAL_DIFFERENCE * error + _NEGLIGIBLE)
    return [True, *hopeful[1:].tolist()]


def _excess(losses: Floats, rival: Floats) -> tuple[Floats, Floats]:
    """How much higher each of `losses[candidate, row]` is than a rival's, and the standard error of that."""
    differences, rows = losses - rival, len(rival)
    if rows < 2:
        return np.zeros(len(losses)), np.full(len(losses), np.finfo(np.float32).max)
    # The second term stands for a row, not yet seen, on which only one of the two is wrong.
    return differences.mean(axis=1), np.hypot(differences.std(axis=1, ddof=1) / sqrt(rows), 1 / rows)


def _identical(losses: Floats, rival: Floats) -> Flags:
    return np.asarray(np.isclose(losses, rival).all(axis=1))
