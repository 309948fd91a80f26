"""What a report says of a numeric target: its errors, whether its quantiles hold, and its baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isfinite, sqrt

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.evaluation.number_metrics import (
    absolute_errors,
    interval_widths,
    is_covered,
    measure_numbers,
    pinball_losses,
    score_numbers,
    skill_and_influence,
    squared_errors,
)
from bnserve.evaluation.report.curves import FEWEST_ROWS, mean_curve, quantile_curve
from bnserve.evaluation.report.intervals import Interval, Sample, with_intervals
from bnserve.evaluation.report.records import Baseline, Part, ValidationReport
from bnserve.evaluation.report.setting import Rival, Setting
from bnserve.evaluation.results import HeldOutNumbers, Scores


def part(name: str, rows: HeldOutNumbers, setting: Setting) -> Part:
    sample, metrics = setting.sample(rows), measure_numbers(rows)
    curve = quantile_curve(rows, sample) if rows.size() >= FEWEST_ROWS else ()
    return Part(name, rows.size(), with_intervals(metrics, _intervals(rows, metrics, sample)), curve)


def completed(
    report: ValidationReport, rows: HeldOutNumbers, setting: Setting, rivals: Sequence[Rival]
) -> tuple[Scores, ValidationReport]:
    overall = report.overall.metrics
    return Scores({**overall, **score_numbers(rows).metrics}), replace(
        report,
        baselines=tuple(_baseline(rows, overall, rival, setting) for rival in rivals),
        by_prediction=mean_curve(rows, setting.sample(rows)) if rows.size() >= FEWEST_ROWS else (),
    )


def _intervals(rows: HeldOutNumbers, metrics: Mapping[str, float], sample: Sample) -> dict[str, Interval]:
    def of_positive(values: Floats) -> Interval:
        low, high = sample.of_mean(values)
        return max(low, 0.0), high

    squares = squared_errors(rows)
    low, high = of_positive(squares)
    intervals = {
        "pinball_loss": of_positive(pinball_losses(rows)),
        "skill": sample.around(*skill_and_influence(rows)),
        "rmse": (sqrt(low), sqrt(high)),
        "mae": of_positive(absolute_errors(rows)),
        "bias": sample.of_mean(rows.means - rows.truth),
        "cover": sample.of_share(metrics["cover"], is_covered(rows).astype(np.float64)),
        "interval_width": of_positive(interval_widths(rows)),
    }
    if isfinite(r2 := metrics["r2"]) and r2 < 1:
        # 1 - r2 is a ratio of two variances, whose logarithm is the nearer to normal.
        deviations = (rows.truth - sample.mean(rows.truth)) ** 2
        influence = squares / sample.mean(squares) - deviations / sample.mean(deviations)
        low, high = np.exp(np.minimum(sample.around(np.log(1 - r2), influence), 700))
        intervals["r2"] = 1 - high, 1 - low
    return intervals


def _baseline(rows: HeldOutNumbers, ours: Mapping[str, float], rival: Rival, setting: Setting) -> Baseline:
    theirs, sample = rows.with_answers(rival.answers), setting.sample(rows)
    metrics = part(rival.name, theirs, setting).metrics
    own, other = _influences(rows, ours), _influences(theirs, metrics)
    gains = {name: metrics[name] - ours[name] for name in own}
    intervals = {name: sample.around(gain, other[name] - own[name]) for name, gain in gains.items()}
    return Baseline(rival.name, metrics, with_intervals(gains, intervals), rival.note)


def _influences(rows: HeldOutNumbers, metrics: Mapping[str, float]) -> dict[str, Floats]:
    """Each row's part in the compared metrics."""
    return {
        "pinball_loss": pinball_losses(rows),
        "rmse": squared_errors(rows) / (2 * metrics["rmse"] or 1),
        "mae": absolute_errors(rows),
    }
