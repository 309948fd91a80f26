"""How a model of several networks, and of smooth densities, makes one class posterior of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from bnserve.core.density import Density, is_sound_density
from bnserve.core.kernels import Floats, is_finite
from bnserve.core.response import Response
from bnserve.errors import BnserveError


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

    With a `response`, the target is a number whose posterior that alone gives, and no exponent counts.
    """

    exponents: Floats
    bias: Floats
    densities: tuple[Density, ...] = ()
    partial: tuple[Blend, ...] = ()
    information: Mapping[str, float] = field(default_factory=dict)
    response: Response | None = None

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
        and all(is_sound_density(density, classes, states) for density in pooling.densities)
    ):
        raise BnserveError("The model's pooling does not fit its classes and networks.")
