from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from bnserve.core.model import Model
from bnserve.inference.exact.derivatives import posterior_derivatives
from bnserve.inference.questions.cases import CaseReader
from bnserve.inference.solver import Solver
from tests.engine.inference.enumeration import joint_with, marginal
from tests.engine.inference.networks import random_case, random_network


@pytest.mark.parametrize("seed", range(25))
def test_the_derivatives_are_those_of_the_whole_joint_table(seed):
    random = np.random.default_rng(seed)
    network = random_network(random)
    model, node = Model.of_network(network), int(random.integers(len(network.sizes)))
    case = random_case(model, random)
    while not (before := marginal(joint_with(model, *case), node)).any():
        case = random_case(model, random)
    solver = Solver(network.sizes, network.parents, network.tables)

    found = posterior_derivatives(solver.tree, solver.tables, CaseReader(model).one(*case), node, 0)

    assert found.posterior == approx(before[0] / before.sum())
    for changed, table in enumerate(network.tables):
        # The probabilities are linear in a table, so a step of any length gives their slope.
        step = random.normal(size=table.shape)
        step -= step.mean(axis=-1, keepdims=True)
        tables = tuple(table + step if at == changed else own for at, own in enumerate(network.tables))
        after = marginal(joint_with(Model.of_network(replace(network, tables=tables)), *case), node)
        moved, cells = (after - before) / before.sum(), slice(*solver.tree.graph.table_starts[changed:][:2])
        assert found.of_joint[cells] @ step.ravel() == approx(moved[0], abs=1e-9)
        assert found.of_evidence[cells] @ step.ravel() == approx(moved.sum(), abs=1e-9)
