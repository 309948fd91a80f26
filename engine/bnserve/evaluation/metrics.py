"""How good held-out predictions are."""

from collections.abc import Mapping, Sequence
from math import isfinite

import numpy as np

from bnserve.core.kernels import Floats, Ints
from bnserve.evaluation.results import HeldOut, Scores

SMALLEST_PROBABILITY = 1e-15
CALIBRATION_BINS = 10


def score(held_out: HeldOut, classes: Sequence[str]) -> Scores:
    """Metrics over all held-out rows, and their spread over folds. One that is undefined is left out."""
    overall, by_class = _measure(held_out.truth, held_out.posteriors, held_out.choices)
    folds = np.unique(held_out.folds)
    parts = [
        _measure(held_out.truth[part], held_out.posteriors[part], held_out.choices[part])
        for part in (held_out.folds == fold for fold in folds if len(folds) > 1)
    ]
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


def confusion_matrix(truth: Ints, choices: Ints, classes: int) -> Ints:
    """`counts[true, predicted]`."""
    return np.bincount(truth * classes + choices, minlength=classes**2).reshape(classes, classes)


def _measure(truth: Ints, posteriors: Floats, choices: Ints) -> tuple[dict[str, float], dict[str, Floats]]:
    rows, classes = posteriors.shape
    confusion = confusion_matrix(truth, choices, classes)
    hits, actual, predicted = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    accuracy, by_chance = hits.sum() / rows, (actual / rows) @ (predicted / rows)
    with np.errstate(divide="ignore", invalid="ignore"):
        by_class = {
            "sensitivity": hits / actual,
            "specificity": 1 - (predicted - hits) / (rows - actual),
            "precision": np.where(actual + predicted > 0, hits / np.maximum(predicted, 1), np.nan),
            "f1": 2 * hits / (actual + predicted),
        }
        kappa = (accuracy - by_chance) / (1 - by_chance)
    overall = {
        "accuracy": accuracy,
        "balanced_accuracy": by_class["sensitivity"][actual > 0].mean(),
        "log_loss": log_losses(truth, posteriors).mean(),
        "brier_score": brier_scores(truth, posteriors).mean(),
        "auc": _auc(truth, posteriors, np.flatnonzero((actual > 0) & (actual < rows))),
        "kappa": kappa,
        "calibration_error": _calibration_error(truth, posteriors),
    }
    return overall, by_class


def _auc(truth: Ints, posteriors: Floats, classes: Ints) -> float:
    """The mean, over classes, of the chance that a row of the class outranks a row of another."""
    areas = []
    for label in classes:
        own, others = posteriors[truth == label, label], np.sort(posteriors[truth != label, label])
        beaten = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
        areas.append(beaten.mean() / (2 * len(others)))
    return float(np.mean(areas)) if areas else np.nan


def _calibration_error(truth: Ints, posteriors: Floats) -> float:
    """The mean gap between the top probability and how often that class is right, over equal-width bins."""
    confidence = posteriors.max(axis=1)
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(np.int64), CALIBRATION_BINS - 1)
    excess = np.bincount(bins, confidence - (posteriors.argmax(axis=1) == truth))
    return float(np.abs(excess).sum() / len(truth))
