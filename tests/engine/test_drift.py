"""Drift of a table: what is counted, what is found, and what is left alone."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from bnserve import BayesNet, BnserveError, learn_network
from bnserve.core.reference import ABOVE, EMPTY, NEW
from bnserve.formats.stored import dump_model, load_model
from bnserve.monitoring.tally import answers_of
from bnserve.monitoring.two_samples import distances, p_values
from tests.customers import customers
from tests.engine.tables import stays


@pytest.fixture(scope="module", params=["ensemble", "naive_bayes"])
def net(request):
    trained = learn_network(customers(3000, 0), target="left", learner=request.param, seed=0)
    return BayesNet(load_model(dump_model(trained.model)))


@pytest.mark.parametrize("rows", [30, 200, 2000, 50_000])
def test_rows_like_those_of_training_raise_no_alarm(net, rows):
    reports = [net.drift(customers(rows, seed)) for seed in range(1, 4)]
    assert [(one.rows, one.drifted, one.features, one.relations) for one in reports] == [
        (rows, False, {}, [])
    ] * 3


@pytest.mark.parametrize(
    ("name", "spoil", "change"),
    [
        ("tenure", lambda cells: cells * 30, "out_of_range"),
        ("tenure", lambda cells: cells + cells.std(), "higher"),
        ("fee", lambda cells: cells - cells.std(), "lower"),
        ("fee", lambda cells: cells.mask(cells.index % 5 == 0), "gaps"),
        ("plan", lambda cells: cells.replace("plus", "Plus+"), "unseen"),
        ("plan", lambda cells: cells.replace("plus", "basic"), "shares"),
    ],
)
def test_a_changed_column_is_named_alone_with_how_it_changed(net, name, spoil, change):
    window = customers(1000, 1)
    report = net.drift(window.assign(**{name: spoil(window[name])}))
    assert report.drifted
    assert {name: one.change for name, one in report.features.items()} == {name: change}
    shares = report.features[name].shares
    assert (sum(shares.before), sum(shares.after)) == pytest.approx((1, 1))
    assert len(set(shares.labels)) == len(shares.before) == len(shares.after)


def test_a_shuffled_column_is_found_by_its_relations(net):
    window = customers(1000, 1)
    report = net.drift(window.assign(fee=window["fee"].sample(frac=1, random_state=0).to_numpy()))
    assert {name: one.change for name, one in report.features.items()} == {"fee": "relation"}
    assert report.features["fee"].distance < 0.1
    assert "may be far lower" in report.warnings[0]
    assert all("fee" in relation.features for relation in report.relations)
    assert np.sum(report.relations[0].after) == pytest.approx(1)


def test_an_absent_column_counts_as_gaps(net):
    report = net.drift(customers(500, 1).drop(columns="fee"))
    assert (list(report.features), report.features["fee"].gaps) == (["fee"], 1)
    assert "absent" in report.warnings[0]


@pytest.mark.parametrize("net", ["ensemble"], indirect=True)  # naive Bayes is not calibrated on each part
def test_expected_accuracy_follows_a_shift_of_the_inputs(net):
    rows = customers(20_000, 1)
    accuracies = []
    for window in (rows[rows["tenure"] < 20], rows[rows["tenure"] > 35]):
        predicted = np.array(net.model.labels)[net.predict(window).choices]
        accuracies.append((predicted == window["left"]).mean())
        assert net.drift(window).expected_accuracy == pytest.approx(accuracies[-1], abs=0.04)
    assert abs(accuracies[0] - accuracies[1]) > 0.1


def test_a_long_table_has_the_accuracy_of_its_parts(net):
    rows = customers(60_000, 1).sort_values("tenure")
    halves = [net.drift(half).expected_accuracy for half in (rows[:30_000], rows[30_000:])]
    assert net.drift(rows).expected_accuracy == pytest.approx(np.mean(halves), abs=0.002)


def test_tallies_are_plain_counts_and_add_up(net):
    rows = customers(300, 1)
    rows.loc[:9, "fee"], rows.loc[10:14, "tenure"], rows.loc[15:17, "plan"] = np.nan, 1e6, "gold"
    tallier, reference, features = net.monitor.tallier, net.model.reference, net.model.features

    def count(some):
        found = net.predict(some)
        return tallier.count(found.readings, *answers_of([found]))

    assert count(rows[:7]) + count(rows[7:]) == pytest.approx(count(rows))
    tally = tallier.parts(count(rows))
    odd = [("fee", EMPTY), ("tenure", ABOVE), ("plan", NEW)]
    assert [tally.features[features.index(name), slot] for name, slot in odd] == [10, 5, 3]
    starts = np.cumsum([0, *(len(net.model.variables[net.model.index[name]].states) for name in features)])
    readings = net.predict(rows).readings
    for pair, table in zip(reference.pairs, tally.pairs, strict=True):
        slow = Counter(
            tuple(int(reference.groups[1, starts[at] + row[at]]) for at in pair)
            for row in readings.T
            if min(row[at] for at in pair) >= 0
        )
        assert {cell: count for cell, count in np.ndenumerate(table) if count} == slow


def test_the_two_sample_figures_match_scipy():
    before, after = np.array([[30.0, 50, 20, 0]]), np.array([[45.0, 40, 40, 0]])
    table = np.vstack([before, after])[:, :3]
    expected = chi2_contingency(table, lambda_="log-likelihood").pvalue
    assert p_values(before[np.newaxis], after[np.newaxis]) == pytest.approx([expected])
    assert distances(np.array([[1.0, 0], [2, 2]]), np.array([[0, 5.0], [3, 3]])) == pytest.approx(
        [1, 0], abs=1e-7
    )


def test_repeating_a_sample_does_not_make_its_empty_cells_a_change():
    before, after = np.array([[[70.0, 70, 2]]]), np.array([[[100_000.0, 100_000, 0]]])
    assert p_values(before, after) > 0.01


def test_a_model_without_counts_is_compared_with_its_tables(net):
    older, window = BayesNet(replace(net.model, reference=None)), customers(1000, 1)
    assert not older.drift(window).drifted
    report = older.drift(window.assign(tenure=window["tenure"] * 30))
    assert list(report.features) == ["tenure"]
    assert "no counts" in report.warnings[0]


def test_a_network_without_a_target_has_drift_but_no_accuracy():
    net, window = learn_network(customers(1000, 0)), customers(500, 1)
    report = net.drift(window.assign(fee=window["fee"] * 100))
    assert (list(report.features), report.expected_accuracy) == (["fee"], None)


def test_weights_shape_the_reference():
    counts = pd.DataFrame({"x": list("aabb"), "y": list("pqpq"), "n": [800, 100, 10, 90]})
    net = learn_network(counts, target="y", learner="naive_bayes", weight="n")
    assert not net.drift({"x": ["a"] * 900 + ["b"] * 100}).drifted
    assert net.drift({"x": ["a", "b"] * 500}).drifted


def test_bad_input_is_refused(net):
    with pytest.raises(BnserveError, match="no rows"):
        net.drift([])
    damaged = replace(net.model.reference, pairs=((0, 99), *net.model.reference.pairs[1:]))
    with pytest.raises(BnserveError, match="reference counts"):
        load_model(dump_model(replace(net.model, reference=damaged)))


@pytest.mark.parametrize("folds", [0, 3])
def test_the_expected_error_of_a_number_follows_the_rows(folds):
    net = learn_network(stays(2000, 0), target="days", learner="tan", evaluation={"folds": folds}, seed=0)
    later = stays(3000, 1)
    for rows in (later, later[later["ward"] == "acute"], later.assign(age=np.nan)):
        inputs = rows.drop(columns="days")
        report, error = net.drift(inputs), np.abs(net.predict(inputs).mean - rows["days"]).mean()
        assert (report.drifted, report.expected_accuracy) == (rows is not later, None)
        assert report.expected_error == pytest.approx(error, rel=0.15)
        assert (report.held_out_error is None, report.classes.before is None) == (not folds, not folds)
        assert len(report.classes.labels) == len(report.classes.after) <= 10
