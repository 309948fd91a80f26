"""Why a row got its class or its number, or did not get another class, and how unusual the row is."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnserve.core.column import Cell
from bnserve.core.kernels import UNOBSERVED, Codes, Floats, Ints
from bnserve.core.notices import in_words
from bnserve.data.encoding.encoder import GapRule
from bnserve.inference.amounts import ByPoint
from bnserve.inference.classify.decisions import decide
from bnserve.inference.classify.pooling import log_sum
from bnserve.inference.contributions import CERTAIN_LOG_ODDS
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.junction_tree import check_steps
from bnserve.inference.mixture import Mixture
from bnserve.inference.prediction import Predictor, refuse_unfit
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


@dataclass(frozen=True)
class NumberWeight:
    """What a feature does to the mean, in the target's units. The fields are as in `Weight`."""

    feature: str
    state: str
    weight: float
    mean_without: float
    contribution: float | None


@dataclass(frozen=True)
class NumberExplanation:
    """As `Explanation`, for a numeric target. The contributions add up to `mean` less `prior_mean`."""

    mean: float
    quantiles: ByPoint
    prior_mean: float
    prior_quantiles: ByPoint
    weights: tuple[NumberWeight, ...]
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

    def explain(self, row: Row, gaps: GapRule, label: Any = None) -> Explanation | NumberExplanation:
        encoded = self._predictor.encoder.encode([row], gaps)
        codes, case = encoded.codes, self._mixture.on_features(encoded.codes)
        found = self._mixture.marginals(case)
        check_possible(self._mixture, case, found)
        steps = self._mixture.steps(case)
        # Leaving out each feature sums out the row's gaps anew; looking up the rest costs next to nothing.
        whole = Evidence(np.zeros_like(case.codes))
        check_steps((steps - self._mixture.steps(whole)) * np.count_nonzero(codes >= 0))
        is_number = self._model.numeric_target
        own, sampled = self._of_number(codes, label) if is_number else self._of_class(codes, label)
        exact, log_probability = found.errors is None and not sampled, float(found.log_evidence[0])
        rarity, rarity_error = self._predictor.rarity.of_case(case, log_probability, steps) or (None, None)
        doubts = [_SAMPLED] * (not exact) + [_NO_CONTRIBUTIONS] * (own["contribution_error"] is None)
        return (NumberExplanation if is_number else Explanation)(
            **own,
            log_probability=log_probability,
            rarity=rarity,
            rarity_error=rarity_error,
            exact=exact,
            warnings=(*in_words(encoded.warnings), *doubts),
        )

    def _of_class(self, codes: Codes, label: Any) -> tuple[dict[str, Any], bool]:
        """The fields that depend on the kind of target, and whether any was sampled."""
        posterior, errors = self._predictor.posteriors(codes)
        choice = int(decide(posterior, self._model.costs)[0])
        explained = choice if label is None else self._predictor.classes.position(label)
        contributions, contribution_error = self._contributions(codes, explained)
        blocks = [self._predictor.log_posteriors(block) for block in self._with_each_left_out(codes)]
        logs = np.vstack([block for block, _ in blocks])
        odds = logs[:, explained] - log_sum(np.delete(logs, explained, axis=1), axis=1)
        with np.errstate(invalid="ignore"):
            changes = np.nan_to_num(odds[0] - odds[1:], nan=0.0).clip(-MAX_WEIGHT, MAX_WEIGHT)
        classes = self._model.target_variable.states
        return {
            "predicted": self._model.labels[choice],
            "label": self._model.labels[explained],
            "prior": _named(classes, self._predictor.prior),
            "posterior": _named(classes, posterior[0]),
            "weights": self._weights(Weight, codes, changes, np.exp(logs[1:, explained]), contributions),
            "contribution_error": contribution_error,
            "standard_errors": None if errors is None else _named(classes, errors[0]),
        }, errors is not None or any(sampled for _, sampled in blocks)

    def _of_number(self, codes: Codes, label: Any) -> tuple[dict[str, Any], bool]:
        refuse_unfit(self._model, label=label)
        contributions, contribution_error = self._contributions(codes, 0)
        blocks = [self._predictor.amounts(block) for block in self._with_each_left_out(codes)]
        (now, errors), means = blocks[0], np.concatenate([block.mean for block, _ in blocks])
        prior = self._predictor.line.amounts(self._predictor.prior[np.newaxis])
        return {
            "mean": float(means[0]),
            "quantiles": now.by_level()[0],
            "prior_mean": float(prior.mean[0]),
            "prior_quantiles": prior.by_level()[0],
            "weights": self._weights(NumberWeight, codes, means[0] - means[1:], means[1:], contributions),
            "contribution_error": contribution_error,
            "standard_errors": None if errors is None else {"mean": float(errors[0, 0])},
        }, any(own is not None for _, own in blocks)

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

    def _with_each_left_out(self, codes: Codes) -> Iterator[Codes]:
        """The row itself; and then, in blocks, the row without each of its observed features."""
        observed = np.flatnonzero(codes[:, 0] >= 0)
        step = max(1, _BLOCK_CELLS // max(len(codes), len(self._model.members) * len(self._model.labels)))
        yield codes
        for start in range(0, len(observed), step):
            yield _leaving_out(codes, observed[start : start + step])

    def _weights(
        self,
        kind: type[Weight | NumberWeight],
        codes: Codes,
        changes: Floats,
        without: Floats,
        contributions: list[Any],
    ) -> tuple[Weight | NumberWeight, ...]:
        variables = self._predictor.scorer.variables
        figures = zip(changes.tolist(), without.tolist(), contributions, strict=True)
        weights = [
            kind(variables[at].name, variables[at].states[codes[at, 0]], *own)
            for at, own in zip(np.flatnonzero(codes[:, 0] >= 0).tolist(), figures, strict=True)
        ]
        return tuple(sorted(weights, key=lambda weight: -abs(weight.weight)))


def _leaving_out(codes: Codes, features: Ints) -> Codes:
    """A copy of the one row for each of these features, with that feature unobserved."""
    copies = np.repeat(codes, len(features), axis=1)
    copies[features, np.arange(len(features))] = UNOBSERVED
    return copies


def _named(classes: tuple[str, ...], values: Floats) -> dict[str, float]:
    return dict(zip(classes, values.tolist(), strict=True))
