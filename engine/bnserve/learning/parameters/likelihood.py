"""What EM and gradient ascent both climb: the log-likelihood of rows with gaps, plus a Dirichlet prior."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod

import numpy as np

from bnserve.core.kernels import UNOBSERVED, Codes, Floats, Ints
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.junction_tree import JunctionTree, count_steps, expected_counts, pack_tables
from bnserve.inference.exact.propagation import COUNTS
from bnserve.learning.control import Control

_STEPS_A_BLOCK = 3e7
_PROBED_ROWS = 200


class Cells:
    """A network's tables as one flat array. A context is one row of one table."""

    def __init__(self, tree: JunctionTree) -> None:
        self.tree = tree
        self._shapes = [tree.shape(node) for node in range(len(tree.sizes))]
        self._spans = list(pairwise(tree.graph.table_starts.tolist()))
        self._widths = np.repeat(tree.sizes, [prod(shape[:-1]) for shape in self._shapes])
        self._starts = np.cumsum(self._widths) - self._widths

    def tables(self, cells: Floats) -> list[Floats]:
        return [cells[a:b].reshape(shape) for (a, b), shape in zip(self._spans, self._shapes, strict=True)]

    def by_node(self, values: Sequence[float]) -> Floats:
        """A value for each node, repeated for all its cells."""
        return np.repeat(np.array(values, np.float64), np.diff(self.tree.graph.table_starts))

    def totals(self, cells: Floats, how: np.ufunc = np.add) -> Floats:
        """For each cell, the sum over its context."""
        return np.repeat(how.reduceat(cells, self._starts), self._widths)

    def normalised(self, cells: Floats) -> Floats:
        return cells / self.totals(cells)


class Likelihood:
    """`codes[node, row]` is int16, UNOBSERVED for a gap. `prior` holds a positive count for each cell."""

    def __init__(self, cells: Cells, codes: Codes, prior: Floats) -> None:
        self.cells, self.prior, self.rows = cells, prior, codes.shape[1]
        whole = (codes != UNOBSERVED).all(axis=0)
        self._counted = count_whole_families(cells.tree, codes[:, whole])
        self._codes, self._weights = _collapsed(codes[:, ~whole])
        self.distinct_rows = distinct = len(self._weights)
        probed = Evidence(self._codes[:, :: max(distinct // _PROBED_ROWS, 1)])
        tables = pack_tables(cells.tree, cells.tables(prior))
        row_steps = count_steps(cells.tree, tables, probed, job=COUNTS).mean() if distinct else 0.0
        self.steps = float(row_steps * distinct)
        block = max(int(max(_STEPS_A_BLOCK, 20 * len(prior)) / max(row_steps, 1)), 1)
        self._blocks = [slice(first, first + block) for first in range(0, distinct, block)]

    def evaluate(self, chances: Floats, control: Control) -> tuple[float, Floats]:
        """The objective for these tables, and the expected counts with the prior's added."""
        tables, counts = self.cells.tables(chances), self._counted + self.prior
        objective = float((counts * np.log(chances)).sum())

        def expect(block: slice) -> tuple[float, Floats]:
            control.report(0.0)
            weights = self._weights[block]
            found, logs = expected_counts(self.cells.tree, tables, self._codes[:, block], weights)
            return float((logs * weights).sum()), np.concatenate(found, axis=None)

        for first in range(0, len(self._blocks), control.threads):
            for log_likelihood, found in control.map(expect, self._blocks[first : first + control.threads]):
                objective += log_likelihood
                counts += found
        return objective, counts


def count_whole_families(tree: JunctionTree, codes: Codes) -> Floats:
    """Each cell's count, from the rows that have all of its family."""
    counts = []
    for node, parents in enumerate(tree.parents):
        family = codes[[*parents, node]]
        cells: Ints = np.ravel_multi_index(family[:, (family != UNOBSERVED).all(axis=0)], tree.shape(node))  # type: ignore[assignment]
        counts.append(np.bincount(cells, minlength=prod(tree.shape(node))))
    return np.concatenate(counts, dtype=np.float64)


def _collapsed(codes: Codes) -> tuple[Codes, Floats]:
    """The distinct rows, and how often each occurs."""
    rows = np.ascontiguousarray(codes.T).view(f"V{len(codes) * codes.itemsize}").ravel()
    _, firsts, counts = np.unique(rows, return_index=True, return_counts=True)
    return codes.take(firsts, axis=1), counts.astype(np.float64)
