"""Jobs before a worker takes them."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from bnserve.errors import BnserveError, Cancelled
from bnserve_store.errors import Conflict, NotFound, QueueFull
from bnserve_store.jobs import queue
from tests.stack import upload
from tests.store.models import SWAPPED_CSV, files_under


def test_a_job_without_a_worker_is_queued_and_an_unknown_one_is_not_found(new_stack, name):
    stack = new_stack()
    job = stack.store.jobs.get(stack.submit(name).id)
    assert (job.status, job.progress, job.model, job.version) == ("queued", 0, name, None)
    for ask in (stack.store.jobs.get, stack.store.jobs.cancel, stack.store.jobs.delete):
        with pytest.raises(NotFound, match="no job"):
            ask(uuid.uuid4().hex)


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"target": "why"}, "'why' is not a column"),
        ({"learner": "tam"}, "Did you mean 'tan'"),
        ({"options": {"smoothin": 1}}, "Did you mean 'smoothing'"),
        ({"evaluation": {"dataset": "0" * 32}}, "no dataset"),
        ({"data": ["0" * 32]}, "no dataset"),
        ({"data": ["0" * 32] * 2}, "count twice"),
        ({"data": []}, "between 1 and"),
        ({"data": ""}, "empty"),
        ({"name": "a/b"}, "1 to 64 letters"),
    ],
)
def test_a_bad_request_is_refused_at_once_and_stores_nothing(stack, mlflow_server, name, request_, message):
    datasets = mlflow_server.artifacts / "bnserve" / "datasets"
    before = files_under(datasets)
    with pytest.raises(BnserveError, match=message):
        stack.submit(**{"name": name, "data": f"{name},y\n1,a\n2,b\n", **request_})
    assert files_under(datasets) == before
    assert stack.store.jobs.list(model=name).items == []


def test_a_test_dataset_needs_the_target(stack, name):
    unlabelled = stack.store.datasets.add(upload("colour,zone\nred,EU\nblue,NA\n"))
    with pytest.raises(BnserveError, match="to evaluate on has no column 'y'"):
        stack.submit(name, evaluation={"dataset": unlabelled.id})


def test_a_repeated_request_makes_one_job_even_when_the_queue_is_full(new_stack, name):
    stack = new_stack(max_queue=1)
    with ThreadPoolExecutor(6) as pool:
        ids = set(pool.map(lambda _: stack.submit(name, idempotency_key="k").id, range(6)))
    assert ids == {job.id for job in stack.store.jobs.list().items}
    assert len(ids) == 1
    with pytest.raises(BnserveError, match="different request"):
        stack.submit(name, SWAPPED_CSV, idempotency_key="k")


def test_the_queue_has_a_limit_that_a_race_cannot_pass(new_stack, name):
    stack = new_stack(max_queue=3)
    with ThreadPoolExecutor(8) as pool:
        errors = [future.exception() for future in [pool.submit(stack.submit, name) for _ in range(8)]]
    assert [type(error) for error in errors if error] == [QueueFull] * 5
    stack.store.jobs.cancel(stack.store.jobs.list().items[0].id)
    stack.submit(name)
    figures = stack.store.jobs.figures()
    assert (figures.queued, figures.running, figures.finished["cancelled"].count) == (3, 0, 1)


def test_lists_are_filtered_and_paged_newest_first(new_stack):
    stack = new_stack()
    jobs, ids = stack.store.jobs, [stack.submit("ab"[i % 2]).id for i in range(5)]
    jobs.cancel(ids[1])
    first = jobs.list(limit=2, model="a")
    second = jobs.list(limit=2, model="a", page=first.next_page)
    assert [job.id for job in (*first.items, *second.items)] == [ids[4], ids[2], ids[0]]
    assert second.next_page is None
    assert [job.id for job in jobs.list(status="cancelled").items] == [ids[1]]


def test_only_a_job_that_has_ended_is_deleted(new_stack, name):
    stack = new_stack()
    jobs, job = stack.store.jobs, stack.submit(name)
    with pytest.raises(Conflict, match="Cancel it first"):
        jobs.delete(job.id)
    assert jobs.cancel(job.id) == jobs.cancel(job.id)
    jobs.delete(job.id)
    assert jobs.list().items == []


def test_a_job_that_has_left_the_list_is_gone_whatever_the_time_is_in_redis(new_stack, name, monkeypatch):
    stack = new_stack()
    jobs, job = stack.store.jobs, stack.submit(name)
    jobs.cancel(job.id)
    later = time.time() + stack.settings.job_retention_seconds + 1
    monkeypatch.setattr(queue, "time", SimpleNamespace(time=lambda: later))
    assert jobs.list().items == []
    with pytest.raises(NotFound):
        jobs.get(job.id)


def test_a_job_has_one_holder_and_handing_it_back_costs_no_try(new_stack, name):
    stack = new_stack(max_attempts=1)
    leases, job = stack.store.leases, stack.submit(name)
    first = leases.claim(job.id)
    assert leases.claim(job.id) is None
    first.release()
    second = leases.claim(job.id)
    with pytest.raises(Cancelled):
        first.fail("Too late.")
    second.report("fitting", 0.5)
    second.renew()
    job = stack.store.jobs.get(job.id)
    assert (job.status, job.stage, job.progress, job.attempts) == ("running", "fitting", 0.5, 2)
