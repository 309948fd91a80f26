from dataclasses import dataclass, replace

from bnserve.core.options import option
from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.openapi import page_type
from bnserve_service.api.replies import Reply, json_reply, no_content
from bnserve_service.api.shared_fields import Paging, TableFields
from bnserve_store.actions import delete
from bnserve_store.mlflow.datasets import Dataset

resource = Resource("datasets", "Tables that are kept for training and evaluation.")


@dataclass(frozen=True)
class DatasetRequest(TableFields):
    filename: str | None = option(None, "A name to list the dataset by. By default, the file's own.")


@resource.route("POST /v1/datasets", "train", takes=DatasetRequest, gives=Dataset, status=201)
def add_dataset(call: Call) -> Reply:
    """Upload a table, and see how it reads

    The same content with the same options is always the same dataset, so a repeat is safe.
    """
    request = call.parse(DatasetRequest)
    request.check_source(call)
    upload = request.upload()
    dataset = call.service.store.datasets.add(replace(upload, filename=request.filename or upload.filename))
    return json_reply(dataset, 201, [("Location", f"/v1/datasets/{dataset.id}")])


@resource.route("GET /v1/datasets", "train", takes=Paging, gives=page_type(Dataset))
def list_datasets(call: Call) -> Reply:
    """List datasets, newest first"""
    paging = call.parse(Paging)
    return json_reply(call.service.store.datasets.list(paging.limit, paging.page))


@resource.route("GET /v1/datasets/<id>", "train", gives=Dataset)
def get_dataset(call: Call, id: str) -> Reply:
    """Describe a dataset's columns"""
    return json_reply(call.service.store.datasets.get(id))


@resource.route("DELETE /v1/datasets/<id>", "admin", status=204)
def delete_dataset(call: Call, id: str) -> Reply:
    """Delete a dataset and its file"""
    delete.delete_dataset(call.service.store, id)
    return no_content()
