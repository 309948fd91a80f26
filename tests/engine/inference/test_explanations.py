import dataclasses
import tracemalloc
from math import log

import numpy as np
import pytest
from pytest import approx

from bnserve import BayesNet, BnserveError
from bnserve.core.column import Column
from bnserve.core.model import Model
from bnserve.inference.questions.explanation import MAX_WEIGHT
from tests.engine.inference.networks import grid, lamp, network_of, random_ensemble, random_model


@pytest.fixture(scope="module")
def net():
    return BayesNet(Model.of_network(lamp(), "Fault"))


def test_a_weight_is_the_log_likelihood_ratio(net):
    found = net.explain({"Lamp": "on", "Age": "ancient"})
    assert found.predicted == "yes"
    assert found.prior["yes"] == approx(0.192)
    assert [(weight.feature, weight.weight) for weight in found.weights] == [("Lamp", approx(log(0.9 / 0.2)))]
    assert "'ancient'" in found.warnings[0]


def test_a_feature_that_makes_the_class_certain_has_the_greatest_weight(net):
    found = net.explain({"Load": "low", "Age": "new", "Lamp": "on"})
    assert {weight.feature: weight.weight for weight in found.weights} == {
        "Load": MAX_WEIGHT,
        "Age": MAX_WEIGHT,
        "Lamp": 0,
    }


def test_an_unusual_row_is_rare(net):
    assert net.explain({"Load": "low", "Age": "new", "Lamp": "off"}).rarity == 0
    assert net.explain({"Load": "high", "Age": "old", "Lamp": "off"}).rarity > 0.97


def test_the_explained_class_follows_the_models_costs(net):
    cautious = BayesNet(dataclasses.replace(net.model, costs=np.array([[0.0, 100], [1, 0]])))
    found = cautious.explain({"Lamp": "off"})
    assert found.predicted == "yes"
    assert found.weights[0].weight == approx(log(0.1 / 0.8))


def test_costs_change_the_ranking(net):
    assert [test.feature for test in net.next_test({}).tests] == ["Lamp", "Age", "Load"]
    priced = net.next_test({}, costs={"Lamp": 50, "Load": 2})
    assert [test.feature for test in priced.tests] == ["Age", "Load", "Lamp"]
    assert priced.tests[2].score == approx(priced.tests[2].information / 50)
    assert priced.warnings == ("These tests have no cost given, and count as 1: 'Age'.",)


@pytest.mark.parametrize("costs", [{"Lamp": 0}, {"Lamp": -1}, {"Lamp": "5"}, {"Lump": 1}, [1]])
def test_bad_costs_are_refused(net, costs):
    with pytest.raises(BnserveError, match=r"cost|no node 'Lump'"):
        net.next_test({}, costs=costs)


def test_nothing_is_left_to_test_in_a_full_row(net):
    assert net.next_test({"Load": "low", "Age": "old", "Lamp": "on"}).tests == ()


def test_diagnosis_targets_are_the_default_where_there_is_no_class():
    network = lamp()
    with pytest.raises(BnserveError, match="Name the nodes"):
        BayesNet(Model.of_network(network)).next_test({})
    marked = tuple(
        dataclasses.replace(v, diagnosis_target=v.name in ("Load", "Age")) for v in network.variables
    )
    found = BayesNet(Model.of_network(dataclasses.replace(network, variables=marked))).next_test({})
    assert list(found.posteriors) == ["Load", "Age"]
    assert [test.feature for test in found.tests] == ["Fault", "Lamp", "Coin"]
    assert found.tests[2].information == 0


def test_a_hidden_node_is_described_but_is_never_a_test(net):
    columns = tuple(Column(name, "categorical") for name in ("Load", "Fault", "Lamp", "Coin"))
    learnt = BayesNet(dataclasses.replace(net.model, columns=columns))
    assert [node.name for node in learnt.describe().nodes if node.hidden] == ["Age"]
    assert {test.feature for test in learnt.next_test({}, ["Lamp"]).tests} == {"Load", "Coin"}
    assert {test.feature for test in learnt.next_test({}).tests} == {"Load", "Lamp"}


def test_a_node_says_whether_its_cuts_are_dates():
    model = random_model(2)
    columns = tuple(dataclasses.replace(column, dates=column.name == "v3") for column in model.columns)
    nodes = BayesNet(dataclasses.replace(model, columns=columns)).describe().nodes
    assert [node.name for node in nodes if node.dates] == ["v3"]


def test_the_markov_blanket_holds_the_childrens_other_parents():
    assert BayesNet(Model.of_network(lamp(), "Load")).describe().markov_blanket == ("Age", "Fault")
    assert BayesNet(Model.of_network(lamp())).describe().markov_blanket == ()


def test_a_copy_has_one_bit_and_an_idle_parent_none():
    coin = ("a b", "", [0.5, 0.5])
    network = network_of(Idle=coin, Source=coin, Copy=("a b", "Idle Source", [np.eye(2)] * 2))
    arcs = BayesNet(Model.of_network(network)).describe().arcs
    assert [(arc.parent, arc.strength, arc.share) for arc in arcs] == [("Source", 1, 1), ("Idle", 0, 1)]


def test_a_table_names_its_rows(net):
    table = net.table("Fault")
    assert (table.parents, table.states) == (("Load", "Age"), ("yes", "no"))
    assert (table.rows[3].given, table.rows[3].probabilities) == (("high", "new"), (0.2, 0.8))
    with pytest.raises(BnserveError, match="from 0 to 0"):
        net.table("Fault", member=1)


def test_a_table_comes_from_a_network_that_has_the_node():
    model = next(
        model
        for model in map(random_model, range(2, 300, 3))
        if ["v2" in member.network.index for member in model.members] == [False, True, False]
    )
    assert BayesNet(model).table("v2").member == 1
    with pytest.raises(BnserveError, match="leaves 'v2' out"):
        BayesNet(model).table("v2", 0)


@pytest.mark.parametrize(
    "make",
    [lambda: Model.of_network(grid(5, states=8), "v0"), lambda: random_ensemble(np.random.default_rng(0))],
)
def test_nbytes_is_close_to_the_memory_held(make):
    def questioned():
        net = BayesNet(make())
        net.warm()
        net.query(targets=["v0"]), net.explain({}), net.describe()
        return net

    questioned()
    tracemalloc.start()
    net = questioned()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held * 0.7 < net.nbytes < held * 2
