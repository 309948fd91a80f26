"""What every chart shares: its look, its frame and its way to SVG.

Text stays text in the file, so the reader's browser finds glyphs that the worker's fonts lack.
"""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib.style
from matplotlib.figure import Figure

from bnserve.drawing.labels import ems_of
from bnserve.drawing.svg import FAINT, FONTS, INK

Axes = Any
_Data = ParamSpec("_Data")

PALE = "#c3cbd4"
COLOURS = ("#1f63b5", "#d9730d", "#1b8a5a", "#c23b6e", "#7a52b3", "#1c2733")
TYPE_SIZE = 10

_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": TYPE_SIZE,
    "font.sans-serif": [*FONTS, "DejaVu Sans"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": PALE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": PALE,
    "ytick.color": PALE,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.fontsize": TYPE_SIZE - 1,
    "legend.edgecolor": "none",
}
_TOP_INCHES = 0.75
_AXIS_INCHES = 0.6

warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")


def chart(draw: Callable[_Data, Axes]) -> Callable[_Data, str]:
    """Turns a function that draws on a `frame` into one that gives SVG. The style is process-wide."""

    @wraps(draw)
    def as_svg(*args: _Data.args, **kwargs: _Data.kwargs) -> str:
        with matplotlib.style.context(["default", _STYLE]), io.StringIO() as file:
            draw(*args, **kwargs).figure.savefig(file, format="svg", metadata={"Date": None})
            return file.getvalue()

    return as_svg


def frame(
    title: str, note: str, width: float, height: float, left: float = 0, bottom: float = 0, right: float = 0
) -> Axes:
    """Axes of a size in inches, with extra room for labels. An automatic layout would draw it all twice."""
    left, bottom = left + _AXIS_INCHES + 0.1, bottom + _AXIS_INCHES
    across, down = max(left + width + right, inches_of(note)) + 0.25, bottom + height + _TOP_INCHES
    figure = Figure((across, down))
    figure.text(0.15 / across, 1 - 0.3 / down, title, size=TYPE_SIZE + 3, weight="bold")
    figure.text(0.15 / across, 1 - 0.52 / down, note, size=TYPE_SIZE - 1, color=FAINT)
    return figure.add_axes((left / across, bottom / down, width / across, height / down))


def inches_of(*texts: str) -> float:
    return max(map(ems_of, texts)) * TYPE_SIZE / 72 * 0.9
