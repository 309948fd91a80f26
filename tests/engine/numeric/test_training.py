"""A numeric target, from its cells to a model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bnserve import BayesNet, BayesNetClassifier, BayesNetRegressor, BnserveError, learn_network, read_table
from bnserve.core.column import Column
from bnserve.data.schema.coding import code_files
from bnserve.formats.stored import dump_model, load_model
from bnserve.learning.discretize.target_bins import Distribution
from bnserve.learning.learners.table import LEARNERS
from tests.engine.learning.tables import trained
from tests.engine.numeric.tables import regressor, stays

STAYS, AS_NUMBER = stays(), {"y": {"kind": "numeric"}}


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_predicts_a_measurement_as_a_number(learner):
    options = {"arcs": [["age", "y"], ["ward", "y"]]} if learner == "expert" else {}
    net, new = BayesNet(load_model(dump_model(trained(STAYS, learner, options).model))), stays(seed=1)
    assert np.abs(net.predict(new).mean - new["y"]).mean() < 0.7 * np.abs(new["y"] - new["y"].mean()).mean()
    assert net.predict([{}]).mean == pytest.approx(STAYS["y"].mean(), rel=0.06)


def test_few_values_are_classes_unless_columns_says_otherwise():
    table = STAYS.assign(y=STAYS["y"].round())
    as_classes = trained(table, "tan")
    assert not as_classes.model.numeric_target
    assert "numbers_as_classes" in [one.code for one in as_classes.warnings]
    assert trained(table, "tan", columns=AS_NUMBER).model.numeric_target
    assert not trained(STAYS, "tan", columns={"y": {"kind": "numeric", "cuts": [5]}}).model.numeric_target


@pytest.mark.parametrize(
    ("name", "values", "is_number"),
    [
        ("alcohol", 9 + np.arange(600) % 25 / 10, True),
        ("rent", 500 + 25 * (np.arange(600) % 100), True),
        ("stars", np.arange(600) % 10 / 2, False),
        ("icd_code", 250 + np.arange(600) % 25 / 10, False),
        ("speaker", np.arange(600) % 100, False),
        ("product", 1000 + 7 * (np.arange(600) % 25), False),
    ],
)
def test_repeated_amounts_are_told_from_labels(name, values, is_number):
    X, y = STAYS[["ward"]], pd.Series(values, name=name)
    assert learn_network(X.join(y), "naive_bayes", target=name).model.numeric_target == is_number
    as_classes = learn_network(X.join(y), "naive_bayes", target=name, columns={name: {"kind": "categorical"}})
    assert len(as_classes.model.labels) == y.nunique()
    assert BayesNetClassifier("naive_bayes").fit(X, y).classes_.tolist() == sorted(set(values))


def test_a_classifier_keeps_to_classes():
    X, y = STAYS.drop(columns="y"), STAYS["y"]
    with pytest.raises(BnserveError, match=r"continuous.*BayesNetRegressor"):
        BayesNetClassifier("tan").fit(X, y)
    model = BayesNetClassifier("tan", columns=AS_NUMBER).fit(X, y.round())
    assert (len(model.classes_), model.warnings_) == (y.round().nunique(), [])


@pytest.mark.parametrize("learner", ["tan", "auto"])
def test_counts_and_a_mass_at_zero_keep_their_frequencies(learner):
    random = np.random.default_rng(0)
    is_risky = random.random(3000) < 0.5
    claims = random.poisson(np.where(is_risky, 2.0, 0.3))
    amounts = np.where(claims > 0, random.lognormal(6, 1, 3000), 0)
    X, kinds = pd.DataFrame({"risky": is_risky}), pd.DataFrame({"risky": [False, True]})
    for y, limit in ((claims, 2), (amounts, 500)):
        model, by_kind = BayesNetRegressor(learner).fit(X, y), [y[~is_risky], y[is_risky]]
        assert model.predict(kinds) == pytest.approx([own.mean() for own in by_kind], rel=0.15)
        shares = [[np.mean(own > 0), np.mean(own > limit)] for own in by_kind]
        assert model.predict_above(kinds, [0, limit]) == pytest.approx(np.array(shares), abs=0.04)
        assert model.predict_quantiles(kinds, [0.05, 0.5])[0].tolist() == [0, 0]


def test_a_heavy_value_has_its_own_bin_and_a_tail_has_several():
    random = np.random.default_rng(0)
    values = np.concatenate([np.full(2000, 100.0), random.lognormal(4, 1.2, 4000)])
    distribution = Distribution.of(Column("y", "numeric"), values, None)
    cuts = distribution.cuts()
    assert [100, 100, 100] in distribution.bin_values(cuts).tolist()
    assert np.mean(values > cuts[-1]) < 0.5 / len(cuts)


def test_the_unit_of_the_target_changes_no_answer():
    usual = regressor(STAYS, evaluation={})
    for scale, shift in ((1e-9, 0), (1e15, 0), (1, -1e6)):
        other = regressor(STAYS.assign(y=STAYS["y"] * scale + shift), evaluation={})
        assert (other.predict(STAYS) - shift) / scale == pytest.approx(usual.predict(STAYS))
        assert other.metrics_["rmse_high"] / scale == pytest.approx(usual.metrics_["rmse_high"])


def test_a_weight_counts_as_so_many_rows():
    counts = np.where(STAYS["y"] > 10, 3, STAYS.index % 2)
    repeated = regressor(
        STAYS.loc[STAYS.index.repeat(counts)],
        evaluation={"copies": "apart", "folds": 0},
        options={"smoothing": 1},
    )
    weighted = regressor(STAYS, sample_weight=counts, options={"smoothing": 1})
    assert weighted.predict_quantiles(STAYS) == pytest.approx(repeated.predict_quantiles(STAYS))


@pytest.mark.parametrize("learner", ["tan", "auto"])
def test_a_half_life_follows_the_latest_level(learner):
    table = STAYS.assign(day=STAYS.index, y=STAYS["y"] + 20 * (STAYS.index >= 300))
    model = regressor(table, learner, half_life=40, evaluation={"time": "day", "folds": 0})
    assert model.predict([{}]) == pytest.approx(table["y"][500:].mean(), abs=2)


def test_a_refit_stays_a_number_and_keeps_the_earlier_values():
    old, new = STAYS, stays(200, 1).assign(y=lambda table: table["y"] * 3)
    base = learn_network(old, "tan", target="y")
    both = learn_network(new, "expert", network=base, target="y")
    assert both.model.target_variable == base.model.target_variable
    assert both.predict([{}]).mean == pytest.approx(pd.concat([old, new])["y"].mean(), rel=0.03)
    assert both.predict([{}], quantiles=[0, 1]).quantiles.tolist() == [[old["y"].min(), new["y"].max()]]
    load_model(dump_model(both.model))
    afresh = trained(new, "expert", {"prior_weight": 0}, base=base.model, evaluation={})
    assert BayesNet(afresh.model).predict([{}]).mean == pytest.approx(new["y"].mean(), rel=0.03)
    assert abs(afresh.scores.metrics["bias"]) < 2


def test_a_networks_node_is_refitted_as_a_number_on_request():
    base = learn_network(STAYS).model
    base = replace(base, columns=(), bin_values={}, reference=None)
    assert not trained(STAYS, "expert", base=base).model.numeric_target
    net = BayesNet(trained(STAYS, "expert", base=base, columns=AS_NUMBER).model)
    assert net.predict([{}]).mean == pytest.approx(STAYS["y"].mean(), rel=0.02)


def test_a_files_amounts_and_gap_codes_are_read_as_a_features_are(tmp_path):
    cells = [f'"${1000 + 7 * row:,}.50"' for row in range(40)]
    (path := tmp_path / "prices.csv").write_text(
        "x,y\n" + "".join(f"a,{cell}\n" for cell in [*cells, "", "-999"])
    )
    table = code_files([path], target="y")
    assert table.numbers["y"][:2].tolist() == [1000.5, 1007.5]
    assert np.isnan(table.numbers["y"][-2:]).all()
    assert learn_network(read_table(path), "tan", target="y").predict([{}]).mean == pytest.approx(1137)


def test_written_durations_are_seconds_unless_they_repeat():
    times = [f"{minutes // 60}:{minutes % 60:02}:30" for minutes in range(40, 80)]
    race = learn_network(pd.DataFrame({"ward": "a", "y": times}), "tan", target="y")
    assert race.predict([{}]).mean == pytest.approx(3600)
    slots = learn_network(pd.DataFrame({"ward": "a", "y": times * 5}), "tan", target="y")
    assert set(slots.model.labels) == set(times)


def spoilt(cell):
    return STAYS["y"].astype(object if isinstance(cell, str) else float).mask(STAYS.index == 6, cell)


@pytest.mark.parametrize(
    ("y", "settings", "message"),
    [
        (3.5, {"columns": AS_NUMBER}, "'y' is constant: it is 3.5"),
        (np.nan, {"columns": AS_NUMBER}, "'y' is empty in every row"),
        (spoilt(np.inf), {}, "'y' is infinite in row 7"),
        (spoilt(-1e200), {}, r"'y' is beyond 1e\+60 in row 7"),
        (spoilt("long"), {}, "row 7 has the text 'long'"),
        (spoilt("long"), {"columns": AS_NUMBER}, "row 7: 'long' is not a number"),
        (pd.date_range("2020-01-01", periods=600), {}, "holds dates"),
        (STAYS["y"], {"costs": {"1": {"2": 5}}}, "is a number, so it takes no costs"),
        (STAYS["y"], {"positive_class": 1, "sensitivity": 0.9}, "no positive_class or sensitivity"),
        (STAYS["y"], {"options": {"metric": "accuracy"}}, "cannot be 'accuracy'.*'pinball_loss'"),
        (STAYS["ward"], {"options": {"metric": "rmse"}}, "is a class, so the metric cannot be 'rmse'"),
    ],
)
def test_what_makes_no_sense_is_refused_by_its_cause(y, settings, message):
    with pytest.raises(BnserveError, match=message):
        learn_network(STAYS.assign(y=y), "auto", target="y", **settings)


def test_a_regressor_takes_no_classes():
    with pytest.raises(BnserveError, match="BayesNetClassifier"):
        regressor(STAYS, columns={"y": {"cuts": [5]}})


@pytest.mark.parametrize("learner", ["tan", "auto"])
def test_a_target_that_is_constant_in_some_fold_is_still_evaluated(learner):
    model = regressor(STAYS[:30].assign(y=[5.0] + [0.0] * 29), learner, evaluation={})
    assert model.held_out_["mean"][0] == 0


@pytest.mark.parametrize("learner", ["tan", "ensemble"])
@pytest.mark.parametrize(("noise", "leaks"), [(0, True), (0.06, True), (0.25, False)])
def test_a_column_that_gives_the_number_away_is_named(learner, noise, leaks):
    bills = STAYS["y"] * 410.5 * np.random.default_rng(0).lognormal(0, noise, len(STAYS))
    warnings = regressor(STAYS.assign(bill=bills), learner).warnings_
    assert ["leakage: 'bill' alone" in each for each in warnings] == [True] * leaks


def test_a_table_of_counts_leaks_by_its_weights():
    table = pd.DataFrame({"band": list("aabb"), "y": [1.5, 7.5] * 2, "cases": [900, 2, 1, 700]})
    assert "leakage: 'band'" in regressor(table, weight="cases").warnings_[0]
    assert not regressor(table.assign(cases=[900, 200, 100, 700]), weight="cases").warnings_


def test_one_extreme_row_makes_no_leak():
    table = STAYS.assign(is_extreme=STAYS.index < 2, y=STAYS["y"].where(STAYS.index >= 2, 1e9))
    assert not regressor(table).warnings_


def test_auto_compares_by_pinball_loss_in_any_unit():
    options = {"candidates": ["naive_bayes", "tan"]}
    random = np.random.default_rng(0)
    a, b = random.integers(2, size=(2, 600))
    table = pd.DataFrame({"a": a, "b": b, "y": (a ^ b) + random.normal(0, 0.1, 600)})
    for scale in (1e-6, 1e6):
        first, second = regressor(table.assign(y=table["y"] * scale), "auto", options).leaderboard_
        assert (first.learner, first.status) == ("tan", "chosen")
        assert second.scores.metrics["pinball_loss_difference"] > 0.1 * scale


def test_auto_fits_once_where_there_is_nothing_to_compare():
    stages = []
    result = trained(STAYS, "auto", on_progress=lambda stage, done: stages.append(stage))
    assert result.model.learner == "ensemble" and "evaluate" not in stages
    (line,) = result.leaderboard
    assert (line.learner, line.status) == ("ensemble", "chosen") and "ask for an evaluation" in line.note
    assert line.scores.metrics["parameters"] == result.model.free_parameters
    assert result.model.details["location_steps"] > 0
    assert len(trained(STAYS, "auto", {"single_network": True}).leaderboard) > 1
