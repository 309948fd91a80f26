"""Small causal networks whose answers are in the literature."""

import numpy as np
import pandas as pd

from bnserve import BayesNet
from bnserve.core.model import Model
from tests.engine.inference.enumeration import member_joint
from tests.engine.inference.networks import network_of


def net_of(**nodes):
    return BayesNet(Model.of_network(network_of(**nodes)))


def second(chances):
    """A table of two states, from the chances of the second."""
    return np.stack([1 - np.array(chances), chances], axis=-1)


def drug():
    """The drug halves mortality, but goes mostly to the severely ill."""
    return net_of(
        severe=("no yes", "", second(0.3)),
        drug=("no yes", "severe", second([0.1, 0.9])),
        death=("no yes", "severe drug", second([[0.05, 0.025], [0.5, 0.25]])),
    )


def tally(net, cases):
    """Every joint state, with its expected count `n`."""
    model = net.model
    index = pd.MultiIndex.from_product([one.states for one in model.variables], names=list(model.index))
    return pd.DataFrame(
        {"n": cases * member_joint(model, model.members[0].network).ravel()}, index
    ).reset_index()
