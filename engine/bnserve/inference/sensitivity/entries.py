"""The entries of a network's tables as parameters, each of which can move while its row still sums to one.

The rest of the row makes way in proportion, which changes the distribution least (Chan and Darwiche 2002).
Cells are the entries end to end, as the junction tree packs them. The tests' slow twin moves each in turn.
"""

from collections.abc import Sequence

import numpy as np

from bnserve.core.kernels import Floats, Ints, kernel, subkernel
from bnserve.core.network import Variable
from bnserve.inference.exact.junction_tree import JunctionTree

Name = tuple[str, str, dict[str, str]]


def slopes(tree: JunctionTree, values: Floats, alone: Floats, node: int = -1, state: int = 0) -> Floats:
    """From the derivatives by each entry alone, those with the rest of its row making way.

    Where the rest are all zero, they take equal shares. The entries of a row of two are one parameter, so
    only the first gets its slope, or for this `node` only this `state`; the other gets zero.
    """
    if not len(values) == len(alone) == tree.graph.table_starts[-1]:
        raise AssertionError("The derivatives do not fit the tree.")
    return _slopes(tree.graph.sizes, tree.graph.table_starts, values, alone, node, state)


def names_of(variables: Sequence[Variable], tree: JunctionTree, cells: Ints) -> list[Name]:
    """For each cell, its node, its state, and the states of the node's parents."""
    nodes = tree.graph.table_starts.searchsorted(cells, side="right") - 1
    names = []
    for node, place in zip(nodes.tolist(), (cells - tree.graph.table_starts[nodes]).tolist(), strict=True):
        row, state = divmod(place, tree.sizes[node])
        given = []
        for parent in reversed(tree.parents[node]):
            row, own = divmod(row, tree.sizes[parent])
            given.append((variables[parent].name, variables[parent].states[own]))
        names.append((variables[node].name, variables[node].states[state], dict(reversed(given))))
    return names


@kernel
def _slopes(sizes: Ints, starts: Ints, values: Floats, alone: Floats, chosen: int, state: int) -> Floats:
    found = np.zeros(len(values))
    for node, size in enumerate(sizes):
        for start in range(starts[node], starts[node + 1], size):
            if size == 2:
                own = state if node == chosen else 0
                found[start + own] = alone[start + own] - alone[start + 1 - own]
            elif size > 2:
                _row_slopes(values, alone, start, start + size, found)
    return found


@subkernel
def _row_slopes(values: Floats, alone: Floats, start: int, end: int, found: Floats) -> None:
    """The greatest entry is summed apart: it may be so near to one that subtracting it would leave noise."""
    top = start
    for cell in range(start, end):
        top = cell if values[cell] > values[top] else top
    mass = weighted = plain = 0.0
    for cell in range(start, end):
        if cell != top:
            mass += values[cell]
            weighted += values[cell] * alone[cell]
            plain += alone[cell]
    whole = weighted + values[top] * alone[top]
    for cell in range(start, end):
        if cell != top:
            found[cell] = alone[cell] - (whole - values[cell] * alone[cell]) / (
                mass + values[top] - values[cell]
            )
    found[top] = alone[top] - (weighted / mass if mass > 0 else plain / (end - start - 1))
