"""Files that people saved with GeNIe, Hugin, bnlearn, JavaBayes and aGrUM."""

import json
from functools import cache
from xml.etree import ElementTree

import pytest

from bnserve import BayesNet, BnserveError
from bnserve.formats.interchange import export_model, import_model
from tests.engine.formats.files import (
    NETWORK_FORMATS,
    READABLE_FORMATS,
    assert_same_network,
    through,
    variable,
)
from tests.engine.formats.peers import peer_posteriors
from tests.shared_data import data_path

FOLDER = data_path("networks")
INDEX = json.loads((FOLDER / "index.json").read_text(encoding="utf-8"))
LOADABLE = [name for name, entry in INDEX.items() if entry["expect"] == "load"]
REASONS = {
    "carpo-zero-row.bifxml": "'N5' .* is all zeros. 15 nodes",
    "genie-equations.xdsl": "continuous",
    "genie-rs-latch-dynamic.xdsl": "dynamic",
    "hugin-continuous.net": "continuous",
    "javabayes-1998-dog-problem.xml": "older than version 0.3",
}


@cache
def load(name):
    return import_model((FOLDER / name).read_bytes())[0]


def reference_queries(name):
    return json.loads((FOLDER / INDEX[name]["answers"]).read_text(encoding="utf-8"))["queries"]


def assert_reference_answers(model, name):
    net = BayesNet(model)
    for query in reference_queries(name):
        answer = net.query(query["evidence"], targets=list(query["posteriors"]))
        assert answer.exact
        assert answer.log_probability == pytest.approx(query["log_probability"], abs=1e-9)
        for node, posterior in query["posteriors"].items():
            assert answer.posteriors[node] == pytest.approx(posterior, abs=1e-9)


@pytest.mark.parametrize("name", LOADABLE)
def test_a_file_gives_its_reference_answers(name):
    assert len(load(name).variables) == INDEX[name]["nodes"]
    assert_reference_answers(load(name), name)


@pytest.mark.parametrize("name", REASONS)
def test_a_refusal_says_what_was_found(name):
    with pytest.raises(BnserveError, match=REASONS[name]):
        load(name)


def formats_for(name):
    """The short form is slow for large networks, which nobody writes by hand."""
    return READABLE_FORMATS if (FOLDER / name).stat().st_size < 200_000 else [*NETWORK_FORMATS, "json"]


@pytest.mark.parametrize(("name", "format"), [(name, one) for name in LOADABLE for one in formats_for(name)])
def test_an_export_reads_back_unchanged(name, format):
    again = through(load(name), format)
    assert_same_network(load(name), again)
    if INDEX[name]["nodes"] < 30:
        assert_reference_answers(again, name)


@pytest.mark.parametrize("format", ["bif", "xmlbif", "xdsl", "net"])
@pytest.mark.parametrize("name", [name for name in LOADABLE if (FOLDER / name).stat().st_size < 60_000])
def test_a_peer_gives_the_reference_answers_from_an_export(name, format, tmp_path):
    query = reference_queries(name)[-1]
    targets = list(query["posteriors"])[:3]
    posteriors = peer_posteriors(load(name), format, query["evidence"], targets, tmp_path)
    for node in targets:
        # pyAgrum reads BIF and NET in single precision.
        tolerance = 1e-9 if format in ("xmlbif", "xdsl") else 1e-5
        assert posteriors[node] == pytest.approx(query["posteriors"][node], abs=tolerance)


def test_genie_intervals_take_numbers():
    model = load("genie-hepar2.xdsl")
    assert variable(model, "age").cuts == (30, 50, 65)
    assert BayesNet(model).query({"age": 42.5}).posteriors["age"]["(30, 50]"] == 1


@pytest.mark.parametrize("via", READABLE_FORMATS)
@pytest.mark.parametrize("name", ["genie-logical-gates.xdsl", "genie-cancer-noisy-max.xdsl"])
def test_compact_nodes_come_back_as_genie_saved_them(name, via):
    def compact_nodes(content):
        found = (node for node in ElementTree.fromstring(content).find("nodes") if node.tag != "cpt")
        return {node.get("id"): (node.tag, node.findtext("resultingstates")) for node in found}

    again = through(load(name), via)
    assert compact_nodes(export_model(again, "xdsl")[0]) == compact_nodes((FOLDER / name).read_bytes()) != {}
