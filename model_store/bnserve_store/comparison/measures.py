"""How a contest measures the two models, for each kind of target.

Labels that have become noisy reward the timid model that learnt from them. So each kind has, besides a loss,
a score that falls with the noise, and a way to tell how the champion would answer if it knew of it.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from scipy.optimize import minimize

from bnserve.core.kernels import Floats, Ints
from bnserve.core.model import Model
from bnserve.errors import BnserveError
from bnserve.evaluation.comparison import mean_and_error
from bnserve.evaluation.kinds import CLASS, NUMBER, TargetKind
from bnserve.evaluation.metrics import score
from bnserve.evaluation.number_metrics import mean_and_quantiles, pinball_losses, skill_and_influence
from bnserve.evaluation.results import HeldOut, HeldOutNumbers
from bnserve_store.comparison.changes import class_positions
from bnserve_store.comparison.paired_test import independent_rows

_EM_STEPS = 100
_MOST_WIDENING = 20


class Measure(ABC):
    """`score` is the metric that falls with noise, and `by_chance` its value for a blind guess."""

    kind: ClassVar[TargetKind[Any]]
    score: ClassVar[str]
    score_title: ClassVar[str]
    by_chance: ClassVar[float]

    @abstractmethod
    def truth_for(self, champion: Model, challenger: Model, rows: Any) -> Any:
        """The true values of the challenger's held-out rows, as the champion knows them."""

    @abstractmethod
    def kept(self, answers: Floats, truth: Any) -> Floats:
        """All that the contest needs of the champion's answers for some rows."""

    @abstractmethod
    def settled(self, kept: Floats, rows: Any) -> Floats:
        """The same, once all the rows are in."""

    @abstractmethod
    def losses(self, kept: Floats, rows: Any) -> Floats:
        """The champion's, by the kind's first criterion."""

    @abstractmethod
    def score_and_error(self, rows: Any) -> tuple[float, float]: ...

    @abstractmethod
    def allowing_for_noise(self, kept: Floats, rows: Any) -> Floats: ...


class _OfClasses(Measure):
    """It keeps the chance that the champion gave to the true class."""

    kind, score, score_title, by_chance = CLASS, "auc", "AUC", 0.5

    def truth_for(self, champion: Model, challenger: Model, rows: HeldOut) -> Ints:
        """-1 for a class that the champion lacks."""
        positions = class_positions(challenger, champion)
        if positions.max() < 0:
            raise BnserveError("The two have different classes.")
        return np.asarray(positions[rows.truth])

    def kept(self, answers: Floats, truth: Ints) -> Floats:
        return np.where(truth < 0, 0.0, answers[np.arange(len(truth)), truth])

    def settled(self, kept: Floats, rows: HeldOut) -> Floats:
        """To rule out the true class is a grave mistake, but a few misspelt labels must not decide."""
        return np.where(kept > 0, kept, 1 / (max(len(kept), independent_rows(rows)) + 1))

    def losses(self, kept: Floats, rows: HeldOut) -> Floats:
        return -np.log(kept)

    def score_and_error(self, rows: HeldOut) -> tuple[float, float]:
        """The error is an upper bound (Birnbaum and Klose 1957), which the smaller class sets."""
        auc = score(rows.changed(folds=np.zeros_like(rows.folds)), ()).metrics.get("auc")
        if auc is None:  # the rows are all of one class
            return self.by_chance, 0.0
        shares = np.bincount(rows.truth, rows.row_weights) / rows.row_weights.sum()
        smaller_sides = np.minimum(shares, 1 - shares)[shares > 0] * independent_rows(rows)
        return auc, float(np.sqrt(max(auc * (1 - auc), 0.0) / smaller_sides).mean())

    def allowing_for_noise(self, kept: Floats, rows: HeldOut) -> Floats:
        """Some rows are taken to be labelled at random. EM finds how many, with each class."""
        truth, shares = rows.truth, rows.row_weights / rows.row_weights.sum()
        at_random: Any = 0.2 * np.bincount(truth, shares)
        for _ in range(_EM_STEPS):
            chances = (1 - at_random.sum()) * kept + at_random[truth]
            at_random = np.bincount(truth, shares * at_random[truth] / chances)
        return np.asarray(chances)


class _OfNumbers(Measure):
    """It keeps the champion's mean and quantiles."""

    kind, score, score_title, by_chance = NUMBER, "skill", "skill", 0.0

    def truth_for(self, champion: Model, challenger: Model, rows: HeldOutNumbers) -> Floats:
        return rows.truth

    def kept(self, answers: Floats, truth: Floats) -> Floats:
        return answers

    def settled(self, kept: Floats, rows: HeldOutNumbers) -> Floats:
        return kept

    def losses(self, kept: Floats, rows: HeldOutNumbers) -> Floats:
        return pinball_losses(rows.with_answers(kept))

    def score_and_error(self, rows: HeldOutNumbers) -> tuple[float, float]:
        skill, influence = skill_and_influence(rows)
        return float(np.nan_to_num(skill)), float(mean_and_error(influence, rows.weights, rows.groups)[1])

    def allowing_for_noise(self, kept: Floats, rows: HeldOutNumbers) -> Floats:
        """Its quantiles are widened, and drawn towards those of all the rows, as far as suits these rows."""
        means, overall = kept[:, :1], mean_and_quantiles(rows.truth, rows.weights)

        def adjusted(by: Floats) -> Floats:
            widening, share = by
            return np.asarray((1 - share) * (means + widening * (kept - means)) + share * overall)

        def loss(by: Floats) -> float:
            return float(self.losses(adjusted(by), rows) @ rows.row_weights)

        best = minimize(loss, (1.5, 0.1), method="Powell", bounds=[(1, _MOST_WIDENING), (0, 0.5)])
        return adjusted(best.x)


MEASURES: dict[TargetKind[Any], Measure] = {measure.kind: measure for measure in (_OfClasses(), _OfNumbers())}
