from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as peer

from bnserve import BayesNet, read_table
from bnserve.core.notices import in_words
from bnserve.core.options import parse
from bnserve.data.reading import read_blocks
from bnserve.data.schema.coding import code_frame
from bnserve.evaluation.labelled import evaluate
from bnserve.evaluation.metrics import score
from bnserve.evaluation.results import HeldOut
from bnserve.learning.spec import TrainingSpec
from bnserve.learning.train import code_table, train
from tests.engine.tables import fit, paint_table, random_categories, spiral
from tests.shared_data import data_path


def run(table, test=None, **fields):
    spec = parse(TrainingSpec, {"target": "y", "learner": "tan", **fields})
    return train(code_table(partial(code_frame, table), list(table), spec), spec, test=test)


@pytest.mark.parametrize("classes", [2, 4])
def test_metrics_equal_scikit_learns(classes):
    rng = np.random.default_rng(classes)
    posteriors = rng.dirichlet(np.ones(classes), 40)[rng.integers(40, size=600)]
    truth = np.array([rng.choice(classes, p=row) for row in posteriors])
    choices, folds = posteriors.argmax(axis=1), np.arange(600) % 3
    scores = score(HeldOut(np.arange(600), truth, posteriors, choices, folds), "abcd"[:classes])
    wanted = {
        "accuracy": peer.accuracy_score(truth, choices),
        "accuracy_std": np.std([(truth == choices)[folds == fold].mean() for fold in range(3)], ddof=1),
        "balanced_accuracy": peer.balanced_accuracy_score(truth, choices),
        "log_loss": peer.log_loss(truth, posteriors),
        "brier_score": peer.brier_score_loss(truth, posteriors),
        "auc": peer.roc_auc_score(np.eye(classes)[truth], posteriors),
        "kappa": peer.cohen_kappa_score(truth, choices),
    }
    assert {name: scores.metrics[name] for name in wanted} == pytest.approx(wanted)
    own, chosen = truth == 1, choices == 1
    assert [
        scores.per_class["b"][name] for name in ("sensitivity", "specificity", "precision", "f1")
    ] == pytest.approx(
        [
            peer.recall_score(own, chosen),
            peer.recall_score(~own, ~chosen),
            peer.precision_score(own, chosen),
            peer.f1_score(own, chosen),
        ]
    )


@pytest.mark.parametrize("learner", ["tan", "ensemble"])
def test_a_folds_predictions_are_those_of_a_model_that_never_saw_it(learner):
    table = spiral(0, 400, gaps=0.1)
    table.loc[0, "kind"] = "once"
    held_out = run(table, learner=learner).held_out
    fold = held_out.folds == held_out.folds[held_out.rows == 0]
    alone = fit(table.drop(index=held_out.rows[fold]), learner=learner)
    assert held_out.posteriors[fold] == pytest.approx(
        alone.network_.predict(table.iloc[held_out.rows[fold]]).posteriors
    )
    assert sorted(held_out.rows) == list(range(400))
    assert np.ptp(pd.crosstab(held_out.folds, held_out.truth).to_numpy(), axis=0).max() <= 1


def test_folds_shrink_on_a_tiny_table_and_can_be_skipped():
    assert run(paint_table()).evaluation == "4-fold cross-validation"
    assert run(paint_table().iloc[5:7]).evaluation == "2-fold cross-validation"
    assert set(run(paint_table(), evaluation={"folds": 0}).scores.metrics) == {
        "arcs",
        "parameters",
        "features",
        "fit_seconds",
    }


def test_a_holdout_is_taken_on_request_and_on_a_large_table():
    assert len(run(spiral(0, 400), evaluation={"holdout": 0.25}).held_out.rows) == 100
    assert run(spiral(0, 60_000)).evaluation == "a holdout of 12,000 rows"


def test_a_test_dataset_is_scored_without_its_unlabelled_rows():
    test = spiral(1, 200)
    test.loc[:2, "y"] = [None, "maybe", "maybe"]
    trained = run(spiral(0, 400), test=[test[:120], test[120:]], evaluation={"dataset": "other"})
    posteriors = BayesNet(trained.model).predict(test[3:]).posteriors
    assert trained.scores.metrics["log_loss"] == pytest.approx(peer.log_loss(test["y"][3:], posteriors))
    assert "2 rows have a class that the model does not know" in " ".join(in_words(trained.warnings))
    assert evaluate(BayesNet(trained.model), [test]).held_out.rows.tolist() == list(range(3, 200))


def test_a_test_dataset_keeps_its_weights_and_groups(tmp_path):
    def with_roles(table):
        return table.assign(n=np.arange(len(table)) % 3, patient=np.arange(len(table)) // 4)

    test, asked = with_roles(spiral(1, 200)), {"dataset": "other", "group": "patient"}
    test.to_csv(tmp_path / "test.csv", index=False)
    fitted = partial(run, with_roles(spiral(0, 400)), weight="n", evaluation=asked)
    trained = fitted(test=read_blocks(tmp_path / "test.csv"))
    posteriors = BayesNet(trained.model).predict(test).posteriors
    expected = peer.log_loss(test["y"], posteriors, sample_weight=test["n"])
    assert trained.scores.metrics["log_loss"] == pytest.approx(expected)
    assert trained.held_out.groups.tolist() == test["patient"][test["n"] > 0].tolist()
    plain = fitted(test=[spiral(1, 200)]).held_out
    assert (plain.weights, plain.groups) == (None, None)


def test_a_group_stays_in_one_fold_and_is_no_feature():
    table = spiral(0, 600).assign(patient=np.arange(600) // 4)
    trained = run(table, evaluation={"group": "patient"})
    assert pd.Series(trained.held_out.folds).groupby(trained.held_out.rows // 4).nunique().max() == 1
    assert "patient" not in trained.model.index


def test_copies_beyond_chance_do_not_flatter_the_metrics():
    table = read_table(data_path("raw", "maternal-health-risk.csv")).rename(columns={"RiskLevel": "y"})
    honest = run(table, learner="ensemble")
    flattered = run(table, learner="ensemble", evaluation={"copies": "apart"})
    assert any("copies" in warning for warning in in_words(honest.warnings))
    assert honest.scores.metrics["accuracy"] < flattered.scores.metrics["accuracy"] - 0.05
    assert run(random_categories(0, rows=2000, gaps=0)).evaluation == "5-fold cross-validation"


@pytest.mark.parametrize("learner", ["tan", "ensemble"])
def test_a_feature_that_gives_the_class_away_is_named(learner):
    table = spiral(0, 300)
    assert not in_words(run(table, learner=learner).warnings)
    table["bill"] = (table["y"] == "yes") * 100 + np.random.default_rng(0).random(300)
    (warning,) = in_words(run(table, learner=learner, evaluation={"folds": 0}).warnings)
    assert "leakage: 'bill'" in warning


def test_a_holdout_has_a_row_of_a_rare_class():
    table = spiral(0, 600).assign(y=["usual"] * 598 + ["rare"] * 2)
    trained = run(table, evaluation={"holdout": 0.2})
    assert np.bincount(trained.held_out.truth)[0] == 1
    assert trained.scores.metrics["balanced_accuracy"] == 0.5


@pytest.mark.parametrize("seed", range(3))
def test_groups_with_a_rare_class_are_spread_over_the_folds(seed):
    table = spiral(0, 600).assign(patient=np.arange(600) // 6, y="well")
    table.loc[[5, 35, 65, 95, 125], "y"] = "ill"
    held_out = run(table, evaluation={"group": "patient"}, seed=seed).held_out
    assert sorted(held_out.folds[held_out.truth == 0]) == [0, 1, 2, 3, 4]
