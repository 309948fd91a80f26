"""Small networks that correct, one after another, what the members' product still gets wrong.

In a corrector a few features are the parents of the class, whose table is a Newton step on the log loss.
The features' own tables say where the uncertain rows lie. A gap is summed out over those rows, so a
correction fades as its features go missing, and is nothing when all are.
"""

from dataclasses import dataclass

import numpy as np

from bnserve.core.kernels import Codes, Floats, Ints, kernel
from bnserve.core.network import Network
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.coarsening import coarse_variable
from bnserve.learning.learners.ensemble.members import Bag
from bnserve.learning.learners.ensemble.partitions import (
    MOST_SLOTS,
    STEP_DAMPING,
    Partition,
    cells_of,
    find_partition,
)

_RATE = 0.3
_LONGEST_STEP = 3.0
_FEWEST_ROWS = 100
_HELD_OUT_SHARE = 1 / 6
_PATIENCE = 25
_MOST_FEATURES = 200
# In nats a held-out row.
_LEAST_GAIN = 1e-4


@dataclass(frozen=True, eq=False)
class Corrector:
    network: Network
    class_prior: Floats


@dataclass(frozen=True, eq=False)
class _Step:
    """`features[*states]` is a joint distribution, and `classes[*states, class]` the class's table."""

    features: Floats
    classes: Floats
    class_prior: Floats


def fit_correctors(data: StateTable, posteriors: Floats, most: int, control: Control) -> list[Corrector]:
    """`posteriors[row, class]` are the members' leave-one-out ones, and are corrected in place."""
    if data.rows < _FEWEST_ROWS:
        return []
    correctors = []
    for partition in _search(data, posteriors.copy(), most, control):
        step = _take_step(data, partition, posteriors, np.arange(data.rows))
        correctors.append(Corrector(_network(data, partition, step), step.class_prior))
    return correctors


def _search(data: StateTable, posteriors: Floats, most: int, control: Control) -> list[Partition]:
    """As many partitions as help on held-out rows."""
    rng = control.rng(2)
    is_held_out = rng.permutation(data.rows) < _HELD_OUT_SHARE * data.rows
    training, held_out = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    labels, features = data.codes[data.class_node][held_out], _usable_features(data, training)
    least = -np.log(posteriors[held_out, labels]).mean()
    partitions: list[Partition] = []
    kept = idle = 0
    while len(partitions) < most and idle < _PATIENCE and least > _LEAST_GAIN and not control.out_of_time():
        control.report(len(partitions) / most)
        idle += 1
        if partition := find_partition(data, posteriors, training, features, rng):
            partitions.append(partition)
            _take_step(data, partition, posteriors, training)
            if (loss := -np.log(posteriors[held_out, labels]).mean()) < least - _LEAST_GAIN:
                least, kept, idle = loss, len(partitions), 0
    return partitions[:kept]


def _usable_features(data: StateTable, training: Ints) -> list[int]:
    features = data.features
    if len(features) > _MOST_FEATURES:
        features = [features[rank] for rank in np.argsort(-Bag(data, training).information, kind="stable")]
    return [node for node in features if node in data.adjustable or data.slots[node] <= MOST_SLOTS][
        :_MOST_FEATURES
    ]


def _take_step(data: StateTable, partition: Partition, posteriors: Floats, rows: Ints) -> _Step:
    """Fit a step on some rows, and apply it to all as prediction would."""
    cells, shape = cells_of(data, partition, data.codes, data.rows)
    gappy = [bool(data.slots[node] > data.sizes[node]) for node in partition]
    whole = tuple(slice(slots - gaps) for slots, gaps in zip(shape, gappy, strict=True))
    sums = np.zeros((2, *shape, posteriors.shape[1]))
    _add_residuals(cells, posteriors, data.codes[data.class_node], rows, sums.reshape(2, -1, sums.shape[-1]))
    gradient, curvature = sums[0][whole], sums[1][whole]

    # With two classes, each one's step is half of the step in log odds.
    rate = _RATE / 2 if posteriors.shape[1] == 2 else _RATE
    classes = np.exp(rate * np.clip(gradient / (curvature + STEP_DAMPING), -_LONGEST_STEP, _LONGEST_STEP))
    classes /= classes.sum(axis=-1, keepdims=True)
    features = curvature.sum(axis=-1) + 0.01
    features /= features.sum()

    joint = features[..., np.newaxis] * classes
    class_prior = joint.reshape(-1, joint.shape[-1]).sum(axis=0)
    for axis in np.flatnonzero(gappy):
        joint = np.concatenate([joint, joint.sum(axis=axis, keepdims=True)], axis=axis)
    _multiply(cells, (joint / class_prior).reshape(-1, joint.shape[-1]), posteriors)
    return _Step(features, classes, class_prior)


def _network(data: StateTable, partition: Partition, step: _Step) -> Network:
    variables = [
        coarse_variable(data.variables[node], np.array(positions)) if positions else data.variables[node]
        for node, positions in partition.items()
    ]
    tables, joint = [step.classes], step.features
    for _ in variables:
        margin = joint.sum(axis=-1)
        tables.append(joint / margin[..., np.newaxis])
        joint = margin
    parents = tuple(tuple(range(node)) for node in range(len(tables)))
    return Network(
        (*variables, data.variables[data.class_node]), parents, tuple(reversed(tables)), "corrector"
    )


@kernel
def _add_residuals(cells: Ints, posteriors: Floats, labels: Codes, rows: Ints, sums: Floats) -> None:
    for row in rows:
        cell = np.uint64(cells[row])
        for label in range(posteriors.shape[1]):
            probability = posteriors[np.uint64(row), label]
            sums[0, cell, label] -= probability
            sums[1, cell, label] += probability * (1 - probability)
        sums[0, cell, labels[row]] += 1


@kernel
def _multiply(cells: Ints, factors: Floats, posteriors: Floats) -> None:
    for row in range(len(cells)):
        cell, total = np.uint64(cells[row]), 0.0
        for label in range(posteriors.shape[1]):
            posteriors[row, label] *= factors[cell, label]
            total += posteriors[row, label]
        scale = 1 / total
        for label in range(posteriors.shape[1]):
            posteriors[row, label] *= scale
