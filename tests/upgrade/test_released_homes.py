"""A whole home that a release made opens under today's `bnserve up`, answers alike, and goes on working."""

import json
import tarfile

import pytest

from tests.cli.up import up
from tests.upgrade.homes import HOMES, PENDING, SETTINGS, finished, patients, succeed

# Advice may be put in other words, and a later release may have more of it.
_FREE_TO_CHANGE = {"warnings", "summary"}


@pytest.fixture(scope="module", params=sorted(HOMES.glob("*.tar.xz")), ids=lambda path: path.name)
def server(request, tmp_path_factory):
    """It also has `home`, the `recorded` requests with their answers, and its own `answers` to them."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    with up(folder / "home", folder, **SETTINGS) as running:
        running.home = folder / "home"
        running.recorded = json.loads((folder / "answers.json").read_text())
        running.answers = [ask(running.http, one["path"], one["body"]) for one in running.recorded]
        yield running


def ask(http, path, body):
    return (http.get(path) if body is None else http.post(path, json=body)).json()


def without_pending(answer):
    """The queued jobs begin to run at the start."""
    if "items" not in answer:
        return answer
    items = [
        item for item in answer["items"] if not item.get("model", item.get("name", "")).startswith(PENDING)
    ]
    return {**answer, "items": items}


def differences(then, now, place):
    """A later release may add fields, and nothing else."""
    if isinstance(then, dict) and isinstance(now, dict):
        for field in then.keys() - _FREE_TO_CHANGE:
            yield from differences(then[field], now.get(field, "(absent)"), f"{place}.{field}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for position, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{place}[{position}]")
    elif now != (pytest.approx(then, abs=1e-9) if isinstance(then, float) else then):
        yield f"{place} was {then!r}, and is {now!r}"


def stored_files(server):
    return {path.name for path in (server.home / "artifacts").rglob("*") if path.is_file()}


def test_predictions_queries_and_listings_are_as_they_were(server):
    assert len(server.recorded) > 100
    found = [
        difference
        for one, now in zip(server.recorded, server.answers, strict=True)
        for difference in differences(without_pending(one["answer"]), without_pending(now), one["path"])
    ]
    assert not found, "\n".join(found[:20])


def test_the_queued_jobs_run(server):
    [listing] = [one["answer"] for one in server.recorded if one["path"] == "/v1/jobs"]
    jobs = [finished(server.http, job["id"]) for job in listing["items"] if job["status"] == "queued"]
    assert {(job["status"], job["version"]) for job in jobs} == {("succeeded", 1), ("succeeded", 2)}
    assert server.http.post(f"/v1/models/{PENDING}/predict", json={"rows": [{"age": 40}]}).is_success


def test_a_better_version_replaces_a_released_champion(server):
    before = server.http.get("/v1/models/history/alias-history").json()["items"]
    [old] = server.http.get("/v1/models/history/versions/1").json()["datasets"]
    new = server.http.post("/v1/datasets", files={"file": patients(4, 1500)}).json()["id"]
    job = succeed(server.http, "history", dataset=[old, new], learner="naive_bayes", promote="if_better")
    assert (job["version"], job["promotion"]["promoted"]) == (4, True), job["promotion"]
    latest, *earlier = server.http.get("/v1/models/history/alias-history").json()["items"]
    assert (latest["version"], latest["previous"], earlier) == (4, 1, before)


def test_a_champion_whose_data_has_expired_is_still_compared_on_new_rows_only(server):
    old_and_new = patients(1) + patients(5, 400).partition("\n")[2]
    job = succeed(server.http, "expired", old_and_new, learner="naive_bayes", promote="if_better")
    assert job["promotion"]["rows"] == pytest.approx(400, abs=5)  # a few rows are equal by chance


def test_all_of_it_can_be_deleted_and_no_file_is_left(server):
    assert {"model.bnserve", "table"} <= stored_files(server)
    for job in server.http.get("/v1/jobs").json()["items"]:
        finished(server.http, job["id"])
    server.http.delete("/v1/models/history/versions/2").raise_for_status()
    for listing, field in (("jobs", "id"), ("models", "name"), ("datasets", "id")):
        for item in server.http.get(f"/v1/{listing}").json()["items"]:
            server.http.delete(f"/v1/{listing}/{item[field]}").raise_for_status()
        assert server.http.get(f"/v1/{listing}").json()["items"] == []
    assert not stored_files(server) & {"model.bnserve", "training.json", "table", "dataset.json"}
