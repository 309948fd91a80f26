"""Confidence intervals for metrics.

To first order each metric is a mean of its rows' influences (Hampel 1974), so its standard error is that of
a mean, and follows weights and groups. For AUC this is the method of DeLong, DeLong and Clarke-Pearson
(1988). The interval is then laid on a scale that suits the metric: a share gets that of Wilson (1927).
"""

from collections.abc import Mapping
from math import hypot, isfinite, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import erf, stdtrit

from bnserve.core.kernels import Flags, Floats, Ints
from bnserve.evaluation.calibration import CALIBRATION_BINS, equal_bins, fit_slope, level_shift
from bnserve.evaluation.comparison import mean_and_error
from bnserve.evaluation.metrics import brier_scores, log_losses
from bnserve.evaluation.results import HeldOut, Scored

Interval = tuple[float, float]

_TRIED_ERRORS = 400


class FoldGap(NamedTuple):
    """How far the models that scored the rows may be from the final one.

    `inflation` multiplies every variance. `sharpness` is the relative difference in the spread of their log
    odds, by which the calibration slope may be off as well.
    """

    inflation: float = 1.0
    sharpness: float = 0.0


NO_GAP = FoldGap()


class Sample:
    """Scored rows as a sample of independent cases, and intervals that hold with the chance `level`.

    `reach` is in standard errors, and is NaN for a single case.
    """

    def __init__(self, rows: Scored, level: float, gap: FoldGap = NO_GAP) -> None:
        self.weights, self.groups = rows.row_weights, rows.groups
        self.level, self.gap, cases = level, gap, self.cases(self.weights > 0)
        self.reach = (
            float(stdtrit(cases - 1, (1 + level) / 2)) * sqrt(gap.inflation) if cases >= 2 else np.nan
        )

    def cases(self, among: Flags) -> float:
        return float(self.weights @ among if self.groups is None else len(np.unique(self.groups[among])))

    def mean(self, values: Floats | Flags) -> float:
        return float(values @ self.weights / self.weights.sum())

    def error(self, influence: Floats) -> float:
        return float(mean_and_error(influence, self.weights, self.groups)[1])

    def around(self, value: float, influence: Floats) -> Interval:
        margin = self.reach * self.error(influence)
        return value - margin, value + margin

    def of_mean(self, values: Floats) -> Interval:
        """For a mean of skewed values, such as losses. The transformation is that of Hall (1992)."""
        mean, error = self.mean(values), self.error(values)
        if error == 0:
            return mean, mean
        residuals = (values - mean) / self.weights.sum() / error
        if self.groups is None:
            skew = residuals**3 @ self.weights
        else:
            skew = (np.bincount(self.groups, residuals * self.weights) ** 3).sum()
        if abs(skew) < 1e-6:
            return self.around(mean, values)
        low, high = (np.cbrt(1 + skew * (end - skew / 6)) - 1 for end in (self.reach, -self.reach))
        return mean - error * 3 / skew * low, mean - error * 3 / skew * high

    def of_share(self, share: float, influence: Floats, among: Flags | None = None) -> Interval:
        """Wilson's interval, for as many independent rows as would give this standard error."""
        error, reach = self.error(influence), self.reach
        if error > 1e-12 and 0 < share < 1:
            rows = share * (1 - share) / error**2
        else:
            rows = self.cases(self.weights > 0 if among is None else among)
        middle = (share * rows + reach**2 / 2) / (rows + reach**2)
        margin = reach * sqrt(max(share * (1 - share), 0) * rows + reach**2 / 4) / (rows + reach**2)
        return max(middle - margin, 0.0), min(middle + margin, 1.0)

    def of_ratio(self, hits: Floats | Flags, tries: Floats | Flags) -> Interval:
        if not (base := self.mean(tries)):
            return np.nan, np.nan
        share = self.mean(hits) / base
        return self.of_share(share, (hits - share * tries) / base, tries > 0)


def with_intervals(metrics: Mapping[str, float], intervals: Mapping[str, Interval]) -> dict[str, float]:
    """The finite metrics, each followed by `<name>_low` and `<name>_high` if it has an interval."""
    joined = {}
    for name, value in metrics.items():
        if isfinite(value):
            joined[name] = float(value)
            low, high = intervals.get(name, (np.nan, np.nan))
            if isfinite(low) and isfinite(high):
                joined |= {f"{name}_low": float(min(low, value)), f"{name}_high": float(max(high, value))}
    return joined


def overall_intervals(held_out: HeldOut, metrics: Mapping[str, float], sample: Sample) -> dict[str, Interval]:
    """For the metrics that are about all the classes."""
    truth, posteriors, weights = held_out.truth, held_out.posteriors, sample.weights
    classes, hits = posteriors.shape[1], (held_out.choices == truth).astype(np.float64)
    actual, predicted = (
        np.bincount(one, weights, classes) / weights.sum() for one in (truth, held_out.choices)
    )
    found = np.bincount(truth, weights * hits, classes) / weights.sum() / np.maximum(actual, 1e-300)
    of_balance = (hits - found[truth]) / actual[truth] / np.count_nonzero(actual)
    rarest = truth == np.where(actual > 0, actual, 2).argmin()
    low, high = sample.of_mean(log_losses(truth, posteriors))
    brier_low, brier_high = sample.of_mean(brier_scores(truth, posteriors))
    intervals = {
        "accuracy": sample.of_share(metrics["accuracy"], hits),
        "balanced_accuracy": sample.of_share(metrics["balanced_accuracy"], of_balance, rarest),
        "log_loss": (max(low, 0.0), high),
        "brier_score": (max(brier_low, 0.0), brier_high),
        "calibration_error": _of_calibration_error(held_out, metrics["calibration_error"], sample),
    }
    if isfinite(kappa := metrics.get("kappa", np.nan)):
        of_chance = predicted[truth] + actual[held_out.choices]
        influence = (hits - (1 - kappa) * of_chance) / (1 - actual @ predicted)
        low, high = sample.of_share((1 + kappa) / 2, influence / 2, rarest)
        intervals["kappa"] = 2 * low - 1, 2 * high - 1
    if isfinite(metrics.get("auc", np.nan)):
        intervals["auc"] = sample.of_share(metrics["auc"], auc_influence(held_out), rarest)
    if (fit := fit_slope(truth, posteriors, weights)) is not None:
        margin = sample.reach * hypot(sample.error(fit.influence()), fit.slope * sample.gap.sharpness)
        intervals["calibration_slope"] = fit.slope - margin, fit.slope + margin
    return intervals


def class_figures(
    held_out: HeldOut, label: int, metrics: Mapping[str, float], sample: Sample
) -> dict[str, float]:
    """One class's `metrics` with their intervals, and with its prevalence and calibration in the large."""
    is_it, is_called = held_out.truth == label, held_out.choices == label
    shift, influence = level_shift(held_out.posteriors[:, label], is_it, sample.weights)
    hits = (is_it & is_called).astype(np.float64)
    low, high = sample.of_ratio(hits, is_it | is_called)  # F1 rises with this share.
    intervals = {
        "sensitivity": sample.of_ratio(hits, is_it),
        "specificity": sample.of_ratio(~is_it & ~is_called, ~is_it),
        "precision": sample.of_ratio(hits, is_called),
        "f1": (2 * low / (1 + low), 2 * high / (1 + high)),
        "prevalence": Sample(held_out, sample.level).of_ratio(is_it, np.ones(len(is_it))),
        "calibration_in_the_large": sample.around(shift, influence),
    }
    added = {"prevalence": sample.mean(is_it), "calibration_in_the_large": shift}
    return with_intervals({**metrics, **added}, intervals)


def auc_influence(held_out: HeldOut) -> Floats:
    """For each class against the rest, a row counts by the share of the other side that it ranks rightly."""
    weights, classes = held_out.row_weights, held_out.posteriors.shape[1]
    total, counted = np.zeros(len(weights)), 0
    for label in range(classes == 2, classes):
        is_it, ranks = held_out.truth == label, _ranks(held_out.posteriors[:, label])
        own, others = (np.bincount(ranks, weights * side) for side in (is_it, ~is_it))
        if own.any() and others.any():
            beaten = (others.cumsum() - others / 2) / others.sum()
            beating = 1 - (own.cumsum() - own / 2) / own.sum()
            area = own @ beaten / own.sum()
            total += np.where(
                is_it, (beaten[ranks] - area) / own.sum(), (beating[ranks] - area) / others.sum()
            )
            counted += 1
    return np.asarray(total * weights.sum() / max(counted, 1))


def _ranks(values: Floats | Ints) -> Ints:
    return np.unique_inverse(values).inverse_indices


def _of_calibration_error(held_out: HeldOut, measured: float, sample: Sample) -> Interval:
    """The true errors that could have given the measured one, which noise alone keeps above zero.

    Each bin's gap is a true gap plus noise, and true gaps are taken to be in proportion to the measured.
    """
    weights, classes = sample.weights, held_out.posteriors.shape[1]
    group_of_row = None if sample.groups is None else _ranks(sample.groups)
    gaps, variances = np.zeros((2, classes, CALIBRATION_BINS))
    for label, chances in enumerate(held_out.posteriors.T):
        ranks, misses = _ranks(chances), (chances - (held_out.truth == label)) / weights.sum()
        bins = equal_bins(np.bincount(ranks, weights))[ranks]
        gaps[label] = np.bincount(bins, weights * misses, CALIBRATION_BINS)
        if group_of_row is None:
            variances[label] = np.bincount(bins, weights * misses**2, CALIBRATION_BINS)
        else:
            cells, cell_of_row = np.unique_inverse(group_of_row * CALIBRATION_BINS + bins)
            sums = np.bincount(cell_of_row, weights * misses)
            variances[label] = np.bincount(cells % CALIBRATION_BINS, sums**2, CALIBRATION_BINS)
    noise = np.sqrt(np.maximum(variances, 1e-30)).ravel() / 2
    if not isfinite(sample.reach):
        return np.nan, np.nan
    if measured == 0:
        return 0.0, float(noise.sum())
    tried = np.linspace(
        max(measured - 2 * noise.sum(), 0), measured + 6 * np.linalg.norm(noise), _TRIED_ERRORS
    )
    true_gaps = np.outer(tried, np.abs(gaps).ravel() / np.abs(gaps).sum())
    ratios = true_gaps / noise
    folded = noise * sqrt(2 / np.pi) * np.exp(-(ratios**2) / 2) + true_gaps * erf(ratios / sqrt(2))
    # What one class has too much, others lack, so the classes' gaps rise and fall together.
    variance = (true_gaps**2 + noise**2 - folded**2).sum(axis=1) * classes / (classes - 1)
    accepted = tried[(measured - folded.sum(axis=1)) ** 2 <= sample.reach**2 * variance]
    if not len(accepted):  # It is less than noise alone would give.
        return float(tried[0]), measured
    return float(accepted[0]), float(accepted[-1])
