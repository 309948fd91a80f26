"""What a file says of a node besides its states: its position, and the properties of BIF and XMLBIF.

A position is a node's centre, and y grows downwards.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from bnserve.core.network import Network, Variable
from bnserve.formats.draft import Kind, NetworkDraft
from bnserve.formats.notes import NOTE

Point = tuple[float, float]

_COORDINATE = re.compile(r"-?[0-9]{1,9}+(?:\.[0-9]++)?")
_COLUMNS = 10
_STEP_X, _STEP_Y = 130, 90
_PROPERTY = re.compile(r'[\s"]*+(\w++)\s*+=?(.*)', re.DOTALL)


def read_coordinates(text: str, count: int) -> list[float] | None:
    """A position only helps display, so one that cannot be read is passed over."""
    numbers = _COORDINATE.findall(text[:200])
    return list(map(float, numbers)) if len(numbers) == count else None


def mirror(points: Sequence[Point]) -> list[Point]:
    """Upside down within the same bounds, so that doing it twice changes nothing."""
    heights = [y for _, y in points]
    span = min(heights, default=0) + max(heights, default=0)
    return [(x, span - y) for x, y in points]


def place_nodes(network: Network) -> list[Point]:
    """Editors pile up nodes that have no position, so these go in rows below the rest, parents first.

    The utilities follow the nodes.
    """
    variables = [*network.variables, *(utility.variable for utility in network.utilities)]
    parents = [*network.parents, *(utility.parents for utility in network.utilities)]
    points = {node: variable.position for node, variable in enumerate(variables) if variable.position}
    depths: dict[int, int] = {}
    layers = defaultdict(list)
    for node in (*network.order, *range(len(network.variables), len(variables))):
        depths[node] = max((depths[parent] + 1 for parent in parents[node]), default=0)
        if node not in points:
            layers[depths[node]].append(node)
    y = max((y for _, y in points.values()), default=0)
    for _, layer in sorted(layers.items()):
        for place, node in enumerate(sorted(layer)):
            y += _STEP_Y * (place % _COLUMNS == 0)
            points[node] = (_STEP_X * (1 + place % _COLUMNS), y)
    return [points[node] for node in range(len(variables))]


def add_variable(
    draft: NetworkDraft,
    name: str,
    states: Sequence[str],
    texts: Iterable[str],
    line: int,
    kind: Kind = "chance",
) -> None:
    found = {match[1]: match[2].strip().strip('"') for match in map(_PROPERTY.match, texts) if match}
    place = read_coordinates(found.get("position", ""), 2)
    position = (place[0], place[1]) if place else None
    label = found.get("label") or None
    draft.add_variable(Variable(name, tuple(states), label=label, position=position), line, kind)
    if NOTE in found:
        draft.notes[name] = found[NOTE]


def write_properties(variable: Variable, notes: Mapping[str, str]) -> Iterator[str]:
    if variable.position:
        yield f"position = ({round(variable.position[0])}, {round(variable.position[1])})"
    if variable.name in notes:
        yield f'{NOTE} = "{notes[variable.name]}"'
