"""The OpenAPI document, made from the dataclasses that check requests and hold answers."""

from dataclasses import dataclass, field, make_dataclass
from http import HTTPStatus
from importlib.metadata import version
from importlib.resources import files
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, get_args, get_origin

import flask
from apispec import APISpec
from apispec.ext.marshmallow import MarshmallowPlugin
from flask_smorest import Api
from marshmallow.validate import Range
from marshmallow_dataclass.union_field import Union

from bnserve.core.options import schema_of
from bnserve_service.api.call import MULTIPART, field_names
from bnserve_service.api.forms import OneOrMany
from bnserve_service.api.problems import PROBLEM_JSON, Problem, as_problem_json
from bnserve_service.api.replies import JSON, Reply
from bnserve_store.records import Page

if TYPE_CHECKING:
    from bnserve_service.api.endpoints import Endpoint

VERSION = version("bnserve")
LONGEST_KEY = 255

_OPENAPI = "3.1.0"
_ABOUT = "Turn a table into a served Bayesian network. Try `/v1/train` first: it makes the model `example`."
_TEXT: dict[str, Any] = {"type": "string"}
_BINARY = {"schema": _TEXT | {"format": "binary"}}
_DOCUMENTS = (JSON, "application/yaml")
_KEY_HEADER = {
    "in": "header",
    "name": "Idempotency-Key",
    "description": "A repeat of the request with the same key gives the first one's result.",
    "schema": {"type": "string", "maxLength": LONGEST_KEY},
}
_WORD = "[A-Za-z0-9_-]{1,64}"
_REF = f"{_WORD}(@{_WORD}|:[1-9][0-9]{{0,8}})?"
_PATH_PARTS = {
    "name": ("The model's name.", "example", f"^{_WORD}$"),
    "alias": ("Such as `champion` or `staging`.", "staging", f"^{_WORD}$"),
    "ref": ("`bank` (champion), `bank@staging` or `bank:3`.", "example", f"^{_REF}$"),
}


@dataclass(frozen=True)
class ModelAnswer:
    model: str
    version: int
    exact: bool
    warnings: list[str]


def create_api(app: flask.Flask) -> Api:
    """Serves /openapi.json and /docs. The docs load nothing from another host."""
    assets = str(files("flask_swagger_ui") / "dist")
    app.register_blueprint(flask.Blueprint("swagger", __name__, assets, "/docs/assets"))
    app.config.update(
        OPENAPI_URL_PREFIX="/",
        OPENAPI_SWAGGER_UI_PATH="/docs",
        OPENAPI_SWAGGER_UI_URL="/docs/assets/",
        OPENAPI_SWAGGER_UI_CONFIG={"validatorUrl": None, "defaultModelsExpandDepth": 0},
    )
    spec = {
        "title": "bnserve",
        "version": VERSION,
        "openapi_version": _OPENAPI,
        "info": {"description": _ABOUT},
    }
    api = Api(app, spec_kwargs=spec)
    api.DEFAULT_ERROR_RESPONSE_NAME = None
    api.spec.components.security_scheme("key", {"type": "http", "scheme": "bearer"})
    api.ma_plugin.converter.add_attribute_function(_precise_types)
    return api


def operation(method: str, endpoint: "Endpoint") -> dict[str, Any]:
    scope, takes, status = endpoint.scope, endpoint.takes, endpoint.status
    content = {} if endpoint.gives in (None, NoneType, Reply) else {JSON: {"schema": _schema(endpoint.gives)}}
    for kind in endpoint.gives_files:
        content.setdefault(kind, {"schema": {"type": "object"}} if kind in _DOCUMENTS else _BINARY)
    error = {JSON: {"schema": {"type": "object"}}}
    if endpoint.errors is as_problem_json:
        error = {PROBLEM_JSON: {"schema": _schema(Problem)}}
    responses = {
        str(status): {"description": HTTPStatus(status).phrase, **({"content": content} if content else {})},
        "4XX": {"description": "The request cannot be done. The body says why.", "content": error},
        "503": {"description": "Try again after Retry-After seconds.", "content": error},
    }
    document: dict[str, Any] = {"responses": responses, "parameters": [_KEY_HEADER] * endpoint.idempotent}
    if scope != "public":
        document["security"] = [{"key": [] if scope == "read" else [scope]}, {}]
    if takes is not None and method == "GET":
        document["parameters"].append({"in": "query", "schema": _schema(takes)})
    elif takes is not None:
        document["requestBody"] = _request_body(takes, {"example": endpoint.example or {}})
    return document


def path_parameters(rule: str) -> list[dict[str, Any]]:
    return [
        {"in": "path", "name": name, "description": text, "example": one, "schema": _TEXT | {"pattern": form}}
        for name, (text, one, form) in _PATH_PARTS.items()
        if f"<{name}>" in rule
    ]


def json_schema(kind: type) -> dict[str, Any]:
    """A dataclass as a JSON Schema that refers to no other."""
    plugin = MarshmallowPlugin(schema_name_resolver=lambda _: None)
    APISpec("", "", _OPENAPI, [plugin])
    plugin.converter.add_attribute_function(_precise_types)
    return dict(plugin.converter.schema2jsonschema(schema_of(kind)))


def extended(name: str, kind: type, **more: Any) -> type:
    """Describes an answer that has the fields of a dataclass, and more."""
    added = [(key, annotation, field(kw_only=True)) for key, annotation in more.items()]
    return make_dataclass(name, added, bases=(kind,), frozen=True)


def page_type(kind: Any, **more: Any) -> type:
    """Describes one page of a list."""
    members = {"items": list[kind], "next_page": str | None, **more}
    return make_dataclass(f"{kind.__name__}Page", members.items())


def _request_body(kind: Any, example: dict[str, Any]) -> dict[str, Any]:
    names = field_names(kind)
    if "file" not in names:
        return {"content": {JSON: {"schema": _schema(kind), **example}}}
    # A form's parts are text. Without an empty example, /docs would fill each with a value of its own.
    form = json_schema(kind)
    for name in form["properties"].keys() - {"file"}:
        about = form["properties"][name].get("description", "")
        form["properties"][name] = _TEXT | {"description": about, "examples": [""]}
    content: dict[str, Any] = {MULTIPART: {"schema": form}, "application/octet-stream": _BINARY}
    if "rows" in names:
        content = {JSON: {"schema": type(schema_of(kind))(exclude=["file"]), **example}, **content}
    description = "A file may also be the whole body. The other fields then go in the query string."
    return {"description": description, "required": True, "content": content}


def _schema(kind: Any) -> Any:
    if isinstance(kind, UnionType):
        return {"anyOf": list(map(_schema, get_args(kind)))}
    if get_origin(kind) is dict:
        return {"type": "object"}
    if get_origin(kind) is Page:
        kind = page_type(*get_args(kind))
    return schema_of(kind) if isinstance(kind, type) else kind


def _precise_types(converter: Any, field: Any, ret: dict[str, Any]) -> dict[str, Any]:
    """What apispec leaves out: unions, open ranges and the types of literals."""
    if isinstance(field, OneOrMany):
        return {"type": ["string", "array"]}
    if any(isinstance(check, Range) and not check.min_inclusive for check in field.validators):
        return {"exclusiveMinimum": ret["minimum"]}
    nothing = [{"type": "null"}] if field.allow_none else []
    if isinstance(field, Union):
        return {"anyOf": [converter.field2property(member) for _, member in field.union_fields] + nothing}
    if "type" not in ret and "enum" in ret and all(isinstance(one, str | None) for one in ret["enum"]):
        return {"type": ["string", "null"] if nothing else "string"}
    return {}
