"""Networks past the limits of exact inference."""

import numpy as np
import pytest
from pytest import approx

from bnserve import BayesNet, BnserveError
from bnserve.core.model import Member, Model
from bnserve.inference import solver
from bnserve.inference.classify import class_scores
from bnserve.inference.exact import junction_tree
from bnserve.inference.questions import most_probable
from tests.engine.inference.enumeration import joint_with
from tests.engine.inference.networks import grid, lamp, plain_variables, with_random_tables

EVIDENCE = {"v35": "s0", "v20": "s1", "v11": "s0", "v31": "s1"}


@pytest.fixture
def narrow_limits(monkeypatch):
    """Make small networks count as too wide, so that their exact answers can be had beforehand."""

    def lower(cells=20):
        monkeypatch.setattr(junction_tree, "MAX_MESSAGE_CELLS", cells)
        monkeypatch.setattr(class_scores, "MAX_ELIMINATION_CELLS", 0)
        monkeypatch.setattr(solver, "_SAMPLING_STEPS", 2.0**25)

    return lower


@pytest.fixture(scope="module")
def diagnosis():
    """Sixty causes, and four hundred findings with five of them each: no machine holds its tree."""
    random = np.random.default_rng(0)
    parents = [()] * 60 + [random.choice(60, 5, replace=False) for _ in range(400)]
    network = with_random_tables(random, plain_variables([2] * 460), parents)
    return BayesNet(Model.of_network(network, "v0"))


def flat(posteriors):
    return np.array([value for states in posteriors.values() for value in states.values()])


def test_the_part_that_a_question_needs_is_exact(diagnosis):
    evidence = {f"v{node}": "s0" for node in range(60, 66)}
    everything = diagnosis.query(evidence)
    assert everything.exact
    for name in ("v0", "v61", "v459"):
        assert everything.posteriors[name] == approx(
            diagnosis.query(evidence, targets=[name]).posteriors[name]
        )
    assert diagnosis.sample(10, evidence).attrs["exact"]
    assert diagnosis.most_probable({f"v{node}": "s0" for node in range(50)}).exact


def test_predict_and_query_share_one_junction_tree(diagnosis, monkeypatch):
    net = BayesNet(diagnosis.model)
    net.query({"v60": "s0"}, targets=["v0"])
    monkeypatch.delattr(solver.Solver, "__init__")
    assert net.predict([{"v60": "s0"}]).exact


def test_a_hopeless_question_is_sampled_and_says_so(diagnosis):
    row = diagnosis.sample(1).iloc[0].to_dict()
    findings = dict(list(row.items())[60:])
    answer = diagnosis.query(findings, targets=["v0", "v60"])
    assert not answer.exact
    assert "importance sampling" in answer.warnings[0]
    assert answer.posteriors["v0"][row["v0"]] > 0.5
    assert answer.standard_errors["v60"] == {"s0": 0, "s1": 0}
    assert not diagnosis.describe().exact_strengths


@pytest.mark.parametrize("members", [1, 2])
def test_sampled_answers_are_within_their_errors(narrow_limits, members):
    networks = [grid(6, states=3, seed=seed) for seed in range(members)]
    net = BayesNet(Model(networks[0].variables, tuple(Member(network, 1 / members) for network in networks)))
    likelihoods = {"v14": [0, 1, 5], "v20": [1, 3, 1]}
    exact = net.query(EVIDENCE, likelihoods)
    narrow_limits()
    sampled = net.query(EVIDENCE, likelihoods)
    assert not sampled.exact
    errors = flat(sampled.standard_errors)
    misses = (flat(sampled.posteriors) - flat(exact.posteriors))[errors > 0] / errors[errors > 0]
    assert errors.max() < 0.01
    assert 0.6 < np.sqrt(np.mean(misses**2)) < 1.5
    assert sampled.log_probability == approx(exact.log_probability, abs=4 * sampled.log_probability_error)
    assert sampled == net.query(EVIDENCE, likelihoods)


def test_a_batch_samples_only_the_cases_that_need_it(narrow_limits):
    narrow_limits()
    answers = BayesNet(Model.of_network(grid(6))).query_batch([{}, {"evidence": EVIDENCE}], ["v1"])
    assert [answer.exact for answer in answers] == [True, False]


def test_every_other_question_is_answered_by_sampling(narrow_limits):
    model = Model.of_network(grid(6), "v21")
    net = BayesNet(model)
    posterior, best = net.query(EVIDENCE).posteriors["v21"]["s0"], net.most_probable(EVIDENCE)
    advice, explanation = net.next_test(EVIDENCE), net.explain(EVIDENCE)
    narrow_limits()
    net = BayesNet(model)
    predicted = net.predict([EVIDENCE])
    assert not predicted.exact
    assert predicted.posteriors[0, 0] == approx(posterior, abs=4 * predicted.standard_errors[0, 0])
    rows = net.sample(4000, EVIDENCE)
    assert not rows.attrs["exact"]
    assert (rows["v21"] == "s0").mean() == approx(posterior, abs=0.04)
    found = net.most_probable(EVIDENCE)
    assert not found.exact
    assert best.probability / 5 < found.probability < best.probability * 1.05 < found.upper_bound
    sampled = net.next_test(EVIDENCE)
    assert not sampled.exact
    assert sampled.tests[0].information == approx(advice.tests[0].information, abs=0.02)
    sampled = net.explain(EVIDENCE)
    assert not sampled.exact
    assert sampled.weights[0].weight == approx(explanation.weights[0].weight, abs=0.15)


def test_evidence_that_no_sample_meets_is_refused(narrow_limits):
    narrow_limits(cells=0)
    with pytest.raises(BnserveError, match="impossible, or too rare"):
        BayesNet(Model.of_network(lamp())).query({"Load": "low"}, {"Fault": [1, 0], "Age": [1, 0, 0]})


def test_a_mixture_search_that_runs_out_of_work_gives_a_true_bound(monkeypatch):
    networks = [grid(4, seed=seed) for seed in range(4)]
    model = Model(networks[0].variables, tuple(Member(network, 0.25) for network in networks))
    truth = joint_with(model).max()
    assert BayesNet(model).most_probable().probability == approx(truth)
    monkeypatch.setattr(most_probable, "_SEARCH_STEPS", 1.0)
    best = BayesNet(model).most_probable()
    assert not best.exact
    assert "none has a probability above" in best.warnings[0]
    assert best.probability <= truth * (1 + 1e-9) < best.upper_bound
