"""What a smooth density says about the class, with a row's gaps integrated out exactly.

The margin of a multivariate t distribution keeps the rows and columns of the observed dimensions, so a row
needs only its squared Mahalanobis distance on those, and the determinant of their block. Both come from a
Cholesky factor of whichever block is smaller: the observed block of the scale matrix S, or the missing block
of its inverse P. With d the row less the mean, and m the missing dimensions, the Schur complement gives

    distance = d'Pd - (Pd)_m' inv(P_mm) (Pd)_m,        det S_observed = det S * det P_mm,

whatever stands in the missing places of d. So whole rows need no factor, and rows with few gaps a small one.

Rows with equally many gaps take the same steps, so they are worked out side by side, in lanes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import uint64 as at

from bnserve.core.allowance import spend
from bnserve.core.density import Density
from bnserve.core.kernels import Codes, Fields, Floats, Ints, kernel, starts_of, subkernel

# A density is often wrong in its tails, so it never makes a class more than this much less probable.
LEAST_RATIO = 3e-3
_LANES = 64


class _Compiled(NamedTuple):
    features: Ints  # [dimension] its row of the codes
    score_starts: Ints  # [dimension] into `scores`
    scores: Floats
    matrices: Floats  # [scale or its inverse, matrix, dimension, dimension]
    log_determinants: Floats  # [matrix]
    centres: Floats  # [mean or the inverse times it, component, dimension]
    log_weights: Floats
    classes: Ints
    class_shares: Floats
    freedom: float


class _Lanes(NamedTuple):
    """Scratch space for some rows. The last axis is the lane."""

    rows: Ints
    points: Floats  # [dimension] the scores, and zero for a gap
    products: Floats  # [dimension] an inverse times the point
    block: Ints  # [place] the dimensions of the block that is factorised
    factor: Floats  # [place x place] its upper triangle, and then a vector that is solved for
    logs: Floats  # [component] and two more lines, for what is being added up


class DensityScorer:
    """Scores int16 `codes[feature, row]` of the named features, which the caller has checked."""

    def __init__(self, density: Density, features: Sequence[str]) -> None:
        rows = {name: row for row, name in enumerate(features)}
        columns = [(rows[name], column) for name, table in density.scores.items() for column in table.T]
        precisions = np.linalg.inv(density.scales)
        classes = np.array(density.classes)
        self._steps = density.scales.size * (1 + len(columns) // 24) + 30 * density.means.size
        compiled = _Compiled(
            np.array([row for row, _ in columns]),
            starts_of(len(column) for _, column in columns),
            np.concatenate([column for _, column in columns]),
            np.array([density.scales, (precisions + precisions.mT) / 2]),
            np.linalg.slogdet(density.scales)[1],
            np.array([density.means, (precisions @ density.means[..., np.newaxis])[..., 0]]),
            np.log(density.weights),
            classes,
            np.bincount(classes, density.weights) / density.weights.sum(),
            float(density.degrees_of_freedom),
        )
        self._fields, self._classes = tuple(compiled), len(compiled.class_shares)

    def log_ratios(self, codes: Codes, least: float = LEAST_RATIO) -> Floats:
        """log(P(class | evidence) / P(class) + least), as `[row, class]`."""
        spend(codes.shape[1] * self._steps)
        ratios = np.zeros((codes.shape[1], self._classes))
        _score(self._fields, codes, least, ratios)
        return np.log(ratios, out=ratios)  # numpy takes several logs at a time, and numba one


@kernel
def _score(fields: Fields, codes: Codes, least: float, ratios: Floats) -> None:
    density = _Compiled(*fields)
    width, rows = len(density.features), codes.shape[1]
    links, latest = np.empty(rows, np.int64), np.empty(width + 1, np.int64)
    for row in range(rows):
        links[row] = 0
    for axis in range(width):
        column = codes[density.features[axis]]
        for row in range(rows):
            links[row] += column[row] >= 0
    # Each row links to the one before it that has as many dimensions observed.
    for observed in range(width + 1):
        latest[observed] = -1
    widest, most = 0, min(rows, _LANES)
    for row in range(rows):
        observed = links[row]
        links[row], latest[observed] = latest[observed], row
        widest = max(widest, min(observed, width - observed))
    lanes = _Lanes(
        np.empty(most, np.int64),
        np.empty((width, most)),
        np.empty((width, most)),
        np.empty((widest + 1, most), np.int64),
        np.empty(((widest + 1) * widest, most)),
        np.empty((len(density.classes) + 2, most)),
    )
    for observed in range(width + 1):
        row = latest[observed]
        while row >= 0:
            count = 0
            while row >= 0 and count < most:
                lanes.rows[count], row = row, links[row]
                count += 1
            _score_lanes(density, codes, observed, lanes, count)
            _sum_by_class(density, lanes, count, least, ratios)


@subkernel
def _score_lanes(density: _Compiled, codes: Codes, observed: int, lanes: _Lanes, count: int) -> None:
    """Fill in the log of each component's weight times its density, less a constant."""
    width, points, products = len(density.features), lanes.points, lanes.products
    by_inverse = 2 * observed > width
    size = width - observed if by_inverse else observed
    _read_rows(density, codes, by_inverse, size, lanes, count)
    for component in range(len(density.classes)):
        matrix = min(component, len(density.log_determinants) - 1)
        if matrix == component:
            own = density.matrices[np.int64(by_inverse), matrix]
            _multiply(own, width * by_inverse, points, count, products)
            _factorise(own, size, density.log_determinants[matrix] * by_inverse, lanes, count)
        mean, pulled = density.centres[0, component], density.centres[1, component]
        distances = lanes.logs[component]
        for lane in range(count):
            distances[lane] = 0.0
        for axis in range(width * by_inverse):
            centre, pull = mean[axis], pulled[axis]
            for lane in range(count):
                distances[lane] += (points[axis, lane] - centre) * (products[axis, lane] - pull)
        values, origin = (products, pulled) if by_inverse else (points, mean)
        _add_solution(values, origin, size, -1.0 if by_inverse else 1.0, lanes, count, distances)
        for lane in range(count):
            tail = (density.freedom + observed) * np.log(1 + max(distances[lane], 0.0) / density.freedom)
            distances[lane] = density.log_weights[component] - (lanes.logs[-2, lane] + tail) / 2


@subkernel
def _read_rows(
    density: _Compiled, codes: Codes, by_inverse: bool, size: int, lanes: _Lanes, count: int
) -> None:
    for axis in range(len(density.features)):
        column, scores = codes[density.features[axis]], density.scores[density.score_starts[axis] :]
        for lane in range(count):
            code = column[at(lanes.rows[lane])]
            lanes.points[axis, lane] = scores[at(max(code, 0))] * (code >= 0)
    for lane in range(count if size else 0):
        row, place = at(lanes.rows[lane]), 0
        for axis in range(len(density.features)):
            lanes.block[at(place), lane] = axis
            place += (codes[at(density.features[axis]), row] < 0) == by_inverse


@subkernel
def _multiply(matrix: Floats, width: int, points: Floats, count: int, products: Floats) -> None:
    """A symmetric matrix times each point."""
    for axis in range(width):
        for lane in range(count):
            products[axis, lane] = 0.0
    if points.shape[1] == 1:  # For a lone row, the longer loop goes inside.
        for other in range(width):
            value, line = points[other, 0], matrix[other]
            for axis in range(width):
                products.flat[axis] += line[axis] * value
        return
    for axis in range(width):
        line, sums = matrix[axis], products[axis]
        # Four terms at a time, as storing the sums takes longer than adding to them.
        for first in range(0, width - 3, 4):
            a, b, c, d = line[first], line[first + 1], line[first + 2], line[first + 3]
            for lane in range(count):
                half = sums[lane] + a * points[first, lane] + b * points[first + 1, lane]
                sums[lane] = half + c * points[first + 2, lane] + d * points[first + 3, lane]
        for other in range(width - width % 4, width):
            value = line[other]
            for lane in range(count):
                sums[lane] += value * points[other, lane]


@subkernel
def _factorise(matrix: Floats, size: int, start: float, lanes: _Lanes, count: int) -> None:
    """Each block's upper Cholesky factor, with reciprocals on the diagonal; and `start` + log determinant."""
    factor, block, log_determinants, pivots = lanes.factor, lanes.block, lanes.logs[-2], lanes.logs[-1]
    for lane in range(count):
        log_determinants[lane], pivots[lane] = start, 1.0
    for one in range(size):
        diagonal = factor[one * size + one]
        for other in range(one, size):
            entry = factor[one * size + other]
            for lane in range(count):
                entry[lane] = matrix[at(block[one, lane]), at(block[other, lane])]
            for earlier in range(one):
                left, right = factor[earlier * size + one], factor[earlier * size + other]
                for lane in range(count):
                    entry[lane] -= left[lane] * right[lane]
            if other == one:
                for lane in range(count):
                    pivots[lane] *= entry[lane]
                    entry[lane] = 1 / np.sqrt(entry[lane])
            else:
                for lane in range(count):
                    entry[lane] *= diagonal[lane]
        # A log is slow, and the product of a few pivots stays in range.
        if one % 8 == 7 or one == size - 1:
            for lane in range(count):
                log_determinants[lane] += np.log(pivots[lane])
                pivots[lane] = 1.0


@subkernel
def _add_solution(
    values: Floats, origin: Floats, size: int, sign: float, lanes: _Lanes, count: int, totals: Floats
) -> None:
    """Add `sign` v' inv(block) v by forward substitution, where v is the block's values less the origin."""
    factor = lanes.factor
    for one in range(size):
        solved, diagonal = factor[size * size + one], factor[one * size + one]
        for lane in range(count):
            axis = at(lanes.block[one, lane])
            solved[lane] = values[axis, lane] - origin[axis]
        for earlier in range(one):
            left, right = factor[earlier * size + one], factor[size * size + earlier]
            for lane in range(count):
                solved[lane] -= left[lane] * right[lane]
        for lane in range(count):
            solved[lane] *= diagonal[lane]
            totals[lane] += sign * solved[lane] ** 2


@subkernel
def _sum_by_class(density: _Compiled, lanes: _Lanes, count: int, least: float, ratios: Floats) -> None:
    logs, tops, totals = lanes.logs, lanes.logs[-2], lanes.logs[-1]
    for lane in range(count):
        tops[lane], totals[lane] = -np.inf, 0.0
    for component in range(len(density.classes)):
        for lane in range(count):
            tops[lane] = max(tops[lane], logs[component, lane])
    for component in range(len(density.classes)):
        owner = at(density.classes[component])
        for lane in range(count):
            mass = np.exp(logs[component, lane] - tops[lane])
            ratios[at(lanes.rows[lane]), owner] += mass
            totals[lane] += mass
    for lane in range(count):
        own = ratios[at(lanes.rows[lane])]
        for label in range(len(own)):
            own[label] = own[label] / (totals[lane] * density.class_shares[label]) + least
