import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

from bnserve import BayesNetClassifier, BayesNetRegressor, BnserveError, learn_network
from bnserve.errors import BnserveWarning
from tests.engine.tables import fit, paint_table, spiral


def unmet_checks(estimator):
    drawn = {"check_sample_weight_equivalence_on_dense_data": "It draws rows at random, as a forest does."}
    return drawn if estimator.learner == "auto" else {}


@parametrize_with_checks(
    [BayesNetClassifier(), BayesNetClassifier("tan"), BayesNetRegressor(), BayesNetRegressor("tan")],
    expected_failed_checks=unmet_checks,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "labels", [[10, 9], ["10", "9"], [True, False], [2.0, 1.0], pd.Categorical(["b", "a"])]
)
def test_labels_come_back_as_they_were_given(labels):
    y = pd.Series(labels).iloc[[0, 1] * 10].reset_index(drop=True)
    X = pd.DataFrame({"x": ["u", "v"] * 10})
    model = BayesNetClassifier("naive_bayes").fit(X, y)
    assert [(type(label), label) for label in model.predict(X).tolist()] == [
        (type(label), label) for label in y.tolist()
    ]
    assert model.classes_.tolist() == sorted(set(y))
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == model.predict(X)).all()


@pytest.mark.parametrize(
    "labels",
    [
        pd.to_datetime(["2021-03-01", "2020-01-01"]),
        pd.to_datetime(["2021-03-01 08:30", "2020-01-01 09:00"]).tz_localize("Europe/Paris"),
        pd.to_datetime(["2021-03-01", "2020-01-01"]).date,
        pd.to_timedelta([2, 1], "D"),
        pd.cut([15, 1], [0, 5, 20]),
        [" b", "a "],
        np.array([0.7, 0.1], np.float32),
        pd.array([2, 1], "Int64"),
    ],
)
def test_labels_that_are_not_plain_come_back_equal(labels):
    y = pd.Series(labels).iloc[[0, 1] * 10].reset_index(drop=True)
    X = pd.DataFrame({"x": ["u", "v"] * 10})
    model = BayesNetClassifier("naive_bayes").fit(X, y)
    assert list(model.predict(X)) == list(y)
    assert list(model.classes_) == sorted(set(y))
    assert model.score(X, y) == 1


def test_a_numeric_target_can_be_binned():
    X, y = pd.DataFrame({"x": ["u", "v"] * 10}), pd.Series([0.5, 70.5] * 10, name="cost") + np.arange(20)
    model = BayesNetClassifier("naive_bayes", columns={"cost": {"cuts": [50]}}).fit(X, y)
    assert model.predict(X[:2]).tolist() == ["(-inf, 50]", "(50, inf)"]
    assert (model.score(X, y), model.score(X, y + 100)) == (1, 0.5)


def test_score_reads_labels_as_fit_does():
    X, y = pd.DataFrame({"x": ["u", "v"] * 10}), [np.nan, "YES", *["no", "yes"] * 9]
    with pytest.warns(BnserveWarning, match="1 of the 20 rows have no 'class'"):
        model = BayesNetClassifier("naive_bayes").fit(X, y)
    assert (model.classes_.tolist(), model.score(X, y)) == (["no", "yes"], 1)
    assert model.score(X[:3], ["no", "new", None], sample_weight=[3, 1, 9]) == 0.75
    with pytest.raises(BnserveError, match="No row has a class"):
        model.score(X[:1], [None])


@pytest.mark.parametrize("names", [[7, 5], [7, "kind"], pd.MultiIndex.from_tuples([("a", "b"), ("a", "c")])])
def test_columns_need_not_be_named_by_text(names):
    table = spiral(0, 300)
    X = table[["b", "kind"]].set_axis(names, axis=1)
    model = BayesNetClassifier("tan", columns={names[0]: {"cuts": [0]}}).fit(X, table["y"])
    plain = fit(table[["b", "kind", "y"]], learner="tan", columns={"b": {"cuts": [0]}})
    assert model.selected_features_ == list(names)
    assert model.predict_proba(X[model.selected_features_[::-1]]) == pytest.approx(plain.predict_proba(table))


def test_rows_may_be_lists_tuples_or_dicts():
    table = spiral(0, 300)
    X, wanted = table.drop(columns="y"), fit(table, learner="tan").predict_proba(table)
    for rows in (X.to_numpy().tolist(), list(X.itertuples(index=False)), X.to_dict("records")):
        assert BayesNetClassifier("tan").fit(rows, table["y"]).predict_proba(rows) == pytest.approx(wanted)


def test_what_is_no_table_is_named():
    table = paint_table()
    with pytest.raises(BnserveError, match="repeats the column 'colour'"):
        fit(table[["colour", "colour", "y"]])
    with pytest.raises(BnserveError, match="no columns"):
        fit(table[["y"]])
    with pytest.raises(BnserveError, match="must be a DataFrame"):
        learn_network("paint.csv")
    with pytest.raises(BnserveError, match="must be a BayesNet"):
        learn_network(table, "expert", network="paint.bif")


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_frames_match_by_name_and_arrays_by_position():
    table = spiral(0, 300)
    X, model = table.drop(columns="y"), fit(table, learner="tan")
    wanted = model.predict_proba(X)
    assert (model.predict_proba(X.iloc[:, ::-1]) == wanted).all()
    assert (model.predict_proba(X.to_numpy()) == wanted).all()
    with pytest.warns(BnserveWarning, match="absent"):
        assert (model.predict_proba(X.drop(columns="a")) == model.predict_proba(X.assign(a=np.nan))).all()
    with pytest.raises(ValueError, match="3 features"):
        model.predict(X.to_numpy()[:, :3])


def test_labels_pair_with_rows_by_position_not_by_index():
    table = spiral(0, 300)
    shuffled_index = table["y"].set_axis(np.random.default_rng(0).permutation(300))
    model = BayesNetClassifier("tan").fit(table.drop(columns="y"), shuffled_index)
    assert (model.predict_proba(table) == fit(table, learner="tan").predict_proba(table)).all()


def test_it_can_be_searched_over_and_pickled():
    table = spiral(0, 400)
    X = table.drop(columns="y")
    search = GridSearchCV(BayesNetClassifier(), {"learner": ["naive_bayes", "ensemble"]}, cv=3).fit(
        X, table["y"]
    )
    assert search.best_params_ == {"learner": "ensemble"}
    assert (pickle.loads(pickle.dumps(search)).predict_proba(X) == search.predict_proba(X)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learner": "tann"}, "Unknown learner 'tann'. Did you mean 'tan'"),
        ({"learner": "tan", "options": {"smothing": 1}}, "'smothing'. Did you mean 'smoothing'"),
        ({"learner": "kdb", "options": {"k": 1.5}}, "'k': Not a valid integer"),
        ({"learner": "tan", "options": {"smoothing": 0}}, "'smoothing'"),
        ({"columns": {"color": {"kind": "ignored"}}}, "'color'.*'colour'"),
        ({"columns": {"colour": "ignored"}}, "'columns.colour': Give an object, with any of the fields kind"),
        ({"evaluation": {"test": 1}}, "'evaluation.test': Unknown field. Choose from folds"),
        ({"learner": "expert", "options": {"arcs": [{"from": "y"}]}}, "'arcs.0': Give a pair"),
        ({"evaluation": {"folds": 1}}, "at least 2 folds"),
        ({"evaluation": {"folds": 3, "holdout": 0.2}}, "folds and holdout"),
        ({"sensitivity": 0.9}, "go together"),
        ({"positive_class": "maybe", "sensitivity": 0.9}, "'maybe'"),
        ({"options": {"candidates": ["expert"]}}, "cannot be a candidate"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(BnserveError, match=message):
        fit(paint_table(), **settings)
