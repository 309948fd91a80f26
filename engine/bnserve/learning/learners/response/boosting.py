"""Gradient boosting (Friedman 2001) of the target's location, or of its log spread.

A row says only that a logistic variable fell between the two thresholds of its bin, as in McCullagh's (1980)
cumulative model. So a count, a mass at zero and an outlier need no rule of their own. Each step is a table
over a few features, each cut in two (Kohavi and Li 1995), at cuts that are chosen among a random few.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bnserve.core.kernels import Codes, Floats, Ints, kernel, subkernel
from bnserve.core.response import NO_CUT, Steps
from bnserve.learning.control import Control

_MOST_STEPS = 1000
# The held-out rows judge so often, and end the boosting so many steps after their best.
_STEPS_A_ROUND, _PATIENCE = 4, 20
_LEAST_GAIN = 1e-4
# What the search for one step's cuts looks at.
_ROW_SHARE, _MOST_ROWS = 0.6, 6_000
_FEATURE_SHARE, _MOST_FEATURES = 0.7, 32
_CUTS = 16
# The Fisher information of a logistic variable. Over it, a gradient is the step to take.
_LOCATION_INFORMATION, _SPREAD_INFORMATION = 1 / 3, 1.43
_STEEPEST = 10.0


class Aim(NamedTuple):
    """A step's depth is drawn from a range. A cell moves less, as if it had `damping` more rows at zero."""

    is_spread: bool
    rate: float
    damping: float
    least_depth: int
    most_depth: int


LOCATION, SPREAD = Aim(False, 0.2, 3.0, 3, 6), Aim(True, 0.3, 30.0, 3, 3)


@dataclass(frozen=True, eq=False)
class RankedRows:
    """Rows in random order: the first `fitted` are learnt from, and the others are held out.

    The axes are `ranks[feature, row]` and `bounds[lower or upper threshold, row]`. Steps cut only `features`.
    """

    ranks: Codes
    features: Ints
    bounds: Floats
    weights: Floats
    fitted: int


class Boosted(NamedTuple):
    """The steps, and each row's location and log spread after them."""

    steps: Steps
    location: Floats
    log_spread: Floats


def boost(
    sample: RankedRows,
    aim: Aim,
    location: Floats,
    log_spread: float,
    rng: np.random.Generator,
    control: Control,
) -> Boosted:
    """While the location is boosted, all rows have one spread, which follows the held-out rows'.

    The first step cuts nothing. It holds the `log_spread` that boosting the spread starts from.
    """
    fitted = sample.fitted
    state = np.array([location, np.full(len(location), log_spread)])  # [location or log spread, row]
    cuts = np.tile([0, NO_CUT], (_MOST_STEPS + _STEPS_A_ROUND + 1, aim.most_depth, 1))
    tables = np.zeros((len(cuts), 2**aim.most_depth))
    tables[0] = aim.is_spread * log_spread
    slopes, tops = np.empty(fitted), sample.ranks.max(axis=1).astype(np.int64)
    searched = min(int(_ROW_SHARE * fitted) + 1, _MOST_ROWS)
    tried = min(int(np.ceil(_FEATURE_SHARE * len(sample.features))), _MOST_FEATURES)
    least_loss, kept, best = np.inf, 1, state.copy()
    for first in range(1, _MOST_STEPS + 1, _STEPS_A_ROUND):
        control.report(0.0)
        loss, widening = _judge(sample.bounds, state, sample.weights, fitted)
        if loss < least_loss - _LEAST_GAIN:
            least_loss, kept, best = loss, first, state.copy()
        if first - kept >= _PATIENCE or control.out_of_time():
            break
        if not aim.is_spread:
            state[1] += widening
        for step in range(first, first + _STEPS_A_ROUND):
            own = cuts[step, : rng.integers(aim.least_depth, aim.most_depth + 1)]
            features, start = rng.permutation(sample.features)[:tried], int(rng.integers(fitted))
            _fill_slopes(sample.bounds, state, aim.is_spread, slopes)
            _choose_cuts(
                sample.ranks, tops, slopes, sample.weights, start, searched, features, rng.random(tried),
                aim.damping, own,
            )  # fmt: skip
            moved = state[int(aim.is_spread)]
            _take_step(sample.ranks, own, slopes, sample.weights, aim.rate, aim.damping, tables[step], moved)
    return Boosted(Steps(cuts[:kept].astype(np.float64), tables[:kept].copy()), *best)


def log_loss(bounds: Floats, location: Floats, log_spread: float, weights: Floats) -> float:
    return _judge(bounds, np.array([location, np.full(len(location), log_spread)]), weights, 0)[0]


@kernel
def _judge(bounds: Floats, state: Floats, weights: Floats, first: int) -> tuple[float, float]:
    """The mean log loss of the rows from `first` on, and the step that all their log spreads should take."""
    loss = widening = total = 0.0
    for row in range(first, len(weights)):
        low, high = _in_spreads(bounds, state, row, np.exp(-state[1, row]))
        loss -= weights[row] * np.log(_logistic(high) - _logistic(low) + 1e-9)
        widening += weights[row] * _spread_slope(low, high)
        total += weights[row]
    return loss / total, min(widening / total, 1.0)


@kernel
def _fill_slopes(bounds: Floats, state: Floats, is_spread: bool, slopes: Floats) -> None:
    if is_spread:
        for row in range(len(slopes)):
            slopes[row] = _spread_slope(*_in_spreads(bounds, state, row, np.exp(-state[1, row])))
        return
    scale = np.exp(-state[1, 0])
    for row in range(len(slopes)):
        low, high = _in_spreads(bounds, state, row, scale)
        slopes[row] = (_about_tanh(low / 2) + _about_tanh(high / 2)) / (2 * scale * _LOCATION_INFORMATION)


@subkernel
def _in_spreads(bounds: Floats, state: Floats, row: int, scale: float) -> tuple[float, float]:
    return (bounds[0, row] - state[0, row]) * scale, (bounds[1, row] - state[0, row]) * scale


@subkernel
def _logistic(value: float) -> float:
    share: float = 1 / (1 + np.exp(-value))
    return share


@subkernel
def _about_tanh(value: float) -> float:
    """Within 0.025 of tanh, which will do for a gradient, and many times as fast."""
    value = min(max(value, -3.0), 3.0)
    return value * (27 + value * value) / (27 + 9 * value * value)


@subkernel
def _spread_slope(low: float, high: float) -> float:
    slope: float = low * _logistic(low) - high * _logistic(-high) - (high - low) / np.expm1(high - low)
    return min(slope, _STEEPEST) / _SPREAD_INFORMATION


@kernel
def _choose_cuts(
    ranks: Codes,
    tops: Ints,  # [feature] its highest rank
    slopes: Floats,
    weights: Floats,
    start: int,
    searched: int,
    features: Ints,
    draws: Floats,  # [tried feature] where its evenly spaced cuts begin
    damping: float,
    cuts: Ints,
) -> None:
    """Level by level, the cut that explains most of the slopes of `searched` rows from `start` on."""
    slots, lookup = np.empty((len(features), searched), np.uint8), np.empty(NO_CUT + 1, np.uint8)
    strides, offsets = np.empty(len(features), np.int64), np.empty(len(features), np.int64)
    rows, pulls, masses = np.empty(searched, np.uint64), np.empty(searched), np.empty(searched)
    for place in range(searched):
        row = start + place - (len(slopes) if start + place >= len(slopes) else 0)
        rows[place], masses[place], pulls[place] = row, weights[row], weights[row] * slopes[row]
    for turn, feature in enumerate(features):
        strides[turn] = tops[feature] // _CUTS + 1
        offsets[turn] = int(draws[turn] * strides[turn])
        for rank in range(tops[feature] + 1):
            lookup[rank] = (rank + offsets[turn]) // strides[turn]
        for place in range(searched):
            slots[turn, place] = lookup[ranks[feature, rows[place]]]

    cells, sums = np.zeros(searched, np.uint8), np.empty((_CUTS + 1, 2 ** (len(cuts) - 1), 2))
    for level in range(len(cuts)):
        best, best_turn, best_slot = -1.0, 0, _CUTS
        for turn, feature in enumerate(features):
            used = (tops[feature] + offsets[turn]) // strides[turn] + 1
            gain, slot = _best_slot(slots[turn], cells, pulls, masses, damping, used, 2**level, sums)
            if gain > best:
                best, best_turn, best_slot = gain, turn, slot
        cuts[level, 0] = features[best_turn]
        cuts[level, 1] = min((best_slot + 1) * strides[best_turn] - offsets[best_turn] - 1, NO_CUT)
        _split_cells(slots[best_turn], best_slot, level, cells)


@subkernel
def _best_slot(
    slots: Codes,
    cells: Codes,
    pulls: Floats,
    masses: Floats,
    damping: float,
    used: int,
    count: int,
    sums: Floats,
) -> tuple[float, int]:
    """The gain of the best cut of `count` cells by one feature, and the last of its `used` slots below it."""
    for slot in range(used):
        for cell in range(count):
            sums[slot, cell, 0] = sums[slot, cell, 1] = 0.0
    for place in range(len(slots)):
        sums[slots[place], cells[place], 0] += pulls[place]
        sums[slots[place], cells[place], 1] += masses[place]
    for slot in range(1, used):
        for cell in range(count):
            sums[slot, cell, 0] += sums[slot - 1, cell, 0]
            sums[slot, cell, 1] += sums[slot - 1, cell, 1]
    best, best_slot = -1.0, 0
    for slot in range(used - 1):
        gain = 0.0
        for cell in range(count):
            pull, mass = sums[slot, cell, 0], sums[slot, cell, 1]
            other_pull, other_mass = sums[used - 1, cell, 0] - pull, sums[used - 1, cell, 1] - mass
            gain += pull**2 / (mass + damping) + other_pull**2 / (other_mass + damping)
        if gain > best:
            best, best_slot = gain, slot
    return best, best_slot


@subkernel
def _split_cells(ranks: Codes, cut: int, level: int, cells: Codes) -> None:
    top, bit = np.uint8(cut), np.uint8(1 << level)
    for row in range(len(cells)):
        cells[row] |= bit if ranks[row] > top else np.uint8(0)


@kernel
def _take_step(
    ranks: Codes,
    cuts: Ints,
    slopes: Floats,
    weights: Floats,
    rate: float,
    damping: float,
    table: Floats,
    moved: Floats,
) -> None:
    """Fill the `table` from the fitted rows, and add it to every row."""
    cells, masses = np.zeros(len(moved), np.uint8), np.zeros(len(table))
    for level in range(len(cuts)):
        _split_cells(ranks[cuts[level, 0]], cuts[level, 1], level, cells)
    for row in range(len(slopes)):
        table[cells[row]] += weights[row] * slopes[row]
        masses[cells[row]] += weights[row]
    for cell in range(len(table)):
        table[cell] *= rate / (masses[cell] + damping)
    for row in range(len(cells)):
        moved[row] += table[cells[row]]
