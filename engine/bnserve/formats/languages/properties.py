"""The free-text properties of a variable, which BIF and XMLBIF share."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from bnserve.core.network import Variable
from bnserve.formats.draft import NetworkDraft
from bnserve.formats.languages.positions import read_coordinates
from bnserve.formats.notes import NOTE

_PROPERTY = re.compile(r'[\s"]*+(\w++)\s*+=?(.*)', re.DOTALL)


def add_variable(
    draft: NetworkDraft, name: str, states: Sequence[str], texts: Iterable[str], line: int
) -> None:
    found = {match[1]: match[2].strip().strip('"') for match in map(_PROPERTY.match, texts) if match}
    place = read_coordinates(found.get("position", ""), 2)
    position = (place[0], place[1]) if place else None
    label = found.get("label") or None
    draft.add_variable(Variable(name, tuple(states), label=label, position=position), line)
    if NOTE in found:
        draft.notes[name] = found[NOTE]


def write(variable: Variable, notes: Mapping[str, str]) -> Iterator[str]:
    if variable.position:
        yield f"position = ({round(variable.position[0])}, {round(variable.position[1])})"
    if variable.name in notes:
        yield f'{NOTE} = "{notes[variable.name]}"'
