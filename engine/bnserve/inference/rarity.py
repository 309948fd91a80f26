"""How unusual rows are: the share of the model's own rows that are more probable on the same nodes.

It is a Monte Carlo test, from seeded draws. Rows that observe the same nodes share the scores of the draws.
Where a table has too many such patterns, a row gets more draws only while few have been as rare as it is
(Besag and Clifford 1991), so the rare rows, which matter, still get them all.
"""

from functools import cached_property

import numpy as np

from bnserve.core.kernels import UNOBSERVED, Codes, Flags, Floats, Ints
from bnserve.errors import LimitError
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.junction_tree import HARD_ROW_STEPS, check_steps
from bnserve.inference.mixture import Mixture

_MOST_DRAWS = 1_000
_FEWEST_DRAWS = 25
_PATTERN_STEPS = 2.0**24
_TABLE_STEPS = 2.0**30
_EARLY_DRAWS = (40, 200)
_ENOUGH_AS_RARE = 10
_BLOCK_CELLS = 2**21


class Rarity:
    def __init__(self, mixture: Mixture) -> None:
        self._mixture = mixture

    def of_case(self, case: Evidence, log_probability: float, steps: float) -> tuple[float, float] | None:
        """The rarity and its standard error, or None if a case of these `steps` costs too much."""
        if steps >= HARD_ROW_STEPS:
            return None
        draws = _affordable_draws(steps)
        above = int(self._more_probable(case.codes >= 0, np.array([log_probability]), draws)[0])
        smoothed = (above + 1) / (draws + 2)
        return above / draws, float(np.sqrt(smoothed * (1 - smoothed) / draws))

    def of_rows(self, evidence: Evidence) -> Floats:
        """The rarity of each row."""
        rarity, observed = np.zeros(evidence.rows), evidence.codes >= 0
        if not evidence.rows:
            return rarity
        firsts = _patterns(observed)[0]
        steps = self._mixture.steps(evidence.take(firsts)) / len(firsts)
        if steps >= HARD_ROW_STEPS:
            raise LimitError("The network is too densely connected to tell the rarity of these rows.")
        most = _affordable_draws(steps)
        early = [] if steps * len(firsts) * most <= _TABLE_STEPS else [n for n in _EARLY_DRAWS if n < most]
        log_probabilities, rows = self._mixture.marginals(evidence).log_evidence, np.arange(evidence.rows)
        for draws in (*early, most):
            # The work grows only with the rows, so the limit is that of a block of them.
            check_steps(steps * draws * min(len(firsts), _MOST_DRAWS))
            above = self._more_probable(observed[:, rows], log_probabilities[rows], draws)
            rarity[rows] = above / draws
            rows = rows[draws - above < _ENOUGH_AS_RARE]
        return rarity

    def _more_probable(self, observed: Flags, log_probabilities: Floats, draws: int) -> Ints:
        """For each row, how many of the first draws are more probable on the nodes that it observes."""
        firsts, patterns = _patterns(observed)
        rows_of = np.split(np.argsort(patterns), np.bincount(patterns).cumsum())
        above, own = np.empty(len(patterns), np.int64), self._own_rows[:, np.newaxis, :draws]
        step = max(1, _BLOCK_CELLS // own.size)
        for first in range(0, len(firsts), step):
            codes = np.where(observed[:, firsts[first : first + step], np.newaxis], own, UNOBSERVED)
            scores = self._mixture.marginals(Evidence(codes.reshape(len(own), -1))).log_evidence
            for pattern, ranked in enumerate(np.sort(scores.reshape(-1, draws)), first):
                rows = rows_of[pattern]
                above[rows] = draws - ranked.searchsorted(log_probabilities[rows] + 1e-9, side="right")
        return above

    @cached_property
    def _own_rows(self) -> Codes:
        return self._mixture.draw(Evidence.empty(len(self._mixture.sizes)), _MOST_DRAWS, seed=0)[0]


def _affordable_draws(steps: float) -> int:
    return min(_MOST_DRAWS, max(_FEWEST_DRAWS, int(_PATTERN_STEPS / steps)))


def _patterns(observed: Flags) -> tuple[Ints, Ints]:
    """The first row of each distinct column of `observed[node, row]`, and which of those each row has."""
    packed = np.ascontiguousarray(np.packbits(observed, axis=0).T)
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, firsts, patterns = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, patterns
