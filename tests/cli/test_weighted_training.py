"""Weights, groups and times reach the worker from the command line and from the client."""

import pytest

from bnserve import BayesNetClassifier
from tests.cli.test_commands import has_line
from tests.engine.learning.tables import mixed

EVALUATION = {"time": "day", "group": "clinic", "holdout": 0.3}


def test_a_job_with_weights_groups_and_times_equals_the_fit_in_python(run, client, folder, name):
    table = mixed(300).round(3)
    table = table.assign(n=table.index % 3 + 1, day=table.index // 3, clinic=table.index // 5)
    table.to_csv(folder / "visits.csv", index=False)
    settings = {"learner": "tan", "weight": "n", "half_life": 50, "evaluation": EVALUATION}
    expected = BayesNetClassifier(**settings).fit(table.drop(columns="y"), table["y"]).metrics_

    job = client.train(table, name=name, target="y", **settings)
    assert "by 'day'" in job["evaluation"]
    for metric in ("log_loss", "calibration_slope", "log_loss_known_1"):
        assert job["metrics"][metric] == pytest.approx(expected[metric])

    flags = [
        "--learner",
        "tan",
        "--weight",
        "n",
        "--half-life",
        "50",
        "--time",
        "day",
        "--group",
        "clinic",
        "--holdout",
        "0.3",
    ]
    shown = run("train", "visits.csv", "--name", name, "--target", "y", *flags)
    assert has_line(shown, "log_loss", f"{expected['log_loss']:.4f}")
    assert f"{expected['auc_low']:.3f} to {expected['auc_high']:.3f}" in shown.stdout
    assert len(client.held_out(name)) == job["validation"]["overall"]["rows"]
    assert run("held-out", name).stdout.startswith('"row","fold","weight","truth","class"')
    by_ward = client.evaluate(name, table, weight="n", subgroups=["ward"])["validation"]["breakdowns"][0]
    east = by_ward["parts"][0]
    evaluated = run("evaluate", name, "visits.csv", "--weight", "n", "--subgroup", "ward")
    assert has_line(evaluated, "east", str(round(east["rows"])), f"{east['metrics']['auc']:.4f}")
    assert has_line(shown, "50%", f"{expected['log_loss_known_50pct']:.4f}")
