import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, mutual_info_score, roc_auc_score

from bnserve import BayesNet
from bnserve.core.model import Model
from bnserve.core.notices import EXAMPLES, Notice, in_words
from bnserve.core.options import parse
from bnserve.data.schema.coding import code_frame
from bnserve.evaluation.results import HeldOut, Scores
from bnserve.learning.results import Candidate, Report
from bnserve.learning.spec import TrainingSpec
from bnserve.learning.train import code_table, train
from bnserve_store.actions.evaluate import evaluate_version
from bnserve_store.actions.import_version import import_version
from bnserve_worker.report.confusion import confusion_chart
from bnserve_worker.report.curves import class_curves
from bnserve_worker.report.files import report_files
from bnserve_worker.report.relevance import feature_relevance
from bnserve_worker.shareable import shareable
from tests.engine.drawing.pictures import texts_in
from tests.engine.evaluation.tables import SITES, clinic
from tests.engine.inference.networks import lamp
from tests.engine.numeric.tables import stays
from tests.examples import PAINT_CSV
from tests.stack import upload, wait_until

VERSION = SimpleNamespace(model="demo", version=3, created_at="2026-05-01T10:00:00Z", datasets=[])
OF_ANY_MODEL = {"model-card.html", "network.svg"}
OF_A_TARGET = OF_ANY_MODEL | {"feature-relevance.svg"}
OF_AN_EVALUATION = OF_A_TARGET | {"calibration.svg", "decision-curve.svg", "calibration-by-known.svg"}
EVERY_FILE = OF_AN_EVALUATION | {"confusion-matrix.svg", "roc.svg", "precision-recall.svg"}


def trained_on(table, **request):
    spec = parse(TrainingSpec, {"target": "y", "learner": "naive_bayes", **request})
    return train(code_table(partial(code_frame, table), list(table), spec), spec)


def report_of(trained):
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        return {name: data.decode() for name, data in report_files(VERSION, trained.model, trained).items()}


def noisy_table(rows, features, classes):
    random = np.random.default_rng(0)
    y = np.arange(rows) % classes
    signs = random.random((classes, features)) < 0.5
    return pd.DataFrame(signs[y] ^ (random.random((rows, features)) < 0.3)).add_prefix("f").assign(y=y)


def held_out_of(truth, posteriors):
    rows = np.arange(len(truth))
    return HeldOut(rows, np.array(truth), np.array(posteriors), np.argmax(posteriors, axis=1), rows * 0)


def test_the_report_follows_the_weights_and_shows_the_levels():
    table = noisy_table(300, 8, 2).assign(n=np.arange(300) % 4 + 0.5)
    trained = trained_on(table, weight="n")
    (roc,), _ = class_curves(trained.held_out, "01")
    assert roc.area == pytest.approx(trained.scores.metrics["auc"])
    files = report_of(trained)
    assert "600 held-out rows" in files["confusion-matrix.svg"]
    assert f"<td>{trained.scores.metrics['auc_known_3']:.2f}" in files["model-card.html"]


def test_trainings_imports_and_evaluations_get_their_files_in_mlflow(
    new_stack, mlflow_client, name, tmp_path
):
    stack = new_stack(reports=True)
    stack.start_worker(wait=False)
    stack.train(name)
    import_version(stack.store, name, Model.of_network(lamp()))
    evaluation = evaluate_version(stack.store, f"{name}:1", upload(PAINT_CSV)).mlflow_url.split("/runs/")[1][
        :32
    ]
    runs = [stack.store.registry.version(name, number).run_id for number in (1, 2)]
    for number, run, wanted in (
        (1, runs[0], EVERY_FILE),
        (2, runs[1], OF_ANY_MODEL),
        (1, evaluation, OF_AN_EVALUATION),
    ):
        wait_until(
            lambda run=run, wanted=wanted: wanted <= {f.path for f in mlflow_client.list_artifacts(run)}
        )
        card = Path(mlflow_client.download_artifacts(run, "model-card.html", tmp_path)).read_text()
        assert f"{name}, version {number}" in card
    assert "trained on this very table" in card


@pytest.mark.parametrize(
    ("request_", "wanted"),
    [
        ({"learner": "ensemble", "evaluation": {"holdout": 0.3}}, EVERY_FILE),
        ({"evaluation": {"folds": 0}}, OF_A_TARGET),
        ({"learner": "bayesian_search", "target": None}, OF_ANY_MODEL),
        (
            {"columns": {f"f{at}": {"kind": "ignored"} for at in range(3)}},
            EVERY_FILE - {"feature-relevance.svg", "calibration-by-known.svg"},
        ),
    ],
)
def test_a_run_gets_what_applies_to_it(request_, wanted):
    trained = trained_on(noisy_table(200, 3, 2), **request_)
    files = report_of(trained)
    assert files.keys() == wanted
    for metric in {"accuracy", "log_loss", "log_likelihood"} & trained.scores.metrics.keys():
        assert f"{trained.scores.metrics[metric]:.3f}" in files["model-card.html"]


def test_curves_have_the_areas_that_scikit_learn_gives():
    random = np.random.default_rng(1)
    truth, posteriors = random.integers(3, size=300), random.dirichlet(np.ones(4), 300).round(1)
    rocs, recalls = class_curves(held_out_of(truth, posteriors), ["0", "1", "2", "absent"])
    assert sorted(curve.label for curve in rocs) == ["0", "1", "2"]
    for roc, recall in zip(rocs, recalls, strict=True):
        is_it, scores = truth == int(roc.label), posteriors[:, int(roc.label)]
        is_called = posteriors.argmax(axis=1) == int(roc.label)
        assert roc.area == pytest.approx(roc_auc_score(is_it, scores))
        assert recall.area == pytest.approx(average_precision_score(is_it, scores))
        assert roc.mark == pytest.approx((is_called[~is_it].mean(), is_called[is_it].mean()))
        assert recall.mark == pytest.approx((is_called[is_it].mean(), is_it[is_called].mean()))


def test_the_confusion_matrix_has_true_classes_in_rows():
    held_out = held_out_of([0] * 12 + [1] * 3, np.eye(2)[[0] * 7 + [1] * 5 + [0] * 2 + [1]])
    assert [text for text in texts_in(confusion_chart(held_out, "ab")) if text.isdigit()] == list("7521")


def test_relevance_is_mutual_information_and_sees_features_that_tell_only_together():
    table = pd.DataFrame(np.random.default_rng(0).random((2000, 3)) < 0.5, columns=["a", "b", "noise"])
    table["y"] = table["a"] ^ table["b"]
    table["hint"] = table["y"] & table["noise"]
    exact = {"options": {"smoothing": 1e-9}, "evaluation": {"folds": 0}}
    ranked = feature_relevance(BayesNet(trained_on(table, **exact).model), "y")
    assert ranked[0].feature == "hint"
    assert ranked[0].alone == pytest.approx(mutual_info_score(table["hint"], table["y"]) / np.log(2))
    first = feature_relevance(BayesNet(trained_on(table, learner="tan", **exact).model), "y")[0]
    assert first.feature in "ab" and first.alone < 0.01 and first.beside_parents > 0.99


def test_many_features_and_classes_are_cut_to_what_can_be_read():
    files = report_of(trained_on(noisy_table(600, 500, 60), evaluation={"holdout": 0.5}))
    assert "The first 30 of 500 features." in files["feature-relevance.svg"]
    assert "(10 others)" in texts_in(files["confusion-matrix.svg"])
    assert "44 stronger classes" in texts_in(files["roc.svg"])
    assert all(len(texts_in(svg)) < 110 for name, svg in files.items() if name.endswith(".svg"))


@pytest.mark.filterwarnings("ignore:Glyph")  # pytest undoes the charts' own filter
def test_users_text_stays_text():
    features, classes = ["$\\frac{a$", "<img src=x>", "遺伝子"], ["_$x^2$", "<b>&", "**bold**"]
    table = noisy_table(90, 3, 3).set_axis([*features, "y"], axis=1)
    files = report_of(trained_on(table.assign(y=np.array(classes)[table["y"]])))
    assert set(features) <= set(texts_in(files["feature-relevance.svg"])) & set(
        texts_in(files["network.svg"])
    )
    assert set(classes) <= set(texts_in(files["confusion-matrix.svg"]))
    assert set(classes) <= {text.split(" (")[0] for text in texts_in(files["roc.svg"])}
    card = files["model-card.html"]
    assert "&lt;img src=x&gt;" in card and "<img src=x>" not in card and "<b>&" not in card


def test_no_file_holds_a_cell_even_where_a_warning_quotes_one():
    table = noisy_table(100, 1, 2)
    table = table.assign(leak=table["y"] == 1, ward=["Secret", "SECRET", "open", "open"] * 25)
    trained = trained_on(table.assign(patient=[f"Secret {at}" for at in range(100)]))
    files = report_of(trained)
    assert any("Secret" in warning for warning in in_words(trained.warnings))
    assert not [name for name, text in files.items() if "Secret" in text]
    assert "Possible leakage" in files["model-card.html"]


def test_the_card_shows_subgroups_and_periods_without_their_cells():
    asked = {"subgroups": ["sex", "site"], "time": "seen"}
    trained = trained_on(clinic(600), evaluation=asked, columns={"site": {"kind": "ignored"}})
    files, metrics = report_of(trained), trained.scores.metrics
    assert f"({metrics['auc_low']:.3f} to {metrics['auc_high']:.3f})" in files["model-card.html"]
    assert all(name in files["model-card.html"] for name in (">F<", "group 3 of 3", "period 5 of 5"))
    assert {"F", "M"} <= set(texts_in(files["calibration-by-subgroup-1.svg"]))
    assert not [cell for cell in (*SITES, "2022-") for text in files.values() if cell in text]


def test_a_number_has_its_own_charts_and_card():
    table = stays(300).replace({"surgical": "<b>$x$"})
    trained = trained_on(table.assign(y=table["y"] * 1000), evaluation={"subgroups": ["ward"]})
    files, metrics = report_of(trained), trained.scores.metrics
    by_part = [f"{one}-by-{by}" for one in ("pinball-loss", "cover") for by in ("subgroup-1", "known")]
    charts = ["predicted-observed", "calibration", "pinball-loss", "rmse", "mae", "interval-width-by-known"]
    assert files.keys() == OF_A_TARGET | {f"{name}.svg" for name in (*charts, *by_part)}
    assert {"<b>$x$", "medical"} <= set(texts_in(files["cover-by-subgroup-1.svg"]))
    card = files["model-card.html"]
    assert f"({metrics['rmse_low']:,.0f} to {metrics['rmse_high']:,.0f})" in card
    assert "(a number)" in card and "Linear regression" in card and "<b>$x$" not in card


def test_a_run_holds_no_cell_that_a_learner_or_a_failed_candidate_quotes():
    secret = Notice("odd_value", f"Column 'f0' has the value {EXAMPLES}.", "f0", (4711,))
    plain = Notice("constant", "Column 'f0' is constant.", "f0")
    board = tuple(Candidate("tan", {}, status, Scores(), "It met 4711.") for status in ("failed", "dropped"))
    trained = trained_on(noisy_table(40, 1, 2))
    shared = shareable(replace(trained, report=Report(warnings=(secret, plain)), leaderboard=board))
    assert shared.report.warnings == (plain,)
    assert [one.note for one in shared.leaderboard] == ["The cause is only in the job.", "It met 4711."]
