"""The value of information: what it would add to the expected utility to know a node (Howard 1966)."""

from collections.abc import Sequence
from dataclasses import dataclass

from bnserve.core.network import reachable
from bnserve.errors import BnserveError, LimitError, quote_all
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.junction_tree import check_steps
from bnserve.inference.influence.diagram import Diagram, Parents

MAX_CANDIDATES = 1_000
# What a plan costs to make.
_STEPS_A_NODE = 30_000


@dataclass(frozen=True)
class InformationValue:
    """`values[node]`, highest first, is what knowing that node would add to `expected_utility`.

    It would be known at the decisions `known_at[node]`. `together` is the value of knowing all the nodes that
    were named. Unless `optimal`, some of these figures compare local optima.
    """

    expected_utility: float
    values: dict[str, float]
    known_at: dict[str, tuple[str, ...]]
    together: float | None
    remembers: bool
    optimal: bool
    warnings: tuple[str, ...]


def value_of_information(
    diagram: Diagram, case: Evidence, nodes: Sequence[int], before: int | None
) -> InformationValue:
    """With no `nodes`, of each chance node that is not observed."""
    network, decisions = diagram.network, diagram.open_decisions(case)
    if chosen := [node for node in nodes if node in network.decisions]:
        raise BnserveError(
            f"Information is about chance nodes, not decisions: {quote_all(diagram.names(chosen))}."
        )
    if before is not None:
        decisions = decisions[decisions.index(diagram.open_decision(case, before)) :]
    unknown = (
        node for node, code in enumerate(case.codes[:, 0]) if code < 0 and node not in network.decisions
    )
    candidates = list(nodes or unknown)
    if len(candidates) > MAX_CANDIDATES:
        raise LimitError(f"One call weighs at most {MAX_CANDIDATES:,} nodes. Name those that could be known.")
    base = diagram.solve(case, diagram.plan(case))
    steps = float(_STEPS_A_NODE * len(base.plan.tree.sizes) * len(candidates))
    check_steps(steps + base.steps * len(candidates))
    optimal, known_at, gains = base.strategy.optimal, dict[int, list[int]](), []
    for group in [[node] for node in candidates] + [candidates] * (len(nodes) > 1):
        parents, gain = diagram.parents(case), 0.0
        for node in group:
            known_at.setdefault(node, _inform(parents, decisions, node))
        plan = diagram.plan_with(case, parents)
        if list(map(set, plan.parents)) != list(map(set, base.plan.parents)):
            informed = diagram.solve(case, plan)
            optimal, steps = optimal and informed.strategy.optimal, steps + informed.steps
            gain = informed.expected_utility - base.expected_utility
            check_steps(steps)
        gains.append(gain if gain > base.noise else 0.0)
    ranked = sorted(zip(candidates, gains, strict=False), key=lambda pair: -pair[1])
    return InformationValue(
        expected_utility=base.expected_utility,
        values={network.variables[node].name: gain for node, gain in ranked},
        known_at={network.variables[node].name: tuple(diagram.names(known_at[node])) for node, _ in ranked},
        together=gains[-1] if nodes else None,
        remembers=network.remembers,
        optimal=optimal,
        warnings=diagram.warnings(optimal),
    )


def _inform(parents: Parents, decisions: Sequence[int], node: int) -> list[int]:
    """Add an arc from the node to each decision that it does not depend on, and give those."""
    above = reachable(parents, [node])
    informed = [decision for decision in decisions if decision not in above]
    for decision in informed:
        parents[decision] = tuple(dict.fromkeys((*parents[decision], node)))
    return informed
