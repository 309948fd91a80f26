import gzip
from itertools import product

import numpy as np
import pytest

from bnserve import BayesNet, BnserveError
from bnserve.formats.interchange import import_model
from tests.engine.formats.files import (
    FAULT_CELLS,
    FAULT_NET,
    FAULT_ROWS,
    FAULT_XDSL,
    FAULT_XMLBIF,
    SAMPLES,
    assert_same_network,
    chance_of_fault,
    edit,
    read,
    variable,
)
from tests.examples import LAMP_BIF

AGE_PRIOR = {"bif": "0.5, 0.3, 0.2", "xmlbif": "0.5 0.3 0.2", "xdsl": "0.5 0.3 0.2", "net": "0.5 0.3 0.2"}


def near(value):
    return pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("format", SAMPLES)
def test_the_last_parent_varies_faster_than_the_first(format):
    assert chance_of_fault(read(SAMPLES[format])) == near(0.192)


@pytest.mark.parametrize(
    ("body", "chance"),
    [
        (
            "(high, old) 0.9, 0.1; (low, new) 0, 1; (high, new) 0.2, 0.8;\n"
            "(low, old) 0.3, 0.7; (high, mid) 0.5, 0.5; (low, mid) 0.1, 0.9;",
            0.192,
        ),
        (
            '( high old ) .9 .1; ("low" "new") 0. +1; (high,new) 2e-1,0.8;\n'
            "(low, old) 0.3 0.7; property note = (a); (high, mid) 0.5, 0.5; (low, mid) 0.1, 0.9;",
            0.192,
        ),
        ("table 0, 0.1, 0.3, 0.2, 0.5, 0.9, 1, 0.9, 0.7, 0.8, 0.5, 0.1;", 0.192),
        (
            "default 2.5e-1, 7.5E-1; /* table 1, 0; */\n(low, new) 0, 1; // the others use the default\n",
            0.1625,
        ),
    ],
    ids=["rows by label", "loose rows", "flat table", "default and comments"],
)
def test_the_forms_of_a_bif_table(body, chance):
    assert chance_of_fault(read(edit(LAMP_BIF, FAULT_ROWS, body))) == near(chance)


def test_bif_in_the_dialect_of_javabayes_with_tables_first():
    model = read(
        """probability ( "wet grass" "rain; or // not" ) { table 0.9 0.2 0.1 0.8 ; }
        probability ( "rain; or // not" ) { table 0.25 0.75; }
        variable "wet grass" { type discrete[2] { "a, b" "}" }; property "position = (7, 16)" ; }
        variable "rain; or // not" { property url https://example.org/a; type discrete[2] { "y" "n" }; }"""
    )
    assert variable(model, "wet grass").position == (7, 16)
    assert BayesNet(model).query().posteriors["wet grass"] == near({"a, b": 0.375, "}": 0.625})


def test_bif_names_may_hold_spaces_where_commas_part_them():
    model = read(LAMP_BIF.replace("low", "very low").replace("yes", "oh yes").replace("Load", "The load"))
    answer = BayesNet(model).query({"The load": "very low"})
    assert answer.posteriors["Fault"]["oh yes"] == near(0.09)


@pytest.mark.parametrize("format", SAMPLES)
def test_rounded_rows_are_scaled_and_wrong_ones_refused(format):
    text, prior = SAMPLES[format], AGE_PRIOR[format]
    model, warnings = import_model(edit(text, prior, "0.333 0.333 0.333").encode())
    assert BayesNet(model).query().posteriors["Age"] == near(dict.fromkeys(["new", "mid", "old"], 1 / 3))
    assert chance_of_fault(model) == near(19 / 75)
    assert "'Age'" in str(warnings[0])
    with pytest.raises(BnserveError, match=r"'Age' sums to 0\.9"):
        read(edit(text, prior, "0.5 0.3 0.1"))


@pytest.mark.parametrize("format", SAMPLES)
@pytest.mark.parametrize(
    "row", ["1.2 -0.4 0.2", "0 0 0", "nan 0.5 0.5", "1e999 0 0", "0.5 0.5", "0.5 0.5 0 0"]
)
def test_a_row_that_is_no_distribution_is_refused(format, row):
    with pytest.raises(BnserveError, match=r"Line \d+: .*('Age'|'nan')"):
        read(edit(SAMPLES[format], AGE_PRIOR[format], row))


def test_only_hugin_tables_may_hold_counts():
    assert chance_of_fault(read(edit(FAULT_NET, "0.5 0.3 0.2", "50 30 20"))) == near(0.192)
    with pytest.raises(BnserveError, match="sums to 100"):
        read(edit(FAULT_XDSL, "0.5 0.3 0.2", "50 30 20"))


@pytest.mark.parametrize(
    ("format", "old", "new", "message"),
    [
        ("bif", "variable Lamp", "varible Lamp", "Line 5: expected 'network', .* found 'varible"),
        ("bif", "[ 3 ]", "[ 4 ]", "Line 3: 'Age' declares 4 states, but lists 3"),
        ("bif", "0.6, 0.4;", "0.6, 0.4", "Line 9: expected ';'"),
        ("bif", "0.6, 0.4; }", "0.6, 0.4;", "Line 10: expected '}' to close the table that starts on line 9"),
        ("bif", "0.9, 0.1;\n}", "0.9, 0.1;\n", "but the file ends"),
        ("bif", "(high, mid) 0.5", "(high, mid) O.5", "Line 13: 'O.5' is not a number"),
        ("bif", "(high, mid)", "(high, midd)", "Line 13: 'midd' is not a state of 'Age'. Did you mean 'mid'"),
        ("bif", "(high, mid)", "(high, new)", "Line 13: .*'Load=high', 'Age=new' is given twice"),
        ("bif", "(high, mid) 0.5, 0.5;", "", "'Load=high', 'Age=mid' is missing"),
        ("bif", "(high, mid)", "(high)", "Line 13: a row of 'Fault' must name 2 parent states"),
        ("bif", "0.8; (high, mid) 0.5,", "0.8, 0.5; (high, mid)", "Line 13: .* needs 2 numbers"),
        ("bif", "(low, new)", "table 1; (low, new)", "both a 'table' and rows"),
        ("bif", "Lamp | Fault", "Lamp | Falt", "Line 10: 'Falt' is not a node. Did you mean 'Fault'"),
        ("bif", "( Coin )", "( Age )", "Line 9: node 'Age' has a second table"),
        ("bif", "variable Coin", "variable Age", "Line 6: node 'Age' is declared twice"),
        ("bif", "heads, tails", "heads, heads", "'Coin' repeats the state 'heads'"),
        ("bif", "probability ( Coin ) { table 0.6, 0.4; }", "", "no table for 'Coin'"),
        ("bif", "( Load ) { table", "( Load | Lamp ) { default", "cycle"),
        ("bif", "discrete [ 3 ] { new, mid, old }", "continuous", "'Age' is continuous"),
        ("xmlbif", "0.3</TABLE>", "0.3</TABEL>", "Line 9: the XML is broken: mismatched tag"),
        ("xmlbif", "0.9 0.1<", "\n0.9 0,1<", "Line 13: '0,1' is not a number"),
        ("xmlbif", '"nature"', '"utility"', "the utility 'Load' cannot be a parent"),
        ("xmlbif", "</BIF>", "<NETWORK/></BIF>", "needs one <NETWORK>, but has 2"),
        ("xmlbif", "DEFINITION", "PROBABILITY", "older than version 0.3"),
        ("xdsl", "</nodes>", '<utility id="U"/></nodes>', "needs one <utilities>"),
        ("xdsl", "</nodes>", '<equation id="E"/></nodes>', "continuous model: 'E'"),
        ("xdsl", "</nodes>", "</nodes><dynamic/>", "dynamic Bayesian network"),
        ("xdsl", "</nodes>", '<noisyadder id="S"/></nodes>', "Line 10: node 'S' is of the type 'noisyadder'"),
        ("xdsl", '"old"/>', '"old"/><intervals>0 9 5 20</intervals>', "'Age' need 4 numbers in rising order"),
        ("xdsl", '"old"', '""', "Line 6: node 'Age' has .* a state with no name"),
        ("net", "(50 20);", "(50 20)", "Line 5: expected ';' after the value of 'position'"),
        ("net", "(0.7 0.3)", "((0.7 0.3)", "Line 6: the brackets of 'data' do not match"),
        ("net", "(0.9 0.1)", "(0.9 x)", "Line 10: 'x' is not a number"),
        ("net", '("yes" "no")', "yes no", "Line 5: the states of 'Fault' must be a list"),
        ("net", "potential (Load)", "potentail (Load)", "Line 6: expected a node or a potential"),
        ("net", "discrete node", "continuous node", "continuous model: 'Age'"),
        ("net", "discrete node", "temporal", "dynamic Bayesian network"),
        ("net", "discrete node Age", "instance Age : Part ()", "object-oriented"),
        ("net", "data = (0.7 0.3)", "model_data = (if (a == 1, 2, 3))", "'Load' is given by expressions"),
    ],
)
def test_a_fault_is_named(format, old, new, message):
    with pytest.raises(BnserveError, match=message):
        read(edit(SAMPLES[format], old, new))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"\n\ncolour,size\nred,1\n", "Line 3: the file starts with 'colour,size'"),
        (b"<html><body/></html>", "no known format"),
        (b"digraph { a -> b }", "no probabilities"),
        (b'{"edges": []}', "not a model that bnserve exported"),
        (b'{\n"nodes": [}', "Line 2: the JSON is broken"),
        (b"network N { }", "declares no nodes"),
        (bytes(range(256)), "not text"),
        (gzip.compress(LAMP_BIF.encode())[:-20], "gzip file is damaged"),
    ],
)
def test_another_kind_of_file_is_refused(data, message):
    with pytest.raises(BnserveError, match=message):
        import_model(data)


@pytest.mark.parametrize("format", SAMPLES)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("UTF-8", "ISO-8859-1").replace("\n", "\r\n").encode("latin-1"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: f"\n \n{text}".encode(),
        lambda text: gzip.compress(text.encode()),
    ],
    ids=["byte order mark", "UTF-16", "Windows", "carriage returns", "blank lines first", "gzip"],
)
def test_how_a_file_was_saved_does_not_matter(format, save):
    assert_same_network(import_model(save(SAMPLES[format]))[0], read(SAMPLES[format]))


@pytest.mark.parametrize(
    ("format", "encoding", "state"),
    [
        ("net", "cp1252", "Størrelse"),
        ("bif", "cp1252", "año"),
        ("xdsl", "GB2312", "发生"),
        ("xdsl", "cp1251", "жар"),
    ],
)
def test_text_that_is_not_utf_8_is_in_its_declared_or_the_western_encoding(format, encoding, state):
    text = SAMPLES[format].replace("UTF-8", encoding).replace("ö", "oe").replace("low", state)
    assert import_model(text.encode(encoding))[0].variables[0].states[0] == state


def test_xml_may_have_a_namespace_and_comments_among_its_numbers():
    text = edit(FAULT_XMLBIF, "<BIF ", '<!-- <smile> --><BIF xmlns="urn:example" ')
    assert chance_of_fault(read(edit(text, "0 1 0.1", "0 1 <!-- 9 --> 0.1"))) == near(0.192)


def with_fault_as(kind, definition):
    text = edit(FAULT_XDSL, f"<probabilities>{FAULT_CELLS}</probabilities></cpt>", f"{definition}</{kind}>")
    return edit(text, '<cpt id="Fault"', f'<{kind} id="Fault"')


def test_a_deterministic_node():
    text = with_fault_as("deterministic", "<resultingstates>no no yes no yes yes</resultingstates>")
    assert chance_of_fault(read(text)) == near(0.7 * 0.2 + 0.3 * 0.5)
    with pytest.raises(BnserveError, match="'maybe' is not a state of 'Fault'"):
        read(edit(text, "no no yes", "no maybe yes"))


def test_a_noisy_max_node_takes_the_strongest_of_its_causes():
    causes = np.random.default_rng(0).dirichlet(np.ones(3), 6)
    parameters = " ".join(map(str, causes.ravel()))
    text = with_fault_as("noisymax", f"<strengths>1 0 2 0 1</strengths><parameters>{parameters}</parameters>")
    text = edit(text, '<state id="no"/>', '<state id="slight"/><state id="no"/>')
    expected = np.zeros((2, 3, 3))
    for load, age, *caused in product(range(2), range(3), range(3), range(3), range(3)):
        rows = [1, 0].index(load), 2 + [2, 0, 1].index(age), 5
        expected[load, age, min(caused)] += causes[rows, caused].prod()
    np.testing.assert_allclose(read(text).members[0].network.tables[2], expected, atol=1e-14)
    with pytest.raises(BnserveError, match="each state of each parent once"):
        read(edit(text, "1 0 2 0 1", "1 0 2 0 0"))


def test_genie_intervals_include_their_upper_end():
    text = edit(FAULT_XDSL, '<state id="old"/>', '<state id=""/><intervals>0 2 9 inf</intervals>')
    model = read(text)
    assert variable(model, "Age").states == ("new", "mid", "(9, inf)")
    assert [chance_of_fault(model, Age=age) for age in (-1, 2, 2.5, 50)] == near([0.06, 0.06, 0.22, 0.48])


def test_hugin_intervals_include_their_lower_end():
    states = '("" "" ""); subtype = interval; state_values = (0 2 9 infinity)'
    model = read(edit(FAULT_NET, '("new" "mid" "old")', states))
    assert variable(model, "Age").states == ("0 - 2", "2 - 9", "9 - inf")
    assert [chance_of_fault(model, Age=age) for age in (0, 1.999, 2, 9)] == near([0.06, 0.06, 0.22, 0.48])


def test_hugin_numbered_states_are_named_by_their_values():
    states = '("" "" ""); subtype = number; state_values = (1 2.5 4)'
    assert chance_of_fault(read(edit(FAULT_NET, '("new" "mid" "old")', states)), Age=2.5) == near(0.22)


def test_a_hugin_class_and_a_potential_with_no_data():
    body = edit(FAULT_NET[FAULT_NET.index("node Load") :], "data = (0.5 0.3 0.2);", "")
    model, warnings = import_model(f"class Machine {{ inputs = (); node_size = (8 4);\n{body}}}".encode())
    assert chance_of_fault(model) == near(19 / 75)
    assert "'Age' has no data" in str(warnings[0])


def test_a_target_makes_a_network_predict():
    predictions = BayesNet(read(LAMP_BIF, "Fault")).predict([{"Lamp": "on"}])
    assert predictions.posteriors[0, 0] == near(108 / 209)
    with pytest.raises(BnserveError, match="Did you mean 'Fault'"):
        read(LAMP_BIF, "fault")
