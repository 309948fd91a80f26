"""The way in for every request: its route, id, access check, errors, metrics and log line.

Flask routes every request, and serves the pages. The API's views are called from here, with no request
context and no Flask hooks: those would cost more than all the rest of a prediction.
"""

import random
import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound
from werkzeug.wrappers import Response

from bnserve.errors import quote
from bnserve_service.api.access import Access
from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Endpoint
from bnserve_service.api.problems import as_open_inference_error, as_problem_json, error_reply
from bnserve_service.api.replies import Reply
from bnserve_service.process.request_log import log_request, request_id
from bnserve_service.process.service import Service

_STATUS_LINES = {status.value: f"{status.value} {status.phrase}" for status in HTTPStatus}
_SAFE_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")
_NO_ROUTE = "(none)"


@dataclass(frozen=True, slots=True)
class _Route:
    rule: str
    endpoint: Endpoint
    arguments: Mapping[str, Any]


class Gateway:
    def __init__(self, app: Flask, service: Service, access: Access) -> None:
        self._service = service
        self._access = access
        self._views = app.view_functions
        self._urls = app.url_map.bind("")
        self._flask = app.wsgi_app
        self._route = lru_cache(maxsize=4096)(self._find_route)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        started = time.perf_counter()
        method, path, given_id = (
            environ["REQUEST_METHOD"],
            environ["PATH_INFO"],
            environ.get("HTTP_X_REQUEST_ID"),
        )
        own_id = given_id if given_id and _SAFE_ID.fullmatch(given_id) else f"{random.getrandbits(64):016x}"
        request_id.set(own_id)
        route = self._route(method, path)
        try:
            reply = self._answer(Call(environ, self._service, []), route)
        except Exception as error:
            reply = error_reply(error, own_id, route.endpoint.errors)
        reply.headers += (("X-Request-ID", own_id), ("X-Content-Type-Options", "nosniff"))
        start_response(_STATUS_LINES[reply.status], reply.headers)
        seconds = time.perf_counter() - started
        self._service.metrics.count_request(route.rule, method, reply.status, seconds)
        log_request(method, path, reply.status, seconds)
        request_id.set(None)  # what this thread logs next belongs to another request
        return () if method == "HEAD" else reply.body

    def _answer(self, call: Call, route: _Route) -> Reply:
        endpoint = route.endpoint
        self._access.check(call.environ, endpoint.scope)
        try:
            if not endpoint.quick:
                call.go_slow()
            if endpoint.refuses_fields:
                call.refuse_fields()
            return endpoint.view(call, **route.arguments)
        finally:
            for cleanup in call.cleanups:
                cleanup()

    def _find_route(self, method: str, wsgi_path: str) -> _Route:
        path = wsgi_path.encode("latin-1").decode(errors="replace")
        try:
            rule, arguments = self._urls.match(path, method, return_rule=True)
        except HTTPException as error:
            form = as_open_inference_error if path.startswith("/v2/") else as_problem_json
            allowed = sorted(error.valid_methods or ()) if isinstance(error, MethodNotAllowed) else []
            return _Route(
                _NO_ROUTE, Endpoint(_refuse, "public", True, form), {"path": path, "allowed": allowed}
            )
        if endpoint := getattr(self._views[rule.endpoint], "endpoint", None):
            return _Route(rule.rule, endpoint, arguments)
        return _Route(rule.rule, Endpoint(self._page, "public", True), {})

    def _page(self, call: Call) -> Reply:
        """The docs and the console hold no data, so they need no key."""
        page = Response.from_app(self._flask, call.environ)
        return Reply(page.status_code, list(page.headers), page.response)  # type: ignore[arg-type]


def _refuse(call: Call, path: str, allowed: list[str]) -> Reply:
    if allowed:
        raise MethodNotAllowed(allowed, f"{quote(path)} takes only {', '.join(allowed)}.")
    raise NotFound(f"There is nothing at {quote(path)}. The API is described at /docs.")
