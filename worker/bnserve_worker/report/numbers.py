"""The charts of a numeric target: whether its means and quantiles hold, and how its intervals widen."""

from collections.abc import Sequence

import numpy as np

from bnserve.drawing.labels import label_of
from bnserve.drawing.svg import ACCENT, FAINT
from bnserve.evaluation.report.records import Breakdown, CalibrationPoint, Part, ValidationReport
from bnserve_worker.report.charts import COLOURS, PALE, Axes, chart, frame, inches_of

_WIDTH_INCHES, _HEIGHT_INCHES = 3.4, 1.9
_LINE_INCHES = 0.26
_ROOM_FOR_AMOUNTS = 0.25
_BASELINES = {"linear_regression": "Linear regression", "base_rate": "Base rate"}
_TITLES = {
    "pinball_loss": "Pinball loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "cover": "Cover of the 90% interval",
    "interval_width": "Width of the 90% interval",
}


def number_charts(report: ValidationReport) -> dict[str, str]:
    if not report.by_prediction:
        return {}
    charts = {"predicted-observed": _means_chart(report), "calibration": _quantiles_chart(report)}
    models = [Part("This model", report.overall.rows, report.overall.metrics)]
    models += [Part(_BASELINES[one.name], report.overall.rows, one.metrics) for one in report.baselines]
    for metric in ("pinball_loss", "rmse", "mae"):
        charts[metric.replace("_", "-")] = _parts_chart(report, models, metric, "beside the baselines")
    for number, breakdown in enumerate(report.breakdowns, 1):
        charts |= _breakdown_charts(report, breakdown, number)
    return charts


def _breakdown_charts(report: ValidationReport, breakdown: Breakdown, number: int) -> dict[str, str]:
    parts = [part for part in breakdown.parts if part.metrics]
    name = f"subgroup-{number}" if breakdown.by == "subgroup" else breakdown.by
    by = f"by {label_of(breakdown.column or 'features known', 14)}"
    return {
        f"{metric.replace('_', '-')}-by-{name}": _parts_chart(report, parts, metric, by)
        for metric in ("pinball_loss", "cover", *["interval_width"] * (breakdown.by == "known"))
        if parts
    }


@chart
def _means_chart(report: ValidationReport) -> Axes:
    """Each point is the mean of many rows. A point a row would put the rows into MLflow."""
    note = f"Rows with like predictions, and {report.interval * 100:g}% intervals."
    axes = frame("Predicted and observed", note, _WIDTH_INCHES, _HEIGHT_INCHES, _ROOM_FOR_AMOUNTS)
    _draw_points(axes, report.by_prediction)
    ends = report.by_prediction[0].predicted, report.by_prediction[-1].predicted
    axes.plot(ends, ends, color=FAINT, linestyle=":", zorder=0)
    axes.set(xlabel="Predicted mean", ylabel="Observed mean")
    axes.locator_params(nbins=5)
    return axes


@chart
def _quantiles_chart(report: ValidationReport) -> Axes:
    note = f"Bars are {report.interval * 100:g}% intervals. The dotted line is perfect."
    axes = frame("Calibration of the quantiles", note, _WIDTH_INCHES, _HEIGHT_INCHES)
    _draw_points(axes, report.overall.calibration)
    axes.plot((0, 1), (0, 1), color=FAINT, linestyle=":", zorder=0)
    axes.set(xlabel="Level of the quantile", ylabel="Share of rows below it", xlim=(0, 1), ylim=(0, 1))
    return axes


@chart
def _parts_chart(report: ValidationReport, parts: Sequence[Part], metric: str, by: str) -> Axes:
    labels, places = [label_of(part.name, 14) for part in parts], np.arange(len(parts))
    values, lows, highs = np.array(
        [[part.metrics.get(metric + end, np.nan) for end in ("", "_low", "_high")] for part in parts]
    ).T
    note = f"Lines are {report.interval * 100:g}% intervals."
    title = f"{_TITLES[metric].split(' of ')[0]} {by}"
    axes = frame(title, note, 4, _LINE_INCHES * (len(parts) + 1), inches_of(*labels) - 0.4)
    if metric == "cover":
        axes.axvline(0.9, color=FAINT, linestyle=":", zorder=0)
        axes.plot(values, places, "o", color=ACCENT, markersize=5)
    else:
        axes.barh(places, values, 0.7, color=PALE)
    axes.hlines(places, lows, highs, COLOURS[0])
    axes.set_yticks(places, labels)
    axes.set(xlabel=_TITLES[metric], ylim=(len(parts), -1))
    axes.locator_params("x", nbins=6)
    return axes


def _draw_points(axes: Axes, points: Sequence[CalibrationPoint]) -> None:
    said, seen, low, high = np.array([(one.predicted, one.observed, one.low, one.high) for one in points]).T
    axes.vlines(said, low, high, ACCENT, alpha=0.35)
    axes.plot(said, seen, "o-", color=ACCENT, markersize=4, clip_on=False)
