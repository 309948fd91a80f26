"""The calibration curve and the decision curve of one class, the event; and the curves of a number."""

from collections.abc import Iterator, Mapping

import numpy as np

from bnserve.core.kernels import Flags, Floats, Ints
from bnserve.evaluation.calibration import equal_bins
from bnserve.evaluation.report.intervals import Sample
from bnserve.evaluation.report.records import CalibrationPoint, DecisionCurve
from bnserve.evaluation.results import LEVELS, HeldOut, HeldOutNumbers, Predicted

# A figure about fewer rows would give those rows away.
FEWEST_ROWS = 10
_ROWS_A_POINT = 20
_HIGHEST_THRESHOLDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_THRESHOLDS = 50


def calibration_curve(held_out: HeldOut, event: int, sample: Sample) -> tuple[CalibrationPoint, ...]:
    """Bins share out rows and expected events, half and half, so a rare event gets points where it is."""
    chances, happened = held_out.posteriors[:, event], held_out.truth == event
    distinct, ranks = np.unique_inverse(chances)
    rows = np.bincount(ranks, sample.weights)
    bins = equal_bins(rows * (1 + distinct / max(sample.mean(chances), 1e-300)))[ranks]
    points = []
    for members in _large_enough(bins, held_out):
        share = sample.mean(members)
        predicted, observed = (sample.mean(each * members) / share for each in (chances, happened))
        interval = sample.of_ratio(happened & members, members)
        points.append(CalibrationPoint(held_out.size(members), predicted, observed, *interval))
    return tuple(points[::-1])


def quantile_curve(rows: HeldOutNumbers, sample: Sample) -> tuple[CalibrationPoint, ...]:
    """A truth that equals its quantile, as counts often do, may be on either side of it."""
    points = []
    for level, quantiles in zip(LEVELS.tolist(), rows.quantiles.T, strict=True):
        below, reached = rows.truth < quantiles, rows.truth <= quantiles
        observed = min(max(level, sample.mean(below)), sample.mean(reached))
        interval = sample.of_share(observed, (below.astype(np.float64) + reached) / 2)
        points.append(CalibrationPoint(rows.size(), level, observed, *interval))
    return tuple(points)


def mean_curve(rows: HeldOutNumbers, sample: Sample) -> tuple[CalibrationPoint, ...]:
    """The rows in up to ten equal parts by their predicted means."""
    ranks, points = np.unique_inverse(rows.means).inverse_indices, []
    for members in _large_enough(equal_bins(np.bincount(ranks, sample.weights))[ranks], rows):
        some = rows.take(members)
        own = Sample(some, sample.level, sample.gap)
        observed = own.mean(some.truth)
        low, high = np.nan_to_num(own.of_mean(some.truth), nan=observed).tolist()
        points.append(CalibrationPoint(some.size(), own.mean(some.means), observed, low, high))
    return tuple(points[::-1])


def _large_enough(bins: Ints, rows: Predicted) -> Iterator[Flags]:
    """The rows of each bin, the highest first. A bin with too few rows joins its neighbour."""
    members = np.zeros(len(bins), np.bool_)
    for number in np.unique(bins)[::-1]:
        members |= bins == number
        if number == bins.min() or min(rows.size(members), rows.size(bins < number)) >= _ROWS_A_POINT:
            yield members
            members = np.zeros(len(bins), np.bool_)


def decision_curve(chances: Mapping[str, Floats], happened: Flags, weights: Floats) -> DecisionCurve:
    """Net benefit is events found less false alarms times the threshold's odds (Vickers and Elkin 2006).

    `chances` are by predictor. The thresholds reach as far as all but the very highest of the model's do.
    """
    reach = max(np.quantile(chances["model"], 0.995), 2 * np.average(happened, weights=weights))
    highest = next((one for one in _HIGHEST_THRESHOLDS if one >= reach), 1.0)
    thresholds = (highest * np.arange(1, _THRESHOLDS) / _THRESHOLDS).round(6)

    def net_benefit(own: Floats) -> tuple[float, ...]:
        passed = thresholds.searchsorted(own, side="right")
        found, false = (
            np.bincount(passed, weights * side, _THRESHOLDS)[::-1].cumsum()[::-1][1:] / weights.sum()
            for side in (happened, ~happened)
        )
        return tuple((found - false * thresholds / (1 - thresholds)).tolist())

    predictors = {**chances, "act_on_all": np.ones(len(weights))}
    return DecisionCurve(
        tuple(thresholds.tolist()), {name: net_benefit(own) for name, own in predictors.items()}
    )
