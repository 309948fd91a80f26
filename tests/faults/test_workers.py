"""Workers that die, freeze, or get a job twice.

Leases are long here, so that a busy machine loses none, and a test ends one itself with `lapse`.
"""

import json
import os
import signal
from contextlib import contextmanager

import numpy as np
import pytest

from bnserve_store.errors import NotFound
from bnserve_store.jobs.records import lease_key
from bnserve_store.redis.server import key
from tests.examples import ADD_ONE, PAINT_CSV, RED_ROW_YES
from tests.stack import Stack, wait_until
from tests.store.models import chance_of_yes

CREATE_VERSION = "model-versions/create"


def wide_paint(columns=2500):
    """Slow to fit. A row that lacks the further columns gets the paint table's own answers."""
    header, *lines = PAINT_CSV.splitlines()
    noise = np.random.default_rng(0).choice(["a", "b"], (len(lines), columns))
    rows = [",".join([line, *cells]) for line, cells in zip(lines, noise, strict=True)]
    return "\n".join([",".join([header, *(f"x{i}" for i in range(columns))]), *rows])


@pytest.fixture(scope="module")
def shaky(proxy, tmp_path_factory):
    """Two workers, so that one is always there to take over."""
    with Stack(tmp_path_factory.mktemp("shaky"), proxy.url, lease_seconds=60) as stack:
        stack.workers = [stack.start_worker(wait=False) for _ in range(2)]
        yield stack


@pytest.fixture(scope="module")
def hasty(proxy, tmp_path_factory):
    """Its leases run out by themselves, and its one worker does its chores often."""
    with Stack(tmp_path_factory.mktemp("hasty"), proxy.url, lease_seconds=2, max_attempts=100) as stack:
        stack.workers = [stack.start_worker(wait=False)]
        yield stack


def log_of(worker, job):
    return [json.loads(line) for line in worker.log.read_text().split("\n")[:-1] if job.id in line]


def holder(stack, job, attempt=1):
    """The worker that took an attempt, and the pid of its child, as its log tells."""

    def find():
        for worker in stack.workers:
            for line in log_of(worker, job):
                if line.get("attempt") == attempt:
                    return worker, line["pid"]
        return None

    return wait_until(find)


def lapse(stack, job):
    """What time does to the lease and the lock of a silent worker."""
    with stack.store.redis.connect() as redis:
        redis.delete(lease_key(job.id), key("lock", "champion", job.model))
    stack.store.leases.resend_dropped()


def kill(stack, job, victim="child", attempt=1):
    worker, child = holder(stack, job, attempt)
    if victim == "child":
        os.kill(child, signal.SIGKILL)
        wait_until(lambda: child not in worker.children())
    else:
        worker.kill()
        worker.start()
    lapse(stack, job)


@contextmanager
def fitting(stack, proxy, name):
    """A job that is fitting. However quick the machine, it can log nothing until the block ends."""
    trap = proxy.trap("runs/create")
    job = stack.submit(name, wide_paint(), **ADD_ONE)
    early = ("queued", "starting", "fetching data", "reading")
    wait_until(lambda: stack.store.jobs.get(job.id).stage not in early)
    try:
        yield job
    finally:
        proxy.traps.remove(trap)
        trap.release()


def finished(stack, job):
    """A worker that is stopped may take a message with it, which the chore would take long to send again."""

    def ended():
        stack.store.leases.resend_dropped()
        return (now := stack.store.jobs.get(job.id)).ended and now

    return wait_until(ended)


def assert_one_version(stack, job, number=1):
    job = finished(stack, job)
    assert (job.status, job.version, job.error) == ("succeeded", number, None)
    assert [version.version for version in stack.store.registry.versions(job.model).items] == [number]
    assert chance_of_yes(stack.new_store().cache.get(job.model)) == pytest.approx(RED_ROW_YES, abs=1e-9)
    return job


def wait_until_stopped(worker, job):
    wait_until(lambda: any(line["message"] == "A job stopped." for line in log_of(worker, job)))


def test_a_job_that_is_delivered_again_and_outlasts_its_lease_runs_once(shaky, proxy, name):
    trap = proxy.trap("runs/create")
    job = shaky.submit(name)
    trap.wait()
    shaky.store.jobs.send(job.id)
    shaky.train(f"{name}-behind")  # so the other worker has had the second message
    shaky.wait_for_renewal(job.id)
    trap.release()
    done = assert_one_version(shaky, job)

    shaky.store.jobs.send(job.id)
    shaky.train(f"{name}-next")
    assert assert_one_version(shaky, job) == done
    assert done.attempts == 1


@pytest.mark.parametrize("victim", ["child", "worker"])
def test_a_kill_while_fitting_loses_nothing(shaky, proxy, name, victim):
    with fitting(shaky, proxy, name) as job:
        kill(shaky, job, victim)
    assert assert_one_version(shaky, job).attempts == 2


@pytest.mark.parametrize("victim", ["child", "worker"])
def test_a_kill_just_after_registering_adds_no_second_version(shaky, proxy, name, victim):
    trap = proxy.trap(CREATE_VERSION, after=True)
    job = shaky.submit(name)
    trap.wait()
    kill(shaky, job, victim)
    trap.release()
    assert assert_one_version(shaky, job).metrics


def test_a_killed_attempt_is_noticed_and_what_it_had_logged_is_erased(hasty, proxy, mlflow_client, name):
    trap = proxy.trap("runs/log-batch")
    job = hasty.submit(name)
    trap.wait()
    os.kill(holder(hasty, job)[1], signal.SIGKILL)
    trap.release()
    assert hasty.finished(job.id).attempts > 1
    assert_one_version(hasty, job)
    version = hasty.store.registry.version(name, 1)
    experiments = [version.experiment_id]
    wait_until(
        lambda: [run.info.run_id for run in mlflow_client.search_runs(experiments)] == [version.run_id]
    )
    wait_until(lambda: len(mlflow_client.search_logged_models(experiments)) == 1)


@pytest.mark.parametrize("frozen_at", ["runs/create", CREATE_VERSION])
def test_a_worker_that_was_frozen_past_its_lease_adds_no_second_version(shaky, proxy, name, frozen_at):
    trap = proxy.trap(frozen_at)
    job = shaky.submit(name)
    trap.wait()
    worker, _ = holder(shaky, job)
    with worker.frozen():
        lapse(shaky, job)
        done = assert_one_version(shaky, job)
        trap.release()
    wait_until_stopped(worker, job)
    assert assert_one_version(shaky, job) == done


def test_a_lost_answer_from_mlflow_adds_no_second_version(shaky, proxy, name):
    trap = proxy.trap(CREATE_VERSION, after=True)
    job = shaky.submit(name)
    trap.release(answers=False)
    assert assert_one_version(shaky, job).attempts == 1
    assert trap.sprung.is_set()


def test_a_job_that_kills_every_worker_fails_and_says_why(shaky, proxy, name):
    traps = [proxy.trap("runs/create") for _ in range(shaky.settings.max_attempts)]
    job = shaky.submit(name)
    for attempt, trap in enumerate(traps, 1):
        trap.wait()
        kill(shaky, job, attempt=attempt)
        trap.release(answers=False)
    job = finished(shaky, job)
    assert job.status == "failed"
    assert "died or froze on each of 3 tries" in job.error
    with pytest.raises(NotFound):
        shaky.store.registry.route(name)


def test_a_worker_that_is_told_to_quit_hands_its_job_back(shaky, proxy, name):
    with fitting(shaky, proxy, name) as job:
        worker, _ = holder(shaky, job)
        worker.process.send_signal(signal.SIGQUIT)
        worker.process.wait()
    assert "A job was handed back." in [line["message"] for line in log_of(worker, job)]
    worker.start()
    assert assert_one_version(shaky, job).attempts == 2


def test_a_running_job_is_cancelled(shaky, proxy, name):
    with fitting(shaky, proxy, name) as job:
        assert shaky.store.jobs.cancel(job.id).status == "cancelled"
    wait_until_stopped(holder(shaky, job)[0], job)
    assert shaky.store.jobs.get(job.id).status == "cancelled"
    with pytest.raises(NotFound):
        shaky.store.registry.route(name)


def test_a_job_that_is_registering_is_past_cancelling(shaky, proxy, name):
    trap = proxy.trap(CREATE_VERSION, after=True)
    job = shaky.submit(name)
    trap.wait()
    assert shaky.store.jobs.cancel(job.id).status == "running"
    trap.release()
    assert_one_version(shaky, job)


def test_jobs_outlast_a_killed_redis_and_a_cancelled_one_never_runs(shaky, proxy, name):
    traps = [proxy.trap("runs/create") for _ in shaky.workers]
    jobs = [shaky.submit(f"{name}-{i}") for i in range(4)]
    for trap in traps:
        trap.wait()
    (cancelled, *_) = shaky.store.jobs.list(status="queued").items
    shaky.store.jobs.cancel(cancelled.id)
    shaky.redis.kill()
    logged = proxy.count("runs/update")
    for trap in traps:
        trap.release()
    wait_until(lambda: proxy.count("runs/update") >= logged + len(traps))  # next, they commit
    shaky.redis.start()
    for job in jobs:
        if job.id != cancelled.id:
            assert_one_version(shaky, job)
    assert shaky.store.jobs.get(cancelled.id).attempts == 0


def test_a_job_whose_message_is_lost_still_runs(hasty, name):
    with hasty.workers[0].frozen(), hasty.store.redis.connect() as redis:
        wait_until(
            lambda: all(
                client["cmd"] != "brpop" or "b" not in client["flags"] for client in redis.client_list()
            )
        )
        job = hasty.submit(name)
        assert redis.delete("bnserve.train") == 1
    assert hasty.finished(job.id).version == 1


def test_a_job_waits_for_mlflow(shaky, proxy, name):
    trap = proxy.trap("runs/log-batch")
    job = shaky.submit(name)
    trap.wait()
    proxy.down = True
    trap.release(answers=False)
    try:
        wait_until(lambda: "waiting for" in shaky.store.jobs.get(job.id).stage)
    finally:
        proxy.down = False
    assert assert_one_version(shaky, job).attempts == 1


def test_logs_are_json_and_hold_no_values_from_rows(shaky, name):
    job = shaky.finished(
        shaky.submit(name, "x,y\n1,a\nconfidential,b\n", columns={"x": {"kind": "numeric"}}).id
    )
    assert "confidential" in job.error
    worker, _ = holder(shaky, job)
    wait_until(lambda: "A job failed." in worker.log.read_text())
    for worker in shaky.workers:
        assert "confidential" not in worker.log.read_text()
        assert all(json.loads(line)["level"] for line in worker.log.read_text().splitlines())
