"""Networks from graphs, with tables estimated from counts."""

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
from bnserve.learning.parameters.backoff import STRENGTHS, estimate, strengths_by_group
from bnserve.learning.parameters.class_backoff import ClassFamily
from bnserve.learning.parameters.left_out import Singles, left_out_prior, mean_log_loss, odds_of
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.results import Fitted
from bnserve.learning.structure import Graph, Structure

_LEFT_OUT_SCORES = 4_000_000
_FEWEST_LEFT_OUT_ROWS = 200
_MOST_LEFT_OUT_ROWS = 2_000


def fit_counted(structure: Structure, options: TableOptions, control: Control) -> Fitted:
    """Equally weighted networks, one for each graph."""
    data, graphs, smoothing = structure.data, structure.graphs, options.smoothing
    check_model_size(sum(count_cells(data, graph) for graph in graphs))
    families = control.map(lambda graph: _class_families(data, graph) if smoothing is None else {}, graphs)
    strength = _best_strength(data, families, control.part(0, 0.7))

    def fit(place: int) -> Member:
        control.report(0.7 + 0.3 * place / len(graphs))
        graph, own = graphs[place], families[place]
        tables = [
            own[node].table(strength) if node in own else counted_table(data, (*graph[node], node), smoothing)
            for node in sorted(graph)
        ]
        return Member(network_of(data, graph, tables), 1 / len(graphs))

    members = tuple(control.map(fit, range(len(graphs))))
    left_out = [node for node in range(len(data.variables)) if node not in graphs[0]]
    shares = {data.variables[node].name: state_shares(data, node) for node in left_out}
    return Fitted(data.variables, members, shares, report=structure.report)


def counted_table(data: StateTable, family: tuple[int, ...], smoothing: float | None) -> Floats:
    sizes = tuple([len(data.variables[node].states) for node in family])
    counts = count_family(data, family)
    by_group = smoothing is None and data.groups is not None
    return estimate(
        counts, sizes, smoothing, strengths_by_group(data, family, counts) if by_group else None
    ).table


def network_of(data: StateTable, graph: Graph, tables: list[Floats]) -> Network:
    """The network of a graph, whose `tables` are in the order of its nodes' numbers."""
    places = {node: place for place, node in enumerate(sorted(graph))}
    return Network(
        tuple([data.variables[node] for node in places]),
        tuple([tuple([places[parent] for parent in graph[node]]) for node in places]),
        tuple(tables),
    )


def count_cells(data: StateTable, graph: Graph) -> int:
    """The cells that a graph's tables would have. A table past the limit is refused."""
    sizes, total = data.sizes.tolist(), 0
    for node, parents in graph.items():
        cells = sizes[node] * prod([sizes[parent] for parent in parents])
        check_table_size(data.variables[node].name, cells)
        total += cells
    return total


def state_shares(data: StateTable, node: int) -> Floats:
    return counted_table(data, (node,), 0.5)


def _class_families(data: StateTable, graph: Graph) -> dict[int, ClassFamily]:
    return {
        node: ClassFamily.count(data, node, parents[1:])
        for node, parents in graph.items()
        if parents and parents[0] == data.target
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
