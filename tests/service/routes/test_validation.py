"""The validation report through the service: the job, the run, `evaluate` and the held-out predictions."""

import io

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from bnserve import evaluate
from bnserve_store.errors import NotFound
from tests.engine.evaluation.tables import SITES, clinic
from tests.engine.tables import fit
from tests.service.calls import ok, refused, succeeded

TABLE, FRESH = clinic(600), clinic(400, seed=1).assign(n=lambda table: table.index % 3 / 2)
SETTINGS = {
    "learner": "naive_bayes",
    "columns": {"site": {"kind": "ignored"}},
    "evaluation": {"subgroups": ["sex", "site"], "time": "seen"},
}


def as_file(table):
    return {"file": table.to_csv(index=False).encode()}


def upload(http, table):
    return ok(http.post("/v1/datasets", files=as_file(table)), 201)["id"]


def train(http, name, dataset, **fields):
    request = {"name": name, "target": "y", "dataset": dataset, **SETTINGS, **fields}
    return succeeded(http, http.post("/v1/train", json=request))


def names_in(report):
    return {one["column"]: [part["name"] for part in one["parts"]] for one in report["breakdowns"]}


def everything_in(mlflow_client, url, folder):
    run = mlflow_client.get_run(url.split("/runs/")[1][:32])
    mlflow_client.download_artifacts(run.info.run_id, "", folder)
    return run.data.metrics, str(run.data) + "".join(file.read_text() for file in folder.glob("*.json"))


@pytest.fixture(scope="module")
def job(http):
    return train(http, "validated", upload(http, TABLE))


def test_the_job_names_every_part_and_the_run_only_those_that_are_states(job, mlflow_client, tmp_path):
    assert names_in(job["validation"])["site"] == SITES
    metrics, text = everything_in(mlflow_client, job["mlflow_url"], tmp_path)
    women, first_site = (one["parts"][0]["metrics"] for one in job["validation"]["breakdowns"][:2])
    assert metrics["auc_low"] == job["metrics"]["auc_low"]
    assert metrics["subgroup/sex/F/auc"] == women["auc"]
    assert metrics["subgroup/site/group 1 of 3/auc"] == first_site["auc"]
    assert "baseline/logistic_regression/auc" in metrics
    assert "period 5 of 5" in text
    assert not [cell for cell in (*SITES, "2022-", "2023-") if cell in text]


def test_evaluate_gives_what_python_gives_and_logs_no_cell(job, http, mlflow_client, tmp_path):
    asked = {"weight": "n", "time": "seen", "subgroups": ["site", "age"], "interval": 0.9}
    answer = ok(http.post("/v1/models/validated/evaluate", files=as_file(FRESH), data=asked))
    found, wanted = answer["validation"], evaluate(fit(TABLE, **SETTINGS), FRESH, **asked)
    assert found["overall"]["metrics"] == pytest.approx(wanted.overall.metrics)
    assert found["baselines"][0]["metrics"] == pytest.approx(wanted.baselines[0].metrics)
    assert names_in(found) == {one.column: [part.name for part in one.parts] for one in wanted.breakdowns}
    assert "trained on" not in str(answer["warnings"])
    _, text = everything_in(mlflow_client, answer["mlflow_url"], tmp_path)
    assert "range 4 of 4" in text
    assert not [cell for cell in (*SITES, "2022-", names_in(found)["age"][0]) if cell in text]
    refused(
        http.post("/v1/models/validated/evaluate", files=as_file(FRESH), data={"group": "who"}), 422, "'who'"
    )


def test_evaluate_says_when_its_rows_were_trained_on(job, http):
    def warnings_on(table):
        return str(ok(http.post("/v1/models/validated/evaluate", files=as_file(table)))["warnings"])

    assert "trained on this very table" in warnings_on(TABLE)
    mixed = pd.concat([FRESH[list(TABLE)], TABLE[:100]])
    assert any(f"{count} of these 500 rows" in warnings_on(mixed) for count in range(97, 104))


def test_rows_that_match_by_chance_are_not_said_to_be_trained_on(http, name):
    coarse = [table[["sex", "smoker", "site", "age", "y"]] for table in (TABLE, FRESH)]
    train(http, name, upload(http, coarse[0]), evaluation={}, columns={})
    for table, is_said in ((coarse[1], False), (coarse[0][::-1], True)):
        answer = ok(http.post(f"/v1/models/{name}/evaluate", files=as_file(table)))
        assert ("trained on" in str(answer["warnings"])) == is_said


def test_a_network_with_no_target_is_evaluated_too(http, name):
    train(http, name, upload(http, TABLE), target=None, learner="bayesian_search", evaluation={"folds": 2})
    answer = ok(
        http.post(f"/v1/models/{name}/evaluate", files=as_file(TABLE[:200]), data={"subgroups": "sex"})
    )
    assert names_in(answer["validation"]) == {"sex": ["F", "M"]}
    assert "trained on all of these rows" in str(answer["warnings"])
    refused(http.get(f"/v1/models/{name}/held-out"), 404, "no held-out predictions")


def test_the_held_out_predictions_give_the_metrics(job, http):
    rows = pd.read_csv(
        io.StringIO(http.get("/v1/models/validated/held-out", headers={"Accept": "text/csv"}).text)
    )
    assert rows["truth"].tolist() == TABLE["y"][rows["row"]].tolist()
    assert roc_auc_score(rows["truth"], rows["posterior_yes"]) == pytest.approx(job["metrics"]["auc"])
    pd.testing.assert_frame_equal(pd.DataFrame(ok(http.get("/v1/models/validated/held-out"))["rows"]), rows)


@pytest.mark.parametrize("deleted", ["second", "test", "model"])
def test_held_out_predictions_go_with_their_rows_or_their_model(stack, http, name, deleted):
    ids = {
        key: upload(http, clinic(60, seed).assign(run=name))
        for seed, key in enumerate(["first", "second", "test"])
    }
    asked = {"dataset": ids["test"]} if deleted == "test" else {"folds": 2}
    trained = train(http, name, [ids["first"], ids["second"]], evaluation=asked)
    assert len(ok(http.get(f"/v1/models/{name}/held-out"))["rows"]) == (60 if deleted == "test" else 120)
    assert http.delete(f"/v1/datasets/{ids[deleted]}" if deleted in ids else f"/v1/models/{name}").is_success
    refused(http.get(f"/v1/models/{name}/held-out"), 404)
    with pytest.raises(NotFound):
        stack.store.datasets.predictions(ids["test" if deleted == "test" else "first"], trained["id"])
