"""Nodes whose table follows from a short rule: deterministic nodes, noisy-OR and noisy-MAX.

Inference uses the full table. The rule is kept beside it so that an export can be as short as its source.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bnserve.core.kernels import Floats


@dataclass(frozen=True, eq=False)
class Gate:
    """Without `causes` the node is deterministic. With them it is a noisy-MAX, or a noisy-OR of two states.

    `causes[cause, state]` is the chance that one cause, on its own, brings a state about. The causes are each
    state of each parent in turn, and last the leak. The node takes the strongest state that any cause brings
    about. Its states go from the strongest to the absent one, or the other way if they are `rising`.
    """

    causes: Floats | None = None
    rising: bool = False

    def by_parent(self, sizes: Sequence[int]) -> list[Floats]:
        """The causes of each parent, given their numbers of states, and then the leak as one row."""
        assert self.causes is not None
        return np.split(self.causes, np.cumsum(sizes, dtype=int))


def noisy_max_table(gate: Gate, sizes: Sequence[int]) -> Floats:
    """The node takes a given state or a weaker one only if every cause does, and those chances multiply.

    The table is the difference between neighbouring products (Díez 1993).
    """
    strongest_first = slice(None, None, -1 if gate.rising else 1)
    tails = [rows[:, strongest_first][:, ::-1].cumsum(axis=1)[:, ::-1] for rows in gate.by_parent(sizes)]
    *parents, leak = (rows / rows[:, :1] for rows in tails)
    product = leak[0]
    for rows in parents:
        product = product[..., np.newaxis, :] * rows
    return np.ascontiguousarray(np.abs(np.diff(product, append=0))[..., strongest_first])


def gives(gate: Gate, table: Floats) -> bool:
    """Whether the table still follows the rule. After a refit or an edit it does not."""
    *sizes, states = table.shape
    if gate.causes is None:
        return bool((table.max(axis=-1) == 1).all())
    if gate.causes.shape != (sum(sizes) + 1, states) or not gate.causes.min() >= 0:
        return False
    if not np.abs(gate.causes.sum(axis=1) - 1).max() < 1e-9:
        return False
    return bool(np.abs(noisy_max_table(gate, sizes) - table).max() < 1e-12)
