"""The routes of MLflow's scoring protocol, and the forms of JSON that it takes."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from werkzeug.exceptions import UnsupportedMediaType

from bnserve.core.model import Model
from bnserve.data.blocks import Rows
from bnserve.data.reading import ReadOptions
from bnserve.data.writing import MEDIA_TYPES
from bnserve.errors import BnserveError, quote, quote_all
from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.problems import as_mlflow_error
from bnserve_service.api.replies import JSON, Reply, bytes_reply
from bnserve_service.protocols.json_rows import flat_prediction_objects
from bnserve_service.protocols.scoring import Decision, Scoring, decision_in
from bnserve_service.protocols.tensors import check_width
from bnserve_store.errors import NotFound
from bnserve_store.settings import variable_of
from bnserve_store.signature import input_names

_ABOUT = "MLflow's scoring protocol: under a model's path, and at the root for BNSERVE_DEFAULT_MODEL."
resource = Resource("mlflow scoring", _ABOUT, errors=as_mlflow_error, quick=True)

_DATA_KEYS = ("dataframe_split", "dataframe_records", "instances", "inputs")
_TYPES = (JSON, MEDIA_TYPES["csv"], MEDIA_TYPES["parquet"])
_FORMS = {key: {"type": ["object", "array"]} for key in (*_DATA_KEYS, "params")}
_REQUEST = {"type": "object", "properties": _FORMS}
_ANSWER = {"type": "object", "required": ["predictions"]}
_INVOKING = {"takes": _REQUEST, "gives": _ANSWER, "example": {"dataframe_records": [{}]}}
_TEXT = ["text/plain"]
_MLFLOW_VERSION = version("mlflow").encode()


@resource.view("POST /invocations", "predict", **_INVOKING)
@resource.view("POST /v1/models/<ref>/invocations", "predict", **_INVOKING)
def invoke(call: Call, ref: str | None = None) -> Reply:
    """Predict from MLflow's JSON forms, CSV or Parquet"""
    if call.media_type not in _TYPES:
        raise UnsupportedMediaType(f"The Content-Type is {quote(call.media_type)}; use {quote_all(_TYPES)}.")
    loaded = call.service.store.cache.get(ref or _default_model(call))
    if call.media_type == JSON:
        request = call.json(allow_nan=True)
        scoring = Scoring(call.service, loaded, decision_in(request.get("params")))
        parts = [(scoring.predict_all(_rows_in(request, scoring.model)), scoring.ids)]
    else:
        scoring, parts = Scoring(call.service, loaded, Decision()), []
        for block in scoring.blocks(call.body(), ReadOptions()):
            scoring.check_size(block.first_row + len(block))
            parts.append((scoring.predict(block), scoring.ids))
    objects = b",".join(flat_prediction_objects(scoring.model, found, ids) for found, ids in parts)
    return bytes_reply(b'{"predictions":[%b]}' % objects, JSON, headers=scoring.headers)


@resource.view("GET /ping", "public", gives_files=_TEXT)
@resource.view("GET /health", "public", gives_files=_TEXT)
@resource.view("GET /v1/models/<ref>/ping", "read", gives_files=_TEXT)
@resource.view("GET /v1/models/<ref>/health", "read", gives_files=_TEXT)
def ping(call: Call, ref: str | None = None) -> Reply:
    """Load the model, if it is not loaded yet"""
    call.service.store.cache.get(ref or _default_model(call))
    return bytes_reply(b"\n", "text/plain")


@resource.view("GET /version", "public", gives_files=_TEXT)
@resource.view("GET /v1/models/<ref>/version", "public", gives_files=_TEXT)
def mlflow_version(call: Call, ref: str | None = None) -> Reply:
    """MLflow's version"""
    return bytes_reply(_MLFLOW_VERSION, "text/plain")


def _default_model(call: Call) -> str:
    if (ref := call.service.settings.default_model) is None:
        raise NotFound(f"Set {variable_of('default_model')}, or use /v1/models/NAME as the base address.")
    return ref


def _rows_in(request: Mapping[str, Any], model: Model) -> Rows:
    keys = [key for key in _DATA_KEYS if key in request]
    if len(keys) != 1:
        raise BnserveError(f"The request needs exactly one of {quote_all(_DATA_KEYS)}.")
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
