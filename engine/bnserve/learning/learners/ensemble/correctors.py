"""Small networks that correct, one after another, what the members' product still gets wrong.

This is Newton boosting (Friedman, Hastie and Tibshirani 2000) with Bayesian networks for trees. In a
corrector a few features are the parents of the class, whose table is one step on the log loss.
The features' own tables say where the uncertain rows lie. A gap is summed out over those rows, so a
correction fades as its features go missing, and is nothing when all are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnserve.core.kernels import Codes, Flags, Floats, Ints, kernel
from bnserve.core.network import Network
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import StateTable, code_type
from bnserve.learning.discretize.coarsening import coarse_variable
from bnserve.learning.learners.ensemble.bags import Bag
from bnserve.learning.learners.ensemble.partitions import (
    MOST_SLOTS,
    STEP_DAMPING,
    Partition,
    cells_of,
    find_partition,
)
from bnserve.learning.parameters.left_out import mean_over_rows

_RATE = 0.3
_LONGEST_STEP = 3.0
_FEWEST_ROWS = 100
# One of so many parts of the rows is held out.
_PARTS = 6
_PATIENCE = 25
_MOST_FEATURES = 200
# In nats a held-out row.
_LEAST_GAIN = 1e-4
# In standard errors. Correctors that gain less are noise, which would only make answers vary with the seed.
_SURELY = 1.0


@dataclass(frozen=True, eq=False)
class Corrector:
    """`features[*states]` is the distribution of the cells, and `classes[*states, class]` the class's."""

    data: StateTable
    partition: Partition
    features: Floats
    classes: Floats

    @cached_property
    def class_prior(self) -> Floats:
        return np.asarray(self.features.ravel() @ self.classes.reshape(self.features.size, -1))

    def factors(self, slots: Ints) -> Floats:
        """P(class | cell) / P(class) up to a constant, as `[cell, class]`. A spare slot is a gap."""
        joint = self.features[..., np.newaxis] * self.classes
        for axis, node in enumerate(self.partition):
            if slots[node] > self.data.sizes[node]:
                joint = np.concatenate([joint, joint.sum(axis=axis, keepdims=True)], axis=axis)
        return np.asarray(joint.reshape(-1, joint.shape[-1]) / self.class_prior)

    @property
    def network(self) -> Network:
        """The features' joint distribution as a chain of tables, and the class as the child of them all."""
        data = self.data
        variables = [
            coarse_variable(data.variables[node], np.array(positions)) if positions else data.variables[node]
            for node, positions in self.partition.items()
        ]
        tables, joint = [self.classes], self.features
        for _ in variables:
            margin = joint.sum(axis=-1)
            tables.append(joint / margin[..., np.newaxis])
            joint = margin
        parents = tuple(tuple(range(node)) for node in range(len(tables)))
        return Network(
            (*variables, data.variables[data.class_node]), parents, tuple(reversed(tables)), "corrector"
        )


def fit_correctors(data: StateTable, posteriors: Floats, most: int, control: Control) -> list[Corrector]:
    """`posteriors[row, class]` are the other sources' held-out ones, and are corrected in place."""
    if data.total < _FEWEST_ROWS:
        return []
    dealt = data.deal(_PARTS, control.rng(5))
    partitions = _search(dealt.table, dealt.parts == 0, posteriors[dealt.rows], most, control)
    return [_take_step(data, partition, posteriors, np.arange(data.rows)) for partition in partitions]


def corrections(data: StateTable, correctors: Sequence[Corrector], codes: Codes) -> Floats:
    """What the correctors together add to the logits, as `[class, row]`, of int16 `codes[node, row]`."""
    slots = data.sizes + 1
    gappy = replace(
        data,
        slots=slots,
        codes=np.where(codes < 0, slots[:, np.newaxis] - 1, codes).astype(code_type(slots.max())),
    )
    logits = np.zeros((gappy.rows, data.sizes[data.class_node]))
    for corrector in correctors:
        cells, _ = cells_of(gappy, corrector.partition, gappy.codes, gappy.rows)
        logits += np.log(corrector.factors(slots)).take(cells, axis=0)
    return logits.T


def _search(
    data: StateTable, is_held_out: Flags, posteriors: Floats, most: int, control: Control
) -> list[Partition]:
    """As many partitions as help on held-out rows."""
    rng = control.rng(2)
    training, held_out = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    if not (len(training) and len(held_out)):
        return []
    judged, features = data.take(held_out), _usable_features(data, training)
    labels = judged.codes[data.class_node]
    before = best = -np.log(posteriors[held_out, labels])
    least = mean_over_rows(before, judged)
    partitions: list[Partition] = []
    kept = idle = 0
    while len(partitions) < most and idle < _PATIENCE and least > _LEAST_GAIN and not control.out_of_time():
        control.report(len(partitions) / most)
        idle += 1
        if partition := find_partition(data, posteriors, training, features, rng):
            partitions.append(partition)
            _take_step(data, partition, posteriors, training)
            losses = -np.log(posteriors[held_out, labels])
            if (loss := mean_over_rows(losses, judged)) < least - _LEAST_GAIN:
                best, least, kept, idle = losses, loss, len(partitions), 0
    gain = mean_over_rows(before - best, judged)
    error = np.sqrt(mean_over_rows((before - best - gain) ** 2, judged) / judged.total)
    return partitions[:kept] if gain > _SURELY * error else []


def _usable_features(data: StateTable, training: Ints) -> list[int]:
    features = data.features
    if len(features) > _MOST_FEATURES:
        features = [features[rank] for rank in np.argsort(-Bag(data, training).information, kind="stable")]
    return [node for node in features if node in data.adjustable or data.slots[node] <= MOST_SLOTS][
        :_MOST_FEATURES
    ]


def _take_step(data: StateTable, partition: Partition, posteriors: Floats, rows: Ints) -> Corrector:
    """Fit a step on some rows, and apply it to all as prediction would."""
    cells, shape = cells_of(data, partition, data.codes, data.rows)
    gappy = [bool(data.slots[node] > data.sizes[node]) for node in partition]
    whole = tuple(slice(slots - gaps) for slots, gaps in zip(shape, gappy, strict=True))
    sums = np.zeros((2, *shape, posteriors.shape[1]))
    labels, flat = data.codes[data.class_node], sums.reshape(2, -1, sums.shape[-1])
    _add_residuals(cells, posteriors, labels, data.row_weights, rows, flat)
    gradient, curvature = sums[0][whole], sums[1][whole]

    # With two classes, each one's step is half of the step in log odds.
    rate = _RATE / 2 if posteriors.shape[1] == 2 else _RATE
    classes = np.exp(rate * np.clip(gradient / (curvature + STEP_DAMPING), -_LONGEST_STEP, _LONGEST_STEP))
    classes /= classes.sum(axis=-1, keepdims=True)
    features = curvature.sum(axis=-1) + 0.01
    features /= features.sum()

    corrector = Corrector(data, partition, features, classes)
    _multiply(cells, corrector.factors(data.slots), posteriors)
    return corrector


@kernel
def _add_residuals(
    cells: Ints, posteriors: Floats, labels: Codes, weights: Floats, rows: Ints, sums: Floats
) -> None:
    """Add up the log likelihood's gradient as `sums[0, cell, class]`, and its curvature as `sums[1]`."""
    for row in rows:
        cell, weight = np.uint64(cells[row]), weights[np.uint64(row)]
        for label in range(posteriors.shape[1]):
            probability = posteriors[np.uint64(row), label]
            sums[0, cell, label] -= weight * probability
            sums[1, cell, label] += weight * probability * (1 - probability)
        sums[0, cell, labels[row]] += weight


@kernel
def _multiply(cells: Ints, factors: Floats, posteriors: Floats) -> None:
    """Multiply each row's posterior by its cell's factors, and normalise it."""
    for row in range(len(cells)):
        cell, total = np.uint64(cells[row]), 0.0
        for label in range(posteriors.shape[1]):
            posteriors[row, label] *= factors[cell, label]
            total += posteriors[row, label]
        scale = 1 / total
        for label in range(posteriors.shape[1]):
            posteriors[row, label] *= scale
