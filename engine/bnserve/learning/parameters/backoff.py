"""Counts to probabilities, by adding a constant or by hierarchical back-off.

Back-off takes the table with one parent fewer as the prior of the table with it (Friedman, Geiger and
Goldszmidt 1997; MacKay and Peto 1995): P(x | p1..pk) = (n + m P(x | p1..pk-1)) / (N + m), down to the uniform
distribution. For each k it takes the strength m that predicts left-out rows best.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from bnserve.core.kernels import Counts, Floats
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.parameters.left_out import count_others, mean_over_rows

STRENGTHS = np.array([2.0, 8.0, 32.0])

_JUDGED_ROWS = 5_000


class Estimate(NamedTuple):
    """A table; how many cases each of its rows rests on, the prior's included; and the strengths taken."""

    table: Floats
    experience: Floats
    strengths: Sequence[float] | None = None


def estimate(
    counts: Counts, sizes: tuple[int, ...], smoothing: float | None, strengths: Sequence[float] | None = None
) -> Estimate:
    """A family's table from its counts over slots. A row counts wherever it has the nodes concerned.

    `strengths` has the m for no parent, one parent and so on. By default the counts alone decide.
    """
    counts = counts[..., : sizes[-1]]
    if smoothing is None:
        table, strengths, _ = _back_off(counts, strengths)
        prior = strengths[-1]
    else:
        prior = smoothing * sizes[-1]
        table = (counts + smoothing) / (counts.sum(axis=-1, keepdims=True) + prior)
    return Estimate(without_gaps(table, sizes), experience_of(counts, sizes, prior), strengths)


def without_gaps(table: Floats, sizes: tuple[int, ...]) -> Floats:
    return np.ascontiguousarray(table if table.shape == sizes else table[tuple(map(slice, sizes))])


def experience_of(counts: Counts, sizes: tuple[int, ...], prior: float) -> Floats:
    """For each row of the table, the cases that had its whole family, and the prior's."""
    return np.asarray(np.einsum("...s->...", without_gaps(counts, sizes)).reshape(-1) + float(prior))


def strengths_by_group(data: StateTable, family: tuple[int, ...], counts: Counts) -> list[float]:
    """The strengths that predict rows best when each one's whole group is left out."""
    *parents, node = family
    sample, states = data.sample(_JUDGED_ROWS, np.random.default_rng(0)), data.sizes[node]
    has_node = sample.codes[node] < states
    own_cells = np.minimum(sample.codes[node], states - 1), np.arange(sample.rows)
    chosen, chances, strengths = [], np.full(sample.rows, 1 / states), STRENGTHS[:, np.newaxis]
    for depth, level in enumerate(_levels(counts)):
        others = count_others(data, sample, (node, *parents[:depth]), np.moveaxis(level, -1, 0))[:states]
        tries = (others[own_cells] + strengths * chances) / (others.sum(axis=0) + strengths)
        best = _first_best(mean_over_rows(np.log(tries) * has_node, sample).tolist())
        chosen.append(float(STRENGTHS[best]))
        chances = tries[best]
    return chosen


def gain_of_last_parent(counts: Counts) -> float:
    """What it adds to the log-likelihood of the counted rows, each left out in turn."""
    *_, without, whole = _back_off(counts, None)[2]
    return whole - without


def _levels(counts: Counts) -> list[Counts]:
    """The counts with no parent, the first parent, the first two and so on."""
    levels = [counts]
    while levels[-1].ndim > 1:
        levels.append(np.einsum("...ps->...s", levels[-1]))
    return levels[::-1]


def _back_off(counts: Counts, given: Sequence[float] | None) -> tuple[Floats, list[float], list[float]]:
    """The table; each level's strength; and, if none were given, its log-likelihood of left-out rows."""
    # `left_out` is each cell's probability with one of its own rows taken out of the counts.
    table = left_out = np.full(counts.shape[-1], 1 / counts.shape[-1])
    strengths, taken, reached = STRENGTHS.reshape(-1, 1, 1, 1), [], []
    for depth, level in enumerate(_levels(counts)):
        # The axes are the earlier parents, the newest parent, and the node.
        coarser = (-1, 1, counts.shape[-1])
        table = table.reshape(coarser)
        hits = level.reshape(len(table), -1, counts.shape[-1])
        totals = np.einsum("cps->cp", hits)[..., np.newaxis]
        if given is None:
            own = np.minimum(hits, 1)
            tries = (strengths * left_out.reshape(coarser) + (hits - own)) / (strengths + (totals - own))
            scores = xlogy(hits, tries).sum(axis=(1, 2, 3)).tolist()
            best = _first_best(scores)
            strength, left_out = float(STRENGTHS[best]), tries[best]
            reached.append(scores[best])
        else:
            strength = given[depth]
        table = (hits + strength * table) / (totals + strength)
        taken.append(strength)
    return table.reshape(counts.shape), taken, reached


def _first_best(scores: list[float]) -> int:
    return next(place for place, score in enumerate(scores) if score >= max(scores) - 1e-9)
