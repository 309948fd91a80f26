"""Reads JSON rows that all have the same keys as columns, without making an object for each row or cell.

Programs write every row alike, so the text between one row's values is the same as in the first row. A kernel
checks that text, and numbers each key's values, giving a repeated one the number that it had before. Only the
numbered values are then parsed, by orjson, which also finds any fault in them. This is speculative parsing,
as in Li and others, "Mison: a fast JSON parser for data analytics" (2017).
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
import orjson
from numpy.typing import NDArray

from bnserve.core.kernels import Ints, kernel, starts_of, subkernel
from bnserve.data.cells.vectors import Indexed

Bytes = NDArray[np.uint8]

_SHORTEST = 2**14  # orjson alone is quicker on less
_FEWEST_ROWS = 50
_MOST_SLOTS = 2**8  # for each key
# Codes are quicker to read than a list where there are so many rows, and so many more for each value.
_ROWS_FOR_CODES, _ROWS_A_VALUE = 150, 8
_TEXT = rb'"(?:[^"\\]|\\.)*+"'
_SPACE = rb"[ \t\r\n]*+"
_OPENING = re.compile(_SPACE.join([b"", rb"\{", b'"rows"', b":", rb"\[", b""]))
_MEMBER = re.compile(rb"(%b)(?:%b|[-+.\w]++)" % (_SPACE.join([b"", b"[{,]", _TEXT, b":", b""]), _TEXT))
_ROW_END = re.compile(_SPACE.join([b"", rb"(\})", b",", b""]))
_LIST_END = re.compile(_SPACE.join([b"", rb"\}", rb"\]", rb'(?:,(?=\s*")|(?=\}))']))
_QUOTE, _BACKSLASH, _COMMA = b'"\\,'
_IS_BARE = np.array([bool(re.match(rb"[-+.\w]", bytes([code]))) for code in range(256)])


@dataclass(frozen=True, eq=False)
class UniformRows(Sequence[dict[str, Any]]):
    """Stands for a list of objects. `columns` has the cells of each key."""

    columns: dict[str, Indexed | list[Any]]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        rows = zip(*self.columns.values(), strict=True)
        return (dict(zip(self.columns, row, strict=True)) for row in rows)

    @overload
    def __getitem__(self, at: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, at: slice) -> "UniformRows": ...
    def __getitem__(self, at: int | slice) -> Any:
        picked = {key: cells[at] for key, cells in self.columns.items()}
        return UniformRows(picked) if isinstance(at, slice) else picked


def load_json(data: bytes) -> Any:
    """As `orjson.loads`, but if an object starts with many `rows`, all alike, they are `UniformRows`."""
    try:
        return (len(data) >= _SHORTEST and _with_uniform_rows(data)) or orjson.loads(data)
    except orjson.JSONDecodeError:
        return orjson.loads(data)  # for an error with its place in the whole text


def _with_uniform_rows(data: bytes) -> dict[str, Any] | None:
    if not (opening := _OPENING.match(data)):
        return None
    start = at = opening.end()
    leads = []  # the text before each value
    while (member := _MEMBER.match(data, at, len(data) // _FEWEST_ROWS)) is not None:
        leads.append(member[1])
        at = member.end()
    if not (leads and (row_end := _ROW_END.match(data, at))):
        return None
    keys = list(orjson.loads(data[start : row_end.end(1)]))
    if len(keys) < len(leads):
        return None
    pieces = [*leads, row_end[0]]
    between, starts = np.frombuffer(b"".join(pieces), np.uint8), starts_of(map(len, pieces))
    numbers, places = np.empty((2, len(keys), len(data) // len(between) + 1), np.int32)
    text, distinct = np.frombuffer(data, np.uint8), np.empty(len(data), np.uint8)
    counts = np.zeros(len(keys), np.int64)
    rows, end, length = _number_values(text, start, between, starts, numbers, counts, distinct, places)
    if not (rows and (list_end := _LIST_END.match(data, end))):
        return None
    parsed = orjson.loads(b"[%b]" % distinct[: length - 1].tobytes())
    other_fields = orjson.loads(b"{" + data[list_end.end() :])
    values, columns = np.fromiter(parsed, object, len(parsed)), dict[str, Indexed | list[Any]]()
    for key, own, found, count in zip(keys, numbers[:, :rows], places, counts.tolist(), strict=True):
        if rows < _ROWS_FOR_CODES + count * _ROWS_A_VALUE:
            columns[key] = values.take(found.take(own)).tolist()
        else:
            columns[key] = Indexed(own, values.take(found[:count]).tolist())
    return {"rows": UniformRows(columns), **other_fields}


@kernel
def _number_values(
    text: Bytes, at: int, between: Bytes, starts: Ints,
    numbers: NDArray[np.int32], counts: Ints, distinct: Bytes, places: NDArray[np.int32],
) -> tuple[int, int, int]:  # fmt: skip
    """Fills `numbers[key, row]`, `counts[key]`, and `places[key, number]` among the values in `distinct`.

    `between[starts[key]:starts[key + 1]]` comes before each key's value, and one more piece between rows.
    Gives the rows read, where the last value ends, and the bytes used of `distinct`. No rows means a misfit.
    """
    keys, count, length, slots = len(numbers), 0, 0, 1
    while slots < _MOST_SLOTS and 4 * slots < numbers.shape[1]:
        slots *= 2
    # By hash, the latest value's number, start and size. A value that was pushed out just gets a new number.
    latest = np.zeros((keys * slots, 3), np.int64)
    for row in range(numbers.shape[1]):
        for key in range(keys):
            size = starts[key + 1] - starts[key]
            if not _same(text, at, between, int(starts[key]), size):
                return 0, 0, 0
            first = at + size
            at = _value_end(text, first)
            if at == first:
                return 0, 0, 0
            size, slot = at - first, key * slots + (_hash_of(text, first, at) & (slots - 1))
            if latest[slot, 2] != size or not _same(text, first, text, int(latest[slot, 1]), size):
                latest[slot, 0], latest[slot, 1], latest[slot, 2] = counts[key], first, size
                for offset in range(size):
                    distinct[length + offset] = text[first + offset]
                distinct[length + size], places[key, counts[key]] = _COMMA, count
                counts[key] += 1
                count, length = count + 1, length + size + 1
            numbers[key, row] = latest[slot, 0]
        size = starts[keys + 1] - starts[keys]
        if not _same(text, at, between, int(starts[keys]), size):
            return row + 1, at, length
        at += size
    return 0, 0, 0


# Unsigned positions spare numba its check for an index that counts from the end.
@subkernel
def _same(text: Bytes, at: int, other: Bytes, other_at: int, size: int) -> bool:
    if at + size > len(text):
        return False
    for offset in range(size):  # noqa: SIM110
        if text[np.uint64(at + offset)] != other[np.uint64(other_at + offset)]:
            return False
    return True


@subkernel
def _value_end(text: Bytes, first: int) -> int:
    """Of the text, number or word that starts at `first`. If there is none, `first`."""
    at = first
    if at < len(text) and text[np.uint64(at)] == _QUOTE:
        at += 1
        while at < len(text) and text[np.uint64(at)] != _QUOTE:
            at += 2 if text[np.uint64(at)] == _BACKSLASH else 1
        return at + 1 if at < len(text) else first
    while at < len(text) and _IS_BARE[text[np.uint64(at)]]:
        at += 1
    return at


@subkernel
def _hash_of(text: Bytes, first: int, end: int) -> int:
    mixed = 0
    for at in range(first, end):
        mixed = 31 * mixed + text[np.uint64(at)]
    return mixed
