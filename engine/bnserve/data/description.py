"""What a file holds, for a user to check before training."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from bnserve.core.column import CodedColumn
from bnserve.core.notices import in_words
from bnserve.data.cells.dates import date_text
from bnserve.data.cells.meaning import NESTED, gaps_of, to_cell
from bnserve.data.cells.vectors import Indexed, Texts
from bnserve.data.files.content import Source
from bnserve.data.limits import MAX_BYTES
from bnserve.data.options import NO_OVERRIDE, ReadOptions
from bnserve.data.schema.coding import check_names, code_reading, coded_table
from bnserve.data.schema.gathering import gather
from bnserve.data.schema.interpreting import Reading, interpret_table
from bnserve.data.schema.kinds import CodingResult
from bnserve.data.schema.levels import numbers_in

_TOP_VALUES = 5
_LONGEST_VALUE = 100
_COUNTED_TEXTS = 200_000
_DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class FileDescription:
    """Each column has its `name`, `kind`, `gaps` (a count) and `top_values` (each a `value` and its `count`).

    One that is used has `distinct`; numbers and dates have `min` and `max`; one left out has a `reason`.
    """

    rows: int
    columns: list[dict[str, Any]]
    warnings: tuple[str, ...]


def describe_file(
    source: Source, options: ReadOptions = _DEFAULTS, *, max_bytes: int = MAX_BYTES
) -> FileDescription:
    """Reads the file as training would, holding one column at a time."""
    columns, outcomes = {}, {}
    with gather([(source, options)], max_bytes, lambda names: check_names(names, {}, None)) as table:
        for reading in interpret_table(table, {}, lenient=True):
            name, outcome = reading.column.name, code_reading(reading, NO_OVERRIDE)
            columns[name] = {"name": name, "kind": outcome.column.kind, **_facts(reading, outcome)}
            outcome.coded, outcomes[name] = None, outcome
        warnings = coded_table(table.rows, [outcomes[name] for name in table.names], table.warnings).warnings
        return FileDescription(table.rows, [columns[name] for name in table.names], in_words(warnings))


def _facts(reading: Reading, outcome: CodingResult) -> dict[str, Any]:
    if reading.column.kind == "numeric" and not outcome.column.blank_state:
        facts = _number_facts(reading)
    else:
        facts = _ignored_facts(reading) if outcome.coded is None else _state_facts(outcome.coded)
    if outcome.left_out is not None:
        facts["reason"] = outcome.left_out.one
    return facts


def _number_facts(reading: Reading) -> dict[str, Any]:
    vector = reading.vector
    if isinstance(vector, Indexed):
        values, positions = np.unique(vector.values, return_inverse=True)
        counts = np.bincount(positions, vector.counts()).astype(np.int64)
    else:
        values, counts = np.unique(numbers_in(vector), return_counts=True)
    gaps = len(vector) - int(counts[~np.isnan(values)].sum())
    shown = np.isfinite(values) & (counts > 0)
    values, counts = values[shown], counts[shown]
    name = date_text if reading.column.dates else to_cell
    top = [(name(values[at]), int(counts[at])) for at in np.argsort(-counts, kind="stable")[:_TOP_VALUES]]
    ends = {"min": name(values[0]), "max": name(values[-1])} if len(values) else {}
    return {"gaps": gaps, "distinct": len(values), "top_values": _top(top), **ends}


def _state_facts(coded: CodedColumn) -> dict[str, Any]:
    counts = Indexed(coded.codes, coded.labels).counts().tolist()
    top = sorted(zip(coded.labels, counts, strict=True), key=lambda pair: -pair[1])
    return {"gaps": len(coded.codes) - sum(counts), "distinct": len(counts), "top_values": _top(top)}


def _ignored_facts(reading: Reading) -> dict[str, Any]:
    """A long column of ids has too many values to count them all, so those of its first rows are counted."""
    vector, gaps = reading.vector, gaps_of(reading.column.missing_values, False)
    whole = vector.array if isinstance(vector, Texts) and len(vector) > _COUNTED_TEXTS else None
    if whole is not None:
        first = whole.drop_null()[:_COUNTED_TEXTS].value_counts()
        common = first.field("values").take(
            pc.array_sort_indices(first.field("counts"), order="descending")[:100]
        )
        vector = Texts(whole.filter(pc.is_in(whole, common)))
    indexed, counts = vector.indexed(), Counter[Any]()
    for value, count in zip(indexed.values, indexed.counts().tolist(), strict=True):
        if (cell := to_cell(value)) not in gaps:
            counts[cell] += count
    empty = len(indexed) - counts.total() + (0 if whole is None else whole.null_count)
    del counts[NESTED]
    return {"gaps": empty, "top_values": _top((+counts).most_common(_TOP_VALUES))}


def _top(pairs: list[tuple[Any, int]]) -> list[dict[str, Any]]:
    return [{"value": _short(value), "count": count} for value, count in pairs[:_TOP_VALUES]]


def _short(value: Any) -> Any:
    """JSON can hold neither infinities nor huge integers, and a page has no room for an essay."""
    if isinstance(value, bool) or (not isinstance(value, str) and abs(value) < 2**63):
        return value
    text = str(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
