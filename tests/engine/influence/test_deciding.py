"""Policies, options and the value of information, against published answers and brute force."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from bnserve import learn_network
from bnserve.core.memory import known_parents
from bnserve.core.network import reachable
from bnserve.errors import BnserveError, LimitError
from bnserve.inference.influence import strategies
from tests.engine.influence.examples import (
    YES_NO,
    apple_tree,
    changed,
    diagram_of,
    network_of,
    pigs,
    random_diagram,
    wildcatter,
)
from tests.engine.influence.strategies import BruteForce


def rules_of(answer, decision):
    return {tuple(rule.given.values()): rule.choice for rule in answer.policies[decision].rules}


def random_case(net, seed):
    """A decision may be made, and what depends on no open one may be observed, or have a likelihood."""
    network, rng = network_of(net), np.random.default_rng(seed)
    made = [node for node in network.decisions if rng.random() < 0.2]
    parents = [() if node in made else own for node, own in enumerate(known_parents(network))]
    evidence, likelihoods = {network.variables[node].name: "b" for node in made}, {}
    for node, variable in enumerate(network.variables):
        if node not in made and reachable(parents, [node]).intersection(network.decisions) <= set(made):
            if rng.random() < 0.2:
                evidence[variable.name] = "a"
            elif rng.random() < 0.3:
                likelihoods[variable.name] = rng.random(len(variable.states)).tolist()
    return evidence, likelihoods


def test_the_oil_wildcatter():
    answer = wildcatter().decide()
    assert answer.expected_utility == approx(22.5)
    assert answer.options == {
        "Test": approx({"yes": 22.5, "no": 20}),
        "Drill": approx({"yes": 10, "no": -10}),
    }
    assert answer.choices == {"Test": "yes"}
    assert rules_of(answer, "Drill") == {
        ("yes", "closed"): "yes",
        ("yes", "open"): "yes",
        ("yes", "diffuse"): "no",
    }
    closed = answer.policies["Drill"].rules[0]
    assert (closed.probability, closed.options["yes"]) == approx((0.24, 77.5))
    assert answer.posteriors["Drill"] == approx({"yes": 0.59, "no": 0.41})
    assert answer.posteriors["Test"] == {"yes": 1, "no": 0}
    assert (answer.utilities["Sale"].mean, answer.utilities["Sale"].variance) == approx((32.5, 7648.75))
    assert (answer.optimal, answer.remembers, answer.warnings) == (True, False, ())


def test_evidence_follows_the_decisions_that_it_depends_on():
    net = wildcatter()
    answer = net.decide({"Test": "yes", "Result": "closed"})
    assert (answer.options, answer.choices) == ({"Drill": approx({"yes": 77.5, "no": -10})}, {"Drill": "yes"})
    assert net.decide({"Oil": "wet"}).choices == {"Test": "no", "Drill": "yes"}
    assert net.decide({"Test": "no", "Drill": "yes"}).expected_utility == approx(20)
    with pytest.raises(BnserveError, match="'Result' depends on 'Test', so it cannot be known"):
        net.decide({"Result": "closed"})


def test_the_apple_tree():
    assert apple_tree().decide({"Loses": "yes"}).options["Treat"] == approx(
        {"yes": 10234.39, "no": 11514.01}, abs=0.005
    )


def test_pig_breeding_with_and_without_memory():
    answer = pigs().decide()
    assert (answer.expected_utility, answer.optimal) == (approx(726.8121), True)
    assert answer.choices == {"treat1": "no"}
    assert rules_of(answer, "treat2") == rules_of(answer, "treat3") == {("yes",): "yes", ("no",): "no"}
    remembered = pigs(remembers=True).decide()
    assert (round(remembered.expected_utility), remembered.remembers) == (729, True)


def test_a_local_optimum_says_so(monkeypatch):
    monkeypatch.setattr(strategies, "_MOST_TRIAL_STEPS", 1e6)
    answer = pigs().decide()
    assert (answer.expected_utility, answer.optimal) == (approx(726.8121), False)
    assert "only a local optimum" in answer.warnings[0]
    assert not pigs().value_of_information(["ill1"]).optimal


def test_a_long_memory_is_refused_at_once_and_a_short_one_solved():
    with pytest.raises(LimitError, match="remembers all that came before"):
        pigs(30, remembers=True).decide()
    pigs(30, remembers=True).warm()
    assert pigs(30).decide().choices["treat1"] == "no"


@pytest.mark.parametrize("remembers", [False, True])
def test_policies_equal_brute_force(remembers):
    for seed in range(80):
        net = random_diagram(seed, remembers)
        for case in ((None, None), random_case(net, seed)):
            answer, twin = net.decide(*case), BruteForce(net, *case)
            assert answer.optimal
            assert answer.expected_utility == approx(twin.best()) == twin.value_of(answer.policies), seed
            for name, choice in answer.choices.items():
                assert answer.options[name][choice] == approx(answer.expected_utility), seed


def test_the_first_decisions_options_are_the_best_that_can_follow():
    for seed in range(40):
        net = random_diagram(seed, remembers=True)
        name, options = next(iter(net.decide().options.items()))
        assert options == approx({choice: BruteForce(net, {name: choice}).best() for choice in options}), seed


def test_the_value_of_information_equals_brute_force():
    gains = []
    for seed in range(120):
        net = random_diagram(seed)
        if len(network_of(net).decisions) < 3 and max(network_of(net).sizes) == 2:
            found = net.value_of_information()
            for node, value in found.values.items():
                informed = BruteForce(net, informed=[(node, decision) for decision in found.known_at[node]])
                assert found.expected_utility + value == approx(informed.best()), seed
                gains.append(value)
    assert sum(gain > 1 for gain in gains) > 10


def test_the_value_of_knowing_the_oil():
    net = wildcatter()
    found = net.value_of_information(["Result", "Oil"])
    assert list(found.values.items()) == [("Oil", approx(32.5)), ("Result", 0)]
    assert (found.known_at, found.together) == (
        {"Oil": ("Test", "Drill"), "Result": ("Drill",)},
        approx(32.5),
    )
    assert net.value_of_information(["Oil"], {"Test": "no"}, before="Drill").values == approx({"Oil": 35})
    assert pigs().value_of_information(["ill1"], before="treat3").known_at == {"ill1": ("treat3",)}


def test_a_huge_penalty_costs_no_digits():
    nodes = {"act": (("a", "b", "forbidden"), [], None)}
    answer = diagram_of(nodes, {"gain": (["act"], [1.0, 1.001, -1e25]), "rent": ([], 5)}).decide()
    assert answer.choices == {"act": "b"}
    assert answer.options["act"] == approx({"a": 6, "b": 6.001, "forbidden": -1e25}, rel=1e-12)


def test_a_decision_that_changes_nothing_and_an_order_that_no_arcs_settle():
    nodes = {"first": (YES_NO, [], None), "idle": (YES_NO, [], None)}
    answer = diagram_of(nodes, {"flat": (["first"], [3, 3])}, remembers=True).decide()
    assert answer.options == {name: approx({"yes": 3, "no": 3}) for name in nodes}
    assert "taken as 'first', 'idle'" in answer.warnings[0].replace(" and", ",")


def test_other_questions_follow_the_best_policies():
    net = wildcatter()
    assert net.query().posteriors["Drill"] == approx({"yes": 0.59, "no": 0.41})
    assert net.query({"Oil": "dry"}).posteriors["Drill"]["yes"] == approx(0.4)
    assert net.query(do={"Test": "no"}).posteriors["Drill"]["yes"] == approx(1)
    assert [test.feature for test in net.next_test({}, ["Oil"]).tests] == ["Result"]
    assert set(net.sample(50)["Test"]) == {"yes"}
    with pytest.raises(BnserveError, match="use `do`, or ask `decide`"):
        net.query({"Test": "no"})


def test_a_diagram_is_described_and_drawn():
    net = wildcatter()
    kinds = {node.name: node.kind for node in net.describe().nodes if node.kind != "chance"}
    assert kinds == {"Test": "decision", "Drill": "decision", "Cost": "utility", "Sale": "utility"}
    table = net.table("Sale")
    assert (table.rows[2].given, table.utilities[2]) == (("yes", "soaking"), 200)
    picture = net._repr_svg_()
    assert [picture.count(mark) for mark in ("<polygon", 'rx="0"', "marker-end")] == [2, 2, 7]


def test_a_refit_changes_the_chances_and_so_the_choice():
    rows = pd.DataFrame({"Oil": ["dry"] * 90 + ["wet"] * 10, "Test": "no", "Drill": "yes"})
    refitted = learn_network(rows, "expert", network=wildcatter(), options={"prior_weight": 10})
    assert refitted.table("Oil").rows[0].probabilities == approx((95 / 110, 13 / 110, 2 / 110), abs=0.01)
    assert refitted.table("Test").rows[0].probabilities == (0.5, 0.5)
    assert refitted.decide().choices == {"Test": "no", "Drill": "no"}


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda net: changed(net, utilities=()).decide(), "no utilities"),
        (lambda net: net.decide(likelihoods={"Test": [1, 2]}), "takes no likelihood: 'Test'"),
        (lambda net: net.decide({"Sale": 3}), "'Sale' is a utility"),
        (lambda net: net.decide({"Oil": "dry"}, {"Oil": [0, 1, 1]}), "The evidence is impossible"),
        (lambda net: net.value_of_information(["Drill"]), "not decisions: 'Drill'"),
        (lambda net: net.value_of_information("Oil"), "must be a list"),
        (lambda net: net.value_of_information(before="Oil"), "'Oil' is not an open decision"),
        (lambda net: changed(net, decisions=(1, 9)), "not a node"),
        (
            lambda net: changed(net, utilities=(replace(net.model.utilities[0], parents=(0,)),)),
            "each setting",
        ),
    ],
)
def test_a_refusal_names_its_cause(ask, message):
    with pytest.raises(BnserveError, match=message):
        ask(wildcatter())
