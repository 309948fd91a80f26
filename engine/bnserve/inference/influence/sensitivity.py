"""What a choice rests on: the parameters that move its lead most, and the changes that would flip it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from bnserve.core.kernels import Floats, Ints
from bnserve.core.network import Utility
from bnserve.errors import BnserveError, quote, quote_all
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.derivatives import posterior_derivatives
from bnserve.inference.influence.diagram import Diagram, Solution
from bnserve.inference.influence.flips import FlipFinder, PlanAt
from bnserve.inference.influence.lottery import LOST, WON
from bnserve.inference.influence.strategies import DiagramPlan
from bnserve.inference.sensitivity.analysis import Parameter, check_settings, moved_parameters
from bnserve.inference.sensitivity.entries import names_of, slopes

_MOST_STEPS = 2.0**29
# How far a utility is moved, in ranges of the sum of all the utilities.
_REACH = 100
_ROUNDING = 1e-11
_CUT_SHORT = "The diagram is large, so only some parameters were searched for a change that flips the choice."


@dataclass(slots=True)
class Flip:
    """Past `needed`, `choice` is the best. The entry is now `value`; a utility's has no `state`."""

    node: str
    state: str | None
    given: dict[str, str]
    value: float
    needed: float
    choice: str


@dataclass(frozen=True)
class DecisionSensitivity:
    """`choice` is the best for `decision`, and its expected utility has a `lead` over that of the `rival`.

    `parameters` move that lead most, if the other decisions keep their policies. `flips` change one
    probability, and `utility_flips` one utility, the least change first; there the policies adapt.
    `exact` is false if some were not searched for, or the policies are only a local optimum.
    """

    decision: str
    choice: str
    rival: str
    lead: float
    spread: float
    parameters: tuple[Parameter, ...]
    flips: tuple[Flip, ...]
    utility_flips: tuple[Flip, ...]
    exact: bool
    warnings: tuple[str, ...]


class _Option(NamedTuple):
    """A choice's expected utility, and by cell its derivatives and those of the log of P(evidence)."""

    worth: float
    derivatives: Floats
    evidence_slopes: Floats


class _Entry(NamedTuple):
    """One parameter, and the two ends to which it may move."""

    name: tuple[str, str | None, dict[str, str]]
    value: float
    ends: tuple[float, float]
    plan_at: PlanAt


def decision_sensitivity(
    diagram: Diagram, case: Evidence, node: int | None, spread: float, limit: int
) -> DecisionSensitivity:
    check_settings(None, spread, limit)
    decision, plan = diagram.open_decision(case, node), diagram.plan(case)
    variable = diagram.network.variables[decision]
    if seen := quote_all(diagram.names(plan.parents[decision])):
        raise BnserveError(
            f"The best choice for {quote(variable.name)} depends on {seen}. Add that to the evidence."
        )
    if len(variable.states) == 1:
        raise BnserveError(f"{quote(variable.name)} has only one option, so nothing can change the choice.")
    solution = diagram.solve(case, plan)
    options = [_option(solution, case, decision, choice) for choice in range(len(variable.states))]
    choice = int(solution.strategy.policies[decision][0])
    rival = max(
        (other for other in range(len(options)) if other != choice), key=lambda one: options[one].worth
    )
    lead = max(options[choice].worth - options[rival].worth, 0.0)

    cells, derivatives = (
        _free_cells(diagram, plan, case),
        options[choice].derivatives - options[rival].derivatives,
    )
    cells = cells[np.argsort(-np.abs(derivatives[cells]), kind="stable")]
    noise = _ROUNDING * (np.abs(options[choice].derivatives) + abs(options[choice].worth))
    top = cells[np.abs(derivatives[cells]) > noise[cells]][:limit]
    figures = solution.tables.values[top], derivatives[top], options[choice].evidence_slopes[top]
    parameters = moved_parameters(names_of(diagram.network.variables, plan.tree, top), *figures, lead, spread)

    flips, all_chances = _flips(diagram, solution, case, decision, _chances(diagram, plan, cells))
    utility_flips, all_utilities = _flips(diagram, solution, case, decision, _utilities(diagram, plan))
    is_complete = all_chances and all_utilities
    return DecisionSensitivity(
        decision=variable.name,
        choice=variable.states[choice],
        rival=variable.states[rival],
        lead=lead,
        spread=spread,
        parameters=parameters,
        flips=tuple(flips[:limit]),
        utility_flips=tuple(utility_flips[:limit]),
        exact=is_complete and solution.strategy.optimal,
        warnings=diagram.warnings(solution.strategy.optimal) + (() if is_complete else (_CUT_SHORT,)),
    )


def _option(solution: Solution, case: Evidence, decision: int, choice: int) -> _Option:
    plan, lottery = solution.plan, solution.plan.lottery
    tables = plan.following(solution.strategy.policies | {decision: np.array([choice])})
    # The rarer outcome has the more digits.
    is_low = solution.expected_utility - lottery.least < lottery.most - solution.expected_utility
    outcome, start, end = (
        (WON, lottery.least, lottery.most) if is_low else (LOST, lottery.most, lottery.least)
    )
    found = posterior_derivatives(plan.tree, tables, plan.extended(case), len(plan.tree.sizes) - 1, outcome)
    joint, evidence = (
        slopes(plan.tree, tables.values, alone) for alone in (found.of_joint, found.of_evidence)
    )
    derivatives = (end - start) * (joint - found.posterior * evidence)
    return _Option(start + (end - start) * found.posterior, derivatives, evidence)


def _free_cells(diagram: Diagram, plan: DiagramPlan, case: Evidence) -> Ints:
    """The probabilities that may matter. The two of a row of two are one parameter."""
    bearing = plan.tree.ancestry([len(plan.tree.sizes) - 1, *case.informed(0)])
    cells = [
        np.arange(plan.cells[node].start, plan.cells[node].stop, 2 if size == 2 else 1)
        for node, size in enumerate(diagram.network.sizes)
        if node in bearing and size > 1 and node not in diagram.network.decisions
    ]
    return np.concatenate([np.empty(0, np.int64), *cells])


def _flips(
    diagram: Diagram, solution: Solution, case: Evidence, decision: int, entries: Iterator[_Entry]
) -> tuple[list[Flip], bool]:
    """The least change first, and whether all the entries were searched."""
    finder, flips, states = (
        FlipFinder(solution, case, decision),
        [],
        diagram.network.variables[decision].states,
    )
    while finder.steps < _MOST_STEPS and (entry := next(entries, None)):
        for end in entry.ends:
            if end != entry.value and (found := finder.flip(entry.plan_at, entry.value, end)):
                flips.append(Flip(*entry.name, entry.value, found[0], states[found[1]]))
    return sorted(flips, key=lambda flip: abs(flip.needed - flip.value)), next(entries, None) is None


def _chances(diagram: Diagram, plan: DiagramPlan, cells: Ints) -> Iterator[_Entry]:
    network = diagram.network
    for cell in cells:
        (name,) = names_of(network.variables, plan.tree, np.array([cell]))
        node = network.index[name[0]]
        table, place = network.tables[node], int(cell) - plan.cells[node].start
        yield _Entry(
            name, float(table.flat[place]), (0.0, 1.0), partial(_with_chance, plan, node, table, place)
        )


def _with_chance(plan: DiagramPlan, node: int, table: Floats, place: int, value: float) -> DiagramPlan:
    """The rest of the row makes way in proportion, or equally if it is all zeros."""
    rows = table.reshape(-1, table.shape[-1]).copy()
    row, state = divmod(place, table.shape[-1])
    is_other = np.arange(table.shape[-1]) != state
    rest = rows[row] * is_other if rows[row, is_other].any() else is_other * 1.0
    rows[row] = np.where(is_other, (1 - value) * rest / rest.sum(), value)
    return plan.with_table(node, rows)


def _utilities(diagram: Diagram, plan: DiagramPlan) -> Iterator[_Entry]:
    reach = _REACH * (plan.lottery.most - plan.lottery.least or 1.0)
    for utility in diagram.network.utilities:
        parents = [diagram.network.variables[parent] for parent in utility.parents]
        for place, states in enumerate(product(*(parent.states for parent in parents))):
            given = {parent.name: state for parent, state in zip(parents, states, strict=True)}
            value, plan_at = float(utility.table.flat[place]), partial(_with_worth, plan, utility, place)
            yield _Entry((utility.name, None, given), value, (value - reach, value + reach), plan_at)


def _with_worth(plan: DiagramPlan, utility: Utility, place: int, value: float) -> DiagramPlan:
    table = utility.table.copy()
    table.flat[place] = value
    return plan.with_utility(replace(utility, table=table))
