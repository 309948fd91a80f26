"""Which columns of a wide table a search should look at."""

from collections.abc import Collection

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.notices import Notice
from bnserve.learning.control import Control
from bnserve.learning.counting.information import MAX_PAIRED_NODES, class_information, pair_gains
from bnserve.learning.counting.state_table import StateTable

_PAIRED_CELLS = 10**10
_FEWEST_ROWS = 500


def most_informative(
    data: StateTable, count: int, control: Control, keep: Collection[int] = ()
) -> tuple[list[int], tuple[Notice, ...]]:
    """`count` nodes that have several states, the class and `keep` among them; and a warning if more have.

    With no class, a node ranks by what it says about its closest partner.
    """
    forced = {*keep} if data.target is None else {*keep, data.target}
    others = [node for node in data.features if node not in forced]
    room = max(count - len(forced), 0)
    if len(others) <= room:
        return sorted([*forced, *others]), ()
    if data.target is None:
        nodes = sorted([*forced, *others[:MAX_PAIRED_NODES]])
        ranks = np.full(len(data.variables), -np.inf)
        ranks[nodes] = dependences(data, nodes, None, control).max(axis=1)
    else:
        ranks = class_information(data, unbiased=True)
    chosen = np.array(others)[np.argsort(-ranks[others].round(9), kind="stable")[:room]].tolist()
    warning = Notice(
        "screened_columns",
        f"The search took the {len(forced) + room:,} most informative of the {len(forced) + len(others):,} "
        "columns.",
    )
    return sorted([*forced, *chosen]), (warning,)


def dependences(data: StateTable, nodes: list[int], given: int | None, control: Control) -> Floats:
    """I(one; other | given) for each pair, less what chance would show, on as many rows as is affordable."""
    sample = data.sample(max(_PAIRED_CELLS // max(len(nodes), 1) ** 2, _FEWEST_ROWS), control.rng())
    gains = pair_gains(sample, nodes, given, control, unbiased=True)
    return np.divide(gains, sample.total, out=gains)
