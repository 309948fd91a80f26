"""Options as frozen dataclasses: one definition gives the types, the checks and the documentation."""

from collections.abc import Iterator, Mapping
from dataclasses import field
from functools import cache, partial
from typing import Any, TypeVar, cast

import marshmallow
import marshmallow_dataclass
from marshmallow.validate import Range

from bnserve.errors import BnserveError, quote, suggest

_Options = TypeVar("_Options")


def option(
    default: Any,
    description: str,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
) -> Any:
    """A documented dataclass field. A callable default is a factory."""
    metadata: dict[str, Any] = {"metadata": {"description": description}}
    if (at_least, above, at_most) != (None, None, None):
        lowest = at_least if above is None else above
        metadata["validate"] = Range(lowest, at_most, min_inclusive=above is None)
    if callable(default):
        return field(default_factory=default, metadata=metadata)
    return field(default=default, metadata=metadata)


class _StrictSchema(marshmallow.Schema):
    # By default marshmallow would read 1.5 as the integer 1.
    TYPE_MAPPING = {int: cast(Any, partial(marshmallow.fields.Integer, strict=True))}  # noqa: RUF012

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        names = ", ".join(self.fields)
        self.error_messages["unknown"] = f"Unknown field. Choose from {names}."
        self.error_messages["type"] = f"Give an object, with any of the fields {names}."


@cache
def schema_of(kind: type) -> marshmallow.Schema:
    """The marshmallow schema of an options dataclass. Its `load` gives an instance; `dump` plain data."""
    return marshmallow_dataclass.class_schema(kind, base_schema=_StrictSchema)()


def parse(kind: type[_Options], values: Mapping[str, Any], noun: str = "option") -> _Options:
    """Check plain data against an options dataclass. `noun` is what a message calls each field."""
    schema = schema_of(cast(Any, kind))
    if not isinstance(values, Mapping):
        raise BnserveError(f"Each {noun} needs a name and a value, but got {quote(values)}.")
    for name in values:
        if name not in schema.fields:
            raise BnserveError(f"Unknown {noun} {quote(name)}. {suggest(name, schema.fields)}")
    try:
        return cast(_Options, schema.load(values))
    except marshmallow.ValidationError as error:
        raise BnserveError(f"Bad {noun} {describe_errors(error.messages)}") from None


def describe_errors(messages: Any) -> str:
    """marshmallow's nested messages as one line, such as `'columns.age.cut': Unknown field.`"""
    return " ".join(f"{quote('.'.join(path))}: {text}" for path, text in list(_leaves(messages, ()))[:10])


def _leaves(messages: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(messages, Mapping):
        for key, inner in messages.items():
            yield from _leaves(inner, path if key in ("value", "_schema") else (*path, str(key)))
    elif isinstance(messages, list):
        for inner in messages:
            yield from _leaves(inner, path)
    else:
        yield path, str(messages).replace("Not a valid tuple.", 'Give a pair, such as ["parent", "child"].')
