"""The tensors of the Open Inference Protocol, from and to columns."""

import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
import orjson

from bnserve.core.model import Model
from bnserve.data.cells.meaning import text_of
from bnserve.errors import BnserveError, quote, quote_all
from bnserve.inference.prediction import Predictions
from bnserve_store.signature import class_type, input_names, output_names

Tensor = dict[str, Any]

_FEW_ROWS = 16  # so many are encoded faster from lists than from arrays
_DATATYPES = {bool: "BOOL", int: "INT64", float: "FP64"}


def columns_of(inputs: Any, model: Model) -> dict[str, Any]:
    """Each tensor is the column of its name. One tensor of shape [rows, columns] holds all the columns."""
    if not (isinstance(inputs, list) and inputs and all(isinstance(tensor, dict) for tensor in inputs)):
        raise BnserveError("'inputs' must be a list of one or more tensors.")
    columns: dict[str, Any] = {}
    for tensor in inputs:
        name, width, cells = _unpack(tensor)
        if len(inputs) == 1 and (width > 1 or len(input_names(model)) == 1):
            names = input_names(model) if name not in model.index or width > 1 else [name]
            check_width(width, names)
            return dict(zip(names, _split(cells, width), strict=True))
        if width != 1 or name in columns:
            raise BnserveError(f"The input {quote(name)} must come once, with the shape [rows] or [rows, 1].")
        columns[name] = cells
    if len(set(map(len, columns.values()))) > 1:
        raise BnserveError("The inputs must all have the same number of rows.")
    return columns


def check_width(width: int, names: Sequence[str]) -> None:
    if width != len(names):
        raise BnserveError(
            f"A row has {width} values, but needs one for each of {len(names)} columns: {quote_all(names)}."
        )


def input_datatypes(model: Model) -> dict[str, str]:
    numeric = {column.name for column in model.columns if column.kind == "numeric" and not column.dates}
    numeric |= {variable.name for variable in model.variables if variable.cuts and not model.columns}
    return {name: "FP64" if name in numeric else "BYTES" for name in input_names(model)}


def output_datatypes(model: Model) -> dict[str, str]:
    if not model.labels:
        return {}
    if model.numeric_target:
        return dict.fromkeys(output_names(model), "FP64")
    return {
        **dict.fromkeys(output_names(model), "FP64"),
        "class": _DATATYPES.get(class_type(model), "BYTES"),
    }


def output_tensors(model: Model, found: Predictions) -> dict[str, Tensor]:
    if found.amounts is not None:
        numbers = found.amounts.columns().items()
        return {name: {**described(name, "FP64", len(data)), "data": data.copy()} for name, data in numbers}
    datatypes = output_datatypes(model) | ({"class": "BYTES"} if found.actions else {})
    is_text = datatypes["class"] == "BYTES"
    if is_text:
        classes = np.array([*map(text_of, model.labels), *found.actions], object)[found.decisions].tolist()
    else:
        classes = np.array(model.labels)[found.choices]
    columns = zip(datatypes.items(), [classes, *found.posteriors.T.copy()], strict=True)
    outputs = {name: {**described(name, kind, len(data)), "data": data} for (name, kind), data in columns}
    if is_text:
        outputs["class"]["parameters"] = {"content_type": "str"}
    return outputs


def described(name: str, datatype: str, rows: int = -1) -> Tensor:
    return {"name": name, "datatype": datatype, "shape": [rows, 1]}


def _unpack(tensor: Tensor) -> tuple[str, int, Any]:
    """The name, the values in a row, and all the values."""
    name, shape, cells = tensor.get("name"), tensor.get("shape"), tensor.get("data")
    if not (isinstance(name, str) and isinstance(cells, list)):
        raise BnserveError("Each input needs a 'name' and a list of 'data'.")
    if not (
        isinstance(shape, list) and 0 < len(shape) <= 2 and all(type(n) is int and n >= 0 for n in shape)
    ):
        raise BnserveError(f"The shape of {quote(name)} must be [rows] or [rows, columns].")
    if len(shape) == 2 and cells and isinstance(cells[0], list):
        if not all(isinstance(row, list) and len(row) == shape[1] for row in cells):
            raise BnserveError(f"The rows of {quote(name)} do not fit its shape {shape}.")
        cells = [cell for row in cells for cell in row]
    if len(cells) != prod(shape):
        raise BnserveError(f"The input {quote(name)} has {len(cells):,} values, but the shape {shape}.")
    parameters = tensor.get("parameters")
    if isinstance(parameters, dict) and parameters.get("content_type") == "pd_json":
        cells = _decoded(name, cells)
    if shape[0] > _FEW_ROWS:
        cells = _packed(cells, str(tensor.get("datatype")))
    return name, prod(shape[1:]), cells


def _split(cells: Any, width: int) -> Iterable[Any]:
    if isinstance(cells, np.ndarray):
        return cells.reshape(-1, width).T.copy()
    return [cells[at::width] for at in range(width)]


def _packed(cells: list[Any], datatype: str) -> Any:
    """Numbers as an array, unless a cell belies the datatype, as null does."""
    with suppress(TypeError, struct.error):
        if datatype.startswith("FP"):
            return np.frombuffer(struct.Struct(f"{len(cells)}d").pack(*cells))
        if "INT" in datatype:
            with suppress(ValueError):  # codes usually fit a byte, and are then read twice as fast
                return np.frombuffer(bytearray(cells), np.uint8).astype(np.int16)
            return np.frombuffer(struct.Struct(f"{len(cells)}q").pack(*cells), np.int64)
    return cells


def _decoded(name: str, cells: list[Any]) -> list[Any]:
    """MLServer's pandas codec writes each cell of a mixed column as JSON text."""
    try:
        if any(str(cell).lstrip()[:1] in "[{" for cell in cells):
            raise ValueError  # no cell is nested, and the limits have not counted what these hold
        return [None if cell in (None, "NaN") else orjson.loads(cell) for cell in cells]
    except ValueError:
        raise BnserveError(
            f"The input {quote(name)} is marked pd_json, but has a cell that is not one JSON value."
        ) from None
