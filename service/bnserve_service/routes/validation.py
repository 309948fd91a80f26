"""The routes that score a version on labelled rows, and that give its training's held-out predictions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import orjson
import pyarrow as pa
from flask import request

from bnserve.core.options import option
from bnserve.data.writing import write_batches
from bnserve.learning.validation.on_table import ReportOptions
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import texts, values_of
from bnserve_service.api.openapi import ModelAnswer, extended
from bnserve_service.api.replies import JSON, TABLE_FORMATS, Reply, answer_headers, long_reply, table_type
from bnserve_service.api.shared_fields import EXAMPLE_TABLE, TableFields
from bnserve_service.process.service import current_service, current_store
from bnserve_store.actions.evaluate import VersionEvaluation, evaluate_version
from bnserve_store.actions.held_out import read_held_out

resource = Resource("validation", "How well a version predicts rows that it did not learn from.")


@dataclass(frozen=True)
class EvaluateRequest(TableFields, ReportOptions):
    dataset: str | None = option(None, "The id of a labelled dataset.")
    subgroups: Sequence[str] = texts("Columns to report the metrics by.")


HeldOutRows = extended("HeldOutRows", ModelAnswer, rows=list[dict[str, Any]])


@resource.view("POST /v1/models/<ref>/evaluate", "train", work="file", example=EXAMPLE_TABLE)
def evaluate(asked: EvaluateRequest, ref: str) -> VersionEvaluation:
    """Score a version on labelled rows, and log the report in MLflow"""
    asked.check_source(current_service().settings, asked.dataset)
    options = ReportOptions(**values_of(asked, ReportOptions))
    return evaluate_version(current_store(), ref, asked.dataset or asked.upload(), options)


@resource.view(
    "GET /v1/models/<ref>/held-out", "train", work="file", gives=HeldOutRows, gives_files=TABLE_FORMATS
)
def held_out(ref: str) -> Reply:
    """The predictions that a version's metrics come from

    Each has its `row` in the dataset, from 0, its `fold` and its `truth`.
    The answer is in the type that `Accept` names.
    """
    loaded, media_type = current_store().cache.get(ref), table_type(request.headers.get("Accept"))
    batches = read_held_out(current_store(), loaded.version)
    if media_type == JSON:
        pieces = _as_json({"model": loaded.name, "version": loaded.number}, batches)
    else:
        pieces = write_batches(batches, TABLE_FORMATS[media_type])
    reply = long_reply(pieces, media_type, current_service().settings)
    reply.headers.extend(answer_headers(loaded, True, ()))
    return reply


def _as_json(about: dict[str, Any], batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    yield orjson.dumps({**about, "exact": True, "warnings": []})[:-1] + b',"rows":['
    for number, batch in enumerate(batches):
        yield b"," * bool(number) + orjson.dumps(batch.to_pylist())[1:-1]
    yield b"]}"
