"""The bins of a numeric target, which learners then take for classes."""

from dataclasses import dataclass, replace

import numpy as np

from bnserve.core.bin_values import values_in_bins
from bnserve.core.column import CodedColumn, Column
from bnserve.core.kernels import Floats, Ints
from bnserve.core.network import bin_names
from bnserve.data.schema.levels import level_bins
from bnserve.learning.discretize.cuts import cut_values, quantile_positions

FEWEST_BINS, MOST_BINS = 4, 16
_STRETCHES = 64
_BY_WIDTH = 0.5


@dataclass(frozen=True, eq=False)
class Distribution:
    """The distinct `values` of a column in some rows, rising, and the weight that each has."""

    column: Column
    values: Floats
    totals: Floats

    @classmethod
    def of(cls, column: Column, numbers: Floats, weights: Floats | None) -> "Distribution":
        values, places = np.unique_inverse(numbers + 0.0)  # Adding zero turns -0.0 into 0.0.
        column = replace(column, span=(float(values[0]), float(values[-1])))
        return cls(column, values, np.bincount(places, weights).astype(np.float64))

    def cuts(self) -> tuple[float, ...]:
        """More rows get more bins. A value that would fill a bin, such as a mass at zero, keeps its own."""
        values, totals = self.values, self.totals
        if len(values) == 1:  # in a fold; learners need two classes
            return (float(values[0]),)
        bins = int(np.clip(np.rint(np.cbrt(totals.sum())), FEWEST_BINS, MOST_BINS))
        if len(values) <= bins:
            return cut_values(np.arange(1, len(values)), values, values)
        is_heavy = totals >= totals.sum() / bins
        heavy, light = np.flatnonzero(is_heavy), np.flatnonzero(~is_heavy)
        others = light[_spread_positions(values[light], totals[light], max(bins - len(heavy), 2))]
        positions = np.unique(np.concatenate([heavy, heavy + 1, others]))
        return cut_values(positions[(positions > 0) & (positions < len(values))], values, values)

    def bin_values(self, cuts: tuple[float, ...]) -> Floats:
        """As `Model.bin_values` has them."""
        levels = np.arange(len(self.values))
        exact = CodedColumn(self.column, levels, lows=self.values, highs=self.values)
        return values_in_bins(exact, cuts, levels, self.totals)


def in_bins(column: Column, numbers: Floats, cuts: tuple[float, ...]) -> CodedColumn:
    codes, lows, highs = level_bins(numbers, cuts)
    names = bin_names(cuts)
    return CodedColumn(column, codes, names, names, lows, highs, cuts)


def _spread_positions(values: Floats, totals: Floats, bins: int) -> Ints:
    """Between bins of equal weight and of equal width, so that a long tail is not left in one bin.

    A stretch of values gets bins by the root of its weight times its width, which makes the absolute error
    of binning least. Half of the bins still go by weight alone, lest one outlier claim them all.
    """
    if len(values) <= bins:
        return np.arange(1, len(values))
    starts = np.append(0, quantile_positions(totals, _STRETCHES))
    shares = np.add.reduceat(totals, starts) / totals.sum()
    between = values[starts[1:] - 1] / 2 + values[starts[1:]] / 2
    claims = np.sqrt(shares * np.diff([values[0], *between, values[-1]]))
    claims = np.minimum(claims / claims.sum(), 1 / bins)
    return starts[quantile_positions((1 - _BY_WIDTH) * shares + _BY_WIDTH * claims / claims.sum(), bins)]
