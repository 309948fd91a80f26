"""Adds the arcs that a scored search leaves out, though its tables could well afford them.

A score charges for every cell of a table. So a column of many states seldom gets a second parent, and is then
answered as if that one told nothing about it. But tables back off, and a thin cell costs them little. Here an
arc is judged as a table is: by how much better it predicts left-out rows.
"""

import heapq
from math import inf, prod

import numpy as np

from bnserve.learning.control import Control
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.parameters.backoff import gain_of_last_parent
from bnserve.learning.search.screening import dependences, most_informative
from bnserve.learning.search.width import is_narrow
from bnserve.learning.structure import Graph

# In log-likelihood. The first keeps chance out, and the second what would only crowd the picture.
_LEAST_GAIN = 8.0
_LEAST_GAIN_A_ROW = 0.02
_PARTNERS = 3
_MOST_NODES = 250
# Checking that an arc leaves the graph narrow visits every node.
_MOST_VISITS = 10_000


def add_missed_arcs(
    data: StateTable, graph: Graph, max_parents: int, most_cells: int, control: Control
) -> dict[int, tuple[int, ...]]:
    """The graph with more arcs between features, the best first. Each is its child's last parent."""
    least, grown = max(_LEAST_GAIN, _LEAST_GAIN_A_ROW * data.total), dict(graph)

    def gain(parent: int, child: int) -> float:
        family = (*grown[child], parent, child)
        if len(grown[child]) >= max_parents or prod(data.slots[list(family)].tolist()) > most_cells:
            return 0.0
        # Tables sum a gap out, so only the rows that have both ends can speak for the arc.
        counts = count_family(data.for_table_of(child), family)
        return gain_of_last_parent(counts[..., : data.sizes[parent], : data.sizes[child]])

    # An arc is judged when it reaches the top, and again if its child has had a new parent since.
    waiting = [(-inf, parent, child, -1) for parent, child in _related(data, graph, least, control)]
    heapq.heapify(waiting)
    visits = 0
    while waiting and visits < _MOST_VISITS and not control.out_of_time():
        control.report(1.0)
        _, parent, child, judged_with = heapq.heappop(waiting)
        if judged_with != len(grown[child]):
            if (worth := round(gain(parent, child), 6)) >= least:
                heapq.heappush(waiting, (-worth, parent, child, len(grown[child])))
        elif not _descends(grown, parent, child):
            visits += len(graph)
            if is_narrow(data, wider := grown | {child: (*grown[child], parent)}, most_cells):
                grown = wider
    return grown


def _related(data: StateTable, graph: Graph, least: float, control: Control) -> list[tuple[int, int]]:
    """For each feature, the few that tell most about it, at least so much, and have no arc with it."""
    nodes = [node for node in most_informative(data, _MOST_NODES, control)[0] if node != data.target]
    pairs = []
    for child, row in zip(nodes, dependences(data, nodes, None, control) * data.total, strict=True):
        places = np.flatnonzero(row >= least)
        ranked = [nodes[place] for place in places[np.argsort(-row[places].round(6), kind="stable")].tolist()]
        free = [one for one in ranked if one not in (child, *graph[child]) and child not in graph[one]]
        pairs += [(parent, child) for parent in free[:_PARTNERS]]
    return pairs


def _descends(graph: Graph, node: int, ancestor: int) -> bool:
    seen, waiting = {node}, [node]
    while waiting and ancestor not in seen:
        waiting += (new := set(graph[waiting.pop()]) - seen)
        seen |= new
    return ancestor in seen
