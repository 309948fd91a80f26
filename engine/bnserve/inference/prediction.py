"""Rows in, classes and posteriors out: the one path of every prediction."""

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
from bnserve.inference.approximate.importance import TOO_RARE
from bnserve.inference.classify.class_scores import ClassScorer, TooWide
from bnserve.inference.classify.decisions import Classes, decide, decide_with_actions, keeping_positives
from bnserve.inference.classify.pooling import Pool
from bnserve.inference.contributions import Apportioner, Reasons
from bnserve.inference.intervals.credible import Intervals, half_width, reweighed
from bnserve.inference.mixture import Mixture
from bnserve.inference.rarity import Rarity

_SCORES_A_BLOCK = 2**20


class Predictions(NamedTuple):
    """Classes are positions in the model's `labels`. `gaps` and `unseen` count cells that were summed out.

    The last three are there on request: `intervals[row, class]` is `(low, high)`, `reasons[row]` speak for
    the row's own class, and `rarity[row]` is as in an explanation.

    Where the costs name `actions`, a row's answer may be one of those. `decisions` are positions in the
    labels and then the actions, and `choices` are the classes that would be taken without them.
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

    @property
    def warnings(self) -> tuple[str, ...]:
        return in_words(self.notices)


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
        sizes = len(self.model.members), self.scorer.classes
        return Apportioner(lambda codes: self.log_posteriors(codes)[0], self.scorer.variables, *sizes)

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
    ) -> Predictions:
        if reasons != 0 and (isinstance(reasons, bool) or not isinstance(reasons, Integral) or reasons < 0):
            raise BnserveError(f"`reasons` must be how many to give a row, such as 3, not {quote(reasons)}.")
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

    def posteriors(self, codes: Codes, first_row: int = 0) -> tuple[Floats, Floats | None]:
        """`posterior[row, class]` for coded rows, and its standard errors if it had to be sampled."""
        return self._answers(codes, first_row, None)[:2]

    def log_posteriors(self, codes: Codes) -> tuple[Floats, bool]:
        """Their logs, free of underflow, and whether they were sampled."""
        log_joint, errors = self.log_joint(codes)
        return self.pool.log_posteriors(log_joint, codes), errors is not None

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


def refuse_impossible(answers: Floats, rows: range | Ints, where: str) -> None:
    """`rows` are the places of the answers in their table."""
    impossible = np.flatnonzero(~np.isfinite(answers).all(axis=1))
    if len(impossible):
        raise BnserveError(f"The values of row {rows[impossible[0]] + 1} are impossible together {where}.")
