"""The routes that keep, list and delete tables."""

from dataclasses import dataclass, replace

from flask import request

from bnserve.core.options import option
from bnserve.errors import BnserveError
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.replies import Reply, json_reply
from bnserve_service.api.shared_fields import EXAMPLE_TABLE, Paging, SpanFields, TableFields
from bnserve_service.process.service import current_service, current_store
from bnserve_store.actions import delete
from bnserve_store.actions.monitoring.outcomes import dataset_of_log
from bnserve_store.mlflow.datasets import Dataset
from bnserve_store.records import Page

resource = Resource("datasets", "Tables that are kept for training and evaluation.")


@dataclass(frozen=True)
class DatasetRequest(TableFields, SpanFields):
    filename: str | None = option(None, "A name to list the dataset by. By default, the file's own.")
    log: str | None = option(None, "A model's name. The table is then its logged rows that have outcomes.")


@dataclass(frozen=True)
class ColumnNames:
    columns: list[str]


@resource.view("POST /v1/datasets", "train", gives=Dataset, status=201, work="upload", example=EXAMPLE_TABLE)
def add_dataset(asked: DatasetRequest) -> Reply:
    """Upload a table, and see how it reads

    The same content with the same options is always the same dataset, so a repeat is safe.
    """
    dataset = _uploaded(asked) if asked.log is None else _from_log(asked, asked.log)
    return json_reply(dataset, 201, [("Location", f"/v1/datasets/{dataset.id}")])


def _uploaded(asked: DatasetRequest) -> Dataset:
    if asked.since or asked.until:
        raise BnserveError("'since' and 'until' go with 'log'.")
    asked.check_source(current_service().settings)
    upload = asked.upload()
    return current_store().datasets.add(replace(upload, filename=asked.filename or upload.filename))


def _from_log(asked: DatasetRequest, name: str) -> Dataset:
    service = current_service()
    service.access.check(request.environ, "log")
    if asked.rows is not None or asked.file is not None or asked.read_options:
        raise BnserveError("With 'log', give no 'rows', no 'file' and no reading options.")
    service.recorder.flush()
    return dataset_of_log(service.store, name, asked.span, asked.filename)


@resource.view("POST /v1/columns", "predict", work="upload", example=EXAMPLE_TABLE)
def column_names(asked: TableFields) -> ColumnNames:
    """The names of a table's columns, as they would be read. Nothing is kept"""
    asked.check_source(current_service().settings)
    with current_store().datasets.receive(asked.upload()) as file:
        return ColumnNames(file.column_names())


@resource.view("GET /v1/datasets", "train")
def list_datasets(paging: Paging) -> Page[Dataset]:
    """List datasets, newest first"""
    return current_store().datasets.list(paging.limit, paging.page)


@resource.view("GET /v1/datasets/<id>", "train")
def get_dataset(id: str) -> Dataset:
    """Describe a dataset's columns"""
    return current_store().datasets.get(id)


@resource.view("DELETE /v1/datasets/<id>", "admin", status=204)
def delete_dataset(id: str) -> None:
    """Delete a dataset and its file"""
    delete.delete_dataset(current_store(), id)
