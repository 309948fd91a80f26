"""From files and frames to codes, beside the libraries that only parse or only encode."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.preprocessing import OrdinalEncoder

from benchmarks.timing import Row, best_time
from bnserve.core.network import Variable
from bnserve.data.encoding.encoder import Encoder
from bnserve.data.reading import read_table
from bnserve.data.schema.coding import code_files, code_frame

_COLUMNS = 50
_SHAPES = ((200_000, 50), (2_000, 1_200), (300, 1_200))
_SCORED_ROWS = 10_000
_WORDS = pa.array(["none", "low", "middle", "high", "extreme"])


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder, pd.option_context("mode.max_threads", 1):
        files = [
            row
            for cells in ("digits", "words", "decimals")
            for shape in _SHAPES
            for row in _files(Path(folder), cells, *shape)
        ]
    return [*files, *_frames()]


def _table(cells: str, rows: int, columns: int = _COLUMNS) -> pa.Table:
    random = np.random.default_rng(1)
    make = {
        "digits": lambda: random.integers(0, 5, rows),
        "words": lambda: _WORDS.take(random.integers(0, 5, rows)),
        "decimals": lambda: random.normal(size=rows).round(4),
    }[cells]
    return pa.table({f"x{column}": make() for column in range(columns)})


def _files(folder: Path, cells: str, rows: int, columns: int) -> Iterator[Row]:
    path, work = folder / f"{cells}.csv", f"CSV of {cells}, {rows:,} x {columns:,}"
    pyarrow.csv.write_csv(_table(cells, rows, columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    one_thread = pyarrow.csv.ReadOptions(use_threads=False)
    yield Row(
        f"{work}: read and code",
        best_time(lambda: code_files([path]), 3),
        peer="pyarrow, only parsing",
        theirs=best_time(lambda: pyarrow.csv.read_csv(path, one_thread), 3),
    )
    yield Row(
        f"{work}: read_table",
        best_time(lambda: read_table(path), 3),
        peer="pandas",
        theirs=best_time(lambda: pd.read_csv(path), 3),
    )


def _frames() -> Iterator[Row]:
    texts = _table("words", _SCORED_ROWS).to_pandas()
    for kind, frame in {"text": texts, "category": texts.astype("category")}.items():
        yield from _frame(f"Frame of {kind}, {_SCORED_ROWS:,} x {_COLUMNS}", frame)


def _frame(work: str, frame: pd.DataFrame) -> Iterator[Row]:
    table, peer = code_frame(frame), OrdinalEncoder().fit(frame)
    encoder = Encoder(table.columns, [Variable(one.column.name, one.states) for one in table.coded])
    yield Row(
        f"{work}: code for training",
        best_time(lambda: code_frame(frame)),
        peer="scikit-learn OrdinalEncoder",
        theirs=best_time(lambda: OrdinalEncoder().fit_transform(frame), 3),
    )
    yield Row(
        f"{work}: encode for scoring",
        best_time(lambda: encoder.encode(frame)),
        peer="scikit-learn OrdinalEncoder",
        theirs=best_time(lambda: peer.transform(frame), 3),
    )
