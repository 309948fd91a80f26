"""The ensemble's inner split. Whatever is fitted on a bag is judged on the rows that the bag lacks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnserve.core.density import Density
from bnserve.core.kernels import UNOBSERVED, Codes, Floats, Ints
from bnserve.core.model import Member, Model
from bnserve.core.network import Network
from bnserve.core.pooling import Pooling
from bnserve.inference.classify.class_scores import ClassScorer
from bnserve.inference.classify.densities import DensityScorer
from bnserve.learning.counting.information import class_information
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.coarsening import coarsen, grid_counts
from bnserve.learning.discretize.cuts import mdl_positions

BAGS = 4
_MOST_BAG_ROWS = 150_000
_MOST_SCORED_ROWS = 200_000
_MOST_SCORES = 2_000_000

# From int16 `codes[node, row]` to the logs of P(class | evidence) / P(class), as `[row, class]`.
Scorer = Callable[[Codes], Floats]


@dataclass(frozen=True, eq=False)
class Bag:
    """Some rows of a table."""

    data: StateTable
    rows: Ints

    @cached_property
    def states(self) -> StateTable:
        return self.data.take(self.rows)

    @cached_property
    def information(self) -> Floats:
        """What each of the table's `features` says about the class, above zero."""
        positions = {node: mdl_positions(grid_counts(self.states, node))[0] for node in self.data.adjustable}
        binned = coarsen(self.states, positions)
        return np.maximum(class_information(binned, unbiased=True)[self.data.features], 0) + 1e-4


@dataclass(frozen=True, eq=False)
class Bagging:
    """`scored_rows` are in random order, and bag `absent_from[i]` is the one that lacks the i-th of them."""

    data: StateTable
    bags: list[Bag]
    scored_rows: Ints
    absent_from: Ints

    @classmethod
    def of(cls, data: StateTable, rng: np.random.Generator) -> "Bagging":
        data, _, parts = data.deal(BAGS, rng)
        shuffled = rng.permutation(data.rows)
        parts = parts[shuffled]
        others = [shuffled[parts != bag] for bag in range(BAGS)]
        bags = [Bag(data, np.sort(rows[:_MOST_BAG_ROWS] if len(rows) else shuffled)) for rows in others]
        count = min(_MOST_SCORED_ROWS, _MOST_SCORES // int(data.sizes[data.class_node]))
        return cls(data, bags, shuffled[:count], parts[:count])

    @cached_property
    def scored(self) -> StateTable:
        return self.data.take(self.scored_rows)

    @cached_property
    def information(self) -> Floats:
        return np.asarray(np.mean([bag.information for bag in self.bags], axis=0))

    def held_out(self, scorers: Sequence[Scorer], codes: Codes, absent_from: Ints) -> Floats:
        """`scores[class, row]`, each row by the scorer of the bag that lacks it; zero if there is none."""
        scores = np.zeros((self.data.sizes[self.data.class_node], len(absent_from)))
        for bag, scorer in enumerate(scorers):
            rows = np.flatnonzero(absent_from == bag)
            scores[:, rows] = scorer(codes.take(rows, axis=1)).T
        return scores


def network_scorer(data: StateTable, networks: Sequence[Network]) -> Scorer:
    """The networks' mean, with gaps summed out just as prediction does."""
    target, count = data.variables[data.class_node], len(networks)
    members = tuple(Member(network, 1 / count) for network in networks)
    pooling = Pooling(np.ones(count), np.zeros(len(target.states)))
    model = Model(data.variables, members, target.name, target.states, pooling=pooling)
    scorer, nodes = ClassScorer(model), [model.index[name] for name in model.features]
    prior = scorer.log_joint(np.full((len(nodes), 1), UNOBSERVED, np.int16))
    return lambda codes: np.asarray((scorer.log_joint(codes[nodes]) - prior).mean(axis=0))


def density_scorer(data: StateTable, density: Density) -> Scorer:
    return DensityScorer(density, [variable.name for variable in data.variables]).log_ratios


def evidence_of(data: StateTable) -> Codes:
    """The codes as prediction has them."""
    codes = data.codes.astype(np.int16)
    codes[codes == data.sizes.astype(np.int16)[:, np.newaxis]] = UNOBSERVED
    return codes
