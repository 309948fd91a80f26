"""Whether a probability comes true as often as it says, and whether acting on it pays."""

from collections.abc import Sequence

import numpy as np

from bnserve.drawing.labels import label_of
from bnserve.drawing.svg import ACCENT, FAINT
from bnserve.evaluation.report.records import Breakdown, DecisionCurve, Part, ValidationReport
from bnserve_worker.report.charts import COLOURS, PALE, Axes, chart, frame, inches_of

_WIDTH_INCHES, _HEIGHT_INCHES = 3.4, 1.9
_RARE = 0.15
_TICKS = np.array([0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.7, 1])
_PREDICTORS = {
    "act_on_all": ("Act on all", FAINT),
    "logistic_regression": ("Logistic regression", COLOURS[1]),
    "model": ("This model", ACCENT),
}


@chart
def calibration_chart(report: ValidationReport) -> Axes:
    note = f"Bars are {report.interval * 100:g}% intervals. The dotted line is perfect."
    axes = frame("Calibration", note, _WIDTH_INCHES, _HEIGHT_INCHES)
    _draw_curves(axes, report, [report.overall])
    return axes


@chart
def breakdown_chart(report: ValidationReport, breakdown: Breakdown) -> Axes:
    """Of many parts, the largest."""
    parts = [part for part in breakdown.parts if part.calibration]
    largest = sorted(parts, key=lambda part: -part.rows)[: len(COLOURS)]
    shown = [part for part in parts if part in largest]
    labels = [label_of(part.name, 14) for part in shown]
    which = f"The {len(shown)} largest of {len(parts)} parts. " if len(shown) < len(parts) else ""
    title = f"Calibration by {label_of(breakdown.column or 'features known', 14)}"
    axes = frame(title, f"{which}The dotted line is perfect.", 3.6, 3.2, right=inches_of(*labels) + 0.5)
    axes.legend(_draw_curves(axes, report, shown), labels, loc="upper left", bbox_to_anchor=(1, 1))
    return axes


@chart
def decision_chart(report: ValidationReport, curve: DecisionCurve) -> Axes:
    axes = frame(
        "Decision curve", "Higher is better. Acting on no row gives 0.", _WIDTH_INCHES, _HEIGHT_INCHES
    )
    axes.axhline(0, color=PALE, linewidth=0.8)
    for name, (label, colour) in _PREDICTORS.items():
        if name in curve.net_benefit:
            axes.plot(curve.thresholds, curve.net_benefit[name], color=colour, label=label)
    stored = report.threshold and report.threshold.probability
    if stored and stored <= curve.thresholds[-1]:
        axes.axvline(stored, color=PALE, linestyle="--", label="Its threshold", zorder=0)
    top = max(report.overall.metrics["prevalence"], 1e-6)
    axes.legend(loc="upper right", reverse=True)
    axes.set(xlabel=f"Act from this probability of {_event(report)}", ylabel="Net benefit a row")
    axes.set(xlim=(0, curve.thresholds[-1]), ylim=(-0.15 * top, 1.05 * top))
    axes.yaxis.set_label_coords(-0.155, 0.5)
    return axes


def _draw_curves(axes: Axes, report: ValidationReport, parts: Sequence[Part]) -> list[object]:
    """A rare event gets square-root scales, which spread its small probabilities and still show a zero."""
    lines, top = [], 1e-6
    for part, colour in zip(parts, COLOURS, strict=False):
        said, seen, low, high = np.array(
            [(p.predicted, p.observed, p.low, p.high) for p in part.calibration]
        ).T
        axes.vlines(said, low, high, colour, alpha=0.35)
        lines += axes.plot(said, seen, "o-", color=colour, markersize=4, clip_on=False)
        top = max(top, said.max(), high.max() if len(parts) == 1 else seen.max())
    top = min(1.05 * top, 1)
    axes.plot((0, top), (0, top), color=PALE, linestyle=":", zorder=0)
    if report.overall.metrics["prevalence"] < _RARE:
        for set_scale, axis in ((axes.set_xscale, axes.xaxis), (axes.set_yscale, axes.yaxis)):
            set_scale("function", functions=(lambda x: np.sqrt(np.abs(x)), np.square))
            ticks = _TICKS * 10 ** np.ceil(np.log10(top))
            ticks = [0, *ticks[(ticks > top / 60) & (ticks <= top)][-6:]]
            axis.set_ticks(ticks, [f"{tick:.2g}" for tick in ticks])
    axes.set(xlabel=f"Predicted probability of {_event(report)}", ylabel="Observed share")
    axes.set(xlim=(0, top), ylim=(0, top))
    return lines


def _event(report: ValidationReport) -> str:
    return f"“{label_of(report.event or '', 7)}”"
