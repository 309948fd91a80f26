"""Small cases with known answers, extreme ones, and bad input."""

import dataclasses
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from math import exp, log

import numpy as np
import pytest
from pytest import approx

from bnserve import BayesNet, BnserveError
from bnserve.core.column import Column
from bnserve.core.model import Model
from bnserve.core.network import Network, Variable
from bnserve.errors import LimitError
from tests.engine.inference.networks import binned, grid, lamp, network_of, random_model

CLASH = {"Load": "low", "Age": "new", "Fault": "yes"}


@pytest.fixture(scope="module")
def net():
    return BayesNet(Model.of_network(lamp(), "Fault"))


def exactly(value):
    return approx(value, abs=1e-9, rel=0)


@pytest.mark.parametrize("target", ["Lamp", "Coin"])
def test_impossible_evidence_is_refused_whatever_the_target(net, target):
    with pytest.raises(BnserveError, match=r"impossible.*'Load' = 'low', 'Age' = 'new', 'Fault' = 'yes'\.$"):
        net.query({**CLASH, "Coin": "heads"}, targets=[target])


def test_every_question_refuses_impossible_evidence(net):
    for ask in (
        lambda: net.most_probable(CLASH),
        lambda: net.sample(5, CLASH),
        lambda: net.next_test(CLASH, ["Coin"]),
        lambda: net.query({"Load": "low", "Age": "new"}, {"Fault": [1, 0]}),
    ):
        with pytest.raises(BnserveError, match="impossible"):
            ask()
    with pytest.raises(BnserveError, match="Case 2: The evidence is impossible"):
        net.query_batch([{}, {"evidence": CLASH}])


@pytest.mark.parametrize("weights", [{"on": 0.8, "off": 0.2}, {"off": 1, "on": 4}, [4e-300, 1e-300]])
def test_weights_are_likelihoods_of_any_scale(net, weights):
    posteriors = net.query(likelihoods={"Lamp": weights}).posteriors
    assert posteriors["Fault"]["yes"] == exactly(111 / 313)
    assert posteriors["Lamp"]["on"] == exactly(209 / 313)


def test_a_zero_weight_is_hard_evidence(net):
    assert net.query(likelihoods={"Lamp": {"on": 1, "off": 0}}).posteriors["Fault"]["yes"] == exactly(
        108 / 209
    )


def test_an_observed_target_is_certain_but_predict_ignores_the_class(net):
    posteriors = net.query({"Lamp": "on"}, targets=["Lamp", "Fault"]).posteriors
    assert posteriors["Lamp"] == {"on": 1, "off": 0}
    assert posteriors["Fault"]["yes"] == exactly(108 / 209)
    assert net.predict([{"Lamp": "on", "Fault": "no"}]).posteriors[0, 0] == exactly(108 / 209)


def test_disconnected_nodes_count_in_the_evidence_alone(net):
    assert net.query({"Lamp": "on"}).posteriors["Coin"]["heads"] == exactly(0.6)
    answer = net.query({"Lamp": "on", "Coin": "tails"}, targets=["Fault"])
    assert answer.posteriors["Fault"]["yes"] == exactly(108 / 209)
    assert exp(answer.log_probability) == exactly(0.13376)


def test_the_best_joint_state_is_not_each_nodes_own(net):
    best = net.most_probable({"Lamp": "on", "Coin": "heads"})
    assert best.states == {"Load": "low", "Age": "new", "Fault": "no"}
    assert best.probability == exactly(175 / 836)
    assert best.exact


def witnesses(count, chained):
    """Each feature favours p by 11 to 1 if it is `a`. Chained, an unobserved relay stands before each."""
    telling = np.array([[11, 1], [1, 11]]) / 12
    variables, parents, tables = [Variable("y", ("p", "q"))], [()], [np.array([0.5, 0.5])]
    for index in range(count):
        source = 0
        if chained:
            variables.append(Variable(f"relay{index}", ("p", "q")))
            parents.append((max(len(parents) - 2, 0),))
            tables.append(np.eye(2))
            source = len(parents) - 1
        variables.append(Variable(f"x{index}", ("a", "b")))
        parents.append((source,))
        tables.append(telling)
    return BayesNet(Model.of_network(Network(tuple(variables), tuple(parents), tuple(tables)), "y"))


@pytest.mark.parametrize("chained", [False, True])
def test_tiny_evidence_is_not_impossible_and_loses_no_state(chained):
    net, evidence = witnesses(2000, chained), {f"x{index}": "ab"[index > 1000] for index in range(2000)}
    answer = net.query(evidence)
    assert answer.log_probability == exactly(999 * log(11 / 144) + log(61 / 144))
    for name in ["y", "relay0", "relay1000", "relay1999"] if chained else ["y"]:
        assert answer.posteriors[name]["p"] == exactly(121 / 122)
    assert net.most_probable(evidence).probability == exactly(121 / 122)
    assert (net.sample(2000, evidence)["y"] == "p").mean() == approx(121 / 122, abs=0.01)


def test_a_class_too_unlikely_for_a_float_can_still_be_observed_and_weighed():
    net, row = witnesses(400, False), {f"x{index}": "a" for index in range(400)}
    assert net.query({**row, "y": "q"}).log_probability == exactly(log(0.5) + 400 * log(1 / 12))
    assert [weight.weight for weight in net.explain(row).weights] == approx([log(11)] * 400)


def test_numbers_are_binned_and_gaps_are_states_or_unobserved():
    variables = (Variable("y", ("a", "b")), binned("x", [10, 20], True), Variable("size", ("1", "2")))
    tables = (np.array([0.5, 0.5]), np.array([[4, 3, 2, 1], [1, 1, 1, 7]]) / 10, np.eye(2))
    columns = (Column("x", "numeric"), Column("size", "categorical"), Column("id", "ignored"))
    model = Model.of_network(Network(variables, ((), (0,), (0,)), tables), "y")
    net = BayesNet(dataclasses.replace(model, columns=columns))
    cells = [10, 10.5, "1e9", "(10, 20]", None]
    answers = net.query_batch([{"evidence": {"x": cell, "size": None}} for cell in cells])
    assert [answer.posteriors["y"]["a"] for answer in answers] == approx([4 / 5, 3 / 4, 2 / 3, 3 / 4, 1 / 8])
    assert net.query({"size": 1.0}).posteriors["y"]["a"] == 1
    with pytest.raises(BnserveError, match=r"'id'\. Training left that column out"):
        net.query({"id": 3})


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"evidence": {"lamp": "on"}}, "no node 'lamp'. Did you mean 'Lamp'"),
        ({"evidence": {"Lamp": "dim"}}, "'Lamp' has no state 'dim'"),
        ({"evidence": {"Lamp": ["on"]}}, "'Lamp'"),
        ({"evidence": ["Lamp"]}, "evidence must be an object"),
        ({"targets": "Lamp"}, "list of node names"),
        ({"targets": [["Lamp"]]}, "no node"),
        ({"likelihoods": {"Lamp": {"on": 1}}}, "it lacks 'off'"),
        ({"likelihoods": {"Lamp": {"on": 1, "dim": 1}}}, "no state 'dim'"),
        ({"likelihoods": {"Lamp": [1, 2, 3]}}, "one weight for each"),
        ({"likelihoods": {"Lamp": 0.5}}, "one weight for each"),
        *(
            ({"likelihoods": {"Lamp": [0, weight]}}, "finite numbers")
            for weight in (0, -1, float("nan"), float("inf"), 10**400, "1", None, True)
        ),
    ],
)
def test_bad_questions_name_their_fault(net, arguments, complaint):
    with pytest.raises(BnserveError, match=complaint):
        net.query(**arguments)


def test_batches_are_checked_case_by_case_and_limited(net):
    assert net.query_batch([]) == []
    with pytest.raises(BnserveError, match=r"Case 2: .*only `evidence` and `likelihoods`"):
        net.query_batch([{}, {"Lamp": "on"}])
    with pytest.raises(LimitError, match="fewer cases"):
        net.query_batch([{}] * 10**6)
    with pytest.raises(LimitError, match="steps of inference"):
        BayesNet(Model.of_network(grid(12))).query_batch([{}] * 50_000, ["v143"])


def test_samples_follow_their_seed_and_are_limited(net):
    rows = net.sample(50, {"Lamp": "on"}, seed=1)
    assert rows.equals(net.sample(50, {"Lamp": "on"}, seed=1))
    assert not rows.equals(net.sample(50, {"Lamp": "on"}, seed=2))
    assert rows.attrs == {"exact": True, "warnings": []}
    assert net.sample(0).shape == (0, 5)
    assert BayesNet(random_model(2)).sample(0).shape == (0, 5)
    with pytest.raises(LimitError, match="at most"):
        net.sample(10**9)
    for bad in ({"rows": -1}, {"rows": 1.5}, {"rows": 1, "seed": -1}):
        with pytest.raises(BnserveError, match="whole number"):
            net.sample(**bad)


@pytest.mark.parametrize("seed", range(6))
def test_results_are_strict_json(seed):
    net = BayesNet(random_model(seed))
    row = {name: net.sample(1)[name][0] for name in net.model.features[:1]}
    for result in (
        net.query(row),
        net.most_probable(row),
        net.explain(row),
        net.next_test({}),
        net.describe(),
    ):
        text = json.dumps(dataclasses.asdict(result), allow_nan=False)
        assert "np." not in repr(result), text


def test_threads_share_one_network():
    net = BayesNet(Model.of_network(grid(9)))
    cases = [dict(list(row.items())[::7]) for row in net.sample(48).to_dict("records")]

    def ask(net, case):
        return net.query(case), net.sample(20, case).to_csv()

    expected, fresh = [ask(net, case) for case in cases], pickle.loads(pickle.dumps(net))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, [fresh] * len(cases), cases)) == expected


def test_a_network_of_one_node_with_one_state():
    net = BayesNet(Model.of_network(network_of(A=("only", "", [1]))))
    assert net.query().posteriors == {"A": {"only": 1}}
    assert net.most_probable({"A": "only"}).states == {}
    assert net.describe().arcs == ()
