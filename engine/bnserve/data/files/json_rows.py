"""JSON and JSON Lines. Lists of rows are parsed piece by piece, so they may be of any length."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import orjson

from bnserve.data.blocks import Records, keys_of
from bnserve.data.cells.meaning import clean
from bnserve.data.files.content import check_row_size, whole_lines
from bnserve.data.files.layout import TablePlace, grid_blocks, open_grid
from bnserve.data.files.opened import Opened, ReadRequest, block_rows, distinct_names
from bnserve.data.limits import MAX_JSON_OBJECT_BYTES, MAX_JSON_OBJECT_ROWS, MIB, check_shape, check_sparse
from bnserve.errors import BnserveError, LimitError

# After a code fence or a comment it is malformed JSON, and no table with a title.
START = re.compile(rb'(?:(?:```|//)[^\n]*+)?\s*+(?:\[\s*(?:[\[{\]]|$)|\{\s*(?:["}]|$))')

_WRAPPERS = ("rows", "data", "records", "items", "results")
_BETWEEN_ROWS = re.compile(rb"[}\]]\s*,\s*(?=[{\[])")
_CUTS_TRIED = 20


def open_json(text: Iterator[bytes], request: ReadRequest) -> Opened:
    start = next(text)
    chunks, first_line = chain([start], text), start.lstrip().partition(b"\n")
    if first_line[2].strip() and _try(first_line[0]) is not None:
        return _open_rows(_lines(chunks), request)
    if start.lstrip().startswith(b"["):
        return _open_rows(_list_pieces(chunks), request)
    return _open_object(_parse(_whole(chunks)), request)


def _open_rows(pieces: Iterator[list[Any]], request: ReadRequest) -> Opened:
    first = next(pieces, [])
    pieces = chain([first], pieces)
    if first and isinstance(first[0], list):
        return open_grid(chain.from_iterable(_of_kind(pieces, list)), request, typed=True)
    return Opened(None, _records(pieces, request), typed=True)


def _open_object(whole: dict[str, Any], request: ReadRequest) -> Opened:
    """Rows under one key, one of the shapes that pandas writes, or else a single row."""
    lists = {key: value for key, value in whole.items() if isinstance(value, list)}
    if "columns" in lists and (rows := lists.get("data", lists.get("rows"))) and isinstance(rows[0], list):
        names = distinct_names(map(str, lists["columns"] or [""]), request)
        cells = chain.from_iterable(_of_kind(iter([rows]), list))
        return Opened(names, grid_blocks(TablePlace(names, 0, len(names)), cells, request), typed=True)
    tables = [key for key, value in lists.items() if all(isinstance(row, dict | list) for row in value[:1])]
    named = [key for key in tables if key in _WRAPPERS]
    if len(named) == 1 or len(tables) == len(lists) == 1:
        return _open_rows(iter([lists[(named or tables)[0]]]), request)
    if whole and len(lists) == len(whole):
        if len({len(cells) for cells in lists.values()}) > 1:
            raise BnserveError("The JSON object holds lists of different lengths, so they are not columns.")
        names = distinct_names(lists, request)
        return Opened(names, iter([dict(zip(names, lists.values(), strict=True))]), typed=True)
    if whole and all(isinstance(value, dict) for value in whole.values()):
        return _open_rows(iter([_rows_of_nested(whole)]), request)
    return _open_rows(iter([[whole]]), request)


def _rows_of_nested(whole: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """pandas writes columns of numbered rows, or numbered rows of columns."""
    if all(map(str.isdigit, whole)):
        return list(whole.values())
    numbers = keys_of(list(whole.values()))
    if not all(map(str.isdigit, numbers)):
        raise BnserveError(
            "The JSON object does not show which of its keys are columns. Send a list of rows."
        )
    rows: dict[str, dict[str, Any]] = {number: {} for number in numbers}
    for name, cells in whole.items():
        for number, cell in cells.items():
            rows[number][name] = cell
    return list(rows.values())


def _lines(chunks: Iterator[bytes]) -> Iterator[list[Any]]:
    done = 0
    for chunk in whole_lines(chunks):
        lines = chunk.splitlines()
        yield [_parse(line, number) for number, line in enumerate(lines, done) if line.strip()]
        done += len(lines)


def _list_pieces(chunks: Iterator[bytes]) -> Iterator[list[Any]]:
    """Cuts the list after a row. A cut inside a row or a string leaves a piece that does not parse."""
    text, done = next(chunks), 0
    for chunk in chunks:
        tail = max(len(text) - MIB, 0)
        cuts = list(_BETWEEN_ROWS.finditer(text, tail))
        for cut in _likely_first(text, cuts)[:_CUTS_TRIED]:
            if (rows := _try(text[: cut.start() + 1] + b"]")) is not None:
                yield rows
                done += text.count(b"\n", 0, cut.end())
                text = b"[" + text[cut.end() :]
                break
        else:
            if len(text) > MIB:
                _parse(text, done, unfinished=True)
            check_row_size(len(text))
        text += chunk
    yield _parse(text, done)


def _likely_first(text: bytes, cuts: list[re.Match[bytes]]) -> list[re.Match[bytes]]:
    """From the last cut back, but first those where the text goes on as the first row starts."""
    opening = text[text.index(b"[") + 1 :].lstrip()[:8]
    return sorted(cuts, key=lambda cut: (not text.startswith(opening, cut.end()), -cut.start()))


def _whole(chunks: Iterator[bytes]) -> bytes:
    text, rows = bytearray(), 0
    for chunk in chunks:
        text += chunk
        rows += chunk.count(b"{") + chunk.count(b"[")  # Once parsed, even an empty row takes 100 bytes.
        if len(text) > MAX_JSON_OBJECT_BYTES or rows > MAX_JSON_OBJECT_ROWS:
            raise LimitError(
                f"A JSON object may have {MAX_JSON_OBJECT_BYTES // MIB} MiB and {MAX_JSON_OBJECT_ROWS:,} "
                "rows. Send a plain list of rows, or JSON Lines."
            )
    return bytes(text)


def _try(text: bytes) -> Any:
    try:
        return _parse(text)
    except BnserveError:
        return None


def _parse(text: bytes, lines_before: int = 0, unfinished: bool = False) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        problem: json.JSONDecodeError = error
    if b"NaN" in text or b"Infinity" in text:
        # Python writes these, though JSON has no such words.
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            problem = error
        except (RecursionError, ValueError):
            pass
    if unfinished and problem.pos > len(problem.doc) - MIB:
        return None
    raise BnserveError(f"The JSON is malformed in line {lines_before + problem.lineno:,}: {problem.msg}.")


def _of_kind(pieces: Iterator[list[Any]], kind: type) -> Iterator[list[Any]]:
    done = 0
    for rows in pieces:
        if not set(map(type, rows)) <= {kind}:
            number = next(number for number, row in enumerate(rows, done + 1) if type(row) is not kind)
            shape = "a list of values" if kind is list else "an object of column names and values"
            raise BnserveError(f"Row {number:,} of the JSON must be {shape}.")
        done += len(rows)
        yield rows


def _records(pieces: Iterator[list[Any]], request: ReadRequest) -> Iterator[Records]:
    rows, cells, names = 0, 0, set[str]()
    for piece in _of_kind(pieces, dict):
        keys = keys_of(piece)
        names.update(keys)
        rows, cells = rows + len(piece), cells + sum(map(len, piece))
        check_shape(0, len(names))
        if not request.scoring:
            check_sparse(rows * len(names), cells)
        records, step = _with_clean_keys(piece, keys), block_rows(len(names) + len(request.columns))
        yield from (records[start : start + step] for start in range(0, len(records), step))


def _with_clean_keys(records: Records, keys: Iterable[str]) -> Records:
    names = {key: clean(key) or "unnamed" for key in keys}
    if all(key == name for key, name in names.items()):
        return records
    cleaned = [{names[key]: cell for key, cell in record.items()} for record in records]
    if sum(map(len, cleaned)) < sum(map(len, records)):
        raise BnserveError("A JSON row has two keys that differ only in outer spaces or in Unicode form.")
    return cleaned
