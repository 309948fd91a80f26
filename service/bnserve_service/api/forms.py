"""The fields of a request, from JSON or from the text of a form or a query string."""

import json
from collections.abc import Mapping
from dataclasses import field, fields
from difflib import get_close_matches
from functools import cache
from typing import Any, TypeVar, cast
from urllib.parse import parse_qsl

import marshmallow
import orjson
from werkzeug.datastructures import FileStorage, MultiDict
from werkzeug.exceptions import BadRequest

from bnserve.core.options import parse, schema_of
from bnserve.errors import BnserveError, quote

_Request = TypeVar("_Request")
_LISTS = (marshmallow.fields.List, marshmallow.fields.Tuple)
_LONGEST_NAME = 80


class OneOrMany(marshmallow.fields.List[str]):
    """A list of texts, where one text may stand alone."""

    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        return super()._deserialize([value] if isinstance(value, str) else value, *args, **kwargs)


class _File(marshmallow.fields.Raw):
    def _deserialize(self, value: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(value, FileStorage):
            raise marshmallow.ValidationError("Send the file itself, as with `curl -F file=@table.csv`.")
        return value


def unchecked(description: str, **json_schema: Any) -> Any:
    """A field that is documented here and checked by the model that reads it, far faster than marshmallow."""
    raw = marshmallow.fields.Raw(allow_none=True, metadata={"description": description, **json_schema})
    return field(default=None, metadata={"marshmallow_field": raw})


def required(description: str, **checks: Any) -> Any:
    return field(kw_only=True, metadata={"metadata": {"description": description}, **checks})


def texts(description: str) -> Any:
    several = OneOrMany(marshmallow.fields.String(), metadata={"description": description})
    return field(default=(), metadata={"marshmallow_field": several})


def file_field(description: str) -> Any:
    upload = _File(metadata={"description": description, "type": "string", "format": "binary"})
    return field(default=None, metadata={"marshmallow_field": upload})


def values_of(request: object, kind: type) -> dict[str, Any]:
    """The fields that a request has from one of its base classes."""
    return {one.name: getattr(request, one.name) for one in fields(kind)}


def parse_fields(kind: type[_Request], values: Mapping[str, Any]) -> _Request:
    if _needs_no_check(kind, values):  # as in most predictions and questions
        return kind(**values)
    # A request with a table has more fields than `parse` would list, and the main ones come last.
    known = schema_of(cast(Any, kind)).fields
    for name in values:
        if name not in known and not get_close_matches(name[:_LONGEST_NAME].casefold(), known):
            raise BnserveError(f"Unknown field {quote(name)}. Choose from {', '.join(map(quote, known))}.")
    return parse(kind, values, "field")


def _needs_no_check(kind: type, values: Mapping[str, Any]) -> bool:
    names = _unchecked_names(kind)
    return bool(names) and all(
        name in names or isinstance(value, FileStorage) for name, value in values.items()
    )


@cache
def _unchecked_names(kind: type) -> frozenset[str]:
    """None at all for a request with a required field, as its absence must be told."""
    known = schema_of(kind).fields
    if any(one.required for one in known.values()):
        return frozenset()
    return frozenset(name for name, one in known.items() if type(one) is marshmallow.fields.Raw)


def json_object(data: bytes, allow_nan: bool = False) -> dict[str, Any]:
    try:
        value = _load(data, allow_nan)
    except ValueError as error:
        hint = " JSON has no NaN: write null for an empty cell." if b"NaN" in data and not allow_nan else ""
        raise BadRequest(f"The body is not valid JSON: {error}.{hint}") from None
    if not isinstance(value, dict):
        raise BnserveError('The body must be a JSON object. Rows go in one as {"rows": [...]}.')
    return value


def _load(data: bytes, allow_nan: bool) -> Any:
    try:
        return orjson.loads(data)
    except ValueError:
        if not allow_nan:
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
        if takes_list:
            whole = None if more else json_or_text(first)
            values[name] = whole if isinstance(whole, list) else [first, *more]
        elif first:  # forms send the fields that were left blank too
            is_text = isinstance(known.get(name), marshmallow.fields.String)
            values[name] = first if is_text else json_or_text(first)
    return values


def from_url_encoded(kind: type, data: bytes) -> dict[str, Any]:
    return from_text(kind, MultiDict(parse_qsl(data.decode(errors="replace"), keep_blank_values=True)))


def json_or_text(text: str) -> Any:
    try:
        return orjson.loads(text)
    except ValueError:
        return text
