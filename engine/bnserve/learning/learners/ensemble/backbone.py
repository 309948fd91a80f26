"""The one network of the ensemble that models the whole table.

It is the picture, and it answers every question that is not about the class. It also speaks for the class
where little is known, as each telling feature has the class for a parent, and so has the table's own
frequencies.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bnserve.core.kernels import Counts, Ints
from bnserve.core.network import Network
from bnserve.learning.control import Control
from bnserve.learning.counting.independence import corrected_level, g_test
from bnserve.learning.counting.information import class_information
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.coarsening import coarsen, grid_counts
from bnserve.learning.discretize.cuts import mdl_positions, quantile_positions
from bnserve.learning.learners import bayesian_search
from bnserve.learning.parameters.counted import fit_counted
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.search.missed_arcs import add_missed_arcs
from bnserve.learning.structure import Structure

_LARGEST_BIN = 0.3
# A value that holds this share of the rows, such as no cigarettes a day, gets a bin of its own.
_COMMON_VALUE = 0.15
_SEARCHED_ROWS = 50_000
_MOST_CLIQUE_CELLS = 2**15
# The chance that any arc from the class is false.
_LEVEL = 0.02
# A telling feature has at least this share of the best one's information.
_TELLING_SHARE = 0.25
_MOST_PARENTS = 4
_RESTARTS = 20


class _ClassFirst(bayesian_search.BayesianSearchOptions):
    """These constraints suit a classifier. They are not what anyone knows of causes."""

    puts_class_first = True


def search_backbone(grid: StateTable, control: Control) -> Structure:
    data = coarsen(grid, {node: _positions(grid_counts(grid, node)) for node in grid.adjustable})
    names = [variable.name for variable in data.variables]
    target = names[data.class_node]
    information = class_information(data, unbiased=True)
    least = _TELLING_SHARE * information[data.features].max(initial=0)
    telling = {node for node in data.features if information[node] >= least and _bears_on_class(data, node)}
    options = _ClassFirst(
        required=tuple((target, names[node]) for node in sorted(telling)),
        tiers=((target,), tuple(name for name in names if name != target)),
        max_rows=_SEARCHED_ROWS,
        max_parents=_MOST_PARENTS,
        restarts=_RESTARTS,
    )
    found = bayesian_search.learn(data, options, control.part(0, 0.8), _MOST_CLIQUE_CELLS)

    graph = dict(found.graphs[0])
    for node, parents in graph.items():
        others = tuple(parent for parent in parents if parent != data.class_node)
        if others != parents and not _bears_on_class(data, node, others):
            # As the last parent, the class is the first that a table backs off from. Other arcs from it
            # go: the graph has seen all the rows, so no held-out row could expose one that is chance.
            graph[node] = (*others, data.class_node) if node in telling else others
    searched = data.sample(_SEARCHED_ROWS, control.rng())
    graph = add_missed_arcs(searched, graph, _MOST_PARENTS, _MOST_CLIQUE_CELLS, control.part(0.8, 1))
    return replace(found, graphs=(graph,))


def fit_backbone(structure: Structure, control: Control, rows: Ints | None = None) -> Network:
    """Its tables from some rows, or from all."""
    if rows is not None:
        structure = replace(structure, data=structure.data.take(rows))
    return fit_counted(structure, TableOptions(), control).members[0].network


def _bears_on_class(data: StateTable, node: int, given: Sequence[int] = ()) -> bool:
    test = g_test(data, node, data.class_node, given)._replace(cuts=data.variables[node].cuts is not None)
    return test.corrected_p_value < corrected_level(_LEVEL, len(data.features))


def _positions(counts: Counts) -> Ints:
    """The cuts that tell the classes apart; and as many more as it takes to describe the column itself."""
    totals = counts.sum(axis=1)
    by_class, passed = mdl_positions(counts)
    common = np.flatnonzero(totals >= _COMMON_VALUE * totals.sum())
    edges = {0, len(totals), *common.tolist(), *(common + 1).tolist(), *(by_class.tolist() if passed else ())}
    spans = list(pairwise(sorted(edges)))
    while spans:
        start, end = spans.pop()
        if end - start > 1 and totals[start:end].sum() > _LARGEST_BIN * totals.sum():
            middle = start + int(quantile_positions(totals[start:end], 2)[0])
            edges.add(middle)
            spans += [(start, middle), (middle, end)]
    return np.array(sorted(edges)[1:-1], np.int64)
