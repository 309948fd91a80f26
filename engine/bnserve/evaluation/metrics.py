"""How good held-out predictions are."""

from collections.abc import Mapping, Sequence
from math import isfinite

import numpy as np

from bnserve.core.kernels import Counts, Floats, Ints
from bnserve.evaluation.results import HeldOut, Scores

SMALLEST_PROBABILITY = 1e-15
CALIBRATION_BINS = 10


def score(held_out: HeldOut, classes: Sequence[str]) -> Scores:
    """Metrics over all held-out rows, and their spread over folds. One that is undefined is left out."""
    overall, by_class = _measure(held_out)
    folds = np.unique(held_out.folds)
    parts = [_measure(held_out.take(held_out.folds == fold)) for fold in folds if len(folds) > 1]
    per_class = {
        name: with_spread(
            {metric: values[label] for metric, values in by_class.items()},
            [{metric: values[label] for metric, values in part.items()} for _, part in parts],
        )
        for label, name in enumerate(classes)
    }
    return Scores(with_spread(overall, [part for part, _ in parts]), per_class)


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


def _measure(held_out: HeldOut) -> tuple[dict[str, float], dict[str, Floats]]:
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
        "log_loss": log_losses(truth, posteriors) @ weights / rows,
        "brier_score": brier_scores(truth, posteriors) @ weights / rows,
        "auc": _auc(truth, posteriors, weights, np.flatnonzero((actual > 0) & (actual < rows))),
        "kappa": kappa,
        "calibration_error": _calibration_error(truth, posteriors, weights),
    }
    return overall, by_class


def _auc(truth: Ints, posteriors: Floats, weights: Floats, classes: Ints) -> float:
    """The mean, over classes, of the chance that a row of the class outranks a row of another."""
    areas = []
    for label in classes:
        rank_of_row = np.unique_inverse(posteriors[:, label]).inverse_indices
        own, others = (np.bincount(rank_of_row, weights * side) for side in (truth == label, truth != label))
        beaten = others.cumsum() - others / 2  # A tie counts half.
        areas.append(own @ beaten / (own.sum() * others.sum()))
    return float(np.mean(areas)) if areas else np.nan


def _calibration_error(truth: Ints, posteriors: Floats, weights: Floats) -> float:
    """The mean gap between the top probability and how often that class is right, over equal-width bins."""
    confidence = posteriors.max(axis=1)
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(np.int64), CALIBRATION_BINS - 1)
    excess = np.bincount(bins, weights * (confidence - (posteriors.argmax(axis=1) == truth)))
    return float(np.abs(excess).sum() / weights.sum())
