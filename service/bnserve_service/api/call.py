"""One request, as a view sees it."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from typing import IO, Any, TypeVar, cast
from wsgiref.types import WSGIEnvironment

from werkzeug.datastructures import FileStorage, MIMEAccept
from werkzeug.exceptions import BadRequest, NotAcceptable
from werkzeug.http import parse_accept_header, parse_options_header

from bnserve.core.options import schema_of
from bnserve.errors import BnserveError, LimitError, quote_all
from bnserve_service.api.body import Body
from bnserve_service.api.forms import from_url_encoded, json_object, parse_fields
from bnserve_service.api.multipart import MULTIPART, form_fields
from bnserve_service.api.replies import CHUNK_BYTES, JSON
from bnserve_service.process.service import Service
from bnserve_store.settings import variable_of

_Request = TypeVar("_Request")
# What curl and some libraries send when the user names no type. The body then holds the request's fields if
# its start names one of them, and otherwise it is a file.
_UNTYPED = ("", "application/x-www-form-urlencoded", "text/plain")
_JSON_KEY = re.compile(r'"(\w+)"\s*:')
_JSON_LINES = re.compile(r"\}[ \t\r]*\n\s*\{")
_LIST = re.compile(rb"\s*\[")
_LONGEST_KEY = 255
_WHOLE_ADVICE = f" Send a larger table as a file, or raise {variable_of('max_body_bytes')}."
_UPLOAD_ADVICE = f" Compress or split the file, or raise {variable_of('max_upload_bytes')}."


@dataclass(frozen=True)
class _NoFields:
    pass


@dataclass(slots=True)
class Call:
    """`cleanups` run when the view has returned."""

    environ: WSGIEnvironment
    service: Service
    cleanups: list[Callable[[], object]]

    @property
    def media_type(self) -> str:
        return _content_type(self.environ.get("CONTENT_TYPE", ""))[0]

    @property
    def idempotency_key(self) -> str | None:
        key: str | None = self.environ.get("HTTP_IDEMPOTENCY_KEY") or None
        if key is not None and len(key) > _LONGEST_KEY:
            raise BadRequest(f"An Idempotency-Key has at most {_LONGEST_KEY} characters.")
        return key

    def wanted(self, offers: Sequence[str]) -> str:
        """The type to answer in. The first offer is the default."""
        choice = _best_match(self.environ.get("HTTP_ACCEPT") or "*/*", tuple(offers))
        if choice is None:
            raise NotAcceptable(f"The Accept header names none of {quote_all(offers)}.")
        return choice

    def parse(self, kind: type[_Request], largest_file: int | None = None) -> _Request:
        return parse_fields(kind, self._fields(kind, largest_file))

    def _fields(self, kind: type, largest_file: int | None = None) -> dict[str, Any]:
        """The fields in the query string and the body. A body that is a file is the field `file`."""
        has_body = self.environ["REQUEST_METHOD"] in ("POST", "PUT", "DELETE")
        values = self._body_fields(kind, largest_file) if has_body else {}
        if query := self.environ.get("QUERY_STRING"):
            in_query = from_url_encoded(kind, query.encode("latin-1"))
            if both := in_query.keys() & values.keys():
                raise BnserveError(f"The field {quote_all(both)} is in both the query string and the body.")
            values.update(in_query)
        return values

    def refuse_fields(self) -> None:
        """For a route that takes none. Were it ignored, `?version=2` on a DELETE would take every version."""
        if given := self._fields(_NoFields):
            raise BnserveError(
                f"This request takes no fields, but has {quote_all(given)}. Its path says what it applies to."
            )

    def whole_body(self) -> bytes:
        return self._read_whole(Body(self.environ, self.service.settings.max_body_bytes, _WHOLE_ADVICE))

    def check_rows(self, count: int) -> None:
        if count > (limit := self.service.settings.max_rows):
            raise LimitError(
                f"The request has {count:,} rows; the limit is {limit:,}. Send a larger table as a file."
            )

    def go_slow(self) -> None:
        """Count this request among the slow ones, which must leave some threads to predictions."""
        if (leave := self.service.lanes.leave_slow) not in self.cleanups:
            self.service.lanes.enter_slow()
            self.cleanups.append(leave)

    def _body_fields(self, kind: type, largest_file: int | None) -> dict[str, Any]:
        media_type, names = self.media_type, schema_of(kind).fields
        if "file" not in names or (media_type == JSON and "rows" in names):
            data = self.whole_body().removeprefix(BOM_UTF8)
            if "file" in names and _LIST.match(data):
                return self._file_field(BytesIO(data))
            return json_object(data) if data else {}
        body = Body(self.environ, self.service.settings.max_upload_bytes, _UPLOAD_ADVICE)
        if largest_file is not None and largest_file < self.service.settings.max_upload_bytes:
            body.limit_to(largest_file, "")
        if media_type == MULTIPART:
            self.go_slow()
            boundary = _content_type(self.environ["CONTENT_TYPE"])[1].get("boundary", "")
            return form_fields(kind, body, boundary, self.cleanups)
        if media_type in _UNTYPED and "rows" in names:
            self._go_slow_if_long(body)
            start = body.peek().decode("utf-8-sig", errors="replace")
            if _is_json_request(start, names):
                return json_object(self._read_whole(body).removeprefix(BOM_UTF8))
            if "dataset" in names and _is_form(start, names):
                return from_url_encoded(kind, self._read_whole(body))
        return self._file_field(cast(IO[bytes], body))

    def _read_whole(self, body: Body) -> bytes:
        body.limit_to(self.service.settings.max_body_bytes, _WHOLE_ADVICE)
        self._go_slow_if_long(body)
        return body.read()

    def _go_slow_if_long(self, body: Body) -> None:
        if body.length is None or body.length > CHUNK_BYTES:
            self.go_slow()

    def _file_field(self, content: IO[bytes]) -> dict[str, Any]:
        self.go_slow()
        return {"file": FileStorage(content)}


def _is_json_request(start: str, names: Container[str]) -> bool:
    """Any key counts, as the first may be misspelt: read as a file, the request would lose its fields."""
    if not start.lstrip().startswith("{") or _JSON_LINES.search(start):
        return False
    return any(key[1] in names for key in _JSON_KEY.finditer(start))


def _is_form(start: str, names: Container[str]) -> bool:
    """As from `curl -d name=bank -d dataset=ID`. With no body, the query string has all the fields."""
    name, equals, _ = start.partition("=")
    return not start or (bool(equals) and name in names)


@lru_cache(maxsize=64)
def _content_type(header: str) -> tuple[str, dict[str, str]]:
    media_type, parameters = parse_options_header(header)
    return media_type.lower(), parameters


@lru_cache(maxsize=64)
def _best_match(header: str, offers: tuple[str, ...]) -> str | None:
    accepted = parse_accept_header(header, MIMEAccept)
    return MIMEAccept([(kind.partition(";")[0], quality) for kind, quality in accepted]).best_match(offers)
