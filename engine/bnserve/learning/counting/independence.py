"""The G test of conditional independence.

G is twice the log-likelihood that a table of counts gains when two of its axes may depend on each other. If
they do not, it follows the chi-square distribution, though too highly where counts are sparse: Williams
(1976) gives the correction. Each stratum, which is one joint state of the other axes, adds its own G and
degrees of freedom.
"""

from collections.abc import Sequence
from math import expm1, log, log1p
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from bnserve.core.kernels import Counts, kernel, subkernel
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.state_table import StateTable

# However sparse a table is, chance does not raise G's mean further above its degrees of freedom.
_MOST_INFLATION = 1.5
# The best of all places for a cut raises G about as much as this many degrees of freedom.
_FREEDOM_A_CUT = 3


class GTest(NamedTuple):
    """`gain` is the share of the node's entropy that the other removes, in percent.

    On sparse counts, chance gives a G that is `inflation` times that of the chi-square (Williams 1976).
    `cuts` is the number of one node's cuts that were placed by looking at the other.
    """

    g: float
    freedom: int
    inflation: float
    gain: float
    cuts: int = 0

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.freedom, self.g)) if self.freedom else 1.0

    @property
    def corrected_p_value(self) -> float:
        freedom = self.freedom + _FREEDOM_A_CUT * self.cuts if self.freedom else 0
        return self._replace(g=self.g / self.inflation, freedom=freedom).p_value


def g_test(data: StateTable, node: int, other: int, given: Sequence[int] = ()) -> GTest:
    """On the rows that have both nodes. A gap in one of `given` counts as a state."""
    counts = count_family(data, (*given, other, node))
    return g_test_of_counts(counts[..., : data.sizes[other], : data.sizes[node]])


def g_test_of_counts(counts: Counts) -> GTest:
    """Whether the last two axes are independent, given any others."""
    return GTest(*_g_test(np.ascontiguousarray(counts).reshape(-1, *counts.shape[-2:])))


def corrected_level(alpha: float, tests: int) -> float:
    """The level for each of some independent tests, at which any one errs with the chance `alpha`."""
    return -expm1(log1p(-alpha) / max(tests, 1))


@kernel
def _g_test(counts: Counts) -> tuple[float, int, float, float]:
    _, height, width = counts.shape
    information = entropy = by_chance = 0.0
    freedom = 0
    for stratum in range(len(counts)):
        by_row, by_column, total = np.zeros(height), np.zeros(width), 0.0
        for x in range(height):
            for y in range(width):
                count = counts[stratum, x, y]
                if count:
                    by_row[x] += count
                    by_column[y] += count
                    total += count
                    information += count * log(count)
        if total == 0:
            continue
        row_entropy, rows, row_spread = _margin(by_row, total)
        column_entropy, columns, column_spread = _margin(by_column, total)
        information += row_entropy + column_entropy - total * log(total)
        entropy += column_entropy
        own = (rows - 1) * (columns - 1)
        freedom += own
        by_chance += min(own + row_spread * column_spread / (6 * total), own * _MOST_INFLATION)
    if freedom == 0:
        return 0.0, 0, 1.0, 0.0
    information = max(information, 0.0)
    return 2 * information, freedom, by_chance / freedom, 100 * information / entropy


@subkernel
def _margin(counts: Counts, total: float) -> tuple[float, int, float]:
    """The entropy times the rows, the states that occur, and the margin's term in Williams's correction."""
    entropy, present, spread = 0.0, 0, -1.0
    for count in counts:
        if count:
            entropy += count * log(total / count)
            present += 1
            spread += total / count
    return entropy, present, spread
