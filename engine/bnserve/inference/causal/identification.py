"""Whether a graph and its data fix the answer to an intervention. Nodes are numbers, and no table is read.

Where they do, all networks that fit the data agree, so the fitted one gives the answer with its arcs cut, and
no formula for adjustment is needed.
"""

from collections.abc import Collection, Sequence
from functools import cached_property

from bnserve.core.allowance import spend
from bnserve.core.network import reachable

Arc = tuple[int, int]
Parents = Sequence[Sequence[int]]

_STEPS_A_NODE = 200


def doubtful_arcs(
    parents: Parents, unsettled: Collection[Arc], causes: set[int], outcomes: set[int]
) -> list[Arc]:
    """The unsettled arcs at the causes by which an effect might flow to the outcomes (Perković 2020)."""
    may_cause = [[parent for parent in own if parent not in causes] for own in parents]
    for parent, child in unsettled:
        if child not in causes:
            may_cause[parent].append(child)
    upstream = reachable(may_cause, outcomes - causes)
    return sorted(arc for arc in unsettled if not (causes.isdisjoint(arc) or upstream.isdisjoint(arc)))


class HiddenCauses:
    """The algorithms ID and IDC of Shpitser and Pearl (2006), with experiments as in Lee et al. (2019).

    A district is a set of observed nodes that hidden causes tie together. An effect is a product with a
    factor for each district that lies above the outcomes, and is identified if each of those is.
    """

    def __init__(self, parents: Parents, hidden: set[int], experiments: Collection[int]) -> None:
        self._parents, self._hidden = parents, hidden
        observed = set(range(len(parents))) - hidden
        # For each kind of row, the nodes that followed their own tables.
        self._regimes = [observed, *(observed - {node} for node in experiments)]

    def confounders(self, causes: set[int], outcomes: set[int], given: set[int]) -> set[int]:
        """The hidden nodes that leave P(outcomes | do(causes), given) open: none, if it is identified."""
        causes, given = set(causes), set(given)
        while blamed := self._joint_confounders(causes, outcomes | given):
            idle = [node for node in given if self._seeing_is_doing(node, causes, outcomes, given)]
            if not idle:
                break
            causes.update(idle)
            given.difference_update(idle)
        return blamed

    def _joint_confounders(self, causes: set[int], outcomes: set[int]) -> set[int]:
        above = self._ancestry(outcomes, self._regimes[0] - causes)
        left = {node for node in above if self._hidden_above[node]}
        while left:
            district = self._district({min(left)}, above)
            left -= district
            hedges = [self._hedge(district, regime) for regime in self._regimes if district <= regime]
            if all(hedges):
                inside = set().union(*(self._hidden_above[node] for node in district))
                return inside & set().union(*(self._hidden_above[node] for node in hedges[0] - district))
        return set()

    def _hedge(self, district: set[int], among: set[int]) -> set[int]:
        """The larger district from which this one's factor cannot be parted, if there is one."""
        while True:
            tied = self._district(district, among)
            among = self._ancestry(district, tied)
            if among == district:
                return set()
            if among == tied:
                return tied

    def _ancestry(self, nodes: set[int], among: set[int]) -> set[int]:
        return self._reach(self._parents, nodes, among)

    def _district(self, nodes: set[int], among: set[int]) -> set[int]:
        return self._reach(self._ties, nodes, among)

    def _reach(self, links: Parents, nodes: set[int], among: set[int]) -> set[int]:
        """The observed nodes that links lead to, by way of hidden nodes and those `among` these."""
        reached, frontier = set(nodes), nodes
        while frontier:
            spend(_STEPS_A_NODE * len(frontier))
            beyond = {other for node in frontier for other in links[node]} - reached
            frontier = {node for node in beyond if node in among or node in self._hidden}
            reached |= frontier
        return reached - self._hidden

    @cached_property
    def _hidden_above(self) -> list[set[int]]:
        """For each node, the hidden nodes that bear on it by way of no observed one."""
        links = [[parent for parent in own if parent in self._hidden] for own in self._parents]
        return [reachable(links, own) for own in links]

    @cached_property
    def _ties(self) -> Parents:
        """Links both ways between each observed node and the hidden ones above it."""
        ties: list[list[int]] = [[] for _ in self._parents]
        for node in self._regimes[0]:
            for cause in self._hidden_above[node]:
                ties[node].append(cause)
                ties[cause].append(node)
        return ties

    def _seeing_is_doing(self, node: int, causes: set[int], outcomes: set[int], given: set[int]) -> bool:
        """Rule 2 of the do-calculus: no back door is open from the node to the outcomes."""
        spend(_STEPS_A_NODE * len(self._parents))
        cut = [
            [] if child in causes else [parent for parent in own if parent != node]
            for child, own in enumerate(self._parents)
        ]
        # The moral graph of their ancestors, without the nodes that are known.
        links: list[set[int]] = [set() for _ in cut]
        known = (causes | given) - {node}
        for child in reachable(cut, outcomes | given):
            family = {child, *cut[child]} - known
            for member in family:
                links[member] |= family
        return outcomes.isdisjoint(reachable(links, [node]))
