"""The numbers that the bins of a variable stand for: the least, the mean and the greatest in each."""

from collections.abc import Sequence

import numpy as np

from bnserve.core.column import CodedColumn, Column
from bnserve.core.kernels import Floats, Ints, is_finite

LEAST, MEAN, GREATEST = range(3)


def values_in_bins(
    coded: CodedColumn, cuts: Sequence[float], rows: Ints, weights: Floats | None = None
) -> Floats:
    """`[bin, 3]` from these rows of a numeric column. `weights` has an entry for each of `rows`."""
    assert coded.lows is not None and coded.highs is not None
    if coded.cuts is not None:  # The user's bins are the levels, which keep no values.
        return assumed_values(cuts, coded.column)
    totals = np.bincount(coded.codes[rows] + np.intp(1), weights, coded.levels + 1)[1:]
    seen = totals.nonzero()[0]
    lows, highs, totals = coded.lows[seen], coded.highs[seen], totals[seen]
    bounds = np.array([0, *highs.searchsorted(cuts, "right"), len(seen)])
    filled = bounds[1:] > bounds[:-1]
    first, last = bounds[:-1][filled], bounds[1:][filled] - 1
    shares = totals / totals.sum()
    means = np.add.reduceat(shares * (lows / 2 + highs / 2), first) / np.add.reduceat(shares, first)
    least, greatest = lows[first], highs[last]
    values = np.empty((len(filled), 3)) if filled.all() else assumed_values(cuts, coded.column)
    values[filled] = np.array([least, np.minimum(np.maximum(means, least), greatest), greatest]).T
    # A cut may lie inside a level of several values, which then counts for the upper bin.
    values[1:] = np.maximum(values[1:], np.reshape(cuts, (-1, 1)))
    return values


def assumed_values(
    cuts: Sequence[float], column: Column | None = None, ends: tuple[float, float] = (-np.inf, np.inf)
) -> Floats:
    """For bins whose values are not known: spread evenly from cut to cut.

    The outer bins reach to the ends of the column's range in training, or else to `ends`. One that is still
    open is taken to be as wide as its neighbour, but does not cross zero.
    """
    low, high = (column and (column.span or column.period)) or ends
    first, last = (cuts[0], cuts[-1]) if len(cuts) else (0.0, 0.0)
    if low == -np.inf:
        low = max(first - (cuts[1] - first), 0.0 if first > 0 else -np.inf) if len(cuts) > 1 else first
    if high == np.inf:
        high = min(last + (last - cuts[-2]), 0.0 if last < 0 else np.inf) if len(cuts) > 1 else last
    if len(cuts):
        low, high = min(low, first), max(high, last)
    edges = np.nan_to_num([low, *cuts, high])
    return np.column_stack([edges[:-1], edges[:-1] / 2 + edges[1:] / 2, edges[1:]])


def are_bin_values(values: Floats, cuts: Sequence[float] | None) -> bool:
    """Whether there are three finite numbers for each bin, and all are in rising order."""
    if cuts is None or not is_finite(values, (len(cuts) + 1, 3)):
        return False
    in_turn = values.ravel()
    return bool((in_turn[1:] >= in_turn[:-1]).all())
