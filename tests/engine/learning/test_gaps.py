"""Tables from rows whose gaps are not by chance."""

import re

import numpy as np
import pytest

from bnserve import BayesNet, read_table
from bnserve.evaluation.metrics import log_losses
from bnserve.learning.learners.table import LEARNERS
from bnserve.learning.parameters import selective_gaps
from tests.engine.learning.tables import noisy_copy, states_of, trained, with_gaps, words
from tests.shared_data import data_path

COUNTING = [name for name in LEARNERS if name != "expert"]


def prior_of(result, node):
    return BayesNet(result.model).query({}).posteriors[node]


def selectively_tested(rows, of_whom):
    """A test is done on nine in ten of those who have `of_whom`, and on one in ten of the others."""
    random = np.random.default_rng(0)
    y = (random.random(rows) < 0.3).astype(int)
    test = noisy_copy(random, y, 0.4)
    whole = words(test=test, sign=noisy_copy(random, test, 0.5), other=noisy_copy(random, y, 0.6), y=y)
    is_done = random.random(rows) < np.where(whole[of_whom] == "s1", 0.9, 0.1)
    return whole, whole.assign(test=whole["test"].where(is_done))


@pytest.mark.parametrize("learner", COUNTING)
def test_a_mostly_empty_comment_does_not_bias_the_other_columns(learner):
    penguins = read_table(data_path("raw", "penguins_raw.csv"))
    result = trained(penguins, learner, target="Species")
    assert prior_of(result, "Clutch Completion")["No"] == pytest.approx(36 / 344, abs=0.045)


@pytest.mark.parametrize("of_whom", ["sign", "y"])
@pytest.mark.parametrize("learner", COUNTING)
def test_columns_without_gaps_keep_their_shares(learner, of_whom):
    whole, table = selectively_tested(6000, of_whom)
    result = trained(table, learner)
    for node in ("sign", "y"):
        assert prior_of(result, node)["s1"] == pytest.approx((whole[node] == "s1").mean(), abs=0.02)


@pytest.mark.parametrize("most_rows", [50_000, 2_000])
def test_the_tables_are_those_of_the_rows_before_they_had_gaps(monkeypatch, most_rows):
    monkeypatch.setattr(selective_gaps, "_MOST_ROWS", most_rows)
    options = {"required": [["y", "test"], ["test", "sign"], ["y", "other"]], "max_parents": 1}
    expected, found = (
        trained(table, "bayesian_search", options).model.members[0].network.tables
        for table in selectively_tested(30_000, "sign")
    )
    for one, other in zip(expected, found, strict=True):
        np.testing.assert_allclose(one, other, atol=0.03)


@pytest.mark.parametrize(("learner", "evaluation"), [("tan", {}), ("auto", {"folds": 0})])
def test_training_says_what_learning_from_gaps_would_gain(learner, evaluation):
    table = read_table(data_path("cases", "troponin.csv"))
    result = trained(table, learner, target="mi", evaluation=evaluation)
    (notice,) = (each for each in result.warnings if each.code == "telling_gaps")
    assert "'troponin' is empty" in notice.message
    told = [float(figure) for figure in re.search(r"from (\S+) to (\d+\.\d+)", notice.message).groups()]
    for gaps, loss in zip(("unknown", "learn"), told, strict=True):
        again = trained(table, result.model.learner, target="mi", evaluation={}, gaps=gaps)
        first = again.held_out.take(again.held_out.folds == 0)
        assert loss == pytest.approx(log_losses(first.truth, first.posteriors).mean(), abs=0.001)
    assert told[1] < told[0]
    assert "telling_gaps" not in [each.code for each in again.warnings]


def test_gaps_by_chance_need_no_mending():
    whole, table = selectively_tested(6000, "sign")
    by_chance = whole.assign(test=with_gaps(np.random.default_rng(1), whole["test"], 0.5))
    graph = {0: (), 1: (0,)}
    assert selective_gaps.selective_parents(states_of(table), graph) == {0}
    assert selective_gaps.selective_parents(states_of(by_chance), graph) == set()
