"""The numbers that a file's nodes stand for, and a numeric target's trip through a file."""

import numpy as np
import pytest

from bnserve import BayesNet, learn_network
from bnserve.formats.interchange import export_model, import_model
from tests.engine.tables import stays

# In each, the depth is from 2 to 4 or from 4 to 10, with the chances 0.25 and 0.75.
INTERVALS = {
    "hugin": """net {} discrete node depth { states = ("low" "high"); subtype = interval;
        state_values = (2 4 10); } potential (depth) { data = (0.25 0.75); }""",
    "genie": """<smile version="1.0" id="n"><nodes><cpt id="depth"><state id="low"/><state id="high"/>
        <intervals>2 4 10</intervals><probabilities>0.25 0.75</probabilities></cpt></nodes></smile>""",
    "netica": """bnet n { node depth { kind = NATURE; discrete = FALSE; levels = (10, 4, 2); parents = ();
        probs = (0.75, 0.25); }; };""",
    "names": """network n {} variable depth { type discrete [ 2 ] { "(4, 10]", "(2, 4]" }; }
        probability ( depth ) { table 0.75, 0.25; }""",
}
# And here it is 3 or 7.
LABELLED = {
    "hugin": INTERVALS["hugin"].replace("interval", "number").replace("2 4 10", "3 7"),
    "netica": INTERVALS["netica"].replace(
        "FALSE; levels = (10, 4, 2)", "TRUE; states = (hi, lo); levels = (7, 3)"
    ),
}


@pytest.mark.parametrize(
    ("text", "ends"),
    [*((text, (2, 10)) for text in INTERVALS.values()), *((text, (3, 7)) for text in LABELLED.values())],
)
def test_a_node_has_the_numbers_that_its_file_declares(text, ends):
    model, _ = import_model(text.encode())
    again = [import_model(export_model(model, format)[0])[0] for format in ("bif", "xdsl", "yaml")]
    for one in (model, *again):
        answer = BayesNet(one).query(quantiles=[0, 1])
        assert answer.means["depth"] == pytest.approx(6)
        assert tuple(answer.quantiles["depth"].values()) == pytest.approx(ends)


@pytest.mark.parametrize("format", ["bif", "xmlbif", "xdsl", "net", "yaml", "json"])
def test_a_numeric_target_comes_back_from_a_file(format):
    table = stays(500, 0)
    net, rows = learn_network(table, "tan", target="days"), table.drop(columns="days")[:20]
    back = BayesNet(import_model(export_model(net.model, format)[0])[0])
    assert back.predict(rows).quantiles == pytest.approx(net.predict(rows).quantiles)
    assert back.query().means == pytest.approx(net.query().means)


def test_one_network_of_the_default_model_predicts_on_its_own_bins():
    table = stays(1000, 0)
    net, rows = learn_network(table, "ensemble", target="days"), table.drop(columns="days")
    data, warnings = export_model(net.model, "bif", member=0)
    means = BayesNet(import_model(data)[0]).predict(rows).mean
    assert "one_member" in {warning.code for warning in warnings}
    assert means.mean() == pytest.approx(table["days"].mean(), rel=0.03)
    assert np.corrcoef(means, net.predict(rows).mean)[0, 1] > 0.9
