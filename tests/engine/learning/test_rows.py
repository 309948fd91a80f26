"""Rows that have weights, groups or times, or are copies of each other."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from bnserve import BayesNet, BayesNetClassifier, BnserveError
from bnserve.evaluation.folds import Evaluation, plan_folds
from bnserve.evaluation.rows import Rows
from bnserve.learning.control import Control
from bnserve.learning.learners import bayesian_search
from bnserve.learning.learners.table import LEARNERS
from bnserve.learning.rows.dependence import design_effect
from bnserve.learning.search.width import is_narrow
from tests.engine.learning.tables import mixed, states_of, tangled, trained, words
from tests.shared_data import data_path

# These two draw rows at random, so their fits agree only by and large.
DRAWING = ("auto", "ensemble")
APART = {"folds": 0, "copies": "apart"}


def posteriors(result, rows):
    return BayesNet(result.model).predict(rows).posteriors


def codes_of(result):
    return [warning.code for warning in result.warnings]


@pytest.mark.parametrize("discretizer", ["mdl", "quantile", "uniform"])
@pytest.mark.parametrize("learner", [name for name in LEARNERS if name not in DRAWING])
def test_a_weight_of_n_equals_n_rows(learner, discretizer):
    table = mixed(250)
    counts = np.random.default_rng(1).integers(4, size=len(table))
    options = {"arcs": [["y", "weight"], ["weight", "ward"], ["y", "visits"]]} if learner == "expert" else {}
    settings = {"discretizer": discretizer, "evaluation": APART}
    weighted = trained(table.assign(n=counts), learner, options, weight="n", **settings)
    repeated = trained(table.loc[table.index.repeat(counts)], learner, options, **settings)
    assert weighted.model.variables == repeated.model.variables
    assert weighted.model.arcs == repeated.model.arcs
    np.testing.assert_allclose(posteriors(weighted, table), posteriors(repeated, table), atol=1e-6)


def test_a_table_of_counts_is_evaluated_as_its_cases():
    cases = tangled(3, rows=4000).rename(columns={"v4": "y"})
    tally = cases.value_counts().rename("n").reset_index()
    by_case = trained(cases, "tan", evaluation={}).scores.metrics
    by_count = trained(tally, "tan", weight="n", evaluation={}).scores.metrics
    assert by_count["log_loss"] == pytest.approx(by_case["log_loss"], abs=0.01)


def test_sample_weight_is_a_weight_column():
    table, weights = mixed(), np.random.default_rng(0).gamma(2, 0.5, 400)
    X, y = table.drop(columns="y"), table["y"]
    given = BayesNetClassifier("tan").fit(X, y, sample_weight=weights).predict_proba(X)
    named = BayesNetClassifier("tan", weight="w").fit(X.assign(w=weights), y).predict_proba(X)
    np.testing.assert_array_equal(given, named)
    assert not np.allclose(given, BayesNetClassifier("tan").fit(X, y).predict_proba(X), atol=0.01)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"weight": "noise"}, "'noise' is negative in"),
        ({"weight": "weight"}, "'weight' is empty in"),
        ({"weight": "ward"}, "ward"),
        ({"weight": "y"}, "cannot also be the weight"),
        ({"weight": "visit"}, "not a column"),
        ({"half_life": 3}, "needs evaluation.time"),
        ({"evaluation": {"time": "weight"}}, "has no date or number"),
    ],
)
def test_unfit_weights_and_times_are_refused(fields, message):
    with pytest.raises(BnserveError, match=message):
        trained(mixed(), "tan", **fields)


@pytest.mark.parametrize("grouped", [False, True])
def test_folds_in_time_learn_only_from_the_past_and_from_other_groups(grouped):
    random = np.random.default_rng(0)
    groups = random.integers(60, size=500) if grouped else None
    rows = Rows(np.arange(500), None, groups, random.integers(40, size=500).astype(float))
    folds = plan_folds(Evaluation(time="t"), rows, random.integers(2, size=500), random)
    assert folds.count == 5
    for fold in range(folds.count):
        past, future = folds.split(fold)
        assert past.times.max() < future.times.min()
        assert not grouped or set(past.groups).isdisjoint(future.groups)


def test_a_half_life_follows_a_relation_that_turns_round():
    random = np.random.default_rng(0)
    day, x = np.arange(1000), random.random(1000) < 0.5
    y = x ^ (day >= 700) ^ (random.random(1000) < 0.1)
    table = pd.DataFrame({"when": pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D"), "x": x, "y": y})
    asked = {"time": "when", "holdout": 0.1}
    plain, fading = (trained(table, "tan", evaluation=asked, **more) for more in ({}, {"half_life": 40}))
    assert plain.model.features == ("x",)
    assert plain.scores.metrics["accuracy"] < 0.2 < 0.8 < fading.scores.metrics["accuracy"]


def test_the_design_effect_is_the_size_of_a_group_only_if_both_columns_repeat():
    rows = np.arange(3000)
    (free, labels), groups = np.random.default_rng(0).integers(3, size=(2, 3000)), rows // 3
    cases = {(0, 0): 1, (1, 0): 1, (0, 1): 1, (1, 1): 3}
    for (feature_repeats, class_repeats), expected in cases.items():
        feature, own = free[groups] if feature_repeats else free, labels[groups] if class_repeats else labels
        assert design_effect([feature], own, rows, groups, np.ones(3000)) == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize("learner", ["bayes_n", "bayesian_search"])
def test_ten_visits_of_each_patient_prove_no_more_than_one(learner):
    patients = words(**dict(zip("abcdy", np.random.default_rng(0).integers(3, size=(5, 100)), strict=True)))
    visits = patients.loc[patients.index.repeat(10)].reset_index(names="patient")
    options = {"min_gain": 0} if learner == "bayes_n" else {}
    assert trained(visits, learner, options, evaluation=APART | {"group": "patient"}).model.arcs == []
    assert trained(visits.drop(columns="patient"), learner, options, evaluation=APART).model.arcs


def test_a_measurement_that_others_follow_is_no_id():
    table = pd.read_csv(data_path("wider", "kc1.csv"))
    assert "repeated_id" not in codes_of(trained(table, "naive_bayes", target=table.columns[-1]))


def test_a_caller_can_bound_the_width_of_a_search():
    data, options = states_of(tangled(1, columns=12, rows=3000)), bayesian_search.BayesianSearchOptions()
    assert not is_narrow(data, bayesian_search.learn(data, options, Control()).graphs[0], 100)
    assert is_narrow(data, bayesian_search.learn(data, options, Control(), 100).graphs[0], 100)


@pytest.fixture(scope="module")
def patients():
    table = pd.read_csv(data_path("cases", "framingham.csv")).rename(columns={"TenYearCHD": "y"})
    table = table.sample(frac=1, random_state=0).reset_index(drop=True)
    return table[:2000], table[2000:]


def true_auc(result, new):
    return roc_auc_score(new["y"], posteriors(result, new)[:, 1])


@pytest.mark.parametrize("learner", ["ensemble", "tan"])
@pytest.mark.parametrize(("name", "prefix"), [("patient_id", None), ("who", "p")])
def test_a_repeated_id_groups_the_rows(patients, learner, name, prefix):
    known, new = patients
    visits, random = known.loc[known.index.repeat(3)], np.random.default_rng(0)
    for column in ("totChol", "sysBP", "diaBP", "BMI", "heartRate", "glucose"):
        visits[column] = visits[column] + random.normal(0, 0.05 * known[column].std(), len(visits))
    visits[name] = visits.index if prefix is None else prefix + visits.index.astype(str)
    result = trained(visits.sample(frac=1, random_state=0), learner, evaluation={})
    assert "repeated_id" in codes_of(result)
    assert name not in result.model.features
    assert result.scores.metrics["auc"] == pytest.approx(true_auc(result, new), abs=0.04)


@pytest.mark.parametrize("learner", ["kdb", "ensemble"])
def test_copies_add_no_evidence(patients, learner):
    known, new = patients
    once, twice = (trained(table, learner) for table in (known, pd.concat([known, known])))
    assert "copies" in codes_of(twice)
    assert true_auc(twice, new) == pytest.approx(true_auc(once, new), abs=0.005)


@pytest.mark.parametrize("columns", [3, 8, 14])
def test_rows_that_are_equal_by_chance_all_count(columns):
    assert "copies" not in codes_of(trained(tangled(0, columns, rows=5000), "tan", target="v0"))
