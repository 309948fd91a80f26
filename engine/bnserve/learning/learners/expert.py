"""A graph that the user gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnserve.core.limits import MAX_PARENTS, MAX_STATES
from bnserve.core.network import Variable
from bnserve.core.notices import Notice
from bnserve.core.options import option
from bnserve.errors import BnserveError, LimitError, quote, quote_all
from bnserve.learning.control import Control
from bnserve.learning.counting.information import MAX_PAIRED_NODES
from bnserve.learning.counting.state_table import StateTable, code_type
from bnserve.learning.discretize.binning import evidence_codes
from bnserve.learning.learner import from_search
from bnserve.learning.parameters.incomplete import AUTHORS_EXPERIENCE, IncompleteOptions, fit_graph, refit
from bnserve.learning.parameters.likelihood import Observed
from bnserve.learning.problem import TrainingProblem
from bnserve.learning.refit import only_network
from bnserve.learning.results import Fitted, Report
from bnserve.learning.search.named import Arcs, check_known, ends_of, parents_of
from bnserve.learning.search.screening import dependences
from bnserve.learning.search.width import is_narrow
from bnserve.learning.structure import Graph, Structure

_RANKING_ROWS = 20_000


@dataclass(frozen=True)
class ExpertOptions(IncompleteOptions):
    arcs: Arcs | None = option(None, "The graph's arcs, each as [parent, child].")
    hidden: dict[str, Any] = option(
        dict, "Nodes that have no column: for each name, its number of states, or their names."
    )
    network: str | None = option(
        None, "A registered network, such as alarm:1, whose graph, states and bins are kept."
    )
    prior_weight: float | None = option(
        None,
        "How many rows each row of that network's tables counts for. By default, as many as it was learnt "
        f"from; or {AUTHORS_EXPERIENCE:g}, if it kept no counts. 0 starts afresh.",
        at_least=0,
        at_most=1e12,
    )


def needed_columns(options: ExpertOptions) -> list[str]:
    return [name for name in ends_of(options.arcs or ()) if name not in options.hidden]


def check(options: ExpertOptions, columns: Sequence[str], target: str | None) -> None:
    if (options.arcs is None) == (options.network is None):
        raise BnserveError("The learner 'expert' needs either arcs or network, and not both.")
    if options.hidden and options.network is not None:
        raise BnserveError("hidden goes with arcs. A network's nodes that have no column are hidden already.")
    if clashes := [name for name in columns if name in options.hidden]:
        raise BnserveError(f"A hidden node has no column, but the table has {quote_all(clashes)}.")
    if options.hidden and options.method == "counts":
        raise BnserveError("Hidden nodes cannot be counted. Set method to em or gradient.")
    for name, states in options.hidden.items():
        _hidden_variable(name, states)
    names = [*columns, *options.hidden]
    check_known("arcs", ends_of(options.arcs or ()), names)
    for name, parents in zip(names, parents_of(options.arcs or (), names), strict=True):
        if len(parents) > MAX_PARENTS:
            raise LimitError(f"Node {quote(name)} has {len(parents)} parents; the limit is {MAX_PARENTS}.")


def learn(problem: TrainingProblem, options: ExpertOptions, control: Control) -> Fitted:
    """Fit tables to the user's arcs, or refit those of the network that the problem starts from."""
    if problem.base is None:
        return from_search(_given_graph, fit_graph)(problem, options, control)
    network, unsettled = only_network(problem.base), problem.base.unsettled_arcs
    if unsettled:  # New tables settle no direction.
        network = replace(network, settled_arcs=tuple(arc for arc in network.arcs if arc not in unsettled))
    codes = evidence_codes(problem.columns, network.variables, problem.rows)
    observed = Observed.of(codes, problem.weights, problem.set_nodes(network.variables, problem.rows))
    return refit(network, options.prior_weight, observed, options, control.step(0.0, 1.0, "tables"))


def _given_graph(data: StateTable, options: ExpertOptions, control: Control) -> Structure:
    hidden = [_hidden_variable(name, states) for name, states in options.hidden.items()]
    names = [variable.name for variable in (*data.variables, *hidden)]
    graph = _strongest_first(data, parents_of(options.arcs or (), names), control)
    data, warnings = _with_hidden(data, hidden), []
    causes = {parent for parent, _ in options.arcs or ()}
    if idle := [name for name in options.hidden if name not in causes]:
        warnings.append(
            Notice(
                "idle_hidden_nodes",
                f"These hidden nodes have no child, so nothing is learnt of them: {quote_all(idle)}.",
            )
        )
    if data.target is not None and names[data.target] not in ends_of(options.arcs or ()):
        warnings.append(
            Notice(
                "unconnected_target",
                "No arc has the target at either end, so the model answers with its prior.",
            )
        )
    if not is_narrow(data, graph):
        warnings.append(
            Notice(
                "dense_graph",
                "The graph is so dense that some answers may be slow, or sampled and not exact.",
            )
        )
    return Structure(data, (graph,), Report(warnings=tuple(warnings)))


def _hidden_variable(name: str, states: Any) -> Variable:
    if type(states) is int and 2 <= states < MAX_STATES:
        states = [f"state{number + 1}" for number in range(states)]
    names = tuple(states) if isinstance(states, list | tuple) else ()
    if not (
        name.strip()
        and all(isinstance(state, str) and state.strip() for state in names)
        and 2 <= len(set(names)) == len(names) < MAX_STATES
    ):
        raise BnserveError(
            f"The hidden node {quote(name)} needs a name, and from 2 to {MAX_STATES - 1:,} states: their "
            f"number, or a list of distinct names. It has {quote(states)}."
        )
    return Variable(name, names)


def _with_hidden(data: StateTable, hidden: list[Variable]) -> StateTable:
    """A hidden node is a column of gaps."""
    if not hidden:
        return data
    sizes = np.array([len(variable.states) for variable in hidden])
    slots = np.append(data.slots, sizes + 1)
    codes = np.empty((len(slots), data.rows), code_type(slots.max()))
    codes[: len(data.codes)], codes[len(data.codes) :] = data.codes, sizes[:, np.newaxis]
    return replace(data, variables=(*data.variables, *hidden), codes=codes, slots=slots)


def _strongest_first(data: StateTable, parents: list[tuple[int, ...]], control: Control) -> Graph:
    """Back-off gives up the last parents first. Hidden nodes, which `data` lacks, come last."""
    families = [(node, *own) for node, own in enumerate(parents) if len(own) > 1]
    nodes = sorted({node for family in families for node in family if node < len(data.variables)})
    places = {node: place for place, node in enumerate(nodes[:MAX_PAIRED_NODES])}
    if not places:
        return dict(enumerate(parents))
    gains = dependences(data.sample(_RANKING_ROWS, control.rng()), list(places), None, control).round(9)

    def rank(node: int, parent: int) -> tuple[bool, float]:
        known = node in places and parent in places
        return parent != data.target, -gains[places[node], places[parent]] if known else np.inf

    return {node: tuple(sorted(own, key=lambda one: rank(node, one))) for node, own in enumerate(parents)}
