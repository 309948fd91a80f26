"""BDeu, BIC and K2 scores of a node given its parents, and given each further parent in turn.

BDeu (Heckerman, Geiger and Chickering 1995) and K2 (Cooper and Herskovits 1992) are the log probability of
the node's column under a Dirichlet prior; BIC (Schwarz 1978) is its log-likelihood less a charge for each
parameter.

A search mostly asks what each other node would add as a parent. So the family's cells are worked out once,
and for each candidate only the rows outside its commonest state are counted: that state has what they leave.

All families of a node are scored on the rows that have the node. A parent's gap counts as a state, but what
the pattern of gaps alone says about the node is taken off: tables sum gaps out, so they could not use it.
Rows whose experiment set the node are left out of its families.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf, lgamma, log, prod
from typing import Literal, NamedTuple

import numpy as np

from bnserve.core.kernels import Codes, Counts, Floats, Ints, kernel, starts_of, subkernel
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.state_table import StateTable

Score = Literal["bdeu", "bic", "k2"]

_BDEU, _BIC, _K2 = range(3)
_KINDS = {"bdeu": _BDEU, "bic": _BIC, "k2": _K2}
# Scoring an occupied cell takes about as long as counting this many rows.
_ROWS_A_CELL = 10
# Less than this is what subtracting weights has left of an empty cell.
_EMPTY = 1e-9


class _ScoreSettings(NamedTuple):
    kind: int
    equivalent_rows: float
    slots: Ints
    sizes: Ints


class _RowsBySlot(NamedTuple):
    """The rows of each slot of each node. The commonest slot has none: it is what the others leave."""

    first_slots: Ints
    commonest: Ints
    row_starts: Ints
    rows: Codes


class FamilyScores:
    """`work` counts the rows and cells visited so far, for budgets that do not depend on the clock."""

    def __init__(self, data: StateTable, score: Score, equivalent_rows: float, most_cells: int) -> None:
        self.data, self.work = data, 0
        self._settings = _ScoreSettings(_KINDS[score], float(equivalent_rows), data.slots, data.sizes)
        self._slots: list[int] = data.slots.tolist()
        self._index, self._most_cells = _rows_by_slot(data), most_cells
        self._known: dict[tuple[int, ...], float] = {}

    def fits(self, node: int, parents: Sequence[int]) -> bool:
        return self._slots[node] * prod([self._slots[parent] for parent in parents]) <= self._most_cells

    def of(self, node: int, parents: Sequence[int]) -> float:
        family = (*sorted(parents), node)
        if family not in self._known:
            counts = count_family(self.data.for_table_of(node), family).reshape(-1)
            self._known[family] = _family_score(counts, np.array(family), self._settings)
            self.work += self.data.rows + counts.size * _ROWS_A_CELL
        return self._known[family]

    def with_each(self, node: int, parents: Sequence[int], candidates: Ints) -> Floats:
        """The score with each candidate as one more parent; -inf where the table would be too large."""
        scores = np.full(len(candidates), -inf)
        if len(candidates) and self.fits(node, parents):
            if not 0 <= candidates.min() <= candidates.max() < len(self._slots):
                raise AssertionError("A candidate is not a node.")
            axes = np.array([node, *parents, node])
            self.work += _extend(
                self.data.codes,
                self.data.for_table_of(node).weights,
                self._index,
                self._settings,
                axes,
                candidates,
                self._most_cells,
                scores,
            )
        return scores

    def losses(self, node: int, parents: Sequence[int]) -> dict[int, float]:
        """What the score would lose without each parent."""
        whole = self.of(node, parents)
        return {one: whole - self.of(node, [other for other in parents if other != one]) for one in parents}


def _rows_by_slot(data: StateTable) -> _RowsBySlot:
    commonest, lengths, rows = [], [], []
    unweighted = replace(data, weights=None)
    for node, codes in enumerate(data.codes):
        counts = count_family(unweighted, (node,))
        commonest.append(mode := int(counts.argmax()))
        counts[mode] = 0
        lengths += counts.tolist()
        others = np.flatnonzero(codes != mode).astype(np.uint32)
        rows.append(others[codes[others].argsort(kind="stable")])
    return _RowsBySlot(
        starts_of(data.slots.tolist()), np.array(commonest), starts_of(lengths), np.concatenate(rows)
    )


@kernel
def _extend(
    codes: Codes,
    weights: Floats | None,
    index: _RowsBySlot,
    settings: _ScoreSettings,
    axes: Ints,
    candidates: Ints,
    most_cells: int,
    scores: Floats,
) -> int:
    """`axes` is a place for the candidate, the parents, and the node. Gives the work done."""
    rows, size = codes.shape[1], 1
    cells = np.zeros(rows, np.uint32)
    for axis in range(1, len(axes)):
        column, fan_out = codes[axes[axis]], np.uint32(settings.slots[axes[axis]])
        size *= settings.slots[axes[axis]]
        for row in range(rows):
            cells[row] = cells[row] * fan_out + column[row]
    without: Counts = np.full(size, 0 if weights is None else 0.0)
    for row in range(rows):
        without[cells[row]] += 1 if weights is None else weights[row]
    work: int = 2 * rows
    for place in range(len(candidates)):
        axes[0] = candidate = candidates[place]
        if size * settings.slots[candidate] > most_cells:
            continue
        counts = np.zeros(size * settings.slots[candidate], without.dtype)
        rest = counts[index.commonest[candidate] * size :]
        for cell in range(size):
            rest[cell] = without[cell]
        for slot in range(settings.slots[candidate]):
            if slot == index.commonest[candidate]:
                continue
            own, at = counts[slot * size :], index.first_slots[candidate] + slot
            for entry in range(np.uint64(index.row_starts[at]), np.uint64(index.row_starts[at + 1])):
                counted = index.rows[entry]
                own[cells[counted]] += 1 if weights is None else weights[counted]
            for cell in range(size):
                rest[cell] -= own[cell]
            work += index.row_starts[at + 1] - index.row_starts[at]
        scores[place] = _family_score(counts, axes, settings)
        work += len(counts) + min(len(counts), rows) * _ROWS_A_CELL + 200
    return work


@kernel
def _family_score(counts: Counts, axes: Ints, settings: _ScoreSettings) -> float:
    """The score of the last of `axes` given the others, less what their pattern of gaps alone would gain."""
    one = int(np.int64(1))  # With the literal 1, numba would compile `_table_score` a second time.
    node, whole_contexts, patterns = axes[-1], one, 1
    for axis in range(len(axes) - 1):
        whole_contexts *= settings.sizes[axes[axis]]
        patterns *= 1 + settings.slots[axes[axis]] - settings.sizes[axes[axis]]
    score = _table_score(counts, node, whole_contexts, settings)
    if patterns == 1:
        return score
    width = settings.slots[node]
    by_pattern, alone = np.zeros(patterns * width, counts.dtype), np.zeros(width, counts.dtype)
    for context in range(len(counts) // width):
        pattern, rest = 0, context
        for axis in range(len(axes) - 2, -1, -1):
            slots, states = settings.slots[axes[axis]], settings.sizes[axes[axis]]
            if slots > states:
                pattern = 2 * pattern + (rest % slots == states)
            rest //= slots
        for state in range(width):
            by_pattern[pattern * width + state] += counts[context * width + state]
            alone[state] += counts[context * width + state]
    return score - _table_score(by_pattern, node, one, settings) + _table_score(alone, node, one, settings)


@subkernel
def _table_score(counts: Counts, node: int, whole_contexts: int, settings: _ScoreSettings) -> float:
    """BIC charges for the contexts that have no gap, or for those that occur if they are more."""
    width, states = settings.slots[node], settings.sizes[node]
    contexts = len(counts) // width
    prior = 1.0 if settings.kind == _K2 else settings.equivalent_rows / (contexts * states)
    empty_cell, empty_context = lgamma(prior), lgamma(prior * states)
    score, rows, occupied = 0.0, 0, 0
    for context in range(contexts):
        total = 0
        for cell in range(context * width, context * width + states):
            count = counts[cell]
            if count > _EMPTY:
                total += count
                score += count * log(count) if settings.kind == _BIC else lgamma(prior + count) - empty_cell
        if total:
            rows += total
            occupied += 1
            score -= (
                total * log(total)
                if settings.kind == _BIC
                else lgamma(prior * states + total) - empty_context
            )
    if settings.kind == _BIC:
        score -= log(max(rows, 2)) / 2 * (states - 1) * max(whole_contexts, occupied)
    return score
