"""Bayes-N (Martínez-Morales et al. 2004): parents chosen by local tests, with no global score."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from bnserve.core.limits import MAX_PARENTS
from bnserve.core.options import option
from bnserve.learning.control import Control
from bnserve.learning.counting.families import table_budget
from bnserve.learning.counting.independence import GTest, corrected_level, g_test
from bnserve.learning.counting.information import by_information
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.coarsening import coarsen, usual_bins
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.results import Report
from bnserve.learning.search.named import check_known, check_once
from bnserve.learning.search.scored_graph import MOST_REPORTED_ARCS
from bnserve.learning.search.screening import most_informative
from bnserve.learning.search.width import narrow_graph
from bnserve.learning.structure import Structure

_MOST_FEATURE_CELLS = 2**14
_MOST_CLASS_CELLS = 2**20


@dataclass(frozen=True)
class BayesNOptions(TableOptions):
    alpha: float = option(0.05, "The chance of any false arc, over all the tests.", above=0, at_most=0.999)
    depth: int = option(1, "The most variables in a conditioning set.", at_least=0, at_most=MAX_PARENTS)
    min_gain: float = option(
        5.0, "The share of a node's entropy that a parent must remove, in percent.", at_least=0, at_most=100
    )
    order: tuple[str, ...] = option(
        (), "Columns, causes first. Unlisted features follow, the most informative first, and then the class."
    )
    max_columns: int = option(
        200, "A wider table is cut to its most informative columns.", at_least=2, at_most=5_000
    )
    max_rows: int = option(200_000, "The tests sample a longer table. Tables use all rows.", at_least=100)


def check(options: BayesNOptions, columns: Sequence[str], target: str | None) -> None:
    check_known("order", options.order, columns)
    check_once("order", options.order)


def count_tests(variables: int, depth: int) -> int:
    return sum(max(0, variables - i - j) for i in range(1, variables) for j in range(depth + 1))


def learn(data: StateTable, options: BayesNOptions, control: Control) -> Structure:
    positions, by_class = usual_bins(data)
    data = coarsen(data, positions)
    sample = data.sample(options.max_rows, control.rng())
    nodes, warnings = most_informative(sample, options.max_columns, control)
    order = _ordered(sample, nodes, options.order)
    # Columns that were screened out count too: each had its chance to look informative.
    tests = count_tests(len(data.features) + 1, options.depth)
    chooser = _Chooser(
        sample,
        options,
        corrected_level(options.alpha, tests),
        len(order),
        {node: len(positions[node]) for node in by_class},
    )

    # The class goes first, so that a run that is cut short still gives a classifier.
    turns = sorted(range(len(order)), key=lambda place: order[place] != data.target)

    def parents_at(turn: int) -> dict[int, GTest]:
        control.report(0.9 * (turn / len(turns)) ** 2)
        place = turns[turn]
        return {} if turn and control.out_of_time() else chooser.parents(order[place], order[:place])

    found = dict(
        zip([order[place] for place in turns], control.map(parents_at, range(len(turns))), strict=True)
    )
    strengths = {node: {parent: test.g for parent, test in own.items()} for node, own in found.items()}
    graph, narrowed = narrow_graph(data, strengths, control)
    arcs = [
        _describe(data, parent, node, list(own)[: min(turn, options.depth)], test)
        for node, own in found.items()
        for turn, (parent, test) in enumerate(own.items())
        if parent in graph[node]
    ]
    report = Report(
        {"test_level": chooser.level, "tests": tests},
        details={"tests": arcs[:MOST_REPORTED_ARCS]},
        warnings=(*warnings, *narrowed),
    )
    return Structure(data, (graph,), report)


@dataclass(frozen=True)
class _Chooser:
    data: StateTable
    options: BayesNOptions
    level: float
    tables: int
    cuts_by_class: dict[int, int]

    def parents(self, node: int, candidates: list[int]) -> dict[int, GTest]:
        """Each parent with its test, in the order in which they were added."""
        slots, chosen = self.data.slots, dict[int, GTest]()
        # Any two columns may be linked, however many states they have; further parents must fit less.
        room = table_budget(self.tables) // slots[node]
        most_cells = _MOST_CLASS_CELLS if node == self.data.target else _MOST_FEATURE_CELLS
        tests: dict[int, GTest] = {}
        while len(chosen) < MAX_PARENTS:
            candidates = [other for other in candidates if other not in chosen and slots[other] <= room]
            if len(chosen) <= self.options.depth:
                tests = {other: self._test(node, other, list(chosen)) for other in candidates}
                candidates.sort(key=lambda other: -round(tests[other].g, 7))
            best = next((other for other in candidates if self._passes(tests[other])), None)
            if best is None:
                break
            chosen[best] = tests[best]
            room = most_cells // prod(slots[[node, *chosen]].tolist())
        return chosen

    def _test(self, node: int, other: int, given: list[int]) -> GTest:
        test = g_test(self.data, node, other, given)
        if self.data.target not in (node, other):
            return test
        return test._replace(cuts=self.cuts_by_class.get(node, 0) + self.cuts_by_class.get(other, 0))

    def _passes(self, test: GTest) -> bool:
        return test.gain >= self.options.min_gain and test.corrected_p_value < self.level


def _ordered(data: StateTable, nodes: list[int], names: Sequence[str]) -> list[int]:
    given = {name: place for place, name in enumerate(names)}
    searched = set(nodes)
    order = [node for node in (*by_information(data), data.class_node) if node in searched]
    return sorted(order, key=lambda node: given.get(data.variables[node].name, len(given)))


def _describe(data: StateTable, parent: int, node: int, given: list[int], test: GTest) -> dict[str, Any]:
    return {
        "parent": data.variables[parent].name,
        "child": data.variables[node].name,
        "given": [data.variables[other].name for other in given],
        "g": test.g,
        "degrees_of_freedom": test.freedom,
        "p_value": test.p_value,
        "corrected_p_value": test.corrected_p_value,
        "gain_percent": test.gain,
    }
