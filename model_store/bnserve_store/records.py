"""What stored records share: how they are written and read, times as text, and pages.

Records can grow, so that processes of two releases run side by side. A field at its default is not written,
and a reader ignores fields that it does not know. So a new field needs a default, and that default may never
change. Any other change takes a new `RECORD_FORMAT`, and a step in `UPGRADES`.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, fields, is_dataclass
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

import orjson

from bnserve.errors import BnserveError, quote
from bnserve_store.errors import Unreadable

RECORD_FORMAT = 1
# For each earlier format, what turns one of its records into one of the next format.
UPGRADES: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {}
PAGE_SIZE = 100

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Page(Generic[_Item]):
    """`next_page` is the token that asks for the following page, if there is one."""

    items: Sequence[_Item]
    next_page: str | None


def page_span(limit: int, page: str | None) -> range:
    """The positions on a page whose token is an offset."""
    if page is not None and not (page.isascii() and page.isdigit() and len(page) < 10):
        raise bad_page(page)
    return range(int(page or 0), int(page or 0) + limit)


def page_of(items: Sequence[_Item], span: range, total: int) -> Page[_Item]:
    return Page(items, str(span.stop) if span.stop < total else None)


def bad_page(page: str | None) -> BnserveError:
    return BnserveError(f"The page token {quote(page)} did not come from this list.")


def to_json(value: object, *, indent: bool = False) -> bytes:
    flags = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | (orjson.OPT_INDENT_2 if indent else 0)
    return orjson.dumps(value, default=_plain, option=flags)


def dump_record(record: object, over: bytes | None = None) -> bytes:
    """`over` is the stored record that this one replaces. Fields that only a later release knows stay."""
    values = given_fields(record)
    if over is not None and is_dataclass(record):
        values |= unknown_fields(type(record), load_record(over))
    return to_json({"format": RECORD_FORMAT, "record": values})


def load_record(data: bytes | str) -> dict[str, Any]:
    """A stored record's fields, in this release's format."""
    try:
        stored = orjson.loads(data)
        version, values = stored["format"], dict(stored["record"])
    except (ValueError, KeyError, TypeError):
        raise Unreadable("A stored record is corrupt.") from None
    return upgrade(values, version)


def upgrade(values: dict[str, Any], version: object) -> dict[str, Any]:
    """Bring a record from the format that it was stored in to this release's, one format at a time."""
    if type(version) is not int or not 1 <= version <= RECORD_FORMAT:
        raise Unreadable(f"A stored record has format {quote(version)}; this release reads {RECORD_FORMAT}.")
    for older in range(version, RECORD_FORMAT):
        values = UPGRADES[older](values)
    return values


def record_of(kind: type[_Item], values: Mapping[str, Any]) -> _Item:
    """A dataclass from stored fields. Those that it does not know, from a later release, are ignored."""
    unknown = unknown_fields(kind, values)
    try:
        return kind(**{name: value for name, value in values.items() if name not in unknown})
    except TypeError:  # a field that has no default is missing
        raise Unreadable("A stored record is corrupt.") from None


def unknown_fields(kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    known = {field.name for field in fields(kind)}
    return {name: value for name, value in values.items() if name not in known}


def given_fields(value: Any) -> Any:
    """A dataclass as plain data, at every depth without the fields that are at their defaults."""
    if is_dataclass(value):
        pairs = ((field, getattr(value, field.name)) for field in fields(value))
        return {field.name: given_fields(inner) for field, inner in pairs if not _is_default(field, inner)}
    if isinstance(value, Mapping):
        return {name: given_fields(inner) for name, inner in value.items()}
    return value


def _is_default(field: Field[Any], value: object) -> bool:
    default = field.default if field.default_factory is MISSING else field.default_factory()
    return (tuple(value) if isinstance(value, list) and isinstance(default, tuple) else value) == default


def time_text(seconds: float | None = None) -> str:
    """A moment, by default this one, in RFC 3339."""
    moment = datetime.fromtimestamp(time.time() if seconds is None else seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seconds_of(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError
