"""Logged predictions as users read them: one by its id, a page of them, or a table."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnserve.core.column import Cell
from bnserve.data.cells.meaning import cell_text, text_of
from bnserve_store.actions.monitoring.log import PredictionLog, missing_prediction
from bnserve_store.monitoring.entries import TIME, span_of_id
from bnserve_store.monitoring.periods import Span
from bnserve_store.monitoring.shelf import within
from bnserve_store.records import Page, bad_page, time_text
from bnserve_store.store import Store

_PAGE = re.compile(r"([0-9]{1,18})-([0-9]{1,18})")


@dataclass(frozen=True)
class LoggedPrediction:
    """`inputs` is the row as it was sent. `options` has the request's `gaps`, `costs` and `class_prior`."""

    id: str
    time: str
    version: int
    request_id: str | None
    inputs: Mapping[str, Any]
    options: Mapping[str, Any]
    predicted: Cell = field(metadata={"data_key": "class"})
    posterior: Mapping[str, float]
    outcome: str | None

    def plain(self) -> dict[str, Any]:
        return {"class" if name == "predicted" else name: value for name, value in vars(self).items()}


@dataclass(frozen=True)
class LogFilter:
    span: Span = field(default_factory=Span)
    version: int | None = None
    id: str | None = None

    def condition(self, log: PredictionLog) -> pc.Expression:
        condition = within(log.kept(self.span))
        for name, value in {"version": self.version, "id": self.id}.items():
            condition &= pc.scalar(True) if value is None else pc.field(name) == value
        return condition


def find_prediction(store: Store, name: str, prediction_id: str) -> LoggedPrediction:
    """The latest with this id."""
    wanted = LogFilter(span_of_id(prediction_id), id=prediction_id)
    for found in list_predictions(store, name, wanted, 1).items:
        return found
    raise missing_prediction(name, prediction_id)


def list_predictions(
    store: Store, name: str, wanted: LogFilter, limit: int, page: str | None = None
) -> Page[LoggedPrediction]:
    """Newest first. A page's token is a file's slot, and the place in it of the page's first row."""
    start = _PAGE.fullmatch(page or "")
    if page is not None and start is None:
        raise bad_page(page)
    log, rows = PredictionLog.up_to_date(store, name), list[dict[str, Any]]()
    for file in reversed(log.predictions.files()):
        if len(rows) > limit:
            break
        if (start and file.slot > int(start[1])) or not file.touches(log.kept(wanted.span)):
            continue
        if (table := log.predictions.read(file)) is not None:
            table = table.slice(0, int(start[2]) + 1) if start and file.slot == int(start[1]) else table
            table = table.append_column("place", pa.array(np.arange(len(table)))).filter(
                wanted.condition(log)
            )
            newest = table.slice(max(len(table) - limit - 1, 0)).to_pylist()[::-1]
            rows += [{**row, "slot": file.slot} for row in newest]
    outcomes = _outcomes(log, [row["id"] for row in rows[:limit]])
    following = f"{rows[limit]['slot']}-{rows[limit]['place']}" if len(rows) > limit else None
    return Page([_logged(row, outcomes) for row in rows[:limit]], following)


def prediction_batches(store: Store, name: str, wanted: LogFilter) -> Iterator[pa.RecordBatch]:
    """Oldest first. Inputs are text, as callers and versions need not agree on a column's type."""
    log = PredictionLog.up_to_date(store, name)
    labels, inputs = dict[str, None](), dict[str, None]()
    for table in log.tables(wanted.span):
        for row in table.filter(wanted.condition(log)).select(["classes", "inputs"]).to_pylist():
            labels.update(dict.fromkeys(map(text_of, parsed_labels(row["classes"]))))
            inputs.update(dict.fromkeys(json.loads(row["inputs"])))
    outcomes = _outcomes(log, None)
    yield _batch([], [], labels, inputs)
    for table in log.tables(wanted.span):
        table = table.filter(wanted.condition(log))
        yield _batch(
            [_logged(row, outcomes) for row in table.to_pylist()], table["time"].to_pylist(), labels, inputs
        )


@lru_cache(maxsize=64)
def parsed_labels(classes: str) -> Sequence[Cell]:
    return tuple(json.loads(classes))


def _batch(
    rows: Sequence[LoggedPrediction],
    times: Sequence[Any],
    labels: Mapping[str, None],
    inputs: Mapping[str, None],
) -> pa.RecordBatch:
    columns = {
        "prediction_id": pa.array([row.id for row in rows], pa.string()),
        "time": pa.array(times, TIME),
        "version": pa.array([row.version for row in rows], pa.int32()),
        "class": pa.array([text_of(row.predicted) for row in rows], pa.string()),
        **{
            f"posterior_{label}": pa.array([row.posterior.get(label) for row in rows], pa.float64())
            for label in labels
        },
        "outcome": pa.array([row.outcome for row in rows], pa.string()),
    }
    for name in inputs:
        cells = pa.array([cell_text(row.inputs.get(name)) for row in rows], pa.string())
        columns[f"input_{name}" if name in columns else name] = cells
    return pa.RecordBatch.from_pydict(columns)


def _outcomes(log: PredictionLog, ids: Sequence[str] | None) -> Mapping[int, str]:
    joined = log.with_outcomes(ids=ids)
    return dict(zip(joined["serial"].tolist(), joined["outcome"].tolist(), strict=True))


def _logged(row: Mapping[str, Any], outcomes: Mapping[int, str]) -> LoggedPrediction:
    labels = parsed_labels(row["classes"])
    return LoggedPrediction(
        id=row["id"],
        time=time_text(row["time"].timestamp()),
        version=row["version"],
        request_id=row["request_id"],
        inputs=json.loads(row["inputs"]),
        options={name: value for name, value in json.loads(row["options"]).items() if name != "style"},
        predicted=row["action"] or labels[row["choice"]],
        posterior=dict(zip(map(text_of, labels), row["posterior"], strict=True)),
        outcome=outcomes.get(row["serial"]),
    )
