"""Smooth effects that add up, which steps approach only slowly. Boosting starts from them.

They are fitted by ridge regression, with the penalty that generalised cross-validation picks (Golub, Heath
and Wahba 1979).
"""

from collections.abc import Sequence

import numpy as np

from bnserve.core.kernels import Codes, Floats
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.learners.ensemble.densities import standardised, state_scores
from bnserve.learning.learners.response.scales import own_scale

_MOST_ROWS = 20_000
_PENALTIES = np.logspace(-2, 4, 13)[:, np.newaxis]
# A square is clipped, and scaled down so that the penalty holds it back more than a straight line.
_SQUARE_CLIP, _SQUARE_SIZE = 2.5, 0.3
_FEWEST_CURVED_BINS = 4


def basis_of(data: StateTable, node: int, shares: Floats) -> Floats:
    """`[state, function]`: the feature's scores; and for a number, two ways in which its effect may bend."""
    scores, cuts, bins = state_scores(data, node), data.variables[node].cuts, data.bins(node)
    if cuts is None or bins < _FEWEST_CURVED_BINS:
        return scores
    own, line, bends = shares[:bins] / shares[:bins].sum(), scores[:bins, 0], np.zeros((len(shares), 2))
    bends[:bins, 0] = own_scale(cuts, own).centres - line
    bends[:bins, 1] = _SQUARE_SIZE * standardised(line.clip(-_SQUARE_CLIP, _SQUARE_CLIP) ** 2, own)
    return np.hstack([scores, bends])


def fit_effects(bases: Sequence[Floats], codes: Codes, values: Floats, weights: Floats) -> list[Floats]:
    """For each feature `[state, outcome]`, to predict `values[row, outcome]`. Rows are in random order."""
    codes, values, weights = codes[:, :_MOST_ROWS], values[:_MOST_ROWS], weights[:_MOST_ROWS]
    columns = [with_gap_at_zero(basis)[own] for basis, own in zip(bases, codes, strict=True)]
    design = np.hstack([np.ones((len(values), 1)), *columns])
    coefficients = _ridge(design, values, weights)
    intercept, *parts = np.split(coefficients, np.cumsum([1, *(basis.shape[1] for basis in bases[:-1])]))
    effects = [basis @ part for basis, part in zip(bases, parts, strict=True)]
    effects[0] += intercept
    return effects


def with_own_levels(effects: Floats, codes: Codes, residuals: Floats, weights: Floats) -> Floats:
    """A category's effects, each moved towards its rows' mean residual as far as chance does not explain.

    Its basis tells only the commonest states apart, and this gives each of hundreds an effect.
    """
    totals = np.bincount(codes, weights, len(effects))
    means = np.bincount(codes, weights * residuals, len(effects)) / np.maximum(totals, 1e-300)
    noise = np.average(residuals**2, weights=weights) + 1e-12
    signal = max(totals @ means**2 - np.count_nonzero(totals) * noise, 0) / totals.sum()
    return np.asarray(effects + means * totals * signal / (totals * signal + noise))


def summed(effects: Sequence[Floats], codes: Codes) -> Floats:
    """Each row's sum of effects."""
    return np.asarray(sum(with_gap_at_zero(table)[own] for table, own in zip(effects, codes, strict=True)))


def with_gap_at_zero(table: Floats) -> Floats:
    return np.concatenate([table, np.zeros((1, *table.shape[1:]))])


def _ridge(design: Floats, values: Floats, weights: Floats) -> Floats:
    weighted = design.T * weights
    sizes, axes = np.linalg.eigh(weighted @ design)
    projected, inverses = axes.T @ (weighted @ values), 1 / (sizes.clip(0) + _PENALTIES)
    squared_errors = weights @ values**2 - (2 * inverses - inverses**2 * sizes) @ projected**2
    unused = np.maximum(1 - inverses @ sizes / weights.sum(), 1e-3)
    best = (squared_errors / unused[:, np.newaxis] ** 2).argmin(axis=0)
    return np.asarray(axes @ (inverses[best].T * projected))
