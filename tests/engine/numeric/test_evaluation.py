"""A numeric target's metrics and report, against scikit-learn and against the truth."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm
from sklearn import metrics as theirs
from sklearn.linear_model import Ridge

from bnserve import BnserveError, evaluate
from bnserve.evaluation.report.of_numbers import part
from bnserve.evaluation.report.setting import Setting
from bnserve.evaluation.results import LEVELS, HeldOutNumbers
from tests.engine.numeric.tables import regressor, stays

STAYS, NEW, TENTHS = stays(), stays(400, 1), np.arange(0.05, 1, 0.1)
SETTING = Setting(SimpleNamespace(), 0.9)


@pytest.fixture(scope="module")
def model():
    return regressor(STAYS, evaluation={"subgroups": ["ward"]})


def forecasts(random, rows, spread=1.0):
    """Normal truths, and forecasts that are right if their `spread` is 1."""
    means, places = random.normal(0, 1.5, rows), np.arange(rows)
    answers = means[:, np.newaxis] + np.append(0, spread * norm.ppf(LEVELS))
    return HeldOutNumbers(places, means + random.normal(size=rows), answers, 0 * places)


def test_the_metrics_of_a_table_equal_scikit_learns(model):
    weights = np.random.default_rng(0).integers(0, 4, len(NEW))
    ours = evaluate(model, NEW.assign(n=weights), weight="n").overall.metrics
    y, means, quantiles = NEW["y"], model.predict(NEW), model.predict_quantiles(NEW, TENTHS).T
    losses = [
        theirs.mean_pinball_loss(y, own, alpha=level, sample_weight=weights)
        for level, own in zip(TENTHS, quantiles, strict=True)
    ]
    expected = {
        "rmse": theirs.root_mean_squared_error(y, means, sample_weight=weights),
        "mae": theirs.mean_absolute_error(y, means, sample_weight=weights),
        "r2": theirs.r2_score(y, means, sample_weight=weights),
        "pinball_loss": np.mean(losses),
        "cover": np.average(y.between(quantiles[0], quantiles[-1]), weights=weights),
        "interval_width": np.average(quantiles[-1] - quantiles[0], weights=weights),
        "bias": np.average(means - y, weights=weights),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected)
    assert model.score(NEW, y, weights) == pytest.approx(expected["r2"])


def test_a_fold_is_predicted_by_a_model_of_the_other_rows_alone(model):
    fold = model.held_out_.query("fold == 2")
    alone = regressor(STAYS.drop(index=fold["row"]))
    assert fold["truth"].tolist() == STAYS["y"][fold["row"]].tolist()
    assert fold["mean"].to_numpy() == pytest.approx(alone.predict(STAYS.loc[fold["row"]]))
    assert np.ptp(model.held_out_.groupby("fold")["truth"].median()) < 0.5


def test_intervals_hold_the_truth_about_as_often_as_they_say():
    random, names = np.random.default_rng(0), ("pinball_loss", "rmse", "mae", "r2", "skill", "bias", "cover")
    true = part("all", forecasts(random, 100_000), SETTING).metrics
    found = [part("all", forecasts(random, 200), SETTING).metrics for _ in range(300)]
    for name in names:
        assert 0.84 < np.mean([one[f"{name}_low"] < true[name] < one[f"{name}_high"] for one in found]) < 0.96


def test_the_calibration_curve_shows_quantiles_that_are_too_close():
    rows = forecasts(np.random.default_rng(0), 20_000, spread=0.5)
    curve = part("all", rows, SETTING).calibration
    assert [one.observed for one in curve] == pytest.approx(norm.cdf(norm.ppf(LEVELS) / 2), abs=0.01)
    zeros = replace(rows, truth=0 * rows.truth, answers=0 * rows.answers)
    found = part("all", zeros, SETTING)
    assert [one.observed for one in found.calibration] == LEVELS.tolist()
    assert (found.metrics["cover"], "r2" in found.metrics, "skill" in found.metrics) == (1, False, False)


def test_the_report_has_subgroups_hidden_cells_and_baselines(model):
    table, surgical = model.validation_.to_frame(), model.held_out_[STAYS["ward"] == "surgical"]
    assert table["mae"]["ward", "surgical"] == pytest.approx(
        (surgical["mean"] - surgical["truth"]).abs().mean()
    )
    widths = table["interval_width"]["known"]
    assert widths["1"] > widths["70%"] > widths["all"]
    assert table["cover"]["known"].between(0.85, 0.96).all()
    assert model.metrics_["cover_known_1"] == table["cover"]["known", "1"]
    linear, base = model.validation_.baselines
    assert (linear.name, base.metrics["skill"]) == ("linear_regression", pytest.approx(0, abs=0.01))
    assert base.gains["rmse"] == pytest.approx(base.metrics["rmse"] - model.metrics_["rmse"])
    assert 0 < base.gains["pinball_loss_low"] < base.gains["pinball_loss"]
    points = model.validation_.by_prediction
    assert np.average(
        [one.observed for one in points], weights=[one.rows for one in points]
    ) == pytest.approx(STAYS["y"].mean())


def test_the_baseline_is_a_ridge_regression(model):
    def inputs(table):
        numbers = (table[["age", "noise"]] - STAYS[["age", "noise"]].mean()) / STAYS[["age", "noise"]].std()
        return numbers.assign(medical=table["ward"] == "medical", surgical=table["ward"] == "surgical")

    means = Ridge().fit(inputs(STAYS), STAYS["y"]).predict(inputs(NEW))
    found = evaluate(model, NEW).baselines[0].metrics
    assert found["rmse"] == pytest.approx(theirs.root_mean_squared_error(NEW["y"], means), rel=0.002)


def test_groups_stay_whole_and_periods_are_predicted_from_their_past():
    table = STAYS.assign(patient=STAYS.index // 3, day=STAYS.index, y=STAYS["y"] + STAYS.index / 10)
    grouped = regressor(table.drop(columns="day"), evaluation={"group": "patient"}).held_out_
    assert grouped.groupby(grouped["row"] // 3)["fold"].nunique().max() == 1
    periods = regressor(table.drop(columns="patient"), evaluation={"time": "day"}).validation_.breakdowns[0]
    assert [one.metrics["bias"] < -10 for one in periods.parts] == [True] * 5


def test_rows_without_a_number_are_not_scored_and_bad_ones_are_refused(model):
    gapped = NEW.assign(y=NEW["y"].mask(NEW.index < 50))
    assert evaluate(model, gapped).overall.rows == len(NEW) - 50
    assert model.score(gapped, gapped["y"]) == pytest.approx(model.score(NEW[50:], NEW["y"][50:]))
    for table, message in (
        (NEW.assign(y=np.inf), "infinite in row 1"),
        (NEW.assign(y="long"), "row 1: 'long' is not a number"),
        (NEW.drop(columns="y"), "No row has a number in the column 'y'"),
    ):
        with pytest.raises(BnserveError, match=message):
            evaluate(model, table)
    with pytest.raises(BnserveError, match="target that is a class"):
        evaluate(model, NEW, positive_class=3)
