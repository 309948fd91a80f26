"""Inference on one network: exact where it fits the limits, and sampled where it does not."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnserve.core.kernels import Codes, Floats, Ints, kernel
from bnserve.core.network import topological_order
from bnserve.errors import BnserveError
from bnserve.inference.approximate.importance import (
    TOO_RARE,
    Weighted,
    affordable_samples,
    sampling_steps,
    weighted_samples,
)
from bnserve.inference.evidence import Columns, Evidence
from bnserve.inference.exact.junction_tree import (
    HARD_ROW_STEPS,
    MAX_ROW_STEPS,
    check_steps,
    compile_tree,
    count_steps,
    pack_tables,
    run,
)
from bnserve.inference.exact.propagation import DRAWS, MAXIMUM, Graph

_SAMPLING_STEPS = 2.0**30


@dataclass(frozen=True, eq=False)
class Errors:
    """By row: standard errors and the effective number of samples, which are zero and inf if it is exact."""

    log_evidence: Floats
    posteriors: Floats
    effective_samples: Floats


@dataclass(frozen=True, eq=False)
class Marginals:
    """`log_evidence[row]`, -inf if the row is impossible, and the targets' `posteriors[row, column]`."""

    log_evidence: Floats
    posteriors: Floats
    errors: Errors | None = None


class Solver:
    def __init__(
        self, sizes: Sequence[int], parents: Sequence[Sequence[int]], tables: Sequence[Floats]
    ) -> None:
        self.tree = compile_tree(sizes, parents)
        self.tables = pack_tables(self.tree, tables)

    def cut(self, nodes: Iterable[int]) -> "Solver":
        """With tables of ones for these nodes, so that to observe one is to set it. The tree is shared."""
        starts, values, other = self.tree.graph.table_starts, self.tables.values.copy(), copy(self)
        for node in nodes:
            values[starts[node] : starts[node + 1]] = 1.0
        other.tables = self.tables._replace(values=values)
        return other

    def marginals(self, evidence: Evidence, targets: Columns | None = None) -> Marginals:
        done = run(self.tree, self.tables, evidence, targets)
        found = Marginals(done.log_evidence, done.sums)
        if done.highest_steps <= MAX_ROW_STEPS or done.steps.max() <= MAX_ROW_STEPS:
            return found
        return self._finish(found, evidence, targets or self.tree.no_columns)

    def draw(self, case: Evidence, count: int, random: np.random.Generator) -> tuple[Codes, float | None]:
        """`states[node, draw]` given a possible case, and the effective samples if they are not exact."""
        seed, second_seed = random.integers(2**32, size=2).tolist()
        done = run(self.tree, self.tables, case, job=DRAWS, draws=count, seed=seed)
        states, effective = done.states, None
        if np.isnan(done.log_evidence[0]):
            weighted = self.weighted(case, (), seed)
            if weighted.log_evidence == -np.inf:
                raise BnserveError(TOO_RARE)
            states = weighted.states.take(
                random.choice(len(weighted.weights), count, p=weighted.weights), axis=1
            )
            effective = weighted.effective
        _draw_the_rest(self.tree.graph, self.tables.values, self._descent, second_seed, states)
        return states, effective

    def maxima(self, evidence: Evidence) -> tuple[Floats, Codes]:
        """Each row's greatest log P(state, evidence), or NaN past the limits, and the `states[node, row]`."""
        done = run(self.tree, self.tables, evidence, job=MAXIMUM, draws=1)
        return done.log_evidence, done.states

    def weighted(self, case: Evidence, targets: tuple[int, ...], seed: int = 0, cases: int = 1) -> Weighted:
        samples = affordable_samples(self.tree, _SAMPLING_STEPS / cases)
        check_steps(cases * sampling_steps(self.tree, samples))
        return weighted_samples(self.tree, self.tables, case, targets, samples, seed)

    @cached_property
    def _descent(self) -> Ints:
        return np.array(topological_order(self.tree.parents, ()), np.int64)

    def _finish(self, found: Marginals, evidence: Evidence, targets: Columns) -> Marginals:
        """Fill in the rows that are too wide to answer in one pass."""
        rows = np.flatnonzero(np.isnan(found.log_evidence)).tolist()
        log_errors, errors = np.zeros(evidence.rows), np.zeros_like(found.posteriors)
        effective = np.full(evidence.rows, np.inf)
        for row in rows:
            case = evidence.take([row])
            found.log_evidence[row] = self._in_parts(case, targets, found.posteriors[row], len(rows))
            if not np.isnan(found.log_evidence[row]):
                continue
            weighted = self.weighted(case, targets.nodes, seed=row, cases=len(rows))
            found.log_evidence[row], log_errors[row] = weighted.log_evidence, weighted.log_evidence_error
            effective[row] = weighted.effective
            for node in targets.nodes if weighted.log_evidence > -np.inf else ():
                span = targets.span(node)
                found.posteriors[row, span], error = weighted.posterior(node, self.tree.sizes[node])
                errors[row, span] = error * (case.codes[node, 0] < 0)
        if effective.min() == np.inf:
            return found
        return Marginals(found.log_evidence, found.posteriors, Errors(log_errors, errors, effective))

    def _in_parts(self, case: Evidence, targets: Columns, posteriors: Floats, cases: int) -> float:
        """Targets below the evidence may be too wide together but not apart. Gives log P(evidence) or NaN."""
        above = self.tree.ancestry(case.informed(0))
        groups = [[node for node in targets.nodes if node in above]]
        groups += [[node] for node in targets.nodes if node not in above]
        if len(targets.nodes) < 2 or len(groups) < 2:
            return np.nan
        budget = MAX_ROW_STEPS / cases
        for group in groups:
            part = Columns.of(self.tree.sizes, group)
            # A costly part also pays for a search for its own order.
            budget -= min(count_steps(self.tree, self.tables, case, part)[0], HARD_ROW_STEPS)
            if budget < 0:
                return np.nan
            done = run(self.tree, self.tables, case, part)
            if not np.isfinite(done.log_evidence[0]):
                break
            budget -= done.steps[0]
            for node in group:
                posteriors[targets.span(node)] = done.sums[0, part.span(node)]
        return float(done.log_evidence[0])


@kernel
def _draw_the_rest(graph: Graph, values: Floats, descent: Ints, seed: int, states: Codes) -> None:
    """Draw each node that has no state yet from its own table."""
    np.random.seed(seed)
    for node in descent:
        for column in range(states.shape[1]):
            if states[node, column] >= 0:
                continue
            row = 0
            for place in range(graph.family_starts[node], graph.family_starts[node + 1] - 1):
                parent = graph.family_nodes[place]
                row = row * graph.sizes[parent] + states[parent, column]
            start, left, drawn = graph.table_starts[node] + row * graph.sizes[node], np.random.random(), 0
            for state in range(graph.sizes[node]):
                if values[start + state] > 0 and left >= 0:
                    drawn = state
                    left -= values[start + state]
            states[node, column] = drawn
