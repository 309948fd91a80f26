"""What is known in each of several cases, and what is asked, in the form that inference takes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bnserve.core.kernels import UNOBSERVED, Codes, Floats, Ints


@dataclass(frozen=True, eq=False)
class Evidence:
    """`codes[node, row]` is a state or UNOBSERVED; `log_likelihoods[node][row, state]` is soft evidence."""

    codes: Codes
    log_likelihoods: Mapping[int, Floats] = field(default_factory=dict)

    @classmethod
    def empty(cls, nodes: int, rows: int = 1) -> "Evidence":
        return cls(np.full((nodes, rows), UNOBSERVED, np.int16))

    @property
    def rows(self) -> int:
        return int(self.codes.shape[1])

    def take(self, rows: Ints | list[int]) -> "Evidence":
        """A copy of some rows, which may repeat."""
        return Evidence(
            self.codes.take(rows, axis=1), {node: logs[rows] for node, logs in self.log_likelihoods.items()}
        )

    def with_codes(self, codes: Codes) -> "Evidence":
        """Other rows, each with the likelihoods of this one's first."""
        rows = np.zeros(codes.shape[1], np.int64)
        return Evidence(codes, {node: logs[rows] for node, logs in self.log_likelihoods.items()})

    def without(self, node: int) -> "Evidence":
        codes = self.codes.copy()
        codes[node] = UNOBSERVED
        return Evidence(codes, {other: logs for other, logs in self.log_likelihoods.items() if other != node})

    def certain(self) -> "Evidence":
        """Without the likelihoods, but for those that leave a single state, which count as observing it."""
        codes = self.codes.copy()
        for node, logs in self.log_likelihoods.items():
            settled = (np.isfinite(logs).sum(axis=1) == 1) & (codes[node] < 0)
            codes[node, settled] = logs[settled].argmax(axis=1)
        return Evidence(codes)

    def informed(self, row: int) -> list[int]:
        """The nodes that have evidence of either kind in a row."""
        soft = [node for node, logs in self.log_likelihoods.items() if logs[row].any()]
        return sorted({*np.flatnonzero(self.codes[:, row] >= 0).tolist(), *soft})


@dataclass(frozen=True, eq=False)
class Columns:
    """Where some nodes' states lie side by side in an array's columns. `at[node]` is -1 for the others."""

    sizes: tuple[int, ...]
    nodes: tuple[int, ...]
    at: Ints
    width: int

    @classmethod
    def of(cls, sizes: tuple[int, ...], nodes: Iterable[int]) -> "Columns":
        nodes = tuple(nodes)
        at, width = np.full(len(sizes), -1), 0
        for node in nodes:
            at[node] = width
            width += sizes[node]
        return cls(sizes, nodes, at, width)

    def span(self, node: int) -> slice:
        return slice(self.at[node], self.at[node] + self.sizes[node])

    @cached_property
    def owners(self) -> Ints:
        """Each column's node."""
        return np.repeat(np.array(self.nodes, np.int64), [self.sizes[node] for node in self.nodes])

    @cached_property
    def states(self) -> Ints:
        """Each column's state."""
        return np.arange(self.width) - self.at[self.owners]
