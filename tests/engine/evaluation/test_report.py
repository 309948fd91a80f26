"""The validation report, from folds and from a table."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score, roc_auc_score

from bnserve import BnserveError, evaluate, learn_network
from tests.engine.evaluation.tables import SITES, clinic
from tests.engine.learning.tables import trained
from tests.engine.tables import fit

TABLE, FRESH = clinic(2000), clinic(1500, seed=1)
NO_FEATURES = {"site": {"kind": "ignored"}, "seen": {"kind": "ignored"}}
INPUTS = ["age", "sex", "marker", "smoker"]


@pytest.fixture(scope="module")
def model():
    asked = {"subgroups": ["sex", "age", "site"]}
    return fit(
        TABLE, learner="tan", columns=NO_FEATURES, evaluation=asked, positive_class="yes", sensitivity=0.8
    )


def parts_of(report, column):
    return {
        part.name: part for one in report.breakdowns if (one.column or one.by) == column for part in one.parts
    }


def regressed(training, testing):
    def design(table):
        numbers = (table[["age", "marker"]] - TABLE[["age", "marker"]].mean()) / TABLE[
            ["age", "marker"]
        ].std()
        return pd.concat([numbers, pd.get_dummies(table[["sex", "smoker"]])], axis=1)

    return LogisticRegression().fit(design(training), training["y"]).predict_proba(design(testing))[:, 1]


def test_a_subgroups_metrics_are_those_of_its_held_out_rows(model):
    rows = model.held_out_.join(TABLE, on="row")
    assert rows["truth"].tolist() == rows["y"].tolist()
    assert sorted(model.selected_features_) == sorted(INPUTS)
    ranges = {
        name: rows["age"].between(*map(float, name.split(" to ")))
        for name in parts_of(model.validation_, "age")
    }
    assert [mask.mean() for mask in ranges.values()] == pytest.approx([0.25] * 4, abs=0.04)
    by_site = {site: rows["site"] == site for site in SITES}
    for column, masks in (("age", ranges), ("site", by_site)):
        for name, mask in masks.items():
            part, own = parts_of(model.validation_, column)[name], rows[mask]
            assert part.rows == len(own)
            assert part.metrics["auc"] == pytest.approx(roc_auc_score(own["y"], own["posterior_yes"]))
            assert part.metrics["sensitivity"] == pytest.approx(
                recall_score(own["y"], own["class"], pos_label="yes")
            )
    assert parts_of(model.validation_, "site")["Eastbrook"].metrics["calibration_in_the_large_low"] > 0


def test_the_levels_are_parts_like_any_other(model):
    for level, part in parts_of(model.validation_, "known").items():
        assert part.metrics["auc"] == model.metrics_[f"auc_known_{level.replace('%', 'pct')}"]
        assert part.metrics["auc_low"] < part.metrics["auc"] < part.metrics["auc_high"]


def test_the_baselines_are_fitted_on_the_same_folds(model):
    rows = model.held_out_.join(TABLE, on="row")
    for fold in range(5):
        own = rows["fold"] == fold
        rows.loc[own, "logistic_regression"] = regressed(rows[~own], rows[own])
        rows.loc[own, "base_rate"] = (rows["y"][~own] == "yes").mean()
    assert [one.name for one in model.validation_.baselines] == ["logistic_regression", "base_rate"]
    for baseline in model.validation_.baselines:
        loss = log_loss(rows["y"], rows[baseline.name])
        assert baseline.metrics["log_loss"] == pytest.approx(loss, abs=1e-4)
        assert baseline.gains["log_loss"] == pytest.approx(loss - model.metrics_["log_loss"], abs=1e-4)
    assert baseline.gains["log_loss_low"] > 0


def test_the_threshold_is_the_one_that_decides(model):
    threshold = model.validation_.threshold
    called = model.predict_proba(FRESH)[:, 1] >= threshold.probability
    assert called.tolist() == (model.predict(FRESH) == "yes").tolist()
    assert threshold.reached["sensitivity_low"] < 0.8 < threshold.reached["sensitivity_high"]


def test_only_names_that_the_model_holds_may_be_shared(model):
    shared = model.validation_.without_cells()
    assert list(parts_of(shared, "sex")) == ["F", "M"]
    assert list(parts_of(shared, "site")) == [f"group {at} of 3" for at in (1, 2, 3)]
    assert list(parts_of(shared, "age")) == [f"range {at} of 4" for at in (1, 2, 3, 4)]


def test_periods_are_the_rolling_folds_and_the_group_may_be_a_subgroup():
    table = TABLE.assign(ward=np.arange(len(TABLE)) % 24)
    asked = {"time": "seen", "group": "ward", "subgroups": ["ward"]}
    result = trained(table, "naive_bayes", evaluation=asked, columns={"ward": {"kind": "categorical"}})
    periods = parts_of(result.validation, "seen")
    for fold, (name, part) in zip((4, 3, 2, 1, 0), periods.items(), strict=True):
        days = table["seen"][result.held_out.rows[result.held_out.folds == fold]]
        assert (name, part.rows) == (f"{days.min():%Y-%m-%d} to {days.max():%Y-%m-%d}", len(days))
    assert "2022-" not in str(result.validation.without_cells())
    wards = parts_of(result.validation, "ward")
    assert (len(wards), list(wards)[-1]) == (21, "(others)")


def test_gaps_are_a_part_and_a_few_rows_are_not_given_away():
    site = TABLE["site"].mask(TABLE.index < 100).mask(TABLE.index > 1996, "Tiny")
    asked = {"evaluation": {"subgroups": ["site", "age"]}, "columns": {"age": {"cuts": [65]}}}
    report = trained(TABLE.assign(site=site), "naive_bayes", **asked).validation
    parts = parts_of(report, "site")
    assert (parts["(gap)"].rows, parts["Tiny"].rows, parts["Tiny"].metrics) == (100, 3, {})
    assert list(parts_of(report.without_cells(), "age")) == ["(-inf, 65]", "(65, inf)"]


def test_a_table_is_scored_with_weights_and_beside_the_trainings_regression(model):
    table = FRESH.assign(n=np.arange(len(FRESH)) % 4 / 2)
    report = evaluate(model, table, weight="n", time="seen", subgroups=["site"], interval=0.9)
    chances, own = model.predict_proba(table)[:, 1], table["site"] == SITES[1]
    assert report.overall.metrics["auc"] == pytest.approx(
        roc_auc_score(table["y"], chances, sample_weight=table["n"])
    )
    wanted = log_loss(table["y"][own], chances[own], sample_weight=table["n"][own])
    assert parts_of(report, "site")[SITES[1]].metrics["log_loss"] == pytest.approx(wanted)
    wanted = log_loss(table["y"], regressed(TABLE, table), sample_weight=table["n"])
    assert report.baselines[0].metrics["log_loss"] == pytest.approx(wanted, abs=2e-4)
    assert [part.rows for part in parts_of(report, "seen").values()] == pytest.approx([225] * 5, abs=5)
    assert report.to_frame().loc[("site", SITES[1]), "rows"] == (own & (table["n"] > 0)).sum()


def test_a_table_is_grouped_as_the_training_was():
    def with_copies(table):
        return table.rename_axis("patient").reset_index().loc[table.index.repeat(3)]

    model = fit(with_copies(TABLE[:400]), learner="naive_bayes", evaluation={"group": "patient"})
    once, thrice = evaluate(model, FRESH[:300]), evaluate(model, with_copies(FRESH[:300]))
    assert (once.group, thrice.group, thrice.groups) == (None, "patient", 300)
    assert thrice.overall.metrics == pytest.approx(once.overall.metrics, 1e-6)


def test_a_network_with_no_target_has_intervals_and_subgroups():
    report = evaluate(learn_network(TABLE[INPUTS]), FRESH[INPUTS], subgroups=["sex"])
    found, parts = report.overall.metrics, parts_of(report, "sex").values()
    assert found["log_likelihood_low"] < found["log_likelihood"] < found["log_likelihood_high"]
    mean = sum(part.rows * part.metrics["log_likelihood"] for part in parts) / len(FRESH)
    assert found["log_likelihood"] == pytest.approx(mean)


def test_the_event_is_the_rarer_class_unless_one_is_named():
    assert trained(TABLE[:300], "naive_bayes", evaluation={}).validation.event == "yes"
    result = trained(TABLE[:300], "naive_bayes", evaluation={}, positive_class="no")
    assert (result.validation.event, result.model.costs) == ("no", None)


def test_a_bad_cell_that_only_the_regression_reads_costs_only_the_regression():
    model = fit(
        TABLE[[*INPUTS, "y"]].assign(age=TABLE.index % 7 / 2), learner="markov_blanket", evaluation={}
    )
    assert "age" not in model.selected_features_
    with pytest.warns(UserWarning, match="regression is left out.*age"):
        report = evaluate(model, FRESH[[*INPUTS, "y"]].assign(age="old", n=2), weight="n")
    assert [one.name for one in report.baselines] == ["base_rate"]


def test_a_plain_fit_makes_no_report():
    model = fit(TABLE[:200], learner="naive_bayes")
    assert (model.validation_, model.held_out_) == (None, None)
    assert [one.name for one in evaluate(model, FRESH).baselines] == ["base_rate"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"subgroups": ["sexx"]}, "subgroup 'sexx' is not a column.*'sex'"),
        ({"subgroups": ["y"]}, "cannot be a subgroup"),
        ({"subgroups": ["sex"] * 11}, "limit is 10"),
        ({"time": "when"}, "time 'when' is not a column"),
        ({"interval": 90}, "interval"),
    ],
)
def test_bad_settings_are_refused_alike_in_both(model, settings, cause):
    with pytest.raises(BnserveError, match=cause):
        evaluate(model, FRESH, **settings)
    with pytest.raises(BnserveError, match=cause):
        fit(TABLE, evaluation=settings)
