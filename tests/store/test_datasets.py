import os
import tempfile
import tracemalloc

import pytest

from bnserve.errors import BnserveError, LimitError
from bnserve_store.actions.delete import delete_dataset
from bnserve_store.errors import Conflict, NotFound, Unreadable
from bnserve_store.mlflow.datasets import Upload
from bnserve_store.process.scratch import remove_abandoned, scratch_file
from tests.examples import PAINT_CSV
from tests.stack import upload


def table(name):
    return f"{PAINT_CSV}{name},1,EU,no\n"


def test_a_dataset_is_described_and_comes_back_as_it_was(stack, name):
    datasets = stack.store.datasets
    added = datasets.add(upload(table(name), "paint.csv"))
    assert (added.rows, added.filename, added.expires_at) == (11, "paint.csv", None)
    assert datasets.get(added.id).column_names == ["colour", "size", "zone", "y"]
    with datasets.open(added.id) as source:
        assert source.path.read_text() == table(name)
    assert not source.path.exists()


def test_the_id_follows_the_content_and_the_options(stack, name):
    add = stack.store.datasets.add
    first, headless = add(upload(table(name))), add(upload(table(name), header=False))
    assert add(upload(table(name), "other.csv")).id == first.id
    assert (headless.rows, headless.id != first.id) == (12, True)
    with stack.store.datasets.open(headless.id) as source:
        assert source.options.header is False


def test_lists_are_paged_newest_first(stack, name):
    ids = [stack.store.datasets.add(upload(table(f"{name}{i}"))).id for i in range(3)]
    first = stack.store.datasets.list(limit=2)
    second = stack.store.datasets.list(limit=1, page=first.next_page)
    assert [dataset.id for dataset in (*first.items, *second.items)] == ids[::-1]
    with pytest.raises(BnserveError, match="page token"):
        stack.store.datasets.list(page="-1")


def test_deleting_removes_the_files_unless_a_job_needs_them(new_stack, mlflow_server, name):
    stack = new_stack()
    dataset = stack.store.datasets.add(upload(table(name)))
    job = stack.submit(name, [dataset.id])
    with pytest.raises(Conflict, match=job.id):
        delete_dataset(stack.store, dataset.id)
    stack.store.jobs.cancel(job.id)
    assert list(mlflow_server.artifacts.rglob(f"*{dataset.id}*"))
    delete_dataset(stack.store, dataset.id)
    assert not list(mlflow_server.artifacts.rglob(f"*{dataset.id}*"))
    with pytest.raises(NotFound, match="no dataset"):
        delete_dataset(stack.store, dataset.id)


@pytest.mark.parametrize("dataset_id", ["0" * 32, "", "..", "../dataset-index"])
def test_an_unknown_id_is_not_found(stack, dataset_id):
    with pytest.raises(NotFound, match="no dataset"):
        delete_dataset(stack.store, dataset_id)


def test_empty_and_oversized_files_are_refused(stack):
    datasets = stack.new_store(max_upload_bytes=100).datasets
    with pytest.raises(BnserveError, match="empty"):
        datasets.add(upload(""))
    with pytest.raises(LimitError, match="100 bytes"):
        datasets.add(upload(PAINT_CSV))


def test_a_record_of_a_later_format_is_refused(stack, mlflow_server, name):
    dataset = stack.store.datasets.add(upload(table(name)))
    record = next(mlflow_server.artifacts.rglob(f"{dataset.id}/dataset.json"))
    record.write_text(record.read_text().replace('"format":1', '"format":2'))
    with pytest.raises(Unreadable, match="format 2"):
        stack.store.datasets.get(dataset.id)


def test_a_large_file_is_never_held_whole(stack, tmp_path):
    path, datasets = tmp_path / "large.csv", stack.store.datasets
    path.write_text("a,y\n" + f"{'x' * 60},yes\n" * 10**6)
    tracemalloc.start()
    with path.open("rb") as file, datasets.receive(Upload(file)) as received:
        dataset = datasets.add_inline(received, ["a", "y"])
    with datasets.open(dataset.id) as source:
        assert source.path.stat().st_size == path.stat().st_size
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    delete_dataset(stack.store, dataset.id)
    assert peak < path.stat().st_size / 3


def test_only_abandoned_scratch_folders_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with scratch_file() as in_use:
        abandoned = in_use.parent.with_name(f"{in_use.parent.name}-left")
        abandoned.mkdir()
        for folder in (in_use.parent, abandoned):
            os.utime(folder, (0, 0))
        remove_abandoned()
        assert list(tmp_path.iterdir()) == [in_use.parent]
