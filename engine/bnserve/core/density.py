"""A smooth distribution over the states of some variables."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bnserve.core.kernels import Floats, is_finite

MAX_DIMENSIONS = 256


@dataclass(frozen=True, eq=False)
class Density:
    """The features of each class as a mixture of multivariate t distributions, which gives smooth effects.

    `scores[name][state, dimension]` turns a feature's state into numbers, and the dimensions of all the
    features lie end to end. Component `k` belongs to the class `classes[k]`, and has the share `weights[k]`
    of all rows, the centre `means[k]` and the scale matrix `scales[k]`. A single matrix is shared by all.
    """

    scores: Mapping[str, Floats]
    classes: tuple[int, ...]
    weights: Floats
    means: Floats
    scales: Floats
    degrees_of_freedom: float

    @property
    def cells(self) -> int:
        return self.weights.size + self.means.size + self.scales.size


def is_sound_density(density: Density, classes: int, states: Mapping[str, int]) -> bool:
    tables, count = density.scores, len(density.classes)
    if not all(is_finite(table, (states.get(name, -1), *table.shape[-1:])) for name, table in tables.items()):
        return False
    width = sum(table.shape[1] for table in tables.values())
    return bool(
        0 < width <= MAX_DIMENSIONS
        and set(density.classes) == set(range(classes))
        and is_finite(density.weights, (count,))
        and density.weights.min() > 0
        and is_finite(density.means, (count, width))
        and any(is_finite(density.scales, (matrices, width, width)) for matrices in (1, count))
        and np.allclose(density.scales, density.scales.mT)
        and np.linalg.eigvalsh(density.scales).min() > 1e-9
        and 0 < density.degrees_of_freedom < np.inf
    )
