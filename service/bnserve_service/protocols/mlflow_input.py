"""The JSON that MLflow's scoring server takes, as rows or columns."""

from collections.abc import Mapping
from typing import Any

from bnserve.core.model import Model
from bnserve.data.blocks import Rows
from bnserve.errors import BnserveError, quote_all
from bnserve_service.protocols.tensors import check_width
from bnserve_store.signature import input_names

DATA_KEYS = ("dataframe_split", "dataframe_records", "instances", "inputs")


def rows_in(request: Mapping[str, Any], model: Model) -> Rows:
    keys = [key for key in DATA_KEYS if key in request]
    if len(keys) != 1:
        raise BnserveError(f"The request needs exactly one of {quote_all(DATA_KEYS)}.")
    data = request[keys[0]]
    if keys == ["dataframe_split"]:
        return _from_split(data, model)
    if keys == ["inputs"] and isinstance(data, dict):
        return _from_columns(data)
    if not isinstance(data, list):
        raise BnserveError(f"{quote_all(keys)} must be a list of rows.")
    return _from_lists(data, input_names(model)) if data and isinstance(data[0], list) else data


def _from_split(split: Any, model: Model) -> Rows:
    if not (isinstance(split, dict) and "data" in split and split.keys() <= {"columns", "data", "index"}):
        raise BnserveError("'dataframe_split' must have 'data', and may have only 'columns' and 'index' too.")
    names = split.get("columns", input_names(model))
    if not isinstance(names, list) or len(set(map(str, names))) < len(names):
        raise BnserveError("'columns' must be a list of distinct names.")
    return _from_lists(split["data"], list(map(str, names)))


def _from_lists(rows: Any, names: list[str]) -> Rows:
    if not (isinstance(rows, list) and set(map(type, rows)) <= {list}):
        raise BnserveError("Each row must be a list of values.")
    for width in set(map(len, rows)):
        check_width(width, names)
    if not (rows and names):
        return [{} for _ in rows]
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def _from_columns(columns: dict[str, Any]) -> Rows:
    """With no lists, it is one row."""
    lengths = {len(cells) if isinstance(cells, list) else None for cells in columns.values()}
    if len(lengths) > 1:
        raise BnserveError("The columns in 'inputs' must be lists of one length.")
    return [columns] if lengths <= {None} else columns
