"""A numeric target from the command line and the client."""

import pytest

from tests.cli.test_commands import has_line
from tests.engine.numeric.tables import regressor, stays


def test_a_job_equals_the_fit_in_python_and_is_shown_with_its_own_metrics(run, client, folder, name):
    table = stays(300).round({"noise": 3, "y": 0})
    table.to_csv(folder / "stays.csv", index=False)
    expected = regressor(table, "auto", evaluation={"subgroups": ["ward"]})
    metrics, surgical = expected.metrics_, expected.validation_.breakdowns[0].parts[1]

    shown = run(
        "train", "stays.csv", "--name", name, "--target", "y", "--column", "y=numeric", "--subgroup", "ward"
    )
    assert has_line(shown, "pinball_loss", f"{metrics['pinball_loss']:.4f}")
    assert has_line(shown, "ensemble", "chosen", f"{metrics['pinball_loss']:.4f}")
    assert has_line(shown, "surgical", str(round(surgical.rows)), f"{surgical.metrics['pinball_loss']:.4f}")
    assert has_line(shown, "70%", f"{metrics['pinball_loss_known_70pct']:.4f}")
    assert "our pinball_loss is less by" in shown.stdout and "accuracy" not in shown.stdout
    assert f"{metrics['rmse']:.4f}" in run("models", name).stdout

    assert client.held_out(name)["mean"].to_numpy() == pytest.approx(expected.held_out_["mean"])
    r2 = client.evaluate(name, table)["metrics"]["r2"]
    assert r2 == pytest.approx(expected.score(table, table["y"]))
    assert has_line(run("evaluate", name, "stays.csv"), "r2", f"{r2:.4f}")
