"""MLflow's REST API and its artifact proxy.

MLflow's own client is not used: it takes seconds to import, has one timeout for the whole process, and
repeats requests that are not safe to repeat.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote as quote_url

import httpx
import orjson

from bnserve.errors import BnserveError
from bnserve_store.breaker import Breaker
from bnserve_store.errors import Conflict, NotFound, Unavailable, Unreadable
from bnserve_store.settings import Settings

Json = dict[str, Any]

_API = "/api/2.0/mlflow/"
_FILES = "/api/2.0/mlflow-artifacts/artifacts"
_CHUNK_BYTES = 2**20
# The server may have to pass a large file on to an object store before it answers.
_SLOWEST_BYTES_PER_SECOND = 5 * 2**20


class Refused(BnserveError):
    """MLflow took the request for a bad one."""


class _Failed(Unavailable):
    """MLflow answered, with an error of its own."""


class MlflowServer:
    def __init__(self, settings: Settings) -> None:
        self._timeout = settings.mlflow_timeout_seconds
        self._breaker = Breaker("MLflow", self._timeout)
        self._address = settings.mlflow_url.rstrip("/")  # httpx's `base_url` parses each address thrice
        self._http = httpx.Client(
            timeout=self._timeout,
            limits=httpx.Limits(keepalive_expiry=2),  # sooner than the server closes its end
            trust_env=settings.mlflow_url.startswith("https:"),  # for a company's own authorities
        )

    def get(self, endpoint: str, **query: Any) -> Json:
        given = {name: value for name, value in query.items() if value is not None}
        return self._json("GET", _API + endpoint, params=given)

    def send(self, endpoint: str, method: str = "POST", /, **body: Any) -> Json:
        headers = {"Content-Type": "application/json"}
        return self._json(method, _API + endpoint, content=orjson.dumps(body), headers=headers)

    def read(self, path: str) -> bytes:
        with self._file(path) as answer:
            return answer.read()

    def download(self, path: str, destination: Path, size: int) -> None:
        with self._file(path, size) as answer, destination.open("wb") as file:
            file.writelines(answer.iter_bytes())

    def write(self, path: str, data: bytes) -> None:
        self._json("PUT", _file_url(path), len(data), content=data)

    def upload(self, path: str, source: Path) -> None:
        size = source.stat().st_size
        with source.open("rb") as file:
            chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
            self._json("PUT", _file_url(path), size, content=chunks, headers={"Content-Length": str(size)})

    def names_in(self, folder: str) -> list[str]:
        return [file["path"] for file in self._json("GET", _FILES, params={"path": folder}).get("files", ())]

    def remove(self, path: str) -> None:
        """Remove a file or a folder, if it is there."""
        self._json("DELETE", _file_url(path))

    @contextmanager
    def _file(self, path: str, size: int = 0) -> Iterator[httpx.Response]:
        try:
            with self._answer("GET", _file_url(path), size) as answer:
                yield answer
        except _Failed:  # on an object store, this is also how MLflow says that there is no such file
            folder, _, name = path.rpartition("/")
            if name in self.names_in(folder):
                raise
            raise NotFound(f"There is no file {path}.") from None

    def _json(self, method: str, url: str, size: int = 0, **request: Any) -> Json:
        with self._answer(method, url, size, **request) as answer:
            body = answer.read()
        try:
            return dict(orjson.loads(body))
        except (ValueError, TypeError):
            raise Unavailable("What answers at MLflow's address is not MLflow.") from None

    @contextmanager
    def _answer(self, method: str, url: str, size: int = 0, **request: Any) -> Iterator[httpx.Response]:
        self._breaker.admit()
        timeout = self._timeout + size / _SLOWEST_BYTES_PER_SECOND
        try:
            with self._http.stream(method, self._address + url, timeout=timeout, **request) as answer:
                self._breaker.answered()
                if not answer.is_success:
                    raise _error_of(answer)
                yield answer
        except httpx.TimeoutException as error:
            raise self._breaker.timed_out() from error
        except httpx.TransportError as error:
            raise self._breaker.refused() from error


def artifact_path(uri: str) -> str:
    """Where the proxy keeps what MLflow calls `mlflow-artifacts:/PATH`. No other place is ever read."""
    match = re.fullmatch(r"mlflow-artifacts:(?://[^/]*)?/+([^/].*)", uri)
    if match is None or ".." in match[1].split("/"):
        raise Unreadable("Its files are not in the artifact store that the MLflow server serves.")
    return match[1]


def pairs(values: Mapping[str, str]) -> list[Json]:
    """Tags or parameters as MLflow takes them."""
    # PostgreSQL cannot store a NUL, and its refusal would pass for an outage.
    return [
        {"key": name, "value": value.replace("\0", "\N{REPLACEMENT CHARACTER}")}
        for name, value in values.items()
    ]


def tags_of(entity: Json) -> dict[str, str]:
    return {tag["key"]: tag.get("value", "") for tag in entity.get("tags", ())}


def one_of(names: Iterable[str]) -> str:
    """A search filter. The names must be valid model names, which need no escaping."""
    return f"name IN ({', '.join(map(repr, names))})"


def _file_url(path: str) -> str:
    return f"{_FILES}/{quote_url(path)}"


def _error_of(answer: httpx.Response) -> Exception:
    try:
        problem = orjson.loads(answer.read())
        code, message = problem["error_code"], problem["message"]
    except (ValueError, KeyError, TypeError):
        code = message = None  # not from MLflow itself: a proxy's 404 says nothing of what is stored
    if code == "RESOURCE_DOES_NOT_EXIST":
        return NotFound(message)
    if code == "RESOURCE_ALREADY_EXISTS":
        return Conflict(message)
    if code is not None and answer.status_code == httpx.codes.BAD_REQUEST:
        return Refused(f"MLflow refused the request: {message}")
    kind = _Failed if answer.status_code == httpx.codes.INTERNAL_SERVER_ERROR else Unavailable
    return kind(f"MLflow answered {answer.status_code} {answer.reason_phrase}. Try again shortly.")
