"""Mends the tables that counting gets wrong because a parent's gaps depend on its child.

A family is counted on the rows that have all of it. If a test is done mostly on the ill, those rows are not
like the rest: the tables of the test's children, and its own, would describe the tested patients alone. So
such a parent is found by a G test, and a few steps of EM (Lauritzen 1995) bring in the rows that lack it.
They need be few, as P(parent | child) is right from the start, and that is what fills the gaps.
"""

from collections.abc import Callable, Sequence

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.junction_tree import compile_tree, count_steps, pack_tables
from bnserve.inference.exact.propagation import COUNTS
from bnserve.learning.control import Control
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.independence import g_test_of_counts
from bnserve.learning.counting.state_table import StateTable, some_rows
from bnserve.learning.parameters.backoff import without_gaps
from bnserve.learning.parameters.likelihood import Cells, Observed, count_whole_families, expectation
from bnserve.learning.structure import Graph, parents_by_place

_TEST_LEVEL = 0.01
_EM_STEPS = 3
# Of inference, in one step of EM. Beyond it the rows with gaps are sampled.
_MOST_WORK = 2.0**27
_FEWEST_ROWS = 2_000
_MOST_ROWS = 50_000
_PROBED_ROWS = 20


def selective_parents(data: StateTable, graph: Graph) -> set[int]:
    """The nodes whose gaps depend on one of their children."""
    has_gaps = (data.slots > data.sizes).tolist()
    arcs = [(parent, child) for child, parents in graph.items() for parent in parents if has_gaps[parent]]
    found = set()
    for parent, child in arcs:
        if parent in found:
            continue
        # Gaps that depend on a parent of both bias neither table. Mostly that is the first: the class.
        given = [first for first in graph[child][:1] if first in graph[parent] and not has_gaps[first]]
        counts = count_family(data, (*given, parent, child))[..., : data.sizes[child]]
        filled_or_not = np.add.reduceat(counts, [0, data.sizes[parent]], axis=-2)
        if g_test_of_counts(filled_or_not).corrected_p_value < _TEST_LEVEL / len(arcs):
            found.add(parent)
    return found


def mend_tables(
    data: StateTable,
    graph: Graph,
    tables: Sequence[Floats],
    smooth: Callable[[int, Floats], Floats],
    control: Control,
    share: float = 1.0,
) -> list[Floats]:
    """The counted `tables`, in the order of their nodes, with the biased ones estimated again.

    `smooth(node, counts)` makes a table of expected counts. `share` is this graph's part of the work allowed.
    """
    tables, selective = list(tables), selective_parents(data, graph)
    if not selective:
        return tables
    nodes = sorted(graph)
    tree = compile_tree(data.sizes[nodes].tolist(), parents_by_place(graph))
    families = {
        place: (*graph[node], node)
        for place, node in enumerate(nodes)
        if not selective.isdisjoint((*graph[node], node))
    }
    members = sorted({node for family in families.values() for node in family})
    lacking = np.flatnonzero((data.codes[members] == data.sizes[members, np.newaxis]).any(axis=0))

    probed = Observed.of_states(data.take(lacking[:: len(lacking) // _PROBED_ROWS + 1]), nodes)
    work_a_row = count_steps(tree, pack_tables(tree, tables), Evidence(probed.codes), job=COUNTS).mean()
    affordable = int(np.clip(_MOST_WORK * share / max(work_a_row, 1), _FEWEST_ROWS, _MOST_ROWS))
    sample = data.take(lacking[some_rows(len(lacking), affordable, control.rng())])
    observed = Observed.of_states(sample, nodes).collapsed()

    # A family's counts are those of the rows that have it whole, scaled to the sample, and what the sample's
    # other rows are expected to add.
    sampled_share = sample.rows / len(lacking)
    cells = Cells(tree)
    whole_in_sample = cells.tables(count_whole_families(tree, observed))
    counted = {
        place: without_gaps(count_family(data.for_table_of(family[-1]), family), tables[place].shape)
        * sampled_share
        - whole_in_sample[place]
        for place, family in families.items()
    }
    for _ in range(_EM_STEPS):
        control.report(0.0)
        expected = cells.tables(expectation(tree, tables, observed)[1])
        for place, counts in counted.items():
            tables[place] = smooth(nodes[place], np.maximum(counts + expected[place], 0.0))
    return tables
