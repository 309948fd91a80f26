"""One network of a model, as a distribution over the model's own variables and states."""

from dataclasses import replace

import numpy as np

from bnserve.core.kernels import Codes, Floats, starts_of
from bnserve.core.model import Model, state_map
from bnserve.core.network import Network
from bnserve.inference.evidence import Columns, Evidence
from bnserve.inference.solver import Marginals, Solver

_BLOCK_CELLS = 2**20


class MemberSolver:
    """Nodes are the model's variables; one that the network leaves out is a node with a single state.

    A node's state is a bin of one or more of the variable's states, and each of those has a share of it.
    `_bins` and `_log_shares` have an entry for each state of each variable, end to end.
    """

    def __init__(self, model: Model, network: Network, every_state: Columns) -> None:
        count = len(model.variables)
        positions = [model.index[variable.name] for variable in network.variables]
        sizes, tables = [1] * count, [np.ones(1)] * count
        parents: list[tuple[int, ...]] = [()] * count
        self._all = every_state
        self._bins = np.zeros(every_state.width, np.int16)
        for node, position in enumerate(positions):
            sizes[position], tables[position] = network.sizes[node], network.tables[node]
            parents[position] = tuple(positions[parent] for parent in network.parents[node])
            self._bins[every_state.span(position)] = state_map(
                model.variables[position], network.variables[node]
            )
        self.solver = Solver(sizes, parents, tables)
        self._coarse = [node for node in range(count) if sizes[node] < every_state.sizes[node]]
        self._bin_starts = starts_of(sizes)
        self._flat_bins = self._bins + np.repeat(self._bin_starts[:-1], every_state.sizes)
        self._firsts = np.flatnonzero(np.diff(self._flat_bins, prepend=-1))
        shares = np.ones(every_state.width)
        for node in self._coarse:
            shares[every_state.span(node)] = model.shares[model.variables[node].name]
        self._log_shares = np.log(shares / np.bincount(self._flat_bins, shares)[self._flat_bins])

    def marginals(self, evidence: Evidence, targets: Columns | None = None) -> Marginals:
        if not self._coarse:
            return self.solver.marginals(evidence, targets)
        binned, log_shares = self.binned(evidence)
        if targets is None:
            found = self.solver.marginals(binned)
            return replace(found, log_evidence=found.log_evidence + log_shares)
        columns = Columns.of(self.solver.tree.sizes, targets.nodes)
        found = self.solver.marginals(binned, columns)
        owners, states = targets.owners, targets.states
        flat = self._all.at[owners] + states
        sources, codes = columns.at[owners] + self._bins[flat], evidence.codes[owners].T
        shares = np.where(codes < 0, np.exp(self._log_shares[flat]), codes == states)
        for node, logs in evidence.log_likelihoods.items():
            if targets.at[node] >= 0:
                free = evidence.codes[node] < 0
                shares[free, targets.span(node)] = self._shares_given(node, logs[free])
        errors = found.errors and replace(
            found.errors, posteriors=found.errors.posteriors[:, sources] * shares
        )
        return Marginals(found.log_evidence + log_shares, found.posteriors[:, sources] * shares, errors)

    def draw(self, case: Evidence, count: int, random: np.random.Generator) -> tuple[Codes, float | None]:
        states, effective = self.solver.draw(self.binned(case)[0], count, random)
        if not self._coarse:
            return states, effective
        shares = np.exp(self._log_shares)
        for node, logs in case.log_likelihoods.items():
            shares[self._all.span(node)] = self._shares_given(node, logs)[0]
        # The states lie on one line, each as long as its share; a draw is a point within its bin.
        ends = shares.cumsum()
        edges = np.append(0.0, ends)[np.append(self._firsts, len(ends))]
        free = np.array([node for node in self._coarse if case.codes[node, 0] < 0], np.int64)
        for nodes in np.array_split(free, 1 + len(free) * count // _BLOCK_CELLS):
            bins = self._bin_starts[nodes, np.newaxis] + states[nodes]
            low, high = edges[bins], edges[bins + 1]
            points = np.minimum(random.uniform(low, high), np.nextafter(high, 0))
            states[nodes] = np.searchsorted(ends, points, side="right") - self._all.at[nodes, np.newaxis]
        return np.where(case.codes < 0, states, case.codes), effective

    def maxima(self, codes: Codes, case: Evidence) -> tuple[Floats, Codes]:
        """As `Solver.maxima`, for rows that each add to the evidence of one case."""
        if not self._coarse:
            return self.solver.maxima(case.with_codes(codes))
        scores = self._log_shares.copy()
        for node, logs in case.log_likelihoods.items():
            scores[self._all.span(node)] += logs[0]
        # Whatever the other nodes are, a bin's best state is the same: the one of highest score.
        tops = np.maximum.reduceat(scores, self._firsts)
        winners = np.maximum.reduceat((scores == tops[self._flat_bins]) * self._all.states, self._firsts)
        free, flat, starts = codes < 0, self._all.at[:, np.newaxis] + codes, self._bin_starts
        likelihoods = {
            node: np.where(free[node, :, np.newaxis], tops[starts[node] : starts[node + 1]], 0.0)
            for node in np.flatnonzero(free.any(axis=1)).tolist()
        }
        best, bins = self.solver.maxima(Evidence(np.where(free, codes, self._bins[flat]), likelihoods))
        best += np.where(free, 0.0, scores[flat]).sum(axis=0)
        return best, np.where(free, winners[starts[:-1, np.newaxis] + bins], codes).astype(np.int16)

    def binned(self, evidence: Evidence) -> tuple[Evidence, Floats]:
        """The evidence on the network's own states, and for each row the log of the share that is left."""
        free = evidence.codes < 0
        flat = self._all.at[:, np.newaxis] + evidence.codes
        log_shares = np.where(free, 0.0, self._log_shares[flat]).sum(axis=0)
        likelihoods = {}
        for node, logs in evidence.log_likelihoods.items():
            informed = logs.any(axis=1) & free[node]
            likelihoods[node] = np.where(informed[:, np.newaxis], self._bin_sums(node, logs), 0.0)
            log_shares += np.where(free[node], 0.0, logs[np.arange(len(logs)), evidence.codes[node]])
        return Evidence(np.where(free, evidence.codes, self._bins[flat]), likelihoods), log_shares

    def _bin_sums(self, node: int, logs: Floats) -> Floats:
        span = self._all.span(node)
        firsts = self._firsts[self._bin_starts[node] : self._bin_starts[node + 1]] - span.start
        return np.logaddexp.reduceat(logs + self._log_shares[span], firsts, axis=1)

    def _shares_given(self, node: int, logs: Floats) -> Floats:
        span, sums = self._all.span(node), self._bin_sums(node, logs)
        sums[sums == -np.inf] = 0
        return np.exp(logs + self._log_shares[span] - sums[:, self._bins[span]])
