"""Search for a well-scoring graph by hill climbing (Heckerman, Geiger and Chickering 1995)."""

from dataclasses import dataclass, replace

import numpy as np

from bnserve.core.kernels import Ints
from bnserve.core.options import option
from bnserve.inference.classify.class_scores import MAX_ELIMINATION_CELLS
from bnserve.learning.control import Control
from bnserve.learning.counting.information import MAX_PAIRED_NODES
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.results import Report
from bnserve.learning.search.climbing import Climber, Effort
from bnserve.learning.search.constraints import Constraints, SearchOptions
from bnserve.learning.search.scored_graph import family_scores, structure_of
from bnserve.learning.search.screening import dependences, most_informative
from bnserve.learning.structure import Structure

# Up to this many nodes, any node may be the parent of any other.
_FEW_NODES = 250
_CANDIDATE_ARCS = 50_000
_RESTARTS_A_NODE = 6
_RESTART_WORK_A_PAIR = 9
_LEAST_RESTART_WORK = 3e7
_MOST_RESTART_WORK = 1.5e9


@dataclass(frozen=True)
class BayesianSearchOptions(SearchOptions):
    tabu: int = option(
        5, "Moves that may lose before a climb ends; a move stays tabu as long.", at_least=0, at_most=1000
    )
    restarts: int | None = option(
        None, "Climbs from a shaken copy of a good graph. By default, as many as are cheap.",
        at_least=0, at_most=100_000,
    )  # fmt: skip


def learn(
    data: StateTable,
    options: BayesianSearchOptions,
    control: Control,
    most_cells: int = MAX_ELIMINATION_CELLS,
    work_share: float = 1.0,
) -> Structure:
    """`most_cells` bounds the graph's width: the cells that it takes to sum out every node.

    Restarts get the `work_share` of their usual work, unless the options count them.
    """
    scores, constraints = family_scores(data, options, control, most_cells), Constraints(data, options)
    nodes, warnings = most_informative(scores.data, MAX_PAIRED_NODES + 1, control.part(0, 0.05))
    candidates = candidate_parents(scores.data, nodes, constraints, control.part(0.05, 0.15))
    effort = default_effort(scores.data.rows, len(nodes), options.tabu)
    effort = replace(effort, work=effort.work * work_share)
    if options.restarts is not None:
        effort = Effort(options.tabu, options.restarts)
    parents, curve = Climber(scores, constraints, candidates).search(effort, control.part(0.15, 0.95))
    found = Report({"restarts": len(curve[1:])}, {"best_score": curve}, warnings=warnings)
    return structure_of(data, parents, scores, options, found, control.part(0.95, 1), most_cells)


def learn_resample(data: StateTable, options: BayesianSearchOptions, control: Control) -> Structure:
    """Averaging over resamples makes up for much of what fewer restarts miss."""
    return learn(data, options, control, work_share=1 / 3)


def default_effort(rows: int, nodes: int, tabu: int = BayesianSearchOptions.tabu) -> Effort:
    work = min(max(_RESTART_WORK_A_PAIR * rows * nodes**2, _LEAST_RESTART_WORK), _MOST_RESTART_WORK)
    return Effort(tabu, _RESTARTS_A_NODE * nodes, work)


def candidate_parents(
    data: StateTable, nodes: list[int], constraints: Constraints, control: Control
) -> list[Ints]:
    """Among `nodes`: all that the constraints allow or, if they are many, each node's closest partners."""
    searched = np.zeros(len(data.variables), np.bool_)
    searched[nodes] = True
    partners = _partners(data, nodes, control) if len(nodes) > _FEW_NODES else {}
    candidates = []
    for node, is_searched in enumerate(searched.tolist()):
        among = searched & is_searched
        if node in partners:
            among = np.bincount(partners[node], minlength=len(searched)) > 0
        candidates.append(constraints.open_parents(node, among))
    return candidates


def _partners(data: StateTable, nodes: list[int], control: Control) -> dict[int, list[int]]:
    """Partnership is mutual, so that every arc can be reversed. The class may be linked with any node."""
    count = _CANDIDATE_ARCS // len(nodes)
    partners: dict[int, list[int]] = {node: [] if data.target is None else [data.target] for node in nodes}
    for node, row in zip(nodes, dependences(data, nodes, None, control), strict=True):
        for place in np.argpartition(-row, count)[:count].tolist():
            partners[node].append(nodes[place])
            partners[nodes[place]].append(node)
    return {node: own for node, own in partners.items() if node != data.target}
