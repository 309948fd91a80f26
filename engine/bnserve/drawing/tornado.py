"""A tornado chart in SVG: for each parameter, how far it swings an answer, the widest on top."""

from collections.abc import Sequence
from html import escape

from bnserve.drawing.labels import ems_of, label_of
from bnserve.drawing.svg import ACCENT, FAINT, FONTS, INK
from bnserve.inference.influence.sensitivity import DecisionSensitivity
from bnserve.inference.sensitivity.analysis import Parameter, Sensitivity

_MOST_BARS = 30
_TYPE_SIZE = 12
_LABEL_EMS = 34
_ROW = 22
_PLOT_WIDTH = 320
_FIGURE_WIDTH = 64
_MARGIN = 12
_LOWERED = "#e58a1f"


class ChartedSensitivity(Sensitivity):
    """A notebook shows it as its tornado chart."""

    def tornado(self) -> str:
        """The chart of `parameters`, as the text of an SVG file."""
        return tornado_svg(f"P({self.target} = {self.state})", self.posterior, self.spread, self.parameters)

    def _repr_svg_(self) -> str:
        return self.tornado()


class ChartedDecisionSensitivity(DecisionSensitivity):
    """A notebook shows it as its tornado chart."""

    def tornado(self) -> str:
        """The chart of `parameters`, as the text of an SVG file."""
        subject = f"{self.decision}: the lead of {self.choice} over {self.rival}"
        return tornado_svg(subject, self.lead, self.spread, self.parameters)

    def _repr_svg_(self) -> str:
        return self.tornado()


def tornado_svg(subject: str, now: float, spread: float, parameters: Sequence[Parameter]) -> str:
    """`now` is the present value of the answer, which `subject` names."""
    shown = sorted(parameters, key=lambda one: -abs(one.raised - one.lowered))[:_MOST_BARS]
    labels = [f"{label_of(_name(one), _LABEL_EMS)} = {one.value:.3g}" for one in shown]
    ends = [now, *(end for one in shown for end in (one.lowered, one.raised))]
    least, span = min(ends), max(ends) - min(ends) or 1.0
    labels_end = 2 * _MARGIN + max(map(ems_of, labels), default=0) * _TYPE_SIZE
    left, top = labels_end + _FIGURE_WIDTH, _MARGIN + 2 * _ROW
    width, bottom = left + _PLOT_WIDTH + _FIGURE_WIDTH + _MARGIN, top + _ROW * len(shown)

    def place(value: float) -> float:
        return left + (value - least) / span * _PLOT_WIDTH

    title = f"{label_of(subject, _LABEL_EMS)} is {now:.4g}"
    key = (
        f'With each parameter <tspan fill="{_LOWERED}">■</tspan> lowered '
        f'and <tspan fill="{ACCENT}">■</tspan> raised by up to {spread:g}'
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{bottom + _MARGIN}" role="img" '
        f'viewBox="0 0 {width:.0f} {bottom + _MARGIN}" font-family="{", ".join(FONTS)}" fill="{INK}" '
        f'font-size="{_TYPE_SIZE}" style="max-width:100%;height:auto;background:white">',
        f'<text x="{_MARGIN}" y="{_MARGIN + _TYPE_SIZE}" font-weight="bold">{escape(title)}</text>',
        f'<text x="{_MARGIN}" y="{top - _MARGIN}">{key if shown else "No parameter moves it."}</text>',
    ]
    for row, (one, label) in enumerate(zip(shown, labels, strict=True)):
        low, high = sorted((one.lowered, one.raised))
        parts += [
            f'<g transform="translate(0 {top + _ROW * (row + 0.5):.0f})">',
            f"<title>{escape(label_of(_name(one), 10 * _LABEL_EMS))}</title>",
            _text(labels_end, "end", label, INK),
            _bar(place(now), place(one.lowered), _LOWERED),
            _bar(place(now), place(one.raised), ACCENT),
            _text(place(low) - 4, "end", f"{low:.3g}", FAINT),
            _text(place(high) + 4, "start", f"{high:.3g}", FAINT),
            "</g>",
        ]
    return "\n".join([*parts, f'<path d="M{place(now):.1f},{top} V{bottom}" stroke="{INK}"/>', "</svg>"])


def _name(parameter: Parameter) -> str:
    given = ", ".join(f"{parent} = {state}" for parent, state in parameter.given.items())
    return f"P({parameter.node} = {parameter.state}{' | ' if given else ''}{given})"


def _bar(start: float, end: float, colour: str) -> str:
    return (
        f'<rect x="{min(start, end):.1f}" y="-7" width="{abs(end - start):.1f}" height="14" fill="{colour}"/>'
    )


def _text(x: float, anchor: str, text: str, colour: str) -> str:
    return f'<text x="{x:.1f}" dy="0.35em" text-anchor="{anchor}" fill="{colour}">{escape(text)}</text>'
