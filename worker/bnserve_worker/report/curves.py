"""ROC and precision-recall curves, each class against the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import auc, roc_curve

from bnserve.core.kernels import Floats
from bnserve.drawing.labels import label_of
from bnserve.evaluation.results import HeldOut
from bnserve_worker.report.charts import COLOURS, PALE, Axes, chart, frame, inches_of
from bnserve_worker.report.confusion import commonest_classes

_MOST_POINTS = 300
_SIDE_INCHES = 3.2


@dataclass(frozen=True, eq=False)
class Curve:
    """`mark` is where the model's own decisions lie."""

    label: str
    x: Floats
    y: Floats
    area: float
    mark: tuple[float, float]


def class_curves(held_out: HeldOut, classes: Sequence[str]) -> tuple[list[Curve], list[Curve]]:
    """The ROC curves and the precision-recall curves. Of two classes, only the rarer gets them."""
    rocs, recalls, weights = [], [], held_out.row_weights
    for label in commonest_classes(held_out, len(classes))[len(classes) == 2 :]:
        is_it, is_called = held_out.truth == label, held_out.choices == label
        positives, negatives = weights @ is_it, weights @ ~is_it
        if not (positives and negatives):
            continue
        alarms, found, _ = roc_curve(
            is_it, held_out.posteriors[:, label], sample_weight=held_out.weights, drop_intermediate=False
        )
        precision = found[1:] * positives / (found[1:] * positives + alarms[1:] * negatives)
        hits, calls, name = weights @ (is_it & is_called), weights @ is_called, label_of(classes[label], 12)
        rocs.append(
            Curve(name, alarms, found, auc(alarms, found), ((calls - hits) / negatives, hits / positives))
        )
        mark = hits / positives, hits / calls if calls else np.nan
        recalls.append(
            Curve(name, found, np.append(precision[0], precision), np.diff(found) @ precision, mark)
        )
    return rocs, recalls


@chart
def roc_chart(curves: Sequence[Curve]) -> Axes:
    axes = _draw("ROC curves", curves, "AUC", "default")
    axes.plot((0, 1), (0, 1), color=PALE, linestyle=":", zorder=0)
    axes.set(xlabel="False positive rate (1 - specificity)", ylabel="Sensitivity")
    return axes


@chart
def precision_recall_chart(curves: Sequence[Curve]) -> Axes:
    axes = _draw("Precision-recall curves", curves, "AP", "steps-pre")
    axes.set(xlabel="Recall (sensitivity)", ylabel="Precision")
    return axes


def _draw(title: str, curves: Sequence[Curve], area_name: str, style: str) -> Axes:
    """Of many classes, the weakest are named and the others are pale."""
    ranked = sorted(curves, key=lambda curve: curve.area)
    named, others = ranked[: len(COLOURS)], ranked[len(COLOURS) :]
    labels = [f"{curve.label} ({area_name} {curve.area:.3f})" for curve in named]
    labels += [f"{len(others)} stronger classes"] * bool(others)
    is_single = len(curves) == 1
    note = "Held-out rows. A dot marks the model's own decisions."
    axes = frame(title, note, _SIDE_INCHES, _SIDE_INCHES, right=0 if is_single else inches_of(*labels) + 0.5)
    pale = [axes.plot(*_thinned(one), color=PALE, linewidth=0.7, drawstyle=style)[0] for one in others]
    lines = []
    for curve, colour in zip(named, COLOURS, strict=False):
        lines += axes.plot(*_thinned(curve), color=colour, drawstyle=style)
        axes.plot(*curve.mark, "o", color=colour, markeredgecolor="white", markersize=7, zorder=3)
    place = {"loc": "best"} if is_single else {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    axes.legend(lines + pale[:1], labels, title="Class", alignment="left", **place)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return axes


def _thinned(curve: Curve) -> tuple[Floats, Floats]:
    """Points at even steps along the curve, which keeps its shape where a class is rare."""
    travelled = np.cumsum(np.hypot(np.diff(curve.x, prepend=0), np.diff(curve.y, prepend=curve.y[0])))
    after = np.searchsorted(travelled, np.linspace(0, travelled[-1], _MOST_POINTS))
    kept = np.union1d(after, np.maximum(after - 1, 0))
    return curve.x[kept], curve.y[kept]
