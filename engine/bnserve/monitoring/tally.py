"""Rows as counts, which add up over processes and hours, and from which no row can be read back."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bnserve.core.kernels import UNOBSERVED, Codes, Floats, Ints, kernel, starts_of
from bnserve.core.model import Model
from bnserve.core.reference import (
    ABOVE,
    BELOW,
    CONFIDENCE_BINS,
    CONFIDENCE_EDGES,
    EMPTY,
    NEW,
    PAIR_GROUPS,
    SLOTS,
)
from bnserve.data.encoding.states import GAP, TOO_HIGH, TOO_LOW, UNSEEN
from bnserve.inference.prediction import Predictions

# Of more rows than this at once, relations are counted on an even sample. More would show nothing new.
MOST_PAIR_ROWS = 20_000
_SLOT_OF_MARK = {UNSEEN: NEW, TOO_HIGH: ABOVE, TOO_LOW: BELOW, GAP: EMPTY, UNOBSERVED: EMPTY}
_MARKS = len(_SLOT_OF_MARK)
_EDGES = np.array(CONFIDENCE_EDGES)


class Tally(NamedTuple):
    """Views of one vector. `confidence` has, for each bin, the rows and the sum of their confidence.

    For a number, `classes` counts the means by their bins, and `width` is the sum of the intervals' widths.
    """

    features: Floats
    pairs: Floats
    classes: Floats
    confidence: Floats
    total: Floats
    width: Floats

    @property
    def rows(self) -> int:
        return int(self.total[0])


class Tallier:
    """Counts rows of a model's features into a vector. `groups` and `pairs` are as in `Reference`."""

    def __init__(self, model: Model, groups: Floats, pairs: Sequence[tuple[int, int]]) -> None:
        variables = [model.variables[model.index[name]] for name in model.features]
        blanks = {column.name: column.blank_state for column in model.columns}
        sizes = np.array([len(variable.states) for variable in variables], np.int64)
        self._starts = starts_of(sizes + _MARKS)
        self._pairs = np.array(pairs, np.int64).reshape(-1, 2)
        # For each feature in turn, what each mark and then each state counts as: alone, and in a pair.
        marks = [[_SLOT_OF_MARK[mark], PAIR_GROUPS] for mark in range(-_MARKS, 0)]
        places = np.repeat(sizes.cumsum() - sizes, _MARKS)
        self._slots = np.insert(groups.T.astype(np.int64), places, np.tile(marks, (len(sizes), 1)), axis=0)
        for variable, first in zip(variables, (self._starts + _MARKS).tolist(), strict=False):
            if variable.gap_state:
                self._slots[first + len(variable.states) - 1] = EMPTY, PAIR_GROUPS
            if (blank := blanks.get(variable.name)) is not None and blank in variable.states:
                self._slots[first + GAP] = self._slots[first + variable.states.index(blank)]
        self._slots = np.ascontiguousarray(self._slots)
        self._ends = starts_of(
            (
                len(sizes) * SLOTS,
                len(pairs) * PAIR_GROUPS**2,
                len(model.labels),
                2 * CONFIDENCE_BINS,
                1,
                model.numeric_target,
            )
        )

    def empty(self) -> Floats:
        return np.zeros(self._ends[-1])

    def parts(self, vector: Floats) -> Tally:
        features, pairs, classes, confidence, *sums = np.split(vector, self._ends[1:-1])
        square = (len(self._pairs), PAIR_GROUPS, PAIR_GROUPS)
        return Tally(
            features.reshape(-1, SLOTS), pairs.reshape(square), classes, confidence.reshape(2, -1), *sums
        )

    def count(self, readings: Codes, choices: Ints | None = None, sureness: Floats | None = None) -> Floats:
        """`readings` is `[feature, row]`, as in `Encoded`. The answers may be for a sample of the rows.

        `sureness` is the posterior of each row's class, or the width of its number's interval.
        """
        if readings.dtype != np.int16 or readings.ndim != 2 or len(readings) != len(self._starts) - 1:
            raise AssertionError("The readings do not fit the model.")
        vector, rows = self.empty(), readings.shape[1]
        tally, step = self.parts(vector), -(-rows // MOST_PAIR_ROWS) or 1
        readings = np.ascontiguousarray(readings)
        _count(readings, self._slots, self._starts, self._pairs, step, tally.features, tally.pairs)
        tally.total[0] = rows
        if rows and choices is not None and sureness is not None:
            scale = rows / len(choices)
            tally.classes[:] = np.bincount(choices, minlength=len(tally.classes)) * scale
            if len(tally.width):
                tally.width[0] = sureness.sum() * scale
            else:
                tally.confidence[:] = by_confidence(sureness, None, sureness) * scale
        return vector


def answers_of(found: Sequence[Predictions]) -> tuple[Ints, Floats]:
    """The choices and the sureness of all these predictions of one model."""
    choices = np.concatenate([one.choices for one in found])
    if widths := [one.amounts.widths for one in found if one.amounts is not None]:
        return choices, np.concatenate(widths)
    return choices, np.concatenate([one.posteriors for one in found])[np.arange(len(choices)), choices]


def by_confidence(confidence: Floats, *amounts: Floats | None) -> Floats:
    """`[amount, bin]`: the sum of each amount, or for None the number of rows."""
    bins = np.zeros(len(confidence), np.uint8)
    for edge in _EDGES:  # with so few edges, this is faster than a search
        bins += confidence > edge
    return np.array([np.bincount(bins, amount, CONFIDENCE_BINS) for amount in amounts], np.float64)


@kernel
def _count(
    readings: Codes, slots: Ints, starts: Ints, pairs: Ints, step: int, alone: Floats, together: Floats
) -> None:
    """Every row counts for each feature, and each `step`th for each pair of which it has both states."""
    features, rows = readings.shape
    groups = np.empty((features, -(-rows // step)), np.uint8)
    for feature in range(features):
        own, column = slots[starts[feature] : starts[feature + 1]], readings[feature]
        counts = np.zeros(len(own), np.int64)
        for row in range(rows):
            counts[np.uint64(column[row] + _MARKS)] += 1
        for reading in range(len(own)):
            alone[feature, own[reading, 0]] += counts[reading]
        for row in range(groups.shape[1]):
            groups[feature, row] = own[np.uint64(column[np.uint64(row * step)] + _MARKS), 1]
    # A row that lacks a state counts in a spare line, which saves a branch.
    cells = np.empty((PAIR_GROUPS + 1) ** 2, np.int64)
    for pair in range(len(pairs)):
        down, across = groups[pairs[pair, 0]], groups[pairs[pair, 1]]
        for cell in range(len(cells)):
            cells[cell] = 0
        for row in range(len(down)):
            cells[np.uint64(down[row] * (PAIR_GROUPS + 1) + across[row])] += 1
        for one in range(PAIR_GROUPS):
            for other in range(PAIR_GROUPS):
                together[pair, one, other] += cells[one * (PAIR_GROUPS + 1) + other]


def warm_up() -> None:
    pairs = np.zeros((0, 2), np.int64)
    _count(np.zeros((0, 0), np.int16), pairs, starts_of(()), pairs, 1, np.zeros((0, 0)), np.zeros((0, 0, 0)))
