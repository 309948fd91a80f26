"""Class scores of rows that are each predicted from the counts of all other rows, as `[..., class, row]`."""

from collections.abc import Sequence
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnserve.core.kernels import Codes, Ints
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.state_table import StateTable, some_rows
from bnserve.learning.parameters.backoff import STRENGTHS

Singles = NDArray[np.float32]

MOST_COUNTED_ROWS = 100_000
_FEWEST_ROWS = 200
# One row's loss is capped, so that an outlier cannot decide.
_LEAST_CHANCE = 1e-6


def judged_rows(data: StateTable, most_scores: int, rng: np.random.Generator) -> Ints:
    """As many rows as have `most_scores` class scores in all."""
    return some_rows(data.rows, max(most_scores // int(data.sizes[data.class_node]), _FEWEST_ROWS), rng)


def lucky_gain(features: int, rows: int) -> float:
    """About what the best of some useless features takes off the mean log loss of these rows by chance."""
    return log(max(features, 2)) / 2 / rows


def left_out_prior(data: StateTable, sample: StateTable) -> Singles:
    """log P(class), up to a constant."""
    counts = count_family(data, (data.class_node,))
    own = np.arange(len(counts))[:, np.newaxis] == sample.codes[data.class_node]
    return np.log(counts[:, np.newaxis] - own + 0.5).astype(np.float32)  # type: ignore[no-any-return]


def left_out_class(data: StateTable, sample: StateTable, parents: Sequence[int]) -> Singles:
    """log P(class | parents) by back-off. A gap in a parent ends the parents."""
    counts = count_family(data, (data.class_node, *parents))
    classes = len(counts)
    own = np.arange(classes)[:, np.newaxis] == sample.codes[data.class_node]
    chances = np.full(own.shape, 1 / classes, np.float32)
    contexts, whole, width = np.zeros(sample.rows, np.int64), np.ones(sample.rows, np.bool_), 1
    for parent in (None, *parents):
        if parent is not None:
            width *= data.slots[parent]
            contexts = contexts * data.slots[parent] + sample.codes[parent]
            whole &= sample.codes[parent] < data.sizes[parent]
        merged = counts.reshape(classes, width, -1).sum(axis=2, dtype=np.float32)
        others = merged.take(contexts, axis=1) - own + np.float32(STRENGTHS[0]) * chances
        chances = np.where(whole, others / others.sum(axis=0), chances)
    return np.log(chances)


def odds_of(scores: NDArray[Any]) -> NDArray[Any]:
    """From log scores, each class's probability over that of the row's most probable class."""
    odds = scores - scores.max(axis=-2, keepdims=True)
    return np.exp(np.maximum(odds, -60, out=odds), out=odds)  # type: ignore[no-any-return]


def posteriors_of(scores: NDArray[Any]) -> NDArray[Any]:
    odds = odds_of(scores)
    return np.divide(odds, odds.sum(axis=-2, keepdims=True), out=odds)  # type: ignore[no-any-return]


def of_true_class(values: NDArray[Any], labels: Codes) -> NDArray[Any]:
    """`[..., class, row]` to `[..., row]`."""
    rows = len(labels)
    return values.reshape(*values.shape[:-2], -1).take(labels * np.int64(rows) + np.arange(rows), axis=-1)


def mean_log_loss(odds: NDArray[Any], labels: Codes) -> NDArray[Any]:
    chances = np.maximum(of_true_class(odds, labels) / odds.sum(axis=-2), _LEAST_CHANCE)
    return np.log(chances).sum(axis=-1, dtype=np.float64) / -len(labels)  # type: ignore[no-any-return]
