"""The NET language of Hugin, which SamIam, bnlearn and gRain also use."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.limits import MAX_PARENTS, MAX_STATES
from bnserve.core.network import Network, Variable, are_cuts, number_name
from bnserve.core.notices import Notice
from bnserve.errors import BnserveError, quote
from bnserve.formats.diagrams import declared
from bnserve.formats.draft import (
    Family,
    Kind,
    NetworkDraft,
    WrittenTable,
    read_cells,
    shape_of,
    uniform,
    unsupported,
)
from bnserve.formats.languages.annotations import mirror, place_nodes, read_coordinates
from bnserve.formats.languages.intervals import fill_names, read_edges, with_ranges_quoted
from bnserve.formats.notes import NOTE
from bnserve.formats.syntax.names import Spelling
from bnserve.formats.syntax.numbers import write_numbers
from bnserve.formats.syntax.scanner import MAX_DEPTH, Scanner, check_depth, error_at

_KEYWORDS = (
    "net|class|node|discrete|continuous|decision|utility|function|instance|temporal|potential|data|"
    "experience|fading|model_nodes|model_data|normal|boolean|number|interval|infinity|true|false"
)
SPELLING = Spelling(
    node=re.compile(rf"(?!(?:{_KEYWORDS})\Z)[A-Za-z_]\w*", re.ASCII),
    # Not every reader takes escapes, braces or text beyond ASCII.
    state=re.compile(r'(?!.*["\\%{}])[ -~]+'),
    unfit_in_label=re.compile(r'["\\{}]'),
    holds_diagrams=True,
    remembers=False,
)
_KINDS: Mapping[str, Kind] = {"node": "chance", "decision": "decision", "utility": "utility"}

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_COMMENT = re.compile(rf"{_STRING}?|(%[^\n]*+)", re.DOTALL)
_CLASS = re.compile(r"\s*+class\s++(\w++)\s*+\{")
_NET = re.compile(r"\s*+net\s*+\{")
_NODE = re.compile(
    r"\s*+(?:(discrete|continuous)\s++)?(node|decision|utility|function|instance|temporal)\s++([^\s{};]++)"
)
_POTENTIAL = re.compile(r"\s*+(potential)\s*+\(\s*+([^\s|(){};]++)\s*+(?:\|([^|(){};]*+))?\)")
_OPEN = re.compile(r"\s*+\{")
_CLOSE = re.compile(r"\s*+\}")
_ATTRIBUTE = re.compile(rf'\s*+([^\s=;{{}}"]++)\s*+=((?:[^;{{}}"]++|{_STRING})*+);', re.DOTALL)
_STRINGS = re.compile(_STRING, re.DOTALL)
# aGrUM leaves the quotes off states.
_STATE = re.compile(rf'{_STRING}|[^\s,"()]++', re.DOTALL)
_STATE_LIST = re.compile(rf"\s*+\((?:[\s,]*+(?:{_STATE.pattern}))*+\s*+\)\s*+", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t"}
_NO_BRACKETS = str.maketrans("()", "  ")

_OTHER_MODELS = {
    "continuous": ("a continuous model", "a continuous (Gaussian) node"),
    "function": ("a model with function nodes", "a function node"),
    "instance": ("an object-oriented network", "an instance of another class"),
    "temporal": ("a dynamic Bayesian network", "a temporal clone"),
}


class _Value(NamedTuple):
    text: str = ""
    line: int = 0


def read(text: str) -> NetworkDraft:
    scanner, draft = Scanner(with_ranges_quoted(text)), NetworkDraft(allows_counts=True)
    if "%" in text:
        scanner.drop_comments(_COMMENT)
    if wrapper := scanner.take(_CLASS):
        draft.name = wrapper[1]
        while scanner.take(_ATTRIBUTE):
            pass
    elif scanner.take(_NET):
        draft.name = _string(_read_attributes(scanner), "name") or draft.name
    while not (scanner.take(_CLOSE) if wrapper else scanner.at_end()):
        if node := scanner.take(_NODE):
            _read_node(scanner, draft, node)
        else:
            _read_potential(scanner, draft, scanner.expect(_POTENTIAL, "a node or a potential"))
    if not scanner.at_end():
        raise scanner.unexpected("the file to end after its one class")
    _turn_upright(draft.variables)
    return draft


def _read_attributes(scanner: Scanner) -> dict[str, _Value]:
    attributes = {}
    while not scanner.take(_CLOSE):
        match = scanner.expect(_ATTRIBUTE, "'name = value;' or '}'")
        value = attributes[match[1]] = _Value(match[2], scanner.line_at(match.start(2)))
        bare = _STRINGS.sub("", value.text) if '"' in value.text else value.text
        if bare.count("(") > MAX_DEPTH:
            check_depth(_depth(bare))
        if bare.count("(") != bare.count(")"):
            raise error_at(value.line, f"the brackets of {quote(match[1])} do not match.")
        if "=" in bare and not match[1].startswith("model_"):
            raise error_at(value.line, f"expected ';' after the value of {quote(match[1])}.")
    return attributes


def _depth(text: str) -> int:
    characters = np.frombuffer(text.encode(), np.uint8)
    steps = (characters == ord("(")).view(np.int8) - (characters == ord(")")).view(np.int8)
    # A byte is enough: the depth passes the limit before it can overflow.
    return int(steps.cumsum(dtype=np.int8).max())


def _string(attributes: Mapping[str, _Value], name: str) -> str:
    match = _STRINGS.fullmatch(attributes.get(name, _Value()).text.strip())
    return _unquote(match[0]) if match else ""


def _unquote(string: str) -> str:
    if not string.startswith('"'):
        return string
    return _ESCAPE.sub(lambda escape: _ESCAPED.get(escape[1], escape[1]), string[1:-1])


def _read_node(scanner: Scanner, draft: NetworkDraft, head: re.Match[str]) -> None:
    name, line = head[3], scanner.line_at(head.start(2))
    for kind in filter(_OTHER_MODELS.__contains__, (head[1], head[2])):
        model, node = _OTHER_MODELS[kind]
        raise unsupported(model, f"{quote(name)} is {node}")
    scanner.expect(_OPEN, "'{'")
    attributes = _read_attributes(scanner)
    listed = attributes.get("states", _Value("()"))
    if not _STATE_LIST.fullmatch(listed.text):
        raise error_at(listed.line, f'the states of {quote(name)} must be a list like ("yes" "no").')
    states = tuple(_unquote(state[0]) for state in islice(_STATE.finditer(listed.text), MAX_STATES + 1))
    place = read_coordinates(attributes.get("position", _Value()).text, 2)
    position = (place[0], place[1]) if place else None
    variable = Variable(name, states, label=_string(attributes, "label") or None, position=position)
    draft.add_variable(_with_values(draft, variable, attributes), line, _KINDS[head[2]])
    if note := _string(attributes, NOTE):
        draft.notes[name] = note


def _with_values(draft: NetworkDraft, variable: Variable, attributes: Mapping[str, _Value]) -> Variable:
    subtype, states = attributes.get("subtype", _Value()).text.strip(), variable.states
    if subtype == "boolean" and len(states) == 2:
        return replace(variable, states=fill_names(states, ("false", "true")))
    if "state_values" not in attributes or not (subtype in ("interval", "number") or "" in states):
        return variable
    text, line = attributes["state_values"]
    count = len(states) + (subtype == "interval")
    try:
        edges = draft.numbers[variable.name] = read_edges(
            text.translate(_NO_BRACKETS), count, variable.name, line
        )
    except BnserveError:
        if subtype == "interval" or "" in states:
            raise
        return variable  # Its labels do without the numbers.
    if subtype != "interval":
        return replace(variable, states=fill_names(states, list(map(number_name, edges))))
    names = [f"{number_name(low)} - {number_name(high)}" for low, high in pairwise(edges)]
    # Hugin's intervals include their lower end and bins their upper, so each cut is just below the edge.
    cuts = tuple(math.nextafter(edge, -math.inf) for edge in edges[1:-1])
    usable = are_cuts(cuts) and len(set(edges)) == len(edges)
    return replace(variable, states=fill_names(states, names), cuts=cuts if usable else None)


def _read_potential(scanner: Scanner, draft: NetworkDraft, head: re.Match[str]) -> None:
    name, line = head[2], scanner.line_at(head.start(1))
    scanner.expect(_OPEN, "'{'")
    attributes = _read_attributes(scanner)
    parents = (head[3] or "").split(maxsplit=MAX_PARENTS)
    if draft.kinds.get(name) == "decision":
        draft.add_table(WrittenTable(name, parents, line, uniform))
    elif "data" in attributes:
        text, data_line = attributes["data"]
        fill = partial(read_cells, text.translate(_NO_BRACKETS), data_line)
        draft.add_table(WrittenTable(name, parents, line, fill))
    elif "model_data" in attributes:
        raise BnserveError(
            f"The table of {quote(name)} is given by expressions, which bnserve does not work out. "
            "In Hugin, turn them into a table of numbers."
        )
    elif draft.kinds.get(name) == "utility":
        message = f"The potential of {quote(name)} has no data, so its utilities are zero."
        draft.warnings.append(Notice("zero_utilities", message, name))
        draft.add_table(WrittenTable(name, parents, line, _zeros))
    else:
        message = f"The potential of {quote(name)} has no data, so its table is uniform."
        draft.warnings.append(Notice("uniform_table", message, name))
        draft.add_table(WrittenTable(name, parents, line, uniform))


def _zeros(family: Family) -> Floats:
    return np.zeros(shape_of(family))


def _turn_upright(variables: dict[str, Variable]) -> None:
    """In Hugin, y grows upwards."""
    points = {name: variable.position for name, variable in variables.items() if variable.position}
    for name, point in zip(points, mirror(list(points.values())), strict=True):
        variables[name] = replace(variables[name], position=point)


def write(network: Network, notes: Mapping[str, str]) -> str:
    return "\n".join(_lines(network, notes)) + "\n"


def _lines(network: Network, notes: Mapping[str, str]) -> Iterator[str]:
    yield f'net\n{{\n    node_size = (100 44);\n    name = "{SPELLING.label(network.name)}";\n}}'
    for (kind, variable, _, _), (x, y) in zip(declared(network), mirror(place_nodes(network)), strict=True):
        yield f"\n{'node' if kind == 'chance' else kind} {variable.name}\n{{"
        yield f'    label = "{variable.label}";'
        yield f"    position = ({round(x)} {round(y)});"
        if kind != "utility":
            yield '    states = ("' + '" "'.join(variable.states) + '");'
        if variable.name in notes:
            yield f'    {NOTE} = "{notes[variable.name]}";'
        yield "}"
    for kind, variable, parents, table in declared(network):
        given = "".join(f" {parent}" for parent in parents)
        yield f"\npotential ({variable.name}{given and ' |'}{given})\n{{"
        if kind != "decision":
            numbers = write_numbers(table[..., 0] if kind == "utility" else table)
            data = numbers.replace("],", "]\n        ").translate(str.maketrans("[],", "() "))
            yield f"    data = {data};"
        yield "}"
