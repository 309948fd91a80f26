"""A model's graph as an SVG picture, with names for nodes."""

from collections import Counter
from collections.abc import Iterator
from html import escape

from bnserve.drawing.geometry import ARROWHEAD, Box
from bnserve.drawing.labels import ems_of, label_of
from bnserve.drawing.layout import Arrow, Layout, count_networks, lay_out, shown_arcs
from bnserve.inference.questions.description import Description, Node

INK, ACCENT, FAINT = "#1c2733", "#1f63b5", "#66727f"
FONTS = ("Helvetica", "Arial", "Liberation Sans", "sans-serif")

_MOST_NODES = 80
_TYPE_SIZE = 13
_BOX_HEIGHT = 30
_PADDING = 10
_MARGIN = 12
_CAPTION_HEIGHT = 18
_LONGEST_TIP_EMS = 120
_FILLS = {"chance": "#f1f5fa", "decision": "#dff2e1", "utility": "#ece3f7"}
_DOUBTFUL = 0.8
_MARKERS = "".join(
    f'<marker id="bnserve-{name}" markerUnits="userSpaceOnUse" markerWidth="{ARROWHEAD}" markerHeight="10" '
    f'refY="5" orient="auto"><path d="M0.6,1 L{ARROWHEAD - 1},5 L0.6,9 z" fill="{fill}" stroke="{FAINT}" '
    'stroke-width="1.2"/></marker>'
    for name, fill in (("arrowhead", FAINT), ("hollow-head", "white"))
)


def network_svg(description: Description, most_nodes: int = _MOST_NODES) -> str:
    """Of a large graph, the part that bears most on the target. A caption says what is left out."""
    used = _used_nodes(description)
    labels = {name: label_of(name) for name in _leading_nodes(description, used, most_nodes)}
    sizes = {name: (ems_of(text) * _TYPE_SIZE + 2 * _PADDING, _BOX_HEIGHT) for name, text in labels.items()}
    layout = lay_out(description, sizes)
    captions = list(_captions(description, len(used), layout))
    inner = max([layout.width, *(ems_of(caption) * (_TYPE_SIZE - 1) for caption in captions)])
    width = inner + 2 * _MARGIN
    height = layout.height + 2 * _MARGIN + _CAPTION_HEIGHT * (len(captions) + bool(captions) / 2)
    nodes = {node.name: node for node in description.nodes}
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" role="img" '
        f'viewBox="{(layout.width - width) / 2:.0f} {-_MARGIN} {width:.0f} {height:.0f}" '
        f'text-anchor="middle" font-family="{", ".join(FONTS)}" font-size="{_TYPE_SIZE}" '
        'style="max-width:100%;height:auto;background:white">',
        _MARKERS,
        *map(_arrow, layout.arcs),
        *(_confidence(arc) for arc in layout.arcs if arc.confidence not in (None, 1)),
        *(
            _node(nodes[name], labels[name], box, name == description.target)
            for name, box in layout.nodes.items()
        ),
        *(
            f'<text x="{layout.width / 2:.0f}" y="{layout.height + _CAPTION_HEIGHT * (line + 1.5):.0f}" '
            f'fill="{FAINT}" font-size="{_TYPE_SIZE - 1}">{caption}</text>'
            for line, caption in enumerate(captions)
        ),
        "</svg>",
    ]
    return "\n".join(parts)


def _used_nodes(description: Description) -> list[str]:
    """All but those that a classifier's learner left with no arc and no bearing on the class."""
    used = {description.target, *description.features}.union(*((a.parent, a.child) for a in description.arcs))
    return [node.name for node in description.nodes if node.name in used or description.learner == "imported"]


def _leading_nodes(description: Description, names: list[str], most: int) -> list[str]:
    """Grows from the target, or else from the best-connected node, along the strongest arcs."""
    if len(names) <= most:
        return names
    arcs = shown_arcs(description)
    ties = Counter(name for arc in arcs for name in (arc.parent, arc.child))
    seeds = iter(sorted(names, key=lambda name: (name != description.target, -ties[name])))
    arcs.sort(key=lambda arc: description.target not in (arc.parent, arc.child))
    chosen: dict[str, None] = {}
    while len(chosen) < most:
        leaving = (arc for arc in arcs if (arc.parent in chosen) != (arc.child in chosen))
        arc = next(leaving, None)
        chosen |= dict.fromkeys((arc.parent, arc.child) if arc else (next(seeds),))
    return list(chosen)


def _captions(description: Description, used: int, layout: Layout) -> Iterator[str]:
    if not all(arc.settled for arc in layout.arcs):
        yield "A hollow head: the data do not settle the direction."
    if any(arc.confidence is not None for arc in layout.arcs):
        yield "A number: the share of resamples with the arc, if not all."
        yield f"A dashed arc: under {_DOUBTFUL:.0%}."
    if used < len(description.nodes):
        yield f"Columns that the model does not use: {len(description.nodes) - used:,}."
    if any(arc.opacity < 1 for arc in layout.arcs):
        yield "Faint arcs all come from the target."
    if (shown := len(layout.nodes)) < used:
        centre = "the best-connected node" if description.target is None else "the target"
        yield f"{shown} of {used:,} nodes: those tied most closely to {centre}."
    if (networks := count_networks(description)) > 1:
        yield f"The main arcs that most of the {networks:,} networks share."


def _arrow(arc: Arrow) -> str:
    dashes = ' stroke-dasharray="5 4"' if arc.confidence is not None and arc.confidence < _DOUBTFUL else ""
    head = "arrowhead" if arc.settled else "hollow-head"
    return (
        f'<path d="{arc.path}" fill="none" stroke="{FAINT}" stroke-width="{arc.thickness}" '
        f'opacity="{arc.opacity}" marker-end="url(#bnserve-{head})"{dashes}/>'
    )


def _confidence(arc: Arrow) -> str:
    return (
        f'<text x="{arc.middle[0]}" y="{arc.middle[1]}" dy="0.35em" font-size="{_TYPE_SIZE - 2}" '
        f'fill="{INK}" stroke="white" stroke-width="4" paint-order="stroke">'
        f"{min(arc.confidence or 0, 0.99):.0%}</text>"
    )


def _node(node: Node, label: str, box: Box, is_target: bool) -> str:
    fill, ink = (ACCENT, "white") if is_target else (_FILLS[node.kind], INK)
    return (
        f"<g><title>{escape(label_of(node.name, _LONGEST_TIP_EMS))}</title>"
        f'<{_outline(node, box)} fill="{fill}" stroke="{ACCENT}" stroke-dasharray="{4 * node.hidden}"/>'
        f'<text x="{box.x:.1f}" y="{box.y:.1f}" dy="0.35em" fill="{ink}">{escape(label)}</text></g>'
    )


def _outline(node: Node, box: Box) -> str:
    """As is the custom, a decision has square corners and a utility has six."""
    left, top, right = box.x - box.width / 2, box.y - box.height / 2, box.x + box.width / 2
    if node.kind == "utility":
        upper = [(left, box.y), (left + _PADDING, top), (right - _PADDING, top), (right, box.y)]
        corners = [*upper, (right - _PADDING, top + box.height), (left + _PADDING, top + box.height)]
        return f'polygon points="{" ".join(f"{x:.1f},{y:.1f}" for x, y in corners)}"'
    radius = 0 if node.kind == "decision" else 6
    return f'rect x="{left:.1f}" y="{top:.1f}" width="{box.width:.1f}" height="{box.height}" rx="{radius}"'
