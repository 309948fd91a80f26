"""Interventions, joint posteriors and sensitivities, through the service."""

import pytest

from bnserve_cli import ApiError
from tests.cli.test_commands import has_line
from tests.engine.causal.test_experiments import pair, with_trial
from tests.service.calls import near

BROKEN = {"Fault": "yes"}


def test_the_client_intervenes(client, lamp, paint):
    posteriors = client.query(lamp, do=BROKEN)["posteriors"]
    assert (posteriors["Load"]["high"], posteriors["Lamp"]["on"]) == near((0.3, 0.9))
    assert client.query(lamp, cases=[{}], do=BROKEN)["answers"][0]["posteriors"] == posteriors
    assert client.effect(lamp, "Fault", "Lamp", baseline="no")["differences"]["yes"]["on"] == near(0.7)
    assert (client.sample(lamp, 2000, do=BROKEN)["Load"] == "high").mean() == pytest.approx(0.3, abs=0.05)
    with pytest.raises(ApiError, match="not known to be causes"):
        client.effect(paint, "colour", "y")


def test_the_commands_intervene_and_ask_of_nodes_together(run, lamp):
    assert has_line(run("effect", lamp, "Fault", "Load"), "no", "high", "0.3000", "0.0000")
    assert has_line(
        run("query", lamp, "--joint", "Load", "--joint", "Age", "--do", "Fault=yes"), "high", "old", "0.0600"
    )
    best = run("most-probable", lamp, "-t", "Load", "--do", "Fault=yes", "--json").json
    assert (best["states"], best["probability"]) == ({"Load": "low"}, near(0.7))
    assert "heads" not in run("sample", lamp, "--do", "Coin=tails").stdout


def test_sensitivity_lists_parameters_and_changes_and_draws_them(run, folder, client, lamp):
    shown = run("sensitivity", lamp, "Coin", "heads", "--goal", 0.5, "--tornado", "chart.svg")
    assert has_line(shown, "Coin=heads", "0.6000", "1.0000", "0.5000", "0.7000")
    assert has_line(shown, "Coin=heads", "0.6000", "0.5000", "0.4055")
    assert "P(Coin = heads) is 0.6" in (folder / "chart.svg").read_text()
    found = client.sensitivity(lamp, "Fault", "yes", {"Lamp": "on"}, limit=2)
    assert (found["posterior"], len(found["parameters"]), found["tornado"]) == (near(108 / 209), 2, None)


def test_training_takes_a_column_of_experiments(run, folder, client, name):
    with_trial(pair(), "b", 200).to_csv(folder / "trial.csv", index=False)
    run("train", "trial.csv", "--name", name, "--learner", "optimal", "--intervention", "set", "--folds", 0)
    assert client.effect(name, "a", "b", baseline="no")["differences"]["yes"]["yes"] > 0.5
