"""Counts of the joint states of a few nodes: the one pass over the rows that every table and score rests on.

A row's cell is its codes read as the digits of one number. The kernel works that number out for a block of
rows at a time, one column after another, which the processor does for many rows at once.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from bnserve.core.kernels import Codes, Counts, Floats, Ints, kernel
from bnserve.core.limits import MAX_MODEL_CELLS, MAX_TABLE_CELLS, check_table_size
from bnserve.learning.counting.state_table import StateTable

_BLOCK = 2048
_COPIES = 4
_FEW_CELLS = 6


def count_family(data: StateTable, family: Sequence[int]) -> Counts:
    """The counts with one axis a node, over slots: a node's gaps come after its states.

    A family that is too large is refused in the name of its last node.
    """
    nodes = np.array(family, dtype=np.int64)
    shape = data.slots[nodes].tolist()
    check_table_size(data.variables[family[-1]].name, prod(shape))
    return _count_or_weigh(data.codes, data.slots, nodes, data.weights).reshape(shape)


def count_columns(codes: Codes, slots: Sequence[int], weights: Floats | None = None) -> Counts:
    """The counts of unsigned `codes[column, row]`, with one axis a column."""
    if codes.dtype.kind != "u" or len(codes) != len(slots) or (codes.max(axis=1) >= slots).any():
        raise AssertionError("A code is out of range.")
    return _count_or_weigh(codes, np.array(slots), np.arange(len(slots)), weights).reshape(slots)


def table_budget(tables: int, wanted: int = 2**20) -> int:
    """The most cells that a learner may give each of so many tables, and still fit a model's limit."""
    return min(wanted, MAX_TABLE_CELLS, MAX_MODEL_CELLS // (2 * max(tables, 1)))


def cells_of(codes: Codes, slots: Ints, nodes: Sequence[int] | Ints) -> Ints:
    """Each row's place in the flat counts of these nodes."""
    cells = np.zeros(codes.shape[1], np.int64)
    for node in nodes:
        cells *= slots[node]
        cells += codes[node]
    return cells


def _count_or_weigh(codes: Codes, slots: Ints, nodes: Ints, weights: Floats | None) -> Counts:
    if weights is None:
        return _count(codes, slots, nodes)
    return np.bincount(cells_of(codes, slots, nodes), weights, slots[nodes].prod())


@kernel
def _count(codes: Codes, slots: Ints, nodes: Ints) -> Ints:
    rows, size = codes.shape[1], 1
    for node in nodes:
        size *= slots[node]
    # In a small table, neighbouring rows count in separate copies, and so do not wait for each other.
    copies = _COPIES if size > _FEW_CELLS and size * _COPIES <= min(rows // 4, _BLOCK) else 1
    counts = np.zeros(size * copies, np.int64)
    cells = np.empty(min(rows, _BLOCK), np.uint32)
    for first in range(0, rows, _BLOCK):
        block = min(_BLOCK, rows - first)
        for row in range(block):
            cells[row] = row & (copies - 1)
        for node in nodes:
            column, fan_out = codes[node, first : first + block], np.uint32(slots[node])
            for row in range(block):
                cells[row] = cells[row] * fan_out + column[row]
        if size > _FEW_CELLS:
            for row in range(block):
                counts[cells[row]] += 1
            continue
        # A pass for each cell is quicker still, as it compares many rows at a time.
        for cell in range(size):
            total = np.uint32(0)
            for row in range(block):
                total = np.uint32(total + (cells[row] == np.uint32(cell)))
            counts[cell] += total
    for cell in range(size, size * copies):
        counts[cell % size] += counts[cell]
    return counts[:size]
