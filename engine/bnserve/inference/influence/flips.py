"""The least change to one parameter at which another choice becomes the best.

Along one parameter, each strategy's expected utility times P(evidence) is a line, and the best strategy is
on top. Later policies change on the way, so the diagram is solved again where the lines of two best
strategies cross, until no other lies between them (Eisner and Severance 1976).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.junction_tree import check_steps
from bnserve.inference.influence.diagram import Solution
from bnserve.inference.influence.strategies import DiagramPlan, Policies, Search

_STEPS_A_NODE = 5_000

PlanAt = Callable[[float], DiagramPlan]


class _Line(NamedTuple):
    """A strategy that is the best at the share `at` of the way, and its height at the start and the end."""

    at: float
    choice: int
    start: float
    end: float

    def height(self, at: float) -> float:
        return self.start + (self.end - self.start) * at


class FlipFinder:
    """For a decision that observes nothing. `steps` counts the work."""

    def __init__(self, solution: Solution, case: Evidence, decision: int) -> None:
        self._solution, self._decision, self._outcomes = solution, decision, solution.plan.outcomes(case)
        self._choice, self.steps = int(solution.strategy.policies[decision][0]), 0.0
        self._log_evidence = np.logaddexp(*solution.plan.weigh(solution.tables, self._outcomes).log_evidence)

    def flip(self, plan_at: PlanAt, value: float, end: float) -> tuple[float, int] | None:
        """The nearest value towards `end` past which the choice is another, and that choice."""
        own, last = self._solution.strategy.policies, plan_at(end)
        best = self._best(last)
        if all(np.array_equal(best[node], own[node]) for node in own):
            return None
        left, pending = self._line(0.0, own, last), [self._line(1.0, best, last)]
        noise = 10 * self._solution.noise + 1e-11 * abs(pending[0].end - pending[0].start)
        while pending:
            right = pending[-1]
            gain = right.height(right.at) - left.height(right.at)
            if gain <= noise:
                left = left._replace(at=pending.pop().at)
                continue
            loss = max(left.height(left.at) - right.height(left.at), 0.0)
            at = left.at + (right.at - left.at) * loss / (loss + gain)
            needed = value + (end - value) * at
            between = self._line(at, self._best(plan_at(needed)), last)
            if at > left.at and between.height(at) > left.height(at) + noise:
                pending.append(between)
            elif right.choice != self._choice:
                return needed, right.choice
            else:
                left = pending.pop()
        return None

    def _best(self, plan: DiagramPlan) -> Policies:
        search = Search(plan, self._outcomes)
        policies = search.best().policies
        self.steps += 2 * search.steps + _STEPS_A_NODE * len(plan.tree.sizes)  # with the line and the plan
        check_steps(self.steps)
        return policies

    def _line(self, at: float, policies: Policies, last: DiagramPlan) -> _Line:
        start, end = (self._height(plan, policies) for plan in (self._solution.plan, last))
        return _Line(at, int(policies[self._decision][0]), start, end)

    def _height(self, plan: DiagramPlan, policies: Policies) -> float:
        """The gain over the present best, times how much more probable the evidence has become."""
        logs = plan.weigh(plan.following(policies), self._outcomes).log_evidence
        weights = np.exp(logs - self._log_evidence)
        if not weights.any():
            return 0.0
        return float(weights.sum() * (plan.lottery.worth(*weights) - self._solution.expected_utility))
