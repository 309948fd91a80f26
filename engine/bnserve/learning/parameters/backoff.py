"""Counts to probabilities, by adding a constant or by hierarchical back-off."""

import numpy as np
from scipy.special import xlogy

from bnserve.core.kernels import Floats, Ints

STRENGTHS = np.array([2.0, 8.0, 32.0])


def estimate(counts: Ints, sizes: tuple[int, ...], smoothing: float | None) -> Floats:
    """A family's table from its counts over slots. A row counts wherever it has the nodes concerned."""
    counts = counts[..., : sizes[-1]]
    if smoothing is None:
        table = _back_off(counts)
    else:
        table = (counts + smoothing) / (counts.sum(axis=-1, keepdims=True) + smoothing * sizes[-1])
    return without_gaps(table, sizes)


def without_gaps(table: Floats, sizes: tuple[int, ...]) -> Floats:
    return np.ascontiguousarray(table if table.shape == sizes else table[tuple(map(slice, sizes))])


def _back_off(counts: Ints) -> Floats:
    """P(x | p1..pk) = (n + m P(x | p1..pk-1)) / (N + m), down to the uniform distribution.

    For each k it takes the m that predicts left-out rows best.
    """
    levels = [counts]
    while levels[-1].ndim > 1:
        levels.append(np.einsum("...ps->...s", levels[-1]))
    # `left_out` is each cell's probability with one of its own rows taken out of the counts.
    table = left_out = np.full(counts.shape[-1], 1 / counts.shape[-1])
    strengths = STRENGTHS.reshape(-1, 1, 1, 1)
    for level in reversed(levels):
        # The axes are the earlier parents, the newest parent, and the node.
        coarser = (-1, 1, counts.shape[-1])
        table, left_out = table.reshape(coarser), left_out.reshape(coarser)
        hits = level.reshape(len(table), -1, counts.shape[-1])
        totals = np.einsum("cps->cp", hits)[..., np.newaxis]
        tries = (strengths * left_out + (hits - 1)) / (strengths + (totals - 1))
        scores = xlogy(hits, tries).sum(axis=(1, 2, 3)).tolist()
        best = next(place for place, score in enumerate(scores) if score >= max(scores) - 1e-9)
        table, left_out = (hits + STRENGTHS[best] * table) / (totals + STRENGTHS[best]), tries[best]
    return table.reshape(counts.shape)
