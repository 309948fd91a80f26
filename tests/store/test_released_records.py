"""Datasets, jobs and alias moves that a release stored must open in every later release.

Never write the files of a released format again. A new format gets a folder of its own.
"""

import shutil
from pathlib import Path

import pytest

from bnserve_store.actions.import_version import import_version
from bnserve_store.actions.promote import Claim
from bnserve_store.jobs.records import ACTIVE, ALL, Order, job_key
from bnserve_store.mlflow.aliases import Move
from bnserve_store.mlflow.versions import VersionDraft
from bnserve_store.records import RECORD_FORMAT, load_record
from tests.examples import PAINT_CSV, RED_ROW_YES
from tests.stack import upload
from tests.store.models import chance_of_yes, coin

RELEASED = Path(__file__).with_name("released")
FORMAT_1 = RELEASED / "format-1"
DATASET = "7c5fd5c160bc895a47f026342b774826"
QUEUED_JOB = "50f31b7662f04e71ad2773d1fb8f1bc3"
FINISHED_JOB = "48d64bef07d648d5a13f96eadd3e90d4"


@pytest.fixture
def store(stack, mlflow_server):
    """With the released dataset among MLflow's files."""
    shutil.copytree(FORMAT_1 / "artifacts", mlflow_server.artifacts, dirs_exist_ok=True)
    yield stack.store
    stack.store.datasets.remove(DATASET)


def put_in_redis(store, folder, job_id, *lists):
    fields = {file.stem: file.read_bytes() for file in (FORMAT_1 / folder).iterdir()}
    with store.redis.connect() as client:
        client.hset(job_key(job_id), mapping=fields)
        for members in lists:
            client.zadd(members, {job_id: 0})
    return fields


def test_this_releases_format_has_its_records():
    assert (RELEASED / f"format-{RECORD_FORMAT}").is_dir()


def test_a_dataset_is_listed_and_read_with_its_options_and_keeps_its_id(store):
    assert DATASET in [one.id for one in store.datasets.list(limit=1000).items]
    with store.datasets.open(DATASET) as source:
        assert (source.dataset.filename, source.dataset.rows) == ("paint.csv", 10)
        assert source.options.separator == ";"
        assert source.column_names() == source.dataset.column_names == ["colour", "size", "zone", "y"]
    assert store.datasets.add(upload(PAINT_CSV.replace(",", ";"), separator=";")).id == DATASET


def test_a_job_that_was_queued_before_an_upgrade_still_runs(stack, store):
    put_in_redis(store, "queued-job", QUEUED_JOB, ALL, ACTIVE)
    store.jobs.send(QUEUED_JOB)
    job = stack.finished(QUEUED_JOB)
    assert (job.status, job.error, job.version) == ("succeeded", None, 1)
    assert chance_of_yes(store.cache.get("released-paint")) == pytest.approx(RED_ROW_YES)


def test_a_finished_job_opens_with_its_order_and_its_result(store):
    fields = put_in_redis(store, "finished-job", FINISHED_JOB, ALL)
    job = store.jobs.get(FINISHED_JOB)
    assert (job.status, job.version, job.metrics["auc"]) == ("succeeded", 2, 0.625)
    assert job in store.jobs.list(model="released-paint").items
    champion, result = Order.load(fields["order"]).champion, load_record(fields["result"])
    assert (champion.ref, champion.source) == ("released-paint:1", Claim(**result["claim"]).against)
    assert VersionDraft(**result["draft"]).run_id in job.mlflow_url


def test_an_alias_move_stays_in_the_history(store, mlflow_server, name):
    import_version(store, name, coin(0.5))
    [own] = (mlflow_server.artifacts / "bnserve/alias-moves" / name).rglob("*.json")
    shutil.copy(FORMAT_1 / "alias-move.json", own)
    move = Move("champion", 2, 1, "2027-01-02T11:52:18.016Z", "The request asked for promotion.")
    assert move in store.aliases.history(name).items
