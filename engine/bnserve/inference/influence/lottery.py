"""A diagram's utilities as the chance of winning one lottery, so that ordinary inference can weigh them.

Each utility becomes a node that is won or lost, in proportion to where its value lies between its least and
its greatest (Cooper 1988). These nodes form a chain, in which each takes either its own outcome or that of
the one before, by their ranges. So the last is won with a chance that is linear in the sum of all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.network import Utility

WON, LOST = 0, 1


class Lottery(NamedTuple):
    """A table for each utility, and the worth of the two outcomes.

    A table has the axes `(*parents, the node before, node)`; the first has no node before.
    """

    tables: list[Floats]
    least: float
    most: float

    def worth(self, won: Floats, lost: Floats) -> Floats:
        """From the outcomes' weights. Counted from the nearer end, so a huge penalty costs no digits."""
        unit = (self.most - self.least) / (won + lost)
        return np.where(won < lost, self.least + unit * won, self.most - unit * lost)


def lottery_of(utilities: Sequence[Utility]) -> Lottery:
    tables, least, most, span = list[Floats](), 0.0, 0.0, 0.0
    for utility in utilities:
        low, high = float(utility.table.min()), float(utility.table.max())
        weights = np.concatenate([utility.table - low, high - utility.table], axis=-1)
        if tables:
            weights = weights[..., np.newaxis, :] + span * np.eye(2)
        least, most, span = least + low, most + high, span + (high - low)
        tables.append(weights / span if span else np.full(weights.shape, 0.5))
    return Lottery(tables, least, most)


def chain_order(parents: Sequence[Sequence[int]], first_utility: int) -> list[int]:
    """The utilities as a depth-first walk meets them. Neighbours stay together, which keeps cliques small."""
    neighbours = [list(own) for own in parents]
    for node, own in enumerate(parents):
        for parent in own:
            neighbours[parent].append(node)
    met: dict[int, None] = {}
    stack = list(reversed(range(first_utility, len(parents))))
    while stack:
        if (node := stack.pop()) not in met:
            met[node] = None
            stack += neighbours[node]
    return [node - first_utility for node in met if node >= first_utility]
