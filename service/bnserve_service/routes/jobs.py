from collections.abc import Sequence
from dataclasses import dataclass

from bnserve.core.options import option
from bnserve.learning.spec import TrainingSpec
from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import required, texts, values_of
from bnserve_service.api.openapi import page_type
from bnserve_service.api.replies import Reply, json_reply, no_content
from bnserve_service.api.shared_fields import Paging, TableFields
from bnserve_store.actions.submit import TrainingRequest, submit
from bnserve_store.jobs.records import Job, Promote, Status

resource = Resource("jobs", "Training, which runs on a worker.")


@dataclass(frozen=True)
class TrainRequest(TableFields, TrainingSpec):
    name: str = required("The model's name: 1 to 64 letters, digits, '_' or '-'.")
    dataset: Sequence[str] = texts("The id of a dataset, or the ids of several whose rows are joined.")
    promote: Promote = option("never", "Whether a version after the first replaces the champion.")


@dataclass(frozen=True)
class JobFilter(Paging):
    model: str | None = option(None, "Only the jobs of this model.")
    status: Status | None = option(None, "Only the jobs in this state.")


@resource.route("POST /v1/train", "train", takes=TrainRequest, gives=Job, status=202, idempotent=True)
def train(call: Call) -> Reply:
    """Train a new version of a model

    Give `name`, `target` and the data: `dataset`, `rows` or `file`. Then follow the job at `Location`.
    """
    request = call.parse(TrainRequest)
    request.check_source(call, request.dataset)
    spec = TrainingSpec(**values_of(request, TrainingSpec))
    data = request.dataset or request.upload()
    job = submit(
        call.service.store, TrainingRequest(request.name, data, spec, request.promote, call.idempotency_key)
    )
    return json_reply(job, 202, [("Location", f"/v1/jobs/{job.id}")])


@resource.route("GET /v1/jobs", "train", takes=JobFilter, gives=page_type(Job))
def list_jobs(call: Call) -> Reply:
    """List jobs, newest first"""
    wanted = call.parse(JobFilter)
    return json_reply(call.service.store.jobs.list(wanted.limit, wanted.page, wanted.model, wanted.status))


@resource.route("GET /v1/jobs/<id>", "train", gives=Job)
def get_job(call: Call, id: str) -> Reply:
    """A job's progress or result"""
    return json_reply(call.service.store.jobs.get(id))


@resource.route("POST /v1/jobs/<id>/cancel", "train", gives=Job)
def cancel_job(call: Call, id: str) -> Reply:
    """Cancel a queued or running job

    A job that has ended, or has begun to register its version, is left as it is.
    """
    return json_reply(call.service.store.jobs.cancel(id))


@resource.route("DELETE /v1/jobs/<id>", "admin", status=204)
def delete_job(call: Call, id: str) -> Reply:
    """Delete the record of a job that has ended"""
    call.service.store.jobs.delete(id)
    return no_content()
