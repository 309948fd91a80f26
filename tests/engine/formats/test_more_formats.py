"""The formats that are only read: Netica's DNE, DSC and UAI."""

import random
import re

import numpy as np
import pyagrum
import pytest

from bnserve import BayesNet
from bnserve.errors import BnserveError, LimitError
from bnserve.formats.interchange import export_model, import_model
from tests.engine.formats.files import (
    FAULT_CELLS,
    FAULT_XMLBIF,
    assert_same_network,
    edit,
    read,
    through,
    variable,
)
from tests.engine.formats.test_bad_input import count_usable, mutations
from tests.shared_data import data_path

DNE = """\
// ~->[DNET-1]->~
bnet Machine {
comment = "a \\"quoted\\" }; // and \\
    long remark";
visual V1 { nodefont = font {shape= "Arial"; size= 9;}; NodeSet Node {BuiltIn = 1;}; };
define node Switch { kind = NATURE; discrete = TRUE; states = (yes, no); };
node Load {
    discrete = TRUE; states = (low, high); statetitles = ("Low", "Very high"); parents = ();
    probs =  // low high
        (0.7, 0.3);  // ;
    numcases = 40;
    title = "Load on the \\
        shaft";
    visual V1 { center = (10, 20); link 1 { path = ((1, 2), (3, 4)); }; };
    };
node Age { discrete = FALSE; levels = (0, 2, 9, INFINITY); probs = (0.5, 0.3, 0.2); numcases = 50; };
node Fault (Switch) {
    parents = (Load, Age);
    probs = (((0, 1), (0.1, 0.9), (0.3, 0.7)), ((0.2, 0.8), (0.5, 0.5), (0.9, 0.1)));
    numcases = ((1, 2, 3), (4, 5, @undef));
    };
node Lamp (Switch) { chance = DETERMIN; parents = (Fault); functable = (no, #0); };
node Heat { discrete = FALSE; levels = (90, 50, 10); parents = (Age); functable = (10, 50, 90); };
node TITLE1 { kind = CONSTANT; discrete = FALSE; title = "A heading"; };
ElimOrder = (Load, Age);
};
"""
DSC = """\
belief network "N"
properties { type note = string, "a remark"; }
node Load { name : "Load"; type : discrete[2] = { "low", "high" }; position : (10, 20); }
node Age { type : discrete [ 3 ] = { "new", "mid", "old" }; } // in years
node Fault { type : discrete [ 2 ] = { "yes", "no" }; }
probability ( Load ) { 0.7, 0.3; }
probability ( Age ) { 0.5, 0.3, 0.2; }
probability ( Fault | Load, Age ) {
  (1, 0) : 0.2, 0.8;
  (0, 0) : 0, 1;
  (0, 1) : 0.1, 0.9;
  (0, 2) : 0.3, 0.7;
  (1, 2) : 0.9, 0.1;
  default : 0.5, 0.5;
}
"""
UAI = f"# a remark\nBAYES\n3\n2 3 2\n3\n3 0 1 2\n1 0\n1 1\n\n12\n{FAULT_CELLS}\n2\n0.7 0.3\n3 0.5 0.3 0.2\n"
SAMPLES = {"dne": DNE, "dsc": DSC, "uai": UAI}


def public(name, folder="other-formats"):
    return import_model((data_path(folder) / name).read_bytes())[0]


@pytest.mark.parametrize("format", SAMPLES)
def test_each_format_gives_the_same_tables(format):
    ours, theirs = (read(text).members[0].network for text in (SAMPLES[format], FAULT_XMLBIF))
    assert ours.parents[:3] == theirs.parents
    for table, expected in zip(ours.tables, theirs.tables, strict=False):
        np.testing.assert_array_equal(table, expected)


def test_netica_nodes_keep_their_titles_bins_functions_and_cases():
    model, warnings = import_model(DNE.encode())
    net, load = BayesNet(model), variable(model, "Load")
    assert (list(model.index), warnings) == (["Load", "Age", "Fault", "Lamp", "Heat"], [])
    assert (load.label, load.position, load.state_labels) == (
        "Load on the shaft",
        (10, 20),
        ("Low", "Very high"),
    )
    assert net.query({"Fault": "no"}).posteriors["Lamp"]["yes"] == 1
    for age, heat in ((1.9, "10 to 50"), (2, "50 to 90"), (1e9, "50 to 90")):
        assert net.query({"Age": age}).posteriors["Heat"][heat] == 1
    assert net.query({"Heat": 49.9}).posteriors["Age"]["0 to 2"] == 1
    assert model.members[0].network.experience[:8].tolist() == [40, 50, 1, 2, 3, 4, 5, 1]
    assert export_model(model, "yaml")[0].count(b"deterministic:") == 2
    assert_same_network(model, through(model, "yaml"))


def test_what_netica_left_open_brings_a_warning():
    text = edit(DNE, "(0.1, 0.9)", "(@undef, @undef)")
    text = edit(text, "numcases = 40;", 'evidence = low; equation = "p (Load | ) = 0.5"; EqnDirty = TRUE;')
    model, warnings = import_model(text.encode())
    assert [warning.code for warning in warnings] == ["uniform_table", "findings_dropped", "stale_table"]
    assert model.members[0].network.tables[2][0, :2].tolist() == [[0, 1], [0.5, 0.5]]
    assert model.members[0].network.experience is None


@pytest.mark.parametrize(
    ("format", "old", "new", "message"),
    [
        ("dne", "parents = (Fault);", "parents = (Fault); delays = ((1));", "dynamic .* 'Lamp'"),
        ("dne", "levels = (0, 2, 9, INFINITY);", "", "continuous .* 'Age'"),
        ("dne", "functable = (no, #0);", 'equation = "Lamp (Fault) = !Fault";', "only by an equation"),
        ("dne", "(no, #0)", "(no, yse)", "Line 22: 'yse' is not a state"),
        ("dne", "(10, 50, 90)", "(10, 50, 91)", "'91' is not a state of 'Heat'"),
        ("dne", "(0, 2, 9,", "(0, 9, 2,", "must rise or fall"),
        ("dne", "numcases = 40;", "numcases = 40", "Line 11: expected"),
        ("dne", "(0.7, 0.3)", "(0.7)", "needs 2 numbers"),
        ("dsc", "default : 0.5, 0.5;", "", "the row of 'Fault'"),
        ("dsc", "default :", "function : max; default :", "the function 'max'"),
        ("dsc", 'discrete [ 2 ] = { "yes", "no" }', "continuous", "continuous .* 'Fault'"),
        ("uai", "BAYES", "MARKOV", "Markov network"),
        ("uai", "\n12\n", "\n11\n", "node 2 must be its size, 12"),
        ("uai", "3 0 1 2", "3 0 7 2", "'7' is not a node"),
        ("uai", "0.3 0.2\n", "0.3 0.2 1\n", "more numbers"),
    ],
)
def test_a_refusal_names_its_cause(format, old, new, message):
    with pytest.raises(BnserveError, match=message):
        read(edit(SAMPLES[format], old, new))


def test_a_peers_uai_whose_rows_are_out_of_order_is_refused(tmp_path):
    pyagrum.saveBN(pyagrum.fastBN("a->c<-b"), str(tmp_path / "a.uai"))
    with pytest.raises(BnserveError, match="aGrUM"):
        import_model((tmp_path / "a.uai").read_bytes())


def test_a_netica_decision_net_gives_the_policy_that_it_holds():
    diagram = BayesNet(public("cost-of-testing.dne", "decisions"))
    untested = 5 * (0.35 * 0.2 + 0.65 * 0.1)
    # After a failed test, the second tier helps those of low skill by 5 * 0.3, and costs all of them 1.
    gain = 0.35 * 0.9 * (5 * 0.3 - 1) - 0.65 * 0.15
    assert diagram.decide().options["Test"] == pytest.approx({"Yes": untested + gain - 0.1, "No": untested})
    for result, tier in (("Pass", "Tier1"), ("Fail", "Tier2")):
        assert diagram.decide({"Test": "Yes", "Screening": result}).choices["Instruction"] == tier


def test_a_binary_file_is_refused_by_name():
    with pytest.raises(BnserveError, match=r"Netica's \.neta .* save it as \.dne"):
        import_model(random.Random(0).randbytes(3000))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("BAYES 1 999999999999 1 1 0", "more than 32,000 states"),
        (f"BAYES 3 {'1000 ' * 3} 3 1 0 1 1 3 0 1 2", "1,000,000,000 cells"),
        ("bnet N { node A { numstates = 999999999999; }; };", "more than 32,000 states"),
        ("bnet N { node A { numstates = 9000; }; node B { numstates = 9000; parents = (A); }; };", "cells"),
        ("bnet N {" + "visual V {" * 5000, "nested more than 64"),
        ('belief network "N" node A { type : discrete[999999999999]; }', "more than 32,000 states"),
    ],
    ids=lambda value: value[:24],
)
def test_a_small_file_cannot_ask_for_much(text, message):
    with pytest.raises(LimitError, match=message):
        read(text)


@pytest.mark.parametrize("format", SAMPLES)
def test_a_damaged_file_is_read_or_refused(format):
    assert 0 < count_usable(mutations(SAMPLES[format], 400)) < 400


@pytest.mark.parametrize(("name", "count"), [("chest-clinic.dne", 7), ("coma.dne", 5), ("air-id.dne", 11)])
def test_a_netica_file_gives_the_beliefs_that_it_holds(name, count):
    posteriors = BayesNet(public(name)).query().posteriors
    text = (data_path("other-formats") / name).read_text(encoding="latin-1")
    found = (re.match(r"(\w+).*?belief = \((.*?)\)", block, re.DOTALL) for block in text.split("\nnode "))
    beliefs = {one[1]: list(map(float, one[2].split(","))) for one in found if one}
    assert len(beliefs) == count
    for node, belief in beliefs.items():
        assert list(posteriors[node].values()) == pytest.approx(belief, abs=1e-6)


def test_the_chest_clinic_gives_its_published_answers():
    net = BayesNet(public("chest-clinic.dne"))
    for evidence, expected in (({}, 0.489), ({"VisitAsia": "visit"}, 0.371)):
        answer = net.query({"XRay": "abnormal", **evidence})
        assert answer.posteriors["Cancer"]["present"] == pytest.approx(expected, abs=5e-4)
    assert BayesNet(public("chestclinic.uai")).query({"6": "0"}).posteriors["2"]["0"] == pytest.approx(
        0.489, abs=5e-4
    )


def test_a_netica_file_without_beliefs_gives_its_tables_sum():
    right = np.dot([0.1, 0.2, 0.4, 0.2, 0.1], [0.9707, 0.9241, 0.8176, 0.6255, 0.3775])
    assert BayesNet(public("irt5.dne")).query().posteriors["Item_1"]["Right"] == pytest.approx(right)


@pytest.mark.parametrize("name", ["asia", "sachs"])
def test_a_dsc_file_is_the_twin_of_its_bif(name):
    assert_same_network(public(f"{name}.dsc"), public(f"{name}.bif", "networks"))
