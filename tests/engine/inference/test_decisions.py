import numpy as np
import pandas as pd
import pytest

from bnserve import BnserveError
from tests.engine.tables import fit, fit_add_one, paint_table
from tests.examples import RED_ROW


def screening(seed, rows):
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.08
    table = pd.DataFrame(rng.normal(size=(rows, 4)) + 0.7 * ill[:, np.newaxis]).add_prefix("test")
    return table.assign(y=ill.astype(int))


def test_costs_choose_the_class_of_least_expected_cost():
    net = fit_add_one(paint_table()).network_
    # The odds of yes are 1715 to 108, just under 16.
    decided = [
        net.model.labels[net.predict([RED_ROW], costs={"no": {"yes": cost}}).choices[0]] for cost in (15, 16)
    ]
    assert decided == ["yes", "no"]


def test_another_prior_rescales_the_odds():
    net = fit_add_one(paint_table()).network_
    no, yes = net.predict([RED_ROW, {}], class_prior={"yes": 1, "no": 9}).posteriors.T
    assert yes / no == pytest.approx([1715 / 108 * (5 / 7) / 9, 1 / 9])


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"costs": {"maybe": {"yes": 1}}}, "'maybe'"),
        ({"costs": {"no": 3}}, "must map classes"),
        ({"costs": {"no": {"yes": float("nan")}}}, "finite"),
        ({"class_prior": {"yes": 1}}, "lacks 'no'"),
        ({"class_prior": {"yes": -1, "no": 2}}, "negative"),
    ],
)
def test_bad_costs_and_priors_are_named(how, message):
    with pytest.raises(BnserveError, match=message):
        fit_add_one(paint_table()).network_.predict([RED_ROW], **how)


def test_a_wanted_sensitivity_holds_on_new_rows():
    table, new = screening(0, 5000), screening(1, 20_000)
    plain = fit(table, learner="naive_bayes", evaluation={})
    assert any("rare class" in warning and "sensitivity" in warning for warning in plain.warnings_)
    ruled = fit(table, learner="naive_bayes", evaluation={}, positive_class=1, sensitivity=0.85)
    assert 0.8 < ruled.predict(new[new["y"] == 1]).mean() < 0.92
    assert (ruled.predict_proba(new) == plain.predict_proba(new)).all()
    assert ruled.metrics_["balanced_accuracy"] > plain.metrics_["balanced_accuracy"] + 0.1
    assert not ruled.warnings_
    for share in (0.01, 0.5):
        elsewhere = ruled.network_.predict(new[new["y"] == 1], class_prior={0: 1 - share, 1: share})
        assert 0.8 < elsewhere.choices.mean() < 0.92


def test_training_costs_are_stored_and_can_be_overridden():
    table = screening(0, 2000)
    model = fit(table, learner="naive_bayes", costs={1: {0: 9}})
    chance = model.predict_proba(table)[:, 1]
    assert (model.predict(table) == (chance > 0.1)).all()
    assert (model.network_.predict(table, costs={}).choices == (chance > 0.5)).all()
