"""A paired test of two models' losses on the same rows.

The estimate is the weighted mean of the rows' differences. Rows of one group are not independent, so its
standard error is taken from the groups' sums: the cluster-robust estimator (Liang and Zeger 1986). The
interval is Student's.
"""

from dataclasses import dataclass
from math import hypot

import numpy as np
from scipy.special import stdtrit

from bnserve.core.kernels import Floats
from bnserve.evaluation.comparison import mean_and_error
from bnserve.evaluation.results import Scored

# A few rows may all miss a model's rare and costly mistakes. So the error allows for one such row, unseen.
_UNSEEN_LOSS = 2.0


@dataclass(frozen=True)
class Difference:
    """A mean difference, and its 95% interval."""

    mean: float
    low: float
    high: float


def independent_rows(rows: Scored) -> float:
    """How many independent rows would tell as much. For groups, this is Kish's effective sample size."""
    if rows.groups is None or not len(rows.groups):
        return float(rows.row_weights.sum())
    sizes = np.bincount(rows.groups, rows.row_weights)
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def paired_difference(differences: Floats, rows: Scored, unit: float = 1.0) -> Difference:
    """`differences` has one for each of the `rows`, which must be worth more than one independent row.

    The `unit` of the losses is as in `TargetKind.loss_unit`.
    """
    count = independent_rows(rows)
    mean, error = map(float, mean_and_error(differences, rows.weights, rows.groups))
    margin = float(stdtrit(count - 1, 0.975)) * hypot(error, _UNSEEN_LOSS * unit / count)
    return Difference(mean, mean - margin, mean + margin)
