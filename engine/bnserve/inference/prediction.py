"""Rows in, classes or numbers out: the one path of every prediction."""

from collections.abc import Mapping
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from bnserve.core.kernels import UNOBSERVED, Codes, Floats, Ints
from bnserve.core.model import Model
from bnserve.core.notices import Notice, in_words
from bnserve.data.blocks import Block
from bnserve.data.encoding.encoder import Data, Encoder, GapRule
from bnserve.errors import BnserveError, quote
from bnserve.inference.amounts import Amounts, NumberLine, Points, limits_of, quantile_levels
from bnserve.inference.approximate.importance import TOO_RARE
from bnserve.inference.classify.class_scores import ClassScorer, TooWide
from bnserve.inference.classify.decisions import Classes, decide, decide_with_actions, keeping_positives
from bnserve.inference.classify.pooling import Pool
from bnserve.inference.contributions import Apportioner, Reasons, against_the_rest
from bnserve.inference.intervals.credible import Intervals, half_width, reweighed
from bnserve.inference.mixture import Mixture
from bnserve.inference.rarity import Rarity

_SCORES_A_BLOCK = 2**20
# On a row with gaps, a response costs about as much as so many networks.
_NETWORKS_A_RESPONSE = 64


class Predictions(NamedTuple):
    """Classes are positions in the model's `labels`. `gaps` and `unseen` count cells that were summed out.

    Three fields are there on request: `intervals[row, class]` is `(low, high)`, `reasons[row]` speak for
    the row's own class or mean, and `rarity[row]` is as in an explanation.

    Where the costs name `actions`, a row's answer may be one of those. `decisions` are positions in the
    labels and then the actions, and `choices` are the classes that would be taken without them.

    A numeric target has `amounts`, which are also `mean`, `quantiles` and `above`. It has too many bins to
    keep a posterior for each, so `posteriors` has no columns. Its `choices` are the bins that hold the means,
    and its `standard_errors` have one column, for the mean.
    """

    posteriors: Floats
    choices: Ints
    exact: bool
    standard_errors: Floats | None
    notices: tuple[Notice, ...]
    gaps: int
    unseen: int
    readings: Codes  # as in `Encoded`, to count for drift
    actions: tuple[str, ...]
    decisions: Ints
    intervals: Floats | None = None
    reasons: Reasons | None = None
    rarity: Floats | None = None
    amounts: Amounts | None = None

    @property
    def mean(self) -> Floats:
        return self._numbers().mean

    @property
    def quantiles(self) -> Floats:
        return self._numbers().quantiles

    @property
    def above(self) -> Floats:
        return self._numbers().above

    @property
    def warnings(self) -> tuple[str, ...]:
        return in_words(self.notices)

    def _numbers(self) -> Amounts:
        if self.amounts is None:
            raise AttributeError("The target is a class, so its predictions have `choices` and `posteriors`.")
        return self.amounts


class Predictor:
    def __init__(self, model: Model) -> None:
        if model.target is None:
            raise BnserveError(
                "This model has no target, so it has no class to predict. Use query, or name a target when "
                "you train or import it."
            )
        self.model = model
        self.scorer = ClassScorer(model)
        self._target = model.target_variable
        self.pool = Pool(model)
        self._block = max(1, _SCORES_A_BLOCK // (len(model.members) * len(model.labels)))

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.model.columns, self.scorer.variables, self.model.target, self.model.index)

    @cached_property
    def mixture(self) -> Mixture:
        return Mixture(self.model, self.scorer)

    @cached_property
    def classes(self) -> Classes:
        return Classes(self.model.columns, self._target)

    @cached_property
    def intervals(self) -> Intervals:
        return Intervals(self.mixture)

    @cached_property
    def apportioner(self) -> Apportioner:
        networks = len(self.model.members) if self.model.response is None else _NETWORKS_A_RESPONSE
        classes = 1 if self.model.numeric_target else self.scorer.classes
        return Apportioner(self._figure, self.scorer.variables, networks, classes)

    @cached_property
    def line(self) -> NumberLine:
        """Of a numeric target."""
        return NumberLine.of(self.model, self._target.name)

    @cached_property
    def rarity(self) -> Rarity:
        return Rarity(self.mixture)

    @cached_property
    def prior(self) -> Floats:
        nothing = np.full((len(self.scorer.variables), 1), UNOBSERVED, np.int16)
        return np.asarray(self.posteriors(nothing)[0][0])

    def predict(
        self,
        rows: Data,
        gaps: GapRule = "model",
        costs: Mapping[Any, Mapping[Any, float]] | None = None,
        class_prior: Mapping[Any, float] | None = None,
        interval: float | None = None,
        reasons: int = 0,
        rarity: bool = False,
        quantiles: Points | None = None,
        above: Points | None = None,
    ) -> Predictions:
        if reasons != 0 and (isinstance(reasons, bool) or not isinstance(reasons, Integral) or reasons < 0):
            raise BnserveError(f"`reasons` must be how many to give a row, such as 3, not {quote(reasons)}.")
        if self.model.numeric_target:
            refuse_unfit(self.model, costs=costs, class_prior=class_prior, interval=interval)
            return self._numbers(rows, gaps, quantile_levels(quantiles), limits_of(above), reasons, rarity)
        refuse_unfit(self.model, quantiles=quantiles, above=above)
        width = None if interval is None else half_width(interval)
        matrix, actions = (
            (self.model.costs, self.model.actions) if costs is None else self.classes.costs(costs)
        )
        encoded = self.encoder.encode(rows, gaps)
        first_row = rows.first_row if isinstance(rows, Block) else 0
        posteriors, errors, bounds = self._answers(encoded.codes, first_row, width)
        choices = decide(posteriors, matrix)
        if class_prior is not None:
            before = posteriors
            posteriors, errors = self._for_population(before, errors, self.classes.prior(class_prior))
            refuse_impossible(posteriors, range(first_row, first_row + len(before)), "under this class_prior")
            bounds = None if bounds is None else reweighed(bounds, before, posteriors)
            positive = self.model.positive_class if costs is None else None
            choices = (
                decide(posteriors, matrix)
                if positive is None
                else keeping_positives(choices, posteriors, positive)
            )
        return Predictions(
            posteriors,
            choices,
            errors is None,
            errors,
            encoded.warnings,
            encoded.gaps,
            encoded.unseen,
            encoded.readings,
            tuple(actions),
            choices if matrix is None or not actions else decide_with_actions(posteriors, matrix, actions),
            bounds,
            self.apportioner.reasons(encoded.codes, choices, reasons) if reasons else None,
            self.rarity.of_rows(self.mixture.on_features(encoded.codes)) if rarity else None,
        )

    def amounts(
        self, codes: Codes, quantiles: Points | None = None, above: Points | None = None, first_row: int = 0
    ) -> tuple[Amounts, Floats | None]:
        """A numeric target's answers for coded rows, and each mean's standard error if it was sampled."""
        rows, parts, errors = codes.shape[1], [], None
        levels, limits = quantile_levels(quantiles), limits_of(above)
        for first in range(0, rows or 1, self._block):
            block = slice(first, first + self._block)
            posteriors, block_errors = self.posteriors(codes[:, block], first_row + first)
            parts.append(self.line.amounts(posteriors, levels, limits))
            if block_errors is not None:
                errors = np.zeros((rows, 1)) if errors is None else errors
                errors[block, 0] = self.line.error_of_mean(posteriors, block_errors)
        if len(parts) == 1:
            return parts[0], errors
        mean, by_level, by_limit = (np.concatenate([part[at] for part in parts]) for at in range(3))
        return Amounts(mean, by_level, by_limit, levels, limits), errors

    def posteriors(self, codes: Codes, first_row: int = 0) -> tuple[Floats, Floats | None]:
        """`posterior[row, class]` for coded rows, and its standard errors if it had to be sampled."""
        return self._answers(codes, first_row, None)[:2]

    def log_posteriors(self, codes: Codes) -> tuple[Floats, bool]:
        """Their logs, free of underflow, and whether they were sampled."""
        log_joint, errors = self.log_joint(codes)
        return self.pool.log_posteriors(log_joint, codes), errors is not None

    def _numbers(
        self, rows: Data, gaps: GapRule, levels: Points, limits: Points, reasons: int, rarity: bool
    ) -> Predictions:
        encoded = self.encoder.encode(rows, gaps)
        codes, first_row = encoded.codes, rows.first_row if isinstance(rows, Block) else 0
        amounts, errors = self.amounts(codes, levels, limits, first_row)
        bins = self.line.bins_of(amounts.mean)
        return Predictions(
            np.empty((len(bins), 0)),
            bins,
            errors is None,
            errors,
            encoded.warnings,
            encoded.gaps,
            encoded.unseen,
            encoded.readings,
            actions=(),
            decisions=bins,
            reasons=self.apportioner.reasons(codes, np.zeros_like(bins), reasons) if reasons else None,
            rarity=self.rarity.of_rows(self.mixture.on_features(codes)) if rarity else None,
            amounts=amounts,
        )

    def _figure(self, codes: Codes, labels: Ints) -> Floats:
        """What contributions add up to a move of: each row's mean, or else the log odds of its class."""
        if self.model.numeric_target:
            return self.amounts(codes, ())[0].mean
        return against_the_rest(self.log_posteriors(codes)[0], labels)

    def _answers(
        self, codes: Codes, first_row: int, width: float | None
    ) -> tuple[Floats, Floats | None, Floats | None]:
        """With the `width` of an interval, its bounds come last."""
        rows = codes.shape[1]
        posteriors, errors = np.empty((rows, self.scorer.classes)), None
        bounds = None if width is None else np.empty((*posteriors.shape, 2))
        for first in range(0, rows, self._block):
            block = slice(first, first + self._block)
            log_joint, block_errors = self.log_joint(codes[:, block])
            if block_errors is not None:
                errors = np.zeros_like(posteriors) if errors is None else errors
                errors[block] = block_errors
            if not self.pool.fill(log_joint, codes[:, block], posteriors[block]):
                refuse_impossible(
                    posteriors[block], range(first_row + first, first_row + rows), "under this model"
                )
            if bounds is not None and width is not None:
                bounds[block] = self.intervals.of_classes(
                    codes[:, block], log_joint, posteriors[block], width
                )
        return posteriors, errors, bounds

    def log_joint(self, codes: Codes) -> tuple[Floats, Floats | None]:
        """The scorer's `[member, row, class]`. Where the junction trees stand in and sample, errors too."""
        try:
            return self.scorer.log_joint(codes), None
        except TooWide:
            log_joint, errors = self.mixture.log_class_joint(self.mixture.on_features(codes))
        if errors is not None and (log_joint.max(axis=(0, 2)) == -np.inf).any():
            raise BnserveError(TOO_RARE)
        return log_joint, errors

    def _for_population(
        self, posteriors: Floats, errors: Floats | None, prior: Floats
    ) -> tuple[Floats, Floats | None]:
        ratios = np.divide(prior, self.prior, out=np.zeros_like(prior), where=self.prior > 0)
        with np.errstate(invalid="ignore", divide="ignore"):
            scale = ratios / (posteriors @ ratios)[:, np.newaxis]
            return posteriors * scale, None if errors is None else errors * scale


def refuse_unfit(model: Model, **options: object) -> None:
    """These options are for the other kind of target, so none may be given."""
    for name, value in options.items():
        if value is None:
            continue
        if model.numeric_target:
            advice = " For an interval, ask for `quantiles`, such as [0.05, 0.95]." * (name == "interval")
            raise BnserveError(f"`{name}` is for classes, but {quote(model.target)} is a number.{advice}")
        raise BnserveError(
            f"`{name}` is for a numeric target, but this model predicts {quote(model.target)} as a class. "
            "`query` takes it for any numeric node."
        )


def refuse_impossible(answers: Floats, rows: range | Ints, where: str) -> None:
    """`rows` are the places of the answers in their table."""
    impossible = np.flatnonzero(~np.isfinite(answers).all(axis=1))
    if len(impossible):
        raise BnserveError(f"The values of row {rows[impossible[0]] + 1} are impossible together {where}.")
