"""Replayed answers beside those that were served: how they differ, and which were nearer the outcomes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bnserve.core.kernels import Floats, Ints
from bnserve.core.model import Model
from bnserve.data.cells.meaning import text_of
from bnserve.evaluation.calibration import SMALLEST_PROBABILITY
from bnserve.evaluation.kinds import NUMBER
from bnserve.evaluation.number_metrics import measure_numbers, pinball_losses
from bnserve.evaluation.results import HeldOut, HeldOutNumbers, Scored
from bnserve.inference.prediction import Predictions
from bnserve_store.actions.monitoring.lookup import parsed_labels
from bnserve_store.actions.monitoring.outcomes import class_codes, true_numbers
from bnserve_store.comparison.paired_test import paired_difference
from bnserve_store.monitoring.entries import RECORDED_LEVELS, recorded_numbers

_LEAST_ROWS_FOR_A_VERDICT = 20
_MOST_CHANGES = 20


@dataclass(frozen=True)
class Judged:
    """On the rows with outcomes. `difference` is in log loss, the replayed less the served."""

    rows: int
    accuracy: float
    served_accuracy: float
    log_loss: float
    served_log_loss: float
    only_replayed_right: int
    only_served_right: int
    difference: float
    interval: Sequence[float] | None


@dataclass(frozen=True)
class JudgedNumbers:
    """On the rows with outcomes. `difference` is in pinball loss, the replayed less the served."""

    rows: int
    metrics: Mapping[str, float]
    served_metrics: Mapping[str, float]
    difference: float
    interval: Sequence[float] | None


class ReplayedClasses:
    """Each call takes logged `rows` of the same `classes` and `options`, and the answers `found` now."""

    loss = "log loss"

    def __init__(self, model: Model) -> None:
        self._model, self._labels = model, list(map(text_of, model.labels))
        self._pairs = Counter[tuple[str, str]]()

    def options(self, asked: Mapping[str, Any]) -> Mapping[str, Any]:
        return asked

    def compare(self, rows: pd.DataFrame, found: Predictions) -> None:
        old = rows["action"].where(rows["action"].notna(), np.take(_served(rows), rows["choice"].astype(int)))
        new = np.take([*self._labels, *found.actions], found.decisions)
        self._pairs.update(zip(old.tolist(), new.tolist(), strict=True))

    def changes(self) -> dict[str, Any]:
        """`changes` are the commonest disagreements."""
        changed = [(old, new, rows) for (old, new), rows in self._pairs.most_common() if old != new]
        differing = sum(rows for _, _, rows in changed)
        return {
            "disagreements": differing,
            "disagreement_rate": differing / self._pairs.total(),
            "changes": [
                {"served": old, "replayed": new, "rows": n} for old, new, n in changed[:_MOST_CHANGES]
            ],
        }

    def figures(self, rows: pd.DataFrame, found: Predictions, known: Ints, outcomes: list[str]) -> Floats:
        """`[row, figure]` of the rows at `known`. A class that one of the two lacks is its mistake."""
        own = class_codes(self._model, outcomes).astype(np.int64)
        names = [
            text if at < 0 else self._labels[at] for text, at in zip(outcomes, own.tolist(), strict=True)
        ]
        theirs, rows = pd.Index(_served(rows)).get_indexer(pd.Index(names)), rows.iloc[known]
        right = found.choices[known] == own, rows["choice"].to_numpy() == theirs
        losses = _losses(found.posteriors[known], own), _losses(np.stack(rows["posterior"].tolist()), theirs)
        return np.column_stack([*right, *losses])

    def judged(self, figures: Floats, weights: Floats) -> Judged:
        right, served_right, loss, served_loss = figures.T
        places = np.arange(len(weights))
        rows = HeldOut(places, places, np.empty((len(places), 0)), places, places, weights)  # for its weights
        accuracy, served_accuracy, mean_loss, served_mean = np.average(figures, 0, weights).tolist()
        alone = int(np.count_nonzero(right > served_right)), int(np.count_nonzero(right < served_right))
        return Judged(
            len(weights),
            accuracy,
            served_accuracy,
            mean_loss,
            served_mean,
            *alone,
            *_difference(loss - served_loss, rows),
        )


class ReplayedNumbers:
    """As `ReplayedClasses`."""

    loss = "pinball loss"

    def __init__(self, model: Model) -> None:
        self._model, self._rows = model, 0
        self._shift = self._change = self._largest = 0.0

    def options(self, asked: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**asked, "quantiles": RECORDED_LEVELS, "above": None}

    def compare(self, rows: pd.DataFrame, found: Predictions) -> None:
        shifts = found.mean - recorded_numbers(rows)[:, 0]
        self._rows += len(shifts)
        self._shift += float(shifts.sum())
        self._change += float(np.abs(shifts).sum())
        self._largest = max(self._largest, float(np.abs(shifts).max()))

    def changes(self) -> dict[str, Any]:
        """Of the replayed mean less the served. The `mean_shift` keeps its sign, and the others do not."""
        return {
            "mean_shift": self._shift / self._rows,
            "mean_change": self._change / self._rows,
            "largest_change": self._largest,
        }

    def figures(self, rows: pd.DataFrame, found: Predictions, known: Ints, outcomes: list[str]) -> Floats:
        """The true value, which is NaN if it is no number; the replayed answers; and the served ones."""
        answers = found.mean[known], found.quantiles[known], recorded_numbers(rows.iloc[known])
        return np.column_stack([true_numbers(self._model, outcomes), *answers])

    def judged(self, figures: Floats, weights: Floats) -> JudgedNumbers:
        places = np.arange(len(weights))
        ours, served = (
            HeldOutNumbers(places, figures[:, 0], answers, places, weights)
            for answers in np.hsplit(figures[:, 1:], 2)
        )
        losses, served_losses = pinball_losses(ours), pinball_losses(served)
        difference = _difference(losses - served_losses, ours, NUMBER.loss_unit(served_losses, served))
        return JudgedNumbers(len(weights), _defined(ours), _defined(served), *difference)


def _served(rows: pd.DataFrame) -> list[str]:
    return list(map(text_of, parsed_labels(rows["classes"].iloc[0])))


def _losses(posteriors: Floats, truth: Ints) -> Floats:
    chances = np.where(truth < 0, 0.0, posteriors[np.arange(len(truth)), np.maximum(truth, 0)])
    return np.asarray(-np.log(np.maximum(chances, SMALLEST_PROBABILITY)))


def _defined(rows: HeldOutNumbers) -> dict[str, float]:
    return {name: float(value) for name, value in measure_numbers(rows).items() if np.isfinite(value)}


def _difference(differences: Floats, rows: Scored, unit: float = 1.0) -> tuple[float, list[float] | None]:
    """Their mean, and its interval if the rows are enough."""
    if rows.row_weights.sum() < _LEAST_ROWS_FOR_A_VERDICT:
        return float(np.average(differences, weights=rows.weights)), None
    found = paired_difference(differences, rows, unit)
    return found.mean, [found.low, found.high]
