"""The metrics that say whether probabilities hold, on whole rows and with cells hidden."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from bnserve import BayesNet
from bnserve.evaluation.comparison import choose, row_losses
from bnserve.evaluation.hiding import Hiding, known_levels
from bnserve.evaluation.labelled import evaluate
from bnserve.evaluation.metrics import score
from bnserve.evaluation.results import HeldOut, PartlyKnown
from bnserve.inference.prediction import Predictor
from tests.engine.learning.tables import mixed, trained


def held_out_of(truth, posteriors, weights=None):
    rows = np.arange(len(truth))
    return HeldOut(rows, truth, posteriors, posteriors.argmax(axis=1), np.zeros_like(rows), weights)


def metrics_of(truth, posteriors, weights=None):
    return score(held_out_of(truth, posteriors, weights), "abcd"[: posteriors.shape[1]]).metrics


def drawn(classes, rows=4000):
    random = np.random.default_rng(classes)
    logits = random.normal(size=(rows, classes)) + np.arange(classes) / 2
    return (logits + random.gumbel(size=logits.shape)).argmax(axis=1), logits


def test_reversed_grades_of_a_rare_event_are_told_from_the_right_ones():
    random, rates = np.random.default_rng(0), np.array([0.002, 0.008, 0.02, 0.06])
    grades = random.integers(4, size=40_000)
    truth = (random.random(len(grades)) < rates[grades]).astype(int)
    right, wrong = (
        metrics_of(truth, np.column_stack([1 - own[grades], own[grades]])) for own in (rates, rates[::-1])
    )
    assert right["calibration_error"] < 0.003
    assert wrong["calibration_error"] == pytest.approx(np.abs(rates - rates[::-1]).mean(), abs=0.003)
    assert wrong["calibration_slope"] < 0 < 0.9 < right["calibration_slope"] < 1.1


@pytest.mark.parametrize("power", [0.2, 1, 6])
@pytest.mark.parametrize("classes", [2, 4])
def test_both_metrics_match_their_definitions(classes, power):
    truth, logits = drawn(classes)
    posteriors = softmax(power * logits, axis=1)
    logs = np.log(np.maximum(posteriors, 1e-15))
    slope = minimize(
        lambda at: -log_softmax(at[1:] + at[0] * logs, axis=1)[range(len(truth)), truth].mean(),
        np.zeros(1 + classes),
        tol=1e-8,
    ).x[0]
    error = sum(
        abs((posteriors[rows, label] - (truth[rows] == label)).sum())
        for label in range(classes)
        for rows in np.split(np.argsort(posteriors[:, label]), 10)
    )
    found = metrics_of(truth, posteriors)
    assert found["calibration_slope"] == pytest.approx(slope, abs=1e-4)
    assert found["calibration_error"] == pytest.approx(error / 2 / len(truth))


def test_a_weight_counts_as_so_many_rows_in_every_metric():
    truth, logits = drawn(3, 300)
    posteriors, counts = softmax(logits, axis=1), np.random.default_rng(0).integers(1, 4, 300)
    repeated = metrics_of(truth.repeat(counts), posteriors.repeat(counts, axis=0))
    assert metrics_of(truth, posteriors, counts.astype(float)) == pytest.approx(repeated)


@pytest.mark.parametrize("chances", [[0.3] * 4, [0.1, 0.2, 0.9, 0.8], [0, 0, 1, 1]])
def test_there_is_no_slope_if_predictions_are_all_alike_or_all_right(chances):
    posteriors = np.column_stack([1 - np.array(chances), chances]).astype(float)
    assert "calibration_slope" not in metrics_of(np.array([0, 0, 1, 1]), posteriors)


def test_a_hidden_cell_is_predicted_as_an_absent_one():
    table, model = mixed(30, seed=1).drop(columns="y"), trained(mixed(), "tan").model
    predictor, hiding = Predictor(model), Hiding.draw(list(table), 30, np.random.default_rng(0))
    found = hiding.answers(predictor, predictor.encoder.encode(table).codes)
    assert known_levels(5) == {"1": 1, "3": 3, "50pct": 2, "70pct": 4}
    for level, known in known_levels(5).items():
        rows = [
            {name: cell for (name, cell), turn in zip(row.items(), turns, strict=True) if turn < known}
            for row, turns in zip(table.to_dict("records"), hiding.turns.T, strict=True)
        ]
        assert {len(row) for row in rows} == {known}
        np.testing.assert_allclose(found[level], BayesNet(model).predict(rows).posteriors)


@pytest.mark.parametrize("learner", ["tan", "auto"])
def test_the_loss_falls_as_more_is_known_in_folds_and_on_a_test_table(learner):
    result, test = trained(mixed(1000), learner, evaluation={}), mixed(5000, seed=1).sort_values("y")
    on_test = evaluate(BayesNet(result.model), [test[:3000], test[3000:]]).scores.metrics
    names = [f"log_loss_known_{level}" for level in ("1", "50pct", "3", "70pct", "all")]
    losses = [result.scores.metrics[name] for name in names]
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] == pytest.approx(result.scores.metrics["log_loss"])
    assert [on_test[name] for name in names] == pytest.approx(losses, abs=0.05)


def test_the_choice_leaves_a_default_that_fails_on_partial_rows():
    truth, logits = drawn(2)
    places, whole = np.arange(0, len(truth), 4), held_out_of(truth, softmax(logits, axis=1))
    candidates = [
        replace(whole, partly_known=PartlyKnown(places, {"1": softmax(power * logits[places], axis=1)}))
        for power in (0.2, 1)
    ]
    assert choose(row_losses(candidates, "log_loss", 0.25), [1, 2]) == 1
    assert choose(row_losses(candidates, "log_loss", 0.0), [1, 2]) == 0
