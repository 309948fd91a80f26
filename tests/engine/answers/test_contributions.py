from itertools import permutations

import numpy as np
import pytest
from pytest import approx
from scipy.special import logit

from bnserve import BayesNet, BnserveError
from bnserve.core.model import Model
from bnserve.inference import rarity
from bnserve.inference.contributions import CERTAIN_LOG_ODDS, against_the_rest
from bnserve.inference.questions import explanation
from tests.engine.inference.enumeration import posterior
from tests.engine.inference.networks import lamp, plain_variables, random_ensemble, with_random_tables


def shapley_values(model, row, label):
    """Walk every order of the features."""
    odds, totals, orders = {}, dict.fromkeys(row, 0.0), list(permutations(row))
    for order in orders:
        steps = [frozenset(order[:count]) for count in range(len(row) + 1)]
        for known in set(steps) - odds.keys():
            odds[known] = logit(posterior(model, "v0", {name: row[name] for name in known})[label])
        for name, change in zip(order, np.diff([odds[known] for known in steps]), strict=True):
            totals[name] += change / len(orders)
    return totals


def classifier(features, classes=2, chained=True, seed=0):
    parents = [(), *((0, node - 1) if chained and node > 1 else (0,) for node in range(1, features + 1))]
    variables = plain_variables([classes] + [3] * features)
    return BayesNet(
        Model.of_network(with_random_tables(np.random.default_rng(seed), variables, parents), "v0")
    )


def rows_of(net, count, absent=0.0):
    random, table = np.random.default_rng(0), net.sample(count)[list(net.model.features)]
    return [
        {name: state for name, state in row.items() if random.random() >= absent}
        for row in table.to_dict("records")
    ]


def by_feature(why):
    return {weight.feature: weight.contribution for weight in why.weights}


@pytest.mark.parametrize("seed", range(8))
def test_contributions_are_the_shapley_values_of_any_class(seed):
    net = classifier(5, 3, seed=seed) if seed % 2 else BayesNet(random_ensemble(np.random.default_rng(seed)))
    (row,) = rows_of(net, 1, 0.15)
    for place, label in enumerate(net.model.labels):
        why = net.explain(row, label=label)
        assert (why.label, why.contribution_error) == (label, 0)
        assert by_feature(why) == approx(shapley_values(net.model, row, place))
    found = net.predict([row], reasons=9)
    assert {one.feature: one.contribution for one in found.reasons[0]} == approx(by_feature(net.explain(row)))


def test_the_weights_follow_the_chosen_class():
    net = BayesNet(Model.of_network(lamp(), "Fault"))
    why = net.explain({"Lamp": "on"}, label="no")
    assert (why.predicted, why.label) == ("yes", "no")
    assert (why.weights[0].weight, why.weights[0].probability_without) == approx((np.log(0.2 / 0.9), 0.808))
    with pytest.raises(BnserveError, match="no state 'maybe'"):
        net.explain({}, label="maybe")


def test_a_certain_class_has_finite_contributions():
    why = BayesNet(Model.of_network(lamp(), "Fault")).explain({"Load": "low", "Age": "new", "Lamp": "on"})
    assert sum(by_feature(why).values()) == approx(30 - logit(0.808))


def test_many_features_are_estimated_within_their_error_and_still_add_up(monkeypatch):
    net = classifier(13, 3)
    (row,) = rows_of(net, 1)
    why = net.explain(row, label="s2")
    monkeypatch.setattr(explanation, "_MOST_SETS", 2**13)
    exact = net.explain(row, label="s2")

    assert exact.contribution_error == 0 < why.contribution_error
    assert by_feature(why) == approx(by_feature(exact), abs=3 * why.contribution_error)
    assert sum(by_feature(why).values()) == approx(logit(why.posterior["s2"]) - logit(why.prior["s2"]))


def test_contributions_that_cost_too_much_are_left_out(monkeypatch):
    net = classifier(13)
    monkeypatch.setattr(explanation, "_CONTRIBUTION_STEPS", 1.0)
    why = net.explain(rows_of(net, 1)[0])
    assert set(by_feature(why).values()) == {None}
    assert "contributions are left out" in why.warnings[0]


def test_reasons_add_up_and_do_not_depend_on_the_other_rows():
    net = classifier(14, 3)
    rows = [*rows_of(net, 30, 0.3), {}]
    found, prior = net.predict(rows, reasons=99), net.predict([{}]).posteriors[0]
    for at, (row, choice) in enumerate(zip(rows, found.choices, strict=True)):
        reasons = found.reasons[at]
        assert {one.feature: one.state for one in reasons} == row
        assert sum(one.contribution for one in reasons) == approx(
            logit(found.posteriors[at, choice]) - logit(prior[choice]), abs=1e-9
        )
        sizes = [abs(one.contribution) for one in reasons]
        assert sizes == sorted(sizes, reverse=True)
        alone = net.predict([row], reasons=2).reasons[0]
        assert [one.contribution for one in alone] == approx([one.contribution for one in reasons[:2]])


def test_the_reasons_of_naive_bayes_are_exact_however_many_its_features():
    net = classifier(30, chained=False)
    (row,) = rows_of(net, 1)
    weights = {weight.feature: weight.weight for weight in net.explain(row).weights}
    assert {one.feature: one.contribution for one in net.predict([row], reasons=30).reasons[0]} == approx(
        weights
    )


@pytest.mark.parametrize("count", [-1, 1.5, True, "3"])
def test_reasons_are_counted(count):
    with pytest.raises(BnserveError, match="how many"):
        classifier(2).predict([{}], reasons=count)


def test_a_table_of_no_rows_has_nothing_of_each():
    found = classifier(2).predict([], reasons=2, rarity=True)
    assert (len(found.reasons), len(found.rarity)) == (0, 0)


def test_a_tables_rarity_is_that_of_each_explanation(monkeypatch):
    net = classifier(8)
    odd = dict.fromkeys(net.model.features, "s0")
    rows = [*rows_of(net, 40, 0.2), odd, {}]
    each = np.array([net.explain(row).rarity for row in rows])
    assert net.predict(rows, rarity=True).rarity == approx(each)

    monkeypatch.setattr(rarity, "_TABLE_STEPS", 0)
    hurried = net.predict(rows, rarity=True).rarity
    assert hurried == approx(each, abs=0.25)
    assert (each > 0.97).any()
    assert hurried[each > 0.97] == approx(each[each > 0.97])


def test_the_log_odds_among_many_classes_survive_underflow_and_impossible_classes():
    logs = np.full((3, 101), -np.inf)
    logs[0], logs[1, :2] = -2000.0, (-1.0, -3.0)
    logs[:, 0] = 0.0
    odds = against_the_rest(logs, np.zeros(3, np.int64))
    assert odds.tolist() == approx([2000 - np.log(100), 3, CERTAIN_LOG_ODDS])
