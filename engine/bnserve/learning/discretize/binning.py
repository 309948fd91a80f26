"""Coded columns to states, learnt on the training rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from bnserve.core.column import CodedColumn
from bnserve.core.kernels import UNOBSERVED, Codes, Counts, Floats, Ints
from bnserve.core.network import GAP_STATE, Variable, bin_names
from bnserve.data.cells.lookup import translate, translate_into
from bnserve.learning.control import Control
from bnserve.learning.counting.families import count_columns
from bnserve.learning.counting.independence import g_test_of_counts
from bnserve.learning.counting.state_table import StateTable, code_type
from bnserve.learning.discretize.cuts import (
    cut_values,
    quantile_positions,
    uniform_positions,
    usual_positions,
)

FEW_VALUES = 3
GRID_BINS = 254
GAP_TEST_LEVEL = 0.01
_FEW_CUTS = 4


@dataclass(frozen=True)
class Binning:
    """`grid` leaves the choice of bins to the learner."""

    method: Literal["mdl", "quantile", "uniform", "grid"] = "mdl"
    bins: int = 5
    learns_gaps: bool = False


class _Binned(NamedTuple):
    variable: Variable
    has_gaps: bool
    weak: bool = False
    adjustable: bool = False
    telling_gaps: bool = False


def discretize(
    columns: Sequence[CodedColumn],
    target: int | None,
    rows: Ints | None,
    binning: Binning,
    control: Control,
    weights: Floats | None = None,
) -> StateTable:
    """The states of some rows, or of all. The target keeps all its classes, and has no gap in these rows.

    `weights` has one for each of those rows.
    """

    def codes_of(column: CodedColumn) -> Codes:
        return column.codes if rows is None else column.codes[rows]

    labels = np.zeros(len(codes_of(columns[0])), np.int8) if target is None else codes_of(columns[target])
    classes = 1 if target is None else columns[target].levels
    gap_level = GAP_TEST_LEVEL / max(len(columns) - 1, 1)

    binned, slots = [], []
    states: Codes = np.empty((len(columns), len(labels)), np.uint8)
    for node, column in enumerate(columns):
        control.report(node / len(columns))
        codes = codes_of(column)
        plain = column.lows is None and column.column.gaps != "state" and rows is None and codes.min() >= 0
        if node == target or plain:
            each = _Binned(Variable(column.column.name, column.states, column.cuts), False)
        else:
            each = _bin(column, _counts(codes, column.levels, labels, classes, weights), binning, gap_level)
            codes = _states_of(codes, column, each)
        binned.append(each)
        slots.append(len(each.variable.states) + each.has_gaps)
        if states.itemsize < np.dtype(code_type(slots[-1])).itemsize:
            states = _widened(states, node)
        states[node] = codes
    return StateTable(
        tuple(each.variable for each in binned),
        states,
        np.array(slots, dtype=np.int64),
        target,
        weak=frozenset(node for node, each in enumerate(binned) if each.weak),
        adjustable=frozenset(node for node, each in enumerate(binned) if each.adjustable),
        telling_gaps=tuple(each.variable.name for each in binned if each.telling_gaps),
        weights=weights,
    )


def evidence_codes(columns: Sequence[CodedColumn], variables: Sequence[Variable], rows: Ints) -> Codes:
    """Held-out rows as prediction reads them: int16 `[variable, row]`, gaps and new values unobserved."""
    by_name = {column.column.name: column for column in columns}
    codes = np.full((len(variables), len(rows)), UNOBSERVED, np.int16)
    for variable, out in zip(variables, codes, strict=True):
        if (column := by_name.get(variable.name)) is not None:
            translate_into(column.codes[rows], _state_of_level(column, variable, UNOBSERVED), out)
    return codes


def numeric_variable(name: str, cuts: Sequence[float], gap_state: bool) -> Variable:
    return Variable(name, bin_names(cuts) + (GAP_STATE,) * gap_state, tuple(cuts), gap_state)


def _widened(states: Codes, filled: int) -> Codes:
    """Lines that are not yet filled take no memory, so they are not copied."""
    wider = np.empty(states.shape, np.uint16)
    wider[:filled] = states[:filled]
    return wider


def _states_of(codes: Codes, column: CodedColumn, binned: _Binned) -> Codes:
    variable = binned.variable
    table = _state_of_level(column, variable, len(variable.states))
    if variable.cuts is None or len(variable.cuts) > _FEW_CUTS or binned.has_gaps or variable.gap_state:
        return translate(codes, table)
    # Comparing with a few cuts is many times as fast as looking each row up.
    states = np.zeros(len(codes), np.uint8)
    for first_level in table[:-1].searchsorted(range(1, len(variable.states))).tolist():
        states += (codes >= first_level).view(np.uint8)
    return states


def _state_of_level(column: CodedColumn, variable: Variable, unobserved: int) -> Ints:
    """The variable's state for each of the column's levels, and then for a gap."""
    gap = len(variable.states) - 1 if variable.gap_state else unobserved
    if variable.cuts is not None and column.highs is not None:
        # Levels that are the user's own bins stand in order, whatever their values.
        own_bins = column.cuts == variable.cuts
        states = np.arange(column.levels) if own_bins else np.array(variable.cuts).searchsorted(column.highs)
        return np.concatenate([states, [gap]])
    known = {state: code for code, state in enumerate(variable.states)}
    return np.array([*(known.get(state, unobserved) for state in column.states), gap])


def _bin(column: CodedColumn, counts: Counts, binning: Binning, gap_level: float) -> _Binned:
    totals = np.einsum("lc->l", counts)  # Along a short axis, this is several times as fast as `sum`.
    gaps, counts, totals, has_gaps = counts[0], counts[1:], totals[1:], bool(totals[0])
    choice = column.column.gaps
    telling = (
        choice == "auto"
        and has_gaps
        and g_test_of_counts(np.array([gaps, np.einsum("lc->c", counts)])).p_value < gap_level
    )
    gap_state = choice == "state" or (telling and binning.learns_gaps)
    return _bin_values(column, counts, totals, binning, gap_state, has_gaps and not gap_state)._replace(
        telling_gaps=telling
    )


def _bin_values(
    column: CodedColumn, counts: Counts, totals: Counts, binning: Binning, gap_state: bool, has_gaps: bool
) -> _Binned:
    name = column.column.name
    (seen,) = totals.nonzero()
    if column.lows is None or column.highs is None:
        states = tuple(column.states[level] for level in seen.tolist()) or column.states[:1] or ("(none)",)
        return _Binned(Variable(name, states + (GAP_STATE,) * gap_state, gap_state=gap_state), has_gaps)
    if column.cuts is not None:
        return _Binned(numeric_variable(name, column.cuts, gap_state), has_gaps)
    lows, highs = column.lows[seen], column.highs[seen]
    positions, informative = _positions(counts.take(seen, axis=0), lows, highs, binning)
    cuts = cut_values(positions, lows, highs)
    if binning.method == "grid" and len(seen) > FEW_VALUES:
        # Naming every bin of a grid would cost more than the learning. They get names once they are merged.
        unnamed = Variable(name, ("",) * (len(cuts) + 1 + gap_state), cuts, gap_state)
        return _Binned(unnamed, has_gaps, adjustable=True)
    return _Binned(numeric_variable(name, cuts, gap_state), has_gaps, weak=not (informative or gap_state))


def _positions(counts: Counts, lows: Floats, highs: Floats, binning: Binning) -> tuple[Ints, bool]:
    levels, classes = counts.shape
    if binning.method == "uniform" and levels:
        return uniform_positions(highs, lows[0], binning.bins), True
    if binning.method == "grid":
        return quantile_positions(counts.sum(axis=1), GRID_BINS), True
    if binning.method == "quantile" or classes == 1:
        return quantile_positions(counts.sum(axis=1), binning.bins), True
    return (np.arange(1, levels), True) if levels <= FEW_VALUES else usual_positions(counts)


def _counts(codes: Codes, levels: int, labels: Codes, classes: int, weights: Floats | None) -> Counts:
    """`counts[level + 1, class]`, with the gaps first."""
    pair = np.empty((2, len(labels)), code_type(max(levels + 1, classes)))
    np.add(codes, 1, out=pair[0], casting="unsafe")
    pair[1] = labels
    return count_columns(pair, (levels + 1, classes), weights)
