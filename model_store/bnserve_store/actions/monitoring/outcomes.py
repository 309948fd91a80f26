"""True values that become known after a prediction, and the logged rows that have one as a dataset."""

import json
import math
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bnserve.core.kernels import Codes, Floats
from bnserve.core.model import Model
from bnserve.core.network import number_name
from bnserve.data.blocks import Block, Style, columns_of
from bnserve.data.cells.dates import date_text
from bnserve.data.cells.meaning import column_gaps, gaps_of, to_cell
from bnserve.data.cells.numerals import plain_number
from bnserve.data.cells.parsing import Scale
from bnserve.data.encoding.encoder import Encoder
from bnserve.data.encoding.numbers import target_numbers
from bnserve.data.encoding.states import GAP, UNSEEN
from bnserve.errors import BnserveError, quote, quote_all
from bnserve_store.actions.monitoring.log import PredictionLog, hold_log
from bnserve_store.mlflow.datasets import Dataset, Upload
from bnserve_store.monitoring.entries import OUTCOMES, id_text, read_json, style_in
from bnserve_store.monitoring.periods import Span
from bnserve_store.process.scratch import scratch_file
from bnserve_store.store import Store

_MOST_EXAMPLES = 5


@dataclass(frozen=True)
class AddedOutcomes:
    """`matched` counts the rows whose id is in the log by now. The others wait for their prediction."""

    model: str
    rows: int
    matched: int
    warnings: Sequence[str]


def add_outcomes(store: Store, name: str, upload: Upload) -> AddedOutcomes:
    """The whole table is read first, so that a bad row leaves nothing stored."""
    log, model = PredictionLog.up_to_date(store, name), _champion(store, name)
    if not (log.settings.enabled or log.predictions.files()):
        raise BnserveError(f"The log of {quote(name)} is off and empty, so outcomes have nothing to join.")
    now, tables, new_classes = int(time.time() * 1000), [], dict[str, None]()
    with store.datasets.receive(upload) as source:
        # A number's column, by either name, tells the file's decimal mark.
        own = [one for one in model.columns if one.name == model.target and model.numeric_target]
        own += [replace(one, name="outcome") for one in own if one.name != "outcome"]
        for block in source.scoring_blocks(own, None) if own else source.training_blocks():
            columns = columns_of(block.rows)
            ids = _texts(_cells(columns, ["prediction_id", log.settings.id_column, "id"], "the ids"))
            cells = _cells(columns, [model.target, "outcome"], "the true values")
            if model.numeric_target:
                values = _checked_numbers(model, cells, block)
            else:
                gaps, texts = gaps_of(block.style.missing_values or (), False), _texts(cells)
                coded = list(zip(texts, class_codes(model, texts).tolist(), strict=True))
                values = [None if code == GAP or one in gaps else one for one, code in coded]
                new_classes |= {
                    one: None for one, code in coded if one and code == UNSEEN and one not in gaps
                }
            for row, (case, value) in enumerate(zip(ids, values, strict=True), block.first_row + 1):
                if case is None and value is not None:
                    raise BnserveError(f"Row {row:,} has no id.")
            tables.append(
                pa.table([ids, [now] * len(ids), values], OUTCOMES).filter(pc.field("id").is_valid())
            )
    table = pa.concat_tables([OUTCOMES.empty_table(), *tables])
    if not len(table):
        raise BnserveError("The table has no rows.")
    with hold_log(store, name) as confirm:
        store.registry.route(name)  # it may have been deleted meanwhile
        log.outcomes.append(table, confirm)
    store.log_stream.mark_unpublished(name)

    warnings, matched = [], _count_matched(log, table["id"])
    if matched < len(table):
        warnings.append(f"{len(table) - matched:,} rows have an id that is not in the log, or not yet.")
    if new_classes:
        shown = quote_all(list(new_classes)[:_MOST_EXAMPLES])
        warnings.append(f"The champion has no class {shown}. Such rows are kept to train on, and not scored.")
    return AddedOutcomes(name, len(table), matched, warnings)


def dataset_of_log(store: Store, name: str, span: Span, filename: str | None = None) -> Dataset:
    """A row for each outcome: the inputs of the last prediction that it settles, and the true value."""
    log, model = PredictionLog.up_to_date(store, name), _champion(store, name)
    joined = log.with_outcomes().drop_duplicates(["id", "settled"], keep="last")
    texts = joined["outcome"].tolist()
    values: Sequence[Any] = texts
    if model.target_variable.cuts is None:
        coded = zip(texts, class_codes(model, texts).tolist(), strict=True)
        values = [text if code < 0 else model.labels[code] for text, code in coded]
    elif model.numeric_target:
        values = [text if (number := plain_number(text)) is None else number for text in texts]
    by_serial = dict(zip(joined["serial"].tolist(), values, strict=True))
    with scratch_file() as path, path.open("w+b") as file:
        for table in log.tables(span, ["time", "serial", "inputs", "options"]) if by_serial else ():
            for row in table.drop_columns("time").to_pylist():
                if row["serial"] in by_serial:
                    cells = _unstyled(model, read_json(row["inputs"]), style_in(read_json(row["options"])))
                    file.write(json.dumps({**cells, model.target: by_serial[row["serial"]]}).encode() + b"\n")
        if not file.tell():
            raise BnserveError(f"No prediction in the log of {quote(name)} has an outcome, in that time.")
        file.seek(0)
        return store.datasets.add(Upload(file, {}, filename or f"{name}-log.jsonl"))


def class_codes(model: Model, outcomes: Sequence[str | None]) -> Codes:
    """Each outcome's class, GAP or UNSEEN. They are read as the target's column is."""
    reader = Encoder(model.columns, (model.target_variable,), also_known=model.index)
    encoded = reader.encode({model.target_variable.name: list(outcomes)})
    codes: Codes = encoded.codes[0]
    codes[codes < 0] = encoded.readings[0][codes < 0]
    return codes


def true_numbers(model: Model, outcomes: Sequence[str]) -> Floats:
    """NaN for one that is no number, such as a class that an earlier champion took."""
    name = model.target_variable.name
    try:
        return target_numbers(model, Block({name: list(outcomes)}, style=Style(decimal=".")))
    except BnserveError:
        if len(distinct := list(dict.fromkeys(outcomes))) == 1:
            return np.full(len(outcomes), np.nan)
    halves = distinct[: len(distinct) // 2], distinct[len(distinct) // 2 :]
    read = dict(zip(distinct, np.concatenate([true_numbers(model, half) for half in halves]), strict=True))
    return np.array([read[outcome] for outcome in outcomes])


def _checked_numbers(model: Model, cells: Any, block: Block) -> list[str | None]:
    """Written so that they read alike without the options of their file."""
    name = model.target_variable.name
    numbers = target_numbers(model, replace(block, rows={name: cells})).tolist()
    write = date_text if any(one.dates for one in model.columns if one.name == name) else number_name
    return [None if math.isnan(number) else write(number) for number in numbers]


def _champion(store: Store, name: str) -> Model:
    model = store.cache.get(name).net.model
    if model.target is None:
        raise BnserveError(f"{quote(name)} has no target, so it has no outcomes.")
    return model


def _texts(cells: Any) -> list[str | None]:
    return list(map(id_text, cells.to_pylist() if hasattr(cells, "to_pylist") else cells))


def _cells(columns: Mapping[str, Any], names: Collection[str | None], what: str) -> Any:
    """The first of the named columns that the table has."""
    for name in names:
        if name is not None and name in columns:
            return columns[name]
    known = " or ".join(map(quote, dict.fromkeys(filter(None, names))))
    raise BnserveError(f"The table needs {what} in a column named {known}. It has {quote_all(columns)}.")


def _count_matched(log: PredictionLog, ids: pa.ChunkedArray) -> int:
    unmatched = ids
    for file in reversed(log.predictions.files()):
        if len(unmatched) and (table := log.predictions.read(file, ["id"])) is not None:
            unmatched = unmatched.filter(pc.invert(pc.is_in(unmatched, table["id"])))
    return len(ids) - len(unmatched)


def _unstyled(model: Model, cells: dict[str, Any], style: Style) -> dict[str, Any]:
    """Rows of many requests become one table. So what a file's options meant is spelt out in its cells."""
    if style.missing_values:
        gaps = gaps_of(style.missing_values, False)
        cells = {name: None if to_cell(cell) in gaps else cell for name, cell in cells.items()}
    for column in model.columns:
        is_styled = style.decimal or style.date_order or column.decimal or column.date_order
        if (
            is_styled
            and column.kind == "numeric"
            and not column.clock
            and isinstance(cells.get(column.name), str)
        ):
            decimal, order = style.decimal or column.decimal, style.date_order or column.date_order
            scale = Scale(replace(column, decimal=decimal, date_order=order), column_gaps(column))
            with suppress(BnserveError):  # the version that answered did not use this column
                number = scale.read(to_cell(cells[column.name]))
                cells[column.name] = (
                    None if math.isnan(number) else date_text(number) if column.dates else number
                )
    return cells
