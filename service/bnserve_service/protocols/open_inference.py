from typing import Any

from bnserve.core.model import Model
from bnserve.errors import BnserveError, quote, suggest
from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import json_object
from bnserve_service.api.openapi import VERSION
from bnserve_service.api.problems import as_open_inference_error
from bnserve_service.api.replies import Reply, json_reply
from bnserve_service.process.request_log import request_id
from bnserve_service.protocols.scoring import Scoring, decision_in
from bnserve_service.protocols.tensors import (
    columns_of,
    described,
    input_datatypes,
    output_datatypes,
    output_tensors,
)

resource = Resource(
    "open inference",
    "The Open Inference Protocol v2, as KServe and Triton speak it.",
    as_open_inference_error,
)

_OBJECT = {"type": "object"}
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


@resource.route("GET /v2", "read", quick=True, gives=_OBJECT)
def server_metadata(call: Call) -> Reply:
    """The server's name and version"""
    return json_reply({"name": "bnserve", "version": VERSION, "extensions": []})


@resource.route("GET /v2/health/live", "public", quick=True, gives=_OBJECT)
def server_live(call: Call) -> Reply:
    """Whether the process runs"""
    return json_reply({"live": True})


@resource.route("GET /v2/health/ready", "public", quick=True, gives=_OBJECT)
def server_ready(call: Call) -> Reply:
    """Whether the process can serve"""
    call.service.readiness.check()
    return json_reply({"live": True, "ready": True})


@resource.route("GET /v2/models/<name>/ready", "read", quick=True, gives=_OBJECT)
@resource.route("GET /v2/models/<name>/versions/<version>/ready", "read", quick=True, gives=_OBJECT)
def model_ready(call: Call, name: str, version: str | None = None) -> Reply:
    """Load a model, if it is not loaded yet"""
    return json_reply({"name": call.service.store.cache.get(_ref(name, version)).name, "ready": True})


@resource.route("GET /v2/models/<name>", "read", gives=_OBJECT)
@resource.route("GET /v2/models/<name>/versions/<version>", "read", gives=_OBJECT)
def model_metadata(call: Call, name: str, version: str | None = None) -> Reply:
    """A model's inputs and outputs"""
    loaded = call.service.store.cache.get(_ref(name, version))
    model = loaded.net.model
    return json_reply(
        {
            "name": loaded.name,
            "versions": [str(loaded.number)],
            "platform": "bnserve",
            "inputs": [described(*column) for column in input_datatypes(model).items()],
            "outputs": [described(*column) for column in output_datatypes(model).items()],
        }
    )


@resource.route("POST /v2/models/<name>/infer", "predict", quick=True, takes=_REQUEST, gives=_OBJECT)
@resource.route(
    "POST /v2/models/<name>/versions/<version>/infer", "predict", quick=True, takes=_REQUEST, gives=_OBJECT
)
def infer(call: Call, name: str, version: str | None = None) -> Reply:
    """Predict from one tensor for each column, or from one matrix of all the columns"""
    if "HTTP_INFERENCE_HEADER_CONTENT_LENGTH" in call.environ:
        raise BnserveError("Binary tensors are not supported. With tritonclient, pass binary_data=False.")
    request = json_object(call.whole_body(), allow_nan=True)
    given_id = request.get("id")
    if not isinstance(given_id, str | None):
        raise BnserveError("'id' must be text.")
    loaded = call.service.store.cache.get(_ref(name, version))
    scoring = Scoring(call, loaded, decision_in(request.get("parameters")))
    wanted = _wanted(request.get("outputs"), scoring.model)
    found = scoring.predict_all(columns_of(request.get("inputs"), scoring.model))
    outputs = output_tensors(scoring.model, found)
    return json_reply(
        {
            "model_name": loaded.name,
            "model_version": str(loaded.number),
            "id": request_id.get() if given_id is None else given_id,
            # The protocol's parameters cannot be lists.
            "parameters": {
                "content_type": "pd",
                "exact": scoring.exact,
                "warnings": "\n".join(scoring.warnings),
            },
            "outputs": [outputs[name] for name in wanted or outputs],
        }
    )


def _ref(name: str, version: str | None) -> str:
    if version is None:
        return name
    return f"{name}:{version}" if version.isdigit() else f"{name}@{version}"


def _wanted(outputs: Any, model: Model) -> list[str]:
    if not outputs:
        return []
    if not (isinstance(outputs, list) and all(isinstance(output, dict) for output in outputs)):
        raise BnserveError("'outputs' must be a list of objects, each with a 'name'.")
    known, names = output_datatypes(model), [str(output.get("name")) for output in outputs]
    for name in names:
        if name not in known:
            raise BnserveError(f"The model has no output {quote(name)}. {suggest(name, known)}")
    return list(dict.fromkeys(names))
