"""The inside of a BIF `probability` block: rows that are matched by label, `default` and `table`."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import product, repeat

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.limits import MAX_PARENTS, MAX_STATES
from bnserve.errors import BnserveError, quote, suggest
from bnserve.formats.draft import Family, describe_row, read_cells, shape_of
from bnserve.formats.syntax.numbers import read_json_numbers, read_numbers
from bnserve.formats.syntax.scanner import error_at

STRING = r'"[^"\n]*+"'

_MOST_ROWS_AT_ONCE = 500_000
_ENTRY = re.compile(rf'(?:[^;"]++|{STRING})*+;?')
_ENTRY_KEYWORD = re.compile(r"\s*+(table|default|property)\b")
_NAME = re.compile(rf'{STRING}|[^\s,"]++')


def split_names(text: str, expected: int | None) -> list[str]:
    """Commas are optional, so a space may be within a name or between two. `expected` tells which."""
    most = MAX_PARENTS + 1 if expected is None else MAX_STATES + 1
    if '"' in text:
        return [name[0].strip('"') for name, _ in zip(_NAME.finditer(text), range(most + 1), strict=False)]
    words = text.replace(",", " ").split(maxsplit=most)
    if len(words) == expected or (expected is None and "," not in text):
        return words
    names = [name.strip() for name in text.split(",", most) if name and not name.isspace()]
    return names if expected in (None, len(names)) else words


def fill_table(body: str, line: int, family: Family) -> Floats:
    table = _usual_rows(body, family)
    return _Entries(body, line, family).table() if table is None else table


def _usual_rows(body: str, family: Family) -> Floats | None:
    """A block as programs write it, every row as `(a, b) 0.1, 0.9;`, read with no loop in Python."""
    *sizes, width = shape_of(family)
    count = math.prod(sizes)
    if not sizes or body.count(";") != count or count > _MOST_ROWS_AT_ONCE:
        return None
    *statements, rest = body.split(";")
    labels, _, numbers = zip(*map(str.partition, statements, repeat(")")), strict=True)
    first, *others = (parent.states for parent in family[:-1])
    # Comparing lengths first keeps the work in step with the text, however long the states' names are.
    if sum(len("".join(states)) * count // len(states) for states in (first, *others)) > len(body):
        return None
    place = dict(zip(map(str.lstrip, labels), range(count), strict=True))
    order = list(map(place.get, map(", ".join, product([f"({state}" for state in first], *others))))
    commas = set(map(str.count, numbers, repeat(",")))
    if rest.strip() or len(set(order) - {None}) < count or commas != {width - 1}:
        return None
    cells = read_json_numbers(",".join(numbers))
    return (
        cells.reshape(count, width)[np.array(order)]
        if cells is not None and len(cells) == count * width
        else None
    )


class _Entries:
    """The statements of one `probability` block."""

    def __init__(self, body: str, line: int, family: Family) -> None:
        self.body, self.first_line, self.family = body, line, family
        *self.parents, self.node = family
        self.width = len(self.node.states)
        self.rows: dict[int, str] = {}
        self.special: dict[str, tuple[str, int]] = {}
        self.start = 0

    def table(self) -> Floats:
        self._read()
        if "table" in self.special:
            if self.rows:
                raise error_at(self.first_line, f"{quote(self.node.name)} has both a 'table' and rows.")
            # Unlike in any other format, the node's own state varies slowest.
            return read_cells(*self.special["table"], self.family).reshape(self.width, -1).T.copy()
        table = np.empty((math.prod(shape_of(self.parents)), self.width))
        if "default" in self.special:
            table[:] = read_cells(*self.special["default"], [self.node])
        elif len(self.rows) < len(table):
            row = next(row for row in range(len(table)) if row not in self.rows)
            raise error_at(self.first_line, f"{describe_row(self.family, row)} is missing.")
        table[list(self.rows)] = self._row_numbers().reshape(-1, self.width)
        return table

    def _read(self) -> None:
        positions = [{state: i for i, state in enumerate(parent.states)} for parent in self.parents]
        for entry in _ENTRY.finditer(self.body):
            self.start, text = entry.start(), entry[0].lstrip()
            if text[:1] == "(" and text[-1] == ";":
                label, _, numbers = text[1:-1].rpartition(")")
                row = self._row(split_names(label, len(positions)), positions)
                self.rows[row] = numbers = numbers.replace(",", " ")
                if len(numbers.split(maxsplit=self.width)) != self.width:
                    raise self._error(f"{describe_row(self.family, row)} needs {self.width} numbers.")
            elif text:
                self._read_special(entry[0])

    def _row(self, states: Sequence[str], positions: Sequence[Mapping[str, int]]) -> int:
        if len(states) != len(positions):
            name = quote(self.node.name)
            raise self._error(f"a row of {name} must name {len(positions)} parent states, and end with ';'.")
        row = 0
        for state, known in zip(states, positions, strict=True):
            if state not in known:
                parent = quote(self.parents[positions.index(known)].name)
                raise self._error(f"{quote(state)} is not a state of {parent}. {suggest(state, known)}")
            row = row * len(known) + known[state]
        if row in self.rows:
            raise self._error(f"{describe_row(self.family, row)} is given twice.")
        return row

    def _read_special(self, text: str) -> None:
        keyword = _ENTRY_KEYWORD.match(text)
        if not text.endswith(";"):
            raise self._error("expected ';' after the numbers.")
        if not keyword:
            raise self._error(f"expected a row, 'table' or 'default', but found {quote(text.strip())}.")
        if keyword[1] in self.special:
            raise self._error(f"{quote(self.node.name)} has a second {quote(keyword[1])}.")
        if keyword[1] != "property":
            self.special[keyword[1]] = text[keyword.end() : -1].replace(",", " "), self._line()

    def _row_numbers(self) -> Floats:
        try:
            return read_numbers(" ".join(self.rows.values()), self.first_line)
        except BnserveError:
            # The rows were joined for speed; only now is it worth finding the line.
            line = self.first_line
            for text in _ENTRY.findall(self.body):
                if text.lstrip().startswith("("):
                    label, _, numbers = text[:-1].rpartition(")")
                    read_numbers(numbers.replace(",", " "), line + label.count("\n"))
                line += text.count("\n")
            raise

    def _line(self) -> int:
        end = len(self.body) - len(self.body[self.start :].lstrip())
        return self.first_line + self.body.count("\n", 0, end)

    def _error(self, message: str) -> BnserveError:
        return error_at(self._line(), message)
