"""A model compiled to flat log tables, which score coded rows for every class."""

from functools import cached_property
from math import prod

import numpy as np

from bnserve.core.allowance import spend, stop_flag
from bnserve.core.kernels import UNOBSERVED, Codes, Fields, Floats, flatten, starts_of
from bnserve.core.model import Member, Model, state_map
from bnserve.core.network import Network, reachable
from bnserve.inference.classify.class_kernel import (
    COUNTED,
    COUNTED_ABOVE_IDLE,
    IDLE,
    READ,
    FlatFamilies,
    add_whole_families,
)
from bnserve.inference.classify.gap_kernel import Plan, add_summed_out
from bnserve.inference.exact.triangulation import elimination_order, total_cells

# Summing out one row may touch this many cells. A wider network goes to the junction tree.
MAX_ELIMINATION_CELLS = 2**23
_GAP = np.array([UNOBSERVED])


class TooWide(Exception):
    """These rows have gaps that this network is too wide to sum out here."""


class ClassScorer:
    """Scores rows whose codes are those of `variables`, the model's features."""

    def __init__(self, model: Model) -> None:
        if model.target is None:
            raise AssertionError("Only a model with a target has classes.")
        self.variables = tuple(model.variables[model.index[name]] for name in model.features)
        self.classes = len(model.labels)
        self._members = len(model.members)
        self._sizes = np.array([len(variable.states) for variable in self.variables], dtype=np.int64)
        # Under a response the networks have no say, and their target has bins of its own.
        self._layout = None if model.response else _lay_out(model, model.target)
        self._fields: Fields = tuple(self._layout or ())

    def log_joint(self, codes: Codes) -> Floats:
        """log P(class, evidence) as `[member, row, class]`, less any term that cannot change the class."""
        if codes.dtype != np.int16 or codes.ndim != 2 or len(codes) != len(self.variables):
            raise AssertionError("The codes do not fit the model.")
        codes, rows = np.ascontiguousarray(codes), codes.shape[1]
        scores = np.zeros((self._members, rows, self.classes))
        if self._layout is None:
            return scores
        spend(rows * len(self._layout.sizes) * self.classes)
        pending = np.zeros(scores.shape[:2], np.bool_)
        if add_whole_families(self._fields, codes, self._sizes, scores, pending):
            if self._plan is None:
                spend()
                raise TooWide
            spend(rows * self._plan.row_cells)
            add_summed_out(self._fields, tuple(self._plan), codes, scores, pending, stop_flag())
            spend(0)
        return scores

    @cached_property
    def _plan(self) -> Plan | None:
        spend()
        layout = FlatFamilies(*self._fields)
        axes, axis_starts = layout.axis_nodes.tolist(), layout.axis_starts.tolist()
        orders, ranks = [], []
        bucket = messages = entries = row_cells = 0
        for first, end in zip(layout.member_starts[:-1], layout.member_starts[1:], strict=True):
            sizes = layout.sizes[first:end].tolist()
            families = [axes[axis_starts[node] : axis_starts[node + 1]] for node in range(first, end)]
            order, cliques = elimination_order(sizes, families)
            if total_cells(sizes, cliques) * self.classes > MAX_ELIMINATION_CELLS:
                return None
            cells = [prod([sizes[node] for node in clique]) * self.classes for clique in cliques]
            bucket, row_cells = max(bucket, *cells), row_cells + sum(cells)
            messages = max(
                messages, sum(size // sizes[node] for node, size in zip(order, cells, strict=True))
            )
            entries = max(entries, sum(map(len, families)) + sum(map(len, cliques)))
            orders += order
            ranks.append(np.argsort(order))
        order_array, nodes = np.array(orders, dtype=np.int64), max(map(len, ranks))
        tables = np.exp(layout.log_tables)
        return Plan(tables, order_array, np.concatenate(ranks), nodes, bucket, messages, entries, row_cells)


def _lay_out(model: Model, target: str) -> FlatFamilies:
    feature_rows = {name: row for row, name in enumerate(model.features)}
    counts, inputs, sizes, maps, axes, strides, steps, tables = [], [], [], [], [], [], [], []
    duties = []
    for member in model.members:
        network = member.network
        class_node = network.index[target]
        idle = _idle_nodes(member, class_node)
        nodes = [*_needed_nodes(network, class_node, feature_rows, idle), class_node]
        duties += _duties(network, nodes, idle)
        places = {node: place for place, node in enumerate(nodes)}
        counts.append(len(nodes))
        for node in nodes:
            variable, family = network.variables[node], (*network.parents[node], node)
            inputs.append(feature_rows.get(variable.name, -1))
            sizes.append(1 if node == class_node else len(variable.states))
            maps.append(state_map(model.variables[model.index[variable.name]], variable))
            table = network.tables[node]
            steps.append(int(class_node in family))
            if class_node in family:
                axis = family.index(class_node)
                table = table.transpose(*range(axis), *range(axis + 1, len(family)), axis)
            others = [places[other] for other in family if other != class_node]
            axes.append(others)
            strides += [prod(table.shape[axis + 1 :]) for axis in range(len(others))]
            tables.append(table)
    log_tables = np.concatenate([np.ones(len(model.labels)), *tables], axis=None)
    with np.errstate(divide="ignore"):
        np.log(log_tables, out=log_tables)
    axis_nodes, axis_starts = flatten(axes)
    return FlatFamilies(
        member_starts=starts_of(counts),
        inputs=np.array(inputs, dtype=np.int64),
        sizes=np.array(sizes, dtype=np.int64),
        duties=np.array(duties, dtype=np.int64),
        map_starts=starts_of(len(own) + 1 for own in maps),
        state_maps=np.concatenate([part for own in maps for part in (_GAP, own)], dtype=np.int32),
        axis_starts=axis_starts,
        axis_nodes=axis_nodes,
        axis_strides=np.array(strides, dtype=np.int64),
        table_starts=len(model.labels) + starts_of(table.size for table in tables),
        class_steps=np.array(steps, dtype=np.int64),
        log_tables=log_tables,
    )


def _idle_nodes(member: Member, class_node: int) -> set[int]:
    """Those whose table, where a row has it whole, is a factor that every class shares and nothing needs.

    Such a factor does count in the weights of a mixture, and where it can make a row impossible.
    """
    if 0 < member.weight < 1:
        return set()
    families = enumerate(zip(member.network.parents, member.network.tables, strict=True))
    return {node for node, (parents, table) in families if class_node not in (node, *parents) and table.all()}


def _needed_nodes(network: Network, class_node: int, features: dict[str, int], idle: set[int]) -> list[int]:
    """The features and the ancestors of them and of the class, parents first. All other nodes sum to one.

    Idle nodes that no path joins to the rest are left out too.
    """
    observed = (node for name, node in network.index.items() if name in features)
    needed = reachable(network.parents, [class_node, *observed])
    if idle:
        neighbours = {node: list(network.parents[node]) for node in needed}
        for node in needed:
            for parent in network.parents[node]:
                neighbours[parent].append(node)
        needed = reachable(neighbours, needed - idle)
    return [node for node in network.order if node in needed and node != class_node]


def _duties(network: Network, nodes: list[int], idle: set[int]) -> list[int]:
    above_idle = {parent for node in nodes if node in idle for parent in network.parents[node]}
    read = {parent for node in nodes if node not in idle for parent in network.parents[node]}
    return [
        (READ if node in read else IDLE)
        if node in idle
        else (COUNTED_ABOVE_IDLE if node in above_idle else COUNTED)
        for node in nodes
    ]
