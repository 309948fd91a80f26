import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from bnserve.formats.stored import dump_model, load_model
from tests.engine.learning.tables import tangled
from tests.engine.tables import fit, spiral


def loss(model, table):
    return log_loss(table["y"], model.predict_proba(table))


@pytest.fixture(scope="module")
def model():
    return fit(spiral(0, 4000), learner="ensemble")


def redundant(seed, rows):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=rows)
    measurement = 2 * labels + rng.normal(size=rows)
    readings = measurement[:, np.newaxis] + rng.normal(0, 0.5, (rows, 8))
    return pd.DataFrame(readings).add_prefix("x").assign(y=labels)


@pytest.fixture(scope="module")
def redundant_model():
    return fit(redundant(0, 3000), learner="ensemble")


def test_members_and_then_correctors_each_improve_on_one_network(model):
    table, new = spiral(0, 4000), spiral(1, 10_000)
    uncorrected = fit(table, learner="ensemble", options={"max_correctors": 0})
    assert loss(model, new) + 0.01 < loss(uncorrected, new) < loss(fit(table, learner="kdb"), new) - 0.01


def test_with_nothing_observed_it_gives_the_share_of_each_class(model):
    counts = spiral(0, 4000)["y"].value_counts().sort_index().to_numpy() + 0.5
    assert model.network_.predict([{}]).posteriors[0] == pytest.approx(counts / counts.sum(), abs=1e-9)


@pytest.mark.parametrize("gaps", [0, 0.3, 0.6])
def test_it_is_calibrated_on_complete_and_incomplete_rows(model, gaps):
    new = spiral(1, 20_000, gaps)
    chance = pd.Series(model.predict_proba(new)[:, 1])
    excess = (chance - (new["y"] == "yes")).groupby((chance * 10).astype(int)).sum()
    assert excess.abs().sum() / len(new) < 0.05


@pytest.mark.parametrize("known", [1, 2, 4, 8])
def test_redundant_features_are_believed_as_far_as_they_tell(redundant_model, known):
    new = redundant(1, 20_000)
    shown = new.iloc[:, :known]
    # Each feature is the same hidden measurement, with noise of its own.
    true_log_odds = 2 * (shown.mean(axis=1) - 1) / (1 + 0.25 / known)
    chances = redundant_model.predict_proba(shown)
    slope, intercept = np.polyfit(np.log(chances[:, 1] / chances[:, 0]), true_log_odds, 1)
    assert (slope, intercept) == pytest.approx((1, 0), abs=0.2)


def test_it_finds_a_smooth_sum_as_a_logistic_regression_does():
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(10_500, 12))).add_prefix("x")
    table = features.assign(y=features.sum(axis=1) + rng.logistic(size=len(features)) > 0)
    regression = LogisticRegression().fit(features[:500], table["y"][:500])
    best = log_loss(table["y"][500:], regression.predict_proba(features[500:]))
    assert loss(fit(table[:500], learner="ensemble"), table[500:]) < best + 0.03


def test_a_table_of_counts_gives_the_answers_of_its_cases():
    cases = tangled(3, rows=6000).rename(columns={"v4": "y"})
    tally = cases.value_counts().rename("n").reset_index()
    by_case, by_count = fit(cases, learner="ensemble"), fit(tally, learner="ensemble", weight="n")
    assert np.abs(by_case.predict_proba(cases) - by_count.predict_proba(cases)).mean() < 0.02


def test_weights_undo_a_sample_that_favours_one_class():
    table, new = redundant(0, 6000), redundant(1, 20_000)
    kept = table[(table["y"] == 1) | (table.index % 5 == 0)]
    weighted = fit(kept.assign(n=np.where(kept["y"] == 1, 1, 5)), learner="ensemble", weight="n")
    assert loss(weighted, new) < loss(fit(table, learner="ensemble"), new) + 0.02


def test_a_query_gives_the_predicted_posterior(model):
    row = {"a": 0.3, "kind": "p"}
    posterior = model.network_.query(row, targets=["y"]).posteriors["y"]
    assert list(posterior.values()) == pytest.approx(model.network_.predict([row]).posteriors[0], abs=1e-9)


def test_threads_seeds_and_storage_do_not_change_it(model):
    stored = dump_model(model.network_.model)
    assert dump_model(fit(spiral(0, 4000), learner="ensemble", n_jobs=2, seed=7).network_.model) == stored
    assert dump_model(load_model(stored)) == stored


def test_choosing_among_many_noise_columns_does_not_make_it_confident():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1200, 1000))).add_prefix("x").assign(y=np.arange(1200) % 2)
    assert loss(fit(table[:200], learner="ensemble"), table[200:]) < np.log(2) + 0.03
