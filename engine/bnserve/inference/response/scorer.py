"""From coded rows to the posterior over a numeric target's bins.

A whole row has one location and spread. A row with gaps has those of each of its completions, so its answer
widens with what the gaps could change. That is blended with the density's own answer, and then calibrated.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bnserve.core.allowance import spend
from bnserve.core.kernels import UNOBSERVED, Codes, Floats, kernel, subkernel
from bnserve.core.response import Response
from bnserve.inference.response.completions import GRID, Completer
from bnserve.inference.response.surfaces import SurfaceScorer

DRAWS = 48
# The share of the completions' standard deviation that goes into smoothing them.
BANDWIDTH = 0.15
# The standard deviation of the logistic distribution, in whose scale spreads are learnt.
LOGISTIC_DEVIATION = 1.8
_ROWS_A_BLOCK = 512
# A lighter part of a mixture is passed over.
_LEAST_WEIGHT = 1e-4
_LEAST_POSTERIOR = _LEAST_VARIANCE = 1e-16


class Parts(NamedTuple):
    """P(target <= cut) as `[row, cut]` by each source, and the share of the location's variance `unknown`."""

    by_surfaces: Floats
    by_density: Floats
    unknown: Floats


class ResponseScorer:
    """Scores int16 `codes[feature, row]` of the response's features. `shares` has theirs and the target's."""

    def __init__(self, response: Response, shares: Mapping[str, Floats]) -> None:
        density, self._thresholds = response.density, np.array(response.thresholds)
        *_, target = density.scores
        sizes = [len(shares[name]) for name in response.features]
        self._sizes = np.array(sizes, np.int16)[:, np.newaxis]
        self._surfaces = SurfaceScorer(response.surfaces, sizes)
        self._completer = Completer(density, {name: shares[name] for name in (*response.features, target)})
        # The density's own thresholds make its answer, with nothing known, the table's frequencies.
        margin = np.array([[density.weights, density.means[:, -1], np.sqrt(density.scales[:, -1, -1])]])
        self._density_thresholds = np.interp(
            shares[target].cumsum()[:-1], chances_below(margin, GRID)[0], GRID
        )
        self._variance = self._mixtures(np.full_like(self._sizes, UNOBSERVED), DRAWS)[1][0]
        self._calibrations = (
            np.array([one.unknown for one in response.calibrations]),
            np.array([one.weight for one in response.calibrations]),
            np.array([one.curve for one in response.calibrations]),
        )

    def fill(self, codes: Codes, posteriors: Floats) -> None:
        """Fill in `posteriors[row, bin]`."""
        if posteriors.shape != (codes.shape[1], len(self._thresholds) + 1):
            raise AssertionError("The posteriors do not fit the model.")
        for first in range(0, len(posteriors), _ROWS_A_BLOCK):
            block = slice(first, first + _ROWS_A_BLOCK)
            _calibrate(*self.parts(codes[:, block]), *self._calibrations, posteriors[block])

    def parts(self, codes: Codes) -> Parts:
        if codes.dtype != np.int16 or len(codes) != len(self._sizes) or (codes >= self._sizes).any():
            raise AssertionError("The codes do not fit the model.")
        has_gaps = codes.min(axis=0) < 0
        if (with_gaps := np.count_nonzero(has_gaps)) in (0, len(has_gaps)):
            return self._parts(codes, DRAWS if with_gaps else 1)
        whole, partial = self._parts(codes[:, ~has_gaps], 1), self._parts(codes[:, has_gaps], DRAWS)
        places = has_gaps.argsort(kind="stable").argsort()
        return Parts(*(np.concatenate(both)[places] for both in zip(whole, partial, strict=True)))

    def _parts(self, codes: Codes, draws: int) -> Parts:
        thresholds, rows = self._thresholds, codes.shape[1]
        spend(rows * (self._completer.cost + draws * (self._surfaces.cost + len(thresholds))))
        of_surfaces, variances, of_density = self._mixtures(codes, draws)
        unknown = np.minimum(variances / self._variance, 1) if draws > 1 else np.zeros(rows)
        return Parts(
            chances_below(of_surfaces, thresholds),
            chances_below(of_density, self._density_thresholds),
            unknown,
        )

    def _mixtures(self, codes: Codes, draws: int) -> tuple[Floats, Floats, Floats]:
        """The surfaces' mixture for each row, the variance of its locations, and the density's mixture."""
        given = np.full((len(codes) + 1, codes.shape[1]), UNOBSERVED, np.int16)
        given[:-1] = codes
        completed = self._completer(given, draws)
        location, spread = self._surfaces(completed.codes[:-1])
        return *_smoothed(location.reshape(-1, draws), spread.reshape(-1, draws)), completed.last


@kernel
def _smoothed(location: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """The completions `[row, draw]` as a mixture with their own variance; and that of their locations."""
    rows, draws = location.shape
    mixture, variances = np.empty((rows, 3, draws)), np.empty(rows)
    for row in range(rows):
        mean = variance = 0.0
        for draw in range(draws):
            mean += location[row, draw] / draws
        for draw in range(draws):
            variance += (location[row, draw] - mean) ** 2 / draws
        for draw in range(draws):
            noise = LOGISTIC_DEVIATION * spread[row, draw]
            mixture[row, 0, draw] = 1 / draws
            mixture[row, 1, draw] = mean + (location[row, draw] - mean) * np.sqrt(1 - BANDWIDTH**2)
            mixture[row, 2, draw] = np.sqrt(noise**2 + BANDWIDTH**2 * variance + _LEAST_VARIANCE)
        variances[row] = variance + _LEAST_VARIANCE
    return mixture, variances


@kernel
def chances_below(mixture: Floats, thresholds: Floats) -> Floats:
    """P(value <= threshold) as `[row, threshold]`, from `mixture[row, weight or mean or deviation, part]`."""
    below = np.zeros((len(mixture), len(thresholds)))
    for row in range(len(mixture)):
        line, total = below[row], 0.0
        for part in range(mixture.shape[2]):
            weight, mean, deviation = mixture[row, 0, part], mixture[row, 1, part], mixture[row, 2, part]
            if weight > _LEAST_WEIGHT:
                total += weight
                for cut in range(len(line)):
                    line[cut] += weight * _student(thresholds[cut] - mean, deviation)
        for cut in range(len(line)):
            line[cut] /= total
    return below


@subkernel
def _student(offset: float, deviation: float) -> float:
    """The distribution function of Student's t with 6 degrees of freedom: near the logistic, with no exp."""
    sine = offset / np.sqrt(offset * offset + 4 * deviation * deviation)
    square = 1 - sine * sine
    below: float = 0.5 + sine * (0.5 + square * (0.25 + square * 0.1875))
    return below


@kernel
def _calibrate(
    by_surfaces: Floats,
    by_density: Floats,
    unknown: Floats,
    knots: Floats,  # [calibration] the share unknown at which each holds
    weights: Floats,
    curves: Floats,
    posteriors: Floats,
) -> None:
    """Each row takes the two calibrations on either side of its share unknown, by how near it is to each."""
    (rows, cuts), spans = by_surfaces.shape, curves.shape[1] - 1
    curve = np.empty(spans + 1)
    for row in range(rows):
        upper = 1
        while upper < len(knots) - 1 and knots[upper] < unknown[row]:
            upper += 1
        near = (unknown[row] - knots[upper - 1]) / (knots[upper] - knots[upper - 1])
        for point in range(spans + 1):
            curve[point] = (1 - near) * curves[upper - 1, point] + near * curves[upper, point]
        weight, before = (1 - near) * weights[upper - 1] + near * weights[upper], 0.0
        for cut in range(cuts):
            place = ((1 - weight) * by_surfaces[row, cut] + weight * by_density[row, cut]) * spans
            span = int(min(place, spans - 1.0) if place > 0 else 0.0)
            below = curve[span] + (place - span) * (curve[span + 1] - curve[span])
            posteriors[row, cut], before = max(below - before, _LEAST_POSTERIOR), below
        posteriors[row, cuts] = max(1 - before, _LEAST_POSTERIOR)
