"""How held-out rows, whole and with cells hidden, correct the thresholds, the blend and the chances.

The density's weight makes the ranked probability score least. The curve is the distribution of the chance
that each held-out row's answer gave to a value at most its own (Kuleshov, Fenner and Ermon 2018).
"""

from collections.abc import Sequence

import numpy as np

from bnserve.core.kernels import UNOBSERVED, Codes, Floats, Ints
from bnserve.core.response import Calibration
from bnserve.inference.response.scorer import LOGISTIC_DEVIATION, Parts, chances_below

_KNOTS = np.array([0.0, 0.03, 0.2, 0.6, 1.0])
_CHANCES = np.linspace(0, 1, 41)
# With nothing known, the density gives the table's own frequencies.
UNCALIBRATED = (Calibration(0.0, 0.0, _CHANCES), Calibration(1.0, 1.0, _CHANCES))
# In each bag.
_MOST_AS_THEY_ARE, _WITH_HIDDEN, _MOST_REPEATS = 600, 400, 3
_HIDDEN_SHARES = (0.1, 0.9)
# The weight and the curve start from these, as if so many rows had shown them.
_PRIOR_WEIGHTS, _WEIGHT_ROWS, _CURVE_ROWS = 0.1 + 0.7 * _KNOTS, 20, 40
_WIDEST_BIN = 0.95
# How far a threshold may move past the outer ones, in standard deviations.
_BEYOND = np.linspace(0.05, 3, 20)


def moved_thresholds(
    thresholds: Floats, location: Floats, log_spread: Floats, bins: Codes, weights: Floats
) -> Floats:
    """Each is moved until the rows' chances below it add up to its frequency, to within a standard error.

    No scale knows how far a mass at zero lies from the next value, or that people round to fives.
    """
    grid = np.concatenate([thresholds[0] - _BEYOND[::-1], thresholds, thresholds[-1] + _BEYOND])
    rows = np.array([[weights / weights.mean(), location, LOGISTIC_DEVIATION * np.exp(log_spread)]])
    expected = np.maximum.accumulate(chances_below(rows, grid)[0])
    seen = (np.bincount(bins, weights, len(thresholds) + 1).cumsum()[:-1] / weights.sum()).clip(0, 1)
    error, own = np.sqrt(seen * (1 - seen) / weights.sum()), expected[len(_BEYOND) : -len(_BEYOND)]
    wanted = own.clip(seen - error, seen + error)
    return np.sort(np.where(wanted == own, thresholds, np.interp(wanted, expected, grid)))


def trial_rows(codes: Codes, held_out: Ints, rng: np.random.Generator) -> tuple[Ints, Codes]:
    """Some held-out rows, and their `codes[feature, row]`: first as they are, and then with cells hidden."""
    plain = held_out[:_MOST_AS_THEY_ARE]
    rows = np.concatenate([plain, np.tile(held_out[:_WITH_HIDDEN], _MOST_REPEATS)[:_WITH_HIDDEN]])
    shares = rng.uniform(*_HIDDEN_SHARES, len(rows)) * (np.arange(len(rows)) >= len(plain))
    return rows, np.where(rng.random((len(codes), len(rows))) < shares, UNOBSERVED, codes[:, rows])


def calibrate(parts: Parts, bins: Codes, weights: Floats, cuts: Sequence[float]) -> tuple[Calibration, ...]:
    """From the answers for held-out rows, and the `bins` that their targets are in."""
    hats = np.array([np.interp(parts.unknown, _KNOTS, unit) for unit in np.eye(len(_KNOTS))[:-1]])
    hats *= weights / weights.mean()
    blend = np.append(_density_weights(parts, bins, hats, np.array(cuts)), 1.0)
    own = np.interp(parts.unknown, _KNOTS, blend)[:, np.newaxis]
    below = np.pad((1 - own) * parts.by_surfaces + own * parts.by_density, ((0, 0), (1, 1)))
    below[:, -1] = 1
    low, high = (np.take_along_axis(below, bins[:, np.newaxis] + side, axis=1) for side in np.arange(2))
    # A row's chance is spread evenly over what its bin was given.
    reached = ((_CHANCES - low) / np.maximum(high - low, 1e-12)).clip(0, 1)
    curves = (hats @ reached + _CURVE_ROWS * _CHANCES) / (hats.sum(axis=1, keepdims=True) + _CURVE_ROWS)
    curves[:, 0], curves[:, -1] = 0, 1
    return (*map(Calibration, _KNOTS.tolist(), blend.tolist(), curves), UNCALIBRATED[-1])


def _density_weights(parts: Parts, bins: Codes, hats: Floats, cuts: Floats) -> Floats:
    """Least squares of the two distribution functions on the true step, over the target's own scale."""
    widths = np.gradient(cuts / np.abs(cuts).max()) if len(cuts) > 1 else np.ones(1)
    widths = np.minimum(widths / np.quantile(widths, _WIDEST_BIN, method="lower"), 1)
    errors = (np.arange(len(cuts)) >= bins[:, np.newaxis]) - parts.by_surfaces
    differences = parts.by_density - parts.by_surfaces
    products, squares = (errors * differences) @ widths, differences**2 @ widths
    prior = _WEIGHT_ROWS * squares.mean() + 1e-300
    return np.asarray(((hats @ products + prior * _PRIOR_WEIGHTS[:-1]) / (hats @ squares + prior)).clip(0, 1))
