"""The derivatives of a posterior by every table entry, from one inward and one outward pass.

P(evidence) is linear in each entry t = P(x | u), and its derivative is P(x, u, evidence) / t (Darwiche 2003).
So the posteriors of the families hold all the derivatives. Cells are the tables' entries, end to end.
"""

from typing import NamedTuple

import numpy as np

from bnserve.core.kernels import Floats, kernel
from bnserve.errors import LimitError
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.junction_tree import JunctionTree, run
from bnserve.inference.exact.propagation import FAMILIES, Tables

# Stands in for an entry of zero, which has a derivative too, but cannot be divided by.
_NEXT_TO_ZERO = 1e-70


class Derivatives(NamedTuple):
    """By cell, the derivatives of P(state, evidence) and of P(evidence), each divided by P(evidence).

    An entry moves alone here: the rest of its row does not make up for it. Both are zero for a node that is
    an ancestor of neither the evidence nor the target.
    """

    posterior: float
    of_joint: Floats
    of_evidence: Floats


def posterior_derivatives(
    tree: JunctionTree, tables: Tables, case: Evidence, node: int, state: int
) -> Derivatives:
    """For P(node = state | case), where the case is one possible row.

    Raises:
        LimitError: The case is too wide for exact inference.
    """
    if not tables.values.all():
        values = np.where(tables.values > 0, tables.values, _NEXT_TO_ZERO)
        least = np.minimum.reduceat(values, tree.graph.table_starts[:-1])
        tables = Tables(values, np.minimum(tables.floors, least))
    # One row has the state, and the other has all the rest.
    both, logs = case.take([0, 0]), np.zeros((2, tree.sizes[node]))
    logs[0], logs[0, state], logs[1, state] = -np.inf, 0.0, -np.inf
    if node in both.log_likelihoods:
        logs += both.log_likelihoods[node]
    log_joint, families = family_posteriors(
        tree, tables, Evidence(both.codes, {**both.log_likelihoods, node: logs})
    )
    return Derivatives(*_by_entry(log_joint, families, tables.values))


@kernel
def _by_entry(log_joint: Floats, families: Floats, values: Floats) -> tuple[float, Floats, Floats]:
    log_evidence = np.logaddexp(log_joint[0], log_joint[1])
    posterior, rest = np.exp(log_joint[0] - log_evidence), np.exp(log_joint[1] - log_evidence)
    of_joint, of_evidence = np.empty(len(values)), np.empty(len(values))
    for cell in range(len(values)):
        of_joint[cell] = posterior * families[0, cell] / values[cell]
        of_evidence[cell] = of_joint[cell] + rest * families[1, cell] / values[cell]
    return posterior, of_joint, of_evidence


def family_posteriors(tree: JunctionTree, tables: Tables, evidence: Evidence) -> tuple[Floats, Floats]:
    """log P(evidence) by row, and its derivatives by the log of each entry, as `[row, cell]`.

    Raises:
        LimitError: A row is too wide for exact inference.
    """
    done = run(tree, tables, evidence, job=FAMILIES)
    if np.isnan(done.log_evidence).any():
        raise LimitError(
            "Intervals and sensitivities need exact inference, and the network is too densely connected for "
            "that with this evidence."
        )
    return done.log_evidence, done.sums
