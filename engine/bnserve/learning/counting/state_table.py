"""Training rows as states: what every learner counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bnserve.core.kernels import Codes, Ints
from bnserve.core.network import Variable


@dataclass(frozen=True, eq=False)
class StateTable:
    """`codes[node, row]`, uint8 or uint16. The code of a gap is the node's number of states.

    `slots[node]` is the number of its codes: its states, and one more if it has gaps. Counting over slots
    treats a gap as a state, so that all families are scored on the same rows. The class has no gaps.
    `weak` holds the numeric nodes whose one cut says nothing about the class on its own. `adjustable` holds
    those that are on a fine grid, for a learner that chooses its own bins.
    """

    variables: tuple[Variable, ...]
    codes: Codes
    slots: Ints
    target: int | None
    weak: frozenset[int] = frozenset()
    adjustable: frozenset[int] = frozenset()
    telling_gaps: tuple[str, ...] = ()  # the columns whose gaps tell the classes apart

    @property
    def rows(self) -> int:
        return int(self.codes.shape[1])

    @property
    def class_node(self) -> int:
        if self.target is None:
            raise AssertionError("This learner needs a target.")
        return self.target

    @cached_property
    def sizes(self) -> Ints:
        return np.array([len(variable.states) for variable in self.variables], dtype=np.int64)

    @cached_property
    def features(self) -> list[int]:
        """The nodes, other than the class, that have more than one state."""
        return [node for node, size in enumerate(self.sizes.tolist()) if size > 1 and node != self.target]

    def bins(self, node: int) -> int:
        """A numeric node's states, less the one for gaps."""
        return len(self.variables[node].cuts or ()) + 1

    def take(self, rows: Ints) -> "StateTable":
        return replace(self, codes=self.codes.take(rows, axis=1))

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
        )

    def sample(self, most_rows: int, rng: np.random.Generator) -> "StateTable":
        return self if self.rows <= most_rows else self.take(some_rows(self.rows, most_rows, rng))


def some_rows(rows: int, most: int, rng: np.random.Generator) -> Ints:
    """Up to `most` positions among so many rows, in order."""
    return np.arange(rows) if rows <= most else np.sort(rng.choice(rows, most, replace=False))


def code_type(slots: int) -> type[np.uint8] | type[np.uint16]:
    return np.uint8 if slots <= 256 else np.uint16
