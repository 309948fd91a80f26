"""From a class posterior to a decision: misclassification costs, and another population's prior."""

from collections.abc import Mapping
from math import isfinite
from typing import Any

import numpy as np

from bnserve.core.column import Column
from bnserve.core.kernels import Floats, Ints
from bnserve.core.network import Variable
from bnserve.data.encoding.encoder import Encoder
from bnserve.errors import BnserveError, quote, quote_all


class Classes:
    """Finds classes by any spelling that a cell of the target's column may have."""

    def __init__(self, columns: tuple[Column, ...], target: Variable) -> None:
        self._target = target
        self._encoder = Encoder(columns, (target,), None)

    def position(self, label: Any) -> int:
        position = self._encoder.state_of(0, label)
        if position < 0:
            raise BnserveError(
                f"{quote(label)} is not a class. Choose from {quote_all(self._target.states)}."
            )
        return position

    def cost_matrix(self, costs: Mapping[Any, Mapping[Any, float]]) -> Floats:
        """`matrix[true, predicted]`. An unlisted mistake costs 1, and an unlisted right answer 0."""
        matrix = 1 - np.eye(len(self._target.states))
        for truth, row in _mapping(costs, "costs").items():
            for predicted, cost in _mapping(row, f"costs[{quote(truth)}]").items():
                matrix[self.position(truth), self.position(predicted)] = _number(cost, "A cost")
        return matrix

    def prior(self, class_prior: Mapping[Any, float]) -> Floats:
        prior = np.full(len(self._target.states), np.nan)
        for label, share in _mapping(class_prior, "class_prior").items():
            prior[self.position(label)] = _number(share, "A share in class_prior")
        lacking = [state for state, share in zip(self._target.states, prior, strict=True) if np.isnan(share)]
        if lacking:
            raise BnserveError(f"class_prior needs a share for every class, and lacks {quote_all(lacking)}.")
        if prior.min() < 0 or prior.max() == 0:
            raise BnserveError("The shares in class_prior cannot be negative, or all zero.")
        prior /= prior.max()
        return np.asarray(prior / prior.sum())


def decide(posteriors: Floats, costs: Floats | None) -> Ints:
    """The most probable class, or that of least expected cost. A tie goes to the first class."""
    return np.asarray(posteriors.argmax(axis=1) if costs is None else (posteriors @ costs).argmin(axis=1))


def keeping_positives(choices: Ints, posteriors: Floats, positive: int) -> Ints:
    """Choose anew among the other classes only: a sensitivity does not depend on the prevalence."""
    others = np.where(np.arange(posteriors.shape[1]) == positive, -1.0, posteriors)
    return np.where(choices == positive, positive, others.argmax(axis=1))


def _mapping(value: Any, name: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise BnserveError(f"{name} must map classes to values, but is {quote(value)}.")
    return value


def _number(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or not isfinite(value):
        raise BnserveError(f"{name} must be a finite number, but is {quote(value)}.")
    return float(value)
