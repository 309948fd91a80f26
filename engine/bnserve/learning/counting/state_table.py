"""Training rows as states: what every learner counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnserve.core.kernels import Codes, Floats, Ints
from bnserve.core.network import Variable
from bnserve.evaluation.rows import Rows, deal


@dataclass(frozen=True, eq=False)
class StateTable:
    """`codes[node, row]`, uint8 or uint16. The code of a gap is the node's number of states.

    `slots[node]` is the number of its codes: its states, and one more if it has gaps. Counting over slots
    treats a gap as a state, so that all families are scored on the same rows. The class has no gaps.
    `weak` holds the numeric nodes whose one cut says nothing about the class on its own. `adjustable` holds
    those that are on a fine grid, for a learner that chooses its own bins.

    `groups` and `tallied` are as in `Rows`, and `weights` as in `TrainingProblem`. Every count follows the
    weights, and whatever holds a row out holds its group out with it. `set_nodes` has, for each row, the node
    that its experiment set, or -1.
    """

    variables: tuple[Variable, ...]
    codes: Codes
    slots: Ints
    target: int | None
    weak: frozenset[int] = frozenset()
    adjustable: frozenset[int] = frozenset()
    telling_gaps: tuple[str, ...] = ()  # the columns whose gaps tell the classes apart
    weights: Floats | None = None
    groups: Ints | None = None
    tallied: bool = False
    set_nodes: Ints | None = None

    @property
    def rows(self) -> int:
        return int(self.codes.shape[1])

    @cached_property
    def total(self) -> float:
        """How many rows these count for. Statistics go by this, and budgets of work by `rows`."""
        return self.rows if self.weights is None else float(self.weights.sum())

    @cached_property
    def row_weights(self) -> Floats:
        """The weights, or ones."""
        return np.ones(self.rows) if self.weights is None else self.weights

    @property
    def class_node(self) -> int:
        if self.target is None:
            raise AssertionError("This learner needs a target.")
        return self.target

    @cached_property
    def true_cells(self) -> Ints:
        """Where each row's own class is in a flat `[class, row]`."""
        return np.asarray(self.codes[self.class_node] * np.int64(self.rows) + np.arange(self.rows))

    @cached_property
    def sizes(self) -> Ints:
        return np.array([len(variable.states) for variable in self.variables], dtype=np.int64)

    @cached_property
    def features(self) -> list[int]:
        """The nodes, other than the class, that have more than one state."""
        return [node for node, size in enumerate(self.sizes.tolist()) if size > 1 and node != self.target]

    @cached_property
    def experiments(self) -> frozenset[int]:
        """The nodes that some row has set."""
        return frozenset(() if self.set_nodes is None else np.unique(self.set_nodes).tolist()) - {-1}

    def for_table_of(self, node: int) -> "StateTable":
        """The same rows, with no weight for those that set this node."""
        if node not in self.experiments:
            return self
        return replace(self, weights=self.row_weights * (self.set_nodes != node), set_nodes=None)

    def bins(self, node: int) -> int:
        """A numeric node's states, less the one for gaps."""
        return len(self.variables[node].cuts or ()) + 1

    def take(self, rows: Ints) -> "StateTable":
        return replace(
            self,
            codes=self.codes.take(rows, axis=1),
            weights=None if self.weights is None else self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            set_nodes=None if self.set_nodes is None else self.set_nodes[rows],
        )

    def select(self, features: Sequence[int]) -> "StateTable":
        """Some features, numbered in the order given, and then the class."""
        nodes = [*features, self.class_node]
        return StateTable(
            tuple([self.variables[node] for node in nodes]),
            self.codes[nodes],
            self.slots[nodes],
            len(features),
            weak=frozenset(place for place, node in enumerate(nodes) if node in self.weak),
            adjustable=frozenset(place for place, node in enumerate(nodes) if node in self.adjustable),
            weights=self.weights,
            groups=self.groups,
            tallied=self.tallied,
        )

    def sample(self, most_rows: int, rng: np.random.Generator) -> "StateTable":
        """Up to so many rows at random. A row of weight n is drawn as n rows would be."""
        if self.weights is None:
            return self if self.rows <= most_rows else self.take(some_rows(self.rows, most_rows, rng))
        cases = np.ceil(self.weights)
        if cases.sum() <= most_rows:
            return self
        drawn = cases.cumsum().searchsorted(some_rows(int(cases.sum()), most_rows, rng), side="right")
        rows, hits = np.unique_counts(drawn)
        return replace(self.take(rows), weights=hits * (self.weights / cases)[rows])

    def deal(self, count: int, rng: np.random.Generator) -> "Dealt":
        """The rows in `count` parts, each with its share of every class, and each group whole.

        With too few rows or groups, the last parts are empty.
        """
        labels = np.zeros(self.rows, np.uint8) if self.target is None else self.codes[self.target]
        own = Rows(np.arange(self.rows), self.weights, self.groups, tallied=self.tallied)
        rows, parts = deal(own, labels, count, rng)
        table = replace(self.take(rows.positions), weights=rows.weights) if self.tallied else self
        return Dealt(table, rows.positions, parts)

    @cached_property
    def by_group(self) -> Ints:
        """The rows in the order of their groups."""
        assert self.groups is not None
        return np.argsort(self.groups, kind="stable")


class Dealt(NamedTuple):
    """`table` is the one that was dealt, except that a tallied row has become one piece for each part.

    For each of its rows, `rows` has the row that it came from, and `parts` its part.
    """

    table: StateTable
    rows: Ints
    parts: Ints


def some_rows(rows: int, most: int, rng: np.random.Generator) -> Ints:
    """Up to `most` positions among so many rows, in order."""
    return np.arange(rows) if rows <= most else np.sort(rng.choice(rows, most, replace=False))


def code_type(slots: int) -> type[np.uint8] | type[np.uint16]:
    return np.uint8 if slots <= 256 else np.uint16
