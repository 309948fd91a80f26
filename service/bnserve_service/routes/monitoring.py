"""The routes that watch a served model: drift, the prediction log, outcomes, performance and replay."""

from dataclasses import dataclass

from flask import request

from bnserve.core.options import option
from bnserve.data.writing import write_batches
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.replies import JSON, TABLE_FORMATS, Reply, json_reply, long_reply, table_type
from bnserve_service.api.shared_fields import EXAMPLE_TABLE, Paging, SpanFields, TableFields
from bnserve_service.process.service import current_service, current_store
from bnserve_store.actions.monitoring import drift, log, lookup, outcomes, performance, replay
from bnserve_store.jobs.records import Job
from bnserve_store.monitoring.periods import Period, Span
from bnserve_store.records import Page
from bnserve_store.store import Store

resource = Resource("monitoring", "What a served model is asked, and how well it answers.")
_EXAMPLE_OUTCOMES = {"rows": [{"id": "patient-17", "outcome": "yes"}]}


@dataclass(frozen=True)
class PeriodRequest(SpanFields):
    period: Period = option("day", "The length of each of the `periods`.")


@dataclass(frozen=True)
class DriftRequest(TableFields):
    dataset: str | None = option(None, "The id of a dataset.")


@dataclass(frozen=True)
class LoggingRequest:
    enabled: bool | None = option(None, "Whether predictions are logged from now on.")
    id_column: str | None = option(None, 'The column that holds each row\'s id. With "", ids are made up.')
    retention_days: int | None = option(
        None, "How long rows are kept; at first 90.", at_least=1, at_most=36_500
    )


@dataclass(frozen=True)
class LogRequest(SpanFields, Paging):
    version: int | None = option(None, "Only this version's predictions.", at_least=1, at_most=10**9)
    id: str | None = option(None, "Only the predictions with this id.")


@resource.view("GET /v1/models/<ref>/drift", "train", work="question")
def traffic_drift(asked: PeriodRequest, ref: str) -> drift.VersionDrift:
    """A version's traffic against its training rows

    Traffic is counted by the hour. Without `since` and `until`, it is that of the last seven days.
    """
    span = Span.of(asked.since or (None if asked.until else "7d"), asked.until)
    return drift.traffic_drift(_flushed_store(), ref, span, asked.period)


@resource.view("POST /v1/models/<ref>/drift", "train", work="file", example=EXAMPLE_TABLE)
def table_drift(asked: DriftRequest, ref: str) -> drift.VersionDrift:
    """A table against a version's training rows"""
    asked.check_source(current_service().settings, asked.dataset)
    return drift.table_drift(current_store(), ref, asked.dataset or asked.upload())


@resource.view("GET /v1/models/<name>/logging", "read")
def get_logging(name: str) -> log.LogState:
    """Whether a model's predictions are logged, and how many rows were lost"""
    return log.log_state(_flushed_store(), name)


@resource.view("PUT /v1/models/<name>/logging", "admin", example={"enabled": True})
def set_logging(asked: LoggingRequest, name: str) -> log.LogState:
    """Switch the prediction log on or off

    A field that is left out stays as it is. Every API process follows within two seconds.
    """
    changes = {
        field: None if value == "" else value for field, value in vars(asked).items() if value is not None
    }
    return log.set_logging(current_store(), name, changes)


@resource.view(
    "GET /v1/models/<name>/predictions",
    "log",
    work="file",
    gives=Page[lookup.LoggedPrediction],
    gives_files=TABLE_FORMATS,
)
def list_predictions(asked: LogRequest, name: str) -> Reply:
    """List logged predictions, newest first

    If `Accept` names a table, it has all the rows that match, oldest first, and no pages.
    """
    wanted, media_type = (
        lookup.LogFilter(asked.span, asked.version, asked.id),
        table_type(request.headers.get("Accept")),
    )
    if media_type == JSON:
        page = lookup.list_predictions(_flushed_store(), name, wanted, asked.limit, asked.page)
        return json_reply(Page([one.plain() for one in page.items], page.next_page))
    batches = lookup.prediction_batches(_flushed_store(), name, wanted)
    pieces = write_batches(batches, TABLE_FORMATS[media_type])
    reply = long_reply(pieces, media_type, current_service().settings)
    reply.headers.append(("X-Model", name))
    return reply


@resource.view(
    "GET /v1/models/<name>/predictions/<text:id>", "log", work="file", gives=lookup.LoggedPrediction
)
def get_prediction(name: str, id: str) -> Reply:
    """The latest logged prediction with an id"""
    return json_reply(lookup.find_prediction(_flushed_store(), name, id).plain())


@resource.view("DELETE /v1/models/<name>/predictions/<text:id>", "admin", status=204)
def delete_prediction(name: str, id: str) -> None:
    """Delete every logged prediction and outcome with an id"""
    log.erase(_flushed_store(), name, id)


@resource.view("POST /v1/models/<name>/outcomes", "train", work="upload", example=_EXAMPLE_OUTCOMES)
def add_outcomes(asked: TableFields, name: str) -> outcomes.AddedOutcomes:
    """Add true values, by the ids of their predictions

    The ids are in `prediction_id`, the log's `id_column` or `id`, and the values in the target's column or
    `outcome`. A later value for an id replaces the earlier one, and an empty one withdraws it.
    """
    asked.check_source(current_service().settings)
    return outcomes.add_outcomes(_flushed_store(), name, asked.upload())


@resource.view("GET /v1/models/<ref>/performance", "train", work="file")
def get_performance(asked: PeriodRequest, ref: str) -> performance.Performance:
    """A version's metrics on its logged predictions that have outcomes"""
    return performance.performance(_flushed_store(), ref, asked.span, asked.period)


@resource.view("POST /v1/models/<ref>/replay", "train", gives=Job, status=202)
def start_replay(asked: SpanFields, ref: str) -> Reply:
    """Score a version on the model's logged traffic, beside what was served

    Follow the job at `Location`. Its `replay` has the result.
    """
    job = replay.submit_replay(_flushed_store(), ref, asked.span)
    return json_reply(job, 202, [("Location", f"/v1/jobs/{job.id}")])


def _flushed_store() -> Store:
    """So that a caller sees at once what this process has just predicted."""
    current_service().recorder.flush()
    return current_store()
