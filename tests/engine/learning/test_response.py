"""The default model for a number, on tables whose true distributions are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from bnserve import BayesNet
from bnserve.core.model import Member, check_model
from bnserve.core.network import Network
from bnserve.errors import BnserveError
from bnserve.formats.interchange import export_model, import_model
from bnserve.formats.stored import dump_model, load_model
from bnserve.learning.learners.response import boosting
from tests.engine.learning.tables import trained

LEVELS = np.arange(0.05, 1, 0.1)
AS_NUMBER = {"y": {"kind": "numeric"}}


def fit(table, **settings):
    return BayesNet(trained(table, "ensemble", columns=AS_NUMBER, **settings).model)


def quantiles(net, table, levels=LEVELS):
    return net.predict(table.drop(columns="y"), quantiles=levels).amounts.quantiles


def pinball(truth, found):
    misses = np.asarray(truth)[:, np.newaxis] - found
    return np.maximum(LEVELS * misses, (LEVELS - 1) * misses).mean()


def cover(net, table):
    low, high = quantiles(net, table, [0.05, 0.95]).T
    return np.mean((low <= table["y"]) & (table["y"] <= high))


def stays(rows, seed):
    """A skewed number with an interaction, and a spread that depends on the ward. Its true law comes too."""
    rng = np.random.default_rng(seed)
    age, ward = rng.normal(size=rows), rng.integers(3, size=rows)
    frailty = 0.7 * age + 0.7 * rng.normal(size=rows)
    law = stats.lognorm(
        (0.15 + 0.2 * ward)[:, None], scale=np.exp(0.5 * frailty + 0.4 * (age > 0) * ward)[:, None]
    )
    columns = {"age": age, "frailty": frailty, "ward": np.array(list("abc"))[ward], "noise": rng.random(rows)}
    return pd.DataFrame(columns | {"y": law.rvs(random_state=rng)[:, 0]}), law


def hidden(table, share, seed=0):
    return table.mask((np.random.default_rng(seed).random(table.shape) < share) & (table.columns != "y"))


@pytest.fixture(scope="module")
def table():
    return stays(3000, 0)[0]


@pytest.fixture(scope="module")
def net(table):
    return fit(table)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_it_comes_near_the_true_distribution(table, gaps):
    new, law = stays(4000, 1)
    net = fit(hidden(table, gaps))
    assert pinball(new["y"], quantiles(net, new)) < (1.04 + gaps / 4) * pinball(new["y"], law.ppf(LEVELS))


@pytest.mark.parametrize("share", [0, 0.3, 0.7])
def test_intervals_cover_what_they_say_in_each_ward(net, share):
    new = stays(6000, 2)[0]
    assert cover(net, hidden(new, share)) == pytest.approx(0.9, abs=0.02)
    for _, rows in hidden(new, share).groupby("ward"):
        assert cover(net, rows) == pytest.approx(0.9, abs=0.055)


def test_the_interval_widens_as_evidence_thins_until_it_is_the_tables(net, table):
    new = stays(1000, 3)[0]
    widths = [np.diff(quantiles(net, hidden(new, share), [0.05, 0.95])).mean() for share in (0, 0.3, 0.6, 1)]
    assert widths == sorted(widths)
    nothing = net.predict([{}], quantiles=LEVELS).amounts
    assert nothing.quantiles[0] == pytest.approx(table["y"].quantile(LEVELS), rel=0.01)
    assert nothing.mean[0] == pytest.approx(table["y"].mean(), rel=0.005)


def test_one_known_feature_gives_the_tables_own_frequencies(net, table):
    for ward, rows in table.groupby("ward"):
        found = net.predict([{"ward": ward}], above=[1, 2]).amounts
        assert found.above[0] == pytest.approx([(rows["y"] > limit).mean() for limit in (1, 2)], abs=0.05)


def test_a_query_agrees_with_predict_and_runs_back_from_the_target(net):
    row = {"age": 1.0, "ward": "c"}
    assert net.query(row, targets=["y"]).means["y"] == pytest.approx(net.predict([row]).amounts.mean[0])
    assert net.query({"y": 9.0}, targets=["ward"]).posteriors["ward"]["c"] > 0.6


def test_a_mass_at_zero_keeps_its_chance():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=3000)
    loss = rng.gamma(2, 500, 3000) * (rng.random(3000) < special.expit(1.5 * risk - 1))
    found = fit(pd.DataFrame({"risk": risk, "y": loss})).predict([{"risk": -1}, {"risk": 1}], above=0).amounts
    assert found.above[:, 0] == pytest.approx(special.expit([-2.5, 0.5]), abs=0.07)
    assert found.mean == pytest.approx(1000 * special.expit([-2.5, 0.5]), abs=75)
    assert found.quantiles[0, :2].tolist() == [0, 0]


def test_each_of_hundreds_of_categories_gets_its_own_effect():
    rng = np.random.default_rng(0)
    effects, codes = rng.normal(size=200), rng.integers(200, size=6000)
    table = pd.DataFrame(
        {"code": [f"k{code}" for code in codes], "y": effects[codes] + rng.normal(size=6000)}
    )
    net = BayesNet(trained(table[:4000], "ensemble", columns={"code": {"pool": False}}).model)
    means = net.predict(table[4000:]).amounts.mean
    assert np.std(means - effects[codes[4000:]]) < 0.3
    assert cover(net, table[4000:]) == pytest.approx(0.9, abs=0.03)


def test_many_features_of_noise_do_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1200, 400))).add_prefix("x").assign(y=rng.normal(size=1200))
    assert cover(fit(table[:200]), table[200:]) > 0.85


def test_rows_of_one_group_are_not_predicted_from_each_other():
    rng = np.random.default_rng(0)
    patients = pd.DataFrame(rng.normal(size=(1150, 4)), columns=[*"abc", "y"]).assign(patient=range(1150))
    visits = patients[:150].loc[np.repeat(range(150), 8)].reset_index(drop=True)
    visits[[*"abc", "y"]] += rng.normal(0, 0.01, (len(visits), 4))
    assert cover(fit(visits, evaluation={"folds": 0, "group": "patient"}), patients[150:]) > 0.84


@pytest.mark.parametrize("unit", [0.001, 1.5])
def test_weights_count_whatever_their_unit(unit):
    rng = np.random.default_rng(0)
    dose, is_light = rng.normal(size=2000), rng.random(2000) < 0.5
    table = pd.DataFrame({"dose": dose, "y": np.where(is_light, -dose, dose) + rng.normal(size=2000)})
    net = fit(table.assign(w=unit * np.where(is_light, 0.1, 0.9)), weight="w")
    assert net.predict([{"dose": -1}, {"dose": 1}]).amounts.mean == pytest.approx([-0.8, 0.8], abs=0.2)


@pytest.mark.parametrize("outlier", [1e9, -1e50])
def test_one_outlier_leaves_the_other_rows_answers_alone(table, net, outlier):
    new = stays(1000, 4)[0]
    spoilt = fit(table.assign(y=table["y"].mask(table.index == 0, outlier)))
    assert pinball(new["y"], quantiles(spoilt, new)) < 1.05 * pinball(new["y"], quantiles(net, new))


@pytest.mark.parametrize("rows", [2, 3, 7, 30])
@pytest.mark.parametrize("values", [2, 1000])
def test_a_tiny_table_gives_a_sound_model(rows, values):
    table = stays(rows, 0)[0].assign(y=np.arange(rows) % values * 1.0)
    net = fit(hidden(table, 0.2).assign(age=table["age"]))
    check_model(net.model)
    found = quantiles(net, table)
    assert 0 <= found.min() <= found.max() <= table["y"].max()


def test_a_number_without_noise_is_learnt_exactly():
    grid = pd.DataFrame([(a, b) for a in "pqrs" for b in range(5)] * 20, columns=["a", "b"])
    grid["y"] = grid["a"].map({"p": 1, "q": 7, "r": 3, "s": 20}) * (1.5 + grid["b"])
    assert quantiles(fit(grid), grid, [0.5])[:, 0] == pytest.approx(grid["y"])


def test_the_model_is_the_same_on_any_number_of_threads_and_when_stored(table, net):
    assert dump_model(fit(table, threads=2).model) == dump_model(net.model)
    rows = hidden(table[:50], 0.3)
    for model in (load_model(dump_model(net.model)), import_model(export_model(net.model, "json")[0])[0]):
        assert np.array_equal(quantiles(BayesNet(model), rows), quantiles(net, rows))


def test_a_format_of_one_network_gets_the_backbone_and_a_warning(net):
    data, warnings = export_model(net.model, "xdsl")
    assert "one_member" in [one.code for one in warnings]
    assert set(import_model(data)[0].arcs) == set(net.model.arcs)


def test_options_for_classes_are_refused(table):
    with pytest.raises(BnserveError, match="With a numeric target it takes none"):
        trained(table, "ensemble", {"members": 4})


def first_surface(**changes):
    return lambda one: replace(one, surfaces=(replace(one.surfaces[0], **{
        name: change(getattr(one.surfaces[0], name)) for name, change in changes.items()
    }),))  # fmt: skip


@pytest.mark.parametrize(
    "spoil",
    [
        lambda one: replace(one, features=one.features[::-1]),
        lambda one: replace(one, features=(*one.features, "other")),
        lambda one: replace(one, thresholds=one.thresholds[1:]),
        lambda one: replace(one, thresholds=-one.thresholds),
        lambda one: replace(one, surfaces=()),
        lambda one: replace(one, calibrations=one.calibrations[1:]),
        lambda one: replace(one, calibrations=()),
        lambda one: replace(
            one, density=replace(one.density, scores=dict(reversed(one.density.scores.items())))
        ),
        lambda one: replace(one, density=replace(one.density, scales=-one.density.scales)),
        lambda one: replace(one, density=replace(one.density, scales=one.density.scales[:1])),
        first_surface(effects=lambda values: values[1:]),
        first_surface(ranks=lambda values: values + 200),
        first_surface(location=lambda steps: replace(steps, cuts=steps.cuts * (0, 1) + (4, 0))),
        first_surface(location=lambda steps: replace(steps, cuts=steps.cuts.ravel())),
        first_surface(spread=lambda steps: replace(steps, tables=steps.tables[:, 1:])),
        first_surface(location=lambda steps: replace(steps, cuts=np.array(1.0))),
        first_surface(spread=lambda steps: replace(steps, tables=np.array(1.0))),
        first_surface(spread=lambda steps: replace(steps, cuts=steps.cuts * np.nan)),
        first_surface(location=lambda steps: replace(steps, tables=steps.tables + 1e308)),
        first_surface(effects=lambda values: values * 1e300),
        lambda one: replace(one, density=replace(one.density, means=one.density.means * 1e300)),
        lambda one: replace(one, density=replace(one.density, weights=one.density.weights * 1e-300)),
        lambda one: replace(one, density=replace(one.density, degrees_of_freedom=1e-320)),
    ],
)
def test_an_unsound_response_is_refused(net, spoil):
    pooling = replace(net.model.pooling, response=spoil(net.model.response))
    with pytest.raises(BnserveError, match="response does not fit"):
        load_model(dump_model(replace(net.model, pooling=pooling)))


def test_a_network_without_the_target_is_refused(net):
    ward = net.model.variables[net.model.index["ward"]]
    alone = Member(Network((ward,), ((),), (np.full(3, 1 / 3),)))
    with pytest.raises(BnserveError, match="response does not fit"):
        check_model(replace(net.model, members=(alone,)))


@pytest.mark.parametrize("aim", [boosting.LOCATION, boosting.SPREAD])
def test_slopes_are_those_of_the_chance_of_the_bin(aim):
    rng = np.random.default_rng(0)
    bounds, state = (
        np.sort(rng.normal(size=(2, 50)), axis=0),
        np.array([rng.normal(size=50), np.full(50, -0.5)]),
    )

    def logs(state):
        return np.log(np.diff(stats.logistic(state[0], np.exp(state[1])).cdf(bounds), axis=0)[0])

    nudge, slopes = 1e-6 * np.eye(2)[int(aim.is_spread), :, np.newaxis], np.empty(50)
    information = 1.43 if aim.is_spread else 1 / (3 * np.exp(-0.5) ** 2)
    boosting._fill_slopes(bounds, state, aim.is_spread, slopes)
    expected = (logs(state + nudge) - logs(state - nudge)) / 2e-6 / information
    assert slopes == pytest.approx(expected, abs=1e-5 if aim.is_spread else 0.05)
    assert boosting.log_loss(bounds, state[0], -0.5, np.ones(50)) == pytest.approx(
        -logs(state).mean(), abs=1e-4
    )


@pytest.mark.parametrize("seed", range(5))
def test_each_level_takes_the_cut_that_explains_most(seed):
    rng = np.random.default_rng(seed)
    ranks, slopes, weights = (
        rng.integers(9, size=(4, 80), dtype=np.uint8),
        rng.normal(size=80),
        rng.random(80),
    )
    cuts, cells, tops = np.zeros((3, 2), np.int64), np.zeros(80, int), ranks.max(axis=1).astype(np.int64)
    boosting._choose_cuts(ranks, tops, slopes, weights, 11, 80, np.arange(4), rng.random(4), 2.0, cuts)

    def gain(cells):
        return (np.bincount(cells, weights * slopes) ** 2 / (np.bincount(cells, weights) + 2)).sum()

    for feature, cut in cuts:
        best = max(gain(2 * cells + (own > at)) for own in ranks for at in range(own.max()))
        cells = 2 * cells + (ranks[feature] > cut)
        assert gain(cells) == pytest.approx(best)


@pytest.mark.parametrize("trend", [0, 20])
def test_a_target_that_leaves_its_range_with_time_gets_a_warning(table, trend):
    dated = table[:600].assign(day=range(600), y=lambda rows: rows["y"] + trend * rows["day"] / 100)
    warnings = trained(dated, "ensemble", evaluation={"time": "day"}).warnings
    assert ("low_cover" in [one.code for one in warnings]) == (trend > 0)
