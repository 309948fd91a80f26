"""How a model of several networks, and of smooth densities, makes one class posterior of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.errors import BnserveError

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


@dataclass(frozen=True, eq=False)
class Blend:
    """The exponents and the bias for a row that has this share of the information `known`."""

    known: float
    exponents: Floats
    bias: Floats


@dataclass(frozen=True, eq=False)
class Pooling:
    """Makes the class posterior a product of the members' and the densities' own, with gaps summed out.

    log P(class | evidence) = bias[class] + sum of exponents[m] log P_m(class | evidence) + a constant.

    `exponents` has the members first, and then the `densities`. It and `bias` hold for whole rows. `partial`
    has blends for rows of which less is known, from none upwards, and a row's own is interpolated.
    `information` is what each feature counts for in that share.
    """

    exponents: Floats
    bias: Floats
    densities: tuple[Density, ...] = ()
    partial: tuple[Blend, ...] = ()
    information: Mapping[str, float] = field(default_factory=dict)

    @property
    def blends(self) -> tuple[Blend, ...]:
        return (*self.partial, Blend(1.0, self.exponents, self.bias))


def check_pooling(pooling: Pooling, members: int, classes: int, states: Mapping[str, int]) -> None:
    """Refuse a pooling from outside that is unsound. `states` has the number of each feature's states."""
    blends, amounts = pooling.blends, np.array([*pooling.information.values()])
    if not (
        classes > 0
        and all(is_finite(blend.bias, (classes,)) for blend in blends)
        and all(is_finite(blend.exponents, (members + len(pooling.densities),)) for blend in blends)
        and all(blend.exponents.min() >= 0 for blend in blends)
        and all(0 <= lower.known < higher.known for lower, higher in pairwise(blends))
        and np.all((amounts >= 0) & np.isfinite(amounts))
        and all(_is_sound(density, classes, states) for density in pooling.densities)
    ):
        raise BnserveError("The model's pooling does not fit its classes and networks.")


def is_finite(values: Floats, shape: tuple[int, ...]) -> bool:
    return values.shape == shape and bool(np.isfinite(values).all())


def _is_sound(density: Density, classes: int, states: Mapping[str, int]) -> bool:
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
