"""The learners through the HTTP API, a real worker and MLflow."""

import pytest

from tests.engine.learning.tables import mixed

ROWS = mixed(200).to_csv(index=False)
HIDDEN = {"arcs": [["H", name] for name in ("weight", "visits", "ward")], "hidden": {"H": 2}}


@pytest.fixture(scope="module")
def dataset(http):
    return http.post("/v1/datasets", files={"file": ("rows.csv", ROWS)}).json()["id"]


def run_of(mlflow_client, name):
    return mlflow_client.get_run(mlflow_client.get_model_version(name, "1").run_id)


@pytest.mark.parametrize(
    ("learner", "options", "metric"),
    [
        ("selective_naive_bayes", {}, "left_out_accuracy"),
        ("bayes_n", {"order": ["y"]}, "test_level"),
        ("markov_blanket", {"costs": {"weight": 2}}, "compression"),
        ("optimal", {"tiers": [["y"], ["ward"]], "required": [["y", "ward"]]}, "score"),
    ],
)
def test_a_learner_logs_its_own_figures(stack, http, dataset, mlflow_client, name, learner, options, metric):
    request = {"name": name, "dataset": dataset, "target": "y", "learner": learner, "options": options}
    assert stack.finished(http.post("/v1/train", json=request).json()["id"]).error is None
    answer = http.post(f"/v1/models/{name}/predict", json={"rows": [{"weight": -1, "visits": 1}]})
    assert answer.json()["predictions"][0]["class"] == "ill"
    assert metric in run_of(mlflow_client, name).data.metrics


def test_a_network_with_no_target_is_scored_queried_and_refitted(stack, http, dataset, mlflow_client, name):
    request = {"name": name, "dataset": dataset, "learner": "expert", "options": HIDDEN}
    job = stack.finished(http.post("/v1/train", json=request).json()["id"])
    assert job.error is None
    curve = mlflow_client.get_metric_history(run_of(mlflow_client, name).info.run_id, "curve/objective")
    assert curve[0].value < curve[-1].value
    answer = http.post(f"/v1/models/{name}/query", json={"evidence": {"visits": 9}, "targets": ["H"]})
    assert max(answer.json()["posteriors"]["H"].values()) > 0.8
    scored = http.post(f"/v1/models/{name}/evaluate", json={"dataset": dataset}).json()
    assert job.metrics["log_likelihood"] == pytest.approx(scored["metrics"]["log_likelihood"], abs=0.5)
    again = request | {"options": {"network": f"{name}:1"}}
    assert stack.finished(http.post("/v1/train", json=again).json()["id"]).version == 2


def test_a_cycle_is_refused_before_a_job_is_queued(http, dataset, name):
    options = {"arcs": [["ward", "visits"], ["visits", "ward"]]}
    answer = http.post(
        "/v1/train", json={"name": name, "dataset": dataset, "learner": "expert", "options": options}
    )
    assert answer.status_code == 422
    assert "cycle" in answer.json()["detail"]
