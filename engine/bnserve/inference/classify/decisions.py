"""From a class posterior to a decision: misclassification costs, and another population's prior."""

from collections.abc import Mapping
from math import isfinite
from typing import Any, Literal

import numpy as np

from bnserve.core.column import Column
from bnserve.core.kernels import Floats, Ints
from bnserve.core.model import Model
from bnserve.core.network import Variable
from bnserve.data.encoding.encoder import Encoder
from bnserve.errors import BnserveError, LimitError, quote, quote_all, suggest

MAX_ACTIONS = 100
_LONGEST_ACTION = 100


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

    def costs(self, costs: Mapping[Any, Mapping[Any, float]]) -> tuple[Floats, dict[str, Floats]]:
        """`matrix[true, predicted]`, and the actions. An unlisted mistake costs 1, and a right answer 0.

        An answer that is no class is an action. It needs a cost for every class, so a misspelt class is none.
        """
        states = self._target.states
        matrix, actions = 1 - np.eye(len(states)), dict[str, Floats]()
        for truth, row in _mapping(costs, "costs").items():
            true = self.position(truth)
            for answer, cost in _mapping(row, f"costs[{quote(truth)}]").items():
                if not self._is_action(answer):
                    matrix[true, self.position(answer)] = _number(cost, "A cost")
                    continue
                actions.setdefault(answer, np.full(len(states), np.nan))[true] = _number(cost, "A cost")
                if len(actions) > MAX_ACTIONS or len(answer) > _LONGEST_ACTION:
                    raise LimitError(
                        f"Costs may name {MAX_ACTIONS} actions, of up to {_LONGEST_ACTION} characters each."
                    )
        for action, own in actions.items():
            if lacking := [state for state, cost in zip(states, own, strict=True) if np.isnan(cost)]:
                raise BnserveError(
                    f"{quote(action)} is not a class. {suggest(action, states)} If it is an action, give it "
                    f"a cost for {quote_all(lacking)} too."
                )
        return matrix, actions

    def _is_action(self, answer: Any) -> bool:
        if not (isinstance(answer, str) and answer.strip()):
            return False
        try:
            self.position(answer)
        except BnserveError:
            return True
        return False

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


def rule_name(model: Model) -> Literal["most_probable", "costs", "sensitivity"]:
    if model.costs is None:
        return "most_probable"
    return "costs" if model.positive_class is None else "sensitivity"


def threshold_of(model: Model, event: int) -> float | None:
    """The probability from which one of two classes is predicted. More classes have no one number."""
    if len(model.labels) != 2:
        return None
    costs, other = 1 - np.eye(2) if model.costs is None else model.costs, 1 - event
    alarm, miss = costs[other, event] - costs[other, other], costs[event, other] - costs[event, event]
    return float(alarm / (alarm + miss)) if min(alarm, miss) >= 0 < alarm + miss else None


def decide_with_actions(posteriors: Floats, costs: Floats, actions: Mapping[str, Floats]) -> Ints:
    """Positions among the classes and then the actions. A tie goes to a class."""
    return decide(posteriors, np.column_stack([costs, *actions.values()]))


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
