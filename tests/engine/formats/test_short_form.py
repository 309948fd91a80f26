"""Networks that are written by hand, as YAML or JSON."""

import json
import random
import re
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import yaml

from bnserve import BayesNet, learn_network, read_network, write_network
from bnserve.core.model import Member
from bnserve.errors import BnserveError, LimitError
from bnserve.formats.interchange import export_model
from bnserve.formats.short.tree import Place, PlacedError
from bnserve.formats.stored import dump_model, load_model
from tests.engine.formats.files import READABLE_FORMATS, assert_same_network, edit, read, through
from tests.engine.formats.test_bad_input import changed_values, count_usable, mutations

GUIDE = Path(__file__).parents[3] / "docs" / "writing-networks.md"
FEVER, UMBRELLA = re.findall(r"```yaml\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
PAIN = """\
nodes:
  Wound: {states: [none, cut, burn], table: [0.5, 0.3, 0.2]}
  Cramp: {states: &either [no, yes], table: {yes: 0.1, no: rest}}
  Rash: {states: *either, table: [0.5, 0.5]}
  Pain:
    states: [none, mild, bad]
    absent: none
    noisy_max:
      Wound: {cut: [0.2, 0.7, 0.1], burn: {mild: 0.4, bad: 0.6}}
      Cramp: {yes: [0.5, 0.25, 0.25]}
      Rash: {}
    leak: [0.9, 0.1, 0]
"""


def table_of(model, node):
    network = model.members[0].network
    return network.tables[network.index[node]]


def as_yaml(model):
    return yaml.safe_load(export_model(model, "yaml")[0])


def test_the_guides_network_has_the_tables_that_it_says():
    model = read(FEVER)
    assert (model.target, model.members[0].network.name) == ("Flu", "Fever")
    assert table_of(model, "Vaccinated") == pytest.approx([1 / 3, 2 / 3])
    assert table_of(model, "Flu")[..., 0].tolist() == [[0.02, 0.02, 0.02], [0.15, 0.1, 0.1]]
    no_fever = [[0.99 * 0.2 * 0.7, 0.99 * 0.2], [0.99 * 0.7, 0.99]]
    assert table_of(model, "Fever")[..., 1] == pytest.approx(np.array(no_fever))
    assert table_of(model, "Stays home")[..., 0].tolist() == [[1, 1, 1], [0, 0, 0]]
    assert BayesNet(model).query({"Age": 15}).posteriors["Age"]["child"] == 1


def test_a_noisy_max_is_the_strongest_of_independent_causes():
    wound, cramp = [[1, 0, 0], [0.2, 0.7, 0.1], [0, 0.4, 0.6]], [[1, 0, 0], [0.5, 0.25, 0.25]]
    expected = np.zeros((3, 2, 2, 3))
    for w, c, first, second, leak in product(range(3), range(2), range(3), range(3), range(3)):
        expected[w, c, :, max(first, second, leak)] += (
            wound[w][first] * cramp[c][second] * [0.9, 0.1, 0][leak]
        )
    assert table_of(read(PAIN), "Pain") == pytest.approx(expected)


@pytest.mark.parametrize("format", READABLE_FORMATS)
@pytest.mark.parametrize("text", [FEVER, PAIN], ids=["fever", "pain"])
def test_compact_nodes_and_cases_survive_every_format_and_the_store(text, format):
    def without_positions(model):
        document = as_yaml(model)
        nodes = {name: node | {"position": None} for name, node in document["nodes"].items()}
        return document | {"nodes": nodes, "network": None}

    model = read(text)
    again = load_model(dump_model(through(model, format)))
    assert_same_network(model, again)
    assert without_positions(again) == without_positions(model)


@pytest.mark.parametrize("format", ["yaml", "short-json"])
@pytest.mark.parametrize("remembers", [True, False])
def test_decisions_and_utilities_are_read_and_written(format, remembers):
    network = (
        through(read(UMBRELLA + "cases: 5\nremembers: false" * (not remembers)), format).members[0].network
    )
    (comfort,) = network.utilities
    assert (network.decisions, network.parents[2], network.remembers) == ((2,), (1,), remembers)
    assert (comfort.parents, comfort.table[..., 0].tolist()) == ((2, 0), [[70, 70], [0, 100]])


def test_an_export_is_as_short_as_its_source():
    nodes = as_yaml(read(FEVER))["nodes"]
    assert nodes["Fever"]["noisy_or"] == {"Flu": {"yes": 0.8}, "Cold": {"yes": 0.3}}
    assert nodes["Stays home"]["deterministic"]["otherwise"] == "yes"
    assert (nodes["Flu"]["cases"], nodes["Cold"]["cases"]) == (1000, 200)
    assert not any("bnserve" in node for node in nodes.values())


def test_genie_gets_a_noisy_max_with_its_absent_state_last():
    text = export_model(read(PAIN), "xdsl")[0].decode()
    bare = read(re.sub("<property.*?</property>", "", text))
    assert "<strengths>2 1 0 1 0 0 1</strengths>" in text
    assert bare.variables[-1].states == ("bad", "mild", "none")
    assert table_of(bare, "Pain") == pytest.approx(table_of(read(PAIN), "Pain")[..., ::-1])


def test_a_rule_that_the_table_no_longer_follows_is_not_exported():
    model = read(FEVER)
    network = model.members[0].network
    even = replace(network, tables=tuple(np.full_like(one, 1 / one.shape[-1]) for one in network.tables))
    nodes = as_yaml(replace(model, members=(Member(even),)))["nodes"]
    assert all("table" in node for node in nodes.values())


def test_a_refit_adds_rows_to_the_cases():
    net = BayesNet(read(FEVER))
    rows = net.sample(200, {"Cold": "yes"}, seed=1)
    refitted = learn_network(rows, "expert", network=net).model
    assert table_of(refitted, "Cold")[0] == pytest.approx((0.2 * 200 + 200) / 400, abs=1e-3)
    assert table_of(refitted, "Stays home") == pytest.approx(table_of(net.model, "Stays home"))
    assert through(refitted, "yaml").members[0].network.experience == pytest.approx(
        refitted.members[0].network.experience
    )


def test_a_dict_and_both_suffixes_give_the_same_network(tmp_path):
    net = BayesNet(read(FEVER))
    for name in ("a.yml", "a.short.json"):
        write_network(net, tmp_path / name)
        assert_same_network(net.model, read_network(tmp_path / name).model)
    assert_same_network(net.model, read_network(json.loads((tmp_path / "a.short.json").read_text())).model)


def test_awkward_names_stay_what_they_are():
    states = ["a, b", "any", "otherwise", " 1.10", "null", "(x", "é: #", "rest"]
    nodes = {name: {"states": states, "table": [1 / 8] * 8} for name in ("no", "1")}
    results = {first: dict.fromkeys(states, first) for first in states}
    model = read(
        json.dumps(
            {"nodes": nodes | {"*": {"states": states, "parents": list(nodes), "deterministic": results}}}
        )
    )
    assert table_of(model, "*").argmax(axis=-1)[:, 0].tolist() == list(range(8))
    for format in ("yaml", "short-json"):
        assert_same_network(model, through(model, format))


def test_a_label_may_hold_the_name_of_a_bin():
    text = edit(edit(FEVER, "    states: [child, adult, old]\n", ""), "no, child", "no, (-inf, 15]")
    assert table_of(read(text), "Flu").tolist() == table_of(read(FEVER), "Flu").tolist()


@pytest.mark.parametrize(
    ("old", "new", "message", "place"),
    [
        (
            "0.15, 0.85",
            "0.15, O.85",
            "Line 17: .* 'O.85' is not a number",
            ("Flu", "table", ("no", "child"), 1),
        ),
        ("0.15, 0.85", "0.15, 0.8", "sum to 0.95", ("Flu", "table", ("no", "child"))),
        ("0.15, 0.85", "0,15, 0,85", "but found 4", ("Flu", "table", ("no", "child"))),
        ("0.15, 0.85", "15, 85", "from 0 to 1", ("Flu", "table", ("no", "child"), 0)),
        ("no, child", "no, chlid", "Did you mean 'child'", ("Flu", "table", ("no", "chlid"))),
        ("no, child", "no", "labelled by the states of 'Age'", ("Flu", "table", ("no",))),
        ("no, child", "any, child", "an earlier row", ("Flu", "table", ("any", "child"))),
        ("otherwise: [", "no, old: [", "row is missing", ("Flu", "table", ("no", "adult"))),
        ("[Vaccinated, Age]", "[Vaccinated, age]", "Did you mean 'Age'", ("Flu", "parents", (), 1)),
        ("    leak:", "    leek:", "Did you mean 'leak'", ("Fever",)),
        ("    absent: no\n", "", "when nothing causes it", ("Fever", "absent")),
        ("{yes: 0.3}", "{yes: 3}", "from 0 to 1", ("Fever", "noisy_or", ("Cold", "yes"))),
        ("otherwise: no", "otherwise: never", "not a state", ("Stays home", "deterministic", ("otherwise",))),
        ("[15, 65]", "[65, 15]", "must rise", ("Age", "cuts")),
        ("[15, 65]", "[15]", "make 2 states", ("Age", "states")),
        ("adult, old]", "old, old]", "listed twice", ("Age", "states", (), 2)),
        ("cases: 200\n", "", "so this one must", ("Age", "cases")),
        ("cases: 1000", "cases: 0", "more than 0", ("Flu", "cases")),
        ("cases: 1000", "leak: 0.1", "does not go with 'table'", ("Flu", "leak")),
        ("target: Flu", "target: Flue", "Did you mean 'Flu'", (None, "target")),
    ],
)
def test_an_error_points_to_its_cell(old, new, message, place):
    with pytest.raises(PlacedError, match=message) as raised:
        read(edit(FEVER, old, new))
    assert raised.value.place == Place(*place)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (edit(FEVER, "  Cold:\n", "  Flu:\n"), "Line 20: 'Flu' is given twice"),
        ('{"nodes": {"A": {}, "A": {}}}', "'A' is given twice"),
        (edit(FEVER, "  Cold:\n", "\tCold:\n"), "Line 20: the YAML is broken"),
        (edit(FEVER, "Fever\n", "!!python/name:os.getcwd\n"), "is a tag"),
        (FEVER + "---\n" + FEVER, "holds 2"),
        ("nodes:\n  A: {states: [x], parents: [A], table: {x: [1]}}", "cycle"),
    ],
    ids=["node twice", "JSON key twice", "tab", "tag", "two documents", "cycle"],
)
def test_a_broken_document_is_refused(text, message):
    with pytest.raises(BnserveError, match=message):
        read(text)


def with_parents(count, **fields):
    nodes = {f"p{at}": {"states": ["a", "b"], "table": [0.5, 0.5]} for at in range(count)}
    return json.dumps({"nodes": nodes | {"c": {"states": ["a", "b"], "parents": list(nodes), **fields}}})


def test_a_short_file_cannot_ask_for_much_work():
    aliases = "".join(f"a{at + 1}: &a{at + 1} [{f'*a{at}, ' * 9}]\n" for at in range(9))
    repeats = {"any," + " " * spaces + "any": "a" for spaces in range(200)}
    for text, message in [
        (f"nodes: &a0 x\n{aliases}", "2,000,000 parts"),
        ("nodes: " + "[" * 100, "nested more than 64"),
        (with_parents(29, absent="b", noisy_or={}), "1,073,741,824 cells"),
        (with_parents(2, deterministic=repeats), "overlap too often"),
    ]:
        with pytest.raises(LimitError, match=message):
            read(text)


@pytest.mark.parametrize("text", [FEVER, PAIN, UMBRELLA], ids=["fever", "pain", "umbrella"])
def test_a_damaged_file_is_read_or_refused(text):
    document, rng = json.loads(export_model(read(text), "short-json")[0]), random.Random(0)
    assert 0 < count_usable(mutations(text, 300)) < 300
    assert 0 < count_usable(json.dumps(changed_values(document, rng)) for _ in range(300)) < 300
