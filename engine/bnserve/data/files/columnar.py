"""Parquet, and Arrow files and streams."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from bnserve.data.files.content import Content
from bnserve.data.files.opened import Opened, ReadRequest, distinct_names
from bnserve.data.limits import MIB, check_shape, check_unpacked
from bnserve.errors import BnserveError, quote

_CELLS_A_BLOCK = 2_000_000
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def open_parquet(content: Content, request: ReadRequest) -> Opened:
    source = content.seekable()
    with _reading("Parquet"):
        file = pq.ParquetFile(source)
        schema, metadata = file.schema_arrow, file.metadata
        check_shape(metadata.num_rows, len(schema))
        size = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
        check_unpacked(size, content.size, content.max_bytes)
        # As dictionaries, long texts that repeat stay as small as they are in the file.
        repeating = _repeating_texts(metadata)
        file = pq.ParquetFile(
            source, metadata=metadata, read_dictionary=repeating, buffer_size=MIB // 4, pre_buffer=False
        )
    return _opened(schema, file.iter_batches(_block_rows(schema), use_threads=False), request, "Parquet")


def open_arrow(content: Content, request: ReadRequest) -> Opened:
    source, options = content.seekable(), pa.ipc.IpcReadOptions(use_threads=False)
    with _reading("Arrow"):
        if content.start.startswith(b"ARROW1"):
            reader = pa.ipc.open_file(source, options=options)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pa.ipc.open_stream(source, options=options)
    return _opened(reader.schema, _checked(batches, content), request, "Arrow")


def _repeating_texts(metadata: pq.FileMetaData) -> list[str]:
    """The text columns of under four bytes a row, which only a dictionary of few values achieves."""
    if metadata.num_row_groups == 0:
        return []
    group = metadata.row_group(0)
    return [
        chunk.path_in_schema
        for chunk in map(group.column, range(group.num_columns))
        if chunk.physical_type == "BYTE_ARRAY" and chunk.total_uncompressed_size < 4 * group.num_rows
    ]


def _checked(batches: Iterable[pa.RecordBatch], content: Content) -> Iterator[pa.RecordBatch]:
    size = 0
    for batch in batches:
        # Arrow takes a file's offsets on trust.
        batch.validate(full=True)
        size += batch.get_total_buffer_size()
        check_unpacked(size, content.size, content.max_bytes)
        check_shape(len(batch), batch.num_columns)
        step = _block_rows(batch.schema)
        yield from (batch[start : start + step] for start in range(0, len(batch), step))


def _opened(schema: pa.Schema, batches: Iterable[pa.RecordBatch], request: ReadRequest, kind: str) -> Opened:
    written, types = schema.names, schema.types
    kept = [at for at, name in enumerate(written) if not _PANDAS_INDEX.fullmatch(name)]
    names = distinct_names((written[at] for at in kept), request.warnings)
    nominal = frozenset(
        name for name, at in zip(names, kept, strict=True) if pa.types.is_dictionary(types[at])
    )

    def parts() -> Iterator[pa.RecordBatch]:
        with _reading(kind):
            for batch in batches:
                batch.validate(full=kind == "Parquet")
                yield batch.select(kept).rename_columns(names)

    return Opened(names, parts(), typed=True, nominal=nominal)


def _block_rows(schema: pa.Schema) -> int:
    return min(max(_CELLS_A_BLOCK // max(len(schema), 1), 500), 2**17)


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise BnserveError(f"The {kind} file is damaged or cut short: {quote(str(error))}.") from None
