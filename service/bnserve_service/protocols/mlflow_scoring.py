from importlib.metadata import version

from werkzeug.exceptions import UnsupportedMediaType

from bnserve.data.reading import ReadOptions
from bnserve.data.writing import MEDIA_TYPES
from bnserve.errors import quote, quote_all
from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import json_object
from bnserve_service.api.problems import as_mlflow_error
from bnserve_service.api.replies import JSON, Reply, bytes_reply
from bnserve_service.protocols.json_rows import flat_prediction_objects
from bnserve_service.protocols.mlflow_input import DATA_KEYS, rows_in
from bnserve_service.protocols.scoring import Decision, Scoring, decision_in
from bnserve_store.errors import NotFound
from bnserve_store.settings import variable_of

resource = Resource(
    "mlflow scoring",
    f"MLflow's scoring protocol: under a model's path, and at the root for {variable_of('default_model')}.",
    as_mlflow_error,
)

_TYPES = (JSON, MEDIA_TYPES["csv"], MEDIA_TYPES["parquet"])
_REQUEST = {
    "type": "object",
    "properties": {key: {"type": ["object", "array"]} for key in (*DATA_KEYS, "params")},
}
_ANSWER = {"type": "object", "required": ["predictions"]}
_TEXT = ["text/plain"]
_MLFLOW_VERSION = version("mlflow").encode()


@resource.route("POST /invocations", "predict", quick=True, takes=_REQUEST, gives=_ANSWER)
@resource.route("POST /v1/models/<ref>/invocations", "predict", quick=True, takes=_REQUEST, gives=_ANSWER)
def invoke(call: Call, ref: str | None = None) -> Reply:
    """Predict from MLflow's JSON forms, CSV or Parquet"""
    if call.media_type not in _TYPES:
        raise UnsupportedMediaType(f"The Content-Type is {quote(call.media_type)}; use {quote_all(_TYPES)}.")
    loaded = call.service.store.cache.get(ref or _default_model(call))
    if call.media_type == JSON:
        request = json_object(call.whole_body(), allow_nan=True)
        scoring = Scoring(call, loaded, decision_in(request.get("params")))
        parts = [scoring.predict_all(rows_in(request, scoring.model))]
    else:
        call.go_slow()
        scoring, parts = Scoring(call, loaded, Decision()), []
        for block in scoring.blocks(call.whole_body(), ReadOptions()):
            scoring.check_size(block.first_row + len(block))
            parts.append(scoring.predict(block))
    objects = b",".join(flat_prediction_objects(scoring.model, found) for found in parts)
    return bytes_reply(b'{"predictions":[%b]}' % objects, JSON, headers=scoring.headers)


@resource.route("GET /ping", "public", quick=True, gives_files=_TEXT)
@resource.route("GET /health", "public", quick=True, gives_files=_TEXT)
@resource.route("GET /v1/models/<ref>/ping", "read", quick=True, gives_files=_TEXT)
@resource.route("GET /v1/models/<ref>/health", "read", quick=True, gives_files=_TEXT)
def ping(call: Call, ref: str | None = None) -> Reply:
    """Load the model, if it is not loaded yet"""
    call.service.store.cache.get(ref or _default_model(call))
    return bytes_reply(b"\n", "text/plain")


@resource.route("GET /version", "public", quick=True, gives_files=_TEXT)
@resource.route("GET /v1/models/<ref>/version", "public", quick=True, gives_files=_TEXT)
def mlflow_version(call: Call, ref: str | None = None) -> Reply:
    """MLflow's version"""
    return bytes_reply(_MLFLOW_VERSION, "text/plain")


def _default_model(call: Call) -> str:
    if (ref := call.service.settings.default_model) is None:
        raise NotFound(f"Set {variable_of('default_model')}, or use /v1/models/NAME as the base address.")
    return ref
