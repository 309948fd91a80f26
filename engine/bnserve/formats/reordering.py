"""The same network with the states of some nodes in another order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bnserve.core.gates import Gate
from bnserve.core.network import Network, Utility, Variable

Order = Sequence[int]


def reorder_states(network: Network, orders: Mapping[int, Order]) -> Network:
    """`orders[node]` lists the node's states by their old positions."""
    if not orders:
        return network
    variables, tables, cases = list(network.variables), list(network.tables), network.cases
    gates = [network.gate(node) for node in range(len(tables))]
    for node, parents in enumerate(network.parents):
        for axis, member in enumerate((*parents, node)):
            if member in orders:
                tables[node] = tables[node].take(orders[member], axis)
                if cases and member != node:
                    cases[node] = cases[node].take(orders[member], axis)
        if node in orders:
            variables[node] = _reordered_variable(variables[node], orders[node])
        if gate := gates[node]:
            family = [orders.get(member, range(network.sizes[member])) for member in (*parents, node)]
            gates[node] = _reordered_gate(gate, family)
    return replace(
        network,
        variables=tuple(variables),
        tables=tuple(tables),
        experience=np.concatenate(cases, axis=None) if cases else None,
        gates=tuple(gates) if any(gates) else (),
        utilities=tuple(_reordered_utility(utility, orders) for utility in network.utilities),
    )


def _reordered_utility(utility: Utility, orders: Mapping[int, Order]) -> Utility:
    table = utility.table
    for axis, parent in enumerate(utility.parents):
        if parent in orders:
            table = table.take(orders[parent], axis)
    return replace(utility, table=table)


def _reordered_variable(variable: Variable, order: Order) -> Variable:
    labels = dict(enumerate(variable.state_labels))
    return replace(
        variable,
        states=tuple(variable.states[at] for at in order),
        state_labels=variable.state_labels and tuple(labels.get(at, "") for at in order),
        fault_states=tuple(place for place, at in enumerate(order) if at in variable.fault_states),
    )


def _reordered_gate(gate: Gate, family: Sequence[Order]) -> Gate:
    if gate.causes is None:
        return gate
    *parents, own = map(list, family)
    parts = gate.by_parent(list(map(len, parents)))
    causes = np.concatenate([rows[order] for rows, order in zip(parts, [*parents, [0]], strict=True)])
    return Gate(causes[:, own], gate.rising != (own[0] > own[-1]))
