"""The most probable joint state of the unobserved nodes. For only some of them, `joints` has the search.

For one network that is one pass of the junction tree. A mixture's best state need be no member's best, so
the members' own are improved by local search, and then by branch and bound as far as the budget goes.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bnserve.core.kernels import Codes, Floats
from bnserve.inference.causal.interventions import intervene
from bnserve.inference.classify.pooling import log_sum
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.propagation import MAXIMUM
from bnserve.inference.mixture import Mixture
from bnserve.inference.questions.conflicts import check_possible
from bnserve.inference.questions.joints import BeamSearch
from bnserve.inference.questions.queries import sampling_warning

_SEARCH_STEPS = 2.0**30
# What it costs to call a member at all, in the kernel's steps.
_STEPS_PER_CALL = 2e5
_MOST_SEARCH_CELLS = 2**23
_TIE = 1e-10


@dataclass(frozen=True)
class MostProbable:
    """`probability` is that of `states` given the evidence, and `log_posterior` is its natural log.

    No joint state is more probable than `upper_bound`, which an exact answer attains. `log_probability`
    is the natural log of P(evidence).
    """

    states: dict[str, str]
    probability: float
    log_posterior: float
    log_probability: float
    exact: bool
    upper_bound: float
    warnings: tuple[str, ...]


def most_probable(
    mixture: Mixture, case: Evidence, targets: list[int], settings: Mapping[int, int]
) -> MostProbable:
    """With no `targets`, it is for all the unobserved nodes."""
    mixture, case, causal_warnings = intervene(mixture, case, settings, targets)
    pooled = mixture.pooled(case)
    found = mixture.marginals(pooled)
    check_possible(mixture, case, found)
    free = np.flatnonzero(case.codes[:, 0] < 0).tolist()
    chosen = [node for node in targets if case.codes[node, 0] < 0]
    sums_out = bool(targets) and len(chosen) < len(free)
    search = BeamSearch(mixture, pooled, chosen) if sums_out else _Search(mixture, pooled, free)
    search.run()
    log_evidence, exact = float(found.log_evidence[0]), search.bound <= search.score + _TIE
    log_posterior = min(search.score - log_evidence, 0.0)
    bound = float(np.exp(log_posterior if exact else min(search.bound - log_evidence, 0.0)))
    samples = min(
        search.effective_samples, np.inf if found.errors is None else found.errors.effective_samples[0]
    )
    warnings = [] if samples == np.inf else [sampling_warning(samples)]
    if not exact:
        warnings.append(
            "This is the best joint state found within the limit of work. A better one may exist, "
            f"but none has a probability above {bound:.3g}."
        )
    variables = mixture.model.variables
    return MostProbable(
        states={variables[node].name: variables[node].states[search.best[node]] for node in targets or free},
        probability=float(np.exp(log_posterior)),
        log_posterior=log_posterior,
        log_probability=log_evidence,
        exact=not warnings,
        upper_bound=bound,
        warnings=(*causal_warnings, *warnings),
    )


class _Search:
    """`score` is log P(`best`, evidence), and no joint state scores above `bound`."""

    def __init__(self, mixture: Mixture, case: Evidence, free: list[int]) -> None:
        self._mixture, self._case, self.free = mixture, case, free
        self.effective_samples = np.inf
        self.best: Codes = case.codes[:, 0]
        self.score, self.bound = -np.inf, np.inf
        self._most_rows = max(1, _MOST_SEARCH_CELLS // mixture.every_state.width)

    def run(self) -> None:
        bounds, states = self._maxima(self._case.codes)
        too_wide = bool(np.isnan(bounds[0]))
        if too_wide:
            states = self._mixture.draw(self._case, min(self._most_rows, 1000), seed=0)[0]
        else:
            self.bound = float(bounds[0])
        self._consider(states)
        if self.bound > self.score + _TIE:
            self._climb()
        if self.bound > self.score + _TIE and not too_wide:
            self._branch()

    def _maxima(self, codes: Codes) -> tuple[Floats, Codes]:
        """A bound for each partial state, the sum of the members' maxima; and each member's best state."""
        logs, states = [], []
        for log_weight, member in self._mixture.mixed:
            best, found = member.maxima(codes, self._case)
            logs.append(best + log_weight)
            states.append(found[:, [best.argmax()] if best.max() > -np.inf else []])
        with np.errstate(invalid="ignore"):
            return log_sum(np.array(logs), axis=0), np.hstack(states)

    def _consider(self, states: Codes) -> Floats:
        """Score whole states, and keep the best so far."""
        scores = self._mixture.marginals(self._case.with_codes(states)).log_evidence
        if len(scores) and scores.max() > self.score + _TIE:
            self.best, self.score = states[:, scores.argmax()], float(scores.max())
        return scores

    def _climb(self) -> None:
        """Score every change of one node, then take the best few of them together, while that helps."""
        columns = self._mixture.every_state
        moves = np.flatnonzero(self._case.codes[columns.owners, 0] < 0)
        row_steps = self._mixture.steps(self._case.with_codes(self.best[:, np.newaxis]))
        budget, random = _SEARCH_STEPS / 2, np.random.default_rng(0)
        rows = int(min(len(moves), self._most_rows, budget / row_steps / 4))
        while budget > 0 and rows:
            budget -= rows * row_steps + 2 * _STEPS_PER_CALL * len(self._mixture.mixed)
            start, before = self.best.copy(), self.score
            tried = random.choice(moves, rows, replace=False)
            nodes, states = columns.owners[tried], columns.states[tried]
            changed = np.repeat(start[:, np.newaxis], rows, axis=1)
            changed[nodes, np.arange(rows)] = states
            scores = self._consider(changed)
            better = np.argsort(-scores)[: np.count_nonzero(scores > before + _TIE)]
            if len(better):
                together = np.repeat(start[:, np.newaxis], len(better).bit_length(), axis=1)
                for rank, move in reversed(list(enumerate(better.tolist()))):
                    together[nodes[move], max(rank.bit_length() - 1, 0) :] = states[move]
                self._consider(together)
            elif rows == len(moves):
                return

    def _branch(self) -> None:
        """Fix one node after another, keeping the partial states whose bound beats the best so far."""
        mixture, budget, partial = self._mixture, _SEARCH_STEPS, self._case.codes
        # The class comes first: every member depends on it, so it tightens the bounds most.
        for node in sorted(self.free, key=lambda node: node != mixture.class_node):
            size = mixture.sizes[node]
            rows = size * partial.shape[1]
            budget -= len(mixture.mixed) * _STEPS_PER_CALL
            budget -= 2 * rows * mixture.steps(self._case.with_codes(partial[:, :1]), job=MAXIMUM)
            if budget < 0 or rows > self._most_rows:
                return
            partial = np.repeat(partial, size, axis=1)
            partial[node] = np.arange(rows) % size
            bounds, states = self._maxima(partial)
            if np.isnan(bounds).any():
                return
            self._consider(states)
            self.bound = max(float(bounds.max()), self.score)
            partial = partial[:, bounds > self.score + _TIE]
            if not partial.size:
                return
        self._consider(partial)
        self.bound = self.score
