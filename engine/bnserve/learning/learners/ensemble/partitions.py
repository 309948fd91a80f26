"""The search for a few features, coarsely cut, in whose cells the predictions so far are most wrong.

It grows an oblivious tree (Kohavi 1994): each new cut splits every cell. A cut is judged as in Chen and
Guestrin (2016), by what a damped Newton step would gain, the sum over the cells of gradient² / curvature.
"""

from collections.abc import Mapping
from math import prod

import numpy as np

from bnserve.core.kernels import Codes, Floats, Ints, kernel, subkernel
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.coarsening import merge_bins
from bnserve.learning.parameters.left_out import Singles

# Added to a cell's curvature, so that a step is small where few rows are uncertain.
STEP_DAMPING = 4.0
MOST_SLOTS = 128
_MOST_CELLS = 64
_SEARCHED_ROWS = 3_000
_COARSE_BINS = 12
_CANDIDATE_SHARE = 0.35
_MOST_CANDIDATES = 20

# For each feature, the positions of the cuts that it keeps of its grid; none for one that keeps its states.
Partition = Mapping[int, tuple[int, ...]]


class _Residuals(dict[int, Codes]):
    """Sampled rows' codes by node. `terms[row]` are the gradients and then the curvatures of the log loss."""

    def __init__(self, data: StateTable, rows: Ints, terms: Singles) -> None:
        self._data, self._rows, self.terms = data, rows, terms

    def __missing__(self, node: int) -> Codes:
        self[node] = self._data.codes[node][self._rows]
        return self[node]


def find_partition(
    data: StateTable, posteriors: Floats, rows: Ints, features: list[int], rng: np.random.Generator
) -> Partition:
    """Add one cut or feature at a time, each splitting every cell, while a Newton step gains from it."""
    labels, draws = data.codes[data.class_node], rng.random(len(rows))
    sampled, terms = _sample_residuals(posteriors, labels, data.row_weights, rows, draws)
    residuals = _Residuals(data, sampled, terms)
    offered = min(max(round(_CANDIDATE_SHARE * len(features)), 3), _MOST_CANDIDATES)
    partition: dict[int, tuple[int, ...]] = {}
    reached = 0.0
    while True:
        cells, shape = cells_of(data, partition, residuals, len(sampled))
        count, shift = prod(shape), rng.random()
        offers = [
            (*_offer(data, residuals, node, cells, count, shift), node)
            for node in rng.permutation(features)[:offered].tolist()
            if _fits(data, partition, node, count)
        ]
        gain, position, node = max(offers, default=(0.0, 0, 0))
        if gain <= reached + 1e-3:
            return partition
        if node in data.adjustable:
            gain, position = _refine(data, residuals, node, cells, count, position)
        if position in partition.get(node, ()):
            return partition
        partition[node] = (
            tuple(sorted((*partition.get(node, ()), position))) if node in data.adjustable else ()
        )
        reached = gain


def cells_of(
    data: StateTable, partition: Partition, codes: Mapping[int, Codes] | Codes, rows: int
) -> tuple[Ints, list[int]]:
    """Each row's cell, and the slots of each feature: its states, and then its gaps if it has any."""
    cells, shape = np.zeros(rows, np.int64), []
    for node, positions in partition.items():
        own, slots = codes[node], int(data.slots[node])
        if positions:
            own, slots = merge_bins(data, node, np.array(positions), own)
        cells *= slots
        cells += own
        shape.append(slots)
    return cells, shape


def _fits(data: StateTable, partition: Partition, node: int, cells: int) -> bool:
    if node in data.adjustable:
        return cells * (2 + int(data.slots[node]) - data.bins(node)) <= _MOST_CELLS
    return node not in partition and cells * int(data.slots[node]) <= MOST_SLOTS


def _offer(
    data: StateTable, residuals: _Residuals, node: int, cells: Ints, count: int, shift: float
) -> tuple[float, int]:
    codes, slots = residuals[node], int(data.slots[node])
    if node not in data.adjustable:
        return _gain_of_states(codes, slots, cells, count, residuals.terms), 0
    bins = data.bins(node)
    step = max(bins / _COARSE_BINS, 1.0)
    return _best_cut(codes, bins, 1 + shift * (step - 1), step, bins, cells, count, residuals.terms)


def _refine(
    data: StateTable, residuals: _Residuals, node: int, cells: Ints, count: int, position: int
) -> tuple[float, int]:
    """The best of all the cuts near one that was found among a few."""
    bins = data.bins(node)
    first, end = max(position - bins // _COARSE_BINS, 1), min(position + bins // _COARSE_BINS + 1, bins)
    return _best_cut(residuals[node], bins, float(first), 1.0, end, cells, count, residuals.terms)


@kernel
def _sample_residuals(
    posteriors: Floats, labels: Codes, weights: Floats, rows: Ints, draws: Floats
) -> tuple[Ints, Singles]:
    """Rows drawn by how badly they are predicted, and their terms.

    The terms are divided by the chance of the draw, so that sums stay unbiased (Horvitz and Thompson 1952).
    """
    classes = posteriors.shape[1]
    # Of two classes, one tells all.
    width = 1 if classes == 2 else classes
    chances, total = np.empty(len(rows)), 0.0
    for place, row in enumerate(rows):
        chances[place] = weights[row] * (np.sqrt(max(1 - posteriors[row, labels[row]], 0.0)) + 1e-3)
        total += chances[place]
    scale, count = _SEARCHED_ROWS / total, 0
    for place in range(len(rows)):
        chances[place] = min(chances[place] * scale, 1.0)
        count += draws[place] < chances[place]
    sampled, terms = np.empty(count, np.int64), np.empty((count, 2 * width), np.float32)
    count = 0
    for place, row in enumerate(rows):
        if draws[place] < chances[place]:
            weight = weights[row] / chances[place]
            for label in range(width):
                probability = posteriors[row, label]
                terms[count, label] = weight * ((labels[row] == label) - probability)
                terms[count, width + label] = weight * probability * (1 - probability)
            sampled[count] = row
            count += 1
    return sampled, terms


@kernel
def _gain_of_states(codes: Codes, slots: int, cells: Ints, count: int, terms: Singles) -> float:
    """The gain from splitting each of `count` cells by all the states of a feature."""
    starts, sums = np.empty(slots, np.int64), np.empty(slots * count * terms.shape[1], np.float32)
    for code in range(slots):
        starts[code] = code * count
    _add_up(codes, starts, cells, terms, sums)
    # Many states gain more by chance than a cut does.
    return _gain(sums, terms.shape[1], (slots - 2) / slots)


@kernel
def _best_cut(
    codes: Codes, bins: int, first: float, step: float, end: int, cells: Ints, count: int, terms: Singles
) -> tuple[float, int]:
    """The best of the cuts at `first`, `first + step` and so on before `end`, and its gain.

    The terms are added up for each stretch between two cuts, and then cumulated, so that each cut's sums
    below and above it are at hand. Gaps get cells of their own.
    """
    positions, starts = np.empty(bins, np.int64), np.empty(bins + 1, np.int64)
    cuts, width = 0, terms.shape[1]
    for code in range(bins):
        if code < end and code >= np.floor(first + cuts * step):
            positions[cuts] = code
            cuts += 1
        starts[code] = cuts * count
    starts[bins] = (cuts + 1) * count
    size = count * width
    sums, above = np.empty((cuts + 2) * size, np.float32), np.empty(size, np.float32)
    _add_up(codes, starts, cells, terms, sums)
    for group in range(cuts):
        before, running = sums[group * size :], sums[(group + 1) * size :]
        for place in range(size):
            running[place] += before[place]
    best, position, whole = -np.inf, 0, sums[cuts * size :]
    for cut in range(cuts):
        below = sums[cut * size : (cut + 1) * size]
        for place in range(size):
            above[place] = whole[place] - below[place]
        gain = _gain(below, width, 0.0) + _gain(above, width, 0.0)
        if gain > best:
            best, position = gain, positions[cut]
    return best + _gain(sums[(cuts + 1) * size :], width, 0.0), position


@subkernel
def _add_up(codes: Codes, starts: Ints, cells: Ints, terms: Singles, sums: Singles) -> None:
    """Fill in the flat `sums[starts[code] + cell, term]`."""
    for place in range(len(sums)):
        sums[place] = 0
    for row in range(len(cells)):
        own = sums[np.uint64((starts[codes[row]] + cells[row]) * terms.shape[1]) :]
        for term in range(terms.shape[1]):
            own[term] += terms[row, term]


@subkernel
def _gain(sums: Singles, width: int, chance: float) -> float:
    """What a damped Newton step in each cell would gain, less a share of what it gains by chance."""
    total = 0.0
    for start in range(0, len(sums), width):
        for place in range(start, start + width // 2):
            gradient, curvature = sums[np.uint64(place)], sums[np.uint64(place + width // 2)]
            total += (gradient * gradient - chance * curvature) / (curvature + STEP_DAMPING)
    return total
