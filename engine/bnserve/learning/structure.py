"""What a structure learner gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.results import Report

# Each node's parents: the class first, then the strongest. A node that is not a key is not in the network.
Graph = Mapping[int, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class Structure:
    """One graph a network, over the nodes of `data`: the learner's own table, if it chose other bins."""

    data: StateTable
    graphs: tuple[Graph, ...]
    report: Report = field(default_factory=Report)


def unconnected(data: StateTable) -> dict[int, tuple[int, ...]]:
    return dict.fromkeys(range(len(data.variables)), ())
