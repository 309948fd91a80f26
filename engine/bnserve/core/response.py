"""How the default model for a number ties it to the features."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bnserve.core.density import Density, is_sound_density
from bnserve.core.kernels import Floats, is_finite

# Ranks and cells are bytes. No rank exceeds the last cut.
NO_CUT, MAX_DEPTH = 255, 8
# All is in standard deviations. Far larger numbers would overflow as they are summed and squared.
_LARGEST = 1e6


@dataclass(frozen=True, eq=False)
class Steps:
    """A sum of small tables, each over a few features that are cut in two.

    `cuts[step, level]` is a feature's position and a rank. Bit `level` of a row's cell in `tables[step]` is
    set if the row's rank exceeds that.
    """

    cuts: Floats
    tables: Floats


@dataclass(frozen=True, eq=False)
class Surface:
    """The target's location and log spread, as functions of a whole row.

    `effects` and `ranks` have an entry for each state of each feature, end to end. The location is the sum
    of the row's effects and of its `location` steps. The `spread` has the location as one more feature.
    """

    effects: Floats
    ranks: Floats
    location: Steps
    spread: Steps


@dataclass(frozen=True, eq=False)
class Calibration:
    """Holds for a row whose gaps leave the share `unknown` of the location's variance.

    `weight` is the density's in the answer. `curve` maps chances, evenly from 0 to 1, to the true ones.
    """

    unknown: float
    weight: float
    curve: Floats


@dataclass(frozen=True, eq=False)
class Response:
    """P(target <= cut k | whole row) = F((thresholds[k] - location) / spread), by the `surfaces`' mean.

    The `density` has one dimension for each of some `features`, and the target last. Gaps are summed out
    under it, and it gives a second opinion.
    """

    features: tuple[str, ...]
    thresholds: Floats
    surfaces: tuple[Surface, ...]
    density: Density
    calibrations: tuple[Calibration, ...]

    @property
    def cells(self) -> int:
        tables = sum(one.location.tables.size + one.spread.tables.size for one in self.surfaces)
        return tables + sum(one.effects.size for one in self.surfaces) + self.density.cells


def is_sound_response(response: Response, states: Mapping[str, int]) -> bool:
    """`states` has the number of states of each of the model's features, and then of its target."""
    *features, target = states
    surfaces, calibrations = response.surfaces, response.calibrations
    width, knots = sum(states[name] for name in features), [one.unknown for one in calibrations]
    return bool(
        features
        and response.features == tuple(features)
        and is_finite(response.thresholds, (states[target] - 1,))
        and np.all(np.diff(response.thresholds) >= 0)
        and surfaces
        and all(_is_moderate(one.effects, (width,)) and is_finite(one.ranks, (width,)) for one in surfaces)
        and all(0 <= one.ranks.min() <= one.ranks.max() <= NO_CUT for one in surfaces)
        and _are_sound([one.location for one in surfaces], len(features))
        and _are_sound([one.spread for one in surfaces], len(features) + 1)
        and _is_sound_density(response.density, states)
        and knots[:1] + knots[-1:] == [0, 1]
        and all(lower < higher for lower, higher in pairwise(knots))
        and all(_is_sound_calibration(one, calibrations[0].curve.size) for one in calibrations)
    )


def _are_sound(stacks: list[Steps], inputs: int) -> bool:
    if any(one.cuts.ndim != 3 for one in stacks):
        return False
    depth = stacks[0].cuts.shape[1]
    return depth <= MAX_DEPTH and all(
        one.cuts.shape[1:] == (depth, 2)
        and _is_moderate(one.tables, (len(one.cuts), 2**depth))
        and np.all((one.cuts >= 0) & (one.cuts <= (inputs - 1, NO_CUT)))
        for one in stacks
    )


def _is_sound_density(density: Density, states: Mapping[str, int]) -> bool:
    if not is_sound_density(density, 1, states):
        return False
    count, width = density.means.shape
    return bool(
        list(density.scores)[-1] == list(states)[-1]
        and all(_is_moderate(table, (states[name], 1)) for name, table in density.scores.items())
        and _is_moderate(density.means, (count, width))
        and _is_moderate(density.scales, (count, width, width))
        and abs(density.weights.sum() - 1) < 1e-6
        and density.degrees_of_freedom >= 1
    )


def _is_moderate(values: Floats, shape: tuple[int, ...]) -> bool:
    return values.shape == shape and bool((abs(values) <= _LARGEST).all())


def _is_sound_calibration(calibration: Calibration, points: int) -> bool:
    curve = calibration.curve
    return bool(
        0 <= calibration.weight <= 1
        and is_finite(curve, (points,))
        and (curve[0], curve[-1]) == (0, 1)
        and np.all(np.diff(curve) >= 0)
    )
