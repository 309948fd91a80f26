"""How strong each arc is: the mutual information of parent and child, given the child's other parents."""

import numpy as np

from bnserve.core.kernels import Floats, kernel
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.junction_tree import HARD_ROW_STEPS, count_steps, run
from bnserve.inference.exact.propagation import COUNTS, Graph
from bnserve.inference.solver import Solver

_SAMPLE_CELLS = 2**22
_MOST_SAMPLES = 50_000


def arc_strengths(solver: Solver) -> tuple[Floats, bool]:
    """Bits for each arc, child by child, and whether the parents' distribution was exact or sampled."""
    tree, tables = solver.tree, solver.tables
    evidence = Evidence.empty(len(tree.sizes))
    affordable = HARD_ROW_STEPS + 4 * len(tables.values)
    exact = bool(count_steps(tree, tables, evidence, job=COUNTS)[0] <= affordable)
    if not exact:
        draws = min(_MOST_SAMPLES, 1 + _SAMPLE_CELLS // len(tree.sizes))
        evidence = Evidence(solver.draw(evidence, draws, np.random.default_rng(0))[0])
    masses = run(tree, tables, evidence, job=COUNTS).sums[0] / evidence.rows
    nats = np.zeros(len(tree.graph.family_nodes) - len(tree.sizes))
    _add_information(tree.graph, tables.values, masses, nats)
    return np.maximum(nats, 0) / np.log(2), exact


@kernel
def _add_information(graph: Graph, values: Floats, masses: Floats, nats: Floats) -> None:
    """The child's entropy without each parent, less its entropy with them all."""
    for child in range(len(graph.sizes)):
        size, start, end = graph.sizes[child], graph.table_starts[child], graph.table_starts[child + 1]
        weights, entropy = np.empty((end - start) // size), 0.0
        for row in range(len(weights)):
            weights[row] = 0.0
            for cell in range(start + row * size, start + (row + 1) * size):
                weights[row] += masses[cell]
            for cell in range(start + row * size, start + (row + 1) * size):
                if weights[row] > 0 and values[cell] > 0:
                    entropy -= weights[row] * values[cell] * np.log(values[cell])
        stride = len(weights)
        for place in range(graph.family_starts[child], graph.family_starts[child + 1] - 1):
            span, stride = stride, stride // graph.sizes[graph.family_nodes[place]]
            nats[place - child] = -entropy
            for group in range(len(weights) // span * stride):
                first, total = group // stride * span + group % stride, 0.0
                for row in range(first, first + span, stride):
                    total += weights[row]
                for state in range(size):
                    mass = 0.0
                    for row in range(first, first + span, stride):
                        mass += weights[row] * values[start + row * size + state]
                    if mass > 0:
                        nats[place - child] -= mass * np.log(mass / total)
