"""Where the nodes of a graph stand: as their author placed them, or in layers, one connected part at a time.

Nodes are positions in `sizes`.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from bnserve.drawing.geometry import Box, Pair, Point, Sheet, Size, pack, stack
from bnserve.drawing.layers import layered

_GUIDING_ARCS_A_NODE = 1.5
_SPARE_GUIDING_ARCS = 60
_CLEARANCE = 24
_LEAST_FILL = 0.1
_STRETCHES = (0.5, 0.7, 1.0, 1.4, 2.0)
_BELOW_HUB = 64


@lru_cache(maxsize=16)
def arrange(sizes: tuple[Size, ...], arcs: tuple[Pair, ...], hub: int | None) -> Sheet:
    """`arcs` are strongest first. The `hub` stands above all else, and its arcs are left to the caller.

    Only so many arcs guide the layout, as its time grows steeply with their number.
    """
    most = int(len(sizes) * _GUIDING_ARCS_A_NODE) + _SPARE_GUIDING_ARCS
    guiding = [arc for arc in arcs if hub not in arc][:most]
    # The hub counts twice, as a column of nodes below it would also hide its arcs.
    headroom = 0 if hub is None else 2 * (sizes[hub][1] + _BELOW_HUB)
    sheets = layered(sizes, _arcs_by_part(len(sizes), guiding), headroom)
    sheets.sort(key=lambda sheet: -len(sheet.boxes))
    placed = {hub}.union(*(sheet.boxes for sheet in sheets))
    sheets += [Sheet.of_node(node, size) for node, size in enumerate(sizes) if node not in placed]
    return pack(sheets) if hub is None else stack(Sheet.of_node(hub, sizes[hub]), pack(sheets), _BELOW_HUB)


def spread(sizes: Sequence[Size], positions: Sequence[Point]) -> Sheet | None:
    """An author's own positions, stretched until no boxes touch; None if that leaves the page too empty."""
    points, extents = np.array(positions, np.float64), np.array(sizes, np.float64)
    first, second = np.triu_indices(len(points), 1)
    with np.errstate(divide="ignore"):
        needs = ((extents[first] + extents[second]) / 2 + _CLEARANCE) / abs(points[first] - points[second])
    sheets = []
    for stretch in _STRETCHES:
        shape = np.array([stretch, 1.0])
        scale = (needs / shape).min(axis=1).max(initial=0)  # two boxes part along either axis
        if not np.isfinite(scale):
            return None
        centres = points * shape * scale
        centres -= (centres - extents / 2).min(axis=0)
        width, height = (centres + extents / 2).max(axis=0).tolist()
        boxes = {node: Box(x, y, *sizes[node]) for node, (x, y) in enumerate(centres.tolist())}
        sheets.append(Sheet(width, height, boxes))
    best = min(sheets, key=lambda sheet: sheet.span)
    return best if extents.prod(axis=1).sum() >= _LEAST_FILL * best.width * best.height else None


def _arcs_by_part(count: int, arcs: Sequence[Pair]) -> list[list[Pair]]:
    """The arcs of each connected part of the graph."""
    part = np.arange(count)
    for parent, child in arcs:
        part[part == part[child]] = part[parent]
    graphs: dict[int, list[Pair]] = {}
    for arc in sorted(arcs):
        graphs.setdefault(part[arc[0]], []).append(arc)
    return list(graphs.values())
