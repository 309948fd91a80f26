"""Why a row got its class, and how unusual the row is."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bnserve.core.column import Cell
from bnserve.core.kernels import UNOBSERVED, Codes, Floats, Ints
from bnserve.core.notices import in_words
from bnserve.data.encoding.encoder import GapRule
from bnserve.inference.classify.decisions import decide
from bnserve.inference.classify.pooling import log_sum
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.junction_tree import HARD_ROW_STEPS, check_steps
from bnserve.inference.mixture import Mixture
from bnserve.inference.prediction import Predictor
from bnserve.inference.questions.cases import Row
from bnserve.inference.questions.conflicts import check_possible

# The weight of a feature that alone makes the class certain. It is odds of about 1e13 to one.
MAX_WEIGHT = 30.0
_MOST_DRAWS = 1_000
_FEWEST_DRAWS = 25
_RARITY_STEPS = 2.0**24
_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class Weight:
    """`weight` is the change, in nats, that a feature makes to the log odds of the predicted class.

    `probability_without` is that class's posterior with the feature unobserved.
    """

    feature: str
    state: str
    weight: float
    probability_without: float


@dataclass(frozen=True)
class Explanation:
    """`weights` are largest first, whatever their sign.

    `log_probability` is that of the observed features. `rarity` is the share of the model's own rows that
    are more probable on those features: near one, the row is unusual. It is estimated from seeded draws,
    with the standard error `rarity_error`; both are None where that would cost too much.
    `standard_errors` are those of an inexact posterior.
    """

    predicted: Cell
    prior: dict[str, float]
    posterior: dict[str, float]
    weights: tuple[Weight, ...]
    log_probability: float
    rarity: float | None
    rarity_error: float | None
    exact: bool
    standard_errors: dict[str, float] | None
    warnings: tuple[str, ...]


class Explainer:
    def __init__(self, predictor: Predictor, mixture: Mixture) -> None:
        self._predictor, self._mixture, self._model = predictor, mixture, mixture.model

    def explain(self, row: Row, gaps: GapRule) -> Explanation:
        encoded = self._predictor.encoder.encode([row], gaps)
        codes, case = encoded.codes, self._mixture.on_features(encoded.codes)
        found = self._mixture.marginals(case)
        check_possible(self._mixture, case, found)
        posterior, errors = self._predictor.posteriors(codes)
        choice = int(decide(posterior, self._model.costs)[0])
        steps = self._mixture.steps(case)
        # Leaving out each feature sums out the row's gaps anew; looking up the rest costs next to nothing.
        whole = Evidence(np.zeros_like(case.codes))
        check_steps((steps - self._mixture.steps(whole)) * np.count_nonzero(codes >= 0))
        weights, sampled = self._weights(codes, choice)
        exact = errors is None and found.errors is None and not sampled
        rarity, rarity_error = self._rarity(case, float(found.log_evidence[0]), steps)
        classes = self._model.variables[self._mixture.class_node].states
        doubt = "The network is too densely connected for exact inference, so these figures are sampled."
        return Explanation(
            predicted=self._model.labels[choice],
            prior=_named(classes, self._predictor.prior),
            posterior=_named(classes, posterior[0]),
            weights=weights,
            log_probability=float(found.log_evidence[0]),
            rarity=rarity,
            rarity_error=rarity_error,
            exact=exact,
            standard_errors=None if errors is None else _named(classes, errors[0]),
            warnings=(*in_words(encoded.warnings), *([] if exact else [doubt])),
        )

    def _weights(self, codes: Codes, choice: int) -> tuple[tuple[Weight, ...], bool]:
        observed = np.flatnonzero(codes[:, 0] >= 0)
        logs, sampled = self._log_posteriors(codes)
        step = max(1, _BLOCK_CELLS // max(len(codes), len(self._model.members) * logs.shape[1]))
        blocks = [
            self._log_posteriors(_leaving_out(codes, observed[start : start + step]))
            for start in range(0, len(observed), step)
        ]
        logs = np.vstack([logs, *(block for block, _ in blocks)])
        odds = logs[:, choice] - log_sum(np.delete(logs, choice, axis=1), axis=1)
        with np.errstate(invalid="ignore"):
            changes = np.nan_to_num(odds[0] - odds[1:], nan=0.0).clip(-MAX_WEIGHT, MAX_WEIGHT)
        variables = self._predictor.scorer.variables
        weights = [
            Weight(variables[at].name, variables[at].states[codes[at, 0]], change, without)
            for at, change, without in zip(
                observed.tolist(), changes.tolist(), np.exp(logs[1:, choice]).tolist(), strict=True
            )
        ]
        weights.sort(key=lambda weight: -abs(weight.weight))
        return tuple(weights), sampled or any(flag for _, flag in blocks)

    def _log_posteriors(self, codes: Codes) -> tuple[Floats, bool]:
        log_joint, errors = self._predictor.log_joint(codes)
        return self._predictor.pool.log_posteriors(log_joint, codes), errors is not None

    def _rarity(
        self, case: Evidence, log_probability: float, steps: float
    ) -> tuple[float | None, float | None]:
        if steps >= HARD_ROW_STEPS:
            return None, None
        draws = self._own_rows[:, : max(_FEWEST_DRAWS, int(_RARITY_STEPS / steps))]
        scores = self._mixture.marginals(Evidence(np.where(case.codes < 0, case.codes, draws))).log_evidence
        above = np.count_nonzero(scores > log_probability + 1e-9)
        smoothed = (above + 1) / (len(scores) + 2)
        return float(above / len(scores)), float(np.sqrt(smoothed * (1 - smoothed) / len(scores)))

    @cached_property
    def _own_rows(self) -> Codes:
        return self._mixture.draw(Evidence.empty(len(self._model.variables)), _MOST_DRAWS, seed=0)[0]


def _leaving_out(codes: Codes, features: Ints) -> Codes:
    """A copy of the one row for each of these features, with that feature unobserved."""
    copies = np.repeat(codes, len(features), axis=1)
    copies[features, np.arange(len(features))] = UNOBSERVED
    return copies


def _named(classes: tuple[str, ...], values: Any) -> dict[str, float]:
    return dict(zip(classes, values.tolist(), strict=True))
