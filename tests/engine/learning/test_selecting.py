"""The learners that choose a classifier's features: Bayes-N, the Markov blanket and selective naive Bayes."""

import numpy as np
import pandas as pd
import pytest

from bnserve import BayesNet, BnserveError
from tests.engine.learning.tables import noisy_copy, tangled, trained, words


def test_bayes_n_corrects_its_level_for_the_number_of_tests():
    metrics = trained(tangled(0, columns=10), "bayes_n", target="v9").report.metrics
    assert metrics["tests"] == 81
    assert metrics["test_level"] == pytest.approx(6.3305e-4, abs=5e-9)


@pytest.mark.parametrize(
    ("rows", "states", "min_gain"), [(40, 2, 5), (200, 10, 5), (100, 4, 5), (1000, 3, 0)]
)
def test_bayes_n_rarely_finds_an_arc_in_noise(rows, states, min_gain):
    found = 0
    for seed in range(100):
        noise = np.random.default_rng(seed).integers(states, size=(rows, 10))
        table = pd.DataFrame(noise, columns=list("abcdefghiy")).astype("category")
        found += bool(trained(table, "bayes_n", {"min_gain": min_gain}).model.arcs)
    assert found <= 7


def test_bayes_n_allows_for_cuts_that_were_fitted_to_noise():
    found = 0
    for seed in range(200):
        random = np.random.default_rng(seed)
        table = (
            pd.DataFrame(random.normal(size=(60, 9))).add_prefix("x").assign(y=random.integers(2, size=60))
        )
        found += bool(trained(table, "bayes_n").model.arcs)
    assert found <= 13


def two_causes(rows=2000):
    random = np.random.default_rng(0)
    strong, weak = random.integers(2, size=(2, rows))
    y = noisy_copy(random, 2 * strong + noisy_copy(random, weak, 0.4), 0.1, 4)
    return words(echo=noisy_copy(random, strong, 0.3), weak=weak, strong=strong, y=y)


def test_bayes_n_conditions_on_the_strongest_parent_and_reports_each_test():
    result = trained(two_causes(), "bayes_n")
    assert set(result.model.arcs) == {("strong", "y"), ("weak", "y"), ("strong", "echo")}
    first, second, _ = result.report.details["tests"]
    assert (first["parent"], first["given"], first["degrees_of_freedom"]) == ("strong", [], 3)
    assert (second["parent"], second["given"], second["degrees_of_freedom"]) == ("weak", ["strong"], 6)
    assert ("echo", "y") in trained(two_causes(), "bayes_n", {"depth": 0}).model.arcs
    stricter = {"min_gain": second["gain_percent"] + 1}
    assert ("weak", "y") not in trained(two_causes(), "bayes_n", stricter).model.arcs


def test_bayes_n_follows_the_users_order():
    arcs = trained(two_causes(), "bayes_n", {"order": ["y", "echo"]}).model.arcs
    assert {("y", "echo"), ("y", "strong"), ("echo", "strong")} <= set(arcs)
    with pytest.raises(BnserveError, match="In order, 'eco' is not a column"):
        trained(two_causes(), "bayes_n", {"order": ["eco"]})


def test_bayes_n_caps_the_table_of_the_class():
    random = np.random.default_rng(0)
    y = random.integers(4, size=1000)
    table = words(y=y, **{f"x{n}": noisy_copy(random, y, 0.5, 4) for n in range(40)})
    network = trained(table, "bayes_n").model.members[0].network
    assert network.tables[network.index["y"]].size == 2**20


def roles(result):
    return {each["feature"]: each["role"] for each in result.report.details["roles"]}


def test_the_blanket_keeps_a_pair_that_tells_the_class_only_together():
    random = np.random.default_rng(0)
    y, one, *noise = random.integers(2, size=(8, 1500))
    other = noisy_copy(random, y ^ one, 0.1)
    result = trained(
        words(y=y, one=one, other=other, **{f"n{n}": v for n, v in enumerate(noise)}), "markov_blanket"
    )
    assert result.model.features == ("one", "other")
    assert sorted(roles(result).values()) == ["child", "spouse"]
    assert result.report.metrics["compression"] == 0.75


def test_the_blanket_takes_parents_where_children_cannot_do():
    random = np.random.default_rng(0)
    a, b, c, noise = random.integers(2, size=(4, 3000))
    y = noisy_copy(random, np.where(a, b, b & c), 0.05)
    result = trained(words(a=a, b=b, c=c, noise=noise, y=y), "markov_blanket", {"max_parents": 1})
    assert roles(result) == dict.fromkeys("abc", "parent")


def lab_tests():
    random = np.random.default_rng(0)
    y = random.integers(2, size=2000)
    scan = noisy_copy(random, y, 0.2)
    return words(scan=scan, swab=noisy_copy(random, scan, 0.1), y=y)


def test_costs_turn_the_blanket_to_a_cheaper_feature():
    assert trained(lab_tests(), "markov_blanket").model.features == ("scan",)
    assert trained(lab_tests(), "markov_blanket", {"costs": {"scan": 15}}).model.features == ("swab",)
    assert trained(lab_tests(), "markov_blanket", {"penalty": 100}).model.features == ()


@pytest.mark.parametrize(
    ("costs", "message"), [({"scam": 1}, "Did you mean 'scan'"), ({"scan": -1}, "cost of 'scan'")]
)
def test_bad_costs_are_refused(costs, message):
    with pytest.raises(BnserveError, match=message):
        trained(lab_tests(), "markov_blanket", {"costs": costs})


def test_selective_naive_bayes_drops_copies_that_would_outvote_a_better_feature():
    random = np.random.default_rng(0)
    y = random.integers(2, size=2000)
    poor = noisy_copy(random, y, 0.5)
    table = words(good=noisy_copy(random, y, 0.2), y=y, **{f"copy{n}": poor for n in range(4)})
    result = trained(table, "selective_naive_bayes", {"restarts": 2})
    assert len(result.model.features) == 2
    best = result.report.details["selected"][0]
    assert best["feature"] == "good"
    assert best["accuracy_lost_without"] == pytest.approx(0.9 - 0.75, abs=0.03)
    assert result.report.metrics["left_out_accuracy"] == pytest.approx((table["good"] == table["y"]).mean())
    assert len(result.report.curves["best_left_out_accuracy"]) == 4


def test_selective_naive_bayes_finds_bins_that_mdl_misses_and_keeps_the_users():
    random = np.random.default_rng(0)
    x = random.random(400)
    table = pd.DataFrame({"x": x, "y": noisy_copy(random, (x * 8).astype(int) % 2, 0.6)})

    def accuracy(learner, **settings):
        net = BayesNet(trained(table, learner, **settings).model)
        return (net.predict(table).choices == table["y"]).mean(), net.model.variables[0].cuts

    assert accuracy("selective_naive_bayes")[0] > accuracy("naive_bayes")[0] + 0.05
    assert accuracy("selective_naive_bayes", columns={"x": {"cuts": [0.0625]}})[1] == (0.0625,)
