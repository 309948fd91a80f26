"""Naive Bayes: the class is the only parent of every feature."""

from bnserve.control import Control
from bnserve.counting.state_table import StateTable
from bnserve.structure.graphs import Structure, unconnected
from bnserve.table_options import TableOptions


def learn(data: StateTable, options: TableOptions, control: Control) -> Structure:
    children = {node: (data.class_node,) for node in data.features if node not in data.weak}
    return Structure(data, (unconnected(data) | children,))
