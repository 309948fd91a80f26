"""Naive Bayes: the class is the only parent of every feature."""

from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.structure import Structure, unconnected


def learn(data: StateTable, options: TableOptions, control: Control) -> Structure:
    children = {node: (data.class_node,) for node in data.features if node not in data.weak}
    return Structure(data, (unconnected(data) | children,))
