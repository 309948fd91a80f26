"""The fields of the short form, read into a draft."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from bnserve.core.gates import Gate
from bnserve.core.kernels import Floats
from bnserve.core.network import GAP_STATE, Variable, are_cuts, bin_names
from bnserve.errors import quote, quote_all
from bnserve.formats.draft import Family, NetworkDraft, WrittenTable, as_distributions, check_states, uniform
from bnserve.formats.notes import NOTE
from bnserve.formats.short.rows import (
    positions_of,
    read_distribution,
    read_number,
    read_probability,
    read_rows,
    rest_of,
)
from bnserve.formats.short.tree import Entry

Fields = Mapping[str, Entry]

_TOP_FIELDS = ("nodes", "network", "target", "cases", "remembers")
_ANY_NODE = ("parents", "label", "position", NOTE)
_ABOUT_STATES = ("cuts", "gap_state", "state_labels", "diagnosis", "fault_states")
_CHANCE_NODE = ("states", *_ABOUT_STATES, *_ANY_NODE)
# The field that defines each kind of node, and the others that go with it.
_KINDS = {
    "table": (*_CHANCE_NODE, "cases"),
    "deterministic": _CHANCE_NODE,
    "noisy_or": (*_CHANCE_NODE, "cases", "absent", "leak"),
    "noisy_max": (*_CHANCE_NODE, "cases", "absent", "leak"),
    "decision": (*_ABOUT_STATES, *_ANY_NODE),
    "utility": _ANY_NODE,
}
_NODE_FIELDS = tuple(dict.fromkeys(name for kind, others in _KINDS.items() for name in (*others, kind)))


def read(document: Entry) -> NetworkDraft:
    top = document.fields(_TOP_FIELDS)
    if "nodes" not in top:
        raise document.error("the network has no 'nodes'.")
    listed = top["nodes"].pairs("each node's name, with its fields indented below it")
    nodes = {name: entry.at(node=name, field=None) for name, entry in listed}
    draft = NetworkDraft(_text(top, "network") or "network")
    draft.target = _text(top, "target") and top["target"].choice(nodes, "a node")
    draft.remembers = "remembers" not in top or _is_true(top["remembers"])
    without_cases = []
    for name, entry in nodes.items():
        fields = entry.fields(_NODE_FIELDS)
        kind = _kind_of(entry, fields)
        if "cases" in _KINDS[kind] and "cases" not in fields:
            if "cases" in top:
                fields["cases"] = replace(top["cases"], value=top["cases"].text())
            else:
                without_cases.append(entry)
        _add_node(draft, name, entry, fields, kind, _parents(fields, kind, nodes))
    if without_cases and any(table.cases for table in draft.tables.values()):
        message = (
            "other tables say how many cases they are worth, so this one must. Or give the network 'cases'."
        )
        raise without_cases[0].at(field="cases").error(message)
    return draft


def _text(fields: Fields, name: str) -> str:
    return fields[name].text() if name in fields else ""


def _is_true(entry: Entry) -> bool:
    return entry.choice(("true", "false"), "true or false") == "true"


def _kind_of(entry: Entry, fields: Fields) -> str:
    kinds = [kind for kind in _KINDS if kind in fields]
    if len(kinds) != 1:
        raise entry.error(f"a node needs exactly one of {quote_all(_KINDS)}.")
    for name, field in fields.items():
        if name not in (*kinds, *_KINDS[kinds[0]]):
            raise field.error(f"this field does not go with {quote(kinds[0])}.")
    return kinds[0]


def _parents(fields: Fields, kind: str, nodes: Fields) -> tuple[str, ...]:
    """A noisy node may leave them to its causes."""
    listed = fields.get("parents")
    if listed is None and kind.startswith("noisy"):
        listed = replace(fields[kind], value=list(_causes_by_parent(fields[kind])))
    if listed is None:
        return ()
    if isinstance(listed.value, str):
        listed = replace(listed, value=[listed.value] if listed.value else [])
    for cell in listed.cells():
        cell.choice(nodes, "a node")
    return listed.names()


def _add_node(
    draft: NetworkDraft, name: str, entry: Entry, fields: Fields, kind: str, parents: tuple[str, ...]
) -> None:
    if kind == "utility":
        shown = Variable(name, (), label=_text(fields, "label") or None, position=_position(fields))
        draft.add_variable(shown, entry.line, "utility")
    elif kind == "decision":
        draft.add_variable(_variable(name, entry, {**fields, "states": fields[kind]}), entry.line, "decision")
    else:
        draft.add_variable(_variable(name, entry, fields), entry.line)
    cases = partial(_cases, fields["cases"]) if "cases" in fields else None
    fill = partial(_FILLS[kind], fields)
    draft.add_table(WrittenTable(name, parents, entry.line, fill, kind == "deterministic", cases))
    if note := _text(fields, NOTE):
        draft.notes[name] = note


def _variable(name: str, entry: Entry, fields: Fields) -> Variable:
    has_gap = "gap_state" in fields and _is_true(fields["gap_state"])
    cuts = tuple(map(read_number, fields["cuts"].cells())) if "cuts" in fields else None
    if cuts is not None and not are_cuts(cuts):
        raise fields["cuts"].error("the cuts must rise.")
    bins = () if cuts is None else bin_names(cuts) + (GAP_STATE,) * has_gap
    states = fields["states"].names() if "states" in fields else bins
    check_states(name, len(states))
    if not states:
        raise entry.at(field="states").error("a node needs states, or 'cuts' if it takes numbers.")
    if bins and len(bins) != len(states):
        raise fields["states"].error(f"the cuts make {len(bins)} states, but {len(states)} are named.")
    variable = Variable(name, states, cuts, has_gap, _text(fields, "label") or None, _position(fields))
    return _with_diagnosis(variable, fields)


def _position(fields: Fields) -> tuple[float, float] | None:
    if "position" not in fields:
        return None
    numbers = list(map(read_number, fields["position"].cells()))
    if len(numbers) != 2 or max(map(abs, numbers)) >= 1e9:
        raise fields["position"].error("expected [x, y], in pixels.")
    return numbers[0], numbers[1]


def _with_diagnosis(variable: Variable, fields: Fields) -> Variable:
    role = "diagnosis" in fields and fields["diagnosis"].choice(("target", "observation"), "a role")
    faults = fields["fault_states"].cells() if "fault_states" in fields else []
    labels = fields["state_labels"].cells() if "state_labels" in fields else []
    if labels and len(labels) != len(variable.states):
        raise fields["state_labels"].error("expected one label for each state.")
    states = positions_of(variable)
    return replace(
        variable,
        diagnosis_target=role == "target",
        diagnosis_observation=role == "observation",
        fault_states=tuple(states[cell.choice(states, "a state of the node")] for cell in faults),
        state_labels=tuple(cell.text() for cell in labels),
    )


def _cases(entry: Entry, family: Family) -> Floats:
    def positive(cell: Entry) -> float:
        if (number := read_number(cell)) <= 0:
            raise cell.error("a table must be worth more than 0 cases.")
        return number

    return read_rows(entry, () if isinstance(entry.value, str) else family[:-1], 1, positive)[..., 0]


def _table(fields: Fields, family: Family) -> Floats:
    states = positions_of(family[-1])
    return read_rows(fields["table"], family[:-1], len(states), partial(read_distribution, states=states))


def _deterministic(fields: Fields, family: Family) -> Floats:
    states = positions_of(family[-1])
    results = read_rows(
        fields["deterministic"], family[:-1], 1, lambda row: states[row.choice(states, "a state of the node")]
    )
    return np.asarray(results == np.arange(len(states)), np.float64)


def _noisy(kind: str, fields: Fields, family: Family) -> Gate:
    *parents, node = family
    states = positions_of(node)
    if kind == "noisy_or" and len(states) != 2:
        raise fields[kind].error("a noisy-OR has two states. For more, use 'noisy_max'.")
    if "absent" not in fields:
        raise (
            fields[kind].at(field="absent").error("name the state that the node has when nothing causes it.")
        )
    rising = (
        fields["absent"].choice((node.states[0], node.states[-1]), "the first or last state")
        == node.states[0]
    )

    def effect(cell: Entry) -> Floats:
        if kind == "noisy_max":
            return read_distribution(cell, states)
        present = min(read_probability(cell), 1)
        return np.array([rest_of(present), present] if rising else [present, rest_of(present)])

    gate = Gate(causes := np.zeros((sum(len(one.states) for one in parents) + 1, len(states))), rising)
    causes[:, 0 if rising else -1] = 1
    *rows, leak = gate.by_parent([len(parent.states) for parent in parents])
    by_name = {parent.name: (positions_of(parent), own) for parent, own in zip(parents, rows, strict=True)}
    for name, given in _causes_by_parent(fields[kind]).items():
        known, own = by_name[replace(given, value=name).choice(by_name, "a parent")]
        for state, cell in given.at(row=(name,)).pairs("what each of its states causes, such as {yes: 0.8}"):
            replace(cell, value=state).choice(known, f"a state of {quote(name)}")
            own[known[state]] = effect(cell.at(row=(name, state)))
    if "leak" in fields:
        leak[0] = effect(fields["leak"])
    as_distributions(causes)
    return gate


def _causes_by_parent(entry: Entry) -> dict[str, Entry]:
    return dict(entry.pairs("each parent's name, with what its states cause"))


_FILLS: Mapping[str, Callable[[Fields, Family], Floats | Gate]] = {
    "table": _table,
    "deterministic": _deterministic,
    "noisy_or": partial(_noisy, "noisy_or"),
    "noisy_max": partial(_noisy, "noisy_max"),
    "decision": lambda fields, family: uniform(family),
    "utility": lambda fields, family: read_rows(fields["utility"], family[:-1], 1, read_number),
}
