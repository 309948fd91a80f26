"""The fields of a request, from JSON or from the text of a form or a query string."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar, cast
from urllib.parse import parse_qsl

import marshmallow
import numpy as np
import orjson
from marshmallow.fields import List, Raw, String, Tuple
from werkzeug.datastructures import FileStorage, MultiDict
from werkzeug.exceptions import BadRequest

from bnserve.core.options import parse, schema_of
from bnserve.data.files.uniform_rows import load_json
from bnserve.errors import BnserveError, LimitError, quote, quote_all

AS_A_FILE = "Send a larger table as a file."
MOST_FORM_FIELDS = 1000
MOST_FORM_BYTES = 2**23
FORM_LIMIT = (
    f"A form has a file, and at most {MOST_FORM_FIELDS:,} fields of {MOST_FORM_BYTES:,} bytes in all."
)

_Request = TypeVar("_Request")
_SPARE_CONTAINERS = 100_000
_ALL_BUT_MARKS = bytes(set(range(256)) - set(b'"[{'))
_LISTS = (List, Tuple)
_LONGEST_NAME = 80


@dataclass(frozen=True)
class NoFields:
    """Were fields ignored where a route takes none, `?version=2` on a DELETE would take every version."""


class OneOrMany(List[str]):
    """A list of texts, where one text may stand alone."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        return super()._deserialize([value] if isinstance(value, str) else value, *args, **kwargs)


class _Unchecked(Raw):
    pass


class _File(Raw):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(value, FileStorage):
            raise marshmallow.ValidationError("Send the file itself, as with `curl -F file=@table.csv`.")
        return value


def unchecked(description: str, type: str = "object", **json_schema: Any) -> Any:
    """A field that is documented here and checked by the model that reads it, far faster than marshmallow."""
    about = {"description": description, "type": type, **json_schema}
    return field(default=None, metadata={"marshmallow_field": _Unchecked(allow_none=True, metadata=about)})


def objects(description: str) -> Any:
    return unchecked(description, "array", items={"type": "object"})


def numbers(description: str) -> Any:
    return unchecked(description, "array", items={"type": "number"})


def required(description: str, **checks: Any) -> Any:
    return field(kw_only=True, metadata={"metadata": {"description": description}, **checks})


def texts(description: str) -> Any:
    several = OneOrMany(String(), metadata={"description": description})
    return field(default=(), metadata={"marshmallow_field": several})


def file_field(description: str) -> Any:
    upload = _File(metadata={"description": description, "type": "string", "format": "binary"})
    return field(default=None, metadata={"marshmallow_field": upload})


def values_of(request: object, kind: type) -> dict[str, Any]:
    """The fields that a request has from one of its base classes."""
    return {one.name: getattr(request, one.name) for one in fields(kind)}


def parse_fields(kind: type[_Request], values: Mapping[str, Any]) -> _Request:
    """A request whose fields are all `unchecked`, or its file, has no need of marshmallow."""
    if (plain := _plain_fields(cast(type, kind))) and values.keys() <= plain and not _has_false_file(values):
        request = object.__new__(kind)  # a frozen dataclass would set each field by a call
        vars(request).update(_defaults(cast(type, kind)), **values)
        return request
    if kind is NoFields and values:
        raise BnserveError(f"This request takes no fields but those in its path. It has {quote_all(values)}.")
    # A request with a table has more fields than `parse` would list, and the main ones come last.
    known = schema_of(cast(Any, kind)).fields
    for name in values:
        if name not in known and not get_close_matches(name[:_LONGEST_NAME].casefold(), known):
            raise BnserveError(f"Unknown field {quote(name)}. Choose from {', '.join(map(quote, known))}.")
    return parse(kind, values, "field")


@cache
def _plain_fields(kind: type) -> set[str]:
    known = schema_of(kind).fields
    if any(one.required for one in known.values()):
        return set()
    return {name for name, one in known.items() if isinstance(one, _Unchecked | _File)}


@cache
def _defaults(kind: type) -> Mapping[str, Any]:
    return dict(vars(kind()))


def _has_false_file(values: Mapping[str, Any]) -> bool:
    return "file" in values and type(values["file"]) is not FileStorage


def json_object(data: bytes, max_rows: int, allow_nan: bool) -> dict[str, Any]:
    # `{},` takes 30 times its bytes once parsed, so rows are counted first. A case is two objects.
    if _has_more_containers(data, 2 * max_rows + _SPARE_CONTAINERS):
        raise LimitError(
            f"The request has more objects than its limit of {max_rows:,} rows needs. {AS_A_FILE}"
        )
    try:
        value = _load(data, allow_nan)
    except ValueError as error:
        hint = " JSON has no NaN: write null for an empty cell." if b"NaN" in data and not allow_nan else ""
        raise BadRequest(f"The body is not valid JSON: {error}.{hint}") from None
    if not isinstance(value, dict):
        raise BnserveError('The body must be a JSON object. Rows go in one as {"rows": [...]}.')
    return value


def _has_more_containers(data: bytes, most: int) -> bool:
    if len(data) <= 2 * most or data.count(b"{") + data.count(b"[") <= most:
        return False
    unescaped = data.replace(rb"\\", b"").replace(rb"\"", b"")
    quotes = np.frombuffer(unescaped.translate(None, _ALL_BUT_MARKS), np.uint8) == ord('"')
    in_text = np.logical_xor.accumulate(quotes) | quotes
    return len(in_text) - int(np.count_nonzero(in_text)) > most


def _load(data: bytes, allow_nan: bool) -> Any:
    try:
        return load_json(data)
    except ValueError:
        if not (allow_nan and b"NaN" in data):
            raise
    # Written out and read again, so that only what orjson would have accepted gets through.
    return orjson.loads(json.dumps(json.loads(data, parse_constant=_gap)))


def _gap(constant: str) -> None:
    if constant != "NaN":
        raise ValueError(f"{constant} is not a number")


def from_text(kind: type, given: MultiDict[str, str]) -> dict[str, Any]:
    """Text stays text where a field takes text, and is read as JSON elsewhere. A list may repeat its name."""
    known: Mapping[str, object] = schema_of(kind).fields
    values: dict[str, Any] = {}
    for name, (first, *more) in given.lists():
        takes_list = isinstance(known.get(name), _LISTS)
        if more and not takes_list:
            raise BnserveError(f"The field {quote(name)} is given more than once.")
        if not (first or more):  # forms send the fields that were left blank too
            continue
        if takes_list:
            whole = None if more else json_or_text(first)
            values[name] = whole if isinstance(whole, list) else [first, *more]
        else:
            values[name] = first if isinstance(known.get(name), String) else json_or_text(first)
    return values


def from_url_encoded(kind: type, data: bytes) -> dict[str, Any]:
    if len(data) > MOST_FORM_BYTES or data.count(b"&") >= MOST_FORM_FIELDS:
        raise LimitError(FORM_LIMIT)
    return from_text(kind, MultiDict(parse_qsl(data.decode(errors="replace"), keep_blank_values=True)))


def json_or_text(text: str) -> Any:
    try:
        return orjson.loads(text) if len(text) <= MOST_FORM_BYTES else text
    except ValueError:
        return text
