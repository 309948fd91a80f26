"""Keeps a learnt graph narrow enough for exact inference."""

from collections.abc import Mapping
from math import inf

from scipy.cluster.hierarchy import DisjointSet

from bnserve.core.notices import Notice
from bnserve.inference.classify.class_scores import MAX_ELIMINATION_CELLS
from bnserve.inference.exact.triangulation import elimination_order, total_cells
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.structure import Graph, unconnected

# `strengths[child][parent]`; an arc that must stay has inf.
Strengths = Mapping[int, Mapping[int, float]]

_Arc = tuple[int, int]
_MOST_HALVINGS = 8


def narrow_graph(
    data: StateTable, strengths: Strengths, control: Control, most_cells: int = MAX_ELIMINATION_CELLS
) -> tuple[Graph, tuple[Notice, ...]]:
    """The graph of these arcs, less as many of the weakest as it takes, and a warning if it took any."""
    arcs = _ranked(data, strengths)
    kept = len(arcs)
    if not is_narrow(data, _graph(data, strengths, arcs), most_cells):
        kept, too_many = sum(strengths[child][parent] == inf for parent, child in arcs), len(arcs)
        for _ in range(min(_MOST_HALVINGS, (too_many - kept).bit_length())):
            control.report(1.0)
            middle = (kept + too_many) // 2
            if is_narrow(data, _graph(data, strengths, arcs[:middle]), most_cells):
                kept = middle
            else:
                too_many = middle
    warning = Notice(
        "narrowed_graph",
        f"To keep inference exact, {len(arcs) - kept:,} of the {len(arcs):,} arcs found were left out.",
    )
    return _graph(data, strengths, arcs[:kept]), (warning,) if kept < len(arcs) else ()


def is_narrow(data: StateTable, graph: Graph, most_cells: int = MAX_ELIMINATION_CELLS) -> bool:
    """Whether every node can be summed out, for each class, in tables of so many cells in all."""
    sizes, classes = data.sizes.tolist(), 1
    if data.target is not None:
        classes, sizes[data.target] = sizes[data.target], 1
    families = [
        [n for n in (*parents, node) if n != data.target] for node, parents in graph.items() if parents
    ]
    linked = set().union(*families)
    order, cliques = elimination_order(sizes, families, uses=0)
    cells = total_cells(
        sizes, (clique for node, clique in zip(order, cliques, strict=True) if node in linked)
    )
    return cells * classes <= most_cells


def _ranked(data: StateTable, strengths: Strengths) -> list[_Arc]:
    """The strongest first; but arcs that close a loop come last, as only they make a graph wide."""
    arcs = [(parent, child) for child, parents in strengths.items() for parent in parents]
    arcs.sort(key=lambda arc: -strengths[arc[1]][arc[0]])
    trees = DisjointSet(range(len(data.variables)))
    first, last = list[_Arc](), list[_Arc]()
    for parent, child in arcs:
        safe = data.target in (parent, child) or trees.merge(parent, child) or strengths[child][parent] == inf
        (first if safe else last).append((parent, child))
    return first + last


def _graph(data: StateTable, strengths: Strengths, arcs: list[_Arc]) -> Graph:
    graph = unconnected(data)
    for parent, child in sorted(arcs, key=lambda arc: (arc[0] != data.target, -strengths[arc[1]][arc[0]])):
        graph[child] += (parent,)
    return graph
