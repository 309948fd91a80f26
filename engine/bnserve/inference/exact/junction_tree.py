"""Exact inference on one network. A tree is compiled from the graph alone, and serves any tables."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from bnserve.core.allowance import spend, steps_left, stop_flag
from bnserve.core.kernels import Codes, Floats, Ints, flatten, starts_of
from bnserve.core.network import reachable
from bnserve.errors import LimitError
from bnserve.inference.evidence import Columns, Evidence
from bnserve.inference.exact.propagation import (
    COUNTS,
    FAMILIES,
    HIGHEST_FLOOR,
    MAXIMUM,
    POSTERIORS,
    Graph,
    Tables,
    propagate,
)
from bnserve.inference.exact.triangulation import elimination_order

# A step is one multiplication on the way up the tree. A message's cell takes 16 bytes.
MAX_MESSAGE_CELLS = 2**25
MAX_ROW_STEPS = 2.0**31
MAX_CALL_STEPS = 2.0**34
# A row that costs more than this gets an elimination order of its own, if that is cheaper.
HARD_ROW_STEPS = 2.0**27
MAX_HARD_PATTERNS = 200
# A lone row is worth that search sooner.
_LONE_ROW_STEPS = 2.0**24
# What is spent before the first multiplication.
_STEPS_A_CALL, _STEPS_TO_PLAN_A_NODE = 30_000, 500

_NO_WEIGHTS = np.empty(0)


@dataclass(frozen=True, eq=False)
class JunctionTree:
    sizes: tuple[int, ...]
    parents: tuple[tuple[int, ...], ...]
    graph: Graph

    @cached_property
    def no_columns(self) -> Columns:
        return Columns.of(self.sizes, ())

    def shape(self, node: int) -> tuple[int, ...]:
        return tuple(self.sizes[other] for other in (*self.parents[node], node))

    def ancestry(self, nodes: Iterable[int]) -> set[int]:
        """These nodes and their ancestors."""
        return reachable(self.parents, nodes)


class Pass(NamedTuple):
    """`log_evidence[row]` is -inf where the row is impossible, and NaN where it is past the limits."""

    log_evidence: Floats
    steps: Floats
    sums: Floats
    states: Codes
    highest_steps: float  # of any row, under the compiled order


def compile_tree(sizes: Sequence[int], parents: Sequence[Sequence[int]]) -> JunctionTree:
    spend()
    families = [(*others, node) for node, others in enumerate(parents)]
    table_starts = starts_of(prod(sizes[node] for node in family) for family in families)
    order, rank = _order(sizes, families, {node for node, size in enumerate(sizes) if size == 1}, uses=5)
    graph = Graph(np.array(sizes, np.int64), *flatten(families), table_starts, order, rank)
    return JunctionTree(tuple(sizes), tuple(map(tuple, parents)), graph)


def pack_tables(tree: JunctionTree, tables: Sequence[Floats]) -> Tables:
    """Tables with the axes `(*parents, node)`, as the kernel takes them."""
    starts = tree.graph.table_starts
    if [table.size for table in tables] != np.diff(starts).tolist():
        raise AssertionError("The tables do not fit the tree.")
    values = np.concatenate(tables, axis=None, dtype=np.float64)
    floors = np.minimum.reduceat(np.where(values > 0, values, 1.0), starts[:-1])
    return Tables(values, np.minimum(floors, HIGHEST_FLOOR))


def expected_counts(
    tree: JunctionTree, tables: Sequence[Floats], codes: Codes, row_weights: Floats | None = None
) -> tuple[list[Floats], Floats]:
    """Each family's expected counts, shaped like its table, and each row's log likelihood.

    An impossible row has -inf and adds no counts.
    """
    done = run(tree, pack_tables(tree, tables), Evidence(codes), job=COUNTS, row_weights=row_weights)
    spans = enumerate(pairwise(tree.graph.table_starts.tolist()))
    return [done.sums[0, start:end].reshape(tree.shape(node)) for node, (start, end) in spans], _exact(done)


def log_likelihoods(tree: JunctionTree, tables: Sequence[Floats], codes: Codes) -> Floats:
    """log P(what is observed) for each row of `codes[node, row]`."""
    return _exact(run(tree, pack_tables(tree, tables), Evidence(codes)))


def count_steps(
    tree: JunctionTree,
    tables: Tables,
    evidence: Evidence,
    targets: Columns | None = None,
    job: int = POSTERIORS,
) -> Floats:
    """What each row would cost with the compiled order, without doing the work."""
    return _Call(tree, tables, evidence, targets or tree.no_columns, job).run(tree.graph, 0.0).steps


def run(
    tree: JunctionTree,
    tables: Tables,
    evidence: Evidence,
    targets: Columns | None = None,
    *,
    job: int = POSTERIORS,
    row_weights: Floats | None = None,
    draws: int = 0,
    seed: int = 0,
) -> Pass:
    """Do one of the kernel's jobs on every row. MAXIMUM and DRAWS give `draws` columns of states a row."""
    weights = np.ones(evidence.rows) if row_weights is None else np.array(row_weights, np.float64)
    call = _Call(tree, tables, evidence, targets or tree.no_columns, job, weights, draws, seed)
    most_steps = min(_LONE_ROW_STEPS, HARD_ROW_STEPS) if evidence.rows == 1 else HARD_ROW_STEPS
    done = call.run(tree.graph, most_steps)
    if done.highest_steps > most_steps:
        _run_hard_rows(call, done, np.flatnonzero(done.steps > most_steps))
    return done


def check_steps(steps: float) -> None:
    if steps > MAX_CALL_STEPS:
        raise LimitError(
            f"This needs {steps:.2g} steps of inference, and one call may take {MAX_CALL_STEPS:.2g}. "
            "Ask about fewer cases or targets at a time, or leave fewer nodes unobserved."
        )


class _Call(NamedTuple):
    tree: JunctionTree
    tables: Tables
    evidence: Evidence
    targets: Columns
    job: int
    row_weights: Floats = _NO_WEIGHTS
    draws: int = 0
    seed: int = 0

    def run(self, graph: Graph, most_steps: float) -> Pass:
        """Check the arguments and call the kernel. With no steps to spend, it only counts them."""
        codes, likelihoods = self.evidence.codes, self.evidence.log_likelihoods
        nodes, rows = codes.shape
        soft = Columns.of(self.tree.sizes, likelihoods) if likelihoods else self.tree.no_columns
        logs = np.hstack(list(likelihoods.values()), dtype=np.float64) if likelihoods else np.empty((rows, 0))
        if (
            self.targets.sizes != self.tree.sizes
            or nodes != len(graph.sizes)
            or logs.shape != (rows, soft.width)
            or (most_steps and self.row_weights.shape != (rows,))
        ):
            raise AssertionError("The evidence does not fit the tree.")
        width = len(self.tables.values) if self.job in (COUNTS, FAMILIES) else self.targets.width
        sums = np.zeros((1 if self.job == COUNTS else rows, width) if most_steps else (0, 0))
        done = np.empty(rows), np.empty(rows), sums, np.zeros((nodes, rows * self.draws), np.int16)
        spend(_STEPS_A_CALL + rows * nodes * _STEPS_TO_PLAN_A_NODE)
        most_steps = min(most_steps, steps_left() / max(rows, 1))
        highest = propagate(
            tuple(graph), tuple(self.tables), np.array(codes, np.int16, order="C"),
            np.ascontiguousarray(logs), soft.at, self.targets.at, self.job, most_steps, MAX_MESSAGE_CELLS,
            self.row_weights, self.seed, stop_flag(), *done,
        )  # fmt: skip
        spend(rows * highest)
        return Pass(*done, highest)

    def best_graph(self) -> tuple[Graph, float]:
        """The compiled order, or a new one for just the part that the first row needs; and its steps."""
        tree = self.tree
        known = set(np.flatnonzero((self.evidence.codes[:, 0] >= 0) | (tree.graph.sizes == 1)).tolist())
        kept = tree.ancestry([*self.evidence.informed(0), *self.targets.nodes])
        nodes = range(len(tree.sizes)) if self.job in (COUNTS, MAXIMUM) else sorted(kept)
        order, rank = _order(tree.sizes, [(*tree.parents[node], node) for node in nodes], known, uses=1)
        graphs = tree.graph, tree.graph._replace(order=order, rank=rank)
        steps = [self.run(graph, 0.0).highest_steps for graph in graphs]
        return graphs[steps[1] < steps[0]], min(steps)


def _run_hard_rows(call: _Call, done: Pass, hard: Ints) -> None:
    spent = 0.0
    for rows in _patterns(call.evidence, hard):
        part = call._replace(evidence=call.evidence.take(rows), row_weights=call.row_weights[rows])
        graph, steps = part.best_graph()
        if steps > MAX_ROW_STEPS:
            continue
        spent += steps * len(rows)
        check_steps(spent)
        again = part.run(graph, MAX_ROW_STEPS)
        done.log_evidence[rows], done.steps[rows] = again.log_evidence, again.steps
        if call.job == COUNTS:
            done.sums[0] += again.sums[0]
        else:
            done.sums[rows] = again.sums
        columns = np.array(rows)[:, np.newaxis] * call.draws + np.arange(call.draws)
        done.states[:, columns.ravel()] = again.states


def _order(
    sizes: Sequence[int], families: Sequence[Sequence[int]], known: set[int], uses: float
) -> tuple[Ints, Ints]:
    free = [[node for node in family if node not in known] for family in families]
    order = np.array(elimination_order(sizes, free, uses)[0], np.int64)
    return order, np.argsort(order)


def _patterns(evidence: Evidence, rows: Ints) -> list[list[int]]:
    """Group rows that have evidence on the same nodes."""
    groups = defaultdict(list)
    for row in rows.tolist():
        groups[(evidence.codes[:, row] >= 0).tobytes(), *evidence.informed(row)].append(row)
        if len(groups) > MAX_HARD_PATTERNS:
            raise LimitError(
                f"Inference on this network is costly, so one call takes at most {MAX_HARD_PATTERNS} "
                "different sets of observed nodes. Send fewer rows at a time."
            )
    return list(groups.values())


def _exact(done: Pass) -> Floats:
    if np.isnan(done.log_evidence).any():
        raise LimitError(
            "The network is too densely connected to sum out what these rows leave unobserved. "
            "Give its nodes fewer parents or fewer states."
        )
    return done.log_evidence
