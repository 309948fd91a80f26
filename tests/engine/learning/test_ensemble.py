import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from bnserve.formats.stored import dump_model, load_model
from tests.engine.tables import fit, spiral


def loss(model, table):
    return log_loss(table["y"], model.predict_proba(table))


@pytest.fixture(scope="module")
def model():
    return fit(spiral(0, 4000), learner="ensemble")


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


def test_a_query_gives_the_predicted_posterior(model):
    row = {"a": 0.3, "kind": "p"}
    posterior = model.network_.query(row, targets=["y"]).posteriors["y"]
    assert list(posterior.values()) == pytest.approx(model.network_.predict([row]).posteriors[0], abs=1e-9)


def test_threads_and_storage_do_not_change_it(model):
    stored = dump_model(model.network_.model)
    assert dump_model(fit(spiral(0, 4000), learner="ensemble", n_jobs=2).network_.model) == stored
    assert dump_model(load_model(stored)) == stored


def test_choosing_among_many_noise_columns_does_not_make_it_confident():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1200, 1000))).add_prefix("x").assign(y=np.arange(1200) % 2)
    assert loss(fit(table[:200], learner="ensemble"), table[200:]) < np.log(2) + 0.03
