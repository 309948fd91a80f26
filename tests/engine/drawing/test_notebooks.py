import numpy as np
import pandas as pd
import pytest

from bnserve import BayesNet, BayesNetClassifier
from bnserve.core.model import Model
from tests.engine.drawing.pictures import texts_in
from tests.engine.inference.networks import lamp, network_of
from tests.examples import paint_rows


def test_a_network_draws_its_nodes_and_arcs():
    svg = BayesNet(Model.of_network(lamp()))._repr_svg_()
    assert sorted(texts_in(svg)) == ["Age", "Coin", "Fault", "Lamp", "Load"]
    assert svg.count("marker-end") == 3


def test_names_stay_text_on_one_short_line():
    names = ["</text><script>&", "two\nlines\x00", "遺伝子", "x" * 500 + "_17"]
    network = network_of(**dict.fromkeys(names, ("a b", "", [0.5, 0.5])))
    *plain, long = texts_in(BayesNet(Model.of_network(network))._repr_svg_())
    assert plain == ["</text><script>&", "two lines ", "遺伝子"]
    assert len(long) < 40 and long.endswith("_17")


def test_a_classifier_draws_its_network_once_it_is_fitted():
    table, model = pd.DataFrame(paint_rows()), BayesNetClassifier("naive_bayes")
    assert "bnserve-arrowhead" not in model._repr_mimebundle_()["text/html"]
    model.fit(table.drop(columns="y"), table["y"])
    assert model.network_._repr_svg_() in model._repr_mimebundle_()["text/html"]


@pytest.fixture(scope="module")
def wide_table():
    random = np.random.default_rng(0)
    y = random.random(400) < 0.5
    table = pd.DataFrame(random.random((400, 500)) < 0.5).add_prefix("f")
    table["f499"] = y ^ (random.random(400) < 0.1)
    return table, y


def test_a_wide_model_shows_the_features_that_tell_most_and_says_so(wide_table):
    *names, _, _, caption = texts_in(BayesNetClassifier("naive_bayes").fit(*wide_table).network_._repr_svg_())
    assert len(names) == 80 and {"class", "f499"} <= set(names)
    assert caption.startswith("80 of 501 nodes")


def test_columns_that_the_learner_left_out_are_only_counted(wide_table):
    model = BayesNetClassifier("markov_blanket").fit(*wide_table)
    *names, _, caption = texts_in(model.network_._repr_svg_())
    assert set(names) == {"class", *model.selected_features_}
    assert caption == f"Columns that the model does not use: {501 - len(names)}."
