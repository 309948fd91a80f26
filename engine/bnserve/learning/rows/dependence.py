"""How much less rows are worth as evidence because they come in groups.

Three visits of one patient are not three patients. Tests, cuts and smoothing all go by counts, and would take
the visits' agreement for proof. So the counts are divided by the design effect, which for the relation of two
columns is 1 + (m - 1) r s: m is the size of a group, and r and s are the columns' correlations within groups
(Moulton 1990). It is 1 if either varies freely in a group, and m for copies.
"""

from collections.abc import Sequence
from statistics import median

import numpy as np

from bnserve.core.kernels import Codes, Floats, Ints

_MOST_COLUMNS = 12


def design_effect(
    features: Sequence[Codes], labels: Codes | None, rows: Ints, groups: Ints, weights: Floats
) -> float:
    """For a typical feature and the class or, with no `labels`, for two features.

    `groups` and `weights` have a value for each of the `rows`.
    """
    size = (np.bincount(groups, weights) ** 2).sum() / weights.sum()
    if size <= 1 or not features:
        return 1.0

    def correlation(codes: Codes) -> float:
        """Of being below the median: how far its variance by groups exceeds that by rows."""
        shares_below = np.bincount(codes - codes.min(), weights).cumsum() / weights.sum()
        cut = np.abs(shares_below - 0.5).argmin()
        residuals = (codes - codes.min() <= cut) - shares_below[cut]
        by_rows, by_groups = weights @ residuals**2, (np.bincount(groups, weights * residuals) ** 2).sum()
        return float(np.clip((by_groups / by_rows - 1) / (size - 1), 0, 1)) if by_rows > 1e-9 else 0.0

    some = features[:: len(features) // _MOST_COLUMNS + 1]
    of_features = median(correlation(codes[rows].astype(np.int64)) for codes in some)
    of_class = of_features if labels is None else correlation(labels[rows].astype(np.int64))
    return float(1 + (size - 1) * of_features * of_class)
