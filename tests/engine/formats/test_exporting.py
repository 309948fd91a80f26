import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pyagrum
import pygraphviz
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnserve import BayesNet, BnserveError
from bnserve.core.model import Model
from bnserve.core.network import GAP_STATE, Network, Variable, bin_names
from bnserve.formats.interchange import export_model, import_model
from tests.engine.formats.files import (
    FAULT_CELLS,
    FAULT_NET,
    FAULT_XDSL,
    NETWORK_FORMATS,
    READABLE_FORMATS,
    assert_same_network,
    chance_of_fault,
    read,
    through,
    variable,
)
from tests.engine.formats.peers import peer_posteriors
from tests.examples import LAMP_BIF

MARKUP = ['a"b\\', "<b>&amp;</b>", "x; } // % /*", " two\nlines\0"]


def text_of(model, format):
    return export_model(model, format)[0].decode()


def renamed(**changes):
    network = read(LAMP_BIF).members[0].network
    variables = tuple(replace(v, **changes.get(v.name, {})) for v in network.variables)
    return Model.of_network(replace(network, variables=variables))


def awkward():
    age = {"name": "age (years)", "states": ("(-inf, 2.5]", "(2.5, 9]", ">9 & up")}
    return renamed(Age=age, Load={"states": ("a b", "a_b")})


@pytest.mark.parametrize(
    ("format", "table"),
    [
        ("bif", r"probability \( Fault \| Load, Age \) \{(.*?)\}"),
        ("xmlbif", r"<GIVEN>Load</GIVEN>\s*<GIVEN>Age</GIVEN>\s*<TABLE>(.*?)<"),
        ("xdsl", r"<parents>Load Age</parents>\s*<probabilities>(.*?)<"),
        ("net", r"potential \(Fault \| Load Age\)\s*\{(.*?)\}"),
    ],
)
def test_tables_are_written_in_the_order_of_their_format(format, table):
    text = text_of(read(LAMP_BIF), format)
    numbers = re.findall(r"[\d.]+", re.search(table, text, re.DOTALL)[1])
    assert list(map(float, numbers)) == list(map(float, FAULT_CELLS.split()))
    assert "bnserve =" not in text and "<property" not in text


@pytest.mark.parametrize("format", READABLE_FORMATS)
def test_a_node_with_no_arcs_survives(format):
    net = BayesNet(through(read(LAMP_BIF), format))
    assert net.query({"Lamp": "on"}).posteriors["Coin"]["heads"] == pytest.approx(0.6, abs=1e-9)
    answer = net.query({"Lamp": "on", "Coin": "tails"})
    assert answer.posteriors["Fault"]["yes"] == pytest.approx(108 / 209, abs=1e-9)
    assert np.exp(answer.log_probability) == pytest.approx(0.13376, abs=1e-9)


@pytest.mark.parametrize("format", READABLE_FORMATS)
def test_awkward_names_are_restored(format):
    again = through(awkward(), format)
    assert_same_network(again, awkward())
    answer = BayesNet(again).query({"age (years)": "(2.5, 9]"})
    assert answer.posteriors["Fault"]["yes"] == pytest.approx(0.22, abs=1e-9)


@pytest.mark.parametrize("peer", ["pyagrum", "pgmpy"])
@pytest.mark.parametrize("format", ["bif", "xmlbif"])
def test_both_peers_open_awkward_names(format, peer, tmp_path):
    posteriors = peer_posteriors(awkward(), format, {"age (years)": "(2.5, 9]"}, ["Fault"], tmp_path, peer)
    assert posteriors["Fault"]["yes"] == pytest.approx(0.22, abs=1e-6)


@pytest.mark.parametrize("format", NETWORK_FORMATS)
def test_a_peer_opens_keywords_markup_and_single_states(format, tmp_path):
    names = ["table", "Table", "data", "probability", "1", "发生", "未发", *MARKUP]
    variables = [Variable(name, tuple(names), label=name[::-1]) for name in names]
    tables = [np.full(len(names), 1 / len(names))] * len(names)
    variables += [Variable("constant", ("k",)), Variable("child", ("1e5", "-1"))]
    parents = ((),) * len(names) + ((0,), (len(names),))
    tables += [np.ones((len(names), 1)), np.array([[0.25, 0.75]])]
    model = Model.of_network(Network(tuple(variables), parents, tuple(tables), "my variable <net>"))
    assert_same_network(through(model, format), model)
    posteriors = peer_posteriors(model, format, {"table": "1"}, ["child"], tmp_path)
    assert posteriors["child"] == pytest.approx({"1e5": 0.25, "-1": 0.75})


@pytest.mark.parametrize("suffix", ["bif", "bifxml", "net", "xdsl"])
def test_what_pyagrum_saves_comes_back(suffix, tmp_path):
    (tmp_path / "ours.bif").write_text(text_of(read(LAMP_BIF), "bif"))
    path = tmp_path / f"theirs.{suffix}"
    pyagrum.saveBN(pyagrum.loadBN(str(tmp_path / "ours.bif")), str(path))
    model, warnings = import_model(path.read_bytes())
    if suffix == "xdsl":
        assert "parents in the wrong order" in str(warnings[0])
    else:
        assert chance_of_fault(model) == pytest.approx(0.192, abs=1e-6)


def test_a_renaming_is_reported_and_leaves_legal_names_alone():
    data, warnings = export_model(awkward(), "bif")
    assert "{ a_b_2, a_b }" in data.decode()
    assert "'a b -> a_b_2'" in str(warnings[0]) and "'age (years) -> age_years'" in str(warnings[0])
    assert export_model(awkward(), "xmlbif")[1] == []


@st.composite
def variables(draw):
    text = st.text(max_size=8) | st.sampled_from([*MARKUP, "gap", "never", "le_1", "x", "X", "x_2", "café"])
    drawn = []
    for name in draw(st.lists(text, min_size=1, max_size=4, unique=True)):
        gap_state, cuts = draw(st.booleans()), None
        if draw(st.booleans()):
            finite = st.floats(allow_nan=False, allow_infinity=False)
            cuts = tuple(sorted(draw(st.sets(finite, max_size=3))))
            states = bin_names(cuts)
        else:
            states = tuple(draw(st.lists(text, min_size=1, max_size=3, unique=True)))
        label = draw(st.none() | text.filter(lambda label, name=name: label not in ("", name)))
        drawn.append(Variable(name, states + (GAP_STATE,) * gap_state, cuts, gap_state, label))
    return tuple(drawn)


@given(variables())
def test_any_names_and_cuts_come_back(drawn):
    rng = np.random.default_rng(0)
    parents = tuple(tuple(range(node + 1, len(drawn)))[:2] for node in range(len(drawn)))
    tables = tuple(
        rng.dirichlet(np.ones(len(node.states)), [len(drawn[parent].states) for parent in given])
        for node, given in zip(drawn, parents, strict=True)
    )
    model = Model.of_network(Network(drawn, parents, tables), drawn[0].name)
    for format in READABLE_FORMATS:
        again = through(model, format)
        assert_same_network(again, model)
        assert (again.target, again.labels) == (model.target, model.labels)


@pytest.mark.parametrize("format", READABLE_FORMATS)
def test_labels_positions_and_diagnosis_roles_are_kept(format):
    model = read(FAULT_XDSL)
    assert variable(model, "Fault") == Variable(
        "Fault", ("yes", "no"), label="Störung", position=(160, 200), diagnosis_target=True, fault_states=(0,)
    )
    assert variable(model, "Load").diagnosis_observation
    assert through(model, format).variables == model.variables


def test_genie_gets_its_own_attributes():
    root = ElementTree.fromstring(text_of(read(FAULT_XDSL), "xdsl"))
    assert root.find("nodes/cpt[@diagtype='target']/state[@fault='true']").get("id") == "yes"
    assert root.findtext("extensions/genie/node[@id='Load']/name") == 'Load "on" the shaft'


def test_hugin_positions_are_turned_upright_and_back():
    model = read(FAULT_NET)
    assert [v.position for v in model.variables] == [(10, 20), (90, 20), (50, 200)]
    assert re.findall(r"position = \((.*)\)", text_of(model, "net")) == ["10 200", "90 200", "50 20"]


def test_genie_gets_parents_first_and_each_node_a_place_of_its_own():
    children_first = read("\n".join([*LAMP_BIF.splitlines()[5::-1], *LAMP_BIF.splitlines()[6:]]))
    again = through(children_first, "xdsl")
    assert len({v.position for v in again.variables}) == 5
    for parent, child in again.arcs:
        assert again.index[parent] < again.index[child]
        assert variable(again, parent).position[1] < variable(again, child).position[1]


def test_an_edit_in_another_tool_wins_over_the_note():
    text = text_of(awkward(), "xdsl").replace('<state id="a_b_2" />', '<state id="light" />')
    model, warnings = import_model(text.replace("<name>age (years)<", "<name>Years<").encode())
    assert variable(model, "Load").states == ("light", "a_b")
    assert variable(model, "age (years)").label == "Years"
    assert "'Load' have changed" in str(warnings[0])


def test_a_damaged_note_is_named():
    with pytest.raises(BnserveError, match="property of node 'Load' is damaged"):
        read(text_of(awkward(), "bif").replace("'state_ids'", "'states'"))


def test_dot_shows_text_as_text():
    names = ['a" -> "b\\', "<b>&amp;</b>", "\\N \\l", 'a" -> "b', "node"]
    changes = zip(["Load", "Age", "Fault", "Lamp", "Coin"], names, strict=True)
    graph = pygraphviz.AGraph(string=text_of(renamed(**{old: {"name": new} for old, new in changes}), "dot"))
    assert (graph.number_of_nodes(), graph.number_of_edges()) == (5, 3)
    drawing = ElementTree.fromstring(graph.draw(format="svg", prog="dot"))
    assert sorted(text.text for text in drawing.iterfind(".//{*}text")) == sorted(names)


def test_an_unknown_format_lists_the_choices():
    with pytest.raises(BnserveError, match="Choose from 'bif', 'xmlbif'"):
        export_model(read(LAMP_BIF), "dne")
