"""The posterior of several nodes together, and its most probable state with all other nodes summed out.

Both follow the chain rule: one row of evidence for each joint state of some nodes gives the next node's
posterior. The best state is NP-hard even on a tree (Park and Darwiche 2004). But a joint state is no more
probable than any part of it, so a beam search proves its result once all that it dropped was less probable.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, prod
from typing import Any

import numpy as np

from bnserve.core.kernels import Codes
from bnserve.core.network import Variable
from bnserve.errors import LimitError
from bnserve.inference.classify.pooling import log_sum
from bnserve.inference.evidence import Columns, Evidence
from bnserve.inference.exact.junction_tree import check_steps
from bnserve.inference.mixture import Mixture
from bnserve.inference.solver import Marginals

MAX_JOINT_STATES = 2**16
MAX_JOINT_NODES = 16
_BLOCK_CELLS = 2**22
_SEARCH_STEPS = 2.0**30
_WIDENING = 16
_TIE = 1e-10


def joint_posterior(mixture: Mixture, case: Evidence, nodes: Sequence[int]) -> Marginals:
    """For one pooled, possible case. `posteriors` has an axis for each node."""
    sizes = [mixture.sizes[node] for node in nodes]
    if len(nodes) > MAX_JOINT_NODES or prod(sizes) > MAX_JOINT_STATES:
        raise LimitError(
            f"A joint posterior takes at most {MAX_JOINT_NODES} nodes and {MAX_JOINT_STATES:,} joint states. "
            "Name fewer nodes, or ask for their most probable state."
        )
    states = np.indices(sizes[:-1]).reshape(len(nodes) - 1, prod(sizes[:-1]))
    found = _extended(mixture, case, nodes, states)
    logs = found.log_evidence.copy()
    for node, own in zip(nodes[:-1], states, strict=True):
        if case.codes[node, 0] >= 0:
            logs[own != case.codes[node, 0]] = -inf
    shares = np.exp(logs - log_sum(logs, axis=0))
    return replace(found, posteriors=(shares[:, np.newaxis] * found.posteriors).reshape(sizes))


def nested(variables: Sequence[Variable], values: list[Any]) -> dict[str, Any]:
    """Nested lists as dictionaries by state, with a level for each variable."""
    pairs = zip(variables[0].states, values, strict=True)
    return {state: nested(variables[1:], part) if variables[1:] else part for state, part in pairs}


class BeamSearch:
    """`score` is log P(`best` on the `free` nodes, evidence), and no state scores above `bound`."""

    def __init__(self, mixture: Mixture, case: Evidence, free: list[int]) -> None:
        self._mixture, self._case, self.free = mixture, case, free
        self.best: Codes = case.codes[:, 0].copy()
        self.score, self.bound = -inf, inf
        self.effective_samples = inf

    def run(self) -> None:
        mixture, columns = self._mixture, Columns.of(self._mixture.sizes, self.free)
        found = mixture.marginals(self._case, columns)
        if not self.free:
            self.score = self.bound = float(found.log_evidence[0])
            return
        # The surest nodes come first, which keeps the beam narrow for longest.
        order = sorted(self.free, key=lambda node: -found.posteriors[0, columns.span(node)].max())
        steps = len(order) * mixture.steps(self._case, order)
        check_steps(steps)
        widest = max(1, int(min(_SEARCH_STEPS / steps, _BLOCK_CELLS / columns.width)))
        width = 1
        self._search(order, width)
        while self.bound > self.score + _TIE and width < widest and self.effective_samples == inf:
            width = min(width * _WIDENING, widest)
            self._search(order, width)

    def _search(self, order: list[int], width: int) -> None:
        states, dropped = np.empty((0, 1), np.int16), -inf
        for count in range(1, len(order) + 1):
            found = _extended(self._mixture, self._case, order[:count], states)
            if found.errors is not None:
                self.effective_samples = min(self.effective_samples, found.errors.effective_samples.min())
            with np.errstate(divide="ignore"):
                scores = (np.log(found.posteriors) + found.log_evidence[:, np.newaxis]).ravel()
            ranked = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > self.score + _TIE)]
            if not len(ranked):
                break
            if count < len(order) and len(ranked) > width:
                dropped = max(dropped, float(scores[ranked[width]]))
            rows, last = np.divmod(ranked[:width], found.posteriors.shape[1])
            states = np.vstack([states[:, rows], last])
        else:
            self.best[order], self.score = states[:, 0], float(scores[ranked[0]])
        self.bound = min(self.bound, max(dropped, self.score))


def _extended(mixture: Mixture, case: Evidence, nodes: Sequence[int], states: Codes) -> Marginals:
    """The last node's posterior, given the case and each column of `states[node, row]` for the others."""
    last, count = Columns.of(mixture.sizes, nodes[-1:]), states.shape[1]
    parts: list[Marginals] = []
    for block in np.array_split(states, 1 + count * len(case.codes) // _BLOCK_CELLS, axis=1):
        codes = np.repeat(case.codes, block.shape[1], axis=1)
        codes[list(nodes[:-1])] = block
        rows = case.with_codes(codes)
        if not parts:
            check_steps(count * mixture.steps(rows.take([0]), last.nodes))
        parts.append(mixture.marginals(rows, last))
    return Marginals(
        np.concatenate([part.log_evidence for part in parts]),
        np.concatenate([part.posteriors for part in parts]),
        next((part.errors for part in parts if part.errors), None),
    )
