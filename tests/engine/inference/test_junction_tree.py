from dataclasses import replace
from math import prod

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.special import logsumexp

from bnserve import BayesNet
from bnserve.core.model import Model
from bnserve.errors import LimitError
from bnserve.inference.exact import junction_tree
from bnserve.inference.exact.junction_tree import compile_tree, expected_counts, log_likelihoods
from bnserve.inference.exact.triangulation import elimination_order, total_cells
from tests.engine.inference.enumeration import along, marginal, member_joint
from tests.engine.inference.networks import grid, plain_variables, random_network, with_random_tables


def families_of(network):
    return [(*parents, node) for node, parents in enumerate(network.parents)]


@given(st.integers(0, 10**6))
def test_cliques_are_those_that_the_order_makes(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(1, 6, random.integers(1, 90)).tolist()
    families = random.integers(len(sizes), size=(len(sizes), random.integers(2, 4))).tolist()
    order, cliques = elimination_order(sizes, families, uses=0)
    assert (order, cliques) == elimination_order(sizes, families, uses=0)
    assert sorted(order) == list(range(len(sizes)))
    factors = [set(family) for family in families]
    for node, clique in zip(order, cliques, strict=True):
        assert clique == {node}.union(*(factor for factor in factors if node in factor))
        factors = [factor for factor in factors if node not in factor] + [clique - {node}]


def test_a_chordal_graph_gains_no_arcs():
    families = [{0, *range(max(node - 3, 0), node + 1)} for node in range(5000)]
    assert max(map(len, elimination_order([3] * 5000, families)[1])) == 5


def test_the_order_is_as_narrow_as_that_of_networkx():
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(12, 12))
    width = max(map(len, elimination_order([2] * 144, graph.edges)[1])) - 1
    assert width <= nx.approximation.treewidth_min_fill_in(graph)[0]


def test_a_hopeless_graph_is_given_up():
    families = np.random.default_rng(0).integers(1000, size=(1000, 8)).tolist()
    order, cliques = elimination_order([2] * 1000, families)
    assert sorted(order) == list(range(1000))
    assert total_cells([2] * 1000, cliques) == np.inf


def assert_counts_match(network, random):
    whole = member_joint(Model.of_network(network), network)
    codes = np.array([random.integers(-size, size, 6) for size in network.sizes], np.int16).clip(-1)
    codes[:, 0] = -1
    weights, expected, probabilities = random.random(6), np.zeros(whole.shape), []
    for row, weight in zip(codes.T, weights, strict=True):
        masks = [along(whole, node, np.arange(whole.shape[node]) == code) for node, code in enumerate(row)]
        joint = prod((mask for mask in masks if mask.any()), start=whole)
        probabilities.append(joint.sum())
        expected += weight * joint / (joint.sum() or 1)
    tree = compile_tree(network.sizes, network.parents)
    counts, logs = expected_counts(tree, network.tables, codes, weights)
    assert np.exp(logs) == approx(probabilities, rel=1e-9, abs=0)
    assert log_likelihoods(tree, network.tables, codes) == approx(logs)
    for found, family in zip(counts, families_of(network), strict=True):
        np.testing.assert_allclose(found, marginal(expected, *family), atol=1e-12)


@given(st.integers(0, 10**6))
def test_expected_counts(seed):
    random = np.random.default_rng(seed)
    assert_counts_match(random_network(random), random)


@pytest.mark.parametrize("sizes", [(7, 6, 5, 8, 4, 3, 6), (1500, 2, 3, 2, 2, 2, 2)])
def test_cliques_of_many_blocks(sizes):
    random = np.random.default_rng(0)
    parents = [(), (0,), (1, 0), (2,), (3, 0, 1), (4, 2, 0), (5, 1, 3, 2, 4)]
    assert_counts_match(with_random_tables(random, plain_variables(sizes), parents, zeros=0.4), random)


@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_tables_and_likelihoods_that_span_the_range_of_floats(seed):
    random = np.random.default_rng(seed)
    network = random_network(random, zeros=0.1)
    tables = [table * 10.0 ** -random.choice([0, 0, 150, 290], table.shape) for table in network.tables]
    network = replace(network, tables=tuple(table / table.sum(axis=-1, keepdims=True) for table in tables))
    weights = [10.0 ** random.choice([-300, 0, 300], size) for size in network.sizes]
    states = np.indices(network.sizes)
    with np.errstate(divide="ignore"):
        logs = sum(
            np.log(table[tuple(states[list(family)])]) + np.log(weight[states[family[-1]]])
            for table, weight, family in zip(network.tables, weights, families_of(network), strict=True)
        )
    net, likelihoods = BayesNet(Model.of_network(network)), dict(zip(network.index, weights, strict=True))
    answer, total = net.query(likelihoods=likelihoods), logsumexp(logs)
    assert answer.log_probability == approx(total, abs=1e-9)
    for node, found in enumerate(answer.posteriors.values()):
        assert list(found.values()) == approx(marginal(np.exp(logs - total), node), abs=1e-9)
    assert net.most_probable(likelihoods=likelihoods).log_posterior == approx(logs.max() - total, abs=1e-9)


def test_hard_rows_get_their_own_order_and_the_same_answers(monkeypatch):
    network, evidence = grid(4), [{"v5": "s0"}, {}, {"v5": "s1"}, {"v15": "s0", "v6": "s1"}]
    net, cases = BayesNet(Model.of_network(network)), [{"evidence": case} for case in evidence]
    expected, best = net.query_batch(cases), net.most_probable(evidence[3])
    monkeypatch.setattr(junction_tree, "HARD_ROW_STEPS", 1.0)
    for answer, wanted in zip(net.query_batch(cases), expected, strict=True):
        assert answer.log_probability == approx(wanted.log_probability)
        assert answer.posteriors["v10"] == approx(wanted.posteriors["v10"])
    assert net.most_probable(evidence[3]).states == best.states
    assert_counts_match(network, np.random.default_rng(0))


def test_codes_and_tables_are_checked_before_the_kernel():
    network = grid(2)
    tree = compile_tree(network.sizes, network.parents)
    for tables, codes in (
        (network.tables, np.full((4, 1), 2, np.int16)),
        (network.tables, np.zeros((3, 1), np.int16)),
        (network.tables[::-1], np.zeros((4, 1), np.int16)),
    ):
        with pytest.raises(AssertionError, match="not fit"):
            expected_counts(tree, tables, codes)


def test_counts_refuse_rows_that_are_too_wide(monkeypatch):
    monkeypatch.setattr(junction_tree, "MAX_MESSAGE_CELLS", 10)
    network = grid(4)
    with pytest.raises(LimitError, match="too densely connected"):
        expected_counts(compile_tree(network.sizes, network.parents), network.tables, np.full((16, 1), -1))
