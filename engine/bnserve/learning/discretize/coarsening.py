"""Fewer bins from a fine grid, for the learners that choose their own."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bnserve.core.kernels import Codes, Counts, Ints, kernel
from bnserve.core.network import Variable
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.binning import numeric_variable
from bnserve.learning.discretize.cuts import usual_positions


def grid_counts(data: StateTable, node: int) -> Counts:
    """`counts[bin, class]` of a numeric node, without its gaps."""
    return count_family(data, (node, data.class_node))[: data.bins(node)]


def usual_bins(data: StateTable) -> tuple[dict[int, Ints], set[int]]:
    """The usual positions of each node that is on a grid, and the nodes whose cuts the class chose."""
    found = {node: usual_positions(grid_counts(data, node)) for node in sorted(data.adjustable)}
    by_class = {node for node, (_, passed) in found.items() if passed}
    return {node: positions for node, (positions, _) in found.items()}, by_class


def coarsen(data: StateTable, positions: Mapping[int, Ints]) -> StateTable:
    """Keep only some cuts of some numeric nodes. Position `i` is the cut between bins `i - 1` and `i`."""
    variables, slots, codes = list(data.variables), data.slots.copy(), data.codes.copy()
    for node, kept in positions.items():
        variables[node] = coarse_variable(variables[node], kept)
        codes[node], slots[node] = merge_bins(data, node, kept, codes[node])
    return replace(data, variables=tuple(variables), codes=codes, slots=slots, adjustable=frozenset())


def merge_bins(data: StateTable, node: int, positions: Ints, codes: Codes) -> tuple[Codes, int]:
    """Some of a node's codes under only these cuts, and how many slots they then have."""
    merged = np.empty_like(codes)
    return merged, _merge_bins(codes, positions, data.bins(node), data.slots[node], merged)


def coarse_variable(variable: Variable, positions: Ints) -> Variable:
    cuts = variable.cuts or ()
    kept = [cuts[position - 1] for position in positions.tolist()]
    return numeric_variable(variable.name, kept, variable.gap_state)


@kernel
def _merge_bins(codes: Codes, positions: Ints, bins: int, slots: int, merged: Codes) -> int:
    new_codes, passed = np.empty(slots, np.int64), 0
    for code in range(slots):
        if code >= bins or (passed < len(positions) and code == positions[passed]):
            passed += 1
        new_codes[code] = passed
    for row in range(len(codes)):
        merged[row] = new_codes[codes[row]]
    return passed + 1
