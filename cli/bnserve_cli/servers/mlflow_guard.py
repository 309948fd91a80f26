"""Who may reach the MLflow that bnserve runs. It holds users' raw datasets, and can move any alias.

MLflow alone asks for no key, and lets a page on any port of localhost read its answers.
"""

import base64
import hmac
from collections.abc import Sequence
from fnmatch import fnmatch

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from bnserve_store.process.disk import FULL_DISK, NO_ROOM

_NEEDS_KEY = (
    "This MLflow needs a bnserve API key with the scope admin. In a browser, give it as the password, with "
    "any user name. For MLflow's client, put it in MLFLOW_TRACKING_TOKEN."
)
# Basic, so that a browser asks its user. Unlike a cookie, the password then goes to no other port.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="MLflow: any user name, and an admin key as the password"'}


class Guard:
    """With no `keys`, it asks for none. `origins` are patterns for the other sites whose pages may call."""

    def __init__(self, app: ASGIApp, keys: Sequence[str], origins: Sequence[str]) -> None:
        self._app = app
        self._keys = [key.encode() for key in keys]
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._refusal(scope["path"], Headers(scope=scope)) or self._app
        await answer(scope, receive, send)

    def _refusal(self, path: str, headers: Headers) -> Response | None:
        origin = headers.get("origin")
        if origin is not None and not self._is_welcome(origin, headers.get("host", "")):
            return _error(403, "PERMISSION_DENIED", "Pages of other sites may not call this server.")
        if self._keys and path != "/health":
            offered = _key_in(headers.get("authorization", ""))
            if not any(hmac.compare_digest(offered, key) for key in self._keys):
                return _error(401, "UNAUTHENTICATED", _NEEDS_KEY, _CHALLENGE)
        return None

    def _is_welcome(self, origin: str, host: str) -> bool:
        is_own_page = origin.partition("://")[2].lower() == host.lower() != ""
        return is_own_page or any(fnmatch(origin, pattern) for pattern in self._origins)


def answer_full_disk(_: Request, error: OSError) -> Response:
    """For a file that finds no room, MLflow would answer a bare 500."""
    if error.errno not in NO_ROOM:
        raise error
    return _error(507, "RESOURCE_EXHAUSTED", FULL_DISK)


def _key_in(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() != "basic":
        return credentials.strip().encode()
    try:
        return base64.b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""


def _error(status: int, code: str, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error_code": code, "message": message}, status, headers)
