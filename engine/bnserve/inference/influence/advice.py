"""What to choose: each option's expected utility, the best policies, and what follows from them."""

from dataclasses import dataclass

import numpy as np

from bnserve.core.allowance import spend
from bnserve.core.kernels import Floats
from bnserve.errors import LimitError, quote
from bnserve.inference.evidence import Evidence
from bnserve.inference.influence.diagram import Diagram, Solution
from bnserve.inference.influence.strategies import SLIP
from bnserve.inference.questions.queries import Posteriors, by_state

MAX_RULES = 2**16
# What is less probable than this comes about only by a slip.
_NEVER = SLIP * 1e10
_STEPS_A_RULE = 1_000
_SAMPLED = (
    "The diagram is densely connected, so its posteriors are sampled. The policies do not rest on them."
)


@dataclass(slots=True)
class Rule:
    """The `choice` in one situation, how probable that is, and each option's expected utility there."""

    given: dict[str, str]
    choice: str
    probability: float
    options: dict[str, float]


@dataclass(slots=True)
class Policy:
    """`observes` names what is known and of use. There is a rule for each situation that can arise."""

    observes: tuple[str, ...]
    rules: tuple[Rule, ...]


@dataclass(slots=True)
class Payoff:
    mean: float
    variance: float


@dataclass(frozen=True)
class Advice:
    """The best strategy for the decisions that are still open, and its `expected_utility`.

    `options[decision][choice]` is the expected utility of making that choice whatever is seen, while the
    other decisions keep to their policies. `choices` has the decisions whose best choice is the same in every
    situation. `posteriors` and `utilities` hold if the policies are followed. `remembers` says whether each
    decision knew all that earlier ones did. Unless `optimal`, the policies are only a local optimum.
    """

    expected_utility: float
    choices: dict[str, str]
    options: dict[str, dict[str, float]]
    policies: dict[str, Policy]
    utilities: dict[str, Payoff]
    posteriors: Posteriors
    remembers: bool
    optimal: bool
    warnings: tuple[str, ...]


def decide(diagram: Diagram, case: Evidence) -> Advice:
    solution = diagram.solve(case, diagram.plan(case))
    chances = solution.chances.sum(axis=0)
    chances[chances < _NEVER] = 0.0
    choices, options, policies = {}, {}, {}
    for node in solution.plan.decisions:
        variable = diagram.network.variables[node]
        policies[variable.name] = policy = _policy(diagram, solution, chances, node)
        options[variable.name] = {
            state: sum(rule.probability * rule.options[state] for rule in policy.rules)
            for state in variable.states
        }
        if len({rule.choice for rule in policy.rules}) == 1:
            choices[variable.name] = policy.rules[0].choice
    utilities, found = (
        _payoffs(diagram, solution, chances),
        solution.plan.marginals(solution.strategy.policies, case),
    )
    return Advice(
        expected_utility=sum(payoff.mean for payoff in utilities.values()),
        choices=choices,
        options=options,
        policies=policies,
        utilities=utilities,
        posteriors=by_state(diagram.network.variables, found.posteriors[0]),
        remembers=diagram.network.remembers,
        optimal=solution.strategy.optimal,
        warnings=diagram.warnings(solution.strategy.optimal) + ((_SAMPLED,) if found.errors else ()),
    )


def _policy(diagram: Diagram, solution: Solution, chances: Floats, node: int) -> Policy:
    plan, variables = solution.plan, diagram.network.variables
    states, cells = variables[node].states, plan.cells[node]
    situations = chances[cells].reshape(-1, len(states)).sum(axis=1)
    rows = situations.nonzero()[0]
    if len(rows) > MAX_RULES:
        raise LimitError(
            f"The policy of {quote(variables[node].name)} has {len(rows):,} rules, and at most {MAX_RULES:,} "
            "are shown. Give evidence on some of what it observes."
        )
    spend(_STEPS_A_RULE * len(rows))
    worth = plan.lottery.worth(*solution.chances[:, cells].reshape(2, -1, len(states)).take(rows, axis=1))
    observed = [variables[parent] for parent in plan.parents[node]]
    names = tuple([variable.name for variable in observed])
    codes = np.unravel_index(rows, plan.tree.shape(node)[:-1]) if observed else ()
    seen = [[one.states[code] for code in own.tolist()] for one, own in zip(observed, codes, strict=True)]
    columns = solution.strategy.policies[node][rows].tolist(), situations[rows].tolist(), worth.tolist()
    rules = [
        Rule(
            dict(zip(names, given, strict=True)),
            states[choice],
            chance,
            dict(zip(states, values, strict=True)),
        )
        for choice, chance, values, *given in zip(*columns, *seen, strict=True)
    ]
    return Policy(names, tuple(rules))


def _payoffs(diagram: Diagram, solution: Solution, chances: Floats) -> dict[str, Payoff]:
    plan, found = solution.plan, {}
    for utility, cells in zip(plan.utilities, plan.cells[len(plan.parents) :], strict=True):
        values = utility.table.ravel()
        settings = chances[cells].reshape(len(values), -1).sum(axis=1)
        mean = float(settings @ values)
        found[utility.name] = Payoff(mean, float(settings @ (values - mean) ** 2))
    return {utility.name: found[utility.name] for utility in diagram.network.utilities}
