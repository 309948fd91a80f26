"""Queries, explanations, next tests and samples."""

import io
from math import log

import pandas as pd
import pytest

from tests.examples import RED_ROW, RED_ROW_YES
from tests.service.calls import near, ok, refused


@pytest.fixture
def ask(http, lamp):
    return lambda question, model=lamp, **fields: http.post(f"/v1/models/{model}/{question}", json=fields)


def test_a_query_gives_posteriors_and_the_probability_of_the_evidence(ask, lamp):
    answer = ok(ask("query", evidence={"Lamp": "on", "Coin": "tails"}, targets=["Fault", "Lamp"]))
    assert (answer["model"], answer["version"], answer["exact"], answer["warnings"]) == (lamp, 1, True, [])
    assert answer["posteriors"] == {
        "Fault": near({"yes": 108 / 209, "no": 101 / 209}),
        "Lamp": {"on": 1, "off": 0},
    }
    assert answer["log_probability"] == near(log(0.13376))


def test_no_body_asks_for_every_prior(http, lamp):
    posteriors = ok(http.post(f"/v1/models/{lamp}/query"))["posteriors"]
    assert (len(posteriors), posteriors["Fault"]["yes"]) == (5, near(0.192))


def test_a_batch_has_an_answer_for_each_case(ask):
    cases = [{}, {"evidence": {"Lamp": "on"}}, {"likelihoods": {"Lamp": {"on": 0.8, "off": 0.2}}}]
    answers = ok(ask("query", cases=cases, targets=["Fault"]))["answers"]
    assert [one["posteriors"]["Fault"]["yes"] for one in answers] == near([0.192, 108 / 209, 111 / 313])


def test_a_learnt_model_answers_a_query_as_it_predicts(ask, paint):
    assert ok(ask("query", paint, evidence=RED_ROW))["posteriors"]["y"]["yes"] == near(RED_ROW_YES)


def test_the_most_probable_state_is_joint(ask):
    answer = ok(ask("most-probable", evidence={"Lamp": "on", "Coin": "heads"}))
    assert (answer["states"], answer["probability"]) == (
        {"Load": "low", "Age": "new", "Fault": "no"},
        near(175 / 836),
    )


def test_an_explanation_weighs_each_feature(ask, paint):
    answer = ok(ask("explain", paint, row=RED_ROW))
    assert (answer["predicted"], answer["prior"]["yes"]) == ("yes", near(7 / 12))
    weights = [(one["feature"], one["weight"]) for one in answer["weights"]]
    assert weights == [
        ("size", near(log(28 / 9))),
        ("colour", near(log(35 / 18))),
        ("zone", near(log(15 / 8))),
    ]


def test_a_cost_moves_a_test_down_the_ranking(ask):
    def ranking(**fields):
        return [test["feature"] for test in ok(ask("next-test", row={"Load": "low"}, **fields))["tests"]]

    assert ranking()[:2] == ["Lamp", "Age"]
    assert ranking(costs={"Lamp": 100})[:2] == ["Age", "Lamp"]


def test_a_sample_is_seeded_and_comes_in_any_format(http, ask, lamp):
    request = {"rows": 60_000, "seed": 3, "evidence": {"Lamp": "on"}}
    drawn = pd.DataFrame(ok(ask("sample", **request))["rows"])
    as_csv = http.post(f"/v1/models/{lamp}/sample", json=request, headers={"Accept": "text/csv"})
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(as_csv.text)), drawn)
    assert (len(drawn), set(drawn["Lamp"])) == (60_000, {"on"})
    assert (drawn["Fault"] == "yes").mean() == pytest.approx(108 / 209, abs=0.01)


@pytest.mark.parametrize(
    ("question", "fields", "status", "words"),
    [
        (
            "query",
            {"evidence": {"Load": "low", "Age": "new", "Fault": "yes"}, "targets": ["Coin"]},
            422,
            ["Load", "Fault"],
        ),
        ("query", {"evidence": {"Lamb": "on"}}, 422, ["Lamb"]),
        ("query", {"evidence": {"Lamp": "dim"}}, 422, ["dim"]),
        ("query", {"evidence": ["Lamp"]}, 422, ["evidence"]),
        ("query", {"target": ["Lamp"]}, 422, ["targets"]),
        ("query", {"cases": [{}], "evidence": {"Lamp": "on"}}, 422, ["cases"]),
        ("query", {"cases": [{}, {"evidence": {"Lamp": "dim"}}]}, 422, ["Case 2"]),
        ("query", {"evidence": [{"Lamp": "on"}]}, 422, ["cases"]),
        ("explain", {}, 422, ["row"]),
        ("explain", {"row": [{"Lamp": "on"}]}, 422, ["not in a list"]),
        ("next-test", {"costs": {"Lamp": 0}}, 422, ["Lamp"]),
        ("sample", {"rows": 10**12}, 413, ["rows"]),
    ],
    ids=str,
)
def test_bad_questions_name_their_cause(ask, question, fields, status, words):
    refused(ask(question, **fields), status, *words)
