"""What a structure learner gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bnserve.core.network import ArcConfidence
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.results import Report

# Each node's parents: the class first, then the strongest. A node that is not a key is not in the network.
Graph = Mapping[int, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class Structure:
    """One graph a network, over the nodes of `data`: the learner's own table, if it chose other bins.

    `settled_arcs` and `confidence` are as in `Network`.
    """

    data: StateTable
    graphs: tuple[Graph, ...]
    report: Report = field(default_factory=Report)
    settled_arcs: tuple[tuple[str, str], ...] | None = None
    confidence: tuple[ArcConfidence, ...] = ()


def parents_by_place(graph: Graph) -> tuple[tuple[int, ...], ...]:
    """Each node's parents, with the graph's nodes numbered in order from zero, as a network has them."""
    places = {node: place for place, node in enumerate(sorted(graph))}
    return tuple([tuple([places[parent] for parent in graph[node]]) for node in places])


def unconnected(data: StateTable) -> dict[int, tuple[int, ...]]:
    return dict.fromkeys(range(len(data.variables)), ())
