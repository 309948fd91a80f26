"""Influence diagrams from the literature, and random ones."""

from dataclasses import replace

import numpy as np

from bnserve import BayesNet
from bnserve.core.model import Model, check_model
from bnserve.core.network import Network, Utility, Variable

YES_NO = ("yes", "no")


def diagram_of(nodes, utilities, remembers=False):
    """`nodes[name]` is `(states, parents, table)`, with no table for a decision. A utility has no states."""
    index = {name: node for node, name in enumerate(nodes)}

    def family(parents):
        return tuple(index[name] for name in parents), [len(nodes[name][0]) for name in parents]

    tables = []
    for states, parents, table in nodes.values():
        shape = (*family(parents)[1], len(states))
        tables.append(np.full(shape, 1 / len(states)) if table is None else np.reshape(table, shape) * 1.0)
    network = Network(
        tuple(Variable(name, states) for name, (states, _, _) in nodes.items()),
        tuple(family(parents)[0] for _, parents, _ in nodes.values()),
        tuple(tables),
        decisions=tuple(index[name] for name, (_, _, table) in nodes.items() if table is None),
        utilities=tuple(
            Utility(name, family(parents)[0], np.reshape(values, (*family(parents)[1], 1)) * 1.0)
            for name, (parents, values) in utilities.items()
        ),
        remembers=remembers,
    )
    return net_of(network)


def net_of(network):
    check_model(model := Model.of_network(network))
    return BayesNet(model)


def network_of(net):
    return net.model.members[0].network


def changed(net, **fields):
    return net_of(replace(network_of(net), **fields))


def chances(*of_yes):
    return [[one, 1 - one] for one in of_yes]


def wildcatter():
    """Raiffa (1968)."""
    results = [0.1, 0.3, 0.6, 0.3, 0.4, 0.3, 0.5, 0.4, 0.1, *[1 / 3] * 9]
    nodes = {
        "Oil": (("dry", "wet", "soaking"), [], [0.5, 0.3, 0.2]),
        "Test": (YES_NO, [], None),
        "Result": (("closed", "open", "diffuse"), ["Test", "Oil"], results),
        "Drill": (YES_NO, ["Test", "Result"], None),
    }
    return diagram_of(
        nodes, {"Cost": (["Test"], [-10, 0]), "Sale": (["Drill", "Oil"], [-70, 50, 200, 0, 0, 0])}
    )


def pigs(months=4, remembers=False):
    """Lauritzen and Nilsson (2001)."""
    nodes, utilities = {"ill1": (YES_NO, [], [0.1, 0.9])}, {}
    for month in range(1, months):
        ill, test, treat = f"ill{month}", f"positive{month}", f"treat{month}"
        nodes[test] = YES_NO, [ill], chances(0.8, 0.1)
        nodes[treat] = YES_NO, [test], None
        nodes[f"ill{month + 1}"] = YES_NO, [ill, treat], chances(0.5, 0.9, 0.1, 0.2)
        utilities[f"cost{month}"] = [treat], [-100, 0]
    return diagram_of(nodes, utilities | {"price": ([f"ill{months}"], [300, 1000])}, remembers)


def apple_tree():
    """Hugin's tutorial."""
    nodes = {
        "Sick": (YES_NO, [], [0.1, 0.9]),
        "Dry": (YES_NO, [], [0.1, 0.9]),
        "Loses": (YES_NO, ["Sick", "Dry"], chances(0.95, 0.9, 0.85, 0.02)),
        "Treat": (YES_NO, ["Loses"], None),
        "Sick1": (YES_NO, ["Sick", "Treat"], chances(0.2, 0.99, 0.01, 0.02)),
    }
    return diagram_of(nodes, {"Harvest": (["Sick1"], [3000, 20000]), "Cost": (["Treat"], [-8000, 0])})


def random_diagram(seed, remembers=False):
    """Small enough to try every strategy. Some entries are zero, and the nodes are not listed in order."""
    rng = np.random.default_rng(seed)
    names = [f"n{number}" for number in range(rng.integers(4, 8))]
    decisions = set(rng.choice(names, 2 if remembers else rng.integers(1, 4), replace=False))
    nodes = {}
    for at, name in enumerate(names):
        parents = rng.permutation(names[:at])[: rng.integers(2 if name in decisions else 4)].tolist()
        states = ("a", "b", "c")[: 3 if rng.random() < 0.2 and not remembers else 2]
        weights = rng.random((*[len(nodes[parent][0]) for parent in parents], len(states))) ** 2
        weights[..., 1:] *= rng.random(weights[..., 1:].shape) > 0.1
        nodes[name] = states, parents, None if name in decisions else weights / weights.sum(-1, keepdims=True)
    utilities = {}
    for number in range(rng.integers(1, 4)):
        parents = rng.permutation(names)[: rng.integers(number == 0, 5)].tolist()
        utilities[f"u{number}"] = parents, rng.normal(0, 100, [len(nodes[parent][0]) for parent in parents])
    return diagram_of({str(name): nodes[name] for name in rng.permutation(names)}, utilities, remembers)
