"""The routes of the Open Inference Protocol."""

from typing import Any

from bnserve.errors import BnserveError, quote, suggest
from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.openapi import VERSION
from bnserve_service.api.problems import as_open_inference_error
from bnserve_service.process.request_log import request_id
from bnserve_service.process.service import current_store
from bnserve_service.protocols import tensors
from bnserve_service.protocols.scoring import Scoring, decision_in

_ABOUT = "The Open Inference Protocol v2, as KServe and Triton speak it."
resource = Resource("open inference", _ABOUT, errors=as_open_inference_error, quick=True)

_OBJECT = {"type": "object"}
_EXAMPLE = {"inputs": [{"name": "temperature", "shape": [1], "datatype": "FP64", "data": [38.5]}]}
_ID = "prediction_id"  # an output while the log is on
_REQUEST = {
    "type": "object",
    "required": ["inputs"],
    "properties": {
        "id": {"type": "string"},
        "parameters": _OBJECT,
        "inputs": {"type": "array", "items": {"type": "object", "required": ["name", "shape", "data"]}},
        "outputs": {"type": "array", "items": _OBJECT},
    },
}


@resource.view("GET /v2", "read")
def server_metadata(call: Call) -> dict[str, Any]:
    """The server's name and version"""
    return {"name": "bnserve", "version": VERSION, "extensions": []}


@resource.view("GET /v2/health/live", "public")
def server_live(call: Call) -> dict[str, Any]:
    """Whether the process runs"""
    return {"live": True}


@resource.view("GET /v2/health/ready", "public")
async def server_ready(call: Call) -> dict[str, Any]:
    """Whether the process can serve"""
    await call.service.health()
    return {"live": True, "ready": True}


@resource.view("GET /v2/models/<name>/ready", "read")
@resource.view("GET /v2/models/<name>/versions/<version>/ready", "read")
def model_ready(call: Call, name: str, version: str | None = None) -> dict[str, Any]:
    """Load a model, if it is not loaded yet"""
    return {"name": call.service.store.cache.get(_ref(name, version)).name, "ready": True}


@resource.view("GET /v2/models/<name>", "read", quick=False)
@resource.view("GET /v2/models/<name>/versions/<version>", "read", quick=False)
def model_metadata(name: str, version: str | None = None) -> dict[str, Any]:
    """A model's inputs and outputs"""
    loaded = current_store().cache.get(_ref(name, version))
    model = loaded.net.model
    return {
        "name": loaded.name,
        "versions": [str(loaded.number)],
        "platform": "bnserve",
        "inputs": [tensors.described(*column) for column in tensors.input_datatypes(model).items()],
        "outputs": [tensors.described(*column) for column in tensors.output_datatypes(model).items()],
    }


@resource.view("POST /v2/models/<name>/infer", "predict", takes=_REQUEST, example=_EXAMPLE)
@resource.view("POST /v2/models/<name>/versions/<version>/infer", "predict", takes=_REQUEST, example=_EXAMPLE)
def infer(call: Call, name: str, version: str | None = None) -> dict[str, Any]:
    """Predict from one tensor for each column, or from one matrix of all the columns"""
    if "HTTP_INFERENCE_HEADER_CONTENT_LENGTH" in call.environ:
        raise BnserveError("Binary tensors are not supported. With tritonclient, pass binary_data=False.")
    request = call.json(allow_nan=True)
    given_id = request.get("id")
    if not isinstance(given_id, str | None):
        raise BnserveError("'id' must be text.")
    loaded = call.service.store.cache.get(_ref(name, version))
    scoring = Scoring(call.service, loaded, decision_in(request.get("parameters")))
    wanted = _wanted(request.get("outputs"), scoring)
    found = scoring.predict_all(tensors.columns_of(request.get("inputs"), scoring.model))
    outputs = tensors.output_tensors(scoring.model, found)
    if scoring.ids is not None:
        outputs[_ID] = {"name": _ID, "datatype": "BYTES", "shape": [len(scoring.ids)], "data": scoring.ids}
    return {  # the protocol's parameters cannot be lists
        "model_name": loaded.name,
        "model_version": str(loaded.number),
        "id": request_id.get() if given_id is None else given_id,
        "parameters": {"content_type": "pd", "exact": scoring.exact, "warnings": "\n".join(scoring.warnings)},
        "outputs": [outputs[name] for name in wanted or outputs if name in outputs],
    }


def _ref(name: str, version: str | None) -> str:
    if version is None:
        return name
    return f"{name}:{version}" if version.isdigit() else f"{name}@{version}"


def _wanted(outputs: Any, scoring: Scoring) -> list[str]:
    if not outputs:
        return []
    if not (isinstance(outputs, list) and all(isinstance(output, dict) for output in outputs)):
        raise BnserveError("'outputs' must be a list of objects, each with a 'name'.")
    known, names = [*scoring.output_names, _ID], [str(output.get("name")) for output in outputs]
    for name in names:
        if name not in known:
            raise BnserveError(f"The model has no output {quote(name)}. {suggest(name, known)}")
    return list(dict.fromkeys(names))
