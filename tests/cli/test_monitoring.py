"""Watching a model with commands and with `Client`. The tutorial runs the commands of the usual loop."""

import pandas as pd
import pytest

from bnserve_cli import ApiError
from tests.customers import customers


@pytest.fixture
def rows(client, name):
    """Logged traffic in which the fees are shuffled."""
    client.train(customers(1500, 0), name=name, target="left", learner="tan")
    client.set_logging(name, id_column="customer")
    rows = customers(800, 1).assign(
        customer=[f"eu/{number}" for number in range(800)], fee=customers(800, 2)["fee"]
    )
    return rows.join(client.predict(name, rows.drop(columns="left")))


def test_the_client(client, name, rows):
    assert rows["prediction_id"].tolist() == rows["customer"].tolist()
    assert list(client.drift(name)["features"]) == list(client.drift(name, rows)["features"]) == ["fee"]
    assert client.add_outcomes(name, rows[["prediction_id", "left"]][:500])["matched"] == 500
    assert client.prediction(name, "eu/7")["outcome"] == rows["left"][7]
    assert client.performance(name, since="1h")["rows"] == client.dataset_from_log(name)["rows"] == 500
    logged = client.predictions(name)
    assert logged["posterior_yes"].tolist() == rows["posterior_yes"].tolist()
    assert logged["outcome"].count() == 500
    assert client.replay(name)["replay"]["disagreements"] == 0
    client.delete_prediction(name, "eu/7")
    with pytest.raises(ApiError, match="no prediction 'eu/7'"):
        client.prediction(name, "eu/7")


def test_the_commands(run, name, rows):
    assert "no longer goes with" in run("drift", name).output
    assert "Before, by " in run("drift", name, "--feature", "fee").output
    assert "Did you mean 'fee'" in run("drift", name, "--feature", "fees", status=1).output
    assert "from 20 predicted rows" in run("drift", name, "--until", "2020-01-01").output
    assert run("logging", name, "--off", "--json").json["id_column"] == "customer"
    assert run("log", name, "-o", "log.csv").output == f"Wrote log.csv from {name}.\n"
    assert pd.read_csv("log.csv")["tenure"].tolist() == rows["tenure"].tolist()
    assert len(run("log", name, "--json").json) == 800
    assert "--delete needs" in run("log", name, "--delete", status=2).output
    assert run("log", name, "eu/3", "--delete").output == "Deleted eu/3.\n"
