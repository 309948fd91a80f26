"""A training table read as the states of a network that is to be refitted."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from bnserve.core.bin_values import GREATEST, LEAST, MEAN
from bnserve.core.column import CodedColumn, CodedTable, Column
from bnserve.core.kernels import starts_of
from bnserve.core.model import Model
from bnserve.core.network import Network, Variable
from bnserve.core.notices import Notice
from bnserve.data.cells.lookup import translate
from bnserve.data.cells.meaning import GAP_WORDS, TEXT_GAPS
from bnserve.data.encoding.encoder import Encoder
from bnserve.data.options import NO_OVERRIDE, ColumnOverride
from bnserve.errors import BnserveError, quote, quote_all, suggest
from bnserve.inference.prediction import Predictor
from bnserve.learning.discretize.target_bins import Distribution, in_bins
from bnserve.learning.spec import TrainingSpec


def only_network(base: Model) -> Network:
    if len(base.members) > 1 or base.pooling is not None:
        raise BnserveError(f"Only a single network can be refitted, but this model is an {base.learner}.")
    return base.members[0].network


def check_network_fits(base: Model, spec: TrainingSpec, names: Collection[str]) -> None:
    nodes = only_network(base).index
    if spec.target is not None and spec.target not in nodes:
        raise BnserveError(
            f"The target {quote(spec.target)} is not a node of the network. {suggest(spec.target, nodes)}"
        )
    if nodes.keys().isdisjoint(names):
        raise BnserveError(
            f"The table has none of the network's nodes. It has {quote_all(names)}, but the network has "
            f"{quote_all(nodes)}."
        )
    for role, name in spec.roles.items():
        if name in nodes:
            raise BnserveError(f"{quote(name)} is a node of the network, so it cannot be the {role} column.")
    for name, override in spec.columns.items():
        if name in nodes and override.cuts is not None:
            raise BnserveError(
                f"{quote(name)} cannot have cuts: it keeps the states that the network gives it."
            )


def network_overrides(base: Model, spec: TrainingSpec, names: Collection[str]) -> dict[str, ColumnOverride]:
    """Overrides under which each node's column keeps all its values apart."""
    check_network_fits(base, spec, names)
    overrides, columns = dict(spec.columns), {column.name: column for column in base.columns}
    for variable in only_network(base).variables:
        name, override = variable.name, spec.columns.get(variable.name, NO_OVERRIDE)
        if name not in names or override.kind == "ignored":
            continue
        if override.missing_values is None:
            override = replace(override, missing_values=_gap_words(variable, columns.get(name)))
        if variable.cuts is None:
            overrides[name] = replace(override, kind="categorical", pool=False, case_sensitive=True)
        elif name == spec.target and _is_number(base, variable, override):
            overrides[name] = replace(override, kind="numeric")
        else:
            cuts = variable.cuts if name == spec.target else None
            overrides[name] = replace(override, keep=True, pool=False, cuts=cuts)
    return overrides


def blurred_cuts(table: CodedTable, base: Model) -> Mapping[str, tuple[float, ...]]:
    """The cuts of the columns in which values on both sides of a cut came to share a level."""
    cuts = {variable.name: variable.cuts for variable in base.variables if variable.cuts}
    return {
        coded.column.name: own
        for coded in table.coded
        if (own := cuts.get(coded.column.name)) and coded.cuts is None
        if coded.lows is not None and coded.highs is not None and coded.column.name not in table.numbers
        if (np.searchsorted(own, coded.lows) != np.searchsorted(own, coded.highs)).any()
    }


def in_network_states(table: CodedTable, base: Model, spec: TrainingSpec) -> CodedTable:
    """Columns that are no node are left out, and a value that is no state is refused."""
    check_network_fits(base, spec, [coded.column.name for coded in table.coded])
    network, known = only_network(base), {column.name: column for column in base.columns}
    kept, strangers = [], []
    for coded in table.coded:
        name = coded.column.name
        if name in network.index:
            variable = network.variables[network.index[name]]
            if name in table.numbers and variable.cuts is not None:  # a numeric target
                coded = in_bins(coded.column, table.numbers[name], variable.cuts)
            kept.append(_as_states(coded, variable, known.get(name), base))
        else:
            strangers.append(name)
    rules = {name: Column(name, "ignored") for name in strangers} | {c.column.name: c.column for c in kept}
    warnings = list(table.warnings)
    if strangers:
        warnings.append(
            Notice(
                "not_in_network",
                f"These columns are not in the network, and are left out: {quote_all(strangers)}.",
            )
        )
    if hidden := [name for name in network.index if name not in rules]:
        warnings.append(
            Notice(
                "hidden_nodes",
                f"These nodes have no values in the table, so they are hidden: {quote_all(hidden)}.",
            )
        )
    columns = tuple(rules.get(column.name, column) for column in table.columns)
    return replace(table, columns=columns, coded=tuple(kept), warnings=tuple(warnings))


def with_earlier_values(model: Model, base: Model, added: Distribution) -> Model:
    """A refitted target's bins hold the base's values too, for as many rows as its tables still count."""
    target, network = model.target_variable, model.members[0].network
    if target.name not in base.bin_values or network.experience is None:
        return model
    old, new = base.bin_values[target.name], model.bin_values[target.name]
    counts = np.bincount(np.searchsorted(target.cuts or (), added.values), added.totals, len(new))
    rows_before = starts_of(table.size // table.shape[-1] for table in network.tables)
    cases = network.experience[rows_before[network.parents.index(())]]  # those of a root: all there were
    earlier = Predictor(model).prior * cases - counts
    has_old = (earlier >= 1) | (counts == 0)
    old, new = np.where(has_old[:, np.newaxis], old, new), np.where(counts[:, np.newaxis] > 0, new, old)
    least, greatest = np.minimum(old, new)[:, LEAST], np.maximum(old, new)[:, GREATEST]
    means = old[:, MEAN] + (new - old)[:, MEAN] * counts / (counts + np.maximum(earlier, 1))
    return replace(
        model, bin_values={target.name: np.column_stack([least, means.clip(least, greatest), greatest])}
    )


def _is_number(base: Model, target: Variable, override: ColumnOverride) -> bool:
    """A target with bins stays what it was, a class or a number, unless the user gives its kind."""
    was_number = base.numeric_target and base.target == target.name
    return not target.gap_state and (was_number if override.kind is None else override.kind == "numeric")


def _gap_words(variable: Variable, column: Column | None) -> tuple[str, ...] | None:
    """None for the usual words, unless a state is spelt like one."""
    if column is not None and column.missing_values is not None:
        return column.missing_values
    states = {state.casefold() for state in variable.states}
    if states.isdisjoint({*GAP_WORDS, *TEXT_GAPS}):
        return None
    return tuple(word for word in TEXT_GAPS if word not in states)


def _widened(old: tuple[float, float] | None, new: tuple[float, float] | None) -> tuple[float, float] | None:
    return (min(old[0], new[0]), max(old[1], new[1])) if old and new else old


def _as_states(coded: CodedColumn, variable: Variable, known: Column | None, base: Model) -> CodedColumn:
    column = replace(
        coded.column, kind="categorical" if variable.cuts is None else "numeric", case_sensitive=False
    )
    if known is not None and known.kind != "ignored":
        span, period = _widened(known.span, column.span), _widened(known.period, column.period)
        column = replace(known, missing_values=column.missing_values, span=span, period=period)
        column = replace(column, whole=known.whole and (coded.column.whole or variable.name != base.target))
    encoder = Encoder((column,), (variable,))
    if variable.cuts is not None and coded.highs is not None:
        states = np.searchsorted(variable.cuts, coded.highs).tolist()
    else:
        cells = coded.labels if coded.highs is None else coded.highs.tolist()
        states = [encoder.state_of(0, cell) for cell in cells]
    codes = translate(coded.codes, np.array([*states, encoder.state_of(0, None)]))
    labels = base.labels if variable.name == base.target else variable.states
    return CodedColumn(
        column, codes, variable.states, labels, cuts=None if variable.gap_state else variable.cuts
    )
