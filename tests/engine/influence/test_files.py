"""Influence diagrams in the files of other tools."""

from dataclasses import replace

import pyagrum
import pytest
from pytest import approx

from bnserve import BayesNet
from bnserve.errors import BnserveError
from bnserve.formats.interchange import export_model, import_model
from bnserve.formats.stored import dump_model, load_model
from tests.engine.formats.files import edit, read
from tests.engine.influence.examples import changed, diagram_of, pigs, random_diagram, wildcatter
from tests.shared_data import data_path

FORMATS = ["xdsl", "net", "xmlbif", "json", "yaml"]


def exported(net, format):
    data, warnings = export_model(net.model, format)
    return data.decode(), [warning.code for warning in warnings]


@pytest.mark.parametrize(
    ("path", "remembers", "best", "options"),
    [
        ("decisions/oil-wildcatter.xml", False, 22.5, {"Testing": [22.5, 20]}),
        ("decisions/pinball.xdsl", True, 276.25, {"BusinessDecision": [181.0879, 276.25, 200]}),
        ("decisions/asia-decision.xml", False, 47.5522, {}),
        ("decisions/venture.xdsl", True, 500, {"Invest": [-1850, 500]}),
        ("decisions/car-buyer.net", False, 42.8, {"D1": [28, 32.6, 32.8667, 42.8]}),
        ("decisions/cost-of-testing.dne", True, 0.675, {"Test": [0.635, 0.675]}),
        ("networks/genie-umbrella-decision.xdsl", True, 75.6, {"Umbrella": [35, 70]}),
    ],
)
def test_a_public_file_gives_its_answer_in_every_format(path, remembers, best, options):
    net = BayesNet(import_model(data_path(path).read_bytes())[0])
    assert net.decide().remembers == remembers
    for model in (load_model(dump_model(net.model)), *(read(exported(net, one)[0]) for one in FORMATS)):
        answer = BayesNet(model).decide()
        assert (answer.expected_utility, answer.optimal) == (approx(best, abs=1e-4), True)
        for name, values in options.items():
            assert list(answer.options[name].values()) == approx(values, abs=2e-4)


@pytest.mark.parametrize("format", FORMATS)
def test_random_diagrams_come_back(format):
    for seed in range(30):
        net = random_diagram(seed, remembers=seed % 2 == 0)
        again = BayesNet(read(exported(net, format)[0]))
        assert again.decide().expected_utility == approx(net.decide().expected_utility), seed


@pytest.mark.parametrize("format", FORMATS)
def test_odd_names_and_a_single_choice_come_back(format):
    nodes = {"only way": (("go on",), [], None), "Total": (("(5, 9]", "(0, 5]"), [], [0.25, 0.75])}
    net = diagram_of(nodes, {"net <gain>": (["only way", "Total"], [8, 4]), "total": ([], -1)})
    net = changed(net, utilities=tuple(replace(one, label=f'"{one.name}"') for one in net.model.utilities))
    again = BayesNet(read(exported(net, format)[0]))
    assert [(one.name, one.label) for one in again.model.utilities] == [
        ("net <gain>", '"net <gain>"'),
        ("total", '"total"'),
    ]
    assert again.decide().options == {"only way": approx({"go on": 4})}


def test_memory_survives_a_format_whose_tool_assumes_another():
    text, warnings = exported(pigs(), "xdsl")
    assert warnings == ["memory_assumed"]
    assert BayesNet(read(text)).decide().expected_utility == approx(726.8121)
    as_in_genie = BayesNet(read(edit(text, 'id="bnserve"', 'id="other"'))).decide()
    assert (as_in_genie.remembers, round(as_in_genie.expected_utility)) == (True, 729)


def test_pyagrum_solves_an_export_alike(tmp_path):
    net = pigs(remembers=True)
    text, warnings = exported(net, "xmlbif")
    (path := tmp_path / "pigs.xml").write_text(text)
    theirs = pyagrum.InfluenceDiagram()
    theirs.loadBIFXML(str(path))
    inference = pyagrum.ShaferShenoyLIMIDInference(theirs)
    inference.makeInference()
    assert inference.MEU()["mean"] == approx(net.decide().expected_utility)
    assert warnings == ["memory_arcs"]


def test_genies_weighted_sums_are_folded_into_the_utilities():
    outer = '<mau id="All"><parents>Total Cost</parents><weights>2 -1.5</weights></mau></nodes>'
    text = edit(exported(wildcatter(), "xdsl")[0], "</nodes>", outer)
    model, warnings = import_model(text.encode())
    assert [warning.code for warning in warnings] == ["utilities_weighted"]
    assert BayesNet(model).decide().expected_utility == approx(2 * 32.5 - 0.5 * 10)


@pytest.mark.parametrize(
    ("format", "old", "new", "message"),
    [
        (
            "xdsl",
            "<weights>1 1</weights>",
            "<expression>Cost*Sale</expression>",
            "'Total' must be a weighted sum",
        ),
        ("xdsl", "Cost Sale<", "Cost Oil<", "'Total' must be a weighted sum"),
        ("xdsl", "-10.0 0.0", "-10.0", "the table of 'Cost' needs 2 numbers, but has 1"),
        ("xmlbif", "-10.0 0.0", "1e999 0", "The utility 'Cost' needs a number"),
        ("net", "(Drill | Test Result)", "(Drill | Cost)", "the utility 'Cost' cannot be a parent"),
        ("net", "potential (Test)", "potential (Test | Drill)", "cycle"),
    ],
)
def test_a_bad_file_is_refused(format, old, new, message):
    with pytest.raises(BnserveError, match=message):
        read(edit(exported(wildcatter(), format)[0], old, new))


def test_what_a_diagram_cannot_be():
    with pytest.raises(BnserveError, match="no place for decisions and utilities"):
        exported(wildcatter(), "bif")
    with pytest.raises(BnserveError, match="takes no target"):
        read(exported(wildcatter(), "net")[0], target="Oil")


def test_dot_has_the_customary_shapes():
    text = exported(wildcatter(), "dot")[0]
    assert [text.count(part) for part in ("shape=box", "shape=hexagon", "->")] == [2, 2, 7]
