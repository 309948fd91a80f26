"""Where to cut a numeric column, from its counts by level and class.

A cut is given as a position: cut `i` falls between level `i - 1` and level `i`.

The default is that of Fayyad and Irani (1993). It cuts a span where that lowers the class's entropy most, if
the gain pays for describing the cut and the classes on each side (minimum description length, MDL), and goes
on with both halves. Running totals of the counts give any span's entropy without a look at its levels.
"""

import numpy as np

from bnserve.core.kernels import Counts, Flags, Floats, Ints, kernel, subkernel

_NO_DRAWS = np.empty(0)
_LOGS = np.log(np.maximum(np.arange(4096), 1))


def quantile_positions(totals: Counts, bins: int) -> Ints:
    """Cuts that give bins about equal counts. Equal values stay together, so there may be fewer bins."""
    if len(totals) <= bins:
        return np.arange(1, len(totals))
    below = totals.cumsum()
    halfway = (below[:-2] + below[1:-1]) / 2
    is_cut = np.zeros(len(totals), np.bool_)
    is_cut[halfway.searchsorted(below[-1] * np.arange(1, bins) / bins) + 1] = True
    return is_cut.nonzero()[0]


def uniform_positions(highs: Floats, low: float, bins: int) -> Ints:
    """Cuts at equal steps over the range. Each moves to the gap that it falls in, so no bin is empty."""
    steps = np.arange(1, bins) / bins
    positions = np.unique(np.searchsorted(highs, low * (1 - steps) + highs[-1] * steps, side="right"))
    return positions[(positions > 0) & (positions < len(highs))]


def mdl_positions(counts: Counts) -> tuple[Ints, bool]:
    """Fayyad and Irani's recursive cuts for `counts[level, class]`, and whether any passed their test.

    If none passes, the best cut is given all the same.
    """
    return _cut(counts, _NO_DRAWS, 1, len(counts))


def usual_positions(counts: Counts) -> tuple[Ints, bool]:
    """The MDL cuts, and true; or, if none passes, the median, and false."""
    positions, passed = mdl_positions(counts)
    # The best cut that fails the test is noise. The median is as good a place to find an interaction.
    return (positions, True) if passed else (quantile_positions(counts.sum(axis=1), 2), False)


def drawn_positions(counts: Counts, rng: np.random.Generator, least_depth: int, most_depth: int) -> Ints:
    """Recursive cuts, each drawn among those that pass the MDL test, with a chance proportional to its gain.

    Down to `least_depth` a cut is drawn even if none passes.
    """
    return _cut(counts, rng.random(len(counts)), least_depth, most_depth)[0]


def _cut(counts: Counts, draws: Floats, least_depth: int, most_depth: int) -> tuple[Ints, bool]:
    is_cut = np.zeros(len(counts), np.bool_)
    passed = _split(np.ascontiguousarray(counts), draws, least_depth, most_depth, is_cut)
    return is_cut.nonzero()[0], passed


def cut_values(positions: Ints, lows: Floats, highs: Floats) -> tuple[float, ...]:
    """The number midway between the values on either side of each cut."""
    cuts = np.empty(len(positions))
    _find_middles(highs[positions - 1], lows[positions], cuts)
    return tuple(cuts.tolist())


@kernel
def _find_middles(below: Floats, above: Floats, cuts: Floats) -> None:
    for place in range(len(cuts)):
        middle = below[place] / 2 + above[place] / 2
        # Twelve digits drop the noise of binary arithmetic: 0.15, not 0.15000000000000002.
        scale = 10.0 ** min(max(11 - np.floor(np.log10(abs(middle))), 0.0), 22.0)
        rounded = np.rint(middle * scale) / scale
        if below[place] < rounded < above[place]:
            cuts[place] = rounded + 0.0
        else:
            cuts[place] = middle if middle < above[place] else below[place]


@kernel
def _split(counts: Counts, draws: Floats, least_depth: int, most_depth: int, is_cut: Flags) -> bool:
    levels, classes = counts.shape
    below = np.empty((levels + 1, classes), counts.dtype)
    for level in range(levels + 1):
        for label in range(classes):
            below[level, label] = below[level - 1, label] + counts[level - 1, label] if level else 0
    # The span that begins at a level ends at `ends[level]`. Spans are settled from left to right.
    ends, depths = np.zeros(levels + 1, np.int64), np.zeros(levels + 1, np.int64)
    gains, ends[0] = np.empty(levels), levels
    start, any_passed = int(np.int64(0)), False  # With the literal 0, numba would compile the callees twice.
    while start < levels:
        end, depth = ends[start], depths[start] + 1
        cut, passed = _choose_cut(below, start, end, draws, gains)
        any_passed |= passed
        if cut:
            is_cut[cut] = passed or depth <= least_depth
        if cut and (passed or depth < least_depth) and depth < most_depth:
            ends[start], ends[cut] = cut, end
            depths[start] = depths[cut] = depth
        else:
            start = end
    return any_passed


@subkernel
def _choose_cut(below: Counts, start: int, end: int, draws: Floats, gains: Floats) -> tuple[int, bool]:
    """A span's best cut or, with `draws`, a drawn one; 0 if it has none. And whether it passes the test."""
    rows, entropy, present = _entropy(below, start, end)
    # The cost of naming the cut, and the classes on each side of it.
    places = max(end - start if len(draws) else rows, 2) - 1
    cost = np.log(places) + present * np.log(3.0) + np.log1p(-2.0 * 3.0 ** float(-max(present, 1)))
    best, top, any_passes = 0, -1e-9, False
    for cut in range(start + 1, end):
        left_rows, left, left_present = _entropy(below, start, cut)
        right_rows, right, right_present = _entropy(below, cut, end)
        gain = rows * entropy - left_rows * left - right_rows * right
        margin = gain + present * entropy - left_present * left - right_present * right - cost
        gain = max(gain, 1e-9) if left_rows > 0 and right_rows > 0 else 0.0
        passes = margin > 0 and gain > 1e-9
        any_passes |= passes
        gains[cut] = gain if passes else -gain
        if gain > top + 1e-9:
            best, top = cut, gain
    if best == 0 or len(draws) == 0:
        return best, best > 0 and gains[best] > 0
    # The gains of the cuts that fail are negative. Those are drawn from only if all fail.
    sign, remaining = 1.0 if any_passes else -1.0, 0.0
    for cut in range(start + 1, end):
        remaining += max(sign * gains[cut], 0.0)
    remaining *= draws[best]
    for cut in range(start + 1, end):
        if sign * gains[cut] > 0 and remaining >= 0:
            best = cut
            remaining -= sign * gains[cut]
    return best, any_passes


@subkernel
def _entropy(below: Counts, start: int, end: int) -> tuple[float, float, int]:
    """The rows, the class entropy in nats and the classes present, over a span of levels."""
    rows, weighted, present = 0, 0.0, 0
    for label in range(below.shape[1]):
        count = below[end, label] - below[start, label]
        if count > 0:
            rows += count
            weighted += count * _log(count)
            present += 1
    return rows, _log(rows) - weighted / rows if rows > 0 else 0.0, present


@subkernel
def _log(count: float) -> float:
    return _LOGS[int(count)] if count == int(count) and count < len(_LOGS) else np.log(count)  # type: ignore[no-any-return]
