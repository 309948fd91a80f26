from math import prod

import numpy as np
import pytest

from bnserve import BayesNet, BnserveError
from bnserve.core.model import Model
from bnserve.errors import LimitError
from tests.engine.inference.enumeration import joint_with, marginal
from tests.engine.inference.networks import grid, random_case, random_model


def as_lists(joint):
    return [as_lists(part) for part in joint.values()] if isinstance(joint, dict) else joint


@pytest.mark.parametrize("seed", range(60))
def test_some_nodes_together_equal_enumeration(seed):
    model, random = random_model(seed), np.random.default_rng(seed)
    case, net = random_case(model, random), BayesNet(model)
    nodes = random.permutation(len(model.variables))[: random.integers(1, 5)].tolist()
    names, whole = [model.variables[node].name for node in nodes], joint_with(model, *case)
    if not whole.any():
        with pytest.raises(BnserveError, match="impossible"):
            net.query(*case, joint=names)
        return
    expected = marginal(whole, *nodes) / whole.sum()
    answer, best = net.query(*case, joint=names), net.most_probable(*case, targets=names)
    np.testing.assert_allclose(as_lists(answer.joint), expected, atol=1e-10)
    assert list(answer.posteriors) == list(best.states) == names
    place = tuple(model.variables[model.index[name]].states.index(best.states[name]) for name in names)
    assert best.exact
    assert [best.probability, expected[place]] == pytest.approx([expected.max()] * 2)


def test_a_narrow_beam_admits_that_it_may_have_missed_the_best(monkeypatch):
    model = Model.of_network(grid(4))
    names, expected = list(model.index)[:12], marginal(joint_with(model), *range(12)).max()
    best = BayesNet(model).most_probable(targets=names)
    assert (best.exact, best.probability) == (True, pytest.approx(expected))
    monkeypatch.setattr("bnserve.inference.questions.joints._SEARCH_STEPS", 1)
    found = BayesNet(model).most_probable(targets=names)
    assert not found.exact and found.probability <= expected + 1e-12 <= found.upper_bound


def test_too_large_a_joint_posterior_is_refused():
    net = BayesNet(Model.of_network(grid(4, states=3)))
    names = list(net.model.index)
    assert prod(np.shape(as_lists(net.query(joint=names[:6]).joint))) == 3**6
    with pytest.raises(LimitError, match="65,536 joint states"):
        net.query(joint=names[:11])
