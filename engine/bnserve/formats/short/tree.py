"""YAML or JSON as nested lists and mappings, whose leaves are all text, with the place of each value.

YAML would make `yes` and `no` booleans and `1.10` the number 1.1, but here they are mostly states. So only
its events are used, and each field's reader decides what the text means.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from bnserve.errors import BnserveError, quote, suggest
from bnserve.formats.syntax.scanner import check_depth, check_parts, error_at

_CHARACTERS_A_PART = 100


@dataclass(frozen=True)
class Place:
    """Where a value stands. `row` has the labels of a table's row, and `column` counts from 0."""

    node: str | None = None
    field: str | None = None
    row: tuple[str, ...] = ()
    column: int | None = None


class PlacedError(BnserveError):
    """An error that an editor can show at its cell."""

    place = Place()


class Pairs(dict[str, Any]):
    """A mapping that knows the line of each key. In JSON the lines are not known, and are 0."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}

    def add(self, key: object, value: object, line: int = 0) -> None:
        if not isinstance(key, str):
            raise error_at(
                line, "a key must be text. Write a row's label without brackets, as in 'yes, low'."
            )
        if key in self:
            raise error_at(line, f"{quote(key)} is given twice.")
        self[key], self.lines[key] = value, line


@dataclass(frozen=True)
class Entry:
    """A value of the document, with the ways to take it."""

    value: Any
    line: int = 0
    place: Place = field(default_factory=Place)

    def at(self, **place: Any) -> "Entry":
        return Entry(self.value, self.line, replace(self.place, **place))

    def error(self, message: str) -> PlacedError:
        node, name, row = self.place.node, self.place.field, ", ".join(self.place.row)
        steps = (node and f"node {quote(node)}", name and quote(name), row and f"row {quote(row)}")
        where = ", ".join(filter(None, steps))
        error = PlacedError(str(error_at(self.line, f"in {where}: {message}" if where else message)))
        error.place = self.place
        return error

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.error(
                "expected one value, not a list or a mapping. If it is a name, put it in quotes."
            )
        return self.value

    def cells(self) -> list["Entry"]:
        if not isinstance(self.value, list):
            raise self.error("expected a list, such as [a, b].")
        node, name, row = self.place.node, self.place.field, self.place.row
        return [Entry(item, self.line, Place(node, name, row, at)) for at, item in enumerate(self.value)]

    def names(self) -> tuple[str, ...]:
        """A list of distinct names."""
        names: dict[str, None] = {}
        for cell in self.cells():
            if not cell.text() or cell.value in names:
                raise cell.error(
                    f"{quote(cell.value)} is listed twice." if cell.value else "a name is empty."
                )
            names[cell.value] = None
        return tuple(names)

    def choice(self, known: Collection[str], what: str) -> str:
        if self.text() not in known:
            raise self.error(f"{quote(self.value)} is not {what}. {suggest(self.value, known)}")
        return self.text()

    def pairs(self, wanted: str) -> Iterator[tuple[str, "Entry"]]:
        if not isinstance(self.value, Pairs):
            raise self.error(f"expected {wanted}.")
        return ((key, Entry(item, self.value.lines[key], self.place)) for key, item in self.value.items())

    def fields(self, known: Sequence[str]) -> dict[str, "Entry"]:
        found = dict(self.pairs(f"fields, such as {quote(known[0])}"))
        for name, entry in found.items():
            replace(entry, value=name).choice(known, "a field")
        return {name: entry.at(field=name) for name, entry in found.items()}


def parse_json(text: str) -> Entry:
    """The text must be known to be JSON."""
    check_parts(text.count(","))

    def mapping(items: list[tuple[str, Any]]) -> Pairs:
        pairs = Pairs()
        for key, value in items:
            pairs.add(key, value)
        return pairs

    def with_text_leaves(value: Any, depth: int) -> Any:
        check_depth(depth)
        if isinstance(value, list):
            return [with_text_leaves(item, depth + 1) for item in value]
        if isinstance(value, Pairs):
            value.update({key: with_text_leaves(item, depth + 1) for key, item in value.items()})
        return "" if value is None else json.dumps(value) if isinstance(value, bool) else value

    try:
        document = json.loads(text, object_pairs_hook=mapping, parse_float=str, parse_int=str)
    except RecursionError:
        raise BnserveError("The JSON is nested too deeply.") from None
    return Entry(with_text_leaves(document, 0))


def parse_yaml(text: str) -> Entry:
    try:
        return _Composer(yaml.parse(text, yaml.CBaseLoader)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        since = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise error_at(line, f"the YAML is broken: {error.problem}{since}.") from None
    except yaml.YAMLError as error:
        raise BnserveError(f"The YAML is broken: {str(error).splitlines()[0]}.") from None


class _Composer:
    """Builds values from events. An alias counts as all the parts that it stands for."""

    def __init__(self, events: Iterator[Any]) -> None:
        self.events = events
        self.parts = 0
        self.anchors: dict[str, tuple[Any, int]] = {}

    def document(self) -> Entry:
        values = [self.value(event, 0) for event in self.events if isinstance(event, yaml.NodeEvent)]
        if len(values := [value for value in values if value != ""]) != 1:
            raise BnserveError(f"The file must hold one YAML document, but holds {len(values)}.")
        return Entry(values[0])

    def value(self, event: Any, depth: int) -> Any:
        check_depth(depth)
        line, start = event.start_mark.line + 1, self.parts
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise error_at(line, f"no earlier value has the anchor {quote(event.anchor)}.")
            value, parts = self.anchors[event.anchor]
            self.count(parts)
            return value
        if event.tag:
            raise error_at(line, f"{quote(event.tag)} is a tag in YAML. If it is a name, put it in quotes.")
        if isinstance(event, yaml.ScalarEvent):
            value = event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, depth + 1) for item in self.inside()]
        else:
            value = Pairs()
            for key in self.inside():
                name = self.value(key, depth + 1)
                value.add(name, self.value(next(self.events), depth + 1), key.start_mark.line + 1)
        self.count(1 + (len(value) // _CHARACTERS_A_PART if isinstance(value, str) else 0))
        if event.anchor:
            self.anchors[event.anchor] = value, self.parts - start
        return value

    def inside(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def count(self, parts: int) -> None:
        self.parts += parts
        check_parts(self.parts)
