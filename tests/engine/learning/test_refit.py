"""A refit adds to what a network knew."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bnserve import BayesNet, BnserveError, learn_network, read_network
from bnserve.core.network import check_network
from bnserve.formats.stored import dump_model, load_model
from tests.engine.learning.tables import mixed, tangled, trained

ARCS = [["v0", "v1"], ["v0", "v2"], ["v1", "v2"], ["v3", "v4"]]


def tables_of(net):
    return np.concatenate(net.model.members[0].network.tables, axis=None)


@pytest.mark.parametrize(("smoothing", "tolerance"), [(1.0, 1e-9), (None, 0.005)])
def test_refits_of_a_stored_network_equal_one_fit_on_all_rows(smoothing, tolerance):
    table, options = tangled(0, rows=2040), {"arcs": ARCS, "smoothing": smoothing}
    net = learn_network(table[:2000], "expert", options=options)
    for more in (table[2000:2020], table[2020:]):
        net = learn_network(more, "expert", network=BayesNet(load_model(dump_model(net.model))))
    whole = learn_network(table, "expert", options=options)
    for node in table:
        given = {"v0": "s0", "v3": "s1"} if node in ("v2", "v4") else {}
        expected = whole.query(given).posteriors[node]
        assert net.query(given).posteriors[node] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("learner", ["tan", "kdb", "bayesian_search", "markov_blanket"])
def test_experience_is_the_rows_of_each_context_and_the_priors(learner):
    table = tangled(2, rows=1000).rename(columns={"v4": "y"})
    network = trained(table, learner).model.members[0].network
    counted = []
    for parents, chances in zip(network.parents, network.tables, strict=True):
        counts = np.zeros(chances.shape[:-1])
        variables = [network.variables[parent] for parent in parents]
        for row in table.to_dict("records"):
            counts[tuple(variable.states.index(row[variable.name]) for variable in variables)] += 1
        counted.append(counts.reshape(-1))
    assert set(network.experience - np.concatenate(counted)) <= {2, 8, 32}


def test_a_fit_with_gaps_resists_a_few_odd_rows():
    first = trained(mixed(2000), "expert", {"arcs": [["y", "ward"], ["ward", "smokes"]]})
    odd = mixed(20, seed=1).assign(smokes=True)
    assert first.report.details["method"] == "em"
    second = trained(odd, "expert", base=first.model)
    np.testing.assert_allclose(tables_of(second), tables_of(first), atol=0.03)


def test_an_authors_tables_resist_twenty_rows_but_a_placeholder_does_not(tmp_path):
    (tmp_path / "risk.bif").write_text(
        "network risk {}\n"
        "variable dies { type discrete [2] { yes, no }; }\n"
        "variable sex { type discrete [2] { f, m }; }\n"
        "probability (dies) { table 0.05, 0.95; }\n"
        "probability (sex | dies) { (yes) 0.5, 0.5; (no) 0.5, 0.5; }\n"
    )
    author, rows = read_network(tmp_path / "risk.bif"), pd.DataFrame({"dies": ["no"] * 20, "sex": "f"})
    net = learn_network(rows, "expert", network=author)
    assert net.query({}).posteriors["dies"]["yes"] == pytest.approx(5 / 120)
    assert net.query({"dies": "no"}).posteriors["sex"]["f"] == pytest.approx(20.5 / 21)


@pytest.mark.parametrize("spoil", [lambda cases: cases[1:], np.negative, lambda cases: cases * np.inf])
def test_unsound_experience_is_refused(spoil):
    network = trained(mixed(), "tan").model.members[0].network
    with pytest.raises(BnserveError, match="experience"):
        check_network(replace(network, experience=spoil(network.experience)))
