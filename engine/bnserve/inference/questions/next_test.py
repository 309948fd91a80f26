"""Which unobserved feature would tell most about the targets.

Setting a target to each of its states in turn gives, in one pass a state, its joint distribution with
every other node. So the work does not grow with the number of tests or of their outcomes.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from bnserve.core.kernels import UNOBSERVED, Floats
from bnserve.core.network import Variable
from bnserve.core.notices import in_words
from bnserve.data.encoding.encoder import GapRule
from bnserve.errors import BnserveError, LimitError, quote, quote_all
from bnserve.inference.classify.pooling import log_sum
from bnserve.inference.evidence import Columns, Evidence
from bnserve.inference.exact.junction_tree import check_steps
from bnserve.inference.mixture import Mixture
from bnserve.inference.prediction import Predictor
from bnserve.inference.questions.cases import CaseReader, Row, is_amount
from bnserve.inference.questions.conflicts import check_possible
from bnserve.inference.questions.number_tests import NumberRanker, NumberTests
from bnserve.inference.questions.queries import MAX_ANSWER_CELLS, Posteriors, by_state, sampling_warning
from bnserve.inference.solver import Errors

MAX_JOINT_CELLS = 2**24
_BLOCK_CELLS = 2**22
_LEAST_COST = 1e-100
_NOISE_BITS = 1e-13


@dataclass(frozen=True)
class Outcome:
    """A possible result of a test, its probability now, and the targets' posteriors after it."""

    state: str
    probability: float
    posteriors: Posteriors


@dataclass(frozen=True)
class RankedTest:
    """`information` is in bits, summed over the targets; `score` is that per unit of `cost`."""

    feature: str
    information: float
    cost: float
    score: float
    outcomes: tuple[Outcome, ...]


@dataclass(frozen=True)
class NextTests:
    """`posteriors` and `entropy` (in bits, summed) are the targets' now. The best test comes first.

    An inexact answer gives the largest standard error of the probabilities that it was worked out from.
    """

    posteriors: Posteriors
    entropy: float
    tests: tuple[RankedTest, ...]
    exact: bool
    standard_error: float | None
    warnings: tuple[str, ...]


class Adviser:
    def __init__(self, mixture: Mixture, reader: CaseReader, predictor: Predictor | None) -> None:
        self._predictor = predictor
        self._mixture, self._reader, self._model = mixture, reader, mixture.model
        names = {column.name for column in self._model.columns} or set(self._model.index)
        names -= self._model.decisions
        self._inputs = [node for name, node in self._model.index.items() if name in names]

    def next_test(
        self,
        row: Row,
        names: Iterable[str] | None,
        costs: Mapping[str, float] | None,
        gaps: GapRule,
    ) -> NextTests | NumberTests:
        mixture, targets = self._mixture, Columns.of(self._mixture.sizes, self._targets(names))
        encoded = self._reader.encoder.encode([row], gaps)
        case = Evidence(encoded.codes)
        case.codes[list(targets.nodes)] = UNOBSERVED
        tests = Columns.of(mixture.sizes, self._candidates(case, targets))
        prices, unpriced = self._prices(costs, tests)
        warnings = (*in_words(encoded.warnings), *unpriced)
        if self._model.numeric_target and targets.nodes == (mixture.class_node,):
            return self._for_number(case, tests, prices, warnings)
        self._check_size(case, targets, tests)
        now = mixture.marginals(mixture.pooled(case), Columns.of(mixture.sizes, targets.nodes + tests.nodes))
        check_possible(mixture, case, now)
        before, chances = np.split(now.posteriors[0], [targets.width])
        errors = [now.errors] if now.errors else []
        after = np.hstack([self._after(case, target, tests, errors) for target in targets.nodes])
        asked = [self._model.variables[node] for node in targets.nodes]
        ranked = [
            _ranked(self._model.variables[node], cost, chances[span], asked, after[span])
            for node, span, cost in zip(tests.nodes, map(tests.span, tests.nodes), prices, strict=True)
        ]
        doubts = [sampling_warning(min(part.effective_samples.min() for part in errors))] if errors else []
        return NextTests(
            posteriors=by_state(asked, before),
            entropy=abs(float(_bits(before, np.ones(1)))),
            tests=tuple(sorted(ranked, key=lambda test: -test.score)),
            exact=not errors,
            standard_error=max((float(part.posteriors.max(initial=0)) for part in errors), default=None),
            warnings=(*warnings, *doubts),
        )

    def _for_number(
        self, case: Evidence, tests: Columns, prices: list[float], warnings: tuple[str, ...]
    ) -> NumberTests:
        assert self._predictor is not None
        mixture, features = self._mixture, self._mixture.feature_nodes.tolist()
        if tests.width * len(self._model.labels) > MAX_JOINT_CELLS:
            raise LimitError(f"Ranking {tests.width:,} outcomes is past the limit. Give more of the row.")
        now = mixture.marginals(mixture.pooled(case), tests)
        check_possible(mixture, case, now)
        ranker = NumberRanker(self._predictor, case.codes[features])
        if now.errors:
            ranker.errors.append(float(now.errors.posteriors.max(initial=0)))
            warnings += (sampling_warning(now.errors.effective_samples.min()),)
        ranked = [
            ranker.test(features.index(node), cost, now.posteriors[0, tests.span(node)])
            for node, cost in zip(tests.nodes, prices, strict=True)
        ]
        return ranker.answer(ranked, warnings)

    def _targets(self, names: Iterable[str] | None) -> list[int]:
        if names is not None and (nodes := self._reader.nodes(names)):
            return nodes
        if self._model.target is not None:
            return [self._mixture.class_node]
        marked = [node for node, variable in enumerate(self._model.variables) if variable.diagnosis_target]
        if not marked:
            raise BnserveError("This model has no target. Name the nodes to learn about in `targets`.")
        return marked

    def _candidates(self, case: Evidence, targets: Columns) -> list[int]:
        model, class_node = self._model, self._mixture.class_node
        inputs = (
            [model.index[name] for name in model.features] if targets.nodes == (class_node,) else self._inputs
        )
        if marked := {node for node, one in enumerate(model.variables) if one.diagnosis_observation}:
            inputs = [node for node in inputs if node in marked]
        return [
            node for node in inputs if case.codes[node, 0] < 0 and targets.at[node] < 0 and node != class_node
        ]

    def _prices(self, costs: Mapping[str, float] | None, tests: Columns) -> tuple[list[float], list[str]]:
        if not isinstance(costs, Mapping | None):
            raise BnserveError("The costs must be an object of feature names and numbers.")
        unused = {column.name for column in self._model.columns} - self._model.index.keys()
        prices = {}
        for name, cost in (costs or {}).items():
            if not is_amount(cost) or cost < _LEAST_COST:
                raise BnserveError(
                    f"The cost of {quote(name)} must be a positive number, not {quote(cost)}. "
                    "Give a free test a small cost."
                )
            if name not in unused:
                prices[self._reader.node(name)] = float(cost)
        unpriced = [self._model.variables[node].name for node in tests.nodes if costs and node not in prices]
        warnings = (
            [f"These tests have no cost given, and count as 1: {quote_all(unpriced)}."] if unpriced else []
        )
        return [prices.get(node, 1.0) for node in tests.nodes], warnings

    def _check_size(self, case: Evidence, targets: Columns, tests: Columns) -> None:
        steps, sizes = 0.0, self._mixture.sizes
        for target in targets.nodes:
            fixed = self._fixed(target)
            settings = prod(sizes[node] for node in fixed)
            if (
                tests.width * targets.width > MAX_ANSWER_CELLS
                or max(tests.width * len(self._model.members), len(sizes)) * settings > MAX_JOINT_CELLS
            ):
                raise LimitError(
                    f"Ranking {tests.width:,} outcomes by {targets.width:,} states of the targets is past "
                    "the limit of size. Name fewer targets, or observe more of the row."
                )
            first = case.take([0])
            first.codes[fixed] = 0
            steps += settings * self._mixture.steps(first, tests.nodes)
            check_steps(steps)

    def _fixed(self, target: int) -> list[int]:
        """The nodes to set in turn. Each outcome pools the class anew, so other targets need it too."""
        class_node, pools = self._mixture.class_node, self._model.pooling and not self._model.response
        return [class_node, target] if pools and target != class_node else [target]

    def _after(self, case: Evidence, target: int, tests: Columns, errors: list[Errors]) -> Floats:
        """`posterior[outcome, state]` of one target; NaN for an impossible outcome."""
        mixture, fixed = self._mixture, self._fixed(target)
        shape = [mixture.sizes[node] for node in fixed]
        # A response has too many bins to pool anew. What it says of the row now holds for every outcome.
        pooled_once = self._model.response is not None and target != mixture.class_node
        settings = (mixture.pooled(case) if pooled_once else case).take([0] * prod(shape))
        settings.codes[fixed] = np.indices(shape).reshape(len(fixed), -1)
        joint = np.empty((len(mixture.members), tests.width, *shape))
        with np.errstate(divide="ignore", invalid="ignore"):
            for logs, member in zip(joint, mixture.members, strict=True):
                found = member.marginals(settings, tests)
                logs[:] = (np.log(found.posteriors.T) + found.log_evidence).reshape(logs.shape)
                errors += [found.errors] if found.errors else []
            if pooled_once:
                mixed = log_sum(joint + mixture.log_weights.reshape(-1, 1, 1), axis=0)
                return np.asarray(np.exp(mixed - log_sum(mixed, axis=1)[:, np.newaxis]))
            if len(fixed) == 1:
                return self._pooled(joint, case, tests)
            return self._through_the_class(joint, case, tests)

    def _pooled(self, joint: Floats, case: Evidence, tests: Columns) -> Floats:
        """From the logs `joint[member, outcome, state]` to the pooled `posterior[outcome, state]`."""
        mixture, posteriors = self._mixture, np.empty(joint.shape[1:])
        step = max(_BLOCK_CELLS // len(mixture.sizes), 1)
        for block in (slice(first, first + step) for first in range(0, tests.width, step)):
            nodes = tests.owners[block]
            codes = np.repeat(case.codes, len(nodes), axis=1)
            codes[nodes, np.arange(len(nodes))] = tests.states[block]
            posteriors[block] = np.exp(
                mixture.pool.log_posteriors(joint[:, block], codes[mixture.feature_nodes])
            )
        return posteriors

    def _through_the_class(self, joint: Floats, case: Evidence, tests: Columns) -> Floats:
        """From the logs `joint[member, outcome, class, state]` to `posterior[outcome, state]`."""
        mixed = log_sum(joint + self._mixture.log_weights.reshape(-1, 1, 1, 1), axis=0)
        given_class = np.exp(mixed - log_sum(mixed, axis=2)[:, :, np.newaxis])
        if (known_class := case.codes[self._mixture.class_node, 0]) >= 0:
            return np.asarray(given_class[:, known_class])
        classes = self._pooled(log_sum(joint, axis=3), case, tests)
        return np.asarray(np.einsum("oc,oct->ot", classes, np.nan_to_num(given_class)))


def _ranked(
    feature: Variable, cost: float, chances: Floats, asked: list[Variable], after: Floats
) -> RankedTest:
    """A test is worth what its result tells, given that it is done: who gets tested is no result."""
    results = len(chances) - feature.gap_state
    possible = np.flatnonzero(((chances > 0) & np.isfinite(after).all(axis=1))[:results])
    if feature.gap_state and len(possible):
        chances = chances / chances[possible].sum()
    bits = float(chances[possible] @ _bits(after[possible], chances[possible] @ after[possible]))
    information = bits if bits > _NOISE_BITS else 0.0
    outcomes = tuple(
        Outcome(feature.states[state], float(chances[state]), by_state(asked, after[state]))
        for state in possible.tolist()
    )
    return RankedTest(feature.name, information, cost, information / cost, outcomes)


def _bits(after: Floats, before: Floats) -> Floats:
    """The Kullback-Leibler divergence along the last axis. It stays finite where `before` underflowed."""
    least = np.finfo(np.float64).tiny
    return np.asarray((after * np.log2(np.maximum(after, least) / np.maximum(before, least))).sum(axis=-1))
