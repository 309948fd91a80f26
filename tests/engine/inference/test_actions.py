import numpy as np
import pandas as pd
import pytest

from bnserve import BayesNetClassifier, BnserveError, read_network, write_network
from bnserve.formats.stored import dump_model, load_model
from bnserve_store.comparison.changes import decision_rule
from bnserve_store.flavor import PyfuncModel
from tests.engine.causal.examples import drug

COSTS = {"yes": {"no": 4, "refer": 0.5}, "no": {"refer": 0.25}}


@pytest.fixture(scope="module")
def rows():
    return drug().sample(2000)


@pytest.fixture(scope="module")
def model(rows):
    return BayesNetClassifier("tan", costs=COSTS, evaluation={}).fit(
        rows.drop(columns="death"), rows["death"]
    )


def cheapest(chance):
    expected = pd.DataFrame({"no": 4 * chance, "yes": 1 - chance, "refer": 0.25 + 0.25 * chance})
    return expected.idxmin(axis=1).tolist()


def test_the_answer_of_least_expected_cost_may_be_an_action(model, rows):
    inputs = rows.drop(columns="death")
    answers = model.predict(inputs)
    assert answers.tolist() == cheapest(model.predict_proba(inputs)[:, 1])
    assert set(answers) == {"no", "refer"} and model.classes_.tolist() == ["no", "yes"]
    assert PyfuncModel(model.network_).predict(inputs)["class"].tolist() == answers.tolist()
    died, referred = rows["death"] == "yes", answers == "refer"
    expected = {
        "action_share": referred.mean(),
        "accuracy_classified": 1 - died[~referred].mean(),
        "mean_cost": np.where(referred, 0.25 + 0.25 * died, 4 * died).mean(),
    }
    assert {name: model.metrics_[name] for name in expected} == pytest.approx(expected, abs=0.02)


def test_another_population_changes_the_actions(model, rows):
    found = model.network_.predict(rows[:200], class_prior={"no": 1, "yes": 3})
    answers = np.array([*model.network_.model.labels, *found.actions])[found.decisions]
    assert answers.tolist() == cheapest(found.posteriors[:, 1]) and "yes" in answers


@pytest.mark.parametrize("suffix", ["json", "bif", "yaml"])
def test_actions_are_stored_exported_and_part_of_the_rule(model, tmp_path, suffix):
    write_network(model, tmp_path / f"model.{suffix}")
    for again in (
        read_network(tmp_path / f"model.{suffix}").model,
        load_model(dump_model(model.network_.model)),
    ):
        assert {name: own.tolist() for name, own in again.actions.items()} == {"refer": [0.25, 0.5]}
        assert "0.5 for 'refer' on 'yes'" in decision_rule(again, {})
        assert again.with_target("drug").actions == {}


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"yes": {"noo": 5}}, "'noo' is not a class. Did you mean 'no'.*a cost for 'no' too"),
        ({"yes": {"refer": 1}, "no": {"refer": "x"}}, "finite number"),
        ({"yes": {"": 1}, "no": {"": 1}}, "not a class"),
        ({"yes": {f"action {number}": 1 for number in range(101)}}, "100 actions"),
    ],
)
def test_a_bad_action_is_named(model, costs, message):
    with pytest.raises(BnserveError, match=message):
        model.network_.predict([{}], costs=costs)
