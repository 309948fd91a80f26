"""How good held-out predictions are: their classes, their ranking, and whether their probabilities hold."""

from collections.abc import Callable, Mapping, Sequence
from math import isfinite
from typing import TypeVar

import numpy as np

from bnserve.core.kernels import Counts, Floats, Ints
from bnserve.evaluation.calibration import SMALLEST_PROBABILITY, equal_bins, fit_slope
from bnserve.evaluation.results import HeldOut, Predicted, Scores

_Rows = TypeVar("_Rows", bound=Predicted)


def score(held_out: HeldOut, classes: Sequence[str]) -> Scores:
    """Metrics over all held-out rows, and their spread over folds. One that is undefined is left out."""
    overall, by_class = measure(held_out)
    folds = np.unique(held_out.folds)
    parts = [measure(held_out.take(held_out.folds == fold)) for fold in folds if len(folds) > 1]
    per_class = {
        name: with_spread(
            {metric: values[label] for metric, values in by_class.items()},
            [{metric: values[label] for metric, values in part.items()} for _, part in parts],
        )
        for label, name in enumerate(classes)
    }
    metrics = with_spread(overall, [part for part, _ in parts])
    return Scores(metrics | by_share_known(held_out, _of_posteriors), per_class)


def with_spread(whole: Mapping[str, float], folds: Sequence[Mapping[str, float]]) -> dict[str, float]:
    metrics = {}
    for name, value in whole.items():
        if isfinite(value):
            metrics[name] = float(value)
            values = [fold[name] for fold in folds if isfinite(fold[name])]
            if len(values) > 1:
                metrics[f"{name}_std"] = float(np.std(values, ddof=1))
    return metrics


def log_losses(truth: Ints, posteriors: Floats) -> Floats:
    return np.asarray(-np.log(np.maximum(posteriors[np.arange(len(truth)), truth], SMALLEST_PROBABILITY)))


def brier_scores(truth: Ints, posteriors: Floats) -> Floats:
    """Each row's squared error, summed over classes; halved for two, as is usual."""
    errors = (posteriors**2).sum(axis=1) - 2 * posteriors[np.arange(len(truth)), truth] + 1
    return np.asarray(errors / 2 if posteriors.shape[1] == 2 else errors)


def confusion_matrix(truth: Ints, choices: Ints, classes: int, weights: Floats | None = None) -> Counts:
    """`counts[true, predicted]`."""
    return np.bincount(truth * classes + choices, weights, classes**2).reshape(classes, classes)


def measure(held_out: HeldOut) -> tuple[dict[str, float], dict[str, Floats]]:
    """The metrics over all classes, and those of each class. One that is undefined is NaN."""
    truth, posteriors, weights = held_out.truth, held_out.posteriors, held_out.row_weights
    confusion = confusion_matrix(truth, held_out.choices, posteriors.shape[1], weights)
    hits, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    rows = actual.sum()
    accuracy, by_chance = hits.sum() / rows, (actual / rows) @ (predicted / rows)
    with np.errstate(divide="ignore", invalid="ignore"):
        by_class = {
            "sensitivity": hits / actual,
            "specificity": 1 - (predicted - hits) / (rows - actual),
            "precision": np.where(
                actual + predicted > 0, hits / np.where(predicted > 0, predicted, 1), np.nan
            ),
            "f1": 2 * hits / (actual + predicted),
        }
        kappa = (accuracy - by_chance) / (1 - by_chance)
    overall = {
        "accuracy": accuracy,
        "balanced_accuracy": by_class["sensitivity"][actual > 0].mean(),
        "kappa": kappa,
        "brier_score": brier_scores(truth, posteriors) @ weights / rows,
        **_of_posteriors(held_out),
    }
    return overall, by_class


def by_share_known(held_out: _Rows, measure: Callable[[_Rows], Mapping[str, float]]) -> dict[str, float]:
    """The level `all` is on the same rows as the others, which may be fewer than were held out."""
    levels = held_out.by_level()
    if held_out.partly_known is None or not held_out.row_weights[held_out.partly_known.places].any():
        return {}
    return {
        f"{name}_known_{level}": float(value)
        for level, rows in (levels | {"all": held_out.take(held_out.partly_known.places)}).items()
        for name, value in measure(rows).items()
        if isfinite(value)
    }


def _of_posteriors(held_out: HeldOut) -> dict[str, float]:
    truth, posteriors, weights = held_out.truth, held_out.posteriors, held_out.row_weights
    areas, miss = [], 0.0
    for label in range(posteriors.shape[1]):
        chances, rank_of_row = np.unique_inverse(posteriors[:, label])
        own, others = (np.bincount(rank_of_row, weights * side) for side in (truth == label, truth != label))
        excess = np.bincount(equal_bins(own + others), chances * (own + others) - own)
        miss += np.abs(excess).sum() / weights.sum()
        if own.any() and others.any():
            beaten = others.cumsum() - others / 2  # A tie counts half.
            areas.append(own @ beaten / (own.sum() * others.sum()))
    fit = fit_slope(truth, posteriors, weights)
    return {
        "log_loss": log_losses(truth, posteriors) @ weights / weights.sum(),
        "auc": sum(areas) / len(areas) if areas else np.nan,
        "calibration_error": miss / 2,  # What one class has too much, others lack.
        "calibration_slope": np.nan if fit is None else fit.slope,
    }
