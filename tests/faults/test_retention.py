import time

import pytest

from bnserve_store.actions.delete import expire_dataset
from bnserve_store.errors import NotFound
from bnserve_store.mlflow.datasets import expiry_of
from tests.stack import upload, wait_until


@pytest.fixture
def no_other_worker(stack):
    """The shared worker has the same MLflow but another Redis, so it would expire data that is needed."""
    with stack.worker.frozen():
        yield


@pytest.mark.usefixtures("no_other_worker")
def test_finished_jobs_and_inline_data_expire_but_nothing_else_does(new_stack, mlflow_server, name):
    stack = new_stack(job_retention_seconds=1, inline_retention_seconds=1)
    table = f"x,y\n{name},a\n1,b\n"
    kept = stack.store.datasets.add(upload(table))
    job = stack.submit(name, table)
    (inline,) = job.datasets
    assert stack.store.datasets.get(inline).expires_at

    wait_until(lambda: time.time() > expiry_of(inline))
    expire_dataset(stack.store, inline)
    stack.start_worker(reports=True, heartbeat_file=stack.folder / "alive")
    wait_until((stack.folder / "alive").exists)
    wait_until(lambda: stack.store.jobs.figures().finished["succeeded"].count)  # its data waited for it

    wait_until(lambda: not list(mlflow_server.artifacts.rglob(f"*{inline}*")))
    with pytest.raises(NotFound, match="expires"):
        stack.store.datasets.get(inline)
    wait_until(lambda: not stack.store.jobs.list().items)
    with pytest.raises(NotFound):
        stack.store.jobs.get(job.id)
    assert stack.store.datasets.get(kept.id).rows == 2
    run_files = f"*/{stack.store.cache.get(name).version.run_id}/artifacts/**/*"
    wait_until(lambda: {".svg", ".bin"} <= {path.suffix for path in mlflow_server.artifacts.glob(run_files)})
