"""From a request to a registered version, and what MLflow then holds."""

import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from bnserve_store.actions.evaluate import evaluate_version
from bnserve_store.errors import NotFound
from bnserve_store.mlflow.run_content import RunContent, safe_key
from tests.examples import ADD_ONE, PAINT_CSV, RED_ROW_YES, paint_rows
from tests.stack import PATIENCE, upload, wait_until
from tests.store.models import SWAPPED_CSV, chance_of_yes, files_under

exactly = lambda value: pytest.approx(value, abs=1e-9)  # noqa: E731


@pytest.fixture(scope="module")
def paint(stack):
    return stack.train("paint-in-store")


def run_of(stack, mlflow_client, job):
    return mlflow_client.get_run(stack.store.registry.version(job.model, job.version).run_id)


def test_the_first_version_is_served_as_the_champion(stack, paint):
    assert (paint.version, paint.progress, paint.error, paint.promotion["promoted"]) == (1, 1, None, True)
    loaded = stack.store.cache.get(paint.model)
    assert chance_of_yes(loaded) == exactly(RED_ROW_YES)
    assert (loaded.version.metrics, loaded.version.mlflow_url) == (paint.metrics, paint.mlflow_url)


def test_the_run_holds_parameters_metrics_and_a_reference_to_the_data(stack, mlflow_client, paint):
    run = run_of(stack, mlflow_client, paint)
    assert run.info.status == "FINISHED"
    assert mlflow_client.get_experiment(run.info.experiment_id).name == paint.model
    assert f"/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}?" in paint.mlflow_url
    wait_until(lambda: run_of(stack, mlflow_client, paint).info.run_name == "v1 naive_bayes")
    wanted = {"learner": "naive_bayes", "options.smoothing": "1.0", "target": "y", "seed": "1"}
    assert run.data.params.items() >= wanted.items()
    assert {"accuracy", "accuracy_std", "log_loss", "arcs"} <= paint.metrics.keys()
    assert run.data.metrics.items() >= {**paint.metrics, "rows": 10}.items()
    assert run.data.metrics["class/no/sensitivity"] == paint.per_class["no"]["sensitivity"]
    (used,) = run.inputs.dataset_inputs
    assert json.loads(used.dataset.source) == {"dataset": paint.datasets[0]}
    (logged,) = run.outputs.model_outputs
    assert mlflow_client.get_logged_model(logged.model_id).status == "READY"


def test_a_run_holds_no_rows_and_no_pickle(stack, mlflow_server, mlflow_client, paint):
    files = files_under(mlflow_server.artifacts / run_of(stack, mlflow_client, paint).info.experiment_id)
    assert {"MLmodel", "model.bnserve", "training.json"} <= {path.name for path in files}
    assert not [path for path in files if path.suffix == ".pkl" or b"red,1,NA" in path.read_bytes()]
    training = stack.store.registry.training(stack.store.registry.version(paint.model, 1))
    assert (training["per_class"], training["rows"]) == (paint.per_class, 10)


def test_a_warning_that_quotes_a_cell_stays_in_the_job(stack, mlflow_server, mlflow_client, name):
    test = stack.store.datasets.add(upload(PAINT_CSV.replace("green", "Secret")))
    job = stack.train(name, PAINT_CSV + "red,1,EU,\n", evaluation={"dataset": test.id})
    assert any("Secret" in warning for warning in job.warnings)
    run = run_of(stack, mlflow_client, job)
    files = files_under(mlflow_server.artifacts / run.info.experiment_id)
    assert "Secret" not in str(run) and not [path for path in files if b"Secret" in path.read_bytes()]
    kept = stack.store.registry.training(stack.store.registry.version(name, 1))["warnings"]
    assert any("have no 'y'" in warning for warning in kept)


def test_a_number_that_is_an_unseen_category_stays_in_the_job_too(stack, mlflow_server, mlflow_client, name):
    table = "ward,y\n" + "1,yes\n2,no\n3,no\n" * 4
    test = stack.store.datasets.add(upload(table + "86753091,yes\n"))
    job = stack.train(name, table, evaluation={"dataset": test.id}, columns={"ward": {"kind": "categorical"}})
    assert any("86753091" in warning for warning in job.warnings)
    run = run_of(stack, mlflow_client, job)
    files = files_under(mlflow_server.artifacts / run.info.experiment_id)
    assert "86753091" not in str(run) and not [path for path in files if b"86753091" in path.read_bytes()]


def test_the_first_requests_of_mlflows_pages_do_not_fail_each_other(mlflow_server):
    def ask(number):
        if number % 2:
            return httpx.post(
                f"{mlflow_server.url}/graphql", json={"query": "{ __typename }"}, timeout=PATIENCE
            )
        return httpx.get(f"{mlflow_server.url}/ajax-api/3.0/mlflow/assistant/config", timeout=PATIENCE)

    with ThreadPoolExecutor(4) as threads:
        assert {answer.status_code for answer in threads.map(ask, range(40))} == {200}


def test_names_that_mlflow_refuses_stay_distinct(stack, mlflow_client, name):
    column = "size [m²], %"
    table = PAINT_CSV.replace("size", f'"{column}"').replace("yes", ">=5k (a)").replace("no", "<5k (a)")
    job = stack.train(name, table, **{**ADD_ONE, "columns": {column: {"kind": "categorical"}}})
    metrics = run_of(stack, mlflow_client, job).data.metrics
    for label in (">=5k (a)", "<5k (a)"):
        assert metrics[f"class/{safe_key(label)}/f1"] == job.per_class[label]["f1"]
    assert sum(key.endswith("/f1") for key in metrics) == 2
    net = stack.store.cache.get(name).net
    answer = net.predict([{"colour": "red", column: 1, "zone": "NA"}])
    assert (net.model.labels[answer.choices[0]], answer.posteriors.max()) == (
        ">=5k (a)",
        exactly(RED_ROW_YES),
    )


def test_any_label_and_any_amount_can_be_logged(stack, mlflow_client, name):
    labels = ["", " ", ".", "..", "a/b", "a_b", "a//b", "a.", "日本", "x" * 300, "x" * 301, "a:b", "\n"]
    content = RunContent(
        "awkward",
        params={"long": "x" * 7000, **{f"p{i}": i for i in range(150)}},
        metrics={"undefined": math.nan, **{label: float(i) for i, label in enumerate(labels)}},
        curves={"score": list(range(2500))},
    )
    _, run_id = stack.store.runs.log_run(name, None, content)
    data = mlflow_client.get_run(run_id).data
    assert data.metrics == {"curve/score": 2499, **{safe_key(label): i for i, label in enumerate(labels)}}
    assert (len(data.metrics), len(data.params)) == (len(labels) + 1, 151)
    assert all(point.step == point.value for point in mlflow_client.get_metric_history(run_id, "curve/score"))


def test_a_new_process_reads_every_spelling_and_keeps_the_labels_types(stack, name):
    for labels in ({"yes": 1, "no": 0}, {"yes": "1", "no": "0"}):
        stack.train(name, json.dumps([{**row, "y": labels[row["y"]]} for row in paint_rows()]), **ADD_ONE)
    script = f"""
import json
from bnserve_store.settings import Settings
from bnserve_store.store import Store

cache = Store(Settings.from_environment()).cache
for version in (1, 2):
    net = cache.get(f"{name}:{{version}}").net
    answer = net.predict([{{"size": 1}}, {{"size": 1.0}}, {{"size": "1"}}])
    label = net.model.labels[answer.choices[0]]
    print(json.dumps([label, answer.posteriors.max(1).tolist(), answer.warnings]))
"""
    lines = subprocess.check_output([sys.executable, "-c", script], env=stack.environment).splitlines()
    for line, expected in zip(lines, (1, "1"), strict=True):
        label, chances, warnings = json.loads(line)
        assert (repr(label), chances, warnings) == (repr(expected), exactly([196 / 241] * 3), [])


def test_a_failed_job_says_why_and_registers_nothing(stack, name):
    job = stack.finished(stack.submit(name, PAINT_CSV.replace(",no", ",yes")).id)
    assert (job.status, job.version) == ("failed", None)
    assert "'y' has one class" in job.error
    with pytest.raises(NotFound):
        stack.store.registry.route(name)


def test_several_datasets_train_as_one_table(stack, name):
    old = stack.store.datasets.add(upload("\n".join(PAINT_CSV.splitlines()[:8])))
    new = stack.store.datasets.add(upload(json.dumps(paint_rows()[7:])))
    job = stack.train(name, [old.id, new.id], **ADD_ONE)
    assert chance_of_yes(stack.store.cache.get(name)) == exactly(RED_ROW_YES)
    assert job.datasets == [old.id, new.id]


def test_a_test_dataset_and_evaluate_agree_and_are_logged(stack, mlflow_client, name):
    swapped = stack.store.datasets.add(upload(SWAPPED_CSV))
    job = stack.train(name, evaluation={"dataset": swapped.id})
    uses = {
        one.tags[0].value: one.dataset.digest
        for one in run_of(stack, mlflow_client, job).inputs.dataset_inputs
    }
    assert uses["evaluation"] == swapped.id
    for data in (swapped.id, upload(SWAPPED_CSV)):
        result = evaluate_version(stack.store, name, data)
        assert (result.version, result.rows) == (1, 10)
        assert result.metrics["log_loss"] == job.metrics["log_loss"] > math.log(2)
        run = mlflow_client.get_run(result.mlflow_url.rpartition("/")[2].partition("?")[0])
        assert (run.data.metrics["log_loss"], run.data.params["version"]) == (job.metrics["log_loss"], "1")


def test_each_candidate_of_auto_is_a_nested_run(stack, mlflow_client, name):
    job = stack.train(name, PAINT_CSV + PAINT_CSV.partition("\n")[2] * 3, learner="auto")
    run = run_of(stack, mlflow_client, job)
    nested = mlflow_client.search_runs(
        [run.info.experiment_id], f"tags.mlflow.parentRunId = '{run.info.run_id}'"
    )
    logged = [
        (one.data.params["learner"], one.data.tags["candidate"], one.data.metrics.get("log_loss", 0))
        for one in nested
    ]
    listed = [
        (line["learner"], line["status"], line["metrics"].get("log_loss", 0)) for line in job.leaderboard
    ]
    assert sorted(logged) == sorted(listed)
    assert len(listed) > 1
    assert f"candidate 1: {job.learner}" in [one.info.run_name for one in nested]
    assert [learner for learner, status, _ in listed if status == "chosen"] == [job.learner]


def test_of_many_classes_only_the_chosen_run_has_figures_by_class(stack, mlflow_client, name):
    table = "x,y\n" + "".join(f"a{at % 21},c{at % 21}\n" for at in range(126))
    stack.train(name, table, learner="auto", evaluation={"folds": 2})
    runs = mlflow_client.search_runs([mlflow_client.get_experiment_by_name(name).experiment_id])
    by_class = [run for run in runs if "class/c20/sensitivity" in run.data.metrics]
    assert ["mlflow.parentRunId" in run.data.tags for run in by_class] == [False]
    assert sum("log_loss" in run.data.metrics for run in runs) > 2
