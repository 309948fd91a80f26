"""Logged predictions as users read them: one by its id, a page of them, or a table."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnserve.core.column import Cell
from bnserve.core.kernels import Floats, Ints
from bnserve.data.cells.converting import from_objects
from bnserve.data.cells.meaning import cell_text, text_of
from bnserve.data.files.opened import block_rows
from bnserve_store.actions.monitoring.log import PredictionLog, missing_prediction
from bnserve_store.monitoring.entries import PREDICTIONS, read_json, span_of_id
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
    labels, inputs = dict[str, None](), dict[str, Any]()
    for table in log.tables(wanted.span, ["id", "time", "version", "classes", "inputs"]):
        table = table.filter(wanted.condition(log))
        for classes in table["classes"].unique().to_pylist():
            labels.update(dict.fromkeys(map(text_of, parsed_labels(classes))))
        for row in map(read_json, table["inputs"].to_pylist()):
            inputs.update(row)
    outcomes = _outcomes(log, None)
    yield _batch(pa.RecordBatch.from_pylist([], PREDICTIONS), outcomes, labels, inputs)
    for table in log.tables(wanted.span):
        for rows in table.filter(wanted.condition(log)).to_batches(
            block_rows(4 * (len(labels) + len(inputs)))
        ):
            yield _batch(rows, outcomes, labels, inputs)


@lru_cache(maxsize=64)
def parsed_labels(classes: str) -> Sequence[Cell]:
    return tuple(read_json(classes))


def _batch(
    rows: pa.RecordBatch, outcomes: Mapping[int, str], labels: Collection[str], inputs: Iterable[str]
) -> pa.RecordBatch:
    choices, posteriors = _in_all_classes(rows, list(labels))
    columns = {
        "prediction_id": rows["id"],
        "time": rows["time"],
        "version": rows["version"],
        "class": pc.coalesce(rows["action"], pa.array(list(labels), pa.string()).take(choices)),
        **{
            f"posterior_{label}": pa.array(column, from_pandas=True)
            for label, column in zip(labels, posteriors, strict=True)
        },
        "outcome": pa.array(map(outcomes.get, rows["serial"].to_pylist()), pa.string()),
    }
    records = list(map(read_json, rows["inputs"].to_pylist()))
    for name in inputs:
        cells = from_objects([record.get(name) for record in records]).indexed()
        texts = pa.array([*map(cell_text, cells.values), None], pa.string())
        columns[f"input_{name}" if name in columns else name] = texts.take(cells.codes % np.int64(len(texts)))
    return pa.RecordBatch.from_pydict(columns)


def _in_all_classes(rows: pa.RecordBatch, labels: Sequence[str]) -> tuple[Ints, Floats]:
    """Each row's place in `labels`, and `posteriors[label, row]`: NaN if its version lacks the class."""
    choices, posteriors = np.empty(len(rows), np.int64), np.full((len(labels), len(rows)), np.nan)
    for classes in rows["classes"].unique().to_pylist():
        own = np.flatnonzero(pc.equal(rows["classes"], classes))
        places = np.array([labels.index(text_of(label)) for label in parsed_labels(classes)])
        choices[own] = places[rows["choice"].to_numpy()[own]]
        posteriors[np.ix_(places, own)] = (
            rows["posterior"].take(own).flatten().to_numpy().reshape(len(own), -1).T
        )
    return choices, posteriors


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
        inputs=read_json(row["inputs"]),
        options={name: value for name, value in read_json(row["options"]).items() if name != "style"},
        predicted=row["action"] or labels[row["choice"]],
        posterior=dict(zip(map(text_of, labels), row["posterior"], strict=True)),
        outcome=outcomes.get(row["serial"]),
    )
