"""Compile the kernels that answer requests, or load them from numba's cache, before a user waits for them."""

import numpy as np

from bnserve.bayes_net import BayesNet
from bnserve.core.model import Model
from bnserve.core.network import Network, Variable
from bnserve.data.cells import lookup


def warm_predictions() -> None:
    lookup.warm_up()
    net = _loop()
    net.predict([dict.fromkeys("bcde", "on")])
    net.predict([{"b": "on"}, {}])


def warm_questions() -> None:
    net = _loop()
    net.query({"c": "on"})
    net.most_probable()
    net.sample(1)
    net.explain({"c": "on"})
    net.next_test({})
    net.describe()


def _loop() -> BayesNet:
    """Five nodes in a loop, which takes every step of compiling a junction tree."""
    variables = tuple(Variable(name, ("on", "off")) for name in "abcde")
    parents = ((), (0,), (1,), (0,), (2, 3))
    tables = tuple(np.full((2,) * (len(some) + 1), 0.5) for some in parents)
    return BayesNet(Model.of_network(Network(variables, parents, tables), "a"))
