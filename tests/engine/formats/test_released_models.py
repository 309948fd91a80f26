"""Models that a release stored must open whole, and answer alike, in every later release.

Never write the files of a released format again. For a new format version, run this module to add its folder.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

from bnserve import BayesNet, learn_network
from bnserve.formats.interchange import export_model, import_model
from bnserve.formats.stored import FORMAT_VERSION, dump_model, load_model
from tests.engine.tables import spiral
from tests.examples import LAMP_BIF

RELEASED = Path(__file__).with_name("released")
KINDS = ("ensemble", "general", "hidden", "imported", "mixture", "single")


def answers(net, evidence):
    found = net.query(evidence)
    numbers = {f"{node} = {state}": p for node, each in found.posteriors.items() for state, p in each.items()}
    numbers["log probability"] = found.log_probability
    if net.model.target is not None:
        predicted = net.predict([evidence])
        numbers |= dict(zip(map(repr, net.model.labels), predicted.posteriors[0].tolist(), strict=True))
        numbers["class"] = int(predicted.choices[0])
    return numbers


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_model_answers_as_it_did(version, kind):
    folder = RELEASED / f"format-{version}"
    net = BayesNet(load_model((folder / f"{kind}.bnserve").read_bytes()))
    for case in json.loads((folder / "answers.json").read_text())[kind]:
        assert answers(net, case["evidence"]) == pytest.approx(case["answers"], abs=1e-9)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_json_export_opens_as_the_stored_model_does(version):
    folder = RELEASED / f"format-{version}"
    exported, _ = import_model((folder / "single.json").read_bytes(), None)
    assert dump_model(exported) == dump_model(load_model((folder / "single.bnserve").read_bytes()))


def write_current_format():
    table = spiral(0, 400, gaps=0.05).drop(columns="noise")
    table["seen"] = pd.Timestamp("2024-01-01") + pd.to_timedelta((table["a"] * 9).round(), "D")
    table["kind"] = table["kind"].mask((table["y"] == "yes") & (table.index % 2 == 0))
    table["y"] = (table["y"] == "yes").astype(int)
    hidden = {"arcs": [["cause", "a"], ["cause", "b"], ["cause", "y"]], "hidden": {"cause": 2}}
    nets = {
        "single": learn_network(table, "tan", target="y", costs={1: {0: 4}}),
        "mixture": learn_network(table, "aode", target="y"),
        "ensemble": learn_network(
            table, "ensemble", target="y", options={"members": 2, "max_correctors": 3, "max_parents": 1}
        ),
        "general": learn_network(table, "bayesian_search", bins=3),
        "hidden": learn_network(table, "expert", target="y", options=hidden),
        "imported": BayesNet(import_model(LAMP_BIF.encode(), "Fault")[0]),
    }
    folder = RELEASED / f"format-{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    cases = {}
    for kind, net in nets.items():
        (folder / f"{kind}.bnserve").write_bytes(dump_model(net.model))
        rows = [{"a": 0.4, "kind": None}, {"b": -1, "kind": "P ", "seen": "2024-01-09"}]
        rows = [{"Lamp": "on"}] if kind == "imported" else rows
        cases[kind] = [{"evidence": row, "answers": answers(net, row)} for row in rows]
    (folder / "single.json").write_bytes(export_model(nets["single"].model, "json", None)[0])
    (folder / "answers.json").write_text(json.dumps(cases))


if __name__ == "__main__":
    write_current_format()
