"""Errors as answers: problem JSON (RFC 9457), or the error form of the protocol that the client speaks."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

from werkzeug.exceptions import HTTPException

from bnserve.errors import BnserveError, Cancelled, LimitError
from bnserve_service.api.replies import Headers, Reply, bytes_reply, json_reply
from bnserve_service.process.request_log import request_id
from bnserve_store.errors import Conflict, Denied, DiskFull, NotFound, QueueFull, Unavailable
from bnserve_store.process.disk import FULL_DISK, NO_ROOM
from bnserve_store.records import to_json

PROBLEM_JSON = "application/problem+json"

_log = logging.getLogger(__name__)
# An error has the status of the nearest of its classes.
_STATUSES: dict[type, int] = {
    BnserveError: 422,
    Denied: 403,
    NotFound: 404,
    Conflict: 409,
    LimitError: 413,
    QueueFull: 429,
    Unavailable: 503,
}
_CLIENT_LEFT = 499  # as nginx logs it
_MLFLOW_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


@dataclass(frozen=True)
class Problem:
    type: str
    title: str
    status: int
    detail: str
    request_id: str


ErrorForm = Callable[[Problem, Headers], Reply]


def as_problem_json(problem: Problem, headers: Headers) -> Reply:
    return bytes_reply(to_json(problem), PROBLEM_JSON, problem.status, headers)


def as_open_inference_error(problem: Problem, headers: Headers) -> Reply:
    return json_reply({"error": problem.detail}, _protocol_status(problem), headers)


def as_mlflow_error(problem: Problem, headers: Headers) -> Reply:
    body = {"error_code": _MLFLOW_CODES.get(problem.status, "BAD_REQUEST"), "message": problem.detail}
    return json_reply(body, _protocol_status(problem), headers)


def error_reply(error: Exception, form: ErrorForm) -> Reply:
    status, detail, headers = _explain(error)
    printable = detail.encode(errors="backslashreplace").decode()
    title = "Client Closed Request" if status == _CLIENT_LEFT else HTTPStatus(status).phrase
    return form(Problem("about:blank", title, status, printable, request_id.get() or ""), headers)


def _explain(error: Exception) -> tuple[int, str, Headers]:
    if isinstance(error, HTTPException):
        headers = [(name, value) for name, value in error.get_headers() if name != "Content-Type"]
        return error.code or 500, error.description or error.name, headers
    if isinstance(error, Cancelled):
        return _CLIENT_LEFT, "The client left.", []
    if isinstance(error, RecursionError):
        return 400, "The request is nested too deeply.", []
    if isinstance(error, OSError) and error.errno in NO_ROOM:
        error = DiskFull(FULL_DISK)
    if status := next((_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), None):
        wait = getattr(error, "retry_after", None)
        return status, str(error), [] if wait is None else [("Retry-After", str(wait))]
    _log.error("A request failed", exc_info=error)
    return 500, "The server failed. Its log has the cause, under this request's id.", []


def _protocol_status(problem: Problem) -> int:
    # Both standard protocols answer 400 to any input that they cannot use.
    return 400 if problem.status == 422 else problem.status
