"""A model of one network in the short form."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
import yaml

from bnserve.core.gates import Gate
from bnserve.core.kernels import Floats
from bnserve.core.model import Model
from bnserve.core.network import Network, Utility, Variable
from bnserve.errors import LimitError
from bnserve.formats.document import to_json
from bnserve.formats.draft import Family
from bnserve.formats.notes import NOTE, annotate
from bnserve.formats.short.rows import rest_of, write_labelled
from bnserve.formats.syntax.names import Spelling, has_bin_names
from bnserve.formats.syntax.scanner import MAX_PARTS

_ANY_NAME = re.compile(r".+")
SPELLING = Spelling(
    node=_ANY_NAME,
    state=_ANY_NAME,
    unfit_in_label=re.compile(r"\n"),
    brackets=True,
    keeps=("diagnosis_target", "diagnosis_observation", "fault_states", "state_labels"),
    holds_gate=lambda gate, sizes: True,
    holds_cases=True,
    holds_diagrams=True,
)
_MOST_PLAIN_RESULTS = 4

Document = dict[str, Any]


class _Dumper(yaml.CSafeDumper):
    """A list stays on one line, and a mapping has a line for each key, so that a change is a short diff."""


_Dumper.add_representer(
    list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True)
)


def write_yaml(model: Model) -> bytes:
    text: str = yaml.dump(_document(model), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=-1)
    return text.encode()


def write_json(model: Model) -> bytes:
    def with_lists_inline(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: with_lists_inline(item) for key, item in value.items()}
        return orjson.Fragment(to_json(value))

    return to_json(with_lists_inline(_document(model)), orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def _document(model: Model) -> Document:
    network, notes = model.members[0].network, dict[str, str]()
    _check_size(network)
    target = None if model.target is None else network.index[model.target]
    # Only empty names, and what training adds, need notes.
    is_named = all(one.name and all(one.states) for one in network.variables)
    if (
        not is_named
        or model.columns
        or model.bin_values
        or model.pooling is not None
        or model.costs is not None
    ):
        network, notes, _ = annotate(model, SPELLING)
    nodes = {one.name: _node(network, node, notes) for node, one in enumerate(network.variables)}
    nodes |= {utility.name: _utility(network, utility, notes) for utility in network.utilities}
    document: Document = {"network": network.name}
    if network.decisions:
        document["remembers"] = network.remembers
    if target is not None:
        document["target"] = network.variables[target].name
    return document | _with_cases(network, nodes)


def _check_size(network: Network) -> None:
    """A row takes its numbers, a list and a label, and as many again for its cases."""
    parts = sum(2 * utility.table.size for utility in network.utilities)
    for node, table in enumerate(network.tables):
        if node in network.decisions:
            continue
        rows, gate = table.size // table.shape[-1], network.gate(node)
        parts += (
            table.size + 4 * rows if gate is None else 2 * rows if gate.causes is None else gate.causes.size
        )
    if parts > MAX_PARTS:
        raise LimitError("The tables are too large for the short form. The format 'json' holds any model.")


def _node(network: Network, node: int, notes: Mapping[str, str]) -> Document:
    variable = network.variables[node]
    parents = [network.variables[parent] for parent in network.parents[node]]
    role = "target" if variable.diagnosis_target else variable.diagnosis_observation and "observation"
    has_bins = (
        variable.cuts is not None and len(variable.states) == len(variable.cuts) + 1 + variable.gap_state
    )
    if node in network.decisions:
        states, definition = {"decision": list(variable.states)}, {}
    else:
        states = {} if has_bin_names(variable) else {"states": list(variable.states)}
        definition = _definition(variable, parents, network.tables[node], network.gate(node))
    fields = {
        **states,
        "cuts": has_bins and _numbers(np.array(variable.cuts)),
        "gap_state": variable.gap_state,
        "state_labels": len(variable.state_labels) == len(variable.states) and list(variable.state_labels),
        "diagnosis": role,
        "fault_states": [state for at, state in enumerate(variable.states) if at in variable.fault_states]
        or None,
        "parents": [parent.name for parent in parents] or None,
        **definition,
    }
    return _with_display(variable, fields, notes)


def _utility(network: Network, utility: Utility, notes: Mapping[str, str]) -> Document:
    parents = [network.variables[parent] for parent in utility.parents]
    values = write_labelled(parents, _numbers(utility.table.ravel()))
    fields = {"parents": [parent.name for parent in parents] or None, "utility": values}
    return _with_display(utility.variable, fields, notes)


def _with_display(variable: Variable, fields: Document, notes: Mapping[str, str]) -> Document:
    """Fields that are None or False are left out."""
    fields = {
        "label": variable.label != variable.name and variable.label,
        **fields,
        "position": variable.position and _numbers(np.array(variable.position)),
        NOTE: notes.get(variable.name),
    }
    return {name: value for name, value in fields.items() if value is not None and value is not False}


def _definition(variable: Variable, parents: Family, table: Floats, gate: Gate | None) -> Document:
    rows = table.reshape(-1, table.shape[-1])
    if gate is None:
        return {"table": write_labelled(parents, list(map(_numbers, rows)))}
    if gate.causes is None:
        results = rows.argmax(axis=1)
        usual = variable.states[np.bincount(results).argmax()] if len(rows) > _MOST_PLAIN_RESULTS else None
        return {"deterministic": write_labelled(parents, [variable.states[at] for at in results], usual)}
    absent = 0 if gate.rising else -1
    is_or = table.shape[-1] == 2 and all(row[absent] == rest_of(float(row[~absent])) for row in gate.causes)

    def effect(row: Floats) -> Any:
        return None if row[absent] == row.sum() else _numbers(row)[~absent] if is_or else _numbers(row)

    *by_parent, leak = gate.by_parent(table.shape[:-1])
    causes = {
        parent.name: {
            state: effect(row) for state, row in zip(parent.states, own, strict=True) if effect(row)
        }
        for parent, own in zip(parents, by_parent, strict=True)
    }
    return {
        "absent": variable.states[absent],
        "noisy_or" if is_or else "noisy_max": causes,
        "leak": effect(leak[0]),
    }


def _with_cases(network: Network, nodes: Mapping[str, Document]) -> Document:
    """The nodes, with their cases. If all are worth the same, that is said once, for the network."""
    cases = {}
    for (name, fields), parents, rows in zip(nodes.items(), network.parents, network.cases, strict=False):
        if fields.keys().isdisjoint(("deterministic", "decision")):
            family = [network.variables[parent] for parent in parents] if np.ptp(rows) else []
            cases[name] = write_labelled(family, _numbers(rows.ravel()))
    first = next(iter(cases.values()), None)
    if isinstance(first, int | float) and all(own == first for own in cases.values()):
        return {"cases": first, "nodes": nodes}
    return {
        "nodes": {
            name: own | ({"cases": cases[name]} if name in cases else {}) for name, own in nodes.items()
        }
    }


def _numbers(values: Floats) -> list[float]:
    return [int(value) if value % 1 == 0 and abs(value) < 1e15 else value for value in values.tolist()]
