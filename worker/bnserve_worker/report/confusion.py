"""Which classes are taken for which."""

from collections.abc import Sequence

import numpy as np

from bnserve.core.kernels import Ints
from bnserve.drawing.labels import label_of
from bnserve.drawing.svg import INK
from bnserve.evaluation.metrics import confusion_matrix
from bnserve.evaluation.results import HeldOut
from bnserve_worker.report.charts import TYPE_SIZE, Axes, chart, frame, inches_of

MOST_CLASSES = 50

_MOST_WITH_COUNTS = 20
_SIDE_INCHES = 3.2
_LEAST_CELL_INCHES = 0.17


@chart
def confusion_chart(held_out: HeldOut, classes: Sequence[str]) -> Axes:
    shown = np.sort(commonest_classes(held_out, len(classes)))
    labels = [label_of(classes[label], 12) for label in shown]
    if len(shown) < len(classes):
        labels.append(f"({len(classes) - len(shown):,} others)")
    places = np.full(len(classes), len(shown))
    places[shown] = range(len(shown))
    weighed = confusion_matrix(
        places[held_out.truth], places[held_out.choices], len(labels), held_out.weights
    )
    counts = np.rint(weighed).astype(np.int64)
    shares = weighed / np.maximum(weighed.sum(axis=1, keepdims=True), 1e-300)

    has_counts = len(labels) <= _MOST_WITH_COUNTS
    cell = inches_of(f"{counts.max():,}") + 0.1 if has_counts else _LEAST_CELL_INCHES
    side, room = max(_SIDE_INCHES, cell * len(labels)), inches_of(*labels)
    is_turned = room > side / len(labels)
    note = f"{weighed.sum():,.0f} held-out rows. Darker is a larger share of the true class."
    axes = frame("Confusion matrix", note, side, side, left=room - 0.1, bottom=room * is_turned)
    axes.imshow(shares**0.5, cmap="Blues", vmin=0, vmax=1, interpolation="none")  # the root shows rare slips
    turn = {"rotation": 90, "rotation_mode": "anchor", "ha": "right", "va": "center"} if is_turned else {}
    axes.set_xticks(range(len(labels)), labels, **turn)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="Predicted class", ylabel="True class")
    for row, column in np.argwhere(counts) if has_counts else ():
        ink = "white" if shares[row, column] > 0.35 else INK
        axes.text(
            column, row, f"{counts[row, column]:,}", ha="center", va="center", c=ink, size=TYPE_SIZE - 1
        )
    return axes


def commonest_classes(held_out: HeldOut, classes: int) -> Ints:
    return np.argsort(-np.bincount(held_out.truth, held_out.weights, classes), kind="stable")[:MOST_CLASSES]
