"""Tables for a given graph, from rows with gaps or hidden nodes, and on top of a network's own tables.

Where counting would lose rows, the likelihood is climbed instead. With hidden nodes it has several peaks, so
the climb starts from a few random places.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bnserve.core.kernels import UNOBSERVED, Flags, Floats
from bnserve.core.limits import check_model_size
from bnserve.core.model import Member
from bnserve.core.network import Network
from bnserve.core.notices import Notice
from bnserve.core.options import option
from bnserve.errors import LimitError
from bnserve.inference.exact.junction_tree import compile_tree
from bnserve.learning.control import Control
from bnserve.learning.parameters.ascent import Climb, expectation_maximisation, gradient_ascent
from bnserve.learning.parameters.counted import count_cells, fit_counted, network_of
from bnserve.learning.parameters.likelihood import Cells, Likelihood, Observed, count_whole_families
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.results import Fitted, Report
from bnserve.learning.structure import Structure

AUTHORS_EXPERIENCE = 100.0
MAX_PASS_STEPS = 2.0**36
MAX_GRADIENT_CELLS = 2**22
# Past this much inference for one pass over the rows, `auto` counts, if it can.
_CHEAP_PASS_STEPS = 2.0**32
_RESTART_ROWS = 10_000
# Added to a network's own tables, so that a row which they rule out can still be learnt from.
_LEAST_COUNT = 1e-9
_COUNTED = {"method": "counts"}


@dataclass(frozen=True)
class IncompleteOptions(TableOptions):
    method: Literal["auto", "counts", "em", "gradient"] = option(
        "auto", "How the tables are fitted. auto takes em if a parent is hidden or has gaps."
    )
    restarts: int = option(
        4, "Further random starts for hidden nodes. The best fit is kept.", at_least=0, at_most=1_000
    )
    max_steps: int = option(200, "The most steps from one start.", at_least=1, at_most=100_000)
    tolerance: float = option(
        1e-5, "Stop once a step gains less log-likelihood a row than this.", at_least=0, at_most=1
    )


def fit_graph(structure: Structure, options: IncompleteOptions, control: Control) -> Fitted:
    """The tables of one graph over all the nodes."""
    data, (graph,) = structure.data, structure.graphs
    check_model_size(count_cells(data, graph))
    if not _is_counted(options, graph.values(), data.slots > data.sizes):
        cells = Cells(compile_tree(data.sizes.tolist(), [graph[node] for node in sorted(graph)]))
        observed = Observed.of_states(data, sorted(graph))
        likelihood = Likelihood(cells, observed, _flat_prior(cells, options.smoothing))
        if _is_affordable(likelihood, observed, options):
            chances, counts, report = _climb(likelihood, observed, _hidden(observed), options, control)
            report = replace(report, warnings=(*structure.report.warnings, *report.warnings))
            network = network_of(data, graph, cells.tables(chances), cells.reduced(counts))
            return Fitted(data.variables, (Member(network),), report=report)
    counted = replace(structure, report=replace(structure.report, details=_COUNTED))
    return fit_counted(counted, options, control, mend=False)


def refit(
    network: Network, weight: float | None, observed: Observed, options: IncompleteOptions, control: Control
) -> Fitted:
    """Add these rows to what a network knows. Each row of its tables counts as `weight` rows, if given."""
    cells = Cells(compile_tree(network.sizes, network.parents))
    own = np.concatenate(network.tables, axis=None)
    if weight == 0:
        prior = _flat_prior(cells, options.smoothing)
    else:
        cases = _experience(network, cells) if weight is None else weight
        prior = cases * own + (options.smoothing or _LEAST_COUNT)
    counts = count_whole_families(cells.tree, observed) + prior
    chances, report = cells.normalised(counts), Report(details=_COUNTED)
    counted = _is_counted(options, network.parents, observed.codes.min(axis=1) == UNOBSERVED)
    if not counted and _is_affordable(likelihood := Likelihood(cells, observed, prior), observed, options):
        # A hidden node that already bears on a child keeps the meaning of its states.
        blank = [node for node in _hidden(observed) if _bears_on_nothing(network, node)]
        chances, counts, report = _climb(likelihood, observed, blank, options, control, own + _LEAST_COUNT)
    tables = list(cells.tables(chances))
    for node in network.decisions:  # How the rows' decisions were made is no part of a diagram.
        tables[node] = network.tables[node]
    refitted = replace(network, tables=tuple(tables), experience=cells.reduced(counts))
    return Fitted(network.variables, (Member(refitted),), report=report)


def _experience(network: Network, cells: Cells) -> Floats:
    """For each cell, the cases behind its row: those that a learnt network kept, or an author's.

    An editor fills a new table with equal probabilities, and those say next to nothing. But a node with no
    parent may well be a fair coin, if the author has filled in other tables.
    """
    if network.experience is not None:
        return cells.by_context(network.experience)
    even = np.array([np.ptp(table) < 1e-3 for table in network.tables])
    has_parents = np.array([bool(parents) for parents in network.parents])
    unfilled = even.all() | (even & has_parents)
    return cells.by_node(np.where(unfilled, 1.0, AUTHORS_EXPERIENCE).tolist())


def _is_counted(options: IncompleteOptions, parents: Iterable[Sequence[int]], has_gaps: Flags) -> bool:
    """Where only childless nodes have gaps, EM would end at the counts of the rows that have them."""
    if options.method == "auto":
        return not any(has_gaps[parent] for own in parents for parent in own)
    return options.method == "counts"


def _is_affordable(likelihood: Likelihood, observed: Observed, options: IncompleteOptions) -> bool:
    """A fit that is past the limits is refused, unless counting may take its place."""
    has_hidden, cells = bool(_hidden(observed)), len(likelihood.prior)
    if options.method == "auto" and not has_hidden:
        return likelihood.steps <= _CHEAP_PASS_STEPS
    if likelihood.steps > MAX_PASS_STEPS:
        raise LimitError(
            "The graph is too dense to sum out what these rows leave unobserved. Give its nodes fewer "
            "parents or states, or use fewer rows" + ("." if has_hidden else ", or set method to counts.")
        )
    if options.method == "gradient" and cells > MAX_GRADIENT_CELLS:
        raise LimitError(
            f"The tables have {cells:,} cells; gradient ascent takes {MAX_GRADIENT_CELLS:,}. Use em."
        )
    return True


def _climb(
    likelihood: Likelihood,
    observed: Observed,
    blank: list[int],
    options: IncompleteOptions,
    control: Control,
    given: Floats | None = None,
) -> tuple[Floats, Floats, Report]:
    """The best tables, the counts expected under them, and a report.

    It starts from the counts and the `given` tables. The families of the `blank` nodes start at random.
    """
    cells, method = likelihood.cells, "gradient" if options.method == "gradient" else "em"
    ascend = expectation_maximisation if method == "em" else gradient_ascent
    known = likelihood.prior if given is None else cells.normalised(given)
    start = cells.normalised(count_whole_families(cells.tree, observed) + known)

    def climb(on: Likelihood, chances: Floats, part: Control) -> Climb:
        return ascend(on, chances, options.max_steps, options.tolerance, part)

    climbs: list[Climb] = []
    if blank:
        trial = _on_a_sample(likelihood, observed, control.rng())
        for turn in range(starts := options.restarts + 1):
            if turn and control.out_of_time():
                break
            part = control.part(0.8 * turn / starts, 0.8 * (turn + 1) / starts)
            climbs.append(climb(trial, _shaken(cells, start, blank, control.rng(1, turn)), part))
        best = max(climbs, key=lambda each: round(each.curve[-1], 9))
        if trial is not likelihood:
            best = climb(likelihood, best.chances, control.part(0.8, 1))
    else:
        best = climb(likelihood, start, control)
    _, counts = likelihood.evaluate(best.chances, control.part(1, 1))
    return best.chances, counts, _report(best, climbs, method, options.max_steps)


def _report(best: Climb, climbs: list[Climb], method: str, max_steps: int) -> Report:
    warning = Notice(
        "not_converged",
        f"The tables were still improving after {max_steps:,} steps. Raise max_steps to go on.",
    )
    return Report(
        {"steps": len(best.curve) - 1, "final_objective": best.curve[-1]},
        {"objective": best.curve},
        {"method": method, "converged": best.converged, "starts": [climb.curve[-1] for climb in climbs]},
        (warning,) if not best.converged and len(best.curve) > max_steps else (),
    )


def _on_a_sample(likelihood: Likelihood, observed: Observed, random: np.random.Generator) -> Likelihood:
    if likelihood.distinct_rows <= _RESTART_ROWS:
        return likelihood
    rows = random.choice(len(observed.weights), _RESTART_ROWS, replace=False)
    return Likelihood(likelihood.cells, observed.take(rows), likelihood.prior)


def _shaken(cells: Cells, start: Floats, blank: list[int], random: np.random.Generator) -> Floats:
    """Equal tables for a hidden node's states are a fixed point, so its children's tables are drawn."""
    drawn = cells.by_node([not set(blank).isdisjoint(parents) for parents in cells.tree.parents])
    return cells.normalised(start * np.where(drawn, random.gamma(2.0, size=len(start)), 1.0))


def _hidden(observed: Observed) -> list[int]:
    return np.flatnonzero(observed.codes.max(axis=1) == UNOBSERVED).tolist()


def _flat_prior(cells: Cells, smoothing: float | None) -> Floats:
    """By default, one row for each context."""
    return cells.by_node([smoothing or 1 / size for size in cells.tree.sizes])


def _bears_on_nothing(network: Network, node: int) -> bool:
    children = [pair for pair in zip(network.parents, network.tables, strict=True) if node in pair[0]]
    return bool(children) and all(np.ptp(table, axis=own.index(node)).max() < 1e-9 for own, table in children)
