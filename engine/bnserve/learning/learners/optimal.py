"""The best-scoring graph, by dynamic programming over subsets (Silander and Myllymäki 2006)."""

from dataclasses import dataclass
from itertools import chain, combinations
from math import comb, inf

import numpy as np

from bnserve.core.kernels import Codes, Floats, Ints, kernel, starts_of
from bnserve.core.limits import MAX_PARENTS
from bnserve.core.notices import Notice
from bnserve.core.options import option
from bnserve.errors import LimitError
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.learners.bayesian_search import candidate_parents, default_effort
from bnserve.learning.results import Report
from bnserve.learning.search.climbing import Climber, Parents
from bnserve.learning.search.constraints import Constraints, SearchOptions
from bnserve.learning.search.family_scores import FamilyScores
from bnserve.learning.search.scored_graph import family_scores, structure_of
from bnserve.learning.search.screening import most_informative
from bnserve.learning.structure import Structure

MAX_COLUMNS = 26
MAX_FAMILIES = 20_000_000
_SUBSETS_A_STEP = 2**15


@dataclass(frozen=True)
class OptimalOptions(SearchOptions):
    max_parents: int = option(3, "The most parents of one node.", at_least=0, at_most=MAX_PARENTS)
    max_columns: int = option(
        21, "A wider table is cut to its most informative columns. Each one more doubles time and memory.",
        at_least=2, at_most=MAX_COLUMNS,
    )  # fmt: skip


class _OutOfTime(Exception):
    pass


def learn(data: StateTable, options: OptimalOptions, control: Control) -> Structure:
    scores, constraints = family_scores(data, options, control), Constraints(data, options)
    named = set(chain(*options.required))
    keep = [node for node, variable in enumerate(data.variables) if variable.name in named]
    nodes, warnings = most_informative(scores.data, options.max_columns, control.part(0, 0.05), keep)
    candidates = (
        candidate_parents(scores.data, nodes, constraints, control) if len(nodes) <= MAX_COLUMNS else []
    )
    _check_size(nodes, candidates, constraints)
    if scores.data is not data:
        warnings += (
            Notice(
                "sampled_search",
                f"The graph is the best for a sample of {scores.data.total:,.0f} rows; see max_rows.",
            ),
        )
    climbed: list[Parents] = []
    if control.deadline < inf:
        effort = default_effort(scores.data.rows, len(nodes))
        climbed, _ = Climber(scores, constraints, candidates).search(effort, control.part(0.05, 0.1))
    try:
        parents, proven = _best_graph(scores, constraints, nodes, candidates, control.part(0.1, 0.95)), True
    except _OutOfTime:
        parents, proven = climbed, False
        warnings += (
            Notice(
                "not_optimal", "There was no time to find the best graph, so this one is from hill climbing."
            ),
        )
    details = {"optimal": proven, "columns_searched": [data.variables[node].name for node in nodes]}
    found = Report(details=details, warnings=warnings)
    return structure_of(data, parents, scores, options, found, control.part(0.95, 1))


def _check_size(nodes: list[int], candidates: list[Ints], constraints: Constraints) -> None:
    if len(nodes) > MAX_COLUMNS:
        raise LimitError(
            f"The required arcs join {len(nodes):,} columns, but optimal takes {MAX_COLUMNS}. "
            "Use bayesian_search."
        )
    families = sum(
        comb(len(candidates[node]), size)
        for node in nodes
        for size in range(constraints.max_parents - len(constraints.required[node]) + 1)
    )
    if families > MAX_FAMILIES:
        raise LimitError(
            f"There are {families:,} sets of parents to score; the limit is {MAX_FAMILIES:,}. "
            "Lower max_parents or max_columns, or use bayesian_search."
        )


def _best_graph(
    scores: FamilyScores, constraints: Constraints, nodes: list[int], candidates: list[Ints], control: Control
) -> list[Parents]:
    """A set of nodes is a number, with a bit for each of `nodes`."""
    graph = list(constraints.required)
    bits = np.zeros(len(graph), np.int64)
    bits[nodes] = 1 << np.arange(len(nodes))

    def choices_of(place: int) -> tuple[Ints, Floats]:
        node, part = nodes[place], control.part(0.7 * place / len(nodes), 0.7 * (place + 1) / len(nodes))
        return _useful(*_parent_sets(scores, constraints, node, candidates[node], bits, part))

    choices = control.map(choices_of, range(len(nodes)))
    if not choices:
        return graph
    sets, set_scores = (np.concatenate(arrays) for arrays in zip(*choices, strict=True))
    starts = starts_of(len(own) for own, _ in choices)
    best, sinks = np.zeros(1 << len(nodes)), np.zeros(1 << len(nodes), np.uint8)
    for first in range(1, len(best), _SUBSETS_A_STEP):
        _carry_on(control, 0.7 + 0.3 * first / len(best))
        _choose_sinks(sets, set_scores, starts, first, min(first + _SUBSETS_A_STEP, len(best)), best, sinks)
    subset = len(best) - 1
    while subset:
        place = int(sinks[subset])
        subset ^= 1 << place
        chosen = next(each for each in choices[place][0].tolist() if not each & ~subset)
        graph[nodes[place]] = tuple(np.flatnonzero(bits & chosen).tolist())
    return graph


def _parent_sets(
    scores: FamilyScores, constraints: Constraints, node: int, candidates: Ints, bits: Ints, control: Control
) -> tuple[Ints, Floats]:
    """Every set of parents that the node may have, with its score."""
    required = constraints.required[node]
    sets, set_scores = [np.array([bits[list(required)].sum()])], [np.array([scores.of(node, required)])]
    for size in range(min(constraints.max_parents - len(required), len(candidates))):
        for places in combinations(range(len(candidates) - 1), size):
            _carry_on(control, 0.0)
            parents = [*required, *candidates[list(places)].tolist()]
            later = candidates[places[-1] + 1 :] if places else candidates
            sets.append(bits[later] + bits[parents].sum())
            set_scores.append(scores.with_each(node, parents, later))
    return np.concatenate(sets), np.concatenate(set_scores)


def _useful(sets: Ints, scores: Floats) -> tuple[Ints, Floats]:
    """The best first, and none that scores no better than a part of itself."""
    order = np.argsort(-scores.round(7), kind="stable")
    order = order[: _keep_unbeaten(sets, order)]
    return sets[order], scores[order]


def _carry_on(control: Control, fraction: float) -> None:
    control.report(fraction)
    if control.out_of_time():
        raise _OutOfTime


@kernel
def _keep_unbeaten(sets: Ints, order: Ints) -> int:
    """Move to the front of `order` the sets of which no earlier, and so better, set is a part. Count them."""
    kept = 0
    for place in range(len(order)):
        outside, earlier = ~sets[order[place]], kept - 1
        while earlier >= 0 and sets[order[earlier]] & outside:
            earlier -= 1
        if earlier < 0:
            order[kept] = order[place]
            kept += 1
    return kept


@kernel
def _choose_sinks(
    sets: Ints, scores: Floats, starts: Ints, first: int, end: int, best: Floats, sinks: Codes
) -> None:
    """Each subset's best graph ends in some node, which has its best parents among the others."""
    for subset in range(first, end):
        top = -np.inf
        for place in range(len(starts) - 1):
            others = subset & ~(1 << place)
            if others == subset:
                continue
            for choice in range(starts[place], starts[place + 1]):
                if best[others] + scores[choice] <= top + 1e-9:
                    break
                if not sets[choice] & ~others:
                    top, sinks[subset] = best[others] + scores[choice], place
                    break
        best[subset] = top
