"""The routes that list the learners, start training, and follow or cancel its job."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from bnserve.core.options import option
from bnserve.learning.learners.table import LEARNERS
from bnserve.learning.spec import TrainingSpec
from bnserve_service.api.endpoints import Resource, idempotency_key
from bnserve_service.api.forms import required, texts, values_of
from bnserve_service.api.openapi import json_schema
from bnserve_service.api.replies import Reply, json_reply
from bnserve_service.api.shared_fields import EXAMPLE_TABLE, Paging, TableFields
from bnserve_service.process.service import current_service, current_store
from bnserve_store.actions.submit import TrainingRequest, submit
from bnserve_store.jobs.records import Job, Promote, Status
from bnserve_store.records import Page

resource = Resource("jobs", "Training, which runs on a worker.")
_EXAMPLE = {"name": "example", "target": "ill", **EXAMPLE_TABLE}


@dataclass(frozen=True)
class TrainRequest(TableFields, TrainingSpec):
    name: str = required("The model's name: 1 to 64 letters, digits, '_' or '-'.")
    dataset: Sequence[str] = texts("The id of a dataset, or the ids of several whose rows are joined.")
    promote: Promote = option("never", "Whether a version after the first replaces the champion.")
    allow_changes: bool = option(False, "Promote it even with another target, classes or decision rule.")


@dataclass(frozen=True)
class JobFilter(Paging):
    model: str | None = option(None, "Only the jobs of this model.")
    status: Status | None = option(None, "Only the jobs in this state.")


@dataclass(frozen=True)
class LearnerDescription:
    """`options` has a JSON Schema for each option, with its type, default, range and description."""

    name: str
    summary: str
    needs_target: bool
    options: dict[str, dict[str, Any]]


@resource.view("GET /v1/learners", "read")
def list_learners(paging: Paging) -> Page[LearnerDescription]:
    """List the learners, each with the JSON Schema of every option"""
    return paging.cut_from(_learners())


@cache
def _learners() -> list[LearnerDescription]:
    return [
        LearnerDescription(one.name, one.summary, one.needs_target, json_schema(one.options)["properties"])
        for one in LEARNERS.values()
    ]


@resource.view(
    "POST /v1/train", "train", gives=Job, status=202, idempotent=True, work="upload", example=_EXAMPLE
)
def train(asked: TrainRequest) -> Reply:
    """Train a new version of a model

    Give `name`, `target` and the data: `dataset`, `rows` or `file`. Then follow the job at `Location`.
    """
    asked.check_source(current_service().settings, asked.dataset)
    spec = TrainingSpec(**values_of(asked, TrainingSpec))
    data = asked.dataset or asked.upload()
    request = TrainingRequest(asked.name, data, spec, asked.promote, idempotency_key(), asked.allow_changes)
    job = submit(current_store(), request)
    return json_reply(job, 202, [("Location", f"/v1/jobs/{job.id}")])


@resource.view("GET /v1/jobs", "train")
def list_jobs(wanted: JobFilter) -> Page[Job]:
    """List jobs, newest first, without their validation reports"""
    page = current_store().jobs.list(wanted.limit, wanted.page, wanted.model, wanted.status)
    return replace(page, items=[replace(job, validation=None) for job in page.items])


@resource.view("GET /v1/jobs/<id>", "train")
def get_job(id: str) -> Job:
    """A job's progress or result"""
    return current_store().jobs.get(id)


@resource.view("POST /v1/jobs/<id>/cancel", "train")
def cancel_job(id: str) -> Job:
    """Cancel a queued or running job

    A job that has ended, or has begun to register its version, is left as it is.
    """
    return current_store().jobs.cancel(id)


@resource.view("DELETE /v1/jobs/<id>", "admin", status=204)
def delete_job(id: str) -> None:
    """Delete the record of a job that has ended"""
    current_store().jobs.delete(id)
