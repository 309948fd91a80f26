import numpy as np
import pandas as pd
import pytest

from bnserve import BnserveError, learn_network, read_network, read_table
from bnserve.formats.stored import dump_model, load_model
from bnserve.functions import train_frame
from tests.engine.causal.examples import drug, net_of, second
from tests.shared_data import data_path

ARCS = [["severe", "drug"], ["severe", "death"], ["drug", "death"]]


def with_trial(net, node, rows=4000):
    """Rows that were observed, and as many for each state to which the node was set."""
    states = net.model.variables[net.model.index[node]].states
    trials = [net.sample(rows, seed=at, do={node: one}).assign(set=node) for at, one in enumerate(states, 1)]
    return pd.concat([net.sample(rows).assign(set=None), *trials], ignore_index=True)


def pair():
    return net_of(a=("no yes", "", second(0.3)), b=("no yes", "a", second([0.1, 0.8])))


def test_sachs_experiments_give_the_arcs_their_directions():
    known = set(read_network(data_path("networks", "sachs.bif")).model.arcs)
    model = learn_network(
        read_table(data_path("causal", "sachs-interventional.txt")), intervention="INT"
    ).model
    assert model.experiments == ("Akt", "Mek", "PIP2", "PKA", "PKC")
    assert len(known) == 17
    assert len(known & set(model.arcs)) >= 15


@pytest.mark.parametrize("learner", ["bayesian_search", "optimal"])
@pytest.mark.parametrize("node", ["a", "b"])
def test_to_set_either_end_settles_an_arc(learner, node):
    net = learn_network(with_trial(pair(), node)[["b", "a", "set"]], learner, intervention="set")
    assert (net.model.arcs, net.model.unsettled_arcs) == ([("a", "b")], set())
    assert net.effect("a", "b").differences["yes"]["yes"] == pytest.approx(0.7, abs=0.03)
    assert load_model(dump_model(net.model)).experiments == (node,)


@pytest.mark.parametrize("how", ["counts", "em", "gradient", "refit", "search", "class first"])
def test_a_set_row_counts_for_every_table_but_its_own(how):
    table = with_trial(drug(), "drug")
    if how != "counts":  # gaps that depend on a child, which counting alone would get wrong
        lost = (table["death"] == "no") & (np.random.default_rng(0).random(len(table)) < 0.3)
        table["severe"] = table["severe"].mask(lost)
    settings = {
        "refit": {"learner": "expert", "network": drug(), "options": {"prior_weight": 0}},
        "search": {"options": {"required": ARCS}},
        "class first": {"options": {"required": ARCS}, "target": "severe"},
    }.get(how, {"learner": "expert", "options": {"arcs": ARCS, "method": how}})
    table = with_trial(drug(), "drug") if how == "class first" else table
    net = learn_network(table, intervention="set", **settings)
    for severe, chance in (("no", 0.1), ("yes", 0.9)):
        assert net.query({"severe": severe}).posteriors["drug"]["yes"] == pytest.approx(chance, abs=0.03)
    assert net.effect("drug", "death", baseline="no").differences["yes"]["yes"] == pytest.approx(
        -0.0925, abs=0.02
    )


def test_a_trial_identifies_an_effect_that_a_hidden_cause_confounds():
    table, options = (
        with_trial(drug(), "drug").drop(columns="severe"),
        {"arcs": ARCS, "hidden": {"severe": 2}},
    )
    net = learn_network(table, "expert", options=options, intervention="set")
    assert net.effect("drug", "death", baseline="no").differences["yes"]["yes"] == pytest.approx(
        -0.0925, abs=0.02
    )
    seen = learn_network(table[table["set"].isna()], "expert", options=options, intervention="set")
    with pytest.raises(BnserveError, match="not identified"):
        seen.effect("drug", "death")


def test_a_node_that_every_row_sets_has_no_table_to_learn_and_costs_no_likelihood():
    table = with_trial(pair(), "a").dropna()
    trained = train_frame(table, {"learner": "optimal", "intervention": "set", "evaluation": {"folds": 2}}, 1)
    assert trained.model.members[0].network.tables[0] == pytest.approx([0.5, 0.5])
    chances = second([0.1, 0.8])
    assert trained.scores.metrics["log_likelihood"] == pytest.approx(
        (chances * np.log(chances)).sum() / 2, abs=0.02
    )


@pytest.mark.parametrize("cells", [["b", None], [2, 0], [2.0, np.nan], ["2", "none"]])
def test_a_cell_is_a_name_or_a_number(cells):
    table = pair().sample(40).assign(set=cells * 20)
    assert learn_network(table, intervention="set").model.experiments == ("b",)


@pytest.mark.parametrize(
    ("cell", "settings", "message"),
    [
        ("bb", {}, "Row 2 of 'set' has 'bb'.*Did you mean 'b'"),
        (7, {}, "neither the name nor the number"),
        ("set", {}, "a column that can be set"),
        ("b", {"learner": "tan", "target": "a"}, "takes no `intervention`.*'bayesian_search'"),
        ("b", {"weight": "set"}, "cannot also be the intervention"),
    ],
)
def test_a_bad_column_is_named(cell, settings, message):
    with pytest.raises(BnserveError, match=message):
        learn_network(pair().sample(40).assign(set=[None, cell] * 20), intervention="set", **settings)


def test_a_search_that_keeps_only_the_blanket_is_a_classifier():
    net = learn_network(drug().sample(500), target="death", options={"blanket_only": True})
    with pytest.raises(BnserveError, match="chosen to predict"):
        net.effect("drug", "death")
