"""An influence diagram, through the service."""

import pandas as pd
import pytest

from bnserve import write_network
from bnserve_cli import ApiError
from tests.cli.test_commands import has_line
from tests.engine.influence.examples import wildcatter
from tests.service.calls import near


@pytest.fixture
def oil(client, name, tmp_path):
    write_network(wildcatter(), path := tmp_path / "oil.xdsl")
    client.import_network(f"{name}-oil", path)
    return f"{name}-oil:1"


def test_the_client_decides(client, oil, lamp):
    answer = client.decide(oil)
    assert (answer["expected_utility"], answer["remembers"]) == (near(22.5), True)
    assert answer["policies"]["Drill"]["rules"][0]["given"] == {"Test": "yes", "Result": "closed"}
    assert client.decide(oil, {"Oil": "dry"})["choices"] == {"Test": "no", "Drill": "no"}
    assert client.value_of_information(oil, ["Oil"])["values"] == near({"Oil": 32.5})
    assert client.decision_sensitivity(oil)["lead"] == near(2.5)
    assert client.query(oil)["posteriors"]["Drill"]["yes"] == near(0.59)
    with pytest.raises(ApiError, match="no utilities"):
        client.decide(lamp)


def test_the_commands_decide(run, oil, tmp_path):
    shown = run("decide", oil)
    assert has_line(shown, "yes", "22.5000", "best")
    assert has_line(shown, "yes", "closed", "yes", "0.2400", "77.5000", "-10.0000")
    assert "remembers all" in shown.stdout
    assert has_line(run("value-of-information", oil, "Test=no", "-n", "Oil"), "Oil", "35.0000", "Drill")
    flips = run("decision-sensitivity", oil, "--tornado", str(tmp_path / "chart.svg"))
    assert has_line(flips, "Cost", "Test=yes", "-10.0000", "-12.5000", "no")
    assert "lead of yes over no" in (tmp_path / "chart.svg").read_text()


def test_a_job_refits_its_chances(client, oil, name):
    rows = pd.DataFrame({"Oil": ["dry"] * 90 + ["wet"] * 10, "Test": "no"})
    client.train(rows, name=name, learner="expert", options={"network": oil, "prior_weight": 10})
    assert client.decide(f"{name}:1")["choices"] == {"Test": "no", "Drill": "no"}
