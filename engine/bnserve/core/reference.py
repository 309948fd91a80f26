"""What a model's training rows looked like, as counts. Later rows are counted alike, and compared."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bnserve.core.kernels import Floats, is_finite
from bnserve.errors import BnserveError

# A feature's states fall into groups. After them come four slots for the cells that name no state.
GROUPS = 20
BELOW, ABOVE, NEW, EMPTY = range(GROUPS, GROUPS + 4)
SLOTS = GROUPS + 4
# In a relation the groups are fewer, so that a few hundred rows fill its table.
PAIR_GROUPS = 5
# Of the posterior of the predicted class.
CONFIDENCE_EDGES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
CONFIDENCE_BINS = len(CONFIDENCE_EDGES) + 1


@dataclass(frozen=True, eq=False)
class Reference:
    """Counts are scaled to the number of independent rows that they are worth.

    `groups[0]` has the group of each state of each of the `features` in turn, and `groups[1]` its group in a
    relation. `counts` is `[feature, slot]`. `pairs` are positions in `features`, and `pair_counts` is
    `[pair, group, group]`.

    The rest is from held-out rows, if there were any: `classes` counts the predicted classes, and
    `confidence` has, for each bin, the rows, the sum of their confidence, and those that were right.
    For a number, `classes` counts the means by their bins, and `errors` has the mean width of the intervals
    from 5% to 95%, and the mean absolute error.
    """

    features: tuple[str, ...]
    groups: Floats
    counts: Floats
    pairs: tuple[tuple[int, int], ...] = ()
    pair_counts: Floats | None = None
    classes: Floats | None = None
    confidence: Floats | None = None
    errors: Floats | None = None


def check_reference(reference: Reference, states: Mapping[str, int], classes: int) -> None:
    """`states` has the number of states of each of the model's variables."""
    features, pairs = reference.features, reference.pairs
    shapes = [
        (reference.groups, (2, sum(states.get(name, 0) for name in features))),
        (reference.counts, (len(features), SLOTS)),
        (reference.pair_counts, (len(pairs), PAIR_GROUPS, PAIR_GROUPS)),
        (reference.classes, (classes,)),
        (reference.confidence, (3, CONFIDENCE_BINS)),
        (reference.errors, (2,)),
    ]
    if not (
        states.keys() >= set(features)
        and all(array is None or (is_finite(array, shape) and array.min() >= 0) for array, shape in shapes)
        and np.all(reference.groups.max(axis=1) < (GROUPS, PAIR_GROUPS))
        and (reference.pair_counts is None) == (not pairs)
        and all(0 <= feature < len(features) for pair in pairs for feature in pair)
    ):
        raise BnserveError("The model's reference counts do not fit its variables.")
