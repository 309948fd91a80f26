"""Rows in, classes and posteriors out: the one path of every prediction."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bnserve.core.kernels import UNOBSERVED, Codes, Floats, Ints
from bnserve.core.model import Model
from bnserve.core.notices import Notice, in_words
from bnserve.data.blocks import Block
from bnserve.data.encoding.encoder import Data, Encoder, GapRule
from bnserve.errors import BnserveError
from bnserve.inference.approximate.importance import TOO_RARE
from bnserve.inference.classify.class_scores import ClassScorer, TooWide
from bnserve.inference.classify.decisions import Classes, decide, keeping_positives
from bnserve.inference.classify.pooling import Pool
from bnserve.inference.mixture import Mixture

_SCORES_A_BLOCK = 2**20


class Predictions(NamedTuple):
    """Classes are positions in the model's `labels`. `gaps` and `unseen` count cells that were summed out."""

    posteriors: Floats
    choices: Ints
    exact: bool
    standard_errors: Floats | None
    notices: tuple[Notice, ...]
    gaps: int
    unseen: int
    readings: Codes  # as in `Encoded`, to count for drift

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
    def prior(self) -> Floats:
        nothing = np.full((len(self.scorer.variables), 1), UNOBSERVED, np.int16)
        return np.asarray(self.posteriors(nothing)[0][0])

    def predict(
        self,
        rows: Data,
        gaps: GapRule = "model",
        costs: Mapping[Any, Mapping[Any, float]] | None = None,
        class_prior: Mapping[Any, float] | None = None,
    ) -> Predictions:
        matrix = self.model.costs if costs is None else self.classes.cost_matrix(costs)
        encoded = self.encoder.encode(rows, gaps)
        first_row = rows.first_row if isinstance(rows, Block) else 0
        posteriors, errors = self.posteriors(encoded.codes, first_row)
        choices = decide(posteriors, matrix)
        if class_prior is not None:
            posteriors, errors = self._for_population(posteriors, errors, self.classes.prior(class_prior))
            _refuse_impossible(posteriors, first_row, "under this class_prior")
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
        )

    def posteriors(self, codes: Codes, first_row: int = 0) -> tuple[Floats, Floats | None]:
        """`posterior[row, class]` for coded rows, and its standard errors if it had to be sampled."""
        rows = codes.shape[1]
        posteriors, errors = np.empty((rows, self.scorer.classes)), None
        for first in range(0, rows, self._block):
            block = slice(first, first + self._block)
            log_joint, block_errors = self.log_joint(codes[:, block])
            if block_errors is not None:
                errors = np.zeros_like(posteriors) if errors is None else errors
                errors[block] = block_errors
            if not self.pool.fill(log_joint, codes[:, block], posteriors[block]):
                _refuse_impossible(posteriors[block], first_row + first, "under this model")
        return posteriors, errors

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


def _refuse_impossible(posteriors: Floats, first_row: int, where: str) -> None:
    impossible = np.flatnonzero(~np.isfinite(posteriors).all(axis=1))
    if len(impossible):
        raise BnserveError(
            f"The values of row {first_row + impossible[0] + 1} are impossible together {where}."
        )
