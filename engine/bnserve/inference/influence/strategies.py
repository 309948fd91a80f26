"""The best strategy of an influence diagram, by passes of the junction tree.

A policy is a decision's table. One pass gives the odds of winning the lottery for every choice in every
situation, and the best policy takes the highest in each (Lauritzen and Nilsson 2001). Its slow twin tries
every strategy on the whole joint table, in the tests' `strategies.py`.
"""

import math
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import product
from typing import NamedTuple

import numpy as np

from bnserve.core.kernels import UNOBSERVED, Floats, Ints
from bnserve.core.limits import MAX_TABLE_CELLS, check_model_size
from bnserve.core.network import Network, Utility
from bnserve.errors import LimitError, quote
from bnserve.inference.evidence import Columns, Evidence
from bnserve.inference.exact.junction_tree import Pass, check_steps, pack_tables, run
from bnserve.inference.exact.propagation import FAMILIES, HIGHEST_FLOOR, POSTERIORS, Tables
from bnserve.inference.influence.lottery import LOST, WON, chain_order, lottery_of
from bnserve.inference.influence.relevance import Requisites, Stages
from bnserve.inference.solver import Marginals, Solver

# The chance of each choice that a policy does not make. It changes no sum, but lets a pass weigh that choice.
SLIP = 1e-50
TIE = 1e-11
_MOST_TRIAL_STEPS = 2.0**27
_STEPS_A_PASS = 50_000
_RESTARTS = 8

Policies = dict[int, Ints]


class Strategy(NamedTuple):
    """`policies[decision][row]` is a choice, for each row of its table. Unless `optimal`, a local optimum."""

    policies: Policies
    optimal: bool


class DiagramPlan:
    """A diagram compiled for evidence on certain nodes: its own nodes, and then the lottery's.

    `decisions` are those still open, in order. `parents` say what each of them knows.
    """

    def __init__(
        self,
        network: Network,
        parents: Sequence[Sequence[int]],
        decisions: Sequence[int],
        observed: frozenset[int],
        weighed: frozenset[int],
    ) -> None:
        count, self.decisions = len(parents), decisions
        families = [*parents, *(utility.parents for utility in network.utilities)]
        relevance = Requisites(families, count, decisions, observed, weighed)
        self.parents = relevance.parents[:count]
        self._own = list(network.tables)
        for node in network.decisions:
            shape = [network.sizes[one] for one in (*self.parents[node], node)]
            _check_policy(network, node, shape)
            self._own[node] = np.broadcast_to(1 / shape[-1], shape)
        self.utilities = [network.utilities[place] for place in chain_order(relevance.parents, count)]
        check_model_size(
            sum(one.size for one in self._own) + sum(4 * one.table.size for one in self.utilities)
        )
        chain = [(*one.parents, count + place - 1) for place, one in enumerate(self.utilities)]
        chain[0] = self.utilities[0].parents
        self.lottery, sizes = lottery_of(self.utilities), (*network.sizes, *[2] * len(chain))
        self._solver = Solver(sizes, [*self.parents, *chain], [*self._own, *self.lottery.tables])
        self.tree, self._tables = self._solver.tree, self._solver.tables
        self._own_states = Columns.of(sizes, range(count))
        starts = self.tree.graph.table_starts.tolist()
        self.cells = [slice(starts[node], starts[node + 1]) for node in range(len(self.tree.sizes))]
        self.schedule = relevance.schedule(self.log_policies)
        self._idle = set(decisions) - self.tree.ancestry([len(self.tree.sizes) - 1])
        self._row_starts = {
            node: np.arange(starts[node], starts[node + 1], sizes[node]) for node in decisions
        }

    def rows(self, decision: int) -> int:
        return self._own[decision].size // self.tree.sizes[decision]

    def log_policies(self, decision: int) -> float:
        return self.rows(decision) * math.log(self.tree.sizes[decision])

    def with_table(self, node: int, table: Floats) -> "DiagramPlan":
        other = copy(self)
        other._own = [*self._own[:node], table, *self._own[node + 1 :]]
        other._pack()
        return other

    def with_utility(self, utility: Utility) -> "DiagramPlan":
        other = copy(self)
        other.utilities = [utility if one.name == utility.name else one for one in self.utilities]
        other._pack()
        return other

    def extended(self, case: Evidence) -> Evidence:
        """The case with the lottery's nodes, which are not observed."""
        codes = np.full((len(self.tree.sizes), 1), UNOBSERVED, np.int16)
        codes[: len(self.parents)] = case.codes
        return Evidence(codes, case.log_likelihoods)

    def outcomes(self, case: Evidence) -> Evidence:
        """The case in two rows: the lottery is won, and it is lost."""
        codes = self.extended(case).codes.repeat(2, axis=1)
        codes[-1] = WON, LOST
        logs = {node: own[[0, 0]] for node, own in case.log_likelihoods.items()}
        # A pass leaves out a decision that bears on nothing, unless it has a likelihood.
        return Evidence(codes, logs | {node: np.ones((2, self.tree.sizes[node])) for node in self._idle})

    def following(self, policies: Policies, slip: float = SLIP) -> Tables:
        """The tables with these policies. The other decisions are made at random."""
        tables = Tables(self._tables.values.copy(), self._tables.floors.copy())
        for node, choices in policies.items():
            self.adopt(tables, node, choices, slip)
        return tables

    def adopt(self, tables: Tables, decision: int, choices: Ints, slip: float = SLIP) -> None:
        tables.values[self.cells[decision]], tables.floors[decision] = slip, slip or HIGHEST_FLOOR
        tables.values[self._row_starts[decision] + choices] = 1.0

    def weigh(self, tables: Tables, outcomes: Evidence, job: int = POSTERIORS) -> Pass:
        done = run(self.tree, tables, outcomes, job=job)
        if math.isnan(done.log_evidence[WON]) or math.isnan(done.log_evidence[LOST]):
            raise LimitError(
                "The diagram is too densely connected to be solved. Give more evidence, or let its decisions "
                "observe fewer nodes."
            )
        return done

    def marginals(self, policies: Policies, case: Evidence) -> Marginals:
        """Of the diagram's own nodes, if these policies never slip."""
        solver = copy(self._solver)
        solver.tables = self.following(policies, slip=0.0)
        return solver.marginals(self.extended(case), self._own_states)

    def _pack(self) -> None:
        self.lottery = lottery_of(self.utilities)
        self._tables = pack_tables(self.tree, [*self._own, *self.lottery.tables])


class Search:
    """One search for the best strategy. `steps` counts its work."""

    def __init__(self, plan: DiagramPlan, outcomes: Evidence) -> None:
        self._plan, self._outcomes = plan, outcomes
        self._tables, self._policies, self.steps = plan.following({}), Policies(), 0.0

    def best(self) -> Strategy:
        first, guessed, later = self._plan.schedule
        self._sweep(first, slip=0.0)  # Many slips would force the passes into logs, which is slow.
        if not guessed:
            return Strategy(self._policies, True)
        before, _ = self.steps, self._log_odds()
        affordable = _MOST_TRIAL_STEPS / ((self.steps - before) * (len(later) + 1))
        is_exact = sum(map(self._plan.log_policies, guessed)) <= math.log(affordable)
        top, winner = -math.inf, Policies()
        for log_odds in self._every_guess() if is_exact else self._local_optima():
            if log_odds > top + TIE or not winner:
                top, winner = log_odds, dict(self._policies)
        return Strategy(winner, is_exact)

    def _every_guess(self) -> Iterator[float]:
        plan, (_, guessed, later) = self._plan, self._plan.schedule
        for guess in product(*(product(range(plan.tree.sizes[d]), repeat=plan.rows(d)) for d in guessed)):
            self._restart(dict(zip(guessed, map(np.array, guess), strict=True)))
            self._sweep(later)
            yield self._log_odds()

    def _local_optima(self) -> Iterator[float]:
        """Improve one policy at a time until none gains, starting from none and then from random ones."""
        plan, random = self._plan, np.random.default_rng(0)
        solved = {node for stage in plan.schedule.first for node in stage}
        rest = [node for node in reversed(plan.decisions) if node not in solved]
        for start in range(1 + _RESTARTS):
            self._restart({d: random.integers(plan.tree.sizes[d], size=plan.rows(d)) for d in rest if start})
            before, after = -math.inf, None
            while after is None or after > before + TIE:
                self._sweep([[node] for node in rest])
                before, after = -math.inf if after is None else after, self._log_odds()
            yield after
            if self.steps > _MOST_TRIAL_STEPS:
                return

    def _restart(self, policies: Policies) -> None:
        solved = {node: self._policies[node] for stage in self._plan.schedule.first for node in stage}
        self._policies = solved | policies
        self._tables = self._plan.following(self._policies)

    def _sweep(self, stages: Stages, slip: float = SLIP) -> None:
        """Give each decision its best policy, given the others. Of choices that tie, it takes the first."""
        plan = self._plan
        for stage in stages:
            sums = self._weigh(FAMILIES).sums
            for node in stage:
                cells = plan.cells[node]
                with np.errstate(all="ignore"):
                    odds = (sums[WON, cells] / sums[LOST, cells]).reshape(-1, plan.tree.sizes[node])
                self._policies[node] = (odds >= odds.max(axis=1, keepdims=True) * (1 - TIE)).argmax(axis=1)
                plan.adopt(self._tables, node, self._policies[node], slip)

    def _log_odds(self) -> float:
        won, lost = self._weigh(POSTERIORS).log_evidence.tolist()
        return float(won - lost)

    def _weigh(self, job: int) -> Pass:
        done = self._plan.weigh(self._tables, self._outcomes, job)
        self.steps += 2 * done.steps[0] + _STEPS_A_PASS
        check_steps(self.steps)
        return done


def _check_policy(network: Network, decision: int, shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_TABLE_CELLS:
        raise LimitError(
            f"The decision {quote(network.variables[decision].name)} depends on {len(shape) - 1} nodes, and "
            f"its policy would pass {MAX_TABLE_CELLS:,} cells. Give more evidence, or let it know fewer nodes"
            f"{': in this diagram it remembers all that came before' * network.remembers}."
        )
