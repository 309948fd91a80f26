"""A model's graph, ready to draw: which nodes and arcs are shown, and where."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from bnserve.drawing.arrangement import arrange, spread
from bnserve.drawing.geometry import Box, Pair, Path, Sheet, Size, hanging_path, straight_path
from bnserve.errors import BnserveError, LimitError, quote, suggest
from bnserve.inference.questions.description import Arc, Description

MAX_NODES = 1_500
MAX_ARCS = 5_000
MAX_SIDE = 2_000

_FEWEST_SPOKES = 6
_MAJORITY = 0.5 + 1e-9


@dataclass(frozen=True)
class Arrow:
    """`path` is SVG path data, which stops 10 pixels short of the child to leave room for an arrowhead.

    `thickness` is in pixels, and grows with the arc's strength. Where the target is a parent of most nodes,
    its arcs pass behind the others, and have an `opacity` below one. `settled` and `confidence` are the
    arc's own, and `middle` is a place for a label.
    """

    parent: str
    child: str
    strength: float
    thickness: float
    opacity: float
    path: str
    settled: bool
    confidence: float | None
    middle: tuple[float, float]


@dataclass(frozen=True)
class Layout:
    """In pixels, with y growing downwards. A node's `x` and `y` are those of its centre."""

    width: float
    height: float
    nodes: dict[str, Box]
    arcs: tuple[Arrow, ...]


def lay_out(description: Description, sizes: Mapping[str, Size]) -> Layout:
    """Place the nodes that have a size, which is a width and a height."""
    _check(description, sizes)
    nodes = [node for node in description.nodes if node.name in sizes]
    number = {node.name: at for at, node in enumerate(nodes)}
    arcs = [arc for arc in shown_arcs(description) if arc.parent in sizes and arc.child in sizes][:MAX_ARCS]
    extents = tuple(sizes[name] for name in number)
    pairs = [(number[arc.parent], number[arc.child]) for arc in arcs]

    positions = [node.position for node in nodes if node.position]
    sheet = spread(extents, positions) if len(positions) == len(nodes) else None
    hub = None
    if sheet is None:
        hub = _hub(number.get(description.target or ""), pairs, len(nodes))
        sheet = arrange(extents, tuple(pairs), hub)

    faint = round(min(1.2 / len(nodes) ** 0.5, 0.5), 2)
    strongest = max((arc.strength for arc in arcs), default=0) or 1
    arrows = tuple(
        Arrow(
            arc.parent,
            arc.child,
            arc.strength,
            thickness=round(1 + 2.5 * (arc.strength / strongest) ** 0.5, 1),
            opacity=faint if parent == hub else 1.0,
            path=_path_data(path := _path(sheet, parent, child, hub)),
            settled=arc.settled,
            confidence=arc.confidence,
            middle=_middle(path),
        )
        for arc, (parent, child) in zip(arcs, pairs, strict=True)
    )
    return Layout(sheet.width, sheet.height, {name: sheet.boxes[at] for name, at in number.items()}, arrows)


def shown_arcs(description: Description) -> list[Arc]:
    """Strongest first. Several networks together are too dense to read, so they get only some of the arcs
    that most of them share: those of the target, and each other node's strongest."""
    if count_networks(description) == 1:
        return [arc for arc in description.arcs if arc.share > 0]
    shown, tied = [], set[str]()
    for arc in _shared_arcs(description):
        ends = {arc.parent, arc.child}
        if description.target in ends:
            shown.append(arc)
        elif not ends <= tied:
            shown.append(arc)
            tied |= ends
    return shown


def count_networks(description: Description) -> int:
    """Those with no weight only correct the class posterior, and are never drawn."""
    return sum(weight > 0 for weight in description.member_weights)


def _shared_arcs(description: Description) -> list[Arc]:
    """Networks disagree on direction more than on dependence, so both directions count for the usual one."""
    by_ends: dict[frozenset[str], Arc] = {}
    for arc in sorted(description.arcs, key=lambda arc: -arc.share):
        ends = frozenset((arc.parent, arc.child))
        if usual := by_ends.get(ends):
            arc = replace(usual, strength=usual.strength + arc.strength, share=usual.share + arc.share)
        by_ends[ends] = arc
    return sorted((arc for arc in by_ends.values() if arc.share > _MAJORITY), key=lambda arc: -arc.strength)


def _check(description: Description, sizes: Mapping[str, Size]) -> None:
    if len(sizes) > MAX_NODES:
        raise LimitError(
            f"A layout has at most {MAX_NODES:,} nodes, not {len(sizes):,}. Show fewer at a time."
        )
    if not sizes:
        raise BnserveError("A layout needs the size of at least one node.")
    names = {node.name for node in description.nodes}
    for name, size in sizes.items():
        if name not in names:
            raise BnserveError(f"The model has no node {quote(name)}. {suggest(name, names)}")
        if not all(1 <= side <= MAX_SIDE for side in size):
            raise BnserveError(f"The width and height of {quote(name)} must be from 1 to {MAX_SIDE:,}.")


def _hub(target: int | None, arcs: Sequence[Pair], nodes: int) -> int | None:
    """The target, if it is a parent of most nodes. In layers, its arcs would crowd out the telling ones."""
    return target if sum(parent == target for parent, _ in arcs) >= max(_FEWEST_SPOKES, nodes / 2) else None


def _path(sheet: Sheet, parent: int, child: int, hub: int | None) -> Path:
    plain = hanging_path if parent == hub else straight_path
    return sheet.paths.get((parent, child)) or plain(sheet.boxes[parent], sheet.boxes[child])


def _middle(path: Path) -> tuple[float, float]:
    """A path is a chain of cubic curves, and this is the middle of its middle one."""
    first = 3 * ((len(path) - 1) // 6)
    x, y = ((a + 3 * b + 3 * c + d) / 8 for a, b, c, d in zip(*path[first : first + 4], strict=True))
    return round(x, 1), round(y, 1)


def _path_data(path: Path) -> str:
    start, *rest = (f"{x:.1f},{y:.1f}" for x, y in path)
    return f"M{start} C{' '.join(rest)}"
