"""The ways in which a row's gaps might be filled, under a mixture of normal distributions.

Given the observed dimensions o, a component with the mean u and the precision P is normal on the missing
dimensions m, with the precision P_mm and the mean u_m - inv(P_mm) P_mo (x_o - u_o). One Cholesky factor of
P_mm gives that, the component's posterior weight, and draws from it (Ghahramani and Jordan 1994). The draws
are a fixed Latin hypercube (McKay, Beckman and Conover 1979), so a row always gets the same ones.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bnserve.core.density import Density
from bnserve.core.kernels import Codes, Floats, Ints, kernel, starts_of, subkernel

# A score is looked up, to find its state, on a grid of so many points within so far of zero.
_GRID_POINTS, _GRID_END = 1024, 6.0
GRID = np.linspace(-_GRID_END, _GRID_END, _GRID_POINTS)
_DESIGN_COLUMNS = 128
# Two numbers with no common factor: the length of the longer design, and each row's step along it.
_LONG_DESIGN, _TURN = 1021, 397


class Completed(NamedTuple):
    """`codes[variable, row x draw]`, and what the density expects of its last dimension where that is a gap.

    `last[row, :, component]` is a weight, a mean and a standard deviation.
    """

    codes: Codes
    last: Floats


class Completer:
    """Completes int16 `codes[variable, row]` of the variables that `shares` names, in that order.

    One that the density lacks is drawn by its shares alone.
    """

    def __init__(self, density: Density, shares: Mapping[str, Floats]) -> None:
        places = {name: place for place, name in enumerate(shares)}
        scores = [table[:, 0] for table in density.scores.values()]
        deviations = np.sqrt(density.scales.diagonal(axis1=1, axis2=2))
        states = np.empty((len(shares), _GRID_POINTS), np.int16)
        for name in shares.keys() - density.scores.keys():
            states[places[name]] = _states_along(ndtr(GRID), shares[name])
        # Each state gets the stretch of its dimension that has its share, so the margins are the table's.
        for axis, name in enumerate(density.scores):
            below = ndtr((GRID[:, np.newaxis] - density.means[:, axis]) / deviations[:, axis])
            order = np.argsort(scores[axis], kind="stable")
            states[places[name]] = order[_states_along(below @ density.weights, shares[name][order])]
        self.cost = density.scales.size
        self._compiled = (
            np.array([places[name] for name in density.scores]),
            starts_of(map(len, scores)),
            np.concatenate(scores),
            states,
            np.array(density.means),
            np.linalg.inv(density.scales).astype(np.float64),
            np.log(density.weights) - np.linalg.slogdet(density.scales)[1] / 2,
            density.degrees_of_freedom,
        )

    def __call__(self, codes: Codes, draws: int) -> Completed:
        return Completed(*_complete(codes, *self._compiled, _design(draws), draws, 0))

    def once(self, codes: Codes) -> Codes:
        """One completion of each row, by a draw of its own."""
        return _complete(codes, *self._compiled, _design(_LONG_DESIGN), 1, _TURN)[0]


def _states_along(below: Floats, shares: Floats) -> Ints:
    return shares.cumsum()[:-1].searchsorted(below)


@cache
def _design(draws: int) -> Floats:
    """`[column, draw]`: each column has the same normal scores, in an order of its own."""
    scores = ndtri((np.arange(draws) + 0.5) / draws)
    columns = np.tile(scores / (scores.std() or 1), (_DESIGN_COLUMNS, 1))
    return np.asarray(np.random.default_rng(0).permuted(columns, axis=1))


@kernel
def _complete(
    codes: Codes,
    variables: Ints,  # [dimension] its row of the codes
    score_starts: Ints,
    scores: Floats,
    states: Codes,  # [variable, point of the grid]
    means: Floats,
    precisions: Floats,
    log_weights: Floats,  # with each component's determinant
    freedom: float,
    design: Floats,
    draws: int,
    turn: int,
) -> tuple[Codes, Floats]:
    (count, width), rows = means.shape, codes.shape[1]
    completed, last = np.empty((len(codes), rows * draws), np.int16), np.empty((rows, 3, count))
    point, missing, observed = np.empty(width), np.empty(width, np.int64), np.empty(width, np.int64)
    factors, pulls, work = np.empty((count, width, width)), np.empty((count, width)), np.empty(width)
    for row in range(rows):
        gaps = 0
        for axis, variable in enumerate(variables):
            code = codes[variable, row]
            point[axis] = scores[score_starts[axis] + code] if code >= 0 else 0.0
            missing[gaps] = observed[axis - gaps] = axis
            gaps += code < 0
        weights, top = last[row, 0], -np.inf
        for one in range(count):
            distance, log_determinant = _condition(
                precisions[one], means[one], point, observed[: width - gaps], missing[:gaps], work,
                factors[one], pulls[one],
            )  # fmt: skip
            tail = (freedom + width - gaps) * np.log1p(max(distance, 0.0) / freedom)
            weights[one] = log_weights[one] - log_determinant - tail / 2
            top = max(top, weights[one])
            deviation = factors[one, max(gaps - 1, 0), max(gaps - 1, 0)]
            last[row, 1, one] = means[one, -1] - pulls[one, max(gaps - 1, 0)] * deviation
            last[row, 2, one] = deviation
        total = 0.0
        for one in range(count):
            weights[one] = np.exp(weights[one] - top)
            total += weights[one]
        for one in range(count):
            weights[one] /= total

        one, reached, length = 0, weights[0], design.shape[1]
        for draw in range(draws):
            at, place = row * draws + draw, (row * turn + draw) % length
            for variable in range(len(codes)):
                code = codes[variable, row]
                normal = design[variable % len(design), place]
                completed[variable, at] = code if code >= 0 else _state(states[variable], normal)
            while reached < (place + 0.5) / length and one < count - 1:
                one += 1
                reached += weights[one]
            for gap in range(gaps - 1, -1, -1):
                variable, factor = variables[missing[gap]], factors[one, gap]
                value = design[variable % len(design), place] - pulls[one, gap]
                for later in range(gap + 1, gaps):
                    value -= factor[later] * work[later]
                work[gap] = value * factor[gap]
                completed[variable, at] = _state(states[variable], means[one, missing[gap]] + work[gap])
    return completed, last


@subkernel
def _state(states: Codes, score: float) -> int:
    point = (score + _GRID_END) * ((_GRID_POINTS - 1) / (2 * _GRID_END)) + 0.5
    return int(states[np.uint64(min(point, _GRID_POINTS - 1.0) if point > 0 else 0.0)])


@subkernel
def _condition(
    precision: Floats,
    mean: Floats,
    point: Floats,
    observed: Ints,
    missing: Ints,
    products: Floats,
    factor: Floats,
    pull: Floats,
) -> tuple[float, float]:
    """The squared distance on the observed dimensions, and half the log determinant of P_mm.

    `factor` gets the upper Cholesky factor U of P_mm, with reciprocals on its diagonal, and `pull` the
    solution v of U'v = P_mo (x_o - u_o).
    """
    for axis in range(len(products)):
        products[axis] = 0.0
    for axis in observed:
        offset, line = point[axis] - mean[axis], precision[axis]
        for other in range(len(products)):
            products[other] += offset * line[other]
    distance, determinant, size = 0.0, 1.0, np.uint64(len(missing))
    for axis in observed:
        distance += (point[axis] - mean[axis]) * products[axis]
    for one in range(size):
        line, value = factor[one], products[missing[one]]
        for other in range(one, size):
            line[other] = precision[np.uint64(missing[one]), np.uint64(missing[other])]
        for earlier in range(one):
            above, multiple = factor[earlier], factor[earlier, one]
            value -= multiple * pull[earlier]
            for other in range(one, size):
                line[other] -= multiple * above[other]
        reciprocal = 1 / np.sqrt(line[one])
        for other in range(one, size):
            line[other] *= reciprocal
        line[one], pull[one] = reciprocal, value * reciprocal
        determinant, distance = determinant / reciprocal, distance - pull[one] ** 2
    return distance, np.log(determinant)
