"""An influence diagram made ready for a format, whose own tool may assume another memory."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.limits import MAX_PARENTS, check_table_size
from bnserve.core.memory import known_parents
from bnserve.core.network import Network, Variable
from bnserve.core.notices import Notice
from bnserve.errors import BnserveError, LimitError, quote
from bnserve.formats.draft import Kind
from bnserve.formats.syntax.names import Spelling

_MEMORY_ARCS = Notice(
    "memory_arcs",
    "In this format a decision knows only its parents, so arcs were added from all that it remembers.",
)
_MEMORY_ASSUMED = Notice(
    "memory_assumed",
    "In this diagram a decision knows only its parents. Other tools that read this format assume that it "
    "remembers all earlier ones, and may find a higher expected utility; bnserve will not on import.",
)


class Declared(NamedTuple):
    kind: Kind
    variable: Variable
    parents: list[str]
    table: Floats


def declared(network: Network) -> Iterator[Declared]:
    """The nodes and then the utilities, as files list them."""
    names = list(network.index)
    for node, variable in enumerate(network.variables):
        parents = [names[parent] for parent in network.parents[node]]
        kind: Kind = "decision" if node in network.decisions else "chance"
        yield Declared(kind, variable, parents, network.tables[node])
    for one in network.utilities:
        yield Declared("utility", one.variable, [names[parent] for parent in one.parents], one.table)


def with_memory_of(spelling: Spelling, network: Network) -> tuple[Network, bool, list[Notice]]:
    """The same diagram for a format; whether a note must say that it forgets; and warnings."""
    if network.is_diagram and not spelling.holds_diagrams:
        raise BnserveError(
            "This format has no place for decisions and utilities. Export the influence diagram as XDSL, "
            "NET, XMLBIF, YAML or JSON."
        )
    if spelling.remembers in (None, network.remembers) or not network.decisions:
        return network, False, []
    parents = known_parents(replace(network, remembers=True))
    if all(len(parents[node]) == len(network.parents[node]) for node in network.decisions):
        return network, False, []
    if spelling.remembers:
        return network, True, [_MEMORY_ASSUMED]
    tables, cases = list(network.tables), network.cases
    for node in network.decisions:
        name, shape = network.variables[node].name, [network.sizes[one] for one in (*parents[node], node)]
        if len(parents[node]) > MAX_PARENTS:
            raise LimitError(f"{quote(name)} remembers more than this format can hold. Export it as XDSL.")
        check_table_size(name, math.prod(shape))
        tables[node] = np.broadcast_to(1 / shape[-1], shape)
        if cases:
            cases[node] = np.broadcast_to(cases[node].flat[0], shape[:-1])
    experience = np.concatenate(cases, axis=None) if cases else None
    spelt = replace(network, parents=tuple(parents), tables=tuple(tables), experience=experience)
    return replace(spelt, remembers=False), False, [_MEMORY_ARCS]
