"""The inner split of the rows, and the features that each part of it uses."""

from dataclasses import dataclass, replace

import numpy as np

from bnserve.core.kernels import Floats, Ints
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.coarsening import coarsen
from bnserve.learning.learners.ensemble.bags import Bag

_BAGS = 5
_MOST_ROWS = 250_000
# So many features are always used. More are if they have this share of the best one's information.
_FEW_FEATURES, _MOST_FEATURES, _TELLING_SHARE = 40, 100, 0.05


@dataclass(frozen=True, eq=False)
class Split:
    """A bag and the rows that it lacks: all `rows` in random order, with the `fitted` ones first.

    Of its `features`, the most telling is first.
    """

    number: int
    rows: Ints
    fitted: int
    features: Ints

    @property
    def held_out(self) -> Ints:
        return self.rows[self.fitted :]


def deal_bags(data: StateTable, coarse: Ints, rng: np.random.Generator) -> tuple[StateTable, list[Split]]:
    """The table of the features that some bag uses and then the target; and bags that number them so.

    Features are ranked by what they say of the target at its `coarse` cuts. Each bag does that on its own
    rows, or the best of many features of noise would seem to predict the others too.
    """
    data, _, parts = data.sample(_MOST_ROWS, rng).deal(_BAGS, rng)
    if data.weights is not None and not data.tallied:
        # Whatever their unit, the weights add up to the number of equal rows that would say as much.
        shares = data.weights / data.weights.sum()
        data = replace(data, weights=shares / (shares @ shares))
    classes = replace(coarsen(data, {data.class_node: coarse}), adjustable=data.adjustable)
    shuffled, bags = rng.permutation(data.rows), []
    for number in np.unique(parts).tolist():
        is_held_out = parts[shuffled] == number
        fitted = shuffled[~is_held_out]
        if len(fitted):
            nodes = np.array(data.features)[_telling(Bag(classes, fitted).information)]
            bags.append(Split(number, np.concatenate([fitted, shuffled[is_held_out]]), len(fitted), nodes))
    used = np.unique([node for bag in bags for node in bag.features.tolist()])
    return data.select(used.tolist()), [
        replace(bag, features=used.searchsorted(bag.features)) for bag in bags
    ]


def _telling(information: Floats) -> Ints:
    count = np.count_nonzero(information >= _TELLING_SHARE * information.max())
    return np.argsort(-information, kind="stable")[: np.clip(count, _FEW_FEATURES, _MOST_FEATURES)]
