"""Small files that stand for huge tables are refused before they fill the memory, or are read in blocks."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bnserve.core.column import Column
from bnserve.data import limits
from bnserve.data.files import columnar, json_rows
from bnserve.data.reading import read_blocks
from bnserve.errors import LimitError
from bnserve.formats.interchange import export_model, import_model

POOLS = []  # A pool must outlive whatever it allocated.
ROWS, TEXT = 2**14, "x" * 2_000
COPIES = pa.DictionaryArray.from_arrays(np.zeros(ROWS, np.int32), [TEXT])


def parquet(cells, **options):
    file, table = io.BytesIO(), pa.table({"a": cells})
    with pq.ParquetWriter(file, table.schema, compression="zstd", store_schema=False, **options) as writer:
        writer.write_table(table[:1])
        writer.write_table(table)
    return file.getvalue()


def arrow(cells, writer=pa.ipc.new_stream, codec="zstd"):
    file, table = io.BytesIO(), pa.table({"a": cells})
    with writer(file, table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as out:
        out.write_table(table)
    return file.getvalue()


SWELLING = {
    "a dictionary": lambda: parquet(COPIES),
    "prefixes": lambda: parquet(
        COPIES.dictionary_decode(), use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
    ),
    "fixed widths": lambda: parquet(pa.array([TEXT.encode()] * ROWS, pa.binary(len(TEXT)))),
    "one long list": lambda: parquet(pa.ListArray.from_arrays([0, 2**21], np.zeros(2**21))),
    "zstd": lambda: arrow(np.zeros(2**22)),
    "lz4": lambda: arrow(np.zeros(2**22), pa.ipc.new_file, "lz4"),
    "an Arrow dictionary": lambda: arrow(COPIES),
    "views": lambda: arrow(pa.concat_arrays([pa.repeat(pa.scalar(TEXT, pa.string_view()), ROWS)])),
    "runs": lambda: arrow(pa.RunEndEncodedArray.from_arrays([ROWS], [TEXT])),
}


@pytest.mark.parametrize("kind", SWELLING)
def test_a_file_that_swells_is_refused_before_it_is_unpacked(kind, monkeypatch):
    saved, usual = SWELLING[kind](), pa.default_memory_pool()
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 2**20)
    monkeypatch.setattr(columnar, "ALWAYS_UNPACKED_BYTES", 2**20)
    pa.set_memory_pool(counted := pa.proxy_memory_pool(usual))
    POOLS.append(counted)
    try:
        with pytest.raises(LimitError, match="200 times"):
            list(read_blocks(saved))
    finally:
        pa.set_memory_pool(usual)
    assert counted.max_memory() < 12 * 2**20


def test_short_cells_may_pack_as_well_as_they_like(monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 2**20)
    saved = parquet(pa.DictionaryArray.from_arrays(np.zeros(10**6, np.int32), ["no complaint"]))
    assert sum(map(len, read_blocks(saved))) == 10**6 + 1


def test_empty_json_rows_come_in_blocks_that_suit_the_model(monkeypatch):
    rows, columns = b"[" + b"{}," * 20_000 + b"{}]", [Column(f"x{at}", "numeric") for at in range(400)]
    assert max(map(len, read_blocks(rows, columns=columns))) == 5_000
    monkeypatch.setattr(json_rows, "MAX_JSON_OBJECT_ROWS", 10_000)
    with pytest.raises(LimitError, match="10,000 rows"):
        next(read_blocks(b'{"rows": %b}' % rows))


def test_a_huge_table_is_not_exported_as_text():
    parents = [f"p{at}" for at in range(20)]
    states = f"{{ {'y' * 60}, {'n' * 60} }}"
    text = "".join(f"variable {name} {{ type discrete [ 2 ] {states}; }}" for name in [*parents, "c"])
    text += "".join(f"probability ( {name} ) {{ table 0.5, 0.5; }}" for name in parents)
    model, _ = import_model(
        f"{text} probability ( c | {', '.join(parents)} ) {{ default 0.5, 0.5; }}".encode()
    )
    with pytest.raises(LimitError, match="As text the model would take about 1,2"):
        export_model(model, "bif")
    assert b"digraph" in export_model(model, "dot")[0]
