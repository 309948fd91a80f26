"""Class posteriors, with and without gaps, against the enumeration of every joint state."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from bnserve import BayesNet, BnserveError
from bnserve.core.model import Model, state_map
from bnserve.core.network import Network, Variable
from bnserve.data.blocks import Block
from bnserve.formats.interchange import import_model
from bnserve.inference.classify import class_scores
from bnserve.inference.prediction import Predictor
from tests.engine.inference.enumeration import pooled_posterior
from tests.engine.inference.networks import random_network
from tests.engine.tables import fit, random_categories, spiral
from tests.examples import LAMP_BIF


def enumerated(model, seen):
    """`seen` maps names to the model's state numbers."""
    scores = []
    for network in (member.network for member in model.members):
        factors = []
        for node, variable in enumerate(network.variables):
            factors += [network.tables[node], [*network.parents[node], node]]
            if variable.name in seen:
                state = state_map(model.variables[model.index[variable.name]], variable)[seen[variable.name]]
                factors += [np.eye(len(variable.states))[state], [node]]
        scores.append(np.einsum(*factors, [network.index[model.target]]))
    if model.pooling is None:
        joint = np.array([member.weight for member in model.members]) @ scores
    else:
        joint = pooled_posterior(model, scores, seen)
    return joint / joint.sum() if joint.any() else None


def assert_equals_enumeration(model, seed, rows=12):
    predictor, rng = Predictor(model), np.random.default_rng(seed)
    variables = predictor.scorer.variables
    cases = [
        {v.name: rng.integers(len(v.states)) for v in variables if rng.random() >= gaps}
        for gaps in np.linspace(0, 1, rows)
    ]
    possible = [(case, wanted) for case in cases if (wanted := enumerated(model, case)) is not None]
    codes = np.array([[case.get(v.name, -1) for case, _ in possible] for v in variables], np.int16)
    codes = codes.reshape(len(variables), len(possible))
    found, errors = predictor.posteriors(codes)
    assert errors is None
    singly = [predictor.posteriors(codes[:, [row]])[0][0] for row in range(len(possible))]
    assert np.array(singly) == pytest.approx(found, abs=1e-12)
    assert found == pytest.approx(np.array([wanted for _, wanted in possible]), abs=1e-9)


@given(st.integers(0, 10**6))
def test_any_network_with_zeros_and_any_target(seed):
    network = random_network(np.random.default_rng(seed))
    assert_equals_enumeration(
        Model.of_network(network, network.variables[seed % len(network.variables)].name), seed
    )


@given(st.integers(0, 10**6))
def test_any_network_without_zeros_whose_tables_may_be_left_out(seed):
    network = random_network(np.random.default_rng(seed))
    tables = tuple(0.9 * table + 0.1 / table.shape[-1] for table in network.tables)
    target = network.variables[seed % len(network.variables)].name
    assert_equals_enumeration(Model.of_network(replace(network, tables=tables), target), seed)


@pytest.mark.parametrize("learner", ["naive_bayes", "tan", "aode", "kdb", "ensemble"])
@pytest.mark.parametrize("seed", range(4))
def test_learnt_models(learner, seed):
    model = fit(random_categories(seed, rows=300, columns=5), learner=learner).network_.model
    assert_equals_enumeration(model, seed)


def test_an_ensemble_with_its_own_bins_and_correctors():
    model = fit(spiral(0, 1500, gaps=0.05), learner="ensemble").network_.model
    assert any(member.weight == 0 for member in model.members)
    assert_equals_enumeration(model, 0, rows=30)


@pytest.mark.parametrize("seed", range(5))
def test_a_wide_network_gets_the_same_answers_from_the_junction_tree(seed, monkeypatch):
    monkeypatch.setattr(class_scores, "MAX_ELIMINATION_CELLS", 0)
    assert_equals_enumeration(fit(random_categories(seed), learner="tan").network_.model, seed)


@pytest.mark.parametrize("classes", [2, 9])
@pytest.mark.parametrize(("hubs", "children"), [(1, 3), (1, 150), (1, 900), (60, 30)])
def test_gaps_above_many_observed_children_do_not_underflow(classes, hubs, children):
    rng = np.random.default_rng(children)
    prior = rng.dirichlet(np.ones(classes))
    above = rng.dirichlet(np.ones(3), (hubs, classes))
    below = rng.dirichlet(np.ones(4), (hubs, children, classes, 3))
    sizes = [classes, *[3] * hubs, *[4] * (hubs * children)]
    network = Network(
        tuple(Variable(f"n{node}", tuple(map(str, range(size)))) for node, size in enumerate(sizes)),
        ((), *[(0,)] * hubs, *[(0, 1 + hub) for hub in range(hubs) for _ in range(children)]),
        (prior, *above, *below.reshape(-1, classes, 3, 4)),
    )
    codes = np.array([*[-1] * hubs, *[0] * (hubs * children)], np.int16)[:, np.newaxis]
    each_hub = logsumexp(np.log(above) + np.log(below[..., 0]).sum(axis=1), axis=2)
    found = class_scores.ClassScorer(Model.of_network(network, "n0")).log_joint(codes)
    assert found[0, 0] == pytest.approx(np.log(prior) + each_hub.sum(axis=0), abs=1e-9)


def test_many_classes_with_tables_that_lack_the_class():
    table = spiral(0, 1500, gaps=0.05)
    table["y"] = pd.qcut(table.iloc[:, 0].fillna(0) * table.iloc[:, 1].fillna(0), 9, labels=list("abcdefghi"))
    model = fit(table, learner="ensemble").network_.model
    assert any(member.weight == 0 for member in model.members)
    assert_equals_enumeration(model, 0, rows=30)


def test_a_batch_gives_each_row_its_own_answer():
    table = spiral(1, 700, gaps=0.3)
    model = fit(table, learner="aode")
    singly = [model.predict_proba(table.iloc[[row]])[0] for row in range(0, 700, 50)]
    assert model.predict_proba(table)[::50] == pytest.approx(np.array(singly), abs=1e-12)


def test_an_impossible_row_is_named():
    net = BayesNet(import_model(LAMP_BIF.encode(), "Lamp")[0])
    with pytest.raises(BnserveError, match="row 2 are impossible"):
        net.predict([{"Load": "low"}, {"Load": "low", "Age": "new", "Fault": "yes"}])
    with pytest.raises(BnserveError, match="row 501 are impossible"):
        net.predict(Block([{"Load": "low", "Age": "new", "Fault": "yes"}], first_row=500))


def test_codes_out_of_range_never_reach_a_table():
    scorer = Predictor(fit(random_categories(0), learner="tan").network_.model).scorer
    with pytest.raises(AssertionError):
        scorer.log_joint(np.full((len(scorer.variables), 1), 99, np.int16))
