"""XDSL, the format of GeNIe and SMILE."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from bnserve.core.gates import Gate
from bnserve.core.kernels import Floats
from bnserve.core.limits import MAX_PARENTS
from bnserve.core.memory import decision_order
from bnserve.core.network import Network, Variable, are_cuts, bin_names, number_name, topological_order
from bnserve.core.notices import Notice
from bnserve.errors import BnserveError, printable, quote, suggest
from bnserve.formats.diagrams import Declared, declared
from bnserve.formats.draft import (
    ROUNDED,
    Family,
    Kind,
    NetworkDraft,
    WrittenTable,
    as_distributions,
    read_cells,
    shape_of,
    uniform,
    unsupported,
)
from bnserve.formats.languages.annotations import Point, place_nodes, read_coordinates
from bnserve.formats.languages.intervals import fill_names, read_edges
from bnserve.formats.languages.xdsl_sums import add_sum, weigh_utilities
from bnserve.formats.notes import NOTE
from bnserve.formats.syntax.names import Spelling
from bnserve.formats.syntax.numbers import read_numbers, write_rows
from bnserve.formats.syntax.scanner import error_at
from bnserve.formats.syntax.xml_tree import Element, add, line_of, only_child, parse, text_of, to_text


def _holds_gate(gate: Gate, sizes: Sequence[int]) -> bool:
    """GeNIe wants the absent state last, and a state of each parent that causes nothing."""
    if gate.causes is None:
        return True
    return not gate.rising and all(rows[:, -1].max() == 1 for rows in gate.by_parent(sizes)[:-1])


_IDENTIFIER = re.compile(r"[^\W\d_]\w*")
SPELLING = Spelling(
    node=_IDENTIFIER,
    state=_IDENTIFIER,
    unfit_in_label=re.compile(r"\s"),
    keeps=("diagnosis_target", "diagnosis_observation", "fault_states", "state_labels"),
    holds_gate=_holds_gate,
    holds_diagrams=True,
    remembers=True,
)

_KINDS: Mapping[str, Kind] = {"decision": "decision", "utility": "utility"}
_HALF_WIDTH, _HALF_HEIGHT = 50, 22
_BY_AGRUM = Notice(
    "parent_order",
    "aGrUM wrote this file, and its version 3.3.1 lists parents in the wrong order in XDSL. "
    "The tables are read as GeNIe reads them; to be safe, save the network as BIF instead.",
)


def read(text: str) -> NetworkDraft:
    root = parse(text)
    nodes = only_child(root, "nodes")
    _check_kind_of_model(root, nodes)
    genie = root.find("extensions/genie")
    displays = {} if genie is None else {element.get("id"): element for element in genie.iter("node")}
    draft = NetworkDraft((root if genie is None else genie).get("name") or root.get("id") or "network")
    draft.remembers = True
    for element in (element for element in nodes if element.tag != "mau"):
        variable = _read_variable(draft, element)
        if variable.name in displays:
            variable = _with_display(variable, displays[variable.name])
        draft.add_variable(variable, line_of(element), _KINDS.get(element.tag, "chance"))
        fill = partial(_FILLS[element.tag], element)
        parents = text_of(element, "parents").split(maxsplit=MAX_PARENTS)
        is_deterministic = element.tag == "deterministic"
        draft.add_table(WrittenTable(variable.name, parents, line_of(element), fill, is_deterministic))
        if note := text_of(element, f"property[@id='{NOTE}']"):
            draft.notes[variable.name] = note
    weigh_utilities(draft, nodes.findall("mau"))
    by_agrum = genie is not None and "aGrUM" in genie.get("app", "")
    if by_agrum and any(len(table.parents) > 1 for table in draft.tables.values()):
        draft.warnings.append(_BY_AGRUM)
    return draft


def _check_kind_of_model(root: Element, nodes: Element) -> None:
    if root.find("dynamic") is not None:
        raise unsupported("a dynamic Bayesian network", "it has a <dynamic> section")
    for element in nodes:
        name = quote(element.get("id", ""))
        if element.tag == "equation":
            raise unsupported("a continuous model", f"{name} is an equation node")
        if element.tag not in (*_FILLS, "mau"):
            raise error_at(
                line_of(element),
                f"node {name} is of the type {quote(element.tag)}, which bnserve does not read. "
                "In GeNIe, change its type to a general chance node.",
            )


def _read_variable(draft: NetworkDraft, element: Element) -> Variable:
    name, states = element.get("id", ""), element.findall("state")
    ids, cuts = tuple(state.get("id", "") for state in states), None
    labels = tuple(state.get("label", "") for state in states)
    if element.find("intervals") is not None:
        draft.numbers[name] = read_edges(text_of(element, "intervals"), len(ids) + 1, name, line_of(element))
        inner = tuple(draft.numbers[name][1:-1])
        # An interval of no width holds one value, which a bin cannot.
        cuts = inner if are_cuts(inner) else None
        ids = fill_names(ids, bin_names(inner))
    return Variable(
        name,
        ids,
        cuts,
        diagnosis_target=element.get("diagtype") == "target",
        diagnosis_observation=element.get("diagtype") == "observation",
        fault_states=tuple(i for i, state in enumerate(states) if state.get("fault") == "true"),
        state_labels=labels if any(labels) else (),
    )


def _with_display(variable: Variable, display: Element) -> Variable:
    box = read_coordinates(text_of(display, "position"), 4)
    centre = ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2) if box else None
    return replace(variable, label=text_of(display, "name") or None, position=centre)


def _general(element: Element, family: Family) -> Floats:
    cells = only_child(element, "utilities" if element.tag == "utility" else "probabilities")
    return read_cells(cells.text or "", line_of(cells), family)


def _deterministic(element: Element, family: Family) -> Floats:
    *parents, node = family
    results, rows = only_child(element, "resultingstates"), math.prod(shape_of(parents))
    names = (results.text or "").split(maxsplit=rows)
    if len(names) != rows:
        raise error_at(line_of(results), f"{quote(node.name)} needs {rows:,} resulting states.")
    positions = {state: position for position, state in enumerate(node.states)}
    if unknown := next((name for name in names if name not in positions), None):
        message = f"{quote(unknown)} is not a state of {quote(node.name)}. {suggest(unknown, positions)}"
        raise error_at(line_of(results), message)
    table = np.zeros((rows, len(positions)))
    table[np.arange(rows), [positions[name] for name in names]] = 1
    return table


def _noisy_max(element: Element, family: Family) -> Gate:
    *sizes, width = shape_of(family)
    parameters = only_child(element, "parameters")
    numbers = read_numbers(parameters.text or "", line_of(parameters))
    if len(numbers) != (sum(sizes) + 1) * width or numbers.min() < 0:
        raise _bad_noisy_max(element, f"{(sum(sizes) + 1) * width:,} probabilities as its parameters")
    rows = numbers.reshape(-1, width)
    if not np.abs(rows.sum(axis=1) - 1).max() <= ROUNDED:
        raise _bad_noisy_max(element, "parameters that sum to one for each state of a parent")
    *listed, leak = Gate(as_distributions(rows)).by_parent(sizes)
    causes = (own[np.argsort(order)] for own, order in zip(listed, _strengths(element, sizes), strict=True))
    return Gate(np.concatenate([*causes, leak]))


def _strengths(element: Element, sizes: Sequence[int]) -> list[Floats]:
    """For each parent, its states in the order in which the parameters list them."""
    if not (text := text_of(element, "strengths")):
        return [np.arange(size, dtype=np.float64) for size in sizes]
    *orders, rest = np.split(read_numbers(text, line_of(element)), np.cumsum(sizes, dtype=int))
    if len(rest) or [sorted(order) for order in orders] != [list(range(size)) for size in sizes]:
        raise _bad_noisy_max(element, "strengths that list each state of each parent once")
    return orders


def _bad_noisy_max(element: Element, need: str) -> BnserveError:
    return error_at(line_of(element), f"the noisy-MAX node {quote(element.get('id'))} needs {need}.")


_FILLS: Mapping[str, Callable[[Element, Family], Floats | Gate]] = {
    "cpt": _general,
    "deterministic": _deterministic,
    "noisymax": _noisy_max,
    "decision": lambda _, family: uniform(family),
    "utility": _general,
}


def write(network: Network, notes: Mapping[str, str]) -> str:
    root = Element("smile", version="1.0", id=SPELLING.network_id(network.name), numsamples="10000")
    nodes = add(root, "nodes")
    # GeNIe wants a node's parents to come before it.
    in_order = all(parent < node for node, parents in enumerate(network.parents) for parent in parents)
    listed, count = list(declared(network)), len(network.variables)
    order = range(count) if in_order else _parents_first(network)
    for node in (*order, *range(count, len(listed))):
        _write_node(nodes, listed[node], network.gate(node), notes)
    genie = add(add(root, "extensions"), "genie", version="1.0", app="bnserve", name=printable(network.name))
    points = place_nodes(network)
    left, top = (min(axis) - _HALF_WIDTH if min(axis) < 0 else 0 for axis in zip(*points, strict=True))
    for one, (x, y) in zip(listed, points, strict=True):
        _write_display(genie, one.variable, (x - left, y - top))
    if len(network.utilities) > 1:
        x, y = max(points, key=lambda point: point[1])
        _write_display(genie, add_sum(nodes, network), (x - left, y - top + 4 * _HALF_HEIGHT))
    return to_text(root)


def _parents_first(network: Network) -> Sequence[int]:
    """Decisions keep their order, even where no arcs settle it."""
    parents = list(network.parents)
    for earlier, later in pairwise(decision_order(network)):
        parents[later] += (earlier,)
    return topological_order(parents, list(network.index))


def _write_node(nodes: Element, node: Declared, gate: Gate | None, notes: Mapping[str, str]) -> None:
    kind, variable, parents, table = node
    element = add(nodes, "cpt" if kind == "chance" else kind, id=variable.name)
    if variable.diagnosis_target:
        element.set("diagtype", "target")
    elif variable.diagnosis_observation:
        element.attrib.update(diagtype="observation", ranked="true")
    states = [add(element, "state", id=state) for state in variable.states if kind != "utility"]
    for state, label in zip(states, variable.state_labels, strict=False):
        if label:
            state.set("label", printable(label))
    for position in set(variable.fault_states).intersection(range(len(states))):
        states[position].set("fault", "true")
    if variable.cuts and not variable.gap_state:
        add(element, "intervals", " ".join(map(number_name, (-math.inf, *variable.cuts, math.inf))))
    if parents:
        add(element, "parents", " ".join(parents))
    if kind == "utility":
        add(element, "utilities", " ".join(write_rows(table, " ")))
    elif kind == "chance":
        _write_table(element, variable, table, gate)
    if variable.name in notes:
        add(element, "property", notes[variable.name], id=NOTE)


def _write_table(element: Element, variable: Variable, table: Floats, gate: Gate | None) -> None:
    if gate is None:
        add(element, "probabilities", " ".join(write_rows(table, " ")))
    elif gate.causes is None:
        element.tag = "deterministic"
        results = np.ravel(table.argmax(axis=-1))
        add(element, "resultingstates", " ".join(variable.states[state] for state in results))
    else:
        element.tag = "noisymax"
        *causes, leak = gate.by_parent(table.shape[:-1])
        orders = [np.argsort(rows[:, -1], kind="stable") for rows in causes]
        listed = np.concatenate([*(rows[order] for rows, order in zip(causes, orders, strict=True)), leak])
        add(element, "strengths", " ".join(str(state) for order in orders for state in order))
        add(element, "parameters", " ".join(write_rows(listed, " ")))


def _write_display(genie: Element, variable: Variable, centre: Point) -> None:
    element = add(genie, "node", id=variable.name)
    add(element, "name", variable.label or variable.name)
    add(element, "interior", color="e8f0fe")
    add(element, "outline", color="1a3a6b")
    add(element, "font", color="000000", name="Arial", size="8")
    x, y = centre
    left, top = max(int(x) - _HALF_WIDTH, 0), max(int(y) - _HALF_HEIGHT, 0)
    add(element, "position", f"{left} {top} {round(2 * x) - left} {round(2 * y) - top}")
