"""Averaged one-dependence estimators (Webb, Boughton and Wang 2005): one network a superparent."""

from dataclasses import dataclass

from bnserve.core.notices import Notice
from bnserve.core.options import option
from bnserve.errors import BnserveError, quote, suggest
from bnserve.learning.control import Control
from bnserve.learning.counting.information import by_information
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.results import Report
from bnserve.learning.structure import Graph, Structure

MAX_TABLES = 20_000
MAX_CELLS = 2**24


@dataclass(frozen=True)
class AodeOptions(TableOptions):
    superparents: tuple[str, ...] | None = option(
        None, "The features that each head one network. By default all, or the most informative that fit."
    )


def learn(data: StateTable, options: AodeOptions, control: Control) -> Structure:
    superparents = _named(data, options.superparents) if options.superparents else _that_fit(data)
    warnings = []
    if not options.superparents and len(superparents) < len(data.features):
        warnings.append(
            Notice(
                "fewer_superparents",
                f"To fit the size limit, only {len(superparents)} of the {len(data.features)} features are "
                "superparents: the most informative.",
            )
        )
    graphs = tuple(_one_dependence(data, node) for node in superparents) or (_one_dependence(data, None),)
    names = [data.variables[node].name for node in superparents]
    return Structure(data, graphs, Report(details={"superparents": names}, warnings=tuple(warnings)))


def _one_dependence(data: StateTable, superparent: int | None) -> Graph:
    target = data.class_node
    if superparent is None:
        return {target: ()} | dict.fromkeys(data.features, (target,))
    return {target: ()} | dict.fromkeys(data.features, (target, superparent)) | {superparent: (target,)}


def _named(data: StateTable, names: tuple[str, ...]) -> list[int]:
    nodes = {variable.name: node for node, variable in enumerate(data.variables) if node != data.target}
    for name in names:
        if name not in nodes:
            raise BnserveError(f"The superparent {quote(name)} is not a feature. {suggest(name, nodes)}")
    return [nodes[name] for name in dict.fromkeys(names) if nodes[name] in data.features]


def _that_fit(data: StateTable) -> list[int]:
    cells_a_state = int(data.slots[data.features].sum() * data.slots[data.class_node])
    chosen: list[int] = []
    cells = 0
    for node in by_information(data):
        needed = cells_a_state * int(data.slots[node])
        if cells + needed <= MAX_CELLS and len(chosen) * len(data.features) < MAX_TABLES:
            chosen.append(node)
            cells += needed
    return sorted(chosen)
