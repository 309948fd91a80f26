"""Every kind of question, on random networks with zeros and on random models of several networks."""

from math import log

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pytest import approx

from bnserve import BayesNet, BnserveError
from bnserve.core.network import GAP_STATE
from bnserve.inference.questions.explanation import MAX_WEIGHT
from tests.engine.inference.enumeration import joint_with, marginal, member_joint, posterior
from tests.engine.inference.networks import random_case, random_model

seeds = given(st.integers(0, 10**6))


def possible_case(seed):
    model, random = random_model(seed), np.random.default_rng(seed)
    while True:
        evidence, likelihoods = random_case(model, random)
        if joint_with(model, evidence, likelihoods).any():
            return model, evidence, likelihoods


def possible_row(seed):
    model, evidence, _ = possible_case(seed)
    return model, {name: state for name, state in evidence.items() if name in model.features}


def as_typed(row):
    return {name: None if state == GAP_STATE else state for name, state in row.items()}


def assert_matches(model, answer, joint):
    assert answer.exact
    assert answer.log_probability == approx(log(joint.sum()), abs=1e-9)
    for name, found in answer.posteriors.items():
        assert list(found.values()) == approx(marginal(joint, model.index[name]) / joint.sum(), abs=1e-9)


@settings(max_examples=300)
@seeds
def test_query(seed):
    model, random = random_model(seed), np.random.default_rng(seed)
    evidence, likelihoods = random_case(model, random)
    targets = [name for name in reversed(model.index) if random.random() < 0.4]
    joint = joint_with(model, evidence, likelihoods)
    if not joint.any():
        with pytest.raises(BnserveError, match="impossible"):
            BayesNet(model).query(evidence, likelihoods, targets)
        return
    answer = BayesNet(model).query(evidence, likelihoods, targets)
    assert list(answer.posteriors) == (targets or list(model.index))
    assert_matches(model, answer, joint)


@seeds
def test_query_batch(seed):
    model, random = random_model(seed), np.random.default_rng(seed)
    cases = [case for _ in range(6) if joint_with(model, *(case := random_case(model, random))).any()]
    answers = BayesNet(model).query_batch([{"evidence": hard, "likelihoods": soft} for hard, soft in cases])
    for case, answer in zip(cases, answers, strict=True):
        assert_matches(model, answer, joint_with(model, *case))


@seeds
def test_query_and_predict_agree_on_the_class(seed):
    model, row = possible_row(seed)
    net = BayesNet(model)
    assert list(net.query(row).posteriors["v0"].values()) == approx(
        net.predict([as_typed(row)]).posteriors[0], abs=1e-12
    )


@settings(max_examples=150)
@seeds
@example(5011)  # The best state is no member's best until the last node is fixed.
def test_most_probable(seed):
    model, evidence, likelihoods = possible_case(seed)
    joint = joint_with(model, evidence, likelihoods)
    best = BayesNet(model).most_probable(evidence, likelihoods)
    assert best.exact
    assert best.states.keys() == model.index.keys() - evidence.keys()
    whole = {**evidence, **best.states}
    cell = tuple(variable.states.index(whole[variable.name]) for variable in model.variables)
    assert joint[cell] == approx(joint.max(), rel=1e-9)
    assert best.probability == best.upper_bound == approx(joint.max() / joint.sum())


@seeds
def test_sample(seed):
    model, evidence, likelihoods = possible_case(seed)
    joint, rows = joint_with(model, evidence, likelihoods), 20_000
    frame = BayesNet(model).sample(rows, evidence, seed, likelihoods)
    counts = np.zeros(joint.shape)
    np.add.at(counts, tuple(frame[name].cat.codes for name in model.index), 1)
    expected = rows * joint / joint.sum()
    assert not counts[joint == 0].any()
    assert (np.abs(counts - expected) < 5 * np.sqrt(expected) + 5).all()


@seeds
def test_explain(seed):
    model, row = possible_row(seed)
    found, after = BayesNet(model).explain(as_typed(row)), posterior(model, "v0", row)
    choice = model.labels.index(found.predicted)
    assert after[choice] == approx(after.max())
    assert list(found.posterior.values()) == approx(after)
    assert list(found.prior.values()) == approx(posterior(model, "v0"))
    assert {weight.feature: weight.state for weight in found.weights} == row
    for weight in found.weights:
        before = posterior(model, "v0", {name: row[name] for name in row if name != weight.feature})
        others = [np.delete(values, choice).sum() for values in (after, before)]
        change = log(after[choice] * others[1] / before[choice] / others[0]) if others[0] else MAX_WEIGHT
        assert weight.weight == approx(change if others[1] else 0, abs=1e-9)
        assert weight.probability_without == approx(before[choice])
    sizes = [abs(weight.weight) for weight in found.weights]
    assert sizes == sorted(sizes, reverse=True)
    mixture = sum(member.weight * member_joint(model, member.network) for member in model.members)
    rows, own = np.array(marginal(mixture, *map(model.index.get, row))), joint_with(model, row).sum()
    assert found.log_probability == approx(log(own), abs=1e-9)
    assert found.rarity == approx(rows[rows > own * (1 + 1e-9)].sum(), abs=5 * found.rarity_error)


@settings(max_examples=90)
@given(st.integers(0, 10**6), st.sampled_from([None, ["v1"], ["v1", "v0"]]))
def test_next_test(seed, targets):
    model, evidence, _ = possible_case(seed)
    asked = targets or ["v0"]
    row = {name: state for name, state in evidence.items() if name not in asked}
    found = BayesNet(model).next_test(as_typed(evidence), targets)
    inputs = model.index.keys() if targets else set(model.features)
    assert {test.feature for test in found.tests} == inputs - {*row, *asked, "v0"}
    for test in found.tests:
        chances = posterior(model, test.feature, row)
        if model.variables[model.index[test.feature]].gap_state:
            chances = chances[:-1] / chances[:-1].sum()
        assert [outcome.probability for outcome in test.outcomes] == approx(chances[chances > 0])
        afters = [
            np.hstack([posterior(model, name, {**row, test.feature: outcome.state}) for name in asked])
            for outcome in test.outcomes
        ]
        before, bits = chances[chances > 0] @ afters, 0
        for outcome, after in zip(test.outcomes, afters, strict=True):
            assert [p for name in asked for p in outcome.posteriors[name].values()] == approx(after, abs=1e-9)
            bits += outcome.probability * after[after > 0] @ np.log2(after[after > 0] / before[after > 0])
        assert test.information == approx(bits, abs=1e-9)
    scores = [test.score for test in found.tests]
    assert scores == sorted(scores, reverse=True)


@seeds
def test_arc_strengths(seed):
    def entropy(joint, nodes):
        values = np.ravel(marginal(joint, *nodes))
        return -values[values > 0] @ np.log2(values[values > 0])

    model, expected = random_model(3 * seed + seed % 2), {}
    for member in model.members:
        joint = member_joint(model, member.network)
        for child, parents in enumerate(member.network.parents):
            for parent in parents:
                others = [other for other in parents if other != parent]
                bits = entropy(joint, [*others, child]) - entropy(joint, others)
                bits -= entropy(joint, [*parents, child]) - entropy(joint, parents)
                arc = f"v{parent}", f"v{child}"
                expected[arc] = expected.get(arc, 0) + member.weight * bits
    arcs = BayesNet(model).describe().arcs
    assert {(arc.parent, arc.child): arc.strength for arc in arcs} == approx(expected, abs=1e-9)
