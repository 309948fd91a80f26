"""Learnt models through files."""

import gzip
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from bnserve import BayesNet, BayesNetClassifier, BnserveError, read_network, write_network
from bnserve.core.pooling import Pooling
from bnserve.errors import BnserveWarning
from bnserve.formats.interchange import export_model, import_model
from bnserve.formats.stored import dump_model
from tests.engine.formats.files import NETWORK_FORMATS, READABLE_FORMATS, read, through, variable
from tests.engine.formats.peers import peer_posteriors
from tests.examples import LAMP_BIF


@cache
def patients():
    rng = np.random.default_rng(0)
    ill = rng.integers(0, 2, 400)
    columns = {
        "dose (mg)": (rng.normal(size=400) + 2 * ill - 1) / 1e5,
        "marker": np.where(rng.random(400) < 0.1 + 0.5 * ill, np.nan, rng.normal(size=400) + 2 * ill),
        "ward": np.where(rng.random(400) < 0.2 + 0.5 * ill, "<=3 (east)", "west"),
    }
    return pd.DataFrame(columns), pd.Series(ill, name="ill?")


@cache
def fitted(learner):
    return BayesNetClassifier(learner=learner, gaps="learn", costs={1: {0: 5}, 0: {1: 1}}).fit(*patients())


def assert_same_predictions(model, other):
    rows = patients()[0]
    ours, theirs = BayesNet(model).predict(rows), BayesNet(other).predict(rows)
    np.testing.assert_allclose(ours.posteriors, theirs.posteriors, atol=1e-12)
    np.testing.assert_array_equal(ours.choices, theirs.choices)


@pytest.mark.parametrize("format", READABLE_FORMATS)
def test_a_classifier_comes_back_with_its_target_bins_gaps_and_costs(format):
    model = fitted("tan").network_.model
    again = through(model, format)
    assert variable(again, "marker").gap_state
    assert (again.target, again.labels, set(again.columns)) == ("ill?", (0, 1), set(model.columns))
    assert_same_predictions(again, model)
    assert again.unsettled_arcs == set(model.arcs)
    with pytest.raises(BnserveError, match=r"direction|causes"):
        BayesNet(again).effect("ill?", "ward")


@pytest.mark.parametrize("format", ["bif", "xmlbif", "net"])
def test_state_names_alone_carry_the_bins(format):
    model = fitted("tan").network_.model
    bare = read(re.sub(r".*bnserve = .*\n", "", export_model(model, format)[0].decode()))
    assert bare.target is None
    assert [(v.cuts, v.gap_state) for v in bare.variables] == [(v.cuts, v.gap_state) for v in model.variables]


@pytest.mark.parametrize("format", NETWORK_FORMATS)
def test_a_peer_gives_the_classifiers_posterior(format, tmp_path):
    net = fitted("tan").network_
    evidence = {name: variable(net.model, name).states[-1] for name in ("dose (mg)", "marker")}
    posterior = peer_posteriors(net.model, format, evidence, ["ill?"], tmp_path)["ill?"]
    assert posterior["1"] == pytest.approx(net.predict([{"dose (mg)": 1, "marker": None}]).posteriors[0, 1])


def test_a_hidden_node_stays_hidden_and_an_added_node_is_an_input():
    model = fitted("tan").network_.model
    model = replace(model, columns=tuple(column for column in model.columns if column.name != "ward"))
    added = "variable cough { type discrete [2] { y, n }; } probability (cough | ill) { default 0.5, 0.5; }"
    again = read(export_model(model, "bif")[0].decode() + added)
    assert again.features == ("dose (mg)", "marker", "cough")


def test_the_calibration_of_a_single_network_comes_back():
    model = replace(fitted("tan").network_.model, pooling=Pooling(np.array([0.5]), np.array([0.0, 1.0])))
    assert "Other tools will not apply" in str(export_model(model, "xmlbif")[1][0])
    assert_same_predictions(through(model, "xmlbif"), model)


@pytest.mark.parametrize("learner", ["aode", "ensemble"])
def test_json_holds_a_model_of_several_networks(learner):
    model = fitted(learner).network_.model
    assert len(model.members) > 1
    assert dump_model(through(model, "json")) == dump_model(model)


@pytest.mark.parametrize("format", READABLE_FORMATS)
def test_one_member_is_exported_by_number(format):
    model = fitted("aode").network_.model
    data, warnings = export_model(model, format, member=1)
    assert "member 1 of 3" in str(warnings[0])
    again = import_model(data)[0]
    assert (again.target, set(again.arcs)) == ("ill?", set(model.members[1].network.arcs))


def test_a_format_for_one_network_needs_a_member():
    model = fitted("aode").network_.model
    with pytest.raises(BnserveError, match="whole as JSON, or choose a member from 0 to 2"):
        export_model(model, "bif")
    for member in (-1, 3):
        with pytest.raises(BnserveError, match="no member"):
            export_model(model, "bif", member)
    assert export_model(model, "dot")[0].count(b" -> ") == len(model.arcs)


def test_another_target_drops_the_costs():
    model, warnings = import_model(export_model(fitted("tan").network_.model, "bif")[0], "ward")
    assert (model.target, set(model.labels), model.costs) == ("ward", {"<=3 (east)", "west"}, None)
    assert "old target 'ill?'" in str(warnings[0])


@pytest.mark.parametrize("name", ["a.bif", "a.xml", "a.bifxml", "a.XDSL", "a.net", "a.json", "a.b.net.gz"])
def test_a_fitted_classifier_is_written_by_suffix_and_read_by_content(name, tmp_path):
    write_network(fitted("tan"), tmp_path / name)
    path = (tmp_path / name).rename(tmp_path / "misnamed.xdsl")
    assert_same_predictions(read_network(str(path)).model, fitted("tan").network_.model)


def test_a_packed_file_is_gzip(tmp_path):
    write_network(BayesNet(read(LAMP_BIF)), tmp_path / "lamp.dot.gz")
    assert gzip.decompress((tmp_path / "lamp.dot.gz").read_bytes()).startswith(b"digraph")


def test_python_callers_get_warnings(tmp_path):
    (tmp_path / "lamp").write_text(LAMP_BIF.replace("0.6, 0.4", "0.6, 0.39"))
    with pytest.warns(BnserveWarning, match="'Coin'"):
        assert read_network(tmp_path / "lamp", target="Fault").model.target == "Fault"
    with pytest.warns(BnserveWarning, match="member 0"):
        write_network(fitted("aode"), tmp_path / "one.json", member=0)


def test_a_refused_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.bif"
    path.write_text(LAMP_BIF)
    with pytest.raises(BnserveError, match="choose a member"):
        write_network(fitted("aode"), path)
    with pytest.raises(BnserveError, match="fitted"):
        write_network(BayesNetClassifier(), path)
    with pytest.raises(BnserveError, match=r"with one of '\.bif'"):
        write_network(fitted("tan"), tmp_path / "model.txt")
    assert path.read_text() == LAMP_BIF


@pytest.mark.parametrize("format", [*READABLE_FORMATS, "dot"])
def test_an_export_warns_if_it_lists_rare_values(format):
    X = pd.DataFrame({"town": ["Big", "Large"] * 170 + [f"Hamlet{number}" for number in range(60)]})
    model = BayesNetClassifier("naive_bayes").fit(X, [0, 1] * 200).network_.model
    data, warnings = export_model(model, format)
    assert (
        (b"Hamlet7" in data) == ("rare values of 'town'" in " ".join(map(str, warnings))) == (format != "dot")
    )
