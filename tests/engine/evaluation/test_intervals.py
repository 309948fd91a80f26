"""Metrics and their intervals, against scikit-learn, statsmodels and the jackknife."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit, softmax
from sklearn import metrics as peer
from statsmodels.stats.proportion import proportion_confint

from bnserve.evaluation.report.curves import decision_curve
from bnserve.evaluation.report.of_classes import part
from bnserve.evaluation.report.setting import Setting
from tests.engine.evaluation.test_calibration import drawn, held_out_of

SETTING = Setting(SimpleNamespace(), 0.9, event=1)


def figures(held_out):
    return part("all", held_out, SETTING).metrics


def ends(found, name):
    return found[f"{name}_low"], found[f"{name}_high"]


def risks(rows, seed=0, level=-1.0):
    """Predictions that are too sure and too high."""
    random = np.random.default_rng(seed)
    logits = random.normal(level, 1.2, rows)
    said = expit(1.4 * logits + 0.6 - 0.4 * level)
    return held_out_of((random.random(rows) < expit(logits)).astype(int), np.column_stack([1 - said, said]))


def test_metrics_equal_scikit_learns():
    rows = replace(risks(3000), weights=np.random.default_rng(1).random(3000) + 0.5)
    found, weighed = figures(rows), {"sample_weight": rows.weights}
    of_classes = {
        "accuracy": peer.accuracy_score,
        "balanced_accuracy": peer.balanced_accuracy_score,
        "kappa": peer.cohen_kappa_score,
        "sensitivity": peer.recall_score,
        "precision": peer.precision_score,
    }
    of_chances = {"auc": peer.roc_auc_score, "log_loss": peer.log_loss, "brier_score": peer.brier_score_loss}
    for metrics, predicted in ((of_classes, rows.choices), (of_chances, rows.posteriors[:, 1])):
        for name, metric in metrics.items():
            assert found[name] == pytest.approx(metric(rows.truth, predicted, **weighed)), name


@pytest.mark.parametrize("groups", [None, np.arange(3000) // 5])
def test_calibration_and_its_intervals_equal_statsmodels(groups):
    rows = replace(risks(3000), groups=groups)
    found, logits = figures(rows), logit(rows.posteriors[:, 1])
    robust = (
        {"cov_type": "HC0"} if groups is None else {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    )
    fits = {
        "calibration_slope": sm.GLM(rows.truth, sm.add_constant(logits), sm.families.Binomial()),
        "calibration_in_the_large": sm.GLM(rows.truth, np.ones(3000), sm.families.Binomial(), offset=logits),
    }
    for name, regression in fits.items():
        fit = regression.fit(**robust)
        assert found[name] == pytest.approx(fit.params[-1], abs=1e-6)
        assert ends(found, name) == pytest.approx(fit.conf_int(0.1)[-1], abs=5e-4)


def test_shares_have_wilsons_intervals():
    rows = risks(3000)
    found, hits = figures(rows), rows.truth == rows.choices
    for name, own in (("accuracy", hits), ("sensitivity", hits[rows.truth == 1])):
        assert ends(found, name) == pytest.approx(
            proportion_confint(own.sum(), len(own), 0.1, "wilson"), 1e-4
        )
    never_called = figures(replace(rows, choices=0 * rows.choices))
    wanted = proportion_confint(0, rows.truth.sum(), 0.1, "wilson")
    assert ends(never_called, "sensitivity") == pytest.approx(wanted, 1e-2, 1e-12)


def test_intervals_of_several_classes_are_as_wide_as_the_jackknifes():
    truth, logits = drawn(3, 2000)
    rows = replace(held_out_of(truth, softmax(logits, axis=1)), groups=np.arange(2000) % 40)
    found, without = figures(rows), [figures(rows.take(rows.groups != group)) for group in range(40)]
    for name in ("auc", "kappa", "balanced_accuracy", "log_loss", "brier_score", "calibration_slope"):
        error = np.std([each[name] for each in without]) * np.sqrt(39)
        assert np.ptp(ends(found, name)) / 2 == pytest.approx(1.685 * error, 0.03), name


def test_copies_in_a_group_add_nothing_and_counts_add_rows():
    rows = risks(300)
    copies = rows.take(np.arange(300).repeat(4))
    assert figures(replace(copies, groups=copies.rows)) == pytest.approx(figures(rows), 1e-6)
    assert figures(replace(rows, weights=np.full(300, 4.0))) == pytest.approx(figures(copies), 1e-6)


def test_intervals_hold_the_truth_about_as_often_as_they_say():
    everyone, random = risks(200_000), np.random.default_rng(0)
    truth = figures(everyone)
    samples = [figures(everyone.take(random.integers(200_000, size=200))) for _ in range(300)]
    for name in (name for name in truth if f"{name}_low" in truth):
        held = np.mean([low <= truth[name] <= high for low, high in (ends(one, name) for one in samples)])
        assert 0.85 <= held <= 0.96, name


def test_the_curve_of_a_rare_event_has_its_points_where_the_events_are():
    rows = risks(50_000, level=-5.5)
    curve = part("all", rows, SETTING).calibration
    events = [point.rows * point.observed for point in curve]
    assert sum(point.rows for point in curve) == 50_000
    assert sum(events) == pytest.approx(rows.truth.sum())
    assert len(curve) == 10
    assert max(events) < 0.25 * sum(events)


def test_net_benefit_follows_its_definition():
    rows = risks(500)
    chances, happened = rows.posteriors[:, 1].round(2), rows.truth == 1
    curve = decision_curve({"model": chances}, happened, rows.row_weights)
    for name, own in (("model", chances), ("act_on_all", np.ones(500))):
        wanted = [np.mean((own >= at) * np.where(happened, 1, -at / (1 - at))) for at in curve.thresholds]
        assert curve.net_benefit[name] == pytest.approx(wanted)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("chances", [[0.5] * 4, [0, 0, 1, 1], [1, 1, 0, 0], [0.2, 0, 0, 1]])
@pytest.mark.parametrize("truth", [[0, 0, 1, 1], [0, 0, 0, 0]])
def test_odd_predictions_give_finite_figures_in_order(chances, truth):
    posteriors = np.column_stack([1 - np.array(chances), chances]).astype(float)
    for rows in (held_out_of(np.array(truth), posteriors).take(np.arange(size)) for size in (1, 4)):
        found = figures(rows)
        assert all(abs(value) < 1e6 for value in found.values())
        assert all(found[name[:-4]] >= low for name, low in found.items() if name.endswith("_low"))
