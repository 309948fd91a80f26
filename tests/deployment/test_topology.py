"""The production topology, from the manifests, on a real Redis and PostgreSQL."""

import io

import httpx
import pytest
import redis

from tests.deployment.manifests import render
from tests.deployment.topology import Topology
from tests.examples import ADD_ONE, PAINT_CSV, RED_ROW, RED_ROW_YES, paint_rows
from tests.stack import wait_until


@pytest.fixture(scope="module")
def topology():
    with Topology(render("base")) as running:
        running.start()
        yield running


def test_two_apis_and_two_workers_serve_as_one(topology):
    one, other = map(topology.client, topology.apis)
    first, second = topology.workers
    swapped = PAINT_CSV.replace("yes", "x").replace("no\n", "yes\n").replace(",x", ",no")

    # With no worker at work, the key that KEDA watches counts the job.
    (trigger,) = render("overlays/keda").of_kind("ScaledObject")["worker"]["spec"]["triggers"]
    backlog = ("redis-cli", "zcard", trigger["metadata"]["listName"])
    with first.server.frozen(), second.server.frozen():
        job = one.submit(paint_rows(), name="paint", target="y", **ADD_ONE)
        assert int(topology.redis.must(*backlog)) == 1
    job = other.wait(job, timeout=180)
    assert (job["version"], job["attempts"]) == (1, 1)
    assert int(topology.redis.must(*backlog)) == 0
    for client in (one, other):
        assert client.predict("paint", [RED_ROW])["posterior_yes"][0] == pytest.approx(RED_ROW_YES, abs=1e-9)

    # The worker that has trained stops, so the other must train on a file that it has never seen.
    # The id alone would not tell them apart: an idle worker logs it too, if it sends the message again.
    (done,) = (worker for worker in topology.workers if "A job started." in worker.server.log.read_text())
    assert done.stop() == 0
    dataset = other.upload(io.BytesIO(swapped.encode()))["id"]
    job = one.submit(dataset=dataset, name="paint", target="y", promote="always", **ADD_ONE)
    assert other.wait(job, timeout=180)["version"] == 2
    for client in (one, other):
        wait_until(lambda client=client: client.predict("paint", [RED_ROW]).attrs["version"] == 2)
        assert client.predict("paint", [RED_ROW])["posterior_no"][0] == pytest.approx(RED_ROW_YES, abs=1e-9)

    # What lasts is on the three persistent volumes.
    count = "SELECT count(*) FROM model_versions"
    assert int(topology.postgres.must("psql", "--username=mlflow", "-Atc", count)) == 2
    assert len(list(topology.mlflow.volumes["/artifacts"].rglob("model.bnserve"))) == 2
    topology.redis.server.kill()
    topology.start(topology.redis)
    assert one.wait(job)["version"] == 2


def test_nothing_answers_without_its_secret(topology):
    assert httpx.get(f"{topology.apis[0].url}/v1/models", trust_env=False).status_code == 401
    assert httpx.get(topology.mlflow.url, trust_env=False).status_code == 401
    with pytest.raises(redis.AuthenticationError):
        redis.Redis(topology.redis.address).ping()


def test_the_mlflow_ui_answers_to_a_forwarded_port_and_to_no_other_name(topology):
    def status(host):
        url = f"{topology.mlflow.url}/ajax-api/2.0/mlflow/registered-models/search"
        return httpx.get(url, headers={"Host": host}, auth=topology.login, trust_env=False).status_code

    assert status("localhost:5000") == 200
    assert status("elsewhere.example:5000") == 403


def test_a_worker_fails_its_probe_when_it_is_frozen(topology):
    worker = next(worker for worker in topology.workers if worker.server.process.poll() is None)
    with worker.server.frozen():
        worker.must("touch", "-d", "2 minutes ago", "/tmp/heartbeat")
        assert not worker.passes("livenessProbe")
    wait_until(lambda: worker.passes("livenessProbe"))
