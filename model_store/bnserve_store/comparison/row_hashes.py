"""Rows as 64-bit hashes of their content, to tell which of them a model was trained on.

A hash does not depend on the file's format, on the order of its columns, or on how a number was written.
"""

import hashlib
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnserve.core.column import Cell, Column, Decimals
from bnserve.core.kernels import Flags
from bnserve.core.model import Model
from bnserve.data.blocks import Block, columns_of
from bnserve.data.cells.converting import from_any
from bnserve.data.cells.meaning import Gaps, gaps_of, text_of, to_float
from bnserve.data.cells.numerals import parse_number
from bnserve.data.cells.parsing import split_numbers
from bnserve.data.cells.vectors import Numbers
from bnserve.errors import BnserveError
from bnserve_store.errors import NotFound
from bnserve_store.mlflow.datasets import Datasets
from bnserve_store.mlflow.runs import Runs
from bnserve_store.mlflow.versions import Version

Hashes = NDArray[np.uint64]

_FILE = "row-hashes-1.bin"  # the number changes with the way of hashing
_STORED = np.dtype("<u8")


def hashed_columns(model: Model) -> list[Column]:
    """Without the ignored ones: row numbers, for one, often change from one export to the next."""
    return [column for column in model.columns if column.kind != "ignored"]


def hash_rows(block: Block, columns: Sequence[Column]) -> Hashes:
    hashes, cells = np.zeros(len(block), np.uint64), columns_of(block.rows)
    for column in columns:
        decimal = block.style.decimal or column.decimal
        gaps = gaps_of(block.style.missing_values or column.missing_values, column.kind == "numeric")
        vector = from_any(cells[column.name] if column.name in cells else [None] * len(block))
        if isinstance(vector, Numbers) and not vector.dates:
            numbers = vector.values
        else:
            numbers = split_numbers(vector, decimal).finish(partial(_as_number, column, gaps, decimal))
        canonical = np.where(np.isnan(numbers), np.nan, numbers + 0.0)  # one NaN, and no negative zero
        hashes = pd.util.hash_array(hashes ^ canonical.view(np.uint64))
    return hashes


def trained_on(
    datasets: Datasets, runs: Runs, version: Version, model: Model, columns: Sequence[Column]
) -> Hashes:
    """The sorted hashes of a version's training rows. Raises NotFound if they can no longer be had."""
    if version.run_id is not None and columns == hashed_columns(model):
        with suppress(NotFound):
            return np.frombuffer(runs.read_file(version.run_id, _FILE), _STORED)
    parts = []
    for dataset_id in version.datasets:
        with datasets.open(dataset_id) as source:
            parts += [hash_rows(block, columns) for block in source.training_blocks()]
    return np.sort(_joined(parts))


def as_file(hashes: Hashes) -> dict[str, bytes]:
    return {_FILE: hashes.astype(_STORED).tobytes()}


def unseen(rows: Hashes, seen: Hashes) -> Flags:
    """Equal rows are counted: if a row was seen twice, its third occurrence is new."""
    times_seen = np.searchsorted(seen, rows, "right") - np.searchsorted(seen, rows, "left")
    occurrence = pd.Series(rows).groupby(rows, sort=False).cumcount().to_numpy()
    return np.asarray(occurrence >= times_seen)


def _joined(parts: Iterable[Hashes]) -> Hashes:
    return np.concatenate([np.empty(0, np.uint64), *parts])


def _as_number(column: Column, gaps: Gaps, decimal: Decimals | None, cell: Cell | None) -> float:
    if cell is None or cell in gaps:
        return math.nan
    if not isinstance(cell, str | bool):
        return to_float(cell)
    text = text_of(cell) if column.case_sensitive else text_of(cell).casefold()
    with suppress(BnserveError):
        if (number := parse_number(text, decimal)) is not None:
            return number
    return float(int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()))
