"""Datasets, training requests and jobs."""

import json
from dataclasses import fields

import pytest

from bnserve.learning.learners.table import LEARNERS
from tests.examples import ADD_ONE, PAINT_CSV, RED_ROW, RED_ROW_YES, paint_rows
from tests.service.calls import ended, near, ok, predict, refused, shares, succeeded, train


def test_a_dataset_is_described_listed_and_deleted(http, name):
    content = PAINT_CSV.replace("colour", name)
    response = http.post("/v1/datasets", content=content, params={"filename": "paint.csv"})
    dataset = ok(response, 201)
    assert (dataset["rows"], dataset["filename"], dataset["warnings"]) == (10, "paint.csv", [])
    assert [(column["name"], column["kind"]) for column in dataset["columns"]] == [
        (name, "categorical"),
        ("size", "numeric"),
        ("zone", "categorical"),
        ("y", "categorical"),
    ]
    assert ok(http.post("/v1/datasets", files={"file": content.encode()}), 201)["id"] == dataset["id"]
    assert ok(http.get(response.headers["Location"])) == dataset
    assert ok(http.get("/v1/datasets", params={"limit": 1}))["items"][0]["id"] == dataset["id"]
    assert http.delete(response.headers["Location"]).status_code == 204
    refused(http.get(response.headers["Location"]), 404, dataset["id"])


def test_several_datasets_train_as_one_table(http, name):
    halves = paint_rows()[:4], paint_rows()[4:]
    ids = [ok(http.post("/v1/datasets", json={"rows": rows}), 201)["id"] for rows in halves]
    job = succeeded(
        http, http.post("/v1/train", json={"name": name, "target": "y", "dataset": ids, **ADD_ONE})
    )
    assert (job["model"], job["version"], job["progress"], job["error"]) == (name, 1, 1, None)
    assert 0 <= job["metrics"]["accuracy"] <= 1 and "/runs/" in job["mlflow_url"]
    assert shares(predict(http, name, RED_ROW)) == near([RED_ROW_YES])


def test_a_form_keeps_text_as_text_and_takes_reading_options(http):
    content = "Made in 2024\n" + PAINT_CSV.replace(",y\n", ",1\n").replace(",", "|")
    form = {"name": "2024", "target": "1", "skip_rows": "1", "separator": "|", "header": "true", "seed": ""}
    form |= {
        "learner": "naive_bayes",
        "options": '{"smoothing": 1}',
        "columns": json.dumps(ADD_ONE["columns"]),
    }
    succeeded(http, http.post("/v1/train", files={"file": content.encode()}, data=form))
    assert shares(predict(http, "2024", RED_ROW)) == near([RED_ROW_YES])


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"target": None}, 422, ["target"]),
        ({"target": "why"}, 422, ["why"]),
        ({"name": None}, 422, ["name"]),
        ({"name": None, "model": "bank"}, 422, ["'model'", "'name'", "'dataset'"]),
        ({"name": "a/b"}, 422, ["a/b"]),
        ({"learner": "naive"}, 422, ["naive", "naive_bayes"]),
        ({"options": {"smothing": 1}}, 422, ["smothing", "smoothing"]),
        ({"options": {"smoothing": -1}}, 422, ["smoothing"]),
        ({"evaluatoin": {}}, 422, ["evaluatoin", "evaluation"]),
        ({"evaluation": {"fold": 2}}, 422, ["fold"]),
        ({"columns": {"hue": {"kind": "ignored"}}}, 422, ["hue"]),
        ({"promote": "sometimes"}, 422, ["promote"]),
        ({"rows": None}, 422, ["no data"]),
        ({"rows": []}, 422, ["no rows"]),
        ({"dataset": "0" * 32}, 422, ["exactly one"]),
        ({"rows": None, "dataset": "0" * 32}, 404, ["no dataset"]),
        ({"rows": None, "dataset": "0" * 32, "header": False}, 422, ["header"]),
    ],
    ids=str,
)
def test_a_bad_request_is_refused_before_it_is_queued(http, name, changes, status, words):
    request = {"name": name, "target": "y", "rows": paint_rows(), **ADD_ONE, **changes}
    given = {field: value for field, value in request.items() if value is not None}
    refused(http.post("/v1/train", json=given), status, *words)
    assert ok(http.get("/v1/jobs", params={"model": name}))["items"] == []


def test_an_empty_file_and_malformed_json_are_refused(http, name):
    refused(http.post("/v1/train", files={"file": b""}, data={"name": name, "target": "y"}), 422, "empty")
    refused(http.post("/v1/datasets"), 422, "empty")
    refused(
        http.post("/v1/train", content='{"name": ', headers={"Content-Type": "application/json"}), 400, "JSON"
    )


def test_one_class_fails_the_job_and_registers_nothing(http, name):
    job = ended(http, http.post("/v1/train", json={"name": name, "target": "y", "rows": paint_rows()[:6]}))
    assert (job["status"], job["version"]) == ("failed", None)
    assert "'y'" in job["error"] and "one class" in job["error"]
    refused(http.get(f"/v1/models/{name}/versions"), 404, name)


def test_a_repeat_with_the_same_key_is_the_same_job(http, name):
    request, key = {"name": name, "target": "y", "rows": paint_rows(), **ADD_ONE}, {"Idempotency-Key": name}
    first = succeeded(http, http.post("/v1/train", json=request, headers=key))
    assert ok(http.post("/v1/train", json=request, headers=key), 202) == first
    assert http.post("/v1/train", json={**request, "seed": 2}, headers=key).status_code in (409, 422)
    assert len(ok(http.get("/v1/jobs", params={"model": name}))["items"]) == 1


def test_the_default_learner_returns_its_leaderboard(http, name):
    job = train(http, name, learner="auto", options={"candidates": ["naive_bayes", "tan"]})
    assert {one["learner"] for one in job["leaderboard"]} == {"naive_bayes", "tan"}
    assert ok(http.get(f"/v1/models/{name}/training"))["leaderboard"] == job["leaderboard"]


def test_every_option_of_every_learner_is_typed_and_documented(http):
    listed = {learner["name"]: learner for learner in ok(http.get("/v1/learners"))["items"]}
    assert listed.keys() == LEARNERS.keys()
    for learner in LEARNERS.values():
        options = listed[learner.name]["options"]
        assert options.keys() == {field.name for field in fields(learner.options)}
        assert all(option["description"] and {"type", "anyOf"} & option.keys() for option in options.values())
    assert "$ref" not in json.dumps(listed)
    assert listed["tan"]["options"]["score"]["enum"] == ["cmi", "bdeu", "bic"]
