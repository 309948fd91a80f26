"""What each decision needs to know, and in which order the decisions can be solved.

An observation is dropped if, given the others, it tells nothing of the utilities that the decision can
change. A decision relies on another if that one's policy bears on those utilities, given what it observes.
Where reliance has no cycle, one sweep finds the best strategy (Lauritzen and Nilsson 2001; Koller and Milch
2003). Both are read off one run of Bayes-ball (Shachter 1998).
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from bnserve.core.allowance import spend
from bnserve.core.network import reachable

_STEPS_A_NODE = 300

Stages = list[list[int]]


class Schedule(NamedTuple):
    """The decisions of a stage rely only on those solved before, so they can be solved together.

    Where some rely on each other, the `later` stages can be solved once the `guessed` policies are fixed.
    """

    first: Stages
    guessed: list[int]
    later: Stages


class Requisites:
    """Of a graph whose last nodes, from `first_utility` on, are the utilities. `decisions` are in order.

    `parents` ends up without the observations that are of no use, and without those in the evidence.
    """

    def __init__(
        self,
        parents: Sequence[Sequence[int]],
        first_utility: int,
        decisions: Sequence[int],
        observed: Collection[int],
        weighed: Collection[int],
    ) -> None:
        self.parents = [tuple(own) for own in parents]
        self._first_utility, self._observed, self._weighed = first_utility, observed, weighed
        self._children: list[set[int]] = [set() for _ in parents]
        for node, own in enumerate(parents):
            for parent in own:
                self._children[parent].add(node)
        self._relies_on: dict[int, set[int]] = {}
        while sum(map(self._reduce, reversed(decisions))):
            pass

    def schedule(self, policies: Callable[[int], float]) -> Schedule:
        """`policies` measures how many a decision has; those with the fewest are guessed."""
        plan, waiting = Schedule([], [], []), list(self._relies_on)
        while waiting:
            if ready := [node for node in waiting if self._relies_on[node].isdisjoint(waiting)]:
                (plan.later if plan.guessed else plan.first).append(ready)
            else:
                links = {node: self._relies_on[node].intersection(waiting) for node in waiting}
                ready = [
                    min((node for node in waiting if node in reachable(links, links[node])), key=policies)
                ]
                plan.guessed.extend(ready)
            waiting = [node for node in waiting if node not in ready]
        return plan

    def _reduce(self, decision: int) -> int:
        """Drop the decision's needless observations, and give their number."""
        spend(_STEPS_A_NODE * len(self.parents))
        known = self.parents[decision]
        utilities = [node for node in reachable(self._children, [decision]) if node >= self._first_utility]
        visited, self._relies_on[decision] = self._bounce(utilities, {decision, *known, *self._observed})
        self._relies_on[decision].discard(decision)
        needless = {node for node in known if node not in visited or node in self._observed}
        self.parents[decision] = tuple(node for node in known if node not in needless)
        for node in needless:
            self._children[node].remove(decision)
        return len(needless)

    def _bounce(self, starts: list[int], given: set[int]) -> tuple[set[int], set[int]]:
        """The nodes that the ball visits, and those whose tables matter."""
        visited, went_up, went_down = set[int](), set[int](), set[int]()
        balls = [(node, True) for node in starts]
        while balls:
            node, from_child = balls.pop()
            visited.add(node)
            # A likelihood is an observed child, which sends the ball straight back.
            goes_up = not from_child if node in given else from_child or node in self._weighed
            if goes_up and node not in went_up:
                went_up.add(node)
                balls += [(parent, True) for parent in self.parents[node]]
            if node not in given and node not in went_down:
                went_down.add(node)
                balls += [(child, False) for child in self._children[node]]
        return visited, went_up
