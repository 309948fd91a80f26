"""What is known when each decision of an influence diagram is made."""

from bnserve.core.network import Network, reachable


def decision_order(network: Network) -> list[int]:
    """Each decision comes after those that lead to it, and otherwise as they are listed."""
    waiting = {node: reachable(network.parents, network.parents[node]) for node in network.decisions}
    order = []
    while waiting:
        order.append(next(node for node, above in waiting.items() if above.isdisjoint(waiting)))
        del waiting[order[-1]]
    return order


def known_parents(network: Network) -> list[tuple[int, ...]]:
    """Every node's parents, with an arc into each decision from all that its maker remembers."""
    parents, past = list(network.parents), tuple[int, ...]()
    for node in decision_order(network) if network.remembers else ():
        parents[node] = tuple(dict.fromkeys((*past, *parents[node])))
        past = (*parents[node], node)
    return parents
