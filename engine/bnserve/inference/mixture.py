"""A model's joint distribution: the mixture of its networks, with `predict`'s class posterior."""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from functools import cached_property

import numpy as np

from bnserve.core.kernels import Codes, Floats, Ints
from bnserve.core.model import Model
from bnserve.inference.classify.class_scores import ClassScorer, TooWide
from bnserve.inference.classify.pooling import Pool, log_sum
from bnserve.inference.evidence import Columns, Evidence
from bnserve.inference.exact.junction_tree import HARD_ROW_STEPS, count_steps
from bnserve.inference.exact.propagation import POSTERIORS
from bnserve.inference.members import MemberSolver
from bnserve.inference.solver import Errors, Marginals

_LEAST_POSTERIOR = 1e-300


class Mixture:
    """Nodes are positions in the model's variables. The trees are compiled on first use.

    A `scorer` pools the class more quickly than the trees of all the members can.
    """

    def __init__(self, model: Model, scorer: ClassScorer | None = None) -> None:
        self.model, self._scorer = model, None if model.response else scorer
        self.sizes = tuple(len(variable.states) for variable in model.variables)
        self.every_state = Columns.of(self.sizes, range(len(self.sizes)))
        self.class_node = -1 if model.target is None else model.index[model.target]
        with np.errstate(divide="ignore"):
            self.log_weights = np.log([member.weight for member in model.members])
        self._compiled: dict[int, MemberSolver] = {}

    @cached_property
    def members(self) -> list[MemberSolver]:
        return [self._member(index) for index in range(len(self.model.members))]

    @cached_property
    def mixed(self) -> list[tuple[float, MemberSolver]]:
        """The members that have a weight, with its log."""
        logs = enumerate(self.log_weights.tolist())
        return [(log_weight, self._member(index)) for index, log_weight in logs if log_weight > -np.inf]

    @cached_property
    def pool(self) -> Pool:
        return Pool(self.model)

    @cached_property
    def feature_nodes(self) -> Ints:
        return np.array([self.model.index[name] for name in self.model.features], np.int64)

    def cut(self, nodes: Iterable[int]) -> "Mixture":
        """For one network without pooling: as `Solver.cut`."""
        other, member = copy(self), copy(self._member(0))
        member.solver = member.solver.cut(nodes)
        other.members, other.mixed = [member], [(0.0, member)]
        return other

    def on_features(self, codes: Codes) -> Evidence:
        """The evidence of `codes[feature, row]`."""
        evidence = Evidence.empty(len(self.sizes), codes.shape[1])
        evidence.codes[self.feature_nodes] = codes
        return evidence

    def marginals(self, evidence: Evidence, targets: Columns | None = None) -> Marginals:
        """Of the plain mixture. Pass the evidence through `pooled` to get the model's own answer."""
        if len(self.mixed) == 1:
            return self.mixed[0][1].marginals(evidence, targets)
        total = None
        for log_weight, member in self.mixed:
            part = member.marginals(evidence, targets)
            part = Marginals(part.log_evidence + log_weight, part.posteriors, part.errors)
            total = part if total is None else _merged(total, part)
        assert total is not None
        return total

    def pooled(self, evidence: Evidence) -> Evidence:
        """The evidence with one more likelihood on the class, which makes its posterior the pooled one."""
        if self.model.pooling is None:
            return evidence
        given = evidence.without(self.class_node)
        if self.model.pooling.partial or self.model.response:
            # The blends were fitted to observed states, so likelihoods act through the mixture alone.
            given = given.certain()
        log_joint = self._class_scores(given)
        mixed = log_sum(log_joint + self.log_weights[:, np.newaxis, np.newaxis], axis=0)
        with np.errstate(invalid="ignore"):
            logs = self.pool.log_posteriors(log_joint, given.codes[self.feature_nodes])
            logs -= mixed - log_sum(mixed, axis=1)[:, np.newaxis]
        logs[~np.isfinite(logs)] = -np.inf
        logs += evidence.log_likelihoods.get(self.class_node, 0.0)
        return Evidence(evidence.codes, {**evidence.log_likelihoods, self.class_node: logs})

    def log_class_joint(self, evidence: Evidence) -> tuple[Floats, Floats | None]:
        """log P(class, evidence) as `[member, row, class]`. Sampling adds `errors[row, class]`."""
        logs, errors = zip(*(self._class_logs(member, evidence) for member in self.members), strict=True)
        sampled = [values for values in errors if values is not None]
        return np.array(logs), np.max(sampled, axis=0) if sampled else None

    def draw(self, case: Evidence, count: int, seed: int) -> tuple[Codes, float | None]:
        """`states[node, draw]` given a possible case, and the effective samples if they are not exact."""
        random = np.random.default_rng(seed)
        if len(self.mixed) == 1:
            return self.mixed[0][1].draw(case, count, random)
        logs = np.array([weight + member.marginals(case).log_evidence[0] for weight, member in self.mixed])
        chosen = random.choice(len(logs), count, p=np.exp(logs - log_sum(logs, axis=0)))
        states, effective = np.empty((len(self.sizes), count), np.int16), []
        for index in np.unique(chosen).tolist():
            columns = np.flatnonzero(chosen == index)
            states[:, columns], samples = self.mixed[index][1].draw(case, len(columns), random)
            effective += [] if samples is None else [samples]
        return states, min(effective, default=None)

    def steps(self, evidence: Evidence, targets: Iterable[int] = (), job: int = POSTERIORS) -> float:
        """What a pass would cost. Hard rows count only up to a point, as `run` limits them itself."""
        total, nodes = 0.0, tuple(targets)
        for _, member in self.mixed:
            tree, tables = member.solver.tree, member.solver.tables
            steps = count_steps(tree, tables, member.binned(evidence)[0], Columns.of(tree.sizes, nodes), job)
            total += np.minimum(steps, HARD_ROW_STEPS).sum()
        return total

    def _member(self, index: int) -> MemberSolver:
        if index not in self._compiled:
            self._compiled[index] = MemberSolver(
                self.model, self.model.members[index].network, self.every_state
            )
        return self._compiled[index]

    def _class_scores(self, evidence: Evidence) -> Floats:
        """As `log_class_joint`, but for a constant where a member has no weight."""
        codes = evidence.codes[self.feature_nodes]
        on_features = np.count_nonzero(codes >= 0) == np.count_nonzero(evidence.codes >= 0)
        # The other nodes cannot change a network's class posterior, but may change its weight in a mixture.
        if (
            self._scorer is not None
            and (on_features or len(self.mixed) == 1)
            and not evidence.log_likelihoods
        ):
            with suppress(TooWide):
                log_joint = self._scorer.log_joint(codes)
                shares = np.array([member.binned(evidence)[1] for _, member in self.mixed])
                log_joint[self.log_weights > -np.inf] += shares[:, :, np.newaxis]
                return log_joint
        return self.log_class_joint(evidence)[0]

    def _class_logs(self, member: MemberSolver, evidence: Evidence) -> tuple[Floats, Floats | None]:
        found = member.marginals(evidence, Columns.of(self.sizes, [self.class_node]))
        log_evidence = found.log_evidence[:, np.newaxis]
        with np.errstate(divide="ignore"):
            logs = np.log(found.posteriors) + log_evidence
        if found.errors is not None:
            return logs, found.errors.posteriors
        # A posterior this small may have underflowed, but its log still counts.
        rows, classes = np.nonzero((found.posteriors < _LEAST_POSTERIOR) & (log_evidence > -np.inf))
        if len(rows):
            given = evidence.take(rows)
            given.codes[self.class_node] = classes
            logs[rows, classes] = member.marginals(given).log_evidence
        return logs, None


def _merged(one: Marginals, other: Marginals) -> Marginals:
    total = np.logaddexp(one.log_evidence, other.log_evidence)
    safe = np.where(total > -np.inf, total, 0.0)
    first, second = (np.exp(part.log_evidence - safe) for part in (one, other))
    gap = other.posteriors - one.posteriors
    posteriors = np.minimum(
        first[:, np.newaxis] * one.posteriors + second[:, np.newaxis] * other.posteriors, 1
    )
    sampled = [(share, part.errors) for share, part in ((first, one), (second, other)) if part.errors]
    if not sampled:
        return Marginals(total, posteriors)
    # An error in a part's weight moves the posterior towards, or away from, that part's own.
    variance = sum(
        (share[:, np.newaxis] * errors.posteriors) ** 2
        + ((first * second * errors.log_evidence)[:, np.newaxis] * gap) ** 2
        for share, errors in sampled
    )
    log_variance = sum((share * errors.log_evidence) ** 2 for share, errors in sampled)
    effective = np.min([errors.effective_samples for _, errors in sampled], axis=0)
    return Marginals(total, posteriors, Errors(np.sqrt(log_variance), np.sqrt(variance), effective))
