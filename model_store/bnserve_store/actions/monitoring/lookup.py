"""Logged predictions as users read them: one by its id, a page of them, or a table."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnserve.core.column import Cell
from bnserve.data.cells.converting import from_objects
from bnserve.data.cells.meaning import cell_text, text_of
from bnserve.data.files.opened import block_rows
from bnserve.inference.amounts import amount_names, limits_of, quantile_levels
from bnserve_store.actions.monitoring.log import PredictionLog, missing_prediction
from bnserve_store.monitoring.entries import PREDICTIONS, read_json, span_of_id
from bnserve_store.monitoring.periods import Span
from bnserve_store.monitoring.shelf import within
from bnserve_store.records import Page, bad_page, time_text
from bnserve_store.store import Store

_PAGE = re.compile(r"([0-9]{1,18})-([0-9]{1,18})")


@dataclass(frozen=True)
class LoggedPrediction:
    """`inputs` is the row as it was sent. `options` has those of the request, such as `gaps` or `quantiles`.

    It has a `class` and a `posterior`, or else a number's `mean`, `quantiles` and `above`.
    """

    id: str
    time: str
    version: int
    request_id: str | None
    inputs: Mapping[str, Any]
    options: Mapping[str, Any]
    outcome: str | None
    predicted: Cell | None = field(default=None, metadata={"data_key": "class"})
    posterior: Mapping[str, float] | None = None
    mean: float | None = None
    quantiles: Mapping[str, float] | None = None
    above: Mapping[str, float] | None = None

    def plain(self) -> dict[str, Any]:
        unused = ("mean", "quantiles", "above") if self.mean is None else ("predicted", "posterior")
        fields = {name: value for name, value in vars(self).items() if name not in unused}
        return {"class" if name == "predicted" else name: value for name, value in fields.items()}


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
    answers, inputs = dict[str, None](), dict[str, Any]()
    for table in log.tables(wanted.span, ["id", "time", "version", "classes", "choice", "options", "inputs"]):
        table = table.filter(wanted.condition(log))
        kinds = table.select(["classes", "options"]).append_column("is_number", table["choice"].is_null())
        for kind in kinds.group_by(kinds.column_names, use_threads=False).aggregate([]).to_pylist():
            answers.update(dict.fromkeys(_answer_names(**kind)))
        for row in map(read_json, table["inputs"].to_pylist()):
            inputs.update(row)
    outcomes, names = _outcomes(log, None), list(answers) or ["class"]
    yield _batch(pa.RecordBatch.from_pylist([], PREDICTIONS), outcomes, names, inputs)
    for table in log.tables(wanted.span):
        for rows in table.filter(wanted.condition(log)).to_batches(
            block_rows(4 * (len(names) + len(inputs)))
        ):
            yield _batch(rows, outcomes, names, inputs)


@lru_cache(maxsize=64)
def parsed_labels(classes: str) -> Sequence[Cell]:
    return tuple(read_json(classes))


def _answer_names(classes: str, options: str, is_number: bool) -> list[str]:
    """The columns that `predict` gave."""
    if is_number:
        return amount_names(*_points_asked(read_json(options)))
    return ["class", *(f"posterior_{text_of(label)}" for label in parsed_labels(classes))]


def _points_asked(options: Mapping[str, Any]) -> tuple[Sequence[float], Sequence[float]]:
    return quantile_levels(options.get("quantiles")), limits_of(options.get("above"))


def _batch(
    rows: pa.RecordBatch, outcomes: Mapping[int, str], answers: Sequence[str], inputs: Iterable[str]
) -> pa.RecordBatch:
    columns = {
        "prediction_id": rows["id"],
        "time": rows["time"],
        "version": rows["version"],
        **_answers(rows, answers),
        "outcome": pa.array(map(outcomes.get, rows["serial"].to_pylist()), pa.string()),
    }
    records = list(map(read_json, rows["inputs"].to_pylist()))
    for name in inputs:
        cells = from_objects([record.get(name) for record in records]).indexed()
        texts = pa.array([*map(cell_text, cells.values), None], pa.string())
        columns[f"input_{name}" if name in columns else name] = texts.take(cells.codes % np.int64(len(texts)))
    return pa.RecordBatch.from_pydict(columns)


def _answers(rows: pa.RecordBatch, names: Sequence[str]) -> dict[str, pa.Array]:
    """The columns of these names. A cell is empty where the row's answer had no such figure."""
    figures = {name: np.full(len(rows), np.nan) for name in names}
    labels, choices = list[str | None](), rows["choice"].fill_null(0).to_numpy().astype(np.int64)
    for classes in rows["classes"].unique().to_pylist():
        own = np.flatnonzero(pc.equal(rows["classes"], classes))
        texts, is_class = list(map(text_of, parsed_labels(classes))), rows["choice"][own[0]].is_valid
        choices[own] += len(labels)
        labels += texts if is_class else [None]
        values = rows["posterior"].take(own).flatten().to_numpy().reshape(len(own), -1)
        for text, column in zip(texts, values.T, strict=True):
            if (name := f"posterior_{text}" if is_class else text) in figures:
                figures[name][own] = column
    columns = {name: pa.array(column, from_pandas=True) for name, column in figures.items()}
    if "class" in columns:
        columns["class"] = pc.coalesce(rows["action"], pa.array(labels, pa.string()).take(choices))
    return columns


def _outcomes(log: PredictionLog, ids: Sequence[str] | None) -> Mapping[int, str]:
    joined = log.with_outcomes(ids=ids)
    return dict(zip(joined["serial"].tolist(), joined["outcome"].tolist(), strict=True))


def _logged(row: Mapping[str, Any], outcomes: Mapping[int, str]) -> LoggedPrediction:
    labels, options = parsed_labels(row["classes"]), read_json(row["options"])
    if row["choice"] is None:
        figures = dict(zip(labels, row["posterior"], strict=True))
        levels, limits = _points_asked(options)
        answer: dict[str, Any] = {
            "mean": figures["mean"],
            "quantiles": {str(level): figures[f"quantile_{level}"] for level in levels},
            "above": {str(limit): figures[f"above_{limit}"] for limit in limits},
        }
    else:
        posterior = dict(zip(map(text_of, labels), row["posterior"], strict=True))
        answer = {"predicted": row["action"] or labels[row["choice"]], "posterior": posterior}
    return LoggedPrediction(
        id=row["id"],
        time=time_text(row["time"].timestamp()),
        version=row["version"],
        request_id=row["request_id"],
        inputs=read_json(row["inputs"]),
        options={name: value for name, value in options.items() if name != "style"},
        outcome=outcomes.get(row["serial"]),
        **answer,
    )
