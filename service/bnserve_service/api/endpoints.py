"""How a view joins the API: its route, who may call it, and its part of the OpenAPI document."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, is_dataclass
from functools import partial, wraps
from typing import Any, Literal, TypeVar, get_type_hints

from flask import Flask, request
from flask_smorest import Blueprint
from werkzeug.exceptions import BadRequest

from bnserve_service.api.call import Call
from bnserve_service.api.forms import NoFields
from bnserve_service.api.openapi import LONGEST_KEY, operation, path_parameters
from bnserve_service.api.problems import ErrorForm, as_open_inference_error, as_problem_json
from bnserve_service.api.replies import Reply, json_reply
from bnserve_service.process.access import Scope
from bnserve_service.process.service import current_service

_View = TypeVar("_View", bound=Callable[..., object])
_PAGES = ("console", "swagger", "api-docs")  # these blueprints hold no data, so they need no key

# The lane that a request waits in. The first three stop when their client leaves, so they change nothing.
Work = Literal["prediction", "file", "question", "upload", "other"]


@dataclass(frozen=True, slots=True)
class Endpoint:
    """`takes` and `gives` are dataclasses or JSON schemas, and are by default in the view's annotations.

    A `quick` view takes a `Call`, and is first tried on the event loop. Before it waits, or works for long,
    it must call `spend`, which starts it again in Flask.
    """

    scope: Scope
    errors: ErrorForm = as_problem_json
    view: Any = None
    quick: bool = False
    work: Work = "other"
    takes: Any = None
    example: Any = None  # a body that works, if `{}` does not
    largest_file: int | None = None
    gives: Any = None
    gives_files: Collection[str] = ()
    status: int = 200
    idempotent: bool = False

    def reply(self, answer: Any) -> Any:
        if isinstance(answer, Reply):
            return answer
        is_value = answer is None or isinstance(answer, dict) or is_dataclass(answer)
        return json_reply(answer, self.status) if is_value else answer


class Resource(Blueprint):  # type: ignore[misc]
    """A blueprint whose views share some `details`, which are fields of `Endpoint`."""

    def __init__(self, name: str, description: str, **details: Any) -> None:
        super().__init__(name, __name__, description=description)
        self._details = details

    def view(self, route: str, scope: Scope, **details: Any) -> Callable[[_View], _View]:
        """Add a Flask view at a method and a rule. A dataclass as its first argument gets the fields.

        Besides all that Flask's views may, it may return a dataclass, None or a `Reply`.
        """
        method, rule = route.split()

        def add(view: _View) -> _View:
            hints = get_type_hints(view)
            told = {"gives": hints.pop("return", None), "view": view}
            told["takes"] = next(filter(is_dataclass, set(hints.values()) - {Call}), None)
            endpoint = Endpoint(scope, **told | self._details | details)
            documented = self.doc(**operation(method, endpoint))(wraps(view)(partial(_serve, endpoint)))
            documented.endpoint = endpoint
            self.route(rule, methods=[method], parameters=path_parameters(rule))(documented)
            return view

        return add


def _serve(endpoint: Endpoint, **path: Any) -> Any:
    with ExitStack() as open_files:
        call = Call(request.environ, current_service(), open_files)
        if endpoint.quick or endpoint.takes:
            answer = endpoint.view(call if endpoint.quick else call.parse(endpoint.takes), **path)
        else:
            if request.path.startswith("/v1/"):  # elsewhere, clients add parameters of their own
                call.parse(NoFields)
            answer = endpoint.view(**path)
    answer = endpoint.reply(asyncio.run(answer) if asyncio.iscoroutine(answer) else answer)
    return answer.for_flask() if isinstance(answer, Reply) else answer


def endpoint_of(app: Flask, name: str | None, path: str) -> Endpoint:
    """Of the view that Flask has under this name. One that was added with no scope is for admins."""
    if name is None or name.partition(".")[0] in _PAGES:
        return Endpoint("public", as_open_inference_error if path.startswith("/v2/") else as_problem_json)
    return getattr(app.view_functions[name], "endpoint", Endpoint("admin"))


def idempotency_key() -> str | None:
    key = request.headers.get("Idempotency-Key") or None
    if key is not None and len(key) > LONGEST_KEY:
        raise BadRequest(f"An Idempotency-Key has at most {LONGEST_KEY} characters.")
    return key
