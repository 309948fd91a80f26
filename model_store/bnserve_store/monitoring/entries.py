"""Logged predictions: a line of JSON for each block that was scored, and from such lines a table of rows."""

import json
import re
import secrets
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa

from bnserve.core.column import Cell
from bnserve.core.kernels import Floats
from bnserve.data.blocks import Block, Rows, Style, columns_of
from bnserve.data.cells.meaning import NESTED, cell_text, to_cell
from bnserve.evaluation.results import LEVELS
from bnserve.inference.amounts import Amounts, amount_names
from bnserve.inference.prediction import Predictions
from bnserve_store.monitoring.periods import Span
from bnserve_store.records import given_fields, record_of

TIME = pa.timestamp("ms", "UTC")
# `serial` tells apart rows of one id and time. `classes`, `inputs` and `options` are JSON.
# A number has no `choice`. Its `classes` name its figures, such as the mean, and `posterior` has those.
PREDICTIONS = pa.schema(
    {
        "id": pa.string(),
        "time": TIME,
        "serial": pa.int64(),
        "version": pa.int32(),
        "request_id": pa.string(),
        "classes": pa.string(),
        "choice": pa.int32(),
        "posterior": pa.list_(pa.float64()),
        "inputs": pa.large_string(),
        "options": pa.string(),
        "action": pa.string(),  # what was answered in place of the class, if anything
    }
)
OUTCOMES = pa.schema({"id": pa.string(), "time": TIME, "outcome": pa.string()})

# Quantiles that are worked out after those that a request asks for, so that every number can be scored.
RECORDED_LEVELS: tuple[float, ...] = tuple(LEVELS.tolist())

_MOST_LEVELS = 50
_MADE_ID = re.compile(r"p([0-9a-f]{11})-[0-9a-f]{16}")


class EntryWriter:
    """Makes ids that no other process makes. An id holds its time, so that it is found at once."""

    def __init__(self) -> None:
        self._serial, self._numbering = secrets.randbits(62), threading.Lock()

    def entry(
        self,
        version: int,
        labels: Sequence[Cell],
        data: Block | Rows,
        found: Predictions,
        options: Mapping[str, Any],
        request_id: str | None,
        id_column: str | None,
    ) -> tuple[list[str], bytes]:
        """The rows' ids, and their line. `options` are those of `predict` that the request gave."""
        with self._numbering:
            now, first = int(time.time() * 1000), self._serial
            self._serial += len(found.choices)
        if isinstance(data, Block):
            options = {**options, "style": given_fields(data.style)}
        rows = _plain(data.rows if isinstance(data, Block) else data)
        if id_column is None or isinstance(rows, dict):
            cells = rows.get(id_column) if isinstance(rows, dict) and id_column else None
        else:
            cells = [row.get(id_column) for row in rows]
        own = [None] * len(found.choices) if cells is None else map(id_text, cells)
        ids = [text or f"p{now:011x}-{serial:016x}" for serial, text in enumerate(own, first)]
        names = [None] * len(labels) + list(found.actions)
        actions = [names[decision] for decision in found.decisions.tolist()] if found.actions else None
        answer = found.choices.tolist(), found.posteriors.tolist(), actions
        if found.amounts is not None:
            figures = found.amounts.columns()
            labels = list(figures)
            answer = [None] * len(ids), np.column_stack(list(figures.values())).tolist(), None
        return ids, _json([now, first, version, request_id, labels, options, ids, *answer, rows])


def as_asked(amounts: Amounts) -> Amounts:
    """Without the recorded levels."""
    asked = len(amounts.levels) - len(RECORDED_LEVELS)
    return amounts._replace(quantiles=amounts.quantiles[:, :asked], levels=amounts.levels[:asked])


def recorded_numbers(rows: pd.DataFrame) -> Floats:
    """Of logged numbers, each row's mean and then its quantiles at the recorded levels."""
    numbers, wanted = np.empty((len(rows), 1 + len(RECORDED_LEVELS))), amount_names(RECORDED_LEVELS)
    for names, places in rows.groupby("classes").indices.items():
        columns = list(map(read_json(str(names)).index, wanted))
        numbers[places] = np.stack(rows["posterior"].iloc[places].tolist())[:, columns]
    return numbers


def id_text(cell: Any) -> str | None:
    """So that 17 in JSON and `17` in a file are one id."""
    text = cell_text(cell)
    return None if text is None or text == NESTED else text.encode(errors="replace").decode()


def span_of_id(prediction_id: str) -> Span:
    """When a prediction with this id can have been made."""
    made = _MADE_ID.fullmatch(prediction_id)
    return Span(int(made[1], 16) / 1000 - 1, int(made[1], 16) / 1000 + 1) if made else Span()


def table_of(lines: Iterable[bytes]) -> pa.Table:
    records = []
    for line in lines:
        now, first, version, request_id, labels, options, ids, *answer, rows = read_json(line)
        choices, posteriors, actions = answer
        if isinstance(rows, dict):
            rows = [dict(zip(rows, cells, strict=True)) for cells in zip(*rows.values(), strict=True)]
        classes, asked = _json(labels), _json(options)
        records += [
            (
                ids[at],
                now,
                first + at,
                version,
                request_id,
                classes,
                choices[at],
                posteriors[at],
                _json(row),
                asked,
                actions and actions[at],
            )
            for at, row in enumerate(rows)
        ]
    return pa.table(list(zip(*records, strict=True)) or [[]] * len(PREDICTIONS), PREDICTIONS)


def read_json(text: str | bytes) -> Any:
    """JSON of the log. What orjson could not write starts with a space, as it could not read that either."""
    return json.loads(text) if text[:1].isspace() else orjson.loads(text)


def style_in(options: Mapping[str, Any]) -> Style:
    """How the file was written from which a row came."""
    style = dict(options.get("style", {}))
    if "missing_values" in style:
        style["missing_values"] = tuple(style["missing_values"])
    return record_of(Style, style)


def _plain(rows: Rows) -> Any:
    """A list of rows, in which an absent key stays absent; or lists by column."""
    if isinstance(rows, Sequence):
        return list(rows)
    return {name: _cells(cells) for name, cells in columns_of(rows).items()}


def _cells(cells: Any) -> list[Any]:
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        if pa.types.is_float32(cells.type):  # as the decimals that they stand for, like scoring
            cells = cells.cast(pa.string()).cast(pa.float64())
        return list(cells.to_pylist())
    return cells.tolist() if isinstance(cells, np.ndarray) else list(cells)


def _json(value: object) -> bytes:
    try:
        return orjson.dumps(value, default=to_cell, option=orjson.OPT_PASSTHROUGH_DATETIME)
    except orjson.JSONEncodeError:  # an integer beyond 64 bits, broken Unicode, or hundreds of levels
        return b" " + json.dumps(_shallow(value, _MOST_LEVELS), default=to_cell).encode()


def _shallow(value: object, levels: int) -> object:
    """What is nested deeper becomes null, so that whatever was written can be read again."""
    if isinstance(value, dict):
        return {key: _shallow(inner, levels - 1) for key, inner in value.items()} if levels else None
    if isinstance(value, list):
        return [_shallow(inner, levels - 1) for inner in value] if levels else None
    return value
