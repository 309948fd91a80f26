from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bnserve.core.pooling import Pooling
from bnserve.errors import BnserveError
from bnserve.evaluation.comparison import choose, still_hopeful
from bnserve.learning.learners.table import LEARNERS
from tests.engine.tables import fit, spiral


def statuses(model):
    return {line.learner: line.status for line in model.leaderboard_}


def test_it_keeps_the_ensemble_and_drops_the_hopeless():
    model = fit(spiral(0, 3000), n_jobs=2)
    assert model.learner_ == model.leaderboard_[0].learner == "ensemble"
    assert statuses(model)["naive_bayes"] == "dropped"
    names = [{name.removesuffix("_std") for name in line.scores.metrics} for line in model.leaderboard_]
    assert all(each == names[0] for each in names)
    alone, new = fit(spiral(0, 3000), n_jobs=1), spiral(1, 9)
    assert statuses(alone) == statuses(model)
    assert alone.predict_proba(new).tolist() == model.predict_proba(new).tolist()


def test_the_last_candidate_runs_every_fold_only_to_be_evaluated():
    table, options = spiral(0, 1000), {"candidates": ["aode", "naive_bayes"]}
    quick, evaluated = fit(table, options=options), fit(table, options=options, evaluation={})
    assert "log_loss_std" not in quick.leaderboard_[0].scores.metrics
    chosen, dropped = quick.leaderboard_
    behind = dropped.scores.metrics["log_loss"] - chosen.scores.metrics["log_loss"]
    assert f"the first fold, its log_loss was {behind:.3g} worse" in evaluated.leaderboard_[1].note
    compared = [line.scores.metrics for line in evaluated.leaderboard_]
    assert [(one["folds"], one["log_loss_difference"]) for one in compared] == [(5, 0), (1, behind)]
    assert "log_loss" not in quick.metrics_
    assert evaluated.metrics_["log_loss"] == fit(table, learner="aode", evaluation={}).metrics_["log_loss"]


@pytest.fixture
def ensemble_fits(monkeypatch):
    """The number of rows in each fit of the ensemble."""
    rows, ensemble = [], LEARNERS["ensemble"]

    def learn(problem, *others):
        rows.append(len(problem.rows))
        return ensemble.learn(problem, *others)

    monkeypatch.setitem(LEARNERS, "ensemble", replace(ensemble, learn=learn))
    return rows


def test_an_unopposed_ensemble_is_fitted_once_and_is_the_model_that_a_race_gives(ensemble_fits):
    table = spiral(0, 1000)
    quick = fit(table)
    assert ensemble_fits == [1000]
    line = quick.leaderboard_[0]
    assert "quarter of its members" in line.note
    assert line.scores.metrics["parameters"] == quick.metrics_["parameters"]
    assert quick.predict_proba(table).tolist() == fit(table, evaluation={}).predict_proba(table).tolist()


def test_the_understudy_is_scored_on_rows_that_it_has_not_counted():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 30))).add_prefix("x").assign(y=np.arange(600) % 2)
    (line,) = fit(table, options={"candidates": ["ensemble"]}).leaderboard_
    assert "quarter of its members" in line.note
    assert line.scores.metrics["log_loss"] > np.log(2) - 0.02


def test_a_rival_that_beats_the_understudy_gets_a_race_and_may_win_it(ensemble_fits, monkeypatch):
    def deaf(fitted):
        pooling = Pooling(0 * fitted.pooling.exponents, 0 * fitted.pooling.bias, fitted.pooling.densities)
        return replace(fitted, pooling=pooling)

    def learn(*arguments):
        fitted = ensemble.learn(*arguments)
        understudy = replace(fitted.understudy, fitted=deaf(fitted.understudy.fitted))
        return replace(deaf(fitted), understudy=understudy)

    ensemble = LEARNERS["ensemble"]
    monkeypatch.setitem(LEARNERS, "ensemble", replace(ensemble, learn=learn))
    assert fit(spiral(0, 500), options={"candidates": ["ensemble", "kdb"]}).learner_ == "kdb"
    assert ensemble_fits == [500, *[400] * 5]


def test_folds_in_time_get_a_race(ensemble_fits):
    table = spiral(0, 400).assign(day=np.arange(400))
    model = fit(table, evaluation={"folds": 0, "time": "day"})
    assert len(ensemble_fits) > 1
    assert model.leaderboard_[0].note == ""


def test_the_race_seldom_drops_a_candidate_that_would_win_and_soon_drops_an_equal():
    def survives(losses):
        return all(still_hopeful(losses[:, : 200 * folds], [2, 1], folds / 5)[1] for folds in range(1, 5))

    noise = np.random.default_rng(0).normal(size=(300, 2, 1000))
    better = noise - [[0], [4 * np.sqrt(2 / 1000)]]
    assert np.mean([survives(losses) for losses in better if choose(losses, [1, 1]) == 1]) > 0.9
    assert np.mean([survives(losses) for losses in noise]) < 0.15


def test_it_leaves_the_first_candidate_for_a_real_gain():
    assert fit(spiral(0, 2000), options={"candidates": ["naive_bayes", "ensemble"]}).learner_ == "ensemble"


def test_a_true_tie_goes_to_the_simpler_model_unless_it_is_with_the_ensemble():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=20_000)
    table = pd.DataFrame((rng.random((20_000, 4)) < 0.3) ^ (labels[:, np.newaxis] == 1)).add_prefix("x")
    model = fit(table.assign(y=labels), options={"candidates": ["aode", "tan", "naive_bayes"]})
    assert model.learner_ == "naive_bayes"
    assert fit(table.assign(y=labels)).learner_ == "ensemble"


def test_single_network_admits_one_graph():
    model = fit(spiral(0, 300), options={"single_network": True})
    assert len(model.network_.model.members) == 1
    assert not {"ensemble", "aode"} & set(statuses(model))


def test_random_labels_show_chance():
    found = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(100, 30))).add_prefix("x").assign(y=np.arange(100) % 2)
        found.append(fit(table, evaluation={}, options={"metric": "accuracy"}).metrics_["accuracy"])
    assert np.mean(found) == pytest.approx(0.5, abs=0.05)


def test_a_failed_candidate_is_reported_and_survived(monkeypatch):
    def fail(*_):
        raise MemoryError("no room")

    monkeypatch.setitem(LEARNERS, "tan", replace(LEARNERS["tan"], learn=fail))
    model = fit(spiral(0, 300), options={"candidates": ["tan", "aode"]})
    assert [(line.learner, line.status, line.note) for line in model.leaderboard_] == [
        ("aode", "chosen", ""),
        ("tan", "failed", "no room"),
    ]
    with pytest.raises(MemoryError):
        fit(spiral(0, 300), options={"candidates": ["tan"]})
    monkeypatch.setitem(LEARNERS, "ensemble", replace(LEARNERS["ensemble"], learn=fail))
    model = fit(spiral(0, 300), options={"candidates": ["ensemble", "aode"]})
    assert statuses(model) == {"aode": "chosen", "ensemble": "failed"}


def test_without_time_it_gives_a_model_and_says_so():
    table = spiral(0, 1000)
    model = fit(table, max_seconds=1e-6)
    assert set(statuses(model).values()) == {"chosen", "skipped"}
    assert any("max_seconds" in warning for warning in model.warnings_)
    assert model.score(table, table["y"]) > 0.6


def test_a_target_of_names_is_refused_unless_it_is_kept():
    table = spiral(0, 40).assign(y=[f"Passenger {at}" for at in range(40)])
    with pytest.raises(BnserveError, match="'y' has 40 distinct values in 40 rows"):
        fit(table)
    assert len(fit(table, learner="naive_bayes", columns={"y": {"keep": True}}).classes_) == 40
