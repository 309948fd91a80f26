"""MLflow's REST API and its artifact proxy.

MLflow's own client is not used: it takes seconds to import, has one timeout for the whole process, and
repeats requests that are not safe to repeat.
"""

import re
import ssl
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote as quote_url

import httpx
import orjson

from bnserve.errors import BnserveError
from bnserve_store.errors import Conflict, Denied, DiskFull, NotFound, Unavailable, Unreadable, Unsuitable
from bnserve_store.process.breaker import Breaker
from bnserve_store.process.disk import FULL_DISK, is_full
from bnserve_store.settings import Settings, variable_of

Json = dict[str, Any]

_API = "/api/2.0/mlflow/"
_FILES = "/api/2.0/mlflow-artifacts/artifacts"
_OWN_FOLDER = "bnserve/"  # datasets and journals, which belong to no run
_OWN_NOTE = "bnserve keeps its datasets and the history of its aliases here. Do not delete it."
_URL = variable_of("mlflow_url")
_BAD_LOGIN = (
    f"MLflow does not accept bnserve's login. Put a user and a password in {_URL}, or a token in "
    f"{variable_of('mlflow_token')}."
)
# How MLflow passes on the words of the system, of SQLite and of PostgreSQL.
_NO_ROOM = re.compile("No space left on device|Disk quota exceeded|database or disk is full")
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
        user = httpx.URL(self._address).username
        self._own_experiment = settings.mlflow_data_experiment or f"bnserve.data.{user or 'default'}"
        self._own_roots: list[str] = []
        try:
            self._http = httpx.Client(
                headers={"Authorization": f"Bearer {settings.mlflow_token}"} if settings.mlflow_token else {},
                timeout=self._timeout,
                limits=httpx.Limits(keepalive_expiry=2),  # sooner than the server closes its end
                trust_env=self._address.startswith("https:"),  # for SSL_CERT_FILE, a company's authorities
            )
        except OSError as error:
            raise BnserveError(f"SSL_CERT_FILE cannot be read as certificates: {error.strerror}.") from None

    def ping(self) -> None:
        """Passes only if MLflow can do the search by which aliases are followed."""
        try:
            self.get("registered-models/search", filter=one_of(["bnserve"]), max_results=1)
        except Denied:
            raise Unsuitable(_BAD_LOGIN) from None
        except Refused:
            with self._answer("GET", "/version") as answer:
                version = answer.read().decode(errors="replace").strip()[:20]
            raise Unsuitable(f"MLflow {version} is too old: bnserve needs 3.17 or later.") from None

    def check_setup(self) -> None:
        """As `ping`, and MLflow must serve artifacts too."""
        self.ping()
        with suppress(Denied):
            self._list(_OWN_FOLDER + "absent")

    def get(self, endpoint: str, **query: Any) -> Json:
        given = {name: value for name, value in query.items() if value is not None}
        try:
            return self._json("GET", _API + endpoint, params=given)
        except Denied as denied:
            # A login that hides other people's models gives this same answer for a name that is free.
            if endpoint in ("registered-models/get", "model-versions/get"):
                raise NotFound(str(denied)) from None
            raise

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
        self._json("PUT", _file_url(self._places(path)[0]), len(data), content=data)

    def upload(self, path: str, source: Path) -> None:
        url, size = _file_url(self._places(path)[0]), source.stat().st_size
        with source.open("rb") as file:
            chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
            self._json("PUT", url, size, content=chunks, headers={"Content-Length": str(size)})

    def names_in(self, folder: str) -> list[str]:
        place, *former = self._places(folder)
        names = self._list(place)
        for other in former:
            with suppress(Denied):
                names += self._list(other)
        return list(dict.fromkeys(names))

    def remove(self, path: str) -> None:
        """Remove a file or a folder, if it is there."""
        place, *former = self._places(path)
        for one in (*filter(self._exists, former), place):
            self._json("DELETE", _file_url(one))

    def _places(self, path: str) -> list[str]:
        """Where a path is written, and then where an account with more rights may have written it.

        Our own folder lies at the top of the artifact store. MLflow's login lets an ordinary user write
        only inside an experiment, so for such an account the folder gets an experiment to lie in.
        """
        if not path.startswith(_OWN_FOLDER):
            return [path]
        self._own_roots = self._own_roots or self._find_own_roots()
        return [root + path for root in self._own_roots]

    def _find_own_roots(self) -> list[str]:
        def in_experiment() -> list[str]:
            found = self.get("experiments/get-by-name", experiment_name=self._own_experiment)["experiment"]
            return [f"{artifact_path(found['artifact_location'])}/", ""]

        with suppress(NotFound, Denied):
            return in_experiment()
        with suppress(Denied):
            self._json("DELETE", _file_url(_OWN_FOLDER + "absent"))  # asks for the right, and changes nothing
            return [""]
        with suppress(Conflict):
            tags = pairs({"mlflow.note.content": _OWN_NOTE})
            self.send("experiments/create", name=self._own_experiment, tags=tags)
        return in_experiment()

    def _list(self, place: str) -> list[str]:
        return [file["path"] for file in self._json("GET", _FILES, params={"path": place}).get("files", ())]

    def _exists(self, place: str) -> bool:
        folder, _, name = place.rpartition("/")
        with suppress(Denied):
            return name in self._list(folder)
        return False

    @contextmanager
    def _file(self, path: str, size: int = 0) -> Iterator[httpx.Response]:
        place, *former = self._places(path)
        place = next(filter(self._exists, former), place)
        try:
            with self._answer("GET", _file_url(place), size) as answer:
                yield answer
        except _Failed:  # on an object store, this is also how MLflow says that there is no such file
            if self._exists(place):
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
            if untrusted := _certificate_error(error):
                raise Unsuitable(
                    f"MLflow's certificate is not trusted: {untrusted.verify_message.rstrip('.')}. For an "
                    "authority of your own, name its file in SSL_CERT_FILE."
                ) from error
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


def _certificate_error(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__context__
    return error


def _error_of(answer: httpx.Response) -> Exception:
    status, text = answer.status_code, answer.read().decode(errors="replace")
    try:
        problem = orjson.loads(text)
        code, message = problem["error_code"], problem["message"]
    except (ValueError, KeyError, TypeError):
        code = message = None  # not from MLflow itself: a proxy's 404 says nothing of what is stored
    if code == "RESOURCE_DOES_NOT_EXIST":
        return NotFound(message)
    if code == "RESOURCE_ALREADY_EXISTS":
        return Conflict(message)
    if code is not None and status == httpx.codes.BAD_REQUEST:
        return Refused(f"MLflow refused the request: {message}")
    if status == httpx.codes.UNAUTHORIZED:
        return Unsuitable(_BAD_LOGIN)
    if answer.is_redirect:
        return Unsuitable(f"{_URL} redirects. Give the address that it leads to, or the login that it wants.")
    if "Invalid Host header" in text:
        return Unsuitable(f"MLflow refuses the name in {_URL}. Add it to MLFLOW_SERVER_ALLOWED_HOSTS there.")
    if "--serve-artifacts" in text:
        return Unsuitable("MLflow does not serve artifacts. Start it with --artifacts-destination.")
    if status == httpx.codes.FORBIDDEN:
        return Denied("MLflow does not let bnserve's account do this. Ask its administrator for the right.")
    if status == httpx.codes.INSUFFICIENT_STORAGE or _NO_ROOM.search(text):
        return DiskFull("MLflow's disk is full. Free some space, and try again.")
    outage = f"MLflow answered {status} {answer.reason_phrase}."
    if is_full():  # on one machine, that is why
        return DiskFull(f"{outage} {FULL_DISK}")
    kind = _Failed if status == httpx.codes.INTERNAL_SERVER_ERROR else Unavailable
    return kind(f"{outage} Try again shortly.")
