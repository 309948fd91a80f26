"""Netica's text format, DNET, whose files end in .dne or .dnet."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.limits import MAX_PARENTS, MAX_STATES
from bnserve.core.network import Variable, are_cuts, number_name
from bnserve.core.notices import Notice
from bnserve.errors import BnserveError, quote, quote_all, suggest
from bnserve.formats.draft import (
    Family,
    Kind,
    NetworkDraft,
    WrittenTable,
    check_states,
    read_cells,
    shape_of,
    uniform,
    unsupported,
)
from bnserve.formats.languages.annotations import read_coordinates
from bnserve.formats.languages.netica_blocks import Field, NeticaBlock, parse
from bnserve.formats.syntax.numbers import read_numbers
from bnserve.formats.syntax.scanner import check_parts, error_at

# Titles, notes and the constants of equations are nodes in Netica, but no part of the distribution.
_CONSTANTS = ("CONSTANT", "ASSUME")
_KINDS: Mapping[str, Kind] = {"": "chance", "NATURE": "chance", "DECISION": "decision", "UTILITY": "utility"}
_UNDEFINED = re.compile(r"@undef|@imposs|\*")
_NONZERO = re.compile(r"[1-9]")
_WARNINGS = {
    "uniform_table": "The tables of {} lack some or all rows. Those are uniform, as in Netica.",
    "zero_utility": "The utilities {} lack some or all values. Those count as 0.",
    "findings_dropped": "The findings saved on {} are no part of the network. Give them as evidence.",
    "stale_table": "The equations of {} have changed since Netica made their tables. The tables are used.",
}


def read(text: str) -> NetworkDraft:
    networks = [block for block in parse(text) if block.kind == "bnet"]
    if len(networks) != 1:
        raise BnserveError(f"The file must hold one 'bnet', but holds {len(networks)}.")
    draft = NetworkDraft(networks[0].get("title").word or networks[0].name or "network", remembers=True)
    nodes = [node for node in _nodes(networks[0]) if node.get("kind").word not in _CONSTANTS]
    for node in nodes:
        _check_supported(node)
    for node in nodes:
        _add_node(draft, node)
    for code, message in _WARNINGS.items():
        if names := [node.name for node in nodes if code in _cautions(node)]:
            draft.warnings.append(Notice(code, message.format(quote_all(names))))
    return draft


def _nodes(network: NeticaBlock) -> Iterator[NeticaBlock]:
    """Each with the fields of its templates. What it inherits counts toward the file's size."""
    templates, inherited = dict[str, NeticaBlock](), 0
    for node in (block for block in network.blocks if block.kind == "node"):
        for base in node.bases.items(MAX_PARENTS):
            if base not in templates:
                raise error_at(node.line, f"{quote(base)} has not been defined.")
            inherited += sum(1 + len(field.text) // 100 for field in templates[base].fields.values())
            check_parts(inherited)
            node.fields = templates[base].fields | node.fields
        if node.is_template:
            templates[node.name] = node
        else:
            yield node


def _check_supported(node: NeticaBlock) -> None:
    name, kind = quote(node.name), node.get("kind").word
    if _NONZERO.search(node.get("delays").text) or "persist" in node.fields:
        raise unsupported("a dynamic Bayesian network", f"{name} has a time delay")
    if kind not in _KINDS:
        raise error_at(node.line, f"node {name} is of the kind {quote(kind)}, which bnserve does not read.")
    if kind != "UTILITY" and _is_continuous(node) and "levels" not in node.fields:
        raise unsupported("a continuous model", f"{name} is continuous, and has not been discretized")
    if node.get("equation").word and not _has_table(node):
        raise BnserveError(
            f"The table of {name} is given only by an equation, which bnserve does not work out. "
            "In Netica, choose Table > Equation to Table, and save the file again."
        )


def _is_continuous(node: NeticaBlock) -> bool:
    return node.get("discrete").word == "FALSE"


def _has_table(node: NeticaBlock) -> bool:
    return "probs" in node.fields or "functable" in node.fields


def _cautions(node: NeticaBlock) -> Iterator[str]:
    is_open = not _has_table(node) or _UNDEFINED.search(node.get("probs").text or node.get("functable").text)
    if is_open and (kind := _KINDS[node.get("kind").word]) != "decision":
        yield "uniform_table" if kind == "chance" else "zero_utility"
    if not node.fields.keys().isdisjoint(("evidence", "likelihood", "value")):
        yield "findings_dropped"
    if node.get("equation").word and node.get("EqnDirty").word == "TRUE":
        yield "stale_table"


def _add_node(draft: NetworkDraft, node: NeticaBlock) -> None:
    kind, parents = _KINDS[node.get("kind").word], node.get("parents").items(MAX_PARENTS + 1)
    if kind == "utility":
        draft.add_variable(_variable_of(node, []), node.line, kind)
        draft.add_table(WrittenTable(node.name, parents, node.line, partial(_utilities, node)))
        return
    levels = draft.numbers[node.name] = _levels(node)
    variable = _variable_of(node, _states(node, levels))
    if _is_continuous(node):
        # Netica's intervals include their lower end and bins their upper, so each cut is just below the edge.
        cuts = tuple(math.nextafter(edge, -math.inf) for edge in sorted(levels)[1:-1])
        if are_cuts(cuts) and len(set(levels)) == len(levels):
            variable = replace(variable, cuts=cuts)
            if levels[0] > levels[-1]:
                draft.state_orders[node.name] = range(len(variable.states))[::-1]
    draft.add_variable(variable, node.line, kind)
    is_function = "functable" in node.fields and "probs" not in node.fields
    fill = partial(_function, node, levels) if is_function else partial(_probabilities, node)
    is_deterministic = is_function or node.get("chance").word == "DETERMIN"
    cases = partial(_cases, node.get("numcases")) if "numcases" in node.fields else None
    draft.add_table(WrittenTable(node.name, parents, node.line, fill, is_deterministic, cases))


def _levels(node: NeticaBlock) -> list[float]:
    """The value of each state, or for a continuous node the edges of its intervals."""
    listed = node.get("levels")
    try:
        levels = [float(item) for item in listed.items(MAX_STATES + 2)]
    except ValueError:
        if not _is_continuous(node):
            return []
        raise error_at(listed.line, f"the levels of {quote(node.name)} must be numbers.") from None
    is_ordered = len(levels) > 1 and sorted(levels) in (levels, levels[::-1])
    if _is_continuous(node) and (not is_ordered or any(map(math.isnan, levels))):
        raise error_at(listed.line, f"the levels of {quote(node.name)} must rise or fall.")
    return levels


def _states(node: NeticaBlock, levels: list[float]) -> list[str]:
    names, titles = (node.get(field).items(MAX_STATES + 1) for field in ("states", "statetitles"))
    if _is_continuous(node):
        spare = [" to ".join(map(number_name, sorted(edges))) for edges in pairwise(levels)]
    elif levels:
        spare = list(map(number_name, levels))
    else:
        declared = re.fullmatch(r"[0-9]{1,18}", node.get("numstates").word)
        check_states(node.name, count := int(declared[0]) if declared else len(names or titles))
        spare = [f"state{number}" for number in range(count)]
    states = names or (titles if all(titles) and len(set(titles)) == len(spare) else spare)
    if len(states) != len(spare):
        raise error_at(node.line, f"{quote(node.name)} needs {len(spare)} states, but lists {len(states)}.")
    return states


def _variable_of(node: NeticaBlock, states: list[str]) -> Variable:
    titles = node.get("statetitles").items(MAX_STATES + 1)
    visual = next((block for block in node.blocks if block.kind == "visual"), None)
    centre = read_coordinates(visual.get("center").text, 2) if visual else None
    return Variable(
        node.name,
        tuple(states),
        label=node.get("title").word or None,
        position=(centre[0], centre[1]) if centre else None,
        state_labels=tuple(titles) if titles != states and len(titles) == len(states) and any(titles) else (),
    )


def _probabilities(node: NeticaBlock, family: Family) -> Floats:
    width, listed = len(family[-1].states), node.get("probs")
    if "probs" not in node.fields:
        return uniform(family)
    rows = read_cells(_UNDEFINED.sub("0", listed.flat), listed.line, family).reshape(-1, width)
    if _UNDEFINED.search(listed.text):
        marked = read_cells(_UNDEFINED.sub("1", listed.flat), listed.line, family).reshape(-1, width)
        rows[(marked != rows).any(axis=1)] = 1 / width
    return rows


def _utilities(node: NeticaBlock, family: Family) -> Floats:
    if "functable" not in node.fields:
        return np.zeros(shape_of(family))
    return read_cells(_UNDEFINED.sub("0", node.get("functable").flat), node.get("functable").line, family)


def _function(node: NeticaBlock, levels: list[float], family: Family) -> Floats:
    listed, rows, states = node.get("functable"), math.prod(shape_of(family[:-1])), family[-1].states
    results = listed.flat.split(maxsplit=rows)
    if len(results) != rows:
        raise error_at(listed.line, f"the table of {quote(node.name)} needs {rows:,} values.")
    known = {name: at for at, state in enumerate(states) for name in (state, f"#{at}")}
    check_parts(len(distinct := dict.fromkeys(results)))
    edges = np.array(levels)
    found = {result: _state_of(result, known, edges, node) for result in distinct}
    chosen = np.array([found[result] for result in results])[:, np.newaxis]
    return np.where(chosen < 0, 1 / len(states), chosen == np.arange(len(states)))


def _state_of(result: str, known: Mapping[str, int], levels: Floats, node: NeticaBlock) -> int:
    """A function's value is a state, its number after a `#`, or a number. It is -1 if it is undefined."""
    line = node.get("functable").line
    if result in known or _UNDEFINED.fullmatch(result):
        return known.get(result, -1)
    if len(levels) and result[0] in "+-.0123456789":
        (number,) = read_numbers(result, line)
        if _is_continuous(node):
            rising = levels if levels[0] <= levels[-1] else levels[::-1]
            if rising[0] <= number <= rising[-1]:
                at = min(int(np.searchsorted(rising, number, "right")), len(levels) - 1) - 1
                return at if rising is levels else len(levels) - 2 - at
        elif number in levels:
            return int((levels == number).argmax())
    states = (name for name in known if not name.startswith("#"))
    raise error_at(line, f"{quote(result)} is not a state of {quote(node.name)}. {suggest(result, states)}")


def _cases(listed: Field, family: Family) -> Floats:
    """One number for the table, or one for each row. A row that rests on none counts as one case."""
    shape = shape_of(family[:-1])
    cases = read_numbers(_UNDEFINED.sub("0", listed.flat), listed.line, math.prod(shape))
    if len(cases) not in (1, math.prod(shape)):
        raise error_at(listed.line, f"the numcases of {quote(family[-1].name)} need a number for each row.")
    return np.where(cases > 0, cases, 1).reshape(shape if len(cases) > 1 else ())
