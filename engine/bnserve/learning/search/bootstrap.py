"""How sure each arc is: the share of resamples whose search finds it (Friedman, Goldszmidt and Wyner 1999).

A resample gives each row a weight, the number of times that it was drawn. A group is drawn whole. A
direction counts for a resample only if that graph's equivalence class settles it.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from bnserve.core.network import ArcConfidence
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.results import Report
from bnserve.learning.search.constraints import Constraints, SearchOptions
from bnserve.learning.search.scored_graph import family_scores, structure_of
from bnserve.learning.structure import Structure

Search = Callable[[StateTable, Any, Control], Structure]
Arc = tuple[int, int]

# An arc that the graph lacks is reported from this confidence on.
_WORTH_TELLING = 0.1
_FIRST_SEARCH_TIME = 0.3


def with_bootstrap(search: Search, search_resample: Search) -> Search:
    """The same search, which follows the options `bootstrap` and `averaged`."""

    def learn(data: StateTable, options: SearchOptions, control: Control) -> Structure:
        if not options.bootstrap:
            return search(data, options, control)
        first = 1 / (options.bootstrap + 1)
        found = search(data, options, control.part(0, first).with_time_share(_FIRST_SEARCH_TIME))
        tally = _Tally(data, _search_resamples(search_resample, data, options, control.part(first, 1)))
        if options.averaged and tally.resamples:
            scores, kept = family_scores(data, options, control), Report(warnings=found.report.warnings)
            parents = _averaged(tally, Constraints(data, options), options.min_confidence, scores.fits)
            found = structure_of(data, parents, scores, options, kept, control.part(1, 1))
        report = replace(found.report, metrics={**found.report.metrics, "resamples": tally.resamples})
        arcs = {(parent, child) for child, parents in found.graphs[0].items() for parent in parents}
        return replace(found, report=report, confidence=tally.confidences(arcs))

    return learn


def for_trials(options: SearchOptions) -> SearchOptions:
    """Resamples that only describe the graph change no prediction, so folds do without them."""
    return options if options.averaged else replace(options, bootstrap=0)


def resample(data: StateTable, rng: np.random.Generator) -> StateTable:
    weights = data.row_weights
    if data.tallied:
        cases = np.ceil(weights)
        drawn = rng.multinomial(int(cases.sum()), cases / cases.sum()) / cases
    else:
        units = np.arange(data.rows) if data.groups is None else np.unique_inverse(data.groups)[1]
        count = int(units.max()) + 1
        drawn = np.bincount(rng.integers(count, size=count), minlength=count)[units].astype(np.float64)
    rows = np.flatnonzero(drawn)
    return replace(data.take(rows), weights=(weights * drawn)[rows])


class _Tally:
    """In how many resamples each pair of nodes is `linked`, and each direction is `settled`."""

    def __init__(self, data: StateTable, found: Sequence[tuple[list[Arc], list[Arc]]]) -> None:
        self.names, self.resamples = [variable.name for variable in data.variables], len(found)
        self.linked = Counter(ends for arcs, _ in found for arc in arcs for ends in (arc, arc[::-1]))
        self.settled = Counter(arc for _, settled in found for arc in settled)

    def confidence(self, arc: Arc) -> float:
        return self.linked[arc] / self.resamples

    def direction(self, arc: Arc) -> float:
        return 0.5 + (self.settled[arc] - self.settled[arc[::-1]]) / max(self.linked[arc], 1) / 2

    def confidences(self, arcs: set[Arc]) -> tuple[ArcConfidence, ...]:
        """Of the graph's arcs, and of others that were often found, each in its usual direction."""
        if not self.resamples:
            return ()
        others = {
            arc
            for arc in self.linked
            if self.confidence(arc) >= _WORTH_TELLING and arcs.isdisjoint((arc, arc[::-1]))
            if (self.direction(arc), arc[1]) > (0.5, arc[0])
        }
        return tuple(
            ArcConfidence(self.names[arc[0]], self.names[arc[1]], self.confidence(arc), self.direction(arc))
            for arc in sorted(arcs | others, key=lambda arc: (-self.linked[arc], arc))
        )


def _search_resamples(
    search: Search, data: StateTable, options: SearchOptions, control: Control
) -> list[tuple[list[Arc], list[Arc]]]:
    """Each resample's arcs, and those of them that are settled. One that time cut short does not count."""
    nodes = {variable.name: node for node, variable in enumerate(data.variables)}

    def search_one(number: int) -> tuple[list[Arc], list[Arc]] | None:
        if control.out_of_time():
            return None
        part, rng = (
            control.part(number / options.bootstrap, (number + 1) / options.bootstrap),
            control.rng(2, number),
        )
        found = search(resample(data, rng), options, replace(part, threads=1, seed=int(rng.integers(2**32))))
        arcs = [(parent, child) for child, parents in found.graphs[0].items() for parent in parents]
        settled = [(nodes[parent], nodes[child]) for parent, child in found.settled_arcs or ()]
        return None if control.out_of_time() else (arcs, settled)

    return [found for found in control.map(search_one, range(options.bootstrap)) if found is not None]


def _averaged(
    tally: _Tally, constraints: Constraints, least: float, fits: Callable[[int, Sequence[int]], bool]
) -> list[tuple[int, ...]]:
    """The links with enough confidence, directed so that they form no cycle.

    As in Dor and Tarsi (1992), the node that best suits being last takes its remaining neighbours for
    parents, and leaves. It suits badly if resamples point away from it, or lack the colliders it would make.
    """
    neighbours: dict[int, set[int]] = {node: set() for node in range(len(tally.names))}
    required = [(parent, child) for child, own in enumerate(constraints.required) for parent in own]
    for one, other in [*required, *(arc for arc in tally.linked if tally.confidence(arc) >= least)]:
        neighbours[one].add(other)
        neighbours[other].add(one)

    def objections(node: int) -> tuple[int, int, float]:
        own = sorted(neighbours[node])
        against = sum(tally.settled[node, other] for other in own) + sum(
            min(tally.linked[one, node] - tally.settled[one, node] for one in pair)
            for pair in combinations(own, 2)
            if pair[0] not in neighbours[pair[1]]
        )
        is_needed_by = sum(node in constraints.required[other] for other in own)
        return is_needed_by, sum(not constraints.may_turn(node, other) for other in own), against

    parents, waiting = list(constraints.required), {node: objections(node) for node in neighbours}
    while waiting:
        node = min(waiting, key=waiting.__getitem__)
        del waiting[node]
        for parent in sorted(
            neighbours[node] - set(parents[node]), key=lambda one: (-tally.linked[one, node], one)
        ):
            more = (*parents[node], parent)
            if (
                constraints.may_turn(node, parent)
                and len(more) <= constraints.max_parents
                and fits(node, more)
            ):
                parents[node] = more
        for other in neighbours[node]:
            neighbours[other].remove(node)
        waiting |= {other: objections(other) for other in neighbours[node]}
    return parents
