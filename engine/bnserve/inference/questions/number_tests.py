"""Which unobserved feature would do most to cut the error of a numeric target's mean.

A test takes away the share of the variance that lies between the means after its outcomes. Those means are
`predict`'s own, with each outcome added to the row in turn, so any model that predicts can be asked.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bnserve.core.kernels import Codes, Floats
from bnserve.inference.amounts import ByPoint
from bnserve.inference.prediction import Predictor

_NOISE_SHARE = 1e-13


@dataclass(frozen=True)
class NumberOutcome:
    """A possible result of a test, its probability now, and the target's mean and quantiles after it."""

    state: str
    probability: float
    mean: float
    quantiles: ByPoint


@dataclass(frozen=True)
class NumberTest:
    """`error` is what to expect once the result is known. `score` is its `reduction` per unit of `cost`."""

    feature: str
    error: float
    reduction: float
    cost: float
    score: float
    outcomes: tuple[NumberOutcome, ...]


@dataclass(frozen=True)
class NumberTests:
    """As `NextTests`. `error` is the root mean square error to expect of `mean`, in the target's units."""

    mean: float
    quantiles: ByPoint
    error: float
    tests: tuple[NumberTest, ...]
    exact: bool
    standard_error: float | None
    warnings: tuple[str, ...]


class NumberRanker:
    """For the one row of `codes[feature, row]`. `errors` gathers the standard errors of what was sampled."""

    def __init__(self, predictor: Predictor, codes: Codes) -> None:
        self._predictor, self._codes = predictor, codes
        self.errors: list[float] = []
        now = self._posteriors(codes)
        self._now, self._error = predictor.line.amounts(now), float(np.sqrt(predictor.line.variance(now)[0]))

    def test(self, feature: int, cost: float, chances: Floats) -> NumberTest:
        """`chances` are of the feature's states. Who gets tested is no result, so a gap state is left out."""
        variable, line = self._predictor.scorer.variables[feature], self._predictor.line
        states = np.flatnonzero(chances[: len(chances) - variable.gap_state] > 0)
        if not len(states):
            return NumberTest(variable.name, self._error, 0.0, cost, 0.0, ())
        rows = np.repeat(self._codes, len(states), axis=1)
        rows[feature] = states
        after, chances = self._posteriors(rows), chances[states] / chances[states].sum()
        amounts = line.amounts(after)
        between = chances @ (amounts.mean - chances @ amounts.mean) ** 2
        total = between + chances @ line.variance(after)
        share = float(between / total) if between > _NOISE_SHARE * total else 0.0
        error = self._error * (1 - share) ** 0.5
        names = [variable.states[state] for state in states.tolist()]
        outcomes = map(NumberOutcome, names, chances.tolist(), amounts.mean.tolist(), amounts.by_level())
        reduction = self._error - error
        return NumberTest(variable.name, error, reduction, cost, reduction / cost, tuple(outcomes))

    def answer(self, tests: Sequence[NumberTest], warnings: tuple[str, ...]) -> NumberTests:
        return NumberTests(
            mean=float(self._now.mean[0]),
            quantiles=self._now.by_level()[0],
            error=self._error,
            tests=tuple(sorted(tests, key=lambda test: -test.score)),
            exact=not self.errors,
            standard_error=max(self.errors, default=None),
            warnings=warnings,
        )

    def _posteriors(self, codes: Codes) -> Floats:
        posteriors, errors = self._predictor.posteriors(codes)
        self.errors += [] if errors is None else [float(errors.max())]
        return posteriors
