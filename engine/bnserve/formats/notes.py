"""A model as a network that other tools can open, and back.

What a format has no place for goes into one property of each node, its note. Other tools pass over it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib import parse

import numpy as np

from bnserve.core.column import Cell, Column
from bnserve.core.gates import Gate
from bnserve.core.kernels import Floats
from bnserve.core.limits import check_table_size
from bnserve.core.model import Member, Model
from bnserve.core.network import Network, Utility, Variable
from bnserve.core.notices import Notice
from bnserve.core.pooling import Pooling
from bnserve.errors import BnserveError, quote, quote_all
from bnserve.formats.diagrams import with_memory_of
from bnserve.formats.document import from_document, from_json, read_inline, to_document, to_json
from bnserve.formats.reordering import reorder_states
from bnserve.formats.syntax.names import Spelling, has_bin_names, with_spelt_bins
from bnserve.formats.syntax.scanner import check_parts

NOTE = "bnserve"

# GeNIe and others refuse a node with one state, so it gets a second that never occurs.
_SPARE_STATE = "never"

_TO_SAFE_MARKS = str.maketrans('"{}', "'()")
_TO_JSON_MARKS = str.maketrans("'()", '"{}')


@dataclass(frozen=True, eq=False)
class Note:
    """`id` and `state_ids` are the names in the file, to show later whether someone has changed them.

    Only the target has `labels`. `cases` is what each row of the table is worth. A decision that `forgets`
    knows only its parents, though the format's own tool assumes more. `unsettled` has the ids of the parents
    whose arcs a learner drew, and might as well have drawn the other way.
    """

    id: str
    state_ids: tuple[str, ...]
    variable: Variable
    column: Column | None = None
    labels: tuple[Cell, ...] = ()
    costs: Floats | None = None
    pooling: Pooling | None = None
    gate: Gate | None = None
    cases: float | None = None
    actions: Mapping[str, Floats] = field(default_factory=dict)
    forgets: bool = False
    unsettled: tuple[str, ...] = ()
    bin_values: Floats | None = None
    numeric_target: bool = False


def annotate(model: Model, spelling: Spelling) -> tuple[Network, dict[str, str], list[Notice]]:
    """The model's one network under legal names, the notes by node, and warnings."""
    network, forgets, warnings = with_memory_of(spelling, model.members[0].network)
    ids = iter(spelling.node_ids([*network.index, *(utility.name for utility in network.utilities)]))
    written = tuple(_as_written(variable, next(ids), spelling) for variable in network.variables)
    utilities = tuple(_written_utility(utility, next(ids), spelling) for utility in network.utilities)
    columns = {column.name: column for column in model.columns}
    tables = tuple(map(_with_spare_states, network.index, network.tables))
    gates, turned = _held_gates(network, spelling)
    cases, notes = {} if spelling.holds_cases else _even_cases(network), {}
    for node, (variable, shown) in enumerate(zip(network.variables, written, strict=True)):
        note = Note(shown.name, shown.states, replace(variable, position=None), columns.get(variable.name))
        note = replace(note, gate=None if gates[node] else network.gate(node), cases=cases.get(node))
        if variable.name == model.target:
            note = replace(
                note,
                labels=model.labels,
                costs=model.costs,
                pooling=model.pooling,
                actions=model.actions,
                numeric_target=model.numeric_target,
            )
        note = replace(
            note,
            forgets=forgets and node in network.decisions,
            bin_values=model.bin_values.get(variable.name),
        )
        arcs = {
            written[one].name: (network.variables[one].name, variable.name) for one in network.parents[node]
        }
        note = replace(note, unsettled=tuple(id for id, arc in arcs.items() if arc in model.unsettled_arcs))
        has_more = (
            note.labels
            or note.gate
            or note.cases
            or note.forgets
            or note.unsettled
            or note.bin_values is not None
        )
        if model.columns or has_more or node in turned or not _needs_no_note(variable, shown):
            notes[shown.name] = _encode(note)
    experience = _experience(network.cases, tables) if spelling.holds_cases else None
    valued, named = ([utility.variable for utility in some] for some in (network.utilities, utilities))
    for variable, shown in zip(valued, named, strict=True):
        if not _needs_no_note(variable, shown):
            notes[shown.name] = _encode(Note(shown.name, shown.states, replace(variable, position=None)))
    legal = replace(
        network, variables=written, tables=tables, experience=experience, gates=gates, utilities=utilities
    )
    warnings += _renamings([*network.variables, *valued], [*written, *named])
    return reorder_states(legal, turned), notes, warnings


def _held_gates(network: Network, spelling: Spelling) -> tuple[tuple[Gate | None, ...], dict[int, range]]:
    """The gates that the format can hold, and the nodes whose states must be turned round for that."""
    gates, turned = list[Gate | None](), {}
    for node, (variable, table) in enumerate(zip(network.variables, network.tables, strict=True)):
        gate, sizes = network.gate(node), table.shape[:-1]
        if gate is None or 1 in table.shape:
            gate = None
        elif not spelling.holds_gate(gate, sizes):
            other_way = gate if gate.causes is None else Gate(gate.causes[:, ::-1], not gate.rising)
            if variable.cuts is None and spelling.holds_gate(other_way, sizes):
                turned[node] = range(len(variable.states))[::-1]
            else:
                gate = None
        gates.append(gate)
    return tuple(gates), turned


def _even_cases(network: Network) -> dict[int, float]:
    """An author's one number for each table. A learnt network has one for each row, too many for a note."""
    cases = network.cases
    if any(np.ptp(rows) for rows in cases):
        return {}
    return {node: float(rows.flat[0]) for node, rows in enumerate(cases)}


def _as_written(variable: Variable, name: str, spelling: Spelling) -> Variable:
    states = spelling.state_ids(variable)
    if len(states) == 1:
        states += (_SPARE_STATE if states != (_SPARE_STATE,) else f"{_SPARE_STATE}_2",)
    return replace(variable, name=name, states=states, label=spelling.label(variable.label or variable.name))


def _written_utility(utility: Utility, name: str, spelling: Spelling) -> Utility:
    shape = [max(size, 2) for size in utility.table.shape[:-1]]
    check_table_size(utility.name, math.prod(shape))
    table, label = np.broadcast_to(utility.table, (*shape, 1)), spelling.label(utility.label or utility.name)
    return replace(utility, name=name, table=table, label=label)


def _needs_no_note(variable: Variable, shown: Variable) -> bool:
    label = None if shown.label == shown.name else shown.label
    return variable == Variable(shown.name, shown.states, label=label, position=variable.position)


def _with_spare_states(node: str, table: Floats) -> Floats:
    if 1 not in table.shape:
        return table
    if table.shape[-1] == 1:
        table = np.concatenate([table, np.zeros_like(table)], axis=-1)
    shape = [max(size, 2) for size in table.shape]
    check_table_size(node, math.prod(shape))
    return np.broadcast_to(table, shape)


def _renamings(variables: Sequence[Variable], written: Sequence[Variable]) -> list[Notice]:
    changes: dict[tuple[str, str], None] = {}
    for variable, shown in zip(variables, written, strict=True):
        given = (
            () if has_bin_names(variable) else variable.states[: len(variable.states) - variable.gap_state]
        )
        states = zip(given, shown.states, strict=False)
        changes.update({pair: None for pair in ((variable.name, shown.name), *states) if pair[0] != pair[1]})
    if not changes:
        return []
    listed = quote_all(f"{old} -> {new}" for old, new in changes)
    message = f"Names that the format does not allow were changed: {listed}. bnserve restores them on import."
    return [Notice("names_changed", message)]


def _encode(note: Note) -> str:
    """JSON without the characters that end a string or a statement in some format, or for some reader."""
    document = to_document(note, np.ndarray.tolist, brief=True)
    return parse.quote(to_json(document), safe='"{}[]:,+').translate(_TO_SAFE_MARKS)


def _decode(node: str, text: str) -> Note:
    check_parts(text.count("%"))
    try:
        return from_document(Note, from_json(parse.unquote(text.translate(_TO_JSON_MARKS))), read_inline)
    except BnserveError as error:
        raise BnserveError(
            f"The {NOTE!r} property of node {quote(node)} is damaged; mend or delete it. {error}"
        ) from None


def restore(network: Network, texts: Mapping[str, str], spelling: Spelling) -> tuple[Model, list[Notice]]:
    """The model that was exported, as far as the file's nodes still match their notes."""
    notes = {node: _decode(node, text) for node, text in texts.items()}
    # A node that was copied in an editor has its original's note.
    notes = {node: note for node, note in notes.items() if note.id == node or note.id not in notes}
    valued = [notes.pop(utility.name, None) for utility in network.utilities]
    turned = (
        node
        for node, shown in enumerate(network.variables)
        if shown.name in notes and shown.cuts is None and notes[shown.name].state_ids == shown.states[::-1]
    )
    network = reorder_states(network, {node: range(network.sizes[node])[::-1] for node in turned})
    fitting = {node: note for node, note in notes.items() if _fits(note, network, network.index[node])}
    variables = tuple(
        _restored(shown, notes.get(shown.name), shown.name in fitting, spelling)
        for shown in network.variables
    )
    sizes = [slice(len(variable.states)) for variable in variables]
    tables = tuple(
        np.ascontiguousarray(table[tuple([sizes[axis] for axis in (*parents, node)])])
        for node, (parents, table) in enumerate(zip(network.parents, network.tables, strict=True))
    )
    tables = tuple(
        np.full(table.shape, 1 / table.shape[-1]) if node in network.decisions else table
        for node, table in enumerate(tables)
    )
    utilities = tuple(
        _restored_utility(utility, note, sizes, spelling)
        for utility, note in zip(network.utilities, valued, strict=True)
    )
    remembers = network.remembers and not any(note.forgets for note in notes.values())
    network = replace(network, utilities=utilities, remembers=remembers)
    network, names = _with_noted_tables(network, tables, notes), network.index
    network = replace(network, variables=variables, settled_arcs=_settled_arcs(network, variables, notes))
    values = {
        variables[names[node]].name: note.bin_values
        for node, note in fitting.items()
        if note.bin_values is not None and variables[names[node]].cuts == note.variable.cuts
    }
    model = Model(variables, (Member(network),), bin_values=values)
    if any(note.column for note in notes.values()):
        model = replace(model, columns=_columns(variables, [fitting.get(node) for node in names]))
    for node, note in notes.items():
        if note.labels:
            target = variables[names[node]]
            model = replace(model, target=target.name, labels=target.states)
            if note.numeric_target and target.cuts is not None and not target.gap_state:
                model = replace(model, numeric_target=True)
            if node in fitting:
                model = replace(
                    model, labels=note.labels, costs=note.costs, pooling=note.pooling, actions=note.actions
                )
            break
    changed = [node for node in notes if node not in fitting]
    warning = f"The states of {quote_all(changed)} have changed since export, and keep the file's names."
    return model, [Notice("states_changed", warning)] if changed else []


def _settled_arcs(
    shown: Network, variables: Sequence[Variable], notes: Mapping[str, Note]
) -> tuple[tuple[str, str], ...] | None:
    """A file's arcs are its author's, but a trip through a file does not make a learner's arcs causes."""
    if not any(note.unsettled for note in notes.values()):
        return None
    own = [notes.get(name) for name in shown.index]
    return tuple(
        (variables[parent].name, variables[child].name)
        for child, note in enumerate(own)
        for parent in shown.parents[child]
        if not (note and (parents_note := own[parent]) and parents_note.id in note.unsettled)
    )


def _with_noted_tables(network: Network, tables: tuple[Floats, ...], notes: Mapping[str, Note]) -> Network:
    """With tables that have lost their spare states, and the gates and cases that the notes keep."""
    own = [notes.get(name) for name in network.index]
    gates = tuple(network.gate(node) or (note.gate if note else None) for node, note in enumerate(own))
    cases = network.cases or [np.array(note.cases) for note in own if note and note.cases]
    experience = _experience(cases, tables)
    return replace(network, tables=tables, experience=experience, gates=gates if any(gates) else ())


def _experience(cases: Sequence[Floats], tables: Sequence[Floats]) -> Floats | None:
    """From the cases of each node, if all have some. The tables may have gained or lost spare states."""
    if len(cases) < len(tables):
        return None
    rows = [
        np.broadcast_to(worth[tuple(map(slice, table.shape[: worth.ndim]))], table.shape[:-1])
        for worth, table in zip(cases, tables, strict=True)
    ]
    return np.concatenate(rows, axis=None)


def _fits(note: Note, network: Network, node: int) -> bool:
    count, states = len(note.variable.states), network.variables[node].states
    spare = count == 1 and (node in network.decisions or not network.tables[node][..., 1:].any())
    return note.state_ids == states and (count == len(states) or spare)


def _restored(shown: Variable, note: Note | None, fits: bool, spelling: Spelling) -> Variable:
    """What the file itself says wins over the note, since it may have been edited."""
    if note is None:
        return with_spelt_bins(replace(shown, label=None) if shown.label == shown.name else shown)
    original = note.variable
    name = original.name if note.id == shown.name else shown.name
    unchanged = shown.label in (None, spelling.label(original.label or original.name) or note.id)
    label = original.label if unchanged else shown.label
    if not fits or shown.cuts not in (None, original.cuts):
        return with_spelt_bins(replace(shown, name=name, label=label))
    own = {kept: getattr(shown, kept) for kept in spelling.keeps}
    return replace(original, name=name, label=label, position=shown.position, **own)


def _restored_utility(
    shown: Utility, note: Note | None, sizes: Sequence[slice], spelling: Spelling
) -> Utility:
    own = _restored(shown.variable, note, True, spelling)
    table = np.ascontiguousarray(shown.table[tuple([sizes[parent] for parent in shown.parents])])
    return replace(shown, name=own.name, label=own.label, table=table)


def _columns(variables: Sequence[Variable], notes: Sequence[Note | None]) -> tuple[Column, ...]:
    """A node whose note has no column was hidden in training. A node with no note is a new input."""
    columns = []
    for variable, note in zip(variables, notes, strict=True):
        if note is None:
            columns.append(Column(variable.name, "categorical" if variable.cuts is None else "numeric"))
        elif note.column:
            columns.append(replace(note.column, name=variable.name))
    return tuple(columns)
