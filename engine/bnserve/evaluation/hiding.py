"""Held-out rows with cells hidden, to measure a model where little is known.

Each tried row reveals its features in an order of its own, and is predicted at a few points on the way. The
order owes nothing to the model, so all candidates are asked the same questions.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bnserve.core.kernels import UNOBSERVED, Codes, Floats, Ints
from bnserve.evaluation.kinds import kind_of
from bnserve.inference.classify.class_scores import TooWide
from bnserve.inference.prediction import Predictor

_MOST_ROWS = 2_000
_FEWEST_ROWS = 250
_MOST_CELLS = 40_000


def rows_to_try(features: int) -> int:
    """Over all folds. Summing out costs more than looking up, so a wide table gets fewer."""
    return min(max(_MOST_CELLS // max(features, 1), _FEWEST_ROWS), _MOST_ROWS)


def known_levels(features: int) -> dict[str, int]:
    """How many features are known at each level. One that would hide nothing is left out."""
    levels = {"1": 1, "3": 3, "50pct": round(0.5 * features), "70pct": round(0.7 * features)}
    return {name: known for name, known in levels.items() if 0 < known < features}


@dataclass(frozen=True, eq=False)
class Hiding:
    """`turns[feature, row]` is how many of the `features` the row reveals before this one."""

    features: Sequence[str]
    turns: Ints

    @classmethod
    def draw(cls, features: Sequence[str], rows: int, rng: np.random.Generator) -> "Hiding":
        in_order = np.tile(np.arange(len(features))[:, np.newaxis], rows)
        return cls(features, rng.permuted(in_order, axis=0))

    def answers(self, predictor: Predictor, codes: Codes) -> dict[str, Floats]:
        """The answers by level, for the rows' `codes[variable of the predictor, row]`.

        There are none for a network that is too dense to sum its features out exactly.
        """
        levels, turn_of = known_levels(len(self.features)), dict(zip(self.features, self.turns, strict=True))
        if not (levels and codes.shape[1]):
            return {}
        at_once = np.zeros(codes.shape[1], np.int64)
        turns = np.array([turn_of.get(each.name, at_once) for each in predictor.scorer.variables])
        turns = turns.reshape(codes.shape)
        shown = np.hstack([np.where(turns < known, codes, UNOBSERVED) for known in levels.values()])
        try:
            predictor.scorer.log_joint(np.ascontiguousarray(shown[:, :: codes.shape[1]]))
        except TooWide:
            return {}
        answers = kind_of(predictor.model).answers(predictor, shown)
        return dict(zip(levels, np.split(answers, len(levels)), strict=True))
