"""The routes that score a version on labelled rows, and that give its training's held-out predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bnserve.core.options import option
from bnserve.learning.validation.on_table import ReportOptions
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import texts, values_of
from bnserve_service.api.openapi import ModelAnswer, extended
from bnserve_service.api.replies import TABLE_FORMATS, Reply
from bnserve_service.api.shared_fields import EXAMPLE_TABLE, TableFields
from bnserve_service.process.service import current_service, current_store
from bnserve_service.protocols.tables import table_reply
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
    loaded = current_store().cache.get(ref)
    return table_reply(loaded, read_held_out(current_store(), loaded.version))
