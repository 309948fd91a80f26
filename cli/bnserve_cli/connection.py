"""HTTP for the client: the address and key, errors, uploads and downloads."""

import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import IO, Any
from urllib.parse import quote as quote_url

import httpx
import orjson

from bnserve.errors import BnserveError, quote
from bnserve_cli.output_files import JSON
from bnserve_cli.progress import Bar, progress_bar

DEFAULT_URL = "http://127.0.0.1:8000"

Json = dict[str, Any]

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_LOOKUP_TIMEOUT = httpx.Timeout(120, connect=10)
_WORK_TIMEOUT = httpx.Timeout(None, connect=10)  # the server reads a large file before it answers


class ApiError(BnserveError):
    """The server refused a request, a job did not succeed, or no answer came.

    Args:
        detail: The cause, in the server's words where it gave any.
        status: The HTTP status. It is None for a job, and where no answer came.
    """

    def __init__(self, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.status = status


class AnyText(str):
    """The last part of a path, where the server takes any text: an id that a user chose."""


@dataclass(frozen=True)
class NamedFile:
    name: str
    content: IO[bytes]


@dataclass(frozen=True)
class ApiRequest:
    """`work` names what the server does once it has the file. Fields that are None are left out."""

    method: str
    path: tuple[object, ...]
    fields: Mapping[str, Any]
    file: NamedFile | None = None
    work: str = "Working"
    idempotency_key: str | None = None


class Connection:
    """Sends requests to one server, and turns whatever goes wrong into an `ApiError`."""

    def __init__(self, url: str | None, api_key: str | None, progress: bool) -> None:
        self.url = (url or os.environ.get("BNSERVE_URL") or DEFAULT_URL).rstrip("/")
        self.progress = progress
        key = (api_key or os.environ.get("BNSERVE_API_KEY", "")).strip()
        if not (key.isascii() and key.isprintable()):
            raise BnserveError("An API key has only printable ASCII characters.")
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise BnserveError(f"The server's address must look like {DEFAULT_URL}, not {quote(self.url)}.")
        self._shown_url = str(address.copy_with(username=None, password=None))
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        is_local = address.host in _LOOPBACK
        self._http = httpx.Client(
            base_url=address,
            headers=headers,
            trust_env=not is_local,  # a proxy that the environment names is not meant for this machine
            verify=address.scheme == "https" or not is_local,  # loading the authorities takes time
        )

    def close(self) -> None:
        self._http.close()

    def ask(self, request: ApiRequest) -> Json:
        """The answer's JSON."""
        with self._exchange(request, JSON) as (response, _):
            content = response.read()
        try:
            return dict(orjson.loads(content)) if content else {}
        except (ValueError, TypeError):
            raise self._foreign_server() from None

    def download(self, request: ApiRequest, media_type: str, output: IO[bytes]) -> Json:
        """Write the answer to a file. Returns what its headers say: model, version, exact and warnings."""
        with self._exchange(request, media_type) as (response, bar):
            size = int(response.headers.get("Content-Length", 0))
            for chunk in response.iter_bytes():
                output.write(chunk)
                bar.show("Downloading", response.num_bytes_downloaded / size if size else None)
        if "X-Model" not in response.headers:
            raise self._foreign_server()
        return {
            "model": response.headers["X-Model"],
            "version": json.loads(response.headers.get("X-Model-Version", "null")),  # a log has many
            "exact": json.loads(response.headers.get("X-Exact", "null")),
            "warnings": json.loads(response.headers.get("X-Warnings", "[]")),
        }

    def _foreign_server(self) -> ApiError:
        return ApiError(f"The server at {self._shown_url} does not answer as bnserve does.")

    @contextmanager
    def _exchange(self, request: ApiRequest, accept: str) -> Iterator[tuple[httpx.Response, Bar]]:
        path = "/".join(_segment(part) for part in request.path)
        headers = {"Accept": accept}
        if request.idempotency_key is not None:
            headers["Idempotency-Key"] = request.idempotency_key
        timeout = _LOOKUP_TIMEOUT if request.method == "GET" else _WORK_TIMEOUT
        with progress_bar(self.progress and request.file is not None) as bar:
            content = _content(request, bar)
            headers |= content.pop("headers", {})
            try:
                with self._http.stream(
                    request.method, path, headers=headers, timeout=timeout, **content
                ) as response:
                    if not response.is_success:
                        raise _refusal(response)
                    yield response, bar
            except httpx.ConnectError as error:
                raise ApiError(
                    f"Cannot reach {self._shown_url}: {error}. "
                    "Start a server with `bnserve up`, or set BNSERVE_URL."
                ) from None
            except httpx.TransportError as error:
                raise ApiError(
                    f"The connection to {self._shown_url} failed: {error or type(error).__name__}."
                ) from None


class _FileWithProgress(io.RawIOBase):
    """A file that moves a bar as it is read."""

    def __init__(self, file: IO[bytes], bar: Bar, work: str) -> None:
        self._file, self._bar, self._work = file, bar, work
        self._size = file.seek(0, os.SEEK_END) if file.seekable() else None

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return super().seek(offset, whence) if self._size is None else self._file.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        if chunk := self._file.read(size):
            self._bar.show("Uploading", self._file.tell() / self._size if self._size else None)
        else:
            self._bar.show(self._work)
        return chunk


def _segment(part: object) -> str:
    if isinstance(part, AnyText) and part:
        return quote_url(part, safe="").replace(".", "%2E")
    if "/" in str(part) or not str(part).strip("."):  # even escaped, these would change the path
        raise BnserveError(f"{quote(part)} is not a name or an id.")
    return quote_url(str(part), safe="@:")


def _content(request: ApiRequest, bar: Bar) -> dict[str, Any]:
    fields = {name: value for name, value in request.fields.items() if value is not None}
    if request.method in ("GET", "DELETE"):
        return {"params": fields}
    if request.file is None:
        return {"content": to_json(fields), "headers": {"Content-Type": JSON}}
    form = {name: value if isinstance(value, str) else to_json(value) for name, value in fields.items()}
    name = request.file.name.encode(errors="replace").decode()
    return {
        "data": form,
        "files": {"file": (name, _FileWithProgress(request.file.content, bar, request.work))},
    }


def to_json(value: object) -> bytes:
    try:
        return orjson.dumps(value, _plain, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    except TypeError as error:
        raise BnserveError(f"The request cannot be written as JSON: {error}.") from None


def _plain(value: Any) -> object:
    """As a model reads it in Python: a Series is a mapping, a duration is seconds, an interval is text."""
    if hasattr(value, "items"):
        return dict(value.items())
    if str(value) in ("<NA>", "NaT"):
        return None
    if isinstance(value, timedelta):
        return value.total_seconds()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return list(value) if isinstance(value, Iterable) else str(value)


def _refusal(response: httpx.Response) -> ApiError:
    status = response.status_code
    try:
        detail = str(orjson.loads(response.read())["detail"])
    except (ValueError, KeyError, TypeError):
        detail = f"The server answered {status} {response.reason_phrase}."
    if status == httpx.codes.UNAUTHORIZED:
        detail += " Set BNSERVE_API_KEY."
    return ApiError(detail, status)
