import numpy as np
import pandas as pd
import pytest
from pytest import approx

from bnserve import BayesNetClassifier


@pytest.mark.parametrize("learner", ["tan", "aode", "ensemble"])
def test_every_question_agrees_with_predict(learner):
    random = np.random.default_rng(0)
    cause = random.normal(size=400)
    table = pd.DataFrame(cause[:, np.newaxis] + random.normal(size=(400, 3)), columns=["a", "b", "c"])
    table["word"] = np.where(cause + random.normal(size=400) > 0, "up", "down")
    net = BayesNetClassifier(learner=learner).fit(table, pd.Series(cause > 0.3, name="y")).network_
    row = {"a": 0.7, "word": "down"}
    expected = net.predict([row]).posteriors[0]
    assert list(net.query(row).posteriors["y"].values()) == approx(expected, abs=1e-12)
    assert list(net.explain(row).posterior.values()) == approx(expected, abs=1e-12)
    test = net.next_test(row).tests[0]
    after = net.predict([{**row, test.feature: outcome.state} for outcome in test.outcomes]).posteriors
    assert [list(outcome.posteriors["y"].values()) for outcome in test.outcomes] == approx(after, abs=1e-12)


def test_a_query_on_two_thousand_features_does_not_underflow():
    table = pd.DataFrame({f"x{index}": ["a"] * 10 + ["b"] * 10 for index in range(2000)})
    classes = pd.Series(["p"] * 10 + ["q"] * 10, name="y")
    net = BayesNetClassifier(learner="naive_bayes", options={"smoothing": 1}).fit(table, classes).network_
    answer = net.query({f"x{index}": "ab"[index > 1000] for index in range(2000)}, targets=["y"])
    assert answer.posteriors["y"]["p"] == approx(121 / 122, abs=1e-9)
    assert answer.log_probability / np.log(10) == approx(-1117, abs=1)


def test_a_series_stands_for_a_mapping():
    table = pd.DataFrame({"a": list("uuuvvv"), "b": list("ststtt")})
    net = BayesNetClassifier("naive_bayes").fit(table, list("pppqqq")).network_
    assert net.explain(table.iloc[0]) == net.explain({"a": "u", "b": "s"})
    assert net.next_test(table.iloc[0, :1], costs=pd.Series({"b": 2})) == net.next_test(
        {"a": "u"}, costs={"b": 2}
    )
    assert net.query(likelihoods={"a": pd.Series({"v": 1, "u": 4})}) == net.query(likelihoods={"a": [4, 1]})
    assert net.predict([{}], class_prior=pd.Series({"q": 3, "p": 1})).posteriors[0] == approx([0.25, 0.75])
