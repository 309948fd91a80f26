"""Bins and labels, as other tools write them."""

import pytest

from bnserve import BayesNet
from bnserve.formats.interchange import export_model, import_model
from tests.engine.formats.files import READABLE_FORMATS

RISKS = (0.1, 0.5, 0.9)


def bif(states, risks=RISKS):
    rows = "".join(f"({state}) {risk}, {1 - risk:.1f};\n" for state, risk in zip(states, risks, strict=True))
    return f"""variable x {{ type discrete [ 3 ] {{ {", ".join(states)} }}; }}
variable y {{ type discrete[2] {{ yes, no }}; }}
probability ( x ) {{ table 0.2, 0.3, 0.5; }}
probability ( y | x ) {{ {rows} }}"""


def net(states):
    return f"""net {{ }} node x {{ position = (10, 20); states = ({" ".join(states)} ); }}
node y {{ states = (yes no); }} potential ( x ) {{ data = (0.2 0.3 0.5); }}
potential ( y | x ) {{ data = ((0.1 0.9) (0.5 0.5) (0.9 0.1)); }}"""


def risks_at(model, values):
    return BayesNet(model).predict([{"x": value} for value in values]).posteriors[:, 0]


@pytest.mark.parametrize("write", [bif, net])
@pytest.mark.parametrize(
    ("states", "on_the_edge"),
    [
        (["\"'(-inf--2]'\"", "\"'(-2-5]'\"", "\"'(5-inf)'\""], 0.5),
        (["(-9.0, -2.0]", "(-2.0, 5.0]", "(5.0, inf)"], 0.5),
        (["[-9,-2]", "(-2,5]", "(5,1e+01]"], 0.5),
        (["[-9;-2[", "[-2;5[", "[5;10]"], 0.9),
        (["[-9, -2)", "[-2, 5)", "[5, 10)"], 0.9),
        (["s1_below_m2", "s2_m2_5", "s3_5_up"], 0.9),
    ],
)
def test_the_bins_of_other_tools_take_numbers(write, states, on_the_edge):
    model = import_model(write(states).encode(), "y")[0]
    names = tuple(state.strip('"') for state in states)
    assert model.variables[0].states == names
    for one in (model, *(import_model(export_model(model, form)[0])[0] for form in READABLE_FORMATS)):
        assert risks_at(one, [-3, 4, 7, 5, *names]) == pytest.approx([*RISKS, on_the_edge, *RISKS])


def test_bins_that_are_listed_by_the_alphabet_are_put_in_order():
    model = import_model(bif(["(0, 5]", "(10, 15]", "(5, 10]"], (0.1, 0.9, 0.5)).encode(), "y")[0]
    assert risks_at(model, [1, 6, 11]) == pytest.approx(RISKS)
    assert BayesNet(model).query().posteriors["x"]["(5, 10]"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    "states",
    [
        ["s1_below_0", "s2_0_0", "s3_0_up"],
        ["s1_below_2", "s2_3_5", "s3_5_up"],
        ["(0, 1]", "(2, 3]", "(3, 4]"],
    ],
)
def test_ranges_that_do_not_meet_are_only_names(states):
    assert import_model(bif(states).encode())[0].variables[0].cuts is None


def test_the_labels_of_states_are_kept_and_name_them():
    text = export_model(import_model(bif("abc").encode())[0], "xdsl")[0].replace(
        b'id="b"', b'id="b" label="Mid &amp; fair"'
    )
    model = import_model(text, "y")[0]
    assert risks_at(model, ["Mid & fair", "b"]) == pytest.approx([0.5, 0.5])
    assert b'<state id="b" label="Mid &amp; fair"' in export_model(model, "xdsl")[0]
