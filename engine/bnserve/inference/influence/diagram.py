"""An influence diagram that is ready to be solved for any evidence."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.memory import decision_order, known_parents
from bnserve.core.model import Member, Model
from bnserve.core.network import CERTAIN_CASES, reachable
from bnserve.errors import BnserveError, quote, quote_all
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.propagation import FAMILIES, Tables
from bnserve.inference.influence.strategies import TIE, DiagramPlan, Search, Strategy
from bnserve.inference.mixture import Mixture
from bnserve.inference.questions.conflicts import check_possible

_KEPT_PLANS = 16
_MOST_KEPT_CELLS = 2**14
_LOCAL_OPTIMUM = (
    "These policies are only a local optimum: no change to one of them gains, but a change to several might. "
    "The decisions rely on each other without knowing what the others knew, in too many ways to try."
)

Parents = list[tuple[int, ...]]


class Solution(NamedTuple):
    """`chances[outcome, cell]` is the probability of the lottery's outcome and the cell, given the case."""

    plan: DiagramPlan
    strategy: Strategy
    tables: Tables
    chances: Floats
    expected_utility: float
    steps: float

    @property
    def noise(self) -> float:
        """How far rounding may have moved the expected utility."""
        lottery = self.plan.lottery
        return TIE * min(self.expected_utility - lottery.least, lottery.most - self.expected_utility)


class Diagram:
    def __init__(self, model: Model) -> None:
        self.model, self.network = model, model.members[0].network
        if not self.network.utilities:
            raise BnserveError(
                "The model has no utilities, so there is nothing to decide by. That takes an influence "
                "diagram: a network with decisions, and utilities that say what each outcome is worth."
            )
        self._order, self._known = decision_order(self.network), known_parents(self.network)
        self._plans: dict[tuple[bytes, frozenset[int]], DiagramPlan] = {}

    def names(self, nodes: Sequence[int]) -> list[str]:
        return [self.network.variables[node].name for node in nodes]

    def open_decisions(self, case: Evidence) -> list[int]:
        return [node for node in self._order if case.codes[node, 0] < 0]

    def open_decision(self, case: Evidence, node: int | None) -> int:
        """The node, if it is a decision that is still open; by default the first of those."""
        decisions = self.open_decisions(case)
        if node is None and not decisions:
            raise BnserveError("No decision is open.")
        if node is not None and node not in decisions:
            others = f"Those are {quote_all(self.names(decisions))}." if decisions else "There is none."
            raise BnserveError(
                f"{quote(self.network.variables[node].name)} is not an open decision. {others}"
            )
        return decisions[0] if node is None else node

    def parents(self, case: Evidence) -> Parents:
        """With all that each decision knows. One that the evidence has made depends on nothing."""
        made = {node for node in self._order if case.codes[node, 0] >= 0}
        return [() if node in made else own for node, own in enumerate(self._known)]

    def plan(self, case: Evidence) -> DiagramPlan:
        """Small plans are kept, as making one takes longer than solving it."""
        key = (case.codes >= 0).tobytes(), frozenset(case.log_likelihoods)
        if (plan := self._plans.get(key)) is None:
            plan = self.plan_with(case, self.parents(case))
            if plan.cells[-1].stop <= _MOST_KEPT_CELLS:
                self._plans = dict([*self._plans.items(), (key, plan)][-_KEPT_PLANS:])
        return plan

    def plan_with(self, case: Evidence, parents: Parents) -> DiagramPlan:
        observed, weighed = np.flatnonzero(case.codes >= 0).tolist(), frozenset(case.log_likelihoods)
        decisions = self.open_decisions(case)
        if named := [node for node in self._order if node in weighed]:
            raise BnserveError(
                f"A decision is made or open, and takes no likelihood: {quote_all(self.names(named))}."
            )
        if not reachable(parents, [*observed, *weighed]).isdisjoint(decisions):
            raise self._too_early(parents, [*observed, *weighed], decisions)
        return DiagramPlan(self.network, parents, decisions, frozenset(observed), weighed)

    def solve(self, case: Evidence, plan: DiagramPlan) -> Solution:
        outcomes = plan.outcomes(case)
        search = Search(plan, outcomes)
        strategy = search.best()
        tables = plan.following(strategy.policies)
        done = plan.weigh(tables, outcomes, FAMILIES)
        top = max(done.log_evidence.tolist())
        if top == -np.inf:
            check_possible(self._blank, case, self._blank.marginals(case))
        shares = np.exp(done.log_evidence - top)
        chances = (shares / shares.sum())[:, np.newaxis] * done.sums
        return Solution(plan, strategy, tables, chances, float(plan.lottery.worth(*shares)), search.steps)

    def followed(self) -> Model:
        """The network in which each decision follows its best policy, as found with no evidence."""
        case = Evidence.empty(len(self.network.variables))
        plan, tables, cases = self.plan(case), list(self.network.tables), self.network.cases
        for node, choices in Search(plan, plan.outcomes(case)).best().policies.items():
            made = choices[:, np.newaxis] == np.arange(self.network.sizes[node])
            tables[node] = made.astype(np.float64).reshape(plan.tree.shape(node))
            if cases:
                cases[node] = np.full(len(choices), CERTAIN_CASES)
        experience = np.concatenate(cases, axis=None) if cases else None
        network = replace(
            self.network, parents=tuple(plan.parents), tables=tuple(tables), experience=experience
        )
        return replace(self.model, members=(Member(network),))

    def warnings(self, optimal: bool) -> tuple[str, ...]:
        return self._assumed_order + (() if optimal else (_LOCAL_OPTIMUM,))

    @cached_property
    def _assumed_order(self) -> tuple[str, ...]:
        pairs = zip(self._order, self._order[1:], strict=False)
        if not self.network.remembers or all(
            one in reachable(self.network.parents, [then]) for one, then in pairs
        ):
            return ()
        return (f"No arcs settle the decisions' order. It is taken as {quote_all(self.names(self._order))}.",)

    @cached_property
    def _blank(self) -> Mixture:
        return Mixture(self.model)

    def _too_early(self, parents: Parents, informed: list[int], decisions: list[int]) -> BnserveError:
        ancestries = ((node, reachable(parents, [node])) for node in informed)
        node, above = next((node, above) for node, above in ancestries if not above.isdisjoint(decisions))
        causes = quote_all(self.names([one for one in decisions if one in above]))
        return BnserveError(
            f"{quote(self.network.variables[node].name)} depends on {causes}, so it cannot be known before "
            f"that is decided. Add what was chosen for {causes} to the evidence."
        )
