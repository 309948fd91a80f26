"""Scores of rows that are each predicted from the counts of all other rows, as `[..., class, row]`.

Tables come from counts, so leaving a row out needs no second fit: its own count is subtracted. Where rows
come in groups, the whole group's counts are, or the row would be predicted from its near copies.
"""

from collections.abc import Sequence
from math import log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnserve.core.kernels import Counts, Floats, Ints, kernel
from bnserve.learning.counting.families import cells_of, count_family
from bnserve.learning.counting.state_table import StateTable

Singles = NDArray[np.float32]

MOST_COUNTED_ROWS = 100_000
_FEWEST_ROWS = 200
_BACK_OFF_STRENGTH = 2.0
# One row's loss is capped, so that an outlier cannot decide.
_LEAST_CHANCE = 1e-6


def judged_sample(data: StateTable, most_scores: int, rng: np.random.Generator) -> StateTable:
    """As many rows as have `most_scores` class scores in all."""
    return data.sample(max(most_scores // int(data.sizes[data.class_node]), _FEWEST_ROWS), rng)


def lucky_gain(features: int, rows: float) -> float:
    """About what the best of some useless features takes off the mean log loss of these rows by chance."""
    return log(max(features, 2)) / 2 / rows


def count_others(
    data: StateTable, sample: StateTable, family: Sequence[int], counts: Counts, having: int | None = None
) -> Floats:
    """`others[slot of the first node, row]`: the rows of `data` that agree with it on the rest of the family.

    The row itself, or its group, is left out. `counts` are the family's, on the rows `having` a node if
    given.
    """
    first, *rest = family
    counts, contexts = counts.reshape(len(counts), -1), cells_of(sample.codes, data.slots, rest)
    if data.groups is None or sample.groups is None:
        own = np.arange(len(counts))[:, np.newaxis] == sample.codes[first]
        if having is not None:
            own &= sample.codes[having] < data.sizes[having]
        return np.asarray(np.maximum(counts.take(contexts, axis=1) - own, 0.0))
    weights = data.row_weights
    if having is not None:
        weights = weights * (data.codes[having] < data.sizes[having])
    others = np.empty((len(counts), sample.rows))
    _count_other_groups(
        counts.astype(np.float64, order="C").reshape(-1),
        _Grouped(data.groups, data.by_group, cells_of(data.codes, data.slots, family)),
        weights,
        _Grouped(sample.groups, sample.by_group, contexts),
        others,
    )
    return others


def left_out_prior(data: StateTable, sample: StateTable) -> Singles:
    """log P(class), up to a constant."""
    family = (data.class_node,)
    others = count_others(data, sample, family, count_family(data, family))
    return np.log(others + 0.5).astype(np.float32)


def left_out_class(data: StateTable, sample: StateTable, parents: Sequence[int]) -> Singles:
    """log P(class | parents) by back-off. A gap in a parent ends the parents."""
    counts = count_family(data, (data.class_node, *parents))
    chances = np.full((len(counts), sample.rows), 1 / len(counts))
    has_parents = np.ones(sample.rows, np.bool_)
    for depth in range(len(parents) + 1):
        if depth:
            has_parents &= sample.codes[parents[depth - 1]] < data.sizes[parents[depth - 1]]
        merged = counts.reshape(*counts.shape[: depth + 1], -1).sum(axis=-1)
        others = count_others(data, sample, (data.class_node, *parents[:depth]), merged)
        others += _BACK_OFF_STRENGTH * chances
        chances = np.where(has_parents, others / others.sum(axis=0), chances)
    return np.asarray(np.log(chances), np.float32)


def odds_of(scores: NDArray[Any]) -> NDArray[Any]:
    """From log scores, each class's probability over that of the row's most probable class."""
    odds = scores - scores.max(axis=-2, keepdims=True)
    return np.exp(np.maximum(odds, -60, out=odds), out=odds)  # type: ignore[no-any-return]


def posteriors_of(scores: NDArray[Any]) -> NDArray[Any]:
    odds = odds_of(scores)
    return np.divide(odds, odds.sum(axis=-2, keepdims=True), out=odds)  # type: ignore[no-any-return]


def of_true_class(values: NDArray[Any], sample: StateTable) -> NDArray[Any]:
    """`[..., class, row]` to `[..., row]`."""
    return values.reshape(*values.shape[:-2], -1).take(sample.true_cells, axis=-1)


def mean_over_rows(values: NDArray[Any], sample: StateTable) -> Floats:
    """The weighted mean of `values[..., row]`."""
    sums = values.sum(axis=-1, dtype=np.float64) if sample.weights is None else values @ sample.weights
    return np.asarray(sums / sample.total)


def mean_log_loss(odds: NDArray[Any], sample: StateTable) -> Floats:
    chances = of_true_class(odds, sample) / odds.sum(axis=-2)
    return -mean_over_rows(np.log(np.maximum(chances, _LEAST_CHANCE)), sample)


class _Grouped(NamedTuple):
    """Each row's group, the rows in the order of their groups, and each row's place in the flat counts."""

    groups: Ints
    order: Ints
    cells: Ints


@kernel
def _count_other_groups(
    counts: Floats, data: _Grouped, weights: Floats, sample: _Grouped, others: Floats
) -> None:
    """Go through both tables group by group, with the group's rows taken out of `counts` while it lasts."""
    contexts, start, end, current = len(counts) // len(others), 0, 0, -1
    for row in sample.order:
        if sample.groups[row] != current:
            for member in data.order[start:end]:
                counts[data.cells[member]] += weights[member]
            start, current = end, sample.groups[row]
            while start < len(data.order) and data.groups[data.order[start]] < current:
                start += 1
            end = start
            while end < len(data.order) and data.groups[data.order[end]] == current:
                counts[data.cells[data.order[end]]] -= weights[data.order[end]]
                end += 1
        for slot in range(len(others)):
            others[slot, row] = max(counts[slot * contexts + sample.cells[row]], 0.0)
