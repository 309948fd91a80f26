"""Whether two samples of counts come from one distribution, and how far apart they are."""

import numpy as np
from scipy.special import chdtrc, xlogy

from bnserve.core.kernels import Floats

# A second sample that is larger still adds hardly any power. It would make each cell that it lacks weigh
# without bound, so that rows which repeat a few hundred cases would pass for a change.
_MOST_TIMES_AS_MANY = 8


def p_values(before: Floats, after: Floats) -> Floats:
    """The G test of homogeneity (Sokal and Rohlf, Biometry) for each table of `[table, stratum, cell]`.

    Each stratum is compared apart, and the statistics add up. So a table of a child by its parent tests the
    child given the parent, however the parent's own shares have moved.
    """
    totals = before.sum(axis=(1, 2), keepdims=True), after.sum(axis=(1, 2), keepdims=True)
    after = after * np.minimum(_MOST_TIMES_AS_MANY * totals[0] / np.maximum(totals[1], 1), 1)
    both, sizes = before + after, (before.sum(axis=2), after.sum(axis=2))
    statistic = 2 * (_log_likelihood(before) + _log_likelihood(after) - _log_likelihood(both))
    freedom = ((np.count_nonzero(both, axis=2) - 1) * (np.minimum(*sizes) > 0)).sum(axis=1)
    return np.where(freedom > 0, chdtrc(np.maximum(freedom, 1), np.maximum(statistic, 0)), 1.0)


def distances(before: Floats, after: Floats) -> Floats:
    """Hellinger's distance for each table of `[table, cell]`: 0 for equal shares, and 1 for no overlap."""
    overlap = np.sqrt(shares(before) * shares(after)).sum(axis=1)
    return np.where(before.any(axis=1) & after.any(axis=1), np.sqrt(np.maximum(1 - overlap, 0)), 0.0)


def shares(counts: Floats) -> Floats:
    """Along the last axis. With no counts, they are zeros."""
    return np.asarray(counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300))


def _log_likelihood(counts: Floats) -> Floats:
    return np.asarray(xlogy(counts, shares(counts)).sum(axis=(1, 2)))
