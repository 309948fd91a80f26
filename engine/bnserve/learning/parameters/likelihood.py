"""What EM and gradient ascent both climb: the log-likelihood of rows with gaps, plus a Dirichlet prior."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from bnserve.core.kernels import UNOBSERVED, Codes, Flags, Floats, Ints
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.junction_tree import JunctionTree, count_steps, expected_counts, pack_tables
from bnserve.inference.exact.propagation import COUNTS
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import StateTable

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

    def by_context(self, values: Floats) -> Floats:
        """A value for each context, repeated for all its cells."""
        return np.repeat(values, self._widths)

    def reduced(self, cells: Floats, how: np.ufunc = np.add) -> Floats:
        """For each context, the sum of its cells."""
        return np.asarray(how.reduceat(cells, self._starts))

    def totals(self, cells: Floats, how: np.ufunc = np.add) -> Floats:
        """For each cell, the sum over its context."""
        return self.by_context(self.reduced(cells, how))

    def normalised(self, cells: Floats) -> Floats:
        return cells / self.totals(cells)


class Observed(NamedTuple):
    """`codes[node, row]` is int16, UNOBSERVED for a gap. `set_nodes` is as in `StateTable`."""

    codes: Codes
    weights: Floats
    set_nodes: Ints

    @classmethod
    def of(cls, codes: Codes, weights: Floats | None, set_nodes: Ints | None = None) -> "Observed":
        rows = codes.shape[1]
        weights = np.ones(rows) if weights is None else weights
        return cls(codes, weights, np.full(rows, -1) if set_nodes is None else set_nodes)

    @classmethod
    def of_states(cls, data: StateTable, nodes: list[int]) -> "Observed":
        codes = data.codes[nodes].astype(np.int16)
        codes[codes == data.sizes[nodes].astype(np.int16)[:, np.newaxis]] = UNOBSERVED
        places = np.full(len(data.variables) + 1, -1)
        places[nodes] = np.arange(len(nodes))
        return cls.of(codes, data.weights, None if data.set_nodes is None else places[data.set_nodes])

    def take(self, rows: Ints | Flags | slice) -> "Observed":
        return Observed(self.codes[:, rows], self.weights[rows], self.set_nodes[rows])

    def collapsed(self) -> "Observed":
        """The distinct rows, each with the weight of all that equal it."""
        keys = np.vstack([self.codes, self.set_nodes], dtype=np.int16, casting="same_kind")
        rows = np.ascontiguousarray(keys.T).view(f"V{len(keys) * keys.itemsize}").ravel()
        _, firsts, kinds = np.unique(rows, return_index=True, return_inverse=True)
        weights = np.bincount(kinds, self.weights).astype(np.float64)
        return Observed(self.codes.take(firsts, axis=1), weights, self.set_nodes[firsts])


class Likelihood:
    """`prior` holds a positive count for each cell. `rows` is the weight of all the rows."""

    def __init__(self, cells: Cells, observed: Observed, prior: Floats) -> None:
        self.cells, self.prior, self.rows = cells, prior, float(observed.weights.sum())
        whole = (observed.codes != UNOBSERVED).all(axis=0)
        self._counted = count_whole_families(cells.tree, observed.take(whole))
        self._partial = observed.take(~whole).collapsed()
        self.distinct_rows = distinct = len(self._partial.weights)
        probed = Evidence(self._partial.codes[:, :: max(distinct // _PROBED_ROWS, 1)])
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
            return expectation(self.cells.tree, tables, self._partial.take(block))

        for first in range(0, len(self._blocks), control.threads):
            for log_likelihood, found in control.map(expect, self._blocks[first : first + control.threads]):
                objective += log_likelihood
                counts += found
        return objective, counts


def expectation(tree: JunctionTree, tables: Sequence[Floats], observed: Observed) -> tuple[float, Floats]:
    """The rows' log-likelihood, and each cell's expected count. A row's set node has no part in either."""
    total, counts = 0.0, np.zeros(tree.graph.table_starts[-1])
    for set_node in np.unique(observed.set_nodes).tolist():
        codes, weights, _ = observed.take(observed.set_nodes == set_node)
        cut = [np.ones_like(table) if node == set_node else table for node, table in enumerate(tables)]
        found, logs = expected_counts(tree, cut, codes, weights)
        if set_node >= 0:
            found[set_node][...] = 0.0
        total += float((logs * weights).sum())
        counts += np.concatenate(found, axis=None)
    return total, counts


def count_whole_families(tree: JunctionTree, observed: Observed) -> Floats:
    """Each cell's count, from the rows that have all of its family."""
    counts = []
    for node, parents in enumerate(tree.parents):
        family = observed.codes[[*parents, node]]
        whole = (family != UNOBSERVED).all(axis=0) & (observed.set_nodes != node)
        cells: Ints = np.ravel_multi_index(family[:, whole], tree.shape(node))  # type: ignore[assignment]
        counts.append(np.bincount(cells, observed.weights[whole], prod(tree.shape(node))))
    return np.concatenate(counts, dtype=np.float64)
