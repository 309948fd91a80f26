from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit, logit
from scipy.stats import beta, norm

from bnserve import BayesNet, BnserveError, learn_network
from bnserve.core.model import Member, Model
from bnserve.formats.stored import dump_model, load_model
from bnserve.inference.intervals.counting_noise import dirichlet_counts
from tests.engine.inference.enumeration import posterior
from tests.engine.inference.networks import (
    lamp,
    network_of,
    plain_variables,
    random_case,
    random_ensemble,
    random_network,
    with_random_tables,
)

PARENTS = [(), (0,), (0, 1), (0,), (3,), (0, 2)]


def counted(network, random):
    rows = network.cells - network.free_parameters
    return replace(network, experience=random.uniform(20, 300, rows))


def slow_bounds(model, name, evidence, likelihoods=()):
    """The variance of each state's log odds, from a small step in the log of each entry in turn."""
    network = model.members[0].network
    centre = logit(posterior(model, name, evidence, likelihoods))
    variance = np.zeros_like(centre)
    for node, counts in enumerate(dirichlet_counts(network)):
        slopes = np.zeros((*counts.shape, len(centre)))
        for cell in np.ndindex(counts.shape):
            tables = [table.copy() for table in network.tables]
            tables[node][cell] *= np.exp(1e-6)
            moved = replace(model, members=(Member(replace(network, tables=tuple(tables))),))
            slopes[cell] = (logit(posterior(moved, name, evidence, likelihoods)) - centre) / 1e-6
        of_rows = slopes.sum(axis=-2) ** 2 / counts.sum(axis=-1)[..., np.newaxis]
        variance += (slopes**2 / counts[..., np.newaxis]).reshape(-1, len(centre)).sum(axis=0)
        variance -= of_rows.reshape(-1, len(centre)).sum(axis=0)
    return expit(centre[:, np.newaxis] + norm.ppf([0.05, 0.95]) * np.sqrt(variance)[:, np.newaxis])


@pytest.fixture(scope="module")
def truth():
    network = with_random_tables(np.random.default_rng(1), plain_variables([2, 3, 2, 3, 2, 2]), PARENTS)
    return BayesNet(Model.of_network(network, "v0"))


@pytest.mark.parametrize("seed", range(12))
def test_the_bounds_are_those_of_the_slow_twin(seed):
    random = np.random.default_rng(seed)
    model = replace(Model.of_network(counted(random_network(random, 0), random), "v0"), learner="expert")
    net, (evidence, likelihoods) = BayesNet(model), random_case(model, random)
    evidence.pop("v0", None)
    whole = {variable.name: variable.states[-1] for variable in model.variables[1:]}

    predicted = net.predict([evidence, whole], interval=0.9).intervals
    queried = net.query(
        evidence, {"v1": [1, 2, 3, 4][: len(model.variables[1].states)]}, interval=0.9
    ).intervals

    assert predicted[0] == approx(slow_bounds(model, "v0", evidence), rel=1e-3)
    assert predicted[1] == approx(slow_bounds(model, "v0", whole), rel=1e-3)
    likelihoods = {"v1": dict(zip(model.variables[1].states, [1, 2, 3, 4], strict=False))}
    for variable in model.variables[-2:]:
        bounds = np.array(list(queried[variable.name].values()))
        if variable.name in evidence or len(variable.states) == 1:
            assert bounds[:, 0] == approx(bounds[:, 1])
        else:
            assert bounds == approx(slow_bounds(model, variable.name, evidence, likelihoods), rel=1e-3)


def test_one_share_has_about_the_interval_of_its_beta_distribution():
    table = pd.DataFrame({"coin": ["heads"] * 300 + ["tails"] * 700, "hand": ["left", "right"] * 500})
    net = learn_network(table, "expert", options={"arcs": [["coin", "hand"]]})
    found = net.query(targets=["coin"], interval=0.9).intervals["coin"]["heads"]
    assert found == approx(beta(300, 700).interval(0.9), abs=0.003)


@pytest.mark.parametrize("learner", ["expert", "bayesian_search", "ensemble"])
@pytest.mark.parametrize("size", [200, 20_000])
def test_intervals_cover_the_truth(learner, size):
    covered = []
    for seed in range(25):
        random = np.random.default_rng(seed)
        network = with_random_tables(random, plain_variables([2, 3, 2, 3, 2, 2]), PARENTS)
        true = BayesNet(Model.of_network(network, "v0"))
        rows = true.sample(40, seed=1_000).drop(columns="v0").astype(object)
        rows = rows.mask(random.random(rows.shape) < 0.25)
        options = {"expert": {"arcs": network.arcs}, "ensemble": {"members": 4, "max_correctors": 0}}
        table = true.sample(size, seed=seed)
        if table["v0"].nunique() == 2:
            net = learn_network(table, learner, target="v0", options=options.get(learner))
            low, high = net.predict(rows, interval=0.9).intervals[:, net.model.labels.index("s0")].T
            wanted = true.predict(rows).posteriors[:, 0]
            covered.append(np.mean((low <= wanted) & (wanted <= high)))
    # So few samples leave an error of about 0.03. The benchmark has the real figure.
    assert 0.8 < np.mean(covered) < 0.98


@pytest.mark.parametrize("learner", ["ensemble", "aode", "tan", "selective_naive_bayes"])
def test_query_and_predict_agree_and_the_counts_are_stored(truth, learner):
    net = BayesNet(load_model(dump_model(learn_network(truth.sample(500), learner, target="v0").model)))
    rows = [{"v1": "s0", "v2": "s1", "v3": "s2", "v4": "s0", "v5": "s1"}, {"v2": "s1", "v4": "s0"}, {}]
    found = net.predict(rows, interval=0.9)
    answers = net.query_batch([{"evidence": row} for row in rows], interval=0.9)
    # Of a partial row, `predict` can only guess how many columns that it does not read are known.
    for bounds, answer, leeway in zip(found.intervals, answers, (0.005, 0.05, 0.005), strict=True):
        assert np.array(list(answer.intervals["v0"].values())) == approx(bounds, abs=leeway)
        for node, states in answer.posteriors.items():
            assert all(low <= states[state] <= high for state, (low, high) in answer.intervals[node].items())
    assert (found.intervals[..., 0] < found.posteriors).all()
    assert (net.predict(rows, interval=0.99).intervals[..., 0] < found.intervals[..., 0]).all()


def test_states_that_a_network_joins_or_leaves_out_get_intervals():
    random = np.random.default_rng(3)
    model = random_ensemble(random)
    members = tuple(replace(one, network=counted(one.network, random)) for one in model.members)
    answer = BayesNet(replace(model, members=members, learner="expert")).query({"v1": "s0"}, interval=0.9)
    for node in ("v2", "v3", "v4"):
        assert all(
            0 < low < answer.posteriors[node][s] < high < 1
            for s, (low, high) in answer.intervals[node].items()
        )


def test_a_set_nodes_own_table_adds_no_doubt():
    network = network_of(
        Age=("young old", "", [0.5, 0.5]),
        Drug=("yes no", "Age", [[0.9, 0.1], [0.2, 0.8]]),
        Cured=("yes no", "Age Drug", [[[0.9, 0.1], [0.7, 0.3]], [[0.6, 0.4], [0.3, 0.7]]]),
    )

    def bounds(of_drug):
        known = replace(network, experience=np.array([500, of_drug, of_drug, 100, 100, 100, 100.0]))
        net = BayesNet(replace(Model.of_network(known), learner="expert"))
        return net.query(targets=["Cured"], do={"Drug": "yes"}, interval=0.9).intervals["Cured"]["yes"]

    assert bounds(3) == approx(bounds(400))
    assert bounds(3)[0] < 0.75 < bounds(3)[1]


def test_another_population_moves_the_bounds_with_the_posterior(truth):
    net, rows = learn_network(truth.sample(500), "tan", target="v0"), [{"v1": "s0"}]
    usual = net.predict(rows, interval=0.9)
    moved = net.predict(rows, interval=0.9, class_prior={"s0": 1, "s1": 99})
    assert logit(moved.intervals) - logit(usual.intervals) == approx(
        np.repeat((logit(moved.posteriors) - logit(usual.posteriors))[..., np.newaxis], 2, axis=-1)
    )


def test_repeated_rows_of_one_patient_do_not_narrow_an_interval(truth):
    table = truth.sample(300).assign(patient=[f"p{at}" for at in range(300)])

    def width(rows):
        options, evaluation = {"arcs": truth.model.arcs}, {"folds": 0, "group": "patient"}
        net = learn_network(rows, "expert", target="v0", options=options, evaluation=evaluation)
        return np.diff(net.predict([{"v3": "s0"}], interval=0.9).intervals[0, 0])[0]

    visits = pd.concat([table] * 10).assign(v5=np.random.default_rng(0).integers(1_000, size=3_000))
    assert width(visits) == approx(width(table), rel=0.25)


def test_a_model_without_counts_says_what_to_do():
    imported = Model.of_network(lamp(), "Fault")
    with pytest.raises(BnserveError, match="network file does not hold them"):
        BayesNet(imported).query(interval=0.9)
    with pytest.raises(BnserveError, match=r"earlier bnserve.* Train it again"):
        BayesNet(replace(imported, learner="tan")).predict([{}], interval=0.9)


@pytest.mark.parametrize("level", [0, 1, 90, True, "0.9", float("nan")])
def test_a_level_is_a_share(truth, level):
    with pytest.raises(BnserveError, match=r"between 0 and 1, such as 0\.9"):
        truth.predict([{}], interval=level)
