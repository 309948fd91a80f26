"""Back-off for a feature whose first parent is the class, and what it predicts for left-out rows.

P(x | c, p1..pk) = (n + m g) / (N + m). The guess g blends the two tables with one parent fewer,
P(x | c, p1..pk-1) and P(x | p1..pk), with a little of the uniform distribution. The first alone would
send a sparse row back to naive Bayes, which counts dependent evidence twice; the second says nothing
about the class. The plain back-off is that of Friedman, Geiger and Goldszmidt (1997).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from operator import mul

import numpy as np

from bnserve.core.kernels import Codes, Counts, Floats, Ints, kernel, starts_of, subkernel
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.parameters.backoff import experience_of, without_gaps
from bnserve.learning.parameters.left_out import Singles, count_others

_CLASS_FREE = 0.45
_UNIFORM = 0.1
_CLASS_FREE_STRENGTH = 2.0


@dataclass(frozen=True, eq=False)
class ClassFamily:
    """A feature, its parents other than the class (the strongest first), and their counts.

    The kernels lay the tables with no, one, two and more parents end to end, as levels, after one level
    for the first guess. Level `i` begins at `starts[i]`. The newest parent is a level's outermost axis, so a
    level is a few blocks, each of which backs off to the whole level before.
    """

    data: StateTable
    node: int
    parents: Ints
    starts: Ints
    counts: Counts  # [class, cell of the last level]

    @classmethod
    def count(cls, data: StateTable, node: int, parents: Sequence[int] = ()) -> "ClassFamily":
        counts = count_family(data, (data.class_node, *reversed(parents), node))
        starts = starts_of([counts.shape[-1], *accumulate(counts.shape[:0:-1], mul)])
        return cls(data, node, np.array(parents, dtype=np.int64), starts, counts.reshape(len(counts), -1))

    def with_parents(self, most: int) -> "ClassFamily":
        """The family without its weaker parents."""
        if most >= len(self.parents):
            return self
        starts = self.starts[: most + 3]
        counts = self.counts.reshape(len(self.counts), -1, starts[-1] - starts[-2]).sum(axis=1)
        return ClassFamily(self.data, self.node, self.parents[:most], starts, counts)

    def with_counts(self, counts: Floats) -> "ClassFamily":
        """The family with other counts, which are shaped like its table."""
        padded = np.zeros(self.counts.shape)
        self._by_axes(padded)[tuple(map(slice, counts.shape))] = counts
        return replace(self, counts=padded)

    def table(self, strength: float) -> Floats:
        """The table with the axes `(class, *parents, node)`."""
        table = self._chances(np.array([strength]), 0)[0, :, 0, self.starts[-2] :]
        return without_gaps(self._by_axes(table), self._table_shape)

    def experience(self, strength: float) -> Floats:
        return experience_of(self._by_axes(self.counts), self._table_shape, strength)

    def add_left_out(self, scores: Singles, sample: StateTable, strengths: Floats) -> None:
        """Add log P(x | class, parents) to `scores[parents used, strength, class, row]`, for rows of `data`.

        The last of the scores uses all the parents. Each row's own count, or its group's, is taken out. A gap
        in the node adds nothing, and a gap in a parent ends the parents.
        """
        data, shape = self.data, (len(strengths), len(self.counts), sample.rows)
        if not np.array_equal(sample.slots, data.slots) or scores.shape[1:] != shape:
            raise AssertionError("The sample is not from the counted table, or the scores do not fit it.")
        if data.groups is not None:
            by_depth = self._logs_without_groups(sample, strengths)
            unscored = max(len(by_depth) - len(scores), 0)
            for place, own in enumerate(scores):
                own += by_depth[min(unscored + place, len(self.parents))]
            return
        logs = np.log(self._chances(strengths, 1), dtype=np.float32)
        _add_logs(
            logs, self.starts, sample.codes, data.sizes, self.node, self.parents, data.class_node, scores
        )

    def left_out_score(self, sample: StateTable, strength: float) -> Singles:
        """What `add_left_out` adds with all the parents, as `[class, row]`."""
        scores = np.zeros((1, 1, len(self.counts), sample.rows), np.float32)
        self.add_left_out(scores, sample, np.array([strength]))
        return np.asarray(scores[0, 0])

    @cached_property
    def _table_shape(self) -> tuple[int, ...]:
        return (len(self.counts), *self.data.sizes[self.parents].tolist(), int(self.data.sizes[self.node]))

    def _by_axes(self, cells: Counts) -> Counts:
        """A view of `cells[class, cell of the last level]` with the table's axes, over slots."""
        newest_first = cells.reshape(len(cells), *self.data.slots[self.parents[::-1]].tolist(), -1)
        return newest_first.transpose(0, *range(len(self.parents), 0, -1), -1)

    def _logs_without_groups(self, sample: StateTable, strengths: Floats) -> list[Floats]:
        """The recursion row by row, as each has its own counts: `[strength, class, row]` by depth."""
        data, node, states = self.data, self.node, self.data.sizes[self.node]
        usable, strength = sample.codes[node] < states, strengths.reshape(-1, 1, 1)
        free, chances, logs = np.full(sample.rows, 1 / states), np.ones(1), list[Floats]()
        for depth in range(len(self.parents) + 1):
            parents = self.parents[:depth][::-1].tolist()
            if parents:
                usable &= sample.codes[parents[0]] < data.sizes[parents[0]]
            counts = self.with_parents(depth).counts.reshape(len(self.counts), -1, data.slots[node])
            family = (data.class_node, *parents)
            hits = count_others(data, sample, (*family, node), counts)
            totals = count_others(data, sample, family, counts[..., :states].sum(axis=-1), having=node)
            free = (hits.sum(axis=0) + _CLASS_FREE_STRENGTH * free) / (
                totals.sum(axis=0) + _CLASS_FREE_STRENGTH
            )
            lower = chances if depth else free
            guess = _CLASS_FREE * free + (1 - _CLASS_FREE - _UNIFORM) * lower + _UNIFORM / states
            chances = np.where(usable, (hits + strength * guess) / (totals + strength), chances)
            logs.append(np.log(chances))
        return logs

    def _chances(self, strengths: Floats, left_out: int) -> Floats:
        """`chances[strength, class, own, cell]`, with `left_out` rows of the cell, 0 or 1, taken out.

        `own` is how many of those rows are of this class.
        """
        states, classes, cells = self.data.sizes[self.node], len(self.counts), self.starts[-1]
        sums = np.zeros((2, classes + 1, cells))
        _sum_levels(self.counts, self.starts, states, sums)
        chances = np.empty((len(strengths), classes, left_out + 1, cells))
        _back_off(sums, self.starts, states, strengths, chances)
        return chances


@kernel
def _sum_levels(counts: Counts, starts: Ints, states: int, sums: Floats) -> None:
    """Fill in n as `sums[0, class, cell]`, and N as `sums[1, class, cell]`. A last class stands for all."""
    classes, slots = len(counts), starts[1]
    for label in range(classes):
        for context in range(0, counts.shape[1], slots):
            total = 0
            for state in range(states):
                total += counts[label, context + state]
            for state in range(states):
                sums[0, label, starts[-2] + context + state] = counts[label, context + state]
                sums[1, label, starts[-2] + context + state] = total
        for kind in range(2):
            own, whole = sums[kind, label], sums[kind, classes]
            for level in range(len(starts) - 2, 1, -1):
                coarser = own[starts[level - 1] : starts[level]]
                for start in range(starts[level], starts[level + 1], len(coarser)):
                    block = own[start:]
                    for cell in range(len(coarser)):
                        coarser[cell] += block[cell]
            for cell in range(len(own)):
                whole[cell] += own[cell]


@kernel
def _back_off(sums: Floats, starts: Ints, states: int, strengths: Floats, chances: Floats) -> None:
    """Fill in the class-free levels first; then, from those, each strength's levels for each class."""
    _, classes, owns, cells = chances.shape
    slots, free = starts[1], np.empty(cells)
    for cell in range(slots):
        free[cell] = 1 / states
    _smooth(sums, classes, owns - 1, _CLASS_FREE_STRENGTH, starts, (0.0, 1.0, 0.0), sums[0, 0], free)
    blend = (_CLASS_FREE, 1 - _CLASS_FREE - _UNIFORM, _UNIFORM / states)
    for choice in range(len(strengths)):
        for label in range(classes):
            for own in range(owns):
                out = chances[choice, label, own]
                for cell in range(slots):
                    out[cell] = free[slots + cell]
                _smooth(sums, label, own, strengths[choice], starts, blend, free, out)
                # The first guess has served. Rows that lack the node are sent there, and get no factor.
                for cell in range(slots):
                    out[cell] = 1.0


@subkernel
def _smooth(
    sums: Floats,
    label: int,
    taken: int,
    strength: float,
    starts: Ints,
    blend: tuple[float, float, float],
    free: Floats,
    out: Floats,
) -> None:
    """Fill in the levels of `out` after the first. A guess blends `free`, the level before and a constant."""
    for level in range(1, len(starts) - 1):
        lower = out[starts[level - 1] : starts[level]]
        for start in range(starts[level], starts[level + 1], len(lower)):
            hits, totals = sums[0, label, start:], sums[1, label, start:]
            class_free, block = free[start:], out[start:]
            for cell in range(len(lower)):
                guess = blend[0] * class_free[cell] + blend[1] * lower[cell] + blend[2]
                block[cell] = (max(hits[cell] - taken, 0.0) + strength * guess) / (
                    max(totals[cell] - taken, 0.0) + strength
                )


@kernel
def _add_logs(
    logs: Singles,
    starts: Ints,
    codes: Codes,
    sizes: Ints,
    node: int,
    parents: Ints,
    target: int,
    scores: Singles,
) -> None:
    """Add each row's entry of `logs[strength, class, own, cell]` to the scores, at each depth.

    `cells` follows each row down the levels, one parent at a time. `whole` turns zero at a row's first gap,
    and so stops it at the level before. A row that lacks the node stays in the first level, of zeros.
    """
    rows, labels = codes.shape[1], codes[target]
    cells, whole = np.empty(rows, np.uint32), np.empty(rows, np.uint32)
    for row in range(rows):
        whole[row] = codes[node, row] < sizes[node]
        cells[row] = whole[row] * starts[1] + codes[node, row]
    unscored = max(len(parents) + 1 - len(scores), 0)
    for depth in range(unscored + len(scores)):
        if 0 < depth <= len(parents):
            column, states = codes[parents[depth - 1]], sizes[parents[depth - 1]]
            block = np.uint32(starts[depth + 1] - starts[depth])
            for row in range(rows):
                whole[row] &= column[row] < states
                cells[row] += whole[row] * block * (column[row] + np.uint32(1))
        for choice in range(len(logs) if depth >= unscored else 0):
            for label in range(logs.shape[1]):
                table, out = logs[choice, label], scores[depth - unscored, choice, label]
                for row in range(rows):
                    out[row] += table[np.uint8(labels[row] == label), cells[row]]
