"""Features in order, each with a few earlier ones as parents, cut to the size that predicts best.

A feature's parents all come from one clique, so the tables bound the cost of summing out any gaps. Such a
graph is a partial k-tree. The order and the pruning are those of selective KDB (Martínez, Webb, Chen and
Zaidi 2016).
"""

from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnserve.core.kernels import Flags, Floats, Ints, kernel
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.parameters.backoff import STRENGTHS
from bnserve.learning.parameters.class_backoff import ClassFamily
from bnserve.learning.parameters.left_out import Singles, left_out_prior

MOST_TABLE_CELLS = 2**16
# Each number of features that is tried is this share of the next larger.
_PREFIX_RATIO = 0.7


def grow(data: StateTable, gains: Floats, most_parents: int, most_cells: int) -> list[ClassFamily]:
    """A family for each of the first nodes. `gains[i, j]` is what an arc between two of them is worth."""
    parents = np.full((len(gains), most_parents), -1)
    room = most_cells // int(data.slots[data.class_node])
    _choose_parents(gains, data.slots, room, np.zeros(gains.shape, np.bool_), parents)
    return [
        ClassFamily.count(data, node, [parent for parent in own if parent >= 0])
        for node, own in enumerate(parents.tolist())
    ]


def prune(
    data: StateTable, families: list[ClassFamily], sample: StateTable, loss: Callable[[Singles], NDArray[Any]]
) -> tuple[list[ClassFamily], float]:
    """The first features and parents, and the back-off strength, with the least leave-one-out `loss`."""
    depth = 1 + max((len(family.parents) for family in families), default=0)
    scores = np.tile(left_out_prior(data, sample), (depth, len(STRENGTHS), 1, 1))
    tried = {ceil(len(families) * _PREFIX_RATIO**step) for step in range(20)}
    least, kept, best = np.inf, 0, 0
    for count, family in enumerate(families, 1):
        family.add_left_out(scores, sample, STRENGTHS)
        if count in tried and (losses := loss(scores)).min() < least:
            least, kept, best = losses.min(), count, int(losses.argmin())
    parents, choice = divmod(best, len(STRENGTHS))
    return [family.with_parents(parents) for family in families[:kept]], float(STRENGTHS[choice])


@kernel
def _choose_parents(gains: Floats, slots: Ints, most_cells: int, joined: Flags, parents: Ints) -> None:
    """Give each node its best earlier partners, among those that are `joined` to all its parents so far."""
    for node in range(len(parents)):
        cells = slots[node]
        for place in range(parents.shape[1]):
            best, most = -1, 0.0
            for other in range(node):
                if gains[node, other] > most and cells * slots[other] <= most_cells:
                    in_clique = True
                    for earlier in range(place):
                        in_clique &= joined[parents[node, earlier], other]
                    if in_clique:
                        best, most = other, gains[node, other]
            if best < 0:
                break
            parents[node, place] = best
            cells *= slots[best]
            joined[node, best] = joined[best, node] = True
