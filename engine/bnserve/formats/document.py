"""A model as plain JSON values, and back. The dataclasses' own fields and types drive both directions.

Three things are special. A variable is written in full where it first appears, and after that as its number
in order of appearance. Arrays are left to the caller, who keeps them inline or apart. And the fields that
only describe a model may be moved to an `Annex`, where a reader that does not know them never looks.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING, Field, fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import orjson

from bnserve.core.descriptive import is_descriptive
from bnserve.core.kernels import Floats
from bnserve.core.limits import MAX_PARENTS
from bnserve.core.network import Variable
from bnserve.errors import BnserveError, LimitError, quote, suggest

FORMAT_VERSION = 1
# For each older version, the step that makes its document one of the next version.
UPGRADES: dict[int, Callable[[Any], Any]] = {}

_MOST_VALUES = 20_000_000

_Value = TypeVar("_Value")
_Convert = Callable[[Any], Any]
_SCALARS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", NoneType: "null"}


class Annex(NamedTuple):
    """The descriptive fields of a document, and the function that writes or reads an array among them.

    `values["Column.x"]` has the field `x` of each `Column`, in the document's order; null is its default.
    """

    values: dict[str, list[Any]]
    array: _Convert


def to_document(
    value: object, write_array: Callable[[Floats], Any], *, brief: bool = False, annex: Annex | None = None
) -> Any:
    """`value` is a dataclass. With `brief`, fields that have their default are left out."""
    writer = _Writer(write_array, brief, annex)
    document = writer.converter(type(value))(value)
    if annex is not None:
        used = (key for key, values in writer.annexed.items() if any(each is not None for each in values))
        annex.values.update({key: writer.annexed[key] for key in used})
    return document


def from_document(
    kind: type[_Value], document: Any, read_array: Callable[[Any], Floats], annex: Annex | None = None
) -> _Value:
    """Checks the type of every value, but not that the values fit together."""
    try:
        value: _Value = _Reader(read_array, annex).converter(kind)(document)
    except Mismatch as error:
        place = ".".join([kind.__name__.lower(), *reversed(error.path)])
        raise BnserveError(f"The value at {quote(place)} is wrong: {error}") from None
    return value


def read_inline(values: Any) -> Floats:
    """An array from nested lists."""
    with suppress(ValueError):
        cells = np.array(values, dtype=object)
        if 0 < cells.ndim <= MAX_PARENTS + 1 and cells.size and set(map(type, cells.flat)) <= {int, float}:
            return cells.astype(np.float64)
    raise Mismatch("expected numbers, in lists of equal length.")


def to_json(document: Any, options: int = 0) -> bytes:
    try:
        return orjson.dumps(document, option=options | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    except orjson.JSONEncodeError as error:
        raise BnserveError(f"The model holds a value that JSON cannot: {error}.") from None


def from_json(text: str) -> Any:
    """Parsed values take many times the room of their text, so they are counted first."""
    if text.count(",") + 2 * sum(map(text.count, '[{"')) > _MOST_VALUES:
        raise LimitError(f"The JSON is too large: the limit is about {_MOST_VALUES:,} values.")
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise BnserveError(f"Line {error.lineno}: the JSON is broken: {error.msg}.") from None


def check_version(version: Any) -> None:
    if type(version) is not int or not 1 <= version <= FORMAT_VERSION:
        raise BnserveError(
            f"The model is in format version {quote(version)}, and this bnserve reads up to version "
            f"{FORMAT_VERSION}. Load it with a newer bnserve."
        )


def upgrade(document: Any, version: Any) -> Any:
    """A model's document of some format version, as one of the current version."""
    check_version(version)
    for older in range(version, FORMAT_VERSION):
        document = UPGRADES[older](document)
    return document


class Mismatch(Exception):
    """A value of the wrong type. Each container that it passes adds its key to `path`."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.path: list[str] = []


class _Mapper:
    """Builds one converter for a type, so that types are looked at once and not for each value."""

    def __init__(self, array: _Convert, annex: Annex | None) -> None:
        self.array, self.annex = array, annex

    def annexed_fields(self, kind: Any) -> dict[str, str]:
        """The fields of a dataclass that belong in the annex, each with its key there."""
        names = [field.name for field in fields(kind) if self.annex and is_descriptive(field)]
        return {name: f"{kind.__name__}.{name}" for name in names}

    def converter(self, kind: Any) -> _Convert:
        origin, arguments = get_origin(kind), get_args(kind)
        if kind is Any:
            return lambda value: value
        if kind == Floats:
            return self.array
        if hasattr(kind, "__dataclass_fields__"):
            record = self.record(kind, {name: self.converter(hint) for name, hint in _hints(kind).items()})
            return self.variable(record) if kind is Variable else record
        if origin in (Union, UnionType) and not set(arguments) <= _SCALARS.keys():
            (inner,) = (self.converter(argument) for argument in arguments if argument is not NoneType)
            return lambda value: None if value is None else inner(value)
        if origin is tuple:
            (item,) = set(arguments) - {...}
            return self.sequence(item, None if ... in arguments else len(arguments))
        if origin in (Mapping, dict):
            return self.mapping(self.converter(arguments[1]))
        return self.scalar(kind)

    def record(self, kind: Any, converters: Mapping[str, _Convert]) -> _Convert:
        raise NotImplementedError

    def variable(self, in_full: _Convert) -> _Convert:
        raise NotImplementedError

    def sequence(self, item: Any, length: int | None) -> _Convert:
        raise NotImplementedError

    def mapping(self, item: _Convert) -> _Convert:
        raise NotImplementedError

    def scalar(self, kind: Any) -> _Convert:
        raise NotImplementedError


class _Writer(_Mapper):
    def __init__(self, array: _Convert, brief: bool, annex: Annex | None = None) -> None:
        super().__init__(array, annex)
        self.brief = brief
        self.numbers: dict[Variable, int] = {}
        self.annexed: dict[str, list[Any]] = defaultdict(list)

    def record(self, kind: Any, converters: Mapping[str, _Convert]) -> _Convert:
        defaults = {field.name: _default_of(field) if self.brief else MISSING for field in fields(kind)}
        keys, converters = self.annexed_fields(kind), dict(converters)
        if self.annex is not None:
            apart = _Writer(self.annex.array, self.brief)
            converters |= {name: apart.converter(_hints(kind)[name]) for name in keys}

        def write(value: Any) -> dict[str, Any]:
            written = {}
            for name, convert in converters.items():
                item, default = getattr(value, name), defaults[name]
                if type(item) is not type(default) or item != default:
                    written[name] = convert(item)
            for name, key in keys.items():
                self.annexed[key].append(written.pop(name, None))
            return written

        return write

    def variable(self, in_full: _Convert) -> _Convert:
        def write(variable: Variable) -> Any:
            number = self.numbers.get(variable)
            if number is not None:
                return number
            self.numbers[variable] = len(self.numbers)
            return in_full(variable)

        return write

    def sequence(self, item: Any, length: int | None) -> _Convert:
        if item in (str, int):
            return list
        convert = self.converter(item)
        return lambda values: list(map(convert, values))

    def mapping(self, item: _Convert) -> _Convert:
        return lambda values: {key: item(value) for key, value in values.items()}

    def scalar(self, kind: Any) -> _Convert:
        def write(value: Any) -> Any:
            # JSON would turn it into null, and the model could not be read again.
            if isinstance(value, float) and not math.isfinite(value):
                raise BnserveError(f"The model holds the number {value}, which cannot be saved.")
            return kind(value) if kind in (float, bool) else value

        return write


class _Reader(_Mapper):
    def __init__(self, array: _Convert, annex: Annex | None = None) -> None:
        super().__init__(array, annex)
        self.variables: list[Variable] = []
        self.annexed = {key: iter(values) for key, values in annex.values.items()} if annex else {}

    def record(self, kind: Any, converters: Mapping[str, _Convert]) -> _Convert:
        required = {field.name for field in fields(kind) if _default_of(field) is MISSING}
        keys = {name: key for name, key in self.annexed_fields(kind).items() if key in self.annexed}
        converters = dict(converters)
        if self.annex is not None:
            apart = _Reader(self.annex.array)
            converters |= {name: apart.converter(_hints(kind)[name]) for name in keys}

        def read(value: Any) -> Any:
            _expect(value, dict, "an object")
            if unknown := value.keys() - converters.keys():
                raise Mismatch(
                    f"{quote(min(unknown))} is not a field. {suggest(min(unknown), converters)} "
                    "If a newer bnserve wrote it, load it with that one."
                )
            if absent := required - value.keys():
                raise Mismatch(f"it lacks {quote(min(absent))}.")
            for name, key in keys.items():
                if (item := next(self.annexed[key], None)) is not None:
                    value = value | {name: item}
            given = (name for name in converters if name in value)
            return kind(**{name: _at(name, converters[name], value[name]) for name in given})

        return read

    def variable(self, in_full: _Convert) -> _Convert:
        def read(value: Any) -> Variable:
            if type(value) is not int:
                self.variables.append(in_full(value))
                return self.variables[-1]
            if not 0 <= value < len(self.variables):
                raise Mismatch(f"no earlier variable has the number {value}.")
            return self.variables[value]

        return read

    def sequence(self, item: Any, length: int | None) -> _Convert:
        convert, plain = self.converter(item), {item} & _SCALARS.keys()

        def read(values: Any) -> tuple[Any, ...]:
            if type(values) is not list or length not in (None, len(values)):
                raise Mismatch("expected a list." if length is None else f"expected a list of {length}.")
            if plain.issuperset(map(type, values)):
                return tuple(values)
            items: list[Any] = []
            try:
                items.extend(map(convert, values))
            except Mismatch as error:
                error.path.append(str(len(items)))
                raise
            return tuple(items)

        return read

    def mapping(self, item: _Convert) -> _Convert:
        def read(values: Any) -> dict[str, Any]:
            _expect(values, dict, "an object")
            return {key: _at(key, item, value) for key, value in values.items()}

        return read

    def scalar(self, kind: Any) -> _Convert:
        choices = get_args(kind) if get_origin(kind) is Literal else ()
        types = tuple(map(type, choices)) or get_args(kind) or (kind,)
        wanted = " or ".join(map(quote, choices) if choices else (_SCALARS[each] for each in types))

        def read(value: Any) -> Any:
            if type(value) in types and (not choices or value in choices):
                return value
            if type(value) is int and float in types:
                return float(value)
            raise Mismatch(f"expected {wanted}.")

        return read


@cache
def _hints(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind)}


def _default_of(field: Field[Any]) -> Any:
    return field.default if field.default_factory is MISSING else field.default_factory()


def _expect(value: Any, kind: type, wanted: str) -> None:
    if type(value) is not kind:
        raise Mismatch(f"expected {wanted}.")


def _at(key: object, convert: _Convert, value: Any) -> Any:
    try:
        return convert(value)
    except Mismatch as error:
        error.path.append(str(key))
        raise
