"""A request's fields, from its query string and its body: JSON, a form or a file.

The body has all arrived by now, and is a file in memory or on disk.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Container
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from os import SEEK_END
from types import SimpleNamespace
from typing import IO, Any, TypeVar, cast
from wsgiref.types import WSGIEnvironment

from werkzeug.datastructures import FileStorage
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge
from werkzeug.formparser import MultiPartParser
from werkzeug.http import parse_options_header

from bnserve.core.allowance import spend
from bnserve.core.options import schema_of
from bnserve.errors import BnserveError, LimitError, quote, quote_all
from bnserve_service.api import forms
from bnserve_service.api.replies import JSON, LARGE_BYTES, spool
from bnserve_service.process.service import Service
from bnserve_store.settings import variable_of

_Request = TypeVar("_Request")

MULTIPART = "multipart/form-data"
# What curl and some libraries send when the user names no type. The body then holds the request's fields if
# its start names one of them, and otherwise it is a file.
UNTYPED = ("", "application/x-www-form-urlencoded", "text/plain")

_PEEK_BYTES = 8192
_JSON_KEY = re.compile(r'"(\w+)"\s*:')
_JSON_LINES = re.compile(r"\}[ \t\r]*\n\s*\{")


@dataclass(slots=True)
class Call:
    """All that a quick view knows of its request, as it may run where there is no `flask.request`."""

    environ: WSGIEnvironment
    service: Service
    open_files: ExitStack | None = None

    @property
    def media_type(self) -> str:
        return _content_type(self.environ.get("CONTENT_TYPE", ""))[0]

    def body_limit(self, takes: Any, largest_file: int | None = None) -> tuple[int, str | None]:
        """The most bytes that the body may have, and the setting that says so."""
        settings, names = self.service.settings, field_names(takes)
        if "file" not in names or (self.media_type == JSON and "rows" in names):
            return settings.max_body_bytes, "max_body_bytes"
        if largest_file is not None and largest_file < settings.max_upload_bytes:
            return largest_file, None
        return settings.max_upload_bytes, "max_upload_bytes"

    def parse(self, kind: type[_Request]) -> _Request:
        """A body that is a file is the field `file`."""
        has_body = self.environ["REQUEST_METHOD"] in ("POST", "PUT", "DELETE")
        values = self._body_fields(kind) if has_body else {}
        self.body()  # back to its start, for `flask.request`
        if query := self.environ.get("QUERY_STRING"):
            in_query = forms.from_url_encoded(kind, query.encode("latin-1"))
            if both := in_query.keys() & values.keys():
                raise BnserveError(f"The field {quote_all(both)} is in both the query string and the body.")
            values.update(in_query)
        return forms.parse_fields(kind, values)

    def body(self) -> IO[bytes]:
        body: IO[bytes] = self.environ["wsgi.input"]
        body.seek(0)
        return body

    def json(self, allow_nan: bool = False) -> dict[str, Any]:
        return forms.json_object(self._whole_body(), self.service.settings.max_rows, allow_nan)

    def _whole_body(self) -> bytes:
        size = int(self.environ.get("CONTENT_LENGTH") or 0)
        check_size(size, self.service.settings.max_body_bytes, "max_body_bytes")
        return self.body().read().removeprefix(BOM_UTF8)

    def _body_fields(self, kind: type) -> dict[str, Any]:
        media_type, names = self.media_type, field_names(kind)
        peeked = self.body().read(_PEEK_BYTES).removeprefix(BOM_UTF8)
        if "file" not in names or (media_type == JSON and "rows" in names):
            if not ("file" in names and peeked.lstrip()[:1] == b"["):
                return self.json() if peeked else {}
        elif media_type in UNTYPED and "rows" in names:
            start = peeked.decode(errors="replace")
            if _is_json_request(start, names):
                return self.json()
            if "dataset" in names and _is_form(start, names):
                return forms.from_url_encoded(kind, self._whole_body())
        return self._form_fields(kind) if media_type == MULTIPART else {"file": FileStorage(self.body(), "")}

    def _form_fields(self, kind: type) -> dict[str, Any]:
        spend()
        body, spools = self.body(), list[IO[bytes]]()

        def new_file(*_: object, **__: object) -> IO[bytes]:
            spools.append(cast(ExitStack, self.open_files).enter_context(spool()))
            return spools[-1]

        def read(size: int) -> bytes:
            """Werkzeug limits each field, but not their sum."""
            if body.tell() - sum(file.seek(0, SEEK_END) for file in spools) > forms.MOST_FORM_BYTES:
                raise RequestEntityTooLarge
            return body.read(size)

        parser = MultiPartParser(new_file, buffer_size=LARGE_BYTES, max_form_parts=forms.MOST_FORM_FIELDS)
        boundary = _content_type(self.environ["CONTENT_TYPE"])[1].get("boundary", "")
        try:
            form, files = parser.parse(cast(IO[bytes], SimpleNamespace(read=read)), boundary.encode(), None)
        except RequestEntityTooLarge:
            raise LimitError(forms.FORM_LIMIT) from None
        except ValueError:
            raise BadRequest("The multipart body is malformed or incomplete.") from None
        for file in spools:
            file.seek(0)
        if strays := files.keys() - {"file"}:
            raise BnserveError(f"The file's field must be named 'file', not {quote(min(strays, key=str))}.")
        if len(files.getlist("file")) > 1:
            raise BnserveError("Send one file at a time.")
        return {**forms.from_text(kind, form), **files.to_dict()}


def field_names(takes: Any) -> Container[str]:
    return schema_of(takes).fields if isinstance(takes, type) else ()


def check_size(size: int, limit: int, setting: str | None) -> None:
    if size > limit:
        way = "Send a larger table as a file" if setting == "max_body_bytes" else "Compress or split the file"
        advice = f" {way}, or raise {variable_of(setting)}." if setting else ""
        raise LimitError(f"The body is larger than the limit of {limit:,} bytes.{advice}")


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
