"""From posteriors over a variable's bins to numbers: the mean, quantiles, and the chance of passing a limit.

Inside a bin the probability lies in two uniform pieces, from its least value to its mean and from there to
its greatest, weighted so that the mean holds. A bin of one value is an atom: a count, or a mass at zero.
Between two atoms a quantile ramps from one to the other (a mid-quantile). If it jumped, an interval of
counts would always cover more than it says.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bnserve.core.bin_values import GREATEST, LEAST, MEAN, assumed_values
from bnserve.core.kernels import Floats, Ints, kernel, subkernel
from bnserve.core.model import Model
from bnserve.errors import BnserveError, LimitError, quote

DEFAULT_QUANTILES = (0.05, 0.5, 0.95)
MOST_ASKED = 1_000
_WIDEST_RAMP = 0.05


class Amounts(NamedTuple):
    """`mean[row]`, `quantiles[row, level]`, and `above[row, limit]`: the chance of more than the limit."""

    mean: Floats
    quantiles: Floats
    above: Floats
    levels: tuple[float, ...]
    limits: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class NumberLine:
    """Where a variable's bins lie. `values` are as in `Model.bin_values`, of numbers that may be `whole`."""

    values: Floats
    whole: bool = False

    @classmethod
    def of(cls, model: Model, name: str) -> "NumberLine":
        column = next((one for one in model.columns if one.name == name), None)
        values = model.bin_values.get(name)
        if values is None:
            values = assumed_values(model.variables[model.index[name]].cuts or (), column)
        return cls(values, column is not None and column.whole)

    def mean(self, posteriors: Floats) -> Floats:
        return self.amounts(posteriors, ()).mean

    def amounts(self, posteriors: Floats, quantiles: Any = DEFAULT_QUANTILES, above: Any = ()) -> Amounts:
        """`posteriors` are `[row, bin]`. `quantiles` and `above` are each a number or a list of them."""
        levels, limits = quantile_levels(quantiles), _numbers(above, "above", "[10, 30]")
        if posteriors.shape[1:] != (len(self.values),):
            raise ValueError(f"Expected posteriors over {len(self.values)} bins, not {posteriors.shape}.")
        rows, asked = len(posteriors), np.array(levels, np.float64)
        found = np.empty(rows), np.empty((rows, len(levels))), np.empty((rows, len(limits)))
        posteriors = np.require(posteriors, np.float64, "CW")
        _summarize(posteriors, np.array(self.values), asked, asked.argsort(), self._beyond(limits), *found)
        return Amounts(*found, levels, limits)

    def within(self, bins: Ints, shares: Floats) -> Floats:
        """The numbers that have these shares of their bins below them."""
        numbers = np.empty(len(bins))
        _fill_within(self.values[bins], np.array(shares, np.float64), numbers)
        return numbers

    def _beyond(self, limits: tuple[float, ...]) -> Floats:
        """`[limit, bin]`: the share of each bin that lies above each limit."""
        if not limits:
            return np.empty((0, len(self.values)))
        least, mean, greatest = self.values.T
        at = np.array(limits)[:, np.newaxis]
        at = np.floor(at) + 0.5 if self.whole else at
        with np.errstate(all="ignore"):
            lower = (greatest - mean) / (greatest - least)
            inside = np.where(
                at < mean,
                1 - lower * (at - least) / (mean - least),
                (1 - lower) * (greatest - at) / (greatest - mean),
            )
        return np.where(at >= greatest, 0.0, np.where(at < least, 1.0, inside))


def quantile_levels(quantiles: Any) -> tuple[float, ...]:
    levels = _numbers(quantiles, "quantiles", "[0.05, 0.5, 0.95]")
    for level in levels:
        if not 0 <= level <= 1:
            raise BnserveError(f"A quantile must be from 0 to 1, such as 0.95 for 95%, not {level:g}.")
    return levels


def _numbers(given: Any, name: str, example: str) -> tuple[float, ...]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | dict) and getattr(given, "ndim", 1)
    numbers = list(given) if is_list else [given]
    if len(numbers) > MOST_ASKED:
        raise LimitError(f"`{name}` has {len(numbers):,} numbers; the limit is {MOST_ASKED:,}.")
    for number in numbers:
        if isinstance(number, bool) or not isinstance(number, Real) or not abs(number) < 1e308:
            raise BnserveError(f"`{name}` takes finite numbers, such as {example}, not {quote(number)}.")
    return tuple(map(float, numbers))


@kernel
def _summarize(
    posteriors: Floats,
    values: Floats,
    levels: Floats,
    rising: Ints,
    beyond: Floats,
    mean: Floats,
    quantiles: Floats,
    above: Floats,
) -> None:
    for row in range(len(posteriors)):
        chances = posteriors[row]
        total, last = 0.0, 0
        for at in range(len(chances)):
            total += chances[at] * values[at, MEAN]
            last = at if chances[at] > 0 else last
        mean[row] = total
        for limit in range(len(beyond)):
            total = 0.0
            for at in range(len(chances)):
                total += chances[at] * beyond[limit, at]
            above[row, limit] = min(total, 1.0)
        at, below = 0, 0.0
        for place in rising:
            level = levels[place]
            while at < last and (chances[at] <= 0 or level == 1 or below + chances[at] < level):
                below += chances[at]
                at += 1
            inside = chances[at] if level == 1 else min(level - below, chances[at])
            quantiles[row, place] = _quantile(chances, values, at, inside)


@subkernel
def _quantile(chances: Floats, values: Floats, at: int, inside: float) -> float:
    """The number in bin `at` that has the probability `inside` of that bin below it."""
    value: float = values[at, LEAST]
    if value < values[at, GREATEST]:
        return _number_within(values, at, inside / chances[at])
    other = at - 1 if inside < chances[at] / 2 else at + 1
    if 0 <= other < len(chances) and values[other, LEAST] == values[other, GREATEST]:
        ramp = min(chances[at] / 2, chances[other] / 2, _WIDEST_RAMP)
        from_edge = min(inside, chances[at] - inside)
        if from_edge < ramp:
            value += (values[other, LEAST] - value) * (1 - from_edge / ramp) / 2
    return value


@kernel
def _fill_within(values: Floats, shares: Floats, numbers: Floats) -> None:
    for at in range(len(numbers)):
        numbers[at] = _number_within(values, at, shares[at])


@subkernel
def _number_within(values: Floats, at: int, share: float) -> float:
    least, mean, greatest = values[at, LEAST], values[at, MEAN], values[at, GREATEST]
    lower = (greatest - mean) / (greatest - least) if greatest > least else 1.0
    number: float = mean
    if share < lower:
        number = min(least + (mean - least) * share / lower, mean)
    elif share > lower:
        number = max(greatest - (greatest - mean) * (1 - share) / (1 - lower), mean)
    return number
