"""Blocks of results as CSV, Parquet or Arrow, written as they come."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from bnserve.core.column import Cell
from bnserve.core.kernels import Codes, Floats
from bnserve.data.cells.meaning import text_of
from bnserve.data.cells.numerals import PLAIN
from bnserve.errors import BnserveError, quote

Format = Literal["csv", "parquet", "arrow", "arrow_file"]

MEDIA_TYPES: Mapping[Format, str] = {
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
    "arrow": "application/vnd.apache.arrow.stream",
    "arrow_file": "application/vnd.apache.arrow.file",
}

# A spreadsheet runs a cell that starts like this, unless it is a number or a bare sign.
_FORMULA = r"^(?:[\t\r\n]|[\s\p{Z}]*[=+\-@\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}])"
_HARMLESS = rf"^(?:{PLAIN}|[+-])$"
_IS_LETTER_OR_DIGIT = np.array([bytes([code]).isalnum() for code in range(256)])


def prediction_batch(
    labels: Sequence[Cell],
    choices: Codes,
    posteriors: Floats,
    carried: Mapping[str, pa.Array] | None = None,
    extras: Mapping[str, pa.Array] | None = None,
    actions: Sequence[str] = (),
) -> pa.RecordBatch:
    """The `carried` columns, then `class`, then `posterior_LABEL` for each class, then the `extras`.

    The `choices` past the labels are `actions`. With any, the whole column is text.
    """
    names, answers = _answers(tuple(actions), *labels)
    # Starting one of Arrow's functions takes as long as scoring a row.
    results = {"class": answers.slice(choices.item(), 1) if len(choices) == 1 else answers.take(choices)}
    by_class, rows = pa.array(posteriors.ravel("F")), len(posteriors)
    results |= {name: by_class.slice(at * rows, rows) for at, name in enumerate(names)}
    return beside(carried, results | dict(extras or {}))


def beside(carried: Mapping[str, pa.Array] | None, results: Mapping[str, pa.Array]) -> pa.RecordBatch:
    """The `carried` columns and then the results. One that has a result's name becomes `input_NAME`."""
    columns = {f"input_{name}" if name in results else name: array for name, array in (carried or {}).items()}
    return pa.RecordBatch.from_pydict({**columns, **results})


@lru_cache(maxsize=64, typed=True)
def _answers(actions: tuple[str, ...], *labels: Cell) -> tuple[list[str], pa.Array]:
    """The names of the posteriors' columns, and each value that `class` may have."""
    texts = [text_of(label) for label in labels]
    same_type = len(set(map(type, labels))) == 1 and not any(
        isinstance(label, int) and abs(label) >= 2**63 for label in labels
    )
    answers = labels if same_type and not actions else [*texts, *actions]
    return [f"posterior_{text}" for text in texts], pa.array(answers)


def write_batches(batches: Iterable[pa.RecordBatch], format: Format) -> Iterator[bytes]:
    """The bytes of one file, a piece for each batch. All batches have the same columns."""
    sink, writer = io.BytesIO(), None
    for batch in batches:
        batch = _without_formulas(batch) if format == "csv" else batch
        writer = writer or _writer(sink, batch.schema, format)
        writer.write_batch(batch)
        yield _drained(sink)
    if writer is not None:
        writer.close()
        yield _drained(sink)


def _drained(sink: io.BytesIO) -> bytes:
    """Arrow counts the position itself, so Parquet's footer stays right."""
    written = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return written


def _writer(sink: io.BytesIO, schema: pa.Schema, format: Format) -> Any:
    writers = {
        "csv": pyarrow.csv.CSVWriter,
        "parquet": pq.ParquetWriter,
        "arrow": pa.ipc.new_stream,
        "arrow_file": pa.ipc.new_file,
    }
    return writers[format](sink, schema)


def _without_formulas(batch: pa.RecordBatch) -> pa.RecordBatch:
    names = _names_as_text(tuple(batch.schema.names))
    columns = []
    for name, column in zip(names, batch.columns, strict=True):
        try:
            columns.append(
                column if pa.types.is_primitive(column.type) else _as_text(column.cast(pa.string()))
            )
        except pa.ArrowException:
            raise BnserveError(f"Column {quote(name)} holds {column.type}, which CSV cannot.") from None
    return pa.RecordBatch.from_arrays(columns, names)


@lru_cache(maxsize=16)
def _names_as_text(names: tuple[str, ...]) -> list[str]:
    return list(_as_text(pa.array(names, pa.string())).to_pylist())


def _as_text(cells: pa.Array) -> pa.Array:
    """A leading apostrophe makes a spreadsheet show a formula and not run it."""
    if _start_plainly(cells):  # Arrow compiles a pattern anew for each call, which takes long
        return cells
    risky = pc.match_substring_regex(cells, _FORMULA)
    if not risky.true_count:
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, _HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)


def _start_plainly(cells: pa.Array) -> bool:
    """True only if every text starts with an ASCII letter or digit."""
    _, offsets, data = cells.buffers()
    if not (len(cells) and data):
        return True
    starts = np.frombuffer(offsets, np.int32, len(cells), 4 * cells.offset)
    return bool(_IS_LETTER_OR_DIGIT[np.frombuffer(data, np.uint8).take(starts, mode="clip")].all())
