"""From posteriors over a variable's bins to numbers: the mean, quantiles, and the chance of passing a limit.

Inside a bin the probability lies in two uniform pieces, from its least value to its mean and from there to
its greatest, weighted so that the mean holds. A bin of one value is an atom: a count, or a mass at zero.
Between two atoms a quantile ramps from one to the other (a mid-quantile). If it jumped, an interval of
counts would always cover more than it says.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bnserve.core.bin_values import GREATEST, LEAST, MEAN, assumed_values
from bnserve.core.column import Column
from bnserve.core.kernels import Floats, Ints, kernel, starts_of, subkernel
from bnserve.core.model import Model
from bnserve.errors import BnserveError, LimitError, quote

DEFAULT_QUANTILES = (0.05, 0.5, 0.95)
MOST_ASKED = 1_000
_WIDEST_RAMP = 0.05

# Levels of quantiles, or limits: one number, or several.
Points = float | Iterable[float]
# By level or by limit. A whole one is an `int`, so that JSON spells it as its user did.
ByPoint = dict[float, float]


class CheckedLevels(tuple[float, ...]):
    """Levels that are taken as they are. A server adds its own to a user's, past the limit if need be."""


class Amounts(NamedTuple):
    """`mean[row]`, `quantiles[row, level]`, and `above[row, limit]`: the chance of more than the limit."""

    mean: Floats
    quantiles: Floats
    above: Floats
    levels: tuple[float, ...]
    limits: tuple[float, ...]

    @property
    def widths(self) -> Floats:
        """Of the intervals from 5% to 95%, which must be among the levels."""
        return self.quantiles[:, self.levels.index(0.95)] - self.quantiles[:, self.levels.index(0.05)]

    def columns(self) -> dict[str, Floats]:
        """As a table has them."""
        names = amount_names(self.levels, self.limits)
        return dict(zip(names, (self.mean, *self.quantiles.T, *self.above.T), strict=True))

    def by_level(self) -> list[ByPoint]:
        return [dict(zip(self.levels, row, strict=True)) for row in self.quantiles.tolist()]

    def by_limit(self) -> list[ByPoint]:
        return [dict(zip(self.limits, row, strict=True)) for row in self.above.tolist()]


def amount_names(levels: Sequence[float] = DEFAULT_QUANTILES, limits: Sequence[float] = ()) -> list[str]:
    return ["mean", *(f"quantile_{level}" for level in levels), *(f"above_{limit}" for limit in limits)]


@dataclass(frozen=True, eq=False)
class NumberLine:
    """Where a variable's bins lie. `values` are as in `Model.bin_values`.

    The variable may take only `whole` numbers, or only some `few`.
    """

    values: Floats
    whole: bool = False
    few: tuple[float, ...] = ()

    @classmethod
    def of(cls, model: Model, name: str) -> "NumberLine":
        return cls.of_column(model, name, next((one for one in model.columns if one.name == name), None))

    @classmethod
    def of_column(cls, model: Model, name: str, column: Column | None) -> "NumberLine":
        values = model.bin_values.get(name)
        if values is None:
            values = assumed_values(model.variables[model.index[name]].cuts or (), column)
        return cls(values) if column is None else cls(values, column.whole, column.few_numbers)

    def mean(self, posteriors: Floats) -> Floats:
        return self.amounts(posteriors, ()).mean

    def variance(self, posteriors: Floats) -> Floats:
        least, mean, greatest = self.values.T
        offsets = mean - self.mean(posteriors)[:, np.newaxis]
        return np.asarray((posteriors * (offsets**2 + (mean - least) * (greatest - mean) / 3)).sum(axis=1))

    def error_of_mean(self, posteriors: Floats, errors: Floats) -> Floats:
        """From the standard errors of sampled posteriors."""
        offsets = self.values[:, MEAN] - self.mean(posteriors)[:, np.newaxis]
        return np.asarray(np.linalg.norm(offsets * errors, axis=1))

    def amounts(
        self, posteriors: Floats, quantiles: Points | None = None, above: Points | None = None
    ) -> Amounts:
        """`posteriors` are `[row, bin]`."""
        return self._alone.amounts(posteriors, quantiles, above)

    def bins_of(self, numbers: Floats) -> Ints:
        """One that lies between two bins' values counts for the upper."""
        return np.asarray(self.values[:-1, GREATEST].searchsorted(numbers), np.int64)

    def within(self, bins: Ints, shares: Floats) -> Floats:
        """The numbers that have these shares of their bins below them, or the nearest that can occur."""
        numbers = np.empty(len(bins))
        _fill_within(self.values[bins], np.array(shares, np.float64), numbers)
        if self.few:
            few = np.array(self.few)
            return np.asarray(few[np.searchsorted(few[:-1] / 2 + few[1:] / 2, numbers)])
        return numbers.round() if self.whole else numbers

    @cached_property
    def _alone(self) -> "NumberLines":
        return NumberLines([self])


class NumberLines:
    """Several variables side by side, so that one call answers for all the nodes of a query."""

    def __init__(self, lines: Sequence[NumberLine]) -> None:
        sizes = [len(line.values) for line in lines]
        self._values, self._starts = np.vstack([line.values for line in lines]), starts_of(sizes)
        self._whole = np.repeat([line.whole for line in lines], sizes)

    def amounts(self, posteriors: Floats, quantiles: Points | None, above: Points | None) -> Amounts:
        """Each row of `posteriors` has the variables' bins end to end, and gives a row for each variable.

        A variable's posteriors need not sum to one. If they are all zero, its numbers are NaN.
        """
        levels, limits = quantile_levels(quantiles), limits_of(above)
        if posteriors.shape[1:] != (len(self._values),):
            raise ValueError(f"Expected posteriors over {len(self._values)} bins, not {posteriors.shape}.")
        rows, asked = len(posteriors) * (len(self._starts) - 1), np.array(levels, np.float64)
        found = np.empty(rows), np.empty((rows, len(levels))), np.empty((rows, len(limits)))
        posteriors = np.ascontiguousarray(posteriors, np.float64)
        _summarize(
            posteriors, self._values, self._starts, asked, asked.argsort(), self._beyond(limits), *found
        )
        return Amounts(*found, levels, limits)

    def _beyond(self, limits: tuple[float, ...]) -> Floats:
        """`[limit, bin]`: the share of each bin that lies above each limit."""
        if not limits:
            return np.empty((0, len(self._values)))
        least, mean, greatest = self._values.T
        at = np.array(limits, np.float64)[:, np.newaxis]
        at = np.where(self._whole, np.floor(at) + 0.5, at)
        with np.errstate(all="ignore"):
            lower = (greatest - mean) / (greatest - least)
            inside = np.where(
                at < mean,
                1 - lower * (at - least) / (mean - least),
                (1 - lower) * (greatest - at) / (greatest - mean),
            )
        return np.where(at >= greatest, 0.0, np.where(at < least, 1.0, inside))


def quantile_levels(quantiles: Points | None) -> tuple[float, ...]:
    if quantiles is None:
        return DEFAULT_QUANTILES
    if isinstance(quantiles, CheckedLevels):
        return quantiles
    levels = _points(quantiles, "quantiles", "[0.05, 0.5, 0.95]")
    for level in levels:
        if not 0 <= level <= 1:
            raise BnserveError(f"A quantile must be from 0 to 1, such as 0.95 for 95%, not {level:g}.")
    return levels


def limits_of(above: Points | None) -> tuple[float, ...]:
    return () if above is None else _points(above, "above", "[10, 30]")


def _points(given: Any, name: str, example: str) -> tuple[float, ...]:
    given = given.tolist() if isinstance(given, np.ndarray) else given
    is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    points: list[Any] = list(given) if is_list else [given]
    if len(points) > MOST_ASKED:
        raise LimitError(f"`{name}` has {len(points):,} numbers; the limit is {MOST_ASKED:,}.")
    for point in points:
        is_number = type(point) is float or (isinstance(point, Real) and not isinstance(point, bool))
        if not (is_number and abs(point) < 1e308):
            raise BnserveError(f"`{name}` takes finite numbers, such as {example}, not {quote(point)}.")
    return tuple([int(point) if point % 1 == 0 and abs(point) < 1e15 else float(point) for point in points])


def warm_up() -> None:
    line = NumberLine(np.zeros((1, 3)))
    line.mean(np.ones((1, 1)))
    line.within(np.zeros(1, np.int64), np.zeros(1))


@kernel
def _summarize(
    posteriors: Floats,
    values: Floats,
    starts: Ints,
    levels: Floats,
    rising: Ints,
    beyond: Floats,
    mean: Floats,
    quantiles: Floats,
    above: Floats,
) -> None:
    for answer in range(len(mean)):
        row, line = divmod(answer, len(starts) - 1)
        first, end = starts[line], starts[line + 1]
        chances, own = posteriors[row, first:end], values[first:end]
        total, weighted, last = 0.0, 0.0, 0
        for at in range(len(chances)):
            total += chances[at]
            weighted += chances[at] * own[at, MEAN]
            last = at if chances[at] > 0 else last
        mean[answer] = weighted / total
        for limit in range(len(beyond)):
            weighted = 0.0
            for at in range(len(chances)):
                weighted += chances[at] * beyond[limit, first + at]
            above[answer, limit] = weighted / total
        at, below = 0, 0.0
        for place in rising:
            wanted = levels[place] * total if levels[place] < 1 else np.inf
            while at < last and (chances[at] <= 0 or below + chances[at] < wanted):
                below += chances[at]
                at += 1
            inside = min(wanted - below, chances[at])
            quantiles[answer, place] = _quantile(chances, own, at, inside, total) if total > 0 else np.nan


@subkernel
def _quantile(chances: Floats, values: Floats, at: int, inside: float, total: float) -> float:
    """The number in bin `at` that has the probability `inside` of that bin below it."""
    value: float = values[at, LEAST]
    if value < values[at, GREATEST]:
        return _number_within(values, at, inside / chances[at])
    other = at - 1 if inside < chances[at] / 2 else at + 1
    if 0 <= other < len(chances) and values[other, LEAST] == values[other, GREATEST]:
        ramp = min(chances[at] / 2, chances[other] / 2, _WIDEST_RAMP * total)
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
