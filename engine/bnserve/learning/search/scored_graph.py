"""The first and last steps of a search for a best-scoring graph."""

from collections.abc import Sequence
from math import inf, prod

from bnserve.inference.classify.class_scores import MAX_ELIMINATION_CELLS
from bnserve.learning.control import Control
from bnserve.learning.counting.families import table_budget
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.results import Report
from bnserve.learning.search.constraints import Constraints, SearchOptions
from bnserve.learning.search.equivalence import compelled_arcs
from bnserve.learning.search.family_scores import FamilyScores
from bnserve.learning.search.width import narrow_graph
from bnserve.learning.structure import Structure

MOST_REPORTED_ARCS = 200
_MOST_TABLE_CELLS = 2**17
_MOST_PAIR_CELLS = 2**20
_MOST_SEARCHED_CELLS = 2 * 10**8


def family_scores(
    data: StateTable, options: SearchOptions, control: Control, most_cells: int = MAX_ELIMINATION_CELLS
) -> FamilyScores:
    sample = data.sample(min(options.max_rows, _MOST_SEARCHED_CELLS // len(data.variables)), control.rng())
    widest_pair = min(prod(sorted(data.slots.tolist())[-2:]), _MOST_PAIR_CELLS)
    table_cells = table_budget(len(data.variables), min(max(widest_pair, _MOST_TABLE_CELLS), most_cells))
    return FamilyScores(sample, options.score, options.equivalent_rows, table_cells)


def structure_of(
    data: StateTable,
    parents: Sequence[tuple[int, ...]],
    scores: FamilyScores,
    options: SearchOptions,
    found: Report,
    control: Control,
    most_cells: int = MAX_ELIMINATION_CELLS,
) -> Structure:
    """Cut the graph down as the options and exact inference demand, and add its score to the report."""
    constraints = Constraints(data, options)
    required = constraints.required

    def may_turn(parent: int, child: int) -> bool:
        """To set one end of an arc shows which way it points (Hauser and Bühlmann 2012)."""
        return constraints.may_turn(parent, child) and data.experiments.isdisjoint((parent, child))

    # Before any arc is cut, as a cut could leave a collider that the data do not have.
    compelled = compelled_arcs(parents, may_turn)
    if options.blanket_only:
        parents = _blanket(parents, data.class_node, required)
    strengths = {
        node: scores.losses(node, own) | dict.fromkeys(required[node], inf)
        for node, own in enumerate(parents)
    }
    graph, warnings = narrow_graph(data, strengths, control, most_cells)
    names = [variable.name for variable in data.variables]
    arcs = [
        {"parent": names[parent], "child": names[node], "gain": gain}
        for node, own in graph.items()
        for parent, gain in scores.losses(node, own).items()
    ]
    arcs.sort(key=lambda arc: -arc["gain"])  # type: ignore[operator]
    score = sum(scores.of(node, own) for node, own in graph.items())
    report = Report(
        {**found.metrics, "score": score, "rows_searched": scores.data.total},
        found.curves,
        {**found.details, "score": options.score, "strongest_arcs": arcs[:MOST_REPORTED_ARCS]},
        (*found.warnings, *warnings),
    )
    settled = [(names[parent], names[child]) for parent, child in sorted(compelled) if parent in graph[child]]
    classifies = options.puts_class_first or options.blanket_only
    return Structure(data, (graph,), report, None if classifies else tuple(settled))


def _blanket(
    parents: Sequence[tuple[int, ...]], target: int, required: Sequence[tuple[int, ...]]
) -> list[tuple[int, ...]]:
    """The arcs within the class's Markov blanket, and the required ones."""
    blanket = {other for node, own in enumerate(parents) if target in (node, *own) for other in (node, *own)}
    return [
        tuple(parent for parent in own if {node, parent} <= blanket or parent in required[node])
        for node, own in enumerate(parents)
    ]
