"""The variance that a network's answers owe to the finite counts behind its tables.

Each row of a table has a Dirichlet distribution, with counts a that add up to n. If g are the derivatives of
an answer's log odds by the logs of the row's entries, the row adds

    sum(g^2 / a) - sum(g)^2 / n

to their variance (Van Allen, Greiner and Hooper 2001). The slow twin, in the tests, takes the derivatives
from the whole joint table.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from bnserve.core.kernels import UNOBSERVED, Codes, Floats, kernel, subkernel
from bnserve.core.model import Member, Model, state_map
from bnserve.core.network import Network
from bnserve.core.pooling import Pooling
from bnserve.inference.classify.class_scores import ClassScorer
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.derivatives import family_posteriors
from bnserve.inference.exact.junction_tree import check_steps
from bnserve.inference.exact.propagation import Graph
from bnserve.inference.members import MemberSolver

# Added to every count. One near zero would allow for far more cases than could have been missed.
SPARE_COUNT = 0.02
# Smoothing pulls a row towards coarser tables, and harder where there is much data. Its counts do not show
# that error, so a row that rests on n cases is taken for n^2 / (n + borrowed).
_FEWEST_BORROWED, _MOST_BORROWED = 5.0, 100.0
_BLOCK_CELLS = 2**19


def dirichlet_counts(network: Network) -> list[Floats]:
    """Shaped like the tables."""
    assert network.experience is not None
    ends = np.cumsum([table.size // table.shape[-1] for table in network.tables])
    borrowed = min(_FEWEST_BORROWED + training_rows(network) ** 0.5, _MOST_BORROWED)
    seen = network.experience**2 / (network.experience + borrowed)
    return [
        table * cases.reshape(*table.shape[:-1], 1) + SPARE_COUNT
        for table, cases in zip(network.tables, np.split(seen, ends[:-1]), strict=True)
    ]


def training_rows(network: Network) -> float:
    """About how many rows it has counted: all that a node without parents rests on."""
    assert network.experience is not None
    return float(network.experience.max())


class CountingNoise:
    """For any node and evidence, from the junction tree. Nodes are the model's variables.

    The member has had the arcs into the `settings` cut, so their tables add nothing.
    """

    def __init__(
        self, model: Model, network: Network, member: MemberSolver, settings: Collection[int]
    ) -> None:
        self._member, self._tree = member, member.solver.tree
        by_name = dict(zip(network.index, dirichlet_counts(network), strict=True))
        counts = [by_name.get(name, np.ones(1)) for name in model.index]
        for node in settings:
            counts[node] = np.full(self._tree.shape(node), np.inf)
        self._bins, self._share_counts, rows = {}, {}, training_rows(network)
        for node, (name, fine) in enumerate(zip(model.index, model.variables, strict=True)):
            if self._tree.sizes[node] < len(fine.states):
                own = network.index.get(name)
                bins = (
                    np.zeros(len(fine.states), np.int64)
                    if own is None
                    else state_map(fine, network.variables[own])
                )
                self._bins[node], self._share_counts[node] = bins, rows * model.shares[name] + SPARE_COUNT
        self._inverses = 1 / np.concatenate(counts, axis=None)
        totals = [np.broadcast_to(own.sum(axis=-1, keepdims=True), own.shape) for own in counts]
        self._inverse_totals = 1 / np.concatenate(totals, axis=None)

    def variances(self, evidence: Evidence, node: int) -> Floats:
        """Those of the log odds of an unobserved variable's states, as `[row, state]`."""
        posteriors, variances = self._of_own_states(evidence, node)
        if node not in self._bins:
            return variances
        # The network joins some states, and fixed shares divide them. Those were counted too.
        bins, counts = self._bins[node], self._share_counts[node]
        totals = np.bincount(bins, counts)[bins]
        of_bins = posteriors[:, bins]
        of_logs = (1 - of_bins) ** 2 * variances[:, bins] + 1 / counts - 1 / totals
        return np.asarray(of_logs / np.maximum(1 - of_bins * counts / totals, 1e-12) ** 2)

    def _of_own_states(self, evidence: Evidence, node: int) -> tuple[Floats, Floats]:
        """The posteriors of the node's states in this network, and the variances of their log odds."""
        tree, tables = self._tree, self._member.solver.tables
        states, cells = tree.sizes[node], len(self._inverses)
        check_steps(evidence.rows * states * cells / 8)  # Clearing a cell is a small part of a step.
        binned = self._member.binned(evidence)[0] if self._bins else evidence
        posteriors, variances = np.empty((2, evidence.rows, states))
        step = max(1, _BLOCK_CELLS // (states * cells))
        for first in range(0, evidence.rows, step):
            rows = np.arange(first, min(first + step, evidence.rows))
            given, block = binned.take(rows.repeat(states)), slice(first, first + step)
            given.codes[node].reshape(-1, states)[:] = np.arange(states)
            log_joint, families = family_posteriors(tree, tables, given)
            given.codes[node] = UNOBSERVED
            _sum_variances(
                tree.graph, self._inverses, self._inverse_totals, given.codes, log_joint, families,
                posteriors[block], variances[block],
            )  # fmt: skip
        return posteriors, variances


class BlanketNoise:
    """The same for the class, by look-ups alone, where its Markov blanket is observed in every network.

    Each class then uses one entry of each table that has it, and the variances of their logs add up just as
    the logs do. So the scorer of the classes adds them, given tables that hold their exponentials.
    """

    def __init__(self, model: Model, members: Sequence[Member]) -> None:
        assert model.target is not None
        noisy = tuple(replace(one, network=_of_variances(one.network, model.target)) for one in members)
        # Under a pooling, a model's features are those of all its networks.
        pooling = Pooling(np.ones(len(members)), np.zeros(len(model.labels)))
        self._model = replace(model, members=noisy, columns=(), pooling=pooling)
        self._weights = np.array([member.weight for member in members])
        places = {name: place for place, name in enumerate(model.features)}
        self._has_hidden = not places.keys() >= set(self._model.features)
        self._blanket = np.array([places.get(name, 0) for name in self._model.features], np.int64)

    def variances(self, codes: Codes, posteriors: Floats) -> Floats:
        """`variances[row, class]` of the log odds. They are NaN for a row that lacks some of the blanket."""
        variances = np.full(posteriors.shape, np.nan)
        if not self._has_hidden:
            blanket = codes.take(self._blanket, axis=0)
            of_logs = self._scorer.log_joint(np.maximum(blanket, 0))
            _against_the_rest(of_logs, self._weights, blanket, posteriors, variances)
        return variances

    @cached_property
    def _scorer(self) -> ClassScorer:
        return ClassScorer(self._model)


def _of_variances(network: Network, target: str) -> Network:
    """A table without the class cancels from its odds, so it gives way to one that adds nothing."""
    class_node, parents, tables = network.index[target], [], []
    for node, counts in enumerate(dirichlet_counts(network)):
        has_class = class_node in (*network.parents[node], node)
        # The classes share the total of their own table's row, so that cancels too.
        variances = 1 / counts - (node != class_node) / counts.sum(axis=-1, keepdims=True)
        parents.append(network.parents[node] if has_class else ())
        tables.append(np.exp(variances) if has_class else np.ones(network.sizes[node]))
    return Network(network.variables, tuple(parents), tuple(tables))


@kernel
def _against_the_rest(
    of_logs: Floats, weights: Floats, blanket: Codes, posteriors: Floats, variances: Floats
) -> None:
    """From the independent variances of each log P(class, evidence), `of_logs[member, row, class]`."""
    rows, classes = posteriors.shape
    lowest, own = np.zeros(rows, np.int16), np.empty(classes)
    for feature in range(len(blanket)):
        for row in range(rows):
            lowest[row] = min(lowest[row], blanket[feature, row])
    for row in range(rows):
        if lowest[row] < 0:
            continue
        top, others, of_others = _likeliest(posteriors, row), 1e-150, 0.0
        for label in range(classes):
            own[label] = 0.0
            for member in range(len(weights)):
                own[label] += weights[member] * of_logs[member, row, label]
            if label != top:
                others += posteriors[row, label]
                of_others += posteriors[row, label] ** 2 * own[label]
        # The likeliest class is kept apart, as taking it from a total could leave only rounding errors.
        of_all = of_others + posteriors[row, top] ** 2 * own[top]
        for label in range(classes):
            share = posteriors[row, label]
            rest = (
                of_others / others**2 if label == top else (of_all - share**2 * own[label]) / (1 - share) ** 2
            )
            variances[row, label] = own[label] + rest


@kernel
def _sum_variances(
    graph: Graph,
    inverses: Floats,  # [cell] 1 / a
    inverse_totals: Floats,  # [cell] 1 / n
    codes: Codes,  # [node, row x state]
    log_joint: Floats,  # [row x state]
    families: Floats,  # [row x state, cell] the derivatives of `log_joint`
    posteriors: Floats,
    variances: Floats,
) -> None:
    """A state's log odds have its own derivatives, less the mean of the other states' by their posteriors."""
    rows, states = posteriors.shape
    contexts, sums = np.empty(len(inverses), np.uint64), np.empty(states)
    shares, factors = np.empty(states), np.empty(states)
    for row in range(rows):
        first = row * states
        _normalise(log_joint, first, posteriors, row)
        top, others = _likeliest(posteriors, row), 1e-300
        for state in range(states):
            others += posteriors[row, state] * (state != top)
        # The likeliest state is kept apart, as taking it from a mean of all could leave only rounding errors.
        for state in range(states):
            shares[state] = posteriors[row, state] * (state != top) / others
            factors[state], variances[row, state] = 1 / (1 - posteriors[row, state]), 0.0
        slopes, of_top = families[first : first + states], 0.0
        for node in range(len(graph.sizes)):
            seen = codes[node, first]
            low, high = (seen, seen + 1) if seen >= 0 else (0, graph.sizes[node])
            for place in range(_list_contexts(graph, codes, node, first, contexts)):
                start, sum_of_top = contexts[place], 0.0
                for state in range(states):
                    sums[state] = 0.0
                for cell in range(start + np.uint64(low), start + np.uint64(high)):
                    of_others = 0.0
                    for state in range(np.uint64(states)):
                        of_others += shares[state] * slopes[state, cell]
                    lead = slopes[np.uint64(top), cell] - of_others
                    sum_of_top += lead
                    of_top += lead**2 * inverses[cell]
                    # Two states have the same log odds, but for the sign.
                    for state in range(np.uint64(states if states > 2 else 0)):
                        slope = (slopes[state, cell] - of_others - (1 - others) * lead) * factors[state]
                        sums[state] += slope
                        variances[row, state] += slope**2 * inverses[cell]
                of_top -= sum_of_top**2 * inverse_totals[start]
                for state in range(states if states > 2 else 0):
                    variances[row, state] -= sums[state] ** 2 * inverse_totals[start]
        for state in range(states):
            if state == top or states == 2:
                variances[row, state] = of_top


@subkernel
def _list_contexts(graph: Graph, codes: Codes, node: int, column: int, contexts: Codes) -> int:
    """List the first cell of each row of the node's table that agrees with the evidence. Gives how many."""
    contexts[0], count, stride = graph.table_starts[node], 1, graph.sizes[node]
    for place in range(graph.family_starts[node + 1] - 2, graph.family_starts[node] - 1, -1):
        parent = graph.family_nodes[place]
        size, seen = graph.sizes[parent], codes[parent, column]
        if seen >= 0:
            for at in range(count):
                contexts[at] += np.uint64(seen * stride)
        else:
            for at in range(count * (size - 1)):
                contexts[at + count] = contexts[at] + np.uint64(stride)
            count *= size
        stride *= size
    return count


@subkernel
def _normalise(log_joint: Floats, first: int, posteriors: Floats, row: int) -> None:
    states, highest, total = posteriors.shape[1], -np.inf, 0.0
    for state in range(states):
        highest = max(highest, log_joint[first + state])
    for state in range(states):
        posteriors[row, state] = np.exp(log_joint[first + state] - highest)
        total += posteriors[row, state]
    for state in range(states):
        posteriors[row, state] /= total


@subkernel
def _likeliest(posteriors: Floats, row: int) -> int:
    top = 0
    for state in range(posteriors.shape[1]):
        if posteriors[row, state] > posteriors[row, top]:
            top = state
    return top
