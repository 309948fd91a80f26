"""BDeu, BIC and K2 scores of a node given its parents, and given each further parent in turn.

All families of a node are scored on the rows that have the node. A parent's gap counts as a state, but what
the pattern of gaps alone says about the node is taken off: tables sum gaps out, so they could not use it.
"""

from collections.abc import Sequence
from math import inf, lgamma, log, prod
from typing import Literal, NamedTuple

import numpy as np

from bnserve.core.kernels import Codes, Floats, Ints, kernel, starts_of, subkernel
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.state_table import StateTable

Score = Literal["bdeu", "bic", "k2"]

_BDEU, _BIC, _K2 = range(3)
_KINDS = {"bdeu": _BDEU, "bic": _BIC, "k2": _K2}
# Scoring an occupied cell takes about as long as counting this many rows.
_ROWS_A_CELL = 10


class _Rule(NamedTuple):
    kind: int
    equivalent_rows: float
    slots: Ints
    sizes: Ints


class _Index(NamedTuple):
    """The rows of each slot of each node. The commonest slot has none: it is what the others leave."""

    first_slots: Ints
    commonest: Ints
    row_starts: Ints
    rows: Codes


class FamilyScores:
    """`work` counts the rows and cells visited so far, for budgets that do not depend on the clock."""

    def __init__(self, data: StateTable, score: Score, equivalent_rows: float, most_cells: int) -> None:
        self.data, self.work = data, 0
        self._rule = _Rule(_KINDS[score], float(equivalent_rows), data.slots, data.sizes)
        self._slots: list[int] = data.slots.tolist()
        self._index, self._most_cells = _index(data), most_cells
        self._known: dict[tuple[int, ...], float] = {}

    def fits(self, node: int, parents: Sequence[int]) -> bool:
        return self._slots[node] * prod([self._slots[parent] for parent in parents]) <= self._most_cells

    def of(self, node: int, parents: Sequence[int]) -> float:
        family = (*sorted(parents), node)
        if family not in self._known:
            counts = count_family(self.data, family).reshape(-1)
            self._known[family] = _family_score(counts, np.array(family), self._rule)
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
                self.data.codes, self._index, self._rule, axes, candidates, self._most_cells, scores
            )
        return scores

    def losses(self, node: int, parents: Sequence[int]) -> dict[int, float]:
        """What the score would lose without each parent."""
        whole = self.of(node, parents)
        return {one: whole - self.of(node, [other for other in parents if other != one]) for one in parents}


def _index(data: StateTable) -> _Index:
    commonest, lengths, rows = [], [], []
    for node, codes in enumerate(data.codes):
        counts = count_family(data, (node,))
        commonest.append(mode := int(counts.argmax()))
        counts[mode] = 0
        lengths += counts.tolist()
        others = np.flatnonzero(codes != mode).astype(np.uint32)
        rows.append(others[codes[others].argsort(kind="stable")])
    return _Index(
        starts_of(data.slots.tolist()), np.array(commonest), starts_of(lengths), np.concatenate(rows)
    )


@kernel
def _extend(
    codes: Codes, index: _Index, rule: _Rule, axes: Ints, candidates: Ints, most_cells: int, scores: Floats
) -> int:
    """`axes` is a place for the candidate, the parents, and the node. Gives the work done."""
    rows, size = codes.shape[1], 1
    cells = np.zeros(rows, np.uint32)
    for axis in range(1, len(axes)):
        column, fan_out = codes[axes[axis]], np.uint32(rule.slots[axes[axis]])
        size *= rule.slots[axes[axis]]
        for row in range(rows):
            cells[row] = cells[row] * fan_out + column[row]
    without = np.zeros(size, np.int64)
    for row in range(rows):
        without[cells[row]] += 1
    work: int = 2 * rows
    for place in range(len(candidates)):
        axes[0] = candidate = candidates[place]
        if size * rule.slots[candidate] > most_cells:
            continue
        counts = np.zeros(size * rule.slots[candidate], np.int64)
        rest = counts[index.commonest[candidate] * size :]
        for cell in range(size):
            rest[cell] = without[cell]
        for slot in range(rule.slots[candidate]):
            if slot == index.commonest[candidate]:
                continue
            own, at = counts[slot * size :], index.first_slots[candidate] + slot
            for entry in range(np.uint64(index.row_starts[at]), np.uint64(index.row_starts[at + 1])):
                own[cells[index.rows[entry]]] += 1
            for cell in range(size):
                rest[cell] -= own[cell]
            work += index.row_starts[at + 1] - index.row_starts[at]
        scores[place] = _family_score(counts, axes, rule)
        work += len(counts) + min(len(counts), rows) * _ROWS_A_CELL + 200
    return work


@kernel
def _family_score(counts: Ints, axes: Ints, rule: _Rule) -> float:
    one = int(np.int64(1))  # With the literal 1, numba would compile `_table_score` a second time.
    node, whole_contexts, patterns = axes[-1], one, 1
    for axis in range(len(axes) - 1):
        whole_contexts *= rule.sizes[axes[axis]]
        patterns *= 1 + rule.slots[axes[axis]] - rule.sizes[axes[axis]]
    score = _table_score(counts, node, whole_contexts, rule)
    if patterns == 1:
        return score
    width = rule.slots[node]
    by_pattern, alone = np.zeros(patterns * width, np.int64), np.zeros(width, np.int64)
    for context in range(len(counts) // width):
        pattern, rest = 0, context
        for axis in range(len(axes) - 2, -1, -1):
            slots, states = rule.slots[axes[axis]], rule.sizes[axes[axis]]
            if slots > states:
                pattern = 2 * pattern + (rest % slots == states)
            rest //= slots
        for state in range(width):
            by_pattern[pattern * width + state] += counts[context * width + state]
            alone[state] += counts[context * width + state]
    return score - _table_score(by_pattern, node, one, rule) + _table_score(alone, node, one, rule)


@subkernel
def _table_score(counts: Ints, node: int, whole_contexts: int, rule: _Rule) -> float:
    """BIC charges for the contexts that have no gap, or for those that occur if they are more."""
    width, states = rule.slots[node], rule.sizes[node]
    contexts = len(counts) // width
    prior = 1.0 if rule.kind == _K2 else rule.equivalent_rows / (contexts * states)
    empty_cell, empty_context = lgamma(prior), lgamma(prior * states)
    score, rows, occupied = 0.0, 0, 0
    for context in range(contexts):
        total = 0
        for cell in range(context * width, context * width + states):
            count = counts[cell]
            if count:
                total += count
                score += count * log(count) if rule.kind == _BIC else lgamma(prior + count) - empty_cell
        if total:
            rows += total
            occupied += 1
            score -= (
                total * log(total) if rule.kind == _BIC else lgamma(prior * states + total) - empty_context
            )
    if rule.kind == _BIC:
        score -= log(max(rows, 2)) / 2 * (states - 1) * max(whole_contexts, occupied)
    return score
