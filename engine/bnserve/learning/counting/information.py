"""How much nodes say about the class, and about each other given the class.

Mutual information, BDeu and their differences are all sums of one term for each table of counts: the sum of n
log n over its cells, or of log-gamma functions. The gain from an arc between x and y, given the class c, is
term(c, x, y) - term(c, x) - term(c, y) + term(c): the weight of that edge in Chow and Liu's tree (1968) and
in TAN (Friedman, Geiger and Goldszmidt 1997). So a pair costs one table of counts. That is taken from bit
sets where the nodes have few states, and else by a pass over the rows.
"""

from collections.abc import Sequence
from math import lgamma
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from bnserve.core.kernels import Codes, Counts, Floats, Ints, kernel, subkernel
from bnserve.learning.control import Control
from bnserve.learning.counting.bit_sets import BitSets, bit_sets
from bnserve.learning.counting.families import table_budget
from bnserve.learning.counting.state_table import StateTable

MAX_PAIRED_NODES = 5_000
_X_LOG_X = np.arange(4096) * np.log(np.maximum(np.arange(4096), 1))
_ROWS_A_STEP = 10**8
# Miller and Madow: each occupied cell adds half a nat to the log-likelihood by chance.
_CHANCE = 0.5


class _Scoring(NamedTuple):
    """BDeu if `equivalent_rows` is positive; else the log-likelihood, less `chance` an occupied cell."""

    equivalent_rows: float
    chance: float


class _Paired(NamedTuple):
    """`slots`, `sizes` and `alone` are those of `nodes`. `alone` is what each takes off a pair's term."""

    codes: Codes
    nodes: Ints
    slots: Ints
    sizes: Ints
    alone: Floats
    labels: Codes
    classes: int
    most_cells: int


def class_information(data: StateTable, *, unbiased: bool = False) -> Floats:
    """I(node; class) in nats, a gap counting as a state. `unbiased` takes off what chance would show."""
    scoring = _Scoring(0.0, _CHANCE * unbiased)
    with_class, alone = _node_terms(
        data.codes, data.slots, data.weights, *_labels(data, data.class_node), scoring
    )
    whole = data.total * np.log(data.total) - scoring.chance * min(data.total, 1)
    return np.asarray((with_class - alone - alone[data.class_node] + whole) / data.total)


def by_information(data: StateTable) -> list[int]:
    """The features, the most informative about the class first."""
    information = class_information(data).round(12).tolist()
    return sorted(data.features, key=lambda node: -information[node])


def pair_gains(
    data: StateTable,
    nodes: Sequence[int],
    given: int | None,
    control: Control,
    *,
    equivalent_rows: float = 0.0,
    unbiased: bool = False,
    most_cells: int | None = None,
) -> Floats:
    """`gains[i, j]`: what the log score gains from an arc between two children of the node `given`.

    The score is the log-likelihood, which makes the gain rows x I(i; j | given); or BDeu, with
    `equivalent_rows`. A pair whose table would pass `most_cells` gets -inf, as do the pairs that there was no
    time for. The scores with and without the arc are both taken on the rows that have both nodes.
    """
    chosen, scoring = np.array(nodes, dtype=np.int64), _Scoring(float(equivalent_rows), _CHANCE * unbiased)
    labels, classes = _labels(data, given)
    with_class, _ = _node_terms(data.codes, data.slots, data.weights, labels, classes, scoring)
    _, (class_term,) = _node_terms(
        labels[np.newaxis], np.array([classes]), data.weights, labels, classes, scoring
    )
    slots = data.slots[chosen]
    paired = _Paired(
        data.codes,
        chosen,
        slots,
        data.sizes[chosen],
        with_class[chosen] - class_term / 2,
        labels,
        classes,
        min(most_cells or table_budget(len(data.variables)), int(slots.max(initial=1)) ** 2 * classes),
    )
    sets = bit_sets(data.codes, chosen, slots, labels, np.bincount(labels, minlength=classes))
    gains = np.full((len(chosen), len(chosen)), -np.inf)
    step = max(1, _ROWS_A_STEP // (data.rows * max(len(chosen), 1)))

    def score_from(first: int) -> None:
        if not (first and control.out_of_time()):
            control.report((first / len(chosen)) ** 2)
            _score_pairs(paired, data.weights, sets, scoring, first, min(first + step, len(chosen)), gains)

    control.map(score_from, range(0, len(chosen), step))
    return gains


def _labels(data: StateTable, given: int | None) -> tuple[Codes, int]:
    if given is None:
        return np.zeros(data.rows, data.codes.dtype), 1
    return data.codes[given], int(data.slots[given])


@intrinsic  # type: ignore[untyped-decorator]
def _popcount(_context: Any, word: Any) -> Any:
    return word(word), lambda _context, builder, _signature, arguments: builder.ctpop(arguments[0])


@subkernel
def _term(counts: Counts, cells: int, scoring: _Scoring) -> float:
    """The first cells' term in the log score. A family's score is its term less that of its parents."""
    total = 0.0
    prior = scoring.equivalent_rows / cells
    empty = lgamma(prior) if prior > 0 else 0.0
    for cell in range(cells):
        count = counts[cell]
        if count == 0:
            continue
        if prior > 0:
            total += lgamma(prior + count) - empty
        elif count == int(count) and count < len(_X_LOG_X):
            total += _X_LOG_X[int(count)] - scoring.chance
        else:
            total += count * np.log(count) - scoring.chance * min(count, 1)
    return total


@kernel
def _node_terms(
    codes: Codes, slots: Ints, weights: Floats | None, labels: Codes, classes: int, scoring: _Scoring
) -> tuple[Floats, Floats]:
    """Each node's term together with the labels, and by itself."""
    with_class, alone = np.empty(len(slots)), np.empty(len(slots))
    zero = 0 if weights is None else 0.0
    for node in range(len(slots)):
        cells, column = slots[node] * classes, codes[node]
        counts = np.full(cells, zero)
        for row in range(len(labels)):
            counts[np.uint32(column[row] * classes + labels[row])] += 1 if weights is None else weights[row]
        with_class[node] = _term(counts, len(counts), scoring)
        for slot in range(slots[node]):
            total = 0
            for label in range(classes):
                total += counts[slot * classes + label]
            counts[slot] = total
        alone[node] = _term(counts, slots[node], scoring)
    return with_class, alone


@kernel
def _score_pairs(
    paired: _Paired,
    weights: Floats | None,
    sets: BitSets,
    scoring: _Scoring,
    first: int,
    end: int,
    gains: Floats,
) -> None:
    """The gains between each node from `first` to `end` and the nodes before it."""
    rows, classes = len(paired.labels), paired.classes
    counts: Counts = np.full(paired.most_cells, 0 if weights is None else 0.0)
    margins = np.empty(3 * paired.most_cells, counts.dtype)
    # A row's stem is its cell among the class and the first node, which all that node's pairs share.
    stems = np.empty(rows, np.uint32)
    for one in range(first, end):
        height, stems_ready = paired.slots[one], False
        for other in range(one):
            width = paired.slots[other]
            cells = classes * height * width
            if cells > paired.most_cells:
                continue
            cheaper = (height - 1) * (width - 1) * (sets.words.shape[1] + 4 * classes) < rows
            has_sets = sets.first_sets[one] >= 0 and sets.first_sets[other] >= 0
            if weights is None and cheaper and has_sets:
                _count_by_bits(sets, sets.first_sets[one], height, sets.first_sets[other], width, counts)
            else:
                if not stems_ready:
                    for row in range(rows):
                        stems[row] = paired.labels[row] * height + paired.codes[paired.nodes[one], row]
                stems_ready, column = True, paired.codes[paired.nodes[other]]
                for cell in range(cells):
                    counts[cell] = 0
                for row in range(rows):
                    counts[np.uint32(stems[row] * width + column[row])] += (
                        1 if weights is None else weights[row]
                    )
            xs, ys = paired.sizes[one], paired.sizes[other]
            if xs == height and ys == width:
                gain = _term(counts, cells, scoring) - paired.alone[one] - paired.alone[other]
            else:
                gain = _gain_without_gaps(counts, (classes, height, width), xs, ys, scoring, margins)
            gains[one, other] = gains[other, one] = gain


@subkernel
def _count_by_bits(sets: BitSets, x_sets: int, height: int, y_sets: int, width: int, counts: Ints) -> None:
    """Fill in `counts[class, x, y]`. The last slot of each node is what the others leave of the margins."""
    for label in range(sets.totals.shape[1]):
        start, end = np.uint64(sets.word_starts[label]), np.uint64(sets.word_starts[label + 1])
        corner = label * height * width
        final = corner + (height - 1) * width
        for y in range(width):
            counts[final + y] = sets.totals[y_sets + y, label]
        for x in range(height - 1):
            rest = sets.totals[x_sets + x, label]
            for y in range(width - 1):
                both = 0
                for word in range(start, end):
                    both += np.int64(_popcount(sets.words[x_sets + x, word] & sets.words[y_sets + y, word]))  # type: ignore[assignment]
                counts[corner + x * width + y] = both
                counts[final + y] -= both
                rest -= both
            counts[corner + x * width + width - 1] = rest
            counts[final + width - 1] -= rest


@subkernel
def _gain_without_gaps(
    counts: Counts, shape: tuple[int, int, int], xs: int, ys: int, scoring: _Scoring, margins: Counts
) -> float:
    """The gain within the first `xs` by `ys` slots of each class. `counts` and `margins` are overwritten."""
    classes, height, width = shape
    by_x, by_y, by_class = margins, margins[classes * xs :], margins[classes * (xs + ys) :]
    for cell in range(classes * (xs + ys + 1)):
        margins[cell] = 0
    for label in range(classes):
        for x in range(xs):
            for y in range(ys):
                count = counts[(label * height + x) * width + y]
                counts[(label * xs + x) * ys + y] = count
                by_x[label * xs + x] += count
                by_y[label * ys + y] += count
                by_class[label] += count
    return (
        _term(counts, classes * xs * ys, scoring)
        - _term(by_x, classes * xs, scoring)
        - _term(by_y, classes * ys, scoring)
        + _term(by_class, classes, scoring)
    )
