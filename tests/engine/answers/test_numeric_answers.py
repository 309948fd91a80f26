"""Every question about a number, on networks that are small enough to work out by hand."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bnserve import BayesNet, BnserveError, learn_network, read_network
from bnserve.core.model import Model, check_model
from bnserve.core.network import Network, Variable, bin_names
from tests.engine import tables

# The days in hospital are none, from 1 to 5, or from 6 to 30.
DAYS = np.array([[0, 0, 0], [1, 2, 5], [6, 10, 30.0]])
BY_WARD = np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])
FEVER = np.array([[0.9, 0.1], [0.6, 0.4], [0.3, 0.7]])
JOINT = 0.5 * BY_WARD[:, :, np.newaxis] * FEVER  # [ward, days, fever]


@pytest.fixture(scope="module")
def stays():
    variables = (
        Variable("ward", ("day", "acute")),
        Variable("days", bin_names((0.5, 5.5)), (0.5, 5.5)),
        Variable("fever", ("no", "yes")),
    )
    network = Network(variables, ((), (0,), (1,)), (np.full(2, 0.5), BY_WARD, FEVER))
    model = replace(Model.of_network(network, "days"), bin_values={"days": DAYS}, numeric_target=True)
    check_model(model)
    return BayesNet(model)


def mean(ward=slice(None), fever=slice(None)):
    chances = np.moveaxis(JOINT, 1, 0)[:, ward, fever].reshape(3, -1).sum(axis=1)
    return chances @ DAYS[:, 1] / chances.sum()


def test_a_prediction_has_the_mean_quantiles_and_chances(stays):
    rows = [{"ward": "day"}, {"ward": "acute", "fever": "yes"}, {}]
    found = stays.predict(rows, quantiles=[0.5, 0.9], above=[0, 5])
    assert found.mean == pytest.approx([mean(0), mean(1, 1), mean()])
    assert found.quantiles[0] == pytest.approx([0, 5])
    assert found.above[0] == pytest.approx([0.4, 0.1])
    assert list(found.amounts.columns()) == ["mean", "quantile_0.5", "quantile_0.9", "above_0", "above_5"]
    assert stays.predict([]).quantiles.shape == (0, 3)


def test_a_long_table_gets_the_answers_of_its_rows(stays):
    table = pd.DataFrame({"ward": pd.Categorical.from_codes(np.arange(400_000) % 2, ["day", "acute"])})
    found, first = stays.predict(table, above=3), stays.predict(table[:2], above=3)
    for name, column in found.amounts.columns().items():
        assert (column.reshape(-1, 2) == first.amounts.columns()[name]).all()


@pytest.mark.parametrize("option", [{"costs": {}}, {"class_prior": {}}, {"interval": 0.9}])
def test_an_option_for_classes_is_refused(stays, option):
    with pytest.raises(BnserveError, match=f"`{next(iter(option))}` is for classes, but 'days' is a number"):
        stays.predict([{}], **option)


def test_a_class_has_no_quantiles(stays):
    with pytest.raises(BnserveError, match="`above` is for a numeric target"):
        BayesNet(stays.model.with_target("ward")).predict([{}], above=1)
    with pytest.raises(BnserveError, match="for numeric nodes"):
        stays.query(targets=["ward"], quantiles=[0.5])


def test_a_query_agrees_with_predict(stays):
    found = stays.predict([{"fever": "yes"}], above=7)
    one, (observed, batched) = (
        stays.query({"fever": "yes"}, above=7),
        stays.query_batch([{"evidence": {"days": 3}}, {"evidence": {"fever": "yes"}}], above=7),
    )
    for answer in (one, batched):
        assert answer.means == pytest.approx({"days": found.mean[0]})
        assert answer.quantiles["days"] == pytest.approx(found.amounts.by_level()[0])
        assert answer.above["days"] == pytest.approx({7: found.above[0, 0]})
    assert observed.means == {}


def test_an_effect_is_a_difference_of_means(stays):
    effect = stays.effect("ward", "days", above=5)
    assert effect.means == pytest.approx({"day": 1.6, "acute": 6.6})
    assert effect.mean_differences == pytest.approx({"day": 0, "acute": 5})
    assert effect.above["acute"] == pytest.approx({5: 0.6})
    idle = stays.effect("fever", "days")
    assert idle.mean_differences["yes"] == pytest.approx(0)
    assert idle.observed_means["yes"] == pytest.approx(mean(fever=1))


def test_contributions_are_in_the_units_of_the_target(stays):
    row = {"ward": "acute", "fever": "no"}
    why = stays.explain(row)
    ward, fever = why.weights
    assert (why.mean, why.prior_mean) == pytest.approx((mean(1, 0), mean()))
    assert ward.contribution == pytest.approx((mean(1) - mean() + mean(1, 0) - mean(fever=0)) / 2)
    assert ward.contribution + fever.contribution == pytest.approx(why.mean - why.prior_mean)
    assert (fever.mean_without, fever.weight) == pytest.approx((mean(1), mean(1, 0) - mean(1)))
    assert stays.predict([row], reasons=1).reasons[0] == [("ward", "acute", pytest.approx(ward.contribution))]
    with pytest.raises(BnserveError, match="`label` is for classes"):
        stays.explain(row, label="long")


def test_a_test_is_worth_the_error_that_it_takes_away(stays):
    drawn = stays.sample(200_000, numbers=True)
    advice = stays.next_test({}, costs={"ward": 10, "fever": 1})
    assert advice.error == pytest.approx(drawn["days"].std(), rel=0.01)
    assert [test.feature for test in advice.tests] == ["fever", "ward"]
    for test in advice.tests:
        means = drawn.groupby(test.feature, observed=True)["days"].transform("mean")
        assert test.error == pytest.approx((drawn["days"] - means).std(), rel=0.01)
    assert advice.tests[0].outcomes[1].mean == pytest.approx(mean(fever=1))


def test_sampled_numbers_lie_in_the_sampled_bins():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"price": random.exponential(size=600), "visits": random.poisson(9, 600)})
    table["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 90, 600), "D")
    net = learn_network(table)
    bins, numbers = net.sample(3000), net.sample(3000, numbers=True)
    for variable in net.model.variables[:2]:
        assert (np.searchsorted(variable.cuts, numbers[variable.name]) == bins[variable.name].cat.codes).all()
        assert numbers[variable.name].mean() == pytest.approx(table[variable.name].mean(), rel=0.06)
    assert numbers["visits"].dtype == np.int64
    assert pd.to_datetime(numbers["day"], format="ISO8601").between("2020-01-01", "2020-03-31").all()
    assert set(net.sample(5, {"price": "1.25"}, numbers=True)["price"]) == {1.25}


def test_states_that_are_named_by_numbers_have_a_mean(tmp_path):
    path = tmp_path / "dose.bif"
    path.write_text(
        "network n {} variable dose { type discrete [ 3 ] { 20, 0, 5 }; } "
        "probability ( dose ) { table 0.2, 0.5, 0.3; }"
    )
    net = read_network(path)
    answer = net.query(quantiles=[0.2, 0.6, 0.9], above=[0])
    assert answer.means == pytest.approx({"dose": 5.5})
    assert (answer.quantiles["dose"], answer.above["dose"]) == ({0.2: 0, 0.6: 5, 0.9: 20}, {0: 0.5})
    assert net.sample(50, numbers=True)["dose"].tolist() == net.sample(50)["dose"].astype(int).tolist()


def test_the_default_model_answers_each_question_as_it_predicts():
    table = tables.stays(1500, 0)
    net, row = learn_network(table, "ensemble", target="days"), {"age": 70, "ward": "acute"}
    found = net.predict([row, {"age": 70}, {}], reasons=2)
    assert net.query({"age": 70}).means["days"] == pytest.approx(found.mean[1])
    assert net.sample(20_000, row, numbers=True)["days"].mean() == pytest.approx(found.mean[0], rel=0.01)
    assert net.impute([{**row, "days": None}])["days"][0] == pytest.approx(found.quantiles[0, 1], rel=0.01)

    shares = {one.feature: one.contribution for one in net.explain(row).weights}
    assert sum(shares.values()) == pytest.approx(found.mean[0] - found.mean[2])
    assert {one.feature: one.contribution for one in found.reasons[0]} == pytest.approx(shares)

    for test in net.next_test({}).tests:
        errors = net.predict(table[[test.feature]]).mean - table["days"]
        assert test.error == pytest.approx(errors.std(), rel=0.05)
    # Once the stay is known, the ward tells something of the age.
    before, after = (net.next_test(known, ["age"]).tests[0].information for known in ({}, {"days": 9}))
    assert after > before + 0.05
