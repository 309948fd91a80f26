"""What a smooth density says about the class, with a row's gaps integrated out exactly.

The margin of a multivariate t distribution keeps the rows and columns of the observed dimensions, so a row
needs only its squared Mahalanobis distance on those, and the determinant of their block. Both come from a
Cholesky factor of whichever block is smaller: the observed block of the scale matrix S, or the missing block
of its inverse P. With d the row less the mean, and m the missing dimensions, the Schur complement gives

    distance = d'Pd - (Pd)_m' inv(P_mm) (Pd)_m,        det S_observed = det S * det P_mm,

whatever stands in the missing places of d. So whole rows need no factor, and rows with few gaps a small one.
"""

from collections.abc import Sequence

import numpy as np

from bnserve.core.allowance import spend
from bnserve.core.density import Density
from bnserve.core.kernels import Codes, Floats, Ints, kernel, starts_of, subkernel

# A density is often wrong in its tails, so it never makes a class more than this much less probable.
LEAST_RATIO = 3e-3


class DensityScorer:
    """Scores int16 `codes[feature, row]` of the named features, which the caller has checked."""

    def __init__(self, density: Density, features: Sequence[str]) -> None:
        rows = {name: row for row, name in enumerate(features)}
        columns = [(rows[name], column) for name, table in density.scores.items() for column in table.T]
        precisions = np.linalg.inv(density.scales)
        classes = np.array(density.classes)
        self._class_shares = np.bincount(classes, density.weights) / density.weights.sum()
        self._steps = density.scales.size * (1 + len(columns) // 24) + 30 * density.means.size
        self._compiled: tuple[Ints, Ints, Floats, Floats, Floats, Floats, Floats, Floats, Ints, float] = (
            np.array([row for row, _ in columns]),
            starts_of(len(column) for _, column in columns),
            np.concatenate([column for _, column in columns]),
            np.stack([density.scales, precisions]),
            np.ascontiguousarray(precisions.transpose(1, 0, 2)).reshape(len(columns), -1),
            np.linalg.slogdet(density.scales)[1],
            np.stack([density.means, (precisions @ density.means[..., np.newaxis])[..., 0]]),
            np.log(density.weights),
            classes,
            float(density.degrees_of_freedom),
        )

    def log_ratios(self, codes: Codes, least: float = LEAST_RATIO) -> Floats:
        """log(P(class | evidence) / P(class) + least), as `[row, class]`."""
        spend(codes.shape[1] * self._steps)
        ratios = np.empty((codes.shape[1], len(self._class_shares)))
        _score(codes, *self._compiled, self._class_shares, least, ratios)
        return ratios


@kernel
def _score(
    codes: Codes,
    features: Ints,  # [dimension] its row of the codes
    score_starts: Ints,  # [dimension] into `scores`
    scores: Floats,
    matrices: Floats,  # [scale or its inverse, matrix, dimension, dimension]
    side_by_side: Floats,  # [dimension, matrix x dimension] the inverses again, for one long product
    log_determinants: Floats,  # [matrix]
    centres: Floats,  # [mean or the inverse times it, component, dimension]
    log_weights: Floats,
    classes: Ints,
    freedom: float,
    class_shares: Floats,
    least: float,
    ratios: Floats,
) -> None:
    width, count = len(features), len(classes)
    point, products = np.empty(width), np.empty(side_by_side.shape[1])
    places = np.empty((2, width + 1), np.int64)  # the observed dimensions, and the missing ones
    factor, vector, logs = np.empty((width, width)), np.empty(width), np.empty(count)
    for row in range(codes.shape[1]):
        observed = 0
        for axis in range(width):
            code = codes[features[axis], row]
            point[axis] = scores[score_starts[axis] + code] if code >= 0 else 0.0
            places[0, observed] = places[1, axis - observed] = axis
            observed += code >= 0
        by_inverse = 2 * observed > width
        block = places[1, : width - observed] if by_inverse else places[0, :observed]
        if by_inverse:
            _multiply(side_by_side, point, products)
        log_determinant = 0.0
        for component in range(count):
            matrix = min(component, len(log_determinants) - 1)
            if matrix == component:
                log_determinant = _factorise(matrices[np.int64(by_inverse), matrix], block, factor)
                log_determinant += log_determinants[matrix] * by_inverse
            mean, pulled, product = centres[0, component], centres[1, component], products[matrix * width :]
            for place, axis in enumerate(block):
                vector[place] = product[axis] - pulled[axis] if by_inverse else point[axis] - mean[axis]
            distance = _squared_solution(factor, vector, len(block))
            if by_inverse:
                distance = -distance
                for axis in range(width):
                    distance += (point[axis] - mean[axis]) * (product[axis] - pulled[axis])
            tail = (freedom + observed) * np.log(1 + max(distance, 0.0) / freedom)
            logs[component] = log_weights[component] - (log_determinant + tail) / 2
        _sum_by_class(logs, classes, class_shares, least, ratios[row])


@subkernel
def _multiply(matrix: Floats, point: Floats, products: Floats) -> None:
    for place in range(len(products)):
        products[place] = 0.0
    for axis in range(len(point)):
        value, line = point[axis], matrix[axis]
        for place in range(len(products)):
            products[place] += value * line[place]


@subkernel
def _factorise(matrix: Floats, block: Ints, factor: Floats) -> float:
    """The upper Cholesky factor of a block, with reciprocals on its diagonal. Gives the log determinant."""
    size, product, log_determinant = np.uint64(len(block)), 1.0, 0.0
    for one in range(size):
        line = factor[one]
        for other in range(one, size):
            line[other] = matrix[np.uint64(block[one]), np.uint64(block[other])]
        for earlier in range(one):
            above, multiple = factor[earlier], factor[earlier, one]
            for other in range(one, size):
                line[other] -= multiple * above[other]
        product *= line[one]
        reciprocal = 1 / np.sqrt(line[one])
        for other in range(one, size):
            line[other] *= reciprocal
        line[one] = reciprocal
        if not 1e-100 < product < 1e100:
            product, log_determinant = 1.0, log_determinant + np.log(product)
    return log_determinant + np.log(product) if size else 0.0


@subkernel
def _squared_solution(factor: Floats, vector: Floats, length: int) -> float:
    """v' inv(block) v, by forward substitution. `vector` is overwritten."""
    total = 0.0
    for one in range(np.uint64(length)):
        solved, line = vector[one] * factor[one, one], factor[one]
        total += solved * solved
        for other in range(one + np.uint64(1), np.uint64(length)):
            vector[other] -= solved * line[other]
    return total


@subkernel
def _sum_by_class(logs: Floats, classes: Ints, class_shares: Floats, least: float, ratios: Floats) -> None:
    top, total = -np.inf, 0.0
    for value in logs:
        top = max(top, value)
    for label in range(len(ratios)):
        ratios[label] = 0.0
    for component in range(len(logs)):
        mass = np.exp(logs[component] - top)
        ratios[classes[component]] += mass
        total += mass
    for label in range(len(ratios)):
        ratios[label] = np.log(ratios[label] / (total * class_shares[label]) + least)
