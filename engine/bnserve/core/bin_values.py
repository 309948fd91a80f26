"""The numbers that the bins of a variable stand for: the least, the mean and the greatest in each."""

from collections.abc import Sequence

import numpy as np

from bnserve.core.column import CodedColumn, Column
from bnserve.core.kernels import Floats, Ints, is_finite
from bnserve.core.network import Variable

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
    # A cut belongs to the lower bin.
    least, greatest = np.nan_to_num([[low, *np.nextafter(cuts, np.inf)], [*cuts, high]])
    greatest = np.maximum(least, greatest)
    if column is not None and column.whole:
        has_whole = np.ceil(least) <= greatest
        least, greatest = np.where(has_whole, [np.ceil(least), np.floor(greatest)], [least, greatest])
    return np.column_stack([least, (least / 2 + greatest / 2).clip(least, greatest), greatest])


def joined_values(values: Floats, groups: Ints, shares: Floats) -> Floats:
    """Of wider bins. `groups` has the wider bin of each of these, which have these `shares` of the rows."""
    firsts = np.flatnonzero(np.diff(groups, prepend=-1))
    least, greatest = values[firsts, LEAST], np.maximum.reduceat(values[:, GREATEST], firsts)
    means = np.add.reduceat(shares * values[:, MEAN], firsts) / np.add.reduceat(shares, firsts)
    return np.column_stack([least, means.clip(least, greatest), greatest])


def atoms(numbers: Sequence[float]) -> Floats:
    """For states that each stand for one number."""
    return np.repeat(np.array(numbers, np.float64), 3).reshape(-1, 3)


def are_bin_values(values: Floats, variable: Variable) -> bool:
    """Whether each bin has three finite numbers, all in rising order. With no cuts, each state is an atom."""
    if not is_finite(values, (len(variable.states) - variable.gap_state, 3)):
        return False
    if variable.cuts is None:
        return bool((values == values[:, :1]).all())
    in_turn = values.ravel()
    return bool((in_turn[1:] >= in_turn[:-1]).all())
