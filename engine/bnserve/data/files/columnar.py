"""Parquet, and Arrow files and streams. A few bytes can stand for gigabytes, so sizes go first."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bnserve.data.files.content import CHUNK_BYTES, Content
from bnserve.data.files.opened import Opened, ReadRequest, block_rows, distinct_names
from bnserve.data.limits import ALWAYS_UNPACKED_BYTES, MIB, check_shape, check_unpacked
from bnserve.errors import BnserveError, quote

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
# Cells of up to this many bytes are bounded by the limits on a table's shape, however well they pack.
_SHORT_CELL = 64
_FEW_BYTES = 4 * _SHORT_CELL  # of a whole dictionary, with its offsets
_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary())
_ZSTD_AND_LZ4 = (0xFD2FB528, 0x184D2204)
_ONE_THREAD = pa.ipc.IpcReadOptions(use_threads=False)

pa.array(pd.array([], "period[D]"))  # From its first period on, pandas has told Arrow of its types.


def open_parquet(content: Content, request: ReadRequest) -> Opened:
    source = content.seekable()
    with _reading("Parquet"):
        file = pq.ParquetFile(source)
        schema, metadata = file.schema_arrow, file.metadata
        check_shape(metadata.num_rows, len(schema))
        size, longest, listed, prefixed = 0, 1, set(), set()
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            unbounded = 0
            for at, chunk in enumerate(map(group.column, range(group.num_columns))):
                width = file.schema.column(at).length or 8
                in_lists = max(chunk.num_values - group.num_rows, 0)
                size += chunk.total_uncompressed_size + in_lists * width
                size += group.num_rows * max(width - _SHORT_CELL, 0)
                if "DELTA_BYTE_ARRAY" in chunk.encodings:  # Each text may repeat all of the one before.
                    prefixed.add(chunk.path_in_schema)
                    unbounded += chunk.total_uncompressed_size
                elif chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page:
                    listed.add(chunk.path_in_schema)
            longest = max(longest, unbounded)
        check_unpacked(size, content.size, content.max_bytes)
        declared = {field.name for field in schema if pa.types.is_dictionary(field.type)}
        # As dictionaries, texts that repeat stay as small as they are in the file.
        file = pq.ParquetFile(
            source, read_dictionary=list(listed - prefixed - declared), buffer_size=MIB // 4, pre_buffer=False
        )
    rows = min(block_rows(len(schema)), max(ALWAYS_UNPACKED_BYTES // 4 // longest, 256))
    return _opened(schema, file.iter_batches(rows, use_threads=False), content, request, "Parquet")


def open_arrow(content: Content, request: ReadRequest) -> Opened:
    source = content.seekable()
    check_unpacked(_compressed_buffers_size(source), content.size, content.max_bytes)
    if source.seek(0, os.SEEK_END) <= CHUNK_BYTES:  # From a file, Arrow would call Python for each message.
        source.seek(0)
        source = pa.BufferReader(source.read())
    source.seek(0)
    with _reading("Arrow"):
        if content.start.startswith(b"ARROW1"):
            reader = pa.ipc.open_file(source, options=_ONE_THREAD)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pa.ipc.open_stream(source, options=_ONE_THREAD)
    return _opened(reader.schema, batches, content, request, "Arrow")


def _compressed_buffers_size(source: IO[bytes]) -> int:
    """Arrow unpacks a batch whole. Each buffer is aligned, and has its size before the codec's mark."""
    size, last = 0, bytes(8)
    while chunk := source.read(CHUNK_BYTES):
        words = np.frombuffer(last + chunk, "<u8", len(chunk) // 8 + 1)
        marks = words[1:].astype(np.uint32)
        sizes = words[:-1][(marks == _ZSTD_AND_LZ4[0]) | (marks == _ZSTD_AND_LZ4[1])]
        size, last = size + (int(sizes[sizes < 2**40].sum()) if len(sizes) else 0), chunk[-8:]
    return size


def _opened(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], content: Content, request: ReadRequest, kind: str
) -> Opened:
    written, types = schema.names, schema.types
    kept = [at for at, name in enumerate(written) if not _PANDAS_INDEX.fullmatch(name)]
    names = distinct_names((written[at] for at in kept), request)
    spans = {name for name, at in zip(names, kept, strict=True) if _holds_spans(types[at])}
    spans = set() if spans and request.by_first_edition else spans
    listed = [name for name, at in zip(names, kept, strict=True) if isinstance(types[at], pa.DictionaryType)]

    def parts() -> Iterator[pa.RecordBatch]:
        size, step = 0, block_rows(len(names))
        with _reading(kind):
            for batch in batches:
                batch.validate(full=True)  # Arrow takes a file's offsets on trust.
                check_shape(len(batch), batch.num_columns)
                size += sum(map(_size_past_short_cells, batch.columns))
                check_unpacked(size, content.size, content.max_bytes)
                batch = batch if names == written else batch.select(kept).rename_columns(names)
                for name in spans:
                    batch = batch.set_column(names.index(name), name, _named_spans(batch[name]))
                starts = range(0, len(batch), step)
                yield from (batch[start : start + step] for start in starts) if len(starts) > 1 else [batch]

    return Opened(names, parts(), typed=True, nominal=dict.fromkeys([*listed, *spans], ()))


def _holds_spans(kind: pa.DataType) -> bool:
    """Whether they are the periods or the intervals of pandas."""
    values = kind.value_type if isinstance(kind, pa.DictionaryType) else kind
    return isinstance(values, pa.ExtensionType) and values.extension_name.startswith("pandas.")


def _named_spans(cells: pa.Array) -> pa.Array:
    """As a DataFrame names them, in their order."""
    return pa.array(pd.Categorical(cells.to_pandas(), ordered=True).rename_categories(str))


def _size_past_short_cells(cells: pa.Array) -> int:
    """The bytes that the cells would take if each were written out, less what short ones take."""
    if isinstance(cells, pa.DictionaryArray) and cells.dictionary.get_total_buffer_size() <= _FEW_BYTES:
        return 0
    kind, types = cells.type, pa.types
    if types.is_primitive(kind) or not len(cells):
        return 0
    if types.is_string_view(kind) or types.is_binary_view(kind):
        size = np.frombuffer(cells.buffers()[1], "<i4", 4 * len(cells))[::4].sum(dtype=np.int64)
    elif types.is_run_end_encoded(kind):
        size = len(cells) * cells.values.nbytes // len(cells.values)
    elif types.is_dictionary(kind) and kind.value_type in _TEXT_TYPES:
        lengths = pc.binary_length(cells.dictionary)
        is_short = (pc.max(lengths).as_py() or 0) <= _SHORT_CELL
        size = 0 if is_short else pc.sum(lengths.take(cells.indices), min_count=0).as_py()
    else:
        size = cells.get_total_buffer_size()
    return max(int(size) - _SHORT_CELL * len(cells), 0)


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise BnserveError(f"The {kind} file is damaged or cut short: {quote(str(error))}.") from None
