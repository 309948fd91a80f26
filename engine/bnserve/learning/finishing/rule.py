"""The decision rule that a model stores: the user's costs, or those that reach a wanted sensitivity."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.network import Variable
from bnserve.errors import BnserveError
from bnserve.evaluation.folds import cross_fitting_parts
from bnserve.evaluation.results import HeldOut, Predicted
from bnserve.inference.classify.decisions import Classes, decide
from bnserve.learning.problem import TrainingProblem

_LARGEST_COST = 1e12


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """Either fixed `costs`, or a `sensitivity` to reach for the `positive` class; or neither.

    `event` is the class that the user called positive, with a sensitivity or without.
    """

    costs: Floats | None = None
    positive: int | None = None
    sensitivity: float = 0.0
    event: int | None = None
    actions: Mapping[str, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, problem: TrainingProblem) -> "DecisionRule":
        spec = problem.spec
        if problem.target is None or (spec.costs is None and spec.positive_class is None):
            return cls()
        target = problem.columns[problem.target]
        classes = Classes(problem.table.columns, Variable(target.column.name, target.states, target.cuts))
        event = None if spec.positive_class is None else classes.position(spec.positive_class)
        if spec.sensitivity is not None:
            return cls(None, event, spec.sensitivity, event)
        costs, actions = (None, {}) if spec.costs is None else classes.costs(spec.costs)
        return cls(costs, event=event, actions=actions)

    def fit(self, held_out: Predicted | None) -> Floats | None:
        """The model's cost matrix. Missing the positive class costs just enough to find the wanted share."""
        if self.positive is None:
            return self.costs
        if not isinstance(held_out, HeldOut) or not (held_out.truth == self.positive).any():
            raise BnserveError("Too few rows have the positive class to set a threshold for its sensitivity.")
        return self._costs_for(held_out.take(held_out.truth == self.positive), self.positive)

    def apply(self, held_out: Predicted) -> Predicted:
        """Decide the held-out rows, each by a threshold that was set without it."""
        if self.positive is None:
            return held_out.with_answers(held_out.answers, self.costs)
        assert isinstance(held_out, HeldOut)
        choices = held_out.choices.copy()
        for part in cross_fitting_parts(held_out):
            others = held_out.take(~part & (held_out.truth == self.positive))
            if len(others.rows):
                choices[part] = decide(held_out.posteriors[part], self._costs_for(others, self.positive))
        return replace(held_out, choices=choices)

    def _costs_for(self, positives: HeldOut, positive: int) -> Floats:
        posteriors, weights = positives.posteriors, positives.row_weights
        rivals = np.delete(posteriors, positive, axis=1).max(axis=1)
        # The cost of a miss at which each row would just be found.
        needed = rivals / np.maximum(posteriors[:, positive], 1 / _LARGEST_COST)
        order = np.argsort(needed)
        # Counting one case more makes the sensitivity hold for new rows, not only for these.
        one_more = 1 if positives.groups is None else weights.sum() / len(np.unique(positives.groups))
        found = weights[order].cumsum()
        place = order[min(found.searchsorted(self.sensitivity * (found[-1] + one_more)), len(order) - 1)]
        costs = 1 - np.eye(posteriors.shape[1])
        costs[positive] *= max(needed[place] * (1 + 1e-6), 1e-6)
        return costs
