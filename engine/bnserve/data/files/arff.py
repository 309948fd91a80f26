"""Weka's ARFF, dense or sparse, with the types that it declares."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from typing import Any

import pyarrow as pa

from bnserve.data.files.content import whole_lines
from bnserve.data.files.opened import Opened, ReadRequest, distinct_names
from bnserve.data.limits import check_shape, check_sparse
from bnserve.errors import BnserveError, quote

START = re.compile(rb"(?i)(?:\s|%[^\n]*+)*+@relation\b")

_CELLS_A_BLOCK = 500_000
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)")
_VALUE = re.compile(rf"\s*+({_QUOTED}|[^,%]*+)\s*+(,|%|$)")
_SPARSE_VALUE = re.compile(rf"\s*+(\d{{1,9}})\s++({_QUOTED}|[^,}}]*+)\s*+(?:,|(?=}}))")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_WEIGHT = re.compile(r"\{([ 0-9.eE+-]{1,30})\}$")

_DATE_PARTS = dict(
    pair.split("=")
    for pair in "yyyy=%Y MMMM=%B MMM=%b MM=%m M=%m dd=%d d=%d HH=%H H=%H mm=%M ss=%S SSS=%f".split()  # noqa: SIM905
)

Lines = Iterator[tuple[int, str]]


@dataclass(frozen=True)
class _Attribute:
    """`unlisted` is the value of an attribute that a sparse row leaves out."""

    name: str
    kind: str
    unlisted: str | None = None
    states: Sequence[str | None] = ()
    date_format: str | None = None


def open_arff(text: Iterator[bytes], request: ReadRequest) -> Opened:
    lines = _lines(text)
    attributes = list(_attributes(lines))
    if not attributes:
        raise BnserveError("The ARFF file declares no attribute.")
    names = distinct_names((attribute.name for attribute in attributes), request)
    nominal = {
        name: attribute.states
        for name, attribute in zip(names, attributes, strict=True)
        if attribute.kind in ("nominal", "string")
    }
    if request.by_first_edition:
        attributes = [replace(attribute, date_format=None) for attribute in attributes]
    return Opened(names, _batches(lines, attributes, names), typed=True, nominal=nominal)


def _lines(text: Iterator[bytes]) -> Lines:
    lines = (line for chunk in whole_lines(text) for line in chunk.decode().split("\n")[:-1])
    return ((number, line) for number, line in enumerate(map(str.strip, lines), 1) if line and line[0] != "%")


def _attributes(lines: Lines) -> Iterator[_Attribute]:
    for count, (number, line) in enumerate(lines):
        check_shape(0, count - 1)
        if line.lower().startswith("@data"):
            return
        if line.lower().startswith("@relation"):
            continue
        if (declared := _ATTRIBUTE.fullmatch(line)) is None:
            raise BnserveError(f"Line {number:,} of the ARFF header is not understood: {quote(line)}.")
        name, kind = _unquoted(declared[1]) or "", declared[2]
        if kind.startswith("{"):
            listed = [kind[1:]]
            while "}" not in listed[-1]:  # A long list goes on over several lines.
                listed.append(next(lines, (0, "}"))[1])
            text = " ".join(listed).rpartition("}")[0]
            states = _values(text) if "," in re.sub(_QUOTED, "", text) else _spaced_values(text)
            yield _Attribute(name, "nominal", next(iter(states), None), states)
        elif kind.lower().startswith(("numeric", "real", "integer")):
            yield _Attribute(name, "numeric", "0")
        elif kind.lower().startswith("string"):
            yield _Attribute(name, "string")
        elif kind.lower().startswith("date"):
            yield _Attribute(name, "date", date_format=_date_format(_unquoted(kind[4:].strip()) or ""))
        else:
            raise BnserveError(
                f"Line {number:,}: the attribute {quote(name)} has the type {quote(kind)}, which is not read."
            )
    raise BnserveError("The ARFF file has no @data line.")


def _date_format(pattern: str) -> str | None:
    """Java's pattern as Python's. Without one that Python can follow, dates are read as in any file."""
    parts = [found[0] for found in re.finditer(r"'[^']*'|(.)\1*", pattern)]
    if not parts or any(part.isalpha() and part not in _DATE_PARTS for part in parts):
        return None
    return "".join(_DATE_PARTS.get(part, part.strip("'").replace("%", "%%")) for part in parts)


def _batches(lines: Lines, attributes: Sequence[_Attribute], names: list[str]) -> Iterator[pa.RecordBatch]:
    unlisted = [attribute.unlisted for attribute in attributes]
    rows = written = 0
    while block := list(islice(lines, max(_CELLS_A_BLOCK // len(names), 100))):
        rows, written = rows + len(block), written + sum(line.count(",") + 1 for _, line in block)
        check_sparse(rows * len(names), written)
        columns = zip(*(_row(line, number, unlisted) for number, line in block), strict=True)
        arrays = [
            _typed(cells, attribute, block) for attribute, cells in zip(attributes, columns, strict=True)
        ]
        yield pa.RecordBatch.from_arrays(arrays, names)


def _row(line: str, number: int, unlisted: Sequence[str | None]) -> list[str | None]:
    if line.endswith("}") and (weight := _WEIGHT.search(line, 1)):
        if weight[1].strip() not in ("1", "1.0"):
            raise BnserveError(
                f"Line {number:,} of the ARFF file gives its row a weight, but all rows count alike."
            )
        line = line[: weight.start()].rstrip().removesuffix(",")
    row = _sparse_values(line, unlisted) if line.startswith("{") else _values(line)
    if len(row) == 1 < len(unlisted):
        row = _spaced_values(line)
    if len(row) != len(unlisted) and row[len(unlisted) :] != [""]:
        raise BnserveError(
            f"Line {number:,} of the ARFF file does not hold its {len(unlisted):,} values: {quote(line)}."
        )
    return row[: len(unlisted)]


def _values(line: str) -> list[str | None]:
    if not ("'" in line or '"' in line or "%" in line):
        return [None if value == "?" else value for value in map(str.strip, line.split(","))]
    values, position = [], 0
    while found := _VALUE.match(line, position):
        values.append(_unquoted(found[1].strip()))
        position = found.end()
        if found[2] != ",":
            break
    return values


def _spaced_values(line: str) -> list[str | None]:
    return list(map(_unquoted, re.findall(rf"{_QUOTED}|\S+", line)))


def _sparse_values(line: str, unlisted: Sequence[str | None]) -> list[str | None]:
    row, position = list(unlisted), 1
    while (found := _SPARSE_VALUE.match(line, position)) and int(found[1]) < len(row):
        row[int(found[1])] = _unquoted(found[2].strip())
        position = found.end()
    return row if line[position:].lstrip().startswith("}") else []


def _unquoted(value: str) -> str | None:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])
    return None if value == "?" else value


def _typed(cells: Sequence[Any], attribute: _Attribute, block: Sequence[tuple[int, str]]) -> pa.Array:
    form, values = attribute.date_format, list[Any]()
    if attribute.kind != "numeric" and form is None:
        return pa.array(cells, pa.string())
    for cell, (number, _) in zip(cells, block, strict=True):
        try:
            values.append(None if not cell else datetime.strptime(cell, form) if form else float(cell))
        except (ValueError, re.error):
            raise BnserveError(
                f"Line {number:,}: {quote(attribute.name)} is declared {attribute.kind}, "
                f"but holds {quote(cell)}."
            ) from None
    return pa.array(values, pa.timestamp("us") if form else pa.float64(), from_pandas=True)
