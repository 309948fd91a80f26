"""A class's Markov blanket as a value, and the places that a feature can take in it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import prod

import numpy as np

from bnserve.core.limits import MAX_PARENTS
from bnserve.core.network import reachable
from bnserve.learning.control import Control
from bnserve.learning.counting.families import table_budget
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.search.screening import dependences

_MOST_TABLE_CELLS = 2**17
_SPOUSE_TRIES = 2
# In nats, over all the rows.
_LEAST_SYNERGY = 5.0


@dataclass(frozen=True)
class Blanket:
    """The class's `parents`, and its `children`, each with its other parents."""

    parents: tuple[int, ...] = ()
    children: Mapping[int, tuple[int, ...]] = field(default_factory=dict)

    @property
    def key(self) -> tuple[object, ...]:
        return self.parents, *sorted(self.children.items())

    @property
    def features(self) -> set[int]:
        return {*self.parents, *self.children}.union(*self.children.values())

    def role(self, node: int) -> str:
        return "parent" if node in self.parents else "child" if node in self.children else "spouse"

    def without(self, node: int) -> "Blanket":
        return Blanket(
            tuple([other for other in self.parents if other != node]),
            {
                child: tuple([other for other in others if other != node])
                for child, others in self.children.items()
                if child != node
            },
        )

    def with_child(self, node: int, others: tuple[int, ...]) -> "Blanket":
        return Blanket(self.parents, {**self.children, node: others})

    def leads_to(self, start: int, end: int) -> bool:
        return start in reachable(defaultdict(tuple, self.children), [end])


class Placements:
    """Only pairs that depend on each other given the class are linked, the closest first."""

    def __init__(self, data: StateTable, max_parents: int, control: Control) -> None:
        """The class is the last node of `data`."""
        self._slots, self._max_parents = data.slots.tolist(), max_parents
        self._most_cells = table_budget(len(self._slots), _MOST_TABLE_CELLS) // self._slots[-1]
        features = list(range(data.class_node))
        given_class = dependences(data, features, data.class_node, control).round(9)
        self._close = [
            [other for other in np.argsort(-row, kind="stable").tolist() if row[other] > 0]
            for row in given_class
        ]
        # What two features say together, beyond what they say apart. Such a pair must enter as one.
        synergy = given_class - np.maximum(dependences(data, features, None, control), 0)
        self._partners = [
            [int(row.argmax())] if row.max() * data.total > _LEAST_SYNERGY else [] for row in synergy
        ]

    def of(self, node: int, blanket: Blanket) -> Iterator[Blanket]:
        """The blanket with the node left out, as a child, as a parent, and as a parent of a child."""
        rest = blanket.without(node)
        yield rest
        placed = rest.features
        close = [other for other in self._close[node] if other in placed]
        choices = [close[:count] for count in range(min(self._max_parents, len(close)) + 1)]
        choices += [[other] for other in self._partners[node] if other not in close[:1] and self._max_parents]
        for others in choices:
            if not others or self._fits(node, *others):
                yield rest.with_child(node, tuple(others))
        if len(rest.parents) < MAX_PARENTS and self._fits(node, *rest.parents):
            yield Blanket((*rest.parents, node), rest.children)
        children = [child for child in close if self._can_join(node, child, blanket)]
        for child in children[:_SPOUSE_TRIES]:
            yield blanket.with_child(child, (*blanket.children[child], node))
        if node in blanket.children and children:
            yield rest.with_child(children[0], (*rest.children[children[0]], node))

    def _can_join(self, node: int, child: int, blanket: Blanket) -> bool:
        others = blanket.children.get(child)
        if others is None or node in others or len(others) >= self._max_parents:
            return False
        return self._fits(node, child, *others) and not blanket.leads_to(child, node)

    def _fits(self, *nodes: int) -> bool:
        return bool(prod([self._slots[node] for node in nodes]) <= self._most_cells)
