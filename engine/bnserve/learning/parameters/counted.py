"""Networks from graphs, with tables estimated from counts."""

from dataclasses import replace
from functools import reduce
from math import prod

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.limits import check_model_size, check_table_size
from bnserve.core.model import Member
from bnserve.core.network import Network
from bnserve.learning.control import Control
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.parameters.backoff import STRENGTHS, Estimate, estimate, strengths_by_group
from bnserve.learning.parameters.class_backoff import ClassFamily
from bnserve.learning.parameters.left_out import Singles, left_out_prior, mean_log_loss, odds_of
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.parameters.selective_gaps import mend_tables
from bnserve.learning.results import Fitted
from bnserve.learning.structure import Graph, Structure, parents_by_place

_LEFT_OUT_SCORES = 4_000_000
_FEWEST_LEFT_OUT_ROWS = 200
_MOST_LEFT_OUT_ROWS = 2_000


def fit_counted(structure: Structure, options: TableOptions, control: Control, mend: bool = True) -> Fitted:
    """Equally weighted networks, one for each graph. Without `mend`, gaps may bias their tables."""
    data, graphs, smoothing = structure.data, structure.graphs, options.smoothing
    check_model_size(sum(count_cells(data, graph) for graph in graphs))
    families = control.map(lambda graph: _class_families(data, graph) if smoothing is None else {}, graphs)
    strength = _best_strength(data, families, control.part(0, 0.7))

    def fit(place: int) -> Member:
        done = 0.7 + 0.3 * place / len(graphs)
        control.report(done)
        graph, own, nodes = graphs[place], families[place], sorted(graphs[place])
        others = {
            node: estimate_family(data, (*graph[node], node), smoothing) for node in nodes if node not in own
        }

        def smooth(node: int, counts: Floats) -> Floats:
            if node in own:
                return own[node].with_counts(counts).table(strength)
            return estimate(counts, counts.shape, smoothing, others[node].strengths).table

        tables = [own[node].table(strength) if node in own else others[node].table for node in nodes]
        if mend:
            tables = mend_tables(data, graph, tables, smooth, control.part(done, done), 1 / len(graphs))
        cases = [own[node].experience(strength) if node in own else others[node].experience for node in nodes]
        network = network_of(data, graph, tables, np.concatenate(cases))
        network = replace(network, settled_arcs=structure.settled_arcs, confidence=structure.confidence)
        return Member(network, 1 / len(graphs))

    members = tuple(control.map(fit, range(len(graphs))))
    left_out = [node for node in range(len(data.variables)) if node not in graphs[0]]
    shares = {data.variables[node].name: state_shares(data, node) for node in left_out}
    return Fitted(data.variables, members, shares, report=structure.report)


def network_of(
    data: StateTable, graph: Graph, tables: list[Floats], experience: Floats | None = None
) -> Network:
    """The network of a graph, whose `tables` are in the order of its nodes' numbers."""
    variables = tuple([data.variables[node] for node in sorted(graph)])
    return Network(variables, parents_by_place(graph), tuple(tables), experience=experience)


def count_cells(data: StateTable, graph: Graph) -> int:
    """The cells that a graph's tables would have. A table past the limit is refused."""
    sizes, total = data.sizes.tolist(), 0
    for node, parents in graph.items():
        cells = sizes[node] * prod([sizes[parent] for parent in parents])
        check_table_size(data.variables[node].name, cells)
        total += cells
    return total


def state_shares(data: StateTable, node: int) -> Floats:
    return estimate_family(data, (node,), 0.5).table


def estimate_family(data: StateTable, family: tuple[int, ...], smoothing: float | None) -> Estimate:
    sizes = tuple([len(data.variables[node].states) for node in family])
    if family[-1] in data.experiments:
        data = data.take(np.flatnonzero(data.set_nodes != family[-1]))
    counts = count_family(data, family)
    by_group = smoothing is None and data.groups is not None and data.rows > 0
    return estimate(counts, sizes, smoothing, strengths_by_group(data, family, counts) if by_group else None)


def _class_families(data: StateTable, graph: Graph) -> dict[int, ClassFamily]:
    return {
        node: ClassFamily.count(data, node, parents[1:])
        for node, parents in graph.items()
        if parents and parents[0] == data.target and node not in data.experiments
    }


def _best_strength(data: StateTable, networks: list[dict[int, ClassFamily]], control: Control) -> float:
    """The back-off strength under which the networks' mixture predicts the class of left-out rows best."""
    families = sum(map(len, networks))
    if families == 0:
        return float(STRENGTHS[0])
    rows = _LEFT_OUT_SCORES // (families * int(data.sizes[data.class_node]))
    sample = data.sample(min(max(rows, _FEWEST_LEFT_OUT_ROWS), _MOST_LEFT_OUT_ROWS), control.rng())
    prior = left_out_prior(data, sample)

    def log_joint(place: int) -> Singles:
        control.report(place / len(networks))
        scores = np.tile(prior, (1, len(STRENGTHS), 1, 1))
        for family in networks[place].values():
            family.add_left_out(scores, sample, STRENGTHS)
        return scores

    mixture = reduce(np.logaddexp, control.map(log_joint, range(len(networks))))
    return float(STRENGTHS[mean_log_loss(odds_of(mixture), sample).argmin()])
