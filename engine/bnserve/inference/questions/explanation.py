"""Why a row got its class, or did not get another, and how unusual the row is."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bnserve.core.column import Cell
from bnserve.core.kernels import UNOBSERVED, Codes, Floats, Ints
from bnserve.core.notices import in_words
from bnserve.data.encoding.encoder import GapRule
from bnserve.inference.classify.decisions import decide
from bnserve.inference.classify.pooling import log_sum
from bnserve.inference.contributions import CERTAIN_LOG_ODDS
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.junction_tree import check_steps
from bnserve.inference.mixture import Mixture
from bnserve.inference.prediction import Predictor
from bnserve.inference.questions.cases import Row
from bnserve.inference.questions.conflicts import check_possible

# The weight of a feature that alone makes the class certain.
MAX_WEIGHT = CERTAIN_LOG_ODDS
# Contributions are worked out from about this many sets of the features, and within this many steps.
_MOST_SETS = 2_048
_CONTRIBUTION_STEPS = 2.0**30
_FEWEST_PAIRS = 2
_PROBED_SHARES = np.linspace(0, 1, 6)
_BLOCK_CELLS = 2**22

_SAMPLED = "The network is too densely connected for exact inference, so these figures are sampled."
_NO_CONTRIBUTIONS = "The contributions are left out, as they would take too long on this model and row."


@dataclass(frozen=True)
class Weight:
    """What a feature does to the log odds of the explained class, in nats.

    `contribution` is its share of the whole move from the prior. `weight` is what it adds to all the other
    features, and `probability_without` is the class's posterior with the feature unobserved.
    """

    feature: str
    state: str
    weight: float
    probability_without: float
    contribution: float | None


@dataclass(frozen=True)
class Explanation:
    """`weights` speak for the class `label`, and are largest first by `weight`, whatever its sign.

    `contribution_error` is the greatest standard error of a contribution: zero if they are exact.
    `log_probability` is that of the observed features. `rarity` is the share of the model's own rows that
    are more probable on those features: near one, the row is unusual. It is estimated from seeded draws,
    with the standard error `rarity_error`. What would cost too much is None.
    `standard_errors` are those of an inexact posterior.
    """

    predicted: Cell
    label: Cell
    prior: dict[str, float]
    posterior: dict[str, float]
    weights: tuple[Weight, ...]
    contribution_error: float | None
    log_probability: float
    rarity: float | None
    rarity_error: float | None
    exact: bool
    standard_errors: dict[str, float] | None
    warnings: tuple[str, ...]


class Explainer:
    def __init__(self, predictor: Predictor, mixture: Mixture) -> None:
        self._predictor, self._mixture, self._model = predictor, mixture, mixture.model

    def explain(self, row: Row, gaps: GapRule, label: Any = None) -> Explanation:
        encoded = self._predictor.encoder.encode([row], gaps)
        codes, case = encoded.codes, self._mixture.on_features(encoded.codes)
        found = self._mixture.marginals(case)
        check_possible(self._mixture, case, found)
        posterior, errors = self._predictor.posteriors(codes)
        choice = int(decide(posterior, self._model.costs)[0])
        explained = choice if label is None else self._predictor.classes.position(label)
        steps = self._mixture.steps(case)
        # Leaving out each feature sums out the row's gaps anew; looking up the rest costs next to nothing.
        whole = Evidence(np.zeros_like(case.codes))
        check_steps((steps - self._mixture.steps(whole)) * np.count_nonzero(codes >= 0))
        contributions, contribution_error = self._contributions(codes, explained)
        weights, sampled = self._weights(codes, explained, contributions)
        exact = errors is None and found.errors is None and not sampled
        log_probability = float(found.log_evidence[0])
        rarity, rarity_error = self._predictor.rarity.of_case(case, log_probability, steps) or (None, None)
        classes = self._model.variables[self._mixture.class_node].states
        doubts = [_SAMPLED] * (not exact) + [_NO_CONTRIBUTIONS] * (contribution_error is None)
        return Explanation(
            predicted=self._model.labels[choice],
            label=self._model.labels[explained],
            prior=_named(classes, self._predictor.prior),
            posterior=_named(classes, posterior[0]),
            weights=weights,
            contribution_error=contribution_error,
            log_probability=log_probability,
            rarity=rarity,
            rarity_error=rarity_error,
            exact=exact,
            standard_errors=None if errors is None else _named(classes, errors[0]),
            warnings=(*in_words(encoded.warnings), *doubts),
        )

    def _contributions(self, codes: Codes, label: int) -> tuple[list[Any], float | None]:
        """Those of the observed features, and their greatest standard error."""
        observed = np.flatnonzero(codes[:, 0] >= 0)
        count, apportioner = len(observed), self._predictor.apportioner
        if count == 0:
            return [], 0.0
        some = np.random.default_rng(0).random((len(codes), len(_PROBED_SHARES))) < _PROBED_SHARES
        probes = self._mixture.on_features(np.where(some, codes, UNOBSERVED))
        affordable = _CONTRIBUTION_STEPS * probes.rows / self._mixture.steps(probes)
        asked = codes, np.array([label]), observed[np.newaxis]
        if 2**count <= min(_MOST_SETS, affordable):
            return apportioner.exactly(*asked)[0].tolist(), 0.0
        sets_a_pair = 2 * (count + 1)
        if affordable < _FEWEST_PAIRS * sets_a_pair:
            return [None] * count, None
        pairs = max(_FEWEST_PAIRS, int(min(_MOST_SETS, affordable)) // sets_a_pair)
        # Whole rounds, in which each feature has had each turn, are much the steadiest.
        estimates = apportioner.from_orders(*asked, pairs // count * count or pairs)[0]
        error = estimates.std(axis=0, ddof=1).max() / np.sqrt(len(estimates))
        return estimates.mean(axis=0).tolist(), float(error)

    def _weights(self, codes: Codes, label: int, contributions: list[Any]) -> tuple[tuple[Weight, ...], bool]:
        observed = np.flatnonzero(codes[:, 0] >= 0)
        logs, sampled = self._predictor.log_posteriors(codes)
        step = max(1, _BLOCK_CELLS // max(len(codes), len(self._model.members) * logs.shape[1]))
        blocks = [
            self._predictor.log_posteriors(_leaving_out(codes, observed[start : start + step]))
            for start in range(0, len(observed), step)
        ]
        logs = np.vstack([logs, *(block for block, _ in blocks)])
        odds = logs[:, label] - log_sum(np.delete(logs, label, axis=1), axis=1)
        with np.errstate(invalid="ignore"):
            changes = np.nan_to_num(odds[0] - odds[1:], nan=0.0).clip(-MAX_WEIGHT, MAX_WEIGHT)
        variables = self._predictor.scorer.variables
        figures = zip(changes.tolist(), np.exp(logs[1:, label]).tolist(), contributions, strict=True)
        weights = [
            Weight(variables[at].name, variables[at].states[codes[at, 0]], *own)
            for at, own in zip(observed.tolist(), figures, strict=True)
        ]
        weights.sort(key=lambda weight: -abs(weight.weight))
        return tuple(weights), sampled or any(flag for _, flag in blocks)


def _leaving_out(codes: Codes, features: Ints) -> Codes:
    """A copy of the one row for each of these features, with that feature unobserved."""
    copies = np.repeat(codes, len(features), axis=1)
    copies[features, np.arange(len(features))] = UNOBSERVED
    return copies


def _named(classes: tuple[str, ...], values: Floats) -> dict[str, float]:
    return dict(zip(classes, values.tolist(), strict=True))
