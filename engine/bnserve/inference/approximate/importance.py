"""Importance sampling, for cases that are too wide for the junction tree.

Nodes are drawn parents first. Each draw looks ahead to the evidence: every table that holds the node is
summed over the nodes still to come, weighed by loopy belief propagation. The weights correct for what
that leaves out, so the estimates tend to the exact answers. The idea is that of EPIS-BN (Yuan and Druzdzel
2003).
"""

from dataclasses import dataclass

import numpy as np

from bnserve.core.allowance import spend
from bnserve.core.kernels import Codes, Floats
from bnserve.core.network import topological_order
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.junction_tree import JunctionTree
from bnserve.inference.exact.propagation import Tables

TOO_RARE = (
    "The network is too densely connected for exact inference, and no sample agreed with the evidence: "
    "it is impossible, or too rare to sample."
)
FEWEST_SAMPLES = 2_000
MOST_SAMPLES = 100_000
_MOST_SAMPLE_CELLS = 2**26
_BLOCK_CELLS = 2**18
_SWEEPS = 6
# No belief is let fall to zero, so only a table's own zeros rule a state out.
_LEAST_BELIEF = 1e-4
_STEPS_PER_AXIS = 200_000


@dataclass(frozen=True, eq=False)
class Weighted:
    """`states[node, sample]`, with weights that sum to one. Nodes that were not needed have -1.

    If no sample agreed with the evidence, `log_evidence` is -inf and the rest means nothing.
    """

    states: Codes
    weights: Floats
    log_evidence: float

    @property
    def effective(self) -> float:
        """How many exact draws these are worth."""
        return float(1 / (self.weights @ self.weights))

    @property
    def log_evidence_error(self) -> float:
        return float(np.sqrt(max(1 / self.effective - 1 / len(self.weights), 0)))

    def posterior(self, node: int, size: int) -> tuple[Floats, Floats]:
        """A node's posterior and its standard errors, which are never less than one draw's worth."""
        masses = np.bincount(self.states[node], self.weights, size)
        posterior = masses / masses.sum()
        squares = np.bincount(self.states[node], self.weights**2, size)
        variance = squares * (1 - posterior) ** 2 + (squares.sum() - squares) * posterior**2
        return posterior, np.clip(np.sqrt(np.abs(variance)), min(1 / self.effective, 0.5), 0.5)


@dataclass(frozen=True, eq=False)
class _Factor:
    """A table sliced by the evidence, with its free nodes in the order of drawing."""

    nodes: tuple[int, ...]
    values: Floats


def sampling_steps(tree: JunctionTree, samples: int) -> float:
    """About what one case costs, in the junction tree's steps."""
    graph = tree.graph
    states = int(graph.sizes[graph.family_nodes].sum())
    setup = _STEPS_PER_AXIS * len(graph.family_nodes) + 10 * _SWEEPS * int(graph.table_starts[-1])
    return float(setup + 6 * samples * states)


def affordable_samples(tree: JunctionTree, steps: float) -> int:
    each = sampling_steps(tree, 1) - sampling_steps(tree, 0)
    return int(max(FEWEST_SAMPLES, min(MOST_SAMPLES, steps / each, _MOST_SAMPLE_CELLS / len(tree.sizes))))


def weighted_samples(
    tree: JunctionTree, tables: Tables, case: Evidence, targets: tuple[int, ...], samples: int, seed: int
) -> Weighted:
    """Samples of the targets, the informed nodes and their ancestors, given the evidence's one row."""
    known = case.codes[:, 0]
    bearing = tree.ancestry(case.informed(0))
    kept = bearing | tree.ancestry(targets)
    order = [node for node in topological_order(tree.parents, ()) if node in kept]
    place = {node: position for position, node in enumerate(order)}
    factors = {node: _sliced(tree, tables, node, known, place) for node in order}
    logs = {node: np.zeros(tree.sizes[node]) for node in order}
    logs |= {node: values[0] for node, values in case.log_likelihoods.items() if node in kept}
    with np.errstate(divide="ignore", invalid="ignore"):
        constant = sum(logs[node][known[node]] for node in order if known[node] >= 0)
        constant += sum(np.log(factor.values) for factor in factors.values() if not factor.nodes)
        guiding = [factors[node] for node in order if node in bearing and factors[node].nodes]
        guides = _guides(guiding, _beliefs(guiding, logs))
        for node in kept - bearing:
            guides[node] = [_Factor(factors[node].nodes, np.log(factors[node].values))]
        states = np.repeat(known[:, np.newaxis], samples, axis=1)
        log_weights = np.full(samples, float(constant))
        random = np.random.default_rng(seed)
        # A little of each draw is blind, as beliefs can be overconfident and leave the weights a long tail.
        blind = min(0.05, 1.0 / max(len(bearing), 1))
        for node in order:
            if known[node] < 0:
                share = blind if node in bearing else 0.0
                log_weights += _draw(node, guides[node], logs[node], share, states, random)
        for factor in factors.values():
            if factor.nodes:
                log_weights += np.log(factor.values[tuple(states[node] for node in factor.nodes)])
    return _normalised(states, np.nan_to_num(log_weights, nan=-np.inf, neginf=-np.inf))


def _sliced(tree: JunctionTree, tables: Tables, node: int, known: Codes, place: dict[int, int]) -> _Factor:
    family, starts = (*tree.parents[node], node), tree.graph.table_starts
    table = tables.values[starts[node] : starts[node + 1]].reshape(tree.shape(node))
    values = np.asarray(table[tuple(slice(None) if known[other] < 0 else known[other] for other in family)])
    free = [other for other in family if known[other] < 0]
    nodes = tuple(sorted(free, key=place.__getitem__))
    return _Factor(nodes, values.transpose([free.index(other) for other in nodes]).copy())


def _beliefs(factors: list[_Factor], logs: dict[int, Floats]) -> list[list[Floats]]:
    """For each factor, what the rest of the network believes of each of its nodes.

    This is loopy belief propagation (Murphy, Weiss and Jordan 1999). `sent` has each factor's log messages.
    """
    totals = {node: values.copy() for node, values in logs.items()}
    sent = [[np.zeros(size) for size in factor.values.shape] for factor in factors]

    def received(index: int) -> list[Floats]:
        pairs = zip(factors[index].nodes, sent[index], strict=True)
        return [_floored(np.exp(rest - rest.max())) for rest in (totals[node] - own for node, own in pairs)]

    for sweep in range(_SWEEPS):
        forwards = range(len(factors))
        for index in reversed(forwards) if sweep % 2 else forwards:
            spend()
            beliefs, before = received(index), np.ones(1)
            for axis, partial in enumerate(_partial_sums(factors[index].values, beliefs)):
                message = np.log(_floored(before @ partial.reshape(len(before), -1)))
                # Damped, as loops can make the messages swing.
                message = message if sweep < 2 else (message + sent[index][axis]) / 2
                totals[factors[index].nodes[axis]] += message - sent[index][axis]
                sent[index][axis] = message
                before = np.outer(before, beliefs[axis]).ravel()
    return [received(index) for index in range(len(factors))]


def _floored(values: Floats) -> Floats:
    return np.asarray(np.fmax(values / values.sum(), _LEAST_BELIEF))


def _partial_sums(values: Floats, beliefs: list[Floats]) -> list[Floats]:
    """For each axis, the table with all later axes summed out under the beliefs."""
    sums = [values]
    for belief in beliefs[:0:-1]:
        sums.append(sums[-1] @ belief)
    return sums[::-1]


def _guides(factors: list[_Factor], beliefs: list[list[Floats]]) -> dict[int, list[_Factor]]:
    """For each node, log tables over it and the nodes drawn before it."""
    guides: dict[int, list[_Factor]] = {}
    for factor, received in zip(factors, beliefs, strict=True):
        for axis, partial in enumerate(_partial_sums(factor.values, received)):
            guides.setdefault(factor.nodes[axis], []).append(
                _Factor(factor.nodes[: axis + 1], np.log(partial))
            )
    return guides


def _draw(
    node: int, guides: list[_Factor], logs: Floats, blind: float, states: Codes, random: np.random.Generator
) -> Floats:
    """Draw the node in every sample. Gives the log of its likelihood over the chance of the draw."""
    log_ratios = np.empty(states.shape[1])
    step = max(1, _BLOCK_CELLS // len(logs))
    for start in range(0, len(log_ratios), step):
        spend()
        block = states[:, start : start + step]
        scores = np.repeat(logs[:, np.newaxis], block.shape[1], axis=1)
        for guide in guides:
            row = np.zeros(1, np.int64)
            for earlier, size in zip(guide.nodes[:-1], guide.values.shape, strict=False):
                row = row * size + block[earlier]
            scores += guide.values.reshape(-1, len(logs)).take(row, axis=0).T
        chances = np.exp(scores - scores.max(axis=0))
        chances += blind / len(logs) * (scores > -np.inf)
        ends = chances.cumsum(axis=0)
        drawn = (ends[:-1] <= random.random(block.shape[1]) * ends[-1]).sum(axis=0)
        block[node] = drawn
        log_ratios[start : start + step] = logs[drawn] - np.log(
            chances[drawn, np.arange(len(drawn))] / ends[-1]
        )
    return log_ratios


def _normalised(states: Codes, log_weights: Floats) -> Weighted:
    top = log_weights.max()
    if top == -np.inf:
        return Weighted(states, np.full(len(log_weights), 1 / len(log_weights)), -np.inf)
    weights = np.exp(log_weights - top)
    return Weighted(states, weights / weights.sum(), float(top + np.log(weights.mean())))
