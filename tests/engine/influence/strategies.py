"""The slow, obvious twin of solving a diagram: every strategy is tried on the whole joint table."""

from itertools import product
from math import prod

import numpy as np

from bnserve.core.memory import known_parents
from tests.engine.influence.examples import network_of


class BruteForce:
    """`informed` lists further arcs into decisions, as pairs of names."""

    def __init__(self, net, evidence=None, likelihoods=None, informed=()):
        network, evidence = network_of(net), evidence or {}
        self.network, self.states = network, np.indices(network.sizes)
        self.parents = [list(own) for own in known_parents(network)]
        for node, decision in informed:
            self.parents[network.index[decision]].append(network.index[node])
        self.open = [node for node in network.decisions if network.variables[node].name not in evidence]
        self.weights = np.ones(network.sizes)
        for node, (variable, table) in enumerate(zip(network.variables, network.tables, strict=True)):
            if node not in network.decisions:
                self.weights *= table[tuple(self.states[[*network.parents[node], node]])]
            if variable.name in evidence:
                self.weights *= self.states[node] == variable.states.index(evidence[variable.name])
            if variable.name in (likelihoods or ()):
                self.weights *= np.array(likelihoods[variable.name])[self.states[node]]
        self.worth = sum(one.table[(*self.states[list(one.parents)], 0)] for one in network.utilities)

    def best(self):
        """The greatest expected utility."""
        choices = [list(self._policies(node)) for node in self.open]
        return max(map(self._value, product(*choices)))

    def value_of(self, policies):
        """The expected utility of an answer's policies. It fails if they lack a situation that arises."""
        network, masks = self.network, []
        for name, policy in policies.items():
            assert {network.index[seen] for seen in policy.observes} <= {*self.parents[network.index[name]]}
            masks.append(sum(self._where(rule.given | {name: rule.choice}) for rule in policy.rules))
        others = self.weights * prod(self.states[node] == 0 for node in self.open)
        assert np.isclose((self.weights * prod(masks)).sum(), others.sum())
        return self._value(masks)

    def _where(self, states):
        index, variables = self.network.index, self.network.variables
        return prod(self.states[index[n]] == variables[index[n]].states.index(s) for n, s in states.items())

    def _policies(self, node):
        parents = sorted(set(self.parents[node]))
        shape = [self.network.sizes[parent] for parent in parents]
        for choices in product(range(self.network.sizes[node]), repeat=prod(shape)):
            yield np.reshape(choices, shape)[tuple(self.states[parents])] == self.states[node]

    def _value(self, masks):
        weights = self.weights * prod(masks)
        return (weights * self.worth).sum() / weights.sum()
