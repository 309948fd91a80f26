"""The calibration curve and the decision curve of one class, the event."""

from collections.abc import Mapping

import numpy as np

from bnserve.core.kernels import Flags, Floats
from bnserve.evaluation.calibration import equal_bins
from bnserve.evaluation.report.intervals import Sample
from bnserve.evaluation.report.records import CalibrationPoint, DecisionCurve
from bnserve.evaluation.results import HeldOut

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
    points, members = [], np.zeros(len(bins), np.bool_)
    for number in np.unique(bins)[::-1]:
        members |= bins == number
        sizes = [held_out.size(members), held_out.size(bins < number)]
        if number == bins.min() or min(sizes) >= _ROWS_A_POINT:
            share = sample.mean(members)
            predicted, observed = (sample.mean(each * members) / share for each in (chances, happened))
            interval = sample.of_ratio(happened & members, members)
            points.append(CalibrationPoint(sizes[0], predicted, observed, *interval))
            members = np.zeros(len(bins), np.bool_)
    return tuple(points[::-1])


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
