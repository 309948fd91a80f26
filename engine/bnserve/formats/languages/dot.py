"""A model's graph in the DOT language of Graphviz."""

import re

from bnserve.core.model import Model
from bnserve.errors import printable
from bnserve.formats.syntax.names import Spelling

_LONGEST_LABEL = 200
_QUOTABLE = re.compile(rf'[^"\\&]{{1,{_LONGEST_LABEL}}}')
_SPELLING = Spelling(node=_QUOTABLE, state=_QUOTABLE)


def write(model: Model) -> str:
    """Every node and arc that some member has. The target is filled in, and unsettled arcs are hollow."""
    used = {name for member in model.members for name in member.network.index}
    variables = [variable for variable in model.variables if variable.name in used]
    network = model.members[0].network
    variables += [utility.variable for utility in network.utilities]
    shapes = {variables[node].name: ", shape=box" for node in network.decisions}
    shapes |= {utility.name: ", shape=hexagon" for utility in network.utilities}
    arcs = [*model.arcs, *((variables[at].name, one.name) for one in network.utilities for at in one.parents)]
    names = [variable.name for variable in variables]
    ids = dict(zip(names, _SPELLING.node_ids(names), strict=True))
    lines = [f"digraph {_text(network.name)} {{"]
    for variable in variables:
        style = ', style=filled, fillcolor="#d8e6ff"' if variable.name == model.target else ""
        style += shapes.get(variable.name, "")
        lines.append(f'  "{ids[variable.name]}" [label={_text(variable.label or variable.name)}{style}];')
    shares = {(one.parent, one.child): one.confidence for one in network.confidence}
    for arc in arcs:
        marks = ["arrowhead=empty"] * (arc in model.unsettled_arcs)
        marks += [f'label="{shares[arc]:.0%}"'] if arc in shares else []
        style = f" [{', '.join(marks)}]" if marks else ""
        lines.append(f'  "{ids[arc[0]]}" -> "{ids[arc[1]]}"{style};')
    return "\n".join([*lines, "}\n"])


def _text(text: str) -> str:
    """Graphviz would read a backslash as an escape, and an ampersand as an entity."""
    shown = printable(text[:_LONGEST_LABEL])
    return '"' + shown.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'
