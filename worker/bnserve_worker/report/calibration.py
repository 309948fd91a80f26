"""Whether a probability comes true as often as it says."""

from collections.abc import Sequence

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.drawing.labels import label_of
from bnserve.drawing.svg import ACCENT
from bnserve.evaluation.calibration import CALIBRATION_BINS
from bnserve.evaluation.results import HeldOut
from bnserve_worker.report.charts import PALE, Axes, chart, frame
from bnserve_worker.report.confusion import commonest_classes

_SIDE_INCHES = 3.2
_Z = 1.96


@chart
def calibration_chart(held_out: HeldOut, classes: Sequence[str]) -> Axes:
    if len(classes) == 2:
        rarer = commonest_classes(held_out, 2)[1]
        called, subject = np.full(len(held_out.truth), rarer), f"“{label_of(classes[rarer], 10)}”"
    else:
        called, subject = held_out.posteriors.argmax(axis=1), "the likeliest class"
    said = held_out.posteriors[np.arange(len(called)), called]
    bins = np.minimum((said * CALIBRATION_BINS).astype(np.int64), CALIBRATION_BINS - 1)
    weights = held_out.row_weights
    filled = np.flatnonzero(np.bincount(bins, weights))
    rows = np.bincount(bins, weights)[filled]
    mean, seen = (
        np.bincount(bins, weights * each)[filled] / rows for each in (said, called == held_out.truth)
    )

    axes = frame("Calibration", "Held-out rows. The dotted line is perfect.", _SIDE_INCHES, _SIDE_INCHES)
    width = 1 / CALIBRATION_BINS
    axes.bar(
        (filled + 0.5) * width, rows / rows.sum(), width * 0.9, color="#e6ebf1", label="Share of the rows"
    )
    axes.plot((0, 1), (0, 1), color=PALE, linestyle=":")
    axes.vlines(
        mean, *_wilson_interval(seen, rows.astype(np.float64)), ACCENT, alpha=0.4, label="95% interval"
    )
    axes.plot(mean, seen, "o-", color=ACCENT, markersize=5)
    axes.legend(loc="upper left")
    axes.set(xlabel=f"Predicted probability of {subject}", ylabel="Observed frequency")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return axes


def _wilson_interval(share: Floats, rows: Floats) -> tuple[Floats, Floats]:
    middle = (share * rows + _Z**2 / 2) / (rows + _Z**2)
    margin = _Z * np.sqrt(share * (1 - share) * rows + _Z**2 / 4) / (rows + _Z**2)
    return middle - margin, middle + margin
