"""A numeric column as levels, and the rule that tells a row id from a measurement."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnserve.core.kernels import Codes, Floats
from bnserve.core.limits import MAX_CLASSES
from bnserve.data.cells.lookup import bin_numbers, narrowed, translate
from bnserve.data.cells.vectors import Indexed, Numbers, Vector, narrowest

MAX_LEVELS = 4_096
# No column is taken for ids, free text or a continuous target on fewer distinct values than this.
FEWEST_IDS = 20

_FIRST_ROWS = 512
_ID_NAME = re.compile(
    r"(?:^|[\W_])(?i:id|uid|key|index|no|nr|number|code|mrn)\.?$|[a-z]I[dD]$|^(?i:unnamed|id[\W_])"
)


@dataclass(eq=False, slots=True)
class Levels:
    codes: Codes
    lows: Floats
    highs: Floats
    present: int
    distinct: int
    whole: bool

    @property
    def are_continuous(self) -> bool:
        """Whether the numbers repeat too seldom to be learnt as classes."""
        return self.distinct > MAX_CLASSES or (
            self.distinct >= FEWEST_IDS and 2 * self.distinct > self.present
        )


def used_codes(codes: Codes, count: int) -> list[bool]:
    """Which of `count` codes occur. The first rows nearly always settle it."""
    used = np.zeros(count + 1, np.bool_)
    used[codes[:_FIRST_ROWS].astype(np.intp)] = True
    found: list[bool] = used.tolist()[:count]
    if all(found):
        return found
    used[codes[_FIRST_ROWS:]] = True
    return used[:count].tolist()  # type: ignore[no-any-return]


def numbers_in(vector: Vector) -> NDArray[Any]:
    """The numbers of a numeric column, one a row."""
    if isinstance(vector, Indexed):
        return vector.spread(np.asarray(vector.values, np.float64), np.nan)
    assert isinstance(vector, Numbers)
    return vector.values


def find_levels(vector: Vector) -> Levels:
    """An infinity shares the level of the nearest finite value; with none, it is a gap."""
    if not isinstance(vector, Indexed) or len(vector.values) > MAX_LEVELS:
        return _level_numbers(numbers_in(vector))
    levels = _level_numbers(np.where(used_codes(vector.codes, len(vector.values)), vector.values, np.nan))
    levels.codes = translate(vector.codes, np.append(levels.codes, -1)).astype(levels.codes.dtype, copy=False)
    levels.present = int(np.count_nonzero(levels.codes >= 0))
    return levels


def _level_numbers(numbers: NDArray[Any]) -> Levels:
    if numbers.dtype.kind == "i" and len(numbers):
        small = narrowed(numbers)
        low, high = int(small.min()), int(small.max())
        if high - low < MAX_LEVELS and max(high, -low) < 2**53:
            codes = small.astype(narrowest(high - low + 1), copy=small is numbers)
            return _level_integers(codes, low, high)
    numbers = np.ascontiguousarray(numbers, np.float64)
    ordered = np.sort(numbers)
    start, end = ordered.searchsorted(-np.inf, "right"), ordered.searchsorted(np.inf)
    ordered = ordered[start:end]
    if not len(ordered):
        return Levels(np.full(len(numbers), -1, np.int8), ordered, ordered, 0, 0, False)
    lows = highs = values = _distinct(ordered) + 0.0  # Adding zero turns -0.0 into 0.0.
    if len(values) > MAX_LEVELS:
        highs = _distinct(ordered[np.arange(1, MAX_LEVELS + 1) * len(ordered) // MAX_LEVELS - 1])
        lows = np.append(values[0], values[values.searchsorted(highs[:-1]) + 1])
    codes = bin_numbers(numbers, highs[:-1], -1).astype(narrowest(len(highs)), copy=False)
    whole = values[0].is_integer() and bool((values == np.floor(values)).all())
    return Levels(codes, lows, highs, len(ordered), len(values), whole)


def level_bins(numbers: NDArray[Any], cuts: tuple[float, ...]) -> tuple[Codes, Floats, Floats]:
    """The user's bins as levels, each from its lower cut to its upper one."""
    codes = bin_numbers(numbers, np.array(cuts, np.float64), -1)
    edges = np.array([-np.inf, *cuts, np.inf])
    return codes.astype(narrowest(len(cuts) + 1), copy=False), edges[:-1], edges[1:]


def numbers_rows(name: str, levels: Levels) -> bool:
    """Whether whole numbers are ids: they repeat far less than by chance, or their name says so."""
    if not levels.whole or levels.distinct < max(FEWEST_IDS, 0.9 * levels.present):
        return False
    rows, span = levels.present, float(levels.highs[-1]) - float(levels.lows[0]) + 1
    by_chance = rows + span * math.expm1(-rows / span)
    return by_chance >= 7 + 5 * (rows - levels.distinct) or is_named_as_id(name)


def is_named_as_id(name: str) -> bool:
    return _ID_NAME.search(name) is not None


def _level_integers(codes: Codes, low: int, high: int) -> Levels:
    # Both the narrowing and the subtraction wrap around, and the difference fits, so it comes out right.
    if low:
        codes -= np.array(low).astype(codes.dtype)
    used = used_codes(codes, high - low + 1)
    values = np.arange(low, high + 1, dtype=np.float64)
    if not all(used):
        values = values[used]
        codes = translate(codes, np.cumsum(used, dtype=np.int16) - 1).astype(
            narrowest(len(values)), copy=False
        )
    return Levels(codes, values, values, len(codes), len(values), True)


def _distinct(ordered: Floats) -> Floats:
    first = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=first[1:])
    return ordered[first]
